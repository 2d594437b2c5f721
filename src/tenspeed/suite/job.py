"""One job of a suite: its command under a timeout, and the reports that it must leave."""

import glob
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import IO

from tenspeed import files
from tenspeed.drafts import draft_file
from tenspeed.measure import process
from tenspeed.output.github import FAILURES_FILE
from tenspeed.suite.registry import Job

_MODEL_REPORTS = "perf_*_????_??_??.csv", "device_perf_*_????_??_??.csv"
_LAST_LINES = 5
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@dataclass(frozen=True)
class Ending:
    code: int | None  # None after a timeout
    figures: list[str]
    last_lines: list[str]
    reports: list[Path]  # that this job wrote
    absent: list[str]  # the report patterns that matched no new file


def run_job(job: Job, log: Path, echo: Callable[[list[str]], None]) -> Ending:
    owed = [job.report] if isinstance(job.report, str) else job.report
    # Slurm's tasks share the folder, so there a new report may be another job's.
    unasked = () if "SLURM_ARRAY_TASK_ID" in os.environ else _MODEL_REPORTS
    before = {pattern: _stamps(pattern) for pattern in (*owed, *unasked)}
    last, deadline = deque[str](maxlen=_LAST_LINES), time.monotonic() + 60 * job.timeout

    def go_on(*, ended: bool = False) -> bool:
        text = _COLOUR.sub("", tail.read(whole_lines=not ended).decode(errors="replace"))
        if lines := [line.expandtabs() for line in text.splitlines() if line.strip()]:
            last.extend(lines)
            echo(lines)
        return time.monotonic() < deadline

    argv = [shutil.which("bash") or "/bin/bash", "-eo", "pipefail", "-c", job.cmd]
    with _kept(log) as tail, _noting() as (name, noted):
        code = process.run(argv, _environment(job) | {FAILURES_FILE: name}, log, go_on)
        go_on(ended=True)
        figures = noted.read().decode(errors="replace").splitlines()
    fresh = {
        pattern: [path for path, stamp in _stamps(pattern).items() if stamp != old.get(path)]
        for pattern, old in before.items()
    }
    absent = [pattern for pattern in owed if not any(p.stat().st_size for p in fresh[pattern])]
    reports = dict.fromkeys(path for paths in fresh.values() for path in paths)
    return Ending(code, figures, [*last], [*reports], absent)


@contextmanager
def _kept(log: Path) -> Iterator[process.Tail]:
    """A new log, which outlasts a job that removes it, as `git clean` would."""
    files.make_folder(log.parent)
    files.write(log, b"")
    with log.open("rb") as held:
        try:
            yield process.Tail(Path(f"/dev/fd/{held.fileno()}"))
        finally:
            if not log.exists():
                files.make_folder(log.parent)
                held.seek(0)
                with log.open("wb") as again:
                    shutil.copyfileobj(held, again)


@contextmanager
def _noting() -> Iterator[tuple[str, IO[bytes]]]:
    """A file outside the checkout. A job may clear that folder too."""
    with draft_file(Path(gettempdir())) as path, path.open("w+b") as noted:
        yield str(path), noted


def _environment(job: Job) -> dict[str, str]:
    """What tt-metal's workflows set, unless it is set."""
    home = os.environ.get("TT_METAL_HOME") or str(Path.cwd())
    usual = {"TT_METAL_HOME": home, "LOGURU_LEVEL": "INFO"}
    if Path(home, "tt_metal").is_dir():
        usual |= {"PYTHONPATH": home, "LD_LIBRARY_PATH": f"{home}/build/lib"}
    own = {"ARCH_NAME": job.arch} if job.arch else {}
    return {**usual, **os.environ, **own, **{name: str(value) for name, value in job.env.items()}}


def _stamps(pattern: str) -> dict[Path, tuple[int, int, int]]:
    """The state of the matching files, to tell this job's reports from an earlier one's."""
    paths = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    stats = {path: path.stat() for path in paths if path.is_file()}
    return {path: (s.st_ino, s.st_ctime_ns, s.st_size) for path, s in stats.items()}
