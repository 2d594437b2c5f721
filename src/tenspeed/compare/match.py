"""Giving each op of a run the group and key that it has in a targets file."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl
from polars import col

from tenspeed.compare.align import Side, align
from tenspeed.compare.keys import Part, figures, keyed, parts_of
from tenspeed.compare.sample import Sample, hardware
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
from tenspeed.trace.layers import by_name, leeway
from tenspeed.units import count

_FOUND = 5  # finding one of a layer's ops is worth passing so many others
_MOST_CUTS = 64  # to try of one model
_OWN_TARGETS = "Give each model and machine targets of its own, from `tenspeed baseline`."
_Key = tuple[str, str]  # a group, and a key in it


@dataclass(frozen=True)
class Match:
    parts: list[Part]
    keys: pl.DataFrame  # `at`, `name`, `group`, `key`, and `new`: if so, the key is the run's own
    missing: frozenset[_Key]  # in one layer or more
    misfit: tuple[float, float]  # the ops without a partner, and how far the others' times are off
    fit: float  # the share of ops with a partner, on the side that has fewer
    same_inputs: float = 1.0  # the share of those pairs


def match(sample: Sample, targets: Targets, fix: str = _OWN_TARGETS) -> Match:
    """Raises, with the `fix`, if the targets are not this run's."""

    def another(what: str, why: str) -> TenspeedError:
        return TenspeedError(
            f"{targets.name} is for another {what} than {sample.source}: {why}. {fix}"
        )

    if record := targets.record:
        known = None not in (record.arch, sample.chip.arch)
        if record.devices != sample.devices or (known and record.arch != sample.chip.arch):
            were = hardware(record.devices, record.arch)
            raise another("chip or mesh", f"{were}, not {sample.hardware}")
        tries = (_in_order(sample, targets, record, order) for order in _orders(sample, record))
    else:
        tries = (_by_name(sample, targets, parts) for parts in _cuts(sample, targets) if parts)
    best = min(tries, key=lambda one: one.misfit, default=None)
    if best is None:
        found = "none of its groups" if sample.stack else "no layers (it takes two to find them)"
        raise another("model", f"that has {found}")
    if best.fit < 0.5:
        raise another("model", f"only {best.fit:.0%} of the ops are in both")
    if best.same_inputs < 0.5:
        why = f"only {best.same_inputs:.0%} of the ops have the same shapes"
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


def _orders(sample: Sample, record: Record) -> Iterator[list[str]]:
    """The groups as they ran then; and with as many layers as there are now."""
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
    """The whole pass against the whole of the recorded one, wherever its layers now seem to be."""
    expected = [(group, key) for group in order for key, _ in record.ops.get(group, [])]
    theirs = Side(
        [traits for group in order for traits in _traits(record, group)],
        [targets.groups.get(group, {}).get(key, {}).get(KERNEL) for group, key in expected],
    )
    ours = Side(_own_traits(sample), sample.times_ns)
    pairs = align(ours, theirs)
    parts = parts_of(sample.stack, len(sample.ops))
    labels = [
        expected[pairs[at]] if at in pairs else (None, None) for at in range(len(ours.traits))
    ]
    found = pl.DataFrame(labels, {"to": pl.String, "as": pl.String}, orient="row")
    # A new op is in the group of its neighbours.
    near = col("to").forward_fill().backward_fill()
    group = pl.coalesce(near.over("part"), pl.when(col("group").is_in(order)).then("group"), near)
    keys = keyed(sample.ops, parts).hstack(found)
    partnered = set(pairs.values())
    alike = sum(ours.traits[a] == theirs.traits[b] for a, b in pairs.items())
    return Match(
        parts=parts,
        keys=keys.select(
            "at", "name", group=group, key=pl.coalesce("as", "key"), new=col("as").is_null()
        ),
        missing=frozenset(key for n, key in enumerate(expected) if n not in partnered),
        misfit=(len(expected) + len(labels) - 2 * len(pairs), 0),
        fit=len(pairs) / max(1, min(len(expected), len(labels))),
        same_inputs=alike / max(1, len(pairs)),
    )


