"""`history import` and `export`, on SQLite, PostgreSQL and git."""

import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

import made
from conftest import PASSWORD, wait_for
from made import job, night, nights, registry
from tenspeed import TenspeedError, compat
from tenspeed.history.formats import plain_csv
from tenspeed.history.formats.base import Given, ResultFile
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.history.importing import import_paths
from tenspeed.history.store import schema
from tenspeed.history.store.database import open_database
from tenspeed.measure.git import current_branch

HOSTILE = "=cmd|'; DROP TABLE tenspeed_runs; -- %s :x é"


on_sql = pytest.mark.parametrize("db", ["sqlite", "postgresql"], indirect=True)


def ask(db, query):
    if db.startswith("git+"):  # it has no view to query
        Path(".asked").unlink(missing_ok=True)
        import_paths([db], db := ".asked", Given())

    def run(connection):
        result = connection.execute(sa.text(query))
        return [tuple(row) for row in result] if result.returns_rows else None

    with open_database(db) as database:
        return database.write(run)


def write(name, document):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(document if isinstance(document, str) else json.dumps(document))
    return name


def test_the_dashboards_tree_in_any_order_again_and_again(as_json, db):
    for folder in ("data/daily", "data/workflow/p100a/large"):
        nights(folder, lambda _: {"test_a": 1000, "test_b": None}, 2)  # of the same names
    write("data/index.json", {"files": []})
    Path("data/latest").mkdir()
    shutil.copy("data/daily/1.json", "data/latest/latest_results.json")
    assert as_json("history", "import", "data/daily/1.json", "--db", db)["runs"] == 1
    for added in (3, 0):
        done = as_json("history", "import", "data", "--db", db)
        assert (done["runs"], done["added"], done["warnings"]) == (4, added, [])
    rows = ask(db, "SELECT testbed, test, value, failure FROM tenspeed_results ORDER BY 1, 2")
    assert [
        (bed, test, value and round(value, -2), bool(why)) for bed, test, value, why in rows[::2]
    ] == [
        (bed, *rest)
        for bed in ("n150/small", "p100a/large")
        for rest in (("test_a", 1000, False), ("test_b", None, True))
    ]


@pytest.mark.parametrize(
    ("path", "fields", "flags", "testbed"),
    [
        ("workflow/n150/large/a.json", {"board": "p150", "shape": "1,1,32,32"}, [], "p150/small"),
        ("workflow/n150/large/a.json", {"board": "p150"}, [], "n150/large"),
        (
            "a.json",
            {"board": "n150", "shape": "64,128", "options": {"memory": "l1"}},
            [],
            "n150/64x128-l1",
        ),
        ("daily/a.json", {"board": "p150", "shape": "32,32"}, ["--testbed", "mine"], "mine"),
        ("a.json", {}, [], "unknown"),
    ],
)
def test_the_testbed(as_json, path, fields, flags, testbed):
    done = as_json("history", "import", write(path, night({"test_a": [1]}, **fields)), *flags)
    assert ask("tenspeed.db", "SELECT testbed FROM tenspeed_results") == [(testbed,)]
    assert ("--testbed" in " ".join(done["warnings"])) == (testbed == "unknown")


@pytest.mark.parametrize("order", [("part", "whole"), ("whole", "part")])
def test_the_fuller_form_of_a_run_is_kept(cli, db, order):
    write("part", night({"test_a": [1]}, ["test_b"]))
    write("whole", night({"test_a": [1], "test_b": [2]}, rerun_mode=True))
    cli("history", "import", *order, "--db", db)
    assert ask(db, "SELECT value FROM tenspeed_results ORDER BY test") == [(1,), (2,)]


