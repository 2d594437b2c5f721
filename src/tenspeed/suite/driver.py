"""Running a registry's jobs one after another, here or as shards on Slurm."""

import re
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.model_reports import is_model_report
from tenspeed.measure.git import check_rerun, head_commit
from tenspeed.measure.machine import check_cards, reset_card
from tenspeed.measure.slurm import Array
from tenspeed.model_reports.merge import judge_reports
from tenspeed.model_reports.views.merge import failure_sentences
from tenspeed.output.encode import SCHEMA
from tenspeed.records import digest
from tenspeed.suite import host
from tenspeed.suite.job import Ending, run_job
from tenspeed.suite.registry import (
    Job,
    JobChoice,
    RegistryEntry,
    expanded,
    filled,
    read_registry,
    read_skus,
    select,
)
from tenspeed.suite.result import JobResult, Status, SuiteResult, read_suite_result
from tenspeed.suite.view import suite_json, suite_junit
from tenspeed.sweep.selection import parse_shard
from tenspeed.units import duration, listing

_RESULT, _JUNIT = "suite.json", "junit.xml"
_FROM_THE_TABLE = "{weights-cache-mode}"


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
    """One SKU's jobs: those of the registry that were chosen, or one shard of them."""

    def __init__(
        self, choice: JobChoice, sku: str, shard: str | None, output: Path, *, rerun: bool
    ) -> None:
        entries, self.warnings = read_registry(choice)
        chosen = select(choice, entries, [sku])
        if len({entry.job.sku for entry in chosen}) != 1:
            raise TenspeedError(
                f"{choice.path}: a machine is one SKU. Give --sku one that a job names."
            )
        index, count = (1, 1) if shard is None else parse_shard(shard)
        if rerun:
            check_rerun()
        [(sku, added)] = read_skus(choice, chosen).items()
        self.path, self.output, self.commit, self.rerun = choice.path, output, head_commit(), rerun
        self.jobs = {one.job.name: _filled(one, added) for one in entries if one.job.sku == sku}
        self.results: dict[str, JobResult] = {}
        self.stopped_by: signal.Signals | None = None
        self._chosen: list[str] = []
        self._due: list[str] = []  # of those, the ones that have yet to end
        self._choose(chosen[index - 1 :: count])

    def _choose(self, entries: list[RegistryEntry]) -> None:
        """With `rerun`, what passed in `output` stands, and so does what is not chosen now."""
        if idle := [entry.job.name for entry in entries if not entry.job.cmd]:
            raise TenspeedError(
                f"{self.path}: there is no `cmd` to run for {listing(idle, 3)}. Select other jobs."
            )
        self._chosen = [entry.job.name for entry in entries]
        earlier = read_suite_result(self.output / _RESULT) if self.rerun else None
        listed = {(one.name, one.sku) for one in (earlier.jobs if earlier else [])}
        self.results = {
            name: _result(job, "skipped", "it did not get to run")
            for name, job in self.jobs.items()
            if name in self._chosen or (name, job.sku) in listed
        }
        for name, one in self._standing(earlier, self.results).items():
            if one.status == "passed" or name not in self._chosen:
                self.results[name] = one
        self._due = [name for name in self._chosen if self.results[name].status != "passed"]
        if unfilled := [name for name in self._due if _FROM_THE_TABLE in self.jobs[name].cmd]:
            self.warnings.append(
                f"{_FROM_THE_TABLE} stays as it is in {listing(unfilled, 3)}. Give --sku-config a "
                "table that has it."
            )

    def run(self, flags: Host, say: Callable[..., None]) -> SuiteResult:
        check_cards([flags.card] if flags.card else [], reset=flags.reset)
        if not self._due:  # then the host is left alone
            return self._save(finished=True)
        with self._stoppable(), ExitStack() as steps:
            files.make_folder(logs := self.output / "logs")
            needs = flags.mounts, flags.huge_pages, flags.repair
            if faults := host.lacking(*needs, logs / "repair.log"):
                self._settle(self._due, reason=f"the host is not ready. {' '.join(faults)}")
            elif flags.governor:
                steps.enter_context(host.performance_governor(self.warnings.append))
            while self._due:
                self._run_next(flags, say)
        if not all(Path(one.log).exists() for one in self.results.values() if one.log):
            self.warnings.append(
                f"Logs were removed from {self.output}. Give -o a folder that no job cleans."
            )
        return self._save(finished=not self.stopped_by)

    def run_on(self, array: Array) -> SuiteResult:
        folder = self.output / "shards"
        shards = {n + 1: self._chosen[n :: array.count] for n in range(array.count)}
        for shard, names in shards.items():
            file = folder / str(shard) / _RESULT
            found = self._standing(read_suite_result(file) if self.rerun else None, names)
            self._end(one for one in found.values() if one.status == "passed")
            # The task resumes from this. If it never starts, this also hides an older result.
            files.make_folder(file.parent)
            files.write(file, suite_json(self._as_result(names, [], finished=False)))
        due = [shard for shard, names in shards.items() if {*names} & {*self._due}]
        with self._stoppable():
            try:
                if due:
                    array.run(due, folder)
            finally:
                for shard in due:
                    self._take(folder / str(shard), shards[shard])
            for shard in due:
                why = f"shard {shard} was lost; see {folder / str(shard)}.log, and give --rerun"
                self._settle(shards[shard], status="failed", reason=why)
        return self._save(finished=not self.stopped_by)

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        """A signal ends the run early, and it still has a result to tell."""
        try:
            self._save()
            yield
        except SystemExit as stop:
            self.stopped_by = signal.Signals(int(stop.code or 0) - 128)
            self._settle(self._due, reason=f"the run was stopped by {self.stopped_by.name}")

    def _run_next(self, flags: Host, say: Callable[..., None]) -> None:
        job = self.jobs[self._due[0]]
        say(f"[{self._chosen.index(job.name) + 1}/{len(self._chosen)}] {job.name}")
        name = re.sub(r"[^\w.-]+", "_", job.name, flags=re.ASCII)[:80]
        log = self.output / f"logs/{[*self.jobs].index(job.name) + 1:03}-{name}.log"
        # Saved now, so that there is a result even if we are killed.
        self.results[job.name] = replace(_result(job, "failed", "it did not end"), log=str(log))
        self._save()
        env = {**job.env, "TT_VISIBLE_DEVICES": flags.card} if flags.card else job.env
        start = time.monotonic_ns()
        ending = run_job(replace(job, env=env), log, lambda new: say(*(f"  | {x}" for x in new)))
        took = time.monotonic_ns() - start
        self._end([one := replace(_judged(job, ending), duration_ns=took, log=str(log))])
        say(f"  {one.status} after {duration(took)}")
        if one.status == "timeout" and flags.reset and flags.card:
            self._save()
            say(f"Resetting card {flags.card} after the timeout.")
            if why := reset_card(flags.card):
                why = f"the reset of card {flags.card} failed ({why})"
                self.results[job.name] = replace(one, reason=f"{one.reason}, and {why}")
                self._settle(self._due, reason=why)

    def _end(self, results: Iterable[JobResult]) -> None:
        ended = {one.name: one for one in results}
        self.results |= ended
        self._due = [name for name in self._due if name not in ended]

    def _settle(self, names: list[str], **changes: str) -> None:
        """Gives a result to those of these jobs that have not ended and never will."""
        self._end(replace(self.results[name], **changes) for name in names if name in self._due)

    def _take(self, folder: Path, names: list[str]) -> None:
        """Takes over the results in a shard's folder."""
        if result := read_suite_result(folder / _RESULT):
            found = self._standing(result, names)
            self.results |= found
            self._end(o for o in found.values() if result.finished or o.duration_ns is not None)
            self.warnings += result.warnings

    def _standing(self, earlier: SuiteResult | None, names: Iterable[str]) -> dict[str, JobResult]:
        """The earlier results that still hold: same job definition, and same commit."""
        jobs = earlier.jobs if earlier and earlier.commit == self.commit else []
        wanted = {self.results[name].definition for name in names}
        return {one.name: one for one in jobs if one.definition in wanted}

    def _as_result(
        self, names: Iterable[str], warnings: list[str], *, finished: bool
    ) -> SuiteResult:
        jobs = [self.results[name] for name in names]
        passed = all(one.status == "passed" for one in jobs)
        return SuiteResult(SCHEMA, str(self.path), self.commit, passed, jobs, warnings, finished)

    def _save(self, *, finished: bool = False) -> SuiteResult:
        result = self._as_result(self.results, [*dict.fromkeys(self.warnings)], finished=finished)
        files.make_folder(self.output)
        files.write(self.output / _RESULT, suite_json(result))
        files.write(self.output / _JUNIT, suite_junit(result))
        return result


