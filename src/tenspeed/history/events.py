"""Grouping changes into events, and ranking those. See docs/reference/history.md.

1. Changes of one kind at one commit are a group.
2. Noise can put a small step a run or two off, so a group of many series absorbs uncertain steps
   near it.
3. The groups of one commit on different testbeds are one event.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from tenspeed.history.changes import changes_in
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import (
    Event,
    History,
    Mark,
    SeriesChange,
    Track,
    event_id,
)
from tenspeed.history.silences import silences
from tenspeed.history.summary import WIDE_SERIES, event_of, log_ratio
from tenspeed.history.workloads.events import model_events
from tenspeed.records import UNKNOWN

RECENT = timedelta(days=30)  # before the newest run
MAX_MOVE_RUNS = 2  # how far noise can move a small step
_UNCERTAIN_SIGMAS = 4  # the run of a smaller step is uncertain
_SAME_SIZE_RATIO = 1.25  # two nearby wide shifts this alike are one, which arrived in mid-sweep
_WHOLE_SHARE = 0.5  # of a testbed's series: if they move one way, the whole testbed shifted


def events_of(tracks: list[Track], detections: list[Detection], now: datetime) -> list[Event]:
    """The most important first."""
    groups: dict[tuple[str, str, object], list[SeriesChange]] = defaultdict(list)
    events: list[Event] = []
    for track, found in zip(tracks, detections, strict=True):
        if track.ops:
            events += model_events(track, found)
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
    for (kind, when), changes in across.items():
        name = _id_of(kind, when, changes, across)
        events.append(event_of(name, kind, changes, _shifts_testbed(changes, sizes)))
    return _ranked([*events, *silences(tracks, now)])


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
    return marked(event_of(event.id, event.kind, changes, event.whole_testbed), event.mark)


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


def _id_of(kind: str, when: object, changes: list[SeriesChange], groups: Container[object]) -> str:
    if kind != "creep":
        return event_id(kind.replace("jump", "step"), when)  # a jump that lasts keeps its id
    usual, recent = _creep_ids(changes[0])
    older = changes[0].testbed, _group_key(kind, changes[0], is_recent=False)
    return recent if when != older and (kind, older) in groups else usual


def _creep_ids(change: SeriesChange) -> tuple[str, str]:
    """A track's creep has the first. While it also has older creep, the recent has the second."""
    key = change.testbed, (change.track, change.is_worse, change.open)
    return event_id("creep", key), event_id("creep", key, "recent")


def ids_of(event: Event) -> tuple[str, ...]:
    """Its id, and any other that it may have had when it was marked."""
    return (event.id, *_creep_ids(event.changes[0])) if event.kind == "creep" else (event.id,)


def _merge_nearby(
    groups: dict[tuple[str, str, object], list[SeriesChange]], times: dict[str, list[datetime]]
) -> None:
    """Merges into each wide group the nearby steps that are uncertain, or wide and as large."""
    wide: list[tuple[str, int, list[SeriesChange]]] = []
    steps = [key for key in groups if key[0] == "step" and not groups[key][0].host_move]
    for key in sorted(steps, key=lambda key: -len(groups[key])):
        changes, testbed = groups[key], key[1]
        run = bisect_left(times[testbed], changes[0].time)
        is_wide = len(changes) >= WIDE_SERIES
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
    return median(map(log_ratio, changes))


def _shifts_testbed(changes: list[SeriesChange], sizes: Counter[str]) -> bool:
    """`sizes` has the number of series on each testbed."""
    moved = Counter((change.testbed, change.is_worse) for change in changes if change.percent)
    return any(
        n >= max(WIDE_SERIES, _WHOLE_SHARE * sizes[testbed]) for (testbed, _), n in moved.items()
    )
