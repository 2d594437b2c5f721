"""Elapsed time, and what filled it."""

from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.trace.holes import after_holes
from tenspeed.trace.model import Trace
from tenspeed.trace.scope import Scope
from tenspeed.units import numbered


@dataclass(frozen=True)
class Elapsed:
    """First kernel start to last kernel end, on the chip where that is longest."""

    chip: int
    total_ns: int
    busy_ns: int  # some kernel was running; overlap counts once
    host_ns: int  # idle while a host op ran

    @property
    def gaps_ns(self) -> int:
        return self.total_ns - self.busy_ns - self.host_ns


def elapsed_in(trace: Trace, scope: Scope) -> tuple[Elapsed | None, list[str]]:
    rows = trace.rows.select(
        "id", "position", "chip", "start_ns", "kernel_ns", "steps_back", "beside"
    ).filter(
        col("position").is_between(scope.start, scope.stop, closed="left"),
        col("kernel_ns").is_not_null(),
        col("chip").is_not_null(),
    )
    if rows.is_empty():
        return None, []
    if len(after_holes(trace.rows, rows.select(col("position").min()).item(), scope.stop)):
        return None, []  # `doubts` says why
    if rows["steps_back"].any():
        steps = rows.filter("steps_back", ~col("chip").is_first_distinct())["id"]
        if len(steps):
            return None, [
                f"Elapsed time is unknown: the chip's clock steps back at {numbered('row', steps)}"
                ". The chip was reset, runs were joined, or the rows were sorted. Kernel times "
                "hold; for elapsed time, choose a part with no such step."
            ]
    if rows["start_ns"].null_count():
        return None, [
            "Elapsed time is unknown: the file lacks cycle counts and op-to-op latencies. Give "
            "the CSV with all its columns."
        ]

    end = col("start_ns") + col("kernel_ns")
    spans = rows.group_by("chip").agg(span=end.max() - col("start_ns").min())
    chip, total = spans.sort("span", "chip", descending=[True, False]).row(0)
    # The prefetcher marks the ends, but keeps no worker busy.
    lane = rows.filter(chip=chip)
    if lane["beside"].any():
        edge = lane.filter("beside").with_columns(start_ns=end)
        lane = pl.concat([lane, edge]).with_columns(col("kernel_ns") * ~col("beside"))
    lane = lane.sort("start_ns")
    host_so_far = trace.ops.select(
        pl.when(col("kind") == "host").then("host_ns").fill_null(0).clip(0).cum_sum()
    ).to_series()
    # Before each kernel, the chip is idle from the latest end so far. Host ops since the last
    # kernel account for that wait up to their own time: 5 ms of them in a 2 ms wait count as 2 ms.
    idle = (col("start_ns") - end.cum_max().shift()).clip(0)
    host = pl.lit(host_so_far.gather(lane["position"])).diff().clip(0)
    idle_ns, host_ns = lane.select(idle.sum(), host=pl.min_horizontal(idle, host).sum()).row(0)
    return Elapsed(chip, total, total - idle_ns, host_ns), []
