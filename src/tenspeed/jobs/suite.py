"""Running a registry's jobs one after another, here or as shards on Slurm."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.model_reports import is_model_report
from tenspeed.formats.registry import Entry, Job, expanded, filled
from tenspeed.formats.suite_result import JobResult, Status, SuiteResult, read_suite_result
from tenspeed.jobs.merge_reports import failures_in
from tenspeed.render.export import SCHEMA
from tenspeed.render.suite import suite_json, suite_junit
from tenspeed.run import host
from tenspeed.run.git import head_commit
from tenspeed.run.job import Ending, run_job
from tenspeed.run.machine import reset_card
from tenspeed.run.slurm import Array
from tenspeed.units import duration

_RESULT, _JUNIT = "suite.json", "junit.xml"
_NOT_RUN = "it did not get to run"
_SAVE_S = 1  # between saves, so that many short jobs do not each pay for one


@dataclass(frozen=True)
class Host:
    """The flags that touch the host."""

    governor: bool = False
    mounts: Sequence[str] = ()
    huge_pages: int = 0
    repair: str | None = None
    card: str | None = None
    reset: bool = False


class Suite:
    """With `rerun`, a job that passed in `output` at this commit keeps its result."""

    def __init__(
        self, path: Path, entries: list[Entry], output: Path, *, rerun: bool, warnings: list[str]
    ) -> None:
        self.path, self.output, self.warnings, self.commit = path, output, warnings, head_commit()
        self.jobs = [_filled(entry) for entry in entries]
        self.results = [_result(job, "skipped", _NOT_RUN) for job in self.jobs]
        files.make_folder(output)
        if rerun:
            self._take(output, passed_only=True)

    def run(self, flags: Host, say: Callable[[list[str]], None]) -> SuiteResult:
        try:
            with ExitStack() as steps:
                self._save()
                files.make_folder(self.output / "logs")
                if faults := host.lacking(flags.mounts, flags.huge_pages, flags.repair):
                    self._skip(f"the host is not ready. {' '.join(faults)}")
                else:
                    if flags.governor:
                        steps.enter_context(host.performance_governor(self.warnings.append))
                    self._run_all(flags, say)
        finally:
            result = self._save()
        return result

    def run_on(self, array: Array, *, rerun: bool) -> SuiteResult:
        shards = {n + 1: range(n, len(self.jobs), array.count) for n in range(array.count)}
        folder = self.output / "shards"
        for shard in shards:
            if rerun:
                self._take(folder / str(shard), passed_only=True)
            else:
                (folder / str(shard) / _RESULT).unlink(missing_ok=True)
        due = [s for s, jobs in shards.items() if any(self._open(n) for n in jobs)]
        try:
            if due:
                array.run(due, folder)
        finally:
            for shard in due:
                self._take(folder / str(shard), passed_only=False)
                for n in (n for n in shards[shard] if self.results[n].reason == _NOT_RUN):
                    why = f"shard {shard} was lost; see {folder / str(shard)}.log, and give --rerun"
                    self.results[n] = replace(self.results[n], status="failed", reason=why)
            result = self._save()
        return result

    def _run_all(self, flags: Host, say: Callable[[list[str]], None]) -> None:
        saved = time.monotonic()
        for n, job in enumerate(self.jobs):
            if not self._open(n):
                continue
            say([f"[{n + 1}/{len(self.jobs)}] {job.name}"])
            name = re.sub(r"[^\w.-]+", "_", job.name, flags=re.ASCII)[:80]
            log, start = self.output / f"logs/{n + 1:03}-{name}.log", time.monotonic_ns()
            env = {**job.env, "TT_VISIBLE_DEVICES": flags.card} if flags.card else job.env
            ending = run_job(replace(job, env=env), log, lambda new: say([f"  | {x}" for x in new]))
            took = time.monotonic_ns() - start
            self.results[n] = one = replace(_judged(job, ending), duration_ns=took, log=str(log))
            say([f"  {one.status} after {duration(took)}"])
            if time.monotonic() - saved > _SAVE_S:
                self._save()
                saved = time.monotonic()
            if one.status == "timeout" and flags.reset and flags.card:
                say([f"Resetting card {flags.card} after the timeout."])
                if why := reset_card(flags.card):
                    self._skip(f"the reset of card {flags.card} failed ({why})")
                    return

    def _open(self, n: int) -> bool:
        return self.results[n].status != "passed"

    def _skip(self, why: str) -> None:
        self.results = [replace(r, reason=why) if r.reason == _NOT_RUN else r for r in self.results]

    def _take(self, folder: Path, *, passed_only: bool) -> None:
        """The results there of the same commands at the same commit."""
        earlier = read_suite_result(folder / _RESULT)
        if earlier and earlier.commit == self.commit:
            kept = [one for one in earlier.jobs if one.status == "passed" or not passed_only]
            found = {(one.name, one.sku, one.cmd): one for one in kept}
            self.results = [found.get((r.name, r.sku, r.cmd), r) for r in self.results]
            self.warnings += [] if passed_only else earlier.warnings

    def _save(self) -> SuiteResult:
        passed = not any(map(self._open, range(len(self.jobs))))
        warnings = [*dict.fromkeys(self.warnings)]
        result = SuiteResult(SCHEMA, str(self.path), self.commit, passed, self.results, warnings)
        files.write(self.output / _RESULT, suite_json(result))
        files.write(self.output / _JUNIT, suite_junit(result))
        return result


def _filled(entry: Entry) -> Job:
    fields, job = expanded(entry, {}), entry.job
    patterns = [job.report] if isinstance(job.report, str) else job.report
    return replace(job, cmd=fields["cmd"], report=[filled(one, fields) for one in patterns])


def _result(job: Job, status: Status, reason: str | None) -> JobResult:
    return JobResult(job.name, job.sku, status, reason, owner_id=job.owner_id, cmd=job.cmd)


def _judged(job: Job, ending: Ending) -> JobResult:
    reports = [path for paths in ending.reports.values() for path in paths]
    try:
        models = [*filter(is_model_report, reports)]
        outside = failures_in(models) if models else []
    except TenspeedError as error:
        outside = [str(error)]
    absent = [pattern for pattern, paths in ending.reports.items() if not paths]
    status: Status = "timeout" if ending.code is None else "failed"
    if ending.code is None:
        reason = f"it was ended after {job.timeout:g} minutes"
    elif ending.code:
        reason = f"it exited with {ending.code}"
    elif absent:
        reason = f"it left no report {absent[0]}, or an empty one"
    elif outside:
        reason = "its report does not pass"
    else:
        status, reason = "passed", None
    figures = [*dict.fromkeys([*ending.figures, *outside])] or ending.last_lines
    return replace(
        _result(job, status, reason),
        figures=[line[:500] for line in figures[:50]] if reason else [],
        exit_code=ending.code,
        reports=[*map(str, reports)],
    )
