"""One job of a suite: its command under a timeout, and the reports that it must leave."""

import glob
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenspeed import files
from tenspeed.formats.registry import Job
from tenspeed.run import process

FIGURES = "TENSPEED_FAILURES"  # names a file, where a tenspeed inside the job notes what failed
_LAST_LINES = 5
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@dataclass(frozen=True)
class Ending:
    code: int | None  # None after a timeout
    figures: list[str]
    last_lines: list[str]
    reports: dict[str, list[Path]]  # for each pattern, the files that this job wrote


def run_job(job: Job, log: Path, echo: Callable[[list[str]], None]) -> Ending:
    patterns = [job.report] if isinstance(job.report, str) else job.report
    before = {pattern: _stamps(pattern) for pattern in patterns}
    noted = log.with_suffix(".failures").absolute()
    noted.unlink(missing_ok=True)
    files.write(log, b"")
    tail, last = process.Tail(log), deque[str](maxlen=_LAST_LINES)
    deadline = time.monotonic() + 60 * job.timeout

    def go_on(*, ended: bool = False) -> bool:
        text = _COLOUR.sub("", tail.read(whole_lines=not ended).decode(errors="replace"))
        if lines := [line.expandtabs() for line in text.splitlines() if line.strip()]:
            last.extend(lines)
            echo(lines)
        return time.monotonic() < deadline

    argv = [shutil.which("bash") or "/bin/bash", "-eo", "pipefail", "-c", job.cmd]
    code = process.run(argv, _environment(job) | {FIGURES: str(noted)}, log, go_on)
    go_on(ended=True)
    figures = noted.read_text(errors="replace").splitlines() if noted.exists() else []
    noted.unlink(missing_ok=True)
    fresh = {
        pattern: [path for path, stamp in _stamps(pattern).items() if stamp != old.get(path)]
        for pattern, old in before.items()
    }
    return Ending(code, figures, [*last], fresh)


def _environment(job: Job) -> dict[str, str]:
    """What tt-metal's workflows set, unless it is set. The job cannot print a secret it lacks."""
    home = os.environ.get("TT_METAL_HOME") or str(Path.cwd())
    usual = {"TT_METAL_HOME": home, "LOGURU_LEVEL": "INFO"}
    if Path(home, "tt_metal").is_dir():
        usual |= {"PYTHONPATH": home, "LD_LIBRARY_PATH": f"{home}/build/lib"}
    own = {"ARCH_NAME": job.arch} if job.arch else {}
    whole = {**usual, **os.environ, **own, **{name: str(value) for name, value in job.env.items()}}
    return {name: value for name, value in whole.items() if name != "SLACK_WEBHOOK_URL"}


def _stamps(pattern: str) -> dict[Path, tuple[int, int, int]]:
    """To tell this job's files from an earlier one's."""
    paths = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    stats = {path: path.stat() for path in paths if path.is_file()}
    return {path: (s.st_ino, s.st_ctime_ns, s.st_size) for path, s in stats.items() if s.st_size}
