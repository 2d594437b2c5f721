"""Grouping changes into events, and ranking those. See docs/history.md.

1. Changes of one kind at one commit are a group.
2. Noise can put a small step a run or two off, so a group of many series absorbs uncertain steps
   near it.
3. The groups of one commit on different testbeds are one event.

An event's importance is the Euclidean norm of its changes' log ratios, each weighted by its
confidence, times 100. One test that is 50% slower scores 41, and outranks 100 tests that are 2%
slower, which score 20.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from tenspeed.history.changes import LARGE_PERCENT, MAX_LEFT, MAX_SHARE_LEFT, changes_in
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import (
    FAILURE_WEIGHT,
    Event,
    History,
    Mark,
    SeriesChange,
    Track,
    event_id,
    name_of,
)
from tenspeed.history.silences import silences
from tenspeed.history.workloads.events import model_events
from tenspeed.history.workloads.titles import LEADS
from tenspeed.records import UNKNOWN
from tenspeed.units import count, listing

RECENT = timedelta(days=30)  # before the newest run
MAX_MOVE_RUNS = 2  # how far noise can move a small step
_MIN_WIDE_SERIES = 10  # an event with this many series is wide
_UNCERTAIN_SIGMAS = 4  # the run of a smaller step is uncertain
_SAME_SIZE_RATIO = 1.25  # two nearby wide shifts this alike are one, which arrived in mid-sweep
_TITLE_MULTIPLE = 3  # a change this many times the median is named in the title
_MAX_TITLE_TESTS = 2  # more are counted, not named
_OPEN_PERCENT = 2  # a few series that are slower by less need nobody's attention
_WHOLE_SHARE = 0.5  # of a testbed's series: if they move one way, the whole testbed shifted
_SMALL_DELTA_NS = 2000  # a smaller change in a model's op counts in proportion
# What counts for less than a lasting slowdown of the same size.
_WEIGHTS = {"jump": 0.7, "odd": 0.05, "faster": 0.2}


def events_of(tracks: list[Track], detections: list[Detection], now: datetime) -> list[Event]:
    """The most important first."""
    groups: dict[tuple[str, str, object], list[SeriesChange]] = defaultdict(list)
    of_models: list[Event] = []
    for track, found in zip(tracks, detections, strict=True):
        if track.ops:
            of_models += model_events(track, found)
            continue
        for kind, change in changes_in(track, found):
            is_recent = kind == "creep" and change.time >= track.times[-1] - RECENT
            groups[kind, track.testbed, _group_key(kind, change, is_recent)].append(change)
    times = run_times(tracks)
    _merge_nearby(groups, times)
    sizes = Counter(track.testbed for track in tracks if not track.ops for _ in track.series)
    # One commit is one event, on however many testbeds it shows.
    across: dict[tuple[str, object], list[SeriesChange]] = defaultdict(list)
    for (kind, testbed, key), changes in groups.items():
        across[kind, key if isinstance(key, str) else (testbed, key)] += changes
    events = [
        _event(_name(kind, when, changes, across), kind, changes, sizes)
        for (kind, when), changes in across.items()
    ]
    silent: dict[object, Event] = {}
    for event in silences(tracks, now):
        alike = event.title, event.time.date(), event.open
        if other := silent.get(alike):
            testbeds, labels = f"{other.testbed}, {event.testbed}", [*other.tracks, *event.tracks]
            event = replace(other, testbed=testbeds, tracks=labels)
        silent[alike] = event
    return _ranked([*events, *of_models, *silent.values()])


def narrowed(history: History, labels: Container[str]) -> History:
    """The same events, as they show on the tracks with these labels."""
    kept = [n for n, track in enumerate(history.tracks) if track.label in labels]
    tracks, events = [history.tracks[n] for n in kept], []
    for event in history.events:
        if changes := [change for change in event.changes if change.track in labels]:
            events.append(part_of(event, changes))
        elif any(label in labels for label in event.tracks):
            events.append(event)
    detections = [history.detections[n] for n in kept]
    return replace(history, tracks=tracks, detections=detections, events=_ranked(events))


def part_of(event: Event, changes: list[SeriesChange]) -> Event:
    """The event reduced to these changes, as for one testbed or one subscriber."""
    if event.of_model:  # its ops explain its total, so it stays whole
        return event
    part = _event(event.id, event.kind, changes, Counter())
    return marked(replace(part, whole_testbed=event.whole_testbed), event.mark)


def marked(event: Event, mark: Mark | None) -> Event:
    settled = mark is not None and mark.word != "acknowledged"
    return replace(
        event, mark=mark, open=event.open and not settled, large=event.large and not settled
    )


def _ranked(events: list[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (-event.importance, event.time, event.id))


def run_times(tracks: list[Track]) -> dict[str, list[datetime]]:
    """Of each testbed, in order."""
    times = defaultdict(set)
    for track in tracks:
        times[track.testbed].update(track.times)
    return {testbed: sorted(own) for testbed, own in times.items()}


def _group_key(kind: str, change: SeriesChange, is_recent: bool) -> object:
    """The commit, or the time if no commit is to blame. Creep goes by track, old and recent."""
    if kind == "creep":
        return change.track, change.is_worse, change.open, is_recent
    same = change.commit in (change.previous_commit, UNKNOWN)
    if change.host_move:
        return change.time, change.host_move
    return change.time if same or kind == "odd" else change.commit


def _name(kind: str, when: object, changes: list[SeriesChange], groups: Container[object]) -> str:
    if kind != "creep":
        return event_id(kind.replace("jump", "step"), when)
    old = changes[0].testbed, _group_key(kind, changes[0], is_recent=False)
    return creep_ids(changes[0])[when != old and (kind, old) in groups]


def creep_ids(change: SeriesChange) -> tuple[str, str]:
    """The id of its track's creep, and that of the recent part if there is an older one too."""
    key = change.testbed, (change.track, change.is_worse, change.open)
    return event_id("creep", key), event_id("creep", key, "recent")


