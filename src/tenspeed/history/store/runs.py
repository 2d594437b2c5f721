"""Runs into the store, and out of it again."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from functools import partial
from itertools import compress, islice
from typing import Any

import msgspec
import sqlalchemy as sa

from tenspeed.history.store.bulk import bulk_of
from tenspeed.history.store.database import Database
from tenspeed.history.store.schema import runs
from tenspeed.records import UNKNOWN, Measurement, Run, digest

BY_HAND = "set aside by hand"  # how such a run's `aside` begins
# The fields of a `Run` that are kept as they are, each in a column of its name.
_TEXTS = [
    name for name in Run.__struct_fields__ if name in runs.c and name not in ("original", "outline")
]
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def add(database: Database, incoming: Iterable[Run]) -> Counter[str]:
    """How many were `added`, `replaced` by a fuller form, `changed` in figures, or `known`."""
    counts: Counter[str] = Counter()
    waiting = iter(incoming)
    while batch := [*islice(waiting, database.runs_per_write)]:
        counts.update(database.write(partial(_add_all, batch)))
    return counts


def count_runs(database: Database) -> int:
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(runs)) or 0


def every_run(database: Database) -> Iterator[Run]:
    order = sa.select(runs.c.id).order_by(runs.c.testbed, runs.c.measured_at, runs.c.origin)
    with database.reading() as connection:
        for number in connection.scalars(order).all():
            run = connection.execute(sa.select(runs).where(runs.c.id == number)).one()
            yield _run(connection, run)


def _run(connection: sa.Connection, row: sa.Row[Any]) -> Run:
    bulk = bulk_of(connection)
    measured = zip(*bulk.measurements(connection, row.id), strict=True)
    fields = {name: getattr(row, name) for name in _TEXTS}
    return Run(
        **fields,
        time=aware(row.measured_at),
        commit=row.commit_id,
        measurements=[Measurement(test, [*samples], *rest) for test, samples, *rest in measured],
        original=row.original and bulk.original(connection, row.original),
        outline=row.outline and bulk.outline(connection, row.outline),
    )


def naive(time: datetime) -> datetime:
    return time.astimezone(timezone.utc).replace(tzinfo=None)


def aware(time: datetime) -> datetime:
    return time.replace(tzinfo=timezone.utc)


def tests_in(cell: str) -> set[str]:
    """An event's or a mark's `tests`."""
    return msgspec.json.decode(cell, type=set[str])


def _add_all(batch: list[Run], connection: sa.Connection) -> list[str]:
    return [_add(connection, run) for run in batch]


def _add(connection: sa.Connection, run: Run) -> str:
    texts = {name: (text := getattr(run, name)) and storable(text) for name in _TEXTS}
    testbed, branch, workload = texts["testbed"], texts["branch"], texts["workload"]
    commit, bulk = storable(run.commit), bulk_of(connection)
    measured = [
        Measurement(
            storable(test), figures, storable(metric), storable(unit), up, why and storable(why)
        )
        for test, figures, metric, unit, up, why in run.measurements
    ]
    samples = sum(len(one.samples) for one in measured)
    content = digest(
        sorted((m.test, m.metric, msgspec.json.encode(m.samples).decode()) for m in measured)
    )
    alike = sa.select(runs).filter_by(origin=texts["origin"], branch=branch, workload=workload)
    known = next(
        (
            other
            for other in connection.execute(alike.order_by(runs.c.testbed != testbed)).all()
            if other.testbed == testbed
            or (UNKNOWN in (testbed, other.testbed) and other.content == content)
        ),
        None,
    )
    outcome, aside = "added", texts["aside"]
    if known:
        new = _fullness(run.aside, samples, testbed, commit, run.original or run.config)
        more = known.original or known.config
        old = _fullness(known.aside, known.samples, known.testbed, known.commit_id, more)
        same = known.content == content and not _gains_rates(connection, known.id, measured)
        if new < old or (new == old and same):
            return "known"
        outcome = "replaced" if new > old else "changed"
        aside = known.aside if (known.aside or "").startswith(BY_HAND) else aside
        bulk.drop(connection, known.id)
        connection.execute(sa.delete(runs).where(runs.c.id == known.id))
    row = texts | {
        "content": content,
        "samples": samples,
        "measured_at": naive(run.time),
        "commit_id": commit,
        "aside": aside,
        "outline": digest(run.outline) if run.outline else None,
    }
    number = connection.execute(sa.insert(runs), row).inserted_primary_key
    assert number
    bulk.put(connection, number[0], measured, run.original, run.outline)
    return outcome


def _gains_rates(connection: sa.Connection, run: int, measured: list[Measurement]) -> bool:
    """Whether more is now better in a figure that was stored the other way round."""
    if not (rates := {one.test for one in measured if one.higher_is_better}):
        return False
    stored = bulk_of(connection).measurements(connection, run)
    return not rates <= {*compress(stored.tests, stored.higher_is_better)}


def _fullness(
    aside: str | None, samples: int, testbed: str, commit: str, more: object
) -> tuple[int, ...]:
    """How complete a form of a run is. Of two forms, the one with the greater tuple is kept."""
    whole = aside is None or aside.startswith(BY_HAND)
    return whole, samples, testbed != UNKNOWN, commit != UNKNOWN, more is not None


def storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("?", text)
