"""`plan`, `profile`, `reproduce` and `tune` on a full disk, and killed while they write."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tenspeed.measure import process
from tenspeed.measure.machine import software
from test_fuzz_plans import measured, model
from test_stress import DIES_WRITING, full_disk

REPRODUCE = "reproduce", "p.jsonl", "2", "-o", "out/t.py"
MODEL = """
import ttnn
device = ttnn.open_device(device_id=0)
x = ttnn.allocate_tensor_on_device([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
"""


@pytest.fixture(autouse=True)
def _earlier(cli, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a cut .pyc would break later imports
    model().save(Path("p.jsonl"))
    Path("model.py").write_text(MODEL)
    Path("out").mkdir()
    Path("out/t.py").write_text("earlier")


def test_a_reproducer_is_whole_or_absent(cli):
    with full_disk():
        assert cli(*REPRODUCE, code=2).err.startswith("Error: out/t.py: cannot write it")
    killed = subprocess.run([sys.executable, "-B", "-c", DIES_WRITING, *REPRODUCE])
    assert (killed.returncode, Path("out/t.py").read_text()) == (-signal.SIGXFSZ, "earlier")
    cli(*REPRODUCE)
    assert [*Path("out").iterdir()] == [Path("out/t.py")]


@pytest.mark.parametrize("words", ["plan -o out model.py", "tune p.jsonl --no-card -o out"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_full_temporary_folder_is_not_blamed_on_the_workload(rig, cli, monkeypatch, words, when):
    found, disk = software(None), full_disk()
    monkeypatch.setattr("tenspeed.measure.machine.software", lambda _: found)
    monkeypatch.setattr(process, "run", lambda *_: disk.__enter__() or 1)
    try:
        if when == "before":
            disk.__enter__()
        said = cli(*words.split(), code=2).said
    finally:
        disk.__exit__(None, None, None)
    assert "no room for temporary files" in said
    assert [*Path("out").iterdir()] == [Path("out/t.py")]


def test_a_trace_that_a_kill_cut_on_its_way_is_never_read(cli):
    measured("ops_perf_results_1.csv")
    Path("out/run").mkdir()
    move = (
        "from pathlib import Path; from tenspeed.measure.profile import _move; "
        "_move(Path('ops_perf_results_1.csv'), Path('out/run'), copy=True)"
    )
    script = DIES_WRITING.replace("tenspeed.__main__.run()", move)
    assert subprocess.run([sys.executable, "-B", "-c", script]).returncode == -signal.SIGXFSZ
    assert "there is no ops CSV" in cli("report", "out", code=2).said


def test_a_graph_that_cannot_be_read_stops_the_plan_and_says_so(rig, as_json):
    Path("model.py").write_text(
        f"{MODEL}import contextlib, tenspeed_inside.graph as graph\n"
        "graph.whereabouts = lambda tensor: tensor['renamed']\n"
        "with contextlib.suppress(Exception): ttnn.relu(x)\n"
    )
    failure = as_json("plan", "--json", "model.py", code=1)["failure"]
    assert failure["line"] == 7
    assert "cannot read the graph that this ttnn captures (KeyError('renamed" in failure["message"]