def test_oddities_are_warnings(as_json):
    odd = night(
        {"test_a": [5, 0], "test_b": [5]}, git_commit_id="unknown", successful_tests=9, more=1
    )
    odd["results"][1] |= {"average_duration_ns": 50, "timestamp": "2025-01-01T00:00:00"}
    odd["results"].append(odd["results"][1])
    write("daily/odd.json", odd)
    write("daily/empty.json", night({}, ["test_a"]))
    write("daily/shard.json", night({"test_c": [1]}, shard={"index": 1, "count": 2, "plan": ""}))
    said = " ".join(as_json("history", "import", "daily")["warnings"])
    for words in (
        "zero or",
        "averages",
        "twice",
        "counts",
        "UTC",
        "commit is",
        "older",
        "outage",
        "shard",
    ):
        assert words in said
    values = ask(
        "tenspeed.db", "SELECT test, value FROM tenspeed_results WHERE value > 0 ORDER BY 1"
    )
    assert values == [("test_a", 5), ("test_b", 5)]


def test_a_broken_file_is_named_and_the_rest_imported(as_json, cli, db):
    nights("daily", lambda _: {"test_a": 1000}, 2)
    for name, content in {
        "cut.json": '{"metadata": {',
        "notes.csv": "a,b\n",
        "x.json": "[1]",
    }.items():
        write(f"daily/{name}", content)
    done = as_json("history", "import", "daily", "--db", db, code=1)
    assert (done["runs"], [why.split(":")[0] for why in done["broken"]]) == (
        *(2, ["daily/cut.json", "daily/notes.csv", "daily/x.json"]),
    )
    assert "no such file" in cli("history", "import", "absent", "--db", db, code=2).err


def test_every_kind_of_result(as_json, cli, db, monkeypatch):
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    compat.prep_perf_report("bert", 8, 12.0, 0.5, 20.0, 0.6, "bf16")
    cli("merge", ".", "-o", "merged", "--benchmark", "records")
    write(
        "device_perf_measurements_toy.json",
        '{"decoder-mid": {"Mm_0": {"kernel_duration": 7, "op_to_op": NaN}}}',
    )
    write("plain.csv", "\ufeffName;Value;Unit\r\nload;1,5;s\r\nload;2,5;s\r\nserve;9;tokens/s\r\n")
    for _ in range(2):
        assert as_json("history", "import", ".", "--db", db, "--testbed", "t")["runs"] == 3
    rows = ask(db, "SELECT test, metric, unit, higher_is_better, value FROM tenspeed_results")
    for row in (
        ("bert (bf16)", "throughput_iter_per_s", "/s", True, 16),
        ("bert (bf16)", "inference_time_s", "s", False, 0.5),
        ("decoder-mid Mm_0", "kernel_duration", "ns", False, 7),
        ("decoder-mid Mm_0", "op_to_op", "ns", False, None),
        ("load", "value", "s", False, 2),
        ("serve", "value", "tokens/s", True, 9),
    ):
        assert row in rows
    assert not [row for row in rows if "expected" in row[1]]


@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "a", "1", "nan", "1,234", '"', "2026-01-01", "higher"]), max_size=5
        )
    )
)
def test_any_csv_is_read_or_refused(rows):
    text = "\n".join(["name;value;time;better", *map(";".join, rows)])
    file = ResultFile(Path("x.csv"), text.encode(), datetime(2026, 1, 1))
    try:
        runs = plain_csv.FORMAT.read(file, Given(), print)
    except TenspeedError as error:
        assert "x.csv" in str(error)
    else:
        assert {x for run in runs for one in run.measurements for x in one.samples} <= {1}


def test_an_export_loses_nothing(cli, as_json, db):
    nights("daily", lambda day: {HOSTILE: 1000, "test_b": day and 5000}, 2, extra="kept")
    cli("history", "import", "daily", "--db", db)
    cli("history", "import", write("p.csv", "x,0.1\n"), "--db", db, "--branch", "pull/a")
    for name in ("all.csv", "all.parquet", "tree"):
        said = cli("history", "export", "--db", db, "-o", name).said
    assert "1 run came from no sweep" in said
    written = sorted(Path("tree/workflow/n150/small").iterdir())
    assert [p.read_bytes() for p in written] == [
        Path(f"daily/{n}.json").read_bytes() for n in (0, 1)
    ]
    assert made.read("all.csv")[1]["test"] == f"'{HOSTILE}"
    table = pl.read_parquet("all.parquet")
    assert (len(table), table["test"][1], table["failure"].count()) == (11, HOSTILE, 1)

    assert as_json("history", "import", "all.csv", "tree", "--db", db)["known"] == 5
    cli("history", "import", "all.csv", "--db", "copy.db")
    cli("history", "export", "--db", "copy.db", "-o", "again.csv")
    assert Path("again.csv").read_text() == Path("all.csv").read_text()


