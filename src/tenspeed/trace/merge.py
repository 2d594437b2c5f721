"""Rows to ops: one call across all chips and hosts, in the order of execution."""

import polars as pl
from polars import col

_CALL = ["kind", "name_key", "call", "trace_id", "replay"]


def merge(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows, which come in file order, each with its op's `position`; and the ops."""
    if rows["chip"].drop_nulls().n_unique() == 1 and rows["file"].n_unique() == 1:
        rows = rows.with_columns(position=pl.int_range(pl.len(), dtype=pl.UInt32))
        return rows, rows.with_columns(
            chips=col("chip").is_not_null().cast(pl.UInt32),
            chip_min_ns="kernel_ns",
            chip_mean_ns=col("kernel_ns").cast(pl.Float64),
            chip_max_ns="kernel_ns",
            chip_gap_ns="gap_ns",
        )
    rows = rows.with_columns(_positions(rows))
    # The slowest chip speaks for an op. A collective's slowest chip is only the one that waited
    # longest, so it takes the mean, under the lowest chip's id. Ties go to the lowest chip.
    time = pl.coalesce(pl.when("collective").then(0), "kernel_ns", -1)
    time = pl.when(col("kind") == "host").then("host_ns").otherwise(time)
    merged = (
        rows.lazy()
        .with_row_index("row")
        .with_columns(rank=time.fill_null(0) * 2**16 - col("chip").fill_null(0))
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
    return rows, ops.with_columns(
        kernel_ns=pl.when("collective").then(mean).otherwise("kernel_ns"),
        gap_ns="least_gap_ns",
        chip_gap_ns="gap_ns",
    ).drop("least_gap_ns")


def _positions(rows: pl.DataFrame) -> pl.Series:
    # A lane runs in file order: a chip, or one host's own rows.
    calls = rows.select(
        "id",
        "file",
        signpost=col("kind") == "signpost",
        lane=col("chip").fill_null(-1 - col("file")),
        key=pl.struct(_CALL).hash(),
    )
    # Joined files repeat call counts, and two rows of one lane never merge.
    turn = pl.struct("lane", "key").hash()
    if calls.select(turn.n_unique() < pl.len()).item():
        calls = calls.with_columns(key=pl.struct("key", pl.int_range(pl.len()).over(turn)).hash())
    calls = calls.with_columns(first=col("id").min().over("key"))

    # An op stands where its earliest row does. But a replay lists one whole chip after another,
    # as do several hosts, so an op that the first chip lacks must move up to just before its
    # successor, without leaving the signpost that it follows.
    passed = pl.when("signpost").then("first").forward_fill().over("file").fill_null(0)
    order = (
        calls.with_columns(
            passed=passed,
            before=pl.when("signpost")
            .then(0)
            .otherwise(col("first").cum_min(reverse=True).over("lane")),
        )
        .group_by("first")
        .agg(col("passed").max(), col("before").min())
        .sort("passed", "before", col("before") == col("first"), "first")
    )
    return (
        calls["first"]
        .replace_strict(order["first"], pl.int_range(len(order), dtype=pl.UInt32, eager=True))
        .alias("position")
    )
