"""A plan, reduced to its `Outline`."""

import polars as pl

from tenspeed.compare.sample import Sample
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import OpRun, Outline, OutlineOp, Peak
from tenspeed.formats.targets import Method
from tenspeed.ops.description import CELL_END
from tenspeed.trace.layers import Stack, find_layers
from tenspeed.trace.plan import Failure, Plan, PlanStep
from tenspeed.trace.scope import whole

_FRAMES = 3  # whose text is kept: enough to tell apart the uses of a wrapper inside a wrapper


def plan_of(sample: Sample) -> Plan:
    assert sample.planned
    assert sample.planned.plan
    return sample.planned.plan


def unfinished(failure: Failure) -> str:
    return f"the plan is unfinished: {' '.join(failure.message.split())[:300].rstrip('.')}"


def refuse_unfinished(sample: Sample) -> None:
    if failure := plan_of(sample).failure:
        where = f" at {failure.frame.label}" if failure.frame else ""
        raise TenspeedError(
            f"{sample.source}: {unfinished(failure)}. It stops{where or ' early'}, so it lacks "
            "ops. Fix that, and plan again."
        )


def outline_of(sample: Sample, method: Method) -> tuple[Outline, list[list[int]]]:
    """Also returns the ids of the ops in each of its runs."""
    trace, plan = sample.planned, plan_of(sample)
    assert trace
    numbers: dict[OutlineOp, int] = {}
    known: dict[tuple[int, int | None], int] = {}

    def number(program: int, place: int | None) -> int:
        if (program, place) not in known:
            op, cores = plan.programs[program].description, plan.programs[program].cores
            frames = () if place is None else plan.places[place].frames[:_FRAMES]
            inputs, outputs = (c.replace(CELL_END, ",") for c in (op.input_cells, op.output_cells))
            code, source = tuple(frame.text for frame in frames), sample.source_of(place)
            one = OutlineOp(
                op.name, source, code, inputs, outputs, op.fidelity, cores, op.attribute_text
            )
            known[program, place] = numbers.setdefault(one, len(numbers))
        return known[program, place]

    def peak_of(memory: str, used: list[int], steps: list[PlanStep], order: list[int]) -> Peak:
        at = used.index(max(used))
        peak = Peak(used[at], order[at], {}, {})
        for buffer in plan.alive(steps[at].clock, memory, steps[at].mesh or 0):
            peak.tensors[buffer.tensor] = peak.tensors.get(buffer.tensor, 0) + buffer.taken
            lines, source = (
                peak.made_at.setdefault(buffer.tensor, []),
                sample.source_of(buffer.place),
            )
            if source and source.label not in lines:
                lines.append(source.label)
        return peak

    def run_of(taken: str, ops: pl.DataFrame, stack: Stack) -> OpRun:
        steps = [plan.steps[step] for step in ops["step"].to_list()]
        order = [number(step.program, step.place) for step in steps]
        l1 = [step.l1_bytes + (plan.programs[step.program].own_l1_bytes or 0) for step in steps]
        dram = [step.dram_bytes for step in steps]
        peaks = peak_of("L1", l1, steps, order), peak_of("DRAM", dram, steps, order)
        return OpRun(taken, order, [*stack.edges], [*stack.kinds], *peaks)

    parts = [(sample.taken, sample.ops, sample.stack)]
    region = sample.region or whole(trace)
    everything = trace.ops[region.start : region.stop].filter(kind="device")
    if len(everything) > len(sample.ops):
        parts.append((region.text, everything, find_layers(everything)))
    runs = [run_of(*part) for part in parts]
    signposts = method.start_signpost, method.end_signpost
    outline = Outline(plan.board, plan.ttnn, *signposts, sample.passes, [*numbers], runs)
    return outline, [ops["id"].to_list() for _, ops, _ in parts]
