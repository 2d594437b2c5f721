"""For each rule, mistakes in real ttnn. `workloads/snippets.py` has the names that they use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mistake:
    rule: str
    tensors: str  # under the names that a finding's code gives them
    code: str
    says: str = ""  # in the advice
    cure: str = ""  # written from those words. Without one, the finding's own code is run
    shows: tuple[str, ...] = ()  # in that code
    is_a_time: bool = False  # the rule sees only that the op is slow, so the cure is made fast
    board: str = "n150"


SQUARE = "a, b = empty(1024, 1024), empty(1024, 1024)"
BIASED = SQUARE + "; bias = empty(1, 1024)"
FEW_ROWS = "a, b = empty(32, 4096), empty(4096, 4096, dtype=ttnn.bfloat8_b)"
EXPERTS = "a, b = empty(1, 1, 32, 1024), empty(1, 8, 1024, 1536)"
IMAGE = "x, weight = empty(1, 64, 64, 128, layout=ROWS), on_host(128, 128, 3, 3)"
LOGITS = "x = empty(1, 1, 32, 32000)"
QKV = "q, k, v = (empty(2, 8, 256, {}) for _ in 'qkv'); "
SCORES = "ttnn.matmul(q, ttnn.transpose(k, -2, -1))"
SDPA = "ttnn.transformer.scaled_dot_product_attention"
KEEP = "Keep HiFi2 in a compute_kernel_config"
CHUNKS = (
    "ttnn.SDPAProgramConfig(compute_with_storage_grid_size={}, q_chunk_size={}, k_chunk_size={})"
)
CONV3D = """
config = ttnn.Conv3dConfig(compute_with_storage_grid_size=(8, 8), C_in_block=32, C_out_block=32,
    T_out_block=1, H_out_block={}, W_out_block={})
ttnn.experimental.conv3d(input_tensor=x, weight_tensor=weight, config=config, dtype=ttnn.bfloat16,
    output_channels=64, kernel_size=(3, 3, 3), padding=(0, 1, 1))
"""
GATHER = """
cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (7, 6))])
semaphores = [ttnn.create_global_semaphore(device, cores, 0) for _ in range(2)]
ttnn.experimental.all_gather_async(x, persistent_output_buffer=None, dim=3, num_links=1,
    multi_device_global_semaphore=semaphores, topology=ttnn.Topology.Linear,
    num_workers_per_link=2, chunks_per_sync=10)
