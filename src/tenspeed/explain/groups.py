"""Filtering, grouping and sorting ops."""

import re
from collections.abc import Sequence

import polars as pl
from polars import col

from tenspeed.cost.rates import known_sum, time_weighted
from tenspeed.errors import TenspeedError
from tenspeed.trace.layers import find_layers
from tenspeed.trace.model import Trace
from tenspeed.trace.repeats import as_text

# What users can group and filter by, and the column that holds it.
KEYS = {
    "op": "name",
    "category": "category",
    "memory": "memory",
    "region": "region",
    "layer": "layer",
    "chip": "chip",
    "loc": "loc",
}
# What they can sort by: the column, and whether the largest comes first.
ORDERS = {
    "time": ("kernel_ns", True),
    "gap": ("gap_ns", True),
    "count": ("count", True),
    "floor": ("floor_percent", False),
    "flops": ("flops_percent", False),
    "dram": ("dram_percent", False),
    "name": ("name", False),
    "order": ("position", False),
}


def key_column(key: str) -> str:
    if key.lower() not in KEYS:
        raise TenspeedError(f"Ops have no {key!r} to group or filter by. Use {', '.join(KEYS)}.")
    return KEYS[key.lower()]


def with_layers(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """With `layer`: head, layer 1 and on, or tail, in each pass. Null where there are none."""
    device = trace.ops.select("position", "kind", "signature", "name", "name_key")
    found: dict[str, list[tuple[int, int, str]]] = {}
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
        column = key_column(key.strip())
        regex = ".*".join(re.sub(r"[][\\.+?()|{}^$]", r"\\\g<0>", p) for p in pattern.split("*"))
        if column in ("chip", "category", "layer"):  # chip 1 is not chip 11
            regex = f"^(layer )?{regex}$"
        test = col(column).cast(pl.String).str.contains(f"(?i){regex}")
        tests[column] = tests[column] | test if column in tests else test
    return tests


def grouped(ops: pl.DataFrame, columns: Sequence[str], *extra: pl.Expr) -> pl.DataFrame:
    """One row for each value of `columns`, the costliest first."""
    ties = ["position", *columns]
    return (
        ops.lazy()
        .group_by(columns)
        .agg(
            col("position").first(),
            *map(known_sum, ("kernel_ns", "gap_ns", "floor_ns")),
            *map(time_weighted, ("floor_percent", "flops_percent", "dram_percent")),
            *extra,
            count=pl.len(),
        )
        .with_columns(percent=(100 * col("kernel_ns") / col("kernel_ns").sum()).fill_nan(None))
        .sort("kernel_ns", *ties, descending=[True] + [False] * len(ties), nulls_last=True)
        .collect(engine="in-memory")
    )


def ordered(table: pl.DataFrame, order: str | None) -> pl.DataFrame:
    if order is None:
        return table
    column, descending = ORDERS[order]
    if column not in table.columns:  # ops have no count, and a group's name is its first key
        column = table.columns[0] if order == "name" else "position"
        descending = False
    by = col(column).cast(pl.String) if table[column].dtype == pl.Categorical else col(column)
    return table.sort(by, descending=descending, nulls_last=True, maintain_order=True)
