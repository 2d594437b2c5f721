"""The filters and groups of a diff, of times or of plans."""

from collections.abc import Sequence

import polars as pl

from tenspeed.output.terminal import Column, more, numbers, table
from tenspeed.units import duration, signed

_FIGURES = {
    "before_ns": ("Before", duration),
    "after_ns": ("After", duration),
    "delta_ns": ("Change", signed),
    "changed_ns": ("Beyond noise", lambda ns: signed(ns) if ns else ""),
    "before_ops": ("Ops before", "{:,}".format),
    "after_ops": ("After", "{:,}".format),
    "delta_ops": ("Change", lambda ops: f"{ops:+,}" if ops else ""),
}


def only(filters: Sequence[str]) -> str:
    return f", in only {' and '.join(filters)}" if filters else ""


def group_columns(groups: pl.DataFrame, top: int | None) -> list[Column]:
    from tenspeed.explain.views.tables import key_column  # it loads all of `report`

    return [
        numbers(_FIGURES[one.name][0], one, _FIGURES[one.name][1])
        if one.name in _FIGURES
        else key_column(one)
        for one in groups[:top]
    ]


def group_lines(groups: pl.DataFrame, top: int) -> list[str]:
    if groups.is_empty():
        return []
    return table(*group_columns(groups, top)) + more(len(groups[top:]))
