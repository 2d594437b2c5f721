"""Running the rules, so that no two findings count the same time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl
from polars import col

from tenspeed.calls.code import wrapped
from tenspeed.calls.recorded import NotRebuilt, trusting_arguments
from tenspeed.cost.rates import Costs
from tenspeed.explain.findings import (
    gaps,
    measured,
    placement,
    sequences,
    tuning,
    twins,
    waste,
)
from tenspeed.explain.findings.cause import Cause, Site, Timed
from tenspeed.explain.findings.edits import changed_arguments
from tenspeed.explain.findings.finding import CodeEdit, Finding, with_places
from tenspeed.explain.findings.recorded import Recorded
from tenspeed.explain.findings.setup import without_setup
from tenspeed.explain.findings.sites import sites_of
from tenspeed.explain.findings.wording import evidence_of
from tenspeed.trace.model import Trace
from tenspeed.units import count, listing


@dataclass(frozen=True)
class Rule:
    """It sees no times, so it can run where there are none. Users know it by `find`'s name."""

    find: Callable[[Sequence[Site]], Iterable[Cause]]
    # It gives a site one cause at most, whatever its neighbours, and leaves ids to `wording`. So
    # it need not see the sites that are like an earlier one.
    one_by_one: bool = False


@dataclass(frozen=True)
class TimedRule:
    find: Callable[[Sequence[Timed]], Iterable[Cause]]
    takes_estimates: bool = False  # or else it does not run on a plan


# Each rule can save only the time that those before it left. So those with a sure cause and cure
# come first, and last the ones that only see that an op is slow.
RULES = (
    TimedRule(measured.chip_imbalance),
    TimedRule(measured.collective_wait),
    TimedRule(twins.costly_setting),
    Rule(sequences.unfused_attention),
    Rule(sequences.unfused_heads),
    Rule(sequences.unfused_matmul),
    Rule(tuning.few_cores, one_by_one=True),
    Rule(tuning.dram_sharding, one_by_one=True),
    Rule(placement.round_trip),
    Rule(placement.sliced_conv),
    Rule(placement.inner_steps),
    Rule(placement.dram_traffic),
    Rule(waste.padding, one_by_one=True),
    Rule(tuning.matmul_config, one_by_one=True),
    Rule(tuning.conv_config, one_by_one=True),
    Rule(tuning.op_config, one_by_one=True),
    TimedRule(measured.attention_config),
    TimedRule(measured.slow_collective),
    Rule(tuning.fidelity, one_by_one=True),
    Rule(sequences.shared_input),
    TimedRule(measured.slow_movement, takes_estimates=True),
    TimedRule(measured.above_floor),
    TimedRule(measured.tiny_ops),
)
# A smaller saving is lost in the noise.
_LEAST_SHARE = 0.01  # of the kernel time in scope
_LEAST_NS = 1000
_Kind = tuple[int, ...]  # the signatures of a cause's ops


@dataclass
class _Tally:
    """The causes of one topic, which become one finding."""

    # For each kind of place, such as one distinct op: its saving, and its first cause with the
    # times as that cause saw them. The report's table shows a distinct op's first call too.
    by_kind_ns: dict[_Kind, float] = field(default_factory=lambda: defaultdict(float))
    firsts: dict[_Kind, tuple[Cause, list[float]]] = field(default_factory=dict)
    saved_ns: dict[Site, float] = field(default_factory=lambda: defaultdict(float))
    changes_numerics: bool = False  # if any of them does


def find(ops: pl.DataFrame, host_ops: pl.DataFrame, costs: Costs) -> list[Finding]:
    """The largest saving first. Those that save no kernel time, but memory, say, come last."""
    trace = costs.trace
    if not trace.measured:
        ops = _with_estimates(ops, costs)
    steady = without_setup(ops, trace)
    recorded = []
    if trace.plan:
        from tenspeed.explain.findings import lifetimes  # only a plan needs it

        recorded = lifetimes.findings(trace, steady)
    timed = sites_of(steady, costs)
    _leave_out(timed, {row for one in recorded if one.saving_ns for row in one.op_ids})
    times = {one.site: one for one in timed}
    sites = list(times)
    findings = gaps.findings(trace, ops, steady, host_ops)
    least = max(_LEAST_NS, _LEAST_SHARE * int(steady["kernel_ns"].sum()))
    for rule in RULES:
        if isinstance(rule, TimedRule) and not (trace.measured or rule.takes_estimates):
            continue
        causes = _causes(rule, sites) if isinstance(rule, Rule) else rule.find(timed)
        large = (one for one in _priced(causes, times) if sum(one.saved_ns.values()) >= least)
        findings += (_finding(rule.find.__name__, one, times) for one in large)
    # What a plan shows is a fact, however small.
    findings = [finding for finding in findings if finding.saving_ns >= least] + recorded
    return sorted((_located(f, trace, ops) for f in findings), key=lambda f: -f.saving_ns)


def _causes(rule: Rule, sites: Sequence[Site]) -> Iterable[Cause]:
    if not rule.one_by_one:
        return rule.find(sites)
    found = {cause.sites[0]: cause for cause in rule.find([s for s in sites if not s.like])}
    return [
        cause.at(site) if site.like else cause
        for site in (sites if found else ())
        if (cause := found.get(site.like or site))
    ]


