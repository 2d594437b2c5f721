"""A table in the form that data.js reads."""

import polars as pl

_DIGITS = 6  # significant digits kept of a float: more than the page shows, and they compress well
_RISING = ("id", "op", "position", "start_ns")  # stored as the steps between them


def columns_of(table: pl.DataFrame) -> dict[str, object]:
    """Column by column, in forms that compress well and parse quickly."""
    columns: dict[str, object] = {}
    for column in table:
        if column.name in _RISING:
            signed = column.cast(pl.Int64)
            columns[column.name] = {"steps": (signed - signed.shift(fill_value=0)).to_list()}
        elif column.dtype.is_numeric() or column.dtype == pl.List:
            values = column.round_sig_figs(_DIGITS) if column.dtype.is_float() else column
            columns[column.name] = {"values": values.to_list()}
        else:
            distinct: dict[object, int] = {}
            codes = [distinct.setdefault(value, len(distinct)) for value in column.to_list()]
            columns[column.name] = {"values": list(distinct), "codes": codes}
    return columns
