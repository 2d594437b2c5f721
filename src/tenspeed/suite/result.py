"""What a suite's run came to, as `suite.json` keeps it for --rerun and for Slurm's shards."""

from pathlib import Path
from typing import Literal

import msgspec

Status = Literal["passed", "failed", "timeout", "skipped"]


class JobResult(msgspec.Struct, frozen=True):
    name: str
    sku: str
    status: Status
    reason: str | None = None
    figures: list[str] = []  # what failed, or else the log's last lines
    duration_ns: int | None = None
    exit_code: int | None = None
    owner_id: str | None = None
    log: str | None = None
    reports: list[str] = []
    cmd: str = ""
    definition: str = ""  # a digest of the whole job, whose `env` may hold a secret


class SuiteResult(msgspec.Struct, frozen=True):
    schema: int
    suite: str
    commit: str | None
    passed: bool
    jobs: list[JobResult]
    warnings: list[str]
    finished: bool = True  # not while it runs, nor if it was stopped or killed

    @property
    def failures(self) -> list[JobResult]:
        return [job for job in self.jobs if job.status != "passed"]


def read_suite_result(path: Path) -> SuiteResult | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=SuiteResult)
    except (OSError, msgspec.DecodeError):
        return None
