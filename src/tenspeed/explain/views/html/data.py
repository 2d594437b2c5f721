"""What the page's scripts are given, within limits that let it open quickly."""

import gzip
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl
from polars import col

from tenspeed.explain import fields
from tenspeed.explain.fields import Shown
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.findings.gaps import WAITS
from tenspeed.explain.op import tuned_if_far
from tenspeed.explain.report import Report
from tenspeed.explain.views.arithmetic import floor_steps
from tenspeed.explain.views.html.columns import columns_of
from tenspeed.explain.views.html.listing import listing_of
from tenspeed.explain.views.html.memory import buffers_of, memory_at
from tenspeed.explain.views.timeline import kernels, spans
from tenspeed.explain.views.variants import variants
from tenspeed.hardware import PASSES
from tenspeed.ops.names import short_name

# What a page can hold and still open in 2 s; docs/reference/performance.md has the measurements.
MOST_OPS, MOST_ROWS, MOST_DISTINCT, MOST_BUFFERS = 120_000, 400_000, 1000, 120_000
MOST_BYTES = 6_500_000  # of compressed data, which base64 makes a third larger
_LINKS = 8  # for each finding

_OF_CALLS = ("estimate_ns", "l1_bytes", "source", "reads")  # fields that most traces lack
_TIME = pl.coalesce("kernel_ns", "estimate_ns", "host_ns", 0)


@dataclass(frozen=True)
class FindingOps:
    ids: list[int]  # the longest first
    by_wait: bool  # whether that is by the gap before each, and not by its own time

    @property
    def links(self) -> list[int]:
        return self.ids[:_LINKS]


