"""`history changes`, `show`, `compare` and `site`."""

import json
from pathlib import Path

import pytest

from made import commit, nights


@pytest.fixture
def history(cli, as_json):
    """Imports so many nights, and gives `changes --json` less the nights missing until today."""

    def changes(levels, days=30, folder="daily", *, db="tenspeed.db", **more):
        cli("history", "import", nights(folder, levels, days, **more), "--db", db)
        found = as_json("history", "changes", "--db", db)
        return found | {
            "events": [e for e in found["events"] if not (e["kind"] == "gap" and e["open"])]
        }

    return changes


def stepped(day, at=20, factor=1.2):
    return 10_000 * (factor if day >= at else 1)


def test_a_lasting_step_is_found_and_a_spike_is_not(history, db, cli):
    found = history(
        lambda day: {
            "test_slower": stepped(day),
            "test_faster": stepped(day, factor=0.5),
            "test_spike": 10_000 * (3 if day == 10 else 1),
            "test_undone": 10_000 * (2 if 5 <= day < 8 else 1),
        },
        db=db,
    )
    assert [
        (c["test"], c["commit"], c["previous_commit"], round(c["percent"], -1))
        for c in found["changes"]
    ] == [
        ("test_undone", commit(5), commit(4), 100),
        ("test_undone", commit(8), commit(7), -50),
        ("test_faster", commit(20), commit(19), -50),
        ("test_slower", commit(20), commit(19), 20),
    ]
    assert [(e["commit"], e["open"]) for e in found["events"]] == [
        *((commit(5), False), (commit(20), True), (commit(8), False))
    ]
    shown = cli("history", "changes", "--db", db).out
    assert f"{commit(19)[:8]}..{commit(20)[:8]}" in shown
    assert "test_undone" not in shown
    assert "test_undone" in cli("history", "changes", "--db", db, "--all").out


def test_less_throughput_is_slower(cli, as_json):
    rows = [f"2026-01-{day + 1:02},serve,{stepped(day, 6, 0.8)},samples/s" for day in range(12)]
    Path("a.csv").write_text("\n".join(["date,name,value,unit", *rows]))
    cli("history", "import", "a.csv")
    [change] = as_json("history", "changes")["changes"]
    assert (change["percent"], change["open"]) == (pytest.approx(25), True)


def test_one_commit_is_one_event_and_a_whole_testbed_is_called_that(history):
    history(lambda day: {"test_a": stepped(day)}, folder="workflow/p100a/small")
    [event] = history(lambda day: {f"test_{n}": stepped(day, factor=1.1) for n in range(20)})[
        "events"
    ]
    assert (event["testbed"], event["whole_testbed"]) == ("n150/small, p100a/small", True)
    assert event["title"].startswith("21 tests slower by a median of 10.")


def test_a_step_with_no_new_commit_is_not_the_codes_doing(history, cli):
    history(lambda day: {"test_a": stepped(day)}, git_commit_id="a" * 40)
    assert "not the code's doing" in cli("history", "changes").said


def test_an_id_lasts_when_its_step_moves_and_when_it_is_confirmed(history, db):
    [jump] = history(lambda day: {"test_a": stepped(day)}, 21, db=db)["events"]
    [step] = history(lambda day: {"test_a": stepped(day)}, db=db)["events"]
    # A run that arrives late shows the new level half a day earlier.
    late = {"measurement_date": "2026-01-20T12:00:00Z", "git_commit_id": "b" * 40}
    [moved] = history(lambda _: {"test_a": 12_000}, 1, "late/daily", db=db, **late)["events"]
    assert [(e["kind"], e["commit"]) for e in (jump, step, moved)] == [
        *(("jump", commit(20)), ("step", commit(20)), ("step", "b" * 40))
    ]
    assert jump["id"] == step["id"] == moved["id"]


def test_failures_outages_and_missing_nights(history):
    def levels(day):
        tests = {"test_ok": 1000, "test_flaky": None if day == 3 else 1000}
        tests |= {"test_broken": None if day >= 28 else 1000} | (
            {"test_gone": 1000} if day < 20 else {}
        )
        return None if day in (6, 7) else dict.fromkeys(tests) if day in (12, 13) else tests

    assert {(e["kind"], e["title"], e["commit"], e["open"]) for e in history(levels)["events"]} == {
        ("failing", "test_broken began to fail", commit(28), True),
        ("vanished", "test_gone vanished", commit(20), True),
        ("outage", "Nothing was measured in 2 runs", commit(12), False),
        ("gap", "2 nights missing after 2026-01-06", commit(8), False),
    }


