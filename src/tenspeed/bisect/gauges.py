"""What a bisection does at a commit: build it, and take a sample by a command or by pytest."""

import math
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.measure import batch, process
from tenspeed.measure.machine import software
from tenspeed.measure.profiler import Command, Profiler
from tenspeed.sweep.driver import SweepRequest, selected
from tenspeed.sweep.selection import matching

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_CANNOT_RUN = (
    125,
    126,
    127,
)  # `git bisect run`'s code for a skip, and the shell's for no such command
TRACES_PER_COMMIT = 3  # kept of a commit: enough for a diff to learn the noise


class Unmeasurable(TenspeedError):
    """Why this commit gave no sample."""


class Failed(Unmeasurable):
    """The test or the command ran, and failed."""


def shell(command: str, top: Path, log: Path, timeout_s: float = math.inf) -> str:
    """The last line of its standard output."""
    out, deadline = log.with_suffix(".out"), time.monotonic() + timeout_s
    files.write(log, b"")
    script = 'cd -- "$0" || exit; exec >"$2"; eval "set --; $1"'
    argv = [shutil.which("bash") or "/bin/bash", "-c", script, str(top), command, str(out)]
    code = process.run(argv, os.environ, log, lambda: time.monotonic() < deadline)
    if code != 0:
        why = f"timed out after {timeout_s:g} s" if code is None else f"exited with {code}"
        last = _last_line(log) or _last_line(out)
        kind = Unmeasurable if code in _CANNOT_RUN else Failed
        raise kind(f"{why}: {last[-200:]}" if last else why)
    return _last_line(out)


def _last_line(path: Path) -> str:
    return process.Tail(path).read().decode(errors="replace").strip().rpartition("\n")[2]


@dataclass(frozen=True)
class ByCommand:
    command: str
    top: Path
    timeout_s: float

    def sample(self, folder: Path) -> float:
        line = shell(self.command, self.top, folder / "measure.log", self.timeout_s)
        numbers = [*map(float, _NUMBER.findall(line))]
        if len(numbers) != 1 or not 0 < numbers[0] < math.inf:
            raise Unmeasurable(f"ended with {line[-100:]!r}, and not with one positive number")
        return numbers[0]

    def check(self, folder: Path) -> None:
        shell(self.command, self.top, folder / "measure.log", self.timeout_s)


@dataclass
class ByTests:
    """A sample is what a sweep would find for them, added up."""

    arguments: Sequence[str]  # pytest's; with none, it is the built-in suite
    test: str | None
    shape: str | None
    python: str | None
    timeout_s: float
    say: Callable[[str], None]
    stack: ExitStack = field(repr=False)  # holds the built-in suite's folder

    @cached_property
    def _ready(self) -> tuple[Profiler, Command, list[str]]:
        """Collects the tests once, after the first build, and uses them at every commit."""
        profiler = Profiler(software(self.python), say=self.say)
        if not self.arguments:
            self.say(
                f"Measuring {self.test} of the built-in suite. If the results came from your own "
                "tests, name their file after `-- pytest`."
            )
        request = SweepRequest(self.arguments, Path(), builtin=not self.arguments, shape=self.shape)
        command, tests, _ = self.stack.enter_context(selected(profiler, request, []))
        wanted = matching(tests, self.test or "*")
        if not wanted:
            raise TenspeedError(
                f"--test {self.test}: there is no such test in "
                f"{' '.join(self.arguments) or 'the built-in suite'}. Correct it, or name its file "
                "after `-- pytest`."
            )
        return profiler, command, [test for test in tests if test in wanted]

    def _launch(self, folder: Path, keep: Callable[[Path], object]) -> batch.Outcome:
        outcome = batch.measure(
            *self._ready, timeout_s=self.timeout_s, env={}, go_on=lambda _: True, keep=keep
        )
        files.write(folder / "measure.log", outcome.log)
        return outcome

    def check(self, folder: Path) -> None:
        """A test fails for whatever a sweep would list it as failed."""
        outcome = self._launch(folder, lambda _: None)
        for one in outcome.attempts:
            if one.reason and one.kind != "skipped":
                raise Failed(f"failed ({one.test}: {one.reason})")
        if outcome.again:
            raise Failed("failed (the launch gave no report)")
        if not any(one.kind == "passed" for one in outcome.attempts):
            raise Unmeasurable("was skipped by pytest")

    def sample(self, folder: Path) -> float:
        trace = folder / "last.part"
        outcome = self._launch(folder, lambda csv: shutil.move(csv, trace))
        ran = [one for one in outcome.attempts if one.kind != "skipped"]
        if outcome.again or not ran or not all(one.kernel_ns for one in ran):
            why = (f"{one.test}: {one.reason}" for one in ran or outcome.attempts if one.reason)
            raise Unmeasurable(f"failed ({next(why, 'the launch gave no report')})")
        if (kept := len(traces_in(folder))) < TRACES_PER_COMMIT:
            trace.replace(folder / f"ops_perf_results_{kept + 1}.csv")
        trace.unlink(missing_ok=True)
        return sum(one.kernel_ns or 0 for one in ran)


def traces_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("ops_perf_results_*.csv"))
