"""Rules about work that need not be done, and ops that are simply slow."""

import math
from collections.abc import Iterator
from itertools import groupby

from tenspeed.analysis.findings.model import UNSURE, Claim, Site, left_of
from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.hardware import TILE
from tenspeed.trace.description import Tensor
from tenspeed.units import duration, percent

_MOSTLY_PADDING = 0.6  # useful work at or under this share
_FAR = 2.5  # times a tuned op's time
_TINY_NS = 2.5 * LAUNCH_NS
_TINY_RUN = 4
_NARROW_BYTES = 64  # a row-major row is one transfer, and DRAM's least is about this
_TRY_SHARDING = (
    "Shard its input in L1 (ttnn.create_sharded_memory_config), a part at a time if it is large. "
    "`tenspeed op` shows which processor is busiest."
)
_WHAT_TO_TRY = {
    "matmul": "Try other block sizes in its program_config, and a sharded input.",
    "conv": "Try another shard_layout and act_block_h_override in its ttnn.Conv2dConfig.",
}
_MOVES = ("layout", "movement")


def padding(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if not (site.sound and site.tuned):
            continue
        work = site.work
        if work.flops and work.useful_flops:
            useful = work.useful_flops / work.flops
            peak = site.board.core_flop_per_ns(site.op.fidelity) if site.board else None
            busy_ns = work.flops / (peak or math.inf) / site.compute_cores
            least_ns = site.tuned_with(FLOP=min(site.tuned["FLOP"], busy_ns * useful))
            what, change = "its FLOP", _matrix_change(site)
        else:
            tensor = max((part.tensor for part in (*work.reads, *work.writes)), key=_elements)
            # One tile of rows is the least that there can be, as in every op of a decode.
            if tensor.padded_shape[:3] == (1, 1, TILE) or site.family in ("cache", "collective"):
                continue
            useful = math.prod(tensor.shape) / max(1, tensor.elements)
            busy_ns, least_ns = site.left_ns - LAUNCH_NS, LAUNCH_NS
            what = f"the elements of {tensor.size_text}"
            change = "Order the dimensions so that the last two are long, or multiples of 32."
        if useful <= _MOSTLY_PADDING and "Decode" not in site.name and busy_ns > site.left_ns / 4:
            yield Claim(
                "Padding to tiles",
                [site],
                min(UNSURE * min(busy_ns, site.left_ns) * (1 - useful), site.left_ns - least_ns),
                f"{site.timing}, and only {percent(100 * useful)} of {what} are not padding.",
                change,
            )


def _elements(tensor: Tensor) -> int:
    return tensor.elements


def _matrix_change(site: Site) -> str:
    if site.family != "conv":
        return "Fold the batch into the rows, or choose sizes that are multiples of 32."
    if site.work.least_flops:
        return "It runs as a dense convolution: split it by groups into narrower ttnn.conv2d calls."
    return "Move pixels into the channels first, with ttnn.fold or enable_kernel_stride_folding."


def slow_movement(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.family in _MOVES and site.excess_ns and site.left_ns > _FAR * site.tuned_ns:
            cause, change = _why_slow(site)
            yield Claim(
                "Slow data movement",
                [site],
                UNSURE * site.excess_ns,
                f"{site.timing}{cause}.",
                change,
            )


def _why_slow(site: Site) -> tuple[str, str]:
    for part in (*site.work.reads, *site.work.writes):
        tensor = part.tensor
        row = (tensor.bytes or 0) / max(1, tensor.elements) * tensor.padded_shape[3]
        if tensor.layout == "ROW_MAJOR" and 0 < row < _NARROW_BYTES and tensor.elements > TILE**2:
            return (
                f": it moves {tensor.size_text} in rows of {row:.0f} bytes",
                "Keep a long dimension last while the tensor is row-major: reorder it where it is "
                "made, or reorder the weights that read it.",
            )
    if site.name.startswith(("Permute", "Transpose", "Reshape")):
        return (
            ", as it breaks up tiles or rows",
            "Leave the last two dimensions alone (ttnn.permute of the others moves whole tiles), "
            "or have the ops around it work in the order that the tensor has.",
        )
    return "", "Have the op before it write this layout and memory_config, or shard the tensor."


def above_floor(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.explained or site.family in ("collective", "halo"):  # a halo has no settings
            continue
        if not site.excess_ns or site.left_ns <= _FAR * site.tuned_ns:
            continue
        known = site.work.modelled
        yield Claim(
            "Far above its floor",
            [site],
            # An op with no model may have work to do that its tensors do not show.
            UNSURE * site.excess_ns * (1 if known else UNSURE),
            f"{site.timing}, set by {site.floor.limit if known else 'its tensors alone'}.",
            _WHAT_TO_TRY.get(site.family, _TRY_SHARDING),
        )


def tiny_ops(sites: list[Site]) -> Iterator[Claim]:
    for tiny, group in groupby(sites, lambda site: site.sound and 0 < site.kernel_ns < _TINY_NS):
        run = list(group)
        if tiny and len(run) >= _TINY_RUN:
            yield Claim(
                "Runs of tiny ops",
                run,
                UNSURE * sum(min(site.left_ns, LAUNCH_NS) for site in run),
                f"{len(run)} in a row from ID {run[0].ids[0]} take {duration(left_of(run))}, most "
                "of it to start and stop.",
                "Merge them: ttnn.unary_chain, the activations arguments of binary ops, or one "
                "call on a larger batch.",
                by_op=False,
            )
