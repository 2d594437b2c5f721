"""Blocks, subblocks and grids for `ttnn.experimental.minimal_matmul`."""

import itertools
import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, argument, op_named
from tenspeed.calls.candidates import sizes
from tenspeed.calls.code import ttnn
from tenspeed.calls.recorded import RecordedCall

MINIMAL_MATMUL = "ttnn.experimental.minimal_matmul"
_LIMITS = 2, 4, 8, 16, 32  # on a block's side, in tiles. ttnn's own blocks are 8 x 8 x 8
_STEP_TILES = 16  # starting a block costs about as much as reading so many tiles
_SQUARE_GRID = 8, 8  # which divides most shapes evenly


def blocks(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each is estimated to fit in L1."""
    call, output, op = recorded.call, recorded.output, op_named(recorded, "MinimalMatmul")
    weight = argument(call, 1, "weight_tensor")
    if not (op and sizes.is_tiled(weight) and sizes.is_tiled(output)):
        return
    (batch, m, _), (_, k, n) = sizes.in_tiles(output), sizes.in_tiles(weight)
    m *= batch
    given = call.kwargs.get("config")
    room = sizes.room_beside(recorded, output)
    x_tile, weight_tile = map(sizes.tile_bytes, (call.tensors[0], weight))
    output_tiles = 2 * sizes.tile_bytes(output) + sizes.partial_sum_bytes(op)
    pairs = 2 if call.kwargs.get("fuse_swiglu") else 1  # of gate and up, which must stay together
    x, y = recorded.mesh.grid
    options = []
    for grid in dict.fromkeys([(x, y), (min(x, _SQUARE_GRID[0]), min(y, _SQUARE_GRID[1]))]):
        rows, columns = grid if m > n else grid[::-1]  # ttnn turns the grid for a tall output
        share = sizes.ceil_div(m, rows), k, sizes.ceil_div(n // pairs, columns)
        for height, inner, width in itertools.product(*map(_sides, share)):
            steps = math.prod(map(sizes.ceil_div, share, (height, inner, width)))
            width *= pairs
            inputs = 2 * inner * (height * x_tile + width * weight_tile)
            if inputs + (height + 1) * width * output_tiles <= room:
                sub = sizes.subblock(height, width, sizes.register_tiles(op))
                work = height * width * (inner + 1) * (1 + 1 / math.prod(sub))
                cost = (steps + 1) * (work + inner * (height + width) + _STEP_TILES)
                options.append((cost, grid, (height, inner, width), sub))
    options.sort()
    for _, grid, (height, inner, width), sub in sizes.in_turns(options, lambda one: one[2][::2]):
        config = ttnn(
            "MinimalMatmulConfig",
            M_block_size=height,
            K_block_size=inner,
            N_block_size=width,
            subblock_h=sub[0],
            subblock_w=sub[1],
            compute_with_storage_grid_size=ttnn("CoreCoord", *grid),
        )
        if config != given:
            summary = f"blocks of {height} x {inner} x {width}, on {grid[0]}x{grid[1]}"
            yield Candidate(summary, call.with_(config=config))


def _sides(tiles: int) -> list[int]:
    """Within each limit, the side that cuts so many tiles most evenly. ttnn pads the last block."""
    even = {sizes.ceil_div(tiles, sizes.ceil_div(tiles, limit)) for limit in _LIMITS}
    return sorted(even | {limit for limit in _LIMITS if limit <= tiles})
