"""A tt-metal benchmark record, as one run."""

import re
from collections import defaultdict
from datetime import timezone

import msgspec

from tenspeed.formats.benchmark import BenchmarkRun, parse_benchmark
from tenspeed.formats.model_rows import DEVICE, END_TO_END
from tenspeed.history.formats.base import Format, Given
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.records import UNKNOWN, Measurement, Run, digest

_OWN_FIELDS = {"run_start_ts", "run_end_ts", "ml_model_name"}
_UNITS = {r"\[ns\]|-(?:avg|min|max)$|_ns$": "ns", r"/s\b|per_s": "/s", r"_s$": "s", r"_ms$": "ms"}
_NO_MEASUREMENT = re.compile("(?:Lower|Upper) Threshold |expected_")


def run_of(record: BenchmarkRun, given: Given) -> Run:
    """The iterations of a step, less its warm-up, are the samples."""
    setting = (record.config_params or {}).get("setting")
    model = f"{record.ml_model_name} ({setting})" if setting else record.ml_model_name
    steps = defaultdict(set)
    for one in record.measurements:
        steps[one.name].add(one.step_name)
    samples, warm_ups = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    iterations = defaultdict(set)
    for one in record.measurements:
        if not _NO_MEASUREMENT.match(one.name):
            name = f"{one.step_name} {one.name}" if len(steps[one.name]) > 1 else one.name
            is_warm = one.iteration >= (one.step_warm_up_num_iterations or 0)
            (samples if is_warm else warm_ups)[name].append(one.value)
            iterations[name].add(one.iteration)
    # The demos file a step's summary under iteration 0, beside that step's count of warm-ups.
    summaries = {name: own for name, own in warm_ups.items() if len(iterations[name]) == 1}
    sizes = {
        "batch": record.batch_size,
        "layers": record.num_layers,
        "length": record.input_sequence_length,
    }
    start = record.run_start_ts.astimezone(timezone.utc)
    # A model report has only a date, and its record is the same result.
    when = str(start.date()) if record.run_type in (END_TO_END, DEVICE) else start.timestamp()
    device = record.device_info or {}
    card = next((str(device[key]) for key in ("sku", "card_type") if device.get(key)), None)
    return Run(
        testbed=given.testbed_of(card if card != UNKNOWN else None),
        branch=given.branch_of(record.git_branch_name),
        workload=", ".join([model, *(f"{what} {size}" for what, size in sizes.items() if size)]),
        method=record.run_type,
        time=start,
        commit=given.commit_of(record.git_commit_hash),
        measurements=[
            Measurement(model, values, name, unit := _unit(name), higher_is_better(unit, name))
            for name, values in (summaries | samples).items()
        ],
        origin=digest(when, record.run_type, sorted(samples.items())),
        host=record.device_hostname,
        config=_config(record),
    )


def _config(record: BenchmarkRun) -> str | None:
    """What may tell its series from others of its workload. A model report has no settings."""
    own = {name: getattr(record, name) for name in ("precision", "image_dimension", "dataset_name")}
    own["device_name"] = (record.device_info or {}).get("device_name")
    config = {name: value for name, value in own.items() if value} | (record.config_params or {})
    config.pop("setting", None)  # it is in the model's name
    if not config and record.run_type in (END_TO_END, DEVICE):
        return None
    return msgspec.json.encode(config, order="sorted").decode()


def _unit(name: str) -> str:
    return next((unit for sign, unit in _UNITS.items() if re.search(sign, name, re.I)), "")


FORMAT = Format(
    name="benchmark record",
    suffixes=(".json",),
    recognises=lambda file: file.fields.keys() >= _OWN_FIELDS,
    resembles=lambda file: bool(file.fields.keys() & _OWN_FIELDS),
    read=lambda file, given, _: [run_of(parse_benchmark(file.fields), given)],
)
