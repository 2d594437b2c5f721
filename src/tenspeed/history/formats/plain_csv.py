"""A CSV of names and values, with as many of the history's own columns as it has."""

from collections.abc import Iterator
from operator import itemgetter

from tenspeed.formats.cells import Numbers, is_number
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.history.formats.samples import LABELS, SAMPLE_COLUMNS, SampleRow, runs_of
from tenspeed.history.formats.sheet import (
    Sheet,
    head_of,
    sheet_with,
    split,
    time_places,
    time_reader,
)
from tenspeed.records import Run


def _sheet(file: ResultFile) -> Sheet | None:
    return sheet_with(file, "test", "value") or _headless(file)


def _headless(file: ResultFile) -> Sheet | None:
    """Two columns need no header. The comma is tried last, since `a;5,5` is 5.5."""
    lines, fitting = [line for line in head_of(file) if line.strip()], []
    for separator in ";\t,":
        rows = [split(line, separator) for line in lines]
        if rows and len(rows[0]) == 2 and is_number(rows[0][1]):
            fitting.append((sum(len(row) != 2 for row in rows), separator))
    if not fitting:
        return None
    return Sheet(file, 0, min(fitting, key=itemgetter(0))[1], ["test", "value"])


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    if not (sheet := _sheet(file)):
        raise ValueError("it has no header")
    with sheet.naming_lines():
        return runs_of(file, _samples(sheet, given, note), given, note)


def _samples(sheet: Sheet, given: Given, note: Note) -> Iterator[SampleRow]:
    time_of = time_reader(sheet, time_places(sheet, given, note))
    numbers = Numbers(sheet.cells[sheet.places["value"]], sheet.separator, note)
    labels_of, sample_of = (
        itemgetter(*(sheet.places.get(column, -1) for column in columns))
        for columns in (LABELS, SAMPLE_COLUMNS)
    )
    for row in sheet.rows(least=sheet.columns.index("value") + 1):
        row.append("")  # for the columns that it lacks
        test, metric, unit, better, value, failure = sample_of(row)
        value = "" if value.lower() in ("", "nan") else numbers.plain(value)
        yield time_of(row), labels_of(row), (test, metric, unit, better, value, failure)


FORMAT = Format(
    name="CSV with the columns name and value",
    suffixes=(".csv",),
    resembles=lambda file: _sheet(file) is not None,
    read=_read,
)