def test_creep_and_an_odd_night(history):
    def levels(day):
        steady = {f"test_{n}": 10_000 * (1.1 if day == 50 else 1) for n in range(20)}
        return steady | {"test_creeps": 10_000 * 1.001**day}

    kinds = {e["kind"]: e for e in history(levels, 100)["events"]}
    assert kinds["creep"]["title"].startswith("Creep: test_creeps slower")
    assert not kinds["step"]["open"]
    assert (kinds["odd"]["commit"], len(kinds["odd"]["changes"])) == (commit(50), 20)


@pytest.mark.parametrize("other", [{"git_branch": "pull/faster"}, {"method": "batched"}])
def test_other_branches_and_methods_do_not_mix_with_mains(history, cli, other):
    history(lambda _: {"test_a": 1000}, 10)
    nights("more/daily", lambda _: {"test_a": 2000}, 20, first=10, **other)
    for path in Path("more/daily").iterdir():
        night = json.loads(path.read_text())
        night["results"][0]["method"] = other.get("method")
        path.write_text(json.dumps(night))
    assert history(lambda _: None, 0, "more/daily")["changes"] == []
    assert "one of main" in cli("history", "changes", "--branch", "absent", code=2).err


def test_show_compare_and_site(history, cli, as_json, db):
    history(lambda day: {"test_a": stepped(day), "test_b": 500}, db=db)
    history(lambda _: {"test_a": 6000, "test_c": 1}, 10, "workflow/p100a/small", db=db)
    shown = cli("history", "show", "a", "--db", db, "--testbed", "n150/small").out.splitlines()
    assert shown[0].startswith("test_a on n150/small: 12.0 µs now, 30 runs")
    assert [line.count("•") for line in shown[1:9]] == [10, 0, 0, 0, 0, 0, 0, 20]
    assert f"{commit(19)[:8]}..{commit(20)[:8]}" in shown[-1]
    assert len(as_json("history", "show", "test_a", "--db", db)["series"]) == 2
    assert "Try test_a" in cli("history", "show", "test_aa", "--db", db, code=2).err

    pairs = as_json("history", "compare", commit(15)[:7], commit(25), "--db", db)["pairs"]
    assert [(p["test"], round(p["percent"], -1), p["beyond_noise"]) for p in pairs] == [
        *(("test_a", 20, True), ("test_b", 0, False))
    ]
    said = cli("history", "compare", "n150/small", "p100a/small", "--db", db).said
    assert "0 slower, 1 faster" in said
    assert "On one side only: test_b, test_c" in said
    assert (
        "no measured commit" in cli("history", "compare", "zzz", commit(1), "--db", db, code=2).err
    )

    cli("history", "site", "--db", db, "-o", "my site")
    assert Path("my site/index.html").is_file()
    cli("history", "site", "--db", db, "-o", "x", "--commits", "javascript:alert(1)", code=2)


def titles(found):
    return {(e["title"].split(" by")[0], e["commit"], e["open"]) for e in found["events"]}


def test_clear_steps_on_neighbouring_nights_stay_apart(history):
    def levels(day):
        first = {f"test_{n}": stepped(day, 10, 1.3) for n in range(12)}
        then = {f"test_later_{n}": stepped(day, 12, 2) for n in range(10)}
        return first | then | {"test_slight": stepped(day, 11, 1.045)}

    assert titles(history(levels)) == {
        ("12 tests slower", commit(10), True),
        ("test_slight slower", commit(11), True),
        ("10 tests slower", commit(12), True),
    }


def test_a_title_leads_with_what_stands_out_and_a_partial_fix_leaves_it_open(history):
    def levels(day):
        slight = {f"test_{n}": stepped(day, 10, 1.04) for n in range(5)}
        return slight | {"test_big": 1000 if day < 10 else 3000 if day < 20 else 1600}

    event = history(levels)["events"][0]
    assert event["title"].startswith("test_big slower by 20")
    assert event["changes"][0]["open"]


def test_rows_with_no_time_keep_their_order(cli, as_json):
    rows = [f"x,{stepped(n, 10, 1.5)},c{n:02}" for n in range(20)]
    Path("a.csv").write_text("\n".join(["name,value,commit", *rows]))
    cli("history", "import", "a.csv")
    assert [c["commit"] for c in as_json("history", "changes")["changes"]] == ["c10"]


def test_parts_of_a_night_weekly_tests_and_weekends_are_no_events(cli, as_json):
    days = [day for day in range(1, 32) if day % 7 not in (3, 4)]
    rows = [
        f"op{n},100,2026-01-{day:02}T02:0{n}:00,c{day}"
        for day in days
        for n in range(6 if day % 7 == 1 else 4)
    ]
    Path("a.csv").write_text("\n".join(["name,value,time,commit", *rows]))
    cli("history", "import", "a.csv")
    assert [(e["kind"], e["open"]) for e in as_json("history", "changes")["events"]] == [
        ("gap", True)
    ]
    assert f"{len(days)} runs" in cli("history", "changes").said


