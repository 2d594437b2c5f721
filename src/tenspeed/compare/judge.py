"""A verdict on each figure of a run.

Each op's mean must be within its margin of its target, and so must each group's total, which
catches a small slowdown of every op. For example, four ops of 100 µs with margins of 5% may each
take 105 µs. Their total of 400 µs has a margin of sqrt(4 * 5²) = 10 µs, so if all four take 104 µs,
each op passes and the total fails. Both are also judged in each layer alone (`layer_targets.py`).
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from polars import col

from tenspeed.compare.keys import figures
from tenspeed.compare.layer_targets import ByLayer
from tenspeed.compare.match import Match
from tenspeed.compare.new_ops import paid_shares
from tenspeed.compare.noise import Floats
from tenspeed.compare.sample import Sample
from tenspeed.formats.outline import CallSite
from tenspeed.formats.targets import (
    GAP,
    KERNEL,
    LAYER,
    MARGINS,
    SKEW,
    TOTAL,
    Entry,
    LayerTarget,
    Targets,
)

_MIN_TOTAL_MARGIN = 0.015  # a fraction of the total, for drift that the baseline runs do not show
_ROUNDING = 1e-12  # added to a total's margin, so that a lone op at its very limit passes both
# A fraction of its time. With less, one op in one layer fails nothing: real calls spike by 10%.
_MIN_LONE_SLOWDOWN = 0.15
_Row = dict[str, Any]  # a key's `figures`, its ops' indices `ats`, their `layers`, and more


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
    layers: tuple[str, ...] = ()  # such as "layer 3", if it is slower in those alone
    layers_percent: float | None = None  # over the target, in those layers
    source: CallSite | None = None  # of its first call; a missing op's is from the targets

    @property
    def percent(self) -> float | None:
        """Over the target."""
        if self.measured_ns is None or not self.target_ns:
            return None
        return 100 * (self.measured_ns / self.target_ns - 1)


def kind_of(value: float | None, target: float, margin: float) -> str:
    if value is None or math.isnan(value):
        return "unmeasured"
    if value > target + margin * target:
        return "slower"
    return "ok" if value >= target - margin * target else "faster"


def judge(
    sample: Sample, targets: Targets, matched: Match, allowed: Collection[str] = ()
) -> list[Verdict]:
    """Group by group, in the order that the ops ran. `allowed` is as in `new_ops.py`."""
    partial = sample.calls.filter("partial")["at"].implode()
    places = matched.keys.group_by("group", "key", "new", maintain_order=True).agg(
        ats="at", layers="layer", partial=col("at").is_in(partial).any()
    )
    table = figures(sample.calls, matched.keys, "new")  # in the same order
    first = sample.ops.select("id", "collective", "place")[table["at"]]
    rows: dict[str, list[_Row]] = {}
    for row in table.hstack(first).hstack(places.drop("group", "key", "new")).to_dicts():
        rows.setdefault(row["group"], []).append(row)
    run = _Judge(sample, targets, matched, allowed)
    names = dict.fromkeys([*rows, *sorted(targets.groups)])
    groups = [run.group(name, rows.get(name, [])) for name in names if name in targets.groups]
    paid = paid_shares({g.name: g.new_ns for g in groups}, {g.name: g.saved_ns for g in groups})
    return [one for g in groups for one in (*g.verdicts, *run.total(g, paid[g.name]))]


@dataclass(frozen=True)
class _Group:
    name: str
    verdicts: list[Verdict]  # on its ops
    judged: dict[str, _Row]  # the ops that have a target, by key
    new: list[_Row]  # those that have none, if they are allowed
    layers: int

    @property
    def new_ns(self) -> float:
        """In all its layers, as is `saved_ns`."""
        return float(sum(row[KERNEL] * len(row["ats"]) for row in self.new))

    @property
    def saved_ns(self) -> float:
        saved = 0.0
        for one in (one for one in self.verdicts if one.metric == KERNEL and one.target_ns):
            calls = len(self.judged[one.key]["ats"]) if one.key in self.judged else 0
            if one.kind == "faster":
                saved += ((one.target_ns or 0) - (one.measured_ns or 0)) * calls
            elif one.kind == "missing":
                saved += (one.target_ns or 0) * (self.layers - calls)
        return saved


@dataclass(frozen=True)
class _Judge:
    sample: Sample
    targets: Targets
    matched: Match
    allowed: Collection[str]

    @cached_property
    def metrics(self) -> list[str]:
        judged = {KERNEL: True, GAP: self.sample.kind == "replay", SKEW: not self.targets.is_galaxy}
        return [metric for metric in judged if judged[metric]]

    @cached_property
    def times_ns(self) -> Floats:
        return np.array(self.sample.times_ns, float)

    @property
    def min_change_ns(self) -> float:
        return self.targets.record.min_change_ns if self.targets.record else 0

    def group(self, group: str, rows: list[_Row]) -> _Group:
        entries, record = self.targets.groups[group], self.targets.record
        # An entry that was added by hand is not among the recorded ops.
        listed = dict(record.ops.get(group, [])) if record else entries
        found, judged, new = [], {}, []
        for row in rows:
            key = row["key"]
            if key not in entries or (row["new"] and key in listed):
                one = Verdict(group, key, KERNEL, "new", row[KERNEL], id=row["id"])
                if "new" in self.allowed and (row[f"{KERNEL}_lacking"] or row["partial"]):
                    found.append(replace(one, kind="unmeasured", measured_ns=None))
                else:
                    found.append(one)
                    new += [row] * ("new" in self.allowed)
            elif (group, key) not in self.matched.missing or "missing" in self.allowed:
                judged[key] = row
                found += (_if_sure(one, [row]) for one in self._op(row, entries[key]))
        found += [
            Verdict(group, key, KERNEL, "missing", None, entry.get(KERNEL), op_name=_named(entry))
            for key, entry in sorted(entries.items())
            if key not in judged or (group, key) in self.matched.missing
        ]
        places = {row["id"]: row["place"] for row in rows}
        found = [self._with_source(one, places) for one in found]
        layers = max((len(row["ats"]) for row in judged.values() or rows), default=1)
        return _Group(group, found, judged, new, layers)

    def total(self, group: _Group, paid_share: float) -> Iterator[Verdict]:
        """Of the ops that passed: a slow op would fail twice, and a fast one would hide a slowdown
        of the others. New ops that are allowed count too, with a target for the share that is paid.

        The ops' noise is taken to be independent, so their margins add as a root sum of squares.
        What they share shows in the total's own margin, from the baseline runs.
        """
        ops = [one for one in group.verdicts if one.metric == KERNEL and one.kind == "ok"]
        rows, new_ns = [group.judged[op.key] for op in ops], group.new_ns / group.layers
        target = sum(op.target_ns or 0 for op in ops) + paid_share * new_ns
        value = sum(op.measured_ns or 0 for op in ops) + new_ns
        if not target:
            if new_ns:
                yield Verdict(group.name, TOTAL, KERNEL, "slower", value, 0)
            return
        own = math.hypot(*((op.target_ns or 0) * (op.margin_percent or 0) / 100 for op in ops))
        shared = self.targets.record.total_margins.get(group.name, 0) if self.targets.record else 0
        margin = max(own / target, shared, _MIN_TOTAL_MARGIN)
        kind = kind_of(value, target, margin + _ROUNDING)
        total = Verdict(group.name, TOTAL, KERNEL, kind, value, target, 100 * margin)
        unpaid_ns: Counter[int] = Counter()
        for row in group.new:
            for layer, at in zip(row["layers"], row["ats"], strict=True):
                unpaid_ns[layer] += round((1 - paid_share) * self.times_ns[at])
        yield _if_sure(self._with_layers(total, rows, margin, unpaid_ns) if rows else total, rows)

    def _with_source(self, one: Verdict, places: dict[int, int | None]) -> Verdict:
        if one.id is not None:
            source = self.sample.source_of(places[one.id])
        else:
            lines = self.targets.record.lines if self.targets.record else {}
            source = lines.get(one.group, {}).get(one.key)
        return replace(one, source=source) if source else one

    def _op(self, row: _Row, entry: Entry) -> Iterator[Verdict]:
        opens_pass = row["at"] == 0  # the gap before it belongs to whatever ran earlier
        placeholder = row["group"] == LAYER and entry.get(GAP) == 1  # in Galaxy's prefill targets
        for metric in self.metrics:
            if metric not in entry or (metric == GAP and (opens_pass or placeholder)):
                continue
            value = None if row[f"{metric}_lacking"] else row[metric]
            target, margin = entry[metric], entry[MARGINS[metric]]
            if target:  # a change counts once for each layer
                margin = max(margin, self.min_change_ns / (target * len(row["ats"])))
            figure = (row["group"], row["key"], metric, kind_of(value, target, margin))
            one = Verdict(*figure, value, target, 100 * margin, row["id"], _named(entry))
            if metric == KERNEL and value is None:
                yield one
                return  # a lost row has no other figure either
            least = margin if one.kind == "slower" else max(margin, _MIN_LONE_SLOWDOWN)
            yield self._with_layers(one, [row], least) if metric == KERNEL else one

    def _with_layers(
        self, one: Verdict, rows: list[_Row], least_margin: float, more_ns: Mapping[int, int] = {}
    ) -> Verdict:
        """`one` is about the sum of `rows`, and of `more_ns` in each layer. It becomes `slower` if
        single layers are."""
        numbers = rows[0]["layers"]
        named, percent = [], None
        if len(numbers) == 1 and numbers[0] and one.kind == "slower":
            named, percent = numbers, one.percent
        elif (target := self._layer_target(one.group, one.key)) and (times := self._sum(rows)):
            if more_ns:
                times = replace(times, ns=times.ns + [more_ns.get(n, 0) for n in times.numbers])
            # A total's margin is that of the whole layer, whichever ops are left in it.
            whole = self._whole_ns(one.group) / (one.target_ns or 1) if one.key == TOTAL else 1
            margin = max(target.margin * whole, least_margin)
            named, percent = times.slower(
                np.maximum(margin * times.expected_ns, self.min_change_ns)
            )
        if not named:
            return one
        layers = tuple(f"layer {number}" for number in named)
        return replace(one, kind="slower", layers=layers, layers_percent=percent)

    def _layer_target(self, group: str, key: str) -> LayerTarget | None:
        return self.targets.record.by_layer.get(group, {}).get(key) if self.targets.record else None

    def _whole_ns(self, group: str) -> float:
        return float(sum(entry.get(KERNEL, 0) for entry in self.targets.groups[group].values()))

    def _sum(self, rows: list[_Row]) -> ByLayer | None:
        """Of those `rows` that have a target for each of their layers."""
        total = None
        for row in rows:
            layered = self._layer_target(row["group"], row["key"])
            target = self.targets.groups[row["group"]][row["key"]][KERNEL]
            if layered and target and len(layered.ratios) == len(row["ats"]):
                expected = target * np.array(layered.ratios)
                one = ByLayer(row["layers"], self.times_ns[row["ats"]], expected)
                total = total + one if total else one
        return total


def _if_sure(one: Verdict, rows: list[_Row]) -> Verdict:
    """If a chip went untimed, it may have been the slowest, so a change may be no change."""
    # A true time can only be longer, unless it is a collective's mean or a gap.
    least = one.kind == "slower" and one.metric == KERNEL
    doubts = (row["partial"] and (row["collective"] or not least) for row in rows)
    if one.kind in ("slower", "faster") and any(doubts):
        return Verdict(
            *(one.group, one.key, one.metric, "unmeasured", None, one.target_ns),
            *(one.margin_percent, one.id, one.op_name),
        )
    return one


def _named(entry: Entry) -> str | None:
    return name if isinstance(name := entry.get("op_name"), str) else None
