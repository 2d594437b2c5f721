"""The one form that every kind of result takes for the history."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

KERNEL_TIME = "kernel_duration"
RERUN = " rerun"
TOTAL = "total"  # the test that is a whole model
TRACE, PLAN = "trace", "plan"  # the methods of a model's runs
PER_OP = "per-op"  # the method of a model's run from tt-perf-report's CSV
GATE = "gate"  # the method of what `check` measured
MAIN = "main"
UNKNOWN = "unknown"  # a commit or a testbed


class Measurement(NamedTuple):
    """The samples of one test's metric in one run."""

    test: str
    samples: Sequence[float]  # empty if it failed
    metric: str = KERNEL_TIME
    unit: str = "ns"
    higher_is_better: bool = False
    failure: str | None = None


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """Runs that agree in testbed, branch, workload and method are one track, ordered by time."""

    testbed: str
    branch: str = MAIN
    workload: str = ""  # a model; nothing for a sweep
    method: str  # how it was measured
    time: datetime
    commit: str
    measurements: list[Measurement]
    origin: str  # a `digest` that identifies the run, so that importing it twice stores it once
    aside: str | None = None  # why it is kept out of its track
    # A digest of a sweep's results, with `RERUN` appended for a rerun. A rerun whose digest an
    # earlier run has measured nothing new, and is left out of the series.
    echo: str | None = None
    original: bytes | None = None  # a sweep's file
    host: str | None = None  # the machine's name
    command: str | None = None  # what was profiled, quoted as for a shell
    # JSON that describes a model's ops. It is the same on most nights, and is stored once.
    outline: str | None = None
    config: str | None = None  # a JSON object: the workload's settings; None if not known


def digest(*plain: object) -> str:
    """A short hash. Stores keep these, so the inputs of each must never change."""
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:24]
