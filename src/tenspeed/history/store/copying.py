"""One store into another, whole. Copying it again adds only what is new."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.history.formats.base import Given
from tenspeed.history.store.database import Database, is_url, open_database
from tenspeed.history.store.runs import BY_HAND, add, every_run
from tenspeed.history.store.schema import CLAIM, deliveries, events, marks, runs
from tenspeed.records import Run

_Rows = list[dict[str, object]]
_RUN_NAME = "origin", "testbed", "branch", "workload"


def stores_among(paths: Sequence[Path | str], given: Given) -> list[str]:
    found = [place for place in map(str, paths) if _is_store(place)]
    if found and (given.testbed or given.branch or given.commit or given.time or given.workload):
        raise TenspeedError(
            "A store is copied as it is. Leave out --testbed, --branch, --workload, --commit "
            "and --time."
        )
    return found


def _is_store(place: str) -> bool:
    if is_url(place):
        return True
    try:
        if not Path(place).is_file():  # to look into a pipe would use it up
            return False
        with Path(place).open("rb") as file:
            return file.read(len(files.SQLITE)) == files.SQLITE
    except OSError:
        return False


def copy_store(place: str, target: Database) -> Counter[str]:
    """What became of its runs, as `add` counts it."""
    with open_database(place) as source:
        if source.is_same_as(target):  # its reader would wait for its writer
            raise TenspeedError(
                f"{source.name}: it is also the store to add to. Give another --db."
            )
        with source.reading() as connection:
            ids, marked, told, aside = (
                [dict(row) for row in connection.execute(query).mappings()]
                for query in (
                    events.select(),
                    marks.select(),
                    deliveries.select().where(~deliveries.c.recipient.startswith(CLAIM)),
                    sa.select(*(runs.c[name] for name in (*_RUN_NAME, "aside"))).where(
                        runs.c.aside.startswith(BY_HAND)
                    ),
                )
            )
    # These go first, so that a copy that is cut short never has an alert sent again.
    target.write(partial(_put_records, ids, marked, told))
    with closing(_runs_of(place)) as incoming:
        counts = add(target, incoming)
    target.write(partial(_set_aside, aside))
    return counts


def _runs_of(place: str) -> Generator[Run, None, None]:
    """`open_database` blames its own store for any error inside it, so the writes stay outside."""
    with open_database(place) as source:
        yield from every_run(source)


def _put_records(ids: _Rows, marked: _Rows, told: _Rows, connection: sa.Connection) -> None:
    """An id that is there stays as it is, and of two marks the later counts."""
    known = {*connection.scalars(sa.select(events.c.id))}
    sent = {tuple(row) for row in connection.execute(deliveries.select())}
    for row in marked:
        same = {"event": row["event"], "branch": row["branch"]}
        earlier = marks.c.marked_at < row["marked_at"]
        connection.execute(marks.delete().filter_by(**same).where(earlier))
        if not connection.execute(marks.select().filter_by(**same)).first():
            connection.execute(marks.insert(), row)
    for table, rows in (
        (events, [row for row in ids if row["id"] not in known]),
        (deliveries, [row for row in told if tuple(row.values()) not in sent]),
    ):
        if rows:
            connection.execute(table.insert(), rows)


def _set_aside(aside: _Rows, connection: sa.Connection) -> None:
    """For runs that the target already had, which `add` leaves as they are."""
    for row in aside:
        same = {name: row[name] for name in _RUN_NAME}
        connection.execute(runs.update().filter_by(**same, aside=None).values(aside=row["aside"]))
