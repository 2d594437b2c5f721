"""Dates and times as people and spreadsheets write them, for every reader of results.

`3/4/2026` is read by the others in its column: `3/14/2026` shows that the month comes first.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

_THREE_NUMBERS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)\.?(.*)")
_MONTH = r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_WORDS = re.compile(rf"\d\w{{0,2}}\W+{_MONTH}\W+\d|{_MONTH}\W+\d+\w{{0,2}}\W+\d", re.I)
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:T.*|\d{4}|\d{6})?")  # 20260131
_SINCE_1970 = re.compile(r"([12]\d{9})(?:[.,](\d+)|((?:\d{3}){0,3}))")  # in s, ms, µs or ns
_DAY_NUMBER = re.compile(r"[3-5]\d{4}(?:[.,]\d+)?")  # from 1900 or 1904, as the workbook is set
_EXAMPLE = "2026-01-31T02:00:00+05:30"
_ORDERS = ("dmy", "mdy", "ymd")


def with_zone(time: datetime) -> datetime:
    """A time without an offset is UTC."""
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def is_date(cell: str) -> bool:
    """Whether it looks like one. A bare number does not, though it may be read as one."""
    return len(cell) < 80 and bool(_THREE_NUMBERS.match(cell) or _IN_WORDS.search(cell))


def is_time(cell: str) -> bool:
    return is_date(cell) or bool(_COMPACT.fullmatch(cell) or _SINCE_1970.fullmatch(cell))


class Times:
    """Reads the times of one column. A time without an offset is UTC."""

    def __init__(self, cells: Iterable[str]) -> None:
        found = filter(None, map(_THREE_NUMBERS.match, cells))
        dates = {one.group(1, 3, 4) for one in found if len(one[1]) < 4}
        dates = {one for one in dates if any(_date(one, order) for order in _ORDERS)}
        self._orders = [order for order in _ORDERS if all(_date(one, order) for one in dates)]
        # In 14.03.26, 15.03.26 it is the day that moves, and not the year.
        if len({one[0] for one in dates}) > len({one[2] for one in dates}):
            self._orders = [order for order in self._orders if order != "ymd"]
        self._known: dict[str, datetime] = {}

    def read(self, cell: str) -> datetime:
        if cell not in self._known:
            self._known[cell] = with_zone(self._read(cell))
        return self._known[cell]

    def _read(self, cell: str) -> datetime:
        if not _COMPACT.fullmatch(cell) and (count := _SINCE_1970.fullmatch(cell)):
            fraction = timedelta(seconds=float(f"0.{count[2] or count[3]}"))
            time = datetime.fromtimestamp(int(count[1]), timezone.utc) + fraction
            if time.year <= date.today().year + 1:  # 2026013102 is an hour, and not in 2034
                return time
        elif _DAY_NUMBER.fullmatch(cell):
            raise ValueError(f"{cell!r} is a spreadsheet's day number; format it as a date")
        else:
            with suppress(ValueError):
                return datetime.fromisoformat(re.sub("Z$", "+00:00", cell).replace("/", "-"))
            if is_time(cell) and (parsed := _parsed(self._year_first(cell))):
                return parsed
        raise ValueError(f"{cell[:80]!r} is no time such as {_EXAMPLE}")

    def _year_first(self, cell: str) -> str:
        if not (found := _THREE_NUMBERS.match(cell)):
            return cell
        parts = found.group(1, 3, 4)
        orders = ["ymd"] if len(found[1]) == 4 else self._orders
        if not any(_date(parts, order) for order in _ORDERS):
            raise ValueError(f"{cell!r} is no day of the calendar")
        if len(days := {_date(parts, order) for order in orders}) != 1:
            why = "nothing settles it" if days else "the other dates disagree"
            raise ValueError(
                f"in {cell!r} the order of day, month and year is in doubt, and {why}; write "
                "dates as 2026-01-31"
            )
        return f"{days.pop()}{found[5]}"


def _date(parts: tuple[str, ...], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    with suppress(ValueError):
        if len(year) > 1:
            return date(int(year) + (2000 if len(year) == 2 else 0), int(month), int(day))
    return None


def _parsed(text: str) -> datetime | None:
    from dateutil import parser

    # dateutil takes GMT+1 for an hour behind, as POSIX does. People and browsers mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$", "", text)
    with suppress(ValueError, OverflowError):
        # It fills in what is missing, so only a whole date is the same from two defaults.
        one, other = (
            parser.parse(text, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return one if one == other else None
    return None


def _zone(name: str | None, offset_s: int | None) -> timezone | None:
    if name and offset_s is None:
        raise ValueError("a zone's name, such as CST or IST, stands for several offsets")
    return None if offset_s is None else timezone(timedelta(seconds=offset_s))
