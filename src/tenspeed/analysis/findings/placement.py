"""Rules about where tensors are, and in what form."""

import re
from collections.abc import Iterator
from itertools import groupby

from tenspeed.analysis.findings.model import NEAR_TUNED, UNSURE, Claim, Site, left_of
from tenspeed.cost.tuned import DRAM_REACHED
from tenspeed.cost.work import Part
from tenspeed.trace.description import Tensor
from tenspeed.units import duration, size

_CONVERTS = re.compile("(?i)tilize|shard|typecast|transpose|permute|^copy")
_PASSES_THROUGH = re.compile("(?i)^(concat|pad|upsample|reshape|reshapeview|move)$")
_NOT_IN_L1 = ("collective", "cache", "embedding", "other")
_REACH = 3  # ops over which a tensor is followed
_L1_SHARE = 1 / 4  # of all L1 for one op's tensors; the rest is for buffers and what stays alive


def _fits_l1(site: Site, nbytes: float) -> bool:
    return bool(site.board and nbytes <= _L1_SHARE * site.board.l1_bytes * site.available_cores)


def _converts(site: Site) -> bool:
    return bool(site.sound and site.op.inputs and site.op.outputs and _CONVERTS.search(site.name))


def _undoes(first: Site, second: Site) -> bool:
    """Whether the second takes back the change of layout, type, memory or axes that the first made."""
    a, b, c, d = first.op.inputs[0], first.op.outputs[0], second.op.inputs[0], second.op.outputs[0]
    if re.match("Transpose|Permute", first.name):
        axes = [site.op.setting("dim") for site in (first, second)]
        back = a.shape == d.shape and b.shape == c.shape and a.shape != b.shape
        return first.name == second.name and (back or (axes[0] is not None and axes[0] == axes[1]))
    return any(
        getattr(a, form) == getattr(d, form) != getattr(b, form) == getattr(c, form)
        for form in ("layout", "dtype", "memory")
    )


def round_trip(sites: list[Site]) -> Iterator[Claim]:
    change = (
        "Keep the tensor in one form: drop the ttnn.to_layout, to_memory_config, typecast or "
        "transpose calls that cancel, and have the producer write what the consumer reads."
    )
    topic = "Conversions that are undone"

    def in_chain(site: Site) -> bool:
        return _converts(site) or bool(_PASSES_THROUGH.match(site.name))

    for chained, group in groupby(sites, in_chain):
        steps = [site for site in group if _converts(site)] if chained else []
        pairs = [
            (first, second)
            for n, first in enumerate(steps)
            for second in steps[n + 1 : n + 1 + 2 * _REACH]
            if _undoes(first, second)
        ]
        if undone := [site for site in steps if any(site in pair for pair in pairs)]:
            source, result = undone[0].op.inputs[0], undone[-1].op.outputs[0]
            # Unless the tensor ends as it began, one conversion is still needed.
            kept = 0 if _state(source) == _state(result) else max(site.left_ns for site in undone)
            yield Claim(
                topic,
                undone,
                left_of(undone) - kept,
                f"IDs {undone[0].ids[0]} to {undone[-1].ids[0]} spend {duration(left_of(undone))} "
                f"on {' > '.join(site.name for site in undone[:6])}{' and more' * (len(undone) > 6)}.",
                change,
                changes_numerics=any("Typecast" in site.name for site in undone),
                by_op=False,
            )

    # Out of one form for a single op, and straight back.
    for first, op, second in zip(sites, sites[1:], sites[2:], strict=False):
        if in_chain(op) or not (_converts(first) and _converts(second) and _undoes(first, second)):
            continue
        # Sharding for one op is what makes that op fast, and a transpose changes what it computes.
        if "SHARDED" in first.op.outputs[0].memory or re.match("Transpose|Permute", first.name):
            continue
        if op.op.inputs and op.op.inputs[0].elements == first.op.outputs[0].elements:
            yield Claim(
                "Conversion there and back around one op",
                [first, second],
                UNSURE * left_of([first, second]),
                f"IDs {first.ids[0]} and {second.ids[0]} take {duration(left_of([first, second]))} "
                f"around a {op.name}.",
                f"Give the {op.name} the tensor as it is, if it accepts that layout, type and memory.",
                changes_numerics="Typecast" in first.name,
            )


def _state(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.layout, tensor.dtype, tensor.memory


def sliced_conv(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.sound and site.name in ("PaddedSlice", "SliceWrite"):
            held = [t for t in (*site.op.inputs, *site.op.outputs) if t.in_dram and t.bytes]
            if held and _fits_l1(site, held[0].bytes or 0):
                yield Claim(
                    "Convolutions sliced through DRAM",
                    [site],
                    UNSURE * site.left_ns,  # the tensor must still be sharded once
                    f"ID {site.ids[0]} moves a slice of a {size(held[0].bytes)} tensor, which would "
                    "fit in L1 whole.",
                    "Pass slice_config=ttnn.Conv2dL1FullSliceConfig to ttnn.conv2d, or fewer slices.",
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
            yield Claim(
                "Activations that go through DRAM",
                [site],
                min(site.tuned_ns, site.left_ns) - in_l1_ns,
                f"ID {site.ids[0]} ({site.work.shape}) moves {size(moved)} to or from DRAM that "
                "only its neighbours use.",
                "Keep these outputs in L1: memory_config=ttnn.L1_MEMORY_CONFIG, or a sharded one.",
                by_op=False,
            )


def _can_use_l1(site: Site) -> bool:
    sliced = site.name in ("PaddedSlice", "SliceWrite")
    return site.sound and bool(site.tuned) and site.family not in _NOT_IN_L1 and not sliced


def _is_same(read: Tensor, made: Tensor) -> bool:
    """Reshapes that move nothing are not ops, so sizes are compared, not shapes."""
    return read.in_dram and (read.elements, read.dtype) == (made.elements, made.dtype)
