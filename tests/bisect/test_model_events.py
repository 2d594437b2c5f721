"""`tenspeed bisect --event`, on the events of made-up models."""

import json
import os
import pty
import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from itertools import count
from pathlib import Path

import pytest

from made import git, matmul, op
from made_model import inserted, model, slowed, trace
from tenspeed.bisect.search import exact_search
from tenspeed.history.formats.base import Given
from tenspeed.history.recording import Recorder
from tenspeed.history.workloads.record import run_of
from tenspeed.measure.profile import Profile
from tenspeed.trace.load import load

START = datetime.now(timezone.utc) - timedelta(11.1)
EXTRA = op("TransposeDeviceOperation", 30_000)
ON_RIG = """
    pathlib.Path("../arguments").write_text(json.dumps(sys.argv[1:]))
    for one in json.loads(pathlib.Path("ops.json").read_text()):
        card.run([one | {"DEVICE ID": 0, card.KERNEL: one["times"]["0"], card.GAP: 1000}])
"""


def save(name, text):
    Path(name).write_text(text)
    git("add", name)
    git("commit", "--allow-empty", "-m", "A change")
    return git("rev-parse", "HEAD")


@pytest.fixture
def checkout(cli, monkeypatch):
    git("init", "-b", "work", "checkout")
    monkeypatch.chdir("checkout")
    Path("model.py").touch()


@pytest.fixture
def event(checkout, as_json):
    """A commit for each edit of a layer; six nights ran the first, and six the last."""

    def make(*edits, commands=("model.py", "model.py")):
        models = [model(edit=lambda ops, _, edit=edit: edit(ops)) for edit in edits]
        commits = [save("ops.json", json.dumps(ops)) for ops in models]
        recorder = Recorder("tenspeed.db", None, None)
        for day in range(12):
            end = -(day >= 6)
            given = Given("n150", "main", commits[end], time=START + timedelta(day))
            night = load(trace("../night.csv", models[end], day))
            assert not recorder.add([run_of([night], "toy", given, print, commands[end])])
        [found] = as_json("history", "changes", "--all")["events"]
        return ("bisect", "--event", found["id"]), commits

    return make


@pytest.fixture
def launches(monkeypatch):
    """Writes the commit's ops as a trace, without the seconds that the rig takes for each."""
    made_so_far, numbers = [], count()

    def profile(profiler, command, folder, timeout_s):
        ops = json.loads(Path("ops.json").read_text())
        ops = [one | {"times": {0: one["times"]["0"]}} for one in ops]
        made_so_far.append(command.argv)
        (own := folder / str(n := next(numbers))).mkdir()
        return Profile([trace(own / f"ops_perf_results_{n}.csv", ops, n)], [], None)

    monkeypatch.setattr("tenspeed.bisect.workload.profile", profile)
    return made_so_far


def test_each_op_has_its_own_commit_and_its_own_samples(event, launches, as_json, cli):
    def twin(ops):  # of the slow matmul, and right before it
        return inserted(ops, 4, matmul(32, 1024, 4096, 30_000))

    def small(ops):
        return slowed(ops, 6, 1.6)

    def both(ops):
        return slowed(small(ops), 5, 1.1)

    words, commits = event(list, twin, small, lambda ops: twin(small(ops)), both, both)
    found = as_json(*words)
    assert (found["first_bad"], found["percent"]) == (commits[4], pytest.approx(10, abs=1))
    assert found["sampled"].startswith("the time of a call of MatmulDeviceOperation#3")
    assert found["diff"]
    found = as_json(*words, "--test", "Unary*")
    assert (found["first_bad"], found["percent"]) == (commits[2], pytest.approx(60, abs=2))
    before = len(launches)
    assert "Sampled: the time of a call of Matmul" in cli(*words).out
    assert len(launches) == before
    assert "UnaryDeviceOperation#1" in cli(*words, "--test", "exp", code=2).said
    by_hand = "grep -c 132000 ops.json | sed 's/^/1/'"
    assert as_json(*words, "--measure", by_hand)["first_bad"] == commits[4]


def test_the_total_can_be_sampled_instead(event, launches, as_json):
    def add(ops):
        return inserted(ops, 3, EXTRA)

    words, commits = event(list, list, add, add)
    found = as_json(*words, "--test", "total")
    assert (found["first_bad"], found["percent"]) == (commits[2], pytest.approx(6, abs=0.5))


@pytest.mark.parametrize("way", [1, -1])
def test_an_op_that_came_or_went_needs_one_run_a_commit(event, launches, as_json, way):
    def twin(ops):
        return inserted(ops, 4, matmul(32, 1024, 4096, 49_000))

    def other(ops):
        return inserted(ops, 4, matmul(32, 1024, 512, 49_000))

    words, commits = event(*[list, other, other, other, twin, twin, twin][::way])
    found = as_json(*words)
    assert found["first_bad"] == commits[4 if way == 1 else 3]
    assert [*found["samples"].values()][::way][-1] == [4]
    assert (len(launches), found["percent"]) == (len(found["samples"]), None)


def test_a_reconfigured_op_is_followed_by_the_setting_that_lasted(event, launches, cli):
    def blocks(width, **cells):
        new = matmul(32, 1024, 3072, 75_000, attributes={"in0_block_w": width}, **cells)
        return lambda ops: [ops[0], new, *ops[2:]]

    words, commits = event(list, blocks(2), blocks(1, CORE_COUNT=32), blocks(1), blocks(1))
    shown = cli(*words)
    assert shown.out.startswith(f"{commits[2]} changed it from 0 to 4")
    assert "in0_block_w 4 -> 1" in shown.said


