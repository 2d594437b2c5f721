"""Finding the block of ops that a sequence mostly repeats, in near-linear time.

A sequence of ops is a string with one character for each distinct op, so that searching and
comparing run at the speed of C. In `h abc abc ab t`, the block `abc` repeats from index 1 to 9,
with a period of 3. This is known as a tandem repeat.

A repeat that covers half of the text matches itself, shifted by one period, for a quarter of the
text or more. So if the text is divided into eight windows, one lies wholly in that match, and the
distance to the window's next occurrence is the period. The match is then extended both ways.
"""

import sys
from dataclasses import dataclass

import polars as pl

_WINDOWS = 8  # the fewest of which one must lie wholly inside any quarter of the text


@dataclass(frozen=True)
class Repeat:
    """`text[start:stop]` repeats every `period` ops, and may end part-way through a copy."""

    start: int
    stop: int
    period: int

    @property
    def length(self) -> int:
        return self.stop - self.start


def as_text(signatures: pl.Series) -> str:
    """One character for each op, equal where the signatures are."""
    return "".join(map(chr, (signatures % sys.maxunicode).to_list()))


def dominant_repeat(text: str) -> Repeat | None:
    """The longest repeat that covers over half of `text`. One op repeated does not count."""
    best = None
    width = max(1, len(text) // _WINDOWS)
    for start in range(0, len(text) - width, width):
        stop = start + width
        while stop <= len(text) and (again := text.find(text[start:stop], start + 1)) > 0:
            repeat = Repeat(
                start=start - common_suffix(text[:start], text[:again]),
                stop=again + common_prefix(text[start:], text[again:]),
                period=again - start,
            )
            block_recurs = repeat.period > 1 and repeat.length >= 2 * repeat.period
            to_beat = best.length if best else len(text) / 2
            if block_recurs and repeat.length > to_beat:
                best = repeat
            # That may have been a loop inside the block, as `ab` is in `ababt ababt`. Lengthen the
            # window until it no longer matches there, and look again.
            stop = repeat.stop - repeat.period + 1
        if best and best.length == len(text):
            break
    return best


def common_prefix(a: str, b: str) -> int:
    """The length of the start that two strings share, by binary search."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a[low:middle] == b[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def common_suffix(a: str, b: str) -> int:
    """The length of the end that two strings share."""
    return common_prefix(a[::-1], b[::-1])


def recurring_end(text: str) -> Repeat | None:
    """The longest end of `text` that also occurs earlier, as a repeat of less than two copies.

    In `s habt ha`, the end `ha` recurs, so `habt` repeats from index 1 with a period of 4.
    """
    low, high = 0, len(text) // 2
    while low < high:
        middle = (low + high + 1) // 2
        if text.find(text[-middle:], 0, -1) >= 0:
            low = middle
        else:
            high = middle - 1
    if not low:
        return None
    start = text.rfind(text[-low:], 0, -1)
    period = len(text) - low - start
    return Repeat(start, len(text), period) if period > low else None
