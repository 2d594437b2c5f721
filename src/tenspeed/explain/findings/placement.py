"""Rules about where tensors are, and in what form."""

import math
import re
from collections.abc import Iterator
from itertools import groupby

from tenspeed.cost.tuned import DRAM_REACHED
from tenspeed.cost.work import Part
from tenspeed.explain.findings.model import NEAR_TUNED, UNSURE, Claim, Site, left_of
from tenspeed.ops.description import Tensor
from tenspeed.ops.names import is_conversion
from tenspeed.units import duration, listing, size

_CONV_SLICES = ("PaddedSlice", "SliceWrite")
_PASSES_THROUGH = re.compile("(?i)^(concat|pad|upsample|reshape|reshapeview|move)$")
_RESIZES = re.compile("(?i)concat|upsample")
_MOST_SLOWNESS = 2.5  # an op slower than this many tuned ones is held up by something else
_NOT_IN_L1 = ("collective", "cache", "embedding", "other")
_REACH = 3  # ops over which a tensor is followed
_L1_SHARE = 1 / 4  # of all L1 for one op's tensors; the rest is for buffers and what stays alive


def _fits_l1(site: Site, nbytes: float) -> bool:
    return bool(site.board and nbytes <= _L1_SHARE * site.board.l1_bytes * site.available_cores)


def _converts(site: Site) -> bool:
    changes_form = is_conversion(site.name) or _turns(site)
    return bool(changes_form and site.sound and site.op.inputs and site.op.outputs)


def _turns(site: Site) -> bool:
    return site.name.startswith(("Transpose", "Permute"))


def _undoes(first: Site, second: Site, resized: bool = False) -> bool:
    """Whether the second takes back the first's change of layout, type, memory or axes.

    It must work on what the first made, unless that was `resized` in between.
    """
    a, b, c, d = first.op.inputs[0], first.op.outputs[0], second.op.inputs[0], second.op.outputs[0]
    if _turns(first) or _turns(second):
        axes = first.op.setting("dim")
        mirrored = a.shape == d.shape != b.shape == c.shape
        same_axes = axes and axes == second.op.setting("dim") and (resized or b.shape == c.shape)
        return (first.name, b.dtype) == (second.name, c.dtype) and bool(mirrored or same_axes)
    forms = zip(*map(_form, (a, b, c, d)), strict=True)
    linked = resized or math.prod(b.shape) == math.prod(c.shape)
    return linked and any(before == after != out == back for before, out, back, after in forms)


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.layout, tensor.dtype, tensor.memory, "SHARDED" in tensor.memory


def round_trip(sites: list[Site]) -> Iterator[Claim]:
    yield from _undone_in_a_chain(sites)
    yield from _undone_around_one_op(sites)


def _in_chain(site: Site) -> bool:
    return _converts(site) or bool(_PASSES_THROUGH.match(site.name))


def _undone_in_a_chain(sites: list[Site]) -> Iterator[Claim]:
    for chained, group in groupby(sites, _in_chain):
        chain = list(group) if chained else []
        paired: set[Site] = set()
        for n, first in enumerate(chain):
            if not _converts(first):
                continue
            resized = False
            for second in chain[n + 1 : n + 1 + 2 * _REACH]:
                resized |= bool(_RESIZES.match(second.name))
                if _converts(second) and _undoes(first, second, resized):
                    paired |= {first, second}
        if undone := [site for site in chain if site in paired]:
            source, result = undone[0].op.inputs[0], undone[-1].op.outputs[0]
            # Unless the tensor ends as it began, one conversion is still needed.
            as_it_began = (source.shape, _form(source)) == (result.shape, _form(result))
            kept = 0 if as_it_began else max(site.left_ns for site in undone)
            yield Claim(
                "Conversions that are undone",
                undone,
                left_of(undone) - kept,
                f"IDs {undone[0].ids[0]} to {undone[-1].ids[0]} convert there and back: "
                f"{listing([site.name for site in undone], 4)}.",
                "Keep the tensor in one form: drop the ttnn.to_layout, to_memory_config, typecast "
                "or transpose calls that cancel.",
                changes_numerics=any("Typecast" in site.name for site in undone),
                by_op=False,
            )