def _filled(entry: RegistryEntry, added: dict[str, Any]) -> Job:
    fields, job = expanded(entry, added), entry.job
    patterns = [job.report] if isinstance(job.report, str) else job.report
    return replace(job, cmd=fields.get("cmd", ""), report=[filled(one, fields) for one in patterns])


def _result(job: Job, status: Status, reason: str | None) -> JobResult:
    # `--rerun` compares it with a stored one, so a field that is added must stay out of it.
    definition = digest(job.name, job.sku, job.cmd, job.timeout, job.arch, job.env, job.report)
    return JobResult(
        job.name, job.sku, status, reason, owner_id=job.owner_id, cmd=job.cmd, definition=definition
    )


def _judged(job: Job, ending: Ending) -> JobResult:
    try:
        models = [*filter(is_model_report, ending.reports)]
        outside = failure_sentences(judge_reports(models)) if models else []
    except TenspeedError as error:
        outside = [str(error)]
    status: Status = "timeout" if ending.code is None else "failed"
    if ending.code is None:
        reason = f"it was ended after {job.timeout:g} minutes"
    elif ending.code:
        reason = f"it exited with {ending.code}"
    elif ending.absent:
        reason = f"it left no report {ending.absent[0]}, or an empty one"
    elif outside:
        reason = "its report does not pass"
    else:
        status, reason = "passed", None
    figures = [*dict.fromkeys([*ending.figures, *outside])] or ending.last_lines
    return replace(
        _result(job, status, reason),
        figures=[line[:500] for line in figures[:50]] if reason else [],
        exit_code=ending.code,
        reports=[*map(str, ending.reports)],
    )
