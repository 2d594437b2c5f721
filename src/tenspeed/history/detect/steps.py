"""Finding steps, provisional jumps and slow creep in the series of one testbed.

1. Each run becomes the logarithm of its samples' median.
2. `_fit` alternates between estimating noise (noise.py) and fitting levels (fit.py). A step's
   penalty is lower in a run where other series step, since one commit often moves many ops.
3. `_prune` drops steps that are too small, not significant, or too brief.
4. `_jumps` tests the newest two runs as outliers, and creep.py looks for drift.

For example, after ten runs near 100, one or two runs at 120 are a jump. A third makes them a step
of 20%.

Sizes are differences of logarithms, so 0.02 is about 2%. `detect` converts levels back to the
samples' unit. docs/reference/accuracy.md says how well the method does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp

import numpy as np

from tenspeed.history.detect.creep import SMALL_STEP, find_creeps
from tenspeed.history.detect.fit import (
    MIN_SEGMENT_RUNS,
    STEP_PENALTY,
    Fit,
    Flags,
    Floats,
    Ints,
    estimate_levels,
    relocate_steps,
    segment,
)
from tenspeed.history.detect.noise import (
    initial_noise,
    median_error,
    refine_noise,
    sample_counts,
    shared_noise,
    summarise,
)

# If a share s of the other series step in a run, the prior odds of a step there are multiplied by
# 1 + (s / COINCIDENT_SHARE) ** COINCIDENT_EXPONENT. The exponent is above 1 since a few steps
# coincide by chance.
COINCIDENT_SHARE = 0.005
COINCIDENT_EXPONENT = 1.5
# Below this penalty, a few bad nights would pass for a shift of the whole testbed.
MIN_STEP_PENALTY = 10.0
# Rounds of estimating noise from a fit and fitting again. More score no better.
REFIT_ROUNDS = 2
# Rounds in which a step whose run is uncertain moves to the run where other series step.
ALIGNMENT_ROUNDS = 3
# A step under 0.6% is not worth a reader's time, however significant.
MIN_STEP = 0.006
# A series with this many small steps wanders. Its steps must then be WANDER_MULTIPLE times the
# median of those, though MAX_WANDER is always enough.
MIN_STEPS_FOR_WANDER = 5
WANDER_MULTIPLE = 1.5
MAX_WANDER = 0.02
# If this share of all series step in one run, those steps are not wander.
MIN_SHARE_FOR_SHARED_STEP = 0.2
# A jump rests on one or two runs, so it must be both large (10%) and far outside the noise.
MIN_JUMP = 0.10
MIN_JUMP_SIGMAS = 6.0


@dataclass(frozen=True)
class Step:
    """A lasting step in one series."""

    series: int
    run: int  # the first run at the new level; the series has a sample there
    previous: int  # the last run before it in which the series has a sample
    before: float  # the levels, in the samples' unit
    after: float
    confidence: float  # 0 to 1, that it is no noise


@dataclass(frozen=True)
class Creep:
    """A slow drift that no one step explains. It may also show as several small steps."""

    series: int
    start: int  # the first and the last run
    stop: int
    before: float
    after: float


@dataclass(frozen=True)
class Detection:
    steps: list[Step]  # by series, then run
    jumps: list[Step]  # large, and in the newest run or two: too young to be lasting
    creeps: list[Creep]
    levels: Floats  # (series, run); NaN before a series' first sample and after its last
    noise: Floats  # (series,): one recent run's relative standard deviation; NaN if unknown


def detect(samples: Floats) -> Detection:
    """Examines (series, run, sample): positive values, NaN where missing, runs in time order."""
    measured: Flags = sample_counts(samples) > 0
    levels, noise = np.full(measured.shape, np.nan), np.full(len(samples), np.nan)
    names = np.flatnonzero(measured.any(axis=1))
    if not len(names):
        return Detection([], [], [], levels, noise)
    # Close each row's gaps. `runs` maps a position in a row back to its run.
    measured = measured[names]
    runs, sizes = np.argsort(~measured, axis=1, kind="stable"), measured.sum(axis=1)
    medians, shape = summarise(samples[names[:, None], runs])
    values, own_noise, unpruned = _fit(medians, shape, runs)
    fit = _prune(medians, values, own_noise, unpruned, runs)

    latest = np.take_along_axis(fit.fitted, np.cumsum(measured, axis=1) - 1, axis=1)
    run = np.arange(measured.shape[1])
    within = (run >= runs[:, :1]) & (run <= np.take_along_axis(runs, sizes[:, None] - 1, axis=1))
    levels[names] = np.exp(np.where(within, latest, np.nan))
    off = medians - fit.fitted
    recent = refine_noise(off, initial_noise(medians), fit.starts)[np.arange(len(names)), sizes - 1]
    noise[names] = np.where(sizes >= MIN_SEGMENT_RUNS, recent, np.nan)

    def step(row: int, at: int, before: float, after: float, variance: float) -> Step:
        # Logistic in z², where z is the step over its standard error. The weakest step that is
        # reported has 0.5, and z = 4 gives 0.95. A jump's z is against one run's noise, so it says
        # that the run is an outlier, and not that the change will last.
        sure = 1 / (1 + exp((MIN_STEP_PENALTY - (after - before) ** 2 / variance) / 2))
        first, previous = int(runs[row, at]), int(runs[row, at - 1])
        return Step(int(names[row]), first, previous, exp(before), exp(after), sure)

    steps = [
        step(fit.series[i], fit.start[i], fit.level[i - 1], fit.level[i], variance)
        for i, variance in zip(fit.steps, _variance(fit)[fit.steps], strict=True)
    ]
    jumps = [
        step(row, at, fit.fitted[row, at], medians[row, at : sizes[row]].mean(), recent[row] ** 2)
        for row, at in _jumps(off, recent, runs, sizes)
    ]
    creeps = [
        Creep(int(names[row]), int(runs[row, start]), int(runs[row, stop]), exp(before), exp(after))
        for row, start, stop, before, after in find_creeps(values, own_noise, unpruned)
    ]
    return Detection(steps, jumps, creeps, levels, noise)


def _coincident_share(fit: Fit, runs: Ints) -> tuple[Floats, Floats]:
    """The share of all series that step: in each run, and besides each segment in its first run."""
    at = runs[fit.series, fit.start]
    counts = np.bincount(at[fit.steps], minlength=runs.shape[1])
    return counts / len(runs), (counts[at] - (fit.start > 0)) / len(runs)


def _penalty(fit: Fit, runs: Ints) -> Floats:
    """The penalty of a step at each value, lowered by twice the log of its prior odds."""
    of_run, of_segment = (
        STEP_PENALTY - 2 * np.log1p((share / COINCIDENT_SHARE) ** COINCIDENT_EXPONENT)
        for share in _coincident_share(fit, runs)
    )
    penalty: Floats = of_run[runs]
    penalty[fit.series, fit.start] = of_segment  # a series' own step does not count
    return penalty


def _holds(values: Floats, fit: Fit) -> Flags:
    """Whether enough runs on each side of a segment's start are nearer their own level."""
    flat, sizes = values[np.isfinite(values)], fit.stop - fit.start
    own, before, after = (
        np.abs(flat - np.repeat(np.roll(fit.level, by), sizes)) for by in (0, 1, -1)
    )
    new, old = (np.add.reduceat(own < other, np.cumsum(sizes) - sizes) for other in (before, after))
    holds: Flags = np.minimum(new, np.roll(old, 1)) >= MIN_SEGMENT_RUNS
    return holds


