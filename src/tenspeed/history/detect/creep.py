"""Slow drift, which a piecewise-constant fit shows as a flight of small steps the same way."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from tenspeed.history.detect.fit import PRICE, Fit, Floats
from tenspeed.history.detect.noise import CLIP

# A step this large stands on its own, as in the dashboard's rule. Wander and creep are smaller.
SMALL = 0.05
# Creep adds up to at least this, which is beyond the wander of most real series...
CREEP = 0.04
# ...and its largest step is at most this share of it, or that step explains it.
LARGEST_SHARE = 0.6
# So many steps are creep however sharp they are. Fewer must fit worse than a ramp does.
FLIGHT = 3


def find_creeps(
    values: Floats, noise: Floats, fit: Fit
) -> Iterator[tuple[int, int, int, float, float]]:
    """Each creep's row, its first and last value, and the levels there."""
    rise = fit.rise
    # In a noisy series the fit has no small steps to climb by.
    small = np.abs(rise) < np.maximum(SMALL, CLIP * noise[fit.series, fit.start])
    for way, group in groupby(range(len(rise)), np.where(small, np.sign(rise), 0).__getitem__):
        if not way:
            continue
        flight = list(group)
        first, last, row = flight[0], flight[-1], fit.series[flight[0]]
        span = np.arange(fit.start[first - 1], fit.stop[last])
        # The drift began about one tread before the first step, and ended one after the last.
        tread = np.ptp(fit.start[flight]) // (last - first) if last > first else len(span)
        start, stop = np.clip([fit.start[first] - tread, fit.start[last] + tread], *span[[0, -1]])
        scale, stairs = noise[row, span], fit.fitted[row, span]
        off = np.clip(values[row, span] - stairs, -CLIP * scale, CLIP * scale)
        ramp = np.interp(span, [start, stop], [0, 1])
        total, before = np.polyfit(ramp, stairs + off, 1)
        worse = (((stairs + off - before - total * ramp) ** 2 - off**2) / scale**2).sum()
        # A ramp has two ends to choose, and pays for a step and a half.
        gradual = len(flight) >= FLIGHT or worse < PRICE * (len(flight) - 1.5)
        if gradual and abs(total) >= max(CREEP, np.abs(rise[flight]).max() / LARGEST_SHARE):
            yield row, start, stop, before, before + total
