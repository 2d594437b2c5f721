"""Rules about one op's configuration."""

import math
from collections.abc import Iterator

from tenspeed.cost.matmul import dims
from tenspeed.cost.tuned import DRAM_REACHED, LAUNCH_NS, tiles
from tenspeed.explain.findings.model import NEAR_TUNED, UNSURE, Claim, Site
from tenspeed.hardware import PASSES, TILE
from tenspeed.units import count, percent

_SCALING = 0.5  # of the ideal gain from more cores
_BUSY = 1 / 3  # of its time on the matrix engine, for fidelity to matter to an op
_ROW_WISE = ("softmax", "reduction", "sampling", "embedding")  # a core takes whole rows of tiles
_MORE_CORES = {
    "matmul": "Pass core_grid= or a program_config; for a batch, "
    "ttnn.MatmulMultiCoreReuseProgramConfig spreads it over the grid.",
    "norm": "Shard the input by width, and pass ttnn.LayerNormShardedMultiCoreProgramConfig.",
    "softmax": "Shard the input, and pass ttnn.SoftmaxShardedMultiCoreProgramConfig.",
    "conv": "Try another shard_layout in ttnn.Conv2dConfig, with reshard_if_not_optimal=True.",
    "attention": "Give ttnn.SDPAProgramConfig a larger grid, or a smaller q_chunk_size.",
}


def dram_sharding(sites: list[Site]) -> Iterator[Claim]:
    """A matmul with few rows does little but read its weights."""
    for site in sites:
        if site.family != "matmul" or site.work.dram_sharded or not site.excess_ns:
            continue
        shape = dims(site.op, padded=True)
        if not (shape and site.tunable) or "Sparse" in site.name:
            continue
        if shape.batch > 1 or shape.m > TILE:  # ttnn's DRAM-sharded matmul takes one tile of rows
            continue
        if site.op.inputs[1].in_dram and site.floor.limit == "DRAM":
            yield Claim(
                "Weights read slowly from interleaved DRAM",
                [site],
                site.excess_ns - 2 * LAUNCH_NS,  # sharding the input, and unsharding the output
                f"{site.timing}: {percent(100 * site.floor.times_ns['DRAM'] / site.kernel_ns)} of "
                f"DRAM's peak, not {DRAM_REACHED:.0%}.",
                "Width-shard the weights in DRAM and the input in L1, and call ttnn.linear with "
                "ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig.",
            )


