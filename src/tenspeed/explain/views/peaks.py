"""Peak memory in words, for the terminal and the page."""

from tenspeed.explain.peaks import MemoryPeak
from tenspeed.explain.report import Report
from tenspeed.explain.views.sources import source_column
from tenspeed.output.terminal import WIDTH, Column, headline, paragraph, table
from tenspeed.units import UNKNOWN, count, percent, size

_BESIDE_NAMES = 14  # characters of a row: the indent, the size and the gutters
_PER = {"L1": "a core's", "DRAM": "a chip's"}


def peak_lines(report: Report, top: int) -> list[str]:
    lines = []
    for peak in report.peaks.values():
        lines += headline(
            f"Peak {peak.memory} {size(peak.bytes)}{share_of(peak)}, at ID {peak.op_id}"
        )
        if rows := holders(report, peak, top):
            sizes, tensors, sources = zip(*rows, strict=True)
            room = WIDTH - _BESIDE_NAMES - max(map(len, tensors))
            columns = [Column("", sizes), Column("", tensors, True), source_column(sources, room)]
            lines += [f"  {line}" for line in table(*columns, width=WIDTH - 2)[1:]]
        lines += paragraph(higher_elsewhere(peak), "  ")
    return lines


def share_of(peak: MemoryPeak) -> str:
    """Such as " (25.0% of a core's 1.5 MB)"."""
    if not peak.capacity_bytes:
        return ""
    share = percent(100 * peak.bytes / peak.capacity_bytes)
    return f" ({share} of {_PER[peak.memory]} {size(peak.capacity_bytes)})"


def higher_elsewhere(peak: MemoryPeak) -> str:
    if size(peak.plan_bytes) == size(peak.bytes):
        return ""
    return f"Elsewhere in the plan it reaches {size(peak.plan_bytes)}."


def holders(report: Report, peak: MemoryPeak, top: int) -> list[tuple[str, str, str]]:
    """The size, name and source of its largest parts, and then of the rest as one."""
    labels = report.trace.place_labels
    parts = [
        (
            one.bytes,
            (one.tensor or "shape unknown") + (f", {one.count:,} of them" if one.count > 1 else ""),
            UNKNOWN if one.place is None else labels[one.place],
        )
        for one in peak.tensors[:top]
    ]
    if peak.own_bytes:
        source = report.in_scope.filter(id=peak.op_id)["source"].item()
        parts.append((peak.own_bytes, "the op's own buffers", source or UNKNOWN))
        parts.sort(key=lambda part: -part[0])
    if rest := peak.tensors[top:]:
        others = count(sum(one.count for one in rest), "other tensor")
        parts.append((sum(one.bytes for one in rest), others, ""))
    return [(size(nbytes), what, source) for nbytes, what, source in parts]
