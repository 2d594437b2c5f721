"""`history publish` and `sweep --upload`, to bare repositories."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import made
from conftest import PASSWORD
from made import git
from servers import git_server

SMALL = "--repo", "dash board.git", "--testbed", "n150/small"
LATEST = "data/latest/latest_n150_small.json"


@pytest.fixture(autouse=True)
def _remote(cli):
    git("init", "--bare", "-b", "main", "dash board.git")


def sweep(day, tests=10, ending="final", **about):
    about = {"measurement_date": f"2026-03-{day:02}T01:00:00+05:30"} | about
    night = made.night({f"test_{n}": [day] for n in range(tests)}, **about)
    path = Path(f"eltwise_perf_results_202603{day:02}_010000_{ending}.json")
    path.write_text(json.dumps(night))
    return path


def remote(*words):
    return git(*words, cwd="dash board.git")


def stored(path, branch="main"):
    return json.loads(remote("show", f"{branch}:{path}"))


def combo(name="n150_small", branch="main"):
    return stored("data/workflow/index.json", branch)["combos"][name]


def hook(name, script):
    path = Path("dash board.git/hooks", name)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_the_layout_and_a_second_time_changes_nothing(cli, as_json):
    first, second = sweep(1), sweep(2)
    done = as_json("history", "publish", second, first, *SMALL)
    path = f"data/workflow/n150/small/2026-03-02_{second}"
    assert done["commit"] == remote("rev-parse", "main")
    assert [(one["path"] == path, one["latest"]) for one in done["files"]] == [(0, 0), (1, 1)]
    assert stored(LATEST) == stored(path) == json.loads(second.read_text())
    assert (combo()["latest"], combo()["totalAvailable"]) == (LATEST, 2)
    assert combo()["files"][0] == {
        "filename": f"2026-03-02_{second}",
        "path": path,
        "measurement_date": "2026-03-02T01:00:00+05:30",
        "git_commit_id": "a" * 40,
        "total_tests": 10,
        "successful_tests": 10,
        "failed_tests": 0,
        "source": "workflow",
    }
    resaved = Path("$(copy) of it.json")
    resaved.write_text(second.read_text())
    assert "already" in cli("history", "publish", first, resaved, *SMALL).out
    assert done["commit"] == remote("rev-parse", "main")


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"day": 1}, "the latest is newer"),
        ({"tests": 0, "failed": ["test_0"]}, "no result"),
        ({"tests": 2}, "2 results against 10"),
        ({"ending": "partial_3"}, "unfinished"),
        ({"unfinished": ["test_x"]}, "unfinished"),
        ({"missing_shards": [2]}, "lacks a shard"),
        ({"shard": {"index": 1, "count": 2, "plan": "p"}}, "one shard"),
    ],
)
def test_what_never_becomes_the_latest(cli, other, why):
    cli("history", "publish", whole := sweep(5), *SMALL)
    assert why in cli("history", "publish", sweep(**{"day": 9} | other), *SMALL).said
    assert (stored(LATEST), combo()["totalAvailable"]) == (json.loads(whole.read_text()), 2)


def test_the_whole_sweep_replaces_its_part_and_not_the_reverse(cli):
    part, whole = sweep(1, 4, "partial"), sweep(1)
    cli("history", "publish", part, *SMALL)
    assert combo()["latest"] is None
    unmarked = Path("lone shard.json")
    unmarked.write_text(part.read_text())
    for path in (whole, part, unmarked):
        cli("history", "publish", path, *SMALL)
        assert [one["total_tests"] for one in combo()["files"]] == [10]


def test_with_no_testbed_it_takes_the_older_route(cli):
    assert "--testbed" in cli("history", "publish", path := sweep(1), *SMALL[:2]).err
    cli("history", "publish", sweep(2).rename("p100a_large.json"), *SMALL[:2], code=2)
    index = stored("data/index.json")
    assert index["total_measurements"] == 1
    assert index["files"][0]["path"] == f"data/daily/2026-03-01_{path}"
    assert stored("data/latest/latest_results.json") == json.loads(path.read_text())
    assert [one["source"] for one in combo()["files"]] == ["legacy"]


def test_racing_publishers_all_land(cli):
    """The hook holds each first push until all have cloned, so they do race."""
    hook("pre-receive", 'touch "here-$$"; until [ $(ls here-* | wc -l) -ge 3 ]; do sleep .1; done')
    command = sys.executable, "-m", "tenspeed", "history", "publish", *SMALL[:3]
    beds = {1: "n150/small", 2: "n150/small", 3: "p100a/large"}
    racers = [subprocess.Popen([*command, bed, sweep(day)]) for day, bed in beds.items()]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert [one["filename"][:10] for one in combo()["files"]] == ["2026-03-02", "2026-03-01"]
    assert stored(LATEST)["results"][0]["runs"] == [2]
    assert (combo("p100a_large")["totalAvailable"], remote("rev-list", "--count", "main")) == (
        1,
        "3",
    )


def test_a_refused_push_loses_nothing_and_a_branch_gets_through(cli):
    cli("history", "publish", sweep(1), *SMALL)
    hook("update", '[ "$1" != refs/heads/main ] || { echo protected; exit 1; }')
    shown = cli("history", "publish", sweep(2), *SMALL, code=1)
    assert "protected" in shown.said and "--to-branch" in shown.said
    for day in (2, 3):
        cli("history", "publish", sweep(day), *SMALL, "--to-branch", "results/new")
    assert (combo()["totalAvailable"], combo(branch="results/new")["totalAvailable"]) == (1, 3)
    assert remote("merge-base", "main", "results/new") == remote("rev-parse", "main")


def test_a_pull_requests_sweep_stays_out_of_the_indexes(cli):
    cli("history", "publish", sweep(1), sweep(2, git_branch="pull/x"), *SMALL)
    assert combo()["totalAvailable"] == 1
    assert "data/branches/pull%2Fx/workflow/n150/small" in remote("ls-tree", "-r", "main")


def test_the_site_has_all_that_the_repository_holds(cli):
    cli("history", "publish", sweep(1), *SMALL)
    cli("history", "publish", sweep(2), *SMALL, "--site")
    assert "2 runs" in remote("show", "main:tenspeed/index.html")


def test_names_stay_text(cli):
    path = sweep(1)
    for flags in (("--repo=--upload-pack=touch hit",), (*SMALL, "--to-branch", "--force")):
        cli("history", "publish", path, *flags, code=2)
    cli("history", "publish", path, *SMALL[:3], "../.git")
    assert not Path("hit").exists()
    assert all(
        name.startswith("data/") for name in remote("ls-tree", "-r", "--name-only", "main").split()
    )
    Path("other.json").write_text('{"a": {"b": {"c": 1}}}')
    assert "no sweep result" in cli("history", "publish", "other.json", *SMALL, code=2).said


def test_the_token_comes_from_the_environment_and_is_never_printed(cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    with git_server(Path.cwd(), PASSWORD) as address:
        words = "history", "publish", sweep(1), *SMALL[2:], "--repo"
        wrong = cli(*words, f"http://me:wr0ng@{address}/dash%20board.git", code=2)
        assert "wr0ng" not in wrong.said
        monkeypatch.setenv("TENSPEED_GIT_TOKEN", PASSWORD)
        assert PASSWORD not in cli(*words, f"http://{address}/dash%20board.git").said
    assert combo()["totalAvailable"] == 1


def test_the_real_indexes_come_out_as_they_are(cli, data):
    git("clone", "dash board.git", "clone")
    shutil.copytree(data / "history", "clone/data", copy_function=shutil.copyfile)
    for words in (("add", "."), ("commit", "-m", "Results"), ("push", "origin", "HEAD:main")):
        git(*words, cwd="clone")
    before = stored("data/workflow/index.json")["combos"]
    cli("history", "publish", sweep(1), *SMALL[:3], "made/up")
    after = stored("data/workflow/index.json")["combos"]
    # The file of 2026-05-15 was replaced by hand, and its entry was not.
    for combos in (before, after):
        entries = combos["n150_small"]["files"]
        [edited] = (one for one in entries if "20260515_020648" in one["filename"])
        entries.remove(edited)
    assert {name: after[name] for name in before} == before
    assert edited["successful_tests"] == 256


def test_sweep_uploads_and_a_failed_upload_keeps_the_result(rig, cli):
    words = "sweep", rig("test_a.py", "def test_a(): run(700)"), "--repeat", 1, "--shape", "32,32"
    cli(*words, "--branch", "main", "--upload", "dash board.git")
    assert stored(LATEST)["results"][0]["runs"] == [700]
    assert "history publish" in cli(*words, "--upload", "nowhere.git", "-o", "out", code=1).said
    assert [*Path("out").glob("*_final.json")]


def test_a_date_in_the_future_neither_takes_nor_holds_the_latest(cli):
    def publish(path):
        return cli("history", "publish", path, *SMALL).said

    publish(sweep(2))
    future = sweep(9, measurement_date="2126-03-09T01:00:00")
    assert "dated in the future, 2126-03-09" in publish(future)
    assert stored(LATEST)["results"][0]["runs"] == [2]

    git("clone", "dash board.git", "theirs")  # another uploader has no such rule
    shutil.copy(future, f"theirs/{LATEST}")
    git("commit", "-am", "A night with a wrong clock", cwd="theirs")
    git("push", cwd="theirs")
    assert "newer, of 2026-03-02" in publish(sweep(1))
    publish(sweep(3))
    assert stored(LATEST)["results"][0]["runs"] == [3]
