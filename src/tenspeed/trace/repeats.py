"""Finding the block that a sequence mostly repeats, in near-linear time.

A sequence is a string with one character per distinct op, so that searching and comparing run at
the speed of C.
"""

import sys
from dataclasses import dataclass

import polars as pl

_ANCHORS = 8


@dataclass(frozen=True)
class Run:
    """`text[start:stop]` repeats every `period`, at least twice, and perhaps ends part-way."""

    start: int
    stop: int
    period: int

    @property
    def length(self) -> int:
        return self.stop - self.start


def as_text(signatures: pl.Series) -> str:
    return "".join(map(chr, (signatures % sys.maxunicode).to_list()))


def dominant_run(text: str) -> Run | None:
    """The longest run that covers over half of `text`. One op repeated is not a run.

    Such a run matches itself, shifted by its period, for a quarter of the text or more, so one of
    eight windows lies wholly in that match, and where the window next occurs gives the period.
    """
    best = None
    width = max(1, len(text) // _ANCHORS)
    for anchor in range(0, len(text) - width, width):
        stop = anchor + width
        while stop <= len(text) and (again := text.find(text[anchor:stop], anchor + 1)) > 0:
            period = again - anchor
            run = Run(
                anchor - common(text[:anchor][::-1], text[:again][::-1]),
                again + common(text[anchor:], text[again:]),
                period,
            )
            repeats = period > 1 and run.length >= 2 * period and run.length > len(text) / 2
            if repeats and (best is None or run.length > best.length):
                best = run
            # That may have been a repeat inside the block: lengthen the window past where it ends.
            stop = run.stop - period + 1
        if best and best.length == len(text):
            break
    return best


def common(a: str, b: str) -> int:
    """The length of the start that two strings share."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a[low:middle] == b[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
