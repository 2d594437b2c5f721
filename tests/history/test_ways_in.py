"""tt-forge results, wide and per-op CSVs, and results that a spreadsheet saved again."""

import json
import subprocess
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import made
from tenspeed.errors import TenspeedError
from tenspeed.formats.model_reports import read_model_report
from tenspeed.history.formats.base import Given
from tenspeed.history.importing import runs_in

RATE = "AVG DEVICE KERNEL SAMPLES/S"
REPORT = ["Model", "Setting", "Batch", RATE, f"Lower Threshold {RATE}", f"Upper Threshold {RATE}"]
PER_OP = "ID,Total %,Bound,OP Code,Device,Device Time,Op-to-Op Gap,Cores"


def write(*lines, name="a.csv", encoding="utf-8"):
    Path(name).write_text("\n".join(lines), encoding)
    return name


def read(path, notes=None, **given):
    return runs_in(Path(path), Given("t", **given), [].append if notes is None else notes.append)


def figures(path):
    return [
        (f"{run.time:%m-%d}", one.test, *one.samples)
        for run in read(path)
        for one in run.measurements
    ]


def changes(as_json):
    events = as_json("history", "changes", "--all")["events"]
    return [change for event in events for change in event["changes"]]


@pytest.fixture
def cases(data):
    return data / "faults" / "history"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wide.csv", {("throughput", "value"): ("aa08", "03-10", 25)}),
        ("dates_in_words.csv", {("conv_stem", "value"): ("ac08", "03-14", 20)}),
        ("dates_with_slashes.csv", {("embed_lookup", "value"): ("ad07", "03-09", 25)}),
        (
            "thousands.csv",
            {
                ("whole_model", "value"): ("ae08", "03-10", 20),
                ("one_block", "value"): ("ae05", "03-07", 30),
            },
        ),
        (
            "forge",
            {
                ("WrenNet", "total_time"): ("a907", "03-09", 20),
                ("WrenNet", "samples_per_sec"): ("a907", "03-09", 20),
                ("WrenNet", "ttnn_total_ops"): ("a907", "03-09", 5),
            },
        ),
        ("per_op", {("SoftmaxDeviceOperation#1", "kernel_duration"): ("ab07", "03-09", 30)}),
    ],
)
def test_the_changes_in_a_sample(cases, cli, as_json, name, expected):
    if (cases / name).is_dir():
        for file, time, commit in map(str.split, (cases / name / "runs.txt").open()):
            cli("history", "import", cases / name / file, "--time", time, "--commit", commit)
    else:
        cli("history", "import", cases / name)
    found = {
        (one["test"], one["metric"]): (one["commit"][:4], one["time"][5:10], one["percent"])
        for one in changes(as_json)
        if one["test"] != "total" and not one["test"].startswith("category")
    }
    assert found == {key: (*when, approx(by, abs=1)) for key, (*when, by) in expected.items()}


def test_the_samples_that_were_saved_again(cases, cli):
    folder = cases / "resaved"
    assert [row[1:] for row in figures(folder / "twocol_dec.csv")] == [("a", 5.5), ("b", 6.5)]
    days = [("03-03", "a", 5), ("03-01", "a", 6), ("03-02", "a", 9)]
    assert figures(folder / "daycol.csv") == days
    assert "not in UTF-8" in cli("history", "import", folder / "cp1252.csv", code=1).said
    for path in (folder / "de_thousands.csv", *folder.glob("device_perf_*")):
        assert "decimals or thousands" in cli("history", "import", path, code=1).said
    for path in folder.glob("device_perf_*"):
        assert "decimals or thousands" in cli("merge", path, code=2).said


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["date,name,value", "2026-03-01,a,1.024"], [("03-01", "a", 1.024)]),
        (
            ["Date;Name;Value", "13.03.2026;a;1.024", "13.03.2026;a;2,5"],
            [("03-13", "a", 1024, 2.5)],
        ),
        (["Day,name,value", "2026-03-01,a,5"], [("03-01", "a", 5)]),
        (
            ["on,name,value", "1 Mar 2026,a,5", "2 Mar 2026,a,6"],
            [("03-01", "a", 5), ("03-02", "a", 6)],
        ),
        (["Date,Time,name,value", "2026-03-01,23:00 -0500,a,5"], [("03-01", "a", 5)]),
        (["time;a;b", "1772416800;1.024;0,5"], [("03-02", "a", 1024), ("03-02", "b", 0.5)]),
        (
            ["Date,2026-01-01", "", "date,build,time,b", "2026-03-01,7,1772416800,"],
            [("03-01", "time", 1772416800)],
        ),
        (
            ["date,name,ms", "2026-03-01,a,1", "2026-03-01,b,2"],
            [("03-01", "a", 1), ("03-01", "b", 2)],
        ),
    ],
)
def test_a_csv_in_any_layout(lines, expected):
    assert figures(write(*lines)) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["a;5,5", "b;6"], [("a", 5.5), ("b", 6)]),
        (["a;1,5", "b,6"], [("a;1", 5), ("b", 6)]),
        (["name,value,version", "a,1,1.13.10", "a,2,1.13.11"], [("a", 1, 2)]),
        (["name,value,day,host,config", "a,1,1,x,fast", "a,2,2,y,fast"], [("a", 1, 2)]),
    ],
)
def test_a_csv_with_no_times_is_one_run(lines, expected):
    assert [row[1:] for row in figures(write(*lines))] == expected


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (["date,name,value", "3/4/2026,a,1"], "line 2: in '3/4/2026' the order of day"),
        (["time,a", "2026-03-01,1", "2026-03-02,#REF!"], "line 3: '#REF!' is no number"),
        (["time,a,b", "2026-03-01,1,2", "2026-03-02,1"], "line 3: it ends before its b"),
        (["time,a", "2026-03-01,1", ",2"], "line 3: it has no time"),
        (["time,a,a", "2026-03-01,1,2"], "two columns are named 'a'"),
        (["time,op,ms", "2026-03-01,add,1", "2026-03-01,mul,9"], "another 'op'"),
        (["time,op,value", "2026-03-01,add,1"], "`value` and no `name`"),
        ([PER_OP, "2,1,,Add,0,5.5,,8", "3,1,,Mul,0,1"], "line 3: it ends before its Cores"),
        ([PER_OP, "2,1,,Add,0,5.5,,8", "Total,,,,,5.5,,"], "line 3: it is no op"),
        ([PER_OP, *(f"{n},1,,Add,{n % 2},{n},,8" for n in range(2, 12))], "rows were sorted"),
    ],
)
def test_a_csv_in_doubt_is_refused_with_the_cause(lines, why):
    with pytest.raises(TenspeedError, match=why):
        read(write(*lines))


