"""The report on one screen, top down."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from tenspeed.explain import fields
from tenspeed.explain.fields import Form, Shown
from tenspeed.explain.groups import ordered
from tenspeed.explain.report import Report
from tenspeed.explain.views.counters import by_source
from tenspeed.explain.views.findings import compilation_lines, finding_lines, to_fix
from tenspeed.explain.views.gaps import gaps_note
from tenspeed.explain.views.variants import variants
from tenspeed.ops.names import short_name
from tenspeed.output.terminal import Column, bar, heading, more, numbers, paragraph, sections, table
from tenspeed.units import count, duration, listing, percent

_SCREEN_ROWS = 5  # of each table in the default view
_SCREEN_FINDINGS = 3  # explained in full
_NOTES = 2  # caveats under the table of distinct ops
_OVERLAP_SHARE = 0.05  # of kernel time; when busy time differs by more, a reader needs the reason
_FLATTERING_RATIO = 2  # a FLOP figure this many times the chip's, or the useful one, gets a caveat
_FORMS: dict[Form, Callable[[Any], str]] = {
    Form.TEXT: str,
    Form.NUMBER: "{:,}".format,
    Form.DURATION: duration,
    Form.PERCENT: percent,
}


def report_lines(
    report: Report,
    *,
    group_by: Sequence[str] = (),
    ops: bool = False,
    sort: str | None = None,
    top: int | None = None,
) -> list[str]:
    parts = [_chosen(report), _elapsed(report)]
    if report.selected.is_empty():
        return sections(*parts)
    if group_by:
        parts.append(_groups(report.sorted_groups(group_by, sort), top))
        parts[-1] += [] if "chip" in map(str.lower, group_by) else gaps_note(report)
    elif ops:
        parts += _breakdowns(report, sort, _SCREEN_ROWS)
    else:
        rows = _SCREEN_ROWS if top is None else top
        parts.append(_findings(report, top or _SCREEN_FINDINGS))
        parts += _breakdowns(report, sort, rows)
        parts.append(_distinct(report, ordered(report.distinct, sort), rows))
    if ops:
        parts.append(_ops(ordered(report.selected, sort), top))
    return sections(*parts)


def _scope(report: Report) -> str:
    """What was chosen, and how to choose another part."""
    trace, scope, totals = report.trace, report.scope, report.totals
    notes = [f"Scope: {scope.text}" + (", all cold start." if totals.cold else ".")]
    notes += filter(None, [scope.advice])
    if scope.pass_number:
        if scope.stray_ops:
            notes.append(f"In no pass, and left out: {count(scope.stray_ops, 'op')}.")
        notes.append(
            "If these repeats are layers, give --all."
            if scope.may_be_layer
            else "For others, give --pass N or --all."
        )
    elif scope.stop - scope.start < len(trace.ops) or trace.left_out:
        notes.append("--all takes everything.")
    elif len(trace.passes) > 1:
        notes.append(f"It holds {len(trace.passes):,} passes; --pass N takes one.")
    others = [region for region in trace.regions if region.opener != scope.opener]
    if others:
        times = Counter(region.name for region in others)
        names = [f"{name} (x{n})" if n > 1 else name for name, n in times.items()]
        pairs = [region for region in others if region.paired] or others
        example = pairs[-1]
        flags = f"--start-signpost {shlex.quote(example.opener.label)}"
        if example.closer:
            flags += f" --end-signpost {shlex.quote(example.closer.title)}"
        how = f" Use --group-by region, or one as in {flags}" if "--" not in scope.advice else ""
        notes.append(f"Regions: {listing(names, 8)}.{how}")
    return " ".join(notes)


def _chosen(report: Report) -> list[str]:
    trace, totals = report.trace, report.totals
    files = listing([Path(source).name for source in trace.sources], 2)
    if len(trace.sources) > 1:
        files += ", as the hosts of one run (`tenspeed diff` compares runs)"
    chips = count(trace.devices, f"{(trace.arch or 'unknown').capitalize()} chip")
    cores = f" of {trace.chip.cores} cores" if trace.chip.cores else ""
    if trace.submeshes > 1:
        cores += f", as {trace.submeshes} submeshes side by side, of which the slowest counts"
    lines = paragraph(_scope(report)) + paragraph(f"{files}: {chips}{cores}. {trace.chip.note}")
    if report.filters:
        time = int(report.selected["kernel_ns"].sum())
        share = 100 * time / totals.kernel_ns if totals.kernel_ns else None
        lines += paragraph(
            f"The tables hold only {' and '.join(report.filters)}: "
            f"{count(len(report.selected), 'op')}, {duration(time)}, "
            f"{percent(share)} of kernel time."
        )
    return lines


def _elapsed(report: Report) -> list[str]:
    totals, elapsed = report.totals, report.elapsed
    kernels = f"{count(totals.ops, 'op')} with {duration(totals.kernel_ns)} of kernel time"
    if elapsed is None:
        return [
            heading(f"Elapsed time unknown: {kernels}"),
            *_floor(report),
            *_host_ops(report, ""),
        ]
    where = f" on chip {elapsed.chip}, the longest" if report.trace.devices > 1 else ""
    lines = [heading(f"Elapsed {duration(elapsed.total_ns)}{where}: {kernels}")]
    parts = {"kernels": elapsed.busy_ns, "gaps": elapsed.gaps_ns}
    if totals.host_ops:
        parts["host ops"] = elapsed.host_ns
    for name, time in parts.items():
        share = 100 * time / elapsed.total_ns if elapsed.total_ns else None
        lines.append(f"  {name:<8} {duration(time):>9} {percent(share):>8}  {bar(share)}".rstrip())
    if abs(totals.kernel_ns - elapsed.busy_ns) > _OVERLAP_SHARE * totals.kernel_ns:
        why = "overlap counts once" if report.trace.devices == 1 else "of that chip alone"
        lines[1] += f" ({why})"
    return lines + _host_ops(report, "  ") + _floor(report)


def _floor(report: Report) -> list[str]:
    totals = report.totals
    if totals.floor_ns is None:
        return []
    share = percent(100 * totals.floor_ns / totals.floored_ns)
    of = "the kernel time"
    if report.floor_is_partial:
        of = f"the {duration(totals.floored_ns)} of kernel time that has one"
    lines = [f"The hardware's floor is {duration(totals.floor_ns)}: {share} of {of}."]
    for source, counters in by_source(report.counters).items():
        # The means say most; every column is in the JSON, and in `tenspeed op`.
        means = [title for title in counters if not re.search("(?i) (min|max|median) ", title)]
        figures = [f"{title} {counters[title]:.3g}" for title in means or counters]
        lines += paragraph(f"{source}, by time: {listing(figures, 4)}.")
    return lines


def _findings(report: Report, in_full: int) -> list[str]:
    title = "What to fix first, by the time that it would save"
    lines = finding_lines(to_fix(report.findings), in_full, title)
    return sections(
        lines or ["No finding would save 1% or more."], compilation_lines(report.findings)
    )


def _host_ops(report: Report, indent: str) -> list[str]:
    if report.host_ops.is_empty():
        return []
    kinds = report.host_ops.group_by("name").agg(col("host_ns").sum(), pl.len())
    name, time, calls = kinds.sort("host_ns", "name", descending=True).row(0)
    text = (
        f"{count(len(report.host_ops), 'host op')} took {duration(kinds['host_ns'].sum())} in all; "
        f"the costliest is {name} ({count(calls, 'call')}, {duration(time)})."
    )
    return paragraph(text, indent, hang="")


def _breakdowns(report: Report, sort: str | None, top: int) -> list[list[str]]:
    by_op = report.sorted_groups(["op"], sort)
    return [_groups(report.group("category"), None) + gaps_note(report), _groups(by_op, top)]


def _groups(groups: pl.DataFrame, top: int | None) -> list[str]:
    shown, rest = groups[:top], groups[top or len(groups) :]
    titles = {field.name: field.title for field in fields.keys().values()}
    keys = groups.columns[: groups.columns.index("kernel_ns")]  # the figures follow the keys
    lines = table(
        *(
            Column(titles[key], shown[key].cast(pl.String).fill_null("(none)").to_list(), left=True)
            for key in keys
        ),
        *_figures(shown, Shown.GROUP_TABLE),
        Column("", [bar(share).ljust(len(bar(100))) for share in shown["percent"]]),
    )
    return lines + _more(rest)


def _more(rest: pl.DataFrame) -> list[str]:
    return more(len(rest), rest["kernel_ns"].sum())


def _identity(ops: pl.DataFrame, title: str) -> list[Column]:
    doubt = pl.when("beats_floor").then(pl.lit(" (beats floor)")).otherwise(pl.lit(""))
    doubt = pl.when("shapes_doubtful").then(pl.lit(" (stale?)")).otherwise(doubt)
    return [
        numbers("ID", ops["id"], str),
        Column(title, [short_name(name) for name in ops["name"].to_list()], left=True),
        Column("Shape", ops.select(col("shape") + doubt).to_series().to_list(), left=True),
    ]


def _figures(rows: pl.DataFrame, place: Shown) -> list[Column]:
    columns = []
    for field in fields.shown_in(place):
        title = field.title if place is Shown.OP_TABLE else field.total_title or field.title
        columns.append(numbers(title, rows[field.name], _FORMS[field.form]))
    return columns


def _distinct(report: Report, distinct: pl.DataFrame, top: int) -> list[str]:
    shown = distinct[:top]
    title, *rows = table(*_identity(shown, "Distinct op"), *_figures(shown, Shown.DISTINCT_TABLE))
    lines = [title]
    for row, first_id, variant in zip(
        rows, shown["id"], variants(shown, report.trace), strict=True
    ):
        under_the_name = " " * (row.index(str(first_id)) + len(str(first_id)) + 4)
        lines += [row, *paragraph(variant, under_the_name)]
    notes = [note for op in shown.iter_rows(named=True) for note in _caveats(op)][:_NOTES]
    totals = report.totals
    if totals.dram_percent is not None and not report.filters:
        notes.append(
            f"Matmuls and convolutions use {percent(totals.dram_percent)} of DRAM's peak "
            f"({duration(totals.modelled_ns)} of {duration(totals.kernel_ns)})."
        )
    notes.append("Efficiency: the floor over the time taken. See `tenspeed op TRACE ID`, --ops.")
    return lines + [line for note in notes for line in paragraph(note)]


def _caveats(op: dict[str, Any]) -> list[str]:
    """Where the FLOP figure, which is of padded work on the cores used, flatters."""
    flops, useful, chip = op["flops_percent"], op["useful_flops_percent"], op["chip_flops_percent"]
    notes = []
    if flops and chip is not None and chip < flops / _FLATTERING_RATIO and not op["dram_cores"]:
        notes.append(
            f"ID {op['id']} uses {op['cores']} of {op['available_cores']} cores: "
            f"{percent(flops)} of their peak, {percent(chip)} of the chip's."
        )
    if (
        flops
        and useful is not None
        and useful < flops / _FLATTERING_RATIO
        and op["floor_limit"] != "DRAM"
    ):
        notes.append(
            f"ID {op['id']} is mostly padding: useful work is {percent(useful)} of peak, "
            f"not {percent(flops)}."
        )
    return notes


def _ops(ops: pl.DataFrame, top: int | None) -> list[str]:
    shown = ops[:top]
    lines = table(*_identity(shown, "Op"), *_figures(shown, Shown.OP_TABLE))
    return lines + _more(ops[len(shown) :])
