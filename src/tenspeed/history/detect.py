"""Lasting steps, young jumps and slow creep in the series of one testbed."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Step:
    """A lasting step in one series."""

    series: int
    run: int  # the first run at the new level
    previous: int  # the last run before it in which the series has a sample
    before: float
    after: float
    confidence: float


@dataclass(frozen=True)
class Creep:
    """A slow drift that no one step explains."""

    series: int
    start: int
    stop: int
    before: float
    after: float


@dataclass(frozen=True)
class Detection:
    steps: list[Step]
    jumps: list[Step]
    creeps: list[Creep]
    levels: Floats
    noise: Floats


def detect(samples: Floats) -> Detection:
    """Examine (series, run, sample): positive values, NaN where missing, runs in time order."""
    count, length, _ = samples.shape
    found = Detection([], [], [], np.full((count, length), np.nan), np.full(count, np.nan))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        logs = np.nanmean(np.log(samples), axis=2)
    for series, row in enumerate(logs):
        runs = np.flatnonzero(np.isfinite(row))
        if not len(runs):
            continue
        y = row[runs]
        noise = max(float(np.median(np.abs(np.diff(y)))) * 1.05 if len(y) > 1 else 0, 1e-3)
        starts = [0]
        for t in range(1, len(y) - 2):
            off = y[t : t + 3] - np.median(y[max(starts[-1], t - 20) : t])
            if t - starts[-1] >= 3 and max(off.min(), -off.max()) > 3 * noise:
                starts.append(t)
        levels = [float(np.exp(np.median(part))) for part in np.split(y, starts[1:])]
        for i, t in enumerate(starts):
            found.levels[series, runs[t] : runs[-1] + 1] = levels[i]
            if i:
                step = Step(series, int(runs[t]), int(runs[t - 1]), levels[i - 1], levels[i], 0.99)
                found.steps.append(step)
        found.noise[series] = noise
        off = abs(y[-1] - np.log(levels[-1]))
        if runs[-1] == length - 1 and off > max(0.095, 6 * noise):
            new = float(np.exp(y[-1]))
            found.jumps.append(Step(series, length - 1, int(runs[-2]), levels[-1], new, 0.9))
    return found
