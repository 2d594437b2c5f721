import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import psycopg
import pytest
from click.testing import CliRunner
from hypothesis import settings

import made
import servers
from made import lacks
from tenspeed.cli import main

ROOT = Path(__file__).parent.parent
PASSWORD = "made-up-s3cret"
PRELUDE = """\
import json, os, pathlib, signal, subprocess, sys, time
import pytest
import recorded_card as card

def run(*times):
    card.run(*(card.op("UnaryDeviceOperation", ns) for ns in times))

def note(name, text=""):
    with open(name, "a") as file:
        print(text, file=file)
"""
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


def need(path, why):
    return path if path.exists() else lacks(why)


def commands(command=main, name="tenspeed"):
    """Every command and group, by the words that call it."""
    found = {name: command}
    for word, sub in getattr(command, "commands", {}).items():
        found |= commands(sub, f"{name} {word}")
    return found


def stand_in(monkeypatch, name, script):
    """A program of that name, first on PATH."""
    path = Path("bin", name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


@pytest.fixture
def cards(cli, monkeypatch):
    """The addresses of a made-up machine's two cards. See tests/rig/tt_smi.py."""
    addresses = ["0000:0a:00.0", "0000:0b:00.0"]
    for address in addresses:
        Path("pci", address).mkdir(parents=True)
        Path("pci", address, "vendor").write_text("0x1e52\n")
    monkeypatch.setattr("tenspeed.measure.machine.PCI_DEVICES", Path("pci"))
    stand_in(monkeypatch, "tt-smi", f'exec "{sys.executable}" "{ROOT}/tests/rig/tt_smi.py" "$@"')
    return addresses


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """So that no test leaves a file in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _tell_nobody(monkeypatch):
    """Wherever the tests run, they reach neither its Slack nor its job summary."""
    for name in [
        n
        for n in os.environ
        if n.startswith(
            (
                "GITHUB_",
                "SLACK_",
                "TENSPEED_FAILURES",
                "TENSPEED_DB",
                "TENSPEED_SMTP",
                "TENSPEED_GIT",
            )
        )
    ]:
        monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch):
    with servers.slack_server() as server:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """GitHub, and the environment of a job of its pull request 7."""
    folder = tmp_path_factory.mktemp("job")
    with servers.github_server() as hub:
        hub.event, hub.summary, hub.output = (folder / n for n in ("event", "summary", "output"))
        hub.event.write_text('{"pull_request": {"number": 7, "head": {"sha": "abcdef123456"}}}')
        job = {"API_URL": hub.url, "TOKEN": servers.JOB_TOKEN, "REPOSITORY": "made/up", "RUN_ID": 9}
        job |= {"EVENT_PATH": hub.event, "STEP_SUMMARY": hub.summary, "OUTPUT": hub.output}
        for name, value in job.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub


@pytest.fixture
def mailbox(monkeypatch):
    with servers.mail_server() as box:
        monkeypatch.setenv("TENSPEED_SMTP_URL", f"smtp://127.0.0.1:{box.port}")
        yield box


@pytest.fixture
def data():
    return need(ROOT.parent / "shared" / "data", "the real traces in ../shared/data are absent")


@pytest.fixture
def peer():
    return need(ROOT / ".venv-peer/bin/tt-perf-report", "no tt-perf-report: run `make peers`")


@pytest.fixture
def visualizer_python():
    return need(ROOT / ".venv-visualizer/bin/python", "no ttnn-visualizer: run `make peers`")


@pytest.fixture(scope="session")
def rig_env():
    """The environment in which `python` is the rig's."""
    script = need(ROOT / ".venv-rig/installed", "no profiler: run `make rig`").with_name("env.sh")
    shown = subprocess.check_output(["bash", "-c", 'source "$0" && env -0', script], text=True)
    pairs = (pair.split("=", 1) for pair in shown.split("\0") if pair)
    env = {n: value for n, value in pairs if not n.startswith(("PYTEST_", "GITHUB_", "SLACK_"))}
    paths = str(ROOT / "tests/rig/quick"), env.get("PYTHONPATH")
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@pytest.fixture
def rig(rig_env, cli, monkeypatch):
    """Puts the rig on PATH. Call it with a test file's name and text; `run(ns)` is an op there."""
    for name, value in rig_env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("STARTED_BY", str(Path.cwd()))

    def write(name, text):
        Path(name).write_text(PRELUDE + textwrap.dedent(text), encoding="utf-8")
        return name

    return write


@pytest.fixture
def mock_card(rig, rig_env, tmp_path_factory, monkeypatch):
    """Call it with a board's name, and whole models run on the rig. See tests/rig/mock_card.py."""
    from tenspeed.measure.mock import set_up

    def plug_in(board):
        [package] = Path(rig_env["TT_METAL_HOME"]).parent.glob("venv/lib/*/site-packages/ttnn")
        for name, value in set_up(board, package, tmp_path_factory.mktemp("mock")).items():
            monkeypatch.setenv(name, value)

    return plug_in


def left_running():
    """The processes that this test's commands started, and that are still there."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            ours = process.environ().get("STARTED_BY") == str(Path.cwd())
            found += [process] * (ours and process.status() != psutil.STATUS_ZOMBIE)
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@pytest.fixture(scope="session")
def postgres():
    """A server of our own on loopback, as a URL that lacks only a database's name."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not programs:
        lacks("no PostgreSQL: install Debian's postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        data, run = f"{folder}/data", {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        flags = (
            "-U",
            "bench",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-sync",
        )
        subprocess.run([programs[-1], *flags, data], check=True, **run)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        where = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        control = [programs[-1].with_name("pg_ctl"), "-D", data, "-w"]
        subprocess.run([*control, "-l", "log", "-o", where, "start"], check=True, **run)
        yield f"postgresql://bench:{PASSWORD}@127.0.0.1:{port}/"
        subprocess.run([*control, "-m", "immediate", "stop"], check=True, **run)


@pytest.fixture
def git_db(cli, monkeypatch):
    """An empty bare repository as a store, with a cache of the test's own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(".cache").absolute()))
    made.git("init", "--bare", "-b", "trunk", ".my history.git")
    return f"git+{Path('.my history.git').absolute()}"


@pytest.fixture(params=["sqlite", "postgresql", "git"])
def db(request, cli):
    """An empty store of each kind."""
    if request.param == "git":
        return request.getfixturevalue("git_db")
    if request.param == "sqlite":
        return "my history?.db"
    server, name = request.getfixturevalue("postgres"), f"t{os.urandom(6).hex()}"
    with psycopg.connect(f"{server}postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return server + name


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def said(self):
        """All that was printed, with line wrapping undone."""
        return " ".join(f"{self.out} {self.err}".split())


@pytest.fixture
def cli():
    """Runs tenspeed. A traceback fails the test."""

    def run(*args, code=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, args)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def as_json(cli):
    """A command's JSON. A list among the arguments is made-up rows, and is written to a file."""

    def run(*args, code=0):
        paths = [
            made.write(f"t{n}.csv", a) if isinstance(a, list) else a for n, a in enumerate(args)
        ]
        return json.loads(cli(*paths, "--json", code=code).out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def report(cli):
    """`report --json`, of paths or of made-up rows."""

    def run(trace, *args):
        if isinstance(trace, list):
            trace = made.write("trace.csv", trace)
        return json.loads(cli("report", trace, *args, "--json").out, parse_constant=pytest.fail)

    return run
