"""A report and an op as JSON and CSV.

docs/reference/json.md lists the fields, which scripts rely on.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import msgspec
import polars as pl
from polars import col

from tenspeed.cost.estimate import error_sentence
from tenspeed.explain import fields
from tenspeed.explain.fields import Shown
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.op import OpView
from tenspeed.explain.report import Report
from tenspeed.explain.views.arithmetic import arithmetic
from tenspeed.ops.description import Tensor
from tenspeed.output.encode import SCHEMA, csv_bytes, json_bytes
from tenspeed.trace.model import Trace

_BRIEF_ROWS = 5
_MOST_TENSORS = 20  # entries under each peak of memory; a model has hundreds of weights
_LAST_EARLY_COLUMN = "loc"  # scripts count the CSV's columns, so later fields go at its very end


def report_json(
    report: Report, *, group_by: Sequence[str], sort: str | None, top: int | None
) -> bytes:
    return json_bytes(_document(report, report.selected, report.distinct, group_by, sort, top))


def brief_json(
    report: Report, *, group_by: Sequence[str], sort: str | None, top: int | None, ops: bool
) -> bytes:
    """The first `top` of each list, with no settings. Single ops are listed only with `ops`."""
    top = top or _BRIEF_ROWS
    listed = report.sorted_ops(sort)[: top if ops else 0]
    distinct = report.sorted_ops(sort, distinct=True)
    document = _document(report, listed, distinct[:top], group_by, sort, None)
    omitted = {"ops": len(report.selected) - len(listed), "distinct_ops": len(distinct[top:])}
    for name, most in {"findings": top, "groups": top, "pass_list": 0, "host_ops": 0}.items():
        omitted[name], document[name] = len(document[name][most:]), document[name][:most]
    for row in document["distinct_ops"]:
        del row["attributes"]
    for peak in (document["peaks"] or {}).values():
        del peak["tensors"][top:]
    return json_bytes(document | {"omitted": omitted})


def _document(
    report: Report,
    ops: pl.DataFrame,
    distinct_ops: pl.DataFrame,
    group_by: Sequence[str],
    sort: str | None,
    top: int | None,
) -> dict[str, Any]:
    trace = report.trace
    # Encoded once for each distinct op, not once for each call.
    tensors = {
        index: {
            "inputs": _raw(_tensors(trace.descriptions[index].inputs)),
            "outputs": _raw(_tensors(trace.descriptions[index].outputs)),
        }
        for index in ops["desc"].unique()
    }
    counters = [col(column).alias(title) for title, column in trace.counters.items()]
    extra = [pl.struct(counters).alias("counters")] if counters else []
    rows = ops.select(*fields.names(Shown.RECORD), *extra).iter_rows(named=True)
    if trace.places:
        sources = [_raw(_source(trace, place)) for place in range(len(trace.places))]
        rows = (
            row | {"source": None if place is None else sources[place]}
            for row, place in zip(rows, ops["place"], strict=True)
        )
    distinct_rows = distinct_ops.select(fields.names(Shown.DISTINCT_JSON)).to_dicts()
    distinct = zip(distinct_rows, distinct_ops["desc"], strict=True)
    return {
        **_about(trace),
        "passes": len(trace.passes),
        "scope": {
            "text": report.scope.text,
            "pass": report.scope.pass_number,
            "filters": report.filters,
        },
        "totals": asdict(report.totals),
        "peaks": _peaks(report),
        "findings": _findings(report.findings),
        "counters": report.counters,
        "pass_list": [
            {
                "kind": p.kind,
                "whole": p.whole,
                "ops": p.ops,
                "kernel_ns": p.kernel_ns if trace.measured else None,
            }
            for p in trace.passes
        ],
        "regions": _regions(trace),
        "categories": report.group("category").to_dicts(),
        "groups": report.sorted_groups(group_by, sort)[:top].to_dicts(),
        "distinct_ops": [
            row
            | {
                "config": report.costs.work(index).config,
                "attributes": trace.descriptions[index].attributes,
            }
            for row, index in distinct
        ],
        "ops": [_raw(row | tensors[index]) for row, index in zip(rows, ops["desc"], strict=True)],
        "host_ops": report.host_ops.select("id", "name", "host_ns").to_dicts(),
        "warnings": report.warnings,
    }


def op_json(view: OpView) -> bytes:
    document = {
        **_about(view.trace),
        **{column: view.op[column] for column in (*fields.names(Shown.RECORD), "kind", "host_ns")},
        "source": _source(view.trace, view.op["place"]),
        "pass": view.pass_number,
        "inputs": _tensors(view.description.inputs),
        "outputs": _tensors(view.description.outputs),
        "config": view.work.config,
        "attributes": view.description.attributes,
        "arithmetic": arithmetic(view),
        "floor_times_ns": view.floor.times_ns,
        "findings": _findings(view.findings),
        "counters": {title: view.op[column] for title, column in view.trace.counters.items()},
        "per_chip": [
            {key: row[key] for key in ("chip", "id", "kernel_ns", "gap_ns", "cores")}
            | asdict(details)
            for row, details in view.chips
        ],
        "neighbours": view.neighbours.filter(col("id") != view.op["id"])
        .select("id", "name", "kind", "kernel_ns", "gap_ns")
        .to_dicts(),
        "twins": view.twins,
        "warnings": view.trace.warnings,
    }
    return json_bytes(document)


def report_csv(report: Report) -> bytes:
    """A row for each device op, with its tensors and attributes, and one for each host op."""
    ops = report.selected
    counters = {title: col(column) for title, column in report.trace.counters.items()}
    names = fields.names(Shown.RECORD)
    late = names[names.index(_LAST_EARLY_COLUMN) + 1 :]
    device = report.ops.hstack(ops.select("position", **counters))
    device = device.select("position", *names, *counters, "inputs", "outputs", "attributes")
    rows = report.with_host_ops(device).sort("position", maintain_order=True)
    return csv_bytes(rows.select(pl.exclude("position", *late), *late))


def _source(trace: Trace, place: int | None) -> dict[str, object] | None:
    if place is None:
        return None
    call, (frame, *callers) = trace.places[place].call, trace.places[place].frames
    return frame._asdict() | {"call": call, "stack": [one._asdict() for one in callers]}


def _peaks(report: Report) -> dict[str, object] | None:
    return {
        memory.lower(): {
            **{key: value for key, value in vars(peak).items() if key != "memory"},
            "tensors": [
                {"tensor": one.tensor, "count": one.count, "bytes": one.bytes}
                | {"source": _source(report.trace, one.place)}
                for one in peak.tensors[:_MOST_TENSORS]
            ],
        }
        for memory, peak in report.peaks.items()
    } or None


def _findings(findings: Sequence[Finding]) -> list[dict[str, object]]:
    return [vars(finding) | {"message": finding.message} for finding in findings]


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


def _about(trace: Trace) -> dict[str, object]:
    chip, match = trace.chip, trace.match
    return {
        "schema": SCHEMA,
        "sources": trace.sources,
        "measured": trace.measured,
        "estimate_note": None if trace.measured else error_sentence(),
        "plan_match": match
        and {"ops_percent": match.ops_percent, "time_percent": match.time_percent},
        "arch": chip.arch,
        "devices": trace.devices,
        "board": {
            "name": chip.board.name if chip.board else None,
            "cores": chip.cores,
            "assumed": chip.assumed,
            "note": chip.note,
        },
    }


def _regions(trace: Trace) -> list[dict[str, object]]:
    times = trace.ops["kernel_ns"]
    counted = times.is_not_null() if trace.measured else trace.ops["kind"] == "device"
    time_before = [0, *times.fill_null(0).cum_sum()]
    ops_before = [0, *counted.cum_sum()]
    return [
        {
            "name": region.name,
            "path": region.path,
            "start_signpost": region.opener.label,
            "end_signpost": region.closer.label if region.closer else None,
            "ops": ops_before[region.stop] - ops_before[region.opener.position],
            "kernel_ns": time_before[region.stop] - time_before[region.opener.position]
            if trace.measured
            else None,
        }
        for region in trace.regions
    ]


def _tensors(tensors: Sequence[Tensor]) -> list[dict[str, object]]:
    return [
        {
            "shape": tensor.shape or None,
            "padded_shape": tensor.padded_shape or None,
            "dtype": tensor.dtype or None,
            "layout": tensor.layout or None,
            "memory": tensor.memory or None,
        }
        for tensor in tensors
    ]
