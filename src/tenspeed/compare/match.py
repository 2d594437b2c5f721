"""Giving each op of a run the group and key that it has in a targets file.

Keys alone will not do: insert a matmul before `Matmul_0` (10 µs) and `Matmul_1` (30 µs), and both
are renumbered and would fail. So the run is aligned with the targets (`align.py`): the two keep
their keys, and the third is new.

Our own files record the ops' order and shapes (`_in_order`), and tt-metal's do not (`_by_name`).
Either way several layouts are tried, and the one that leaves the fewest ops unpaired wins.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl
from polars import col

from tenspeed.compare.align import OpSequence, align
from tenspeed.compare.keys import Section, figures, keyed, sections_of
from tenspeed.compare.sample import Sample
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import (
    FIRST,
    GALAXY_GROUPS,
    HEAD,
    KERNEL,
    LAYER,
    MID,
    MODEL,
    TAIL,
    Record,
    Targets,
    op_of,
)
from tenspeed.ops.names import lasting_name
from tenspeed.trace.chip import chips_in_words
from tenspeed.trace.layers import by_name, leeway
from tenspeed.units import count

_MIN_SHARED = 0.5  # of the ops, and then of their shapes; with less, it is another workload
_MAX_CUTS = 64  # ways to cut a pass into layers that are tried, since each costs an alignment
_MIN_LAYER_SHARE = 0.5  # of the targets' layer; a shorter repeat is a loop inside one layer
# The search for a lone layer:
_LAYER_OP_SCORE = 5  # for each of its ops that a window has; any other op scores -1
_MAX_WINDOW_LAYERS = 2  # a window's length, in layers, which leaves room for new ops
_MAX_WINDOW_START = 10_000  # ops into the pass, to bound the time
_OWN_TARGETS = "Give each model and machine targets of its own, from `tenspeed baseline`."
_Key = tuple[str, str]  # a group, and a key in it


@dataclass(frozen=True)
class Match:
    parts: list[Section]
    # `at`, `name`, `group`, `key`, `new`, and its `layer`'s number if the targets record layers.
    keys: pl.DataFrame  # a new op keeps its key in the run
    missing: frozenset[_Key]  # in one layer or more
    cost: tuple[float, float]  # the number of unpaired ops, then the pairs' summed |log time ratio|
    paired_share: float  # of the ops of the side that has fewer
    same_inputs_share: float = 1.0  # of the pairs
    unreached: int = 0  # the targets' last ops, if the run is just those before them
    keeps_ends: bool = False  # the targets' first and last ops surely ran


def match(sample: Sample, targets: Targets, fix: str = _OWN_TARGETS) -> Match:
    """Raises, with the `fix`, if the targets are not this run's."""

    def another(what: str, why: str) -> TenspeedError:
        damage = "".join(f" {warning}" for warning in sample.warnings)
        return TenspeedError(
            f"{targets.name} is for another {what} than {sample.source}: {why}. {fix}{damage}"
        )

    if record := targets.record:
        known = None not in (record.arch, sample.chip.arch)
        if record.devices != sample.devices or (known and record.arch != sample.chip.arch):
            were = chips_in_words(record.devices, record.arch)
            raise another("chip or mesh", f"{were}, not {sample.hardware}")
        tries = (_in_order(sample, targets, record, order) for order in _orders(sample, record))
    else:
        tries = (_by_name(sample, targets, parts) for parts in _cuts(sample, targets) if parts)
    best = min(tries, key=lambda one: one.cost, default=None)
    if best is None:
        found = "none of its groups" if sample.stack else "no layers (it takes two to find them)"
        raise another("model", f"that has {found}")
    if best.paired_share < _MIN_SHARED:
        raise another("model", f"only {best.paired_share:.0%} of the ops are in both")
    if best.same_inputs_share < _MIN_SHARED:
        why = f"only {best.same_inputs_share:.0%} of the ops have the same shapes"
        raise another("model, batch or sequence length", why)
    return best


def other_workload(sample: Sample, record: Record) -> list[str]:
    """Differences that leave the targets usable."""
    pairs = [
        (count(len(record.layers), "layer"), count(len(sample.stack), "layer")),
        (f"{record.passes} passes", f"{sample.kind} passes"),
        (f"{record.cores} cores a chip", f"{sample.chip.cores} cores a chip"),
    ]
    return [
        f"{sample.source} has {now}, but the targets are from {then}. Times may differ for that."
        for then, now in pairs
        if then != now
    ]


