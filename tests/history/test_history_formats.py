"""The table of the history's formats, tried with made-up ones."""

import json
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

import made
from tenspeed.history.formats import table
from tenspeed.history.formats.base import Format
from tenspeed.records import Measurement, Run, digest


def reader(value_of):
    def read(file, given, note):
        run = Run(
            testbed=given.testbed_of("bench"),
            method="lap",
            time=datetime(2026, 1, 2, 3),
            commit=given.commit_of(None),
            measurements=[Measurement("lap", [float(value_of(file))])],
            origin=digest(file.text),
        )
        return [run]

    return read


LAP_JSON = Format(
    name="lap record",
    suffixes=(".json",),
    recognises=lambda file: "lap_ns" in file.fields,
    read=reader(lambda file: file.fields["lap_ns"]),
)
LAP_TEXT = Format(
    name="lap table",
    suffixes=(".csv", ".laps"),
    recognises=lambda file: "lap_ns\n" in file.text,
    read=reader(lambda file: file.text.rpartition(",")[2]),
)
LAP = '{"metadata": {"tool": "laps"}, "results": [], "measurements": [], "lap_ns": 7}'


def put(name, text):
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_text(text)
    return f"in/{name}"


def stored(cli):
    cli("history", "export", "-o", "all.csv")
    return [(row["method"], float(row["value"]), row["time"][:13]) for row in made.read("all.csv")]


@pytest.fixture
def added(monkeypatch):
    monkeypatch.setattr(table, "FORMATS", [*table.FORMATS, LAP_JSON, LAP_TEXT])


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("in_folder", [True, False])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", LAP),
        ("latest_a.json", LAP),  # named like the dashboard's copies
        ("a.json", '{"g": {"k": {"kernel_duration": 1}}, "lap_ns": 7}'),  # like the gate's export
        ("a.csv", "name,value,lap_ns\nx,1,7"),  # also a plain CSV
        ("perf_a_2026_01_01.csv", "who,lap_ns\nx,7"),  # named like a model report
        ("ops_perf_results.csv", "who,lap_ns\nx,7"),  # named like a trace
        ("a.LAPS", "who,lap_ns\nx,7"),
    ],
)
def test_one_entry_adds_a_format(cli, monkeypatch, name, text, in_folder, first):
    new, old = [LAP_JSON, LAP_TEXT], table.FORMATS
    monkeypatch.setattr(table, "FORMATS", new + old if first else old + new)
    path = put(name, text)
    cli("history", "import", "in" if in_folder else path)
    assert stored(cli) == [("lap", 7, "2026-01-02T03")]


@pytest.mark.parametrize(("name", "text"), [("a.json", '{"metadata": {}}'), ("a.csv", "a,b,c")])
def test_an_unknown_file_is_told_every_format(added, as_json, name, text):
    (said,) = as_json("history", "import", put(name, text), code=1)["broken"]
    for kind in ("sweep result", "model report", "name and value", "lap record", "lap table"):
        assert kind in said


@pytest.mark.parametrize("lost", ["metadata", "results", "measurement_date", "total_tests"])
def test_a_damaged_sweep_is_told_what_it_lacks(as_json, lost):
    text = json.dumps(made.night({"test_a": [1]})).replace(f'"{lost}"', '"other"')
    (said,) = as_json("history", "import", put("a.json", text), code=1)["broken"]
    assert f"no sweep result (Object missing required field `{lost}`" in said


def test_broken_json_is_told_where(as_json):
    (said,) = as_json("history", "import", put("a.json", '{"metadata": '), code=1)["broken"]
    assert "line 1 column 14" in said


@pytest.mark.parametrize(("value", "why"), [("fast", "no lap table ("), ("nan", "out of range")])
def test_a_new_format_needs_no_error_handling_of_its_own(added, as_json, value, why):
    (said,) = as_json("history", "import", put("a.laps", f"lap_ns\n,{value}"), code=1)["broken"]
    assert why in said


def test_a_time_without_an_offset_is_utc_in_any_zone(added, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        cli("history", "import", put("a.json", LAP))
    time.tzset()
    assert stored(cli) == [("lap", 7, "2026-01-02T03")]


def test_two_formats_that_recognise_one_file_are_both_named(as_json, monkeypatch):
    monkeypatch.setattr(table, "FORMATS", [LAP_JSON, replace(LAP_JSON, name="twin")])
    (said,) = as_json("history", "import", put("a.json", LAP), code=1)["broken"]
    assert "(lap record, twin)" in said
