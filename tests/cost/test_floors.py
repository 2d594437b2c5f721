"""Floors. Expected values are worked by hand from the peaks, on 64 cores and 288 GB/s."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import made
from made import KERNEL, L1, eager, matmul, op, tensor
from tenspeed.cost.models import work_of
from tenspeed.cost.work import Hints
from tenspeed.ops.listed import UNUSUAL, USUAL

BLACKHOLE = {"DEVICE_ARCH": "blackhole", "AVAILABLE_WORKER_CORE_COUNT": 110}
BIG = tensor(1024, 1024)  # 2 MiB
MIB = 2**20


@pytest.fixture
def one(report):
    return lambda row, *flags: report(eager(row), *flags)["ops"][0]


def test_worked_matmul(one):
    row = matmul(3200, 1792, 1536, 94_000, weights="BFLOAT8_B", CORE_COUNT=100, **BLACKHOLE)
    assert one(row)["floor_ns"] == approx(57_923, abs=1)


def test_worked_ring_attention(one):
    inputs = [tensor(32, 3200, 576), tensor(3200, 576), tensor(32, 3200, 128), tensor(6400, 576)]
    attributes = {"is_causal": "true", "logical_n": 6400}
    cells = BLACKHOLE | {"AVAILABLE_WORKER_CORE_COUNT": 100}
    row = op("RingJointSDPA", inputs=inputs, outputs=inputs[2:3], attributes=attributes, **cells)
    assert one(row)["floor_ns"] == approx(1_668_741, abs=1)


@pytest.mark.parametrize(
    ("name", "source", "results", "topology", "microseconds"),
    [
        ("AllGatherAsync", 384, [1536], "Linear", 73.7),  # the worked example
        ("AllGatherAsync", 384, [1536], "Ring", 36.9),
        ("ReduceScatterMinimalAsync", 1536, [3072, 384], "Linear", 73.7),
        ("AllReduceAsync", 1536, [1536], "Linear", 147.5),
        ("AllToAllAsync", 1536, [1536], "Linear", 73.7),
    ],
)
def test_collectives(one, name, source, results, topology, microseconds):
    attributes = {"ring_size": 4, "num_links": 2, "topology": f"Topology::{topology}"}
    inputs, outputs = [tensor(3200, source)], [tensor(3200, x) for x in results]
    result = one(op(name, inputs=inputs, outputs=outputs, attributes=attributes, **BLACKHOLE))
    assert (result["floor_ns"] / 1000, result["floor_limit"]) == (
        approx(microseconds, abs=0.05),
        "Ethernet",
    )


ROW, TOKENS = tensor(32, 1024), tensor(1, 32, dtype="UINT32")


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "dram_bytes"),
    [
        ("Unary", [BIG], [BIG], 4 * MIB),
        ("BinaryNg", [BIG, BIG], [BIG], 6 * MIB),
        ("BinaryNg", [BIG, BIG, BIG], [BIG], 6 * MIB),  # the preallocated output counts once
        ("Move", [BIG, BIG], [BIG], 4 * MIB),
        ("Concat", [BIG, BIG], [tensor(2048, 1024)], 8 * MIB),
        ("LayerNorm", [BIG, ROW], [BIG], 4 * MIB + 2**16),
        ("Softmax", [BIG], [BIG], 4 * MIB),
        ("Reduce", [BIG], [ROW], 2 * MIB + 2**16),
        ("TopK", [BIG], [ROW], 2 * MIB + 2**16),
        ("Pool2D", [BIG], [ROW], 2 * MIB + 2**16),
        ("Slice", [BIG], [ROW], 2**17),
        ("SliceWrite", [ROW, BIG], [BIG], 2**17),
        ("UntilizeWithUnpadding", [BIG], [ROW], 2**17),
        ("Embeddings", [TOKENS, BIG], [ROW], 2**17 + 128),
        ("PagedUpdateCache", [BIG, ROW, TOKENS], [BIG], 2**17),
        ("PagedFusedUpdateCache", [BIG, ROW, BIG, ROW], [BIG, BIG], 2**18),
        ("RotaryEmbedding", [ROW, BIG, BIG], [ROW], 2**18),
        ("FillPad", [tensor(1024, 1000)], [tensor(1024, 1000)], 1024 * 24 * 2),
    ],
)
def test_an_op_is_charged_for_what_it_touches(one, name, inputs, outputs, dram_bytes):
    result = one(op(name, inputs=inputs, outputs=outputs))
    assert (result["floor_ns"], result["floor_modelled"]) == (approx(dram_bytes / 288), True)


@pytest.mark.parametrize(
    ("name", "attributes", "limit", "cycles_per_element"),
    [
        ("Move", {}, "L1", 2 / 128),
        ("LayerNorm", {}, "vector", 3 / 128 + 2 / 512),
        ("LayerNorm", {"norm_type": "RMSNORM"}, "vector", 2 / 128 + 1 / 512),
        ("Softmax", {}, "vector", 2 / 128 + 1 / 512),
        ("Pool2D", {"config": "S(window_hw=(5;5))"}, "vector", 25 / 512),
    ],
)
def test_in_l1_the_cores_set_the_floor(one, name, attributes, limit, cycles_per_element):
    held = [tensor(1024, 1024, memory=L1)]
    result = one(op(name, inputs=held, outputs=held, attributes=attributes, CORE_COUNT=1))
    assert (result["floor_limit"], result["floor_ns"]) == (
        limit,
        approx(MIB * cycles_per_element / 64),
    )


WIDE, NARROW = tensor(3, 64, 320, memory=L1), tensor(3, 64, 32, memory=L1)  # 61,440 and 6,144


@pytest.mark.parametrize(
    ("name", "output", "attributes", "cycles"),
    [
        ("Unary", WIDE, {}, 480),
        ("RotaryEmbedding", WIDE, {}, 1440),
        ("LayerNorm", WIDE, {}, 1440 + 240),
        ("LayerNorm", WIDE, {"norm_type": "RMSNORM"}, 960 + 120),
        ("LayerNormPreAllGather", NARROW, {}, 480 + 120),
        ("LayerNormPostAllGather", WIDE, {}, 480),
        ("Softmax", WIDE, {}, 960 + 120),
        ("Reduce", NARROW, {}, 120),
        ("TopK", NARROW, {}, 120),
        ("Pool2D", NARROW, {"config": "S(window_hw=(2;5))"}, 120),
    ],
)
def test_the_cycles_of_each_vector_model(name, output, attributes, cycles):
    row = op(name, inputs=[WIDE], outputs=[output], attributes=attributes)
    assert work_of(*made.load(eager(row)).descriptions, Hints()).vector_cycles == cycles


Q, KV = tensor(8, 1024, 128), tensor(2, 1024, 128)
POOL, PAGES = tensor(4096, 2, 64, 128), tensor(1, 64, dtype="INT32")


@pytest.mark.parametrize(
    ("inputs", "attributes", "pairs", "widths"),
    [
        ([Q, KV, KV], {"is_causal": "false"}, 1024 * 1024, 256),
        ([Q, KV, KV], {"is_causal": "true"}, 1024 * 512, 256),
        ([Q, KV, KV], {"is_causal": "true", "sliding_window_size": 128}, 960 * 128, 256),
        ([Q, KV], {"is_causal": "true", "use_mla": "true", "head_dim_v": 64}, 1024 * 512, 192),
        ([Q, POOL, POOL, PAGES], {"chunk_start_idx": 2048}, 1024 * (2048 + 512), 256),
    ],
)
def test_prefill_attention(one, inputs, attributes, pairs, widths):
    result = one(op("SDPAOperation", inputs=inputs, outputs=[Q], attributes=attributes))
    assert result["flops"] == 2 * 8 * pairs * widths
    assert result["dram_bytes"] < 8 * MIB  # not the 128 MiB pool


def test_cross_attention_with_padding_and_narrow_values(one):
    inputs = [tensor(2, 3, 50, 80), tensor(2, 1, 200, 80), tensor(2, 1, 200, 64), tensor(50, 200)]
    outputs, attributes = [tensor(2, 3, 50, 64)], {"is_causal": "false"}
    result = one(op("SDPA", inputs=inputs, outputs=outputs, attributes=attributes))
    assert (result["shape"], result["flops"]) == ("2x3 50x200x80", 2 * 6 * 64 * 224 * 160)
    useful = 2 * 6 * 50 * 200 * 144
    assert result["useful_flops_percent"] == approx(100 * useful / 10_000 / 2048 / 64)
    assert result["dram_bytes"] == 73_728 + 86_016 + 57_344 + 28_672 + 49_152


def decode(cache, **attributes):
    query = tensor(4, 8, 128, memory=L1)
    attributes = {"is_causal": "true", "cur_pos": "{}"} | attributes
    return op("SdpaDecode", inputs=[query, cache, cache], outputs=[query], attributes=attributes)


def test_decode_attention_needs_its_context_length(cli, one):
    paged, per_position = decode(POOL, paged_attention="true"), 2 * 256 * 2
    assert one(paged)["floor_ns"] is None
    assert "give --context-length" in cli("report", "trace.csv").said
    assert one(paged, "--context-length", 1000)["floor_ns"] == approx(4000 * per_position / 288)
    listed = decode(tensor(4, 2, 8192, 128), cur_pos="{99; 199; -1; 299}")
    assert one(listed)["dram_bytes"] == approx(600 * per_position)


def test_a_grouped_conv_is_charged_for_its_useful_work(one):
    attributes = {"config": "S(window_hw=(3;3))", "output_channels": 2048, "groups": 2}
    attributes["input_tensor_shape"] = "{1; 32; 32; 2048}"
    held = [tensor(1024, 2048, memory=L1)]
    inputs = [*held, tensor(18432, 2048, memory=L1)]
    result = one(op("Conv2d", inputs=inputs, outputs=held, attributes=attributes))
    assert result["floor_ns"] == approx(2 * 1024 * 2048 * 1024 * 9 / 2048 / 64)


def test_joint_attention_counts_both_sequences(one):
    inputs = [Q] * 3 + [tensor(8, 512, 128)] * 3
    row = op("JointSDPA", inputs=inputs, outputs=[Q], attributes={"joint_strategy": "rear"})
    assert one(row)["flops"] == 2 * 8 * 1536 * 1536 * 256


def test_prefetched_weights_are_not_the_matmuls_to_read(one):
    inputs = [tensor(32, 1024, memory=L1), BIG]
    row = op("Matmul", inputs=inputs, outputs=inputs[:1], attributes={"global_cb": "CB(size=1)"})
    assert one(row)["dram_bytes"] == 0


@pytest.mark.parametrize(
    ("name", "share", "link_bytes"),
    [
        ("AllGatherMatmulAsync", 256, 3 * MIB / 2),
        ("MatmulReduceScatterAsync", 1024, 0.75 * 2 * MIB),
    ],
)
def test_a_matmul_fused_with_a_collective_has_both_bounds(one, name, share, link_bytes):
    attributes = {"ring_size": 4, "num_links": 1}
    result = one(op(name, inputs=[tensor(1024, share), BIG], outputs=[BIG], attributes=attributes))
    assert (result["flops"], result["floor_modelled"]) == (2 * 1024**3, False)
    assert result["floor_ns"] == approx(link_bytes / 12.5)


def test_one_odd_call_does_not_discredit_the_rest(report):
    result = report(eager(*[op("LayerNorm")] * 15, op("LayerNorm", 30_000)))
    assert [one["id"] for one in result["ops"] if one["shapes_doubtful"]] == [17]


def test_an_unseen_op_gets_its_tensors_bound_and_is_marked(cli, one):
    result = one(op("Frobnicate", inputs=[BIG], outputs=[BIG]))
    assert (result["floor_ns"], result["floor_modelled"]) == (approx(4 * MIB / 288), False)
    assert "no full model" in cli("op", "trace.csv", 2).out


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (op("Unary", inputs=[tensor(32, 32, dtype="FP2")]), "type FP2"),
        (op("Unary", inputs=[], outputs=[]), "shapes"),
        (op("Unary", inputs=[tensor(0, 32)], outputs=[tensor(0, 32)]), "empty"),
        (op("Unary", DEVICE_ARCH="quasar"), "--arch"),
        (op("AllGatherAsync"), "num_links"),
        (op("SDPAOperation", inputs=[Q, KV, KV]), "attributes"),
        (matmul(64, 64, 64, 999, MATH_FIDELITY="HiFi9"), "HiFi9"),
    ],
)
def test_an_unknown_floor_is_null_with_its_reason(report, row, reason):
    result = report(eager(row))
    assert (result["ops"][0]["floor_ns"], result["totals"]["floor_ns"]) == (None, None)
    assert reason in result["ops"][0]["floor_unknown"]
    assert reason in result["warnings"][0]


def test_a_floor_ignores_the_measured_time_and_the_cores_taken(one):
    floors = {
        one(matmul(512, 512, 512, ns, CORE_COUNT=n))["floor_ns"] for ns, n in ((1, 1), (10**7, 64))
    }
    assert len(floors) == 1


# Names come from each family alike, so that the few convolutions are drawn as often as the rest.
NAMES = st.one_of(
    st.sampled_from(["Conv3d", "Frobnicate", "AllGatherMatmul", "UpdateCache"]),
    *(st.sampled_from(names.split()) for names in (*USUAL.values(), *UNUSUAL.values())),
)
SIZES = st.lists(st.sampled_from([0, 1, 19, 32, 64, 4096]), min_size=4, max_size=4)
TENSORS = st.lists(
    st.builds(
        lambda sizes, dtype, memory, broken: tensor(*sizes, dtype=dtype, memory=memory) | broken,
        SIZES,
        st.sampled_from(["BFLOAT16", "BFLOAT16", "BFLOAT4_B", "INT32", "ODD"]),
        st.sampled_from([made.DRAM, L1, "L1_WIDTH_SHARDED"]),
        st.sampled_from([{}, {}, {}, {"X_PAD[LOGICAL]": ""}]),
    ),
    max_size=3,
)
ATTRIBUTES = st.dictionaries(
    st.sampled_from(
        [
            "nnz",
            "ring_size",
            "num_links",
            "window_hw",
            "groups",
            "output_channels",
            "input_tensor_shape",
            "cur_pos",
            "logical_n",
            "chunk_start_idx",
            "sliding_window_size",
            "head_dim_v",
            "use_mla",
            "transpose_b",
            "kernel_size",
            "output_pad_h",
            "T_out_block",
            "is_causal",
            "is_windowed",
            "num_layers",
            "axis_num_links",
            "num_kv_heads",
        ]
    ),
    st.sampled_from(["0", "-3", "4", "true", "(3;3)", "{1; 0; 8; 8}", "9" * 18, "?"]),
)


@given(st.lists(st.tuples(NAMES, TENSORS, TENSORS, ATTRIBUTES), min_size=1, max_size=20))
def test_no_op_crashes_a_model_or_a_rule_or_gets_a_floor_of_zero(ops):
    rows = eager(
        *(op(n, 10**6, inputs=i, outputs=o, attributes=a, CORE_COUNT=2) for n, i, o, a in ops)
    )
    result = made.analyse(rows, everything=True, context_length=100, active_experts=2)
    for floor, why in result.ops.select("floor_ns", "floor_unknown").rows():
        assert why if floor is None else floor > 0
    assert sum(finding.saving_ns for finding in result.findings) <= result.totals.kernel_ns


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8])
def test_every_listed_op_gets_a_floor_or_a_reason(count):
    names = " ".join([*USUAL.values(), *UNUSUAL.values()]).split()
    tensors = [tensor(2, 3, 64, 96)] * count
    rows = eager(*(op(name, 10**6, inputs=tensors, attributes={"dim": 3}) for name in names))
    floors = made.analyse(rows, everything=True).ops.select("floor_ns", "floor_unknown").rows()
    assert len(floors) == len(names)
    assert all(why if floor is None else floor > 0 for floor, why in floors)


def test_boards_can_be_changed_and_added_in_the_settings(cli, report, one):
    Path("tenspeed.toml").write_text(
        '[boards.n150]\ndram_gbps = 144\n[boards.mine]\nlike = "p100"\ndram_gbps = 1000.0'
    )
    row = op("Unary", inputs=[BIG], outputs=[BIG])
    assert one(row)["floor_ns"] == approx(4 * MIB / 144)
    assert "from the settings" in cli("report", "trace.csv").said
    assert one(row, "--arch", "mine")["floor_ns"] == approx(4 * MIB / 1000)


@pytest.mark.parametrize(
    "text",
    ["boards = 3", "[boards.x]\nghz = 1", "[boards.p100]\ngbps = 1", "[boards.p100]\nghz = 0"],
)
def test_bad_boards_name_the_settings_file(cli, text):
    Path("tenspeed.toml").write_text(text)
    assert "tenspeed.toml: " in cli("report", made.write("t.csv", eager(op("A"))), code=2).err


def test_the_profilers_counters_are_shown(cli, report):
    title = "Avg FPU util on full grid (%)"
    rows = eager(op("A", 1000), op("B", 3000), op("C"))
    rows = [rows[0] | {title: 10, "PM FPU UTIL (%)": 1}, rows[1] | {title: 50.5}, rows[2]]
    result = report(rows)
    assert result["counters"] == {title: approx(40.375)}
    assert [one["counters"][title] for one in result["ops"]] == [10, 50.5, None]
    assert f"{title} 40.4" in cli("report", "trace.csv").said
    assert f"{title}: 50.5" in cli("op", "trace.csv", 3).out


def test_op_shows_how_its_floor_was_reached(cli):
    path = made.write("t.csv", eager(op("Slice", 10**6, inputs=[BIG], outputs=[ROW], CORE_COUNT=1)))
    said = cli("op", path, 2).said
    assert "DRAM bytes = 65,536 (3.1% of 1024x1024) + 65,536 = 131,072" in said
    assert "DRAM time = 131,072 / 288 GB/s (n150) = 455 ns" in said
    assert "Few cores: Slice" in said
    assert json.loads(cli("op", path, 2, "--json").out)["findings"][0]["op_ids"] == [2]


def test_one_description_with_unlike_times_is_stale(report):
    rows = eager(op("BinaryNg", 1300), op("Other"), op("BinaryNg", 940_000))
    result = report(rows)
    assert [one["shapes_doubtful"] for one in result["ops"]] == [True, False, True]
    assert "--no-op-info-cache" in result["warnings"][0]
    assert not {2, 4} & {n for finding in result["findings"] for n in finding["op_ids"]}
    assert not report([row | {KERNEL: 1000} for row in rows])["warnings"]


def test_an_op_that_does_not_fit_between_its_neighbours_is_stale(report):
    small, large = ({"inputs": [t], "outputs": [t]} for t in (ROW, BIG))
    ops = [op("A", **small), op("BinaryNg", **small), op("B", **large), op("BinaryNg", **small)]
    result = report(eager(*ops, op("C", **large)))
    assert [one["id"] for one in result["ops"] if one["shapes_doubtful"]] == [5]
