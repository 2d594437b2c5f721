"""What a suite's run came to, as `suite.json` keeps it for --rerun and for Slurm's shards."""

from pathlib import Path
from typing import Literal

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.output.encode import SCHEMA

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


class _Versioned(msgspec.Struct):
    schema: int


def read_suite_result(path: Path) -> SuiteResult | None:
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Versioned).schema > SCHEMA:
            raise TenspeedError(f"{path}: a newer tenspeed wrote it. Upgrade, or drop --rerun.")
        return msgspec.json.decode(content, type=SuiteResult)
    except (OSError, msgspec.DecodeError):
        return None
