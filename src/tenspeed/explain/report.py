"""Where the time went."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
from polars import col

from tenspeed.cost.beaten import about_beaten
from tenspeed.cost.rates import Costs, time_weighted
from tenspeed.cost.work import Hints
from tenspeed.errors import TenspeedError
from tenspeed.explain import fields
from tenspeed.explain.calls import with_calls
from tenspeed.explain.elapsed import Elapsed, elapsed_in
from tenspeed.explain.fields import Shown
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.findings.rank import find
from tenspeed.explain.groups import (
    distinct_ops,
    grouped,
    key_field,
    ordered,
    parse_filters,
    with_layers,
)
from tenspeed.explain.peaks import MemoryPeak, peaks_of
from tenspeed.explain.totals import Totals, about_cold_start, about_estimates, totals_of
from tenspeed.trace import doubts
from tenspeed.trace.aside import about_aside
from tenspeed.trace.model import Trace
from tenspeed.trace.regions import innermost
from tenspeed.trace.scope import Scope, choose_scope, measured_part

_NEARLY_ALL = 0.995  # of kernel time: a share that rounds to 100%


@dataclass(frozen=True, eq=False)
class Report:
    """`measured`, `totals`, `warnings`, `findings`, `ops` and `group` are public."""

    totals: Totals
    warnings: tuple[str, ...]
    scope: Scope
    filters: tuple[str, ...]
    elapsed: Elapsed | None
    trace: Trace = field(repr=False)
    selected: pl.DataFrame = field(repr=False)  # the device ops that pass the filters
    host_ops: pl.DataFrame = field(repr=False)
    in_scope: pl.DataFrame = field(repr=False)  # the device ops, whatever the filters
    costs: Costs = field(repr=False)
    peaks: dict[str, MemoryPeak] = field(repr=False)  # of "L1" and "DRAM", if a plan is known

    @property
    def measured(self) -> bool:
        """False for a plan, whose ops have `estimate_ns` and no `kernel_ns`."""
        return self.trace.measured

    @cached_property
    def findings(self) -> list[Finding]:
        """What to fix, the largest saving first. With filters, those that touch a selected op."""
        found = find(self.in_scope, self.host_ops, self.costs)
        if not self.filters:
            return found
        kept = self.in_scope.filter(col("position").is_in(self.selected["position"].implode()))
        ids = set(kept["id"].to_list())
        return [finding for finding in found if not ids.isdisjoint(finding.op_ids)]

    @property
    def counters(self) -> dict[str, float]:
        """The profiler's own counters, each weighted by the time of the ops that have it."""
        columns = self.trace.counters
        means = self.selected.select(time_weighted(c).alias(t) for t, c in columns.items())
        return {mean.name: mean.item() for mean in means if mean.item() is not None}

    @property
    def floor_is_partial(self) -> bool:
        """Whether a noticeable part of the kernel time has no floor."""
        return (self.totals.floored_ns or 0) < _NEARLY_ALL * (self.totals.kernel_ns or 0)

    @property
    def ops(self) -> pl.DataFrame:
        """The device ops in scope that pass the filters, in order."""
        return self.selected.select(fields.names(Shown.RECORD)).cast({"loc": pl.String})

    def with_host_ops(self, device: pl.DataFrame) -> pl.DataFrame:
        """Those rows and then the host ops, which no filter selects."""
        host = self.host_ops.select("position", "id", "name", "category", "host_ns")
        return pl.concat([device, host.clear() if self.filters else host], how="diagonal")

    def group(self, *keys: str) -> pl.DataFrame:
        """Time by op, category, memory, region, layer, chip, loc or source, the costliest first.

        By chip, each chip counts with its own times, not with those of the slowest.
        """
        return self.sorted_groups(keys, None)

    def sorted_groups(self, keys: Sequence[str], order: str | None) -> pl.DataFrame:
        columns = list(dict.fromkeys(key_field(key).name for key in keys or ["op"]))
        ops = self.selected
        if "chip" in columns and "chip" not in parse_filters(self.filters):
            ops = _per_chip(self.costs, ops)
        if "layer" in columns:
            ops = with_layers(ops, self.trace)
        if ops["beside"].any() and not ops["beside"].all():
            ops = ops.filter(~col("beside"))
        return ordered(grouped(ops, columns), order).drop("position")

    @cached_property
    def distinct(self) -> pl.DataFrame:
        """Repeats of one op as one row, with the rates of its mean call; the costliest first."""
        return distinct_ops(self.selected, self.trace)