def test_a_wide_csv_has_branches_units_and_directions():
    notes, header = [], "time,git sha,branch,latency (ms),tokens_per_s,step_us,note"
    rows = "2026-03-01,1234567,master,1,2,3,x", "2026-03-01,7654321,dev,1,2,3,y"
    main, dev = read(write(header, *rows), notes)
    assert (main.branch, main.commit, dev.branch) == ("main", "1234567", "dev")
    told = [(one.unit, one.higher_is_better) for one in dev.measurements]
    assert told == [("ms", False), ("", True), ("us", False)]
    assert "left out: 'note'" in notes[0]


@pytest.mark.parametrize(
    ("lines", "refused"),
    [
        (["name,value", "größe,1"], True),
        (["name,value,unit", "a,1,µs"], True),
        (["time,größe", "2026-03-01,1"], True),
        ([",".join(REPORT), "größe,x,1,1,1,1"], True),
        (["Größen", "name,value,note", "a,1,süß"], False),
        (["Größen", "time,a,süß", "2026-03-01,1,süß"], False),
        (["Größen", ",".join([*REPORT, "Note"]), "a,x,1,1,1,1,süß"], False),
    ],
)
def test_only_a_name_must_be_in_utf_8(cli, lines, refused):
    said = cli("history", "import", write(*lines, encoding="cp1252"), code=int(refused)).said
    assert ("not in UTF-8" in said) == refused


def test_a_name_that_was_stored_garbled_imports_again():
    assert figures(write("name,value", "gr\ufffde,1"))[0][1] == "gr\ufffde"


@pytest.mark.parametrize(
    ("separator", "row"),
    [(";", "a;x;1.024;1.812;950,5;1.854"), (",", 'a,x,"1,024","1,812",950.5,"1,854"')],
)
def test_any_figure_of_a_model_report_settles_the_others(cli, separator, row):
    path = write(separator.join(REPORT), row, name="device_perf_a_x_2026_01_02.csv")
    [row] = read_model_report(Path(path)).rows
    assert (row.batch_size, [*row.figures.values()]) == (1024, [1812, 950.5, 1854])
    cli("merge", path)


def test_a_sweep_s_csv_points_to_its_json(cli):
    header = "test_name,operation_name,average_duration_ns,std_deviation_ns,timestamp"
    path = write(header, "test_a,a,5,0,2026-03-01T00:00:00", name="night.csv")
    assert "JSON, night.json" in cli("history", "import", path, code=1).said


@pytest.mark.parametrize("time", ["2026-03-02T03:00:00.25+01:00", "1772416800.25"])
def test_time_takes_what_a_cell_does(cli, time):
    cli("history", "import", write("a,1"), "--time", time)
    cli("history", "export", "-o", "all.csv")
    assert made.read("all.csv")[0]["time"] == "2026-03-02T02:00:00.250000+00:00"
    assert "in doubt" in cli("history", "import", "a.csv", "--time", "3/2/2026", code=2).err


def forge(name="a.json", samples=64, host="box-1", **config):
    measured = {
        "total_samples": samples,
        "total_time": samples / 32,
        "ttft": 9,
        "evaluation_score": 0,
    }
    result = {
        "model": "toy",
        "config": {"optimization_level": 1, "display_name": "a", "ttnn_total_ops": 5} | config,
        "batch_size": 8,
        "num_layers": -1,
        "device_info": {"device_name": host, "arch": "wormhole", "device_count": 2},
        "measurements": [{"measurement_name": k, "value": v} for k, v in measured.items()],
    }
    return write(json.dumps(result), name=name)


