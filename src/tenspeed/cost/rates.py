"""Each op's work and floor, set against its time and the chip's peaks."""

from functools import cache

import polars as pl
from polars import col

from tenspeed.cost.floor import Floor, floor_of
from tenspeed.cost.models import work_of
from tenspeed.cost.work import Hints, Work
from tenspeed.trace.model import Trace

BOUND_PERCENT = 65  # an op this near a peak is bound by it; tt-perf-report's threshold

COST_COLUMNS = pl.Schema(
    {
        "shape": pl.String(),
        "family": pl.String(),
        "memory": pl.String(),
        "fidelity": pl.String(),
        "flops": pl.Float64(),
        "useful_flops": pl.Float64(),
        "dram_bytes": pl.Float64(),
        "core_peak": pl.Float64(),
        "dram_cores": pl.Int64(),
        "floor_ns": pl.Float64(),
        "floor_limit": pl.String(),
        "floor_modelled": pl.Boolean(),
        "floor_unknown": pl.String(),
    }
)


class Costs:
    """The work and floor of a trace's ops, each worked out once for all the calls like it."""

    def __init__(self, trace: Trace, hints: Hints) -> None:
        self.trace = trace
        self.hints = hints
        self.work = cache(self._work)
        self.floor = cache(self._floor)

    def _work(self, desc: int) -> Work:
        return work_of(self.trace.descriptions[desc], self.hints)

    def _floor(self, desc: int, cores: int | None) -> Floor:
        op = self.trace.descriptions[desc]
        if op.kind != "device":
            return Floor(unknown="it does not run on the device")
        return floor_of(self.work(desc), op.fidelity, self.trace.chip.board, cores)

    def with_rates(self, ops: pl.DataFrame) -> pl.DataFrame:
        """`ops` with shapes, floors, rates and bounds."""
        # A description and a core count as one number, so that rows find their facts with no join.
        cores = col("available_cores").clip(0, 2**20 - 1).fill_null(0)
        keys = ops.select(col("desc").cast(pl.Int64) * 2**20 + cores).to_series()
        distinct = keys.unique().sort()
        facts = [self._facts(*divmod(key, 2**20)) for key in distinct.to_list()]
        table = pl.DataFrame(facts, COST_COLUMNS, orient="row")
        return rated(ops.hstack(table[distinct.search_sorted(keys)]), self.trace)

    def _facts(self, desc: int, cores: int) -> tuple[object, ...]:
        op, board = self.trace.descriptions[desc], self.trace.chip.board
        work, floor = self.work(desc), self.floor(desc, cores or None)
        return (
            work.shape,
            op.family.name,
            (op.inputs[0].memory or None) if op.inputs else None,
            op.fidelity or None,
            work.flops,
            work.useful_flops,
            work.dram_bytes,
            board.core_flop_per_ns(op.fidelity) if board else None,
            board.dram_cores if board and work.dram_sharded else None,
            floor.ns,
            floor.limit,
            None if floor.unknown else work.modelled,
            floor.unknown,
        )


def rated(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """The rates of rows that have `kernel_ns` and the work done in that time."""
    dram_peak = trace.chip.board.dram_gbps if trace.chip.board else None
    time = pl.when(col("kernel_ns") > 0).then("kernel_ns")
    cores = pl.coalesce("dram_cores", pl.when(col("cores") > 0).then("cores"))
    available = pl.when(col("available_cores") > 0).then("available_cores")
    busy_cores = 100 / time / col("core_peak")
    flop_bound, dram_bound = (col(f"{x}_percent") >= BOUND_PERCENT for x in ("flops", "dram"))
    flop_bound = pl.when(col("flops").is_not_null()).then(flop_bound).otherwise(False)
    bound = (
        pl.when(flop_bound & dram_bound).then(pl.lit("BOTH"))
        .when(flop_bound).then(pl.lit("FLOP"))
        .when(dram_bound).then(pl.lit("DRAM"))
        .when(col("floor_percent") >= BOUND_PERCENT).then("floor_limit")
        .when(~flop_bound & ~dram_bound).then(pl.lit("SLOW"))
    )  # fmt: skip
    return (
        ops.lazy()
        .with_columns(
            compute_cores=cores,
            floor_percent=100 * col("floor_ns") / time,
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


def known_sum(column: str) -> pl.Expr:
    """Unknown, not 0, when no op has a figure."""
    return pl.when(col(column).count() > 0).then(col(column).sum())


def time_weighted(column: str) -> pl.Expr:
    """A percentage over many ops: their work over their time, for those that have one."""
    time = pl.when(col(column).is_not_null()).then("kernel_ns").sum()
    return ((col(column) * col("kernel_ns")).sum() / time).fill_nan(None).alias(column)
