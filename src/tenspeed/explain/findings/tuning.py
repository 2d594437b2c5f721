"""Rules about one op's configuration."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from tenspeed.cost.matmul import dims, keeping_fidelity
from tenspeed.cost.tuned import tiles
from tenspeed.explain.findings import edits, savings
from tenspeed.explain.findings.cause import Cause, Rewrite, Site
from tenspeed.explain.findings.wording import dram_use, timing
from tenspeed.hardware import PASSES, TILE
from tenspeed.ops.description import Description, Tensor
from tenspeed.ops.family import Family
from tenspeed.trace.places import UPLOADS
from tenspeed.units import count

_FEW_CORES = 0.5  # of those available
_DRAM_SHARDED = "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"
# A core takes whole rows of tiles in these.
_ROW_WISE = (Family.SOFTMAX, Family.REDUCTION, Family.SAMPLING, Family.EMBEDDING)


def dram_sharding(sites: Sequence[Site]) -> Iterator[Cause]:
    """A matmul with few rows does little but read its weights.

    Only on Wormhole: on Blackhole it slowed 12 of 15 models (tt-mlir pull request 9247).
    """
    for site in sites:
        op, on_wormhole = site.op, site.board and site.board.arch == "wormhole"
        if not (on_wormhole and site.tunable and (op.is_plain_matmul or op.is_minimal)):
            continue
        if site.floor.limit != "DRAM" or site.work.dram_sharded or op.matmul.transpose_b:
            continue
        has_bias = len(op.inputs) > 2
        # A bias that is added apart would come after the activation.
        if has_bias and (op.matmul.has_activation or op.matmul.asks_activation):
            continue
        shape = dims(op, padded=True)
        # ttnn's DRAM-sharded matmul takes one tile of rows.
        if shape and shape.batch <= 1 and shape.m <= TILE and op.inputs[1].in_dram:
            weights = op.inputs[1]
            yield Cause(
                f"Weights read slowly from {'' if weights.sharded else 'interleaved '}DRAM",
                [site],
                (timing, ": ", dram_use, " of DRAM's peak."),
                _what_to_shard(op)
                + f"Call ttnn.linear with ttnn.{_DRAM_SHARDED}.{keeping_fidelity(op)}"
                + " Add the bias apart." * has_bias
                + " Time it, since a 1D multicast config may do as well.",
                savings.dram_sharded,
                edit=partial(edits.proposed, site, _is_dram_sharded),
                tunes=True,
            )


def _what_to_shard(op: Description) -> str:
    def lacking(tensors: dict[str, Sequence[Tensor]]) -> str:
        return " and ".join(
            k for k, of in tensors.items() if any("WIDTH" not in t.memory for t in of)
        )

    in_dram = lacking({"the weights": op.inputs[1:2]})
    in_l1 = lacking({"the input": op.inputs[:1], "the output": op.outputs[:1]})
    todo = [f"{what} in {memory}" for what, memory in ((in_dram, "DRAM"), (in_l1, "L1")) if what]
    return f"Width-shard {', and '.join(todo)}. " if todo else ""


def _is_dram_sharded(new: edits.CallSettings) -> bool:
    return "program_config" in new and new["program_config"].name.endswith(_DRAM_SHARDED)


def few_cores(sites: Sequence[Site]) -> Iterator[Cause]:
    for site in sites:
        if not 0 < site.cores <= _FEW_CORES * site.available_cores or _has_fixed_cores(site):
            continue
        usable = min(site.available_cores, _pieces(site))
        if savings.SCALING * usable > site.cores:
            yield Cause(
                "Few cores",
                [site],
                (timing, f", on {site.cores} of {count(site.available_cores, 'core')}."),
                _more_cores(site),
                partial(savings.more_cores, usable=usable),
                edit=partial(edits.on_more_cores, site),
                tunes=True,
            )


def _has_fixed_cores(site: Site) -> bool:
    """A core for each user or link, or the cores beside the DRAM banks, or those that ttnn takes
    to convert what it uploads; or we cannot tell."""
    beside_dram = site.family is Family.MATMUL and (
        site.work.dram_sharded or site.op.matmul.prefetched
    )
    per_user_or_link = site.family in (Family.COLLECTIVE, Family.CACHE) or site.op.is_decode
    in_an_upload = bool(site.recorded and site.recorded.call_name in UPLOADS)
    return per_user_or_link or beside_dram or in_an_upload or not site.work.modelled


def _pieces(site: Site) -> float:
    """How many cores could each get some of the work."""
    if site.family in (Family.MATMUL, Family.CONV):
        return sum(part.tensor.elements for part in site.work.writes) / TILE**2
    splits_rows = site.op.vector.multicore is False or site.advice.more_cores
    if site.family in _ROW_WISE and site.work.writes and not splits_rows:
        rows = site.work.writes[0] if site.family is Family.EMBEDDING else site.work.reads[0]
        return math.prod(rows.tensor.padded_shape[:3]) / TILE
    return tiles(site.work)


def _more_cores(site: Site) -> str:
    op = site.op
    if op.vector.multicore is False:
        inner = "" if site.recorded else " If another call makes this op, call it yourself."
        return f"Pass use_multicore=True.{inner}"
    if own := site.advice.more_cores:
        return own
    if op.vector.has_core_grids:
        return "Widen its sub_core_grids."
    if op.sharded:
        return "Shard it over a larger core_grid (ttnn.create_sharded_memory_config)."
    if takes_shards(op):
        return "Shard its input over more cores (ttnn.create_sharded_memory_config)."
    return "ttnn shares it out by its shape: try it with more rows, or on a larger batch."


def takes_shards(op: Description) -> bool:
    """Many other ops refuse a sharded input, or only convert it back."""
    return op.is_unary or op.is_binary or op.is_conversion


def matmul_config(sites: Sequence[Site]) -> Iterator[Cause]:
    matmuls = [site for site in sites if site.family is Family.MATMUL and site.tunable]
    return _blocking("Matmul blocking", matmuls)


def conv_config(sites: Sequence[Site]) -> Iterator[Cause]:
    """A grouped convolution is slow for its needless work, whatever its blocks."""
    dense = [site for site in sites if site.family is Family.CONV and not site.work.least_flops]
    return _blocking("Convolution blocking", dense)


def op_config(sites: Sequence[Site]) -> Iterator[Cause]:
    """Any other op whose cost model finds fault with its blocks."""
    others = [site for site in sites if site.family not in (Family.MATMUL, Family.CONV)]
    return _blocking("Blocking", others)


def _blocking(topic: str, sites: Sequence[Site]) -> Iterator[Cause]:
    for site in sites:
        if (advice := site.advice).blocking:
            fault = f", and {advice.blocking_fault}." if advice.blocking_fault else "."
            yield Cause(
                topic,
                [site],
                (timing, fault),
                advice.blocking,
                savings.half_of_excess,
                edit=partial(_with_better_blocks, site),
                tunes=True,
            )


def _with_better_blocks(site: Site) -> Rewrite:
    blocks = site.advice.blocks
    edits.require(blocks)
    if None in blocks.values():
        return edits.proposed(site, lambda new: all(_is_raised(new.get(key)) for key in blocks))
    return edits.with_settings(site, blocks)


def _is_raised(value: object) -> bool:
    return value is True or (isinstance(value, int) and value > 1)


def fidelity(sites: Sequence[Site]) -> Iterator[Cause]:
    """Further passes multiply the operands' lower bits, which narrow types do not have."""
    for site in sites:
        if not (site.work.flops and site.tunable) or len(site.op.inputs) < 2:
            continue
        types = [tensor.dtype for tensor in site.op.inputs[:2]]
        enough = "LoFi" if types[1] == "BFLOAT4_B" else "HiFi2"
        share = PASSES[enough] / PASSES[site.op.fidelity]
        if share < 1 and "FLOAT32" not in types:
            yield Cause(
                "Math fidelity above what is usual for the types",
                [site],
                (timing, f", at {site.op.fidelity} on {' and '.join(types)}."),
                f"Set math_fidelity=ttnn.MathFidelity.{enough} in its {site.advice.kernel_config}.",
                partial(savings.fewer_passes, share=share),
                changes_numerics=True,
                edit=partial(edits.with_fidelity, site, enough),
            )
