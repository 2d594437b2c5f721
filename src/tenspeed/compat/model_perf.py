"""tt-metal's writers of per-model reports.

docs/reference/model-reports.md lists the differences.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from tenspeed import files
from tenspeed.compat.benchmarking import in_ci, save
from tenspeed.errors import TenspeedError
from tenspeed.formats.benchmark import record_of
from tenspeed.formats.model_reports import read_model_report
from tenspeed.formats.model_rows import (
    DEVICE,
    END_TO_END,
    END_TO_END_COLUMNS,
    LOWER,
    UPPER,
    Row,
    cells_of,
    label,
    model_csv,
)
from tenspeed.model_reports.thresholds import judge, verdicts_of
from tenspeed.model_reports.views.merge import sentence

_log = logging.getLogger("tenspeed")
_PREFIXES = {END_TO_END: "perf", DEVICE: "device_perf"}
_LONGEST_STEM = 230  # bytes, which leaves room for a number and the date in a name of 255


def prep_perf_report(
    model_name: str,
    batch_size: int,
    inference_and_compile_time: float,
    inference_time: float,
    expected_compile_time: float,
    expected_inference_time: float,
    comments: str,
    inference_time_cpu: float | None = None,
) -> None:
    """Write `perf_<model>_<comments>_<date>.csv` in the current folder. Times are in seconds."""
    first, second = float(inference_and_compile_time), float(inference_time)
    values = [first, second, first - second, expected_compile_time, second, expected_inference_time]
    values.append(batch_size * (1 / second) if second else math.inf)
    if inference_time_cpu:
        values += [inference_time_cpu, batch_size * (1 / inference_time_cpu)]
    figures = dict(zip(END_TO_END_COLUMNS, map(float, values), strict=False))
    _write(Row(END_TO_END, model_name, comments, str(batch_size), {}), figures)


def check_device_perf(
    post_processed_results: Mapping[str, float],
    margin: float,
    expected_perf_cols: Mapping[str, float],
    assert_on_fail: bool = False,
) -> dict[str, float]:
    """The thresholds, for `prep_device_perf_report`. A miss is logged, and raises if asked to."""
    thresholds, misses = dict[str, float](), list[str]()
    for column, expected in expected_perf_cols.items():
        lower, upper = (1 - margin) * expected, (1 + margin) * expected
        thresholds |= {LOWER + column: lower, UPPER + column: upper}
        if (verdict := judge(column, post_processed_results[column], lower, upper)).kind != "ok":
            misses.append(sentence(verdict))
            _log.error("%s", misses[-1])
    if misses and assert_on_fail:
        raise AssertionError(" ".join(misses))
    return thresholds


def prep_device_perf_report(
    model_name: str,
    batch_size: int,
    post_processed_results: Mapping[str, float],
    expected_results: Mapping[str, float | None],
    comments: str,
) -> None:
    """Write `device_perf_<model>_<comments>_<date>.csv` in the current folder."""
    figures = {}
    for column, value in post_processed_results.items():
        figures[column] = float(value)
        for threshold in (LOWER + column, UPPER + column):
            if (bound := expected_results.get(threshold)) is not None:
                figures[threshold] = float(bound)
    for key, bound in expected_results.items():
        if bound is not None and key.startswith((LOWER, UPPER)) and key not in figures:
            _log.error("No result has the name in %r, so the report fails. Correct it.", key)
            figures[key] = float(bound)
        elif not key.startswith((LOWER, UPPER)):
            _log.warning("%r is no threshold. Give what check_device_perf returns.", key)
    _write(Row(DEVICE, model_name, comments, str(batch_size), {}), figures)


def _write(blank: Row, figures: dict[str, float]) -> None:
    rounded, exact = (
        replace(blank, cells=cells_of(blank.kind, figures, exact=exact)) for exact in (False, True)
    )
    # Readers judge the text, so rounding must not carry a figure across a threshold.
    harmless = [v.kind for v in verdicts_of(rounded)] == [v.kind for v in verdicts_of(exact)]
    now = datetime.now()
    files.write(_path(blank, now), model_csv(rounded if harmless else exact))
    if in_ci():
        save(record_of(exact, now))


def _path(row: Row, now: datetime) -> Path:
    """`a_b` with `c`, and `a` with `b_c`, would share a name, as would two batch sizes."""
    words = f"{_PREFIXES[row.kind]}_{row.model}_{row.setting}"
    stem = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in words)
    stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
    names = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
    paths = (Path(f"{name}_{now:%Y_%m_%d}.csv") for name in names)
    return next(path for path in paths if not _is_anothers(path, row))


def _is_anothers(path: Path, row: Row) -> bool:
    try:
        there = read_model_report(path).rows[0]
    except TenspeedError:  # absent, or of no use
        return False
    theirs, ours = ([*map(label, (one.model, one.setting, one.batch))] for one in (there, row))
    return theirs != ours
