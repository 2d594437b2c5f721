"""A CSV with a row for each run and a column for each metric, as Apache Otava reads."""

import re
from collections.abc import Iterator
from itertools import chain

from tenspeed.formats.cells import Numbers, is_number
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.history.formats.samples import LABELS, SampleRow, runs_of
from tenspeed.history.formats.sheet import (
    Sheet,
    head_of,
    headers,
    split,
    time_places,
    time_reader,
)
from tenspeed.records import Run
from tenspeed.units import listing

_COMMIT = re.compile(r"(?:git.)?(?:commit|sha|hash|revision)(?:.(?:id|sha|hash))?")
# Titles of numbers that measure nothing. pandas gives its index no title.
_NO_METRIC = re.compile(r"|unnamed: \d+|build|index|pr|seed|(?:.*[ _-])?(?:id|ip|number|version)")
_UNIT = re.compile(r"[(\[]([^()\[\]]{1,20})[)\]]$|(?<!per)[ _]([nuµm]?s)$", re.I)
_MAX_CELLS = 2_000_000  # each becomes a measurement
_BLANK = {"", "-", "na", "n/a", "nan", "null", "none"}


def _sheet(file: ResultFile) -> Sheet | None:
    """The header names a time or a commit. Unlike `Date, 2026-01-31` in a title, numbers follow."""
    lines, found = head_of(file), []
    for sheet in headers(file):
        if any(c in ("time", "day") or _COMMIT.fullmatch(c) for c in sheet.columns):
            below = (split(line, sheet.separator) for line in lines[sheet.start :])
            if any(map(is_number, chain.from_iterable(below))):
                found.append(sheet)
    return max(found, key=lambda sheet: sum(map(bool, sheet.titles)), default=None)


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    if not (sheet := _sheet(file)):
        raise ValueError("it has no header")
    sheet.limit_cells(_MAX_CELLS)
    with sheet.naming_lines():
        return runs_of(file, _samples(sheet, given, note), given, note)


def _samples(sheet: Sheet, given: Given, note: Note) -> Iterator[SampleRow]:
    """Each metric is a test. If a column names the tests, each is a metric of them."""
    titles, times = sheet.titles, time_places(sheet, given, note)
    commits = [n for n, column in enumerate(sheet.columns) if _COMMIT.fullmatch(column)]
    places = {"commit": commits[0] if commits else -1} | sheet.places
    labels = [places.get(column, -1) for column in LABELS]
    named, shared_unit, told = (places.get(column, -1) for column in ("test", "unit", "better"))
    used = {*times, *commits, *labels, named, shared_unit, told}
    rest = [n for n, cells in enumerate(sheet.cells) if cells and n not in used]
    metrics = [n for n in rest if _is_metric(sheet.columns[n], sheet.cells[n])]
    texts = [n for n in rest if n not in metrics]
    _check_columns(sheet, metrics, texts, note)

    whole = Numbers(chain.from_iterable(sheet.cells[n] for n in metrics), sheet.separator, note)
    own = {n: Numbers(sheet.cells[n], sheet.separator, note) for n in metrics}
    numbers = {n: one if one.shown else whole for n, one in own.items()}
    units = {n: at[1] or at[2].lower() for n in metrics if (at := _UNIT.search(titles[n]))}
    higher = [n for n in metrics if higher_is_better(units.get(n, ""), titles[n])]
    if told < 0 and shared_unit < 0:
        rates = listing([repr(titles[n]) for n in higher], 5)
        but = f" but {rates}" if rates else ""
        note(f"by the titles, less is taken for better in every column{but}")

    time_of, seen = time_reader(sheet, times), dict[object, list[str]]()
    for row in sheet.rows(least=metrics[-1] + 1):
        row.append("")  # for the columns that it lacks
        time, run, test = time_of(row), tuple(row[n] for n in labels), row[named]
        if not time and (times or not any(row[n] for n in commits)):
            raise ValueError("it has no time")
        first = seen.setdefault((time, run, test), row)
        if odd := [titles[n] for n in texts if row[n] != first[n]]:
            raise ValueError(
                f"an earlier row has the same time and commit, and another {odd[0]!r}; call that "
                "column `name`, `testbed` or `run`, or delete it"
            )
        for n in metrics:
            if row[n].lower() not in _BLANK:
                names = (test, titles[n]) if named >= 0 else (titles[n], "")
                better = row[told] or ("" if row[shared_unit] else "higher" if n in higher else "")
                unit = units.get(n, row[shared_unit])
                yield time, run, (*names, unit, better, numbers[n].plain(row[n]), "")


def _is_metric(column: str, cells: set[str]) -> bool:
    """Mostly numbers, so that a stray word in it is an error and does not hide the column."""
    filled = [cell for cell in cells if cell.lower() not in _BLANK]
    return not _NO_METRIC.fullmatch(column) and 0 < len(filled) <= 2 * sum(map(is_number, filled))


def _check_columns(sheet: Sheet, metrics: list[int], texts: list[int], note: Note) -> None:
    sheet.line, titles = sheet.start, [sheet.titles[n] for n in metrics]
    if not metrics:
        raise ValueError("no column holds plain numbers, such as 1234.5")
    if len({*titles}) < len(titles):
        raise ValueError(f"two columns are named {max(titles, key=titles.count)!r}")
    if "value" in sheet.columns and "test" not in sheet.columns:  # its rows may be of many tests
        raise ValueError("it has `value` and no `name`; add one, or call `value` by its metric")
    if left_out := listing([repr(sheet.titles[n]) for n in texts], 5):
        note(f"these columns are not taken for metrics, and are left out: {left_out}")


FORMAT = Format(
    name="CSV with a time and a column for each metric",
    suffixes=(".csv",),
    resembles=lambda file: _sheet(file) is not None,
    read=_read,
)
