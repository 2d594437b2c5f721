"""A model's events: one for all that happened to it at one commit.

An event leads with the model's total. Then come the ops that explain it, the most time lost first,
and last the categories and kinds of layer that moved.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from tenspeed.formats.outline import OutlineOp
from tenspeed.history.changes import (
    CONFIRMING_RUNS,
    LARGE_PERCENT,
    change_at,
    measured_changes,
    slower_percent,
)
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import WEIGHTS, ChangedOp, Event, SeriesChange, Track, event_id
from tenspeed.history.workloads.edits import OpEdit
from tenspeed.history.workloads.lineup import OPS, described
from tenspeed.history.workloads.titles import title_of
from tenspeed.ops.differences import phrases
from tenspeed.records import KERNEL_TIME, PLAN, TOTAL, UNKNOWN

# A model's slowdown is open from these sizes.
_OPEN_TOTAL_PERCENT, _OPEN_OP_PERCENT = 1, 5
# In ranking, 10% of a whole model counts as 33% of one test, and an op's own change for little.
_TOTAL_WEIGHT, _OP_WEIGHT = 3, 0.1
_LARGE_SIZE = 0.1  # about 3% of the total


def model_events(track: Track, found: Detection) -> Iterator[Event]:
    assert track.ops
    runs = {time: run for run, time in enumerate(track.times)}
    rows = {(one.test, one.metric): row for row, one in enumerate(track.series)}
    groups: dict[tuple[str, int], dict[object, SeriesChange]] = defaultdict(dict)
    for kind, change in measured_changes(track, found):
        row, run = rows[change.test, change.metric], runs[change.time]
        # All that creeps one way is one event.
        at = (change.percent or 0) > 0 if kind == "creep" else run
        key = (row, run) if kind == "creep" else row
        groups[kind, at][key] = _explained(track, change, row, run)
    for n, edit in enumerate(track.ops.edits):
        row, own = track.ops.first_op + edit.series, groups["step", edit.run]
        step = own.pop(row, None) if edit.kind == "changed" else None
        groups.get(("jump", edit.run), {}).pop(row, None)
        own["edit", n] = _edited(track, found, edit, step)
    for (kind, at), changes in groups.items():
        if kind == "jump" and ("step", at) in groups:
            continue
        # An edit is known at once. What it did to the times is provisional for two more runs.
        jumps = groups.get(("jump", at), {}) if kind == "step" else {}
        if changes:
            yield _event(track, found, kind, [*(jumps | changes).values()], runs)


def _explained(track: Track, change: SeriesChange, row: int, run: int) -> SeriesChange:
    """With its op, if it is an op's, and the time that it adds to a pass."""
    assert track.ops
    if track.method == PLAN:
        return replace(change, confirmed=change.time)
    assert change.before and change.after and change.percent is not None
    op, calls, least = None, 1, _OPEN_TOTAL_PERCENT if row <= track.ops.total else math.inf
    if row >= track.ops.first_op:
        op = op_at(track, row, run)
        calls, least = op.calls, _OPEN_OP_PERCENT
    delta_ns, is_open = (change.after - change.before) * calls, change.open
    return replace(change, op=op, delta_ns=delta_ns, open=is_open and change.percent >= least)


def op_at(track: Track, row: int, run: int) -> ChangedOp:
    """The op of a series, in a run that has it."""
    assert track.ops
    version = track.ops.version_at(run)
    calls = np.flatnonzero(version.series == row - track.ops.first_op)
    return _changed_op(version.op(calls[0]), len(calls))


def _changed_op(op: OutlineOp, calls: int, edit: OpEdit | None = None) -> ChangedOp:
    kind, told = (edit.kind, (*phrases(edit.differences),)) if edit else (None, ())
    return ChangedOp(op.name, described(op).input_sizes, calls, op.source, kind, told)


