"""Thirty made-up nights of two models on runners that keep nothing, from traces to the commit."""

import json
import random
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import made
from made import NEW_YEAR, git, op, tensor
from made_model import inserted, model, slowed, trace
from tenspeed.measure.profile import Profile, profile

COMMITS_A_NIGHT = 6
INSERTED, SLOWED = 9 * COMMITS_A_NIGHT - 2, 20 * COMMITS_A_NIGHT - 3
# Another op of the slow one's name, which comes and goes between two nights.
VISITS = range(SLOWED - 2, SLOWED + 1)
KERNEL = "DEVICE KERNEL DURATION [ns]"
UNARY = 6  # its place in a layer

WORKLOAD = """
    for one in json.loads(pathlib.Path("wren.json").read_text()):
        ns = one.pop("times")["0"]
        card.run([one | {"DEVICE ID": 0, card.KERNEL: ns, card.GAP: 1000}])
"""


def wren(commit):
    def layer(ops, _):
        ops = slowed(ops, UNARY, 0.55 if commit >= SLOWED else 0.5)
        visitor = op("UnaryDeviceOperation", 900, inputs=[tensor(32, 1024)])
        return inserted(ops, 1, visitor) if commit in VISITS else ops

    return model(edit=layer)


def lark(commit):
    extra = op("TransposeDeviceOperation", 30_000)
    return model(512, 3, lambda ops, _: inserted(ops, 3, extra) if commit >= INSERTED else ops)


def run_night(cli, monkeypatch, day, commit, db, seed=0, noise=0.004):
    """What the nightly job does, with its clock at noon of that day."""
    time = NEW_YEAR + timedelta(day)
    for ops in (wren, lark):
        name = ops.__name__
        path = trace(f"{name}.csv", ops(day * COMMITS_A_NIGHT), (seed, name, day), noise)
        flags = "--workload", name, "--commit", commit, "--time", time.isoformat()
        cli("history", "import", path, *flags, "--db", db)

    class Clock(datetime):
        now = staticmethod(lambda _: time + timedelta(hours=12))

    for module in ("cli.alert", "history.read"):
        monkeypatch.setattr(f"tenspeed.{module}.datetime", Clock)
    cli("history", "alert", "--db", db)


def commit_all(last):
    git("init", "-b", "work")
    for n in range(last + 1):
        if n in (0, SLOWED, VISITS.start, VISITS.stop):
            Path("wren.json").write_text(json.dumps(wren(n)))
            git("add", "wren.json")
        git("commit", "--allow-empty", "-m", f"Change {n}")
    return git("rev-list", "--reverse", "HEAD").split()


def launch_once_a_commit(monkeypatch):
    """A launch takes seconds, so a commit's further samples are its first trace with new noise."""
    first, rng = {}, random.Random(0)

    def launch(profiler, command, folder, timeout_s):
        if folder not in first:
            first[folder] = made.read(*profile(profiler, command, folder).traces)
        rows = [
            row | {KERNEL: round(int(row[KERNEL]) * rng.gauss(1, 0.004))} for row in first[folder]
        ]
        (own := folder / f"{rng.getrandbits(32)}").mkdir()
        return Profile([made.write(own / "ops_perf_results_again.csv", rows)], [], None)

    monkeypatch.setattr("tenspeed.bisect.workload.profile", launch)


def test_two_changes_are_two_events_told_once_and_the_slowdown_is_bisected(
    rig, cli, as_json, git_db, server, monkeypatch, tmp_path
):
    def enter(name):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache of {name}"))

    enter("checkout")
    commits, told = commit_all(29 * COMMITS_A_NIGHT), []
    nightly = commits[::COMMITS_A_NIGHT]
    for day, commit in enumerate(nightly):
        enter(f"night {day}")
        run_night(cli, monkeypatch, day, commit, git_db)
        told += [day] * (len(server.texts) - len(told))

    enter("checkout")
    events = as_json("history", "changes", "--all", "--db", git_db)["events"]
    added, slower = sorted(events, key=lambda event: event["time"])
    for event, workload, day, test, edit in [
        (added, "lark", 9, "TransposeDeviceOperation#1", "added"),
        (slower, "wren", 20, "UnaryDeviceOperation#1", None),
    ]:
        assert (event["workload"], event["commit"]) == (workload, nightly[day])
        assert [(c["test"], c["op"]["edit"]) for c in event["changes"] if c["op"]] == [(test, edit)]
    assert told == [9, 22]  # an edit is known at once, and a step on its third night
    assert added["id"] in server.texts[0]

    [command] = (line for line in server.texts[1].splitlines() if "tenspeed bisect" in line)
    words = *shlex.split(command.strip("`"))[1:], "--db", git_db
    assert "-- pytest ARGS" in cli(*words, code=2).said
    launch_once_a_commit(monkeypatch)
    found = json.loads(cli(*words, "--json", "--", rig("wren.py", WORKLOAD)).out)
    assert (found["first_bad"], found["percent"]) == (commits[SLOWED], pytest.approx(10, abs=1))
    assert "UnaryDeviceOperation#1" in found["sampled"]
    total_ns = sum(one["times"][0] for one in wren(0))
    assert 4 * found["samples"][found["good"]][0] / total_ns == pytest.approx(0.003, rel=0.05)
