"""What belongs in a series, when a slowdown has recovered, and what to do about each event."""

import json
import random
import shlex
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from msgspec.structs import replace

from made import NEW_YEAR, commit, nights
from made_model import model, slowed, trace
from tenspeed.history.formats.base import Given
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.history.importing import runs_in
from tenspeed.history.scales import base_of
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database


def table(rows, days=16, commits=commit):
    """A CSV in which `rows(day)` is {name: (value, unit)}."""
    rng, lines = random.Random(0), ["time,commit,testbed,name,value,unit"]
    for day in range(days):
        for name, (value, unit) in rows(day).items():
            value *= 1 if unit == "count" else rng.gauss(1, 0.002)
            time = (NEW_YEAR + timedelta(day)).isoformat()
            lines.append(f"{time},{commits(day)},bed,{name},{value:.6f},{unit}")
    Path("a.csv").write_text("\n".join(lines))
    return "a.csv"


def record(day, value, hour=0, warm_up=1, **more):
    time = (NEW_YEAR + timedelta(day, hours=hour)).isoformat()
    value *= random.Random(f"{day} {hour}").gauss(1, 0.002)
    step = {"step_start_ts": time, "step_end_ts": time, "step_name": "decode", "iteration": 0}
    step |= {"step_warm_up_num_iterations": warm_up, "name": "tokens/s", "value": value}
    about = {"run_start_ts": time, "run_end_ts": time, "run_type": "demo", "ml_model_name": "toy"}
    about |= {"git_commit_hash": commit(day), "device_info": {"sku": "bed"}}
    Path("records").mkdir(exist_ok=True)
    Path(f"records/{day}-{hour}.json").write_text(
        json.dumps(about | more | {"measurements": [step]})
    )


@pytest.fixture
def events(cli, as_json):
    def run(*paths):
        cli("history", "import", *paths)
        found = as_json("history", "changes")["events"]
        return sorted((e for e in found if e["kind"] != "gap"), key=lambda event: event["time"])

    return run


def steps(events):
    return sorted(
        (c["commit"][:4], c["test"] if c["metric"] == "value" else c["metric"], c["open"], percent)
        for event in events
        for c in event["changes"]
        if not c["host_move"]
        for percent in [c["percent"] and round(c["percent"])]
    )


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (
            "decode_speed",
            [("a108", "inference_decode tokens/s", True, 25), ("a108", "tokens/s/user", True, 25)],
        ),
        (
            "partly_back.csv",
            [
                ("a304", "pack_tiles", False, 50),
                ("a306", "fold_rows", True, 200),
                ("a309", "pack_tiles", False, -33),
                ("a312", "fold_rows", False, -58),
            ],
        ),
        ("two_configs", [("a211", "tokens/s", True, 11)]),
        ("old_commit_again.csv", [("a408", "scan_rows", True, 30)]),
        ("slow_runner", [("a516", "time_to_token", True, 15)]),
        (
            "rate_units.csv",
            [
                ("a605", "queue_pop", False, -20),
                ("a608", "queue_push", True, 25),
                ("a610", "hash_fold", True, 20),
            ],
        ),
        ("unit_changes.csv", [("a707", "untilize", True, 30)]),
        ("from_zero.csv", [("a808", "host_fallbacks", True, None)]),
    ],
)
def test_the_shared_cases(data, events, case, expected):
    assert steps(events(data / "faults/history" / case)) == expected


def test_a_summary_is_no_warm_up_and_each_configuration_is_a_series(events):
    for day in range(12):
        settings = {"started": day, "mesh": [1, 8]}
        record(day, 80 if day >= 6 else 100, config_params={"parallel": 1} | settings)
        if day % 3:
            record(day, 300, hour=1, config_params=settings | {"parallel": 4})
    [event] = events("records")
    assert steps([event]) == [(commit(6)[:4], "tokens/s", True, 25)]
    assert event["tracks"] == ["bed toy [parallel 1]"]


