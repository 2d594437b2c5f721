"""A tt-metal model report, as one run for each row."""

from dataclasses import replace

from tenspeed.formats.benchmark import record_of
from tenspeed.formats.model_reports import has_report_header, has_report_name, read_model_report
from tenspeed.history.formats import benchmark
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.records import Run


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    report = read_model_report(file.path)
    for warning in report.warnings:
        note(warning.removeprefix(f"{file.path}: ").partition(". ")[0].rstrip("."))
    own = replace(
        given, branch=given.branch_of(report.branch), commit=given.commit_of(report.commit)
    )
    return [benchmark.run_of(record_of(row, given.time or report.time), own) for row in report.rows]


FORMAT = Format(
    name="model report",
    suffixes=(".csv",),
    recognises=lambda file: not file.looks_like_json and has_report_header(file.path),
    resembles=lambda file: not file.looks_like_json and has_report_name(file.path),
    read=_read,
)
