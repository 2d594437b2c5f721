"""Other tools' interfaces, as thin adapters.

The names in `__all__` stand in for tt-metal's helpers, and load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenspeed.compat.benchmarking import BenchmarkData, BenchmarkProfiler
    from tenspeed.compat.device_perf import (
        PROFILER_DEFAULT_OP_SUPPORT_COUNT,
        get_latest_ops_log_filename,
        post_process_ops_log_detailed,
        run_device_perf,
        run_device_perf_detailed,
        run_device_profiler,
        run_model_device_perf_test,
    )
    from tenspeed.compat.layer_gate import (
        merge_device_rows,
        print_dict,
        process_measurements,
        split_compile_and_trace,
        verify_value_within_margin,
    )
    from tenspeed.compat.model_perf import (
        check_device_perf,
        prep_device_perf_report,
        prep_perf_report,
    )

__all__ = [
    "PROFILER_DEFAULT_OP_SUPPORT_COUNT",
    "BenchmarkData",
    "BenchmarkProfiler",
    "check_device_perf",
    "get_latest_ops_log_filename",
    "merge_device_rows",
    "post_process_ops_log_detailed",
    "prep_device_perf_report",
    "prep_perf_report",
    "print_dict",
    "process_measurements",
    "run_device_perf",
    "run_device_perf_detailed",
    "run_device_profiler",
    "run_model_device_perf_test",
    "split_compile_and_trace",
    "verify_value_within_margin",
]

_HOMES = ("benchmarking", "model_perf", "device_perf", "layer_gate")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"tenspeed.compat.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'tenspeed.compat' has no attribute {name!r}")
