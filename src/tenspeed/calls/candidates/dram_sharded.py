"""A matmul of one row of tiles, in which a core beside each DRAM bank reads that bank's weights.

Its time grows with the number of inner blocks, so a few wide shards can beat many narrow ones
(tt-metal pull request 55444).
"""

import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, converted, put_back, sharded
from tenspeed.calls.candidates import sizes
from tenspeed.calls.candidates.product import MatrixProduct, product_of
from tenspeed.calls.code import Call, Name, substitute, ttnn
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE

_CONFIG = "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"
_WIDTH_SHARDED = Name("ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG")
_LONGEST_INNER_BLOCK = 16  # tiles
_USUAL_INNER_BLOCK = 4  # as in tt-metal's LLMs, which use 2 to 8


def dram_sharded(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each is estimated to fit in L1. Weights are converted only if they never change."""
    p = product_of(recorded)
    if p is None or p.batch * p.m > 1 or p.a.name == p.b.name:
        return
    if p.given and p.given.name == f"ttnn.{_CONFIG}":
        yield from _other_blocks(p, p.given)
    elif _can_convert(p):
        yield from _converted(p)


def _can_convert(p: MatrixProduct) -> bool:
    given = p.recorded.call.kwargs
    if any(map(given.get, ("transpose_a", "transpose_b", "optional_output_tensor"))):
        return False
    if p.bias and (given.get("activation") or (p.given and p.given.kwargs.get("fused_activation"))):
        return False  # the bias is added afterwards, which would be after the activation
    is_whole = p.a.shape[-1] % TILE == 0 and p.n >= p.recorded.mesh.dram_banks
    return is_whole and not p.b.is_sharded and not p.b.in_l1 and p.recorded.is_fixed(p.op, 1)


def _inner_blocks(p: MatrixProduct, shard_width: int, per_core_n: int) -> list[int]:
    """Those that fit, the usual one first. The weights are buffered three times."""
    a, b, output, _ = p.tile_bytes
    width = sizes.ceil_div(p.n, p.recorded.mesh.dram_banks)
    room = p.recorded.free_l1_bytes - shard_width * a - per_core_n * output
    inners = sizes.divisors(math.gcd(shard_width, p.k), _LONGEST_INNER_BLOCK)
    # ttnn may pad the width to a whole subblock.
    padded = width + sizes.register_tiles(p.op)
    fitting = [n for n in inners if p.buffer_bytes(1, n, padded) + n * padded * b <= room]
    return sorted(fitting, key=lambda n: abs(math.log2(n / _USUAL_INNER_BLOCK)))


def _other_blocks(p: MatrixProduct, given: Call) -> Iterator[Candidate]:
    if shards := sizes.shards_of(p.a):
        for inner in _inner_blocks(p, shards.width, given.kwargs.get("per_core_N", 1)):
            if inner != given.kwargs.get("in0_block_w"):
                call = p.configured(given.with_(in0_block_w=inner))
                yield Candidate(f"DRAM-sharded, inner blocks of {inner}", call)


def _converted(p: MatrixProduct) -> Iterator[Candidate]:
    mesh = p.recorded.mesh
    shard = p.k * TILE, sizes.ceil_div(p.n, mesh.dram_banks) * TILE
    once = {p.b.name: converted(p.b, sharded("WIDTH", (mesh.dram_banks, 1), shard, "DRAM"))}
    options = []
    for cores in sizes.divisors(p.k, min(p.n, math.prod(mesh.grid))):
        if grid := sizes.rectangle(cores, mesh.grid):
            inners = _inner_blocks(p, p.k // cores, sizes.ceil_div(p.n, cores))
            options += [(rank, cores, grid, inner) for rank, inner in enumerate(inners)]
    # The usual block on the most cores that allow it, and then the other cores and blocks.
    options.sort(key=lambda one: (one[3] == 1, one[0], one[3] < _USUAL_INNER_BLOCK))
    for _, cores, grid, inner in options:
        config = ttnn(
            _CONFIG, in0_block_w=inner, per_core_M=1, per_core_N=sizes.ceil_div(p.n, cores)
        )
        memory = sharded("WIDTH", grid, (TILE, p.k // cores * TILE))
        call = p.configured(config).with_(bias=None)
        if memory != p.a.memory:
            call = substitute(call, p.a, converted(p.a, memory))
        call = put_back(p.recorded, call, _WIDTH_SHARDED)
        if p.bias:  # inside, ttnn would read it as if it were DRAM-sharded too
            call = ttnn("add", call, p.bias)
        summary = f"DRAM-sharded, from {cores} cores, inner blocks of {inner}"
        yield Candidate(summary, call, once)
