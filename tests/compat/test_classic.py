import io
from pathlib import Path

import pytest
from PIL import Image

import made
from made import L1, eager, host, matmul, op, read, signpost
from tenspeed.compat import perf_report

ROWS = eager(
    op("Unary", {0: 1000, 1: 1000}),
    signpost("start"),
    matmul(64, 64, 64, {0: 4000, 1: 8000}),
    signpost("half"),
    host("(torch) cat", 2_000_000),
    op("Transpose", {0: 2000, 1: 2000}),
    op("Unary", {0: 1000, 1: 1000}, gap=106_000),
    signpost("stop"),
)


@pytest.fixture
def classic(cli):
    def run(*flags, rows=ROWS):
        cli("classic", made.write("trace.csv", rows), "--csv", "ops.csv", *flags)
        return read("ops.csv")

    return run


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", [8, 9, 11]),
        ("--no-host-ops --tracing-mode", [9, 11]),
        ("--no-merge", [8, 9, 10, 11, 12]),
        ("--ignore-signposts --start-signpost absent", [2, 4, 6, 7, 8, 9, 11, 13]),
        ("--start start --end stop", [6, 8, 9, 11]),
        ("--start start --end stop --print-signposts", [6, 7, 8, 9, 11]),
        ("--end-signpost half", [2, 6]),
        ("--id-range 9-", [9, 11]),
        ("--id-range -9", [8, 9]),
        ("--id-range 1,000-2,000", []),
    ],
)
def test_selection(classic, flags, ids):
    assert [int(row["ID"]) for row in classic(*flags.split())] == ids


def test_columns_and_files(classic):
    rows = classic("--start-signpost", "start", "--raw-op-codes")
    assert len(rows[0]) == 28
    assert [row["Device Time"] for row in rows] == ["8.0", "", "2.0", "1.0"]
    assert [row["Bound"] for row in rows] == ["SLOW", "HOST", "", ""]
    assert rows[0]["Math Fidelity"] == "HiFi2 BF16 x BF16 => BF16"
    assert sum(float(row["Total %"] or 0) for row in rows) == pytest.approx(100)
    assert Path("ops.csv").read_bytes().count(b"\r\n") == 5
    assert Path("ops_stacked.csv").read_text(encoding="utf-8").splitlines()[2] == (
        "18.18,Transpose (in0:dram_interleaved),2.00,1,TM,,,,,"
    )
    assert Image.open("ops_stacked.png").format == "PNG"
    assert "Advice" not in classic("--no-advice")[0]


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        ("--no-summary", []),
        ("--no-stacked-report", []),
        ("--stacked-csv old.csv", ["old.csv.csv", "old.csv.png"]),
        ("--stacked-csv old --summary-file new --group-by category", ["new.csv", "new.png"]),
    ],
)
def test_summary_files(classic, flags, written):
    classic(*flags.split())
    assert {path.name for path in Path().iterdir()} == {"trace.csv", "ops.csv", *written}


def test_the_chart_has_two_palettes_and_takes_many_groups(classic):
    rows = eager(*(op(f"Unary{n}", {0: n, 1: 9}) for n in range(30)))
    classic("--no-merge-devices", rows=rows)
    by_category = Path("ops_stacked.png").read_bytes()
    classic("--no-merge-devices", "--classic-colors", rows=rows)
    assert Path("ops_stacked.png").read_bytes() != by_category


def test_tracing_is_advised_only_for_the_hosts_dispatch(cli):
    shown = cli("classic", made.write("t.csv", ROWS)).out
    assert "Tracing could save 100 μs" in shown
    assert "2 device ops, 1 host ops, 0 signposts" in shown


def test_colour(cli):
    path = made.write("t.csv", ROWS)
    assert "\x1b[31m" in cli("classic", path, "--color").out
    assert "\x1b[90m" in cli("classic", path, "--color", "--min-percentage", 50).out
    assert "\x1b" not in cli("classic", path, "--color", "--no-color").out


def config(block, subblock):
    return {"program_config": f"C(in0_block_w={block};out_subblock_h=1;out_subblock_w={subblock})"}


@pytest.mark.parametrize(
    ("row", "tips"),
    [
        (matmul(32, 4096, 4096, 130_000), ["DRAM-sharded", "HiFi4 keeps"]),
        (matmul(64, 4096, 4096, 130_000), ["narrower types", "HiFi4 keeps"]),
        (matmul(1024, 1024, 1024, 140_000, memory=L1, CORE_COUNT=8), ["8 of 64. Keep HiFi2 in a"]),
        (
            matmul(64, 64, 64, 9000, MATH_FIDELITY="HiFi4"),
            ["only with a core_grid", "program_config", "HiFi2"],
        ),
        (
            matmul(64, 64, 64, 9000, memory=L1, attributes=config(1, 1)),
            ["Raise in0_block_w", "at least 2", "HiFi4 keeps"],
        ),
        (matmul(64, 64, 64, 9000, memory=L1, attributes=config(2, 2)), ["sound", "HiFi4 keeps"]),
    ],
)
def test_advice(classic, row, tips):
    given = classic(rows=eager(row))[0]["Advice"].split(" • ")
    assert [words in tip for words, tip in zip(tips, given, strict=True)] == [True] * len(tips)


@pytest.mark.parametrize("flags", ["--id-range 9-3", "--id-range x", "--active-experts 0", "--no"])
def test_wrong_usage(cli, flags):
    assert flags.split()[0] in cli("classic", made.write("t.csv", ROWS), *flags.split(), code=2).err


def test_the_module_takes_a_stream_and_can_skip_the_chart(cli, monkeypatch):
    monkeypatch.setattr(perf_report, "HAS_MATPLOTLIB", False)
    perf_report.generate_perf_report(
        *([io.StringIO(made.text(ROWS))], None, None, True, True, 0.5, (3, None), None, "o.csv"),
        *(False, False, True, False, False, None, False, "sum", False, True, None, False),
    )
    assert [row["Op Code"] for row in read("sum.csv")] == [
        *("MatmulDeviceOperation", "Transpose", "Unary", perf_report.HOST_OP_MARKER)
    ]
    assert read("o.csv")[0]["OP Code"] == "start (signpost)"
    assert not Path("sum.png").exists()