class PageData:
    def __init__(self, report: Report, with_source: bool) -> None:
        self._report, self._with_source = report, with_source
        key = ["signature", "cores"]
        distinct = report.distinct.select(key).with_row_index("distinct")
        device = report.selected.join(distinct, on=key, nulls_equal=True)
        self._ops = report.with_host_ops(device).sort("position", "id")
        self.members = {finding.number: self._members(finding) for finding in report.findings}
        rows, self._placed = kernels(report)
        self._rows = rows.with_columns(op=report.selected["id"].gather(rows["op"]))
        self._spans = spans(report)

    def packed(self) -> tuple[bytes, list[str]]:
        """As gzipped JSON, and what had to be left out, in words."""
        share = 1.0
        while True:
            data, thinned = self._within(share)
            packed = gzip.compress(msgspec.json.encode(data), compresslevel=4, mtime=0)
            if len(packed) <= MOST_BYTES:
                return packed, thinned
            share /= 2

    def _members(self, finding: Finding) -> FindingOps:
        """Under a filter by chip, its ops have that chip's ids."""
        by_wait = finding.rule in WAITS
        named = self._report.trace.ops.select("id", "position")
        named = named.filter(col("id").is_in(finding.op_ids))
        found = self._ops.select("id", "position", time=col("gap_ns") if by_wait else _TIME)
        found = found.join(named, on="position", how="semi")
        found = found.sort("time", "id", descending=[True, False], nulls_last=True)
        return FindingOps(found["id"].to_list(), by_wait)

    def _within(self, share: float) -> tuple[dict[str, object], list[str]]:
        """Within this share of the limits."""
        report, ops, rows = self._report, self._ops, self._rows
        distinct = report.distinct[: int(share * MOST_DISTINCT)]
        most = int(share * min(MOST_OPS, MOST_ROWS * max(1, len(ops)) / max(1, len(rows))))
        thinned = []
        if len(ops) > most:
            thinned.append(
                f"The views of single ops hold the first {most:,} of {len(ops):,} ops, and those "
                "that are linked to. The totals, findings and times of source lines cover all. "
                "For the rest, choose a part with --pass or --region, or use --perfetto."
            )
            linked = [*distinct["id"], *self._linked(share)]
            ops = ops.filter((pl.int_range(pl.len()) < most) | col("id").is_in(linked))
            rows = rows.filter(col("op").is_in(ops["id"].implode()))
        if len(distinct) < len(report.distinct):
            thinned.append(
                f"Only the costliest {len(distinct):,} of {len(report.distinct):,} distinct ops "
                "are in the plots, and have their tensors and attributes here. "
                "`tenspeed op TRACE ID` shows any other."
            )
        plan = report.trace.plan if report.peaks else None
        memory = memory_at(plan, ops["step"])
        buffers = buffers_of(plan, memory["clock"], int(share * MOST_BUFFERS))
        places = {*ops["place"].drop_nulls().unique(), *buffers["place"].drop_nulls().unique()}
        board, cores = report.trace.chip.board, report.trace.chip.cores
        of_distinct = fields.names(Shown.DISTINCT_TABLE | Shown.PAGE_DISTINCT)
        of_calls = self._of_calls(ops)
        kept = set(ops["id"].to_list())
        data: dict[str, object] = {
            "measured": report.measured,
            "by_chip": report.by_chip,
            "total_ns": self._total_ns(),
            **listing_of(report, places, self._with_source),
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
            "ops": columns_of(of_calls.hstack(memory) if plan else of_calls),
            "buffers": columns_of(buffers),
            "distinct": columns_of(distinct.select(*of_distinct, "mean_ns", "one_floor_ns")),
            "variants": variants(distinct, report.trace),
            "details": [_details(report, op) for op in distinct.iter_rows(named=True)],
            "rows": columns_of(rows.select("chip", "op", "start_ns", "kernel_ns")),
            "other_chips": columns_of(self._other_chips(ops)),
            "short_names": [(name, short_name(name)) for name in ops["name"].unique().sort()],
            "beside": report.selected.filter("beside")["id"].to_list(),
            "placed": self._placed,
            "spans": self._spans[:most],
            "findings": {
                number: {"ids": sorted(kept.intersection(one.ids)), "by_wait": one.by_wait}
                for number, one in self.members.items()
            },
            "flop_per_ns": {f: cores * (board.core_flop_per_ns(f) or 0) for f in PASSES}
            if board and cores
            else {},
            "dram_gbps": board.dram_gbps if board else None,
        }
        return data, thinned

    def _linked(self, share: float) -> list[int]:
        """Ops to keep on a thinned page: of findings, of peaks, and one of each costly call."""
        calls = self._ops.drop_nulls("place").group_by("place").agg(col("id").min(), ns=_TIME.sum())
        costliest = calls.sort("ns", "id", descending=True)["id"][: int(share * MOST_DISTINCT)]
        peaks = [peak.op_id for peak in self._report.peaks.values()]
        lists = [peaks, *(one.ids for one in self.members.values())]
        return [*costliest, *(one for ids in lists for one in ids[: int(share * _LINKS)])]

    def _of_calls(self, ops: pl.DataFrame) -> pl.DataFrame:
        report, names = self._report, fields.names(Shown.OP_TABLE | Shown.PAGE_CALLS)
        # A measured trace's page shows an unknown figure as unknown. A plan's has no place for it.
        optional = _OF_CALLS if report.measured else names
        names = [name for name in names if name not in optional or report.in_scope[name].count()]
        names += ["place"] * bool(report.trace.places)
        names += ["chips", "collective"] * (report.trace.devices > 1)
        return ops.select(*names, "position", "distinct", "host_ns")

    def _total_ns(self) -> float | None:
        """What a share is of: the time at the top of the page, unless chips count one by one."""
        report = self._report
        if report.by_chip:
            return self._ops.filter(~col("beside")).select(_TIME.sum()).item() or None
        return report.totals.kernel_ns or report.totals.estimate_ns

    def _other_chips(self, ops: pl.DataFrame) -> pl.DataFrame:
        """The rows of `ops` that have another id than the op, since a link may name any."""
        rows = self._report.trace.rows.select("id", "position", "chip")
        rows = rows.join(ops, on="position", how="semi").join(ops, on="id", how="anti")
        return rows.sort("chip", "position").drop("chip")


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
