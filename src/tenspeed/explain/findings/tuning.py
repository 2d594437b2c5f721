"""Rules about one op's configuration."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from tenspeed.cost.matmul import dims
from tenspeed.cost.tuned import DRAM_REACHED, tiles
from tenspeed.explain.findings import savings
from tenspeed.explain.findings.cause import Cause, Site
from tenspeed.explain.findings.wording import dram_use, timing
from tenspeed.hardware import PASSES, TILE
from tenspeed.ops.family import Family
from tenspeed.units import count

_FEW_CORES = 0.5  # of those available
# A core takes whole rows of tiles in these.
_ROW_WISE = (Family.SOFTMAX, Family.REDUCTION, Family.SAMPLING, Family.EMBEDDING)


def dram_sharding(sites: Sequence[Site]) -> Iterator[Cause]:
    """A matmul with few rows does little but read its weights."""
    for site in sites:
        if site.family is not Family.MATMUL or not site.tunable or site.floor.limit != "DRAM":
            continue
        if site.work.dram_sharded or site.op.is_sparse:
            continue
        shape = dims(site.op, padded=True)
        # ttnn's DRAM-sharded matmul takes one tile of rows.
        if shape and shape.batch <= 1 and shape.m <= TILE and site.op.inputs[1].in_dram:
            source, weights = site.op.inputs[:2]
            placed = {"the weights in DRAM": weights, "the input in L1": source}
            todo = " and ".join(what for what, t in placed.items() if "WIDTH" not in t.memory)
            yield Cause(
                f"Weights read slowly from {'' if weights.sharded else 'interleaved '}DRAM",
                [site],
                (timing, ": ", dram_use, f" of DRAM's peak, not {DRAM_REACHED:.0%}."),
                (f"Width-shard {todo}, and call" if todo else "Call")
                + " ttnn.linear with ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig.",
                savings.dram_sharded,
            )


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
            )


def _has_fixed_cores(site: Site) -> bool:
    """A core for each user or link, or the cores beside the DRAM banks; or we cannot tell."""
    beside_dram = site.family is Family.MATMUL and (
        site.work.dram_sharded or site.op.matmul.prefetched
    )
    per_user_or_link = site.family in (Family.COLLECTIVE, Family.CACHE) or site.op.is_decode
    return per_user_or_link or beside_dram or not site.work.modelled


def _pieces(site: Site) -> float:
    """How many cores could each get some of the work."""
    if site.family in (Family.MATMUL, Family.CONV):
        return sum(part.tensor.elements for part in site.work.writes) / TILE**2
    if site.family in _ROW_WISE and site.work.writes and site.op.vector.multicore is not False:
        rows = site.work.writes[0] if site.family is Family.EMBEDDING else site.work.reads[0]
        return math.prod(rows.tensor.padded_shape[:3]) / TILE
    return tiles(site.work)


def _more_cores(site: Site) -> str:
    if site.op.vector.multicore is False:
        return "Pass use_multicore=True."
    if own := site.advice.more_cores:
        return own
    if site.op.sharded:
        return "Shard it over a larger core_grid (ttnn.create_sharded_memory_config)."
    if site.op.vector.has_core_grids:
        return "Widen its sub_core_grids."
    return "Shard its input over more cores (ttnn.create_sharded_memory_config)."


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
            yield Cause(topic, [site], (timing, fault), advice.blocking, savings.half_of_excess)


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
                f"Set math_fidelity=ttnn.MathFidelity.{enough} in its compute_kernel_config.",
                partial(savings.fewer_passes, share=share),
                changes_numerics=True,
            )
