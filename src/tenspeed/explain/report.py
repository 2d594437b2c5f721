"""Where the time went."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl
from polars import col

from tenspeed.cost.beaten import about_beaten, about_rates_over_peak
from tenspeed.cost.rates import Costs, time_weighted
from tenspeed.cost.work import Hints
from tenspeed.errors import TenspeedError
from tenspeed.explain import fields
from tenspeed.explain.calls import with_calls
from tenspeed.explain.elapsed import Elapsed, elapsed_in
from tenspeed.explain.fields import Shown
from tenspeed.explain.filters import OpFilter, matching, parse_filters
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.findings.rank import find
from tenspeed.explain.groups import distinct_ops, grouped, ordered, sort_field, time_of
from tenspeed.explain.keys import column_of, described, with_keys
from tenspeed.explain.peaks import MemoryPeak, peaks_of
from tenspeed.explain.totals import Totals, about_cold_start, about_estimates, totals_of
from tenspeed.trace import doubts
from tenspeed.trace.aside import about_aside
from tenspeed.trace.model import Trace
from tenspeed.trace.regions import innermost
from tenspeed.trace.scope import Choice, Scope, choose_scope, nothing_in
from tenspeed.units import count

EACH = "each_"  # before `kernel_ns` or `estimate_ns` as a key of groups
_NEARLY_ALL = 0.995  # of kernel time: a share that rounds to 100%


@dataclass(frozen=True, eq=False)
class Report:
    """`measured`, `totals`, `warnings`, `findings`, `ops`, `column` and `group` are public."""

    totals: Totals
    warnings: tuple[str, ...]
    scope: Scope
    filters: tuple[str, ...]  # in words
    elapsed: Elapsed | None
    trace: Trace = field(repr=False)
    selected: pl.DataFrame = field(repr=False)  # the device ops that pass the filters
    host_ops: pl.DataFrame = field(repr=False)
    in_scope: pl.DataFrame = field(repr=False)  # the device ops, whatever the filters
    costs: Costs = field(repr=False)
    peaks: dict[str, MemoryPeak] = field(repr=False)  # of "L1" and "DRAM", if a plan is known
    keys_filtered: tuple[str, ...] = ()
    finding: Finding | None = None  # the one whose ops are selected

    @property
    def measured(self) -> bool:
        """False for a plan, whose ops have `estimate_ns` and no `kernel_ns`."""
        return self.trace.measured

    @cached_property
    def findings(self) -> list[Finding]:
        """What to fix, the largest saving first. With filters, those that touch a selected op."""
        if self.finding:
            return [self.finding]
        found = find(self.in_scope, self.host_ops, self.costs)
        found = [replace(finding, number=n) for n, finding in enumerate(found, 1)]
        if not self.filters:
            return found
        kept = self.in_scope.filter(col("position").is_in(self.selected["position"].implode()))
        ids = set(kept["id"].to_list())
        return [finding for finding in found if not ids.isdisjoint(finding.op_ids)]

    @property
    def by_chip(self) -> bool:
        """Whether a filter names chips, so that `selected` has each of those chips' own rows."""
        return "chip" in map(column_of, self.keys_filtered)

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
        """The device ops in scope that pass the filters, in order. No column is nested."""
        texts = (
            described(self.selected, self.trace, n) for n in ("inputs", "outputs", "attributes")
        )
        ops = self.selected.select(fields.names(Shown.RECORD)).cast({"loc": pl.String})
        return ops.with_columns(*texts, col("reads").cast(pl.List(pl.String)).list.join(" "))

    def column(self, key: str) -> pl.Series:
        """For each of `ops`, its value of any key of `--group-by`, such as attr:in0_block_w."""
        return self.keyed(key)[self._column_of(key)]

    def _column_of(self, key: str) -> str:
        """A plan's `time` is its estimate."""
        return time_of(self.in_scope) if key.lower() == "time" else column_of(key)

    def keyed(self, *keys: str) -> pl.DataFrame:
        """`selected`, with a column for each key."""
        # A key is unknown only if no op in scope has it.
        ops = with_keys(self.in_scope, self.trace, keys)
        return with_keys(self.selected, self.trace, keys, required=False) if self.filters else ops

    def with_host_ops(self, device: pl.DataFrame) -> pl.DataFrame:
        """Those rows and then the host ops, which no filter selects."""
        host = self.host_ops.select("position", "id", "name", "category", "host_ns")
        return pl.concat([device, host.clear() if self.filters else host], how="diagonal")

    def group(self, *keys: str) -> pl.DataFrame:
        """Time by any keys of `--group-by`, the costliest first.

        By chip, each chip counts with its own times, not with those of the slowest.
        """
        return self.sorted_groups(keys, None)

    def sorted_groups(self, keys: Sequence[str], order: str | None) -> pl.DataFrame:
        """Where groups have no figure for `order`, each goes by its ops' largest value."""
        keys, sorts = keys or ["op"], _sort_keys(order)
        ops = self.keyed(*keys, *sorts)
        columns = list(dict.fromkeys(map(self._column_of, keys)))
        if "chip" in columns and not self.by_chip:
            ops = _per_chip(self.costs, ops)
        if ops["beside"].any() and not ops["beside"].all():
            ops = ops.filter(~col("beside"))
        # A group's own time keeps its usual name, so as a key the time of one op needs another.
        apart = {name: EACH + name for name in columns if name in ("kernel_ns", "estimate_ns")}
        ops = ops.with_columns(**{new: name for name, new in apart.items()})
        columns = [apart.get(name, name) for name in columns]
        figures = {*columns, *(one.name for one in fields.combined())}
        extra = [name for name in map(column_of, sorts) if name not in figures and name != "name"]
        groups = grouped(ops, columns, *(col(name).max() for name in extra))
        return ordered(groups, order).drop("position", *extra)

    def sorted_ops(self, order: str | None, *, distinct: bool = False) -> pl.DataFrame:
        ops = self.keyed(*(sorts := _sort_keys(order)))
        if distinct:
            ops = distinct_ops(ops, self.trace, *map(column_of, sorts))
        return ordered(ops, order)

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
    region: str | None = None,
    filters: Sequence[str] = (),
    finding: int | None = None,
    active_experts: int | None = None,
    context_length: int | None = None,
) -> Report:
    """The report that `tenspeed report` shows; the arguments are its flags."""
    filters = (filters,) if isinstance(filters, str) else tuple(filters)
    tests = parse_filters(filters)
    choice = Choice(everything, start_signpost, end_signpost, pass_number, region)
    trace = choice.part_of(trace)
    scope = choose_scope(trace, choice)
    within = trace.ops[scope.start : scope.stop]
    ops = within.filter(kind="device")
    if not (ops["kernel_ns"].count() if trace.measured else len(ops)):
        raise nothing_in(trace, scope)
    scope = replace(scope, text=scope.text + about_aside(trace, ops))
    # The gap before the first op belongs to what came before.
    later = pl.int_range(pl.len()) > 0
    ops = ops.with_columns(pl.when(later).then(col("gap_ns", "compile_ns")).name.keep())
    costs = Costs(trace, Hints(active_experts, context_length))
    ops = with_fields(ops, costs)
    host_ops = within.filter(kind="host")
    elapsed, clock_warnings = elapsed_in(trace, scope)
    peaks = peaks_of(ops, trace)
    totals = totals_of(ops, trace, len(host_ops), elapsed, peaks)

    if trace.measured:
        warnings = [
            *doubts.about(trace, ops),
            *clock_warnings,
            *about_cold_start(trace, totals),
            *doubts.about_floors(ops),
            *about_beaten(ops),
            *about_rates_over_peak(ops),
        ]
    else:
        warnings = [*trace.warnings, *about_estimates(ops)]
    whole = Report(
        totals=totals,
        warnings=tuple(warnings),
        scope=scope,
        filters=(),
        elapsed=elapsed,
        trace=trace,
        selected=ops,
        host_ops=host_ops,
        in_scope=ops,
        costs=costs,
        peaks=peaks,
    )
    return _filtered(whole, tests, finding) if tests or finding is not None else whole


