"""Reading tt-metal's model reports, per-model or merged, each by its own header."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from unicodedata import normalize

from tenspeed.errors import TenspeedError
from tenspeed.formats.cells import Numbers, check_names, is_number, text_of
from tenspeed.formats.limited import read_limited
from tenspeed.formats.model_rows import (
    COMPILE,
    DEVICE,
    DEVICE_RESULTS,
    DURATION,
    END_TO_END,
    END_TO_END_COLUMNS,
    LABELS,
    LOWER,
    MERGED_COLUMNS,
    RATE,
    UNKNOWN,
    UPPER,
    Row,
    device_columns,
    rate,
    unlabel,
)

MAX_BYTES = 4 * 2**20  # a row takes 300 bytes
MAX_ROWS = 10_000
MAX_COLUMNS = 1_000
_MAX_NAME_CELLS = 100  # that commas may split a model and its setting into
_HEAD_BYTES = 2**16  # the header ends within these,
_HEAD_LINES = 20  # and within these
_DATE = r"_(\d{4}_\d\d_\d\d)\.csv"
_MODEL_NAME = re.compile(rf"(?:device_)?perf_.*{_DATE}", re.DOTALL)
_MERGED_NAME = re.compile(r"Models_(?:Device_)?Perf_.*\.csv", re.DOTALL)
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
_KNOWN = {
    *LABELS,
    *END_TO_END_COLUMNS,
    *(side + result for side in ("", LOWER, UPPER) for result in DEVICE_RESULTS),
}
_SPELLINGS = {column.lower(): column for column in _KNOWN} | {"compiler time (sec)": COMPILE}


@dataclass(frozen=True)
class ModelReport:
    path: Path
    rows: list[Row]
    time: datetime  # when it was written, as far as its name and the file system tell
    branch: str | None  # only a merged report has these
    commit: str | None
    warnings: list[str]


def is_model_report(path: Path) -> bool:
    """Per-model or merged. A damaged one still counts by its name, so that it is not missed."""
    return has_report_name(path) or has_report_header(path)


def has_report_name(path: Path) -> bool:
    return bool(_MODEL_NAME.fullmatch(path.name) or _MERGED_NAME.fullmatch(path.name))


def has_report_header(path: Path) -> bool:
    return _separator(_head(path)) is not None


def is_merged(path: Path) -> bool:
    return _is_merged(path, _head(path))


def read_model_report(path: Path) -> ModelReport:
    content = read_limited(path, MAX_BYTES)
    if (separator := _separator(text := text_of(content))) is None:
        raise TenspeedError(
            f"{path}: it is no model report, since no header has Model, Setting and Batch. Give "
            "a perf_*.csv or device_perf_*.csv, or run its test again."
        )
    merged = _is_merged(path, text)
    lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    header, about, warnings = list[str](), dict[str, str](), list[str]()
    written: dict[int, Row] = {}  # by line, with their cells as they are in the file
    try:
        for line in lines:
            if not any(cells := [cell.strip() for cell in line]):
                continue
            if _is_header(cells):  # again and again, in files that were joined
                header = _columns(cells)
            elif not header:
                key, _, value = cells[0].partition(":")
                about |= {key: value.strip()} if value.strip() != UNKNOWN else {}
            elif len(written) == MAX_ROWS:
                raise ValueError(f"there are over {MAX_ROWS:,} rows, which is the limit")
            else:
                row = _row(header, _rejoined(header, line, path.name), merged=merged)
                check_names([row.model, row.setting], content)
                written[lines.line_num] = row
    except (ValueError, csv.Error) as error:
        raise _damaged(path, lines.line_num, error) from error
    if not written:
        raise TenspeedError(f"{path}: it has a header and no model. Run the tests that fill it.")
    rows = [
        _unshifted(row, path, warnings) if merged else row
        for row in _in_plain_numbers(written, separator, path, warnings)
    ]
    time, warnings = _time(path, path.stat().st_mtime), [*dict.fromkeys(warnings)]
    return ModelReport(path, rows, time, about.get("branch"), about.get("hash"), warnings)


def _damaged(path: Path, line: int, error: Exception) -> TenspeedError:
    return TenspeedError(f"{path}, line {line}: {error}. Correct it, or run its test again.")


def _head(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return text_of(file.read(_HEAD_BYTES))
    return ""


def _is_merged(path: Path, text: str) -> bool:
    """The oldest has no preamble, and is told by its name."""
    named = _MERGED_NAME.fullmatch(path.name) or path.name == "perf.csv"
    return bool(named or re.match(r'\s*"?(branch|hash):', text))


def _separator(text: str) -> str | None:
    for line in text[:_HEAD_BYTES].splitlines()[:_HEAD_LINES]:
        for separator in ",;\t|":
            if _is_header([cell.strip().strip('"').strip() for cell in line.split(separator)]):
                return separator
    return None


def _is_header(cells: list[str]) -> bool:
    return {"model", "setting", "batch"} <= {cell.lower() for cell in cells}


def _columns(cells: list[str]) -> list[str]:
    """Under today's names. The older ones say GS, for Grayskull."""
    if len(cells) > MAX_COLUMNS:
        raise ValueError(f"there are over {MAX_COLUMNS:,} columns, which is the limit")
    titles = (" ".join(normalize("NFKC", cell).split()) for cell in _trimmed(cells, 0))
    columns = [_SPELLINGS.get(title.lower().replace(" gs (", " ("), title) for title in titles]
    if twice := next((c for c, times in Counter(columns).items() if c and times > 1), None):
        raise ValueError(f"two columns are named {twice[:80]}")
    return columns


