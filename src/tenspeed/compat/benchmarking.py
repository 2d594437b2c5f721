"""tt-metal's step timer and benchmark records.

docs/reference/model-reports.md lists the differences.
"""

import logging
import math
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from importlib import import_module
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.formats.benchmark import (
    PARTIAL,
    BenchmarkMeasurement,
    BenchmarkRun,
    stamp,
    write_records,
)
from tenspeed.model_reports.benchmark_records import save_records

FOLDER = "generated/benchmark_data/"
_BOARDS = "N150", "N300", "N150x4", "T3K", "P100", "P150", "P300", "P150x4", "P150x8"
_DEVICE_NAMES = {name: name.lower() for name in _BOARDS} | {"TG": "galaxy", "BHGLX": "galaxy_bh"}
_log = logging.getLogger("tenspeed")
_Struct = TypeVar("_Struct", BenchmarkMeasurement, BenchmarkRun)


class BenchmarkProfiler:
    """Wall-clock times of named steps."""

    def __init__(self) -> None:
        self.start_times: dict[tuple[int, str], datetime] = {}
        self.end_times: dict[tuple[int, str], datetime] = {}

    @contextmanager
    def __call__(self, step_name: str, iteration: int = 0) -> Iterator["BenchmarkProfiler"]:
        self.start(step_name, iteration)
        try:
            yield self
        finally:
            self.end(step_name, iteration)

    def start(self, step_name: str, iteration: int = 0) -> None:
        self.start_times[iteration, step_name] = datetime.now(timezone.utc)

    def end(self, step_name: str, iteration: int = 0) -> None:
        self.end_times[iteration, step_name] = datetime.now(timezone.utc)

    def contains_step(self, step_name: str, iteration: int = 0) -> bool:
        return all((iteration, step_name) in times for times in (self.start_times, self.end_times))

    def get_duration(self, step_name: str, iteration: int = 0) -> float:
        """In seconds."""
        step = iteration, step_name
        return (self.end_times[step] - self.start_times[step]).total_seconds()

    def get_duration_sum(self, step_name: str, start_iteration: int = 0) -> float:
        return sum(self._durations(step_name, start_iteration))

    def get_duration_average(self, step_name: str, start_iteration: int = 0) -> float:
        _require(self, step_name, start_iteration)
        return fmean(self._durations(step_name, start_iteration))

    def get_str_start(self, step_name: str, iteration: int = 0) -> str:
        return stamp(self.start_times[iteration, step_name])

    def get_str_end(self, step_name: str, iteration: int = 0) -> str:
        return stamp(self.end_times[iteration, step_name])

    def _durations(self, step_name: str, first: int) -> list[float]:
        """Up to the first iteration that is missing."""
        ran = takewhile(lambda n: self.contains_step(step_name, n), count(first))
        return [self.get_duration(step_name, n) for n in ran]


class BenchmarkData:
    """The measurements of one run."""

    def __init__(self) -> None:
        self.measure_data: list[BenchmarkMeasurement] = []
        self.output_folder = FOLDER

    def add_measurement(
        self,
        profiler: BenchmarkProfiler,
        iteration: int,
        step_name: str,
        name: str,
        value: float,
        step_warm_up_num_iterations: int | None = None,
        target: float | None = None,
        device_power: float | None = None,
        device_temperature: float | None = None,
    ) -> None:
        given = locals().copy()
        measurement = _filled(
            BenchmarkMeasurement, given, "step", _span(profiler, step_name, iteration)
        )
        if math.isfinite(measurement.value):
            self.measure_data.append(measurement)
        else:
            _log.warning("%s is %s, and is left out of the benchmark record.", name, value)

    def save_partial_run_json(
        self,
        profiler: BenchmarkProfiler,
        run_type: str,
        ml_model_name: str,
        ml_model_type: str | None = None,
        num_layers: int | None = None,
        batch_size: int | None = None,
        config_params: dict[str, Any] | None = None,
        precision: str | None = None,
        dataset_name: str | None = None,
        profiler_name: str | None = None,
        input_sequence_length: int | None = None,
        output_sequence_length: int | None = None,
        image_dimension: str | None = None,
        perf_analysis: bool | None = None,
        training: bool | None = None,
        *,
        device_name: str = "",
        device_hostname: str | None = None,
    ) -> None:
        """The profiler needs a finished step named `run`."""
        given = locals() | {"measurements": self.measure_data}
        if device_name:
            given["device_info"] = {"device_name": _DEVICE_NAMES.get(device_name, device_name)}
            # Only here, since a call without it is of an older tt-metal, and its series must go on.
            bare = str(ml_model_name).rstrip("/").split("/", 1)[-1]
            given["ml_model_name"] = re.sub(r"[\s_]+", "-", bare.lower())
        save(_filled(BenchmarkRun, given, "run", _span(profiler, "run", 0)), self.output_folder)


def in_ci() -> bool:
    return os.environ.get("CI") == "true"


def save(run: BenchmarkRun, folder: str = FOLDER) -> None:
    """tt-metal's CI step takes only pickles of its own class. Elsewhere the record is complete."""
    theirs = None
    if in_ci():
        with suppress(ImportError):
            theirs = import_module("infra.data_collection.pydantic_models")
    if theirs is None:
        save_records(Path(folder), [run])
    else:
        partial = theirs.PartialBenchmarkRun(**msgspec.to_builtins(run))
        write_records(Path(folder), [(run.run_start_ts, pickle.dumps(partial))], PARTIAL)


def _require(profiler: BenchmarkProfiler, step: str, iteration: int) -> None:
    if not profiler.contains_step(step, iteration):
        raise TenspeedError(
            f"The profiler has no finished step {step!r} in iteration {iteration}. Call its "
            "start and end first."
        )


def _span(profiler: BenchmarkProfiler, step: str, iteration: int) -> list[datetime]:
    _require(profiler, step, iteration)
    texts = profiler.get_str_start(step, iteration), profiler.get_str_end(step, iteration)
    return [datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z") for text in texts]


def _filled(kind: type[_Struct], given: dict[str, Any], of: str, span: list[datetime]) -> _Struct:
    """From the arguments that are named as its fields, and held to the schema."""
    fields = {name: given[name] for name in kind.__struct_fields__ if name in given}
    fields[f"{of}_start_ts"], fields[f"{of}_end_ts"] = span
    try:
        builtins = msgspec.to_builtins(fields, enc_hook=_builtin, str_keys=True)
        return msgspec.convert(builtins, kind, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise TenspeedError(
            f"The benchmark schema refuses an argument ({error}). Correct the call."
        ) from error


def _builtin(value: Any) -> Any:
    """Tests pass numpy's and torch's numbers, and have ttnn's objects in their configuration."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
