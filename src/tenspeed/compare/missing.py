"""Ops that a run lacks because it was cut short or lost rows, which only another run can show.

A run is *part of* a longer one if it has the same ops at the same places, counted from either end
or by the profiler's call counts:

    whole       a b c d e f    calls 1 2 3 4 5 6
    cut short   a b c          calls 1 2 3
    lost rows   a b     e f    calls 1 2     5 6
    changed     a b e f        calls 1 2 3 4        no part: c and d never ran

The part gets the ops that it lacks, with no times, so that a diff leaves them out of both sides.
"""

from dataclasses import replace

import polars as pl
from polars import col

from tenspeed.compare.keys import keyed, sections_of
from tenspeed.compare.sample import Sample
from tenspeed.ops.names import lasting_name
from tenspeed.trace.layers import Stack
from tenspeed.trace.repeats import as_text
from tenspeed.units import count, duration

# A change to a model can look like a loss. It is taken for a change only if it is this small.
_MAX_SHARE_REMOVED = 1 / 3  # of the ops
MAX_OPS_REMOVED_AT_THE_END = 5  # such as sampling; the end is also where files are cut


def completed(before: list[Sample], after: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Each run filled in from the longest of its own side, and then from that of the other."""
    before, after = (
        [_completed(one, _longest(side), same_code=True) for one in side]
        for side in (before, after)
    )
    return (
        [_completed(one, _longest(after), same_code=False) for one in before],
        [_completed(one, _longest(before), same_code=False) for one in after],
    )


def _longest(side: list[Sample]) -> Sample:
    return max(side, key=lambda sample: len(sample.ops))


def _completed(part: Sample, whole: Sample, *, same_code: bool) -> Sample:
    if len(part.ops) >= len(whole.ops) or _only_fewer_layers(part, whole):
        return part
    ours, theirs = _numbered(part), _numbered(whole)
    proven = _places(ours, theirs)
    places = proven or _places_without_calls(ours, theirs)
    if not places:
        return _without_last_layer(part, whole)
    lacking = sorted(set(range(len(whole.ops))) - set(places))
    if lacking[0] == len(places):
        how = "stops early"
    else:
        how = "starts late" if lacking[-1] < places[0] else "lost rows"
    lacks = (
        f"it lacks {len(lacking):,} of the {count(len(whole.ops), 'op')} of {whole.source}, which "
        f"take {duration(sum(whole.times_ns[at] or 0 for at in lacking))} there"
    )
    if not proven or (not (same_code or part.lost) and _may_be_a_change(lacking, part, whole)):
        return _warned(
            part,
            f"{part.source} either {how} or was changed: {lacks}. They count as a change. If the "
            "file was cut short or filtered, profile again.",
        )
    return _warned(
        _filled(part, whole, places, lacking),
        f"{part.source} {how}: {lacks}. Only the rest is compared. Unless they were removed on "
        "purpose, the run or its file was cut short or filtered: profile again.",
    )


def _only_fewer_layers(part: Sample, whole: Sample) -> bool:
    """Whether the head, the tail and each kind of layer are as long in both."""

    def outline(sample: Sample) -> tuple[int, set[int], int]:
        edges, spans = sample.stack.edges, sample.stack.spans
        return edges[0], {stop - start for start, stop in spans}, len(sample.ops) - edges[-1]

    return bool(part.stack and whole.stack) and outline(part) == outline(whole)


def _places(ours: pl.DataFrame, theirs: pl.DataFrame) -> list[int]:
    """The index in `theirs` of each of our ops, if they are a part of those."""
    for number in ("call", "at") if _have_calls(ours, theirs) else ("at",):
        shifts = 0, theirs[number][0] - ours[number][0], theirs[number][-1] - ours[number][-1]
        for shift in dict.fromkeys(shifts):
            shifted = ours.select("op", col(number) + shift)
            places = shifted.join(theirs, on=["op", number], maintain_order="left")["at"]
            if len(places) == len(ours):
                return places.to_list()
    return []


def _places_without_calls(ours: pl.DataFrame, theirs: pl.DataFrame) -> list[int]:
    """The same for a mere subsequence, where no call counts can tell a loss from a change."""
    if _have_calls(ours, theirs):
        return []
    rest = enumerate(theirs["op"].to_list())
    found = (next((at for at, other in rest if other == op), None) for op in ours["op"].to_list())
    places = [at for at in found if at is not None]
    return places if len(places) == len(ours) else []


def _have_calls(*sides: pl.DataFrame) -> bool:
    """Old or joined files have no call counts, or repeat them."""
    return all(ops["call"].drop_nulls().n_unique() == len(ops) for ops in sides)


def _numbered(sample: Sample) -> pl.DataFrame:
    """An op is known by its name and sizes, so that one that was tuned is still the same op."""
    used = ((n, sample.descriptions[n]) for n in sample.ops["desc"].unique())
    known = {n: hash((lasting_name(op.name), op.input_sizes)) for n, op in used}
    return sample.ops.select(
        op=col("desc").replace_strict(known, return_dtype=pl.Int64),
        call=col("call").cast(pl.Int64),
        at=pl.int_range(pl.len()),
    )


def _may_be_a_change(lacking: list[int], part: Sample, whole: Sample) -> bool:
    """Whether what is lacking is the start of the head, the last few ops of the tail, or the same
    ops of every layer."""
    length = len(whole.ops)
    if len(lacking) > _MAX_SHARE_REMOVED * length:
        return False
    keys = keyed(whole.ops, sections_of(whole.stack, length))
    keys = keys.with_columns(lacks=col("at").is_in(lacking))
    layers = keys.filter(col("title").str.starts_with("layer"))
    if layers["lacks"].any():
        return bool(layers.select((col("lacks").n_unique().over("key") == 1).all()).item())
    at_the_start, at_the_end = lacking[-1] < len(lacking), lacking[0] == length - len(lacking)
    few_at_the_end = at_the_end and len(lacking) <= MAX_OPS_REMOVED_AT_THE_END
    return (at_the_start or few_at_the_end) and not part.lacks_rows


def _filled(part: Sample, whole: Sample, places: list[int], lacking: list[int]) -> Sample:
    """`part` with the ops of `whole` that it lacks. Those have no `id` and no calls."""
    columns = ["id", "name", "category", "desc", "cores", "signature", "collective", "call"]
    columns += ["chips", "place"]
    borrowed = whole.ops.select(columns)[lacking].with_columns(
        id=None, place=None, desc=col("desc") + len(part.descriptions)
    )
    ops = pl.concat([part.ops.select(columns), borrowed], how="vertical_relaxed")
    # A cut may fall among the rows of one op, and take its slowest chip's.
    fewer_chips = part.ops["chips"] < whole.ops["chips"].gather(places)
    at = part.calls["at"]
    calls = part.calls.with_columns(
        at=pl.Series(places).gather(at), partial=col("partial") | fewer_chips.gather(at)
    )
    untimed = pl.DataFrame({"at": lacking, "partial": False})
    return replace(
        part,
        ops=ops[pl.Series(places + lacking).arg_sort()],
        calls=pl.concat([calls, untimed], how="diagonal"),
        stack=whole.stack,
        descriptions=part.descriptions + whole.descriptions,
    )


def _without_last_layer(part: Sample, whole: Sample) -> Sample:
    """For a run that was both changed and cut short, and so is no part of the other. It shows by
    ending among its layers, where the other goes on to a tail. Its last layer may be unfinished."""
    if not (2 < len(part.stack) < len(whole.stack) and _ends_in_a_layer(part)):
        return part
    if _ends_in_a_layer(whole):
        return part
    edges, kinds = part.stack.edges, part.stack.kinds
    warning = (
        f"{part.source} stops early: it ends after {count(len(part.stack), 'layer')}, with no "
        "tail. If the run or its file was cut short, profile again."
    )
    shorter = replace(
        part,
        ops=part.ops[: edges[-2]],
        calls=part.calls.filter(col("at") < edges[-2]),
        stack=Stack(edges[:-1], kinds[:-1]),
    )
    return _warned(shorter, warning)


def _ends_in_a_layer(sample: Sample) -> bool:
    """Whether a layer's worth of ops at the very end has also run earlier."""
    start, stop = sample.stack.spans[-1]
    text = as_text(sample.ops["signature"])
    return text[start - stop :] in text[:-1]


def _warned(sample: Sample, warning: str) -> Sample:
    """The warning accounts for any rows that the sample lacks."""
    return replace(sample, warnings=(warning, *sample.warnings), lacks_rows=False)