def _variance(fit: Fit) -> Floats:
    """The variance of each segment's rise."""
    return 1 / fit.weight + np.roll(1 / fit.weight, 1)


def _fit(medians: Floats, shape: Floats, runs: Ints) -> tuple[Floats, Floats, Fit]:
    """The values less their predictable noise, the noise that is left, and their fit."""
    values, common = medians, np.zeros(medians.shape)
    noise = total_noise = initial_noise(medians)
    fit = segment(values, noise, np.full(values.shape, STEP_PENALTY))
    for _ in range(REFIT_ROUNDS):
        values = medians - median_error(shape, medians - common - fit.fitted, total_noise)
        total_noise = refine_noise(values - fit.fitted, total_noise, fit.starts)
        by_run = np.empty(values.shape)
        np.put_along_axis(by_run, runs, (values - fit.fitted) / total_noise, axis=1)
        common = np.take_along_axis(shared_noise(by_run), runs, axis=1) * total_noise
        values -= common
        noise = refine_noise(values - fit.fitted, noise, fit.starts)
        fit = segment(values, noise, np.maximum(_penalty(fit, runs), MIN_STEP_PENALTY))
    for _ in range(ALIGNMENT_ROUNDS):
        starts = relocate_steps(values, noise, _penalty(fit, runs), fit)
        if np.array_equal(starts, fit.starts):
            break
        fit = estimate_levels(values, noise, starts, fit)
    return values, noise, fit


def _prune(medians: Floats, values: Floats, noise: Floats, fit: Fit, runs: Ints) -> Fit:
    """Merges the levels on both sides of each step that is too small, too unsure or too brief."""
    least = np.full(values.shape, MIN_STEP)
    small = np.abs(fit.rise) < SMALL_STEP
    small_rows, small_sizes = fit.series[small], np.abs(fit.rise[small])
    for row in np.flatnonzero(np.bincount(small_rows) >= MIN_STEPS_FOR_WANDER):
        wander = np.median(small_sizes[small_rows == row])
        least[row] = np.clip(WANDER_MULTIPLE * wander, MIN_STEP, MAX_WANDER)
    shared = _coincident_share(fit, runs)[1] >= MIN_SHARE_FOR_SHARED_STEP
    least[fit.series[shared], fit.start[shared]] = MIN_STEP
    raw = None
    while True:
        size = np.abs(fit.rise)
        strength = size**2 / _variance(fit)
        keep = (size >= least[fit.series, fit.start]) & (strength >= MIN_STEP_PENALTY)
        # Checked on the raw medians: removing shared noise can smear two bad nights over a third.
        raw = estimate_levels(medians, noise, fit.starts, raw)
        keep &= _holds(medians, raw)
        size[keep | (fit.start == 0)] = np.inf
        # Of two neighbouring steps only the smaller is dropped, since the other may then pass.
        drop = (size <= np.roll(size, 1)) & (size < np.append(size[1:], np.inf))
        if not drop.any():
            return fit
        starts = fit.starts.copy()
        starts[fit.series[drop], fit.start[drop]] = False
        fit = estimate_levels(values, noise, starts, fit)


def _jumps(off: Floats, noise: Floats, runs: Ints, sizes: Ints) -> Iterator[tuple[int, int]]:
    """Each row whose newest values are far off its level, and the first of them."""
    for row, size in enumerate(sizes):
        start = size
        while start > MIN_SEGMENT_RUNS and runs[row, start - 1] > runs.shape[1] - MIN_SEGMENT_RUNS:
            one = off[row, start - 1]
            # Rounded, so that exactly 10% counts in spite of the logarithms.
            large = (
                round(abs(np.expm1(one)), 9) >= MIN_JUMP and abs(one) > MIN_JUMP_SIGMAS * noise[row]
            )
            opposes_newest = one * off[row, size - 1] < 0
            if not large or opposes_newest:
                break
            start -= 1
        if start < size:
            yield row, start
