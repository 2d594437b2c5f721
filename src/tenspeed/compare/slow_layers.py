"""Which layers are slower, where only some are. A mean over all layers would hide them.

For example, four layers should each take 100 µs, with a margin of 3 µs:

    100  101  120   99    layer 3 is slower
    102  104  102  104    none is named: all have moved together, and two merely crossed the margin
    120  120  120  120    none is named: that is a change in every layer, which their mean shows
"""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class LayerTime:
    """The time of a whole layer, or of one op in it."""

    layer: int  # its number
    ns: float
    expected_ns: float  # over 0
    margin_ns: float  # how far over `expected_ns` noise alone may take it


def slower_layers(times: Iterable[LayerTime]) -> list[int]:
    """The numbers of the layers that exceed their margins, even after allowing for a slowdown
    that the other layers share."""
    times = list(times)
    within = [one for one in times if one.ns <= one.expected_ns + one.margin_ns]
    if not within:
        return []
    shared = max(1, median(one.ns / one.expected_ns for one in within))
    return [one.layer for one in times if one.ns > shared * one.expected_ns + one.margin_ns]
