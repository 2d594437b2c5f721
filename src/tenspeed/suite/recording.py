"""What `suite run --db` puts into the history."""

from datetime import datetime, timezone
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.history.formats.table import has_known_suffix
from tenspeed.history.importing import runs_in
from tenspeed.history.recording import Recorder
from tenspeed.records import Measurement, Run, digest
from tenspeed.suite.result import SuiteResult


def record(recorder: Recorder, result: SuiteResult) -> list[str]:
    """How long each job took, and the results among the reports that it left."""
    jobs = [job for job in result.jobs if job.status != "skipped"]
    if not jobs:
        return []
    given, now = recorder.given(jobs[0].sku, result.commit), datetime.now(timezone.utc)
    runs = [
        Run(
            testbed=given.testbed_of(None),
            branch=given.branch_of(None),
            workload=Path(result.suite).stem,
            method="suite",
            time=now,
            commit=given.commit_of(None),
            origin=digest(
                job.name, job.duration_ns, result.commit
            ),  # kept jobs are not added twice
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
    for path in filter(has_known_suffix, reports):
        try:
            runs += runs_in(path, given, lambda _: None)
        except TenspeedError as error:
            warnings.append(f"Not recorded: {error}")
    return warnings + recorder.add(runs)
