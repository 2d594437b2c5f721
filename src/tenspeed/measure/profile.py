"""Profiling one command, and keeping its traces."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenspeed import files
from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.measure.process import Tail
from tenspeed.measure.profiler import Command, Launch, Profiler, misuse
from tenspeed.measure.stamped import new_folder
from tenspeed.trace.lines_file import lines_of, lines_path


@dataclass(frozen=True)
class Profile:
    traces: list[Path]  # one for each repeat that ran whole
    kernel_ns: list[int]  # of all the ops in each
    failure: str | None  # why the next repeat did not


def profile(
    profiler: Profiler,
    command: Command,
    folder: Path,
    *,
    repeat: int = 1,
    timeout_s: float | None = None,
    echo: Callable[[bytes], object] = lambda _: None,
) -> Profile:
    """Each launch leaves `folder/STAMP/`, as the profiler does. `echo` gets what it prints."""
    profiler.software.require(pytest=command.is_pytest)
    files.make_folder(folder)
    traces: list[Path] = []
    totals: list[int] = []
    for _ in range(repeat):
        watch = _Watch(timeout_s, echo)
        with profiler.launch(command, watch) as launch:
            watch(launch)
            kept = new_folder(folder)
            _move(launch.log, kept, copy=True)
            log = f"The log is {kept / launch.log.name}."
            if command.is_pytest and (why := misuse(launch)):
                raise TenspeedError(f"pytest ran nothing: {why}. Correct the command. {log}")
            if failure := _failure(launch, timeout_s):
                return Profile(traces, totals, f"{failure} {log}")
            assert launch.trace
            totals.append(int(launch.trace.ops.filter(beside=False)["kernel_ns"].sum()))
            traces.append(_keep_report(launch, kept))
    return Profile(traces, totals, None)


def profile_raw(
    profiler: Profiler, command: Command, root: Path, echo: Callable[[bytes], object]
) -> tuple[int, str | None]:
    """One launch, which leaves `root/reports/STAMP/` and `root/.logs/` as the launcher would.

    Gives its exit code and why it failed. To record no op is no failure here.
    """
    profiler.software.require(pytest=command.is_pytest)
    files.make_folder(root / "reports")
    watch = _Watch(None, echo)
    with profiler.launch(command, watch) as launch:
        watch(launch)
        kept = new_folder(root / "reports")
        _move(launch.log, kept, copy=True)
        shutil.rmtree(root / ".logs", ignore_errors=True)  # or old logs would pass for this one's
        if (logs := launch.folder / "out/.logs").exists():
            shutil.move(logs, root / ".logs")
        if launch.code or launch.dropped:
            return launch.code or 1, _failure(launch, None)
        if launch.csv:
            _keep_report(launch, kept)
    return 0, None


def _keep_report(launch: Launch, kept: Path) -> Path:
    assert launch.csv
    trace = launch.trace
    written = launch.csv.rename(launch.csv.with_name(f"ops_perf_results_{kept.name}.csv"))
    if trace and (lines := lines_of(launch.calls, trace.rows)):
        files.write(lines_path(kept / written.name), lines)
    for path in written.parent.iterdir():
        _move(path, kept)
    return kept / written.name


class _Watch:
    """Passes the log on, and stops a launch at its timeout."""

    def __init__(self, timeout_s: float | None, echo: Callable[[bytes], object]) -> None:
        self.timeout_s, self.echo = timeout_s, echo
        self.launch: Launch | None = None

    def __call__(self, launch: Launch) -> bool:
        if launch is not self.launch:
            self.launch, self.start, self.tail = launch, time.monotonic(), Tail(launch.log)
        self.echo(self.tail.read())
        return self.timeout_s is None or time.monotonic() - self.start < self.timeout_s


def _failure(launch: Launch, timeout_s: float | None) -> str | None:
    if launch.code is None:
        return f"The workload timed out after {timeout_s:g} s. The card may need a reset."
    if launch.code == 4:
        code = launch.workload_code
        return f"The workload failed ({f'exit code {code}' if code else launch.cause})."
    if launch.dropped:
        return (
            "The profiler still dropped markers. Give a larger --op-support-count, or call "
            "ttnn.ReadDeviceProfiler(device) now and then."
        )
    if launch.code:
        return f"The profiler failed with exit code {launch.code} ({launch.cause})."
    if launch.trace is None:
        return (
            "The profiler recorded no device op. Check that the workload runs any, on a card, and "
            "that a file of tests follows the word pytest."
        )
    return None


def _move(path: Path, folder: Path, *, copy: bool = False) -> None:
    """Across file systems a move is a copy, so the file gets its name only when it is whole."""
    try:
        # Beside the launch's folder, since that is where the next profile looks for drafts.
        with draft_folder(folder.parent) as drafts:
            draft = drafts / "draft"  # not *.csv, or `report` would read one that a kill left
            (shutil.copyfile if copy else shutil.move)(path, draft)
            draft.replace(folder / path.name)
    except OSError as error:
        raise files.cannot_write(folder / path.name, error) from error
