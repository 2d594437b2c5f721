import json

from hypothesis import given
from hypothesis import strategies as st

import made
from made import eager, matmul, signpost
from tenspeed.output.brief import MOST_BYTES, brief


def cut(document):
    return json.loads(brief(json.dumps(document).encode()))


def test_a_short_answer_stays_whole():
    document = {"shape": [1, 1, 32, 64], "changes": [{"id": n} for n in range(30)]}
    assert cut(document) == document | {"omitted": {}}


def test_lists_keep_their_start_and_say_what_is_left_out():
    change = {"text": "x" * 1500, "op_ids": [*range(100)], "shape": [1, 2, 3, 4]}
    short = cut({"changes": [change | {"n": n} for n in range(40)], "warnings": ["a", "b"]})
    assert [one["n"] for one in short["changes"]] == [*range(10)]
    assert short["changes"][0]["shape"] == [1, 2, 3, 4]
    assert short["omitted"] == {"changes": 30, "changes[].op_ids": 10 * 92}
    assert short["warnings"] == ["a", "b"]


@given(st.integers(0, 3000), st.integers(0, 30), st.integers(0, 400))
def test_any_answer_fits(characters, items, keys):
    row = {"text": "\u4e00" * characters, "parts": ["y" * characters] * items}
    table = {f"key {n}": {"n": n} for n in range(keys)}
    document = {"rows": [row] * items, "table": table, "warnings": [row["text"]] * items}
    assert len(brief(json.dumps(document).encode())) <= MOST_BYTES


def test_commands_fit_and_keep_their_answer(cli, as_json):
    for name, ns in (("a.csv", 100_000), ("b.csv", 200_000)):
        ops = ([signpost(f"step {n}" * 20), matmul(32 * n, 64, 64, ns + n)] for n in range(1, 400))
        made.write(name, eager(*(one for pair in ops for one in pair)))
    cli("baseline", "a.csv", "-o", "t.json")
    for line, code, answer in (
        ("report b.csv", 0, "totals"),
        ("op b.csv 3", 0, "kernel_ns"),
        ("layers b.csv", 0, "layers"),
        ("diff a.csv b.csv", 0, "verdict"),
        ("check b.csv --targets t.json", 1, "passed"),
    ):
        short = cli(*line.split(), "--json", "--brief", code=code).out
        assert len(short.encode()) <= 20_000, line
        assert json.loads(short)[answer] == as_json(*line.split(), code=code)[answer]
    short = as_json("report", "b.csv", "--brief", "--top", 3, "--group-by", "shape")
    assert (len(short["groups"]), short["omitted"]["groups"]) == (3, 396)
    assert (short["ops"], short["omitted"]["ops"]) == ([], 399)


def test_what_is_open_large_or_new_is_kept():
    runs = [{"time": f"2026-01-01T{n:04}"} for n in range(200)]
    events = [{"open": n == 150, "importance": 200 - n} for n in range(200)]
    ops = {f"op {n}": {"kernel_duration": n % 100} for n in range(200)}
    short = cut({"runs": runs, "events": events, "ops": ops})
    assert short["runs"] == runs[-50:]
    assert short["events"] == [*events[:49], events[150]]
    assert min(one["kernel_duration"] for one in short["ops"].values()) == 75
