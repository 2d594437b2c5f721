"""Finding steps in series that are sometimes 0, as a count of fallbacks is.

The detector works on logarithms. So such a series is raised by a hundredth of its least other
value, and the levels that are found are lowered again. On that scale a count that is 0 on most
nights and 1 on some has no noise and huge steps, so each change must also stand out in plain units.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tenspeed.history.changes import run_means
from tenspeed.history.detect.fit import Floats
from tenspeed.history.detect.steps import Creep, Detection, Step, detect

_LIFT_SHARE = 0.01
_ZERO_SHARE = 0.05  # of the lift: a level that is left with less is 0
_MIN_SIGMAS = 6
_Change = TypeVar("_Change", Step, Creep)


def detect_with_zeros(samples: Floats) -> Detection:
    lift = np.zeros(len(samples))
    for row in np.flatnonzero((samples == 0).any(axis=(1, 2))):
        others = samples[row][samples[row] > 0]
        lift[row] = _LIFT_SHARE * others.min() if len(others) else 1
    if not lift.any():
        return detect(samples)
    found = detect(samples + lift[:, None, None])

    def lowered(levels: Floats, by: Floats) -> Floats:
        return np.where(levels - by < _ZERO_SHARE * by, 0, levels - by)

    levels = lowered(found.levels, lift[:, None])

    def each(changes: list[_Change]) -> list[_Change]:
        pairs = (lowered(np.array([c.before, c.after]), lift[c.series]).tolist() for c in changes)
        own = (
            replace(change, before=before, after=after)
            for change, (before, after) in zip(changes, pairs, strict=True)
        )
        return [
            c
            for c in own
            if not lift[c.series] or _is_clear(c, samples[c.series], levels[c.series])
        ]

    return Detection(each(found.steps), each(found.jumps), each(found.creeps), levels, found.noise)


def _is_clear(change: Step | Creep, samples: Floats, levels: Floats) -> bool:
    """Whether it is far beyond the scatter of the other runs, those at higher levels aside."""
    values, top = run_means(samples), max(change.before, change.after)
    held = int((levels == change.after).sum())  # not so for a jump, which has no level yet
    runs = max(1, min(held, int((levels == change.before).sum())))
    counted = (levels <= top) & ~np.isnan(values)
    if isinstance(change, Step) and (not held or levels[change.run] != change.after):
        counted[change.run :], runs = False, 1
    scatter = math.sqrt(np.mean((values - levels)[counted] ** 2)) if counted.any() else 0
    return abs(change.after - change.before) > _MIN_SIGMAS * scatter / math.sqrt(runs)
