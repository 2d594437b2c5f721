"""The whole store as CSV or Parquet, or its sweeps as the nightly's files."""

from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path

import polars as pl

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.dashboard import folder_of
from tenspeed.formats.sweep import PREFIX
from tenspeed.history.formats.samples import LATER_COLUMNS, RUN_COLUMNS, SAMPLE_COLUMNS
from tenspeed.history.store.database import open_database
from tenspeed.history.store.runs import every_run
from tenspeed.output.encode import csv_bytes
from tenspeed.records import Run

_COLUMNS = (*RUN_COLUMNS, *SAMPLE_COLUMNS, *LATER_COLUMNS)
# Text repeats on every row. As categories, it takes far less memory.
_SCHEMA = pl.Schema({c: pl.Float64() if c == "value" else pl.Categorical() for c in _COLUMNS})
_CSV_ROWS = 100_000  # turned into text at a time


def export(place: str, output: Path) -> tuple[int, int]:
    """By the name's ending; a folder gets the nightly's files. How many runs, of how many."""
    if output.suffix.lower() in (".json", ".xlsx") and not output.is_dir():
        raise TenspeedError(f"{output}: name a .csv, a .parquet, or a folder for the JSON files.")
    with open_database(place) as database:
        runs = every_run(database)
        if output.suffix.lower() not in (".csv", ".parquet"):
            return _nightly(runs, output)
        tables, total = [pl.DataFrame(schema=_SCHEMA)], 0
        while batch := [*islice(runs, 100)]:
            total += len(batch)
            tables.append(
                pl.DataFrame([row for run in batch for row in _rows(run)], _SCHEMA, orient="row")
            )
    table = pl.concat(tables)
    table = table.drop(column for column in LATER_COLUMNS if not table[column].count())
    encode = _parquet if output.suffix.lower() == ".parquet" else _csv
    files.write(output, encode(table), inputs=[place])
    return total, total


def _parquet(table: pl.DataFrame) -> bytes:
    plain, buffer = table.lazy().cast({pl.Categorical: pl.String}), BytesIO()
    plain.with_columns(pl.col("time").str.to_datetime(time_zone="UTC")).sink_parquet(buffer)
    return buffer.getvalue()


def _csv(table: pl.DataFrame) -> Iterator[bytes]:
    yield (header := csv_bytes(table.clear()))
    for rows in table.iter_slices(_CSV_ROWS):
        yield csv_bytes(rows).removeprefix(header)


def _rows(run: Run) -> Iterator[tuple[object, ...]]:
    """One for each sample, or for a failure."""
    time = run.time.isoformat(timespec="microseconds")
    labels = (
        run.origin,
        run.testbed,
        run.branch,
        run.workload,
        run.method,
        time,
        run.commit,
        run.aside,
    )
    later = run.host, run.config
    for one in run.measurements:
        better = "higher" if one.higher_is_better else "lower"
        samples: list[float | None] = [*one.samples]
        for value in samples or [None]:
            yield *labels, one.test, one.metric, one.unit, better, value, one.failure, *later
    if not run.measurements:
        yield *labels, *[None] * len(SAMPLE_COLUMNS), *later


def _nightly(runs: Iterator[Run], folder: Path) -> tuple[int, int]:
    """Byte for byte as they came, in the dashboard's layout."""
    written: set[Path] = set()
    total = 0
    for total, run in enumerate(runs, 1):  # noqa: B007
        if run.original:
            name = f"{run.time:%Y-%m-%d}_{PREFIX}{run.time:%Y%m%d_%H%M%S}"
            path = folder / folder_of(run.testbed, run.branch) / f"{name}_final.json"
            if path in written:
                path = path.with_name(f"{name}_{run.origin}_final.json")
            files.make_folder(path.parent)
            files.write(path, run.original)
            written.add(path)
    return len(written), total
