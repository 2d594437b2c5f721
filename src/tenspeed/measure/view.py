"""What `tenspeed profile` and `tenspeed doctor` show."""

from tenspeed.measure.machine import Need
from tenspeed.measure.profile import Profile
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import headline, paragraph, safe, sections
from tenspeed.units import listing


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
