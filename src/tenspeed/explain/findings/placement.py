"""Rules about where tensors are, and in what form."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import groupby

from tenspeed.calls.code import render
from tenspeed.explain.findings import edits, savings
from tenspeed.explain.findings.cause import Cause, Site, Timed
from tenspeed.explain.findings.dataflow import flows_through, made_by
from tenspeed.explain.findings.recorded import L1Room
from tenspeed.explain.findings.wording import total
from tenspeed.ops.description import Tensor
from tenspeed.ops.family import Family
from tenspeed.units import listing, size

_NOT_IN_L1 = (Family.COLLECTIVE, Family.CACHE, Family.EMBEDDING)
_READ_WITHIN_OPS = 3  # a tensor that is read later than this would hold L1 for too long
_UNDONE_WITHIN_OPS = 6  # as long a chain of conversions as real traces have
_L1_SHARE = 1 / 4  # of all L1 for one op's tensors; the rest is for buffers and what stays alive
_MOST_INPUTS_IN_L1 = 3  # of one op; a concat may have dozens, which would not fit together
_OUTPUT = -1  # in place of an input's number


def _fits_l1(site: Site, nbytes: float) -> bool:
    return bool(site.board and nbytes <= _L1_SHARE * site.board.l1_bytes * site.available_cores)


def round_trip(sites: Sequence[Site]) -> Iterator[Cause]:
    yield from _undone_in_a_chain(sites)
    yield from _undone_around_one_op(sites)


def _converts(site: Site) -> bool:
    changes_form = site.op.is_conversion or site.op.is_transpose
    return bool(changes_form and site.sound and site.op.inputs and site.op.outputs)


def _in_chain(site: Site) -> bool:
    return _converts(site) or site.op.keeps_form


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.layout, tensor.dtype, tensor.memory, tensor.sharded


def _undoes(first: Site, second: Site, *, resized: bool) -> bool:
    """Whether the second takes back the first's change of layout, type, memory or axes."""
    start, converted = first.op.inputs[0], first.op.outputs[0]
    taken, end = second.op.inputs[0], second.op.outputs[0]
    if first.op.is_transpose or second.op.is_transpose:
        kept_shape = converted.shape == taken.shape
        mirrored = kept_shape and start.shape == end.shape and start.shape != converted.shape
        axes = first.op.vector.axes
        same_axes = bool(axes) and axes == second.op.vector.axes and (resized or kept_shape)
        alike = first.name == second.name and converted.dtype == taken.dtype
        return alike and (mirrored or same_axes)
    aspects = zip(*map(_form, (start, converted, taken, end)), strict=True)
    # Such as TILE to ROW_MAJOR, and then ROW_MAJOR to TILE.
    return any(old != new and (new, old) == (then, last) for old, new, then, last in aspects)


def _undone_in_a_chain(sites: Sequence[Site]) -> Iterator[Cause]:
    for chained, group in groupby(sites, _in_chain):
        if not (chained and (undone := _undone(list(group)))):
            continue
        source, result = undone[0].op.inputs[0], undone[-1].op.outputs[0]
        as_it_began = (source.shape, _form(source)) == (result.shape, _form(result))
        evidence = (
            f"IDs {undone[0].ids[0]} to {undone[-1].ids[0]} convert there and back: "
            f"{listing([site.name for site in undone], 4)}."
        )
        yield Cause(
            "Conversions that are undone",
            undone,
            [evidence],
            "Keep the tensor in one form: drop the ttnn.to_layout, to_memory_config, typecast "
            "or transpose calls that cancel.",
            # Unless the tensor ends as it began, one conversion is still needed.
            savings.whole if as_it_began else savings.all_but_the_slowest,
            changes_numerics=any(site.op.is_typecast for site in undone),
            by_op=False,
            edit=partial(edits.without_conversions, undone),
        )


def _undone(chain: list[Site]) -> list[Site]:
    """The conversions that undo another, or are undone."""
    paired: set[Site] = set()
    for start, first in enumerate(chain):
        if not _converts(first):
            continue
        run = [first]
        for second in chain[start + 1 : start + 1 + _UNDONE_WITHIN_OPS]:
            run.append(second)
            resized = any(site.op.resizes for site in run)
            undoes = _converts(second) and _undoes(first, second, resized=resized)
            if undoes and (resized or flows_through(run)):
                paired |= {first, second}
    return [site for site in chain if site in paired]


def _undone_around_one_op(sites: Sequence[Site]) -> Iterator[Cause]:
    for first, middle, second in zip(sites, sites[1:], sites[2:], strict=False):
        if not (_converts(first) and _converts(second)) or _in_chain(middle):
            continue
        # Sharding for one op is what makes it fast, and a transpose changes what it computes.
        if first.op.outputs[0].sharded or first.op.is_transpose:
            continue
        chained = 0 in made_by(first, middle) and 0 in made_by(middle, second)
        # With a reshape in between, the op could not take the tensor as it is.
        same_shapes = (
            first.op.outputs[:1] == middle.op.inputs[:1]
            and middle.op.outputs[:1] == second.op.inputs[:1]
        )
        if chained and same_shapes and _undoes(first, second, resized=True):
            yield Cause(
                "Conversion there and back around one op",
                [first, second],
                (
                    f"IDs {first.ids[0]} and {second.ids[0]} take ",
                    total,
                    f" around a {middle.name}.",
                ),
                f"Give the {middle.name} the tensor as it is, if it takes that form.",
                savings.half,
                changes_numerics=first.op.is_typecast,
            )


