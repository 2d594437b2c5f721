"""One event from a group of changes: its commit, its rank, and whether it is open.

An event's importance is the Euclidean norm of its changes' log ratios, each weighted by its
confidence, times 100. One test that is 50% slower scores 41, and outranks 100 tests that are 2%
slower, which score 20.
"""

import math
from collections import Counter
from datetime import datetime

from tenspeed.history.changes import LARGE_PERCENT, MAX_LEFT, MAX_SHARE_LEFT
from tenspeed.history.model import FAILURE_WEIGHT, WEIGHTS, Event, SeriesChange
from tenspeed.history.titles import title_of

WIDE_SERIES = 10  # an event with this many series is wide
_OPEN_PERCENT = 2  # a few series that are slower by less need nobody's attention
_SMALL_DELTA_NS = 2000  # a smaller change in a model's op counts in proportion


def event_of(name: str, kind: str, changes: list[SeriesChange], whole_testbed: bool) -> Event:
    time, commit, previous = _when(kind, changes)
    changes = sorted(
        changes, key=lambda c: (not c.open, -max(c.delta_ns or 0, 0), -_weight(c), c.test, c.metric)
    )
    standing = [change for change in changes if change.open]
    needs_attention = any(_percent(change) >= _OPEN_PERCENT for change in standing)
    fixed = _is_fixed([change for change in changes if _percent(change) > 0])
    is_open = not fixed and (needs_attention or len(standing) >= WIDE_SERIES)
    is_large = math.hypot(*map(_weight, standing)) >= math.log1p(LARGE_PERCENT / 100)
    weights = (_weight(c) * (WEIGHTS["faster"] if c.undone and is_open else 1) for c in changes)
    return Event(
        id=name,
        kind=kind,
        testbed=", ".join(sorted({change.testbed for change in changes})),
        time=time,
        commit=commit,
        previous_commit=previous,
        title=title_of(kind, changes, is_open),
        importance=100 * WEIGHTS.get(kind, 1) * math.hypot(*weights),
        open=is_open,
        whole_testbed=whole_testbed,
        changes=changes,
        tracks=sorted({change.track for change in changes}),
        confirmed=max((change.confirmed for change in changes if change.confirmed), default=None),
        fixed=fixed,
        large=is_open and needs_attention and is_large,
        workload=", ".join(sorted({change.workload for change in changes} - {""})),
    )


def _when(kind: str, changes: list[SeriesChange]) -> tuple[datetime, str, str]:
    """The time, commit and previous commit that most changes have; for creep, the latest."""
    if kind == "creep":
        last = max(changes, key=lambda change: change.time)
        return last.time, last.commit, last.previous_commit
    ranges = Counter((change.commit, change.previous_commit) for change in changes)
    commit, previous = ranges.most_common(1)[0][0]
    return min(change.time for change in changes if change.commit == commit), commit, previous


def _is_fixed(slower: list[SeriesChange]) -> bool:
    """Whether no series is still far from its old level, and little is left of the total."""
    left = [change for change in slower if not change.undone]
    if not slower or any((c.left_percent or _percent(c)) > 100 * MAX_LEFT for c in left):
        return False
    return math.hypot(*map(_weight, left)) <= MAX_SHARE_LEFT * math.hypot(*map(_weight, slower))


def _percent(change: SeriesChange) -> float:
    """A test that fails or is gone has no percentage, and counts as slower than any limit."""
    return change.percent or math.inf


def _weight(change: SeriesChange) -> float:
    if change.percent is None:
        return FAILURE_WEIGHT
    size = log_ratio(change) * (change.confidence or 1)
    size *= min(1, abs(change.delta_ns or math.inf) / _SMALL_DELTA_NS)
    return size if size > 0 else -size * WEIGHTS["faster"]


def log_ratio(change: SeriesChange) -> float:
    """Of what is left of it. A fall to 0 counts as one to a hundredth."""
    return math.log1p(max(change.left_percent or change.percent or 0, -99) / 100)