def stops_early(sample: Sample, matched: Match) -> list[str]:
    if not matched.unreached:
        return []
    ran = len(sample.ops)
    return [
        f"{sample.source} stops early: it has the first {ran:,} of the targets' "
        f"{ran + matched.unreached:,} ops. Unless the rest were taken out of the model, the run or "
        "its file was cut short: profile again."
    ]


def _orders(sample: Sample, record: Record) -> Iterator[list[str]]:
    """Sequences of groups to try: the recorded one, and one with as many layers as the run has,
    each in the group whose ops are most like its own."""
    yield [HEAD, *record.layers, TAIL, MODEL]
    mids = {group: Counter(_traits(record, group)) for group in record.layers[1:]}
    if mids and sample.stack and not sample.lost and len(sample.stack) != len(record.layers):
        traits = _own_traits(sample)
        layers = (Counter(traits[a:b]) for a, b in sample.stack.spans[1:])
        nearest = [min(mids, key=lambda g: _distance(mids[g], layer)) for layer in layers]
        yield [HEAD, FIRST, *nearest, TAIL]


def _distance(one: Counter[tuple[str, ...]], other: Counter[tuple[str, ...]]) -> int:
    return (one - other).total() + (other - one).total()


def _traits(record: Record, group: str) -> list[tuple[str, ...]]:
    ops = [(lasting_name(op_of(key)[0]), inputs) for key, inputs in record.ops.get(group, [])]
    return [(name, name, inputs) for name, inputs in ops]


def _own_traits(sample: Sample) -> list[tuple[str, ...]]:
    ops = [(lasting_name(op.name or "(unnamed)"), op.input_sizes) for op in sample.describe()]
    return [(name, name, inputs) for name, inputs in ops]


def _in_order(sample: Sample, targets: Targets, record: Record, order: list[str]) -> Match:
    """Aligns the whole pass with the recorded one, so it does not rely on the layers found now."""
    expected = [(group, key) for group in order for key, _ in record.ops.get(group, [])]
    theirs = OpSequence(
        [traits for group in order for traits in _traits(record, group)],
        [targets.groups.get(group, {}).get(key, {}).get(KERNEL) for group, key in expected],
    )
    ours = OpSequence(_own_traits(sample), sample.times_ns)
    numbers = [
        number if group in record.layers else None
        for number, group in enumerate(order)  # the head is 0
        for _ in record.ops.get(group, [])
    ]
    # The layers of a run that stops early are its first, though they would align with any.
    ran = len(ours.traits)
    unreached = len(expected) - ran if ours.traits == theirs.traits[:ran] else 0
    pairs = {at: at for at in range(ran)} if unreached else align(ours, theirs)
    parts = sections_of(sample.stack, len(sample.ops))
    partners = pl.Series([pairs.get(at) for at in range(ran)], dtype=pl.UInt32)
    labels = pl.DataFrame(expected, {"to": pl.String, "as": pl.String}, orient="row")
    found = labels.with_columns(layer=pl.Series(numbers, dtype=pl.UInt32))[partners]
    # A new op is in the group of its neighbours.
    near = col("to").forward_fill().backward_fill()
    group = pl.coalesce(near.over("part"), pl.when(col("group").is_in(order)).then("group"), near)
    near_layer = col("layer").forward_fill().backward_fill().over("part")
    keys = keyed(sample.ops, parts).hstack(found)
    partnered = set(pairs.values())
    # If an op just like the last is lacking, the run may have ended there instead.
    lacking = {traits for n, traits in enumerate(theirs.traits) if n not in partnered}
    alike = sum(ours.traits[a] == theirs.traits[b] for a, b in pairs.items())
    return Match(
        parts=parts,
        keys=keys.select(
            "at",
            "name",
            layer=pl.when(col("as").is_null()).then(near_layer).otherwise("layer"),
            group=group,
            key=pl.coalesce("as", "key"),
            new=col("as").is_null(),
        ),
        missing=frozenset(key for n, key in enumerate(expected) if n not in partnered),
        # Only an exact match explains a run better than that it stops early.
        cost=(0, 1) if unreached else (len(expected) + ran - 2 * len(pairs), 0),
        paired_share=len(pairs) / max(1, min(len(expected), ran)),
        same_inputs_share=alike / max(1, len(pairs)),
        unreached=unreached,
        keeps_ends=lacking.isdisjoint([*theirs.traits[:1], *theirs.traits[-1:]]),
    )


