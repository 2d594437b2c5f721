"""What the workloads share. They run under real ttnn, and never in the suite's own process."""

import ttnn

ROWS, L1 = ttnn.ROW_MAJOR_LAYOUT, ttnn.L1_MEMORY_CONFIG


def empty(device, *shape, layout=ttnn.TILE_LAYOUT, memory=ttnn.DRAM_MEMORY_CONFIG):
    return ttnn.allocate_tensor_on_device(ttnn.Shape(shape), ttnn.bfloat16, layout, device, memory)


def signpost(title):
    ttnn.tracy_message(f"`TT_SIGNPOST: {title}`")


def conv(device, x, **more):
    """A 16x64 image, from 32 channels to 64."""
    return ttnn.conv2d(
        input_tensor=x, weight_tensor=ttnn.zeros([64, 16, 3, 5], dtype=ttnn.bfloat16),
        device=device, in_channels=32, out_channels=64, batch_size=1, input_height=16,
        input_width=64, kernel_size=(3, 5), stride=(2, 1), padding=(1, 2), groups=2,
        conv_config=ttnn.Conv2dConfig(**more),
    )  # fmt: skip
