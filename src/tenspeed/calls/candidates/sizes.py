"""Arithmetic in tiles, which the families share."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeGuard, TypeVar

from tenspeed.calls.code import TILE_LAYOUT, Call, Operand, Value, render, walk
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import BYTES_PER_ELEMENT, TILE
from tenspeed.ops.attributes import field
from tenspeed.ops.description import Description

_T = TypeVar("_T")

BFLOAT16_TILE_BYTES = 2048
_SPARE_L1_BYTES = 16_384  # for the small buffers that our estimates leave out
_REGISTER_TILES = 8  # a core works on so many tiles at once, or half as many in float32


def ceil_div(total: int, parts: int) -> int:
    return -(-total // parts)


def divisors(number: int, most: int) -> list[int]:
    """Up to `most`, the largest first."""
    return [n for n in range(min(number, most), 0, -1) if number % n == 0]


def is_tiled(tensor: Value) -> TypeGuard[Operand]:
    """Whether it is a tensor on the device, in tiles of the usual size, and not empty."""
    return (
        isinstance(tensor, Operand)
        and tensor.memory is not None
        and (tensor.layout, tensor.tile) == (TILE_LAYOUT, (TILE, TILE))
        and len(tensor.padded_shape) > 1
        and len(tensor.shape) > 0
        and min(*tensor.shape, *tensor.padded_shape) > 0
    )


def in_tiles(tensor: Operand) -> tuple[int, int, int]:
    """How many matrices it has, and the height and width of each."""
    *batch, height, width = tensor.padded_shape
    return math.prod(batch), ceil_div(height, TILE), ceil_div(width, TILE)


def tile_bytes(tensor: Operand) -> int:
    size = BYTES_PER_ELEMENT.get(tensor.dtype.text.removeprefix("ttnn.").upper(), 4)
    return int(size * TILE * TILE)


def accumulates_in_float32(op: Description) -> bool:
    return field(op.attribute_text, "fp32_dest_acc_en") in ("1", "true")


def partial_sum_bytes(op: Description) -> int:
    """Of a tile."""
    return BFLOAT16_TILE_BYTES * (2 if accumulates_in_float32(op) else 1)


def room_beside(recorded: RecordedCall, output: Operand | None) -> int:
    """Bytes of each core's L1 that an op's own buffers may take, once `output` has its place."""
    room = recorded.free_l1_bytes - _SPARE_L1_BYTES
    if not (is_tiled(output) and output.in_l1):
        return room
    if shards := shards_of(output):
        return room - shards.height * shards.width * tile_bytes(output)
    each = ceil_div(math.prod(in_tiles(output)), math.prod(recorded.mesh.grid))
    return room - each * tile_bytes(output)


def register_tiles(op: Description) -> int:
    """The most that a subblock may have."""
    return _REGISTER_TILES // (2 if accumulates_in_float32(op) else 1)


def subblock(height: int, width: int, most: int, *, in_rows: bool = False) -> tuple[int, int]:
    """The largest that divides a block. A sharded output must be written `in_rows`."""
    shapes = ((h, w) for w in divisors(width, most) for h in divisors(height, most // w))
    allowed = ((h, w) for h, w in shapes if not in_rows or h == 1 or w == width)
    return max(allowed, key=math.prod)


def grid_for(cores: int, grid: tuple[int, int]) -> tuple[int, int]:
    """The first rows of `grid`, as many as hold so many cores."""
    return min(cores, grid[0]), ceil_div(cores, grid[0])


def rectangle(cores: int, grid: tuple[int, int]) -> tuple[int, int] | None:
    """The widest within `grid` that has exactly so many cores."""
    return next(((x, cores // x) for x in divisors(cores, grid[0]) if cores // x <= grid[1]), None)


def in_turns(options: Iterable[_T], group: Callable[[_T], Hashable], each: int = 2) -> list[_T]:
    """In order, but no group has more than `each` before every other group has had its turn."""
    seen: Counter[Hashable] = Counter()

    def turn(option: _T) -> int:
        seen[group(option)] += 1
        return (seen[group(option)] - 1) // each

    return sorted(options, key=turn)


@dataclass(frozen=True)
class ShardGrid:
    kind: str  # HEIGHT, WIDTH or BLOCK
    grid: tuple[int, int]
    height: int  # of a shard, in tiles
    width: int
    by_column: bool


def shards_of(tensor: Operand) -> ShardGrid | None:
    """None unless it is sharded in whole tiles, on a rectangle that starts at the first core."""
    match tensor.memory:
        case Call(args=(layout, _, Call("ttnn.ShardSpec", (cores, [int(h), int(w)], order)))):
            corners = [one for one in walk(cores) if isinstance(one, int)]
        case _:
            return None
    if len(corners) != 4 or any(corners[:2]) or h % TILE or w % TILE or min(h, w) < 1:
        return None
    kind = render(layout).rpartition(".")[2].removesuffix("_SHARDED")
    grid = corners[2] + 1, corners[3] + 1
    return ShardGrid(kind, grid, h // TILE, w // TILE, "COL" in render(order))
