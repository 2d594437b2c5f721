"""The report on one screen, top down."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.cost.estimate import error_sentence
from tenspeed.explain.groups import sort_field, time_of
from tenspeed.explain.report import Report
from tenspeed.explain.views.counters import by_source
from tenspeed.explain.views.findings import finding_lines, to_fix
from tenspeed.explain.views.gaps import gaps_note
from tenspeed.explain.views.peaks import peak_lines
from tenspeed.explain.views.tables import distinct_table, group_table, op_table
from tenspeed.output.terminal import bar, heading, paragraph, sections
from tenspeed.trace.chip import chips_in_words
from tenspeed.units import count, duration, estimate, listing, percent

_SCREEN_ROWS = 5  # of each table in the default view
_SCREEN_FINDINGS = 3  # explained in full
_SCREEN_TENSORS = 3  # under each peak of memory
_OVERLAP_SHARE = 0.05  # of kernel time; when busy time differs by more, a reader needs the reason


def report_lines(
    report: Report,
    *,
    group_by: Sequence[str] = (),
    ops: bool = False,
    sort: str | None = None,
    top: int | None = None,
) -> list[str]:
    parts = [_chosen(report), _elapsed(report) if report.measured else _planned(report)]
    if report.selected.is_empty():
        return sections(*parts)
    if group_by:
        parts.append(group_table(report, report.sorted_groups(group_by, sort), top))
        parts[-1] += [] if "chip" in map(str.lower, group_by) else gaps_note(report)
    elif ops:
        parts += _breakdowns(report, sort, _SCREEN_ROWS)
    else:
        rows = _SCREEN_ROWS if top is None else top
        # Before the findings, which leave less memory free for this.
        distinct = distinct_table(report, report.sorted_ops(sort, distinct=True), rows)
        parts.append(_findings(report, top or _SCREEN_FINDINGS))
        if report.selected["source"].count():
            parts.append(group_table(report, report.sorted_groups(["source"], sort), rows))
        parts.append(peak_lines(report, top or _SCREEN_TENSORS))
        parts += _breakdowns(report, sort, rows)
        parts.append(distinct)
    if ops:
        sorted_by = [field.name] if sort and (field := sort_field(sort)) else []
        parts.append(op_table(report.sorted_ops(sort), top, [*report.keys_filtered, *sorted_by]))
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
        times = Counter(region.name for region in trace.regions)
        names = [*dict.fromkeys(region.name for region in others)]
        names = [f"{name} (x{times[name]})" if times[name] > 1 else name for name in names]
        pairs = [region for region in others if region.paired] or others
        example = pairs[-1]
        flags = f"--region {shlex.quote(example.name)}"
        how = f" Use --group-by region, or one as in {flags}" if "--" not in scope.advice else ""
        notes.append(f"Regions: {listing(names, 8)}.{how}")
    return " ".join(notes)


def _chosen(report: Report) -> list[str]:
    trace, totals = report.trace, report.totals
    files = listing([Path(source).name for source in trace.sources], 2)
    if len(trace.sources) > 1:
        files += ", as the hosts of one run (`tenspeed diff` compares runs)"
    chips = chips_in_words(trace.devices, trace.arch)
    cores = f" of {trace.chip.cores} cores" if trace.chip.cores else ""
    if trace.submeshes > 1:
        cores += f", as {trace.submeshes} submeshes side by side, of which the slowest counts"
    lines = paragraph(_scope(report)) + paragraph(f"{files}: {chips}{cores}. {trace.chip.note}")
    if trace.match:
        lines += paragraph(trace.match.sentence)
    if report.filters:
        time = int(report.selected[time_of(report.in_scope)].sum())
        whole = totals.kernel_ns or totals.estimate_ns
        share = 100 * time / whole if whole else None
        form, of = (duration, "kernel time") if report.measured else (estimate, "the estimate")
        lines += paragraph(
            f"The tables hold only {' and '.join(report.filters)}: "
            f"{count(len(report.selected), 'op')}, {form(time)}, "
            f"{percent(share)} of {of}."
        )
    return lines


def _planned(report: Report) -> list[str]:
    totals = report.totals
    time = (
        f", estimated at {estimate(totals.estimate_ns)} of kernel time"
        if totals.estimate_ns
        else ""
    )
    return [
        heading(f"A plan, not a measurement: {count(totals.ops, 'op')}{time}"),
        *paragraph(f"No card ran it, so its values are zeros. {error_sentence()}", hang=""),
    ]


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
    kernel_ns = totals.kernel_ns or 0
    if abs(kernel_ns - elapsed.busy_ns) > _OVERLAP_SHARE * kernel_ns:
        why = "overlap counts once" if report.trace.devices == 1 else "of that chip alone"
        lines[1] += f" ({why})"
    return lines + _host_ops(report, "  ") + _floor(report)


def _floor(report: Report) -> list[str]:
    totals = report.totals
    if totals.floor_ns is None or not totals.floored_ns:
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
    time, form = ("time", duration) if report.measured else ("estimated time", estimate)
    title = f"What to fix first, by the {time} that it would save"
    none = [] if to_fix(report.findings) else ["No finding would save 1% or more."]
    return finding_lines(report.findings, in_full, title, form) + none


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
    return [
        group_table(report, report.group("category"), None) + gaps_note(report),
        group_table(report, by_op, top),
    ]