@on_sql
def test_eight_writers_at_once_and_one_killed(db, as_json):
    tests = {f"test_{n}": 1000 for n in range(50)}
    nights("shared/daily", lambda _: tests, 20)
    command = [sys.executable, "-m", "tenspeed", "history", "import", "--db", db]
    nights("long/workflow/killed/x", lambda _: tests, 1500)
    killed = subprocess.Popen([*command, "long"])
    writers = [
        subprocess.Popen([*command, "shared", nights(f"workflow/b{n}/x", lambda _: tests, 5)])
        for n in range(7)
    ]

    def has_begun():
        try:
            return ask(db, "SELECT 1 FROM tenspeed_runs WHERE testbed = 'killed/x' LIMIT 1")
        except TenspeedError:
            return False

    wait_for(has_begun)
    killed.kill()
    assert [one.wait() for one in (killed, *writers)] == [-9, *[0] * 7]
    sizes = ask(
        db,
        "SELECT (SELECT count(*) FROM tenspeed_measurements WHERE run_id = id) FROM tenspeed_runs",
    )
    assert {*sizes} == {(50,)}
    assert ask(db, "SELECT count(*) FROM tenspeed_runs WHERE testbed <> 'killed/x'") == [(55,)]


@on_sql
def test_the_migrations_make_the_schema_and_a_newer_store_is_untouched(cli, db):
    cli("history", "import", write("a.json", night({"test_a": [1]})), "--db", db)
    with open_database(db) as database, database.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
    ask(db, "UPDATE tenspeed_version SET version_num = '99'")
    before = [path.read_bytes() for path in Path().glob("*.db")]
    for words in (["import", "a.json"], ["changes"]):
        assert "version 99" in cli("history", *words, "--db", db, code=2).err
    assert [path.read_bytes() for path in Path().glob("*.db")] == before


def test_what_is_no_store(cli):
    assert "no history there" in cli("history", "changes", code=2).err
    assert not Path("tenspeed.db").exists()
    write("a.json", night({"test_a": [1]}))
    assert "not a database" in cli("history", "import", "a.json", "--db", "a.json", code=2).err


def test_a_password_is_never_printed(cli, postgres):
    bare = postgres.replace(f":{PASSWORD}", "")
    for url in (
        f"{postgres}absent",
        f"{postgres}postgres",
        postgres.replace(PASSWORD, f"{PASSWORD}x") + "postgres",
        postgres.replace(PASSWORD, f"a@{PASSWORD}") + "postgres",
        f"{bare}absent?password={PASSWORD}",
        postgres.replace("postgresql", "mysql"),
        f"host=127.0.0.1 password={PASSWORD}",
    ):
        assert PASSWORD not in cli("history", "changes", "--db", url, code=2).said


def test_check_and_suites_record_straight_into_it(cli, db, monkeypatch):
    made.write("t.csv", made.eager(made.op("Mm", 500)))
    cli("baseline", "t.csv", "-o", "toy.json")
    cli("check", "t.csv", "--targets", "toy.json", "--db", db)
    monkeypatch.setenv("GITHUB_HEAD_REF", "main")
    path = registry(job("a", "echo speed,5 > out.csv", report="out.csv"), job("b", "false"))
    cli("suite", "run", path, "--sku", "wh_n150", "--db", db, code=1)
    cli("suite", "run", path, "--sku", "wh_n150", "--db", db, "--rerun", code=1)
    rows = ask(
        db, "SELECT test, testbed, branch, workload, failure FROM tenspeed_results ORDER BY 1"
    )
    assert rows == [
        ("a", "wh_n150", "pull/main", "suite", None),
        *[("b", "wh_n150", "pull/main", "suite", "it exited with 1")] * 2,
        ("model Mm_0", "n150", "main", "toy", None),
        ("speed", "wh_n150", "pull/main", "", None),
    ]


