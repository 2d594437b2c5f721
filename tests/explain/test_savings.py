"""Each rule's saving, worked by hand.

The chip has 64 cores at 1 GHz, each of 2,048 FLOP/ns at HiFi2. A tuned op starts in 2,000 ns.
"""

import pytest
from pytest import approx
from test_findings import BLOCKS, LINKS, RELU, SHARDED, batched, conv, row_major, step

from made import L1, analyse, eager, host, matmul, op, tensor
from tenspeed.explain.findings.rank import RULES

STREAM = 0.85 * 288  # bytes/ns that a tuned op moves to or from DRAM
PEAK = 64 * 2048  # FLOP/ns
WIDE, WIDE_BYTES = tensor(2048, 1024), 4_194_304  # 2,048 tiles, so 32 for each core
WIDE_L1, WIDE_SHARDED = tensor(2048, 1024, memory=L1), tensor(2048, 1024, memory=SHARDED)
GELU = {"op_chain": "{UnaryWithParam(op_type=UnaryOpType::GELU;param={1})}"}
ADD = {"binary_op_type": "BinaryOpType::ADD"}
LARGE = 1024, 2048, 4096  # 131,072 ns of FLOP at HiFi2


def to_wide(ns=100_000):
    """A tuned matmul that makes WIDE_L1."""
    return matmul(2048, 2560, 1024, ns, memory=L1, attributes=BLOCKS)


def large(ns, **more):
    return matmul(*LARGE, ns, memory=L1, **more)


