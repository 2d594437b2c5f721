"""Change-point detection: a robust piecewise-constant fit, for many series at once.

The fit minimises the loss of the runs about their segment's level, plus a penalty for each step.
The loss is a Student's t negative log likelihood, so that outliers count for little. There are
three stages:

1. `search` finds the segments, by optimal partitioning with a beam in place of the full search.
2. `estimate_levels` gives each segment an M-estimate of its level.
3. `relocate_steps` moves each step to its most probable run, given the levels on both sides.

For example, with noise of 1%, the values 100, 101, 99, 110, 111, 109 are two segments, at 100 and
110. The values 100, 101, 99, 110, 100, 101 are one segment with an outlier.

Each row of an array is one series: the logarithms of its values, without gaps, and NaN after its
last. A sigma is one standard deviation of that series' noise.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

# A level must hold for this many runs. Fewer are outliers.
MIN_SEGMENT_RUNS = 3
# The loss that a step must save: about (4.2 sigmas)², which scored best on the benchmark.
STEP_PENALTY = 18.0
# Of the Student's t that models noise, since real runs have heavy tails.
DEGREES_OF_FREEDOM = 8.0
# A run this far from its level is left out of the estimates of level and noise.
OUTLIER_SIGMAS = 7.0
# The first runs of a segment may scatter by this share of the step, if that exceeds the noise.
OPENING_SPREAD_SHARE = 0.1
# Candidate fits kept for each series. It bounds the work per run, and more score no better.
BEAM_WIDTH = 12
# Reweighting rounds that refine a level from its median.
LEVEL_ROUNDS = 2
# How far `relocate_steps` may move a step.
MAX_SHIFT_RUNS = 12
# A step's position scores P(exactly there) + NEAR_WEIGHT * P(within NEAR_RUNS of there).
NEAR_RUNS = 2
NEAR_WEIGHT = 8.0
# In 100, 100, 150, 100, 150, 150, either the first 150 or the last 100 is the outlier. This extra
# loss puts the step at the first 150. It applies to a run that fits the new level and is at least
# FAR_SIGMAS from the old one.
EARLY_START_LOSS = 10.0
FAR_SIGMAS = 2 * OUTLIER_SIGMAS


def loss(z2: Floats) -> Floats:
    """Twice the negative log likelihood of a run. `z2` is its squared distance, in sigmas."""
    # In place, and without the slower np.log1p, since the search spends much of its time here.
    result = z2 * (1 / DEGREES_OF_FREEDOM)
    result += 1
    np.log(result, out=result)
    result *= DEGREES_OF_FREEDOM + 1
    return result


def robust_weight(z2: Floats) -> Floats:
    """That run's weight in the mean: 1 at the level, and 1/3 at 4 sigmas."""
    return DEGREES_OF_FREEDOM / (DEGREES_OF_FREEDOM + z2)


@dataclass(frozen=True)
class Fit:
    """Segments, by series and then time."""

    starts: Flags  # where a segment begins, shaped like the values
    series: Ints
    start: Ints
    stop: Ints  # one past the last
    level: Floats
    weight: Floats  # one over the level's variance
    fitted: Floats  # each value's level, shaped like the values

    @property
    def steps(self) -> Ints:
        """The segments that follow another."""
        return np.flatnonzero(self.start)

    @property
    def rise(self) -> Floats:
        """Each segment's level less the one before; NaN for a series' first."""
        return np.where(self.start > 0, np.diff(self.level, prepend=0), np.nan)


def search(values: Floats, noise: Floats, penalty: Floats) -> Flags:
    """Where segments start, for the least loss plus the penalty of each step.

    One pass through time keeps `BEAM_WIDTH` candidates for each series. A candidate has the run at
    which its last segment began (`since`), that segment's running `level` and total weight
    (`mass`), and its `cost` so far. At each run, a candidate with a new step replaces the
    costliest.
    """
    sizes = np.count_nonzero(np.isfinite(values), axis=1)
    count, length, rows = len(values), sizes.max(), np.arange(len(values))
    starts = np.zeros(values.shape, np.bool_)
    starts[:, 0] = True
    if length < 2 * MIN_SEGMENT_RUNS:
        return starts
    # Series lie along the last axis from here on, which is where numpy's loops are quick.
    by_run, scale, penalties = (one[:, :length].T.copy() for one in (values, noise, penalty))
    by_run[np.isnan(by_run)] = 0
    precision = 1 / scale**2
    # The first runs of a segment, for each run at which it could start.
    firsts = sliding_window_view(by_run, MIN_SEGMENT_RUNS, axis=0).swapaxes(1, 2)
    means = firsts.mean(axis=1)
    scatters = sum((nth - means) ** 2 for nth in firsts.swapaxes(0, 1)) * precision[: len(means)]

    cost, level, mass = np.ones((3, BEAM_WIDTH, count))
    cost[0], cost[1:] = 0, np.inf
    since = np.zeros((BEAM_WIDTH, count), np.intp)
    # The first level starts from a median, so that two leading outliers cannot set it.
    level[:] = np.nanmedian(values[:, : 2 * MIN_SEGMENT_RUNS - 1], axis=1)
    best_cost, best_level = np.zeros((2, length + 1, count))
    best_since = np.zeros((length + 1, count), np.intp)
    for end in range(1, length + 1):
        off = by_run[end - 1] - level
        z2 = off * off * precision[end - 1]
        weight = robust_weight(z2)
        cost += loss(z2 * mass / (mass + 1))
        mass += weight
        level += off * weight / mass
        if (start := end - MIN_SEGMENT_RUNS) >= MIN_SEGMENT_RUNS:
            # A segment's first runs must agree. Their loss is squared error, not the robust loss,
            # or two outliers and one normal run would pass for a segment.
            step = np.abs(firsts[start] - best_level[start]).min(axis=0)
            widening = np.maximum((OPENING_SPREAD_SHARE * step) ** 2 * precision[start], 1)
            opening = scatters[start] / widening + (MIN_SEGMENT_RUNS - 1) / 2 * np.log(widening)
            worst = cost.argmax(axis=0) * count + rows  # flat indices
            cost.put(worst, best_cost[start] + penalties[start] + opening)
            level.put(worst, means[start])
            mass.put(worst, MIN_SEGMENT_RUNS)
            since.put(worst, start)
        best = cost.argmin(axis=0) * count + rows
        best_cost[end], best_level[end] = cost.take(best), level.take(best)
        best_since[end] = since.take(best)
    while sizes.any():  # backtrack from the end of each series
        sizes = best_since[sizes, rows]
        starts[rows, sizes] = True
    return starts


