"""Gathering changes into the events that a person looks at. See docs/history.md."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from statistics import median

from tenspeed.history.changes import LARGE_PERCENT, LEFT, changes_in
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import LAPSE, Event, History, Mark, SeriesChange, Track, event_id
from tenspeed.history.silences import silences
from tenspeed.records import UNKNOWN
from tenspeed.units import count, listing

NEAR = 2  # runs: noise can move a small step so far
_WIDE = 10  # series: an event of so many takes in the vague steps near it
_VAGUE = 4  # deviations: the run of a smaller step is in doubt
_ALIKE = 1.25  # two wide shifts within this ratio of size are one that came in mid-sweep
_STANDS_OUT = 3  # times the median change, to be named in a title
_OPEN_PERCENT = 2  # a few series that are slower by less need nobody's attention
_WHOLE_SHARE = 0.5  # of a testbed's series, moving the same way
# What counts for less than a lasting slowdown of the same size.
_WEIGHTS = {"jump": 0.7, "odd": 0.05, "faster": 0.2}


def events_of(tracks: list[Track], detections: list[Detection], now: datetime) -> list[Event]:
    """The most important first."""
    groups: dict[tuple[str, str, object], list[SeriesChange]] = defaultdict(list)
    for track, found in zip(tracks, detections, strict=True):
        for kind, change in changes_in(track, found):
            groups[kind, track.testbed, _occasion(kind, change)].append(change)
    times = run_times(tracks)
    _gather(groups, times)
    sizes = Counter(track.testbed for track in tracks for _ in track.series)
    # One commit is one event, on however many testbeds it shows.
    across: dict[tuple[str, object], list[SeriesChange]] = defaultdict(list)
    for (kind, testbed, occasion), changes in groups.items():
        across[kind, occasion if isinstance(occasion, str) else (testbed, occasion)] += changes
    events = [
        _event(event_id(kind.replace("jump", "step"), when), kind, changes, sizes)
        for (kind, when), changes in across.items()
    ]
    lapses: dict[object, Event] = {}
    for event in silences(tracks, now):
        alike = event.title, event.time.date(), event.open
        if other := lapses.get(alike):
            testbeds, labels = f"{other.testbed}, {event.testbed}", [*other.tracks, *event.tracks]
            event = replace(other, testbed=testbeds, tracks=labels)
        lapses[alike] = event
    return _ranked([*events, *lapses.values()])


def narrowed(history: History, testbeds: Sequence[str]) -> History:
    """The same events, as they show on these testbeds."""
    kept = [n for n, track in enumerate(history.tracks) if track.testbed in testbeds]
    tracks, events = [history.tracks[n] for n in kept], []
    for event in history.events:
        if changes := [change for change in event.changes if change.testbed in testbeds]:
            events.append(part_of(event, changes))
        elif any(track.label in event.tracks for track in tracks):
            events.append(event)
    detections = [history.detections[n] for n in kept]
    return replace(history, tracks=tracks, detections=detections, events=_ranked(events))


def part_of(event: Event, changes: list[SeriesChange]) -> Event:
    """The event as someone sees it who cares for these changes only."""
    part = _event(event.id, event.kind, changes, Counter())
    return marked(replace(part, whole_testbed=event.whole_testbed), event.mark)


def marked(event: Event, mark: Mark | None) -> Event:
    settled = mark is not None and mark.word != "acknowledged"
    return replace(event, mark=mark, open=event.open and not settled)


def _ranked(events: list[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (-event.importance, event.time, event.id))


def run_times(tracks: list[Track]) -> dict[str, list[datetime]]:
    """Of each testbed, in order."""
    times = defaultdict(set)
    for track in tracks:
        times[track.testbed].update(track.times)
    return {testbed: sorted(own) for testbed, own in times.items()}


def _occasion(kind: str, change: SeriesChange) -> object:
    """A commit; but where that did not change or is unknown, the run. Creep has no occasion."""
    if kind == "creep":
        return change.track, (change.percent or 0) > 0, change.open
    same = change.commit in (change.previous_commit, UNKNOWN)
    return change.time if same or kind == "odd" else change.commit


def _gather(
    groups: dict[tuple[str, str, object], list[SeriesChange]], times: dict[str, list[datetime]]
) -> None:
    """A shift of many series is placed a run or two off in some, or takes two runs to arrive."""
    wide: list[tuple[str, int, list[SeriesChange]]] = []
    steps = [key for key in groups if key[0] == "step"]
    for key in sorted(steps, key=lambda key: -len(groups[key])):
        changes, testbed = groups[key], key[1]
        run = bisect_left(times[testbed], changes[0].time)
        vague = median(abs(c.percent or 0) - _VAGUE * (c.noise_percent or 0) for c in changes) < 0
        near = (host for bed, at, host in wide if bed == testbed and abs(at - run) <= NEAR)
        for host in near:
            ratio = _size(changes) / (_size(host) or math.inf)
            if ratio > 0 and (vague or (len(changes) >= _WIDE and 1 / _ALIKE < ratio < _ALIKE)):
                host += groups.pop(key)
                break
        else:
            if len(changes) >= _WIDE:
                wide.append((testbed, run, changes))


def _size(changes: list[SeriesChange]) -> float:
    return median(math.log1p((change.percent or 0) / 100) for change in changes)


def _event(name: str, kind: str, changes: list[SeriesChange], sizes: Counter[str]) -> Event:
    commits = Counter((change.commit, change.previous_commit) for change in changes)
    commit, previous = commits.most_common(1)[0][0]
    time = min(change.time for change in changes if change.commit == commit)
    if kind == "creep":
        last = max(changes, key=lambda change: change.time)
        time, commit, previous = last.time, last.commit, last.previous_commit
    changes = sorted(changes, key=lambda change: (-_weight(change), change.test, change.metric))
    slower = [change for change in changes if (change.percent or 0) > 0]
    faster = [change for change in changes if (change.percent or 0) < 0]
    moved = Counter((c.testbed, (c.percent or 0) > 0) for c in (*slower, *faster))
    standing = [change for change in changes if change.open]
    # A test that fails or is gone has no percentage, and counts as a large slowdown.
    grave = any((change.percent or 100) >= _OPEN_PERCENT for change in standing)
    fixed = _is_fixed([change for change in changes if (change.percent or 1) > 0])
    return Event(
        id=name,
        kind=kind,
        testbed=", ".join(sorted({change.testbed for change in changes})),
        time=time,
        commit=commit,
        previous_commit=previous,
        title=_title(kind, changes, slower, faster),
        # As squares, so that one large change outranks a crowd of slight ones.
        importance=100 * _WEIGHTS.get(kind, 1) * math.hypot(*map(_weight, changes)),
        open=not fixed and (grave or len(standing) >= _WIDE),
        whole_testbed=any(
            n >= max(_WIDE, _WHOLE_SHARE * sizes[bed]) for (bed, _), n in moved.items()
        ),
        changes=changes,
        tracks=sorted({change.track for change in changes}),
        confirmed=max((change.confirmed for change in changes if change.confirmed), default=None),
        fixed=fixed,
    )


def _is_fixed(slower: list[SeriesChange]) -> bool:
    """What counted has come back, though slight changes of the same night may stay."""
    left = [change for change in slower if not change.undone]
    if not slower or any((change.percent or 100) >= LARGE_PERCENT for change in left):
        return False
    return math.hypot(*map(_weight, left)) <= LEFT * math.hypot(*map(_weight, slower))


def _weight(change: SeriesChange) -> float:
    if change.percent is None:
        return LAPSE
    size = math.log1p(change.percent / 100) * (change.confidence or 1)
    return size if size > 0 else -size * _WEIGHTS["faster"]


def _title(
    kind: str, changes: list[SeriesChange], slower: list[SeriesChange], faster: list[SeriesChange]
) -> str:
    def names(some: list[SeriesChange]) -> str:
        tests = [*dict.fromkeys(change.test for change in some)]
        return listing(tests, 2) if len(tests) <= 2 else count(len(tests), "test")

    if kind in ("failing", "vanished"):
        return f"{names(changes)} {'began to fail' if kind == 'failing' else 'vanished'}"
    parts = []
    for some, word in ((slower, "slower"), (faster, "faster")):
        if some:
            sizes = [abs(change.percent or 0) for change in some]
            size, top = median(sizes), some[sizes.index(max(sizes))]
            rest = [change for change in some if change.test != top.test]
            if rest and max(sizes) >= _STANDS_OUT * size:
                size = median(abs(change.percent or 0) for change in rest)
                what = f"{top.test} {word} by {max(sizes):,.1f}%, and {names(rest)}"
            else:
                what = f"{names(some)} {word}"
            by = "by a median of" if len(some) > 1 else "by"
            parts.append(f"{what} {by} {size:,.1f}%")
    lead = {"jump": "Provisional: ", "creep": "Creep: ", "odd": "For one run: "}.get(kind, "")
    return lead + "; ".join(parts if changes[0] in slower[:1] else reversed(parts))