def _cuts(sample: Sample, targets: Targets) -> Iterator[list[Part]]:
    """The ways in which the file's author may have cut the pass, with its names for groups."""
    length, stack = len(sample.ops), by_name(sample.ops, sample.stack)
    names = {MID if g == LAYER else GALAXY_GROUPS.get(g, g): g for g in targets.groups}
    if MODEL in names or (set(names) == {TAIL} and not stack):  # with no layers, all is tail
        yield [Part(names.get(MODEL) or names[TAIL], 0, length, MODEL)]
    for shift in leeway(sample.ops, stack)[:_MOST_CUTS] if stack else ():
        parts = parts_of(stack.moved(shift), length)
        groups = [names.get(p.group) or (p.group.startswith(MID) and names.get(MID)) for p in parts]
        yield [replace(p, group=group) for p, group in zip(parts, groups, strict=True) if group]
    # A short loop inside the one layer of a run may have been taken for its layers.
    longest = max((stop - start for start, stop in stack.spans), default=0)
    if longest < len(targets.groups.get(LAYER, ())) / 2:
        yield from ([Part(LAYER, *span, LAYER)] for span in _likeliest(sample, targets))


def _likeliest(sample: Sample, targets: Targets) -> list[tuple[int, int]]:
    """The stretches of a model profiled with one layer that have most of that layer's ops."""
    names = [lasting_name(name) for name in sample.ops["name"].to_list()]
    wanted = Counter(lasting_name(op_of(key)[0]) for key in targets.groups[LAYER])
    best, spans = 0, list[tuple[int, int]]()
    for start in range(min(len(names), 10_000)):
        left, score = dict(wanted), 0
        for stop, name in enumerate(names[start : start + 2 * wanted.total()], start + 1):
            left[name] = left.get(name, 0) - 1
            score += _FOUND if left[name] >= 0 else -1
            if score > best:
                best, spans = score, []
            if score == best:
                spans.append((start, stop))
    return spans[:_MOST_CUTS] or [(0, len(names))]


def _by_name(sample: Sample, targets: Targets, parts: list[Part]) -> Match:
    """Such a file gives no order but that among ops of one name, and no shapes, only times."""
    names = sample.ops["name"].to_list()
    kinds = [" ".join([part.group, *names[part.start : part.stop]]) for part in parts]
    groups = dict(zip(kinds, (part.group for part in parts), strict=True))
    keys = keyed(sample.ops, [replace(p, group=k) for p, k in zip(parts, kinds, strict=True)])
    measured = figures(sample.calls, keys).partition_by("group", as_dict=True)

    labels, missing, fewer, off = [], set(), 0, 0.0
    for kind, group in groups.items():
        ours = dict(sorted(measured[kind,].select("key", KERNEL).rows(), key=_place))
        entries = ((key, entry.get(KERNEL)) for key, entry in targets.groups[group].items())
        theirs = dict(sorted(entries, key=_place))
        our_keys, their_keys = list(ours), list(theirs)
        pairs = {our_keys[a]: their_keys[b] for a, b in align(_side(ours), _side(theirs)).items()}
        labels += [(kind, key, group, pairs.get(key)) for key in ours]
        missing |= {(group, key) for key in theirs.keys() - pairs.values()}
        # A stretch is picked for its likeness, and so says nothing of the whole.
        fewer += min(len(names) if parts[0].title == LAYER else len(ours), len(theirs))
        off += sum(abs(math.log((ours[a] or 1) / (theirs[b] or 1))) for a, b in pairs.items())
    missing |= {(g, k) for g in targets.groups.keys() - groups.values() for k in targets.groups[g]}
    table = pl.DataFrame(
        labels, dict.fromkeys(("group", "key", "to", "as"), pl.String), orient="row"
    )
    return Match(
        parts=parts,
        keys=keys.join(table, on=["group", "key"], maintain_order="left").select(
            "at", "name", group="to", key=pl.coalesce("as", "key"), new=col("as").is_null()
        ),
        missing=frozenset(missing),
        misfit=(len(missing) + table["as"].null_count(), round(off, 6)),
        fit=table["as"].count() / max(1, fewer),
    )


def _place(item: tuple[str, float | None]) -> tuple[str, int]:
    name, number = op_of(item[0])
    return lasting_name(name), number


def _side(times: dict[str, float | None]) -> Side:
    places = map(_place, times.items())
    return Side([(name, name) for name, _ in places], list(times.values()))
