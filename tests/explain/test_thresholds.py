"""Each rule on both sides of its thresholds, and the figures that it quotes."""

import pytest
from test_findings import BLOCKS, LINKS, SHARDED, batched, row_major, step
from test_savings import WIDE, WIDE_L1, large

from made import L1, analyse, eager, host, matmul, op, tensor

SMALL = tensor(32, 64, memory=L1)


def gap(ns):
    return [op("A"), op("B"), op("C"), op("B", gap=ns), op("A", gap=ns), op("D")]


def slice_of(rows):
    return [step("PaddedSlice", 9000, tensor(rows, 1024), tensor(512, 1024, memory=SHARDED))]


def read_after(others, rows=2048):
    between = [step(f"Glue{n}", 10, SMALL) for n in range(others)]
    both = tensor(rows, 1024)
    return [step("Unary", 10**6, both), *between, step("Typecast", 10**6, both)]


def undone_after(others):
    between = [step("Move", 10, row_major(WIDE))] * others
    there, back = (WIDE, row_major(WIDE)), (row_major(WIDE), WIDE)
    return [step("Untilize", 9000, *there), *between, step("Tilize", 9000, *back)]


def heads(count, width):
    cut = tensor(128, count, width)
    return [
        step("Reshape", 90_000, tensor(128, count * width), cut),
        step("Transpose", 40_000, cut, tensor(count, 128, width)),
    ]


def attention(width):
    softmax = step("Softmax", 900_000, tensor(64, 256, 512, memory=L1))
    return [batched(90_000, 256, 64, 512), softmax, batched(70_000, 256, 512, width)]


def siblings(count):
    ops = [matmul(256, 1024, 256 * (n + 1), 30_000, attributes=BLOCKS) for n in range(count)]
    return [*ops, op("Z", 10)]


# A rule, its ops as a function of one value, a value that draws it, and the next that does not.
EDGES = [
    ("tracing", gap, 2000, 1999),
    ("tracing", gap, 10_000_000, 10_000_001),
    ("chip_imbalance", lambda ns: [op("A", {0: 100_000, 1: ns})], 112_100, 111_900),
    ("collective_wait", lambda ns: [op("AllGather", {0: 50_000, 1: ns})], 74_100, 73_900),
    # Tuned, these take 40,400 ns, 14,800 ns and 179,124 ns.
    ("above_floor", lambda ns: [step("GroupNorm", ns, WIDE_L1)], 101_100, 100_900),
    ("slow_movement", lambda ns: [step("Tilize", ns, WIDE_L1)], 37_100, 36_900),
    ("matmul_config", lambda ns: [large(ns)], 215_000, 214_900),
    ("tiny_ops", lambda ns: [step(f"U{n}", ns, SMALL) for n in range(4)], 4999, 5000),
    ("tiny_ops", lambda ops: [step(f"U{n}", 2500, SMALL) for n in range(ops)], 4, 3),
    ("few_cores", lambda n: [step("LayerNorm", 900_000, WIDE, CORE_COUNT=n)], 24, 32),
    ("few_cores", lambda rows: [step("Softmax", 90_000, tensor(rows, 64), CORE_COUNT=1)], 96, 64),
    ("dram_sharding", lambda rows: [matmul(rows, 4096, 2048, 400_000)], 32, 33),
    ("padding", lambda rows: [step("Unary", 90_000, tensor(64, rows, 64, memory=L1))], 19, 20),
    ("padding", lambda rows: [batched(60_000, rows, 1024, 512)], 19, 20),
    ("padding", lambda ns: [batched(ns, 8, 1024, 512)], 65_500, 65_600),  # busy for 16,384 ns
    (
        "fidelity",
        lambda ns: [large(ns, attributes=BLOCKS, MATH_FIDELITY="HiFi4")],
        786_000,
        787_000,
    ),
    (
        "fidelity",
        lambda t: [large(400_000, weights=t, MATH_FIDELITY="HiFi4")],
        "BFLOAT16",
        "FLOAT32",
    ),
    ("sliced_conv", slice_of, 11_008, 12_288),  # a quarter of L1 is about 24 MB
    ("dram_traffic", lambda rows: read_after(0, rows), 5504, 6144),
    ("dram_traffic", read_after, 2, 3),
    ("round_trip", undone_after, 5, 6),
    ("unfused_heads", lambda width: heads(8, width), 32, 31),
    ("unfused_heads", lambda count: heads(count, 64), 2, 1),
    ("unfused_attention", attention, 128, 160),
    ("shared_input", siblings, 3, 4),
    ("shared_input", siblings, 2, 1),
]


