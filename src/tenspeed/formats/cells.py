"""Text and numbers as spreadsheets save them, for every reader of results.

`1.024` is about one in London and about a thousand in Berlin. A cell like that is read by the
others in its column: `0.5` or `1,248,804` shows a decimal point, and `0,5` or `1.248.804` a comma.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

import webencodings

PLAIN = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?", re.I | re.ASCII)
_UNREAD = "\N{REPLACEMENT CHARACTER}"  # what decoding puts for a byte that is not UTF-8
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"  # between thousands
_MINUS = "\N{MINUS SIGN}"
_SHAPE = str.maketrans(f"23456789{_MINUS}{_SPACES}", "1" * 8 + "-" + " " * len(_SPACES))
_PARTS = re.compile(r"[+-]?([01., ]{1,400})(?:[eE][+-]?[01]+)?")
_EITHER_MARK = re.compile(r"[+-]?1[01]{0,2}[.,][01]{3}")
# By decimal mark: the mark between thousands, and locales that write so. India's has 12,34,567.
_STYLES = {".": (",", ("en_US", "en_IN")), ",": (".", ("de_DE",))}
_TO_PLAIN = {
    mark: str.maketrans(mark + _MINUS, ".-", thousands + _SPACES)
    for mark, (thousands, _) in _STYLES.items()
}


def text_of(content: bytes) -> str:
    """As UTF-8, or as its byte-order mark says. See `check_names` for bytes that are neither."""
    return str(webencodings.decode(content, "utf-8")[0])


def check_names(names: Iterable[str], content: bytes) -> None:
    """Refuse names that lost letters in decoding, since two of them could become one."""
    garbled = next((name for name in names if _UNREAD in name), None)
    if garbled and _UNREAD.encode() not in content and _UNREAD in text_of(content):
        raise ValueError(f"the name {garbled[:80]!r} is not in UTF-8; save the file as CSV UTF-8")


def is_number(cell: str) -> bool:
    """In any style."""
    return bool(_marks(cell.translate(_SHAPE)))


class Numbers:
    """Reads the numbers of a column, or of several that one program wrote."""

    def __init__(self, cells: Iterable[str], separator: str, warn: Callable[[str], None]) -> None:
        possible = map(_marks, {cell.translate(_SHAPE) for cell in cells})
        self.shown = {marks for marks in possible if len(marks) == 1}  # the decimal marks in use
        self._separator, self._warn = separator, warn

    def plain(self, cell: str) -> str:
        """As `float` reads it, with the digits that were written."""
        shape = cell.translate(_SHAPE)
        if not (marks := _marks(shape)):
            raise ValueError(f"{cell[:40]!r} is no number such as 1234.5")
        in_doubt = len(marks) > 1 and ("." in shape or "," in shape)
        return cell.translate(_TO_PLAIN[self._settled(cell) if in_doubt else marks[0]])

    def _settled(self, cell: str) -> str:
        if len(self.shown) == 1:
            return min(self.shown)
        # Semicolons are what a spreadsheet saves where the point parts thousands.
        if self.shown or "," in cell or self._separator == ";":
            raise ValueError(
                f"in {cell!r} the mark could part decimals or thousands, and the other numbers "
                "do not settle it; save them with no thousands mark, or with a fourth decimal"
            )
        if self._separator != ",":
            self._warn("a point before three digits, as in 1.024, is taken for a decimal point")
        return "."


@lru_cache(maxsize=2**16)
def _marks(shape: str) -> str:
    """The decimal marks with which this is a number. A shape has 1 for each digit but 0."""
    if _EITHER_MARK.fullmatch(shape):
        return ".,"
    if PLAIN.fullmatch(shape):
        return "." if "." in shape else ".,"
    if PLAIN.fullmatch(shape.replace(",", ".")):
        return ","
    if not (parts := _PARTS.fullmatch(shape)):
        return ""
    digits = parts[1][0] + parts[1][1:].replace("0", "1")  # only a leading 0 matters
    return "".join(mark for mark in _STYLES if _is_grouped(digits, mark))


@lru_cache(maxsize=1024)
def _is_grouped(digits: str, mark: str) -> bool:
    from babel.numbers import parse_decimal

    thousands, locales = _STYLES[mark]
    whole, _, decimals = digits.partition(mark)
    if decimals.strip("01") or (" " in whole and thousands in whole):
        return False
    for locale in locales:
        try:
            parse_decimal(whole.replace(" ", thousands), locale, strict=True)
        except (ValueError, ArithmeticError):
            continue
        return True
    return False
