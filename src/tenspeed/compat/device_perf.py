"""tt-metal's wrappers of the profiler. docs/reference/moving.md lists the differences."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from subprocess import CalledProcessError
from typing import Any

from tenspeed.compat import ops_log
from tenspeed.compat.model_perf import check_device_perf, prep_device_perf_report
from tenspeed.errors import TenspeedError
from tenspeed.measure.machine import software
from tenspeed.measure.profile import profile, profile_raw
from tenspeed.measure.profiler import DEFAULT_OP_SUPPORT_COUNT, Command, Profiler, command_of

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
    paths = _traces(profiler, command, subdir, num_iterations)
    sums = [ops_log.sums(path, cols, op_name, has_signposts) for path in paths]
    results = {}
    for prefix in cols:
        totals = [one[prefix] for one in sums]
        times = {"AVG": fmean(totals), "MIN": min(totals), "MAX": max(totals)}
        for rate, time in (("AVG", "AVG"), ("MIN", "MAX"), ("MAX", "MIN")):
            results[f"{rate} {prefix} SAMPLES/S"] = batch_size * 1e9 / times[time]
        results |= {f"{name} {prefix} DURATION [ns]": ns for name, ns in times.items()}
    return results


def run_device_perf_detailed(
    command: str,
    subdir: str,
    cols: Sequence[str],
    op_name: str = "",
    has_signposts: bool = False,
    warmup_iters: int = 0,
    device_analysis_types: Sequence[str] | None = None,
) -> dict[str, dict[str, float]]:
    """For each of `cols`, the `AVG`, `MIN`, `MAX` and `STD` of single rows, in ns."""
    types = ["device_kernel_duration"] if device_analysis_types is None else device_analysis_types
    [path] = _traces(Profiler(software(None), None, types, say=print), command, subdir, 1)
    titles = {prefix: f"{prefix} DURATION [ns]" for prefix in cols}
    found = ops_log.in_turns(path, [*titles.values()], op_name, has_signposts, warmup_iters)
    return {prefix: ops_log.statistics(found[title]) for prefix, title in titles.items()}


def run_model_device_perf_test(
    command: str,
    expected_device_perf_ns_per_iteration: float,
    subdir: str,
    model_name: str,
    num_iterations: int = 1,
    batch_size: int = 1,
    margin: float = 0.015,
    comments: str = "",
) -> None:
    """Raises AssertionError on either side of the margin, and otherwise writes the report."""
    cols = "DEVICE FW", "DEVICE KERNEL", "DEVICE BRISC KERNEL"
    results = run_device_perf(command, subdir, num_iterations, cols, batch_size)
    expected = {"AVG DEVICE KERNEL DURATION [ns]": expected_device_perf_ns_per_iteration}
    thresholds = check_device_perf(results, margin, expected, assert_on_fail=True)
    prep_device_perf_report(model_name, batch_size, results, thresholds, comments)


def run_device_profiler(
    command: str,
    output_logs_subdir: str,
    check_test_return_code: bool = True,
    device_analysis_types: Sequence[str] = (),
    python_post_process: bool = True,
    capture_perf_counters_groups: Sequence[str] = (),
    sum_profiling: bool = False,
    op_support_count: int = 1333,
    is_command_binary_exe: bool = False,
    mid_run_device_data: bool = False,
) -> None:
    """Profiles once. Raises CalledProcessError if the launcher fails."""
    flags = {
        "-r": python_post_process,
        "--enable-sum-profiling": sum_profiling,
        "--dump-device-data-mid-run": mid_run_device_data,
    }
    profiler = Profiler(
        software(None),
        op_support_count,
        device_analysis_types or (),
        capture_perf_counters_groups or (),
        say=print,
        flags=[flag for flag, wanted in flags.items() if wanted],
        check_exit_code=check_test_return_code,
    )
    words = shlex.split(command)
    program = Command(["tenspeed_inside.program", *words], module=True)
    workload = program if is_command_binary_exe else command_of(words)
    code, why = profile_raw(profiler, workload, _reports(output_logs_subdir).parent, _echo)
    if code:
        print(why, file=sys.stderr)
        raise CalledProcessError(code, command, stderr=why)


def post_process_ops_log_detailed(
    output_logs_subdir: str,
    columns: Sequence[str],
    sum_vals: bool = True,
    op_name: str = "",
    has_signposts: bool = False,
    detailed: bool = False,
    warmup_iters: int = 0,
) -> dict[str, Any]:
    """Of the last launch, each column's sum or array. `warmup_iters` counts rows, not calls."""
    path = get_latest_ops_log_filename(output_logs_subdir)
    found = ops_log.in_turns(path, columns, op_name, has_signposts, warmup_iters)
    results: dict[str, Any] = {}
    for title, values in found.items():
        results[title] = values.sum() if sum_vals else values.to_numpy(writable=True)
        if detailed:
            results |= {f"{name} {title}": x for name, x in ops_log.statistics(values).items()}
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


def _traces(profiler: Profiler, command: str, subdir: str, repeat: int) -> list[Path]:
    words = command_of(shlex.split(command))
    run = profile(profiler, words, _reports(subdir), repeat=repeat, echo=_echo)
    if run.failure or not run.traces:
        raise TenspeedError(run.failure or "num_iterations must be 1 or more.")
    return run.traces


def _echo(news: bytes) -> None:
    sys.stderr.write(news.decode(errors="replace"))
