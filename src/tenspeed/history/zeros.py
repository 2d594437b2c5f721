"""Finding steps in series that are sometimes 0, as a count of fallbacks is.

The detector works on logarithms. So such a series is raised by a hundredth of its usual size, and
the levels that are found are lowered again.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from tenspeed.history.detect.fit import Floats
from tenspeed.history.detect.steps import Creep, Detection, Step, detect

_LIFT_SHARE = 0.01
_ZERO_SHARE = 0.05  # of the lift: a level that is left with less is 0
_Change = TypeVar("_Change", Step, Creep)


def detect_with_zeros(samples: Floats) -> Detection:
    lift = np.zeros(len(samples))
    for row in np.flatnonzero((samples == 0).any(axis=(1, 2))):
        others = samples[row][samples[row] > 0]
        lift[row] = _LIFT_SHARE * np.median(others) if len(others) else 1
    if not lift.any():
        return detect(samples)
    found = detect(samples + lift[:, None, None])

    def lowered(levels: Floats, by: Floats) -> Floats:
        return np.where(levels - by < _ZERO_SHARE * by, 0, levels - by)

    def each(changes: list[_Change]) -> list[_Change]:
        pairs = (lowered(np.array([c.before, c.after]), lift[c.series]).tolist() for c in changes)
        return [
            replace(change, before=before, after=after)
            for change, (before, after) in zip(changes, pairs, strict=True)
            if before != after
        ]

    levels = lowered(found.levels, lift[:, None])
    return Detection(each(found.steps), each(found.jumps), each(found.creeps), levels, found.noise)