def test_a_new_test_that_fails_and_a_throughput_of_nothing(cli, as_json):
    rows = [f"2026-01-0{day},serve,{100 * (day < 6)},tokens/s" for day in range(1, 8)]
    rows += [f"2026-01-0{day},steady,1,s" for day in range(1, 8)] + ["2026-01-07,new,,s"]
    Path("a.csv").write_text("\n".join(["date,name,value,unit", *rows]))
    cli("history", "import", "a.csv")
    assert {e["title"] for e in as_json("history", "changes")["events"] if e["changes"]} == {
        *("serve began to fail", "new began to fail")
    }
    assert "when last measured on 2026-01-05" in cli("history", "show", "serve").said


def test_choosing_a_testbed_changes_no_id(history, as_json):
    history(lambda day: {"test_a": stepped(day)}, folder="workflow/p100a/small")
    [event] = history(lambda day: {"test_b": stepped(day)})["events"]
    own = as_json("history", "changes", "--testbed", "p100a/small")["changes"]
    assert [(c["test"], c["event"]) for c in own] == [("test_a", event["id"])]


LARGE_REGRESSIONS = {
    "b6b3f2bc": "logaddexp2 exp2",
    "c5494d43": "exp",
    "45e20b45": "tanh tanhshrink",
    "bb132727": "tanh",
    "fae7a916": "expm1",
    "1853a100": "sigmoid_accurate",
    "ca780b3f": "log1p",
    "f3751258": "asin acos",
    "eddf9335": "var std",
    "c512805a": "digamma lgamma_bw",
    "f8f3d410": "i1 i0_bw",
    "ec138ba9": "asinh",
}
# The nights when many ops moved, and the kind of event that each is.
MANY = {"fae7a916": "step", "91e687d0": "step", "8bceb3a5": "odd", "f3751258": "step"}
MANY |= {"94d61aed": "step", "a9cc3409": "step", "4ea0df56": "step"}


def test_the_real_history(data, as_json):
    assert as_json("history", "import", data / "history")["runs"] == 886
    found = as_json("history", "changes")
    slower = {(c["commit"][:8], c["test"]) for c in found["changes"] if c["percent"] > 25}
    assert {
        (at, f"test_{op}") for at, ops in LARGE_REGRESSIONS.items() for op in ops.split()
    } <= slower
    for at, kind in MANY.items():
        [event] = [e for e in found["events"] if e["commit"].startswith(at) and e["kind"] == kind]
        assert len(event["changes"]) >= 30
    [shape] = [
        e for e in found["events"] if e["time"].startswith("2025-08-19") and len(e["changes"]) > 30
    ]
    assert shape["whole_testbed"]


def test_what_is_printed_can_be_typed_back(history, cli, as_json):
    found = history(lambda day: {f"test_{n}": 1000 + 300 * (day >= 20) for n in "abcde"})
    [event] = found["events"]
    assert as_json("history", "show", event["id"])["event"] == event
    assert cli("history", "show", event["id"]).out.count("% slower, ") == 5
    assert "5 slower" in cli("history", "compare", f"{commit(19)[:8]}..{commit(20)[:8]}").out
    assert as_json("history", "triage", event["id"][:4], "noise")["marked"] == [event["id"]]
    assert "FIRST..SECOND" in cli("history", "compare", commit(19), code=2).err
    assert "--good REV" in cli("bisect", f"{commit(19)}..{commit(20)}", code=2).err


def test_two_sweeps_are_compared_without_a_store(cli, as_json):
    nights(".", lambda day: {f"test_{n}": 9000 + 900 * (day and n == 7) for n in range(20)}, 2)
    pairs = as_json("history", "compare", "0.json", "1.json")["pairs"]
    assert [pair["test"] for pair in pairs if pair["beyond_noise"] is not False] == ["test_7"]
    assert not Path("tenspeed.db").exists()
    assert "history compare" in cli("diff", "0.json", "1.json", code=2).err
    Path("1.json").write_text("{")
    assert "1.json" in cli("history", "compare", "0.json", "1.json", code=2).err


def test_a_store_in_the_settings_is_found_from_below(cli, monkeypatch):
    Path("tenspeed.toml").write_text('[history]\ndb = "ours.db"')
    cli("history", "import", nights("daily", lambda _: {"test_a": 1000}, 2))
    monkeypatch.chdir("daily")
    assert "2 runs" in cli("history", "changes").out
