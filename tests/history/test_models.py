"""A model's traces and plans in the history."""

import json
import random
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import made
from made import commit, matmul, op, tensor
from made_model import block, flags, inserted, model, slowed, trace
from made_plan import MadePlan
from tenspeed import load
from tenspeed.formats.outline import OutlineOp
from tenspeed.history.read import read_trends
from tenspeed.history.recording import Recorder
from tenspeed.history.workloads.follow import SeriesFollower
from tenspeed.history.workloads.lineup import Lineup

MATMUL = "MatmulDeviceOperation"


def until_today(days):
    return datetime.now(timezone.utc) - timedelta(days - 0.9)


@pytest.fixture
def nights(cli, as_json):
    """Imports `ops(day)` for each night up to today, and gives the events, oldest first."""

    def run(ops, days=12, workload="toy", order=list):
        start = until_today(days)
        for day in order(range(days)):
            path = trace("night.csv", ops(day), (workload, day))
            cli("history", "import", path, *flags(day, workload, start))
        return sorted(as_json("history", "changes")["events"], key=lambda event: event["time"])

    return run


def from_night(first, edit):
    return lambda day: model(edit=edit) if day >= first else model()


def op_changes(event):
    return [(c["test"], c["op"]["edit"], c["op"]["calls"]) for c in event["changes"] if c["op"]]


def test_a_trace_gives_its_total_layers_categories_and_ops(cli):
    cli("history", "import", made.write("a.csv", made.eager(*model())), *flags(0, "toy"))
    cli("history", "export", "-o", "all.csv")
    values = {}
    for row in made.read("all.csv"):
        values.setdefault(row["test"].partition(" [")[0], []).append(float(row["value"]))
    assert values["total"] == [357_000 + 4 * 412_000]
    assert (values["decoder-first"], values["decoder-mid"]) == ([412_000], [3 * 412_000])
    assert sum(ns[0] for test, ns in values.items() if "category" in test) == values["total"][0]
    assert values[f"{MATMUL} 32x1024 1024x4096"] == [80_000, 120_000] * 4


def test_an_inserted_twin_is_added_and_no_other_op_moves(nights, as_json):
    twin = matmul(32, 1024, 4096, 49_000)
    [event] = nights(from_night(6, lambda ops, _: inserted(ops, 4, twin)), order=reversed)
    assert (event["commit"], event["workload"], event["open"]) == (commit(6), "toy", True)
    assert op_changes(event) == [(f"{MATMUL}#6", "added", 4)]
    assert event["changes"][1]["delta_ns"] == pytest.approx(4 * 49_000, rel=0.01)
    assert event["title"].startswith("toy: kernel time 9.")
    changes = {one["test"]: one for one in as_json("history", "changes")["changes"]}
    assert changes["total"]["percent"] == pytest.approx(9.8, abs=0.3)
    assert changes["total"]["workload"] == "toy"
    assert not any(MATMUL in test for test in changes)


def test_a_twin_keeps_its_series_when_one_op_comes_before_it_and_its_twin_goes(nights):
    new = matmul(32, 1024, 512, 20_000)
    [event] = nights(from_night(6, lambda ops, _: [*ops[:4], new, ops[4], *ops[6:]]))
    assert op_changes(event) == [(f"{MATMUL}#3", "removed", 4), (f"{MATMUL}#6", "added", 4)]


