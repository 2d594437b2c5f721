"""No command destroys a trace or a store, fills the disk, or leaves drafts for good."""

import gzip
import io
import os
import sqlite3
import subprocess
import sys
import tempfile
import unicodedata
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import made
import tenspeed
from tenspeed import files
from tenspeed.trace import source

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
ROWS = made.eager(*made.spell("abc"))
TEXT = made.text(ROWS)


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, TEXT)
    return buffer.getvalue()


def store():
    with closing(sqlite3.connect("made.db")) as database:
        database.execute("create table runs (id)")
    return Path("made.db").read_bytes()


FORMS = {
    "plain": TEXT.encode,
    "gzip": lambda: gzip.compress(TEXT.encode()),
    "zip": lambda: zipped("trace.csv"),
    "zip of two": lambda: zipped("a.csv", "b.csv"),
    "workbook": lambda: zipped("xl/workbook.xml"),
    "byte-order mark": lambda: TEXT.encode("utf-8-sig"),
    "UTF-16": lambda: TEXT.encode("utf-16"),
    "semicolons": lambda: made.text(ROWS, delimiter=";").encode(),
    "title rows": lambda: f"My run\n\n{TEXT}".encode(),
    "reordered": lambda: f"{made.KERNEL},OP CODE\n5,a\n".encode(),
    "store": store,
}
WRITERS = [
    "baseline in.csv -o out.csv",
    "report in.csv --csv out.csv",
    "report in.csv --html out.csv",
    "report in.csv --perfetto out.csv",
    "diff in.csv in.csv --markdown out.csv",
    "classic in.csv --csv out.csv --no-summary",
]


@pytest.mark.parametrize("form", FORMS)
def test_no_form_of_a_trace_or_store_is_replaced(cli, form):
    made.write("in.csv", ROWS)
    Path("out.csv").write_bytes(content := FORMS[form]())
    cli("baseline", "in.csv", "-o", "out.csv", code=2)
    assert Path("out.csv").read_bytes() == content


@pytest.mark.parametrize("command", WRITERS)
def test_each_command_replaces_its_own_output_but_no_trace(cli, command):
    made.write("in.csv", ROWS)
    cli(*command.split())
    cli(*command.split())
    Path("out.csv").write_bytes(content := FORMS["UTF-16"]())
    cli(*command.split(), code=2)
    assert Path("out.csv").read_bytes() == content


@pytest.mark.parametrize(
    ("limit", "value", "tail", "words"),
    [
        ("MAX_ROWS", 5000, "x" * 999 + "\n", "rows"),
        ("MAX_BYTES", 5 * 2**20, "x" * 999 + "\n", "GiB"),
        ("MAX_ROWS", 10**7, "x" * 1000, "line"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_archive_over_a_limit_is_refused_with_little_written(
    monkeypatch, limit, value, tail, words, encoding
):
    written = []
    monkeypatch.setattr(source, limit, value)
    monkeypatch.setattr(source, "_FEW_BYTES", 2**20)
    monkeypatch.setattr(source, "_save", lambda blocks, _: written.extend(map(len, blocks)))
    Path("big.gz").write_bytes(gzip.compress((TEXT + tail * 8000).encode(encoding)))
    with pytest.raises(tenspeed.TenspeedError, match=words):
        tenspeed.load("big.gz")
    assert sum(written) < 3 * 2**20


def test_a_well_packed_archive_within_the_limits_is_read_whole(monkeypatch):
    monkeypatch.setattr(source, "_MAX_UNCHECKED_BYTES", 1000)
    rows = made.eager(*made.spell("abc" * 3000))
    Path("big.gz").write_bytes(gzip.compress(made.text(rows).encode()))
    assert tenspeed.report(tenspeed.load("big.gz"), everything=True).totals.ops == 9000


@pytest.mark.parametrize("command", ["report", "classic"])
def test_csv_exports_hold_no_control_characters(cli, command):
    odd = made.op("a\x1b[31m\x07\x7f\x9bb\tc", LOC="x\ny") | {"Odd\x1b (%)": 5}
    made.write("in.csv", made.eager(made.signpost("s\x08"), odd))
    cli(command, "in.csv", "--csv", "out.csv")
    for path in Path().glob("out*.csv"):
        lines = path.read_text().split("\n")
        assert "a?[31m???b c" in lines[1] + lines[2]
        assert not [c for line in lines for c in line if unicodedata.category(c) == "Cc"]


HOLDER = """
import pathlib, sys
from tenspeed.drafts import draft_file, draft_folder
with draft_file(pathlib.Path("out")), draft_folder() as folder:
    (folder / "plain").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_drafts_are_cleared_once_their_command_is_killed_and_not_before(cli, monkeypatch):
    out, temporary = Path("out"), Path("temporary").resolve()
    for own in (out / ".tenspeed-cache", temporary / "tenspeed-baseline"):
        own.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    made.write("in.csv", ROWS)

    def left():
        cli("report", "in.csv", "--csv", "out/ops.csv")
        return [len([*folder.glob("*tenspeed-*")]) for folder in (out, temporary)]

    with subprocess.Popen(
        [sys.executable, "-c", HOLDER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as holder:
        holder.stdout.readline()
        assert left() == [2, 2]
        holder.kill()
    assert left() == [1, 1]


def test_a_replaced_file_keeps_its_mode():
    Path("out").touch(mode=0o640)
    files.write("out", b"new")
    assert (Path("out").read_bytes(), Path("out").stat().st_mode & 0o777) == (b"new", 0o640)