"""

MISTAKES = {
    "attention": Mistake(
        "unfused_attention",
        QKV.format(64),
        f"ttnn.softmax({SCORES}, dim=-1) @ v",
        "is_causal=False",
        shows=("(q, k, v, is_causal=False, scale=1.0",),
    ),
    "attention with a scale and a mask": Mistake(
        "unfused_attention",
        QKV.format(64) + "mask = empty(2, 1, 256, 256)",
        "ttnn.softmax(ttnn.matmul(q, k, transpose_b=True) / 8 + mask, dim=-1) @ v",
        "added mask as attn_mask",
        shows=("(q, k, v, attn_mask=mask, is_causal=False, scale=0.125",),
    ),
    "attention with a mask of one row, and K transposed earlier": Mistake(
        "unfused_attention",
        QKV.format(64) + "k_t, mask = empty(2, 8, 64, 256), empty(2, 1, 1, 256, memory=L1)",
        "ttnn.softmax((q @ k_t) * 0.5 + mask, dim=-1) @ v",
        "K not transposed",
        shows=("(q, ttnn.transpose(k_t, -2, -1), v,", "[1, 1, 256, 1]", "scale=0.5"),
    ),
    "attention whose mask is scaled too": Mistake(
        "unfused_attention",
        QKV.format(64) + "mask = empty(2, 1, 256, 256)",
        f"ttnn.softmax(ttnn.multiply_(ttnn.add_({SCORES}, mask), 0.5), dim=-1) @ v",
        "softmax(scale x QK + mask)",
        shows=("attn_mask=ttnn.multiply(mask, 0.5), is_causal=False, scale=0.5",),
    ),
    "attention with heads of 48": Mistake(
        "unfused_attention",
        QKV.format(48) + "padded = empty(2, 8, 256, 64)",
        f"ttnn.softmax({SCORES}, dim=-1) @ v",
        "with zeros to a width of 64",
        f"{SDPA}(padded, padded, padded, is_causal=False, scale=1.0)",
    ),
    "attention in float32": Mistake(
        "unfused_attention",
        QKV.format("64, dtype=ttnn.float32"),
        f"ttnn.softmax({SCORES}, dim=-1) @ v",
        "cast Q, K and V to bfloat16",
        f"{SDPA}(*(ttnn.typecast(t, ttnn.bfloat16) for t in (q, k, v)), is_causal=False, scale=1.)",
    ),
    "heads split": Mistake(
        "unfused_heads",
        "x = empty(2, 256, 512)",
        "ttnn.permute(ttnn.reshape(x, [2, 256, 8, 64]), (0, 2, 1, 3))",
        "transpose_key=False",
        shows=("num_heads=8, num_kv_heads=0, transpose_k_heads=False",),
    ),
    "heads joined": Mistake(
        "unfused_heads",
        "x = empty(2, 8, 256, 64)",
        "ttnn.reshape(ttnn.transpose(x, 1, 2), [2, 256, 512])",
        "concatenate_heads",
        shows=("ttnn.transformer.concatenate_heads(x)",),
    ),
    "heads of 48": Mistake(
        "unfused_heads",
        "x, qkv = empty(2, 256, 384), empty(2, 256, 3 * 8 * 64)",
        "ttnn.permute(ttnn.reshape(x, [2, 256, 8, 48]), (0, 2, 1, 3))",
        "pad each head from 48 to 64",
        "ttnn.transformer.split_query_key_value_and_split_heads(qkv, num_heads=8, "
        "transpose_key=False)",
    ),
    "exact GELU": Mistake(
        "unfused_matmul", SQUARE, "ttnn.gelu(a @ b)", KEEP, shows=('activation="gelu", core_grid',)
    ),
    "activation with no grid": Mistake(
        "unfused_matmul", SQUARE, "ttnn.linear(a, b, activation='relu')", "with a core_grid"
    ),
    "fast GELU after a program config": Mistake(
        "unfused_matmul",
        SQUARE,
        "ttnn.gelu(ttnn.linear(a, b, program_config=blocks(4, (1, 4), (4, 4))), "
        "fast_and_approximate_mode=True)",
        "Set fused_activation",
        shows=("ttnn.UnaryOpType.GELU, 1.0",),
    ),
    "activation after a minimal matmul": Mistake(
        "unfused_matmul",
        "x, weight = empty(1024, 1024), empty(1024, 1024)",
        "ttnn.silu(ttnn.experimental.minimal_matmul(x, weight))",
        "as fused_activation",
        shows=("fused_activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.SILU)",),
    ),
    "bias": Mistake("unfused_matmul", BIASED, "a @ b + bias", "bias=", shows=("bias=bias",)),
    "bias in L1": Mistake(
        "unfused_matmul",
        BIASED + "; a = empty(1024, 1024, memory=L1)",
        "a @ b + bias",
        "with a core_grid",
    ),
    "bias and activation": Mistake(
        "unfused_matmul",
        BIASED,
        "ttnn.relu(a @ b + bias)",
        "Move the bias into the matmul first",
        shows=('bias=bias, activation="relu"',),
    ),
    "activation after a convolution that is a matmul": Mistake(
        "unfused_matmul",
        IMAGE + "; weight = on_host(128, 128, 1, 1)",
        "ttnn.relu(conv(x, weight, 1))",
        "Conv2dConfig",
        "conv(x, weight, 1, activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU))",
    ),
    "interleaved weights": Mistake(
        "dram_sharding", FEW_ROWS, "a @ b", "the input and the output in L1", shows=("DRAMSharded",)
    ),
    "small core grid": Mistake(
        "few_cores",
        SQUARE,
        "ttnn.linear(a, b, core_grid=ttnn.CoreGrid(x=2, y=2))",
        "Widen its core_grid",
    ),
    "matmul from interleaved L1": Mistake(
        "matmul_config", "a, b = empty(1024, 2048, memory=L1), empty(2048, 2048)", "a @ b", KEEP
    ),
    "sparse matmul on few cores": Mistake(
        "few_cores",
        EXPERTS,
        "sparse(a, b, 12, (4, 1), inner=2)",
        "a grid of exactly the cores that then have work",
        "sparse(a, b, 1, (8, 6))",
    ),
    "tilize on one core": Mistake(
        "few_cores",
        "x = empty(2048, 512, layout=ROWS)",
        "ttnn.tilize(x, use_multicore=False)",
        "use_multicore=True",
    ),
    "few shards": Mistake(
        "few_cores",
        "x = empty(2048, 64, memory=shards('HEIGHT', 2, 1, 2048, 64))",
        "ttnn.to_memory_config(x, L1)",
        "larger core_grid",
        "ttnn.to_memory_config(empty(2048, 64, memory=shards('HEIGHT', 8, 8, 2048, 64)), L1)",
    ),
    "norm of one row of tiles": Mistake(
        "few_cores", "x = empty(1, 1, 32, 4096)", "ttnn.layer_norm(x)", "by width"
    ),
    "norm of a few rows": Mistake(
        "few_cores", "x = empty(1, 1, 256, 2048)", "ttnn.rms_norm(x)", "in blocks"
    ),
    "group norm": Mistake(
        "few_cores",
        "x = empty(1, 1, 1024, 256)",
        "ttnn.group_norm(x, num_groups=32, inplace=False, core_grid=ttnn.CoreGrid(x=2, y=2))",
        "determine_expected_group_norm_dram_grid_size",
        "grid = ttnn.determine_expected_group_norm_dram_grid_size(device=device, num_channels=256, "
        "num_groups=32, input_nhw=1024, num_batches=1)\n"
        "ttnn.group_norm(x, num_groups=32, inplace=False, core_grid=grid)",
    ),
    "argmax of tiles": Mistake(
        "few_cores",
        LOGITS,
        "ttnn.argmax(x, dim=-1)",
        "row-major",
        "ttnn.argmax(ttnn.to_layout(x, ROWS), dim=-1)",
    ),
    "top-k of an odd width": Mistake(
        "few_cores",
        LOGITS,
        "ttnn.topk(x, 32)",
        "-inf to a power of two",
        "ttnn.topk(ttnn.pad(x, [(0, 0)] * 3 + [(0, 768)], -math.inf), 32)",
    ),
    "attention on few cores": Mistake(
        "few_cores",
        QKV.format(64),
        f"{SDPA}(q, k, v, program_config={CHUNKS.format((2, 2), 32, 32)})",
        "a larger grid",
    ),
    "layout there and back": Mistake(
        "round_trip",
        "x = empty(1024, 1024)",
        "ttnn.to_layout(ttnn.to_layout(x, ROWS), ttnn.TILE_LAYOUT)",
        "calls that cancel",
    ),
    "layout around one op": Mistake(
        "round_trip",
        "x = empty(1024, 1024, layout=ROWS)",
        "ttnn.untilize(ttnn.relu(ttnn.tilize(x)))",
        "the tensor as it is",
        "ttnn.relu(x)",
    ),
    "sliced convolution": Mistake(
        "sliced_conv",
        IMAGE,
        "conv(x, weight, slices=ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceWidth, "
        "num_slices=2))",
        "Conv2dL1FullSliceConfig",
    ),
    "sorting a sharded tensor": Mistake(
        "inner_steps",
        "x, y = empty(256, 1024), empty(256, 1024, memory=shards('HEIGHT', 8, 1, 256, 1024))",
        "ttnn.sort(y, dim=-1)",
        "layout, sharding or shape",
        "ttnn.sort(x, dim=-1)",
    ),
    "activations in DRAM": Mistake(
        "dram_traffic",
        "x = empty(2048, 2048)",
        "ttnn.neg(ttnn.relu(x))",
        "L1_MEMORY_CONFIG",
        shows=("ttnn.relu(x, memory_config=ttnn.L1_MEMORY_CONFIG)",),
    ),
    "a matmul's input in DRAM": Mistake(
        "dram_traffic",
        "x, b = empty(4096, 1024), empty(1024, 128)",
        "ttnn.relu(x) @ b",
        "4 times slower",
        shows=("core_grid=ttnn.CoreGrid(x=8, y=8)",),
    ),
    "a batch of single rows": Mistake(
        "padding",
        "a, b = empty(64, 1, 1024, memory=L1), empty(1024, 1024, memory=L1)",
        "ttnn.linear(a, b, core_grid=GRID)",
        "Fold the batch into the rows",
        "ttnn.linear(ttnn.reshape(a, [64, 1024]), b, core_grid=GRID)",
    ),
    "three channels": Mistake(
        "padding",
        "x, weight = empty(1, 224, 224, 3, layout=ROWS), on_host(64, 3, 5, 5)",
        "conv(x, weight, 5, stride=2)",
        "enable_kernel_stride_folding=True",
        "conv(x, weight, 5, stride=2, enable_kernel_stride_folding=True)",
    ),
    "two groups": Mistake(
        "padding",
        IMAGE + "; weight, half = on_host(128, 64, 3, 3), on_host(64, 64, 3, 3)",
        "conv(x, weight, groups=2)",
        "split it by groups",
        "[conv(x[..., at : at + 64], half) for at in (0, 64)]",
    ),
    "no program config": Mistake("matmul_config", SQUARE, "a @ b", KEEP),
    "a core grid alone": Mistake(
        "matmul_config", SQUARE, "ttnn.linear(a, b, core_grid=GRID)", "in place of core_grid"
    ),
    "inner block of 1": Mistake(
        "matmul_config",
        SQUARE,
        "ttnn.linear(a, b, program_config=blocks(1, (1, 4), (4, 4)))",
        "divisor of K's 32 tiles",
    ),
    "subblock with sums in float32": Mistake(
        "matmul_config",
        SQUARE,
        "ttnn.linear(a, b, program_config=blocks(4, (1, 1), (4, 4)), "
        "compute_kernel_config=precision(fp32_dest_acc_en=True))",
        "out_subblock_h=1 and out_subblock_w=4",
    ),
    "subblock of a sharded output": Mistake(
        "matmul_config",
        "a, b = empty(1024, 1024), empty(1024, 2560)",
        "ttnn.linear(a, b, program_config=blocks(4, (1, 1), (4, 10)), "
        "memory_config=shards('BLOCK', 8, 8, 1024, 2560))",
        "out_subblock_h=1 and out_subblock_w=5",
    ),
    "minimal matmul's inner block": Mistake(
        "matmul_config",
        "x, weight = empty(2048, 1024), empty(1024, 2048)",
        "ttnn.experimental.minimal_matmul(x, weight, config=ttnn.MinimalMatmulConfig(M_block_size=4"
        ", K_block_size=1, N_block_size=4, subblock_h=2, subblock_w=2, "
        "compute_with_storage_grid_size=ttnn.CoreCoord(8, 8)))",
        "raise K_block_size",
    ),
    "sparse matmul's inner block": Mistake(
        "matmul_config",
        EXPERTS,
        "sparse(a, b, 1, (8, 6), inner=1)",
        "raise in0_block_w",
        "sparse(a, b, 1, (8, 6), inner=16)",
    ),
    "single buffers": Mistake(
        "conv_config", IMAGE, "conv(x, weight)", "enable_act_double_buffer=True"
    ),
    "small blocks of a 3D convolution": Mistake(
        "conv_config",
        "x, weight = empty(1, 6, 32, 32, 64, layout=ROWS), empty(27 * 64, 64)",
        CONV3D.format(1, 1),
        "a multiple of 32",
        CONV3D.format(4, 8),
    ),
    "HiFi4 matmul": Mistake(
        "fidelity",
        "a, b = empty(2048, 2048), empty(2048, 2048, dtype=ttnn.bfloat8_b)",
        "ttnn.linear(a, b, program_config=blocks(4, (1, 4), (8, 8)), "
        "compute_kernel_config=precision('HiFi4', packer_l1_acc=True))",
        "in its compute_kernel_config",
        shows=("MathFidelity.HiFi2, packer_l1_acc=True",),
    ),
    "HiFi4 convolution": Mistake(
        "fidelity",
        "x, weight = empty(1, 64, 64, 256, layout=ROWS), on_host(256, 256, 3, 3)",
        "conv(x, weight, precise=precision('HiFi4'), enable_act_double_buffer=True, "
        "shard_layout=ttnn.TensorMemoryLayout.BLOCK_SHARDED, "
        "enable_weights_double_buffer=True)",
        "in its compute_config",
    ),
    "three matmuls of one input": Mistake(
        "shared_input",
        "a, b, joined = empty(4096, 1024), empty(1024, 128), empty(1024, 384)",
        "[a @ b for _ in 'qkv'] + [ttnn.neg(b)]",
        "Join the weights",
        "ttnn.linear(a, joined)",
    ),
    "narrow rows": Mistake(
        "slow_movement",
        "x, turned = empty(1, 128, 128, 3, layout=ROWS), empty(3, 128, 1, 128, layout=ROWS)",
        "ttnn.permute(x, (2, 1, 0, 3))",
        "Keep a long dimension last",
        "ttnn.permute(turned, (0, 2, 1, 3))",
        is_a_time=True,
    ),
    "exact exponential": Mistake(
        "above_floor",
        "x = empty(1024, 1024)",
        "ttnn.exp(x)",
        "fast_and_approximate_mode=True",
        is_a_time=True,
    ),
    "slow softmax": Mistake(
        "above_floor",
        "x = empty(1, 1, 2048, 256)",
        "ttnn.softmax(x, dim=-1)",
        "by height, and call ttnn.softmax_in_place",
        "ttnn.softmax_in_place(ttnn.to_memory_config(x, shards('HEIGHT', 8, 8, 2048, 256)), "
        "program_config=ttnn.SoftmaxShardedMultiCoreProgramConfig("
        "compute_with_storage_grid_size=(8, 8), subblock_w=4, block_h=1, block_w=8))",
        is_a_time=True,
    ),
    "slow running sum": Mistake(
        "above_floor",
        "x = empty(1, 64, 256, 256)",
        "ttnn.cumsum(x, dim=1)",
        "Keep its input in L1",
        "ttnn.cumsum(ttnn.to_memory_config(x, L1), dim=1)",
        is_a_time=True,
    ),
    "slow addition": Mistake(
        "above_floor",
        "x = empty(2048, 256)",
        "x + x",
        "Shard its input",
        "ttnn.to_memory_config(x, shards('HEIGHT', 8, 8, 2048, 256)) + x",
        is_a_time=True,
    ),
    "small chunks": Mistake(
        "attention_config",
        "q, k, v = (empty(1, 16, 1024, 64) for _ in 'qkv')",
        f"{SDPA}(q, k, v, is_causal=False)",
        "q_chunk_size and k_chunk_size",
        shows=("is_causal=False",),
        is_a_time=True,
    ),
    "tiny ops": Mistake(
        "tiny_ops",
        "x = empty(32, 32, memory=L1)",
        "ttnn.abs(ttnn.relu(ttnn.neg(ttnn.square(x))))",
        "ttnn.unary_chain",
        "ttnn.unary_chain(x, [ttnn.UnaryWithParam(getattr(ttnn.UnaryOpType, name)) "
        "for name in ('SQUARE', 'NEG', 'RELU', 'ABS')])",
    ),
    "a slow twin": Mistake(
        "costly_setting",
        "a, b = empty(2048, 2048, memory=L1), empty(2048, 2048, memory=L1)",
        "[ttnn.linear(a, b, program_config=blocks(4, (1, 4), (8, 8)), "
        "compute_kernel_config=precision(one)) for one in ('HiFi4', 'LoFi')]",
        "Set math_fidelity=ttnn.MathFidelity.LoFi",
        shows=("MathFidelity.LoFi",),
    ),
    "all-gather": Mistake(
        "slow_collective",
        "x = empty(1, 1, 1024, 1024)",
        "ttnn.all_gather(x, dim=3)",
        "ttnn.experimental.all_gather_async",
        GATHER,
        is_a_time=True,
        board="n300",
    ),
    "reduce-scatter": Mistake(
        "slow_collective",
        "x = empty(1, 1, 4096, 4096)",
        "ttnn.reduce_scatter(x, dim=3)",
        "num_workers_per_link and chunks_per_sync",
        "ttnn.reduce_scatter(x, dim=3, num_workers_per_link=2, chunks_per_sync=10, num_links=1)",
        is_a_time=True,
        board="n300",
    ),
}

# Each looks like a mistake above, but the advice would be wrong.
NO_MISTAKES = {
    "a soft cap on the scores": Mistake(
        "unfused_attention", QKV.format(64), f"ttnn.softmax(ttnn.tanh({SCORES}), dim=-1) @ v"
    ),
    "a softmax over the queries": Mistake(
        "unfused_attention", QKV.format(64), f"ttnn.softmax({SCORES}, dim=-2) @ v"
    ),
    "weights scaled after the softmax": Mistake(
        "unfused_attention", QKV.format(64), f"(ttnn.softmax({SCORES}, dim=-1) * 0.5) @ v"
    ),
    "a result that is needed before its activation too": Mistake(
        "unfused_matmul", SQUARE, "y = a @ b\nttnn.sigmoid(y) * y"
    ),
    "a second activation": Mistake(
        "unfused_matmul", SQUARE, "ttnn.relu(ttnn.linear(a, b, activation='tanh', core_grid=GRID))"
    ),
    "a batch of weights": Mistake(
        "unfused_matmul", "a = empty(8, 512, 512)", "ttnn.relu(ttnn.matmul(a, a))"
    ),
    "a minimal matmul's default blocks": Mistake(
        "matmul_config", SQUARE, "ttnn.experimental.minimal_matmul(a, b)"
    ),
    "one tile for each core": Mistake(
        "matmul_config",
        "a, b = empty(256, 4096), empty(4096, 256)",
        "ttnn.linear(a, b, program_config=blocks(8, (1, 1), (1, 1)))",
    ),
}

# These rules' advice has no argument of ttnn's to try.
NO_CASE = {
    "compilation": "it only says to run the model once before",
    "host_fallback": "which ttnn op replaces a torch one depends on the model",
    "tracing": "a Metal trace cannot be captured on the mock",
    "chip_imbalance": "it is about the model's sharing of work, or a ring of chips' keys",
    "collective_wait": "it is about the work before the op",
    "op_config": "no cost model outside matmuls and convolutions finds fault with blocks yet",
    # Each of these says to drop or move a line. test_plan_on_ttnn.py does so in the example.
    **dict.fromkeys(
        ("unread_result", "repeated_conversion", "repeated_upload"), "it drops or moves a line"
    ),
    **dict.fromkeys(("kept_after_use", "host_round_trip"), "it drops or moves a line"),
}
