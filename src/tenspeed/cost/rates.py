"""Each op's work and floor, set against its time and the chip's peaks."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import polars as pl
from polars import col

from tenspeed.cost.beaten import BEATS_FLOOR
from tenspeed.cost.estimate import estimate_ns
from tenspeed.cost.floor import Floor, floor_of
from tenspeed.cost.models import work_of
from tenspeed.cost.work import Hints, Work
from tenspeed.trace.model import Trace

BOUND_PERCENT = 65  # an op this near a peak is bound by it; tt-perf-report's threshold
_CORES_LIMIT = 2**20  # cores; far above any chip's, so that a count packs into one integer key
_BATCH = 4096  # costs that are held as Python objects at once


class OpCost(NamedTuple):
    """What does not depend on an op's time. Each of these becomes a column of the ops."""

    shape: str
    family: str
    memory: str | None  # of input 0
    fidelity: str | None
    flops: float | None
    useful_flops: float | None
    dram_bytes: float | None
    core_peak: float | None  # FLOP per ns of one core, at this fidelity
    dram_cores: int | None  # the cores that do a DRAM-sharded op's work
    floor_ns: float | None
    floor_limit: str | None
    floor_modelled: bool | None
    floor_unknown: str | None


class Costs:
    """The work and floor of a trace's ops, each worked out once for all the calls like it."""

    def __init__(self, trace: Trace, hints: Hints) -> None:
        self.trace = trace
        self.hints = hints
        firsts: dict[tuple[str, ...], int] = {}
        # For each description, the first that no model can tell from it.
        self.first_like = [
            firsts.setdefault(op.likeness, desc) for desc, op in enumerate(trace.descriptions)
        ]
        self._works: dict[int, Work] = {}
        self._floors: dict[int | None, dict[int, Floor]] = defaultdict(dict)  # by cores
        self.estimate = cache(self._estimate)

    def work(self, desc: int) -> Work:
        if (desc := self.first_like[desc]) not in self._works:
            self._works[desc] = work_of(self.trace.descriptions[desc], self.hints)
        return self._works[desc]

    def floor(self, desc: int, cores: int | None) -> Floor:
        floors = self._floors[cores]
        if (desc := self.first_like[desc]) not in floors:
            floors[desc] = self._floor(desc, cores)
        return floors[desc]

    def _floor(self, desc: int, cores: int | None) -> Floor:
        op = self.trace.descriptions[desc]
        if op.kind != "device":
            return Floor(unknown="it does not run on the device")
        return floor_of(self.work(desc), op.fidelity, self.trace.chip.board, cores)

    def _estimate(self, desc: int, cores: int | None, available: int | None) -> float | None:
        op, floor = self.trace.descriptions[desc], self.floor(desc, available)
        return estimate_ns(op, self.work(desc), floor, self.trace.chip.board, cores or available)

    def with_rates(self, ops: pl.DataFrame, *, even_if_beaten: bool = False) -> pl.DataFrame:
        """`ops` with shapes, floors, rates and bounds: see `rated`."""
        # A cost depends on the description and the core count. Packed into one integer, they let
        # each row find its cost by binary search, with no join.
        cores = col("available_cores").clip(0, _CORES_LIMIT - 1).fill_null(0)
        like = pl.Series(self.first_like, dtype=pl.Int64).gather(ops["desc"])
        keys = ops.select(pl.lit(like) * _CORES_LIMIT + cores).to_series()
        distinct = keys.unique().sort()
        starts = range(0, len(distinct) or 1, _BATCH)
        table = pl.concat(self._table(distinct[at : at + _BATCH]) for at in starts).rechunk()
        costed = ops.hstack(table[distinct.search_sorted(keys)])
        costed = costed.with_columns(estimate_ns=self._estimates(ops))
        return rated(costed, self.trace, even_if_beaten=even_if_beaten)

    def _table(self, keys: pl.Series) -> pl.DataFrame:
        costs = [self._cost(*divmod(key, _CORES_LIMIT)) for key in keys.to_list()]
        return pl.DataFrame(costs, OpCost.__annotations__, orient="row")

    def _estimates(self, ops: pl.DataFrame) -> pl.Expr | pl.Series:
        """Only a plan has them: beside a measured time, one could be taken for it."""
        if self.trace.measured:
            return pl.lit(None, pl.Int64)
        times = [self.estimate(*op) for op in ops.select("desc", "cores", "available_cores").rows()]
        return pl.Series(times, dtype=pl.Float64).ceil().cast(pl.Int64)

    def _cost(self, desc: int, cores: int) -> OpCost:
        op, board = self.trace.descriptions[desc], self.trace.chip.board
        work, floor = self.work(desc), self.floor(desc, cores or None)
        return OpCost(
            shape=work.shape,
            family=op.family.value,
            memory=(op.inputs[0].memory or None) if op.inputs else None,
            fidelity=op.fidelity or None,
            flops=work.flops,
            useful_flops=work.useful_flops,
            dram_bytes=work.dram_bytes,
            core_peak=board.core_flop_per_ns(op.fidelity) if board else None,
            dram_cores=(board.dram_cores * work.cores_per_bank or None) if board else None,
            floor_ns=floor.ns,
            floor_limit=floor.limit,
            floor_modelled=None if floor.unknown else work.modelled,
            floor_unknown=floor.unknown,
        )


def rated(ops: pl.DataFrame, trace: Trace, *, even_if_beaten: bool = False) -> pl.DataFrame:
    """The rates of rows that have `kernel_ns` and the work done in that time.

    An op that beats its floor cannot have done that work, so it has no rates.
    """
    dram_peak = trace.chip.board.dram_gbps if trace.chip.board else None
    time = pl.when(col("kernel_ns") > 0, ~col("beats_floor") | even_if_beaten).then("kernel_ns")
    cores = pl.coalesce("dram_cores", pl.when(col("cores") > 0).then("cores"))
    available = pl.when(col("available_cores") > 0).then("available_cores")
    percent_per_flop = 100 / time / col("core_peak")  # of one core's peak
    # An op with no FLOPs is not bound by them. Where a peak is unknown, so is the bound.
    flop_bound = col("flops").is_not_null() & (col("flops_percent") >= BOUND_PERCENT)
    dram_bound = col("dram_percent") >= BOUND_PERCENT
    bound = (
        pl.when(flop_bound & dram_bound).then(pl.lit("BOTH"))
        .when(flop_bound).then(pl.lit("FLOP"))
        .when(dram_bound).then(pl.lit("DRAM"))
        .when(col("floor_percent") >= BOUND_PERCENT).then("floor_limit")
        .when(~flop_bound & ~dram_bound).then(pl.lit("SLOW"))
    )  # fmt: skip
    return (
        ops.lazy()
        .with_columns(beats_floor=BEATS_FLOOR.fill_null(False))
        .with_columns(
            compute_cores=cores,
            floor_percent=100 * col("floor_ns") / time,
            tflops=col("flops") / time / 1000,
            flops_percent=col("flops") * percent_per_flop / cores,
            useful_flops_percent=col("useful_flops") * percent_per_flop / cores,
            chip_flops_percent=col("flops") * percent_per_flop / available,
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
