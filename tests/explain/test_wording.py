"""What findings say, what they keep quiet about, and how the report shows them."""

import re
from pathlib import Path

import pytest
from test_findings import BLOCKS, RELU, SHARDED, row_major, step, tuned_matmul

import made
from made import L1, Run, analyse, eager, host, matmul, op, tensor

WIDE = tensor(2048, 1024)
SLOW_PERMUTE = step("Permute", 900_000, WIDE)


def messages(*ops, **scope):
    return " ".join(finding.message for finding in analyse(eager(*ops), **scope).findings)


def shown(cli, *ops, command="report", flags=()):
    return cli(command, made.write("t.csv", eager(*ops)), *flags).out


def test_compilation_is_one_line_with_its_number_and_no_saving(cli, report):
    ops = op("A"), SLOW_PERMUTE | {"wait": 3 * 10**9}
    lines = shown(cli, *ops, flags=["--html", "page.html"]) + shown(cli, *ops)
    assert re.search(r"^ 2\. .*Slow data movement", lines, re.MULTILINE)
    assert "\n 1.            Compilation takes 3.00 s before 1 first call," in lines
    page = Path("page.html").read_text(encoding="utf-8")
    assert re.search(r'1 finding would save</h2>\s*<strong class="saving">431.9 µs', page)
    assert "Compilation takes 3.00 s" in page
    assert report(eager(*ops))["findings"][0]["rule"] == "compilation"


@pytest.mark.parametrize(
    ("one", "said", "unsaid"),
    [
        (
            step("Tilize", 900_000, WIDE, CORE_COUNT=2, attributes={"use_multicore": "true"}),
            "Shard its input",
            "use_multicore",
        ),
        (
            step("Unary", 900_000, WIDE, CORE_COUNT=2, attributes={"sub_core_grids": "{[0-1]}"}),
            "Widen its sub_core_grids",
            "Pass",
        ),
        (matmul(1024, 2048, 512, 900_000, CORE_COUNT=4, attributes=BLOCKS), "per_core_M", "Pass"),
        (
            matmul(1024, 2048, 512, 900_000, memory=SHARDED, attributes=BLOCKS),
            "block sizes",
            "a sharded input",
        ),
        (
            step("InterleavedToSharded", 900_000, WIDE, tensor(2048, 1024, memory=SHARDED)),
            "Have the op before",
            "shard the tensor",
        ),
        (
            op(
                "Matmul",
                400_000,
                inputs=[tensor(32, 4096, memory="L1_WIDTH_SHARDED"), tensor(4096, 2048)],
                outputs=[tensor(32, 2048)],
            ),
            "Width-shard the weights in DRAM, and the output in L1.",
            "the input",
        ),
    ],
)
def test_what_is_already_set_is_not_advised(one, said, unsaid):
    assert said in messages(one)
    assert unsaid not in messages(one)


@pytest.mark.parametrize(("name", "fused"), [("user_fused_activation", 0), ("fused_activation", 1)])
def test_a_second_activation_cannot_be_fused(name, fused):
    first = matmul(2048, 2048, 1024, 90_000, memory=L1, attributes=BLOCKS | {name: "SILU"})
    relu = step("Unary", 22_000, tensor(2048, 1024, memory=L1), attributes=RELU)
    assert ("Set fused_activation" in messages(first, relu)) != fused


def test_a_floor_that_no_op_nears_gives_way_to_a_tuned_time(cli):
    # 64 tiles on 64 cores: a start, and 1,200 cycles.
    norm = step("LayerNorm", 38_500, tensor(8, 2048, memory=L1), CORE_COUNT=1)
    assert "takes 38.5 µs against about 3.20 µs for a tuned op" in messages(norm)
    assert "about 3.20 µs" in " ".join(shown(cli, norm, command="op", flags=[2]).split()[:30])
    assert "against a floor of 29.1 µs" in messages(SLOW_PERMUTE)


@pytest.mark.parametrize("first", [op("Tilize", 10), host("(torch) cat", 10**6)])
def test_what_only_the_first_pass_has_is_set_up(first):
    model = [tuned_matmul(), op("Glue", 10), op("Tail", 10)]
    run = Run().eager(SLOW_PERMUTE, first, *model)
    captured = run.capture(*model)
    assert analyse(run.replay(captured).replay(captured).rows, everything=True).findings == []


def test_a_phase_with_matmuls_is_not_set_up():
    model = [tuned_matmul(), op("Glue", 10), op("Tail", 10)]
    run = Run().eager(SLOW_PERMUTE, matmul(64, 32, 96, 10), *model)
    captured = run.capture(*model)
    found = analyse(run.replay(captured).replay(captured).rows, everything=True).findings
    assert [finding.op_ids for finding in found] == [(2,)]


