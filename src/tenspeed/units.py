"""Numbers and lists as people read them."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

UNKNOWN = "-"


def duration(nanoseconds: SupportsFloat | None) -> str:
    """At least three significant digits, in the unit that suits."""
    if nanoseconds is None:
        return UNKNOWN
    ns = float(nanoseconds)
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(ns) >= size * 0.9995:
            value = ns / size
            return f"{value:,.{2 if abs(value) < 9.995 else 1}f} {unit}"
    return f"{ns:.0f} ns"


def estimate(nanoseconds: SupportsFloat | None) -> str:
    """A time that was not measured: marked, and with two digits, as in ~120 µs."""
    if nanoseconds is None:
        return UNKNOWN
    value, unit = duration(float(f"{float(nanoseconds):.2g}")).split()
    return f"~{value.rstrip('0').rstrip('.') if '.' in value else value} {unit}"


def percent(value: float | None) -> str:
    """One decimal, or two significant digits for a share that would round to nothing."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.001:
        return "<0.001%"
    return f"{value:.2g}%" if 0 < value < 1 else f"{value:.1f}%"


def signed(nanoseconds: float) -> str:
    return f"+{duration(nanoseconds)}" if nanoseconds > 0 else duration(nanoseconds)


def signed_percent(value: float) -> str:
    return f"{value:+,.{2 if abs(value) < 0.995 else 1}f}%"


def size(nbytes: float | None) -> str:
    if nbytes is None:
        return UNKNOWN
    scales = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next(
        (f"{nbytes / n:.1f} {unit}" for unit, n in scales if nbytes >= n), f"{nbytes:.0f} B"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {_plural(noun, number)}"


def _plural(noun: str, number: int) -> str:
    return noun if number == 1 else noun + ("es" if noun.endswith(("s", "ch")) else "s")


def listing(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """'row 3', or 'rows 3, 6, 10-14'."""
    runs: list[list[int]] = []
    ordered = sorted(set(numbers))
    for number in ordered:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    texts = [f"{a}" if a == b else f"{a}{', ' if b == a + 1 else '-'}{b}" for a, b in runs]
    return f"{_plural(noun, len(ordered))} {listing(texts, 10)}"