def test_a_trace_with_one_more_pass_is_doubted(nights):
    [event] = nights(lambda day: block(1024) * (3 + day // 4), days=6)
    assert "from 24 ops to 32, so check that each is one pass" in event["title"]


def test_the_total_is_told_with_an_edit_from_the_second_night_on(nights):
    extra = op("TransposeDeviceOperation", 30_000)
    [event] = nights(from_night(1, lambda ops, _: inserted(ops, 3, extra)), days=2)
    assert event["kind"] == "step"
    assert event["changes"][0]["percent"] == pytest.approx(6, abs=0.5)


def test_an_op_inserted_in_one_layer_moves_no_other_layers_sum(nights):
    extra = op("TransposeDeviceOperation", 30_000)
    [event] = nights(from_night(6, lambda ops, n: inserted(ops, 3, extra) if n == 2 else ops))
    assert op_changes(event) == [("TransposeDeviceOperation#1", "added", 1)]
    assert all(one["percent"] > 0 for one in event["changes"] if not one["op"])


def test_ops_are_told_in_the_order_of_time_lost(nights, cli):
    [event] = nights(from_night(6, lambda ops, _: slowed(slowed(ops, 6, 1.6), 5, 1.1)))
    total, first, second = event["changes"][:3]
    assert (total["test"], first["test"]) == ("total", f"{MATMUL}#3")
    assert (first["percent"], second["percent"]) == pytest.approx((10, 60), abs=1)
    assert first["delta_ns"] == pytest.approx(48_000, rel=0.1)
    assert "4 calls on 32x1024 1024x4096" in cli("history", "changes").said


def test_an_op_too_small_to_move_the_total_is_an_event(nights):
    [event] = nights(from_night(6, lambda ops, _: slowed(ops, 6, 1.1)))
    assert op_changes(event) == [("UnaryDeviceOperation#1", None, 4)]
    assert event["open"]
    assert "steady at 2.01 ms" in event["title"]


def test_an_op_that_is_slower_in_one_layer_is_named_with_it(nights):
    def ops(day):
        slow = lambda ops, n: slowed(ops, 2, 1.1) if n == 8 and day >= 7 else ops  # noqa: E731
        return model(layers=12, edit=slow)

    [event] = nights(ops)
    assert op_changes(event) == [("SDPAOperation#1 in layer 9", None, 1)]
    assert event["changes"][-1]["percent"] == pytest.approx(10, abs=1)


def test_a_reconfigured_op_keeps_its_series_and_tells_its_settings(nights, cli):
    narrow = matmul(32, 1024, 3072, 75_000, attributes={"in0_block_w": 1})
    [event] = nights(from_night(6, lambda ops, _: [ops[0], narrow, *ops[2:]]))
    assert op_changes(event) == [(f"{MATMUL}#1", "changed", 4)]
    assert event["changes"][1]["op"]["differences"] == ["in0_block_w 4 -> 1"]
    assert "12 runs" in cli("history", "show", "Matmul#1").said


def test_a_fusion_that_saves_time_is_not_open_and_not_sent(nights, as_json):
    fused = op("FusedGluDeviceOperation", 150_000)
    [event] = nights(from_night(6, lambda ops, _: [*ops[:4], fused, ops[7]]))
    assert sorted(edit for _, edit, _ in op_changes(event)) == ["added", *["removed"] * 3]
    assert not event["open"]
    assert not as_json("history", "alert", "--dry-run")["messages"]


def test_an_op_that_is_taken_out_again_fixes_its_event(nights):
    extra = op("TransposeDeviceOperation", 30_000)

    def ops(day):
        return model(edit=lambda ops, _: inserted(ops, 3, extra)) if 4 <= day < 8 else model()

    came, went = nights(ops)
    assert (came["fixed"], came["open"], went["open"]) == (True, False, False)
    assert op_changes(went) == [("TransposeDeviceOperation#1", "removed", 4)]


@pytest.mark.parametrize(("night", "lost", "why"), [(5, 5, "rows"), (5, 1, "ops"), (11, 1, "ops")])
def test_a_trace_that_is_cut_short_is_left_out(nights, as_json, night, lost, why):
    assert not nights(lambda day: model()[:-lost] if day == night else model())
    [warning] = as_json("history", "changes")["warnings"]
    assert f"lacks {why}" in warning


def test_blank_times_and_changing_seeds_are_no_events(nights, as_json):
    def ops(day):
        found = model()
        found[2] |= {"ATTRIBUTES": f"{{'seed': '{day}'; 'offset': '{day}'; 'mode': 'a'}}"}
        return slowed(found, 6, 0) if 5 <= day < 9 else found

    assert not nights(ops)
    [total] = as_json("history", "show", "toy")["series"]
    assert [run["value"] is None for run in total["runs"]] == [5 <= day < 9 for day in range(12)]
    assert "4 runs (n150 toy: from the total only" in as_json("history", "changes")["warnings"][0]


def test_blank_times_on_the_night_of_an_edit_are_no_speedup(nights, cli):
    edited = inserted(model(), 0, op("TilizeDeviceOperation", 1000))
    [event] = nights(lambda day: slowed(slowed(edited, 34, 0), 35, 0) if day > 5 else model(), 7)
    assert op_changes(event) == [("TilizeDeviceOperation#1", "added", 1)]
    assert "faster" not in event["title"]
    cli("history", "export", "-o", "all.csv")
    *_, last = (row for row in made.read("all.csv") if row["test"] == "total")
    assert (last["value"], last["failure"]) == ("", "ops have no time")


def test_a_slowdown_on_a_night_with_no_total_is_one_event_at_that_commit(nights):
    slower = from_night(6, lambda ops, _: slowed(ops, 5, 1.2))
    [event] = nights(lambda day: slowed(slower(day), 33, day != 6))
    assert (event["commit"], event["changes"][0]["test"]) == (commit(6), "total")


def test_an_op_that_is_back_after_a_night_is_told_again(nights):
    edited = inserted(model(), 3, op("TransposeDeviceOperation", 30_000))
    came, _, back = nights(lambda day: edited if day == 3 or day > 4 else model(), 7)
    assert (came["fixed"], back["open"], back["commit"]) == (True, True, commit(5))


def test_a_few_blank_times_each_night_hide_no_slowdown_of_the_total(nights):
    def ops(day):
        found = model(layers=12, edit=lambda ops, _: slowed(ops, 5, 1.5 if day >= 6 else 1))
        for layer in range(day):
            found = slowed(found, 1 + 8 * layer, 0)
        return found

    [event] = nights(ops)
    total = event["changes"][0]
    assert (total["test"], total["percent"]) == ("total", pytest.approx(13.6, abs=0.3))


def test_a_slow_chip_that_goes_untimed_is_no_speedup(cli, as_json):
    start = until_today(8)
    for day in range(8):
        ops = [one | {"times": {0: one["times"][0], 1: one["times"][0] // 2}} for one in model()]
        rows = made.eager(*ops)
        for row in rows[-4:] * (day >= 4):
            row[made.KERNEL] = "" if int(row["DEVICE ID"]) == 0 else row[made.KERNEL]
        said = cli("history", "import", made.write("a.csv", rows), *flags(day, "toy", start)).said
    assert "2 of its 35 ops have no time" in said
    assert not as_json("history", "changes", "--all")["events"]


@pytest.mark.parametrize("cut", [[0], [3, 4, 5, 6]])
def test_a_whole_run_after_runs_that_were_cut_short_is_no_slowdown(nights, as_json, cut):
    ops = [matmul(32, 32 * n, 64, 1000 * n) for n in range(1, 21)]
    assert not nights(lambda day: ops[:12] if day in cut else ops, 9)
    assert f"Left out {len(cut)} run" in as_json("history", "changes")["warnings"][0]


def test_a_model_that_grows_at_its_end_is_told(nights):
    ops = [matmul(32, 32 * n, 64, 1000 * n) for n in range(1, 21)]
    [event] = nights(lambda day: ops[:12] if day < 3 else ops, 5)
    assert len(op_changes(event)) == 8


def test_two_models_have_their_own_events_owners_and_marks(nights, cli, as_json):
    slower = from_night(6, lambda ops, _: slowed(ops, 5, 1.2))
    nights(slower, workload="wren")
    first, second = nights(slower, workload="lark")
    cli("history", "triage", first["id"], "expected")
    events = as_json("history", "changes", "--workload", second["workload"][0] + "*")["events"]
    assert [(one["id"], one["mark"]) for one in events] == [(second["id"], None)]
    assert "lark, wren" in cli("history", "changes", "--workload", "owl", code=2).said
    both = as_json("history", "changes", "--workload", "wren", "--workload", "owl")
    assert "owl matches nothing" in both["warnings"][0]

    owner = "[[alerts.owners]]\nname = '{}'\nworkloads = ['{}']\ntests = ['{}']\n"
    names = [("Ann", second["workload"], MATMUL), ("Bo", first["workload"], "*"), ("Cy", "x", "y")]
    Path("tenspeed.toml").write_text("".join(owner.format(*one) for one in names))
    told = as_json("history", "alert", "--dry-run")
    [message] = told["messages"]
    assert "Owner: Ann\n" in message["text"]
    assert f"bisect --event {second['id']}" in message["text"]
    assert [warning.split("'")[1] for warning in told["warnings"]] == ["y", "x"]


def test_repeats_are_one_run_and_a_trace_needs_a_workload(cli, as_json):
    Path("runs").mkdir()
    for day, factor in enumerate([1, 1, 9]):
        name = f"runs/ops_perf_results_2026_03_0{day + 1}_02_00_00.csv"
        made.write(name, made.eager(*slowed(model(), 0, factor)))
    assert "--workload" in cli("history", "import", "runs", code=2).said
    assert as_json("history", "import", "runs", *flags(0, "toy"))["runs"] == 1
    assert as_json("history", "import", "runs", *flags(0, "toy"))["known"] == 1
    assert as_json("history", "show", "toy")["series"][0]["runs"][0]["value"] == 2_005_000

    assert as_json("history", "import", "runs", "--workload", "dated")["added"] == 3
    runs = as_json("history", "show", "dated")["series"][0]["runs"]
    assert [run["time"][:10] for run in runs] == ["2026-03-01", "2026-03-02", "2026-03-03"]
    cli("history", "export", "-o", "all.csv")
    assert as_json("history", "import", "all.csv")["known"] == 4


def test_plans_give_counts_and_peaks_and_claim_no_speed(cli, as_json):
    start = until_today(4)
    for day in range(4):
        plan = MadePlan()
        x, w = plan.write(32, 4096, at=3), plan.write(4096, 4096, at=4)
        if day >= 3:
            with plan.call("ttnn.clone", at=8):
                w = plan.op("CloneOperation", w)
        plan.read(plan.matmul(x, w, at=12 + day), at=20)
        cli("history", "import", plan.save(Path("plan.jsonl")), *flags(day, "toy", start))
    [event] = as_json("history", "changes")["events"]
    assert (event["kind"], event["open"], event["commit"]) == ("step", True, commit(3))
    assert event["title"].startswith("toy (plan): 1 to 2 ops, peak DRAM 34.1 MB to 67.6 MB; Clone")
    said = cli("history", "show", event["id"]).said
    assert "model.py:8" in said
    assert "slower" not in said
    assert len(as_json("history", "alert", "--dry-run")["messages"]) == 1


def test_the_gates_numbered_keys_follow_their_ops(cli, as_json):
    start, rng = until_today(14), random.Random(1)
    for day in range(14):
        times = [*[5_000] * (day >= 4), 30_000, 120_000 * (1.2 if day >= 9 else 1)]
        ops = {
            f"{MATMUL}_{n}": {"kernel_duration": ns * rng.gauss(1, 0.003)}
            for n, ns in enumerate(times)
        }
        ops["Norm_0"] = {"first_to_last_start": 317 if day >= 9 else 200}
        Path("m.json").write_text(json.dumps({"decoder-mid": ops}))
        cli("history", "import", "m.json", *flags(day, "toy", start))
    [event] = as_json("history", "changes")["events"]
    assert event["title"].startswith(f"toy: decoder-mid {MATMUL}_1 slower by ")
    assert "Norm_0: first_to_last_start" in event["title"]
    assert event["changes"][0]["percent"] == pytest.approx(20, abs=1)


def test_targets_files_of_one_name_do_not_share_a_track(cli):
    for name, width in (("wren", 1024), ("lark", 512), ("wren", 1024)):
        Path(name).mkdir(exist_ok=True)
        path = trace("a.csv", model(width), name)
        cli("baseline", path, "-o", "new.json")
        shutil.move("new.json", f"{name}/targets.json")
        cli("check", path, "--targets", f"{name}/targets.json", "--db", "tenspeed.db")
    cli("history", "export", "-o", "all.csv")
    assert {row["workload"] for row in made.read("all.csv")} == {"targets", "lark/targets.json"}


@pytest.mark.parametrize("seed", range(20))
def test_ops_keep_their_series_through_any_insertions_and_removals(seed):
    rng, layers = random.Random(seed), 150 if seed % 4 == 0 else 3

    def new_op(ns):
        shape = ",".join([*tensor(32, rng.choice([32, 64])).values()])
        return OutlineOp(rng.choice("ab"), None, (), shape, "", "", 1, ""), ns

    times = iter(rng.sample([1000 * 1.3**n for n in range(30)], 30))
    block = [new_op(next(times)) for _ in range(8)]
    follower, before, series_of = SeriesFollower(), np.empty(0), {}
    for run in range(8):
        ops = [*dict.fromkeys(one for one, _ in block)]
        order = [ops.index(one) for one, _ in block] * layers
        sections = [("decoder-mid", len(block))] * layers
        after = np.array([ns for _, ns in block] * layers)
        version = follower.add(run, Lineup(ops, [*map(str, ops)], order, sections), before, after)
        for ns, series in zip(after, version.series, strict=True):
            assert series_of.setdefault(ns, series) == series
        before = after
        if rng.random() < 0.4:
            block.pop(rng.randrange(len(block)))
        else:
            block.insert(rng.randrange(len(block)), new_op(next(times)))


def test_profile_and_the_fixture_record(rig, cli, as_json):
    rig("model.py", "run(700, 900)")
    cli("profile", "--db", "tenspeed.db", "--workload", "toy", "model.py")
    cli("baseline", "generated", "-o", "targets.json")
    rig("model.py", "run(700, 9000)")
    Path("test_a.py").write_text("def test_a(device_perf): device_perf('model.py', 'targets.json')")
    command = [sys.executable, "-m", "pytest", "test_a.py", "--tenspeed-db", "tenspeed.db"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    found = as_json("history", "show", "total")["series"]
    totals = {one["workload"]: [run["value"] for run in one["runs"]] for one in found}
    assert totals == {"toy": [1600], "test_a.py::test_a": [9700]}
    assert {track.commands[0] for track in read_trends("tenspeed.db").tracks} == {"model.py"}


def test_a_profile_that_cannot_be_recorded_fails_and_keeps_its_trace(rig, cli, git_db):
    hook = Path(git_db.removeprefix("git+"), "hooks/pre-receive")
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    words = "profile", "--json", "--db", git_db, rig("model.py", "run(700)")
    found = json.loads(cli(*words, code=1).out)
    assert found["failure"].startswith("Not recorded")
    assert Path(found["traces"][0]).exists()


def test_the_mark_on_a_models_creep_can_be_taken_off(nights, cli, as_json):
    def ops(day):
        return [
            one | {"times": {0: round(one["times"][0] * 1.025 ** (day // 4))}} for one in block(32)
        ]

    [name] = [event["id"] for event in nights(ops, days=20) if event["kind"] == "creep"]
    for word, is_marked in (("expected", True), ("new", False)):
        cli("history", "triage", name, word)
        assert bool(as_json("history", "show", name)["event"]["mark"]) == is_marked


def on_hosts(monkeypatch, hosts, ops):
    """Records a night on each of the hosts, of which `b` is 8% slower."""
    recorder = Recorder("tenspeed.db", "n150", "main")
    for day, host in enumerate(hosts):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        monkeypatch.setattr("tenspeed.history.recording.head_commit", lambda day=day: commit(day))
        factor = 1.08 if host == "b" else 1
        own = [one | {"times": {0: round(one["times"][0] * factor)}} for one in ops(day)]
        recorder.model([load(trace("night.csv", own, day))], "toy", [])


def test_hosts_that_take_turns_at_a_model_are_levelled_and_the_site_says_so(
    cli, as_json, monkeypatch
):
    on_hosts(monkeypatch, "aaabbbaaabbbaaaa", lambda day: slowed(block(32), 1, 1 + (day >= 7)))
    [event] = as_json("history", "changes")["events"]
    assert (event["commit"], op_changes(event)) == (commit(7), [(f"{MATMUL}#1", None, 1)])
    cli("history", "site", "-o", "site")
    assert 'models model">n150 toy: runs on b differ' in Path("site/index.html").read_text()


@pytest.mark.parametrize(("ops", "move"), [(8, "a to b"), (9, None)])
def test_a_models_move_to_a_slower_host_blames_a_commit_only_for_an_edit(
    as_json, monkeypatch, ops, move
):
    on_hosts(monkeypatch, "aaaabbbb", lambda day: [*block(32), op("Tanh")][: ops if day > 3 else 8])
    [event] = as_json("history", "changes")["events"]
    assert event["changes"][0]["host_move"] == move
