"""What `tenspeed profile`, `plan` and `doctor` show."""

import re
import shlex

from tenspeed.measure.machine import Need
from tenspeed.measure.planning import Planned
from tenspeed.measure.profile import Profile
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, safe, sections, table
from tenspeed.trace.places import labels_of
from tenspeed.trace.plan import Buffer, Failure, Plan
from tenspeed.units import count, listing, size

_TENSORS = 8  # to list when memory runs out
_CALLERS = 3  # of a failure's line, which may be in a helper that the whole model uses


def profile_lines(result: Profile, report: list[str]) -> list[str]:
    """`report` is the lines of the last trace's report."""
    totals = []
    for path, total in zip(result.traces, result.kernel_ns, strict=True):
        # As ttperf prints them, for the scripts that look for these lines.
        totals += [safe(f"CSV Path: {path}"), f"DEVICE KERNEL DURATION [ns] total: {total:.2f} ns"]
    return sections(report, totals)


def profile_json(result: Profile) -> bytes:
    return json_bytes(
        {
            "schema": SCHEMA,
            "kernel_ns": result.kernel_ns,
            "traces": [*map(str, result.traces)],
            "failure": result.failure,
        }
    )


def plan_lines(made: Planned) -> list[str]:
    plan = made.plan
    lines = {plan.places[step.place].frame[:2] for step in plan.steps if step.place is not None}
    ops = f"{count(len(plan.steps), 'op')} from {count(len(lines), 'line')}"
    saved = safe(f"    tenspeed report {shlex.quote(str(made.path))}")
    if plan.failure is None:
        fit = "Up to where it stops, ttnn" if plan.failures else "ttnn"
        said = f"{fit} ran them all, and their tensors fit. Nothing was computed: values are zeros."
        return sections(
            [*headline(f"Planned {ops} on a mock {plan.board}"), *paragraph(said)],
            ["See its memory, and what to fix:", saved],
        )
    kept = [*paragraph(f"The plan has {ops}, on a mock {plan.board}:"), saved] if plan.steps else []
    log = safe(f"What the workload printed is in {made.log}")
    return sections(*_failure_sections(plan, plan.failure), kept, [log])


def _failure_sections(plan: Plan, failure: Failure) -> list[list[str]]:
    where = f"{failure.frame.label}: " if failure.frame else ""
    lines = headline(f"{where}{_reason(failure)}")
    lines += [safe(f"    {failure.frame.text}")] if failure.frame else []
    lines += [safe(f"    < {one.label}: {one.text}") for one in failure.frames[1 : 1 + _CALLERS]]
    largest = _largest_alive(plan, failure)
    return [lines, table(*_tensor_columns(plan, largest))] if largest else [lines]


def _reason(failure: Failure) -> str:
    if failure.kind in ("crash", "timeout"):
        return failure.message + (", in or after this call." if failure.frame else ".")
    if re.search(r"No module named '\w+'", failure.message):  # ttnn imports torch as it needs it
        return f"{failure.message.rstrip('.')}. Install it beside ttnn, or add it to PYTHONPATH."
    if failure.kind != "refusal":
        return failure.message
    too_few = re.search(r"(?i)system mesh|only \d+ devices|devices are available", failure.message)
    hint = " For more chips, give --arch n300, t3k or galaxy." if too_few else ""
    return f"ttnn refused this call. {failure.message.rstrip('.')}.{hint}"


def _largest_alive(plan: Plan, failure: Failure) -> list[Buffer]:
    """If memory ran out, in the kind of memory that did."""
    if not re.search("(?i)out of memory|(?:circular|dataflow) buffers.*\\bL1", failure.message):
        return []
    memory = re.search(r"(DRAM|L1_SMALL) buffer", failure.message)
    return plan.alive(failure.clock, memory[1] if memory else "L1")[:_TENSORS]


def _made_at(plan: Plan, buffers: list[Buffer]) -> list[str]:
    labels = labels_of(plan.places, {})
    return ["?" if buffer.place is None else labels[buffer.place] for buffer in buffers]


def _tensor_columns(plan: Plan, buffers: list[Buffer]) -> list[Column]:
    memory = buffers[0].memory
    return [
        Column(f"Largest alive in {memory}", [b.tensor or "?" for b in buffers], left=True),
        numbers("Size", [buffer.bytes for buffer in buffers], size),
        numbers("A core", [None if memory == "DRAM" else b.bank_bytes for b in buffers], size),
        Column("Made at", _made_at(plan, buffers), left=True),
    ]


def _whole_reason(plan: Plan, failure: Failure) -> str:
    """With the largest tensors and the callers, which the terminal shows apart."""
    largest = _largest_alive(plan, failure)
    tensors = "; ".join(
        f"{buffer.tensor or 'one'} of {size(buffer.bytes)} from {line}"
        for buffer, line in zip(largest, _made_at(plan, largest), strict=True)
    )
    message = _reason(failure) + (f" The largest tensors alive: {tensors}." if tensors else "")
    if callers := [one.label for one in failure.frames[1 : 1 + _CALLERS]]:
        return f"{message.rstrip('.')}. Called from {' < '.join(callers)}."
    return message


def failure_sentence(plan: Plan) -> str | None:
    """Such as `model.py:12: ttnn refused this call. ...`; None if the workload did not fail."""
    if not (failure := plan.failure):
        return None
    where = f"{failure.frame.label}: " if failure.frame else ""
    return where + _whole_reason(plan, failure)


def plan_json(made: Planned, warnings: list[str]) -> bytes:
    told = None
    if failure := made.plan.failure:
        message, frame = _whole_reason(made.plan, failure), failure.frame
        told = {"message": message, "file": frame and frame.file, "line": frame and frame.line}
    return json_bytes(
        {"schema": SCHEMA, "plan": str(made.path), "failure": told, "warnings": warnings}
    )


def doctor_lines(needs: list[Need], planning: Need) -> list[str]:
    lacking = [need.name for need in needs if not (need.found or need.optional)]
    title = f"Cannot profile: it lacks {listing(lacking, 9)}" if lacking else "Ready to profile"
    lines = []
    for need in needs:
        state = "ok" if need.found else "absent" if need.optional else "LACKING"
        first, *rest = paragraph(f"{need.name}: {need.found or need.fix}", " " * 9, hang="")
        lines += [f"{state:<9}{first.lstrip()}", *rest]
    plans = headline("Ready to plan, which needs no card" if planning.found else "Cannot plan")
    return sections(plans + paragraph(planning.found or planning.fix), headline(title), lines)


def doctor_json(needs: list[Need]) -> bytes:
    ready = all(need.found or need.optional for need in needs)
    return json_bytes({"schema": SCHEMA, "ready": ready, "needs": needs})
