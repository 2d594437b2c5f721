"""Running the rules, so that no two findings count the same time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import polars as pl

from tenspeed.cost.rates import Costs
from tenspeed.explain.findings import chips, gaps, placement, sequences, tuning, waste
from tenspeed.explain.findings.model import Claim, Finding, Rule, Site
from tenspeed.explain.findings.sites import sites_of
from tenspeed.units import count, listing

# Each rule sees the time that those before it left. So those with a sure cause and cure come
# first, and last the ones that only see that an op is slow.
RULES: tuple[Rule, ...] = (
    chips.chip_imbalance,
    chips.collective_wait,
    sequences.unfused_attention,
    sequences.unfused_heads,
    sequences.unfused_matmul,
    tuning.dram_sharding,
    tuning.few_cores,
    placement.round_trip,
    placement.sliced_conv,
    placement.dram_traffic,
    waste.padding,
    tuning.matmul_config,
    tuning.conv_config,
    tuning.attention_config,
    chips.slow_collective,
    tuning.fidelity,
    sequences.shared_input,
    waste.slow_movement,
    waste.above_floor,
    waste.tiny_ops,
)
_LEAST_SHARE = 0.01  # of the kernel time in scope; a smaller saving is noise
_LEAST_NS = 1000


@dataclass
class _Tally:
    best: Claim  # the one that saves most, whose words the finding takes
    best_ns: float = 0
    saved_ns: dict[Site, float] = field(default_factory=lambda: defaultdict(float))


def find(ops: pl.DataFrame, host_ops: pl.DataFrame, costs: Costs) -> list[Finding]:
    """The largest saving first."""
    sites = sites_of(ops, costs)
    findings = gaps.findings(costs.trace, ops, host_ops)
    for rule in RULES:
        tallies: dict[tuple[str, str], _Tally] = {}
        for claim in rule(sites):
            if shares := _settle(claim):
                key = (claim.topic, claim.sites[0].name if claim.by_op else "")
                tally = tallies.setdefault(key, _Tally(claim))
                for site, ns in shares.items():
                    tally.saved_ns[site] += ns
                if (total := sum(shares.values())) > tally.best_ns:
                    tally.best, tally.best_ns = claim, total
        findings += (_finding(rule.__name__, tally) for tally in tallies.values())
    least = max(_LEAST_NS, _LEAST_SHARE * int(ops["kernel_ns"].sum()))
    return sorted((f for f in findings if f.saving_ns >= least), key=lambda f: -f.saving_ns)


def _settle(claim: Claim) -> dict[Site, float]:
    """Take the saving out of the sites in proportion, and give each one's total over its calls."""
    sites = [site for site in claim.sites if site.sound]
    left = sum(site.left_ns for site in sites)
    if claim.saving_ns <= 0 or left <= 0:
        return {}
    share = min(1, claim.saving_ns / left)
    own = max(0, share - claim.counted_ns / left)
    saved = {site: own * site.left_ns * len(site.ids) for site in sites if own}
    for site in sites:
        site.left_ns *= 1 - share
    return saved


def _finding(rule: str, tally: _Tally) -> Finding:
    by_name: Counter[str] = Counter()
    for site, ns in tally.saved_ns.items():
        by_name[site.name] += int(ns)
    ids = sorted(row for site in tally.saved_ns for row in site.ids)
    names = listing([name for name, _ in by_name.most_common()], 2)
    return Finding(
        rule=rule,
        title=f"{tally.best.topic}: {names} ({count(len(ids), 'op')})",
        evidence=tally.best.evidence,
        change=tally.best.change,
        op_ids=tuple(ids),
        saving_ns=int(sum(tally.saved_ns.values())),
        changes_numerics=tally.best.changes_numerics,
    )
