"""What each release stored opens whole, and can be copied into any other kind of store."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import psycopg
import pytest

import made
from conftest import PASSWORD, ROOT
from tenspeed.cli import alert as command
from tenspeed.history.store.database import open_database
from tenspeed.history.store.runs import add, every_run
from tenspeed.history.store.schema import deliveries
from tenspeed.records import Measurement, Run

STORED = ROOT / "tests/stored"
EVENT = (STORED / "v1/event.txt").read_text()
TOY = {
    "host": "made-up",
    "command": "python toy.py",
    "outline": '{"made": "up"}',
    "measurements": [
        Measurement("total", [7.0]),
        Measurement("rate", [], "speed", "/s", True, "it hung"),
    ],
}


@pytest.fixture(autouse=True)
def _while_the_step_is_news(monkeypatch):
    class Then(datetime):
        now = staticmethod(lambda _: datetime(2027, 1, 1, tzinfo=timezone.utc))

    monkeypatch.setattr(command, "datetime", Then)


def restore(sample, db):
    if db.startswith("git+"):
        made.git("clone", db[4:], "clone")
        shutil.copytree(STORED / sample, "clone", dirs_exist_ok=True)
        for words in (("add", "."), ("commit", "-m", "A sample"), ("push", "origin", "HEAD")):
            made.git(*words, cwd="clone")
    elif db.startswith("postgresql"):
        with psycopg.connect(db) as connection:
            connection.execute((STORED / sample).read_text())
    else:
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript((STORED / sample).read_text())
    return db


@pytest.fixture
def reads_whole(cli, as_json):
    def check(db):
        cli("history", "export", "--db", db, "-o", "now.csv")
        rows = [row for row in made.read("now.csv") if row["branch"] == "main"]
        assert {row.pop("host", "") for row in rows} == {""}  # a later run may add the column
        assert rows == made.read(STORED / "v1/history.csv")
        cli("history", "export", "--db", db, "-o", "files")
        [sweep] = Path("files").rglob("*.json")
        assert sweep.read_bytes() == (STORED / "v1/sweep.json").read_bytes()
        events = as_json("history", "changes", "--db", db)["events"]
        [step] = (one for one in events if one["kind"] == "step")
        assert (step["id"], step["mark"]["note"]) == (EVENT, "Made up")

    return check


@pytest.fixture
def is_whole(reads_whole, cli, as_json, server):
    def check(db):
        def is_due():
            due = as_json("history", "alert", "--dry-run", "--db", db)["messages"]
            return EVENT in [one["event"] for one in due]

        reads_whole(db)
        cli("history", "triage", EVENT, "new", "--db", db)
        assert not is_due()
        with open_database(db) as database:
            database.write(lambda connection: connection.execute(deliveries.delete()))
        assert is_due()  # so it was the stored delivery that held it back

    return check


def toy_of(db):
    with open_database(db) as database:
        [run] = (run for run in every_run(database) if run.branch == "toy")
    return {name: getattr(run, name) for name in TOY}


@pytest.mark.parametrize(
    ("db", "sample"),
    [
        ("sqlite", "v1/history.sql"),
        ("postgresql", "v1-postgresql/dump.sql"),
        ("sqlite", "v2/dump.sql"),
        ("git", "git-1"),
    ],
    indirect=["db"],
)
def test_it_opens_whole_and_takes_a_models_run(db, sample, is_whole, as_json):
    is_whole(restore(sample, db))
    again = STORED / "v1/sweep.json", STORED / "v1/history.csv"
    assert as_json("history", "import", *again, "--db", db)["known"] == 14
    if sample.startswith("v1"):
        labels = dict.fromkeys(("testbed", "branch", "method", "commit", "origin"), "toy")
        with open_database(db) as database:
            add(database, [Run(**labels, time=made.NEW_YEAR, **TOY)])
    assert toy_of(db) == TOY


def test_a_store_is_copied_whole_there_and_back(db, is_whole, as_json):
    restore("v2/dump.sql", "old.db")
    for added in (14, 0):
        done = as_json("history", "import", "old.db", "--db", db)
        assert (done["runs"], done["added"]) == (14, added)
    as_json("history", "import", db, "--db", "back.db")
    with open_database("back.db") as database, database.reading() as connection:
        assert len(connection.execute(deliveries.select()).all()) == 2
    for place in (db, "back.db"):
        assert toy_of(place) == TOY
        is_whole(place)


def test_a_copy_sets_known_runs_aside_and_keeps_a_later_mark(cli, as_json):
    restore("v1/history.sql", "old.db")
    cli("history", "import", "old.db")
    cli("history", "triage", "2026-12-15", "restored")
    cli("history", "triage", EVENT, "noise")
    cli("history", "import", "old.db")
    found = as_json("history", "changes")
    assert [one["mark"]["word"] for one in found["events"] if one["mark"]] == ["noise"]
    assert "set aside by hand" in str(found["warnings"])
    assert "also the store" in cli("history", "import", "./tenspeed.db", code=2).said
    assert "as it is" in cli("history", "import", "old.db", "--testbed", "x", code=2).said


def test_an_old_file_that_may_not_be_written_is_still_read(reads_whole):
    # No mode stops root, but SQLite opens a file read-only if its "write version" is above 2.
    content = bytearray(Path(restore("v1/history.sql", "old.db")).read_bytes())
    content[18] = 3
    Path("old.db").write_bytes(content)
    reads_whole("old.db")
    assert Path("old.db").read_bytes() == content


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_someone_who_may_only_read_an_old_database(db, cli, reads_whole):
    name = db.rpartition("/")[2]
    reader = db.replace("bench:", f"{name}:")
    with psycopg.connect(restore("v1-postgresql/dump.sql", db), autocommit=True) as owner:
        owner.execute(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
        owner.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
        reads_whole(reader)
        owner.execute(f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC")
        assert "Have its owner run" in cli("history", "changes", "--db", reader, code=2).said
        cli("history", "changes", "--db", db)
        reads_whole(reader)
