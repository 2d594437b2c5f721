"""Findings in the terminal."""

from collections.abc import Sequence

from tenspeed.analysis.findings.model import Finding
from tenspeed.render.terminal import WIDTH, cut, heading, paragraph, safe
from tenspeed.units import duration

_INDENT = " " * 14
_TITLES_ONLY = 2  # after those shown in full


def finding_lines(findings: Sequence[Finding], in_full: int, title: str) -> list[str]:
    if not findings:
        return []
    lines = [heading(title)]
    for number, finding in enumerate(findings[: in_full + _TITLES_ONLY], 1):
        lead = f"{number:>2}. {duration(finding.saving_ns):>8}  "
        flag = " [changes numerics]" * finding.changes_numerics
        lines.append(lead + cut(safe(finding.title), WIDTH - len(lead + flag)) + flag)
        if number <= in_full:
            lines += paragraph(f"{finding.evidence} {finding.change}", _INDENT, hang="")
    if rest := findings[in_full + _TITLES_ONLY :]:
        saving = duration(sum(finding.saving_ns for finding in rest))
        lines.append(f"and {len(rest):,} more, that save {saving}; --top N shows them in full")
    return lines