def test_a_forge_result_parts_settings_from_results_and_labels():
    [run] = runs_in(Path(forge()), Given(), print)
    assert (run.testbed, run.workload, run.host) == ("wormholex2", "toy, batch 8", "box-1")
    assert json.loads(run.config) == {"optimization_level": 1}
    assert {
        one.metric: (*one.samples, one.unit, one.higher_is_better) for one in run.measurements
    } == {
        "ttft": (9, "ms", False),
        "total_time": (1 / 32, "s/sample", False),
        "samples_per_sec": (32, "/s", True),
        "ttnn_total_ops": (5, "", False),
    }
    [longer] = read(forge(samples=128, display_name="b"))
    assert (longer.config, longer.measurements) == (run.config, run.measurements)


@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
def test_hosts_and_settings_are_exported_where_a_run_has_them(cli, as_json, name):
    def exported(*flags):
        cli("history", "export", "-o", name, *flags)
        return pl.read_csv(name) if name.endswith("csv") else pl.read_parquet(name)

    cli("history", "import", write("a,1"))
    assert exported().columns[-1] == "failure"
    cli("history", "import", forge(), forge("b.json", host="box-2", optimization_level=2))
    table = exported()
    assert {*table.select("host", "config").rows()} == {
        (None, None),
        ("box-1", '{"optimization_level": 1}'),
        ("box-2", '{"optimization_level": 2}'),
    }
    assert as_json("history", "import", name)["known"] == 3
    cli("history", "import", name, "--db", "copy.db")
    assert exported("--db", "copy.db").equals(table)
    Path(name).write_bytes(b"PAR1\x15 cut")
    assert "no Parquet export" in cli("history", "import", name, code=1).said


def test_an_op_of_a_per_op_csv_keeps_its_series_when_its_twin_is_inserted(cli, as_json):
    for day in range(1, 19):
        ops = [("Add", 10), ("Matmul 32 x 64 x 64", 50), ("Add", 40 if day < 13 else 52)]
        ops = [("start (signpost)", ""), *([("Add", 3)] if day >= 7 else []), *ops]
        rows = [f"{n},,,{op},0,{us},,8" for n, (op, us) in enumerate(ops, 2)]
        path = write(PER_OP, *(rows if day % 2 else rows[::-1]))
        cli("history", "import", path, "--time", f"2026-03-{day}", "--commit", f"c{day}")
    found = [(one["test"], one["commit"], one["percent"]) for one in changes(as_json)]
    inserted, slower = ("Add#3", "c7", None), ("Add#2", "c13", approx(30))
    assert sorted(one for one in found if "#" in one[0]) == [slower, inserted]


@pytest.mark.parametrize("writer", ["tt-perf-report", "classic"])
def test_a_real_per_op_csv_adds_up_to_its_trace(request, cli, as_json, data, writer):
    Path("out").mkdir()
    flags = [data / "traces" / "distilbert_2chips_2024.csv", "--csv", "out/ops.csv"]
    if writer == "classic":
        cli("classic", *flags)
    else:
        subprocess.run([request.getfixturevalue("peer"), *flags], check=True, capture_output=True)
    assert as_json("history", "import", "out")["added"] == 1
    assert "summary" in cli("history", "import", "out/ops_stacked.csv", code=1).said
    [run] = read("out/ops.csv", workload="bert")
    total_us = sum(float(row["Device Time"] or 0) for row in made.read("out/ops.csv"))
    assert (run.workload, run.measurements[0].samples) == ("bert", [approx(total_us * 1e3)])


@pytest.mark.parametrize(
    ("lines", "is_total"),
    [
        (["name,value", "a,1", "b,7", "Grand Total,9"], True),
        (["name;value", "a;1,25", "b;7,5", "Gesamt;8,75"], True),
        (["date,name,value", "2026-03-01,a,1", "2026-03-02,a,7", ",Sum,8"], True),
        (["commit,a,b", "abc1234,1,2", "abc1235,3,5", "Total,4,7"], True),
        (["name,value", "a,1", "b,7", "sum,3"], False),
        (["name,value", "a,7", "b,0", "c,7"], False),
    ],
)
def test_a_totals_row_is_warned_of(lines, is_total):
    read(write(*lines), notes := [])
    assert any("looks like a total" in note for note in notes) == is_total


@pytest.mark.parametrize(
    ("reader", "lines", "cells"),
    [
        ("wide_csv", ["time,a,b", "2026-03-01,1,2"], 4),
        ("per_op", [PER_OP, "2,1,,Add,0,5.5,,8"], 14),
    ],
)
def test_the_limit_of_cells(monkeypatch, reader, lines, cells):
    monkeypatch.setattr(f"tenspeed.history.formats.{reader}._MAX_CELLS", cells)
    assert read(write(*lines))
    with pytest.raises(TenspeedError, match=f"over {cells} cells"):
        read(write(*lines, lines[-1]))
