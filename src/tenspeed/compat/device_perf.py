"""tt-metal's wrappers of the profiler. docs/measuring.md lists the differences."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.measure.machine import software
from tenspeed.measure.profile import profile
from tenspeed.measure.profiler import DEFAULT_OP_SUPPORT_COUNT, Profiler, command_of
from tenspeed.trace.load import read_trace
from tenspeed.trace.scope import between, whole

PROFILER_DEFAULT_OP_SUPPORT_COUNT = DEFAULT_OP_SUPPORT_COUNT


def run_device_perf(
    command: str,
    subdir: str,
    num_iterations: int,
    cols: Sequence[str],
    batch_size: int,
    op_name: str = "",
    has_signposts: bool = False,
    device_analysis_types: Sequence[str] = ("device_kernel_duration",),
    op_support_count: int | None = None,
) -> dict[str, float]:
    """The mean, least and greatest rate and total of each column, summed over all chips."""
    profiler = Profiler(software(None), op_support_count, device_analysis_types, say=print)
    run = profile(
        profiler,
        command_of(shlex.split(command)),
        _reports(subdir),
        repeat=num_iterations,
        echo=lambda news: sys.stderr.write(news.decode(errors="replace")),
    )
    if run.failure or not run.traces:
        raise TenspeedError(run.failure or "num_iterations must be 1 or more.")
    sums = [_sums(path, cols, op_name, has_signposts) for path in run.traces]
    results = {}
    for prefix in cols:
        totals = [one[prefix] for one in sums]
        times = {"AVG": fmean(totals), "MIN": min(totals), "MAX": max(totals)}
        for rate, time in (("AVG", "AVG"), ("MIN", "MAX"), ("MAX", "MIN")):
            results[f"{rate} {prefix} SAMPLES/S"] = batch_size * 1e9 / times[time]
        results |= {f"{name} {prefix} DURATION [ns]": ns for name, ns in times.items()}
    return results


def get_latest_ops_log_filename(output_logs_subdir: str = "") -> Path:
    """The last launch's CSV. If that launch left none, it is an error, and not an older one."""
    reports = _reports(output_logs_subdir)
    latest = max((path for path in reports.glob("*") if path.is_dir()), default=reports)
    for path in latest.glob("ops_perf_results*.csv"):
        return path
    raise FileNotFoundError(f"{latest} has no ops CSV: the last launch, if any, recorded nothing.")


def _reports(subdir: str) -> Path:
    home = Path(os.environ.get("TT_METAL_HOME") or Path.cwd())
    return Path(
        os.environ.get("TT_METAL_PROFILER_DIR") or home / "generated/profiler", subdir, "reports"
    )


def _sums(path: Path, cols: Sequence[str], op_name: str, has_signposts: bool) -> dict[str, float]:
    trace = read_trace((path,), None, {}, details=True)
    scope = between(trace, "start", "stop") if has_signposts else whole(trace)
    rows = trace.rows.filter(col("position").is_between(scope.start, scope.stop - 1), kind="device")
    assert trace.details is not None
    cells = trace.details.join(rows.filter(name=op_name) if op_name else rows, on="id", how="semi")
    sums = {}
    for prefix in cols:
        title = f"{prefix} DURATION [ns]"
        column = cells.get_column(title, default=pl.Series([0]))
        if not (total := column.cast(pl.String).cast(pl.Float64, strict=False).sum()):
            raise TenspeedError(
                f"{path}: no {op_name or 'op'} has a {title}. Check cols, op_name and "
                "device_analysis_types."
            )
        sums[prefix] = float(total)
    return sums
