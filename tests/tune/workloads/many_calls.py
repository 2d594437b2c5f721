"""A made-up workload with many kinds of argument."""

import numpy as np
import ttnn

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
device = ttnn.open_device(device_id=0, l1_small_size=16384)


def new(*shape, dtype=ttnn.bfloat16, layout=TILE, memory=ttnn.DRAM_MEMORY_CONFIG, **more):
    values = np.zeros(shape, np.int32 if "INT" in dtype.name else np.float32)
    return ttnn.to_device(ttnn.Tensor(values, dtype, layout=layout, **more), device, memory)


x, w = new(1, 1, 64, 96), new(96, 128, dtype=ttnn.bfloat8_b)
config = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(2, 2),
    in0_block_w=3,
    out_subblock_h=1,
    out_subblock_w=2,
    per_core_M=1,
    per_core_N=2,
    transpose_mcast=False,
    fused_activation=(ttnn.UnaryOpType.GELU, True),
)
precise = ttnn.init_device_compute_kernel_config(
    device.arch(), math_fidelity=ttnn.MathFidelity.HiFi3
)
ttnn.linear(x, w, bias=None, program_config=config, compute_kernel_config=precise)
ttnn.add(x, x, output_tensor=x)
ttnn.add(x, new(1, 1, 64, 96))
ttnn.rsqrt(x * np.float32(2.5).item())
ttnn.clamp(x, float("-inf"), 3.0)
_ = x[:, :, 32:, :64]
x.to(ROWS)
ttnn.concat([x, new(1, 1, 32, 96)], dim=-2)
ttnn.full([40, 70], 2.0, ttnn.bfloat16, TILE, device) + 1
ttnn.embedding(new(1, 32, dtype=ttnn.uint32, layout=ROWS), new(50, 64, layout=ROWS), layout=TILE)
ttnn.gather(new(32, 64), 1, index=new(32, 32, dtype=ttnn.uint32))

by_rows = ttnn.create_sharded_memory_config(
    (64, 96), ttnn.CoreGrid(x=1, y=2), ttnn.ShardStrategy.HEIGHT
)
sharded = ttnn.to_memory_config(x, by_rows)
ttnn.relu(sharded)
del sharded
padded = ttnn.tilize_with_val_padding(new(1, 1, 20, 40, layout=ROWS), [1, 1, 96, 64], 0.0)
ttnn.untilize_with_unpadding(padded, [0, 0, 19, 39])
ttnn.neg(new(1, 1, 16, 96, tile=ttnn.Tile([16, 32])))

q, cache = new(1, 2, 8, 64), new(8, 1, 32, 64)
ttnn.transformer.paged_scaled_dot_product_attention_decode(
    q,
    cache,
    new(8, 1, 32, 64),
    page_table_tensor=new(2, 4, dtype=ttnn.int32, layout=ROWS),
    cur_pos_tensor=new(2, dtype=ttnn.int32, layout=ROWS),
    program_config=ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(2, 2), q_chunk_size=32, k_chunk_size=32
    ),
)
q = new(1, 2, 64, 32)
ttnn.transformer.scaled_dot_product_attention(q, q, q, attn_mask=new(1, 1, 64, 64), is_causal=False)
ttnn.conv2d(
    input_tensor=new(1, 8, 8, 32, layout=ROWS),
    weight_tensor=ttnn.Tensor(np.zeros((32, 32, 3, 3), np.float32), ttnn.bfloat16),
    device=device,
    in_channels=32,
    out_channels=32,
    batch_size=1,
    input_height=8,
    input_width=8,
    kernel_size=(3, 3),
    padding=(1, 1),
    slice_config=ttnn.Conv2dL1FullSliceConfig,
    conv_config=ttnn.Conv2dConfig(deallocate_activation=True),
)

# A move dispatches an op only if there is a hole above its tensor.
above, below = (new(512, 512, memory=ttnn.L1_MEMORY_CONFIG) for _ in range(2))
lowest = new(256, 512, memory=ttnn.L1_MEMORY_CONFIG)
del above
ttnn.exp(lowest)
ttnn.move(lowest)
ttnn.close_device(device)
