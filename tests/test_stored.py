"""What a release stored opens whole, with no ttnn. stored/README.md lists the samples."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

import made
from conftest import ROOT

# From stored/plan-1/model.py: 64x128 times 128x256 into L1, and then a relu into DRAM.
SCRIPT = (ROOT / "tests/stored/plan-1/model.py").read_text().splitlines()
CALLS = [("ttnn.linear", 11), ("ttnn.relu", 12)]
WARM_UP_LINE, CAPTURE_LINE = 17, 19
DRAM_BYTES = 2 * (64 * 128 + 128 * 256 + 64 * 256)  # the input, the weight and the result
TILE_BYTES = 2 * 32 * 32


@pytest.fixture
def unpack(cli):
    """Copies samples to the test's folder, and plays an SQL dump among them into tenspeed.db."""

    def run(*names):
        for name in names:
            shutil.copytree(ROOT / "tests/stored" / name, ".", dirs_exist_ok=True)
        for dump in Path().glob("*.sql"):
            with closing(sqlite3.connect("tenspeed.db")) as connection:
                connection.executescript(dump.read_text())

    return run


def test_a_history_a_sweep_and_targets(unpack, cli, as_json, server):
    unpack("v1")
    cli("history", "export", "-o", "now.csv")
    assert made.read("now.csv") == made.read("history.csv")
    cli("history", "export", "-o", "files")
    sweep = Path("sweep.json").read_bytes()
    assert sweep in [path.read_bytes() for path in Path("files").rglob("*.json")]
    [step] = (one for one in as_json("history", "changes")["events"] if one["kind"] == "step")
    assert (step["id"], step["mark"]["note"]) == (Path("event.txt").read_text(), "Made up")
    assert as_json("history", "import", "sweep.json", "history.csv")["added"] == 0

    assert as_json("merge", "sweep.json")["results"] == json.loads(sweep)["results"]
    for words in (["a.csv"], ["b.csv", "--seed=1", "--tuned"]):
        subprocess.run([sys.executable, ROOT / "examples/decode.py", *words], check=True)
    assert as_json("check", "b.csv", "--targets", "targets.json")["passed"]
    assert as_json("check", "a.csv", "--targets", "targets.json", code=1)["failures"]


def assert_on_the_scripts_lines(ops):
    """The warm-up and the replay, which has the lines that captured it."""
    sources = [op["source"] for op in ops]
    assert [(one["call"], one["line"]) for one in sources] == 2 * CALLS
    assert [one["stack"][0]["line"] for one in sources] == 2 * [WARM_UP_LINE] + 2 * [CAPTURE_LINE]
    for one in sources:
        assert (Path(one["file"]).name, one["function"]) == ("model.py", "forward")
        assert one["text"] == SCRIPT[one["line"] - 1].strip()


def test_a_plan(unpack, as_json):
    unpack("plan-1")
    whole = as_json("report", "plan.jsonl", "--all")
    assert_on_the_scripts_lines(whole["ops"])
    assert [one["kind"] for one in whole["pass_list"]] == ["warm", "replay"]
    [warning] = whole["warnings"]
    assert "read back zeros" in warning and "model.py:24" in warning

    replay = as_json("report", "plan.jsonl")  # between the signposts
    matmul, relu = replay["ops"]
    assert (replay["measured"], replay["board"]["name"]) == (False, "n150")
    assert [one["shape"][-2:] for one in matmul["inputs"]] == [[64, 128], [128, 256]]
    assert (matmul["outputs"][0]["memory"], relu["reads"]) == ("L1_INTERLEAVED", [matmul["id"]])
    assert matmul["cores"] == 16  # one for each tile of its output
    assert replay["totals"]["peak_dram_bytes"] == DRAM_BYTES
    # A tile of the output, and two each in the matmul's buffers for its two inputs and its output.
    assert replay["totals"]["peak_l1_bytes"] == (1 + 6) * TILE_BYTES


def test_a_plans_calls_can_be_written_again(unpack, cli):
    unpack("plan-1")
    cli("reproduce", "plan.jsonl", 2, "-o", "test_linear.py")
    written = Path("test_linear.py").read_text()
    assert "ttnn.linear(a, b, memory_config=ttnn.L1_MEMORY_CONFIG)" in written
    assert "size=[64, 128]" in written and "size=[128, 256]" in written


