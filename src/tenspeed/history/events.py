"""Gathering changes into the events that a person looks at. See docs/history.md."""

import hashlib
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from tenspeed.history.changes import changes_in
from tenspeed.history.detect import Detection
from tenspeed.history.model import Change, Event, Track
from tenspeed.records import UNKNOWN
from tenspeed.units import count, listing

NEAR = 2  # runs: noise can move a small step so far
_WIDE = 10  # series: an event of so many takes in the small steps near it
_SMALL_PERCENT = 5
_OPEN_PERCENT = 2  # a few series that are slower by less need nobody's attention
_WHOLE_SHARE = 0.5  # of a testbed's series, moving the same way
_LEAST_DATES = 5  # to know how often a track runs
_LAPSE = 0.2  # a test that fails or is gone matters like a slowdown of this much
# What counts for less than a lasting slowdown of the same size.
_WEIGHTS = {"jump": 0.7, "odd": 0.05, "better": 0.2}


def events_of(tracks: list[Track], detections: list[Detection], now: datetime) -> list[Event]:
    """The most important first."""
    groups: dict[tuple[str, str, object], list[Change]] = defaultdict(list)
    for track, found in zip(tracks, detections, strict=True):
        for kind, change in changes_in(track, found):
            groups[kind, track.testbed, _occasion(kind, change)].append(change)
    times = run_times(tracks)
    _gather(groups, times)
    sizes = Counter[str]()
    for track in tracks:
        sizes[track.testbed] += len(track.series)
    # One commit is one event, on however many testbeds it shows.
    across: dict[tuple[str, object], list[Change]] = defaultdict(list)
    for (kind, testbed, occasion), changes in groups.items():
        across[kind, occasion if isinstance(occasion, str) else (testbed, occasion)] += changes
    events = [_event(kind, changes, sizes, when) for (kind, when), changes in across.items()]
    lapses: dict[object, Event] = {}
    for event in (e for track in tracks for e in (*_outages(track), *_gaps(track, now))):
        alike = event.title, event.time.date(), event.open
        if other := lapses.get(alike):
            event = replace(other, testbed=f"{other.testbed}, {event.testbed}")
        lapses[alike] = event
    events += lapses.values()
    return sorted(events, key=lambda event: (-event.importance, event.time, event.id))


def run_times(tracks: list[Track]) -> dict[str, list[datetime]]:
    """Of each testbed, in order."""
    times = defaultdict(set)
    for track in tracks:
        times[track.testbed].update(track.times)
    return {testbed: sorted(own) for testbed, own in times.items()}


def _occasion(kind: str, change: Change) -> object:
    """A commit; but where that did not change or is unknown, the run. Creep has no occasion."""
    if kind == "creep":
        return change.track, (change.percent or 0) > 0, change.open
    same = change.commit in (change.previous_commit, UNKNOWN)
    return change.time if same or kind == "odd" else change.commit


def _gather(
    groups: dict[tuple[str, str, object], list[Change]], times: dict[str, list[datetime]]
) -> None:
    """A shift of many series is placed a run or two off in some, or takes two runs to arrive."""
    wide: list[tuple[str, int, list[Change]]] = []
    steps = [key for key in groups if key[0] == "step"]
    for key in sorted(steps, key=lambda key: -len(groups[key])):
        changes, testbed = groups[key], key[1]
        run = bisect_left(times[testbed], changes[0].time)
        sizes = [change.percent or 0 for change in changes]
        for _, _, host in (w for w in wide if w[0] == testbed and abs(w[1] - run) <= NEAR):
            alike = median(sizes) * median(change.percent or 0 for change in host) > 0
            if alike and (len(changes) >= _WIDE or max(map(abs, sizes)) < _SMALL_PERCENT):
                host += groups.pop(key)
                break
        else:
            wide += [(testbed, run, changes)] * (len(changes) >= _WIDE)


