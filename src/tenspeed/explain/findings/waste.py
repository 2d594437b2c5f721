"""Rules about work that need not be done, and ops that are simply slow."""

import math
import re
from collections.abc import Iterator
from itertools import groupby

from tenspeed.cost.matmul import dims
from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.explain.findings.model import UNSURE, Claim, Site, left_of
from tenspeed.hardware import TILE
from tenspeed.units import duration, percent

_MOSTLY_PADDING = 0.6  # useful work at or under this share
_BUSY = 1 / 4  # of its time on the matrix engine, for padded FLOP to matter to an op
_FAR = 2.5  # times a tuned op's time
_TINY_NS = 2.5 * LAUNCH_NS
_TINY_RUN = 4
_NARROW_BYTES = 64  # a row-major row is one transfer, and DRAM's least is about this
_TRY_SHARDING = (
    "Shard its input in L1 (ttnn.create_sharded_memory_config), a part at a time if it is large. "
    "`tenspeed op` shows which processor is busiest."
)
_TRY_KERNEL = "Try another shard shape; `tenspeed op` shows which processor is busiest."
_WHAT_TO_TRY = {
    "collective": "Try more links (num_links), and check that the chips reach it together.",
    "matmul": "Try other block sizes in its program_config, and a sharded input.",
    "conv": "Try another shard_layout and act_block_h_override in its ttnn.Conv2dConfig.",
}
_MOVES = ("layout", "movement")


def padding(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.tunable and "Decode" not in site.name:
            yield from _padded_flops(site) if site.work.useful_flops else _padded_elements(site)


def _padded_flops(site: Site) -> Iterator[Claim]:
    useful = (site.work.useful_flops or 0) / (site.work.flops or math.inf)
    if useful > _MOSTLY_PADDING:
        return
    busy_ns = site.matrix_ns
    shape = dims(site.op, padded=True) if site.family == "matmul" else None
    if shape and shape.batch > 1 and site.op.inputs[1].shape[:2] == (1, 1):
        busy_ns = site.left_ns  # each batch goes through the same weights again, for its few rows
    if busy_ns > _BUSY * site.left_ns:
        least_ns = site.tuned_with(
            FLOP=site.tuned["FLOP"] * (1 if site.work.least_flops else useful)
        )
        saving = UNSURE * busy_ns * (1 - useful)
        evidence = f"{site.timing}, and only {percent(100 * useful)} of its FLOP are useful."
        saving = min(saving, site.left_ns - least_ns)
        yield Claim("Padding to tiles", [site], saving, evidence, _matrix_change(site))


def _padded_elements(site: Site) -> Iterator[Claim]:
    tensors = [part.tensor for part in (*site.work.reads, *site.work.writes)]
    largest = max(tensors, key=lambda tensor: tensor.elements)
    # One tile of rows is the least that there can be, as in every op of a decode.
    if largest.padded_shape[:3] == (1, 1, TILE) or site.family in ("cache", "collective"):
        return
    # An old file has no logical sizes, but reordering makes no new elements.
    reorders = site.name.startswith(("Permute", "Transpose"))
    real = min(math.prod(tensor.shape) for tensor in (tensors if reorders else [largest]))
    if (useful := real / max(1, largest.elements)) <= _MOSTLY_PADDING:
        yield Claim(
            "Padding to tiles",
            [site],
            UNSURE * (site.left_ns - LAUNCH_NS) * (1 - useful),
            f"{site.timing}, and {percent(100 - 100 * useful)} of its "
            f"{'x'.join(map(str, largest.padded_shape))} tensor is padding.",
            "Keep the last two dimensions long, or multiples of 32; the ops after it gain too.",
        )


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
        if site.explained or site.family == "halo":  # a halo has no settings
            continue
        if not site.excess_ns or site.left_ns <= _FAR * site.tuned_ns:
            continue
        known = site.work.modelled
        exact = re.search(r"(GELU|EXP);param=\{0", site.op.attributes.get("op_chain", ""))
        change = _WHAT_TO_TRY.get(site.family, _TRY_KERNEL if site.sharded else _TRY_SHARDING)
        yield Claim(
            "Far above its floor",
            [site],
            # An op with no model may have work to do that its tensors do not show.
            UNSURE * site.excess_ns * (1 if known else UNSURE),
            f"{site.timing}, set by {site.floor.limit if known else 'its tensors alone'}.",
            "Pass fast_and_approximate_mode=True." if exact else change,
            changes_numerics=bool(exact),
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
