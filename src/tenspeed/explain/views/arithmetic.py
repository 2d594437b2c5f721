"""How an op's floor and rates were reached, in words."""

from typing import Any

from tenspeed.cost.floor import Floor, l1_bytes
from tenspeed.cost.rates import BOUND_PERCENT
from tenspeed.cost.work import Work
from tenspeed.explain.op import OpView
from tenspeed.hardware import L1_BYTES_PER_CYCLE, Board
from tenspeed.units import duration, percent


def arithmetic(view: OpView) -> list[str]:
    if view.op["kind"] != "device":
        return []
    steps = floor_steps(view.op, view.work, view.floor, view.trace.chip.board)
    return steps + _rates(view.op) if view.trace.measured else steps


def floor_steps(op: dict[str, Any], work: Work, floor: Floor, board: Board | None) -> list[str]:
    """The steps that all calls of an op share, since no measured time is in them."""
    return [*work.steps, *_bytes(work), *_floor(op, work, floor, board)]


def _bytes(work: Work) -> list[str]:
    if not work.dram_bytes:
        return []
    terms = []
    for part in (*work.reads, *work.writes):
        if part.tensor.in_dram:
            terms.append(f"{part.bytes:,.0f}")
            if part.share < 1:
                terms[-1] += f" ({percent(100 * part.share)} of {part.tensor.size_text})"
            elif part.share > 1:
                terms[-1] += f" ({part.share:g} times {part.tensor.size_text})"
    total = f" = {work.dram_bytes:,.0f}" if len(terms) > 1 else ""
    return [f"DRAM bytes = {' + '.join(terms)}{total}"]


def _floor(op: dict[str, Any], work: Work, floor: Floor, board: Board | None) -> list[str]:
    if board is None or floor.ns is None:
        return [f"The floor is unknown: {floor.unknown}."]
    cores = f"{op['available_cores']} cores"
    sums = {
        "FLOP": f"{work.least_flops or work.flops or 0:,.0f} / ({cores} x "
        f"{(op['core_peak'] or 0) / 1000:.4g} TFLOP/s at {op['fidelity']})",
        "vector": f"{work.vector_cycles:,.0f} / ({cores} x {board.ghz:g} GHz)",
        "DRAM": f"{work.dram_bytes:,.0f} / {board.dram_gbps:g} GB/s ({board.name})",
        "L1": f"{l1_bytes(work):,.0f} / ({L1_BYTES_PER_CYCLE} bytes x {cores} x {board.ghz:g} GHz)",
        "Ethernet": f"{work.link_bytes:,.0f} / {board.link_gbps:g} GB/s",
    }
    steps = [f"{name} time = {sums[name]} = {duration(ns)}" for name, ns in floor.times_ns.items()]
    steps.append(f"floor = the longest of these = {duration(floor.ns)} ({floor.limit})")
    if not work.modelled:
        steps.append("This op has no full model, so its true floor may be much higher.")
    return steps


def _rates(op: dict[str, Any]) -> list[str]:
    if not op["kernel_ns"]:
        return ["Rates are unknown: the op has no valid time."]
    if op["beats_floor"]:
        return [f"It took {duration(op['kernel_ns'])}, so this floor is wrong. Rates are unknown."]
    steps = []
    if op["flops_percent"] is not None:
        cores = f"{op['compute_cores']} {'DRAM-side cores' if op['dram_cores'] else 'cores used'}"
        steps.append(
            f"FLOP rate = {op['tflops']:.3g} TFLOP/s: {percent(op['flops_percent'])} of the "
            f"{cores}, {percent(op['chip_flops_percent'])} of the chip"
        )
        if op["useful_flops"] not in (None, op["flops"]):
            steps.append(f"useful work = {percent(op['useful_flops_percent'])} of the {cores}")
    if op["dram_percent"]:
        steps.append(
            f"DRAM rate = {op['dram_gbps']:.3g} GB/s: {percent(op['dram_percent'])} of peak"
        )
    if op["bound"]:
        steps.append(f"bound = {op['bound']}: a peak binds from {BOUND_PERCENT}% of it")
    return steps