def _event(kind: str, changes: list[Change], sizes: Counter[str], occasion: object) -> Event:
    commits = Counter((change.commit, change.previous_commit) for change in changes)
    commit, previous = commits.most_common(1)[0][0]
    time = min(change.time for change in changes if change.commit == commit)
    if kind == "creep":
        last = max(changes, key=lambda change: change.time)
        time, commit, previous = last.time, last.commit, last.previous_commit
    changes = sorted(changes, key=lambda change: (-_weight(change), change.test, change.metric))
    worse, better = ([c for c in changes if (c.percent or 0) * sign > 0] for sign in (1, -1))
    moved = Counter((c.testbed, (c.percent or 0) > 0) for c in (*worse, *better))
    standing = [change for change in changes if change.open]
    return Event(
        id=_id(kind.replace("jump", "step"), occasion),
        kind=kind,
        testbed=", ".join(sorted({change.testbed for change in changes})),
        time=time,
        commit=commit,
        previous_commit=previous,
        title=_title(kind, changes, worse, better),
        # As squares, so that one large change outranks a crowd of slight ones.
        importance=100 * _WEIGHTS.get(kind, 1) * math.hypot(*map(_weight, changes)),
        open=len(standing) >= _WIDE or any((c.percent or 100) >= _OPEN_PERCENT for c in standing),
        whole_testbed=any(
            n >= max(_WIDE, _WHOLE_SHARE * sizes[bed]) for (bed, _), n in moved.items()
        ),
        changes=changes,
    )


def _weight(change: Change) -> float:
    if change.percent is None:
        return _LAPSE
    size = math.log1p(change.percent / 100) * (change.confidence or 1)
    return size if size > 0 else -size * _WEIGHTS["better"]


def _title(kind: str, changes: list[Change], worse: list[Change], better: list[Change]) -> str:
    def names(some: list[Change]) -> str:
        tests = [*dict.fromkeys(change.test for change in some)]
        return listing(tests, 2) if len(tests) <= 2 else count(len(tests), "test")

    if kind in ("failing", "vanished"):
        return f"{names(changes)} {'began to fail' if kind == 'failing' else 'vanished'}"
    parts = []
    for some, word in ((worse, "slower"), (better, "faster")):
        if some:
            size = median(abs(change.percent or 0) for change in some)
            parts.append(f"{names(some)} {word} by {'a median of ' * (len(some) > 1)}{size:,.1f}%")
    lead = {"jump": "Provisional: ", "creep": "Creep: ", "odd": "For one run: "}.get(kind, "")
    return lead + "; ".join(parts if changes[0] in worse[:1] else reversed(parts))


def _id(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:8]


def _notice(
    kind: str, track: Track, runs: tuple[int, int], title: str, size: float, current: bool
) -> Event:
    previous, run = runs
    where = track.times[run], track.commits[run], track.commits[previous]
    title += f" ({track.label})" * (track.label != track.testbed)
    importance = 100 * _LAPSE * (1 if current else min(1, size / 10) / 2)
    name = _id(kind, track.label, track.times[run if kind == "outage" else previous])
    return Event(name, kind, track.testbed, *where, title, importance, current, True, [])


def _outages(track: Track) -> Iterator[Event]:
    empty = np.asarray(np.isnan(track.samples).all(axis=(0, 2))).tolist()
    for is_empty, group in groupby(range(len(empty)), empty.__getitem__):
        runs = [*group]
        if is_empty:
            title = f"Nothing was measured in {count(len(runs), 'run')}"
            current = runs[-1] == len(empty) - 1
            yield _notice(
                "outage", track, (max(0, runs[0] - 1), runs[0]), title, len(runs), current
            )


def _gaps(track: Track, now: datetime) -> Iterator[Event]:
    """Against the usual time from one date's runs to the next's, with half of it to spare."""
    dates = sorted({time.date() for time in track.times})
    if len(dates) < _LEAST_DATES:
        return
    usual = timedelta(days=median((b - a).days for a, b in pairwise(dates)))
    for run, (before, after) in enumerate(pairwise([*track.times, now])):
        if (missed := round((after - before) / usual) - 1) > 0:
            current, nights = after is now, count(missed, "night" if usual.days == 1 else "run")
            title = f"{nights} missing {'since' if current else 'after'} {before:%Y-%m-%d}"
            yield _notice("gap", track, (run, run + (not current)), title, missed, current)
