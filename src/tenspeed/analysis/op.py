"""All that is known of one op."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from polars import col

from tenspeed.analysis.rates import BOUND_PERCENT, with_rates
from tenspeed.cost.work import Work
from tenspeed.errors import TenspeedError
from tenspeed.trace.description import Description
from tenspeed.trace.details import Details, details_of
from tenspeed.trace.model import Trace
from tenspeed.trace.regions import innermost
from tenspeed.units import percent

_NEIGHBOURS = 3  # on each side


@dataclass(frozen=True, eq=False)
class OpView:
    trace: Trace
    op: dict[str, Any]  # its row of `Trace.ops`, with rates and region
    pass_number: int | None
    description: Description
    work: Work
    arithmetic: list[str]
    chips: list[tuple[dict[str, Any], Details]]  # each chip's row
    neighbours: pl.DataFrame  # the op itself among them
    repeats: pl.Series  # the kernel times of every call like it in the file


def view_op(trace: Trace, row_id: int, active_experts: int | None = None) -> OpView:
    """The op that the row with this id is part of; any chip's row will do."""
    found = trace.rows.filter(id=row_id)
    if found.is_empty() or found["kind"].item() == "signpost":
        what = "a signpost" if len(found) else "not an op that ran"
        raise TenspeedError(
            f"{trace.sources[0]}: row {row_id} is {what}. `tenspeed report --all --ops` lists "
            "the ids."
        )
    position = found["position"].item()
    around = trace.ops[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS + 1]
    around, works = with_rates(trace, around, active_experts)
    around = around.with_columns(innermost(trace.regions, around["position"]))
    op = around.row(by_predicate=col("position") == position, named=True)
    rows = trace.rows.filter(position=position).sort("chip").to_dicts()
    numbers = (n for n, one in enumerate(trace.passes, 1) if one.start <= position < one.stop)
    work = works[op["desc"]]
    return OpView(
        trace=trace,
        op=op,
        pass_number=next(numbers, None),
        description=trace.descriptions[op["desc"]],
        work=work,
        arithmetic=[*work.steps, *_rate_steps(trace, op)],
        chips=[(row, details_of(trace, row["id"])) for row in rows],
        neighbours=around,
        repeats=trace.ops.filter(signature=op["signature"])["kernel_ns"].drop_nulls(),
    )


def _rate_steps(trace: Trace, op: dict[str, Any]) -> list[str]:
    board, time = trace.chip.board, op["kernel_ns"]
    if op["flops"] is None:
        return []
    if not time:
        return ["Rates are unknown: the op has no valid time."]
    steps = [f"FLOP rate = {op['flops']:,.0f} / {time:,} ns = {op['tflops']:.3g} TFLOP/s"]
    if board is None:
        return [*steps, trace.chip.note]
    if op["flops_percent"] is None:
        steps.append("The peak is unknown: it needs the op's math fidelity and core count.")
    else:
        cores = f"{op['compute_cores']} {'DRAM-side cores' if op['dram_cores'] else 'used'}"
        steps.append(
            f"peak per core = {op['core_peak'] / 1000:.4g} TFLOP/s ({op['fidelity']} at "
            f"{board.ghz:g} GHz): {percent(op['flops_percent'])} of the {cores}, "
            f"{percent(op['chip_flops_percent'])} of the chip's {op['available_cores']}"
        )
        if op["useful_flops"] not in (None, op["flops"]):
            steps.append(f"useful work = {percent(op['useful_flops_percent'])} of the {cores}")
    if op["dram_bytes"]:
        steps.append(
            f"DRAM rate = {op['dram_bytes']:,.0f} / {time:,} ns = {op['dram_gbps']:.3g} GB/s: "
            f"{percent(op['dram_percent'])} of {board.dram_gbps:g} GB/s ({board.name})"
        )
    if op["bound"]:
        steps.append(f"bound = {op['bound']}: a peak binds from {BOUND_PERCENT}% of it")
    return steps
