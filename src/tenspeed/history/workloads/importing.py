"""The traces and plans that `history import --workload` is given, as runs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.history.formats.base import Given
from tenspeed.history.workloads.record import run_of
from tenspeed.records import UNKNOWN, Run
from tenspeed.trace.folders import RunFiles, every_run, plan_at
from tenspeed.trace.load import load
from tenspeed.trace.source import is_trace


def holds_model_run(path: Path) -> bool:
    """Whether it is a trace or a plan, or a folder with one."""
    found = path.rglob("*") if path.is_dir() else [path]
    return any(one.is_file() and (plan_at(one) or is_trace(one)) for one in found)


def no_workload(path: Path) -> TenspeedError:
    return TenspeedError(f"{path}: a trace or plan does not name its model. Give --workload NAME.")


def model_runs(
    paths: Sequence[Path], given: Given, note: Callable[[Path, str], None], broken: list[str]
) -> Iterator[Run]:
    """Each trace is a run. With a commit or a time they are all of one run, as its repeats."""
    assert given.workload
    found = [run for path in paths for run in every_run(path)]
    plans = [[run] for run in found if plan_at(run.hosts[0])]
    traces = [run for run in found if [run] not in plans]
    groups = [traces] if traces and (given.commit or given.time) else [[run] for run in traces]
    for repeats in (*groups, *plans):
        try:
            yield _run(repeats, given, partial(note, Path(str(repeats[0].hosts[0]))))
        except TenspeedError as error:
            broken.append(str(error))


def _run(repeats: list[RunFiles], given: Given, note: Callable[[str], None]) -> Run:
    run = run_of((load(*one.hosts) for one in repeats), str(given.workload), given, note)
    for warning in (warning for one in repeats for warning in one.warnings):
        note(warning.rstrip("."))
    if run.commit == UNKNOWN:
        note("it names no commit, so none can be blamed; give --commit")
    if run.testbed.startswith(UNKNOWN):
        note("its board is not known; give --testbed")
    return run
