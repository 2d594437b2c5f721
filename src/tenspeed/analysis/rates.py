"""Each op's work, set against its time and the chip's peaks."""

import polars as pl
from polars import col

from tenspeed.cost.models import work_of
from tenspeed.cost.work import Work
from tenspeed.trace.model import Trace

BOUND_PERCENT = 65  # an op this near a peak is bound by it; tt-perf-report's threshold

_PER_DESCRIPTION = pl.Schema(
    {
        "desc": pl.UInt32(),
        "shape": pl.String(),
        "memory": pl.String(),
        "fidelity": pl.String(),
        "flops": pl.Float64(),
        "useful_flops": pl.Float64(),
        "dram_bytes": pl.Float64(),
        "core_peak": pl.Float64(),
        "dram_cores": pl.Int64(),
    }
)


def with_rates(
    trace: Trace, ops: pl.DataFrame, active_experts: int | None = None
) -> tuple[pl.DataFrame, dict[int, Work]]:
    """`ops` with shapes, rates and bounds; and the work of each description among them."""
    board = trace.chip.board
    works, facts = {}, []
    for index in ops["desc"].unique().sort().to_list():
        op = trace.descriptions[index]
        work = works[index] = work_of(op, active_experts)
        facts.append(
            (
                index,
                work.shape,
                (op.inputs[0].memory or None) if op.inputs else None,
                op.fidelity or None,
                work.flops,
                work.useful_flops,
                work.dram_bytes,
                board.core_flop_per_ns(op.fidelity) if board else None,
                board.dram_cores if board and work.dram_sharded else None,
            )
        )
    table = pl.DataFrame(facts, _PER_DESCRIPTION, orient="row")
    ops = ops.hstack(table[table["desc"].search_sorted(ops["desc"])].drop("desc"))
    return rated(ops, trace), works


def rated(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """The rates of rows that have `kernel_ns` and the work done in that time."""
    dram_peak = trace.chip.board.dram_gbps if trace.chip.board else None
    time = pl.when(col("kernel_ns") > 0).then("kernel_ns")
    cores = pl.coalesce("dram_cores", pl.when(col("cores") > 0).then("cores"))
    available = pl.when(col("available_cores") > 0).then("available_cores")
    busy_cores = 100 / time / col("core_peak")
    flop_bound, dram_bound = (col(f"{x}_percent") >= BOUND_PERCENT for x in ("flops", "dram"))
    bound = (
        pl.when(flop_bound & dram_bound).then(pl.lit("BOTH"))
        .when(flop_bound).then(pl.lit("FLOP"))
        .when(dram_bound).then(pl.lit("DRAM"))
        .when(~flop_bound & ~dram_bound).then(pl.lit("SLOW"))
    )  # fmt: skip
    return (
        ops.lazy()
        .with_columns(
            compute_cores=cores,
            tflops=col("flops") / time / 1000,
            flops_percent=col("flops") * busy_cores / cores,
            useful_flops_percent=col("useful_flops") * busy_cores / cores,
            chip_flops_percent=col("flops") * busy_cores / available,
            dram_gbps=col("dram_bytes") / time,
            dram_percent=100 * col("dram_bytes") / time / pl.lit(dram_peak, pl.Float64),
        )
        .with_columns(bound=bound)
        .collect(engine="in-memory")
    )


def time_weighted(column: str) -> pl.Expr:
    """A percentage over many ops: their work over their time, for those that have one."""
    time = pl.when(col(column).is_not_null()).then("kernel_ns").sum()
    return ((col(column) * col("kernel_ns")).sum() / time).fill_nan(None).alias(column)
