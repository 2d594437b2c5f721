"""Uniting models' reports into tt-metal's two dated files, and checking their thresholds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from msgspec import structs

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.benchmark import COMPLETE, record_of
from tenspeed.formats.model_reports import (
    MAX_ROWS,
    ModelReport,
    is_merged,
    is_model_report,
    read_model_report,
)
from tenspeed.formats.model_rows import DEVICE, END_TO_END, RATE, loses_thresholds, merged_csv
from tenspeed.formats.sweep import PREFIX
from tenspeed.measure.git import head_commit
from tenspeed.model_reports.benchmark_records import head_branch, save_records
from tenspeed.model_reports.summary import Merge, merge_of
from tenspeed.units import listing

_TITLES = {END_TO_END: "Models_Perf", DEVICE: "Models_Device_Perf"}


def judge_reports(paths: Sequence[Path]) -> Merge:
    """Each row against its thresholds. Nothing is written."""
    reports, damaged = _read(paths)
    return replace(merge_of(reports), damaged=damaged)


def merge_reports(
    paths: Sequence[Path],
    output: Path,
    *,
    expected: Sequence[str] = (),
    benchmark: Path | None = None,
) -> Merge:
    reports, damaged = _read(paths)
    merge = merge_of(reports, expected)
    if lossy := [one.row.name for one in merge.rows if loses_thresholds(one.row)]:
        merge.warnings.append(
            f"The merged file has thresholds on {RATE} alone, so it may pass where "
            f"{listing(lossy, 5)} fails. Gate on this command, or on the kernel's rate or duration."
        )
    now = datetime.now()
    rows = {kind: [one.row for one in merge.rows if one.row.kind == kind] for kind in _TITLES}
    written = {k: output / f"{title}_{now:%Y_%m_%d}.csv" for k, title in _TITLES.items() if rows[k]}
    read = {report.path.resolve() for report in reports}
    if both := [path for path in written.values() if path.resolve() in read]:
        raise TenspeedError(f"{both[0]} is being read. Name another folder with -o.")
    files.make_folder(output)
    branch, commit = _origin(reports)
    for kind, path in written.items():
        files.write(path, merged_csv(kind, rows[kind], branch, commit))
    if benchmark:
        records = (
            structs.replace(
                record_of(one.row, one.report.time),
                git_branch_name=one.report.branch,
                git_commit_hash=one.report.commit,
            )
            for one in merge.rows
            if not one.doubt
        )
        save_records(benchmark, records)
    return replace(merge, files=[*written.values()], damaged=damaged)


def holds_shards(paths: Sequence[Path]) -> bool:
    """Whether these are for `merge_sweeps`, and not for `merge_reports`."""
    named = [path for path in paths if not path.is_dir()]
    shards = [p for p in named if p.suffix.lower() != ".csv" and not is_model_report(p)]
    reports = [path for path in named if path not in shards]
    folders = [path for path in paths if path.is_dir()]
    reports += [report for folder in folders for report in _below(folder)]
    # Beside reports, a JSON file is a shard only if it is named as one.
    pattern = f"{PREFIX}*.json" if reports else "*.json"
    shards += [p for f in folders for p in f.rglob(pattern) if not p.match(COMPLETE.format("*"))]
    if reports and shards and all(path.exists() for path in shards):
        raise TenspeedError(
            f"{reports[0]} is a model report, and {shards[0]} is none. Merge reports and a "
            "sweep's shards apart, by naming their files."
        )
    return bool(shards) and not reports


def _below(folder: Path) -> list[Path]:
    """Its per-model reports, by name. A merged report would count each model again."""
    tables = (path for path in folder.rglob("*.[cC][sS][vV]") if path.is_file())
    found = (path for path in tables if is_model_report(path) and not is_merged(path))
    return sorted(found, key=lambda path: (path.name, path))


def _read(paths: Sequence[Path]) -> tuple[list[ModelReport], list[str]]:
    """The reports, and what is wrong with the rest: one test's crash costs no other its row."""
    found: dict[Path, Path] = {}
    for path in paths:
        below = _below(path) if path.is_dir() else [path]
        found |= {file.resolve(): file for file in below}
    if not found:
        raise TenspeedError(
            f"{listing([*map(str, paths)], 3)}: there is no per-model report and no sweep result "
            "there. Name the folder that the tests wrote to, or a merged report itself."
        )
    reports, damaged, rows = [], [], 0
    for file in found.values():
        try:
            reports.append(read_model_report(file))
        except TenspeedError as error:
            if not is_model_report(file) or not file.exists():  # a slip in the command
                raise
            damaged.append(str(error))
            continue
        if (rows := rows + len(reports[-1].rows)) > MAX_ROWS:
            raise TenspeedError(
                f"{file}: with it there are over {MAX_ROWS:,} rows, which is the limit. Merge "
                "the reports of one run."
            )
    if not reports:
        raise TenspeedError(damaged[0])
    return reports, damaged


def _origin(reports: list[ModelReport]) -> tuple[str | None, str | None]:
    """Branch and commit. Merged reports name their own, which need not be the checkout's."""
    origins = {(report.branch, report.commit) for report in reports}
    if origins != {(None, None)}:
        return origins.pop() if len(origins) == 1 else (None, None)
    return (
        head_branch() or os.environ.get("GITHUB_REF_NAME"),
        head_commit() or os.environ.get("GITHUB_SHA"),
    )
