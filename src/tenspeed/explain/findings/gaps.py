"""Time between kernels. Each gap is split among these three, so none is counted twice."""

import polars as pl
from polars import col

from tenspeed.explain.findings.finding import COMPILATION, Finding
from tenspeed.ops.names import HOST_BOOKKEEPING
from tenspeed.trace.model import Trace
from tenspeed.units import count, duration, listing

_TRACING = "tracing"
WAITS = (COMPILATION, _TRACING)  # rules about the gap before each of their ops
_REPLAYED_GAP_NS = 1000  # gaps in a real replay are 0.6 to 1.6 µs
_SHORTEST_DISPATCH_NS = 2000  # a shorter gap is as good as a replay's
_LONGEST_DISPATCH_NS = 10_000_000  # after this long, the host was not dispatching but elsewhere


def findings(
    trace: Trace, ops: pl.DataFrame, steady: pl.DataFrame, host_ops: pl.DataFrame
) -> list[Finding]:
    """`steady` is `ops` without set-up."""
    # Host ops before the first device op or after the last set up and read out.
    first, last = steady["position"][0], steady["position"][-1]
    hosts = host_ops.filter(col("position").is_between(first, last))
    ops = ops.select(
        "id", "position", "chip", "chips", "replay", "gap_ns", "compile_ns", "host_before_ns"
    ).drop_nulls("gap_ns")
    if ops.is_empty():
        return []
    later = ops.filter(col("position") > first)
    found = (_compilation(ops), _host_ops(later, hosts), _tracing(trace, later))
    return [finding for finding in found if finding]


def _wall_time(ops: pl.DataFrame, ns: pl.Expr) -> int:
    """Before mesh dispatch each chip has its own ops, and the chips wait at the same time."""
    if ops["chips"].max() == 1:
        return int(ops.group_by("chip").agg(ns=ns.sum()).select(col("ns").max()).item() or 0)
    return int(ops.select(ns.sum()).item())


def _compilation(ops: pl.DataFrame) -> Finding | None:
    waits = ops.drop_nulls("compile_ns")
    if waits.is_empty():
        return None
    longest = waits.select(col("compile_ns").max()).item()
    return Finding(
        rule=COMPILATION,
        title=f"Compilation before first calls ({count(len(waits), 'op')})",
        evidence=f"They wait up to {duration(longest)} each, on the first run only.",
        change="Run the model once before the pass that you measure, with the same shapes.",
        op_ids=tuple(waits["id"].to_list()),
        saving_ns=_wall_time(waits, col("compile_ns")),
        changes_numerics=False,
    )


def _host_ops(ops: pl.DataFrame, hosts: pl.DataFrame) -> Finding | None:
    waits = ops.filter(col("host_before_ns") > 0)
    hosts = hosts.filter(~col("name").str.contains(HOST_BOOKKEEPING))
    if waits.is_empty() or hosts.is_empty():
        return None
    kinds = (
        hosts.group_by("name").agg(col("host_ns").sum()).sort("host_ns", "name", descending=True)
    )
    idle = _wall_time(waits, pl.min_horizontal("host_before_ns", "gap_ns"))
    saving = min(idle, int(kinds["host_ns"].sum()))
    return Finding(
        rule="host_fallback",
        title=f"Ops on the host: {listing(kinds['name'].to_list(), 3)} ({count(len(hosts), 'op')})",
        evidence=f"The chip is idle for {duration(saving)} while they run.",
        change="Use the ttnn op instead of the torch one, so that the tensor stays on the device.",
        op_ids=tuple(hosts["id"].to_list()),
        saving_ns=saving,
        changes_numerics=False,
    )


def _tracing(trace: Trace, ops: pl.DataFrame) -> Finding | None:
    if len(trace.passes) > 1:
        starts = pl.Series([one.start for one in trace.passes], dtype=ops["position"].dtype)
        warm = pl.Series([False, *(one.kind == "warm" for one in trace.passes)])
        # The gap that opens a pass is the host's turn, which a replay has too.
        ops = ops.filter(
            warm.gather(starts.search_sorted(ops["position"], side="right")),
            ~col("position").is_in(starts.implode()),
        )
    waits = ops.filter(
        col("gap_ns").is_between(_SHORTEST_DISPATCH_NS, _LONGEST_DISPATCH_NS),
        col("replay").is_null() & col("compile_ns").is_null() & (col("host_before_ns") == 0),
    )
    # Where more goes to compiling than to dispatch, nothing here is warm.
    if waits.is_empty() or int(ops["compile_ns"].sum()) > int(waits["gap_ns"].sum()):
        return None
    return Finding(
        rule=_TRACING,
        title=f"The chip waits for the host to dispatch ({count(len(waits), 'op')})",
        evidence=f"Their gaps average {duration(waits.select(col('gap_ns').mean()).item())}; "
        f"a replay's are about {duration(_REPLAYED_GAP_NS)}.",
        change="Capture the pass (ttnn.begin_trace_capture) and replay it (ttnn.execute_trace).",
        op_ids=tuple(waits["id"].to_list()),
        saving_ns=_wall_time(waits, col("gap_ns") - _REPLAYED_GAP_NS),
        changes_numerics=False,
    )
