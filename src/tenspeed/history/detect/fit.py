"""A piecewise-constant fit that odd runs cannot pull, for many series at once.

A row holds one series' log values without gaps, and NaN after its last.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]

# A level that holds for this many runs is lasting.
HOLD = 3
# The loss that a step must save: about that of 4.2 deviations, which scored best.
PRICE = 18.0
# Degrees of freedom of the Student's t that stands for noise: real runs have heavy tails.
TAILS = 8.0
# A run this many deviations from its level says nothing about that level.
ODD = 7.0
# Runs that jumped together hold one level if they differ by well under this share of the jump.
SLACK = 0.1
# Ways to fit a series that are followed at once. It bounds the work per run; more score no better.
BEAM = 12
# How many runs a step may move once the levels on both its sides are known.
REACH = 12
# Where a step's run is in doubt, it is put where it is likeliest to be within this many runs...
NEAR = 2
# ...which counts this many times as much as being exact.
NEAR_WORTH = 8.0
# In old, new, old, new, new either run may be the odd one. This much loss says the later is.
EAGER = 10.0


def loss(z: Floats) -> Floats:
    """Twice the negative log likelihood of being so many deviations off."""
    return (TAILS + 1) * np.log1p(z * z / TAILS)


def pull(z: Floats) -> Floats:
    """The weight of such a run in its level."""
    return TAILS / (TAILS + z * z)


@dataclass(frozen=True)
class Fit:
    """Segments, by series and then time."""

    starts: Flags  # where one begins, shaped like the values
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


def search(values: Floats, noise: Floats, price: Floats) -> Flags:
    """Where segments start, for the least loss plus the price of each step.

    One sweep through time keeps the cheapest few guesses at when the present level began.
    """
    count, length = values.shape
    rows, sizes = np.arange(count), np.isfinite(values).sum(axis=1)
    # Two odd runs at the very start must not set the first level.
    level = np.repeat(np.nanmedian(values[:, : 2 * HOLD - 1], axis=1)[:, None], BEAM, axis=1)
    cost = np.full((count, BEAM), np.inf)
    cost[:, 0] = 0
    mass, since = np.ones((count, BEAM)), np.zeros((count, BEAM), np.intp)
    best_cost, best_level = np.full((2, length + 1, count), np.inf)
    best_since = np.zeros((length + 1, count), np.intp)
    by_run, scale = np.nan_to_num(values.T.copy()), noise.T.copy()
    for end in range(1, length + 1):
        off = by_run[end - 1, :, None] - level
        z = off / scale[end - 1, :, None]
        weight = pull(z)
        cost += loss(z * np.sqrt(mass / (mass + 1)))
        mass += weight
        level += off * weight / mass
        if (start := end - HOLD) >= HOLD:
            # A level opens with runs that agree. This loss is not softened, so two odd runs
            # cannot borrow a third.
            first = by_run[start:end]
            mean = first.mean(axis=0)
            spread = np.maximum(scale[start], SLACK * np.abs(first - best_level[start]).min(axis=0))
            opening = (((first - mean) / spread) ** 2).sum(axis=0)
            opening += (HOLD - 1) * np.log(spread / scale[start])
            worst = rows, cost.argmax(axis=1)
            cost[worst] = best_cost[start] + price[:, start] + opening
            level[worst], mass[worst], since[worst] = mean, HOLD, start
        best = rows, cost.argmin(axis=1)
        best_cost[end], best_level[end], best_since[end] = cost[best], level[best], since[best]
    starts = np.zeros((count, length), np.bool_)
    while sizes.any():
        sizes = best_since[sizes, rows]
        starts[rows, sizes] = True
    return starts


def settle(values: Floats, noise: Floats, starts: Flags) -> Fit:
    """Each segment's level: its median, refined to a mean of the runs that are not odd."""
    known = np.isfinite(values)
    flat, scale = values[known], noise[known]
    segment = np.cumsum(starts[known]) - 1
    sizes = np.bincount(segment)
    # One sort orders the values within every segment.
    ordered = flat[np.argsort(segment * (np.ptp(flat) + 1) + flat)]
    level = ordered[np.cumsum(sizes) - sizes + sizes // 2]
    usual = np.abs(flat - level[segment]) < ODD * scale
    for _ in range(2):
        off = flat - level[segment]
        weights = usual * pull(off / scale) / scale**2
        weight = np.bincount(segment, weights).astype(np.float64)
        level = level + np.bincount(segment, weights * off) / weight
    fitted = np.full(values.shape, np.nan)
    fitted[known] = level[segment]
    series, start = np.nonzero(starts)
    return Fit(starts, series, start, start + sizes, level, weight, fitted)


def place(values: Floats, noise: Floats, price: Floats, fit: Fit) -> Flags:
    """Moves each step to the run that best parts its two levels."""
    new = fit.steps[:, None]
    series, moves = fit.series[new], np.arange(-REACH, REACH + 1)
    at = np.clip(fit.start[new] + moves, 0, fit.stop[new] - 1)
    near, scale = values[series, at], noise[series, at]
    from_old, from_new = (np.abs(near - fit.level[i]) / scale for i in (new - 1, new))
    as_old = loss(from_old) - loss(from_new) + EAGER * ((from_old > 2 * ODD) & (from_new < ODD))
    cost = np.cumsum(as_old, axis=1) - as_old + price[series, at]
    spare = fit.stop - fit.start - HOLD
    barred = (moves < -spare[new - 1]) | (moves > spare[new])
    cost[barred] = np.inf
    odds = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
    worth = odds + NEAR_WORTH * odds @ (np.abs(moves[:, None] - moves) <= NEAR)
    worth[barred] = -1
    start = fit.start.copy()
    start[fit.steps] += moves[worth.argmax(axis=1)]
    # If both ends of a segment moved in so far that it no longer lasts, both go back.
    crushed = (fit.start > 0) & (np.diff(start, prepend=0) < HOLD)
    start = np.where(crushed | np.roll(crushed, -1), fit.start, start)
    starts = np.zeros(values.shape, np.bool_)
    starts[fit.series, start] = True
    return starts


def segment(values: Floats, noise: Floats, price: Floats) -> Fit:
    rough = settle(values, noise, search(values, noise, price))
    return settle(values, noise, place(values, noise, price, rough))
