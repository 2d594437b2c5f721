"""The report as one offline page. The template writes the summary, and the script the views."""

import base64
import gzip
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from polars import col

from tenspeed import units
from tenspeed.cost.estimate import error_sentence
from tenspeed.explain import fields
from tenspeed.explain.fields import Shown
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.groups import grouped, time_of
from tenspeed.explain.op import tuned_if_far
from tenspeed.explain.report import Report
from tenspeed.explain.views import peaks
from tenspeed.explain.views.arithmetic import floor_steps
from tenspeed.explain.views.findings import compilation_lines, to_fix
from tenspeed.explain.views.sources import code_of
from tenspeed.explain.views.timeline import kernels, spans
from tenspeed.explain.views.variants import variants
from tenspeed.hardware import PASSES
from tenspeed.ops.names import short_name
from tenspeed.output.page import page

# What a page can hold and still open in 2 s; docs/pages.md has the measurements.
MOST_OPS, MOST_ROWS, MOST_DISTINCT = 120_000, 400_000, 1000
MOST_BYTES = 6_500_000  # of compressed data, which base64 makes a third larger
_LINKS = 8  # for each finding
_SOURCES, _TENSORS = 10, 8  # rows of the table by source, and under each peak of memory

_SCRIPTS = ("common", "timeline", "drill", "plots", "table", "op", "page")
_TIMED_SCRIPTS = ("timeline", "plots")  # a plan's page has neither
_OF_CALLS = ("estimate_ns", "l1_bytes", "source", "reads")  # fields that most traces lack
_DIGITS = 6  # significant digits kept of a float: more than the page shows, and they compress well


def report_html(report: Report) -> bytes:
    ops = _ops(report)
    findings = to_fix(report.findings)
    members = [_members(report, ops, finding) for finding in findings]
    share = 1.0
    while True:
        data, thinned = _data(report, ops, members, share)
        packed = gzip.compress(msgspec.json.encode(data), compresslevel=4, mtime=0)
        if len(packed) <= MOST_BYTES:
            break
        share /= 2

    time, measured = time_of(report.in_scope), report.measured
    scripts = [name for name in _SCRIPTS if measured or name not in _TIMED_SCRIPTS]
    has_sources = report.selected["source"].count()
    return page(
        "explain/views/html/page.html",
        scripts=[f"explain/views/html/{name}.js" for name in scripts],
        styles=["output/page.css"],
        report=report,
        trace=report.trace,
        totals=report.totals,
        title=units.listing([Path(source).name for source in report.trace.sources], 2),
        categories=grouped(report.in_scope.filter(~col("beside")), ["category"])
        .select("category", time)
        .drop_nulls()
        .rows(),
        findings=[(f, ids[:_LINKS], len(ids)) for f, ids in zip(findings, members, strict=True)],
        saving_ns=sum(finding.saving_ns for finding in findings),
        compilation=compilation_lines(report.findings),
        time=units.duration if measured else units.estimate,
        size=units.size,
        error=error_sentence(),
        sources=report.group("source").select("source", "count", time, "percent").rows()[:_SOURCES]
        if has_sources
        else [],
        code=code_of(report.trace) if has_sources else {},
        peaks=[
            (p, peaks.share_of(p), peaks.holders(report, p, _TENSORS), peaks.higher_elsewhere(p))
            for p in report.peaks.values()
        ],
        thinned=thinned,
        data=base64.b64encode(packed).decode(),
    )


def _ops(report: Report) -> pl.DataFrame:
    """The selected ops, each with its row in `report.distinct`, and the host ops among them."""
    key = ["signature", "cores"]
    distinct = report.distinct.select(key).with_row_index("distinct")
    device = report.selected.join(distinct, on=key, nulls_equal=True)
    return report.with_host_ops(device).sort("position", "id")


def _members(report: Report, ops: pl.DataFrame, finding: Finding) -> list[int]:
    """A finding's ops, the longest first. Under a filter by chip they have that chip's ids."""
    named = report.trace.ops.select("id", "position").filter(col("id").is_in(finding.op_ids))
    found = ops.select("id", "position", time=pl.coalesce("kernel_ns", "estimate_ns", "host_ns", 0))
    found = found.join(named, on="position", how="semi")
    return found.sort("time", "id", descending=[True, False])["id"].to_list()


