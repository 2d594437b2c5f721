"""What `tenspeed profile`, `plan` and `doctor` show."""

import re

from tenspeed.measure.machine import Need
from tenspeed.measure.planning import Planned
from tenspeed.measure.profile import Profile
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, safe, sections, table
from tenspeed.trace.plan import Buffer, Failure, Plan
from tenspeed.units import count, listing, size

_TENSORS = 8  # to list when memory runs out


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
    ops = count(len(plan.steps), "op")
    saved = f"Planned {ops} on a mock {plan.board}, with values of zero: {made.path}"
    return sections(paragraph(saved), failure_lines(made))


def failure_lines(made: Planned) -> list[str]:
    plan, failure = made.plan, made.plan.failure
    if failure is None:
        return []
    where = f"{failure.frame.label}: " if failure.frame else ""
    lines = headline(f"{where}{_reason(failure)}")
    lines += [safe(f"    {failure.frame.text}")] if failure.frame else []
    if largest := _largest_alive(plan, failure):
        lines += ["", *table(*_tensor_columns(plan, largest))]
    return [*lines, *paragraph(f"What the workload printed is in {made.log}")]


def _reason(failure: Failure) -> str:
    """ttnn's words, without the place in its own source."""
    if failure.kind in ("crash", "timeout"):
        return failure.message + (", in or after this call." if failure.frame else ".")
    if failure.kind != "refusal":
        return failure.message
    check, _, reason = failure.message.partition("\ninfo:\n")
    reason = re.sub(r"TT_\w+ @ \S+:\d+:? ?", "", reason.strip() or check)
    return f"ttnn refused this call. {' '.join(reason.split())}"


def _largest_alive(plan: Plan, failure: Failure) -> list[Buffer]:
    """If memory ran out, in the kind of memory that did."""
    if not re.search("(?i)out of memory|clash with L1|beyond max L1", failure.message):
        return []
    memory = re.search(r"(DRAM|L1_SMALL) buffer", failure.message)
    return plan.alive(failure.clock, memory[1] if memory else "L1")[:_TENSORS]


def _tensor_columns(plan: Plan, buffers: list[Buffer]) -> list[Column]:
    places = ["" if b.place is None else plan.places[b.place].frame.label for b in buffers]
    in_dram = buffers[0].memory == "DRAM"
    return [
        Column(
            f"Largest tensors alive in {buffers[0].memory}", [b.tensor for b in buffers], left=True
        ),
        numbers("Size", [buffer.bytes for buffer in buffers], size),
        numbers("A core", [None if in_dram else buffer.bank_bytes for buffer in buffers], size),
        Column("Made at", places, left=True),
    ]


def plan_json(made: Planned, warnings: list[str]) -> bytes:
    failure, told = made.plan.failure, None
    if failure:
        frame = failure.frame
        alive = _largest_alive(made.plan, failure)
        tensors = "; ".join(
            f"{buffer.tensor} ({size(buffer.bytes)})"
            + (
                ""
                if buffer.place is None
                else f" from {made.plan.places[buffer.place].frame.label}"
            )
            for buffer in alive
        )
        message = _reason(failure) + (f" The largest tensors alive: {tensors}." if alive else "")
        told = {"message": message, "file": frame and frame.file, "line": frame and frame.line}
    return json_bytes(
        {"schema": SCHEMA, "plan": str(made.path), "failure": told, "warnings": warnings}
    )


def doctor_lines(needs: list[Need]) -> list[str]:
    lacking = [need.name for need in needs if not (need.found or need.optional)]
    title = f"Cannot profile: it lacks {listing(lacking, 9)}" if lacking else "Ready to profile"
    lines = []
    for need in needs:
        state = "ok" if need.found else "absent" if need.optional else "LACKING"
        first, *rest = paragraph(f"{need.name}: {need.found or need.fix}", " " * 9, hang="")
        lines += [f"{state:<9}{first.lstrip()}", *rest]
    return sections(headline(title), lines)


def doctor_json(needs: list[Need]) -> bytes:
    ready = all(need.found or need.optional for need in needs)
    return json_bytes({"schema": SCHEMA, "ready": ready, "needs": needs})
