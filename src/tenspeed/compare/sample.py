"""One run, reduced to the ops of one pass and their times in every pass like it.

The pass chosen is a replay if there is one; then a complete one, a warm one, and the latest. All
complete passes of its kind with the same ops are repeated measurements of it. For example, a run
with a cold pass and three replays, each of 100 ops, gives 100 `ops` and 300 `calls`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import polars as pl
from polars import col

from tenspeed.compare.tt_metal import measured_rows
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite
from tenspeed.formats.targets import GAP, KERNEL, LIKE, SKEW, Method
from tenspeed.ops.catalogue import family_of
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family
from tenspeed.trace import doubts
from tenspeed.trace.aside import without_prefetcher
from tenspeed.trace.chip import Chip, chips_in_words
from tenspeed.trace.eager import Flaw
from tenspeed.trace.layers import Stack, by_name, find_layers, leeway
from tenspeed.trace.model import Trace
from tenspeed.trace.passes import LAYER_OPS, Pass, find_passes, fullest
from tenspeed.trace.scope import Choice, Scope, nothing_in, passes_in, region_of
from tenspeed.units import count, duration, numbered

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Sample:
    source: str
    chip: Chip
    devices: int
    passes: int  # in the file
    kind: str  # of the passes taken: cold, warm or replay
    taken: str  # which those are, in words
    stack: Stack
    warnings: tuple[str, ...]
    ops: pl.DataFrame = field(repr=False)  # the device ops of one pass, as in `Trace.ops`
    # `at`, an index into `ops`; each metric; and `partial`: some of the op's chips have no time
    calls: pl.DataFrame = field(repr=False)
    descriptions: list[Description] = field(repr=False)
    lost: frozenset[int] = field(repr=False)  # as in `Trace`
    lacks_rows: bool = False  # the file itself shows that this pass is incomplete
    lines: Sequence[CallSite] = field(default=(), repr=False)  # for each of `Trace.places`
    planned: Trace | None = field(default=None, repr=False)  # the whole trace, if it is a plan
    region: Scope | None = None  # that the pass was chosen in
    holds_passes: bool = False  # `ops` is several passes, so the repeats in `stack` are no layers
    keyed: pl.DataFrame | None = field(default=None, repr=False)  # from `Selection.applied`

    def source_of(self, place: int | None) -> CallSite | None:
        return None if place is None else self.lines[place]

    def describe(self) -> list[Description]:
        return [self.descriptions[index] for index in self.ops["desc"].to_list()]

    @cached_property
    def times_ns(self) -> list[float | None]:
        """Each op's mean kernel time."""
        return self.calls.group_by("at").agg(col(KERNEL).mean()).sort("at")[KERNEL].to_list()

    @property
    def gaps_ns(self) -> float:
        """The sum of the gaps in a mean pass."""
        return float(self.calls[GAP].sum()) * len(self.ops) / len(self.calls)

    @property
    def hardware(self) -> str:
        return chips_in_words(self.devices, self.chip.arch)


