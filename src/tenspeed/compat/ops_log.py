"""Columns of an ops CSV, row by row over all chips, as tt-metal's helpers choose them."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.trace.load import read_trace
from tenspeed.trace.scope import between, whole
from tenspeed.units import listing

_START = "DEVICE FW START CYCLE"


class NoFigures(TenspeedError, ValueError):
    """tt-metal's tests expect a ValueError."""


def sums(path: Path, cols: Sequence[str], op_name: str, has_signposts: bool) -> dict[str, float]:
    rows = _device_rows(path, has_signposts)
    rows = rows.filter(name=op_name) if op_name else rows
    totals = {c: float(_values(rows, f"{c} DURATION [ns]", path, op_name).sum()) for c in cols}
    if idle := [prefix for prefix, total in totals.items() if not total]:  # they have no rate
        raise NoFigures(f"{path}: {listing(idle, 3)} took no time. Check cols and op_name.")
    return totals


def in_turns(
    path: Path, titles: Sequence[str], op_name: str, has_signposts: bool, warmup_rows: int
) -> dict[str, pl.Series]:
    """One row from each chip in turn, beginning with the chip that started first."""
    rows = _named(_device_rows(path, has_signposts), op_name, path)
    start = _numbers(rows, _START)
    rows = rows.with_columns(start=start).with_columns(
        turn=pl.int_range(pl.len()).over("chip"), start=col("start").first().over("chip")
    )
    rows = rows.sort("turn", "start", "chip", nulls_last=True)
    turns = len(rows.filter(col("chip").eq_missing(rows["chip"][0])))
    if rows["chip"].unique_counts().n_unique() > 1:
        logging.getLogger("tenspeed").warning(
            "%s: the chips ran different numbers of ops. Only %d of each count.", path, turns
        )
    rows = rows.filter(col("turn") < turns)[max(warmup_rows, 0) :]
    return {title: _values(rows, title, path, op_name) for title in titles}


def statistics(values: pl.Series) -> dict[str, float]:
    found = {"AVG": values.mean(), "MIN": values.min(), "MAX": values.max(), "STD": values.std()}
    return {name: x if isinstance(x, float) else math.nan for name, x in found.items()}


def _device_rows(path: Path, has_signposts: bool) -> pl.DataFrame:
    trace = read_trace((path,), None, {}, details=True)
    scope = between(trace, "start", "stop") if has_signposts else whole(trace)
    rows = trace.rows.filter(col("position").is_between(scope.start, scope.stop - 1), kind="device")
    assert trace.details is not None
    return rows.select("id", "name", "chip").join(trace.details, on="id").sort("id")


def _named(rows: pl.DataFrame, op_name: str, path: Path) -> pl.DataFrame:
    """By the whole op code, or else by the class in a C++ name."""
    name = col("name")
    for test in (
        name == op_name if op_name else pl.lit(True),
        name.str.ends_with(f"::{op_name}"),
        name.str.contains_any([f"::{op_name}", f"{op_name}>"]),
    ):
        if len(found := rows.filter(test)):
            return found
    known = listing(rows["name"].unique(maintain_order=True).to_list(), 10)
    fix = f"Use {known}" if len(rows) else "Check has_signposts"
    raise NoFigures(f"{path}: it has no {op_name or 'device op'} there. {fix}.")


def _numbers(rows: pl.DataFrame, title: str) -> pl.Series:
    column = rows.get_column(title, default=pl.repeat(None, len(rows), eager=True))
    return column.cast(pl.String).cast(pl.Float64, strict=False)


def _values(rows: pl.DataFrame, title: str, path: Path, op_name: str) -> pl.Series:
    """An empty cell is null, and one of `-` is left out."""
    if title in rows:
        rows = rows.filter(col(title).cast(pl.String).ne_missing("-"))
    values = _numbers(rows, title)
    if not values.count():
        raise NoFigures(
            f"{path}: no {op_name or 'op'} that counts has a {title}. Check the columns, op_name, "
            "warmup_iters and device_analysis_types."
        )
    return values
