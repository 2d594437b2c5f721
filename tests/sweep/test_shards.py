"""Dividing a sweep, and `tenspeed merge`."""

import json
from itertools import permutations
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
from made import night
from tenspeed.formats.sweep import Sweep, read_sweep
from tenspeed.sweep.dispatch import batches
from tenspeed.sweep.selection import shard_of


def write(name, result):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(result))
    return name


def part(index, count=3, **more):
    return night(
        {f"test_{index}": [1]}, shard={"index": index, "count": count, "plan": "p"}, **more
    )


@given(st.lists(st.floats(0, 100), max_size=30), st.integers(1, 7), st.integers(0, 3))
def test_shards_are_disjoint_complete_and_even(seconds, count, unknown):
    earlier = night({f"t{n}": [1] for n in range(len(seconds))})
    for result, wall in zip(earlier["results"], seconds, strict=True):
        result["wall_seconds"] = wall
    tests = {f"id{n}": f"t{n}" for n in range(len(seconds) + unknown)}
    plain = [[*shard_of(tests, index + 1, count, None)[0]] for index in range(count)]
    assert plain == [[*tests][index::count] for index in range(count)]
    if seconds:
        balance = msgspec.convert(earlier, Sweep)
        shards = [shard_of(tests, index + 1, count, balance)[0] for index in range(count)]
        assert sorted(test for shard in shards for test in shard) == sorted(tests)
        if not unknown:
            loads = [sum(seconds[int(test[2:])] for test in shard) for shard in shards]
            assert max(loads) - min(loads) <= max(seconds) + 0.1


def test_the_nightly_scripts_timestamps_balance_too():
    earlier = night({"a": [1], "b": [1], "c": [1]})
    earlier["results"][2]["timestamp"] = "2026-01-01T00:09:00"
    tests = {name: name for name in "abc"}
    assert [*shard_of(tests, 1, 2, msgspec.convert(earlier, Sweep))[0]] == ["c"]


@given(st.lists(st.integers(0, 3), max_size=40), st.integers(1, 9), st.integers(1, 3))
def test_each_sample_has_a_launch_of_its_own(wanted, size, cards):
    found = batches(dict(enumerate(wanted)), size, cards)
    assert all(0 < len(batch) == len(set(batch)) <= size for batch in found)
    assert [sum(test in batch for batch in found) for test in range(len(wanted))] == wanted


def test_the_scripts_rules_hold_in_any_order(as_json):
    # By the clock the first is the earliest, although its text sorts last.
    early = {"measurement_date": "2026-01-01T05:00:00+05:30"}
    names = [
        write("a.json", night({"test_z": [1], "test_b": [1], "test_c": [1]}, ["test_d"], **early)),
        write("b.json", night({"test_b": [2], "test_d": [2]}, ["test_c", "test_e"])),
        write("c.json", night({}, ["test_e"])),
    ]
    first, *others = (as_json("merge", *order, "-o", "out") for order in permutations(names))
    assert [(r["test_name"], r["runs"]) for r in first["results"]] == [
        *(("test_b", [2]), ("test_c", [1]), ("test_d", [2]), ("test_z", [1]))
    ]
    about = first["metadata"]
    assert (about["failed_test_names"], about["total_tests"]) == (["test_e"], 5)
    assert (about["sharded"], about["shard_count"]) == (True, 3)
    assert about["measurement_date"] == early["measurement_date"]
    assert all((o["metadata"], o["results"]) == (about, first["results"]) for o in others)
    assert len([*Path("out").glob("eltwise_perf_results_*_final.json")]) == 6


@pytest.mark.parametrize(
    ("field", "word"), [("git_commit_id", "commit"), ("board", "board"), ("shape", "shape")]
)
def test_mixing_is_refused_unless_allowed(cli, field, word):
    names = [write(f"{n}.json", part(n, 2, **{field: f"v{n}"})) for n in (1, 2)]
    assert f"differ in their {word} (v1 and v2" in cli("merge", *names, code=2).err
    assert not [*Path().glob("eltwise*")]
    assert f"more than one {word}" in cli("merge", *names, "--allow-mixed", "-o", "out").said
    assert f"differ in their {word}" in cli("merge", "out", code=2).err


def test_a_missing_shard_is_named_and_can_follow(cli, as_json):
    for index in (1, 3):
        write(f"shards/{index}/result.json", part(index))
    write("shards/index.json", {"files": []})
    assert "Missing: shard 2 of 3" in cli("merge", "shards", "-o", "shards", code=1).said
    [merged] = Path("shards").glob("*_final.json")
    write("shards/2.json", part(2))
    for inputs in (["shards"], [merged, "shards/2.json"]):
        assert len(as_json("merge", *inputs)["results"]) == 3


def test_the_csv_has_the_nightly_columns_and_no_formula(as_json):
    merged = as_json("merge", write("a.json", night({"=cmd(),x": [1, 3]})))
    [row] = made.read(merged["files"][1])
    assert [*row.items()][:3] == [
        *(("test_name", "'=cmd(),x"), ("operation_name", "),x"), ("average_duration_ns", "2.0"))
    ]
    assert [*row][3:] == [
        *("std_deviation_ns", "min_duration_ns", "max_duration_ns", "successful_runs", "timestamp")
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "no sweep result"),
        (json.dumps({"metadata": {}, "results": []}), "measurement_date"),
        (json.dumps(night({"test_a": [float("nan")]})), "results[0].runs[0]"),
        (json.dumps(night({}, measurement_date="today")), "datetime"),
        (json.dumps(night({}, format_version=2)), "Upgrade"),
    ],
    ids=range(5),
)
def test_a_broken_shard_is_an_error(cli, content, words):
    Path("eltwise_perf_results_1.json").write_text(content)
    assert words in cli("merge", ".", code=2).err


def test_no_input_is_an_error(cli):
    assert "no sweep result there" in cli("merge", ".", code=2).err
    assert "cannot read" in cli("merge", "absent.json", code=2).err


def test_a_real_night_cut_into_shards_merges_back(data, as_json):
    path = max((data / "history/workflow/p100a/large").iterdir())
    whole = json.loads(path.read_text())
    names = [write(f"{n}.json", whole | {"results": whole["results"][n::5]}) for n in range(5)]
    written = json.loads(Path(as_json("merge", *names)["files"][0]).read_text())
    assert written["results"] == whole["results"]
    assert whole["metadata"].items() <= written["metadata"].items()


def test_every_real_night_is_read(data):
    paths = [*data.glob("history/daily/*.json"), *data.glob("history/workflow/*/*/*.json")]
    assert sum(bool(read_sweep(path).metadata.total_tests) for path in paths) == 886
