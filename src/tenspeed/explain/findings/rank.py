"""Running the rules, so that no two findings count the same time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tenspeed.cost.rates import Costs
from tenspeed.explain.findings import gaps, measured, placement, sequences, tuning, twins, waste
from tenspeed.explain.findings.cause import Cause, Site, Timed
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.findings.setup import without_setup
from tenspeed.explain.findings.sites import sites_of
from tenspeed.explain.findings.wording import evidence_of
from tenspeed.units import count, listing


@dataclass(frozen=True)
class Rule:
    """It sees no times, so it can run where there are none. Users know it by `find`'s name."""

    find: Callable[[Sequence[Site]], Iterable[Cause]]


@dataclass(frozen=True)
class TimedRule:
    find: Callable[[Sequence[Timed]], Iterable[Cause]]


# Each rule can save only the time that those before it left. So those with a sure cause and cure
# come first, and last the ones that only see that an op is slow.
RULES = (
    TimedRule(measured.chip_imbalance),
    TimedRule(measured.collective_wait),
    TimedRule(twins.costly_setting),
    Rule(sequences.unfused_attention),
    Rule(sequences.unfused_heads),
    Rule(sequences.unfused_matmul),
    Rule(tuning.dram_sharding),
    Rule(tuning.few_cores),
    Rule(placement.round_trip),
    Rule(placement.sliced_conv),
    Rule(placement.dram_traffic),
    Rule(waste.padding),
    Rule(tuning.matmul_config),
    Rule(tuning.conv_config),
    TimedRule(measured.attention_config),
    TimedRule(measured.slow_collective),
    Rule(tuning.fidelity),
    Rule(sequences.shared_input),
    TimedRule(measured.slow_movement),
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


def find(ops: pl.DataFrame, host_ops: pl.DataFrame, costs: Costs) -> list[Finding]:
    """The largest saving first."""
    steady = without_setup(ops, costs.trace)
    timed = sites_of(steady, costs)
    times = {one.site: one for one in timed}
    sites = list(times)
    findings = gaps.findings(costs.trace, ops, steady, host_ops)
    least = max(_LEAST_NS, _LEAST_SHARE * int(steady["kernel_ns"].sum()))
    for rule in RULES:
        causes = rule.find(sites) if isinstance(rule, Rule) else rule.find(timed)
        large = (one for one in _priced(causes, times) if sum(one.saved_ns.values()) >= least)
        findings += (_finding(rule.find.__name__, one, times) for one in large)
    return sorted((f for f in findings if f.saving_ns >= least), key=lambda f: -f.saving_ns)


def _priced(causes: Iterable[Cause], times: dict[Site, Timed]) -> Iterable[_Tally]:
    """Each saving is taken out of its sites' `left_ns`, in proportion."""
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    causes = list(causes)
    found = {cause.sites[0] for cause in causes}
    for cause in causes:
        ops = [times[site] for site in cause.sites]
        # Once an op is set up like its twin, it has only those faults that the twin has too.
        if len(ops) == 1 and ops[0].becomes and ops[0].becomes not in found:
            continue
        sound = [one for one in ops if one.site.sound]
        left_ns = sum([one.left_ns for one in sound])
        if left_ns <= 0 or (saving_ns := cause.saving(ops)) <= 0:
            continue
        share = min(1, saving_ns / left_ns)
        if (own_share := share - cause.counted_ns / left_ns) > 0:
            key = cause.topic, cause.sites[0].name if cause.by_op else ""
            tally, kind = tallies[key], tuple([site.op.signature for site in cause.sites])
            for one in sound:
                saved_ns = own_share * one.left_ns * len(one.site.ids)
                tally.saved_ns[one.site] += saved_ns
                tally.by_kind_ns[kind] += saved_ns
            first = tally.firsts.get(kind)
            if not first or cause.sites[0].position < first[0].sites[0].position:
                tally.firsts[kind] = cause, [one.left_ns for one in ops]
        for one in sound:
            one.left_ns *= 1 - share
            one.becomes = cause.twin or one.becomes
    return tallies.values()


def _finding(rule: str, tally: _Tally, times: dict[Site, Timed]) -> Finding:
    """In the words of the first cause of the costliest kind."""
    example, left = tally.firsts[max(tally.by_kind_ns, key=tally.by_kind_ns.__getitem__)]
    ops = [replace(times[site], left_ns=ns) for site, ns in zip(example.sites, left, strict=True)]
    by_name: Counter[str] = Counter()
    for site, ns in tally.saved_ns.items():
        by_name[site.name] += int(ns)
    ids = sorted(row for site in tally.saved_ns for row in site.ids)
    names = listing([name for name, _ in by_name.most_common()], 2)
    return Finding(
        rule=rule,
        title=f"{example.topic}: {names} ({count(len(ids), 'op')})",
        evidence=evidence_of(example, ops),
        change=example.change,
        op_ids=tuple(ids),
        saving_ns=int(sum(tally.saved_ns.values())),
        changes_numerics=example.changes_numerics,
    )