def estimate_levels(
    values: Floats, noise: Floats, starts: Flags, earlier: Fit | None = None
) -> Fit:
    """Each segment's level. An `earlier` fit of these values and noise gives those that it has."""
    known, cells = np.isfinite(values), np.flatnonzero(starts)
    series, start = np.divmod(cells, values.shape[1])
    spans = np.diff(cells, append=values.size)  # with the NaN after a series' last value
    stop = np.minimum(start + spans, np.count_nonzero(known, axis=1)[series])
    level, weight = np.empty((2, len(cells)))
    new = np.ones(len(cells), np.bool_)
    if earlier:
        old = np.searchsorted(np.flatnonzero(earlier.starts), cells, side="right") - 1
        level, weight = earlier.level[old], earlier.weight[old]
        new = (earlier.start[old] != start) | (earlier.stop[old] != stop)
    if new.any():
        own = known & np.repeat(new, spans).reshape(values.shape)
        level[new], weight[new] = _robust_means(values[own], noise[own], (stop - start)[new])
    fitted = np.repeat(level, spans).reshape(values.shape)
    fitted[~known] = np.nan
    return Fit(starts, series, start, stop, level, weight, fitted)


def _robust_means(values: Floats, noise: Floats, sizes: Ints) -> tuple[Floats, Floats]:
    """Each segment's median, refined to a weighted mean without the outliers, and its weight."""
    firsts = np.cumsum(sizes) - sizes
    # With each segment lifted above the one before, one sort orders the values within all.
    lift = np.arange(len(sizes)) * (np.ptp(values) + 1)
    level = np.sort(values + np.repeat(lift, sizes))[firsts + sizes // 2] - lift
    usual = np.abs(values - np.repeat(level, sizes)) < OUTLIER_SIGMAS * noise
    precision = usual / noise**2
    for _ in range(LEVEL_ROUNDS):
        off = values - np.repeat(level, sizes)
        weights = robust_weight(off * off * precision) * precision
        weight = np.add.reduceat(weights, firsts)
        level += np.add.reduceat(weights * off, firsts) / weight
    return level, weight


def relocate_steps(values: Floats, noise: Floats, penalty: Floats, fit: Fit) -> Flags:
    """Moves each step to the run that best separates its two levels, and gives the new starts."""
    new = fit.steps[:, None]
    series, moves = fit.series[new], np.arange(-MAX_SHIFT_RUNS, MAX_SHIFT_RUNS + 1)
    at = np.clip(fit.start[new] + moves, 0, fit.stop[new] - 1)
    near, scale = values[series, at], noise[series, at]
    from_old, from_new = (np.abs(near - fit.level[i]) / scale for i in (new - 1, new))
    clearly_new = (from_old > FAR_SIGMAS) & (from_new < OUTLIER_SIGMAS)
    extra_if_old = loss(from_old**2) - loss(from_new**2) + EARLY_START_LOSS * clearly_new
    cost = np.cumsum(extra_if_old, axis=1) - extra_if_old + penalty[series, at]
    spare = fit.stop - fit.start - MIN_SEGMENT_RUNS
    barred = (moves < -spare[new - 1]) | (moves > spare[new])
    cost[barred] = np.inf
    odds = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
    score = odds + NEAR_WEIGHT * odds @ (np.abs(moves[:, None] - moves) <= NEAR_RUNS)
    score[barred] = -1
    start = fit.start.copy()
    start[fit.steps] += moves[score.argmax(axis=1)]
    # If the moves leave a segment too short, both of its ends go back.
    too_short = (fit.start > 0) & (np.diff(start, prepend=0) < MIN_SEGMENT_RUNS)
    start = np.where(too_short | np.roll(too_short, -1), fit.start, start)
    starts = np.zeros(values.shape, np.bool_)
    starts[fit.series, start] = True
    return starts


def segment(values: Floats, noise: Floats, penalty: Floats) -> Fit:
    rough = estimate_levels(values, noise, search(values, noise, penalty))
    return estimate_levels(values, noise, relocate_steps(values, noise, penalty, rough), rough)
