"""A model's total and its other sums, run by run, where some calls have no time.

A sum that left out a blank call would seem faster. So the call counts with its last known time,
and a sum that rests on too much of that has no value.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tenspeed.history.detect.fit import Floats
from tenspeed.history.workloads.follow import Version
from tenspeed.history.workloads.lineup import MAX_BLANK_SHARE, sums_of
from tenspeed.history.workloads.strays import lasting_ids


def sums_by_run(versions: Sequence[Version], times: Sequence[Floats]) -> dict[str, Floats]:
    """`times` has each version's, by run and call."""
    runs = sum(map(len, times))
    sums: dict[str, Floats] = defaultdict(lambda: np.full(runs, np.nan))
    for version, block, filled in zip(versions, times, _filled(versions, times), strict=True):
        for test, calls in sums_of(version.lineup, version.groups).items():
            whole, timed = (np.nansum(one[:, calls], axis=1) for one in (filled, block))
            is_known = timed >= (1 - MAX_BLANK_SHARE) * whole
            sums[test][version.first :][: len(block)] = np.where(is_known, whole, np.nan)
    return sums


def _filled(versions: Sequence[Version], times: Sequence[Floats]) -> Sequence[Floats]:
    """A blank takes the call's last time, or else its first. One that never has any stays."""
    if not any(np.isnan(block).any() for block in times):
        return times
    ids, filled = lasting_ids(versions), [block.copy() for block in times]
    runs = [(own, run) for own, block in zip(ids, filled, strict=True) for run in block]
    for order in (runs, runs[::-1]):
        known = np.full(1 + max(own.max() for own in ids), np.nan)
        for own, run in order:
            known[own] = run[:] = np.where(np.isnan(run), known[own], run)
    return filled