def _edited(
    track: Track, found: Detection, edit: OpEdit, step: SeriesChange | None
) -> SeriesChange:
    assert track.ops
    op, row = _changed_op(edit.op, edit.calls, edit), track.ops.first_op + edit.series
    if step and step.op:
        return replace(step, op=replace(op, calls=step.op.calls), confirmed=step.time)
    before, after, percent = edit.before_ns, edit.after_ns, None
    delta_ns = None if track.method == PLAN else ((after or 0) - (before or 0)) * edit.calls
    if before and after:
        percent = slower_percent(before, after, higher_is_better=False)
        if abs(percent) < LARGE_PERCENT:  # until it has held for three runs, it may be noise
            percent = delta_ns = None
    undone = track.ops.undone(edit)
    return change_at(
        track,
        row,
        (edit.run - 1, edit.run),
        before=before,
        after=after,
        percent=percent,
        open=undone is None and (edit.kind == "added" or (percent or 0) > 0),
        confirmed=track.times[edit.run],
        undone=None if undone is None else track.times[undone],
        op=op,
        delta_ns=delta_ns,
    )


def _event(
    track: Track,
    found: Detection,
    kind: str,
    changes: list[SeriesChange],
    runs: dict[datetime, int],
) -> Event:
    assert track.ops
    first = max(changes, key=lambda change: change.time)
    run = runs[first.time]
    has_total = track.samples[track.ops.total, run : run + CONFIRMING_RUNS] > 0
    level = float(np.nan_to_num(found.levels[track.ops.total, run])) if has_total.any() else 0
    before, after = track.ops.version_at(run - 1), track.ops.version_at(run)
    edits = [change for change in changes if change.op and change.op.edit]
    # Ops that replace others are no slowdown if, together, they save time or calls.
    if sum(_cost(change) for change in edits) <= 0:
        changes = [replace(c, open=False) if c in edits else c for c in changes]
    if edits:  # no host adds an op, so the commit is to blame
        changes = [replace(change, host_move=None) for change in changes]
    total = next((c for c in changes if c.test == TOTAL and c.metric in (KERNEL_TIME, OPS)), None)
    lost = _cost(total) if total else sum(_cost(change) for change in changes if change.op)
    way = -1 if lost < 0 else 1
    changes.sort(key=lambda c: (c is not total, c.test != TOTAL, not c.op, -way * _cost(c), c.test))

    shares = [lost / level if level else 0]
    shares += ((c.percent or 0) / 100 for c in changes if c.test == TOTAL and c is not total)
    own = max((math.log1p((c.percent or 0) / 100) for c in changes if c.op), default=0)
    size = _TOTAL_WEIGHT * math.log1p(max(-0.99, *shares)) + _OP_WEIGHT * min(max(own, 0), 1)
    worse = [c for c in changes if c.open or (c.undone and c.is_worse and c.op)]
    worse = worse or [c for c in changes if c.is_worse]
    moved = first.commit not in (first.previous_commit, UNKNOWN)
    when = way if kind == "creep" else first.commit if moved else first.time
    place = track.testbed, track.workload, track.method
    return Event(
        id=event_id(kind.replace("jump", "step"), when, *place),
        kind=kind,
        testbed=track.testbed,
        time=first.time,
        commit=first.commit,
        previous_commit=first.previous_commit,
        title=title_of(kind, changes, level, (before.lineup.calls(), after.lineup.calls())),
        importance=100 * WEIGHTS.get(kind, 1) * max(size, -size * WEIGHTS["faster"]),
        open=any(change.open for change in changes),
        whole_testbed=False,
        changes=changes,
        tracks=[track.label],
        confirmed=max((change.confirmed for change in changes if change.confirmed), default=None),
        fixed=bool(worse) and all(change.undone for change in worse),
        workload=track.workload,
        large=any(
            change.open and (size >= _LARGE_SIZE or (change.percent or 0) >= LARGE_PERCENT)
            for change in changes
        ),
    )


def _cost(change: SeriesChange) -> float:
    """The time that it adds to a pass; in a plan, the ops."""
    if change.method != PLAN:
        return change.delta_ns or 0
    if change.op:
        return change.op.calls * {"added": 1, "removed": -1}.get(change.op.edit or "", 0)
    return (change.after or 0) - (change.before or 0)
