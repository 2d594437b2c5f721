"""Findings in the terminal."""

from collections.abc import Callable, Sequence

from tenspeed.explain.findings.finding import COMPILATION, CodeEdit, Finding
from tenspeed.output.terminal import heading, paragraph, safe
from tenspeed.units import count, duration

_INDENT = " " * 15
_LONGEST_EDIT = 2  # lines, on the first screen


def to_fix(findings: Sequence[Finding]) -> list[Finding]:
    """All but compilation, which nobody can fix."""
    return [finding for finding in findings if finding.rule != COMPILATION]


def about_compilation(finding: Finding) -> str:
    return (
        f"Compilation takes {duration(finding.saving_ns)} before "
        f"{count(len(finding.op_ids), 'first call')}, on the first run only."
    )


def finding_lines(
    findings: Sequence[Finding],
    in_full: int,
    title: str,
    form: Callable[[float], str] = duration,
    *,
    all_code: bool = False,
) -> list[str]:
    """Those that save no kernel time, but memory, say, follow under a title of their own."""
    saving = [finding for finding in findings if finding.saving_ns]
    lines = [heading(title), *_ranked(saving, in_full, form, all_code)] if saving else []
    if others := findings[len(saving) :]:
        lines.append(heading("Also, in memory and on the host"))
    for finding in others:
        lines += paragraph(f"{finding.number:>2}. {finding.message}", hang=" " * 4)
    return lines


def _ranked(
    findings: Sequence[Finding], in_full: int, form: Callable[[float], str], all_code: bool
) -> list[str]:
    """Compilation keeps its place, so that no number is skipped. It is not one of the `in_full`."""
    rest = to_fix(findings)[in_full:]
    lines = []
    for finding in findings[: findings.index(rest[0])] if rest else findings:
        if finding.rule == COMPILATION:
            lines.append(f"{finding.number:>2}.".ljust(len(_INDENT)) + about_compilation(finding))
            continue
        first, *more = paragraph(finding.title, _INDENT, hang="")
        lines += [f"{finding.number:>2}. {form(finding.saving_ns):>9}  {first.lstrip()}", *more]
        lines += paragraph(finding.explanation, _INDENT, hang="")
        if finding.edit:
            lines += _code(finding.edit) if all_code else _changed(finding.edit)
    if rest:
        saving = form(sum(finding.saving_ns for finding in rest))
        lines.append(f"and {len(rest):,} more, for {saving}; --top N shows N")
        later = findings[findings.index(rest[0]) :]
        lines += [about_compilation(one) for one in later if one.rule == COMPILATION]
    return lines


def _changed(edit: CodeEdit) -> list[str]:
    lines = paragraph(f"> ID {edit.op_id}: {edit.changed}", _INDENT)
    if len(lines) > _LONGEST_EDIT or "\n" in edit.changed:
        return paragraph(f"> `tenspeed op TRACE {edit.op_id}` has the code to paste.", _INDENT)
    return lines


def _code(edit: CodeEdit) -> list[str]:
    """At the margin, since it is 100 columns wide, and so that it can be pasted."""
    code = f"# ID {edit.op_id} now:\n{edit.before}\n# Change it to:\n{edit.after}"
    return ["", *map(safe, code.splitlines()), ""]
