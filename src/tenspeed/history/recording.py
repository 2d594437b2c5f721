"""What `sweep`, `check` and `suite run` put straight into the store."""

import math
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from tenspeed.compare.check import TOTAL, Check
from tenspeed.errors import TenspeedError
from tenspeed.history.formats import as_runs
from tenspeed.history.importing import runs_in
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database
from tenspeed.measure.git import current_branch, head_commit
from tenspeed.records import UNKNOWN, Measurement, Run, digest
from tenspeed.suite.result import SuiteResult


@dataclass(frozen=True)
class Recorder:
    """Each method gives warnings: a result stands, whether or not it could be stored."""

    place: str
    testbed: str | None
    branch: str | None

    def __post_init__(self) -> None:
        with open_database(self.place, create=True):
            pass  # a wrong store is an error now, and not after hours of measuring

    def sweep(self, path: Path) -> list[str]:
        notes: list[str] = []
        runs = runs_in(path, self._given(UNKNOWN, commit=None), notes.append)
        return [f"For the history, {note}." for note in dict.fromkeys(notes)] + self._add(runs)

    def check(self, result: Check) -> list[str]:
        """Under the targets' keys, so that a series goes on when an op is inserted before it."""
        groups: dict[str, dict[str, dict[str, float]]] = {}
        for one in result.verdicts:
            # A total leaves out what failed, so it is no series.
            if one.kind != "new" and one.key != TOTAL:
                entry = groups.setdefault(one.group, {}).setdefault(one.key, {})
                entry[one.metric] = math.nan if one.measured_ns is None else one.measured_ns
        sample = result.sample
        board = sample.chip.board.name if sample.chip.board else UNKNOWN
        testbed = f"{board}x{sample.devices}" if sample.devices > 1 else board
        given = self._given(testbed, head_commit())
        workload = Path(result.targets.name).stem
        return self._add([as_runs.of_gate(groups, workload, datetime.now(timezone.utc), given)])

    def suite(self, result: SuiteResult) -> list[str]:
        """How long each job took, and the results among the reports that it left."""
        jobs = [job for job in result.jobs if job.status != "skipped"]
        if not jobs:
            return []
        given, now = self._given(jobs[0].sku, result.commit), datetime.now(timezone.utc)
        runs = [
            Run(
                testbed=given.testbed_of(None),
                branch=given.branch_of(None),
                workload=Path(result.suite).stem,
                method="suite",
                time=now,
                commit=given.commit_of(None),
                origin=digest(job.name, job.duration_ns, result.commit),  # a rerun keeps some
                measurements=[
                    Measurement(
                        job.name,
                        [] if job.reason else [job.duration_ns or 0],
                        "wall_time",
                        failure=job.reason,
                    )
                ],
            )
            for job in jobs
        ]
        warnings = []
        reports = (Path(name) for job in jobs for name in job.reports)
        for path in (path for path in reports if path.suffix.lower() in (".csv", ".json")):
            try:
                runs += runs_in(path, given, lambda _: None)
            except TenspeedError as error:
                warnings.append(f"Not recorded: {error}")
        return warnings + self._add(runs)

    def _given(self, testbed: str, commit: str | None) -> as_runs.Given:
        branch = self.branch or current_branch()
        return as_runs.Given(self.testbed, branch, commit, assumed_testbed=testbed)

    def _add(self, runs: list[Run]) -> list[str]:
        try:
            with open_database(self.place, create=True) as database:
                store.add(database, runs)
        except TenspeedError as error:
            return [f"Not recorded: {error}"]
        return []