def _data(
    report: Report, ops: pl.DataFrame, members: list[list[int]], share: float
) -> tuple[dict[str, object], list[str]]:
    """What the script needs, within this share of the limits, and what had to be left out."""
    rows, placed = kernels(report)
    rows = rows.with_columns(op=report.selected["id"].gather(rows["op"]))
    distinct = report.distinct[: int(share * MOST_DISTINCT)]
    most = int(share * min(MOST_OPS, MOST_ROWS * max(1, len(ops)) / max(1, len(rows))))
    thinned = []
    if len(ops) > most:
        thinned.append(
            f"The timeline, the drill-down and the table hold the first {most:,} of "
            f"{len(ops):,} ops, and those that are linked to. The totals and findings cover all. "
            "For the rest, choose a part with --pass or signposts, or use --perfetto."
        )
        linked = [*distinct["id"], *(one for ids in members for one in ids[: int(share * _LINKS)])]
        ops = ops.filter((pl.int_range(pl.len()) < most) | col("id").is_in(linked))
        rows = rows.filter(col("op").is_in(ops["id"].implode()))
    if len(distinct) < len(report.distinct):
        thinned.append(
            f"Only the costliest {len(distinct):,} of {len(report.distinct):,} distinct ops are in "
            "the plots, and have their tensors and attributes here. "
            "`tenspeed op TRACE ID` shows any other."
        )
    board, cores = report.trace.chip.board, report.trace.chip.cores
    roofs = {f: cores * (board.core_flop_per_ns(f) or 0) for f in PASSES} if board and cores else {}
    kept = set(ops["id"].to_list())
    of_calls = fields.names(Shown.OP_TABLE | Shown.PAGE_CALLS)
    # A measured trace's page shows an unknown figure as unknown. A plan's has no place for it.
    optional = _OF_CALLS if report.measured else of_calls
    of_calls = [name for name in of_calls if name not in optional or report.in_scope[name].count()]
    places = ops["place"].drop_nulls().unique().sort().to_list()
    of_distinct = fields.names(Shown.DISTINCT_TABLE | Shown.PAGE_DISTINCT)
    data: dict[str, object] = {
        "measured": report.measured,
        "places": {
            place: {"call": one.call, "frames": [(f.label, f.function, f.text) for f in one.frames]}
            for place in places
            for one in [report.trace.places[place]]
        },
        "table_fields": [
            {
                "name": f.name,
                "title": f.total_title or f.title,
                "form": f.form,
                "combine": f.combine,
            }
            for f in fields.shown_in(Shown.OP_TABLE)
            if f.name in of_calls
        ],
        "ops": _columns(
            ops.select(*of_calls, "position", "distinct", "host_ns", *["place"] * bool(places))
        ),
        "distinct": _columns(distinct.select(*of_distinct, "mean_ns", "one_floor_ns")),
        "variants": variants(distinct, report.trace),
        "details": [_details(report, op) for op in distinct.iter_rows(named=True)],
        "rows": _columns(rows.select("chip", "op", "start_ns", "kernel_ns")),
        "short_names": [(name, short_name(name)) for name in ops["name"].unique().sort()],
        "beside": report.selected.filter("beside")["id"].to_list(),
        "placed": placed,
        "spans": spans(report)[:most],
        "findings": [sorted(kept.intersection(ids)) for ids in members],
        "flop_per_ns": roofs,
        "dram_gbps": board.dram_gbps if board else None,
    }
    return data, thinned


def _columns(table: pl.DataFrame) -> dict[str, object]:
    """Column by column, in forms that compress well and parse quickly."""
    columns: dict[str, object] = {}
    for column in table:
        if column.name in ("id", "op", "position", "start_ns"):
            signed = column.cast(pl.Int64)
            columns[column.name] = {"steps": (signed - signed.shift(fill_value=0)).to_list()}
        elif column.dtype.is_numeric() or column.dtype == pl.List:
            values = column.round_sig_figs(_DIGITS) if column.dtype.is_float() else column
            columns[column.name] = {"values": values.to_list()}
        else:
            distinct: dict[object, int] = {}
            codes = [distinct.setdefault(value, len(distinct)) for value in column.to_list()]
            columns[column.name] = {"values": list(distinct), "codes": codes}
    return columns


def _details(report: Report, op: dict[str, Any]) -> dict[str, object]:
    """What all the calls of a distinct op share."""
    description, work = report.trace.descriptions[op["desc"]], report.costs.work(op["desc"])
    floor = report.costs.floor(op["desc"], op["available_cores"])
    sides = {"input": description.inputs, "output": description.outputs}
    return {
        "tensors": [
            (f"{side} {n}", t.shape, t.padded_shape, t.dtype, t.layout, t.memory)
            for side, tensors in sides.items()
            for n, t in enumerate(tensors)
        ],
        "steps": floor_steps(op, work, floor, report.trace.chip.board),
        "tuned_ns": tuned_if_far(report.costs, op) if report.measured else None,
        "config": list(work.config.items()),
        "attributes": list(description.attributes.items()),
        "available_cores": op["available_cores"],
    }
