"""What differs between two plans: ops added, removed and changed, and the peaks of memory.

Ops are aligned (`align.py`), and only ops of one name pair. The text of an op's line helps to
choose its partner, but a line that was moved or reworded is no change by itself.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import polars as pl

from tenspeed.compare.align import OpSequence, align
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.formats.outline import CallSite, OpRun, Outline, Peak
from tenspeed.ops.differences import Difference, every_difference
from tenspeed.ops.names import lasting_name
from tenspeed.trace.layers import Stack
from tenspeed.units import listing, size

# With less than this share of the shorter side's ops in common, it is another model.
_MIN_SHARED = 0.5
_MIN_OPS_TO_TELL = 8  # one edit can rewrite a plan of fewer
_MIN_OF_GROWTH = 0.25  # of a peak's; tensors that explain less are not named as its cause
_Pair = tuple[int | None, int | None]  # an op's index in the run before, and in the run after


@dataclass(frozen=True)
class PlanChange:
    """The calls at one line that changed alike. It has `OpChange`'s fields, with null times."""

    name: str
    kind: str  # added, removed or changed
    source: CallSite | None  # a removed op's is in the code as it was
    calls: int
    category: str
    shape: str
    layers: list[str]
    group: str  # of its first call, as is `key`
    key: str
    before_id: int | None
    after_id: int | None
    differences: list[Difference]
    delta_ns: None = None
    before_ns: None = None
    after_ns: None = None


@dataclass(frozen=True)
class PeakChange:
    before_bytes: int
    after_bytes: int
    source: CallSite | None  # of the op that runs at the peak, after
    cause: str = ""  # of growth: the tensors that grew most, and the lines that made them

    @property
    def delta_bytes(self) -> int:
        return self.after_bytes - self.before_bytes


@dataclass(frozen=True)
class PlanChanges:
    changes: list[PlanChange]  # those of most calls first, and else as they ran
    peaks: dict[str, PeakChange]  # l1 and dram
    ops: dict[str, int]  # how many are paired, added and removed
    runs: tuple[OpRun, OpRun]  # that were compared
    other_model: bool
    warnings: list[str]
    pairs: list[_Pair]  # of ids
    keeps_end: bool  # no op like the last one before was removed, so the plan did not stop early


def plan_changes(
    before: Outline,
    after: Outline,
    ids: tuple[list[list[int]] | None, list[list[int]]],
    kept: tuple[set[int], set[int]] | None = None,
) -> PlanChanges:
    """`ids` are from `outline_of`; targets have none. `kept` has those of each side to compare."""
    old, new = ([op.description() for op in side.ops] for side in (before, after))

    @cache
    def differences(then: int, now: int) -> tuple[Difference, ...]:
        cores = before.ops[then].cores, after.ops[now].cores
        return tuple(every_difference(old[then], new[now], cores))

    which, pairs = _aligned(before, after)
    runs = before.runs[which], after.runs[which]

    def ids_of(pair: _Pair) -> _Pair:
        then, now = (
            None if at is None or not side else side[which][at]
            for at, side in zip(pair, ids, strict=True)
        )
        return then, now

    if kept:
        pairs = [p for p in pairs if ids_of(p)[0] in kept[0] or ids_of(p)[1] in kept[1]]
    alike: dict[object, list[_Pair]] = defaultdict(list)
    shared = 0
    for then, now in pairs:
        if now is not None and then is not None:
            was, op = runs[0].order[then], runs[1].order[now]
            found = differences(was, op)
            shared += not found or before.ops[was].code[:1] == after.ops[op].code[:1]
            if found:
                change = new[op].name, new[op].input_sizes, found
                alike["changed", after.ops[op].source, change].append((then, now))
        elif now is not None:
            op = runs[1].order[now]
            alike["added", after.ops[op].source, new[op].signature].append((then, now))
        elif then is not None:
            was = runs[0].order[then]
            alike["removed", before.ops[was].source, old[was].signature].append((then, now))

    keys = _keys(before, runs[0]), _keys(after, runs[1])
    changes = []
    for calls in sorted(alike.values(), key=len, reverse=True):
        then, now = calls[0]
        side = 0 if now is None else 1
        ats = [at for call in calls if (at := call[side]) is not None]
        op = runs[side].order[ats[0]]
        described = (old, new)[side][op]
        paired = then is not None and now is not None
        changes.append(
            PlanChange(
                name=described.name,
                kind="changed" if paired else ("removed", "added")[side],
                source=(before, after)[side].ops[op].source,
                calls=len(calls),
                category=described.category,
                shape=described.input_sizes,
                layers=keys[side]["title"].gather(ats).unique(maintain_order=True).to_list(),
                group=keys[side]["group"][ats[0]],
                key=keys[side]["key"][ats[0]],
                before_id=ids_of(calls[0])[0],
                after_id=ids_of(calls[0])[1],
                differences=[*differences(runs[0].order[then or 0], op)] if paired else [],
            )
        )
    added, removed = (sum(pair[side] is None for pair in pairs) for side in (0, 1))
    peaks = {"l1": (runs[0].l1, runs[1].l1), "dram": (runs[0].dram, runs[1].dram)}
    fewest = min(len(run.order) for run in runs)
    gone = {old[runs[0].order[then or 0]].signature for then, now in pairs if now is None}
    return PlanChanges(
        changes=changes,
        peaks={
            memory: PeakChange(
                first.bytes, last.bytes, after.ops[last.op].source, _cause(first, last)
            )
            for memory, (first, last) in peaks.items()
        },
        ops={"paired": len(pairs) - added - removed, "added": added, "removed": removed},
        runs=runs,
        other_model=not kept and fewest >= _MIN_OPS_TO_TELL and shared < _MIN_SHARED * fewest,
        warnings=_warnings(before, after, which),
        pairs=[*map(ids_of, pairs)],
        keeps_end=gone.isdisjoint(old[op].signature for op in runs[0].order[-1:]),
    )


