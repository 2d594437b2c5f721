"""Convolution, and the halo exchange that prepares its input."""

from dataclasses import replace

from tenspeed.cost.matmul import Dims
from tenspeed.cost.work import Config, Work, operands, product, whole
from tenspeed.hardware import TILE
from tenspeed.ops.attributes import integer, integers, is_true
from tenspeed.ops.description import Description

# Our name for each setting, and its names in the releases that we know.
_WINDOW = {
    "window": ("window_hw",),
    "stride": ("stride_hw",),
    "padding": ("padding", "pad_hw"),
    "dilation": ("dilation_hw",),
}
_FLAGS = {
    "act_double_buffer": ("enable_act_double_buffer",),
    "weights_double_buffer": ("enable_weights_double_buffer",),
    "split_reader": ("enable_split_reader", "force_split_reader"),
}


def window(op: Description) -> Config:
    found = {ours: op.setting(*theirs) for ours, theirs in _WINDOW.items()}
    return {name: value.replace(";", ",") for name, value in found.items() if value}


def conv_dims(op: Description) -> Dims | None:
    """The matmul that the chip does: padded channels, and dense whatever the groups."""
    kernel = integers(op.setting("window_hw"))
    if len(op.inputs) < 2 or not op.outputs or len(kernel) != 2:
        return None
    activation, weight, output = (t.padded_shape for t in (*op.inputs[:2], op.outputs[0]))
    if not (activation and weight and output):
        return None
    rows = output[0] * output[1] * output[2]
    return Dims(1, rows, activation[3] * kernel[0] * kernel[1], weight[3])


def conv_work(op: Description) -> Work:
    config = window(op)
    config |= {ours: is_true(v) for ours, names in _FLAGS.items() if (v := op.setting(*names))}
    sizes = {
        "groups": integer(op.setting("groups")),
        "act_block_h_tiles": integer(op.setting("act_block_h_ntiles")),
        "per_core_h_tiles": _per_core_tiles(op),
    }
    config |= {name: value for name, value in sizes.items() if value}
    done = conv_dims(op)
    if done is None:
        return Work("?", unknown="the file does not give its window and shapes", config=config)

    flops, step = product("FLOP", M=done.m, K=done.k, N=done.n)
    shape = f"{done.m}x{done.k}x{done.n}"
    work = Work(shape, whole(op.inputs), whole(op.outputs), flops, config=config, steps=(step,))
    # Input 0 is haloed and its channels are padded, so the true geometry is in the attributes.
    image, out_channels = integers(op.setting("input_tensor_shape")), op.setting("output_channels")
    if len(image) != 4 or not (channels := integer(out_channels)):
        return work
    height, width = integers(op.setting("window_hw"))
    w, z, y, _ = op.outputs[0].shape
    per_group = image[3] // (sizes["groups"] or 1)
    useful, useful_step = product(
        "useful FLOP", M=w * z * y, Cout=channels, Cin=per_group, Kh=height, Kw=width
    )
    return replace(
        work,
        shape=f"{image[1]}x{image[2]} {image[3]}>{channels} k{height}x{width}",
        useful_flops=useful,
        # A grouped convolution may run as a dense one, but need not.
        least_flops=useful if (sizes["groups"] or 1) > 1 else None,
        steps=(step, useful_step),
    )


def _per_core_tiles(op: Description) -> int | None:
    tiles = op.setting("per_core_out_matrix_height_ntile", "per_core_out_matrix_height_ntiles")
    return integer(tiles) or (integer(op.setting("per_core_out_matrix_height")) or 0) // TILE


def halo_work(op: Description) -> Work:
    image, kernel = (integers(op.setting(name)) for name in ("input_hw", "window_hw"))
    shape = op.inputs[0].size_text if op.inputs else ""
    if len(image) == len(kernel) == 2 and op.inputs and op.inputs[0].shape:
        shape = f"{image[0]}x{image[1]}x{op.inputs[0].shape[3]} k{kernel[0]}x{kernel[1]}"
    return Work(shape, whole(operands(op, 1)), whole(op.outputs), config=window(op))
