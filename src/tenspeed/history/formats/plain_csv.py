"""A CSV of names and values, with as many of the history's own columns as it has."""

import csv
import io
import math
import re
from datetime import datetime, timedelta, timezone
from itertools import islice
from typing import cast

from tenspeed.errors import TenspeedError
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.records import Measurement, Run, digest

RUN_COLUMNS = ("run", "testbed", "branch", "workload", "method", "time", "commit", "aside")
SAMPLE_COLUMNS = ("test", "metric", "unit", "better", "value", "failure")
_SPELLINGS = {"name": "test", "test_name": "test", "date": "time", "timestamp": "time"}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?", re.I | re.ASCII)
_EXPORTED = re.compile("[0-9a-f]{24}")
_HEADER_WITHIN_LINES = 10  # a title may come before it


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    """Rows of one test in one run are its samples."""
    path, text = file.path, file.text
    if not (layout := _layout(text)):
        raise ValueError("it has no header")
    start, separator, header = layout
    lines = io.StringIO(text, None).readlines()
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    decimal_comma = separator != "," and bool(re.search(r"\d,\d", text))
    runs: dict[tuple[str, ...], dict[tuple[str, ...], Measurement]] = {}
    try:
        for cells in reader:
            row = {
                c: re.sub(r"^'(?=[=+\-@])", "", x.strip())
                for c, x in zip(header, cells, strict=False)
            }
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError("it has more cells than the header")
            if any(row.values()):
                if "value" not in row:
                    raise ValueError("it ends before its value")
                run = runs.setdefault(tuple(row.get(column, "") for column in RUN_COLUMNS), {})
                _time(row.get("time", ""))
                _add(run, row, decimal_comma, note)
    except (ValueError, csv.Error) as error:
        raise TenspeedError(
            f"{path}, line {start + reader.line_num}: {error}. Correct it."
        ) from error
    if not runs:
        raise TenspeedError(f"{path}: it has a header and no values. Add some.")
    made = []
    for nth, (labels, tests) in enumerate(runs.items()):
        name, testbed, branch, workload, method, written, commit, aside = labels
        time, commit = _time(written) or given.time, given.commit_of(commit)
        # Runs of one time and commit differ in their tests. With no time, the values count too.
        held = sorted((key, [] if time else sorted(one.samples)) for key, one in tests.items())
        origin = digest(name, method, commit, time and time.timestamp(), held)
        made.append(
            Run(
                testbed=given.testbed_of(testbed),
                branch=given.branch_of(branch),
                workload=workload,
                method=method or "csv",
                time=time or file.modified + timedelta(microseconds=nth),  # the rows' order
                commit=commit,
                measurements=[*tests.values()],
                origin=name if _EXPORTED.fullmatch(name) else origin,
                aside=aside or None,
            )
        )
    return made


def _layout(text: str) -> tuple[int, str, list[str]] | None:
    """The first line of values, the separator and the columns. Two columns need no header."""
    for number, line in enumerate(islice(io.StringIO(text, None), _HEADER_WITHIN_LINES)):
        for separator in ",;\t":
            cells = [cell.strip().strip('"').lower() for cell in line.split(separator)]
            columns = [_SPELLINGS.get(cell, cell) for cell in cells]
            if {"test", "value"} <= {*columns}:
                return number + 1, separator, columns
            if not number and len(cells) == 2 and _NUMBER.fullmatch(cells[1]):
                return 0, separator, ["test", "value"]
    return None


def _time(text: str) -> datetime | None:
    if not text:
        return None
    try:
        time = datetime.fromisoformat(re.sub("Z$", "+00:00", text).replace("/", "-"))
    except ValueError:
        raise ValueError(f"{text!r} is no time such as 2026-01-31T02:00:00+05:30") from None
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def _add(
    run: dict[tuple[str, ...], Measurement], row: dict[str, str], decimal_comma: bool, note: Note
) -> None:
    test, metric, unit, better, value, failure = (row.get(column, "") for column in SAMPLE_COLUMNS)
    if not test and not value and row.get("run"):  # an exported run with nothing in it
        return
    if not test:
        raise ValueError("it has no name")
    if better.lower() not in ("", "higher", "lower"):
        raise ValueError(f"better is {better!r}, and not higher or lower")
    if decimal_comma and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", value):
        raise ValueError(f"in {value!r}, the mark could part decimals or thousands")
    value = "" if value.lower() == "nan" else value.replace(",", ".") if decimal_comma else value
    if value and not (_NUMBER.fullmatch(value) and math.isfinite(float(value))):
        raise ValueError(f"the value {value!r} is no plain number")
    higher = better.lower() == "higher" if better else higher_is_better(unit, metric, test)
    if higher and not better and not higher_is_better(unit):
        note(f"by its name, more {metric or test!r} is taken for better; a `better` column decides")
    first = Measurement(
        test, [], metric or "value", unit, higher, failure or (None if value else "it has no value")
    )
    one = run.setdefault((test, metric, unit), first)
    if value:
        cast(list[float], one.samples).append(float(value))


FORMAT = Format(
    name="CSV with the columns name and value",
    suffixes=(".csv",),
    resembles=lambda file: not file.looks_like_json and _layout(file.text) is not None,
    read=_read,
)
