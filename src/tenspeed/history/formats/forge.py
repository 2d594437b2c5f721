"""A benchmark result of tt-forge or tt-xla, as one run."""

import json
import math
import re
from collections import defaultdict
from typing import Any

import msgspec

from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.records import UNKNOWN, Measurement, Run, digest

_LABELS = ("display_name", "model_info")  # in `config`, where they set nothing
_COMPILER = "ttnn_"  # begins the compiler's counts in `config`, which change with the commit
_SAMPLES, _TIME, _RATE, _SCORE = (
    "total_samples",
    "total_time",
    "samples_per_sec",
    "evaluation_score",
)
_UNITS = {
    f"^{_TIME}$": "s/sample",
    "per_s|fps$": "/s",
    "^ttft$|_ms$": "ms",
    "^device_.*_duration$|_s$": "s",
}
_MORE_IS_BETTER = re.compile(rf"{_SCORE}|{_COMPILER}.*(?<!un)sharded.*")


class _Figure(msgspec.Struct):
    measurement_name: str
    value: float | None
    iteration: int = 1
    step_warm_up_num_iterations: int | None = None


class _Device(msgspec.Struct):
    device_name: str | None = None  # the host's
    device_type: str | None = None
    arch: str | None = None
    device_count: int | None = None
    mesh_shape: Any = None


class _Result(msgspec.Struct):
    model: str
    measurements: list[_Figure]
    config: dict[str, Any] | None = None
    device_info: _Device | None = None
    batch_size: int | None = None  # here and below, -1 or empty text is none
    num_layers: int | None = None
    input_sequence_length: int | None = None
    precision: str | None = None
    image_dimension: str | None = None


def _recognises(file: ResultFile) -> bool:
    match file.fields:
        case {"model": _, "measurements": [{"measurement_name": _}, *_]}:
            return "run_start_ts" not in file.fields
    return False


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    result = msgspec.convert(file.document, _Result, strict=False)
    device = result.device_info or _Device()
    sizes = {
        "batch": result.batch_size,
        "layers": result.num_layers,
        "length": result.input_sequence_length,
    }
    named = [f"{what} {size}" for what, size in sizes.items() if size and size > 0]
    board = (device.device_type or device.arch or "").lower()
    if not device.device_type and board and (device.device_count or 1) > 1:
        board += f"x{device.device_count}"
    config, figures = _settings(result, device), _figures(result)
    if (commit := given.commit_of(None)) == UNKNOWN:
        note("it names no commit, so none can be blamed; give --commit")
    run = Run(
        testbed=given.testbed_of(board),
        branch=given.branch_of(None),
        workload=", ".join([result.model, *named]),
        method="forge",
        time=given.time or file.modified,
        commit=commit,
        measurements=[_measurement(result.model, *figure) for figure in figures.items()],
        origin=digest(
            commit, given.time and given.time.timestamp(), config, sorted(figures.items())
        ),
        host=device.device_name or None,
        config=config,
    )
    return [run]


def _settings(result: _Result, device: _Device) -> str:
    own = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in (result.config or {}).items()
        if key not in _LABELS and not key.startswith(_COMPILER)
    }
    beside = {
        "precision": result.precision,
        "image_dimension": result.image_dimension,
        "mesh_shape": device.mesh_shape,
    }
    return json.dumps({key: value for key, value in beside.items() if value} | own, sort_keys=True)


def _figures(result: _Result) -> dict[str, list[float]]:
    found = defaultdict[str, list[float]](list)
    for one in result.measurements:
        if (one.measurement_name, one.value) == (_SCORE, 0):  # language models have none
            continue
        samples = found[one.measurement_name]
        warm = one.iteration >= (one.step_warm_up_num_iterations or 0)
        if warm and one.value is not None and math.isfinite(one.value):
            samples.append(one.value)
    # Per sample, since a longer loop or a longer answer is no slowdown.
    pairs = zip(found.pop(_TIME, []), found.pop(_SAMPLES, []), strict=False)
    found[_TIME] = [time / count for time, count in pairs if time > 0 and count > 0]
    found.setdefault(_RATE, [1 / time for time in found[_TIME]])
    for key, value in (result.config or {}).items():
        if key.startswith(_COMPILER) and type(value) in (int, float) and math.isfinite(value):
            found[key] = [float(value)]
    return found


def _measurement(model: str, name: str, samples: list[float]) -> Measurement:
    unit = next((unit for sign, unit in _UNITS.items() if re.search(sign, name)), "")
    higher = bool(_MORE_IS_BETTER.fullmatch(name)) or higher_is_better(unit, name)
    return Measurement(model, samples, name, unit, higher, None if samples else "it has no value")


FORMAT = Format(
    name="tt-forge result",
    suffixes=(".json",),
    recognises=_recognises,
    resembles=lambda file: file.fields.keys() >= {"model", "model_type", "run_type"},
    read=_read,
)
