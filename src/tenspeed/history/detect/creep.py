"""Slow drift, which a piecewise-constant fit shows as consecutive small steps in one direction.

Each such stretch is fitted with a linear ramp, by least squares on clipped residuals. It is creep
if the ramp rises far enough, no single step explains most of it, and it is gradual: it has three
steps or more, or the ramp fits better than the steps once both pay their penalties.

For example, the levels 100, 102, 104, 106 are a creep. The levels 100, 101, 110 are not.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tenspeed.history.detect.fit import STEP_PENALTY, Fit, Floats
from tenspeed.history.detect.noise import CLIP_SIGMAS

# A step of 5% stands on its own, as in the dashboard's rule. Wander and creep are made of smaller.
SMALL_STEP = 0.05
# Creep adds up to at least 4%, which is beyond the wander of most real series.
MIN_CREEP = 0.04
# If one step is more than this share of the drift, that step explains it.
MAX_STEP_SHARE = 0.6
# This many steps are creep however sharp they are. Fewer must fit worse than a ramp does.
MIN_STEPS_FOR_SURE_CREEP = 3
# A ramp has two ends to choose where a step has one, so it pays this many step penalties.
RAMP_PENALTY_STEPS = 1.5


class Ramp(NamedTuple):
    row: int  # of the series
    start: int  # the indices of its first and last values
    stop: int
    before: float  # the levels there
    after: float


def find_creeps(values: Floats, noise: Floats, fit: Fit) -> Iterator[Ramp]:
    rise = fit.rise
    # In a noisy series the fit cannot resolve small steps, so the limit grows with the noise.
    small = np.abs(rise) < np.maximum(SMALL_STEP, CLIP_SIGMAS * noise[fit.series, fit.start])
    directions = np.where(small, np.sign(rise), 0).tolist()
    for direction, group in groupby(range(len(rise)), directions.__getitem__):
        if not direction:
            continue
        stretch = list(group)
        first, last, row = stretch[0], stretch[-1], fit.series[stretch[0]]
        span = slice(fit.start[first - 1], fit.stop[last])
        # The drift began about one spacing before the first step, and ended one after the last.
        reach = fit.start[last] - fit.start[first]
        spacing = reach // (last - first) if last > first else span.stop
        start = max(fit.start[first] - spacing, span.start)
        stop = min(fit.start[last] + spacing, span.stop - 1)
        scale, stairs = noise[row, span], fit.fitted[row, span]
        off = (values[row, span] - stairs).clip(-CLIP_SIGMAS * scale, CLIP_SIGMAS * scale)
        ramp = np.interp(np.arange(span.start, span.stop), [start, stop], [0, 1])
        before, total = _line(ramp, stairs + off)
        if abs(total) < max(MIN_CREEP, np.abs(rise[stretch]).max() / MAX_STEP_SHARE):
            continue
        ramp_extra_loss = (((stairs + off - before - total * ramp) ** 2 - off**2) / scale**2).sum()
        gradual = len(stretch) >= MIN_STEPS_FOR_SURE_CREEP or ramp_extra_loss < STEP_PENALTY * (
            len(stretch) - RAMP_PENALTY_STEPS
        )
        if gradual:
            yield Ramp(row, start, stop, before, before + total)


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    """The least-squares intercept and slope. `np.polyfit` is slow for so many small fits."""
    mean = x.sum() / len(x)
    slope = (x - mean) @ y / ((x - mean) @ x)
    return y.sum() / len(y) - slope * mean, slope
