"""Two sets of runs as one table, with a row for each op that either side has."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl
from polars import col

from tenspeed.compare.align import OpSequence, align
from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.noise import DEFAULT_MARGIN
from tenspeed.compare.one_repeat import sizes
from tenspeed.compare.sample import Sample
from tenspeed.formats.targets import KERNEL, MID
from tenspeed.ops.description import Description
from tenspeed.ops.names import lasting_name
from tenspeed.units import count

_FACTS = ("id", "name", "category", "desc", "cores", "signature", "collective", "place")


@dataclass(frozen=True)
class RunSet:
    """One side of a diff: its runs, reduced to the ops of a pass or of one repeat of the layers.

    A slot is one of those ops. A unit is the same op in every layer of a kind, whose calls should
    all take the same time. Two runs of three layers of five ops have 5 units, 15 slots, 30 calls.
    """

    first: Sample
    runs: int
    one_repeat: bool
    # `slot`, `unit`, `title`, `shape`, `_FACTS` and the mean `ns`. If every call lacks some chip's
    # time, the slot is `partial`, and `ns` is the longest of those calls.
    slots: pl.DataFrame
    # `slot`, `unit`, `run`, its layer's `title`, and `value` or, if it lacks a chip, `at_least`
    calls: pl.DataFrame
    warnings: list[str]

    @cached_property
    def totals_ns(self) -> list[float]:
        """Each run's time, over the slots that all of them timed."""
        if self.runs == 1:
            return [float(self.slots["ns"].sum())]
        means = self.calls.drop_nulls("value").group_by("run", "slot").agg(col("value").mean())
        in_every_run = means.filter(pl.len().over("slot") == col("run").n_unique())
        return in_every_run.group_by("run").agg(col("value").sum())["value"].sort().to_list()

    def sequence(self) -> OpSequence:
        known = {n: _traits(self.first.descriptions[n]) for n in self.slots["desc"].unique()}
        return OpSequence(
            [known[n] for n in self.slots["desc"].to_list()], self.slots["ns"].to_list()
        )


def untimed(before: RunSet, after: RunSet) -> pl.Expr:
    """Whether a paired row's op ran on a side that has no time for it, or may have.

    If the shorter side alone lacks rows that could not be placed, no unpaired op proves a change.
    """

    def lacks(side: RunSet, own: str, other: RunSet, others: str) -> pl.Expr:
        lost = [
            n for n, op in enumerate(other.first.descriptions) if op.signature in side.first.lost
        ]
        gone = col(f"{others}desc").is_in(lost).fill_null(False)
        return col(f"{own}ns").is_null() & (col(f"{own}slot").is_not_null() | gone)

    shorter, longer = sorted((before, after), key=lambda side: len(side.slots))
    if shorter.first.lacks_rows and not longer.first.lacks_rows:
        return col("old_ns").is_null() | col("ns").is_null()
    return lacks(before, "old_", after, "") | lacks(after, "", before, "old_")


def with_bounds_settled(rows: pl.DataFrame) -> pl.DataFrame:
    """A `partial` op is taken as unchanged, unless even its known chips are far slower.

    If an op took 40 µs, and now 25 µs on three chips with the fourth blank, the fourth may still
    take 40. But if those three take 60 µs, it is slower. A collective's time is a mean, which a
    blank chip may move either way.
    """

    def settled(own: str, other: str) -> pl.Expr:
        ns, others_ns = col(f"{own}ns"), col(f"{other}ns")
        far_slower = ns > (1 + DEFAULT_MARGIN[KERNEL]) * others_ns
        surely_slower = far_slower & ~col(f"{other}partial") & ~col(f"{own}collective")
        return pl.when(col(f"{own}partial") & ~surely_slower).then(others_ns).otherwise(ns)

    return rows.with_columns(ns=settled("", "old_")).with_columns(old_ns=settled("old_", ""))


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
    slots = _with_means(first.slots.drop("ns", "partial"), together) if others else first.slots
    return RunSet(first.first, len(samples), one_repeat, slots, together, warnings)


def paired(before: RunSet, after: RunSet) -> pl.DataFrame:
    """The columns of both sides' slots, those of `before` as `old_...`; null where one lacks it."""
    pairs = align(before.sequence(), after.sequence())
    partner = col("old_slot").replace_strict(pairs, default=None, return_dtype=pl.Int64)
    old = before.slots.select(pl.all().name.prefix("old_")).with_columns(partner.alias("slot"))
    return old.join(after.slots, on="slot", how="full", coalesce=True, maintain_order="left_right")


def _traits(op: Description) -> tuple[object, ...]:
    """Ops may pair by name, or by family and shapes, which pairs an op that was renamed."""
    name, size = lasting_name(op.name), sizes(op)
    return name, (op.family, size) if size else name, op.input_sizes, op.signature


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
        keys = keys.filter(repeated).with_columns(slot=col("unit").rank("dense").cast(pl.Int64) - 1)
    slots = keys.unique("slot", keep="first", maintain_order=True)
    slots = slots.select("slot", "unit", "title").hstack(sample.ops.select(_FACTS)[slots["at"]])
    if one_repeat:
        slots = slots.with_columns(title=pl.lit("one repeat"))
    shapes = {n: sample.descriptions[n].input_sizes for n in slots["desc"].unique()}
    slots = slots.with_columns(shape=col("desc").replace_strict(shapes, return_dtype=pl.String))
    calls = sample.calls.join(keys, on="at").select(
        "slot",
        "unit",
        "title",
        value=pl.when(~col("partial")).then(KERNEL),
        at_least=pl.when("partial").then(KERNEL),
    )
    return RunSet(sample, 1, one_repeat, _with_means(slots, calls), calls, [])


def _with_means(slots: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    means = calls.group_by("slot").agg(col("value").mean(), col("at_least").max())
    means = means.select(
        "slot", ns=pl.coalesce("value", "at_least"), partial=col("value").is_null()
    )
    return slots.join(means, on="slot", how="left", maintain_order="left")
