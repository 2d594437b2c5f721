"""Settings for `ttnn.conv2d`, and for `conv1d` and `conv_transpose2d`, which run the same op.

Weights that are on the device were laid out for one way of running it, and ttnn does not notice
another (tt-metal issue 35852). Their layout follows the sharding, `full_inner_dim` and activation
reuse, so those change only while the weights are still on the host.
"""

import itertools
import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, core_grid
from tenspeed.calls.candidates.sizes import ceil_div, divisors
from tenspeed.calls.code import TILE_LAYOUT, Call, Name, Operand, Value, ttnn
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description

CONVS = "ttnn.conv2d", "ttnn.conv1d", "ttnn.conv_transpose2d"
_LAYOUTS = "HEIGHT", "BLOCK", "WIDTH"
_BOTH_BUFFERS = {"enable_act_double_buffer": True, "enable_weights_double_buffer": True}
_TALLEST_BLOCK = 32  # tiles
_BLOCK_HEIGHTS = 3  # how many to try
_WHOLE_IN_L1 = Name("ttnn.Conv2dL1FullSliceConfig")

Setting = tuple[str, dict[str, Value]]  # a summary, and arguments of ttnn.Conv2dConfig


def has_prepared_weights(call: Call) -> bool:
    weights = (call.kwargs.get(name) for name in ("weight_tensor", "bias_tensor"))
    return any(isinstance(one, Operand) and one.memory is not None for one in weights)


def conv_settings(recorded: RecordedCall) -> Iterator[Candidate]:
    """First those that keep the sharding that ttnn used."""
    call, output = recorded.call, recorded.output
    x, given = call.kwargs.get("input_tensor"), call.kwargs.get("conv_config", ttnn("Conv2dConfig"))
    if not (isinstance(x, Operand) and isinstance(given, Call) and output):
        return
    if min(len(x.shape), len(output.shape)) < 2:
        return
    # One for each slice of the image. There is none if it is 1x1, which runs as a matmul.
    ops = [op for op in recorded.ops if op.name.startswith("Conv2d") and op.inputs]
    layouts = {layout for op in ops for layout in _LAYOUTS if layout in op.inputs[0].memory}
    own = layouts.pop() if len(layouts) == 1 else None
    # Only a convolution that runs whole in L1 is told where to write. A sliced one writes to DRAM.
    slicing = "dram_slice_config" if "transpose" in call.name else "slice_config"
    is_whole = not ops or x.in_l1 or output.in_l1 or call.kwargs.get(slicing) == _WHOLE_IN_L1
    is_prepared = has_prepared_weights(call)
    if is_prepared and not is_whole and x.layout == TILE_LAYOUT and x.shape[-1] % TILE:
        return  # ttnn pads such channels by whether it slices, and it may slice otherwise
    settings = [*_same_sharding(call, given, ops[0], own)] if own else []
    if not is_prepared:
        settings += _other_sharding(recorded, x, output, own, is_matmul=not ops)
    told = call.with_(memory_config=output.memory) if is_whole else call
    for summary, changes in settings:
        yield Candidate(summary, told.with_(conv_config=given.with_(**changes)))
    if len(ops) > 1 and not is_prepared:
        whole = call.with_(memory_config=output.memory, **{slicing: _WHOLE_IN_L1})
        yield Candidate("not sliced", whole)
        sides = ("Width",) if call.name == "ttnn.conv1d" else ("Height", "Width")
        for count, side in itertools.product((max(2, len(ops) - 1), 2 * len(ops)), sides):
            kind = Name(f"ttnn.Conv2dDRAMSlice{side}")
            slices = ttnn("Conv2dSliceConfig", slice_type=kind, num_slices=count)
            yield Candidate(f"{count} slices by {side.lower()}", call.with_(**{slicing: slices}))


def _layout(kind: str) -> dict[str, Value]:
    return {"shard_layout": Name(f"ttnn.TensorMemoryLayout.{kind}_SHARDED")}


def _same_sharding(call: Call, given: Call, op: Description, kind: str) -> Iterator[Setting]:
    """Each names the sharding, since ttnn's own choice of it depends on the other settings."""
    now = op.conv.act_block_h_tiles or 1
    same = _layout(kind) | {"act_block_h_override": now * TILE}
    buffers = [{name: True} for name in _BOTH_BUFFERS if not given.kwargs.get(name)]
    if buffers:
        yield "double buffers", same | _BOTH_BUFFERS
    # The weights of a depthwise conv1d are repeated to the block's height.
    is_tied = has_prepared_weights(call) and (op.conv.groups or 1) > 1
    heights = [] if is_tied else divisors(op.conv.per_core_h_tiles, _TALLEST_BLOCK)
    for height in [one for one in heights if one != now][:_BLOCK_HEIGHTS]:
        taller = same | {"act_block_h_override": height * TILE}
        yield f"blocks of {height * TILE} rows, double buffers", taller | _BOTH_BUFFERS
        yield f"blocks of {height * TILE} rows", taller
    for act, weights in ((True, False), (False, True), (False, False)):
        flags = dict(zip(_BOTH_BUFFERS, (act or None, weights or None), strict=True))
        if any(given.kwargs.get(name) != on for name, on in flags.items()):
            what = "activations" if act else "weights" if weights else "nothing"
            yield f"double buffers for {what}", same | flags
    if kind == "HEIGHT" and now > 1:  # each of two readers takes half of a block
        for on in (True, False):
            yield f"{'two readers' if on else 'one reader'}", same | {"force_split_reader": on}
    if kind == "BLOCK" and not has_prepared_weights(call):
        yield (
            "whole inner dimension, double buffers",
            same | _BOTH_BUFFERS | {"full_inner_dim": True},
        )


def _other_sharding(
    recorded: RecordedCall, x: Operand, output: Operand, own: str | None, *, is_matmul: bool
) -> Iterator[Setting]:
    reshard = {"reshard_if_not_optimal": True} if x.is_sharded else {}
    pixels, channels = math.prod(output.shape[:-1]), output.shape[-1]
    # Sharded by height, every core needs all the weights, and by width all the pixels.
    kinds = _LAYOUTS if pixels > channels else _LAYOUTS[1:] + _LAYOUTS[:1]
    for kind in kinds:
        summary, layout = f"{kind.lower()}-sharded", _layout(kind) | reshard
        if is_matmul:
            yield summary, layout
        elif kind != own or reshard:
            yield f"{summary}, double buffers", layout | _BOTH_BUFFERS
            yield f"{summary}, blocks of {TILE} rows", layout | {"act_block_h_override": TILE}
    yield "block-sharded by column", _layout("BLOCK") | reshard | {"transpose_shards": True}
    if is_matmul:  # fewer cores have larger blocks, and less to send to each other
        across, down = recorded.mesh.grid
        both = math.gcd(ceil_div(x.shape[-1], TILE), ceil_div(channels, TILE))
        columns = [n for n in divisors(both, across) if n > 1][:2]
        rows = divisors(ceil_div(pixels, TILE), down)[:2]
        for grid in itertools.product(columns, (n for n in rows if n > 1)):
            fewer = {"override_sharding_config": True, "core_grid": core_grid(*grid)}
            yield f"block-sharded on {grid[0]}x{grid[1]}", _layout("BLOCK") | fewer
