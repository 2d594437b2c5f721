import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import made
import tenspeed
from made import L1, eager, host, matmul, op, signpost, tensor

TENSPEED = [sys.executable, "-m", "tenspeed"]
BRISC = "DEVICE BRISC KERNEL DURATION [ns]"
ROWS = eager(
    op("Unary", {0: 10, 1: 30}, LOC="model.py:1"),
    signpost("mlp"),
    matmul(19, 64, 64, {0: 500, 1: 400}, gap=7000, LOC="model.py:2"),
    host("(torch) cat", 50),
    op("Transpose", {0: 200, 1: 200}, inputs=[tensor(32, 32, memory=L1)], LOC="model.py:2"),
    signpost("mlp_END"),
    op("Unary", {0: 20, 1: 20}, LOC="model.py:1"),
)


@pytest.fixture
def path(cli):
    return made.write("trace.csv", [row | {BRISC: 9} for row in ROWS])


@pytest.mark.parametrize(
    ("key", "column", "expected"),
    [
        ("op", "name", {"MatmulDeviceOperation": 500, "Transpose": 200, "Unary": 50}),
        ("category", "category", {"Compute": 550, "TM": 200}),
        ("memory", "memory", {"DRAM_INTERLEAVED": 550, "L1_INTERLEAVED": 200}),
        ("region", "region", {"mlp": 700, None: 50}),
        ("chip", "chip", {0: 730, 1: 650}),
        ("LOC", "loc", {"model.py:2": 700, "model.py:1": 50}),
    ],
)
def test_grouping(cli, report, path, key, column, expected):
    groups = report(path, "--group-by", key)["groups"]
    assert [(group[column], group["kernel_ns"]) for group in groups] == list(expected.items())
    assert str(next(iter(expected))) in cli("report", path, "--group-by", key).out


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (["MATMUL"], [500]),
        (["m*op", "trans"], [500, 200]),
        (["region=mlp", "category=tm"], [200]),
        (["chip=1"], [30, 400, 200, 20]),
        (["loc=py:1"], [30, 20]),
        (["(.+"], []),
    ],
)
def test_filters_narrow_the_ops_but_not_the_totals(cli, report, path, filters, expected):
    flags = [f"--filter={text}" for text in filters]
    result = report(path, *flags)
    assert [one["kernel_ns"] for one in result["ops"]] == expected
    assert result["totals"]["kernel_ns"] == 750
    assert f"{sum(expected)} ns" in cli("report", path, *flags, "--csv", "out.csv").out


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ([], [3, 5, 8, 11]),
        (["--sort", "time", "--top", 2], [5, 8]),
        (["--sort", "name"], [5, 8, 3, 11]),
    ],
)
def test_ops_listing(cli, path, flags, ids):
    listing = cli("report", path, "--ops", *flags).out.partition("\nID ")[2]
    assert [int(n) for n in re.findall(r"^ *(\d+) ", listing, re.MULTILINE)] == ids


@pytest.mark.parametrize("order", ["time", "gap", "count", "flops", "dram", "name", "order"])
@pytest.mark.parametrize("view", [[], ["--ops"], ["--group-by", "loc,chip"]])
def test_every_order_suits_every_view(cli, path, order, view):
    unsorted, shown = (cli("report", path, *view, *x).out for x in ([], ["--sort", order]))
    assert sorted(shown.splitlines()) == sorted(unsorted.splitlines())


@pytest.mark.parametrize(
    ("order", "names"),
    [("time", "BAC"), ("gap", "CAB"), ("count", "ABC"), ("name", "ABC"), ("order", "BCA")]
    + [(use, "BAC") for use in ("floor", "dram")],
)
def test_groups_come_in_the_order_asked_for(report, order, names):
    rows = eager(op("B", 9000), op("C", 1000, gap=5000), op("A", 2000), op("A", 2000))
    assert "".join(group["name"] for group in report(rows, "--sort", order)["groups"]) == names


def test_an_unknown_key_lists_the_keys(cli, path):
    assert "op, category, memory" in cli("report", path, "--group-by", "colour", code=2).err


def test_a_cold_run_is_called_that(cli):
    path = made.write("t.csv", eager(op("A"), op("B", gap=10**9), op("B")))
    assert "all cold start" in cli("report", path).out.splitlines()[0]


def test_csv_holds_every_op_and_defuses_formulas(cli):
    path = made.write("t.csv", eager(op("=cmd()", 5, LOC="@x"), host("(torch) cat", 9)))
    cli("report", path, "--top", 1, "--csv", "out.csv")
    first, second = made.read("out.csv")
    assert (first["name"], first["loc"], first["kernel_ns"]) == ("'=cmd()", "'@x", "5")
    assert first["inputs"] == "32x1024 BFLOAT16 TILE DRAM_INTERLEAVED"
    assert (second["category"], second["host_ns"]) == ("Host", "9")


