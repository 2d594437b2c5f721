"""Grouping and sorting ops."""

from collections.abc import Sequence

import polars as pl
from polars import col

from tenspeed.cost.beaten import UNBEATEN_FLOOR
from tenspeed.cost.rates import OpCost, known_sum, rated, time_weighted
from tenspeed.explain import fields
from tenspeed.explain.fields import Combine, OpField, Shown
from tenspeed.explain.keys import field_of
from tenspeed.trace.model import Trace

_AGGREGATES = {Combine.SUM: known_sum, Combine.BY_TIME: time_weighted}


def time_of(table: pl.DataFrame) -> str:
    """The column that ranks these ops or groups: a plan has estimates, and no kernel times."""
    return "estimate_ns" if table["estimate_ns"].count() else "kernel_ns"


def grouped(ops: pl.DataFrame, columns: Sequence[str], *extra: pl.Expr) -> pl.DataFrame:
    """One row for each value of `columns`, the costliest first."""
    ties, time = ["position", *columns], time_of(ops)
    figures = [field for field in fields.combined() if field.name not in columns]
    return (
        ops.lazy()
        .with_columns(UNBEATEN_FLOOR)
        .group_by(columns)
        .agg(
            col("position").first(),
            *(_AGGREGATES[f.combine](f.name) for f in figures if f.combine),
            *extra,
            count=pl.len(),
            percent=pl.when(~col("beside").all()).then(
                known_sum(time) if time == "estimate_ns" else col(time).sum()
            ),
        )
        .with_columns(percent=(100 * col("percent") / col("percent").sum()).fill_nan(None))
        .sort(time, *ties, descending=[True] + [False] * len(ties), nulls_last=True)
        .select(pl.exclude("estimate_ns"), "estimate_ns")  # scripts rely on the others' order
        .collect(engine="in-memory")
    )


def distinct_ops(ops: pl.DataFrame, trace: Trace, *also: str) -> pl.DataFrame:
    """Repeats of one op as one row, with the rates of its mean call; the costliest first.

    A cost that is summed, such as `floor_ns`, also has one call's value, as `one_floor_ns`. The
    columns in `also` are kept, with the first call's values.
    """
    key = ["signature", "cores"]
    combined = [field.name for field in fields.combined()]
    one_call = {name: f"one_{name}" for name in combined if name in OpCost._fields}
    wanted = {*fields.names(Shown.DISTINCT), *OpCost._fields, "desc", "available_cores", *also}
    of_first_call = wanted - {*key, *combined, "shapes_doubtful", "beats_floor", "position"}
    groups = grouped(
        ops,
        key,
        *(col(name).first() for name in ops.columns if name in of_first_call),
        *(col(name).max().alias(alias) for name, alias in one_call.items()),
        col("shapes_doubtful", "beats_floor").any(),
        col("kernel_ns").filter(~col("beats_floor")).mean().alias("rated_ns"),
        col("kernel_ns").mean().alias("mean_ns"),
    )
    # Rates come from one call's work and the mean time; then the sums are put back.
    means = rated(groups.with_columns(kernel_ns="rated_ns", **one_call), trace)
    summed = [field.name for field in fields.combined() if field.combine is Combine.SUM]
    return means.with_columns(groups.select(*summed, "beats_floor"))


def sort_field(order: str) -> OpField | None:
    """A word of `--sort` comes before a field of that name: `flops` is the percentage."""
    return fields.sorts().get(order.lower()) or field_of(order)


def ordered(table: pl.DataFrame, order: str | None) -> pl.DataFrame:
    """Text from A to Z, percentages from the lowest, and other numbers from the largest."""
    if order is None or not (field := sort_field(order)):
        return table
    column = time_of(table) if field.name == "kernel_ns" else field.name
    if column not in table.columns:  # ops have no count, and a group's name is its first key
        column = table.columns[0] if field.name == "name" else "position"
    values = table[column]
    counts_up = field.match_whole or column in ("id", "position") or column.endswith("_percent")
    descending = not counts_up and (values.dtype.is_numeric() or values.dtype == pl.Boolean)
    by = _numbers_padded(column) if values.dtype in (pl.String, pl.Categorical) else col(column)
    return table.sort(by, descending=descending, nulls_last=True, maintain_order=True)


def _numbers_padded(column: str) -> pl.Expr:
    """Text with each number ten digits long, so that layer 2 sorts before layer 10."""
    padded = col(column).cast(pl.String).str.replace_all(r"\d+", "0" * 9 + "$0")
    return padded.str.replace_all(r"0*(\d{10,})", "$1")