def sample_of(
    trace: Trace, method: Method, *, layered: bool = False, choice: Choice | None = None
) -> Sample:
    """With `layered`, repeats that could be either passes or layers are layers.

    `choice` takes the place of the method's signposts.
    """
    choice = choice or Choice(False, method.start_signpost, method.end_signpost)
    if method.like not in (None, *LIKE):
        raise TenspeedError(f"Figures cannot be like {method.like!r}. Use {' or '.join(LIKE)}.")
    if method.like and not trace.measured:
        raise TenspeedError(f"{trace.sources[0]}: it is a plan, which has no times. Drop --like.")
    if not method.like and trace.measured:
        trace = without_prefetcher(choice.part_of(trace))
    region = region_of(trace, choice)
    inside, total = passes_in(trace, region)
    if choice.everything:
        inside, total = {1: replace(_as_one(trace, region), start=0, stop=region.stop)}, 1
    elif len(inside) < 2:
        inside = {min(inside, default=1): _as_one(trace, region)}
    number = _preferred(inside)
    ops = _device_ops(trace, inside[number])
    # Taken together, passes repeat as layers do. That shows the noise, of which a plan has none.
    holds_passes = choice.everything and sum(one.certain for one in trace.passes) > 1
    stack = Stack() if holds_passes and not trace.measured else find_layers(ops)
    # Repeats with no head, tail or layers of their own may be passes, or the layers of one pass.
    ambiguous = len(inside) > 1 and not stack and not inside[number].certain
    if ambiguous and layered:
        inside, number, total = {1: _as_one(trace, region)}, 1, 1
        ops = _device_ops(trace, inside[number])
        stack = find_layers(ops)
    chosen = inside[number]

    alike = _same_ops(trace, ops, {n: p for n, p in inside.items() if p.kind == chosen.kind})
    taken = [number] if method.like or not trace.measured else sorted({number, *alike})
    text = f"{numbered('pass', taken)} of {total:,} ({chosen.kind})"
    if not trace.measured:  # only a replay can be told without times
        text = text.replace(" (warm)", "")
    if choice.everything or choice.pass_number is not None:
        text = region.text
    elif region.opener is not None or region.stop != len(trace.ops):
        text += f" {region.text}"
    warnings = doubts.about_times(trace, ops) if trace.measured else [*trace.warnings]
    warnings += [f"Left out: {trace.left_out}."] if trace.left_out else []
    warnings += [f"Taken: {region.text}. {region.advice}"] if region.advice else []
    if ambiguous and not layered:
        warnings.append(
            f"{count(len(ops), 'op')} repeat with no head or tail, and are taken for passes. If "
            "they are layers, `layers` and `baseline` take their number as --num-layers."
        )
    warnings += _about_eager_ops(trace, region, chosen) if len(inside) == 1 else []
    warnings += _about_ends(ops, stack)
    if method.like:
        first = min(_same_ops(trace, ops, dict(enumerate(trace.passes))), default=None)
        compiled = chosen if first is None else trace.passes[first]
        rows = measured_rows(trace, ops, _device_ops(trace, compiled), method.like)
        calls = rows.select(*_metrics(), partial=False, at=pl.int_range(pl.len()))
        stack = by_name(ops, stack).moved(leeway(ops, stack).start)
        if first is not None and compiled != chosen:
            text += f", and kernel times but the collectives' from pass {first + 1}"
    else:
        calls = _calls(trace, [inside[n] for n in taken], len(ops))
    # The gap before a pass belongs to what came before.
    calls = calls.with_columns(pl.when(col("at") > 0).then(GAP).alias(GAP))
    return Sample(
        source=trace.sources[0],
        chip=trace.chip,
        devices=trace.devices,
        passes=1 if ambiguous and layered else len(trace.passes),
        kind=chosen.kind,
        taken=text,
        stack=stack,
        warnings=tuple(warnings),
        ops=ops,
        calls=calls,
        descriptions=trace.descriptions,
        lost=trace.lost,
        lacks_rows=chosen.flaw not in (None, Flaw.UNTIMED),
        lines=[
            CallSite(place.frame.file, place.frame.line, place.call, label)
            for place, label in zip(trace.places, trace.place_labels, strict=True)
        ],
        planned=None if trace.measured else trace,
        region=region,
        holds_passes=holds_passes,
    )


def for_each_run(make: Callable[[Trace], _T], runs: Trace | Iterable[Trace]) -> list[_T]:
    """An iterator's traces are in memory one at a time."""
    if made := list(map(make, [runs] if isinstance(runs, Trace) else runs)):
        return made
    raise TenspeedError("No run was given. Name one or more ops_perf_results CSVs.")


def with_num_layers(sample: Sample, expected: int | None) -> Sample:
    """Raises unless the sample has `expected` layers.

    A model profiled with one layer may still repeat ops, in a loop over experts say. If its
    attention lies outside the repeats, they are not layers, and the sample is returned without any.
    """
    if expected is None or expected == (len(sample.stack) or 1):
        return sample
    found = "no layers repeat in it"
    if sample.stack:
        start, stop = sample.stack.spans[-1]
        if expected == 1 and _attends(sample.ops) and not _attends(sample.ops[start:stop]):
            return replace(sample, stack=Stack())
        found = f"it has {count(len(sample.stack), 'layer')} of {count(stop - start, 'op')}"
    raise TenspeedError(
        f"{sample.source}: --num-layers says {expected:,}, but {found} (in {sample.taken}). Check "
        "that this is the run you meant. To project to more, give `layers` --model-layers."
    )