def _merge_nearby(
    groups: dict[tuple[str, str, object], list[SeriesChange]], times: dict[str, list[datetime]]
) -> None:
    """Merges into each wide group the nearby steps that are uncertain, or wide and as large."""
    wide: list[tuple[str, int, list[SeriesChange]]] = []
    steps = [key for key in groups if key[0] == "step" and not groups[key][0].host_move]
    for key in sorted(steps, key=lambda key: -len(groups[key])):
        changes, testbed = groups[key], key[1]
        run = bisect_left(times[testbed], changes[0].time)
        is_wide = len(changes) >= _MIN_WIDE_SERIES
        margins = (
            abs(c.percent or 0) - _UNCERTAIN_SIGMAS * (c.noise_percent or 0) for c in changes
        )
        uncertain = median(margins) < 0
        near = (host for bed, at, host in wide if bed == testbed and abs(at - run) <= MAX_MOVE_RUNS)
        for host in near:
            ratio = _size(changes) / (_size(host) or math.inf)
            same_direction = ratio > 0
            same_size = 1 / _SAME_SIZE_RATIO < ratio < _SAME_SIZE_RATIO
            if same_direction and (uncertain or (is_wide and same_size)):
                host += groups.pop(key)
                break
        else:
            if is_wide:
                wide.append((testbed, run, changes))


def _size(changes: list[SeriesChange]) -> float:
    """The median log ratio. Positive is slower."""
    return median(map(_log_ratio, changes))


def _log_ratio(change: SeriesChange) -> float:
    """Of what is left of it. A fall to 0 counts as one to a hundredth."""
    return math.log1p(max(change.left_percent or change.percent or 0, -99) / 100)