def test_a_sweep_records_straight_into_it(rig, cli, as_json):
    rig("test_a.py", "def test_a(): run(5)")
    cli("sweep", "test_a.py", "--repeat", 1, "--shape", "32,32", "-o", "out", "--db", "h.db")
    assert ask("h.db", "SELECT testbed, method, value FROM tenspeed_results") == [
        ("n150/small", "batched", 5)
    ]
    assert as_json("history", "import", "out", "--db", "h.db")["known"] == 1


def values(db="tenspeed.db", columns="test, value"):
    return sorted(ask(db, f"SELECT {columns} FROM tenspeed_results"))


def test_runs_that_only_look_alike_are_all_kept(cli, db):
    flags = "--db", db, "--commit", "abc", "--time", "2026-01-01", "--testbed", "t"
    cli("history", "import", write("a.csv", "mm,1"), write("b.csv", "conv,2"), *flags)
    cli("history", "import", write("a.csv", "mm,9"), *flags, "--branch", "pull/1")
    for month in (2, 3):
        rows = f"run,name,value,time\n1,x,{month},2026-0{month}-01"
        cli("history", "import", write("c.csv", rows), *flags)
    assert values(db, "branch, test, value") == [
        *(("main", "conv", 2), ("main", "mm", 1), ("main", "x", 2), ("main", "x", 3)),
        ("pull/1", "mm", 9),
    ]


def test_a_corrected_file_wins_with_a_warning(as_json):
    for value in (5, 6, 7, 8):
        write("daily/a.csv", f"name,value,date\nx,{value},2026-01-01")
        done = as_json("history", "import", "daily")
        assert (values(), "other figures" in str(done["warnings"])) == ([("x", value)], value > 5)


def test_a_testbed_or_commit_given_later_completes_a_run(as_json):
    write("a.json", night({"test_a": [1]}, git_commit_id="unknown"))
    for flags in ([], ["--testbed", "t"], ["--testbed", "t", "--commit", "abc"], []):
        assert as_json("history", "import", "a.json", *flags)["runs"] == 1
    assert values(columns="testbed, commit_id") == [("t", "abc")]


def test_a_bare_commit_is_mains_only_if_main_has_it(cli):
    made.git("init", "-b", "main")
    made.git("commit", "--allow-empty", "-m", "first")
    made.git("checkout", "--detach")
    assert current_branch() is None
    made.git("commit", "--allow-empty", "-m", "second")
    assert current_branch() == "detached"


def test_any_testbed_and_branch_come_back_from_a_folder(cli):
    write("a.json", night({"test_a": [1]}))
    cli("history", "import", "a.json", "--testbed", "galaxy")
    cli("history", "import", "a.json", "--testbed", "../x/y", "--branch", "pull/3")
    cli("history", "export", "-o", "tree")
    cli("history", "import", "tree", "--db", "copy.db")
    assert values("copy.db", "testbed, branch") == [("../x/y", "pull/3"), ("galaxy", "main")]


@pytest.mark.parametrize("row", ["x,1e308,\nx,1e308,", "x,1,0001-01-01T00:00:00+05:00"])
def test_what_is_out_of_range_is_a_broken_file(as_json, row):
    write("bad.csv", f"name,value,time\n{row}")
    assert as_json("history", "import", "bad.csv", write("a.csv", "x,1"), code=1)["runs"] == 1


def test_which_way_is_better():
    higher = "samples/sec GBps qps hit_rate speedup realtime_fps runtime_throughput t/s/u top1"
    lower = "ms_per_step us_per_sample prefill_128_tokens time_to_first_token error_rate mm/small"
    names = [*higher.split(), *lower.split()]
    assert [name for name in names if higher_is_better(name)] == higher.split()
    assert not higher_is_better("cycles", "bandwidth_test")
