"""The most L1 and DRAM in use while some ops run, and the tensors that make it up."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import polars as pl

from tenspeed.explain.calls import l1_in_use
from tenspeed.hardware import BOARDS
from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Plan, PlanStep


@dataclass(frozen=True)
class HeldTensors:
    """Tensors of one shape and type that one line made, such as a weight of every layer."""

    tensor: str | None  # such as "32x4096 BFLOAT16"; None if no op or transfer showed it
    count: int
    bytes: int  # of them all
    place: int | None


@dataclass(frozen=True)
class MemoryPeak:
    """L1 is counted on the fullest core, and DRAM on one chip."""

    memory: str  # L1 or DRAM
    bytes: int
    capacity_bytes: int | None
    op_id: int  # the first op that runs at the peak
    own_bytes: int  # of that op's own buffers
    tensors: list[HeldTensors]  # the largest first
    plan_bytes: int  # the peak of the whole plan, whatever is in scope


def peaks_of(ops: pl.DataFrame, trace: Trace) -> dict[str, MemoryPeak]:
    """Under "L1" and "DRAM". Empty if no plan knows any of these ops."""
    plan = trace.plan
    if plan is None or not ops["step"].count():
        return {}
    steps = [(row_id, plan.steps[n]) for row_id, n in ops.select("id", "step").drop_nulls().rows()]
    board = trace.chip.board if not trace.measured else BOARDS.get(plan.board)

    def peak(memory: str, used: Callable[[PlanStep], int], capacity: int | None) -> MemoryPeak:
        op_id, step = max(steps, key=lambda pair: used(pair[1]))
        own = used(step) - step.l1_bytes if memory == "L1" else 0
        held, most = _held(trace, plan, step, memory), max(map(used, plan.steps))
        return MemoryPeak(memory, used(step), capacity, op_id, own, held, most)

    return {
        "L1": peak("L1", partial(l1_in_use, plan), board.l1_bytes if board else None),
        "DRAM": peak("DRAM", attrgetter("dram_bytes"), board.dram_bytes if board else None),
    }


def _held(trace: Trace, plan: Plan, step: PlanStep, memory: str) -> list[HeldTensors]:
    alike = defaultdict(list)
    for buffer in plan.alive(step.clock, memory, step.mesh or 0):
        label = None if buffer.place is None else trace.place_labels[buffer.place]
        alike[label, buffer.tensor].append(buffer)
    held = [
        HeldTensors(tensor or None, len(buffers), sum(b.taken for b in buffers), buffers[0].place)
        for (_, tensor), buffers in alike.items()
    ]
    return sorted(held, key=lambda one: -one.bytes)
