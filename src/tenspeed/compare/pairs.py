"""Two sets of runs as one table, with a row for each op that either side has."""

from collections import Counter
from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.compare.align import OpSequence, align
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import KERNEL, MID
from tenspeed.ops.description import Description
from tenspeed.ops.names import lasting_name
from tenspeed.units import count

_FACTS = ("id", "name", "category", "desc", "cores", "signature")
# A head or tail that gained this much of a layer's ops holds a layer that was not recognised.
_HIDDEN_LAYER_SHARE = 1 / 3
_HIDDEN_LAYER_MIN_OPS = 2  # one such op, a final norm say, is ordinary


@dataclass(frozen=True)
class RunSet:
    """One side of a diff: its runs, reduced to the ops of a pass or of one repeat of the layers.

    A slot is one of those ops. A unit is the same op in every layer of a kind, whose calls should
    all take the same time. Two runs of three layers of five ops have 5 units, 15 slots, 30 calls.
    """

    first: Sample
    runs: int
    slots: pl.DataFrame  # `slot`, `unit`, `title`, `shape`, its mean `ns`, and `_FACTS`
    calls: pl.DataFrame  # `slot`, `unit`, `run` and `value`
    warnings: list[str]

    def sequence(self) -> OpSequence:
        known = {n: _traits(self.first.descriptions[n]) for n in self.slots["desc"].unique()}
        return OpSequence(
            [known[n] for n in self.slots["desc"].to_list()], self.slots["ns"].to_list()
        )


def repeat_unequally(samples: list[Sample]) -> bool:
    """Whether the runs have different numbers of layers.

    If `abcd abcd abcd` becomes `abcd abcd abxy`, only two layers are found, but the tail has gained
    a layer's `a` and `b`. That is a changed layer and not a missing one, so the answer is no.
    """
    fewest, *_, most = sorted(samples, key=lambda sample: len(sample.stack))
    if len(fewest.stack) in (0, len(most.stack)):
        return False
    layer = Counter(op.signature for op in most.describe()[slice(*most.stack.spans[-1])])

    def in_head_or_tail(sample: Sample) -> int:
        ops, edges = [op.signature for op in sample.describe()], sample.stack.edges
        return sum(op in layer for op in ops[: edges[0]] + ops[edges[-1] :])

    gained = in_head_or_tail(fewest) - in_head_or_tail(most)
    return gained < max(_HIDDEN_LAYER_MIN_OPS, _HIDDEN_LAYER_SHARE * layer.total())


def untimed(before: RunSet, after: RunSet) -> pl.Expr:
    """Whether a paired row's op ran on a side that has no time for it."""

    def lacks(side: RunSet, own: str, other: RunSet, others: str) -> pl.Expr:
        lost = [
            n for n, op in enumerate(other.first.descriptions) if op.signature in side.first.lost
        ]
        gone = col(f"{others}desc").is_in(lost).fill_null(False)
        return col(f"{own}ns").is_null() & (col(f"{own}slot").is_not_null() | gone)

    return lacks(before, "old_", after, "") | lacks(after, "", before, "old_")


def run_set_of(samples: list[Sample], *, one_repeat: bool) -> RunSet:
    first, *others = (_one_run(sample, one_repeat) for sample in samples)
    calls, warnings = [first.calls.with_columns(run=0)], []
    for run, other in enumerate(others, 1):
        pairs = align(other.sequence(), first.sequence())
        if odd := len(first.slots) + len(other.slots) - 2 * len(pairs):
            warnings.append(
                f"{other.first.source} and {first.first.source} differ in {count(odd, 'op')}, "
                "but are taken for runs of one thing. Keep only repeated runs in a folder."
            )
        slot = col("slot").replace_strict(pairs, default=None, return_dtype=pl.Int64)
        same = other.calls.with_columns(slot).drop_nulls("slot")
        calls.append(same.with_columns(first.slots["unit"].gather(same["slot"]), run=run))
    together = pl.concat(calls)
    return RunSet(
        first.first, len(samples), _with_means(first.slots.drop("ns"), together), together, warnings
    )


def paired(before: RunSet, after: RunSet) -> pl.DataFrame:
    """The columns of both sides' slots, those of `before` as `old_...`; null where one lacks it."""
    pairs = align(before.sequence(), after.sequence())
    partner = col("old_slot").replace_strict(pairs, default=None, return_dtype=pl.Int64)
    old = before.slots.select(pl.all().name.prefix("old_")).with_columns(partner.alias("slot"))
    return old.join(after.slots, on="slot", how="full", coalesce=True, maintain_order="left_right")


def _traits(op: Description) -> tuple[object, ...]:
    """Ops may pair by name, or by family and shapes, which pairs an op that was renamed."""
    sizes = tuple(side[0].padded_shape for side in (op.inputs, op.outputs) if side)
    name = lasting_name(op.name)
    return name, (op.family, sizes) if sizes else name, op.input_sizes, op.signature


def _one_run(sample: Sample, one_repeat: bool) -> RunSet:
    parts = sections_of(sample.stack, len(sample.ops))
    kinds = dict(zip(sample.stack.edges, sample.stack.kinds, strict=False))
    keys = keyed(sample.ops, parts)
    # The head and the tail are kinds of their own.
    kind = pl.Series([kinds.get(part.start, -1 - n) for n, part in enumerate(parts)])
    keys = keys.with_columns(kind=kind.gather(keys["part"]))
    keys = keys.with_columns(unit=col("at").min().over("kind", "key"), slot="at")
    if one_repeat:
        repeated = col("group").str.starts_with(MID).any().over("kind")
        keys = keys.filter(repeated).with_columns(
            slot=col("unit").rank("dense").cast(pl.Int64) - 1, title=pl.lit("one repeat")
        )
    slots = keys.unique("slot", keep="first", maintain_order=True)
    slots = slots.select("slot", "unit", "title").hstack(sample.ops.select(_FACTS)[slots["at"]])
    sizes = {n: sample.descriptions[n].input_sizes for n in slots["desc"].unique()}
    slots = slots.with_columns(shape=col("desc").replace_strict(sizes, return_dtype=pl.String))
    calls = sample.calls.join(keys, on="at").select("slot", "unit", value=KERNEL)
    return RunSet(sample, 1, _with_means(slots, calls), calls, [])


def _with_means(slots: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    means = calls.group_by("slot").agg(ns=col("value").mean())
    return slots.join(means, on="slot", how="left", maintain_order="left")