def _undone_around_one_op(sites: list[Site]) -> Iterator[Claim]:
    for first, op, second in zip(sites, sites[1:], sites[2:], strict=False):
        if not (_converts(first) and _converts(second)) or _in_chain(op):
            continue
        # Sharding for one op is what makes it fast, and a transpose changes what it computes.
        if "SHARDED" in first.op.outputs[0].memory or _turns(first):
            continue
        reads_it = op.op.inputs[:1] == first.op.outputs[:1]
        if reads_it and op.op.outputs[:1] == second.op.inputs[:1] and _undoes(first, second, True):
            pair = [first, second]
            yield Claim(
                "Conversion there and back around one op",
                pair,
                UNSURE * left_of(pair),
                f"IDs {first.ids[0]} and {second.ids[0]} take {duration(left_of(pair))} around a "
                f"{op.name}.",
                f"Give the {op.name} the tensor as it is, if it takes that form.",
                changes_numerics="Typecast" in first.name,
            )


def sliced_conv(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.sound and site.name in _CONV_SLICES:
            held = [t for t in (*site.op.inputs, *site.op.outputs) if t.in_dram and t.bytes]
            if held and _fits_l1(site, held[0].bytes or 0):
                yield Claim(
                    "Convolutions sliced through DRAM",
                    [site],
                    UNSURE * site.left_ns,  # the tensor must still be sharded once
                    f"ID {site.ids[0]} moves a slice of {size(held[0].bytes)}, which would "
                    "fit in L1 whole.",
                    "Give ttnn.conv2d slice_config=ttnn.Conv2dL1FullSliceConfig, or fewer slices.",
                    by_op=False,
                )


def dram_traffic(sites: list[Site]) -> Iterator[Claim]:
    """Tensors that one op writes to DRAM and another soon reads back."""
    spared: dict[Site, dict[int, Part]] = {}
    for n, maker in enumerate(sites):
        if not (_can_use_l1(maker) and maker.work.writes and maker.work.writes[0].tensor.in_dram):
            continue
        made = maker.work.writes[0]
        for reader in sites[n + 1 : n + 1 + _REACH]:
            # The same op again is a repeat of a test, not the next step of a model.
            if not _can_use_l1(reader) or reader.op.signature == maker.op.signature:
                continue
            both_matmuls = maker.family == reader.family == "matmul"
            if both_matmuls and maker.op.inputs[0] == reader.op.inputs[0]:
                continue  # more likely they share an input
            reads = reader.work.reads[: 1 if reader.family in ("matmul", "conv") else 3]
            slots = [at for at, part in enumerate(reads) if _is_same(part.tensor, made.tensor)]
            if free := [at for at in slots if at not in spared.get(reader, {})]:
                if _fits_l1(maker, 2 * (made.tensor.bytes or 0)):
                    spared.setdefault(maker, {})[-1] = made
                    spared.setdefault(reader, {})[free[0]] = reads[free[0]]
                break

    for site, parts in spared.items():
        assert site.board is not None
        moved = sum(part.bytes for part in parts.values())
        moving_ns = moved / site.board.dram_gbps / DRAM_REACHED
        in_l1_ns = site.tuned_with(DRAM=site.tuned["DRAM"] - moving_ns)
        # Only where DRAM is what a tuned op would be waiting for.
        if site.tuned_ns > NEAR_TUNED * in_l1_ns:
            slowness = min(_MOST_SLOWNESS, site.left_ns / site.tuned_ns)  # it keeps that in L1
            yield Claim(
                "Activations that go through DRAM",
                [site],
                min(slowness * (site.tuned_ns - in_l1_ns), site.left_ns - in_l1_ns),
                f"ID {site.ids[0]} ({site.work.shape}) moves {size(moved)} to or from DRAM that "
                "only its neighbours use.",
                "Keep these outputs in L1: memory_config=ttnn.L1_MEMORY_CONFIG, or a sharded one.",
                by_op=False,
            )


def _can_use_l1(site: Site) -> bool:
    sliced = site.name in _CONV_SLICES
    return site.tunable and site.family not in _NOT_IN_L1 and not sliced


def _is_same(read: Tensor, made: Tensor) -> bool:
    """Reshapes that move nothing are not ops, so sizes are compared, not shapes."""
    return read.in_dram and (read.elements, read.dtype) == (made.elements, made.dtype)
