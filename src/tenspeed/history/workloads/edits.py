"""The ops that were added, removed or reconfigured between two versions of a model."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tenspeed.formats.outline import OutlineOp
from tenspeed.history.detect.fit import Floats
from tenspeed.history.workloads.follow import Version
from tenspeed.history.workloads.lineup import described
from tenspeed.ops.differences import Difference, differences, every_difference

_NEAR_RUNS = 5  # on each side of an edit, whose median is the op's time there
# A setting that changes this many times, and in this share of the runs, comes from the workload's
# data and not from its code. A position in a cache is one.
_VOLATILE_MIN_EDITS, _VOLATILE_MIN_SHARE = 3, 1 / 3


@dataclass(frozen=True)
class OpEdit:
    run: int  # the first with it
    kind: str  # added, removed or changed
    series: int  # as in `Version`
    op: OutlineOp
    calls: int
    before_ns: float | None  # of one call
    after_ns: float | None
    differences: tuple[Difference, ...] = ()


def edits_of(
    old: Version, before: Floats, new: Version, after: Floats, timed: bool
) -> list[OpEdit]:
    """`before` and `after` are the times of each version, by run and call."""
    pairs = new.partners or {}
    old_calls, new_calls = old.lineup.calls(), new.lineup.calls()
    found = defaultdict(list)
    for call, test in enumerate(new_calls):
        if call not in pairs:
            found["added", int(new.series[call]), ""].append(call)
        elif test != (was := old_calls[pairs[call]]):
            found["changed", int(new.series[call]), was].append(call)
    for call in sorted({*range(len(old_calls))} - {*pairs.values()}):
        found["removed", int(old.series[call]), ""].append(call)

    def time(times: Floats, calls: list[int]) -> float | None:
        known = np.ma.masked_invalid(times[:, calls]).mean(axis=1).compressed()
        return float(np.median(known)) if timed and len(known) else None

    edits, before, after = [], before[-_NEAR_RUNS:], after[:_NEAR_RUNS]
    for (kind, series, _), calls in found.items():
        op = (old if kind == "removed" else new).op(calls[0])
        edit = OpEdit(new.first, kind, series, op, len(calls), None, None)
        if kind == "removed":
            edits.append(replace(edit, before_ns=time(before, calls)))
        elif kind == "added":
            edits.append(replace(edit, after_ns=time(after, calls)))
        else:
            partners = [pairs[call] for call in calls]
            was_op, tell = old.op(partners[0]), differences if timed else every_difference
            if told := tell(described(was_op), described(op), (was_op.cores, op.cores)):
                then, now = time(before, partners), time(after, calls)
                edits.append(replace(edit, before_ns=then, after_ns=now, differences=(*told,)))
    return edits


def without_volatile(edits: list[OpEdit], runs: int) -> list[OpEdit]:
    """Leaves out the settings that differ on many nights, and the edits that are nothing more."""
    counts = Counter((e.series, one.what, one.where) for e in edits for one in e.differences)
    least = max(_VOLATILE_MIN_EDITS, _VOLATILE_MIN_SHARE * runs)
    kept = []
    for edit in edits:
        rare = [one for one in edit.differences if counts[edit.series, one.what, one.where] < least]
        if rare or not edit.differences:
            kept.append(replace(edit, differences=(*rare,)))
    return kept