@pytest.mark.parametrize(("shape", "advised"), [((2048, 1024), False), ((512, 2048), True)])
def test_an_opening_conversion_of_weights_is_set_up(shape, advised):
    tilize = step("Tilize", 900_000, row_major(tensor(*shape)), tensor(*shape))
    assert ("Tilize" in messages(tilize, matmul(512, 2048, 1024, 30_000))) == advised


def test_a_finding_and_the_table_give_the_same_example(cli):
    layers = [[op("Glue", 10), step("Permute", ns, WIDE)] for ns in (800_000, 900_000, 850_000)]
    out = shown(cli, op("Head", 10), *(one for layer in layers for one in layer), flags=["--all"])
    assert "ID 4 (2048x1024) takes 800.0 µs" in out
    assert re.search(r"^ *4  Permute", out, re.MULTILINE)


def test_rows_that_differ_look_different(cli):
    ops = [
        matmul(64, 256, 512, 40_000, memory=L1),
        matmul(64, 256, 512, 30_000, weights="BFLOAT8_B"),
        matmul(64, 256, 512, 20_000, attributes={"program_config": "C(in0_block_w=2)"}),
        matmul(64, 256, 512, 10_000, attributes={"program_config": "C(in0_block_w=4)"}),
    ]
    under = re.findall(r"^ +(input=.*)", shown(cli, *ops), re.MULTILINE)
    assert under == [
        "input=L1_INTERLEAVED",
        "input=DRAM_INTERLEAVED; types=BFLOAT16, BFLOAT8_B, BFLOAT16",
        "input=DRAM_INTERLEAVED; types=BFLOAT16; in0_block_w=2",
        "input=DRAM_INTERLEAVED; types=BFLOAT16; in0_block_w=4",
    ]


@pytest.mark.parametrize(
    ("ops", "line"),
    [
        (
            [op("A", {0: 10_000, 1: 100_000}), op("B", {0: 20_000, 1: 5000})],
            "Gaps: 1.00 µs here, plus 90.0 µs that chip 0 waits for other chips, make the 91.0 µs",
        ),
        (
            [op("A"), host("(torch) topk", 50_000), op("B", gap=7000)],
            "Gaps: 57.0 µs here, less 50.0 µs of host ops, make the 7.00 µs",
        ),
        ([op("A"), op("B")], None),
    ],
)
def test_the_tables_gaps_are_reconciled_with_the_total(cli, ops, line):
    out = shown(cli, *ops)
    assert line in out if line else "Gaps:" not in out


@pytest.mark.parametrize(("name", "is_llm"), [("Conv2d", False), ("PagedUpdateCache", True)])
def test_only_an_llm_hears_of_decoders_and_tokens(cli, name, is_llm):
    layer = [op(name), *made.spell("abcdefgh")]
    made.write("t.csv", eager(op("Head"), *layer * 4, op("Tail")))
    for command in (
        ("layers", "t.csv"),
        ("baseline", "t.csv", "-o", "targets.json"),
        ("check", "t.csv", "--targets", "targets.json"),
    ):
        assert bool(re.search("(?i)decode|token", cli(*command).out)) == is_llm
    assert "decoder-mid" in cli("layers", "t.csv", "--json").out
    assert "a_0" in cli("layers", "t.csv", "--group", "decoder-first").out
    assert (
        "a_0" in cli("layers", "t.csv", "--group", f"{'decoder' if is_llm else 'layer'}-first").out
    )


@pytest.mark.parametrize("marked", ["true", "false"])
def test_a_compilers_set_up_gets_no_finding(marked):
    ops = op("Glue", 10), SLOW_PERMUTE | {"CONST_EVAL_OP": marked}, op("Tail", 10)
    assert ("Permute" in messages(*ops, everything=True)) == (marked == "false")


@pytest.mark.parametrize(
    ("ns", "arch", "advised"),
    [
        (400_000, "wormhole_b0", True),
        (400_000, "blackhole", False),
        (200_000, "wormhole_b0", False),
    ],
)
def test_dram_sharding_is_advised_only_where_it_was_seen_to_gain(ns, arch, advised):
    """In 200 µs it reads at 59% of the peak, as a DRAM-sharded one may."""
    assert ("DRAMSharded" in messages(matmul(32, 4096, 4096, ns, DEVICE_ARCH=arch))) == advised


def test_without_a_plan_a_finding_has_no_code_and_nothing_to_tune(report):
    (finding,) = report(eager(matmul(2048, 2048, 2048, 900_000)))["findings"]
    assert finding["edit"] is None
    assert "tune TRACE" not in finding["change"]
