"""A CSV of results as a spreadsheet may have saved it: its header, its rows and its times."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tenspeed.errors import TenspeedError
from tenspeed.formats.cells import text_of
from tenspeed.formats.times import Times, is_date, is_time
from tenspeed.history.formats.base import Given, Note, ResultFile

_HEAD_LINES = 10  # a title may come before the header
_HEAD_BYTES = 2**18
_SPELLINGS = {"name": "test", "test_name": "test", "date": "time", "timestamp": "time"}
_NO_TIMES = {"test", "run", "branch", "workload", "commit"}  # labels, even if they are dates
_YEAR = re.compile(r"(?:19|20)\d\d")
_CLOCK = re.compile(r"\d\d?:\d\d")
_DEFUSED = ("'=", "'+", "'-", "'@")  # text that would be a formula, as we and others write it


@dataclass
class Sheet:
    file: ResultFile
    start: int  # how many lines come before the rows
    separator: str
    titles: list[str]  # as written
    line: int = 0  # of the row being read

    @cached_property
    def columns(self) -> list[str]:
        """The titles in lower case, and under the history's own names."""
        return [_SPELLINGS.get(title.lower(), title.lower()) for title in self.titles]

    @cached_property
    def places(self) -> dict[str, int]:
        return {column: place for place, column in enumerate(self.columns)}

    def limit_cells(self, most: int) -> None:
        """For a reader whose memory grows with the cells, and so faster than the file's size."""
        if self.file.text.count(self.separator) > most:
            why = f"it has over {most:,} cells, the limit"
            raise TenspeedError(f"{self.file.path}: {why}. Split it.")

    def rows(self, least: int = 0) -> Iterator[list[str]]:
        """Those that are not empty, padded to the header's width. Each has `least` cells."""
        width = len(self.titles)
        lines = islice(io.StringIO(self.file.text, None), self.start, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        defused = any(sign in self.file.text for sign in _DEFUSED)
        self.line = self.start + 1
        for cells in reader:
            self.line, cells = self.start + reader.line_num, [*map(str.strip, cells)]
            if not any(cells):
                continue
            if len(cells) != width:
                if any(cells[width:]):
                    raise ValueError("it has more cells than the header")
                if len(cells) < least:
                    raise ValueError(f"it ends before its {self.titles[least - 1][:80]}")
                cells = (cells + [""] * width)[:width]
            yield [c[1:] if c.startswith(_DEFUSED) else c for c in cells] if defused else cells

    @cached_property
    def cells(self) -> list[set[str]]:
        """The distinct cells of each column, without the empty one."""
        found, rows = [set[str]() for _ in self.titles], self.rows()
        while batch := [*islice(rows, 1000)]:
            for own, column in zip(found, zip(*batch, strict=True), strict=True):
                own.update(filter(None, column))
        return found

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Gives a `ValueError` the file and the line that was being read."""
        try:
            yield
        except (ValueError, csv.Error) as error:
            raise TenspeedError(
                f"{self.file.path}, line {self.line}: {error}. Correct it."
            ) from error


def head_of(file: ResultFile) -> list[str]:
    if file.looks_like_json:
        return []
    return [*islice(io.StringIO(text_of(file.content[:_HEAD_BYTES]), None), _HEAD_LINES)]


def split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    return []


def headers(file: ResultFile) -> Iterator[Sheet]:
    """Each way to take one of the first lines for the header."""
    for number, line in enumerate(head_of(file), 1):
        for separator in ",;\t|":
            if separator in line:
                yield Sheet(file, number, separator, split(line, separator))


def sheet_with(file: ResultFile, *columns: str) -> Sheet | None:
    return next((one for one in headers(file) if one.places.keys() >= {*columns}), None)


def time_places(sheet: Sheet, given: Given, note: Note) -> list[int]:
    """The column of the runs' times, and then any that has the time of day apart."""
    cells = sheet.cells
    named = [n for n, column in enumerate(sheet.columns) if column == "time"]
    dated = [n for n in named if any(map(is_date, cells[n]))]
    if dated := dated or [n for n in named if any(map(is_time, cells[n]))]:
        clocks = [n for n in named if cells[n] and all(map(_CLOCK.match, cells[n]))]
        has_clock = any(":" in cell for cell in cells[dated[-1]])
        return dated[-1:] if has_clock else [dated[-1], *clocks[:1]]
    if named:
        return named[-1:]
    for n, (title, column) in enumerate(zip(sheet.titles, sheet.columns, strict=True)):
        if column not in _NO_TIMES and cells[n] and all(map(is_date, cells[n])):
            # Under another title, one date throughout may be a driver's, and 1.2.26 its version.
            if not given.time and (column == "day" or _are_several_days(cells[n])):
                note(f"its column {title!r} is taken for the time of each run")
                return [n]
            if column == "day" or _YEAR.search(min(cells[n])):
                note(f"its column {title!r} is left out; if it dates the runs, name it `time`")
    return []


def _are_several_days(cells: set[str]) -> bool:
    with suppress(ValueError):
        return all(map(_YEAR.search, cells)) and len({*map(Times(cells).read, cells)}) > 1
    return False


def time_reader(sheet: Sheet, places: list[int]) -> Callable[[list[str]], str]:
    """Gives a row's time in ISO form, or nothing."""
    times, known = Times(sheet.cells[places[0]] if places else ()), {"": ""}

    def read(row: list[str]) -> str:
        if (cell := " ".join([row[n] for n in places]).strip()) not in known:
            known[cell] = times.read(cell).isoformat()
        return known[cell]

    return read
