"""Runs in which nothing was measured, and runs that never came."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from tenspeed.history.model import LAPSE, Event, Track, event_id
from tenspeed.units import count

_LEAST_DATES = 5  # to know how often a track runs


def silences(tracks: list[Track], now: datetime) -> Iterator[Event]:
    for track in tracks:
        yield from _outages(track)
        # No run is due where the same thing is now measured in another way.
        twins = (t for t in tracks if (t.testbed, t.workload) == (track.testbed, track.workload))
        replaced = any(
            twin.times[0] > track.times[0] and twin.times[-1] > track.times[-1] for twin in twins
        )
        yield from _gaps(track, None if replaced else now)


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
        importance=100 * LAPSE * (1 if current else min(1, size / 10) / 2),
        open=current,
        whole_testbed=True,
        changes=[],
        tracks=[track.label],
        confirmed=track.times[run] + wait,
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
    """Against the usual time from one date's runs to the next's, with half of it to spare."""
    dates = sorted({time.date() for time in track.times})
    if len(dates) < _LEAST_DATES:
        return
    usual = timedelta(days=median((b - a).days for a, b in pairwise(dates)))
    weekdays = {date.weekday() for date in dates}
    for run, (before, after) in enumerate(pairwise([*track.times, now] if now else track.times)):
        missed = round((after - before) / usual) - 1
        if usual.days == 1 and len(dates) > 7:  # a day of the week that never has a run is off
            missed = sum((before.weekday() + n + 1) % 7 in weekdays for n in range(missed))
        missed -= len({time.date() for time in track.aside if before < time < after})
        if missed <= 0:
            continue
        nights = count(missed, "night" if usual.days == 1 else "run")
        if after is now:
            title = f"{nights} missing since {before:%Y-%m-%d}"
            yield _notice("gap", track, (run, run), title, missed, current=True, wait=1.5 * usual)
        else:
            title = f"{nights} missing after {before:%Y-%m-%d}"
            yield _notice("gap", track, (run, run + 1), title, missed, current=False)
