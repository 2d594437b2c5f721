"""Judging a model's row by the thresholds that it carries."""

import math
from dataclasses import dataclass

from tenspeed.formats.model_rows import (
    COMPILE,
    DURATION,
    END_TO_END,
    INFERENCE,
    LOWER,
    RATE,
    UPPER,
    Row,
)

STALE_SHARE = 0.8  # of the expected inference time; tt-metal fails a model that is faster
_SLACK = 1e-12  # relative, so that a value on a bound passes: in floats, 0.8 * 0.1 > 0.08


@dataclass(frozen=True)
class ThresholdVerdict:
    column: str
    kind: str  # ok, slower, faster or unusable
    value: float | None
    lower: float | None = None
    upper: float | None = None


def verdicts_of(row: Row) -> list[ThresholdVerdict]:
    """One for each figure that has a threshold, and one for any other that is no measurement."""
    has = row.figures
    bounds: dict[str, tuple[float | None, float | None]] = {}
    if row.kind == END_TO_END:
        if (expected := has.get(f"Expected {INFERENCE}")) is not None:
            bounds[INFERENCE] = STALE_SHARE * expected, expected
        if expected := has.get(f"Expected {COMPILE}"):  # no compilation could meet 0
            bounds[COMPILE] = None, expected
    for column in (c for c in has if c.startswith((LOWER, UPPER))):
        gated = column.removeprefix(LOWER).removeprefix(UPPER)
        pair = has.get(LOWER + gated), has.get(UPPER + gated)
        if pair != (0, math.inf):  # which a merged report has for no thresholds
            bounds[gated] = pair
    return [judge(column, has.get(column), *pair) for column, pair in bounds.items()] + [
        ThresholdVerdict(column, "unusable", value)
        for column, value in has.items()
        if _unmeasured(column, value)
        and column not in bounds
        and not column.startswith((LOWER, UPPER, "Expected "))
    ]


def judge(
    column: str, value: float | None, lower: float | None, upper: float | None
) -> ThresholdVerdict:
    below, above = ("slower", "faster") if "SAMPLES/S" in column else ("faster", "slower")
    if (
        value is None
        or math.isinf(value)
        or _unmeasured(column, value)
        or any(b and math.isnan(b) for b in (lower, upper))
    ):
        kind = "unusable"
    elif lower is not None and value + abs(value) * _SLACK < lower:
        kind = below
    elif upper is not None and value - abs(value) * _SLACK > upper:
        kind = above
    else:
        kind = "ok"
    return ThresholdVerdict(column, kind, value, lower, upper)


def _unmeasured(column: str, value: float) -> bool:
    """One RISC may be idle, but no model runs in no time."""
    if column in (INFERENCE, DURATION, RATE):
        return not 0 < value < math.inf
    return math.isnan(value)
