"""Findings in the terminal."""

from collections.abc import Sequence

from tenspeed.analysis.findings.model import Finding
from tenspeed.render.terminal import heading, paragraph
from tenspeed.units import duration

_INDENT = " " * 15
_TITLES_ONLY = 2  # after those shown in full


def finding_lines(findings: Sequence[Finding], in_full: int, title: str) -> list[str]:
    if not findings:
        return []
    lines = [heading(title)]
    for number, finding in enumerate(findings[: in_full + _TITLES_ONLY], 1):
        lead = f"{number:>2}. {duration(finding.saving_ns):>9}  "
        flag = ", which changes numerics" * (finding.changes_numerics and number > in_full)
        first, *more = paragraph(finding.title + flag, _INDENT, "")
        lines += [lead + first[len(_INDENT) :], *more]
        if number <= in_full:
            lines += paragraph(finding.message[len(finding.title) + 2 :], _INDENT, hang="")
    if rest := findings[in_full + _TITLES_ONLY :]:
        saving = duration(sum(finding.saving_ns for finding in rest))
        lines.append(f"and {len(rest):,} more, that save {saving}; --top N shows them in full")
    return lines
