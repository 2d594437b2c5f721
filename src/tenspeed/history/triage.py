"""What people decide: a mark on an event, or that a run does not count."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenspeed.errors import TenspeedError
from tenspeed.history.events import ids_of, marked
from tenspeed.history.model import Event, Mark
from tenspeed.history.store.database import Database
from tenspeed.history.store.runs import BY_HAND, aware, naive, storable, tests_in
from tenspeed.history.store.schema import marks, runs

_LEAST_COMMIT = 7  # characters


class RunName(NamedTuple):
    testbed: str
    time: datetime
    commit: str


def with_marks(database: Database, branch: str, events: list[Event]) -> list[Event]:
    with database.reading() as connection:
        rows = {
            row.event: row for row in connection.execute(marks.select().filter_by(branch=branch))
        }
    found = []
    for event in events:
        own = (rows[name] for name in ids_of(event) if name in rows)
        if row := next((row for row in own if _still_applies(row, event)), None):
            event = marked(event, Mark(row.word, row.note, row.link, aware(row.marked_at)))
        found.append(event)
    return found


def _still_applies(mark: sa.Row[Any], event: Event) -> bool:
    """Creep keeps its id as tests join it, so its mark lapses when a new one does."""
    return event.kind != "creep" or {*_tests(event)} <= tests_in(mark.tests)


def put_marks(database: Database, branch: str, events: list[Event], mark: Mark | None) -> None:
    """Each keeps its old note and link, unless `mark` has one, which may be empty."""

    def put(connection: sa.Connection) -> None:
        for event in events:
            ids = [event.id] if mark else ids_of(event)
            connection.execute(
                marks.delete().filter_by(branch=branch).where(marks.c.event.in_(ids))
            )
            if not mark:
                continue
            row = {"event": event.id, "branch": branch, "tests": json.dumps(_tests(event))}
            for name in ("note", "link"):
                text = getattr(event.mark if getattr(mark, name) is None else mark, name, None)
                row |= {name: storable(text)} if text else {}
            connection.execute(
                marks.insert().values(**row, word=mark.word, marked_at=naive(mark.time))
            )

    database.write(put)


def _tests(event: Event) -> list[str]:
    return sorted({change.test for change in event.changes})


def set_aside(
    database: Database,
    branch: str,
    testbeds: Sequence[str],
    names: Sequence[str],
    note: str | None,
    *,
    aside: bool,
) -> list[RunName]:
    """The runs of some commits, days or minutes, which are now set aside or brought back."""
    why = storable(f"{BY_HAND}: {note}" if note else BY_HAND) if aside else None
    columns = runs.c.id, runs.c.testbed, runs.c.measured_at, runs.c.commit_id, runs.c.aside
    every = sa.select(*columns).filter_by(branch=branch).order_by(runs.c.measured_at)

    def put(connection: sa.Connection) -> list[RunName]:
        movable = [
            run
            for run in connection.execute(every)
            if (not testbeds or run.testbed in testbeds)
            and (run.aside.startswith(BY_HAND) if run.aside else aside)
        ]
        chosen = [run for run in movable if any(_is_named(name, run) for name in names)]
        for name in (name for name in names if not any(_is_named(name, run) for run in chosen)):
            which = "in a series" if aside else "that was set aside"
            which += f" on {', '.join(testbeds)}" if testbeds else ""
            raise TenspeedError(
                f"{database.name}: no run {which} is {name!r}. Give a measured commit, or a day or "
                "minute in UTC, as 2026-05-21 or 2026-05-21T02:04."
            )
        ids = [run.id for run in chosen]
        connection.execute(runs.update().where(runs.c.id.in_(ids)).values(aside=why))
        return [RunName(run.testbed, aware(run.measured_at), run.commit_id) for run in chosen]

    return database.write(put)


def _is_named(name: str, run: Any) -> bool:
    commit, time = run.commit_id, run.measured_at
    if name == commit or (len(name) >= _LEAST_COMMIT and commit.startswith(name)):
        return True
    return name in (f"{time:%Y-%m-%d}", f"{time:%Y-%m-%dT%H:%M}", f"{time:%Y-%m-%dT%H:%M:%S}")
