"""What the proposers write, for calls built from text. Whether ttnn takes it is tested apart."""

import math
import random
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from tenspeed.calls.candidates import propose
from tenspeed.calls.code import Call, Operand, parse, render, walk
from tenspeed.calls.recorded import Follower, RecordedCall
from tenspeed.ops.description import CELL_END, Description
from tenspeed.trace.plan import Mesh

DRAM = "ttnn.DRAM_MEMORY_CONFIG"
SDPA = "ttnn.transformer.scaled_dot_product_attention"
GRID = "core_grid=ttnn.CoreGrid(x=8, y=8)"


@dataclass(frozen=True, eq=False)
class Made(RecordedCall):
    """A call with no plan around it."""

    ops: list = ()
    follower: Follower = None
    steps: tuple = (SimpleNamespace(inputs=[0], outputs=[1]),)
    free_l1_bytes: int = 1_400_000
    fixed: bool = True

    def is_fixed(self, op, slot):
        return self.fixed


def tensor(name, *shape, memory=DRAM, layout="TILE"):
    padded = [*shape]
    if layout == "TILE":
        padded = [*shape[:-2], *(-(-n // 32) * 32 for n in (1, 1, *shape)[-2:])]
    kind = f"ttnn.bfloat16, ttnn.{layout}_LAYOUT"
    return f"tensor('{name}', {[*shape]}, {kind}, {memory}, {padded}, [32, 32])"


def made(text, output, op="Matmul", *, fp32=False, grid=(8, 8), then=None, more="", **facts):
    printed = f"ComputeKernelConfig(math_approx_mode=0;fp32_dest_acc_en={fp32:d};packer_l1_acc=1)"
    cells = CELL_END.join(["1", "1", "64", "32", "TILE", "BFLOAT16", "DEV_0_L1_BLOCK_SHARDED"])
    attributes = f"{{'compute_kernel_config': '{printed}'{more}}}"
    ops = [Description(f"{op}DeviceOperation", "tt_dnn_device", "HiFi2", attributes, cells, "", 0)]
    mesh = Mesh((1, 1), (1, 1), grid, 12, 1_400_000)
    if then:
        after = made(then.format(tensor("next", *output)), output, "Unary")
        facts["follower"] = Follower(after, after.call.tensors[0])
    return Made(None, 0, parse(text), parse(tensor("output", *output)), mesh, ops, **facts)


def linear(m, k, n, more="", **facts):
    return made(f"ttnn.linear({tensor('a', m, k)}, {tensor('b', k, n)}, {more})", (m, n), **facts)


def attention(name, queries, keys, more=""):
    q, k, v = (tensor(x, 1, 8, n, 64) for x, n in zip("qkv", (queries, keys, keys), strict=True))
    return made(f"{name}({q}, {k}, {v}, {more})", (1, 8, queries, 64), "SDPA")


def configs(candidates, name):
    """The arguments of every call whose name has `name`, at any depth."""
    inside = (one for candidate in candidates for one in walk(candidate.call))
    found = [one.kwargs for one in inside if isinstance(one, Call) and name in one.name]
    assert found
    return found


def only(recorded, words, **options):
    return [one for one in propose(recorded, **options) if words in one.summary]


def test_a_program_config_keeps_the_fidelity_that_ttnn_used():
    candidates = propose(linear(32, 1024, 1024))
    assert len(candidates) == 30
    assert all("math_fidelity=ttnn.MathFidelity.HiFi2" in render(one.call) for one in candidates)
    assert not any(one.changes_numerics for one in candidates)


@pytest.mark.parametrize(("name", "parameter"), [("gelu", 0.0), ("gelu_approx", 1.0)])
def test_a_fused_activation_moves_into_the_program_config(name, parameter):
    for one in only(linear(256, 512, 512, f"activation='{name}', {GRID}"), "multicast"):
        assert {"activation", "core_grid"}.isdisjoint(one.call.kwargs)
        fused = one.call.kwargs["program_config"].kwargs["fused_activation"]
        assert render(fused) == f"ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, {parameter})"


def test_an_activation_stays_after_a_bias_that_is_added_apart():
    recorded = linear(32, 512, 512, f"bias={tensor('bias', 32, 512)}, activation='relu'")
    assert {one.call.kwargs["activation"] for one in propose(recorded)} == {"relu"}


def test_only_weights_that_never_change_are_sharded_in_dram():
    assert not only(linear(32, 1024, 1024, fixed=False), "DRAM")
    assert not only(linear(64, 1024, 1024), "DRAM")
    first = only(linear(32, 1024, 1024, f"bias={tensor('bias', 1, 1024)}"), "DRAM")[0]
    assert "[1024, 96]" in render(first.once["b"])  # 32 tiles over 12 banks
    assert first.call.name == "ttnn.add"
    assert "bias=" not in render(first.call)


@pytest.mark.parametrize(
    ("then", "function"),
    [
        ("ttnn.gelu({})", "GELU, 0.0"),
        ("ttnn.gelu({}, fast_and_approximate_mode=True)", "GELU, 1.0"),
        ("ttnn.silu({})", "SILU"),
        ("ttnn.gelu({}, variant=ttnn.GeluVariant.Tanh)", None),
        ("ttnn.tanh({}, fast_and_approximate_mode=True)", None),
        ("ttnn.exp({})", None),
    ],
)
def test_only_the_very_same_function_is_fused(then, function):
    fused = only(linear(256, 512, 512, GRID, then=then), "activation fused")
    expected = [f"ttnn.UnaryWithParam(ttnn.UnaryOpType.{function})"] if function else []
    assert [render(one.call.kwargs["activation"]) for one in fused] == expected


def test_an_activation_apart_keeps_its_mode():
    [apart] = only(linear(256, 512, 512, f"activation='gelu_approx', {GRID}"), "apart")
    expected = f"ttnn.gelu(ttnn.linear(a, b, {GRID}), fast_and_approximate_mode=True)"
    assert render(apart.call) == expected


@pytest.mark.parametrize(
    ("then", "count"),
    [
        ("ttnn.exp({})", 1),
        ("ttnn.Tensor.__getitem__({}, 0)", 0),
        ("ttnn.to_memory_config({}, ttnn.L1_MEMORY_CONFIG)", 0),
        ("ttnn.conv2d(input_tensor={})", 0),
    ],
)
def test_an_output_goes_to_l1_only_before_a_call_that_can_be_told_where_to_write(then, count):
    assert len(only(linear(256, 512, 512, then=then), "output in L1")) == count


def test_attention_keeps_its_settings_and_its_chunks_divide_a_mask():
    config = "compute_with_storage_grid_size=(8, 8), q_chunk_size=32, k_chunk_size=32"
    more = f"program_config=ttnn.SDPAProgramConfig({config}, exp_approx_mode=False)"
    more += f", attn_mask={tensor('attn_mask', 1, 1, 384, 96)}, is_causal=False"
    candidates = propose(attention(SDPA, 384, 96, more))
    assert all(one.call.kwargs["is_causal"] is False for one in candidates)
    assert len({one.summary for one in candidates}) == len(candidates) == 11  # 6 x 2, but its own
    for one in configs(candidates, "SDPAProgramConfig"):
        assert one["exp_approx_mode"] is False
        assert (384 % one["q_chunk_size"], 96 % one["k_chunk_size"]) == (0, 0)


def test_the_chunks_of_a_chunked_prefill_divide_its_start():
    name, pages = SDPA.replace("scaled", "chunked_scaled"), tensor("page_table", 1, 32)
    found = configs(propose(attention(name, 256, 64, f"{pages}, 192")), "SDPAProgramConfig")
    assert {one[f"{x}_chunk_size"] for one in found for x in "qk"} == {32, 64}


def test_prepared_weights_keep_the_sharding_that_they_were_laid_out_for():
    def settings(weight):
        text = f"ttnn.conv2d(input_tensor={tensor('x', 1, 8, 8, 64)}, weight_tensor={weight})"
        more = "; 'act_block_h_ntiles': '1'; 'per_core_out_matrix_height_ntile': '2'"
        found = configs(propose(made(text, (64, 64), "Conv2d", more=more)), "Conv2dConfig")
        layouts = {one["shard_layout"].text.split(".")[-1] for one in found}
        return layouts, {"full_inner_dim", "transpose_shards"} & set().union(*found)

    assert settings(tensor("weight", 1, 1, 576, 64)) == ({"BLOCK_SHARDED"}, set())
    layouts, others = settings(tensor("weight", 64, 64, 3, 3, memory=None, layout="ROW_MAJOR"))
    assert (len(layouts), len(others)) == (3, 2)


def test_less_precise_candidates_come_on_request_and_say_so():
    candidates = propose(linear(256, 512, 512, fp32=True), less_precise=True)
    assert [one.summary for one in candidates if one.changes_numerics] == [
        "HiFi2, no float32 sums",
        "LoFi",
        "LoFi, no float32 sums",
        "weights in bfloat8_b",
        "weights in bfloat4_b",
    ]


def random_size(rng):
    return rng.choice([1, 7, 32, 64, 96, 197, 224, 512, 960, 1024, rng.randrange(1, 5000)])


@pytest.mark.parametrize("seed", range(4))
def test_a_matmuls_blocks_divide_and_cover_it(seed):
    rng = random.Random(seed)
    for _ in range(15):
        sizes, batch = [random_size(rng) for _ in "mkn"], rng.choice([1, 1, 3, 16, 200])
        b_batch, fp32 = rng.choice([1, batch]), rng.random() < 0.5
        grid = rng.choice([(8, 8), (8, 7), (11, 10), (13, 10)])
        text = f"ttnn.matmul({tensor('a', batch, *sizes[:2])}, {tensor('b', b_batch, *sizes[1:])})"
        recorded = made(text, (batch, *sizes[::2]), fp32=fp32, grid=grid, fixed=False)
        m, k, n = (math.ceil(size / 32) for size in sizes)
        for one in configs(propose(recorded), "ProgramConfig"):
            x, y = one["compute_with_storage_grid_size"]
            height, width = one["per_core_M"], one["per_core_N"]
            block = one.get("out_block_h", height), one.get("out_block_w", width)
            sub = one["out_subblock_h"], one["out_subblock_w"]
            assert min(grid[0] - x, grid[1] - y) >= 0
            assert (k % one["in0_block_w"], height % block[0], width % block[1]) == (0, 0, 0)
            assert (block[0] % sub[0], block[1] % sub[1]) == (0, 0)
            assert math.prod(sub) <= (4 if fp32 else 8)
            assert not (b_batch > 1 and one.get("fuse_batch"))
            rows = math.ceil(m * (batch if one.get("fuse_batch") else 1) / height)
            columns = math.ceil(n / width)
            if "transpose_mcast" in one:
                assert (x, y) == ((rows, columns) if one["transpose_mcast"] else (columns, rows))
            elif "mcast_in0" in one:
                assert (rows if one["mcast_in0"] else columns) == 1
                assert rows * columns <= x * y
            else:
                assert (width, m % height) == (n, 0)
                assert height == m or batch * rows <= x * y


def test_a_norms_shards_are_exactly_its_tensor():
    rng, checked = random.Random(0), 0
    for _ in range(100):
        shape = rng.choice([1, 2]), random_size(rng), random_size(rng)
        for one in propose(made(f"ttnn.rms_norm({tensor('x', *shape)})", shape, "LayerNorm")):
            [config] = configs([one], "ProgramConfig")
            x, y = config["compute_with_storage_grid_size"].args
            rows, columns = (y, x) if "block" in one.summary else (1, x * y)
            assert config["block_w"] * columns * 32 == shape[2]
            assert config["block_h"] * rows == shape[0] * math.ceil(shape[1] / 32)
            checked += 1
    assert checked > 100


def test_no_proposer_raises_on_an_odd_call():
    rng = random.Random(0)
    families = {
        "ttnn.linear": ("Matmul", "input_tensor_a", "input_tensor_b", "bias"),
        "ttnn.experimental.minimal_matmul": ("MinimalMatmul", "input_tensor", "weight_tensor"),
        SDPA: ("SDPA", "input_tensor_q", "input_tensor_k", "attn_mask"),
        SDPA.replace("scaled", "chunked_scaled"): ("SDPA", "input_tensor_q", "input_tensor_k"),
        f"{SDPA}_decode": ("SdpaDecode", "input_tensor_q", "input_tensor_k", "page_table_tensor"),
        "ttnn.layer_norm": ("LayerNorm", "input_tensor", "residual_input_tensor"),
        "ttnn.conv2d": ("Conv2d", "input_tensor", "weight_tensor"),
        "ttnn.add": ("BinaryNg", "input_tensor_a", "input_tensor_b"),
    }
    cores = "ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord({0}, 0), ttnn.CoreCoord(3, 1))])"
    spec = f"ttnn.ShardSpec({cores}, [{{1}}, 64], ttnn.ShardOrientation.ROW_MAJOR)"
    memory = f"ttnn.MemoryConfig(ttnn.TensorMemoryLayout.{{2}}_SHARDED, ttnn.BufferType.L1, {spec})"
    shards = [memory.format(*one) for one in ((0, 32, "WIDTH"), (0, 7, "HEIGHT"), (1, 32, "BLOCK"))]
    extras = "", "", "transpose_b=True", "program_config=None", "conv_config=None", "activation=[]"

    def shape():
        return [rng.choice([0, 1, 33, *[64] * 12]) for _ in range(rng.choice([0, 1, 2, 2, 4, 5]))]

    def value(name):
        where = rng.choice([None, "ttnn.L1_MEMORY_CONFIG", *shards, *[DRAM] * 6])
        one = tensor(name, *shape(), memory=where, layout=rng.choice(["ROW_MAJOR", *["TILE"] * 6]))
        return rng.choice(["None", "2.0", f"[{one}]", *[one] * 15])

    proposing = set()
    for _ in range(2000):
        name, (op, *keywords) = rng.choice([*families.items()])
        by_position = rng.randrange(len(keywords) + 1)
        words = [f"{key}=" * (n >= by_position) + value(key) for n, key in enumerate(keywords)]
        text = f"{name}({', '.join(words)}, {rng.choice(extras)})"
        op, then = rng.choice(["Other", *[op] * 9]), rng.choice([None, "ttnn.relu({})"])
        recorded = made(text, shape(), op, then=then)
        for one in propose(recorded, less_precise=True):
            read = {x.name for x in walk(one.call) if isinstance(x, Operand)}
            assert read == {x.name for x in recorded.call.tensors}
            proposing.add(name)
    assert proposing == {*families}