def _with_estimates(ops: pl.DataFrame, costs: Costs) -> pl.DataFrame:
    """A plan's savings are worked out from these, and `wording` says so."""
    rows = ops.select("desc", "cores", "available_cores").rows()
    ns = pl.Series([costs.estimate(*row) for row in rows], dtype=pl.Float64)
    return ops.with_columns(kernel_ns=ns, chip_min_ns=ns, chip_mean_ns=ns)


def _leave_out(timed: Sequence[Timed], gone: set[int]) -> None:
    """Ops that a finding would remove have no time left to save."""
    for one in timed if gone else ():
        one.left_ns *= 1 - len(gone.intersection(one.site.ids)) / len(one.site.ids)


def _priced(causes: Iterable[Cause], times: dict[Site, Timed]) -> Iterable[_Tally]:
    """Each saving is taken out of its sites' `left_ns`, in proportion."""
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    causes = list(causes)
    found = {cause.sites[0] for cause in causes}
    for cause in causes:
        lead = cause.sites[0]
        if lead.recorded and not cause.of_the_call and _is_ttnns_doing(lead.recorded, cause.sites):
            continue
        if len(cause.sites) == 1:  # as most have, and a sweep has such causes for every row
            only = times[lead]
            # Once an op is set up like its twin, it has only those faults that the twin has too.
            if not lead.sound or (only.becomes and only.becomes not in found):
                continue
            ops = sound = [only]
            before = [left_ns := only.left_ns]
            kind: _Kind = (lead.op.signature,)
        else:
            ops = [times[site] for site in cause.sites]
            sound = [one for one in ops if one.site.sound]
            before, left_ns = [one.left_ns for one in ops], sum(one.left_ns for one in sound)
            kind = tuple(site.op.signature for site in cause.sites)
        if left_ns <= 0 or (saving_ns := cause.saving(ops)) <= 0:
            continue
        share = min(1, saving_ns / left_ns)
        if (own_share := share - cause.counted_ns / left_ns) > 0:
            tally = tallies[cause.topic, lead.name if cause.by_op else ""]
            for one in sound:
                saved_ns = own_share * one.left_ns * len(one.site.ids)
                tally.saved_ns[one.site] += saved_ns
                tally.by_kind_ns[kind] += saved_ns
            tally.changes_numerics |= cause.changes_numerics
            first = tally.firsts.get(kind)
            if not first or lead.position < first[0].sites[0].position:
                tally.firsts[kind] = cause, before
        for one in sound:
            one.left_ns *= 1 - share
            one.becomes = cause.twin or one.becomes
    return tallies.values()


def _is_ttnns_doing(first: Recorded, sites: Sequence[Site]) -> bool:
    """They are inner steps of calls, or all the steps of one: the user did not write them."""
    one_call = len(sites) > 1 and all(first.in_one_call_with(site.recorded) for site in sites)
    return one_call or all(site.is_inner for site in sites)


def _located(finding: Finding, trace: Trace, ops: pl.DataFrame) -> Finding:
    if finding.sources or not trace.places:
        return finding
    own = ops.select("id", "place", "kernel_ns").filter(col("id").is_in(finding.op_ids))
    by_place = own.group_by("place", maintain_order=True).agg(col("kernel_ns").sum())
    ranked = by_place.sort("kernel_ns", descending=True, maintain_order=True)
    return with_places(finding, trace, ranked["place"])


def _finding(rule: str, tally: _Tally, times: dict[Site, Timed]) -> Finding:
    """In the words of the first cause of the costliest kind."""
    example, left = tally.firsts[max(tally.by_kind_ns, key=tally.by_kind_ns.__getitem__)]
    ops = [replace(times[site], left_ns=ns) for site, ns in zip(example.sites, left, strict=True)]
    by_name: dict[str, int] = defaultdict(int)
    for site, ns in tally.saved_ns.items():
        by_name[site.name] += int(ns)
    ids = sorted(row for site in tally.saved_ns for row in site.ids)
    names = listing([name for name, _ in Counter(by_name).most_common()], 2)
    return Finding(
        rule=rule,
        title=f"{example.topic}: {names} ({count(len(ids), 'op')})",
        evidence=evidence_of(example, ops),
        change=example.change + _tune_hint(example),
        op_ids=tuple(ids),
        saving_ns=int(sum(tally.saved_ns.values())),
        changes_numerics=tally.changes_numerics,
        edit=_edit(example),
        example_id=example.sites[0].ids[0],
    )


def _edit(cause: Cause) -> CodeEdit | None:
    with suppress(NotRebuilt), trusting_arguments():
        if cause.edit and any(site.recorded for site in cause.sites):
            before, after, site = cause.edit()
            # A conversion of the weights is no argument, and must not be missed.
            changed = after.code if after.once else changed_arguments(before, after.call)
            return CodeEdit((site or cause.sites[0]).ids[0], wrapped(before), after.code, changed)
    return None


def _tune_hint(cause: Cause) -> str:
    site = cause.sites[0]
    with suppress(NotRebuilt):
        if cause.tunes and (recorded := site.call):
            from tenspeed.calls.candidates import is_tunable  # only a plan needs it

            if is_tunable(recorded):
                return f" `tenspeed tune TRACE {site.ids[0]}` times the choices."
    return ""
