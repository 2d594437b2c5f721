"""Finding the ops CSV's header, or saying what else a file seems to be."""

import csv
from dataclasses import dataclass

from tenspeed.errors import TenspeedError

NAME = "OP CODE"
KERNEL = "DEVICE KERNEL DURATION [NS]"
# As the profiler spells them, for those who hold its CSV in a frame of their own.
CHIP, CALL_COUNT = "DEVICE ID", "GLOBAL CALL COUNT"
TIMES = (
    "DEVICE KERNEL DURATION [ns]",
    "OP TO OP LATENCY [ns]",
    "DEVICE KERNEL FIRST TO LAST START [ns]",
)
MAX_COLUMNS = 4096  # the widest real trace has 308
_MAX_TITLE_LINES = 100
_GIVE_INSTEAD = "Give the profiler's ops_perf_results_<date>.csv, from its reports/ folder."

# A column that gives a file away, and what that file is.
_LOOKALIKES = {
    "DEVICE TIME SUM [ΜS]": "tt-perf-report's summary",  # noqa: RUF001 (upper-cased mu)
    "OP-TO-OP GAP": "tt-perf-report's table of ops",
    "KERNEL_NS": "the output of tenspeed report --csv",
    "OP NAME": "the runtime's cpp_device_perf_report.csv, which has no op names or shapes",
    "PCIE SLOT": "the raw device log, profile_log_device.csv",
    "MESSAGENAME": "Tracy's message log, tracy_ops_data.csv",
    "EXEC_TIME_NS": "Tracy's host timings, tracy_ops_times.csv",
    KERNEL: "a report made from the device log alone, with no OP CODE column",
}


@dataclass(frozen=True)
class Header:
    offset: int  # characters before it: a title that someone added
    separator: str
    columns: list[str]  # upper case, single spaces
    spellings: list[str]  # as in the file


def tidy(column: str) -> str:
    return " ".join(column.lstrip("\ufeff").upper().split())


def find_header(start: str, name: str) -> Header:
    """The header among the first lines of a file, whichever separator it was saved with."""
    if not start.strip():
        raise TenspeedError(f"{name}: the file is empty. {_GIVE_INSTEAD}")
    seen: set[str] = set()
    offset = 0
    for line in start.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]:
        for separator in ",;\t|":
            spellings = [cell.strip() for cell in cells(line, separator)]
            columns = [tidy(cell) for cell in spellings]
            if NAME in columns and KERNEL in columns:
                if len(columns) > MAX_COLUMNS:
                    raise TenspeedError(
                        f"{name}: it has over {MAX_COLUMNS:,} columns, which is the limit. "
                        + _GIVE_INSTEAD
                    )
                return Header(offset, separator, columns, spellings)
            seen.update(columns)
        offset += len(line) + 1
    raise TenspeedError(f"{name}: {_what_it_is(seen, start)}")


def cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip("\r")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # binary data, or one enormous cell
        return []


def _what_it_is(columns: set[str], start: str) -> str:
    if {NAME, "OP TYPE"} <= columns:
        return (
            "it has no DEVICE KERNEL DURATION [ns] column, so it holds no kernel times. "
            + _GIVE_INSTEAD
        )
    if "average_duration_ns" in start:
        return "this is a sweep's result. `tenspeed history compare A.json B.json` compares two."
    if "import ttnn" in start:
        return "this is Python. To see its ops, run `tenspeed plan` or `tenspeed profile` on it."
    guess = next((what for column, what in _LOOKALIKES.items() if column in columns), None)
    if guess is None and "\0" in start:
        guess = "a binary file (CSV, gzip, zip and xlsx can be read)"
    if guess is None:
        return (
            "this is not an ops CSV: no header has the columns OP CODE and "
            f"DEVICE KERNEL DURATION [ns]. {_GIVE_INSTEAD}"
        )
    return f"this is not an ops CSV: it looks like {guess}. {_GIVE_INSTEAD}"