def _cause(before: Peak, after: Peak) -> str:
    """Tensors are told by shape and type, which survive an edit of their line."""
    grown = {name: now - before.tensors.get(name, 0) for name, now in after.tensors.items()}
    name, growth = max(grown, key=grown.__getitem__, default=""), after.bytes - before.bytes
    if not (name and growth > 0 and grown[name] >= _MIN_OF_GROWTH * growth):
        return ""
    lines = listing(after.made_at.get(name) or ["an unknown line"], 2)
    return f"{size(grown[name])} more is in {name} tensors, made at {lines}"


def _aligned(before: Outline, after: Outline) -> tuple[int, list[_Pair]]:
    """Which of their `runs` are compared, and those runs' ops in pairs.

    That is their passes, but in two cases the wholes. The passes may be the same while what runs
    around them is not. Or a change may hide one side's passes: `abc abc` is two, and `abc abXc` is
    one. That shows in the wholes leaving fewer ops unpaired.
    """
    passes = _pairs(before, after, 0)
    if len(before.runs) == len(after.runs) == 1:
        return 0, passes
    if _signatures(before, 0) == _signatures(after, 0):
        around = before.passes == after.passes and _signatures(before, -1) != _signatures(after, -1)
        return (-1, _pairs(before, after, -1)) if around else (0, passes)
    # The wholes leave at least the difference of their lengths unpaired.
    if abs(len(before.runs[-1].order) - len(after.runs[-1].order)) >= _unpaired(passes):
        return 0, passes
    wholes = _pairs(before, after, -1)
    return (-1, wholes) if _unpaired(wholes) < _unpaired(passes) else (0, passes)


def _signatures(outline: Outline, which: int) -> list[int]:
    known = [op.description().signature for op in outline.ops]
    return [known[op] for op in outline.runs[which].order]


def _unpaired(pairs: list[_Pair]) -> int:
    return sum(None in pair for pair in pairs)


def _pairs(before: Outline, after: Outline, which: int) -> list[_Pair]:
    """In the order that they ran. A removed op comes after the one that it followed."""
    if _signatures(before, which) == _signatures(after, which):
        return [(n, n) for n in range(len(before.runs[which].order))]
    old, new = (_sequence(side, side.runs[which]) for side in (before, after))
    partners = align(old, new)
    taken = set(partners.values())
    placed: list[tuple[int, _Pair]] = []
    last = -1
    for then in range(len(old.traits)):
        last = partners.get(then, last)
        placed.append((last, (then, partners.get(then))))
    placed += [(now, (None, now)) for now in range(len(new.traits)) if now not in taken]
    return [pair for _, pair in sorted(placed, key=lambda one: one[0])]


def _sequence(outline: Outline, run: OpRun) -> OpSequence:
    traits = []
    for op in outline.ops:
        described, call = op.description(), op.source and op.source.call
        name, signature = lasting_name(op.name), described.signature
        traits.append((name, signature, described.input_sizes, call, op.code[:1], op.code))
    return OpSequence([traits[op] for op in run.order], [None] * len(run.order))


def _keys(outline: Outline, run: OpRun) -> pl.DataFrame:
    names = pl.DataFrame({"name": [outline.ops[op].name for op in run.order]})
    stack = Stack(tuple(run.layer_edges), tuple(run.layer_kinds))
    return keyed(names, sections_of(stack, len(names)))


def _warnings(before: Outline, after: Outline, which: int) -> list[str]:
    warnings = []
    if before.ttnn != after.ttnn:
        warnings.append(
            f"ttnn was {before.ttnn}, and is {after.ttnn}. Some changes may be its own, and not "
            "your code's."
        )
    then, now = ({*_signatures(side, -1)} - {*_signatures(side, which)} for side in (before, after))
    if then != now:
        warnings.append(
            "The ops outside the pass, as in set-up, differ too. They are not listed; name "
            "signposts around them for that."
        )
    return warnings
