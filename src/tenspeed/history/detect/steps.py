"""Lasting steps, young jumps and slow creep in the series of one testbed.

docs/detection.md gives the method and how well it does. Levels are logarithms until they leave.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp

import numpy as np

from tenspeed.history.detect.creep import SMALL, find_creeps
from tenspeed.history.detect.fit import (
    HOLD,
    PRICE,
    Fit,
    Flags,
    Floats,
    Ints,
    place,
    segment,
    settle,
)
from tenspeed.history.detect.noise import first_noise, mix, refine_noise, shared, summarise

# A run in which this share of the other series stepped doubles the odds of a step...
BUSY = 0.005
# ...and they grow with this power of the share, since a few steps coincide by chance...
HERD = 1.5
# ...down to this price, below which a few bad nights would pass for a shift of the testbed.
LEAST_PRICE = 10.0
# Rounds of learning noise from a fit and fitting again. More score no better.
ROUNDS = 2
# Rounds in which steps whose run is in doubt move to the run of the others.
GATHERINGS = 3
# A smaller step is not worth a reader's time, however sure.
LEAST_STEP = 0.006
# A series wanders if it has this many small steps...
RESTLESS = 5
# ...and then a small step must be this many times their median size, or else this large...
STANDS_OUT, MOST_WANDER = 1.5, 0.02
# ...unless this share of all series steps with it.
TOGETHER = 0.2
# A jump is one run's word, so it must be this large and this many deviations.
JUMP, JUMP_DEVIATIONS = 0.10, 6.0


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
    measured: Flags = np.isfinite(samples).sum(axis=2) > 0
    levels, noise = np.full(measured.shape, np.nan), np.full(len(samples), np.nan)
    names = np.flatnonzero(measured.any(axis=1))
    if not len(names):
        return Detection([], [], [], levels, noise)
    # From here on a row's values stand side by side, and `runs` says where each came from.
    measured = measured[names]
    runs, sizes = np.argsort(~measured, axis=1, kind="stable"), measured.sum(axis=1)
    medians, shape = summarise(samples[names[:, None], runs])
    values, scatter, fine = _fit(medians, shape, runs)
    fit = _prune(medians, values, scatter, fine, runs)

    latest = np.take_along_axis(fit.fitted, np.cumsum(measured, axis=1) - 1, axis=1)
    run = np.arange(measured.shape[1])
    within = (run >= runs[:, :1]) & (run <= np.take_along_axis(runs, sizes[:, None] - 1, axis=1))
    levels[names] = np.exp(np.where(within, latest, np.nan))
    off = medians - fit.fitted
    recent = refine_noise(off, first_noise(medians), fit.starts)[np.arange(len(names)), sizes - 1]
    noise[names] = np.where(sizes >= HOLD, recent, np.nan)

    def step(row: int, at: int, before: float, after: float, variance: float) -> Step:
        # Even odds for a step that only just pays the least price.
        sure = 1 / (1 + exp((LEAST_PRICE - (after - before) ** 2 / variance) / 2))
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
        for row, start, stop, before, after in find_creeps(values, scatter, fine)
    ]
    return Detection(steps, jumps, creeps, levels, noise)


def _company(starts: Flags, runs: Ints) -> Floats:
    """For each value, the share of all series that are others and step in its run."""
    steps = starts.copy()
    steps[:, 0] = False
    share: Floats = (np.bincount(runs[steps], minlength=runs.shape[1])[runs] - steps) / len(runs)
    return share


def _price(fit: Fit, runs: Ints) -> Floats:
    """One commit often moves many ops, so a step is cheaper in a run that has others."""
    price: Floats = PRICE - 2 * np.log1p((_company(fit.starts, runs) / BUSY) ** HERD)
    return price


def _holds(values: Floats, fit: Fit) -> Flags:
    """Whether enough runs on each side of a segment's start are nearer their own level."""
    flat = values[np.isfinite(values)]
    own = np.repeat(np.arange(len(fit.level)), fit.stop - fit.start)
    off = np.abs(flat - fit.level[own])
    new, old = (
        np.bincount(own, off < np.abs(flat - np.roll(fit.level, by)[own])) for by in (1, -1)
    )
    holds: Flags = np.minimum(new, np.roll(old, 1)) >= HOLD
    return holds


def _variance(fit: Fit) -> Floats:
    """Of each segment's rise."""
    return 1 / fit.weight + np.roll(1 / fit.weight, 1)


def _fit(medians: Floats, shape: Floats, runs: Ints) -> tuple[Floats, Floats, Fit]:
    """The values rid of what noise can be explained, the noise left, and their fit."""
    values, common = medians, np.zeros(medians.shape)
    noise = whole = first_noise(medians)
    fit = segment(values, noise, np.full(values.shape, PRICE))
    for _ in range(ROUNDS):
        values = medians - mix(shape, medians - common - fit.fitted, whole)
        whole = refine_noise(values - fit.fitted, whole, fit.starts)
        by_run = np.empty(values.shape)
        np.put_along_axis(by_run, runs, (values - fit.fitted) / whole, axis=1)
        common = np.take_along_axis(shared(by_run), runs, axis=1) * whole
        values -= common
        noise = refine_noise(values - fit.fitted, noise, fit.starts)
        fit = segment(values, noise, np.maximum(_price(fit, runs), LEAST_PRICE))
    for _ in range(GATHERINGS):
        fit = settle(values, noise, place(values, noise, _price(fit, runs), fit))
    return values, noise, fit


def _prune(medians: Floats, values: Floats, noise: Floats, fit: Fit, runs: Ints) -> Fit:
    """Merges the levels on both sides of each step that is too small, too unsure or too brief."""
    least = np.full(values.shape, LEAST_STEP)
    small = np.abs(fit.rise) < SMALL
    for row in np.flatnonzero(np.bincount(fit.series[small]) >= RESTLESS):
        wander = np.median(np.abs(fit.rise[small & (fit.series == row)]))
        least[row] = np.clip(STANDS_OUT * wander, LEAST_STEP, MOST_WANDER)
    least[_company(fit.starts, runs) >= TOGETHER] = LEAST_STEP
    while True:
        size = np.abs(fit.rise)
        strength = size**2 / _variance(fit)
        keep = (size >= least[fit.series, fit.start]) & (strength >= LEAST_PRICE)
        # Taking out two bad nights' shared noise can smear them over a third; medians are as run.
        keep &= _holds(medians, settle(medians, noise, fit.starts))
        size[keep | (fit.start == 0)] = np.inf
        # Of neighbours only the smaller goes, since the other may then be large enough.
        drop = (size <= np.roll(size, 1)) & (size < np.append(size[1:], np.inf))
        if not drop.any():
            return fit
        starts = fit.starts.copy()
        starts[fit.series[drop], fit.start[drop]] = False
        fit = settle(values, noise, starts)


def _jumps(off: Floats, noise: Floats, runs: Ints, sizes: Ints) -> Iterator[tuple[int, int]]:
    """Each row whose newest values are far off its level, and the first of them."""
    for row, size in enumerate(sizes):
        start = size
        while start > HOLD and runs[row, start - 1] > runs.shape[1] - HOLD:
            one = off[row, start - 1]
            large = round(abs(np.expm1(one)), 9) >= JUMP and abs(one) > JUMP_DEVIATIONS * noise[row]
            if not large or one * off[row, size - 1] < 0:
                break
            start -= 1
        if start < size:
            yield row, start
