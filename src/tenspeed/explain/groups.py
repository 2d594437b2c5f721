"""Filtering, grouping and sorting ops."""

import re
from collections.abc import Sequence

import polars as pl
from polars import col

from tenspeed.cost.beaten import UNBEATEN_FLOOR
from tenspeed.cost.rates import OpCost, known_sum, rated, time_weighted
from tenspeed.errors import TenspeedError
from tenspeed.explain import fields
from tenspeed.explain.fields import Combine, OpField, Shown
from tenspeed.trace.layers import find_layers
from tenspeed.trace.model import Trace
from tenspeed.trace.repeats import as_text

_AGGREGATES = {Combine.SUM: known_sum, Combine.BY_TIME: time_weighted}
_REGEX_SYMBOL = re.compile(r"[][\\.+?()|{}^$]")  # re.escape also escapes what polars then rejects
_LINE_NUMBER = re.compile(r":\d+$")


def time_of(table: pl.DataFrame) -> str:
    """The column that ranks these ops or groups: a plan has estimates, and no kernel times."""
    return "estimate_ns" if table["estimate_ns"].count() else "kernel_ns"


def key_field(key: str) -> OpField:
    known = fields.keys()
    if key.lower() not in known:
        raise TenspeedError(f"Ops have no {key!r} to group or filter by. Use {', '.join(known)}.")
    return known[key.lower()]


def with_layers(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """With `layer`: head, layer 1 and on, or tail, in each pass. Null where there are none."""
    device = trace.ops.select("position", "kind", "signature", "name", "name_key", "skipped")
    found: dict[str, list[tuple[int, int, str]]] = {}  # passes of the same ops are searched once
    positions, titles = [], []
    first, last = ops["position"][0], ops["position"][-1]
    for one in trace.passes:
        if one.start <= last and one.stop > first:
            inside = device[one.start : one.stop].filter(kind="device")
            text = as_text(inside["signature"])
            if text not in found:
                stack = find_layers(inside)
                found[text] = stack.sections(len(inside)) if stack else []
            if parts := found[text]:
                positions += inside["position"].to_list()
                titles += [title for start, stop, title in parts for _ in range(start, stop)]
    layer = col("position").replace_strict(positions, titles, default=None, return_dtype=pl.String)
    return ops.with_columns(layer=layer)


def parse_filters(filters: Sequence[str]) -> dict[str, pl.Expr]:
    """A test for each column named. Filters on one key are alternatives."""
    tests: dict[str, pl.Expr] = {}
    for text in filters:
        key, pattern = text.split("=", 1) if "=" in text else ("op", text)
        field = key_field(key.strip())
        column = field.name
        regex = ".*".join(_REGEX_SYMBOL.sub(r"\\\g<0>", part) for part in pattern.split("*"))
        if field.match_whole:
            regex = f"^(layer )?{regex}$"  # layer=3 finds "layer 3"
        elif _LINE_NUMBER.search(pattern) and column == "source":
            regex += r"\b"  # model.py:12 leaves out model.py:120
        test = col(column).cast(pl.String).str.contains(f"(?i){regex}")
        tests[column] = tests[column] | test if column in tests else test
    return tests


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


def distinct_ops(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """Repeats of one op as one row, with the rates of its mean call; the costliest first.

    A cost that is summed, such as `floor_ns`, also has one call's value, as `one_floor_ns`.
    """
    key = ["signature", "cores"]
    combined = [field.name for field in fields.combined()]
    one_call = {name: f"one_{name}" for name in combined if name in OpCost._fields}
    wanted = {*fields.names(Shown.DISTINCT), *OpCost._fields, "desc", "available_cores"}
    of_first_call = wanted - {*key, *combined, "shapes_doubtful", "beats_floor"}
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


def ordered(table: pl.DataFrame, order: str | None) -> pl.DataFrame:
    if order is None:
        return table
    field = fields.sorts()[order]
    column, descending = field.name, field.largest_first
    column = time_of(table) if column == "kernel_ns" else column
    if column not in table.columns:  # ops have no count, and a group's name is its first key
        column = table.columns[0] if order == "name" else "position"
        descending = False
    by = col(column).cast(pl.String) if table[column].dtype == pl.Categorical else col(column)
    return table.sort(by, descending=descending, nulls_last=True, maintain_order=True)
