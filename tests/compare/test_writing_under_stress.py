"""Targets with layers or from a plan, the page with source, and --brief: killed, or out of room."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import made
from made_plan import MadePlan
from tenspeed.formats import targets

WRITERS = {
    "layers": "baseline t.csv -o out/file",
    "plan": "baseline plan.jsonl -o out/file",
    "update": "baseline plan.jsonl -o out/file --update",
    "page": "report plan.jsonl --html out/file",
}
ROOM = 300  # bytes in a file: less than any of them writes
# The kernel sends SIGXFSZ in the middle of the write, and this turns it into SIGKILL.
KILLED = f"""
import os, resource, signal, tenspeed.__main__
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
tenspeed.__main__.run()
"""


@pytest.fixture(autouse=True)
def _inputs(cli, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a cut .pyc would break later imports
    made.write("t.csv", made.eager(*made.spell("x abcd abcd abcd y")))
    Path("model.py").write_text("x = ttnn.relu(x)\n")
    plan = MadePlan(folder=Path.cwd())
    plan.unary(plan.write(32, 64, at=2))
    plan.save(Path("plan.jsonl"))
    Path("out").mkdir()
    cli(*WRITERS["plan"].split())


def written():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_one_error_and_changes_nothing(cli, writer):
    before, limit = written(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, limit[1]))
    try:
        [error] = cli(*WRITERS[writer].split(), code=2).err.splitlines()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert error.startswith("Error: out/file: cannot write it")
    assert written() == before


@pytest.mark.parametrize("writer", ["layers", "update", "page"])
def test_a_killed_writer_keeps_the_old_file_and_the_next_clears_up(cli, writer):
    before, words = written(), WRITERS[writer].split()
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED, *words])
    assert killed.returncode == -signal.SIGKILL
    assert before.items() < written().items()
    cli(*words)
    assert [*written()] == ["file"]


def test_a_brief_answer_that_cannot_be_written_is_one_error():
    words = [sys.executable, "-m", "tenspeed", "report", "t.csv", "--json", "--brief"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    [error] = done.stderr.splitlines()
    assert (done.returncode, "No space left" in error) == (2, True)


def test_targets_are_written_only_if_they_can_be_read(cli, monkeypatch):
    cli(*WRITERS["layers"].split())
    size = len(written()["file"])
    monkeypatch.setattr(targets, "MAX_BYTES", size)
    cli(*WRITERS["layers"].split())
    cli("check", "t.csv", "--targets", "out/file")
    monkeypatch.setattr(targets, "MAX_BYTES", size - 1)
    assert "`check` cannot read" in cli(*WRITERS["layers"].split(), code=2).err


def test_half_a_character_in_the_targets_of_a_plan_is_one_error(cli):
    document = json.loads(written()["file"])
    document["_tenspeed"]["plan"]["ops"][0]["name"] = "\ud800"
    Path("out/file").write_text(json.dumps(document))
    assert "out/file: it is not JSON" in cli(*WRITERS["update"].split(), code=2).err
