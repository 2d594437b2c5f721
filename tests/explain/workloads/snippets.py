"""Runs each piece of code in a JSON file after a signpost, and writes down what it gave.

It runs under real ttnn, and never in the suite's own process.
"""

import ast
import json
import math
import sys
from pathlib import Path

import ttnn

if ttnn.get_num_devices() > 1:
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
device = ttnn.open_mesh_device(l1_small_size=32768)
ROWS, L1, GRID = ttnn.ROW_MAJOR_LAYOUT, ttnn.L1_MEMORY_CONFIG, ttnn.CoreGrid(x=8, y=8)


def empty(*shape, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, memory=ttnn.DRAM_MEMORY_CONFIG):
    return ttnn.allocate_tensor_on_device(ttnn.Shape(shape), dtype, layout, device, memory)


def shards(kind, x, y, *shape):
    strategy = getattr(ttnn.ShardStrategy, kind)
    return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(x=x, y=y), strategy)


def precision(fidelity="HiFi2", **more):
    fidelity = getattr(ttnn.MathFidelity, fidelity)
    return ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity, **more)


def blocks(inner, subblock, per_core, grid=(8, 8), **more):
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=grid, in0_block_w=inner, out_subblock_h=subblock[0],
        out_subblock_w=subblock[1], per_core_M=per_core[0], per_core_N=per_core[1],
        transpose_mcast=False, **more,
    )  # fmt: skip


def sparse(a, b, per_core, grid, inner=8):
    config = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=grid, in0_block_w=inner, out_subblock_h=1, out_subblock_w=1,
        per_core_M=1, per_core_N=per_core, fuse_batch=False, mcast_in0=True,
    )  # fmt: skip
    mask = empty(1, 1, 1, b.shape[1], layout=ROWS)
    return ttnn.sparse_matmul(a, b, sparsity=mask, nnz=2, program_config=config)


def conv(x, weight, kernel=3, stride=1, groups=1, slices=None, precise=None, **settings):
    batch, height, width, channels = x.shape
    return ttnn.conv2d(
        input_tensor=x, weight_tensor=weight, device=device, in_channels=channels,
        out_channels=weight.shape[0], batch_size=batch, input_height=height, input_width=width,
        kernel_size=(kernel, kernel), stride=(stride, stride), padding=(kernel // 2, kernel // 2),
        groups=groups, conv_config=ttnn.Conv2dConfig(**settings), compute_config=precise,
        slice_config=slices or ttnn.Conv2dL1FullSliceConfig,
    )  # fmt: skip


def on_host(*shape):
    return ttnn.zeros(shape, dtype=ttnn.bfloat16)


def signpost(title):
    ttnn.tracy_message(f"`TT_SIGNPOST: {title}`")


def run(title, tensors, code):
    """The value of the last line is the result."""
    names = globals() | {"math": math}
    exec(tensors, names)
    *lines, last = ast.parse(code).body
    signpost(title)
    try:
        exec(ast.unparse(lines), names)
        result = eval(ast.unparse(last), names)
    finally:
        signpost(f"end of {title}")
    first = result[0] if isinstance(result, list | tuple) else result
    memory = first.memory_config()
    form = [[*first.shape], first.dtype, first.layout, memory.buffer_type, memory.memory_layout]
    ttnn.from_device(first)  # or the advice would be to drop the call
    names.clear()
    return str(form)


results = {}
for title, (tensors, code) in json.loads(Path(sys.argv[1]).read_text()).items():
    try:
        results[title] = {"gave": run(title, tensors, code)}
    except Exception as error:
        results[title] = {"refusal": str(error).partition("backtrace")[0]}
Path(sys.argv[2]).write_text(json.dumps(results))
ttnn.close_mesh_device(device)
