import pytest
from pytest import approx

import made
from made import DRAM, L1, Run, eager, host, matmul, op, tensor

SHARDED = "L1_HEIGHT_SHARDED"
BIG = tensor(1024, 1024)
BLOCKS = {"program_config": "C(in0_block_w=4;out_subblock_h=2;out_subblock_w=4)"}
RELU = {"op_chain": "{UnaryWithParam(op_type=UnaryOpType::RELU;param={})}"}
LINKS = {"ring_size": 2, "num_links": 1}


def step(name, ns, source, result=None, **more):
    return op(name, ns, inputs=[source], outputs=[result or source], **more)


def row_major(one):
    return one | {"LAYOUT": "ROW_MAJOR"}


def tuned_matmul(**more):
    """80% of the chip's peak at HiFi2."""
    return matmul(2048, 2048, 2048, 163_840, memory=L1, attributes=BLOCKS, **more)


def conv(ns, channels=256, **attributes):
    attributes |= {"config": "S(window_hw=(3;3))", "output_channels": 256}
    attributes["input_tensor_shape"] = f"{{1; 64; 64; {channels}}}"
    inputs = [tensor(4356, channels, memory=SHARDED), tensor(9 * channels, 256)]
    return op(
        "Conv2d",
        ns,
        inputs=inputs,
        outputs=[tensor(4096, 256, memory=SHARDED)],
        attributes=attributes,
    )


def batched(ns, m, k, n):
    inputs = [tensor(64, m, k, memory=L1), tensor(64, k, n, memory=L1)]
    return op("Matmul", ns, inputs=inputs, outputs=[tensor(64, m, n, memory=L1)], attributes=BLOCKS)


HEADS, IN_L1 = tensor(8, 1024, 128), tensor(1024, 1024, memory=L1)
# A rule, ops that should draw it, the ids that it should name, and words of its advice.
CASES = [
    ("tracing", [op("A", 2000), op("B", 2000, gap=51_000)], [3], "execute_trace"),
    ("compilation", [op("A"), op("B", gap=10**9)], [3], "once before"),
    ("host_fallback", [op("A"), host("(torch) topk", 10**6), op("B")], [3], "(torch) topk"),
    ("chip_imbalance", [op("A", {0: 100_000, 1: 300_000})], [3], "equal share"),
    (
        "collective_wait",
        [op("AllGather", {0: 10**5, 1: 10**4}, attributes=LINKS)],
        [2],
        "transfer takes 10.0",
    ),
    (
        "slow_collective",
        [step("AllGather", 900_000, BIG, tensor(2048, 1024), attributes=LINKS)],
        [2],
        "num_links",
    ),
    ("few_cores", [step("LayerNorm", 2_000_000, BIG, CORE_COUNT=1)], [2], "1 of 64 cores"),
    (
        "few_cores",
        [step("Tilize", 900_000, BIG, CORE_COUNT=1, attributes={"use_multicore": "false"})],
        [2],
        "use_multicore=True.",
    ),
    (
        "costly_setting",
        [tuned_matmul(), matmul(2048, 2048, 2048, 400_000, memory=DRAM, attributes=BLOCKS)],
        [3],
        "ID 2 differs only in memory=L1_INTERLEAVED",
    ),
    ("dram_sharding", [matmul(32, 4096, 4096, 400_000)], [2], "DRAMSharded"),
    ("matmul_config", [matmul(2048, 2048, 2048, 900_000)], [2], "program_config"),
    (
        "matmul_config",
        [matmul(2048, 2048, 2048, 900_000, attributes={"program_config": "C(in0_block_w=1)"})],
        [2],
        "in0_block_w",
    ),
    (
        "conv_config",
        [conv(400_000, enable_act_double_buffer="false")],
        [2],
        "enable_act_double_buffer=True",
    ),
    (
        "attention_config",
        [
            op(
                "SDPA",
                900_000,
                inputs=[HEADS] * 3,
                outputs=[HEADS],
                attributes={"is_causal": "true"},
            )
        ],
        [2],
        "k_chunk_size",
    ),
    (
        "fidelity",
        [matmul(2048, 2048, 2048, 330_000, memory=L1, weights="BFLOAT8_B", MATH_FIDELITY="HiFi4")],
        [2],
        "HiFi2",
    ),
    ("padding", [step("Unary", 90_000, tensor(4096, 1, 64, memory=L1))], [2], "96.9%"),
    ("padding", [conv(40_000, channels=256, groups=256)], [2], "dense convolution"),
    (
        "padding",
        [
            op(
                "Matmul",
                2_000_000,
                inputs=[tensor(32, 1, 4096), tensor(4096, 4096)],
                outputs=[tensor(32, 1, 4096)],
                attributes=BLOCKS,
            )
        ],
        [2],
        "Fold the batch",
    ),
    ("slow_collective", [op("AllReduce", 400_000, attributes=LINKS)], [2], "num_links"),
    ("slow_movement", [step("Permute", 900_000, BIG)], [2], "last two dimensions"),
    ("above_floor", [step("GroupNorm", 900_000, BIG)], [2], "floor of 14.6"),
    ("above_floor", [step("Frobnicate", 900_000, BIG)], [2], "tensors alone"),
    (
        "tiny_ops",
        [step(f"Unary{n}", 2500, tensor(32, 32, memory=L1)) for n in range(5)],
        [2, 3, 4, 5, 6],
        "5 in a row",
    ),
    (
        "dram_traffic",
        [step("Unary", 17_000, BIG), step("Typecast", 17_000, BIG)],
        [2, 3],
        "L1_MEMORY_CONFIG",
    ),
    (
        "sliced_conv",
        [step("PaddedSlice", 9000, BIG, tensor(512, 1024, memory=SHARDED))],
        [2],
        "L1Full",
    ),
    (
        "round_trip",
        [
            step("Untilize", 17_000, BIG, row_major(BIG)),
            step("Tilize", 17_000, row_major(BIG), BIG),
        ],
        [2, 3],
        "cancel",
    ),
    (
        "round_trip",
        [
            step("ShardedToInterleaved", 9000, tensor(1024, 1024, memory=SHARDED), IN_L1),
            step("Softmax", 9000, IN_L1),
            step("InterleavedToSharded", 9000, IN_L1, tensor(1024, 1024, memory=SHARDED)),
        ],
        [2, 4],
        "Give the Softmax",
    ),
    (
        "unfused_matmul",
        [tuned_matmul(), step("Unary", 22_000, tensor(2048, 2048, memory=L1), attributes=RELU)],
        [3],
        "fused_activation",
    ),
    (
        "unfused_matmul",
        [
            tuned_matmul(),
            op(
                "BinaryNg",
                22_000,
                inputs=[tensor(2048, 2048), tensor(1, 2048)],
                attributes={"binary_op_type": "BinaryOpType::ADD"},
            ),
        ],
        [3],
        "bias=",
    ),
    (
        "shared_input",
        [matmul(256, 1024, n, 20_000, attributes=BLOCKS) for n in (1024, 512)] + [op("Z", 10)],
        [2, 3],
        "join the weights",
    ),
    (
        "unfused_attention",
        [
            batched(30_000, 256, 64, 256),
            step("Softmax", 90_000, tensor(64, 256, 256, memory=L1)),
            batched(30_000, 256, 256, 64),
        ],
        [2, 3, 4],
        "scaled_dot_product_attention",
    ),
    (
        "unfused_heads",
        [
            step("Reshape", 90_000, tensor(128, 512), tensor(128, 8, 64)),
            step("Transpose", 40_000, tensor(128, 8, 64), tensor(8, 128, 64)),
        ],
        [2, 3],
        "split_heads",
    ),
]


