"""What `plan` and `doctor` say when a plan cannot be made, or not in full."""

import json
import sys
from pathlib import Path

import pytest

from conftest import left_running, stand_in
from made_plan import MadePlan
from tenspeed.measure.planning import Planned
from tenspeed.measure.view import plan_json, plan_lines
from tenspeed.trace.plan_file import open_plan

OURS = "--python", sys.executable  # which has no ttnn


@pytest.fixture
def script(cli):
    def write(text="import ttnn"):
        Path("a.py").write_text(text)
        return "a.py"

    return write


@pytest.fixture
def other_ttnn(cli, monkeypatch):
    """A source build of 0.99.0, whose library has no mock."""
    for name in ("src/ttnn/ttnn/__init__.py", "src/tt_metal/sfpi-version"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    Path("src/ttnn/ttnn-0.99.0.dist-info").mkdir()
    Path("src/ttnn/ttnn-0.99.0.dist-info/METADATA").write_text("Name: ttnn\nVersion: 0.99.0\n")
    monkeypatch.setenv("PYTHONPATH", str(Path("src/ttnn").absolute()))


def test_no_ttnn_says_what_to_install(cli, script):
    assert "pip install ttnn==0.81.1" in cli("plan", *OURS, script(), code=2).said
    assert "Cannot plan" in cli("doctor", *OURS, code=1).said


def test_an_environment_that_is_not_activated_uses_its_own_ttnn(cli, other_ttnn, monkeypatch):
    stand_in(monkeypatch, "python", f'PYTHONPATH= exec {sys.executable} "$@"')
    assert "Cannot plan" in cli("doctor", code=1).said
    monkeypatch.syspath_prepend("src/ttnn")
    assert cli("doctor", code=1).out.startswith("Ready to plan")
    assert "Cannot plan" in cli("doctor", "--python", "python", code=1).said


def test_a_missing_system_library_is_named(cli, script, other_ttnn, monkeypatch):
    Path("src/ttnn/ttnn-0.99.0.dist-info/METADATA").write_text("Name: ttnn\nVersion: 0.81.1\n")
    Path("libatomic.so.1").touch()  # found first, and cannot be loaded
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    assert "apt-get install libatomic1" in cli("plan", *OURS, script(), code=2).said
    assert "Cannot plan" in cli("doctor", *OURS, code=1).said


def test_a_missing_module_says_where_to_install_it(cli, script, other_ttnn):
    said = cli("plan", *OURS, script("import made_up"), code=1).said
    assert "No module named 'made_up'. Install it beside ttnn" in said


def test_a_missing_fixture_says_where_it_comes_from(cli, script, other_ttnn):
    said = cli("plan", *OURS, "pytest", script("def test_a(device): pass"), code=1).said
    assert "pytest has no fixture 'device'" in said


def test_a_script_given_as_a_trace_points_to_plan(cli, script):
    assert "run `tenspeed plan`" in cli("report", script(), code=2).said


def test_an_unknown_board_lists_the_mocks(cli, script):
    for board in ("n9000", "e150"):
        assert "n150, n300, t3k" in cli("plan", "--arch", board, script(), code=2).said


def test_a_ttnn_with_no_mock_runs_nothing(cli, script, other_ttnn):
    said = cli("plan", *OURS, script("import ttnn; open('ran', 'w')"), code=2).said
    assert "cannot be held to a mock" in said
    assert not Path("ran").exists()


def test_doctor_says_that_another_version_is_untested(cli, other_ttnn):
    assert "ttnn 0.99.0, which is untested" in cli("doctor", *OURS, code=1).said


def test_no_op_is_one_error_and_no_plan(cli, script, other_ttnn):
    assert "dispatched no device op" in cli("plan", *OURS, script("pass"), code=2).said
    assert not [*Path().rglob("*.jsonl")]


def test_a_killed_workload_leaves_nothing_of_openmps(cli, script, other_ttnn):
    text = """\
import os, pathlib
name = f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}"
pathlib.Path(name).touch(), pathlib.Path("name").write_text(name), os.kill(os.getpid(), 9)"""
    assert "crashed (killed)" in cli("plan", *OURS, script(text), code=1).said
    assert not Path(Path("name").read_text()).exists()


def test_a_timeout_keeps_the_ops_and_ends_the_workload(rig, script, cli, monkeypatch):
    text = """\
import time, ttnn; device = ttnn.open_device(device_id=0)
ttnn.relu(ttnn.zeros([32, 32], ttnn.bfloat16, ttnn.TILE_LAYOUT, device))
open("waiting", "w"), time.sleep(600)"""
    # The time is up once the workload waits, however busy the machine is.
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 99 * Path("waiting").exists())})
    monkeypatch.setattr("tenspeed.measure.planning.time", clock)
    said = cli("plan", "--timeout", 5, "-o", "out", script(text), code=1).said
    assert "a.py:2: The workload timed out after 5 s" in said
    assert len(open_plan(next(Path("out").glob("*.jsonl"))).steps) == 1
    assert not left_running()


def test_a_failure_in_a_helper_names_its_callers(tmp_path):
    plan = MadePlan()
    for line in (20, 21):
        plan.write(64, 64, memory="L1", at=[("load.py", 3), line])
    plan.fail("refusal", "Out of Memory", at=[("linear.py", 12), ("mlp.py", 40, "f", "up(x)")])
    path = plan.save(tmp_path / "plan.jsonl")
    made = Planned(path, path, open_plan(path))
    said = "\n".join(map(str, plan_lines(made)))
    assert "< mlp.py:40: up(x)" in said
    assert "load.py:3 < model.py:21" in said
    failure = json.loads(plan_json(made, []))["failure"]
    assert (failure["line"], failure["message"].endswith("Called from mlp.py:40.")) == (12, True)
