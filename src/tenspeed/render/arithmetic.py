"""How an op's floor and rates were reached, in words."""

from tenspeed.analysis.op import OpView
from tenspeed.analysis.rates import BOUND_PERCENT
from tenspeed.cost.floor import l1_bytes
from tenspeed.hardware import L1_BYTES_PER_CYCLE
from tenspeed.units import duration, percent


def arithmetic(view: OpView) -> list[str]:
    if view.op["kind"] != "device":
        return []
    return [*view.work.steps, *_bytes(view), *_floor(view), *_rates(view)]


def _bytes(view: OpView) -> list[str]:
    work = view.work
    if not work.dram_bytes:
        return []
    terms = [
        f"{part.bytes:,.0f}"
        + f" ({percent(100 * part.share)} of {part.tensor.size_text})" * (part.share < 1)
        for part in (*work.reads, *work.writes)
        if part.tensor.in_dram
    ]
    return [f"DRAM bytes = {' + '.join(terms)}" + f" = {work.dram_bytes:,.0f}" * (len(terms) > 1)]


def _floor(view: OpView) -> list[str]:
    op, work, floor, board = view.op, view.work, view.floor, view.trace.chip.board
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


def _rates(view: OpView) -> list[str]:
    op = view.op
    if not op["kernel_ns"]:
        return ["Rates are unknown: the op has no valid time."]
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
