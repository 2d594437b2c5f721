"""Running the rules, so that no two findings count the same time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from tenspeed.cost.rates import Costs
from tenspeed.explain.findings import gaps, measured, placement, sequences, tuning, waste
from tenspeed.explain.findings.cause import Cause, Site, Timed
from tenspeed.explain.findings.finding import Finding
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


@dataclass
class _Tally:
    """The causes of one topic, which become one finding in the words of the costliest."""

    best: Cause
    evidence: str = ""
    best_ns: float = 0
    saved_ns: dict[Site, float] = field(default_factory=lambda: defaultdict(float))


def find(ops: pl.DataFrame, host_ops: pl.DataFrame, costs: Costs) -> list[Finding]:
    """The largest saving first."""
    timed = sites_of(ops, costs)
    times = {one.site: one for one in timed}
    sites = list(times)
    findings = gaps.findings(costs.trace, ops, host_ops)
    for rule in RULES:
        causes = rule.find(sites) if isinstance(rule, Rule) else rule.find(timed)
        findings += (_finding(rule.find.__name__, tally) for tally in _priced(causes, times))
    least = max(_LEAST_NS, _LEAST_SHARE * int(ops["kernel_ns"].sum()))
    return sorted((f for f in findings if f.saving_ns >= least), key=lambda f: -f.saving_ns)


def _priced(causes: Iterable[Cause], times: dict[Site, Timed]) -> Iterable[_Tally]:
    """Each saving is taken out of its sites' `left_ns`, in proportion."""
    tallies: dict[tuple[str, str], _Tally] = {}
    for cause in causes:
        ops = [times[site] for site in cause.sites]
        sound = [one for one in ops if one.site.sound]
        left_ns = sum(one.left_ns for one in sound)
        if left_ns <= 0 or (saving_ns := cause.saving(ops)) <= 0:
            continue
        share = min(1, saving_ns / left_ns)
        if (own_share := share - cause.counted_ns / left_ns) > 0:
            key = cause.topic, cause.sites[0].name if cause.by_op else ""
            tally = tallies.setdefault(key, _Tally(cause))
            saved = {one.site: own_share * one.left_ns * len(one.site.ids) for one in sound}
            for site, ns in saved.items():
                tally.saved_ns[site] += ns
            if (total_ns := sum(saved.values())) > tally.best_ns:
                tally.best, tally.best_ns, tally.evidence = cause, total_ns, evidence_of(cause, ops)
        for one in sound:
            one.left_ns *= 1 - share
    return tallies.values()


def _finding(rule: str, tally: _Tally) -> Finding:
    by_name: Counter[str] = Counter()
    for site, ns in tally.saved_ns.items():
        by_name[site.name] += int(ns)
    ids = sorted(row for site in tally.saved_ns for row in site.ids)
    names = listing([name for name, _ in by_name.most_common()], 2)
    return Finding(
        rule=rule,
        title=f"{tally.best.topic}: {names} ({count(len(ids), 'op')})",
        evidence=tally.evidence,
        change=tally.best.change,
        op_ids=tuple(ids),
        saving_ns=int(sum(tally.saved_ns.values())),
        changes_numerics=tally.best.changes_numerics,
    )