SAVINGS = [
    ("compilation", [op("A"), op("B", gap=7_000_000), op("C", gap=2_000_000)], 9_000_000),
    ("host_fallback", [op("A"), host("(torch) topk", 700_000), op("B")], 700_000),
    ("tracing", [op("A"), op("B", gap=51_000), op("C", gap=8000), op("D", gap=1500)], 57_000),
    ("chip_imbalance", [op("A", {0: 100_000, 1: 300_000, 2: 140_000})], 300_000 - 180_000),
    (
        "collective_wait",
        [op("AllGather", {0: 100_000, 1: 10_000, 2: 40_000}, attributes=LINKS)],
        50_000 - 10_000,
    ),
    (  # Of a wait of 40 µs, the uneven op before it explains 15.
        "collective_wait",
        [op("A", {0: 10_000, 1: 40_000}), op("AllGather", {0: 90_000, 1: 10_000})],
        40_000 - 15_000,
    ),
    (  # The softmax's 8,192 tiles of scores are the fused op's busiest part.
        "unfused_attention",
        [
            batched(90_000, 256, 64, 512),
            step("Softmax", 200_000, tensor(64, 256, 512, memory=L1)),
            batched(70_000, 256, 512, 64),
        ],
        360_000 - 6000 - 8192 * 1300 / 64,
    ),
    (  # One more start, and the slower of the two as a tuned op: 128 x 512 padded to 32 heads.
        "unfused_heads",
        [
            step("Reshape", 90_000, tensor(128, 512), tensor(128, 8, 64)),
            step("Transpose", 40_000, tensor(128, 8, 64), tensor(8, 128, 64)),
        ],
        130_000 - 2000 - (2000 + 2 * 128 * (512 + 32 * 64) / STREAM),
    ),
    ("unfused_matmul", [to_wide(), step("Unary", 22_000, WIDE_L1, attributes=RELU)], 22_000),
    (
        "unfused_matmul",
        [to_wide(), step("Unary", 22_000, WIDE_L1, attributes=GELU)],
        22_000 - 32 * 320,
    ),
    (
        "unfused_matmul",
        [to_wide(), op("BinaryNg", 23_000, inputs=[WIDE_L1, tensor(1, 1024)], attributes=ADD)],
        23_000,
    ),
    (
        "dram_sharding",
        [matmul(32, 4096, 2048, 400_000)],
        400_000 - 2000 - 2 * (32 * 4096 + 4096 * 2048 + 32 * 2048) / (0.6 * 288) - 4000,
    ),
    (  # Against a multicast config it is no sure gain.
        "dram_sharding",
        [matmul(32, 4096, 2048, 400_000, attributes={"program_config": "MultiCast1D(x=1)"})],
        (400_000 - 6000 - 2 * (32 * 4096 + 4096 * 2048 + 32 * 2048) / (0.6 * 288)) / 2,
    ),
    (  # 16 times the cores, and so 8 times the speed.
        "few_cores",
        [step("LayerNorm", 160_000, tensor(2048, 64), CORE_COUNT=4)],
        160_000 - 20_000 - 2000,
    ),
    (  # Its 16 rows of tiles could use 8 times the cores.
        "few_cores",
        [step("Softmax", 80_000, tensor(512, 64), CORE_COUNT=2)],
        80_000 - 20_000 - 2000,
    ),
    (  # No further than a tuned op.
        "few_cores",
        [step("LayerNorm", 100_000, WIDE, CORE_COUNT=4)],
        100_000 - 2000 - 32 * 1200,
    ),
    (
        "round_trip",
        [
            step("Untilize", 17_000, WIDE, row_major(WIDE)),
            step("Tilize", 21_000, row_major(WIDE), WIDE),
        ],
        38_000,
    ),
    (  # It ends in another memory, so the slower conversion stays.
        "round_trip",
        [
            step("Untilize", 17_000, WIDE, row_major(WIDE)),
            step("Tilize", 21_000, row_major(WIDE), WIDE_L1),
        ],
        17_000,
    ),
    (
        "round_trip",
        [
            step("ShardedToInterleaved", 9000, WIDE_SHARDED, WIDE_L1),
            step("Softmax", 45_000, WIDE_L1),
            step("InterleavedToSharded", 7000, WIDE_L1, WIDE_SHARDED),
        ],
        16_000 / 2,
    ),
    ("sliced_conv", [step("PaddedSlice", 9000, WIDE, tensor(512, 1024, memory=SHARDED))], 4500),
    (  # Each op is spared one of its two transfers, at the pace that it has.
        "dram_traffic",
        [step("Unary", 50_000, WIDE), step("Typecast", 60_000, WIDE)],
        110_000 * (WIDE_BYTES / STREAM) / (2000 + 2 * WIDE_BYTES / STREAM),
    ),
    (  # A pace of over 2.5 times a tuned op's is not DRAM's doing.
        "dram_traffic",
        [step("Unary", 500_000, WIDE), step("Typecast", 600_000, WIDE)],
        2 * 2.5 * WIDE_BYTES / STREAM,
    ),
    ("padding", [step("Unary", 90_000, tensor(4096, 1, 64, memory=L1))], 88_000 * 31 / 32 / 2),
    (  # 8 rows of 32 are useful.
        "padding",
        [batched(60_000, 8, 1024, 512)],
        2 * 64 * 32 * 1024 * 512 / PEAK * 3 / 4 / 2,
    ),
    (
        "costly_setting",
        [large(ns, attributes={"packer_l1_acc": on}) for ns, on in [(900_000, 0), (200_000, 1)]],
        700_000,
    ),
    (  # 11% of peak, where the softmax's 2,048 tiles would explain it all.
        "attention_config",
        [
            op(
                "SDPA",
                19_000,
                inputs=[tensor(64, n, 32, memory=L1) for n in (128, 256, 256)],
                outputs=[tensor(64, 128, 32, memory=L1)],
                attributes={"is_causal": "false"},
            )
        ],
        (19_000 - 6000 - 2 * 64 * 128 * 256 * 64 / PEAK / 0.45) / 4,
    ),
    ("matmul_config", [large(900_000)], (900_000 - 2000 - 131_072 / 0.74) / 2),
    (
        "conv_config",
        [conv(400_000, enable_act_double_buffer="false")],
        (400_000 - 2000 - 2 * 4096 * 2304 * 256 / PEAK / 0.4) / 2,
    ),
    (
        "attention_config",
        [
            op(
                "SDPA",
                900_000,
                inputs=[tensor(8, 1024, 512), tensor(8, 2048, 512), tensor(8, 2048, 512)],
                outputs=[tensor(8, 1024, 512)],
                attributes={"is_causal": "false"},
            )
        ],
        900_000 - 2000 - 2 * 8 * 1024 * 2048 * (512 + 512) / PEAK / 0.45,
    ),
    (
        "slow_collective",
        [step("AllGather", 900_000, WIDE, tensor(4096, 1024), attributes=LINKS)],
        900_000 - 2000 - 10_000 - WIDE_BYTES / 12.5 / 0.6,
    ),
    ("fidelity", [large(400_000, attributes=BLOCKS, MATH_FIDELITY="HiFi4")], 262_144 - 131_072),
    (  # No further than a tuned op at HiFi2.
        "fidelity",
        [large(280_000, attributes=BLOCKS, MATH_FIDELITY="HiFi4")],
        280_000 - 2000 - 131_072 / 0.74,
    ),
    ("fidelity", [large(200_000, attributes=BLOCKS, weights="BFLOAT4_B")], 131_072 / 2),
    (
        "shared_input",
        [matmul(256, 1024, n, 20_000, attributes=BLOCKS) for n in (768, 512, 256)] + [op("Z", 10)],
        2 * (2000 + 2 * 256 * 1024 / STREAM),
    ),
    (
        "slow_movement",
        [step("Permute", 900_000, WIDE)],
        (900_000 - 2000 - 2 * WIDE_BYTES / STREAM) / 2,
    ),
    ("above_floor", [step("GroupNorm", 900_000, WIDE)], (900_000 - 2000 - 32 * 1200) / 2),
    (
        "above_floor",
        [step("Frobnicate", 900_000, WIDE)],
        (900_000 - 2000 - 2 * WIDE_BYTES / STREAM) / 4,
    ),
    (
        "tiny_ops",
        [
            step(f"Unary{n}", ns, tensor(32, 64, memory=L1))
            for n, ns in enumerate([1200, 2500, 2600, 2400])
        ],
        (1200 + 3 * 2000) / 2,
    ),
]


@pytest.mark.parametrize(("rule", "ops", "ns"), SAVINGS, ids=[case[0] for case in SAVINGS])
def test_a_saving_is_as_worked_by_hand(rule, ops, ns):
    found = [f.saving_ns for f in analyse(eager(*ops)).findings if f.rule == rule]
    assert found == [approx(ns, abs=1.5)]


def test_every_rule_has_a_worked_saving():
    elsewhere = {"inner_steps", "op_config"}  # beside the tests that find them
    assert {rule.find.__name__ for rule in RULES} - elsewhere <= {case[0] for case in SAVINGS}