def few_cores(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if not 0 < 2 * site.cores <= site.available_cores or _has_its_cores_by_design(site):
            continue
        usable = min(site.available_cores, _pieces(site))
        if usable > site.cores / _SCALING:
            saving = site.left_ns * (1 - site.cores / usable / _SCALING) - LAUNCH_NS
            yield Claim(
                "Few cores",
                [site],
                min(site.excess_ns, saving) if site.tuned else saving,
                f"{site.timing}, on {site.cores} of {count(site.available_cores, 'core')}.",
                _more_cores(site),
            )


def _has_its_cores_by_design(site: Site) -> bool:
    """A core for each user or link, or the cores beside the DRAM banks."""
    beside_dram = site.work.dram_sharded or bool(site.work.config.get("prefetched"))
    fixed = site.family in ("collective", "cache") or "Decode" in site.name
    return fixed or beside_dram or not site.work.modelled


def _single_core(site: Site) -> bool:
    return site.op.setting("use_multicore") in ("false", "0")


def _pieces(site: Site) -> float:
    if site.family in ("matmul", "conv"):
        return sum(part.tensor.elements for part in site.work.writes) / TILE**2
    if site.family in _ROW_WISE and site.work.writes and not _single_core(site):
        rows = site.work.writes[0] if site.family == "embedding" else site.work.reads[0]
        return math.prod(rows.tensor.padded_shape[:3]) / TILE
    return tiles(site.work)


def _more_cores(site: Site) -> str:
    if _single_core(site):
        return "Pass use_multicore=True."
    if "Minimal" in site.name:
        return "Widen compute_with_storage_grid_size in its ttnn.MinimalMatmulConfig."
    if site.sharded and site.family not in ("conv", "attention"):
        return "Shard it over a larger core_grid (ttnn.create_sharded_memory_config)."
    return _MORE_CORES.get(
        site.family, "Pass use_multicore=True or sub_core_grids if it takes one; else shard it."
    )


def matmul_config(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.family != "matmul" or site.explained or not site.tunable or not site.excess_ns:
            continue
        config = site.work.config
        block = config.get("in0_block_w", config.get("K_block_size"))
        subblock = [config.get(f"out_subblock_{x}", config.get(f"subblock_{x}")) for x in "hw"]
        shape = dims(site.op, padded=True)
        if "program" not in config:
            kind = "ttnn.MinimalMatmulConfig" if "Minimal" in site.name else "program_config"
            fault, change = "it has no configuration", f"Pass a {kind} with large blocks."
        elif block == 1 and shape and shape.k > TILE:
            fault, change = "its inner block is 1 tile", "Raise in0_block_w as far as L1 allows."
        elif subblock == [1, 1]:
            fault = "its subblock is 1x1"
            change = "Raise out_subblock_h x out_subblock_w towards 8."
        else:
            continue
        saving = UNSURE * site.excess_ns
        yield Claim("Matmul blocking", [site], saving, f"{site.timing}, and {fault}.", change)


def conv_config(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.family != "conv" or site.explained or not site.excess_ns or site.work.least_flops:
            continue
        config = site.work.config
        changes = [
            f"enable_{name}=True"
            for name in ("act_double_buffer", "weights_double_buffer")
            if config.get(name) is False
        ]
        if config.get("act_block_h_tiles") == 1 and config.get("per_core_h_tiles", 1) != 1:
            changes.append("a larger act_block_h_override")
        if changes:
            yield Claim(
                "Convolution blocking",
                [site],
                UNSURE * site.excess_ns,
                f"{site.timing}.",
                f"In ttnn.Conv2dConfig, set {', '.join(changes)}, as L1 allows.",
            )


def attention_config(sites: list[Site]) -> Iterator[Claim]:
    for site in sites:
        if site.family == "attention" and site.tunable and site.excess_ns:
            chunks = [f"{k}={v}" for k, v in site.work.config.items() if k.endswith("chunk_size")]
            share = percent(100 * (site.floor.ns or 0) / site.left_ns)
            lever = "max_cores_per_head_batch" if "Decode" in site.name else "q_chunk_size"
            balanced = " once balanced" if site.left_ns < site.kernel_ns / NEAR_TUNED else ""
            setup = f", with {' and '.join(chunks)}" if chunks else ""
            yield Claim(
                "Attention well under peak",
                [site],
                site.excess_ns,
                f"{site.timing}: {share} of peak{balanced}{setup}.",
                f"In ttnn.SDPAProgramConfig, try other values of {lever} and k_chunk_size.",
            )


def fidelity(sites: list[Site]) -> Iterator[Claim]:
    """Further passes multiply the operands' lower bits, which narrow types do not have."""
    for site in sites:
        if not (site.tunable and site.work.flops) or len(site.op.inputs) < 2:
            continue
        types = [tensor.dtype for tensor in site.op.inputs[:2]]
        enough = "LoFi" if types[1] == "BFLOAT4_B" else "HiFi2"
        ratio = PASSES[enough] / PASSES[site.op.fidelity]
        if ratio >= 1 or "FLOAT32" in types:
            continue
        busy_ns = site.matrix_ns
        least_ns = site.tuned_with(FLOP=site.tuned["FLOP"] * ratio)
        if busy_ns > _BUSY * site.left_ns:
            yield Claim(
                "Math fidelity above what is usual for the types",
                [site],
                min(busy_ns * (1 - ratio), site.left_ns - least_ns),
                f"{site.timing}, at {site.op.fidelity} on {' and '.join(types)}.",
                f"Set math_fidelity=ttnn.MathFidelity.{enough} in its compute_kernel_config.",
                changes_numerics=True,
            )
