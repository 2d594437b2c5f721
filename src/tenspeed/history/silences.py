"""Outages, which are runs that measured nothing, and gaps, which are runs that never came.

A track's usual interval is the median time between the dates of its runs. The number of runs missed
is the time between two runs in such intervals, rounded, less one. For a nightly track with runs on
Monday and Thursday, that is 3 - 1 = 2. Weekdays that never have a run, and runs that were set
aside, do not count as missed.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from tenspeed.history.model import FAILURE_WEIGHT, Event, Track, event_id
from tenspeed.units import count

_MIN_DATES = 5  # to know how often a track runs
_WEEK_DAYS = 7
_OVERDUE_INTERVALS = 1.5  # after the last run, the next one counts as missed
# A silence that is over ranks by its length: at most this share of an open one, at this many runs.
_PAST_WEIGHT = 0.5
_PAST_FULL_RUNS = 10


def silences(tracks: list[Track], now: datetime) -> list[Event]:
    """Those that are alike on several testbeds are one event."""
    found: dict[object, Event] = {}
    for track in tracks:
        twins = (t for t in tracks if (t.testbed, t.workload) == (track.testbed, track.workload))
        until = None if any(_replaces(twin, track) for twin in twins) else now
        for event in (*_outages(track), *_gaps(track, until)):
            alike = event.title, event.time.date(), event.open
            if other := found.get(alike):
                testbeds = f"{other.testbed}, {event.testbed}"
                event = replace(other, testbed=testbeds, tracks=[*other.tracks, *event.tracks])
            found[alike] = event
    return [*found.values()]


def _replaces(new: Track, old: Track) -> bool:
    """Then no run of `old` is due. Another configuration that ran beside it does not."""
    since = old.times[-1] if new.method == old.method else old.times[0]
    return new.times[0] > since and new.times[-1] > old.times[-1]


def _notice(
    kind: str,
    track: Track,
    runs: tuple[int, int],
    title: str,
    size: float,
    current: bool,
    wait: timedelta = timedelta(),
) -> Event:
    previous, run = runs
    return Event(
        id=event_id(kind, track.label, track.times[run if kind == "outage" else previous]),
        kind=kind,
        testbed=track.testbed,
        time=track.times[run],
        commit=track.commits[run],
        previous_commit=track.commits[previous],
        title=title if track.label == track.testbed else f"{title} ({track.label})",
        importance=100
        * FAILURE_WEIGHT
        * (1 if current else _PAST_WEIGHT * min(1, size / _PAST_FULL_RUNS)),
        open=current,
        whole_testbed=True,
        changes=[],
        tracks=[track.label],
        confirmed=track.times[run] + wait,
        workload=track.workload,
        large=current,
    )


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


def _gaps(track: Track, now: datetime | None) -> Iterator[Event]:
    """Between runs, and from the last run until `now` if that is given."""
    dates = sorted({time.date() for time in track.times})
    if len(dates) < _MIN_DATES:
        return
    usual = timedelta(days=median((b - a).days for a, b in pairwise(dates)))
    weekdays = {date.weekday() for date in dates}
    for run, (before, after) in enumerate(pairwise([*track.times, now] if now else track.times)):
        missed = round((after - before) / usual) - 1
        if usual.days == 1 and len(dates) > _WEEK_DAYS:  # skip weekdays that never have a run
            missed = sum((before.weekday() + n + 1) % _WEEK_DAYS in weekdays for n in range(missed))
        missed -= len({time.date() for time in track.aside if before < time < after})
        if missed <= 0:
            continue
        nights = count(missed, "night" if usual.days == 1 else "run")
        if after is now:
            title = f"{nights} missing since {before:%Y-%m-%d}"
            yield _notice(
                "gap",
                track,
                (run, run),
                title,
                missed,
                current=True,
                wait=_OVERDUE_INTERVALS * usual,
            )
        else:
            title = f"{nights} missing after {before:%Y-%m-%d}"
            yield _notice("gap", track, (run, run + 1), title, missed, current=False)
