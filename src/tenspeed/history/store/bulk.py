"""The large parts of a run: its measurements, its original file and its outline.

A database keeps them in tables. A git store has a subclass that reads them from files, so that its
cache holds only a row for each run.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from math import fsum
from typing import Any, NamedTuple, get_type_hints

import msgspec
import sqlalchemy as sa

from tenspeed.history.store.schema import measurements, outlines, runs
from tenspeed.records import Measurement, digest

_AGGREGATES = {
    "sqlite": ("json_group_array", "group_concat"),
    "postgresql": ("json_agg", "string_agg"),
}


class Columns(NamedTuple):
    """A run's measurements, field by field as in `Measurement`. A history may hold millions."""

    tests: Sequence[str] = ()
    samples: Sequence[tuple[float, ...]] = ()  # the garbage collector would keep visiting lists
    metrics: Sequence[str] = ()
    units: Sequence[str] = ()
    higher_is_better: Sequence[bool] = ()
    failures: Sequence[str | None] = ()


# Not strict, since SQLite has 0 and 1 for booleans.
_DECODERS = [msgspec.json.Decoder(kind, strict=False) for kind in get_type_hints(Columns).values()]


class Bulk:
    """`run` is always an id in `runs`."""

    def put(
        self,
        connection: sa.Connection,
        run: int,
        measured: Sequence[Measurement],
        original: bytes | None,
        outline: str | None,
    ) -> None:
        if original:
            packed = zlib.compress(original, 1)
            connection.execute(runs.update().filter_by(id=run).values(original=packed))
        if outline:
            name = digest(outline)
            if not connection.scalar(sa.select(outlines.c.id).filter_by(id=name)):
                connection.execute(outlines.insert().values(id=name, text=outline))
        rows = [
            (
                *(run, test, metric, unit, higher),
                fsum(samples) / len(samples) if samples else None,
                msgspec.json.encode(samples).decode(),
                failure,
            )
            for test, samples, metric, unit, higher, failure in measured
        ]
        if rows:
            # Straight to the driver: this is most of an import, and SQLAlchemy would triple it.
            names = measurements.c.keys()
            marks = ", ".join([_placeholder(connection)] * len(names))
            insert = f"INSERT INTO {measurements.name} ({', '.join(names)}) VALUES ({marks})"
            connection.exec_driver_sql(insert, rows)

    def drop(self, connection: sa.Connection, run: int) -> None:
        connection.execute(measurements.delete().filter_by(run_id=run))

    def measurements(self, connection: sa.Connection, run: int) -> Columns:
        # One row of JSON arrays takes half the time of a row for each measurement.
        array, join = _AGGREGATES[connection.dialect.name]
        cells = (
            f"'[' || {join}(samples, ',') || ']'" if name == "samples" else f"{array}({name})"
            for name in Measurement._fields
        )
        query = (
            f"SELECT {', '.join(f'CAST({cell} AS TEXT)' for cell in cells)} "
            f"FROM {measurements.name} WHERE run_id = {_placeholder(connection)}"
        )
        texts = (text or "[]" for text in connection.exec_driver_sql(query, (run,)).one())
        found = Columns(*map(_decoded, _DECODERS, texts))
        if len(found.samples) != len(found.tests):
            raise msgspec.DecodeError("a cell of samples is not one array")
        return found

    def original(self, connection: sa.Connection, cell: bytes) -> bytes:
        return zlib.decompress(cell)

    def outline(self, connection: sa.Connection, name: str) -> str:
        return str(connection.execute(sa.select(outlines.c.text).filter_by(id=name)).scalar_one())


def bulk_of(connection: sa.Connection) -> Bulk:
    found: Bulk = connection.get_execution_options().get("bulk", Bulk())
    return found


@lru_cache(maxsize=32)
def _decoded(decoder: msgspec.json.Decoder[Any], text: str) -> Any:
    """Most runs have the names and units of the run before, and so share its lists."""
    return decoder.decode(text)


def _placeholder(connection: sa.Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"
