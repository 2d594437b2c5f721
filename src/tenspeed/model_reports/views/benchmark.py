"""A check or a profile as a benchmark record, under the names that tt-metal's tests use."""

from datetime import datetime
from pathlib import Path
from statistics import fmean

from tenspeed.compare.check import Check
from tenspeed.compare.keys import figures
from tenspeed.formats.benchmark import BenchmarkRun, one_step
from tenspeed.formats.model_rows import DEVICE, DURATION
from tenspeed.formats.targets import GAP, KERNEL, SKEW
from tenspeed.measure.profile import Profile

_METRICS = {KERNEL: "kernel", GAP: "op_to_op", SKEW: "first_to_last"}
_STATISTICS = {"avg": "", "min": "_min", "max": "_max"}


def check_record(result: Check, time: datetime) -> BenchmarkRun:
    """Under the targets' keys, so that a series goes on when an op is inserted before its own."""
    targets = {(v.key, v.group, v.metric): v.target_ns for v in result.verdicts if v.kind != "new"}
    rows = figures(result.sample.calls, result.match.keys, "new").filter(new=False)
    measured = [
        (
            f"{row['key']}-{row['group']}-{word}-{statistic}",
            float(row[metric + end]),
            None if end else targets.get((row["key"], row["group"], metric)),
        )
        for row in rows.iter_rows(named=True)
        for metric, word in _METRICS.items()
        for statistic, end in _STATISTICS.items()
        if not row[f"{metric}_lacking"]
    ]
    return one_step(
        "ttnn_decoder_unit",
        "decoder-perf-op-metrics",
        (time, time),
        measured,
        ml_model_name=Path(result.targets.name).stem,
        num_layers=len(result.sample.stack) or None,
        device_info=_card(result.sample.chip.arch),
        profiler_name="tenspeed",
    )


def profile_record(
    result: Profile, command: str, arch: str | None, span: tuple[datetime, datetime]
) -> BenchmarkRun:
    totals = result.kernel_ns
    times = {"AVG": fmean(totals), "MIN": min(totals), "MAX": max(totals)}
    return one_step(
        DEVICE,
        DEVICE,
        span,
        [(DURATION.replace("AVG", name), float(ns), None) for name, ns in times.items()],
        ml_model_name=command,
        device_info=_card(arch),
        profiler_name="tenspeed",
    )


def _card(arch: str | None) -> dict[str, str]:
    return {"card_type": "wormhole_b0" if arch == "wormhole" else arch} if arch else {}
