"""Each command that writes, on a full disk, in a read-only folder, killed, and twice at once."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import made

TENSPEED = [sys.executable, "-m", "tenspeed"]
WRITERS = {
    "report": "report t.csv --csv out/ops.csv --html out/page.html --perfetto out/t.pftrace",
    "baseline": "baseline t.csv -o out/targets.json",
    "check": "check t.csv --targets targets.json --junit out/gate.xml --export out/figures.json",
    "records": "check t.csv --targets targets.json --benchmark out",
    "shards": "merge nights/0.json -o out",
    "reports": "merge perf_bert_2026_01_01.csv -o out",
    "import": "history import nights --db out/tenspeed.db",
    "export": "history export -o out/all.csv",
    "parquet": "history export -o out/all.parquet",
    "nightly": "history export -o out",
    "site": "history site -o out",
}
ROOM = 300  # bytes in a file: less than any of them writes
# Python ignores the signal for a file that is too large. With it, a process dies in mid-write.
DIES_WRITING = f"""
import resource, signal, tenspeed.__main__
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
tenspeed.__main__.run()
"""


@pytest.fixture(autouse=True)
def _inputs(cli, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a cut .pyc would break later imports
    cli("baseline", made.write("t.csv", made.eager(*made.spell("abcdef"))), "-o", "targets.json")
    made.nights("nights", lambda _: {"test_add": 1000}, 3, board="n150", shape="32,32")
    cli("history", "import", "nights")
    Path("perf_bert_2026_01_01.csv").write_text(
        "Model, Setting, Batch, Inference Time (sec), Expected Inference Time (sec)\n"
        "bert, large, 8, 0.05, 0.06\n"
    )
    Path("out").mkdir()


def written(pattern="*"):
    return {path: path.read_bytes() for path in Path("out").rglob(pattern) if path.is_file()}


def earlier_run(cli, writer):
    """Its files, which the next run would change or add to."""
    cli(*WRITERS[writer].split())
    made.nights("nights", lambda _: {"test_add": 1000}, 5, board="n150", shape="32,32")
    return written()


@contextmanager
def full_disk(room=ROOM):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_one_error_and_changes_nothing(cli, writer):
    before = earlier_run(cli, writer)
    with full_disk():
        [error] = cli(*WRITERS[writer].split(), code=2).err.splitlines()
    assert error.startswith("Error: out")
    assert "room" in error
    assert written() == before


@pytest.mark.parametrize("source", ["tenspeed.db", "t.csv --workload toy"])
@pytest.mark.parametrize("sample", ["v1/history.sql", "v2/dump.sql"])
def test_a_store_on_a_full_disk_is_named_and_keeps_all(cli, as_json, source, sample):
    with closing(sqlite3.connect("out/old.db")) as store:
        store.executescript((Path(__file__).parent / "stored" / sample).read_text())
    before, words = written(), ["history", "import", *source.split(), "--db", "out/old.db"]
    with full_disk():
        [error] = cli(*words, code=2).err.splitlines()
    assert error.startswith("Error: out/old.db")
    assert written() == before
    assert as_json(*words)["added"]


def test_a_dashboard_whose_page_does_not_fit_keeps_the_old_pages_data(cli):
    before = earlier_run(cli, "site")
    cli("history", "import", "nights")
    with full_disk(room=20_000):
        assert "index.html" in cli(*WRITERS["site"].split(), code=2).err
    assert before.items() < written().items()
    cli(*WRITERS["site"].split())
    assert len(written()) == len(before)


@pytest.mark.parametrize("writer", ["baseline", "records", "import"])
def test_a_read_only_folder_is_one_error(cli, writer):
    before = earlier_run(cli, writer)
    Path("out").chmod(0o555)
    # Root may write anywhere, unless it gives that right up.
    plain = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    done = subprocess.run([*plain, *TENSPEED, *WRITERS[writer].split()], capture_output=True)
    [error] = done.stderr.decode().splitlines()
    assert (done.returncode, written()) == (2, before)
    assert error.startswith("Error: out")
    assert "yours to write" in error


@pytest.mark.parametrize("writer", ["baseline", "records", "shards", "import", "site"])
def test_a_killed_writer_leaves_no_part_of_a_result(cli, writer):
    before, words = earlier_run(cli, writer), WRITERS[writer].split()
    killed = subprocess.run([sys.executable, "-B", "-c", DIES_WRITING, *words])
    assert killed.returncode == -signal.SIGXFSZ
    assert before.items() <= written().items()
    if writer in ("records", "shards"):
        cli("history", "import", "out")
    cli(*words)


@pytest.mark.parametrize(("writer", "results"), [("records", 3), ("shards", 3), ("baseline", 1)])
def test_writers_at_once_lose_nothing(writer, results):
    command = [*TENSPEED, *WRITERS[writer].split()]
    running = [subprocess.Popen(command) for _ in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert len([json.loads(text) for text in written("*.json").values()]) == results
    assert not written(".*")


@pytest.mark.parametrize("damage", ["runs SET original = x'00'", "measurements SET samples = '['"])
def test_a_damaged_store_is_one_error(cli, damage):
    with closing(sqlite3.connect("tenspeed.db")) as store, store:
        store.execute(f"UPDATE tenspeed_{damage}")
    assert "tenspeed.db: the store cannot" in cli(*WRITERS["export"].split(), code=2).err


@pytest.mark.parametrize("title", ["", "Saved from a spreadsheet\n"])
def test_the_limit_of_a_line_is_exact(cli, title):
    header, first, *rest = Path("t.csv").read_text().splitlines(keepends=True)
    for length, code in ((2**20, 0), (2**20 + 1, 2)):
        long = first.replace("{}", "{" + "x" * (length - len(first)) + "}")
        Path("long.csv").write_text("".join([title, header, long, *rest]))
        assert ("over 1 MiB" in cli("report", "long.csv", code=code).err) == bool(code)


def test_a_stray_cell_far_from_the_table_is_refused_before_it_takes_all_memory(cli):
    cells = '<c r="A1"><v>1</v></c><c r="EZ1048576" t="n"><v>1</v></c><c r="XFD1048576" s="1"/>'
    with zipfile.ZipFile("t.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
        book.writestr("xl/worksheets/sheet1.xml", cells)
    assert "1,048,576 rows by 156 columns" in cli("report", "t.xlsx", code=2).said
