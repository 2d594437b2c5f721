"""The nightly sweep's result files. docs/reference/sweep.md lists the fields."""

import json
import statistics
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.formats.limited import read_limited
from tenspeed.formats.times import with_zone

VERSION = 1
PREFIX = "eltwise_perf_results_"
METHODS = "isolated", "batched"  # one test in each launch of the profiler, or many
MAX_BYTES = 256 * 2**20  # a night's 258 tests take 0.1 MiB

_Figure = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]  # so neither NaN nor infinite
_Number = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=100_000)]


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    test_name: str
    operation_name: str
    runs: list[_Figure]
    successful_runs: Annotated[int, msgspec.Meta(ge=0, le=10**18)]
    average_duration_ns: _Figure
    std_deviation_ns: _Figure
    min_duration_ns: _Figure
    max_duration_ns: _Figure
    timestamp: str
    # The nightly script writes none of these.
    node_id: str | None = None
    method: str | None = None  # batched or isolated
    wall_seconds: _Figure | None = None  # of its last run, with set-up
    cards: list[str | None] = []  # for each run, if cards were named


class Shard(msgspec.Struct, frozen=True):
    index: _Number
    count: _Number
    plan: str  # equal for shards that divide the same tests in the same way


class Metadata(msgspec.Struct, frozen=True, omit_defaults=True):
    measurement_date: str
    total_tests: int
    successful_tests: int
    failed_tests: int
    failed_test_names: list[str]
    rerun_mode: bool
    git_commit_id: str
    sharded: bool = False
    shard_count: _Count | None = None
    # The nightly script writes none of these.
    format_version: int | None = None
    git_branch: str | None = None  # of a pull request
    board: str | None = None
    shape: str | None = None
    options: dict[str, str] = {}  # of the built-in suite
    host: str | None = None
    shard: Shard | None = None
    versions: dict[str, str] = {}
    method: str | None = None  # as its results have, or mixed
    repeat: int | None = None
    failures: dict[str, str] = {}  # why, also for a test that has other samples
    skipped: dict[str, str] = {}
    unfinished: list[str] = []
    missing_shards: list[int] = []
    mixed: dict[str, list[str]] = {}  # what a merge was allowed to mix

    @property
    def reasons(self) -> dict[str, str]:
        return dict.fromkeys(self.failed_test_names, "no reason was kept") | self.failures

    @property
    def traits(self) -> dict[str, str]:
        """What samples must agree on to be of one sweep, as far as it is known."""
        traits = {
            "commit": self.git_commit_id,
            "board": self.board,
            "shape": " ".join(filter(None, [self.shape, *sorted(self.options.values())])),
            "ttnn": self.versions.get("ttnn"),
            "number of shards": str(self.shard.count) if self.shard else None,
            "division of the tests": self.shard.plan if self.shard else None,
        }
        return {what: value for what, value in traits.items() if value}


class Sweep(msgspec.Struct, frozen=True):
    metadata: Metadata
    results: list[Result]

    @property
    def start(self) -> datetime:
        return moment(self.metadata.measurement_date)

    def as_json(self) -> bytes:
        return f"{json.dumps(msgspec.to_builtins(self), indent=2)}\n".encode()


def result_of(name: str, runs: list[float], timestamp: str) -> Result:
    deviation = statistics.stdev(runs) if len(runs) > 1 else 0
    figures = statistics.fmean(runs), deviation, min(runs), max(runs)
    return Result(name, name.removeprefix("test_"), runs, len(runs), *figures, timestamp)


def sweep_of(metadata: Metadata, results: list[Result], failed: list[str]) -> Sweep:
    """With counts that agree. A test that has a sample has not failed."""
    measured = {result.test_name for result in results}
    failed = [name for name in dict.fromkeys(failed) if name not in measured]
    methods = {result.method or "isolated" for result in results}
    counted = msgspec.structs.replace(
        metadata,
        total_tests=len(results) + len(failed),
        successful_tests=len(results),
        failed_tests=len(failed),
        failed_test_names=failed,
        format_version=VERSION,
        method="mixed" if len(methods) > 1 else min(methods, default=metadata.method),
    )
    return Sweep(counted, results)


def moment(text: str) -> datetime:
    return with_zone(msgspec.convert(text, datetime))


def read_sweep(path: Path) -> Sweep:
    try:
        sweep = parse_sweep(path, json.loads(read_limited(path, MAX_BYTES)))
        msgspec.json.encode(sweep.results)  # half a surrogate pair could not be written to the CSV
        return sweep
    except (ValueError, RecursionError) as error:
        raise TenspeedError(
            f"{path}: it is no sweep result ({error}). Give an {PREFIX}<stamp>_final.json, or copy "
            "it again."
        ) from error


def parse_sweep(path: Path, document: object) -> Sweep:
    """Raises `ValueError`, with the field, for what is none."""
    sweep = msgspec.convert(document, Sweep, strict=False)
    try:
        dated = 1970 < sweep.start.year < 9999
    except msgspec.ValidationError:
        dated = False
    if not dated:
        raise ValueError("its measurement_date is no datetime such as 2026-01-31T02:00:00")
    if (sweep.metadata.format_version or 0) > VERSION:
        raise TenspeedError(f"{path}: a later tenspeed wrote it. Upgrade tenspeed.")
    return sweep
