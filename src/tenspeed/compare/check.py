"""Judging a run by its targets.

Each op's mean must be within its margin of its target, and so must each group's total, which
catches a small slowdown of every op. For example, four ops of 100 µs with margins of 5% may each
take 105 µs. Their total of 400 µs has a margin of sqrt(4 * 5²) = 10 µs, so if all four take 104 µs,
each op passes and the total fails.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tenspeed.compare.keys import figures
from tenspeed.compare.match import Match, match, other_workload
from tenspeed.compare.sample import Sample, sample_of, with_num_layers
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import (
    GAP,
    KERNEL,
    LAYER,
    MARGINS,
    MODEL,
    SKEW,
    Entry,
    Method,
    Targets,
    read_targets,
)
from tenspeed.trace.model import Trace
from tenspeed.units import count, listing

TOTAL = "total"
_MIN_TOTAL_MARGIN = 0.015  # a fraction of the total, for drift that the baseline runs do not show
_ROUNDING = 1e-12  # added to a total's margin, so that a lone op at its very limit passes both
_FAILING = ("slower", "missing", "new", "unmeasured")


@dataclass(frozen=True)
class Verdict:
    group: str
    key: str
    metric: str
    kind: str  # ok, faster, slower, missing, new or unmeasured
    measured_ns: float | None = None
    target_ns: float | None = None
    margin_percent: float | None = None
    id: int | None = None  # the row of its first call
    op_name: str | None = None  # what the targets call it, if anything

    @property
    def percent(self) -> float | None:
        """Over the target."""
        if self.measured_ns is None or not self.target_ns:
            return None
        return 100 * (self.measured_ns / self.target_ns - 1)


@dataclass(frozen=True, eq=False)
class Check:
    """`passed`, `failures`, `verdicts` and `warnings` are public."""

    verdicts: list[Verdict] = field(repr=False)
    failures: list[Verdict]
    warnings: tuple[str, ...]
    sample: Sample = field(repr=False)
    targets: Targets = field(repr=False)
    match: Match = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def stale(self) -> list[Verdict]:
        """What is faster than its target, and no failure."""
        failures = set(self.failures)
        return [one for one in self.verdicts if one.kind == "faster" and one not in failures]


def check(
    trace: Trace,
    targets: Targets | str | os.PathLike[str],
    *,
    fail_faster: bool = False,
    num_layers: int | None = None,
    like: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
) -> Check:
    """What `tenspeed check` shows; the arguments are its flags."""
    targets = targets if isinstance(targets, Targets) else read_targets(targets)
    method = method_for(targets, Method(like, start_signpost, end_signpost))
    sample = sample_of(trace, method, layered=is_layered(targets))
    sample = with_num_layers(sample, num_layers)
    matched = match(sample, targets)
    failing = (*_FAILING, "faster") if fail_faster else _FAILING
    verdicts = judge(sample, targets, matched)
    if not verdicts:
        raise TenspeedError(
            f"{targets.name}: it has only gaps, which are judged in replayed passes, and "
            f"{sample.source} has none. Add kernel times, or profile a replay."
        )
    failures = [one for one in verdicts if one.kind in failing]
    warnings = [*sample.warnings, *_notes(sample, targets, matched)]
    if faster := [one.key for one in verdicts if one.kind == "faster" and not fail_faster]:
        warnings.append(
            f"Faster than the target, which is stale: {listing([*dict.fromkeys(faster)], 3)}. A "
            "slowdown back to it would pass, so update the targets."
        )
    if not (targets.record or like) and any(one.kind in ("slower", "faster") for one in failures):
        test = "galaxy" if targets.is_galaxy else "tt-metal"
        warnings.append(
            "tt-metal's tests take their figures from other passes and chips. If one of them "
            f"measured these targets, give --like {test}."
        )
    return Check(verdicts, failures, tuple(warnings), sample, targets, matched)


def method_for(targets: Targets, given: Method) -> Method:
    """The method that the targets recorded, overridden by any flags that were given."""
    recorded = targets.record.method if targets.record else Method()
    named = given.start_signpost is not None or given.end_signpost is not None
    return msgspec.structs.replace(given if named else recorded, like=given.like or recorded.like)


def is_layered(targets: Targets) -> bool:
    return targets.groups.keys().isdisjoint([MODEL, LAYER])


def judge(sample: Sample, targets: Targets, matched: Match) -> list[Verdict]:
    """Group by group, in the order that the ops ran."""
    ids = sample.ops["id"]
    metrics = [KERNEL]
    if sample.kind == "replay":
        metrics.append(GAP)
    if not targets.is_galaxy:
        metrics.append(SKEW)
    rows = figures(sample.calls, matched.keys, "new").to_dicts()
    verdicts = []
    for group in dict.fromkeys([*(row["group"] for row in rows), *sorted(targets.groups)]):
        if (entries := targets.groups.get(group)) is None:
            continue
        found, seen = [], set()
        # An entry that was added by hand is not among the recorded ops.
        listed = dict(targets.record.ops.get(group, [])) if targets.record else entries
        for row in (row for row in rows if row["group"] == group):
            key, first = row["key"], ids[row["at"]]
            if key not in entries or (row["new"] and key in listed):
                found.append(Verdict(group, key, KERNEL, "new", row[KERNEL], id=first))
            elif (group, key) not in matched.missing:
                seen.add(key)
                found += _of_op(row, entries[key], metrics, first)
        found += [
            Verdict(group, key, KERNEL, "missing", None, entry.get(KERNEL), op_name=_named(entry))
            for key, entry in sorted(entries.items())
            if key not in seen
        ]
        # The total is of the ops that passed: a slow op would fail twice, and a fast one would
        # hide a slowdown of the others.
        rest = [one for one in found if one.metric == KERNEL and one.kind == "ok"]
        shared = targets.record.total_margins.get(group, 0) if targets.record else 0
        verdicts += [*found, *_total(group, rest, shared)]
    return verdicts


def _of_op(row: dict[str, Any], entry: Entry, metrics: list[str], first: int) -> Iterator[Verdict]:
    opens_pass = row["at"] == 0  # the gap before it belongs to whatever ran earlier
    placeholder = row["group"] == LAYER and entry.get(GAP) == 1  # in Galaxy's prefill targets
    for metric in metrics:
        if metric not in entry or (metric == GAP and (opens_pass or placeholder)):
            continue
        value = None if row[f"{metric}_lacking"] else row[metric]
        target, margin = entry[metric], entry[MARGINS[metric]]
        kind = kind_of(value, target, margin)
        place = (row["group"], row["key"], metric)
        yield Verdict(*place, kind, value, target, 100 * margin, first, _named(entry))
        if metric == KERNEL and value is None:
            return  # a lost row has no other figure either


def kind_of(value: float | None, target: float, margin: float) -> str:
    if value is None or math.isnan(value):
        return "unmeasured"
    if value > target + margin * target:
        return "slower"
    return "ok" if value >= target - margin * target else "faster"


def _total(group: str, ops: list[Verdict], shared_margin: float) -> Iterator[Verdict]:
    """The ops' noise is taken to be independent, so their margins add as a root sum of squares.
    `shared_margin` is the total's own, from the baseline runs."""
    if target := sum(op.target_ns or 0 for op in ops):
        value = sum(op.measured_ns or 0 for op in ops)
        own = math.hypot(*((op.target_ns or 0) * (op.margin_percent or 0) / 100 for op in ops))
        margin = max(own / target, shared_margin, _MIN_TOTAL_MARGIN)
        kind = kind_of(value, target, margin + _ROUNDING)
        yield Verdict(group, TOTAL, KERNEL, kind, value, target, 100 * margin)


def _named(entry: Entry) -> str | None:
    return name if isinstance(name := entry.get("op_name"), str) else None


def _notes(sample: Sample, targets: Targets, matched: Match) -> list[str]:
    notes = other_workload(sample, targets.record) if targets.record else []
    entries = (entry for group in targets.groups.values() for entry in group.values())
    replayed = not targets.record or targets.record.passes == "replay"
    if sample.kind != "replay" and replayed and any(GAP in entry for entry in entries):
        notes.append("Gaps are not judged: in a pass that is no replay, the host sets them.")
    judged = matched.keys["group"].is_in(list(targets.groups)).sum()
    if left := len(sample.ops) - int(judged):
        notes.append(
            f"{count(left, 'op')} of {len(sample.ops):,} are in no group that the targets have, "
            "and are not judged. `tenspeed baseline` writes targets for all."
        )
    return notes