def _trimmed(cells: list[str], least: int) -> list[str]:
    """A spreadsheet pads each line to the longest."""
    return cells[: max([least, *(n for n, cell in enumerate(cells, 1) if cell.strip())])]


def _rejoined(header: list[str], line: list[str], file_name: str) -> list[str]:
    """The cells, with those put together again that tt-metal split at a comma in a name."""
    cells = [cell.strip() for cell in _trimmed(line, len(header))]
    batch = 2 + len(cells) - len(header)  # the third cell, moved right by the extra ones
    has_extra_cells = 2 < batch < _MAX_NAME_CELLS
    if (
        not has_extra_cells
        or tuple(header[: len(LABELS)]) != LABELS
        or not cells[batch].isdecimal()
    ):
        return cells
    splits = [(", ".join(cells[:n]), ", ".join(cells[n:batch])) for n in range(1, batch)]
    # Only the file's name tells where the model ends and the setting begins.
    bare = file_name.replace(" ", "")
    named = [two for two in splits if "_".join(two).replace(" ", "").replace("/", "_") in bare]
    if not named and all(map(_NUMBER.fullmatch, cells[2:batch])):
        return cells  # the extra cells could just as well be surplus figures
    return [*(named or splits)[0], *cells[batch:]]


def _row(header: list[str], cells: list[str], *, merged: bool) -> Row:
    kind = DEVICE if END_TO_END_COLUMNS.keys().isdisjoint(header) else END_TO_END
    found = dict(zip(header, cells, strict=False))
    model, setting, batch = (unlabel(found.pop(column, "")) for column in LABELS)
    count = len(_trimmed(cells, 0) if merged and kind == DEVICE else cells)
    if count != len(header):
        misfit = f"the row has {count} cells for {len(header)} columns"
        if not merged:
            raise ValueError(misfit)
        return Row(kind, model, setting, batch, {}, misfit)
    return Row(kind, model, setting, batch, {c: cell for c, cell in found.items() if c})


def _in_plain_numbers(
    written: dict[int, Row], separator: str, path: Path, warnings: list[str]
) -> Iterator[Row]:
    """A report may have one row, so all its figures together settle what their marks mean."""
    figures = (x for row in written.values() for c, x in row.cells.items() if _is_figure(c))
    numbers = Numbers(figures, separator, lambda doubt: warnings.append(f"{path}: {doubt}."))
    for line, row in written.items():
        try:
            cells = {column: _plain(column, cell, numbers) for column, cell in row.cells.items()}
            batch = numbers.plain(row.batch) if is_number(row.batch) else row.batch
        except ValueError as error:
            raise _damaged(path, line, error) from error
        yield replace(row, batch=batch, cells={c: cell for c, cell in cells.items() if cell})


def _is_figure(column: str) -> bool:
    return column in _KNOWN or column.startswith((LOWER, UPPER))


def _plain(column: str, cell: str, numbers: Numbers) -> str | None:
    # Beside decimal points, `2,4` in a column of the user's own is a list, such as a mesh's shape.
    is_list = "," in cell and "." in numbers.shown and not _is_figure(column)
    if is_number(cell) and not is_list:
        return numbers.plain(cell)
    if _NUMBER.fullmatch(cell):  # NaN or infinite
        return cell
    if cell.lower() in ("", UNKNOWN):
        # A threshold that was lost must not turn into no threshold.
        return "nan" if column.startswith((LOWER, UPPER)) else None
    if _is_figure(column):
        raise ValueError(f"{column} is {cell[:40]!r}, and not a plain number such as 1234.5")
    return None


def _unshifted(row: Row, path: Path, warnings: list[str]) -> Row:
    """tt-metal's merge pastes a row under its fixed header, wherever the row's thresholds were."""
    if row.kind != DEVICE or not _out_of_order(row, RATE):
        return row
    if [*row.cells] == MERGED_COLUMNS[DEVICE]:
        columns = device_columns(DEVICE_RESULTS, DURATION)
        moved = replace(row, cells=dict(zip(columns, row.cells.values(), strict=True)))
        from_duration = rate(row, moved.figures[DURATION])
        agrees = math.isclose(from_duration, moved.figures[RATE], rel_tol=1e-3, abs_tol=1e-4)
        if agrees and not _out_of_order(moved, DURATION):
            warnings.append(
                f"{path}: the columns of {row.name} were shifted by its thresholds on duration. "
                "They are put back, and it is judged by those thresholds."
            )
            return moved
    doubt = "its columns are shifted, since its mean rate is outside its least and greatest"
    return replace(row, cells={}, doubt=doubt)


def _out_of_order(row: Row, mean: str) -> bool:
    least, value, greatest = (
        row.figures.get(mean.replace("AVG", name), math.nan) for name in ("MIN", "AVG", "MAX")
    )
    return value < least or value > greatest


def _time(path: Path, modified: float) -> datetime:
    """A copy has a new time of change, so the date in the name wins."""
    time = datetime.fromtimestamp(modified).astimezone()
    if (dated := re.search(rf"{_DATE}$", path.name, re.I)) and dated[1] != f"{time:%Y_%m_%d}":
        with suppress(ValueError, OverflowError):
            return datetime.strptime(f"{dated[1]} 12", "%Y_%m_%d %H").astimezone()
    return time