def _cuts(sample: Sample, targets: Targets) -> Iterator[list[Section]]:
    """The ways in which the file's author may have cut the pass, with the file's group names.

    In `c abc abc t`, the layers may be `abc` after a head `c`, or `cab` before a tail `ct`.
    """
    length, stack = len(sample.ops), by_name(sample.ops, sample.stack)
    names = {MID if g == LAYER else GALAXY_GROUPS.get(g, g): g for g in targets.groups}
    if MODEL in names or (set(names) == {TAIL} and not stack):  # with no layers, all is tail
        yield [Section(names.get(MODEL) or names[TAIL], 0, length, MODEL)]
    for shift in leeway(sample.ops, stack)[:_MAX_CUTS] if stack else ():
        cut = []
        for part in sections_of(stack.moved(shift), length):
            any_mid = names.get(MID) if part.group.startswith(MID) else None
            if group := names.get(part.group, any_mid):
                cut.append(replace(part, group=group))
        yield cut
    # A short loop inside the one layer of a run may have been taken for its layers.
    longest = max((stop - start for start, stop in stack.spans), default=0)
    if longest < _MIN_LAYER_SHARE * len(targets.groups.get(LAYER, ())):
        yield from ([Section(LAYER, *span, LAYER)] for span in _best_windows(sample, targets))


def _best_windows(sample: Sample, targets: Targets) -> list[tuple[int, int]]:
    """Where the layer is in a model profiled with only one: the windows that score highest."""
    names = [lasting_name(name) for name in sample.ops["name"].to_list()]
    wanted = Counter(lasting_name(op_of(key)[0]) for key in targets.groups[LAYER])
    best, spans = 0, list[tuple[int, int]]()
    for start in range(min(len(names), _MAX_WINDOW_START)):
        left, score = dict(wanted), 0
        window = names[start : start + _MAX_WINDOW_LAYERS * wanted.total()]
        for stop, name in enumerate(window, start + 1):
            left[name] = left.get(name, 0) - 1
            score += _LAYER_OP_SCORE if left[name] >= 0 else -1
            if score > best:
                best, spans = score, []
            if score == best:
                spans.append((start, stop))
    return spans[:_MAX_CUTS] or [(0, len(names))]


def _by_name(sample: Sample, targets: Targets, parts: list[Section]) -> Match:
    """Aligns each section with its group, both sorted by name and number. tt-metal's files have no
    shapes, and no order but that among ops of one name, so times choose between those."""
    names = sample.ops["name"].to_list()
    kinds = [" ".join([part.group, *names[part.start : part.stop]]) for part in parts]
    groups = dict(zip(kinds, (part.group for part in parts), strict=True))
    keys = keyed(sample.ops, [replace(p, group=k) for p, k in zip(parts, kinds, strict=True)])
    measured = figures(sample.calls, keys).partition_by("group", as_dict=True)

    labels, missing, pairable, distance = [], set(), 0, 0.0
    for kind, group in groups.items():
        ours = dict(sorted(measured[kind,].select("key", KERNEL).rows(), key=_sort_key))
        entries = ((key, entry.get(KERNEL)) for key, entry in targets.groups[group].items())
        theirs = dict(sorted(entries, key=_sort_key))
        our_keys, their_keys = list(ours), list(theirs)
        pairs = {
            our_keys[a]: their_keys[b] for a, b in align(_sequence(ours), _sequence(theirs)).items()
        }
        labels += [(kind, key, group, pairs.get(key)) for key in ours]
        missing |= {(group, key) for key in theirs.keys() - pairs.values()}
        # A window was picked for its likeness, so the share paired is taken of the whole pass.
        pairable += min(len(names) if parts[0].title == LAYER else len(ours), len(theirs))
        ratios = ((ours[a] or 1) / (theirs[b] or 1) for a, b in pairs.items())
        distance += sum(abs(math.log(ratio)) for ratio in ratios)
    missing |= {(g, k) for g in targets.groups.keys() - groups.values() for k in targets.groups[g]}
    table = pl.DataFrame(
        labels, dict.fromkeys(("group", "key", "to", "as"), pl.String), orient="row"
    )
    return Match(
        parts=parts,
        keys=keys.join(table, on=["group", "key"], maintain_order="left").select(
            "at",
            "name",
            layer=pl.lit(None, pl.UInt32),
            group="to",
            key=pl.coalesce("as", "key"),
            new=col("as").is_null(),
        ),
        missing=frozenset(missing),
        cost=(len(missing) + table["as"].null_count(), round(distance, 6)),  # rounded to tie
        paired_share=table["as"].count() / max(1, pairable),
    )


def _sort_key(item: tuple[str, float | None]) -> tuple[str, int]:
    name, number = op_of(item[0])
    return lasting_name(name), number


def _sequence(times: dict[str, float | None]) -> OpSequence:
    places = map(_sort_key, times.items())
    return OpSequence([(name, name) for name, _ in places], list(times.values()))