def sliced_conv(sites: Sequence[Site]) -> Iterator[Cause]:
    for site in sites:
        if not (site.op.is_conv_slice and site.sound):
            continue
        held = [t.bytes for t in (*site.op.inputs, *site.op.outputs) if t.in_dram and t.bytes]
        if held and _fits_l1(site, held[0]):
            moves = f"ID {site.ids[0]} moves a slice of {size(held[0])}"
            yield Cause(
                "Convolutions sliced through DRAM",
                [site],
                [f"{moves}, which would fit in L1 whole."],
                "Give ttnn.conv2d slice_config=ttnn.Conv2dL1FullSliceConfig, or fewer slices.",
                savings.half,  # the tensor must still be sharded once
                of_the_call=True,
                by_op=False,
                edit=partial(edits.proposed, site, _is_unsliced),
                tunes=True,
            )


def _is_unsliced(new: edits.CallSettings) -> bool:
    return "L1Full" in render(new.get("slice_config"))


def dram_traffic(sites: Sequence[Site]) -> Iterator[Cause]:
    """Tensors that one op writes to DRAM and another soon reads back."""
    spared: dict[Site, dict[int, float]] = defaultdict(dict)  # bytes, by the input's number
    pairs: dict[Site, tuple[Site, Site]] = {}  # a maker and a reader, of which the site is one
    room = L1Room()
    able = [site if _can_use_l1(site) else None for site in sites]
    for at, maker in enumerate(able):
        if not (maker and maker.work.writes and maker.work.writes[0].tensor.in_dram):
            continue
        if maker.is_in_place:  # its result is where its input was
            continue
        made = maker.work.writes[0]
        for reader in filter(None, able[at + 1 : at + 1 + _READ_WITHIN_OPS]):
            if maker.recorded and maker.recorded.in_one_call_with(reader.recorded):
                break  # ttnn chose where this tensor goes
            # The same op again is a test that repeats, unless we know that it reads the first.
            if reader.op.signature == maker.op.signature and not maker.recorded:
                continue
            if (n := _unclaimed_input(maker, reader, spared.get(reader, ()))) is not None:
                # One memory_config places all of an op's results.
                if _has_room(maker, sum([t.bytes or 0 for t in maker.op.outputs]), room):
                    pairs[maker] = maker, reader
                    pairs.setdefault(reader, (maker, reader))
                    spared[maker][_OUTPUT] = made.bytes
                    spared[reader][n] = reader.work.reads[n].bytes
                break

    change = (
        "Keep those tensors in L1: give the ops that make them memory_config=ttnn.L1_MEMORY_CONFIG."
    )
    # With a tensor in interleaved L1, ttnn chooses poor blocks (tt-metal issue 56976).
    if any(map(_may_have_no_grid, spared)):
        change += (
            " A matmul then needs a core_grid or a program_config, or it can be 4 times slower; "
            "and a compute_kernel_config, or it drops to LoFi."
        )
    for site, parts in spared.items():
        nbytes = sum(parts.values())
        yield Cause(
            "Activations that go through DRAM",
            [site],
            [partial(_through_dram, nbytes)],
            change,
            partial(savings.kept_in_l1, nbytes=nbytes),
            by_op=False,
            edit=partial(edits.kept_in_l1, *pairs[site]),
        )


def _unclaimed_input(maker: Site, reader: Site, claimed: Container[int]) -> int | None:
    """The first of `reader`'s inputs in DRAM that `maker` made."""
    reads = reader.work.reads
    for n in made_by(maker, reader):
        if n < min(len(reads), _MOST_INPUTS_IN_L1) and reads[n].tensor.in_dram and n not in claimed:
            return n
    return None


def _through_dram(nbytes: float, ops: Sequence[Timed]) -> str:
    site = ops[0].site
    return (
        f"ID {site.ids[0]} ({site.work.shape}) moves {size(nbytes)} to or from DRAM that only its "
        "neighbours use."
    )


def _may_have_no_grid(site: Site) -> bool:
    """A trace may show the program config that ttnn chose. A plan shows only the user's."""
    op = site.op
    if not op.is_plain_matmul or op.sharded or op.matmul.has_core_grid:
        return False
    return not (site.recorded and op.matmul.program)


def _has_room(maker: Site, nbytes: float, room: L1Room) -> bool:
    if maker.recorded and maker.board:
        return room.take(maker.recorded, nbytes / maker.available_cores, maker.board.l1_bytes)
    return _fits_l1(maker, 2 * nbytes)  # a guess: beside an input of its size


def _can_use_l1(site: Site) -> bool:
    return site.tunable and site.family not in _NOT_IN_L1 and not site.op.is_conv_slice


def inner_steps(sites: Sequence[Site]) -> Iterator[Cause]:
    """Ops that ttnn adds to get a call's tensors into the form that it needs, and back."""
    for call, group in groupby(sites, lambda site: site.recorded and site.recorded.first.call):
        run = list(group)
        inner = [site for site in run if site.is_inner and (_converts(site) or site.op.is_reshape)]
        recorded = run[0].recorded
        if call is None or not (inner and recorded) or recorded.first.place is None:
            continue
        name = recorded.plan.places[recorded.first.place].call
        given = inner[0].op.inputs[0]
        yield Cause(
            f"Steps that {name} adds by itself",
            inner,
            (
                f"From ID {inner[0].ids[0]}, for a {given.size_text} {given.layout} tensor in "
                f"{given.memory}, they take ",
                total,
                ".",
            ),
            "They are not in your code. ttnn may need fewer if the call's tensors come in another "
            "layout, sharding or shape: plan it again to see.",
            savings.half,
            by_op=False,
            of_the_call=True,
        )
