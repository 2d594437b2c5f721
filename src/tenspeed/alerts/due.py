"""Which events one recipient has yet to hear of. See docs/reference/alerts.md.

An event is due if the part that the recipient subscribes to is recent, not yet sent, and large
enough. By default, one test that is 12% slower is enough, and so are 20 tests that are 1% slower. A
provisional jump needs 25%. A recovery is due only to those who heard of the slowdown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from tenspeed.alerts.settings import Subscription
from tenspeed.alerts.told import SILENT, Subject, Told
from tenspeed.history.changes import LARGE_PERCENT
from tenspeed.history.events import part_of
from tenspeed.history.model import Event, History, SeriesChange
from tenspeed.records import UNKNOWN

WINDOW = timedelta(days=14)  # older news is not sent, so importing a year sends no year of alerts
# A step is also sent if this many tests move at once, each by at least this much.
_MIN_TESTS_TOGETHER = 20
_MIN_PERCENT_TOGETHER = 1
_MIN_JUMP_PERCENT = 25  # higher than for a step, since a jump rests on one or two runs
_MIN_TOTAL_PERCENT, _MIN_OP_PERCENT = 2, 5  # in a model; an op that is added is always sent


@dataclass(frozen=True)
class Alert:
    event: Event  # only what the recipient subscribes to
    subjects: list[Subject]
    recovery: bool = False


def due(
    history: History, subscriptions: Sequence[Subscription], told: Told, now: datetime
) -> list[Alert]:
    """The most important first, and then the recoveries."""
    # A speed-up that undoes a slowdown is sent as its recovery, and not as news of its own.
    returns = {_series_at(c, c.undone) for e in history.events for c in e.changes if c.is_worse}
    if all(subscription.direction == "faster" for subscription in subscriptions):
        returns = set()  # this recipient gets no recoveries, so it is news after all
    alerts: list[Alert] = []
    for event in history.events:
        if event.kind in ("outage", "gap") and event.open:
            alerts += _silence_alert(history, event, subscriptions, told, now)
        elif event.kind in ("step", "jump", "creep", "failing"):
            changes = [
                c for c in event.changes if c.is_worse or _series_at(c, c.time) not in returns
            ]
            alerts += _change_alert(replace(event, changes=changes), subscriptions, told, now)
    return sorted(alerts, key=lambda alert: alert.recovery)


def _series_at(change: SeriesChange, time: datetime | None) -> tuple[object, ...]:
    return change.track, change.test, change.metric, time


def _silence_alert(
    history: History, event: Event, subscriptions: Sequence[Subscription], told: Told, now: datetime
) -> Iterator[Alert]:
    """Empty runs and missing nights with no good run between them are one outage."""
    subjects = []
    for track in (track for track in history.tracks if track.label in event.tracks):
        if any(
            subscription.covers(track.testbed, track.workload, None)
            and subscription.direction != "faster"
            for subscription in subscriptions
        ):
            good = np.flatnonzero(~np.isnan(track.samples).all(axis=(0, 2)))
            since = track.times[good[-1] if len(good) else 0]
            subjects.append(
                Subject(SILENT, track.workload, track.method, track.testbed, since, UNKNOWN)
            )
    untold = any(not told.has(subject) for subject in subjects)
    if untold and not event.mark and _is_recent(event.confirmed, now):
        yield Alert(event, subjects)


def _change_alert(
    event: Event, subscriptions: Sequence[Subscription], told: Told, now: datetime
) -> Iterator[Alert]:
    """The event's recovery if it is fixed, or else its news, if either is due."""
    wanted = [
        c for c in event.changes if any(_wants(subscription, c) for subscription in subscriptions)
    ]
    if not wanted:
        return
    part, subjects = part_of(event, wanted), {c: _subject(event, c) for c in wanted}
    heard = [c for c in wanted if told.has(subjects[c], c)]
    if part.fixed:
        last = max(c.undone for c in wanted if c.undone)
        was_told = told.has_event(event) or _is_worth_sending(event, heard, subscriptions)
        recovery_told = told.has_event(event, recovery=True) or all(
            told.has(subjects[c], recovery=True) for c in heard
        )
        noise = event.mark and event.mark.word == "noise"
        if was_told and not recovery_told and not noise and _is_recent(last, now):
            yield Alert(part, [*subjects.values()], recovery=True)
    elif not event.mark and not told.has_event(event):
        news = [
            c
            for c in wanted
            if c not in heard
            and not c.undone
            and _is_recent(c.time if event.kind == "jump" else c.confirmed, now)
        ]
        if _is_worth_sending(event, news, subscriptions):
            yield Alert(part, [*subjects.values()])


def _wants(subscription: Subscription, change: SeriesChange) -> bool:
    return subscription.covers(
        change.testbed, change.workload, change.test
    ) and subscription.direction in (
        _direction(change),
        "both",
    )


def _direction(change: SeriesChange) -> str:
    return "slower" if change.is_worse or change.percent == 0 else "faster"


def _subject(event: Event, change: SeriesChange) -> Subject:
    what = _direction(change) if event.kind in ("step", "jump") else event.kind
    return Subject(what, change.subject, change.metric, change.testbed, change.time, change.commit)


def _is_worth_sending(
    event: Event, changes: list[SeriesChange], subscriptions: Sequence[Subscription]
) -> bool:
    for subscription in subscriptions:
        own = [change for change in changes if _wants(subscription, change)]
        if event.of_model:
            if any(_matters_to_model(event, change, subscription.percent) for change in own):
                return True
            continue
        least = subscription.percent or LARGE_PERCENT
        tests = len({c.test for c in own if abs(c.percent or 0) >= _MIN_PERCENT_TOGETHER})
        if event.kind == "step" and least <= LARGE_PERCENT and tests >= _MIN_TESTS_TOGETHER:
            return True
        least = max(least, _MIN_JUMP_PERCENT) if event.kind == "jump" else least
        if any(c.percent is None or round(abs(c.percent), 1) >= least for c in own):
            return True
    return False


def _matters_to_model(event: Event, change: SeriesChange, least: float | None) -> bool:
    if change.is_worse and not (change.open or change.undone):  # slight, or part of a saving
        return False
    size = round(abs(change.percent or 0), 1)
    if event.kind == "jump":  # one night's spike in one op is too common
        return not change.op and size >= max(least or 0, LARGE_PERCENT)
    if change.op and change.op.edit and not least:
        return change.op.edit != "changed" or size > 0
    return size >= (least or (_MIN_OP_PERCENT if change.op else _MIN_TOTAL_PERCENT))


def _is_recent(time: datetime | None, now: datetime) -> bool:
    return time is not None and time >= now - WINDOW
