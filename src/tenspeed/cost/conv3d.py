"""ttnn.experimental.conv3d: a matmul of each output point's patch with the weights.

Its input is [N, T, H, W, Cin], its weights [kT x kH x kW x Cin, Cout], and its output
[N, T, H, W, Cout]. The profiler keeps four dimensions, so the floor is that of one sample.
"""

import math

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Work, needed, product, readable, some, whole
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description
from tenspeed.ops.settings import Conv3dSettings

_POINTS = ("T_out_block", "H_out_block", "W_out_block")


def _work(op: Description, _: Hints) -> Work:
    source, weights, output = needed(op, 2, 1)
    settings = Conv3dSettings(op.settings)
    readable(op.conv)
    readable(settings)
    frames, height, width, channels = output.shape
    height = max(0, height - 2 * (settings.border_h or 0))
    width = max(0, width - 2 * (settings.border_w or 0))
    points = frames * height * width
    # The weights are stored dense whatever the groups, so a grouped one does needless work.
    groups = settings.groups or 1
    patch, columns = weights.padded_shape[2:]
    flops, step = product("FLOP", points=points, K=patch, N=columns)
    useful, useful_step = product(
        "useful FLOP", points=points, K=weights.shape[2] / groups, Cout=channels
    )
    t, h, w, in_channels = source.shape
    kernel = f" k{'x'.join(map(str, settings.kernel))}" if settings.kernel else ""
    return Work(
        f"{t}x{h}x{w} {in_channels}>{channels}{kernel}",
        # A stride longer than the kernel skips some of the input.
        reads=(some(source, points * patch), *whole(op.inputs[1:])),
        writes=(some(output, points * output.padded_shape[3]),),
        flops=flops,
        useful_flops=useful,
        least_flops=useful if groups > 1 else None,
        config=settings.named("groups", *_POINTS, "C_in_block", "C_out_block"),
        steps=(step,) if useful == flops else (step, useful_step),
    )


def _advice(op: Description) -> Advice:
    settings = Conv3dSettings(op.settings)
    # The output points of one block are the rows of one matmul, which are padded to a tile.
    sizes = [size for name in _POINTS if (size := getattr(settings, name))]
    rows = math.prod(sizes) if len(sizes) == len(_POINTS) else TILE
    raise_them = (
        "In ttnn.Conv3dConfig, raise T_out_block, H_out_block and W_out_block until their product "
        f"is a multiple of {TILE}. If L1 overflows, lower C_in_block or C_out_block."
    )
    grouped = (settings.groups or 1) > 1
    return Advice(
        more_cores="Widen compute_with_storage_grid_size in its ttnn.Conv3dConfig. If it is the "
        "whole grid, use smaller blocks, so that each core gets one.",
        less_padding="It runs as a dense convolution: split it by groups into narrower "
        "ttnn.experimental.conv3d calls."
        if grouped
        else f"Choose channel counts that are multiples of {TILE}.",
        when_slow="Try other sizes for T_out_block, H_out_block, W_out_block, C_in_block and "
        "C_out_block in its ttnn.Conv3dConfig.",
        blocking=raise_them if rows < TILE else None,
        blocking_fault=f"its blocks fill {rows} of a tile's {TILE} rows",
    )


MODEL = Model(_work, _advice)