def with_fields(ops: pl.DataFrame, costs: Costs) -> pl.DataFrame:
    """Device ops of `Trace.ops`, with every field that the JSON gives an op."""
    ops = ops.with_columns(innermost(costs.trace.regions, ops["position"]))
    return with_calls(costs.with_rates(ops), costs.trace)


def _filtered(whole: Report, tests: Sequence[OpFilter], number: int | None) -> Report:
    keys, words, finding = [t.key for t in tests], [t.text for t in tests], None
    selected = whole.keyed(*keys)
    if number is not None:
        if not 1 <= number <= len(whole.findings):
            raise TenspeedError(
                f"{whole.trace.sources[0]}: there is no finding {number}, since this scope has "
                f"{count(len(whole.findings), 'finding')}. Use a number that the report shows."
            )
        finding = whole.findings[number - 1]
        selected = selected.filter(col("id").is_in(finding.op_ids))
        words.insert(0, f"finding {number}")
    if "chip" in map(column_of, keys):
        selected = _per_chip(whole.costs, selected)
    selected = selected.filter(matching(selected, tests))
    warnings = whole.warnings
    if selected.is_empty():
        warnings += (f"No op in scope matches {' and '.join(words)}. Try --group-by.",)
    return replace(
        whole,
        selected=selected,
        filters=tuple(words),
        keys_filtered=tuple(keys),
        finding=finding,
        warnings=warnings,
    )


def _sort_keys(order: str | None) -> list[str]:
    """The key of an op that `order` needs, if any."""
    field = sort_field(order) if order else None
    if field and field.name in ("count", "position"):
        return []
    return [field.name if field else order] if order else []


def _per_chip(costs: Costs, ops: pl.DataFrame) -> pl.DataFrame:
    """Each chip's own row for each of `ops`, with its own rates and the op's other fields."""
    owners = ops.select("position", has_gap=col("gap_ns") >= 0).with_row_index("owner")
    rows = costs.trace.rows.join(owners, on="position").sort("position", "chip")
    rows = costs.with_rates(rows.with_columns(gap_ns=pl.when(col("has_gap")).then("gap_ns")))
    lacking = [name for name in ops.columns if name not in rows]
    return rows.hstack(ops.select(lacking)[rows["owner"]])
