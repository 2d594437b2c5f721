"""Stands in for `tt_perf_report.perf_report`, the module that ttnn-visualizer imports."""

import os
from collections.abc import Sequence

from tenspeed.compat.classic.options import options_from
from tenspeed.compat.classic.run import run
from tenspeed.ops.names import HOST_MARKER
from tenspeed.trace.source import Source

__all__ = ["HAS_MATPLOTLIB", "HOST_OP_MARKER", "generate_perf_report"]

HAS_MATPLOTLIB = True  # callers set it to False to skip the PNG
HOST_OP_MARKER = HOST_MARKER


def generate_perf_report(
    csv_files: Sequence[Source],
    start_signpost: str | None,
    end_signpost: str | None,
    ignore_signposts: bool,
    print_signposts: bool,
    min_percentage: float,
    id_range: tuple[int | None, int | None] | None,
    arch: str | None,
    csv_output_file: str | os.PathLike[str] | None,
    no_advice: bool,
    tracing_mode: bool,
    raw_op_codes: bool,
    no_host_ops: bool,
    no_summary: bool,
    group_by: str | None,
    classic_colors: bool,
    summary_file: str | os.PathLike[str] | None,
    no_stacked_report: bool,
    no_stack_by_in0: bool,
    stacked_csv: str | os.PathLike[str] | None,
    no_merge_devices: bool,
    active_experts: int | None = None,
) -> None:
    """`tenspeed classic` as a function. Unusable input raises `TenspeedError`."""
    run(options_from(locals() | {"csv": csv_output_file, "chart": HAS_MATPLOTLIB}))
