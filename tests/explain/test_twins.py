"""Like ops that differ in one setting and much in time."""

import pytest
from test_findings import step

from made import L1, analyse, eager, matmul, op, tensor
from tenspeed.explain.findings import twins

WIDE = tensor(2048, 1024)
SILU = "UnaryWithParam(op_type=UnaryOpType::SILU;param={})"


def blamed(*ops):
    found = analyse(eager(*ops), everything=True).findings
    return [finding for finding in found if finding.rule == "costly_setting"]


def linear(ns, block=4, activation="std::nullopt", **more):
    config = f"C(grid=(x=8;y=8);in0_block_w={block};fused_activation={activation};fuse_batch=1)"
    attributes = {"program_config": config, "user_fused_activation": activation}
    return matmul(4096, 256, 1024, ns, attributes=attributes, **more)


def unary(ns, name="Unary", source=WIDE, cores=64, **attributes):
    return step(name, ns, source, attributes=attributes, CORE_COUNT=cores)


@pytest.mark.parametrize(
    ("slow", "words", "numerics"),
    [
        ({"activation": SILU}, "If the model needs the SILU", True),
        ({"block": 1}, "Set in0_block_w=4.", False),
        ({"MATH_FIDELITY": "HiFi4"}, "Set math_fidelity=ttnn.MathFidelity.HiFi2.", True),
        ({"weights": "FLOAT32"}, "the other's dtype", True),
        ({"memory": L1}, "the other's memory_config", False),
    ],
)
def test_the_one_setting_that_differs_is_the_first_finding(slow, words, numerics):
    first = analyse(eager(linear(90_000, **slow), linear(30_000))).findings[0]
    assert (first.rule, first.op_ids, first.saving_ns) == ("costly_setting", (2,), 60_000)
    assert words in first.message
    assert first.changes_numerics == numerics


@pytest.mark.parametrize(
    "ops",
    [
        [linear(90_000), linear(30_000)],
        [linear(90_000, block=1, MATH_FIDELITY="HiFi4"), linear(30_000)],
        [linear(90_000, block=1, CORE_COUNT=16), linear(30_000)],
        [linear(90_000, memory=L1, CORE_COUNT=16), linear(30_000)],
        [linear(39_500, block=1), linear(30_000)],  # 1.25 times, and a start
        [linear(90_000, block=1), linear(31_000, block=1), linear(30_000)],
        [linear(90_000, block=1), linear(89_000), linear(30_000)],
        [unary(90_000, op_chain="GELU"), unary(30_000, op_chain="RELU")],
        [unary(90_000, "Transpose", dim="HC"), unary(30_000, "Transpose", dim="WH")],
        [unary(90_000, "Pool", window="W(a=3)"), unary(30_000, "Pool", window="W(a=1)")],
        [unary(90_000, source=tensor(2048, 1024, dtype="INT32")), unary(30_000)],
        [unary(90_000, source=WIDE | {"LAYOUT": "ROW_MAJOR"}), unary(30_000)],
        [unary(90_000, source=tensor(1024, 2048), fast=0), unary(30_000, fast=1)],
        [unary(90_000, "Exp", fast=0), unary(30_000, "Relu", fast=1)],
        [
            step("Typecast", ns, WIDE, tensor(2048, 1024, dtype=dtype))
            for ns, dtype in [(90_000, "FLOAT32"), (30_000, "BFLOAT8_B")]
        ],
        [step("Clone", 90_000, WIDE), step("Clone", 30_000, WIDE, tensor(2048, 1024, memory=L1))],
    ],
)
def test_nothing_is_blamed_for_noise_two_differences_or_other_work(ops):
    assert blamed(*ops) == []


def test_the_cores_are_blamed_where_only_the_shards_differ():
    few, many = (
        unary(ns, cores=cores, output_memory_config=f"MemoryConfig(grid={cores})")
        for ns, cores in [(160_000, 8), (40_000, 64)]
    )
    (finding,) = blamed(few, many)
    assert finding.message.endswith(
        "takes 40.0 µs. Give it the other's grid or shards, of 64 cores."
    )


def test_just_over_the_noise_is_enough():
    assert [f.saving_ns for f in blamed(linear(39_600, block=1), linear(30_000))] == [9600]


def test_the_fastest_twins_mean_is_the_yardstick():
    others = linear(50_000, block=2), linear(28_000), linear(32_000), linear(45_000, 1, memory=L1)
    (finding,) = blamed(linear(90_000, block=1), *others)
    assert (finding.op_ids, finding.saving_ns) == ((2, 3), 60_000 + 20_000)


def test_a_setting_that_brings_cores_is_one_difference_and_is_advised_once():
    slow = unary(9_000_000, "Tilize", cores=1, use_multicore="false")
    found = analyse(eager(slow, unary(800_000, "Tilize", use_multicore="true"))).findings
    assert "takes 800.0 µs on 64 cores. Set use_multicore=True." in found[0].message
    assert "few_cores" not in [finding.rule for finding in found]


def test_a_fault_that_the_twin_shares_is_still_found():
    ops = linear(900_000, block=1, MATH_FIDELITY="HiFi3"), linear(300_000, block=1)
    ops = [one | {"CORE COUNT": 8} for one in ops]
    assert [f.op_ids for f in analyse(eager(*ops)).findings if f.rule == "few_cores"] == [(2, 3)]


def test_stale_shapes_are_not_compared():
    times = [30_000, 30_000, 900_000, 30_000, 900_000]
    stale = [op("BinaryNg", ns, inputs=[WIDE] * 2, outputs=[WIDE]) for ns in times]
    fast = op("BinaryNg", 10_000, inputs=[WIDE] * 2, outputs=[WIDE], attributes={"fast": 1})
    result = analyse(eager(*stale, fast), everything=True)
    doubtful = set(result.ops.filter("shapes_doubtful")["id"])
    assert doubtful
    assert all(doubtful.isdisjoint(finding.op_ids) for finding in result.findings)


def test_of_too_many_ops_those_with_most_to_gain_are_compared(monkeypatch):
    monkeypatch.setattr(twins, "_MOST_COMPARED", 4)
    small = [unary(ns, "Exp", block=ns) for ns in (10_000, 80_000)]
    large = [unary(ns * 10_000, block=ns) for ns in (30, 10, 60, 11, 50, 40)]
    assert [(f.op_ids, f.saving_ns) for f in blamed(*small, *large)] == [((6, 8), 900_000)]
    assert [f.op_ids for f in blamed(*small, *large[:2])] == [(4,), (3,)]
