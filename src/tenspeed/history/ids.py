"""Keeping an event's id when more data moves its step by a run or two.

An id starts as a hash of the commit, so it would change with the step's run, and lose its marks and
alerts. The store therefore keeps each id with its run and tests. Events are matched to stored ids
greedily: most tests in common first, then the nearest run.

For example, a step in `test_add` is stored at run 40. A week later the fit puts it at run 41. That
is within two runs and has a test in common, so it keeps the id.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from tenspeed.history.changes import could_begin
from tenspeed.history.events import MAX_MOVE_RUNS, run_times
from tenspeed.history.model import Event, SeriesChange, Track
from tenspeed.history.store.database import Database, Refused
from tenspeed.history.store.runs import aware, naive, tests_in
from tenspeed.history.store.schema import events as stored

_MOVABLE = ("step", "jump")


def with_lasting_ids(
    database: Database, branch: str, tracks: list[Track], events: list[Event]
) -> list[Event]:
    """The events with the ids that they had before. New and moved ones are saved."""
    with database.reading() as connection:
        rows = connection.execute(sa.select(stored).order_by(stored.c.id)).all()
    known = {row.id: (row.seen_at, row.tests) for row in rows}
    tests = {n: {*map(_key, e.changes)} for n, e in enumerate(events) if e.kind in _MOVABLE}
    names = _inherited([row for row in rows if row.branch == branch], tracks, events, tests)
    taken = set(names.values())
    for n in (n for n in tests if n not in names):
        name = events[n].id
        while name in known or name in taken:  # taken by an event that has since moved: add 1
            name = f"{(int(name, 16) + 1) % 16**8:08x}"
        names[n] = name
        taken.add(name)

    now = {n: (naive(events[n].changes[0].time), json.dumps(sorted(tests[n]))) for n in names}
    if news := [n for n, name in names.items() if known.get(name) != now[n]]:
        values = [(names[n], branch, events[n].changes[0].testbed, *now[n]) for n in news]
        # Whoever may only read the store gets the same events, and saves no ids.
        with suppress(DBAPIError, Refused):
            database.write(partial(_save, values), optional=True)
    return [replace(event, id=names.get(n, event.id)) for n, event in enumerate(events)]


def _save(values: Sequence[tuple[object, ...]], connection: sa.Connection) -> None:
    gone = sa.delete(stored).where(stored.c.id == sa.bindparam("name"))
    connection.execute(gone, [{"name": row[0]} for row in values])
    connection.execute(
        sa.insert(stored), [dict(zip(stored.c.keys(), row, strict=True)) for row in values]
    )


def _key(change: SeriesChange) -> str:
    """A model has one event at a run, whichever of its series come to be part of it."""
    return f"{change.workload} ({change.method})" if change.method else change.test


def _inherited(
    rows: Sequence[sa.Row[Any]],
    tracks: list[Track],
    events: list[Event],
    tests: dict[int, set[str]],
) -> dict[int, str]:
    """Stored ids, by the index of the event that shares the most `tests` with each."""
    times = run_times(tracks)
    nearby = defaultdict(list)
    for row in rows:
        if row.testbed in times:
            run = bisect_left(times[row.testbed], aware(row.seen_at))
            nearby[row.testbed, run].append((row.id, aware(row.seen_at), tests_in(row.tests)))

    matches = []
    for n, own in tests.items():
        for testbed, time in {(change.testbed, change.time) for change in events[n].changes}:
            run = bisect_left(times[testbed], time)
            for moved in range(-MAX_MOVE_RUNS, MAX_MOVE_RUNS + 1):
                for name, seen, then in nearby.get((testbed, run + moved), []):
                    shared = (c for c in events[n].changes if _key(c) in then)
                    if any(could_begin(tracks, change, seen) for change in shared):
                        matches.append((-len(own & then), abs(moved), n, name))
    names: dict[int, str] = {}
    taken = set()
    for *_, n, name in sorted(matches):
        if n not in names and name not in taken:
            names[n] = name
            taken.add(name)
    return names
