"""The totals of a report's scope, and the warnings that go with them."""

from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.cost.rates import known_sum, time_weighted
from tenspeed.explain.elapsed import Elapsed
from tenspeed.explain.peaks import MemoryPeak
from tenspeed.ops.family import Family
from tenspeed.ops.names import short_name
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import is_cold
from tenspeed.units import count, duration, listing


@dataclass(frozen=True)
class Totals:
    """Of the whole scope, whatever the filters. What is unknown is None, as a plan's times are."""

    ops: int  # device ops with a valid time, or all those of a plan
    kernel_ns: int | None
    elapsed_ns: int | None
    busy_ns: int | None  # with `gaps_ns` and `host_ns`, this makes up `elapsed_ns`
    gaps_ns: int | None
    host_ns: int | None
    untimed_ops: int
    host_ops: int
    compile_ns: int | None  # gaps before first calls that are long enough to be compilation
    cold: bool  # whether those are most of the time
    floor_ns: float | None  # the sum of the floors that are known
    floored_ns: int | None  # the kernel time of the ops that have one
    modelled_ns: int | None  # kernel time of matmuls and convolutions whose DRAM traffic is known
    dram_percent: float | None  # over those ops
    estimate_ns: int | None = None  # of a plan: rough, and never measured
    peak_l1_bytes: int | None = None  # on the fullest core
    peak_dram_bytes: int | None = None  # on one chip


def totals_of(
    ops: pl.DataFrame,
    trace: Trace,
    host_ops: int,
    elapsed: Elapsed | None,
    peaks: dict[str, MemoryPeak],
) -> Totals:
    measured = trace.measured
    timed = ops["kernel_ns"].count() if measured else len(ops)
    untimed = len(ops) - timed
    if ops["beside"].any():
        ops = ops.filter(~col("beside"))
    floored = col("floor_percent" if measured else "floor_ns").is_not_null()
    kernel_ns, gap_ns, compile_ns, floor_ns, floored_ns = ops.select(
        col("kernel_ns", "gap_ns", "compile_ns").sum(),
        col("floor_ns", "kernel_ns").filter(floored).sum().name.prefix("floored_"),
    ).row(0)
    modelled_ns, dram_percent = (
        ops.select("family", "kernel_ns", "dram_percent")
        .filter(
            col("family").is_in([Family.MATMUL.value, Family.CONV.value]),
            col("dram_percent").is_not_null(),
        )
        .select(col("kernel_ns").sum(), time_weighted("dram_percent"))
        .row(0)
    )
    return Totals(
        ops=timed,
        kernel_ns=kernel_ns if measured else None,
        elapsed_ns=elapsed.total_ns if elapsed else None,
        busy_ns=elapsed.busy_ns if elapsed else None,
        gaps_ns=elapsed.gaps_ns if elapsed else None,
        host_ns=elapsed.host_ns if elapsed else None,
        untimed_ops=untimed,
        host_ops=host_ops,
        compile_ns=compile_ns if measured else None,
        cold=is_cold(compile_ns, kernel_ns + gap_ns),
        floor_ns=floor_ns or None,
        floored_ns=floored_ns if measured else None,
        modelled_ns=modelled_ns if measured else None,
        dram_percent=dram_percent,
        estimate_ns=ops.select(known_sum("estimate_ns")).item(),
        peak_l1_bytes=peaks["L1"].bytes if peaks else None,
        peak_dram_bytes=peaks["DRAM"].bytes if peaks else None,
    )


def about_cold_start(trace: Trace, totals: Totals) -> list[str]:
    if not totals.cold:
        return []
    warm = [n for n, one in enumerate(trace.passes, 1) if one.whole and one.kind != "cold"]
    fix = (
        f"For a warm run, give --pass {warm[-1]} alone."
        if warm and len(trace.passes) > 1
        else "Run the model twice to measure them warm."
    )
    return [
        f"Cold start: {duration(totals.compile_ns)} of the gaps come before an op's first call, "
        f"when it compiles. Kernel times hold, but the gaps say nothing of a real run. {fix}"
    ]


def about_estimates(ops: pl.DataFrame) -> list[str]:
    """The warning, if some of a plan's ops have no estimate."""
    lacking = ops.filter(col("estimate_ns").is_null())
    if lacking.is_empty():
        return []
    names = [short_name(name) for name in lacking["name"].unique(maintain_order=True)]
    why = lacking["floor_unknown"][0] or "its cores are not known, or its sizes are impossible"
    return [
        f"No estimate for {count(len(lacking), 'op')} ({listing(names, 3)}), which the total and "
        f"the ranking leave out. For ID {lacking['id'][0]}, {why}."
    ]