def test_a_recorded_command_is_shown_and_meets_no_shell(rig, event, cli):
    rig("model.py", ON_RIG)
    commands = "model.py", "model.py '$(touch ../ran)' ; touch ../ran"
    words, commits = event(list, lambda ops: inserted(ops, 3, EXTRA), commands=commands)
    shown = cli(*words, "--json")
    assert json.loads(shown.out)["first_bad"] == commits[1]
    assert shown.err.index("model.py '$(touch ../ran)' ';' touch") < shown.err.index("to search")
    assert "had another command" in shown.said
    given = json.loads(Path("../arguments").read_text())
    assert (given, Path("../ran").exists()) == (["$(touch ../ran)", ";", "touch", "../ran"], False)


def test_on_a_terminal_it_asks_first(event):
    words, _ = event(list, lambda ops: inserted(ops, 3, EXTRA))
    keys, terminal = pty.openpty()
    os.write(keys, b"\n")
    argv = [sys.executable, "-m", "tenspeed", *words, "--build", "touch ../built"]
    done = subprocess.run(argv, stdin=terminal, capture_output=True, text=True)
    os.close(keys), os.close(terminal)
    assert "  model.py\nRun it at each commit? [y/N]" in done.stderr
    assert (done.returncode, Path("../built").exists()) == (1, False)


@pytest.mark.parametrize("command", ["touch ran", "python -c 1", "gone.py", "pytest 'a", None])
def test_other_recorded_text_is_not_run(event, launches, cli, command):
    words, _ = event(list, lambda ops: inserted(ops, 3, EXTRA), commands=[command] * 2)
    assert "Give the workload as" in cli(*words, code=2).said
    assert "The store gives" not in cli(*words, "--", "pytest", "mine.py").said
    assert launches == [["pytest", "mine.py"]] * 2


def test_a_gates_event_says_what_to_give(checkout, launches, cli, as_json):
    models = [slowed(model(), -2, factor) for factor in (1, 1, 1.5, 1.5)]
    commits = [save("ops.json", json.dumps(ops)) for ops in models]
    for day in range(12):
        ns = (450_000 if day >= 6 else 300_000) + day % 3
        Path("m.json").write_text(json.dumps({"tail": {"Matmul_0": {"kernel_duration": ns}}}))
        flags = *made_flags(day, commits[-(day >= 6)]), "--workload", "toy"
        cli("history", "import", "m.json", *flags)
    words = "bisect", "--event", as_json("history", "changes")["events"][0]["id"]
    assert "--measure with a command that prints the time of" in cli(*words, code=2).said
    found = json.loads(cli(*words, "--json", "--", "model.py").out)
    assert (found["first_bad"], found["percent"]) == (commits[2], pytest.approx(7.5, abs=0.5))


def test_an_event_of_per_op_csvs_samples_the_total(checkout, launches, cli, as_json):
    models = [slowed(model(), -2, factor) for factor in (1, 1, 1.5, 1.5)]
    commits = [save("ops.json", json.dumps(ops)) for ops in models]
    for day in range(12):
        us = (450 if day >= 6 else 300) + day % 3
        Path("m.csv").write_text(f"ID,OP Code,Device Time\n2,Add,50\n3,Matmul,{us}")
        cli("history", "import", "m.csv", *made_flags(day, commits[-(day >= 6)]))
    words = "bisect", "--event", as_json("history", "changes")["events"][0]["id"]
    found = json.loads(cli(*words, "--json", "--", "model.py").out)
    assert (found["first_bad"], found["percent"]) == (commits[2], pytest.approx(7.5, abs=0.5))


def made_flags(day, commit):
    return "--commit", commit, "--time", f"{START + timedelta(day):%FT%T}", "--testbed", "ci"


def test_a_plans_event_is_bisected_by_plans(rig, checkout, cli, as_json):
    script = """import ttnn
device = ttnn.open_device(device_id=0)
shape = ttnn.Shape([32, 64])
x = ttnn.allocate_tensor_on_device(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
ttnn.exp(x)
"""
    commits = [save("model.py", script + more) for more in ("", *["ttnn.clone(x)\n"] * 2)]
    for day, commit in ((10, commits[0]), (11, commits[2])):
        git("checkout", commit)
        cli("plan", "-o", f"../{day}", "model.py")
        cli("history", "import", f"../{day}", *made_flags(day, commit), "--workload", "toy")
    words = "bisect", "--event", as_json("history", "changes")["events"][0]["id"]
    assert "Give --arch" in cli(*words, "--", "model.py", code=2).said
    shown = cli(*words, "--arch", "n150", "--", "model.py")
    assert shown.out.startswith(f"{commits[1]} changed it from 0 to 1")
    assert "in plans on a mock n150" in shown.said


@pytest.mark.parametrize("seed", range(12))
def test_the_exact_search_brackets_the_step_whatever_is_skipped(seed):
    rng = random.Random(seed)
    last, levels, asked = rng.randint(1, 60), rng.sample([0, 4], 2), []
    step, broken = rng.randint(1, last), {n for n in range(1, last) if rng.random() < 0.3}

    def measure(commit):
        asked.append(commit)
        return None if commit in broken else levels[commit >= step]

    found = exact_search(last, measure)
    assert found.before < step <= found.after
    assert broken >= {*range(found.before + 1, found.after)}
    assert (found.verdict == "found") == broken.isdisjoint([step - 1, step])
    assert len(asked) == len({*asked})