def _event(name: str, kind: str, changes: list[SeriesChange], sizes: Counter[str]) -> Event:
    commits = Counter((change.commit, change.previous_commit) for change in changes)
    commit, previous = commits.most_common(1)[0][0]
    time = min(change.time for change in changes if change.commit == commit)
    if kind == "creep":
        last = max(changes, key=lambda change: change.time)
        time, commit, previous = last.time, last.commit, last.previous_commit
    changes = sorted(
        changes, key=lambda c: (not c.open, -max(c.delta_ns or 0, 0), -_weight(c), c.test, c.metric)
    )
    slower = [change for change in changes if (change.percent or 0) > 0]
    faster = [change for change in changes if (change.percent or 0) < 0]
    moved = Counter((c.testbed, (c.percent or 0) > 0) for c in (*slower, *faster))
    standing = [change for change in changes if change.open]
    needs_attention = any(_percent(change) >= _OPEN_PERCENT for change in standing)
    fixed = _is_fixed([change for change in changes if _percent(change) > 0])
    is_open = not fixed and (needs_attention or len(standing) >= _MIN_WIDE_SERIES)
    back = [change for change in slower if change.undone and is_open]
    rank = math.hypot(
        *(_weight(c) * (_WEIGHTS["faster"] if c.undone and is_open else 1) for c in changes)
    )
    title = _title(kind, changes, slower, faster)
    if 2 * len(back) >= len(slower) > 0:
        title += f" ({len(back):,} of the {len(slower):,} slowdowns are over)"
    return Event(
        id=name,
        kind=kind,
        testbed=", ".join(sorted({change.testbed for change in changes})),
        time=time,
        commit=commit,
        previous_commit=previous,
        title=title,
        importance=100 * _WEIGHTS.get(kind, 1) * rank,
        open=is_open,
        whole_testbed=any(
            n >= max(_MIN_WIDE_SERIES, _WHOLE_SHARE * sizes[bed]) for (bed, _), n in moved.items()
        ),
        changes=changes,
        tracks=sorted({change.track for change in changes}),
        confirmed=max((change.confirmed for change in changes if change.confirmed), default=None),
        fixed=fixed,
        large=is_open
        and needs_attention
        and math.hypot(*map(_weight, standing)) >= math.log1p(LARGE_PERCENT / 100),
        workload=", ".join(sorted({change.workload for change in changes} - {""})),
    )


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
    size = _log_ratio(change) * (change.confidence or 1)
    size *= min(1, abs(change.delta_ns or math.inf) / _SMALL_DELTA_NS)
    return size if size > 0 else -size * _WEIGHTS["faster"]


def _title(
    kind: str, changes: list[SeriesChange], slower: list[SeriesChange], faster: list[SeriesChange]
) -> str:
    def names(some: list[SeriesChange]) -> str:
        tests = [*dict.fromkeys(name_of(change.test, change.metric) for change in some)]
        return (
            listing(tests, _MAX_TITLE_TESTS)
            if len(tests) <= _MAX_TITLE_TESTS
            else count(len(tests), "test")
        )

    # A benchmark record's test is its model already.
    workloads = {c.workload for c in changes if not c.workload.startswith(c.test)}
    model = f"{min(workloads)}: " if len(workloads) == 1 and min(workloads) else ""
    if kind in ("failing", "vanished"):
        return f"{model}{names(changes)} {'began to fail' if kind == 'failing' else 'vanished'}"
    parts = []
    if risen := [change for change in changes if change.percent is None]:
        parts.append(f"{names(risen)} rose from 0")
    for some, word in ((slower, "slower"), (faster, "faster")):
        if some:
            sizes = [abs(change.percent or 0) for change in some]
            size, top = median(sizes), some[sizes.index(max(sizes))]
            top = some[0] if top.delta_ns else top  # in a model, the most time lost
            rest = [c for c in some if (c.test, c.metric) != (top.test, top.metric)]
            if rest and (top.delta_ns or max(sizes) >= _TITLE_MULTIPLE * size):
                size = median(abs(change.percent or 0) for change in rest)
                what = f"{names([top])} {word} by {abs(top.percent or 0):,.1f}%, and {names(rest)}"
            else:
                what = f"{names(some)} {word}"
            by = "by a median of" if len(some) > 1 else "by"
            parts.append(f"{what} {by} {size:,.1f}%")
    lead = LEADS.get(kind, "")
    text = "; ".join(parts if changes[0].is_worse else reversed(parts))
    if starts := [change.since for change in changes if change.since]:
        text += f", from {min(starts):%Y-%m-%d} to {max(c.time for c in changes):%Y-%m-%d}"
    if moves := [*dict.fromkeys(change.host_move for change in changes if change.host_move)]:
        text += f", on a move from the host {moves[0]}"
    return lead + model + text
