"""Convolution, and the halo exchange that prepares its input."""

from dataclasses import replace

from tenspeed.cost.matmul import Dims
from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Work, operands, product, readable, whole
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description


def conv_dims(op: Description) -> Dims | None:
    """The matmul that the chip does: padded channels, and dense whatever the groups."""
    kernel = op.conv.kernel
    if len(op.inputs) < 2 or not op.outputs or len(kernel) != 2:
        return None
    activation, weight, output = (t.padded_shape for t in (*op.inputs[:2], op.outputs[0]))
    if not (activation and weight and output):
        return None
    rows = output[0] * output[1] * output[2]
    return Dims(1, rows, activation[3] * kernel[0] * kernel[1], weight[3])


def _work(op: Description, _: Hints) -> Work:
    readable(op.conv)
    config, groups = op.conv.shown, op.conv.groups or 1
    done = conv_dims(op)
    if done is None:
        return Work("?", unknown="the file does not give its window and shapes", config=config)

    flops, step = product("FLOP", M=done.m, K=done.k, N=done.n)
    shape = f"{done.m}x{done.k}x{done.n}"
    work = Work(shape, whole(op.inputs), whole(op.outputs), flops, config=config, steps=(step,))
    # Input 0 is haloed and its channels are padded, so the true geometry is in the attributes.
    image, channels = op.conv.image_nhwc, op.conv.out_channels
    if len(image) != 4 or not channels:
        return work
    height, width = op.conv.kernel
    w, z, y = op.outputs[0].shape[:3]
    per_group = image[3] // groups
    useful, useful_step = product(
        "useful FLOP", M=w * z * y, Cout=channels, Cin=per_group, Kh=height, Kw=width
    )
    if useful > flops:  # the attributes do not fit the tensors
        return work
    return replace(
        work,
        shape=f"{image[1]}x{image[2]} {image[3]}>{channels} k{height}x{width}",
        useful_flops=useful,
        # A grouped convolution may run as a dense one, but need not.
        least_flops=useful if groups > 1 else None,
        steps=(step, useful_step),
    )


def _advice(op: Description) -> Advice:
    settings = op.conv
    buffers = {
        "enable_act_double_buffer": settings.act_double_buffer,
        "enable_weights_double_buffer": settings.weights_double_buffer,
    }
    changes = {name: f"{name}=True" for name, is_on in buffers.items() if is_on is False}
    if settings.act_block_h_tiles == 1 and settings.per_core_h_tiles > 1:
        changes["act_block_h_override"] = (
            f"a larger act_block_h_override (a multiple of {TILE} that divides "
            f"{settings.per_core_h_tiles * TILE})"
        )
    return Advice(
        more_cores="Try another shard_layout in ttnn.Conv2dConfig, with "
        "reshard_if_not_optimal=True.",
        less_padding=_less_padding(op),
        when_slow="Try another shard_layout and act_block_h_override in its ttnn.Conv2dConfig.",
        blocking=f"In ttnn.Conv2dConfig, set {', '.join(changes.values())}, as L1 allows."
        if changes
        else None,
        blocks=dict.fromkeys(changes),  # whether they fit in L1 has to be worked out
        kernel_config="compute_config",
    )


def _less_padding(op: Description) -> str:
    if (op.conv.groups or 1) > 1:
        return "It runs as a dense convolution: split it by groups into narrower ttnn.conv2d calls."
    if max(op.conv.strides, default=1) > 1:
        return (
            "Set enable_kernel_stride_folding=True in ttnn.Conv2dConfig, which moves pixels into "
            "the channels. The stride must divide the padded image, and not exceed the kernel."
        )
    return f"Choose channel counts that are multiples of {TILE}."


def _halo_work(op: Description, _: Hints) -> Work:
    image, kernel = op.conv.image_hw, op.conv.kernel
    shape = op.inputs[0].size_text if op.inputs else ""
    if len(image) == len(kernel) == 2 and op.inputs and op.inputs[0].shape:
        shape = f"{image[0]}x{image[1]}x{op.inputs[0].shape[3]} k{kernel[0]}x{kernel[1]}"
    return Work(shape, whole(operands(op, 1)), whole(op.outputs), config=op.conv.shown_window)


MODEL = Model(_work, _advice)
HALO = Model(_halo_work)
