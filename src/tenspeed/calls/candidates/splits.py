"""The ways to share a matmul's output among cores: program configs that still lack their blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tenspeed.calls.candidates.product import MatrixProduct
from tenspeed.calls.candidates.sizes import ceil_div, grid_for, shards_of
from tenspeed.calls.code import Call, Value, ttnn

_2D, _1D = "MatmulMultiCoreReuseMultiCast", "MatmulMultiCoreReuseMultiCast1D"
_REUSE = "MatmulMultiCoreReuse"
_KINDS = {f"ttnn.{name}ProgramConfig": kind for name, kind in ((_2D, "2D"), (_1D, "1D"))}
_FRACTIONS = 1, 3 / 4, 1 / 2  # of the cores, or of each side. Fewer may divide the work better


@dataclass(frozen=True)
class CoreSplit:
    config: Call
    height: int  # of each core's share, in tiles
    width: int
    inner: int  # `in0_block_w` must divide this
    rounds: int = 1  # how many such shares a core works through

    @property
    def multicasts(self) -> bool:
        """Only those configs have blocks within a core's share, and take an activation."""
        return self.config.name in _KINDS

    @property
    def kind(self) -> str:
        kind = _KINDS.get(self.config.name)
        turned = "transposed " * bool(self.config.kwargs.get("transpose_mcast"))
        return f"{turned}{kind} multicast" if kind else "batches apart"

    @property
    def grid_text(self) -> str:
        grid = self.config.kwargs["compute_with_storage_grid_size"]
        return "x".join(map(str, grid.args if isinstance(grid, Call) else grid))


def _config(name: str, grid: tuple[int, int], **settings: Value) -> Call:
    return ttnn(f"{name}ProgramConfig", compute_with_storage_grid_size=grid, **settings)


def _shares(tiles: int, cores: int) -> list[tuple[int, int]]:
    """Tiles for each core, and the cores that then have any."""
    each = {ceil_div(tiles, max(1, int(cores * part))) for part in _FRACTIONS}
    each |= {min(tiles, ceil_div(min(each), n) * n) for n in (2, 4)}  # for a larger subblock
    return [(share, ceil_div(tiles, share)) for share in sorted(each)]


def free_splits(p: MatrixProduct) -> Iterator[CoreSplit]:
    """For interleaved tensors."""
    grid, cores = p.recorded.mesh.grid, math.prod(p.recorded.mesh.grid)
    # Batches that share their b can be stacked into one tall matrix.
    stacks = p.batch == 1 or not (p.b_is_batched or p.recorded.call.kwargs.get("transpose_a"))
    m, rounds = (p.batch * p.m, 1) if stacks else (p.m, p.batch)
    for turned in (False, True):
        across, down = grid[::-1] if turned else grid
        for height, rows in _shares(m, down):
            for width, columns in _shares(p.n, across):
                if min(rows, columns) > 1:
                    used = (rows, columns) if turned else (columns, rows)
                    config = _config(_2D, used, transpose_mcast=turned, fuse_batch=stacks)
                    yield CoreSplit(config, height, width, p.k, rounds)
    for width, count in _shares(p.n, cores):
        config = _config(_1D, grid_for(count, grid), mcast_in0=True, fuse_batch=stacks)
        yield CoreSplit(config, m, width, p.k, rounds)
    for height, count in _shares(m, cores):
        config = _config(_1D, grid_for(count, grid), mcast_in0=False, fuse_batch=stacks)
        yield CoreSplit(config, height, p.n, p.k, rounds)
    if p.b_is_batched and not (p.bias or (p.given and p.given.kwargs.get("fused_activation"))):
        for turns, count in _shares(p.batch, cores):
            yield CoreSplit(_config(_REUSE, grid_for(count, grid)), p.m, p.n, p.k, turns)
        # A core's next share is a whole matrix further on, so it may have only one smaller share.
        for parts in range(2, cores // p.batch + 1):
            if p.m % parts == 0:
                config = _config(_REUSE, grid_for(p.batch * parts, grid))
                yield CoreSplit(config, p.m // parts, p.n, p.k)


def own_split(p: MatrixProduct) -> CoreSplit | None:
    """The one that the call's program config has, or else that its sharded tensors imply."""
    a, output = shards_of(p.a), shards_of(p.output)
    if p.a.is_sharded and not a:
        inner = 1 if not p.given else p.given.kwargs.get("in0_block_w", 1)
    else:
        inner = math.gcd(p.k, a.width) if a else p.k
    if p.given:
        height, width = (p.given.kwargs.get(f"per_core_{side}") for side in "MN")
        if "compute_with_storage_grid_size" not in p.given.kwargs or not (height and width):
            return None
        stacks = p.given.kwargs.get("fuse_batch", p.given.name in _KINDS)
        shares = 1 if stacks else p.batch
        if p.given.name not in _KINDS:
            shares = ceil_div(p.batch * p.m, height * math.prod(p.recorded.mesh.grid))
        return CoreSplit(p.given, height, width, inner, shares)
    # The kernels take the shards to lie on the config's first cores, so its grid must be theirs.
    shards = a if p.a.is_sharded else output
    if not shards or p.b_is_batched or p.b.is_sharded or p.recorded.call.kwargs.get("transpose_a"):
        return None
    if shards.kind == "BLOCK":
        config = _config(_2D, shards.grid, transpose_mcast=shards.by_column, fuse_batch=True)
        columns = shards.grid[shards.by_column]
    elif not shards.by_column:
        config = _config(_1D, shards.grid, mcast_in0=shards.kind == "WIDTH", fuse_batch=True)
        columns = math.prod(shards.grid) if shards.kind == "WIDTH" else 1
    else:
        return None
    if output and output.width * columns < p.n:
        return None
    width = output.width if output else ceil_div(p.n, columns)
    return CoreSplit(config, shards.height, width, inner)