@pytest.mark.parametrize(("rule", "ops", "ids", "words"), CASES, ids=[case[0] for case in CASES])
def test_each_rule_finds_its_case_first(report, rule, ops, ids, words):
    result = report(eager(*ops))
    first = result["findings"][0]
    assert (first["rule"], first["op_ids"]) == (rule, ids)
    assert words in first["message"]
    assert first["changes_numerics"] == (rule in ("fidelity", "unfused_attention"))
    assert ("changes numerics" in first["message"]) == first["changes_numerics"]
    assert 0 < sum(f["saving_ns"] for f in result["findings"]) < result["totals"]["elapsed_ns"]


def test_every_rule_has_a_case():
    from tenspeed.explain.findings.rank import RULES

    elsewhere = {"inner_steps", "op_config"}  # they need a plan, or a model of their own
    assert {rule.find.__name__ for rule in RULES} - elsewhere <= {case[0] for case in CASES}


def test_any_models_advice_on_blocks_is_given(report, monkeypatch):
    from tenspeed.cost import model, models, vector

    sort = model.Model(vector.REDUCTION.work, lambda op: model.Advice(blocking="Made-up advice."))
    monkeypatch.setattr(models, "_BY_OP", {"Sort": sort})
    models.model_of.cache_clear()
    (first,) = report(eager(step("Sort", 900_000, tensor(1024, 512))))["findings"]
    models.model_of.cache_clear()
    assert (first["rule"], first["change"]) == ("op_config", "Made-up advice.")
    assert first["saving_ns"] == approx((900_000 - 2000 - 2**21 / 288 / 0.85) / 2, abs=1)


def test_a_long_run_of_tiny_ops_is_told_at_its_whole_length(report):
    pair = [step(name, 2000, tensor(32, 32, memory=L1)) for name in ("Unary", "BinaryNg")]
    (finding,) = report(eager(*pair * 20), "--all")["findings"]
    assert "40 in a row from ID 2 take 80.0 µs" in finding["evidence"]


