"""`tenspeed gate`, in real repositories that are cloned as actions/checkout clones them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import PRELUDE, wait_for
from made import git
from servers import JOB_TOKEN
from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.pull_request.base import find_base
from tenspeed.pull_request.sides import measure_sides

BRANCH = "topic-$(touch${IFS}evaluated)"
MODEL = """
import ttnn
device = ttnn.open_device(device_id=0)
x = ttnn.allocate_tensor_on_device([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
x = ttnn.relu(x)
"""


class Origin:
    """The branch parts from main at `fork`. GitHub's merge is into `tip`, which is later."""

    def __init__(self, hub, monkeypatch, base, branch, length=1):
        self.path, self.monkeypatch = Path("origin").absolute(), monkeypatch
        git("init", "-b", "main", self.path)
        self.commit({})
        self.fork = self.commit(base)
        git("checkout", "-b", BRANCH, cwd=self.path)
        *_, self.head = (self.commit(branch) for _ in range(length))
        git("checkout", "main", cwd=self.path)
        self.tip = self.commit({"others": "work"})
        git("checkout", "--detach", cwd=self.path)
        git("merge", "--no-ff", "-m", "Merge", self.head, cwd=self.path)
        git("update-ref", "refs/pull/7/merge", "HEAD", cwd=self.path)
        pull = {"number": 7, "head": {"sha": self.head}, "base": {"sha": self.fork}}
        hub.event.write_text(json.dumps({"pull_request": pull}))

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).write_text(text)
        git("add", ".", cwd=self.path)
        git("commit", "--allow-empty", "-m", "Made up", cwd=self.path)
        return git("rev-parse", "HEAD", cwd=self.path)

    def check_out(self, ref="refs/pull/7/merge", depth="--depth=1"):
        git("init", "clone")
        self.monkeypatch.chdir("clone")
        git("remote", "add", "origin", self.path.as_uri())
        git("fetch", "--no-tags", "--refmap=", depth, "origin", ref)
        git("checkout", "-B", "mine", "FETCH_HEAD")
        return self


@pytest.fixture
def origin(cli, hub, monkeypatch):
    return lambda base={}, branch={}, **more: Origin(hub, monkeypatch, base, branch, **more)


def state():
    return git("status", "--branch", "--short", "-uno"), git("for-each-ref"), git("ls-files", "-s")


def outputs(hub):
    return dict(line.split("=", 1) for line in hub.output.read_text().splitlines())


def test_githubs_merge_is_compared_with_what_it_merged_into(origin):
    made = origin().check_out()
    assert find_base(None) == made.tip


@pytest.mark.parametrize("depth", ["--depth=1", "--quiet"])
@pytest.mark.parametrize("named", [None, "main", "origin/main"])
def test_a_branch_is_compared_with_where_it_parted(origin, named, depth):
    made = origin(length=3).check_out(BRANCH, depth)
    before = state()
    assert (find_base(named), state()) == (made.fork, before)
    assert depth == "--depth=1" or git("rev-parse", "--is-shallow-repository") == "false"


def test_a_long_branch_is_fetched_until_it_meets_the_base(origin):
    made = origin(length=55).check_out(BRANCH)
    assert find_base("main") == made.fork


def test_a_merge_queue_names_its_base(origin, hub):
    made = origin().check_out()
    hub.event.write_text(json.dumps({"merge_group": {"base_sha": made.tip}}))
    assert find_base(None) == made.tip


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("--base HEAD plan pytest", "nothing to compare"),
        ("--base mian plan pytest", "mian: it was found neither here nor at origin"),
        (f"--base {'1' * 40} plan pytest", "The base cannot be fetched"),
        ("--fail-slower 2 plan pytest", "A plan has no times"),
        ("--fail-slower nan profile pytest", "a percentage from 0"),
        ("plan -o x pytest", "Give -o before `plan`"),
        ("plan --base main pytest", "Give --base before `plan`"),
        ("plan --arhc t3k pytest", "No such option"),
        ("plan --arch t4k pytest", "No mock board is called 't4k'"),
        ("profile --benchmark x pytest", "Drop --benchmark"),
        ("pytest", "Give `plan` or `profile`"),
    ],
)
def test_wrong_usage_builds_nothing(origin, cli, words, why):
    origin().check_out()
    assert why in cli("gate", "--build", "touch built", *words.split(), code=2).said
    assert not Path("built").exists()


def test_uncommitted_work_is_refused_and_kept(origin, cli, hub):
    origin({"a": "1"}, {"a": "2"}).check_out()
    Path("a").write_text("mine")
    assert "uncommitted changes" in cli("gate", "plan", "pytest", code=2).said
    assert (Path("a").read_text(), outputs(hub)) == ("mine", {"passed": "false"})


