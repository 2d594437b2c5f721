"""The formats that the history reads. To add one, write its module and list it in `FORMATS`."""

import json
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.history.formats import (
    benchmark,
    forge,
    gate,
    model_report,
    parquet,
    per_op,
    plain_csv,
    sweep,
    wide_csv,
)
from tenspeed.history.formats.base import Format, ResultFile
from tenspeed.history.formats.sheet import sheet_with

# A format that recognises a file wins wherever it stands. The order only decides among those that
# merely resemble it.
FORMATS = [
    sweep.FORMAT,
    benchmark.FORMAT,
    forge.FORMAT,
    gate.FORMAT,
    model_report.FORMAT,
    parquet.FORMAT,
    per_op.FORMAT,
    plain_csv.FORMAT,
    wide_csv.FORMAT,
]


def has_known_suffix(path: Path) -> bool:
    return any(path.name.lower().endswith(one.suffixes) for one in FORMATS)


def recognising(file: ResultFile) -> list[Format]:
    return [one for one in FORMATS if one.recognises(file)]


def summarised(file: ResultFile) -> str | None:
    """What to import instead, if the file only sums up a result that lies beside it."""
    if sheet_with(file, "test", "value"):
        return None
    if sheet_with(file, "test", "average_duration_ns", "std_deviation_ns"):
        return (
            "it is a sweep's CSV, which lacks the samples, the commit and the failures. Import "
            f"the sweep's JSON, {file.path.with_suffix('.json').name}"
        )
    if sheet_with(file, "op code", "op count"):
        return "it is tt-perf-report's summary. Import the per-op CSV that its --csv names"
    return None


def format_of(file: ResultFile) -> Format:
    """The one format that recognises the file, or else the first that it resembles."""
    sure = recognising(file)
    if not sure and (instead := summarised(file)):
        raise TenspeedError(f"{file.path}: {instead}.")
    if len(sure) > 1:
        raise TenspeedError(
            f"{file.path}: it fits several formats ({', '.join(one.name for one in sure)}). "
            "Keep one kind of result in a file."
        )
    if found := sure or [one for one in FORMATS if one.resembles(file)]:
        return found[0]
    *names, last = (one.name for one in FORMATS)
    raise TenspeedError(
        f"{file.path}: it is no {', '.join(names)} or {last}{_json_fault(file)}. "
        "Copy it again, or move it away."
    )


def _json_fault(file: ResultFile) -> str:
    if file.looks_like_json:
        try:
            json.loads(file.content)
        except (ValueError, RecursionError) as error:
            return f" (its JSON is broken: {error})"
    return ""