@pytest.mark.parametrize(("rule", "ops", "inside", "outside"), EDGES)
def test_a_rule_stops_at_its_threshold(rule, ops, inside, outside):
    for value, fires in ((inside, True), (outside, False)):
        found = analyse(eager(*ops(value)), everything=True).findings
        assert (rule in [finding.rule for finding in found]) == fires


def sdpa(ns, keys, width):
    query, cache = tensor(8, 1024, width), tensor(8, keys, width)
    attributes = {"is_causal": "false", "q_chunk_size": 128}
    return op("SDPA", ns, inputs=[query, cache, cache], outputs=[query], attributes=attributes)


def rows_of(width):
    return [step("Reshape", 900_000, row_major(tensor(8192, 32)) | {"X_PAD[LOGICAL]": width})]


@pytest.mark.parametrize(
    ("ops", "words"),
    [
        (  # 4,194,304 bytes at 12.5 GB/s
            [step("AllGatherAsync", 900_000, WIDE, tensor(4096, 1024), attributes=LINKS)],
            "floor of 335.5 µs: 37.3% of the links' rate. Tune num_workers_per_link and "
            "chunks_per_sync, and raise num_links, or use ttnn.Topology.Ring",
        ),
        ([sdpa(1_000_000, 2048, 512)], ": 26.2% of peak, with q_chunk_size=128. "),
        ([sdpa(1_000_000, 32, 512)], "% of DRAM's peak, with"),
        ([matmul(32, 4096, 2048, 400_000)], ": 14.9% of DRAM's peak."),
        (rows_of("7[7]"), "it moves 8192x7 in rows of 14 bytes"),
        (rows_of("32[32]"), "as it breaks up tiles or rows"),
        ([batched(60_000, 8, 1024, 512)], "only 25.0% of its FLOP are useful"),
        ([step("Permute", 900_000, tensor(512, 8, 64))], "75.0% of its 1x512x32x64 tensor is"),
        (read_after(0), "ID 2 (2048x1024) moves 4.2 MB to or from DRAM"),
        (undone_after(1), "IDs 2 to 4 convert there and back: Untilize, Tilize."),
        (heads(8, 64), "2 ops from ID 2 take 130.0 µs."),
        (attention(64), "IDs 2 to 4 take 1.06 ms, and write the 64x256x512 scores"),
        (siblings(3), "3 in a row from ID 2 read a 256x1024."),
        (slice_of(2048), "ID 2 moves a slice of 4.2 MB"),
        (gap(41_000), "(2 ops). Their gaps average 41.0 µs; a replay's are about 1.00 µs."),
        (
            [op("A"), host("(torch) topk", 70_000), op("B", gap=5000), op("C", gap=9000)],
            "(torch) topk (1 op). The chip is idle for 70.0 µs",
        ),
        (
            [op("AllGather", {0: 100_000, 1: 10_000, 2: 40_000}, attributes=LINKS)],
            "In ID 2 the transfer takes 10.0 µs, and chips wait a further 40.0 µs",
        ),
        (
            [op("A", {0: 100_000, 1: 300_000, 2: 140_000})],
            "ID 3 takes 300.0 µs on its slowest chip and 100.0 µs on its fastest",
        ),
    ],
)
def test_the_evidence_has_the_right_figures(ops, words):
    found = analyse(eager(*ops), everything=True).findings
    assert words in " ".join(finding.message for finding in found)