def report(
    trace: Trace,
    *,
    everything: bool = False,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    pass_number: int | None = None,
    filters: Sequence[str] = (),
    active_experts: int | None = None,
    context_length: int | None = None,
) -> Report:
    """The report that `tenspeed report` shows; the arguments are its flags."""
    filters = (filters,) if isinstance(filters, str) else tuple(filters)
    tests = parse_filters(filters)
    trace = trace if everything else measured_part(trace, start_signpost, end_signpost)
    scope = choose_scope(
        trace,
        everything=everything,
        start_signpost=start_signpost,
        end_signpost=end_signpost,
        pass_number=pass_number,
    )
    within = trace.ops[scope.start : scope.stop]
    ops = within.filter(kind="device")
    if not trace.measured and ops.is_empty():
        raise TenspeedError(
            f"{trace.sources[0]}: no op is in what was chosen ({scope.text}). Choose another part."
        )
    if trace.measured and not ops["kernel_ns"].count():
        raise TenspeedError(
            f"{trace.sources[0]}: no device op has a valid time in what was chosen ({scope.text}). "
            "Choose another part, or profile again."
        )
    scope = replace(scope, text=scope.text + about_aside(trace, ops))
    # The gap before the first op belongs to what came before.
    later = pl.int_range(pl.len()) > 0
    ops = ops.with_columns(
        pl.when(later).then(col("gap_ns", "compile_ns")).name.keep(),
        innermost(trace.regions, ops["position"]),
    )
    costs = Costs(trace, Hints(active_experts, context_length))
    ops = with_calls(costs.with_rates(ops), trace)
    host_ops = within.filter(kind="host")
    elapsed, clock_warnings = elapsed_in(trace, scope)
    peaks = peaks_of(ops, trace)
    totals = totals_of(ops, trace, len(host_ops), elapsed, peaks)

    selected = ops
    if "chip" in tests:
        selected = _per_chip(costs, ops)
    if "layer" in tests:
        selected = with_layers(selected, trace)
    if trace.measured:
        warnings = [
            *doubts.about(trace, ops),
            *clock_warnings,
            *about_cold_start(trace, totals),
            *doubts.about_floors(ops),
            *about_beaten(ops),
        ]
    else:
        warnings = [*trace.warnings, *about_estimates(ops)]
    if tests and (selected := selected.filter(*tests.values())).is_empty():
        warnings.append(f"No op in scope matches {' and '.join(filters)}. Try --group-by.")
    return Report(
        totals=totals,
        warnings=tuple(warnings),
        scope=scope,
        filters=filters,
        elapsed=elapsed,
        trace=trace,
        selected=selected,
        host_ops=host_ops,
        in_scope=ops,
        costs=costs,
        peaks=peaks,
    )


def _per_chip(costs: Costs, ops: pl.DataFrame) -> pl.DataFrame:
    """Each chip's own row for each of `ops`, with its own rates and the op's other fields."""
    owners = ops.select("position", has_gap=col("gap_ns") >= 0).with_row_index("owner")
    rows = costs.trace.rows.join(owners, on="position").sort("position", "chip")
    rows = costs.with_rates(rows.with_columns(gap_ns=pl.when(col("has_gap")).then("gap_ns")))
    lacking = [f.name for f in fields.FIELDS if f.name in ops and f.name not in rows]
    return rows.hstack(ops.select(lacking)[rows["owner"]])