def _about_eager_ops(trace: Trace, region: Scope, chosen: Pass) -> list[str]:
    """A lone replay is taken without the eager ops around it, though they may be the model's."""
    around = ~col("position").is_between(chosen.start, chosen.stop, closed="left")
    eager = trace.ops[region.start : region.stop].filter(around, kind="device")
    if chosen.kind != "replay" or eager.is_empty():
        return []
    time = f" ({duration(eager['kernel_ns'].sum())})" if trace.measured else ""
    return [
        f"Only the replay is taken, without {count(len(eager), 'eager op')}{time} around it. If "
        "they are part of the model, name signposts around them, or give `diff` --all."
    ]


def _about_ends(ops: pl.DataFrame, stack: Stack) -> list[str]:
    """Signs that the layers found are not the ones meant."""
    if not stack:
        return []
    ends = {"head": ops[: stack.edges[0]], "tail": ops[stack.edges[-1] :]}
    notes = [
        f"The {end} has {count(len(own), 'layer')} of its own. If it is another phase, such as "
        "set-up or prefill, name the signposts around the one that you mean."
        for end, part in ends.items()
        if (own := find_layers(part)) and own.edges[1] - own.edges[0] >= LAYER_OPS
    ]
    if not notes and (_attends(ends["head"]) or _attends(ends["tail"])):
        notes.append(
            "The head or tail has attention, so it may hold a layer too unlike the others to be "
            "found. Profile two layers or more of each kind."
        )
    return notes


def _attends(ops: pl.DataFrame) -> bool:
    return any(family_of(name) is Family.ATTENTION for name in ops["name"].unique())


def _preferred(passes: dict[int, Pass]) -> int:
    """A replay that is missing rows is still the pass measured, so that a check of it fails."""
    replays = {n: one for n, one in passes.items() if one.kind == "replay"}
    return max(fullest(replays or passes), key=lambda n: (passes[n].kind != "cold", n))


def _as_one(trace: Trace, region: Scope) -> Pass:
    """The whole region as one pass, or its replayed part if it has one."""
    ops = trace.ops[region.start : region.stop]
    passes = find_passes(ops)
    if not any(one.kernel_ns or not trace.measured for one in passes):
        raise nothing_in(trace, region)
    # What surrounds a replay is set-up, or a prefill.
    replayed = ops.drop_nulls("replay")["position"]
    if len(replayed):
        return replace(passes[-1], start=replayed[0], stop=replayed[-1] + 1, kind="replay")
    return replace(passes[-1], start=region.start, stop=region.stop)


def _device_ops(trace: Trace, one: Pass) -> pl.DataFrame:
    return trace.ops[one.start : one.stop].filter(kind="device")


def _same_ops(trace: Trace, ops: pl.DataFrame, passes: dict[int, Pass]) -> list[int]:
    """The numbers of the complete `passes` that run exactly `ops`."""
    device = trace.ops.select("position", "signature", "kind").filter(kind="device")
    signatures, wanted = device["signature"].to_list(), ops["signature"].to_list()
    starts = device["position"].search_sorted(pl.Series([one.start for one in passes.values()]))
    return [
        number
        for (number, one), start in zip(passes.items(), starts, strict=True)
        if one.whole and signatures[start : start + one.ops] == wanted
    ]


def _metrics() -> list[pl.Expr]:
    """An op that overlaps the one before has a gap of 0. A kernel time of 0 is a missing one."""
    gap = pl.coalesce("gap_ns", pl.when("overlaps").then(0))
    columns = {KERNEL: col("kernel_ns").replace(0, None), GAP: gap, SKEW: col("skew_ns")}
    return [value.cast(pl.Float64).alias(metric) for metric, value in columns.items()]


def _calls(trace: Trace, passes: list[Pass], length: int) -> pl.DataFrame:
    spans = pl.DataFrame([(one.start, one.stop) for one in passes], ["a", "b"], orient="row")
    positions = spans.select(pl.int_ranges("a", "b").explode(empty_as_null=False)).to_series()
    ops = trace.ops.select("kind", *_metrics(), partial=_is_partial(trace))[positions]
    return ops.filter(kind="device").drop("kind").with_columns(at=pl.int_range(pl.len()) % length)


def _is_partial(trace: Trace) -> pl.Expr:
    """Whether fewer chips timed an op than run it elsewhere, so that the slowest may be absent."""
    if trace.devices == 1:
        return pl.lit(False)
    blank = trace.rows.select("position", "kernel_ns").filter(col("kernel_ns").is_null())
    lost_rows = col("chips") < col("chips").max().over("signature")
    return lost_rows | col("position").is_in(blank["position"].implode())