def test_writing_never_loses_a_file(cli, path, monkeypatch):
    before = path.read_bytes()
    assert "is being read" in cli("report", path, "--csv", path, code=2).err
    assert "cannot write" in cli("report", path, "--csv", "no/such.csv", code=2).err

    def full_disk(draft, content):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    Path("old.csv").write_text("old")
    monkeypatch.setattr("tenspeed.files._put", full_disk)
    assert "No space" in cli("report", path, "--csv", "old.csv", code=2).err
    assert (path.read_bytes(), Path("old.csv").read_text()) == (before, "old")
    assert sorted(p.name for p in Path().iterdir()) == ["old.csv", "trace.csv"]


@pytest.mark.parametrize("command", [["report"], ["report", "--ops"], ["classic"], ["op", 3]])
def test_names_cannot_drive_the_terminal(cli, command):
    rows = eager(signpost("\x1b]0;x\x07"), op("\x1b[2J" + "Long" * 90, attributes={"a": "\x1b[2J"}))
    shown = cli(command[0], made.write("t.csv", rows), *command[1:])
    assert "?[2JLong" in shown.out
    assert "\x1b" not in shown.out + shown.err


def test_op_shows_chips_processors_neighbours_and_arithmetic(cli, path):
    result = json.loads(cli("op", path, 6, "--json").out)
    assert (result["id"], result["region"], result["inputs"][0]["shape"]) == (
        5,
        "mlp",
        [1, 1, 19, 64],
    )
    assert [(c["kernel_ns"], c["processors_ns"]) for c in result["per_chip"]] == [
        *((500, {"BRISC": 9}), (400, {"BRISC": 9}))
    ]
    assert [one["id"] for one in result["neighbours"]] == [3, 4, 7, 8, 10]
    assert "2 x 1 (batch) x 32 (M) x 64 (K) x 64 (N) = 262,144" in cli("op", path, 5).out
    assert "on the host for 50 ns" in cli("op", path, 7).out
    assert "is a signpost" in cli("op", path, 4, code=2).err
    assert "not an op" in cli("op", path, 99, code=2).err


@pytest.mark.parametrize(
    ("name", "text"),
    [("tenspeed.toml", "{}\n[report]\n{}"), ("pyproject.toml", "[tool.tenspeed]\n{}\nreport.{}")],
)
def test_settings_give_defaults_and_flags_win(cli, report, path, name, text):
    Path(name).write_text(text.format('arch = "n300"', 'start-signpost = "mlp"'))
    result = report(path)
    assert (result["board"]["name"], result["totals"]["ops"]) == ("n300", 3)
    result = report(path, "--arch", "galaxy", "--all")
    assert (result["board"]["name"], result["totals"]["ops"]) == ("galaxy", 4)
    assert "Board n300" in cli("classic", path).out


@pytest.mark.parametrize("text", ["arhc = 1", "top = 'many'", "[reprot]", "= ="])
def test_bad_settings_name_their_file(cli, path, text):
    Path("tenspeed.toml").write_text(text)
    assert "tenspeed.toml: " in cli("report", path, code=2).err


@pytest.mark.parametrize("command", [["report", "--ops"], ["report", "--json"], ["classic"]])
def test_a_closed_pipe_is_quiet(path, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TENSPEED, *command, path], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    heard = subprocess.run([*TENSPEED, *command, path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, heard.stderr)  # its warnings, and no more


def test_an_ascii_terminal(path):
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([*TENSPEED, "report", path], env=env).decode("ascii")
    assert " us" in shown
    assert "###" in shown


@pytest.mark.parametrize("command", [[], ["report"], ["op"], ["classic"]])
def test_help_loads_no_heavy_library(command):
    line = [sys.executable, "-X", "importtime", *TENSPEED[1:], *command, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "tenspeed" in done.stdout
    assert "click" in done.stderr
    assert "polars" not in done.stderr


def test_python_api(path):
    trace = tenspeed.load(path, arch="t3000")
    assert (trace.arch, trace.devices, trace.sources) == ("wormhole", 2, ("trace.csv",))
    result = tenspeed.report(trace, start_signpost="mlp", end_signpost="mlp_END")
    assert isinstance(result, tenspeed.Report)
    assert result.ops["kernel_ns"].to_list() == [500, 200]
    assert result.group("chip")["kernel_ns"].to_list() == [700, 600]
    with pytest.raises(tenspeed.TenspeedError, match="absent"):
        tenspeed.load("absent.csv")


def test_no_output_replaces_a_trace(cli, path):
    before = Path(made.write("other.csv", ROWS)).read_bytes()
    assert "is a profiler's trace" in cli("report", "--csv", "other.csv", path, code=2).err
    assert Path("other.csv").read_bytes() == before


def test_an_architecture_leaves_the_board_to_the_file(cli, path):
    assert cli("report", path, "--arch", "wormhole_b0").out == cli("report", path).out
