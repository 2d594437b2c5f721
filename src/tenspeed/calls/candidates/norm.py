"""`ttnn.layer_norm` and `ttnn.rms_norm` on shards. ttnn takes none that are sharded by height."""

import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, argument, converted, op_named, put_back, sharded
from tenspeed.calls.candidates import sizes
from tenspeed.calls.candidates.sizes import ShardGrid
from tenspeed.calls.code import Call, Operand, substitute, ttnn
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE

NORMS = "ttnn.layer_norm", "ttnn.rms_norm"
_KEPT = "legacy_reduction", "legacy_rsqrt"  # of a program config: they change the arithmetic
_STATISTICS_PER_ROW = 6  # tiles: a core's own sums, and those that it is sent
_TILES_PER_PEER = 0.25  # hearing from one more core costs about as much as so many tiles


def sharded_norms(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each is estimated to fit in L1, and has its conversions there and back."""
    call, op = recorded.call, op_named(recorded, "LayerNorm")
    x, residual = argument(call, 0, "input_tensor"), call.kwargs.get("residual_input_tensor")
    given = call.kwargs.get("program_config")
    settings = given.kwargs if isinstance(given, Call) else {}
    # Padding would count in the mean, and Welford's table of reciprocals is for one shard width.
    if not (op and sizes.is_tiled(x)) or x.shape[-1] % TILE or settings.get("use_welford"):
        return
    moved = {one.name: one for one in (x, residual) if isinstance(one, Operand)}
    # The inputs, the output, and two intermediate results.
    per_tile = sum(map(sizes.tile_bytes, (*moved.values(), x))) + 2 * sizes.partial_sum_bytes(op)
    for shards in _shard_grids(x, recorded.mesh.grid):
        height, width = shards.height, shards.width
        extra = _STATISTICS_PER_ROW * height + 2 * width + max(shards.grid) * 2
        needed = height * width * per_tile + extra * sizes.partial_sum_bytes(op)
        if needed > sizes.room_beside(recorded, recorded.output):
            continue
        config = ttnn(
            "LayerNormShardedMultiCoreProgramConfig",
            compute_with_storage_grid_size=ttnn("CoreCoord", *shards.grid),
            subblock_w=sizes.divisors(width, sizes.register_tiles(op))[0],
            block_h=height,
            block_w=width,
            inplace=False,
            **{name: settings.get(name) for name in _KEPT},
        )
        memory = sharded(shards.kind, shards.grid, (height * TILE, width * TILE))
        changed = call.with_(program_config=config)
        for one in moved.values():
            if one.memory != memory:
                changed = substitute(changed, one, converted(one, memory))
        summary = f"{shards.kind.lower()}-sharded on {shards.grid[0]}x{shards.grid[1]}"
        yield Candidate(summary, put_back(recorded, changed, memory))


def _shard_grids(x: Operand, grid: tuple[int, int]) -> list[ShardGrid]:
    """Those that divide it exactly, the quickest first."""
    batch, height, width = sizes.in_tiles(x)
    height *= batch
    found = [
        ShardGrid("BLOCK", (columns, rows), height // rows, width // columns, by_column=False)
        for rows in sizes.divisors(height, grid[1])
        for columns in sizes.divisors(width, grid[0])
        if min(rows, columns) > 1
    ]
    for cores in sizes.divisors(width, math.prod(grid)):
        if cores > 1 and (used := sizes.rectangle(cores, grid)):
            found.append(ShardGrid("WIDTH", used, height, width // cores, by_column=False))
    return sorted(found, key=lambda s: s.height * (s.width + _TILES_PER_PEER * width / s.width))
