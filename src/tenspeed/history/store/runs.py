"""Runs into the store, and out of it again."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from itertools import islice
from math import fsum

import msgspec
import sqlalchemy as sa

from tenspeed.history.store.database import Database
from tenspeed.history.store.schema import measurements, outlines, runs
from tenspeed.records import UNKNOWN, Measurement, Run, digest

BY_HAND = "set aside by hand"  # how such a run's `aside` begins
_RUNS_PER_TRANSACTION = 20  # few enough that other writers get their turn
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SAMPLES = msgspec.json.Decoder(list[float])


def add(database: Database, incoming: Iterable[Run]) -> Counter[str]:
    """How many were `added`, `replaced` by a fuller form, `changed` in figures, or `known`."""
    counts: Counter[str] = Counter()
    waiting = iter(incoming)
    while batch := [*islice(waiting, _RUNS_PER_TRANSACTION)]:
        with database.writing() as connection:
            counts.update(_add(connection, run) for run in batch)
    return counts


def count_runs(database: Database) -> int:
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(runs)) or 0


def every_run(database: Database) -> Iterator[Run]:
    with database.reading() as connection:
        order = sa.select(runs.c.id).order_by(runs.c.testbed, runs.c.measured_at, runs.c.origin)
        for number in connection.scalars(order).all():
            run = connection.execute(sa.select(runs).where(runs.c.id == number)).one()
            rows = connection.execute(
                sa.select(measurements).where(measurements.c.run_id == number)
            )
            yield Run(
                testbed=run.testbed,
                branch=run.branch,
                workload=run.workload,
                method=run.method,
                time=aware(run.measured_at),
                commit=run.commit_id,
                measurements=[
                    Measurement(test, _SAMPLES.decode(samples), metric, unit, higher, failure)
                    for _, test, metric, unit, higher, _, samples, failure in rows
                ],
                aside=run.aside,
                echo=run.echo,
                original=run.original and zlib.decompress(run.original),
                origin=run.origin,
                host=run.host,
                command=run.command,
                outline=run.outline and outline_text(connection, run.outline),
            )


def outline_text(connection: sa.Connection, name: str) -> str:
    return str(connection.execute(sa.select(outlines.c.text).filter_by(id=name)).scalar_one())


def naive(time: datetime) -> datetime:
    return time.astimezone(timezone.utc).replace(tzinfo=None)


def aware(time: datetime) -> datetime:
    return time.replace(tzinfo=timezone.utc)


def _add(connection: sa.Connection, run: Run) -> str:
    labels = [*map(storable, (run.testbed, run.branch, run.workload, run.method, run.commit))]
    testbed, branch, workload, method, commit = labels
    rows = [
        (
            storable(one.test),
            storable(one.metric),
            storable(one.unit),
            one.higher_is_better,
            fsum(one.samples) / len(one.samples) if one.samples else None,
            msgspec.json.encode(one.samples).decode(),
            one.failure and storable(one.failure),
        )
        for one in run.measurements
    ]
    samples = sum(len(one.samples) for one in run.measurements)
    content = digest(sorted((row[0], row[1], row[5]) for row in rows))
    alike = sa.select(runs).filter_by(origin=run.origin, branch=branch, workload=workload)
    known = next(
        (
            other
            for other in connection.execute(alike.order_by(runs.c.testbed != testbed)).all()
            if other.testbed == testbed
            or (UNKNOWN in (testbed, other.testbed) and other.content == content)
        ),
        None,
    )
    outcome, aside = "added", run.aside and storable(run.aside)
    if known:
        new = _fullness(run.aside, samples, testbed, commit, run.original)
        old = _fullness(known.aside, known.samples, known.testbed, known.commit_id, known.original)
        if new < old or (new == old and known.content == content):
            return "known"
        outcome = "replaced" if new > old else "changed"
        aside = known.aside if (known.aside or "").startswith(BY_HAND) else aside
        connection.execute(sa.delete(measurements).where(measurements.c.run_id == known.id))
        connection.execute(sa.delete(runs).where(runs.c.id == known.id))
    outline = run.outline and digest(run.outline)
    if outline and not connection.scalar(sa.select(outlines.c.id).filter_by(id=outline)):
        connection.execute(outlines.insert().values(id=outline, text=run.outline))
    number = connection.execute(
        sa.insert(runs),
        {
            "origin": run.origin,
            "content": content,
            "samples": samples,
            "testbed": testbed,
            "branch": branch,
            "workload": workload,
            "method": method,
            "measured_at": naive(run.time),
            "commit_id": commit,
            "aside": aside,
            "echo": run.echo,
            "original": run.original and zlib.compress(run.original, 1),
            "host": run.host and storable(run.host),
            "command": run.command and storable(run.command),
            "outline": outline,
        },
    ).inserted_primary_key
    assert number
    if rows:
        # Straight to the driver: this is nearly all of an import, and SQLAlchemy would triple it.
        marks = ", ".join(
            ["?" if connection.dialect.name == "sqlite" else "%s"] * len(measurements.c)
        )
        insert = (
            f"INSERT INTO {measurements.name} ({', '.join(measurements.c.keys())}) VALUES ({marks})"
        )
        connection.exec_driver_sql(insert, [(number[0], *row) for row in rows])
    return outcome


def _fullness(
    aside: str | None, samples: int, testbed: str, commit: str, file: bytes | None
) -> tuple[int, ...]:
    """How complete a form of a run is. Of two forms, the one with the greater tuple is kept."""
    whole = aside is None or aside.startswith(BY_HAND)
    return whole, samples, testbed != UNKNOWN, commit != UNKNOWN, file is not None


def storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("?", text)
