"""The report's tables in the terminal. A column that no row fills is left out."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from polars import col

from tenspeed.explain import fields
from tenspeed.explain.fields import Form, Shown
from tenspeed.explain.groups import time_of
from tenspeed.explain.keys import field_of, form_of
from tenspeed.explain.report import EACH, Report
from tenspeed.explain.views.sources import code_of, source_column
from tenspeed.explain.views.variants import variants
from tenspeed.ops.names import short_name
from tenspeed.output.terminal import WIDTH, Column, bar, more, numbers, paragraph, safe, table
from tenspeed.units import UNKNOWN, duration, estimate, percent, size

_NOTES = 2  # caveats under the table of distinct ops
_FLATTERING_RATIO = 2  # a FLOP figure this many times the chip's, or the useful one, gets a caveat
_GROUP_SOURCE_WIDTH, _OP_SOURCE_WIDTH = 54, 24  # characters that the other columns leave
_FORMS: dict[Form, Callable[[Any], str]] = {
    Form.TEXT: str,
    Form.NUMBER: lambda value: f"{round(value, 2):,}",
    Form.DURATION: duration,
    Form.PERCENT: percent,
    Form.ESTIMATE: estimate,
    Form.BYTES: size,
}


def group_table(report: Report, groups: pl.DataFrame, top: int | None) -> list[str]:
    shown, rest = groups[:top], groups[top or len(groups) :]
    keys = groups.columns[: groups.columns.index("kernel_ns")]  # the figures follow the keys
    bars = [bar(share).ljust(len(bar(100))) for share in shown["percent"]]
    lines = table(
        *(
            source_column(shown[key], _GROUP_SOURCE_WIDTH // len(keys), "(none)")
            if key == "source"
            else key_column(shown[key])
            for key in keys
        ),
        *_figures(shown, Shown.GROUP_TABLE, but=keys),
        # Source lines need the room more than bars do.
        Column("", [""] * len(shown) if "source" in keys else bars),
    )
    if "source" in keys:
        lines = _with_code(report, lines, shown["source"].to_list())
    return lines + _more(rest)


def key_column(values: pl.Series) -> Column:
    """Of any key that users may name."""
    field = field_of(values.name.removeprefix(EACH))
    assert field
    form = form_of(field, values)
    cells = ["(none)" if value is None else _FORMS[form](value) for value in values]
    return Column(field.title or field.name, cells, left=form is Form.TEXT)


def _with_code(report: Report, lines: list[str], sources: list[str]) -> list[str]:
    """Each row of a table by source, followed by the text of its line."""
    trace = report.trace
    if not trace.places:
        advice = "This trace has no source lines. Make it with `tenspeed profile`, or give --plan."
        return [*lines, advice]
    code = code_of(trace)
    title, *rows = lines
    lines = [title]
    for row, source in zip(rows, sources, strict=True):
        lines += [row, *(f"    {safe(text)}"[:WIDTH] for text in code.get(source, []))]
    return lines


def _more(rest: pl.DataFrame) -> list[str]:
    time = time_of(rest)
    total = rest[time].sum() if rest[time].count() else None
    return more(len(rest), (duration if time == "kernel_ns" else estimate)(total))


def _identity(ops: pl.DataFrame, title: str) -> list[Column]:
    doubt = pl.when("beats_floor").then(pl.lit(" (beats floor)")).otherwise(pl.lit(""))
    doubt = pl.when("shapes_doubtful").then(pl.lit(" (stale?)")).otherwise(doubt)
    return [
        numbers("ID", ops["id"], str),
        Column(title, [short_name(name) for name in ops["name"].to_list()], left=True),
        Column("Shape", ops.select(col("shape") + doubt).to_series().to_list(), left=True),
    ]


def _figures(rows: pl.DataFrame, place: Shown, but: Sequence[str] = ()) -> list[Column]:
    columns = []
    for field in fields.shown_in(place):
        title = field.title if place is Shown.OP_TABLE else field.total_title or field.title
        if field.name in but or not rows[field.name].count():
            continue
        if field.name == "source":
            columns.append(source_column(rows["source"], _OP_SOURCE_WIDTH, UNKNOWN))
        else:
            columns.append(numbers(title, rows[field.name], _FORMS[field.form]))
    return columns


def distinct_table(report: Report, distinct: pl.DataFrame, top: int) -> list[str]:
    shown = distinct[:top]
    title, *rows = table(*_identity(shown, "Distinct op"), *_figures(shown, Shown.DISTINCT_TABLE))
    lines = [title]
    for row, first_id, variant in zip(
        rows, shown["id"], variants(shown, report.trace), strict=True
    ):
        under_the_name = " " * (row.index(str(first_id)) + len(str(first_id)) + 4)
        lines += [row, *paragraph(variant, under_the_name)]
    notes = [note for op in shown.iter_rows(named=True) for note in _caveats(op)][:_NOTES]
    totals = report.totals
    if totals.dram_percent is not None and not report.filters:
        notes.append(
            f"Matmuls and convolutions use {percent(totals.dram_percent)} of DRAM's peak "
            f"({duration(totals.modelled_ns)} of {duration(totals.kernel_ns)})."
        )
    legend = (
        "Efficiency: the floor over the time taken" if report.measured else "~ marks an estimate"
    )
    if any(" < " in label for label in report.trace.place_labels):
        legend += ". A < B is line A, called from line B"
    notes.append(f"{legend}. See `tenspeed op TRACE ID`, --ops.")
    return lines + [line for note in notes for line in paragraph(note)]


def _caveats(op: dict[str, Any]) -> list[str]:
    """Where the FLOP figure, which is of padded work on the cores used, flatters."""
    flops, useful, chip = op["flops_percent"], op["useful_flops_percent"], op["chip_flops_percent"]
    notes = []
    if flops and chip is not None and chip < flops / _FLATTERING_RATIO and not op["dram_cores"]:
        notes.append(
            f"ID {op['id']} uses {op['cores']} of {op['available_cores']} cores: "
            f"{percent(flops)} of their peak, {percent(chip)} of the chip's."
        )
    if (
        flops
        and useful is not None
        and useful < flops / _FLATTERING_RATIO
        and op["floor_limit"] != "DRAM"
    ):
        notes.append(
            f"ID {op['id']} is mostly padding: useful work is {percent(useful)} of peak, "
            f"not {percent(flops)}."
        )
    return notes


def op_table(ops: pl.DataFrame, top: int | None, keys: Sequence[str]) -> list[str]:
    """`keys` were filtered or sorted by, so they are shown too."""
    shown, usual = ops[:top], {"id", "name", "shape", "position", *fields.names(Shown.OP_TABLE)}
    named = dict.fromkeys(field.name for key in keys if (field := field_of(key)))
    asked = [key_column(shown[name]) for name in named if name in shown and name not in usual]
    # Measured figures leave no room for a column of sources, so each goes under its row.
    below = shown["kernel_ns"].count() and shown["source"].count()
    figures = _figures(shown.with_columns(source=None) if below else shown, Shown.OP_TABLE)
    lines = table(*_identity(shown, "Op"), *asked, *figures)
    if below:
        title, *rows = lines
        lines = [title]
        for row, source in zip(rows, shown["source"], strict=True):
            lines += [row, *paragraph(source or "", " " * 8)]
    return lines + _more(ops[len(shown) :])