def test_a_plans_targets(unpack, as_json):
    unpack("plan-1")
    verdicts = as_json("check", "plan.jsonl", "--targets", "targets.json")["verdicts"]
    peaks = {one["metric"]: one["target_bytes"] for one in verdicts}
    assert peaks == {"peak_l1_bytes": 7 * TILE_BYTES, "peak_dram_bytes": DRAM_BYTES}

    Path("edited.jsonl").write_text(Path("plan.jsonl").read_text().replace("Unary", "Softmax"))
    failures = as_json("check", "edited.jsonl", "--targets", "targets.json", code=1)["failures"]
    assert {(one["kind"], one["source"]["line"]) for one in failures} == {
        ("missing", 12),
        ("new", 12),
    }


def test_source_lines_beside_a_trace(unpack, as_json):
    unpack("lines-1")
    whole = as_json("report", "run.csv", "--all")
    assert_on_the_scripts_lines(whole["ops"])
    assert [op["kernel_ns"] for op in whole["ops"]] == [7000, 2000, 7000, 2000]


def test_a_later_version_of_the_lines_is_not_read(unpack, as_json):
    unpack("lines-1")
    lines = Path("run.lines")
    lines.write_text(lines.read_text().replace('"tenspeed_lines": 1', '"tenspeed_lines": 99'))
    found = as_json("report", "run.csv")
    assert [op["source"] for op in found["ops"]] == [None, None]
    assert "run.lines: it is in the format of a later tenspeed" in str(found["warnings"])


def test_a_models_history_goes_on(unpack, cli, as_json):
    """The matmul went from 5 to 7 µs on the fifth night, beside a relu of 2 µs."""
    unpack("models-2", "lines-1", "plan-1")
    night = "--testbed", "n150", "--commit", "99999999", "--time", "2026-12-09T03:00:00"
    cli("history", "import", "run.csv", "--workload", "toy", *night)
    cli("history", "import", "plan.jsonl", "--workload", "toy-plan", *night)

    # Had an op of tonight lost its stored series, there would be an edit too.
    [step] = (one for one in as_json("history", "changes")["events"] if one["kind"] == "step")
    assert (step["id"], step["commit"]) == ("c8e61a8b", "55555555")
    changes = {one["test"]: one for one in step["changes"]}
    matmul = changes["MatmulDeviceOperation#1"]
    assert (matmul["op"]["inputs"], matmul["op"]["source"]["line"]) == ("64x128 128x256", 11)
    assert (matmul["percent"], changes["total"]["percent"]) == approx((40, 100 * 2 / 7))
    values = {
        one["workload"]: [run["value"] for run in one["runs"]]
        for one in as_json("history", "show", "MatmulDeviceOperation#1")["series"]
    }
    assert values == {"toy": approx(4 * [5000] + 5 * [7000]), "toy-plan": [1, 1]}


def test_a_parquet_export(unpack, cli):
    unpack("parquet")
    cli("history", "import", "history.parquet")
    cli("history", "export", "-o", "now.csv")
    *sweeps, total, rate = sorted(made.read("now.csv"), key=lambda row: row["branch"])
    assert {row.pop("host") for row in sweeps} == {""}
    assert sweeps == made.read(ROOT / "tests/stored/v1/history.csv")
    assert (total["workload"], total["host"], total["value"]) == ("toy", "made-up", "7.0")
    assert (rate["unit"], rate["better"], rate["failure"]) == ("/s", "higher", "it hung")


def test_a_newer_suites_result_is_refused_untouched(unpack, cli):
    unpack("suite-1")
    Path("suite.json").write_text('{"schema": 99}')
    shown = cli("suite", "run", "suite.yaml", "--sku", "wh_n150", "-o", ".", "--rerun", code=2)
    assert "a newer tenspeed wrote it" in shown.said
    assert Path("suite.json").read_text() == '{"schema": 99}'


def test_a_suites_result_is_rerun(unpack, as_json):
    unpack("suite-1")
    Path("mended").touch()
    jobs = as_json("suite", "run", "suite.yaml", "--sku", "wh_n150", "-o", ".", "--rerun")["jobs"]
    assert Path("ran").read_text() == "flaky\n"
    assert [(job["name"], job["status"]) for job in jobs] == [
        ("steady", "passed"),
        ("flaky", "passed"),
    ]
