"""What one recipient has been told.

More data can regroup events, so "already sent" is judged by the event's id and also by each change.
The same test and direction within two runs is the same news, and so is the same commit on another
testbed.
"""

from bisect import bisect_left
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from tenspeed.history.changes import could_begin, holds_at
from tenspeed.history.events import MAX_MOVE_RUNS, run_times
from tenspeed.history.model import Event, History, SeriesChange
from tenspeed.records import UNKNOWN

SILENT, TAKEN_BACK = "silent", "taken back"


class Subject(NamedTuple):
    """One change or silence that a message reported. The store keeps these fields as JSON."""

    what: str  # slower, faster, creep, failing, silent or taken back
    test: str
    metric: str
    testbed: str
    time: datetime
    commit: str


class Told:
    """The events and subjects that one recipient has been sent."""

    def __init__(self, history: History) -> None:
        self._tracks, self._times = history.tracks, run_times(history.tracks)
        self._events: dict[tuple[bool, str], list[Subject]] = {}
        self._subjects: dict[tuple[bool, str, str, str], list[Subject]] = defaultdict(list)

    def add(self, event: str, subjects: list[Subject], *, recovery: bool) -> None:
        """In the order of sending. What was taken back is forgotten, so it can be news again."""
        if subjects and subjects[0].what == TAKEN_BACK:
            for one in self._events.pop((False, event), []):
                self._subjects[False, one.what, one.test, one.metric].remove(one)
            return
        self._events.setdefault((recovery, event), []).extend(subjects)
        for one in subjects:
            self._subjects[recovery, one.what, one.test, one.metric].append(one)

    def standing(self) -> list[tuple[str, list[Subject]]]:
        """The events that were sent with no recovery since, and their subjects."""
        return [
            (name, own)
            for (_, name), own in self._events.items()
            if (True, name) not in self._events
        ]

    def has_event(self, event: Event, *, recovery: bool = False) -> bool:
        return event.kind != "creep" and (recovery, event.id) in self._events

    def has(
        self, one: Subject, change: SeriesChange | None = None, *, recovery: bool = False
    ) -> bool:
        earlier = self._subjects.get((recovery, one.what, one.test, one.metric), [])
        return any(self._same(one, other, change) for other in earlier)

    def _same(self, one: Subject, other: Subject, change: SeriesChange | None) -> bool:
        if one.testbed != other.testbed:
            return one.commit != UNKNOWN and one.commit == other.commit
        if one.what == SILENT:
            return one.time == other.time
        times = self._times[one.testbed]
        apart = bisect_left(times, one.time) - bisect_left(times, other.time)
        near = abs(apart) <= MAX_MOVE_RUNS and (
            not change or could_begin(self._tracks, change, other.time)
        )
        held = change is not None and holds_at(self._tracks, change, other.time)
        return near or held or one.what == "creep"
