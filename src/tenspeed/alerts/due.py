"""Which events one recipient has yet to hear of. See docs/alerts.md."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from tenspeed.alerts.settings import Subscription
from tenspeed.history.changes import LARGE_PERCENT, could_begin
from tenspeed.history.events import NEAR, part_of, run_times
from tenspeed.history.model import Event, History, SeriesChange
from tenspeed.records import UNKNOWN

WINDOW = timedelta(days=14)
_TOGETHER, _SLIGHT_PERCENT = 20, 1  # so many tests that move at once, each by this at least
_AT_ONCE_PERCENT = 25  # a jump is one run's word
_SILENT = "silent"


class Subject(NamedTuple):
    """One thing that a message told of. Stores hold these."""

    what: str  # slower, faster, creep, failing or silent
    test: str
    metric: str
    testbed: str
    time: datetime
    commit: str


@dataclass(frozen=True)
class Alert:
    event: Event  # only what the recipient subscribes to
    subjects: list[Subject]
    recovery: bool = False


class Told:
    """What a recipient was told. More data regroups events, so an id alone would not do."""

    def __init__(self, history: History) -> None:
        self._tracks, self._times = history.tracks, run_times(history.tracks)
        self._events: set[tuple[bool, str]] = set()
        self._subjects: dict[tuple[bool, str, str, str], list[Subject]] = defaultdict(list)

    def add(self, event: str, subjects: list[Subject], *, recovery: bool) -> None:
        self._events.add((recovery, event))
        for one in subjects:
            self._subjects[recovery, one.what, one.test, one.metric].append(one)

    def has_event(self, event: Event, *, recovery: bool = False) -> bool:
        return event.kind != "creep" and (recovery, event.id) in self._events

    def has(
        self, one: Subject, change: SeriesChange | None = None, *, recovery: bool = False
    ) -> bool:
        earlier = self._subjects.get((recovery, one.what, one.test, one.metric), [])
        return any(self._same(one, other, change) for other in earlier)

    def _same(self, one: Subject, other: Subject, change: SeriesChange | None) -> bool:
        if one.testbed != other.testbed:
            return one.commit == other.commit != UNKNOWN
        if one.what == _SILENT:
            return one.time == other.time
        times = self._times[one.testbed]
        apart = bisect_left(times, one.time) - bisect_left(times, other.time)
        near = abs(apart) <= NEAR and (not change or could_begin(self._tracks, change, other.time))
        return near or one.what == "creep"


def due(history: History, wishes: Sequence[Subscription], told: Told, now: datetime) -> list[Alert]:
    """The most important first, and then the recoveries."""
    returns = {
        _moment(c, c.undone) for e in history.events for c in e.changes if (c.percent or 0) > 0
    }
    if all(wish.direction == "faster" for wish in wishes):
        returns = set()  # for the others, such a speed-up is a recovery
    alerts: list[Alert] = []
    for event in history.events:
        if event.kind in ("outage", "gap") and event.open:
            alerts += _silence(history, event, wishes, told, now)
        elif event.kind in ("step", "jump", "creep", "failing"):
            changes = [c for c in event.changes if _moment(c, c.time) not in returns]
            alerts += _change(replace(event, changes=changes), wishes, told, now)
    return sorted(alerts, key=lambda alert: alert.recovery)


def _moment(change: SeriesChange, time: datetime | None) -> tuple[object, ...]:
    return change.track, change.test, change.metric, time


def _silence(
    history: History, event: Event, wishes: Sequence[Subscription], told: Told, now: datetime
) -> Iterator[Alert]:
    """Empty runs and missing nights with no good run between them are one outage."""
    subjects = []
    for track in (track for track in history.tracks if track.label in event.tracks):
        if any(wish.covers(track.testbed, None) and wish.direction != "faster" for wish in wishes):
            good = np.flatnonzero(~np.isnan(track.samples).all(axis=(0, 2)))
            since = track.times[good[-1] if len(good) else 0]
            subjects.append(
                Subject(_SILENT, track.workload, track.method, track.testbed, since, UNKNOWN)
            )
    untold = any(not told.has(subject) for subject in subjects)
    if untold and not event.mark and _is_recent(event.confirmed, now):
        yield Alert(event, subjects)


def _change(
    event: Event, wishes: Sequence[Subscription], told: Told, now: datetime
) -> Iterator[Alert]:
    wanted = [c for c in event.changes if any(_wants(wish, c) for wish in wishes)]
    if not wanted:
        return
    part, subjects = part_of(event, wanted), {c: _subject(event, c) for c in wanted}
    heard = [c for c in wanted if told.has(subjects[c], c)]
    if part.fixed:
        last = max(c.undone for c in wanted if c.undone)
        was_told = told.has_event(event) or _worth(event, heard, wishes)
        again = told.has_event(event, recovery=True) or all(
            told.has(subjects[c], recovery=True) for c in heard
        )
        noise = event.mark and event.mark.word == "noise"
        if was_told and not again and not noise and _is_recent(last, now):
            yield Alert(part, [*subjects.values()], recovery=True)
    elif not event.mark and not told.has_event(event):
        news = [
            c
            for c in wanted
            if c not in heard
            and not c.undone
            and _is_recent(c.time if event.kind == "jump" else c.confirmed, now)
        ]
        if _worth(event, news, wishes):
            yield Alert(part, [*subjects.values()])


def _wants(wish: Subscription, change: SeriesChange) -> bool:
    return wish.covers(change.testbed, change.test) and wish.direction in (_way(change), "both")


def _way(change: SeriesChange) -> str:
    return "faster" if (change.percent or 0) < 0 else "slower"


def _subject(event: Event, change: SeriesChange) -> Subject:
    what = _way(change) if event.kind in ("step", "jump") else event.kind
    return Subject(what, change.test, change.metric, change.testbed, change.time, change.commit)


def _worth(event: Event, changes: list[SeriesChange], wishes: Sequence[Subscription]) -> bool:
    for wish in wishes:
        own = [change for change in changes if _wants(wish, change)]
        least = wish.percent or LARGE_PERCENT
        tests = len({c.test for c in own if abs(c.percent or 0) >= _SLIGHT_PERCENT})
        if event.kind == "step" and least <= LARGE_PERCENT and tests >= _TOGETHER:
            return True
        least = max(least, _AT_ONCE_PERCENT) if event.kind == "jump" else least
        if any(c.percent is None or round(abs(c.percent), 1) >= least for c in own):
            return True
    return False


def _is_recent(time: datetime | None, now: datetime) -> bool:
    return time is not None and time >= now - WINDOW
