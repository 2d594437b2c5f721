"""The rows and passes that tt-metal's tests take their figures from, for `--like`."""

import polars as pl
from polars import col

from tenspeed.trace.model import Trace

_COLLECTIVE = "AllGather|ReduceScatter|AllReduce|Matmul_RS"


def chosen_rows(trace: Trace, positions: pl.Series, like: str) -> pl.DataFrame:
    """The row that tt-metal's merge takes for each op, with the kernel time that it gives it."""
    mean = col("name").str.contains(_COLLECTIVE) | (like == "galaxy")
    file_gap = pl.when("gap_from_cycles").then(0).otherwise("gap_ns").alias("gap_ns")
    return (
        trace.rows.select(
            "position", "id", "name", "chip", "kernel_ns", file_gap, "overlaps", "skew_ns"
        )
        .filter(col("position").is_in(positions.implode()))
        .with_columns(
            kernel_ns=pl.when(mean)
            .then(col("kernel_ns").mean().over("position"))
            .otherwise("kernel_ns"),
        )
        .sort("position", "kernel_ns", "chip", descending=[False, True, False], nulls_last=True)
        .unique("position", keep="first", maintain_order=True)
    )


def measured_rows(trace: Trace, last: pl.DataFrame, first: pl.DataFrame, like: str) -> pl.DataFrame:
    """Everything from the ops of the last pass, but compute ops' kernel time from the first's."""
    first_ns = chosen_rows(trace, first["position"], like)["kernel_ns"]
    kernel = pl.when(col("name").str.contains(_COLLECTIVE)).then("kernel_ns").otherwise(first_ns)
    return chosen_rows(trace, last["position"], like).with_columns(kernel)