def test_each_side_is_built_and_the_branchs_build_stays(origin, monkeypatch):
    origin({"op.cpp": "old"}, {"op.cpp": "new"}).check_out()
    monkeypatch.setenv("TENSPEED_GITHUB_TOKEN", JOB_TOKEN)
    before, seen = state(), []

    def measure(_):
        seen.append(Path("lib").read_text())

    build = 'cp op.cpp lib; printf %s "$TENSPEED_GITHUB_TOKEN" >> lib'
    assert not measure_sides(None, build, measure, Path("out")).warnings
    assert (seen, Path("lib").read_text(), state()) == (["old", "new"], "new", before)
    [warning] = measure_sides(None, None, measure, Path("out")).warnings
    assert "changes op.cpp, but both sides ran with one build" in warning


def test_a_submodule_moves_with_each_side(origin, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    made = origin()
    git("checkout", "main", cwd=made.path)
    git("submodule", "add", made.path.as_uri(), "metal", cwd=made.path)
    for commit in (made.fork, made.tip):
        git("checkout", commit, cwd=made.path / "metal")
        made.commit({})
    made.check_out("main", "--depth=2")
    git("submodule", "update", "--init", "--depth=1")
    seen = []

    def measure(_):
        seen.append(git("rev-parse", "HEAD", cwd="metal"))

    [warning] = measure_sides("HEAD^", None, measure, Path("out")).warnings
    assert (seen, "changes metal, but" in warning) == ([made.fork, made.tip], True)


def test_a_side_that_does_not_build_is_not_measured(origin):
    origin({"a": "old"}, {"a": "new"}).check_out()
    seen = []
    sides = measure_sides(None, "grep new a | cat; true", seen.append, Path("out"))
    assert "The build exited with 1" in sides.base.failure
    assert seen == [sides.branch.folder]


def test_a_full_disk_is_an_error_and_no_sides_failure(origin):
    origin({"a": "old"}, {"a": "new"}).check_out()
    before = state()
    with pytest.raises(TenspeedError, match="No space left"):
        measure_sides(None, None, lambda _: files.write("/dev/full", b"plan"), Path("out"))
    assert state() == before


def test_a_cancelled_gate_puts_the_checkout_back(origin):
    origin({"a": "old"}, {"a": "new"}).check_out()
    before, words = state(), ["gate", "--build", "touch begun; sleep 600", "plan", "pytest"]
    running = subprocess.Popen([sys.executable, "-m", "tenspeed", *words])
    wait_for(Path("begun").exists)
    assert Path("a").read_text() == "old"
    os.kill(running.pid, signal.SIGINT)
    assert (running.wait(), state()) == (130, before)


def test_outside_a_pull_request_it_asks_for_the_base(origin, hub):
    origin().check_out()
    hub.event.write_text('{"ref": "refs/heads/main"}')
    with pytest.raises(TenspeedError, match="as --base main"):
        find_base(None)


def test_a_workload_that_the_base_lacks_is_no_pass(origin, rig, cli, hub):
    origin({}, {"demo.py": MODEL}).check_out()
    title = "Not compared: the workload runs on the branch, but not on the base"
    assert title in cli("gate", "plan", "--", "demo.py", code=1).said
    [comment] = hub.comments
    assert title in comment["body"]
    assert "demo.py: it is neither pytest nor a Python script that exists" in comment["body"]
    assert (outputs(hub)["passed"], outputs(hub)["verdict"]) == ("false", "unknown")


def test_a_branch_that_ttnn_refuses_fails_with_its_line(origin, rig, cli, hub):
    origin({"demo.py": MODEL}, {"demo.py": f"{MODEL}ttnn.reshape(x, [3, 5])\n"}).check_out()
    cli("gate", "plan", "--", "demo.py", code=1)
    assert "runs on the base, but not on the branch" in hub.comments[0]["body"]
    assert "demo.py:6: " in hub.comments[0]["body"]


def test_a_slower_profile_fails(origin, rig, cli, hub):
    base, branch = ({"demo.py": f"{PRELUDE}run(40_000, {ns})"} for ns in (60_000, 90_000))
    origin(base, branch).check_out(BRANCH)
    shown = cli("gate", "--fail-slower", "5", "profile", "--", "demo.py", code=1)
    assert "+30.0%" in shown.out
    assert "+30.0%" in hub.comments[0]["body"]
    assert (outputs(hub)["passed"], outputs(hub)["verdict"]) == ("false", "slower")
    assert len([*Path(outputs(hub)["folder"]).glob("b*/*/ops_perf_results_*.csv")]) == 2
    assert not [*Path("..").rglob("evaluated")]


def test_a_gate_records_nothing(cli):
    assert "Drop --db" in cli("gate", "profile", "--db", "a.db", "model.py", code=2).said
