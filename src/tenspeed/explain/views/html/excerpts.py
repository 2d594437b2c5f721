"""The few lines around recorded calls, from disk.

A trace may come from anyone and name any path, and its page may be sent to anyone. So a file is
quoted only if it is a regular Python file, and the trace already holds each line that it names.
"""

import re
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path

LONGEST_LINE = 200  # characters, as in a recorded line
_AROUND = 2  # lines before a call, and after it
_LONGEST_CALL = 10  # lines
_LARGEST_FILE_BYTES = 5_000_000
_TELLING = re.compile(r"\w")  # a blank line or a lone bracket would match in any file


def excerpt(file: str, recorded: Mapping[int, str]) -> tuple[dict[int, str], str]:
    """Text by line number, and if that is only the recorded lines, a sentence that says why."""
    shown = {number: text[:LONGEST_LINE] for number, text in recorded.items()}
    lines = _python_lines(file)
    if lines is None:
        return shown, "Only the recorded lines are shown: no such Python file could be read."
    on_disk = {n: lines[n - 1].strip()[:LONGEST_LINE] for n in recorded if 0 < n <= len(lines)}
    if on_disk != recorded:
        return shown, "Only the recorded lines are shown: the file has changed since the run."
    for number in (n for n, text in recorded.items() if _TELLING.search(text)):
        last = min(len(lines), _last_of_call(lines, number) + _AROUND)
        for n in range(max(1, number - _AROUND), last + 1):
            text = lines[n - 1].rstrip()
            shown[n] = text[: len(text) - len(text.lstrip()) + LONGEST_LINE][: 2 * LONGEST_LINE]
    return shown, ""


def _python_lines(file: str) -> list[str] | None:
    try:
        path = Path(file).resolve()  # a link called x.py may lead to any other file
        if path.suffix != ".py" or not path.is_file() or path.stat().st_size > _LARGEST_FILE_BYTES:
            return None
        with tokenize.open(path) as opened:
            return opened.readlines()
    except (OSError, ValueError, SyntaxError, LookupError, RuntimeError):
        return None


def _last_of_call(lines: Sequence[str], first: int) -> int:
    """The line at which the brackets that `first` opens are closed."""
    depth = 0
    for number, text in enumerate(lines[first - 1 : first - 1 + _LONGEST_CALL], first):
        depth += sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
        if depth <= 0:
            return number
    return first + _LONGEST_CALL - 1