def test_importing_again_gains_what_an_earlier_release_dropped(events, as_json):
    for day in range(8):
        record(day, 80 if day >= 4 else 100, config_params={"parallel": 1})
    paths = [*Path("records").iterdir(), Path(table(lambda day: {"a": (5 + day // 8, "ops/ms")}))]
    runs = [run for path in paths for run in runs_in(path, Given(), print)]
    with open_database("tenspeed.db", create=True) as database:
        for run in runs:
            kept = [m._replace(higher_is_better=False) for m in run.measurements if m.test == "a"]
            store.add(database, [replace(run, measurements=kept, config=None, host=None)])
    again = as_json("history", "import", *paths)
    assert (again["runs"], again["replaced"], again["changed"]) == (24, 8, 16)
    assert [percent for *_, percent in steps(events(*paths))] in ([25, -17], [-17, 25])


def test_a_move_to_a_slower_host_blames_no_commit(events, cli):
    for day in range(18):
        host = "birch" if 5 <= day < 9 else "alder"
        record(
            day, {"alder": 100, "birch": 78}[host] / (1.2 if day >= 13 else 1), device_hostname=host
        )
    there, back, real = events("records")
    moves = [event["changes"][0]["host_move"] for event in (there, back, real)]
    assert moves == ["alder to birch", "birch to alder", None]
    assert "no commit is blamed" in cli("history", "show", there["id"]).said


@pytest.mark.parametrize(
    ("hosts", "slower_from"),
    [
        ("abababababababababab", 11),
        ("aabaaabbbabbabaaaaab", 14),
        ("acabadbdaaccdacbdbdd", 9),
        ("aaaaaacccccccaaaaaaa", 6),  # on the night of a move between equals
        ("bbbbbaaaaaabbbbbbbbb", 11),  # and of one to a host that is known to be slower
        ("bbbbbbbbbbbbbaaaaaaa", 6),  # a faster host then hides it
    ],
)
def test_a_commit_is_blamed_for_its_own_slowdown_whatever_the_hosts(events, hosts, slower_from):
    for day, host in enumerate(hosts):
        speed = {"a": 100, "b": 78, "c": 100, "d": 70}[host] / (1.28 if day >= slower_from else 1)
        record(day, speed, device_hostname=host)
    [(blamed, _, is_open, percent)] = steps(events("records"))
    assert (blamed, is_open, percent >= 27) == (commit(slower_from)[:4], True, True)


@pytest.mark.parametrize(
    "more", [lambda day: {"trace": True} if day >= 6 else {}, lambda day: {"build": day // 2}]
)
def test_an_added_key_or_a_version_hides_no_slowdown(events, more):
    for day in range(12):
        record(day, 80 if day >= 6 else 100, config_params={"parallel": 1} | more(day))
    assert steps(events("records")) == [(commit(6)[:4], "tokens/s", True, 25)]


@pytest.mark.parametrize("night", [4, 9])
def test_one_nights_sweep_of_a_setting_stays_out_of_the_nightly_series(events, night):
    for day in range(10):
        record(day, 100, config_params={"parallel": 1})
    for n in range(2, 16):
        record(night, 100 * n, hour=n, config_params={"parallel": n})
    assert not events("records")


def test_a_configuration_that_stops_or_is_replaced_is_noticed(cli, as_json):
    for day in range(12):
        record(day, 100, config_params={"parallel": 1 if day < 6 else 2})
    cli("history", "import", "records")
    [warning] = as_json("history", "changes")["warnings"]
    assert "[parallel 2] follows bed toy [parallel 1]" in warning
    record(12, 100, config_params={"parallel": 4})
    record(10, 100, hour=1, config_params={"parallel": 4})
    cli("history", "import", "records")
    gaps = [e["tracks"] for e in as_json("history", "changes")["events"] if e["open"]]
    assert gaps == [["bed toy [parallel 2]"]]


def test_a_count_that_flickers_is_no_event_but_a_small_rise_before_a_large_one_is(events):
    def rows(day):
        flickers = int(day in (3, 9, 10, 11, 17, 22, 26, 29))
        return {"a": (flickers, "count"), "b": ((0, 2, 9000, 9000, 9000)[day // 6], "count")}

    found = [step[:2] for step in steps(events(table(rows, 30)))]
    assert found == sorted([(commit(6)[:4], "b"), (commit(12)[:4], "b")])


def test_a_test_that_passes_again_but_slower_is_told_of(cli, as_json):
    start = datetime.now(timezone.utc) - timedelta(13.9)
    levels = lambda day: {"test_a": 900 if day < 8 else 1800 * (day > 10), "test_b": 900}  # noqa: E731
    cli("history", "import", nights("daily", levels, 14, start=start))
    [message] = as_json("history", "alert", "--dry-run")["messages"]
    assert "test_a slower by" in message["title"]


def test_throwaway_hosts_are_no_moves(events):
    for day in range(12):
        record(day, 80 if day >= 6 else 100, device_hostname=f"vm-{day}")
    assert steps(events("records")) == [(commit(6)[:4], "tokens/s", True, 25)]


@pytest.mark.parametrize("unit", ["ops/ms", "GB/s", "items per minute", "tokens/s/user", "1/us"])
def test_more_in_a_given_time_is_better(unit):
    assert higher_is_better(unit)
    assert not higher_is_better("ms/op")


def test_a_series_goes_on_in_another_unit(events, as_json):
    def rows(day):
        if day < 8:
            return {"a": (2000, "ns"), "b": (3, "ops/ms"), "c": (2048, "KiB")}
        return {"a": (2.6, "microseconds"), "b": (3000, "ops/s"), "c": (2, "MiB")}

    [event] = events(table(rows))
    assert steps([event]) == [(commit(8)[:4], "a", True, 30)]
    assert event["changes"][0]["before"] == pytest.approx(2, rel=0.01)
    assert base_of("GB/s") == ("B/ns", 1)
    assert [*map(base_of, ["bytes", "TFLOPS"])] == [("B", 1), ("FLOPS", 1e12)]


def test_an_event_is_not_fixed_while_one_of_its_tests_is_still_slow(events):
    def rows(day):
        return {"a": (3 if 5 <= day < 10 else 1, "ms"), "b": (1.08 if day >= 5 else 1, "ms")}

    slower, _ = events(table(rows))
    assert (slower["fixed"], slower["changes"][0]["test"]) == (False, "b")


def test_zero_is_a_value(events, cli):
    rows = lambda day: {"a": (12 * (5 <= day < 10), "count"), "b": (0, "count")}  # noqa: E731
    rose, fell = events(table(rows))
    assert (rose["title"], rose["fixed"]) == ("a rose from 0", True)
    assert fell["changes"][0]["percent"] == -100
    assert "12 count" in cli("history", "show", "a").said
    assert "1 slower" in cli("history", "compare", commit(0), commit(6)).said
    cli("history", "site", "-o", "site")


@pytest.mark.parametrize(("left", "fixed"), [(1.25, False), (1.07, False), (1.01, True)])
def test_recovered_means_recovered(events, left, fixed):
    slower, _ = events(table(lambda day: {"a": (1 if day < 5 else 3 if day < 10 else left, "ms")}))
    assert (slower["fixed"], slower["open"]) == (fixed, not fixed)


@pytest.mark.parametrize("old", [commit(2), commit(2)[:8]])
def test_a_rerun_of_an_old_commit_says_nothing_of_the_newest(events, as_json, old):
    rows = lambda day: {"a": (1.3 if 6 <= day < 12 else 1, "ms")}  # noqa: E731
    [event] = events(table(rows, commits=lambda day: old if day >= 12 else commit(day)))
    assert event["open"]
    assert "4 runs (a rerun of an older commit)" in as_json("history", "changes")["warnings"][0]


def test_a_jump_that_goes_away_is_taken_back_to_those_who_were_told(cli, as_json, server):
    start, told = datetime.now(timezone.utc) - timedelta(12.9), []
    for days in range(8, 14):
        levels = lambda day: {"test_a": 1500 if day in (8, 11, 12) else 1000}  # noqa: E731
        cli("history", "import", nights("daily", levels, days, start=start))
        messages = as_json("history", "alert")["messages"]
        told += [(days - 1, m["title"][:10]) for m in messages if "missing" not in m["title"]]
    assert told == [(8, "Provisiona"), (9, "Taken back"), (11, "Provisiona")]


def test_a_jump_that_turns_out_to_be_part_of_an_earlier_step_is_not_taken_back(as_json, server):
    start, told = datetime.now(timezone.utc) - timedelta(17.5), []
    for day, slow in enumerate("000000010110111000"):
        ops = model(edit=lambda ops, _: slowed(ops, 6, 1 + 50 * int(slow)))  # noqa: B023
        flags = "--workload", "m", "--commit", commit(day), "--time", start + timedelta(day)
        as_json("history", "import", trace("m.csv", ops, (0, day), 0.004), *flags)
        messages = as_json("history", "alert")["messages"] if day > 11 else []
        told += [(day, m["title"][:9]) for m in messages if "missing" not in m["title"]]
    assert told == [(12, "Provision"), (17, "Recovered")]


def test_every_event_ends_in_a_command_that_is_understood(events, cli):
    def levels(day):
        drift = 1000 * 1.004 ** min(max(day - 10, 0), 40)
        found = {"test_creep": drift, "test_late": 1000 * 1.004 ** max(day - 70, 0)}
        found |= {"test_old": 2000 if day >= 20 else 1000, "test_fails": 500 * (day < 100)}
        found |= {"test_a;b": 1300 if day >= 105 else 1000} | ({"test_gone": 9} if day < 95 else {})
        return None if day == 60 else found

    found = events(nights("daily", levels, 110))
    old, recent = (event for event in found if event["kind"] == "creep")
    assert [c["test"] for event in (old, recent) for c in event["changes"]] == [
        "test_creep",
        "test_late",
    ]
    screen = cli("history", "changes").out
    above, below = screen.split("Older, large and still open")
    assert (recent["id"] in above, old["id"] in below, "test_old" in below) == (True,) * 3
    assert " days from 2026-03-" in above
    for event in found:
        command = event["action"]["command"]
        assert command in cli("history", "show", event["id"]).out
        assert ";" not in command
        if not command.startswith("tenspeed bisect"):
            cli(*shlex.split(command)[1:])
    [failing] = (event for event in found if event["kind"] == "failing")
    assert failing["action"]["command"] == f"tenspeed bisect --event {failing['id']}"


def test_triage_marks_many_events_or_none(events, cli, as_json):
    first, second = (e["id"] for e in events(table(lambda day: {"a": (1 + day // 6, "ms")})))
    cli("history", "triage", first, "ffffffff", "noise", code=2)
    assert not any(event["mark"] for event in events("a.csv"))
    cli("history", "triage", first, "acknowledged", "--note", "Mine")
    assert as_json("history", "triage", first, second, "expected")["marked"] == [first, second]
    marks = [(e["mark"]["word"], e["mark"]["note"], e["large"]) for e in events("a.csv")]
    assert marks == [("expected", "Mine", False), ("expected", None, False)]
    assert len(as_json("history", "triage", commit(1), commit(2), "aside")["marked"]) == 2