@pytest.mark.parametrize(
    "ops",
    [
        [tuned_matmul()],
        [tuned_matmul()] * 9,
        [
            matmul(
                8, 4096, 14336, 253_720, weights="BFLOAT8_B", attributes={"config": "DRAMSharded()"}
            )
        ],
        [step("Unary", 16_500, BIG)] * 3,
        [step("Unary", 2500, tensor(32, 32), CORE_COUNT=1)],
        [op("A", {0: 2000, 1: 2100})],
        [op("A", 2000), host("(torch) __get__", 10**5), op("B", 2000)],
        [step("AllGather", 200_000, BIG, tensor(2048, 1024), attributes=LINKS)],
    ],
)
def test_what_is_well_tuned_gets_no_finding(cli, report, ops):
    assert report(eager(*ops))["findings"] == []
    assert "No finding" in cli("report", "trace.csv").out


def test_a_saving_is_against_what_ops_reach_not_the_floor(report):
    result = report(eager(matmul(32, 4096, 4096, 400_000)))
    tuned_ns = result["ops"][0]["floor_ns"] / 0.6 + 3 * 2000
    assert [f["saving_ns"] for f in result["findings"]] == [approx(400_000 - tuned_ns, abs=1)]


@pytest.mark.parametrize("layers", [2, 3, 9, 50])
def test_repeats_are_one_finding_also_across_the_edge_of_a_block(report, layers):
    relu = step("Unary", 22_000, tensor(2048, 2048, memory=L1), attributes=RELU)
    rows = eager(op("Head", 10), *[relu, op("Glue", 10), tuned_matmul()] * layers, op("Tail", 10))
    (finding,) = report(rows)["findings"]
    assert finding["op_ids"] == list(range(6, 3 * layers + 1, 3))
    assert finding["saving_ns"] == 22_000 * (layers - 1)


def test_folding_nested_repeats_loses_no_op(report):
    relu = step("Unary", 22_000, tensor(2048, 2048, memory=L1), attributes=RELU)
    one_pass = [op("Head", 10), *[tuned_matmul(), relu] * 20, op("Tail", 10)]
    result = report(eager(*one_pass * 5, *one_pass[:31]), "--all")
    (finding,) = result["findings"]
    assert finding["op_ids"] == [one["id"] for one in result["ops"] if one["name"] == "Unary"]
    assert finding["saving_ns"] == 22_000 * 115


def test_a_wait_for_an_uneven_op_is_not_saved_twice(report):
    gather = op("AllGather", {0: 203_000, 1: 3000}, attributes=LINKS)
    findings = report(eager(op("A", {0: 100_000, 1: 300_000}), gather))["findings"]
    assert (findings[0]["rule"], findings[0]["saving_ns"]) == ("chip_imbalance", 100_000)
    assert "collective_wait" not in [finding["rule"] for finding in findings]


def test_tracing_is_advised_for_warm_passes_only(report):
    ops = [op(name, 2000, gap=41_000) for name in "ABC"]
    run = Run().eager(ops[0], ops[1] | {"wait": 10**9}, ops[2], *ops)
    run.replay(run.capture(*ops))

    def tracing(*flags):
        found = report(run.rows, *flags)["findings"]
        return [(f["op_ids"], f["saving_ns"]) for f in found if f["rule"] == "tracing"]

    assert tracing() == tracing("--pass", 1) == []
    assert tracing("--pass", 2) == tracing("--all") == [([6, 7], 80_000)]


def test_an_mlp_with_a_softmax_is_not_attention(report):
    scores = step("Softmax", 90_000, tensor(256, 64))
    rows = eager(matmul(256, 64, 64, 30_000), scores, matmul(256, 64, 4096, 30_000))
    assert "unfused_attention" not in [finding["rule"] for finding in report(rows)["findings"]]


def test_a_tensor_too_large_for_l1_stays_in_dram(report):
    huge = tensor(16384, 4096, memory=DRAM)
    assert (
        report(eager(step("Unary", 10**6, huge), step("Typecast", 10**6, huge)))["findings"] == []
    )


def test_the_report_leads_with_findings_and_filters_narrow_them(cli, report):
    rows = eager(step("Permute", 900_000, BIG), step("GroupNorm", 500_000, IN_L1))
    shown = cli("report", made.write("t.csv", rows)).out
    assert (
        shown.index("floor is")
        < shown.index(": Permute")
        < shown.index(": GroupNorm")
        < shown.index("Category")
    )
    assert [f["op_ids"] for f in report(rows, "--filter", "norm")["findings"]] == [[3]]


def test_more_cores_give_half_of_the_ideal_speed_up_less_a_start(report):
    (finding,) = report(eager(step("LayerNorm", 96_000, tensor(2048, 32), CORE_COUNT=8)))[
        "findings"
    ][:1]
    assert (finding["rule"], finding["saving_ns"]) == ("few_cores", 96_000 - 96_000 // 4 - 2000)


@pytest.mark.parametrize(("memory", "fires"), [(L1, True), (DRAM, False)])
def test_padding_is_no_finding_where_dram_is_the_limit(report, memory, fires):
    result = report(eager(step("Unary", 900_000, tensor(4096, 1, 64, memory=memory))))
    assert (result["ops"][0]["floor_limit"] == "DRAM") != fires
    assert ("padding" in [finding["rule"] for finding in result["findings"]]) == fires
