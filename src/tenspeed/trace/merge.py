"""Rows to ops. An op is one call across all chips and hosts, and has a row for each chip.

Rows are grouped by their call, and the groups are put in the order of execution. If chip 0 wrote
`a c` and chip 1 wrote `a b c`, the ops are `a b c`. Each op takes the figures of its slowest chip.
A collective takes the mean time, since its slowest chip is only the one that waited longest.
"""

import polars as pl
from polars import col

_CALL = ["kind", "name_key", "call", "trace_id", "replay"]  # equal in the rows of one op
_MAX_CHIPS = 2**16  # more than any run has, so that a chip's number only breaks ties of time


def merge(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Takes rows in file order. Returns them, each with its op's `position`, and the ops."""
    # A shortcut for one chip, where each row is an op. Each file has chips of its own.
    if rows["chip"].drop_nulls().n_unique() == 1:
        rows = rows.with_columns(position=pl.int_range(pl.len(), dtype=pl.UInt32))
        return rows, rows.with_columns(
            chips=col("chip").is_not_null().cast(pl.UInt32),
            chip_min_ns="kernel_ns",
            chip_mean_ns=col("kernel_ns").cast(pl.Float64),
            chip_max_ns="kernel_ns",
            chip_gap_ns="gap_ns",
        )
    rows = rows.with_columns(_positions(rows))
    return rows, ops_of(rows)


def ops_of(rows: pl.DataFrame) -> pl.DataFrame:
    """One op for each `position`."""
    # The row of the highest rank stands for the op: the slowest, and of equals the lowest chip's.
    # All rows of a collective count as equal, and an untimed row comes after any that is timed.
    time = pl.coalesce(pl.when("collective").then(0), "kernel_ns", -1)
    time = pl.when(col("kind") == "host").then("host_ns").otherwise(time)
    merged = (
        rows.lazy()
        .with_row_index("row")
        .with_columns(rank=time.fill_null(0) * _MAX_CHIPS - col("chip").fill_null(0))
        .group_by("position")
        .agg(
            col("row").get(col("rank").arg_max()),
            chips=col("chip").count(),
            chip_min_ns=col("kernel_ns").min(),
            chip_mean_ns=col("kernel_ns").mean(),
            chip_max_ns=col("kernel_ns").max(),
            # A chip that finished early waits longer, but that is the last op's time, not a gap.
            least_gap_ns=col("gap_ns").min(),
        )
        .sort("position")
        .collect(engine="in-memory")
    )
    mean = col("chip_mean_ns").round().cast(pl.Int64)
    ops = rows[merged["row"]].hstack(merged.drop("position", "row"))
    return ops.with_columns(
        kernel_ns=pl.when("collective").then(mean).otherwise("kernel_ns"),
        gap_ns="least_gap_ns",
        chip_gap_ns="gap_ns",
    ).drop("least_gap_ns")


def _positions(rows: pl.DataFrame) -> pl.Series:
    """Each row's op, as its place in the order of execution."""
    # A lane is rows that ran in file order: one chip's, or one host's signposts and host ops.
    calls = rows.select(
        col("order").alias("id"),
        "file",
        signpost=col("kind") == "signpost",
        lane=col("chip").fill_null(-1 - col("file")),
        key=pl.struct(_CALL).hash(),
    )
    # Joined files repeat call counts. The nth such row of a lane merges with the nth of another.
    in_lane = pl.struct("lane", "key").hash()
    if calls.select(in_lane.n_unique() < pl.len()).item():
        calls = calls.with_columns(
            key=pl.struct("key", pl.int_range(pl.len()).over(in_lane)).hash()
        )
    calls = calls.with_columns(first=col("id").min().over("key"))

    # Ops are ordered by their first rows. But a replay lists one whole chip after another, as do
    # several hosts, so in `a c, a b c` the first row of `b` comes after that of `c`. Each op is
    # therefore sorted by the last signpost before it, then by the earliest first row among itself
    # and the ops that follow it in its lanes. That moves `b` to just before `c`.
    last_signpost = pl.when("signpost").then("first").forward_fill().over("file").fill_null(0)
    order = (
        calls.with_columns(
            last_signpost=last_signpost,
            before=pl.when("signpost")
            .then(0)
            .otherwise(col("first").cum_min(reverse=True).over("lane")),
        )
        .group_by("first")
        .agg(col("last_signpost").max(), col("before").min())
        .sort("last_signpost", "before", col("before") == col("first"), "first")
    )
    return (
        calls["first"]
        .replace_strict(order["first"], pl.int_range(len(order), dtype=pl.UInt32, eager=True))
        .alias("position")
    )
