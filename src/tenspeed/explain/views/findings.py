"""Findings in the terminal."""

from collections.abc import Callable, Sequence

from tenspeed.explain.findings.finding import COMPILATION, Finding
from tenspeed.output.terminal import heading, paragraph
from tenspeed.units import count, duration

_INDENT = " " * 15


def to_fix(findings: Sequence[Finding]) -> list[Finding]:
    """All but compilation, which nobody can fix."""
    return [finding for finding in findings if finding.rule != COMPILATION]


def compilation_lines(findings: Sequence[Finding]) -> list[str]:
    return [
        f"Compilation takes {duration(finding.saving_ns)} before "
        f"{count(len(finding.op_ids), 'first call')}, on the first run only."
        for finding in findings
        if finding.rule == COMPILATION
    ]


def finding_lines(
    findings: Sequence[Finding], in_full: int, title: str, form: Callable[[float], str] = duration
) -> list[str]:
    """Those that save no kernel time, but memory, say, follow under a title of their own."""
    saving = [finding for finding in findings if finding.saving_ns]
    lines = [heading(title), *_ranked(saving, in_full, form)] if saving else []
    if others := findings[len(saving) :]:
        lines.append(heading("Also, in memory and on the host"))
    for finding in others:
        lines += paragraph(finding.message, " " * 4)
    return lines


def _ranked(findings: Sequence[Finding], in_full: int, form: Callable[[float], str]) -> list[str]:
    lines = []
    shown = findings[:in_full]
    for number, finding in enumerate(shown, 1):
        first, *more = paragraph(finding.title, _INDENT, hang="")
        lines += [f"{number:>2}. {form(finding.saving_ns):>9}  {first.lstrip()}", *more]
        lines += paragraph(finding.explanation, _INDENT, hang="")
    if rest := findings[len(shown) :]:
        saving = form(sum(finding.saving_ns for finding in rest))
        lines.append(f"and {len(rest):,} more, for {saving}; --top N shows N")
    return lines
