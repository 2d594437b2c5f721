"""tt-metal's benchmark records. model_reports/benchmark_records.py says what fills them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tenspeed import files
from tenspeed.drafts import draft_file
from tenspeed.formats.model_rows import END_TO_END, END_TO_END_COLUMNS, Row
from tenspeed.formats.times import with_zone

COMPLETE, PARTIAL = "complete_run_{}.json", "partial_run_{}.pkl"
MAX_BYTES = 256 * 2**20  # a measurement takes 300 bytes


class BenchmarkMeasurement(msgspec.Struct, frozen=True, kw_only=True):
    step_start_ts: datetime
    step_end_ts: datetime
    iteration: int
    step_name: str
    step_warm_up_num_iterations: int | None = None
    name: str
    value: float
    target: float | None = None
    device_power: float | None = None  # W
    device_temperature: float | None = None


class BenchmarkRun(msgspec.Struct, frozen=True, kw_only=True):
    run_start_ts: datetime
    run_end_ts: datetime
    run_type: str
    git_repo_name: str | None = None
    git_commit_hash: str | None = None
    git_commit_ts: datetime | None = None
    git_branch_name: str | None = None
    github_pipeline_id: int | None = None
    github_pipeline_link: str | None = None
    github_job_id: int | None = None
    user_name: str | None = None
    docker_image: str | None = None
    device_hostname: str | None = None  # a complete record has one
    device_ip: str | None = None
    device_info: dict[str, Any] | None = None
    ml_model_name: str
    ml_model_type: str | None = None
    num_layers: int | None = None
    batch_size: int | None = None
    config_params: dict[str, Any] | None = None
    precision: str | None = None
    dataset_name: str | None = None
    profiler_name: str | None = None
    input_sequence_length: int | None = None
    output_sequence_length: int | None = None
    image_dimension: str | None = None
    perf_analysis: bool | None = None
    training: bool | None = None
    measurements: list[BenchmarkMeasurement]


def whole_second(time: datetime) -> datetime:
    return time.astimezone(timezone.utc).replace(microsecond=0)


def stamp(time: datetime) -> str:
    return f"{whole_second(time):%Y-%m-%dT%H:%M:%S%z}"


def one_step(
    run_type: str,
    step: str,
    span: tuple[datetime, datetime],
    figures: Iterable[tuple[str, float, float | None]],
    **about: Any,
) -> BenchmarkRun:
    """A run that is a single step. Each figure is a name, a value and a target."""
    start, end = map(whole_second, span)
    same: dict[str, Any] = {"step_start_ts": start, "step_end_ts": end, "step_name": step}
    measured = [
        BenchmarkMeasurement(**same, iteration=0, name=name, value=value, target=target)
        for name, value, target in figures
        if math.isfinite(value)  # JSON would have null, which the schema refuses
    ]
    return BenchmarkRun(
        run_start_ts=start, run_end_ts=end, run_type=run_type, measurements=measured, **about
    )


def record_of(row: Row, time: datetime) -> BenchmarkRun:
    names = {column: name for column, (_, name) in END_TO_END_COLUMNS.items()}
    figures = [
        (name, value, None)
        for column, value in row.figures.items()
        if (name := names.get(column) if row.kind == END_TO_END else column)
    ]
    return one_step(
        row.kind,
        row.kind,
        (time, time),
        figures,
        ml_model_name=row.model.replace("/", "_") if row.kind == END_TO_END else row.model,
        batch_size=row.batch_size,
        config_params={"setting": row.setting} if row.setting else None,
    )


def write_records(
    folder: Path, records: Iterable[tuple[datetime, bytes]], form: str = COMPLETE
) -> list[Path]:
    """Each is named for its start, with a number after that if the second is taken."""
    files.make_folder(folder)
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    paths = []
    for start, content in records:
        with _reserved(folder, stamp(start), numbers[stamp(start)]) as name:
            paths.append(folder / form.format(name))
            files.write(paths[-1], content)
    return paths


@contextmanager
def _reserved(folder: Path, second: str, numbers: Iterator[int]) -> Iterator[str]:
    """Free in both forms, since tt-metal's CI step writes a partial record over its namesake."""
    for number in numbers:
        name = second if number == 1 else f"{second}_{number}"
        with ExitStack() as claim:
            try:  # a hidden file, so a killed writer leaves no empty record
                claim.enter_context(draft_file(folder, key=sha256(name.encode()).digest()))
            except FileExistsError:
                continue
            except OSError as error:
                raise files.cannot_write(folder, error) from error
            if not any((folder / form.format(name)).exists() for form in (COMPLETE, PARTIAL)):
                yield name
                return


def parse_benchmark(fields: dict[str, Any]) -> BenchmarkRun:
    """From a complete or partial record's JSON. Raises `ValueError` for what is none."""
    if isinstance(listed := fields.get("measurements"), list):  # tt-metal has null for NaN
        known = [o for o in listed if not isinstance(o, dict) or o.get("value", 0) is not None]
        fields = fields | {"measurements": known}
    run = msgspec.convert(fields, BenchmarkRun, strict=False)
    measured = [one for one in run.measurements if math.isfinite(one.value)]
    return replace(run, run_start_ts=with_zone(run.run_start_ts), measurements=measured)
