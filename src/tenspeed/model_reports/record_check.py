"""Judging benchmark records by `model_targets.yaml`, as tt-metal's CI does."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.formats.benchmark import COMPLETE, MAX_BYTES
from tenspeed.formats.limited import read_limited
from tenspeed.formats.model_targets import METRICS, SETTINGS, ModelEntry, ModelTargets, token
from tenspeed.units import listing

_ROUNDING = 1e-12  # a value at the very end of its range passes, however the product rounds
_ACCURACY_NAMES = {metric.name for metric in METRICS.values() if metric.is_accuracy}


class _Measurement(msgspec.Struct):
    step_name: str
    name: str
    value: float | None = None


class _Record(msgspec.Struct):
    """Only what is judged. Unlike a `BenchmarkRun`, it keeps a value that is NaN or null."""

    ml_model_name: str
    batch_size: int | None = None
    input_sequence_length: int | None = None
    device_info: dict[str, Any] | None = None
    config_params: dict[str, Any] | None = None
    measurements: list[_Measurement] = []


@dataclass(frozen=True)
class RecordVerdict:
    group: str  # the model
    key: str  # the SKU, sizes and settings
    record: str
    metric: str = "target"
    kind: str = "missing"  # or ok, slower (any worse value), faster or unmeasured
    measured: float | None = None  # in the target's unit
    target: float | None = None
    unit: str | None = None
    margin_percent: float | None = None
    reason: str | None = None  # why the target is missing

    @property
    def percent(self) -> float | None:
        """Over the target."""
        if self.measured is None or not self.target:
            return None
        return 100 * (self.measured / self.target - 1)


@dataclass(frozen=True)
class RecordCheck:
    verdicts: list[RecordVerdict]
    failures: list[RecordVerdict]
    warnings: tuple[str, ...]
    records: list[Path]
    targets: ModelTargets

    @property
    def passed(self) -> bool:
        return not self.failures


def check_records(
    sources: Sequence[str], targets: ModelTargets, sku: str | None, *, strict_missing: bool
) -> RecordCheck:
    paths = [*{path.resolve(): path for one in sources for path in _records_at(Path(one))}.values()]
    verdicts: list[RecordVerdict] = []
    warnings: list[str] = []
    for path in paths:
        verdicts += _judged(path, targets, sku, warnings)
    passing = ("ok",) if strict_missing else ("ok", "missing")
    warnings += [
        f"{one.record} is not judged: {one.reason}. With --strict-missing that fails."
        for one in verdicts
        if one.reason and not strict_missing
    ]
    failures = [one for one in verdicts if one.kind not in passing]
    return RecordCheck(verdicts, failures, tuple(dict.fromkeys(warnings)), paths, targets)


def _records_at(path: Path) -> list[Path]:
    found = sorted(path.rglob(COMPLETE.format("*"))) if path.is_dir() else [path]
    if not found:
        raise TenspeedError(
            f"{path}: there is no {COMPLETE.format('<time>')} in or below this folder. Check that "
            "the test ran, and that its partial records were completed."
        )
    return found


def _read(path: Path) -> _Record:
    try:
        return msgspec.convert(json.loads(read_limited(path, MAX_BYTES)), _Record, strict=False)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise TenspeedError(
            f"{path}: it is no benchmark record ({error}). Targets in YAML judge a "
            f"{COMPLETE.format('<time>')}; a trace's come from `tenspeed baseline`."
        ) from error


def _judged(
    path: Path, targets: ModelTargets, given_sku: str | None, warnings: list[str]
) -> list[RecordVerdict]:
    record = _read(path)
    device = record.device_info or {}
    sku = token(device.get("card_type") if given_sku is None else given_sku)
    if not sku:
        raise TenspeedError(f"{path}: no SKU is named for it. Give --sku, such as wh_n150.")
    sizes = record.batch_size, record.input_sequence_length
    settings = tuple(token((record.config_params or {}).get(name)) for name in SETTINGS)
    named = zip(("batch", "length", *SETTINGS), (*sizes, *settings), strict=True)
    key = ", ".join([sku, *(f"{name} {value}" for name, value in named if value is not None)])
    about = RecordVerdict(record.ml_model_name, key, str(path))
    subject = f"{about.group} on {key}"

    entry = targets.entry_for(record.ml_model_name, sku, sizes, settings)
    if entry is None:
        hint = (
            f"; its SKU is {device['sku']}" if token(device.get("sku")) not in (None, sku) else ""
        )
        hint += "; give --sku" if given_sku is None else ""
        return [replace(about, reason=f"no entry fits {subject}{hint}")]
    if token(entry.status) != "active":
        return [replace(about, reason=f"the entry for {subject} is {entry.status}")]
    if entry.unused:
        warnings.append(
            f"In the entry for {subject}, these do nothing: {listing(entry.unused, 3)}."
        )
    reason = f"the entry for {subject} has no target for this kind of run, speed or accuracy"
    return [*_figures(about, record, entry)] or [replace(about, reason=reason)]


def _figures(about: RecordVerdict, record: _Record, entry: ModelEntry) -> Iterator[RecordVerdict]:
    last = {(one.step_name, one.name): one.value for one in record.measurements}
    # An accuracy run is fed the right tokens, so its speed is not the model's.
    is_accuracy = any(name in _ACCURACY_NAMES for _, name in last)
    for name, target in entry.expected.items():
        metric, tolerance = METRICS[name], entry.tolerance(name)
        if last and metric.is_accuracy != is_accuracy:  # an empty record fails every target
            continue
        value = last.get((metric.step, metric.name))
        if value is None or not math.isfinite(value := value * metric.scale):
            value, kind = None, "unmeasured"
        elif abs(value - target) <= (tolerance + _ROUNDING) * target:
            kind = "ok"
        else:
            kind = "faster" if (value > target) == metric.higher_is_better else "slower"
        yield replace(
            about,
            metric=name,
            kind=kind,
            measured=value,
            target=target,
            unit=metric.unit,
            margin_percent=100 * tolerance,
        )
