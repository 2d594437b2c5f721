"""Program configs for `ttnn.matmul` and `ttnn.linear`: a split among the cores, and its blocks."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tenspeed.calls.candidate import Candidate, converted, put_back
from tenspeed.calls.candidates import sizes
from tenspeed.calls.candidates.product import MatrixProduct, product_of
from tenspeed.calls.candidates.splits import CoreSplit, free_splits, own_split
from tenspeed.calls.code import DRAM, substitute
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import PASSES

_LONGEST_INNER_BLOCK = 32  # tiles
_LONGEST_SIDE = 64  # of an output block, in tiles

# Rough costs, which only put the candidates in order.
_CYCLES_PER_TILE_PASS = 16  # to multiply two tiles at LoFi
_CYCLES_PER_STEP = 400  # to hand over one inner block
_CYCLES_PER_PARTIAL_SUM = 30  # for each output tile, after each inner block
_NOC_BYTES_PER_CYCLE = 20  # to or from one core
# Each candidate makes those like it look so much slower, so that the list is varied.
_SAME_SPLIT, _SAME_KIND = 1.4, 1.15


@dataclass(frozen=True)
class _Blocking:
    split: CoreSplit
    block: tuple[int, int, int]  # height, inner and width, in tiles
    subblock: tuple[int, int]
    converts: bool  # sharded tensors to interleaved ones, and the output back
    cycles: float


def program_configs(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each is estimated to fit in L1. DRAM sharding is in `dram_sharded`."""
    if not (product := product_of(recorded)):
        return
    own = own_split(product)
    pool = [*_blockings(product, own, converts=False)] if own else []
    converts = product.a.is_sharded or product.output.is_sharded
    if converts:  # the tensors' own split needs no conversions, so it goes first
        yield from (_candidate(product, one) for one in _varied(pool))
        pool = []
    settings = recorded.call.kwargs | (product.given.kwargs if product.given else {})
    if product.b.is_sharded or settings.get("allowed_worker_cores"):
        pass  # these decide which cores may work
    elif not (converts and settings.get("optional_output_tensor")):
        pool += [
            one for split in free_splits(product) for one in _blockings(product, split, converts)
        ]
    yield from (_candidate(product, one) for one in _varied(pool))


def _varied(pool: list[_Blocking]) -> Iterator[_Blocking]:
    splits: Counter[tuple[str, int, int]] = Counter()
    kinds: Counter[str] = Counter()

    def share(one: _Blocking) -> tuple[str, int, int]:
        return one.split.kind, one.split.height, one.split.width

    def cycles(one: _Blocking) -> float:
        return one.cycles * _SAME_SPLIT ** splits[share(one)] * _SAME_KIND ** kinds[one.split.kind]

    while pool:
        best = min(pool, key=cycles)
        pool = [one for one in pool if one is not best]
        splits[share(best)] += 1
        kinds[best.split.kind] += 1
        yield best


def _blockings(p: MatrixProduct, split: CoreSplit, converts: bool) -> Iterator[_Blocking]:
    """For each inner block, the two best output blocks that fit."""
    in_rows = p.output.is_sharded and not converts
    room = sizes.room_beside(p.recorded, p.output)
    heights, widths = [split.height], [split.width]
    if split.multicasts:
        heights = sizes.divisors(split.height, _LONGEST_SIDE)
        widths = widths if in_rows else sizes.divisors(split.width, _LONGEST_SIDE)
    most = sizes.register_tiles(p.op)
    subblocks = {
        (h, w): sizes.subblock(h, w, most, in_rows=in_rows) for h in heights for w in widths
    }
    for inner in sizes.divisors(split.inner, _LONGEST_INNER_BLOCK):
        fitting = [
            _Blocking(split, (h, inner, w), sub, converts, _cycles(p, split, (h, inner, w), sub))
            for (h, w), sub in subblocks.items()
            if p.buffer_bytes(h, inner, w) <= room
        ]
        yield from sorted(fitting, key=lambda one: one.cycles)[:2]


def _cycles(
    p: MatrixProduct, split: CoreSplit, block: tuple[int, int, int], subblock: tuple[int, int]
) -> float:
    """On one core. It reads the next inner block while it multiplies this one."""
    height, inner, width = block
    a, b, output, _ = p.tile_bytes
    tile = _CYCLES_PER_TILE_PASS * (PASSES.get(p.op.fidelity, 1) + 1 / math.prod(subblock))
    compute = height * width * (inner * tile + _CYCLES_PER_PARTIAL_SUM)
    read = inner * max(height * a, width * b) / _NOC_BYTES_PER_CYCLE
    write = height * width * output / _NOC_BYTES_PER_CYCLE
    blocks = split.rounds * (split.height // height) * (split.width // width)
    return read + blocks * (p.k // inner * (max(compute, read) + _CYCLES_PER_STEP) + write)


def _candidate(p: MatrixProduct, blocking: _Blocking) -> Candidate:
    split, (height, inner, width) = blocking.split, blocking.block
    is_whole = (height, width) == (split.height, split.width)
    config = split.config.with_(
        per_core_M=split.height,
        per_core_N=split.width,
        in0_block_w=inner,
        out_block_h=None if is_whole else height,
        out_block_w=None if is_whole else width,
        out_subblock_h=blocking.subblock[0],
        out_subblock_w=blocking.subblock[1],
    )
    call = p.configured(config, fuses=split.multicasts)
    summary = f"{split.kind} on {split.grid_text}, blocks of {height} x {inner} x {width}"
    if blocking.converts:
        call = substitute(call, p.a, converted(p.a, DRAM)) if p.a.is_sharded else call
        call, summary = put_back(p.recorded, call, DRAM), f"interleaved, {summary}"
    return Candidate(summary, call)
