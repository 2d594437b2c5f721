"""Ops that ran, but are no part of a step's kernel time.

- A compiler's set-up, which tt-mlir marks: constants that it prepares once, and inputs that it
  converts. They lie among the model's ops.
- The DRAM prefetcher, which runs beside the matmuls that it feeds, and lasts as long as they do.
"""

from dataclasses import replace

import polars as pl
from polars import col

from tenspeed.trace.model import Trace
from tenspeed.trace.table import SET_UP
from tenspeed.units import duration


def with_set_up(rows: pl.DataFrame) -> pl.DataFrame:
    """One column in place of the compiler's marks: `set_up`, a key of `SET_UP` or null."""
    kinds = pl.Enum([*SET_UP])
    marked = [
        pl.when(col(what).cast(pl.String).str.contains(r"(?i)^\s*(?:true|1)")).then(
            pl.lit(what, kinds)
        )
        for what in SET_UP
        if rows[what].count()
    ]
    set_up = pl.coalesce(*marked, pl.lit(None, kinds))
    return rows.with_columns(set_up=pl.when(col("kind") == "device").then(set_up)).drop(*SET_UP)


def without_set_up(trace: Trace) -> Trace:
    """The trace as if its set-up had not run, and `left_out` says how much that was."""
    marked = col("set_up").is_not_null()
    if trace.ops["set_up"].count() in (0, (trace.ops["kind"] == "device").sum()):
        return trace
    times = dict(trace.ops.filter(marked).group_by("set_up").agg(col("kernel_ns").sum()).rows())
    parts = [f"{duration(times[what])} of {what}" for what in SET_UP if what in times]
    # Later kernels move up by the time that each such op took, and the wait before it.
    took = pl.when(marked).then(col("kernel_ns").fill_null(0) + col("gap_ns").fill_null(0))
    rows = trace.rows.with_columns(col("start_ns") - took.fill_null(0).cum_sum().over("chip"))
    kept = _without(replace(trace, rows=rows), trace.ops["set_up"].is_not_null())
    return replace(kept, left_out=f"the compiler's set-up ({' and '.join(parts)})")


def without_prefetcher(trace: Trace) -> Trace:
    """It keeps its passes, whose start the prefetcher may be the only op to mark."""
    beside = trace.ops["beside"]
    if not beside.any():
        return trace
    before = [0, *beside.cum_sum()]  # how many go, before each position
    passes = [
        replace(
            one,
            start=one.start - before[one.start],
            stop=one.stop - before[one.stop],
            ops=one.ops - before[one.stop] + before[one.start],
        )
        for one in trace.passes
    ]
    return replace(_without(trace, beside), known_passes=[one for one in passes if one.ops])


def with_nothing_aside(trace: Trace) -> Trace | None:
    """With no set-up, prefetcher or phases, as older targets count. None if it has none anyway."""
    if not (trace.ops["set_up"].count() or trace.ops["beside"].any() or trace.steps):
        return None
    plain = pl.when(False).then("set_up").alias("set_up"), pl.lit(False).alias("beside")
    rows, ops = trace.rows.with_columns(plain), trace.ops.with_columns(plain)
    return replace(trace, rows=rows, ops=ops, has_phases=False)


def _without(trace: Trace, gone: pl.Series) -> Trace:
    moved = col("position") - pl.lit(gone.cum_sum()).gather("position")
    rows = trace.rows.filter(~gone.gather(trace.rows["position"]))
    ops = trace.ops.filter(~gone)
    return replace(trace, rows=rows.with_columns(moved), ops=ops.with_columns(moved))


def about_aside(trace: Trace, ops: pl.DataFrame) -> str:
    """What the totals lack, to follow the scope in a sentence. `ops` is the device ops in it."""
    text = f", without {trace.left_out}" if trace.left_out else ""
    if ops["beside"].any():
        ran = duration(ops.filter("beside")["kernel_ns"].sum())
        text += f"; the DRAM prefetcher's {ran} run beside the rest, and count in no kernel total"
    return text
