"""`tenspeed bisect --event` on pass or fail, and on which of a sweep's changes it takes."""

import json
import random
from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from made import git, nights
from tenspeed.bisect.failures import failure_search

START = datetime.now(timezone.utc) - timedelta(15.1)
BUILD = "--build", "cp state built && grep -qv broken built"
CHECK = "--measure", "cat built; grep -q fine built"


@pytest.fixture
def event(cli, as_json, monkeypatch):
    """A commit for each state. Ten nights ran the first, and then six the last, with `later`."""
    git("init", "-b", "work", "checkout")
    monkeypatch.chdir("checkout")

    def make(*states, kind="failing", later=lambda day: {"test_exp": None}, hosts=(None, None)):
        for state in states:
            Path("state").write_text(f"{state}\n")
            git("add", "state")
            git("commit", "--allow-empty", "-m", f"Now {state}")
        commits = git("rev-list", "--reverse", "HEAD").split()
        usual = {"test_abs": 2000, "test_exp": 1000, "test_log": 3000}
        about = {"start": START, "git_commit_id": commits[0], "host": hosts[0]}
        nights("../nights", lambda _: usual, 10, **about)
        about |= {"git_commit_id": commits[-1], "host": hosts[1]}
        nights("../nights", lambda day: usual | later(day), 16, first=10, **about)
        cli("history", "import", "../nights", "--testbed", "n150/large")
        events = as_json("history", "changes", "--all")["events"]
        found = next(one for one in events if one["kind"] == kind and one["open"])
        return ("bisect", "--event", found["id"]), commits

    return make


def test_the_first_commit_that_fails_is_named_past_broken_builds(event, cli, as_json):
    words, commits = event(*["fine"] * 3, *["broken"] * 2, "fine", *["wrong PCC"] * 3)
    found = as_json(*words, *BUILD, *CHECK)
    assert (found["first_bad"], found["last_good"]) == (commits[6], commits[5])
    assert "its build exited with 1" in found["skipped"][commits[4]]
    assert ({*found["samples"][commits[0]]}, {*found["samples"][commits[6]]}) == ({0}, {1})
    again = cli(*words, *BUILD, *CHECK)
    assert again.out.startswith(f"{commits[6]} made it fail\n")
    assert "There it exited with 1: wrong PCC." in again.out
    assert "sample 1" not in again.err and "flaky" not in again.said
    assert git("branch", "--show-current") == "work"


def test_skipped_commits_can_hide_it(event, as_json):
    words, commits = event("fine", "unsure", "broken", "wrong")
    measure = f"grep -q unsure built && exit 125; {CHECK[1]}"
    found = as_json(*words, *BUILD, "--measure", measure, code=1)
    assert (found["verdict"], [c["id"] for c in found["suspects"]]) == ("hidden", commits[1:])


def test_ends_that_are_alike_name_no_commit(event, cli):
    words, _ = event("fine", "wrong")
    assert "in 0 of 12 runs at" in cli(*words, "--measure", "true", code=1).said
    assert "it timed out" in cli(*words, "--measure", "sleep 9", "--timeout", 0.01, code=1).said
    assert "exited with 127" in cli(*words, "--measure", "./absent", code=2).said


def test_a_flaky_test_is_called_so(event, cli):
    words, commits = event("fine", "fine", "racy", "racy")
    third = "echo >> ../runs; test $(($(wc -l < ../runs) % 3)) = 0"
    said = cli(*words, "--measure", third, code=1).said
    assert "No commit is named" in said and "The test is flaky" in said
    said = cli(*words, "--measure", f"grep -q fine state || {{ {third}; }}").said
    assert f"{commits[2]} made it fail more often" in said and "The test is flaky" in said


def test_a_card_that_a_hang_leaves_dead_blames_no_commit(event, cli):
    words, _ = event("fine", "fine", "fine", "hangs")
    measure = "grep -q hangs state && touch ../dead; test ! -e ../dead"
    assert "reset the card" in cli(*words, "--measure", measure, code=1).said


def test_an_outage_is_bisected_on_one_of_its_tests(event, rig, cli, monkeypatch):
    monkeypatch.setattr("tenspeed.bisect.failures._END_RUNS", (1, 48))  # a launch takes seconds
    monkeypatch.setattr("tenspeed.bisect.failures._MIN_CONFIDENCE", 0.6)
    tests = """
        def test_abs():
            assert open("state").read() == "fine\\n", "no device"
            run(2000)

        def test_never_passed():
            assert False
    """
    every = dict.fromkeys(["test_abs", "test_exp", "test_log"])
    words, commits = event("fine", "wrong", kind="outage", later=lambda _: every)
    found = json.loads(cli(*words, "--json", "--", "pytest", rig("test_ops.py", tests)).out)
    assert found["first_bad"] == commits[1]
    assert "test_abs" in found["failure"] and "no device" in found["failure"]


@pytest.fixture
def asked(monkeypatch):
    """The request with which a search would begin."""
    requests = []

    def bisect(request, _):
        requests.append(request)
        raise SystemExit

    monkeypatch.setattr("tenspeed.bisect.driver.bisect", bisect)
    return requests


@pytest.mark.parametrize(
    ("kind", "later"),
    [
        ("failing", lambda day: {"test_abs": None if day < 13 else 2000, "test_log": None}),
        ("step", lambda day: {"test_abs": 200, "test_log": 3150}),
        ("step", lambda day: {"test_abs": 9000 if day < 13 else 2000, "test_log": 3900}),
    ],
)
def test_the_built_in_suite_runs_the_test_that_is_still_open(event, cli, asked, kind, later):
    words, commits = event("fine", "wrong", kind=kind, later=later)
    cli(*words)
    [one] = asked
    assert (one.test, one.shape, [one.good, one.bad]) == ("test_log", "1,1,1024,1024", commits)
    assert (one.command, one.pass_or_fail) == (None, kind == "failing")


def test_a_move_to_another_host_needs_its_range_given(event, cli, asked):
    moved = {"kind": "step", "later": lambda _: {"test_exp": 1300}, "hosts": ("alder", "birch")}
    words, (good, bad) = event("fine", "fine", **moved)
    assert "from host alder to birch" in cli(*words, "--good", good, code=2).said
    cli(*words, "--good", good, "--bad", bad)
    assert asked[0].test == "test_exp"


def searches(rates, count):
    """How seeded searches end, for these rates of failure before and from some commit."""
    endings = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        last = rng.randint(1, 100)
        step = rng.randint(1, last)
        found = failure_search(last, lambda n: float(rng.random() < rates[n >= step]))  # noqa: B023
        endings["none" if found.verdict != "found" else found.after == step] += 1
    return endings


@pytest.mark.parametrize(("rates", "right"), [((0, 1), 200), ((0, 0.5), 180), ((0.1, 1), 190)])
def test_the_search_finds_where_failures_begin(rates, right):
    endings = searches(rates, 200)
    assert endings[True] >= right and endings[False] <= 2


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.9])
def test_the_search_blames_no_commit_for_a_test_that_was_always_flaky(rate):
    assert searches((rate, rate), 200)["none"] >= 199
