"""Plain tables and paragraphs for a terminal of 100 columns."""

import codecs
import io
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from tenspeed.units import UNKNOWN

WIDTH = 100
_T = TypeVar("_T")
_GUTTER = "  "
_BAR_WIDTH = 20
_LONGEST_GIVEN = 30  # characters; a longer path would break the lines of every hint
# Control and direction-changing characters in a trace must not reach the terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\[)", re.MULTILINE)
_PLAIN = {"µ": "u", "μ": "u", "█": "#", "…": "~", "•": "*"}


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    left: bool = False  # text, which is cut when the table is too wide; otherwise figures


def safe(text: str) -> str:
    return text if text.isprintable() else _UNSAFE.sub("?", text)


def numbers(
    title: str, values: Iterable[Any], form: Callable[[Any], str] = "{:,}".format
) -> Column:
    return Column(title, [UNKNOWN if value is None else form(value) for value in values])


def filled(columns: Sequence[Column]) -> list[Column]:
    return [c for c in columns if c is columns[0] or any(x not in ("", UNKNOWN) for x in c.cells)]


def table(*columns: Column, width: int = WIDTH) -> list[str]:
    """The title line and a line per row. Columns with nothing in them are left out."""
    shown = filled(columns)
    widths = [max(map(len, [c.title, *c.cells])) for c in shown]
    texts = [n for n, column in enumerate(shown) if column.left]
    room = width - len(_GUTTER) * (len(shown) - 1)
    widths = [min(w, width) for w in widths]
    while texts and sum(widths) > room and widths[widest := max(texts, key=widths.__getitem__)] > 8:
        widths[widest] -= 1
    fitted = []
    for column, size in zip(shown, widths, strict=True):
        fit = {
            cell: _cut(safe(cell), size).ljust(size) if column.left else cell.rjust(size)
            for cell in {column.title, *column.cells}
        }
        fitted.append([fit[cell] for cell in (column.title, *column.cells)])
    title, *lines = (_GUTTER.join(row).rstrip() for row in zip(*fitted, strict=True))
    return [heading(title), *lines]


def _cut(text: str, size: int) -> str:
    """Names and paths differ at either end, so the middle goes."""
    if len(text) <= size:
        return text
    return text[: size // 2] + "…" + text[len(text) - (size - 1) // 2 :]


def heading(text: str) -> str:
    return click.style(text, bold=True)


def headline(text: str) -> list[str]:
    return [*map(heading, paragraph(text))]


def bar(percent: float | None) -> str:
    return "█" * round(min(percent or 0, 100) / 100 * _BAR_WIDTH)


def signed_bars(values: Sequence[float], width: int = 6) -> list[str]:
    """To the left of an axis for what is negative, and to its right for the rest."""
    longest = max(map(abs, values), default=0) or 1
    sizes = [round(width * value / longest) for value in values]
    return [f"{'█' * -size:>{width}}|{'█' * size:<{width}}" for size in sizes]


def more(rows: int, time: str = "") -> list[str]:
    """The line under a table that was cut short, with the `time` of the rows left out."""
    return [f"and {rows:,} more{time and f', with {time}'}; --top N shows them"] if rows else []


def sections(*parts: list[str]) -> list[str]:
    """With a blank line between those that are not empty."""
    return [line for part in parts if part for line in ("", *part)][1:]


def paragraph(text: str, indent: str = "", hang: str = "  ") -> list[str]:
    return textwrap.wrap(
        safe(_with_given_trace(text)),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hang,
        break_on_hyphens=False,
    )


def _with_given_trace(text: str) -> str:
    """`tenspeed op TRACE 7` becomes `tenspeed op plans 7`, if what the user gave is short."""
    if " TRACE " not in text or not (ctx := click.get_current_context(silent=True)):
        return text
    traces, plan = ctx.params.get("traces"), ctx.params.get("plan")
    given = shlex.join([*traces, *(("--plan", plan) if plan else ())]) if traces else "-"
    if given.startswith("-") or len(given) > _LONGEST_GIVEN:
        return text
    return re.sub(r"(`tenspeed \w+) TRACE ", lambda found: f"{found[1]} {given} ", text)


def show(lines: Iterable[str], *, color: bool | None = None, err: bool = False) -> None:
    """Print, with stand-ins for any character that the terminal lacks."""
    stream = sys.stderr if err else sys.stdout
    if stream is None:  # closed
        return
    text = "".join(f"{line}\n" for line in lines)
    if not (stream.isatty() if color is None else color):
        text = click.unstyle(text)
    if os.environ.get("GITHUB_ACTIONS"):  # its runner would obey these
        text = _WORKFLOW_COMMAND.sub(r"\g<0> ", text)
    if isinstance(stream, io.TextIOWrapper):
        text = text.encode(stream.encoding, "tenspeed.plain").decode(stream.encoding)
    write(text, err=err)


def write(content: str | bytes, *, err: bool = False) -> None:
    """When `| head` has seen enough, the work goes on unseen, and so ends with its own code."""
    try:
        click.echo(content, nl=False, err=err, color=True)
    except OSError as error:
        if not (err or isinstance(error, BrokenPipeError)):  # an answer was lost
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2 if err else 1)


def note(*lines: str) -> None:
    """Progress."""
    show(map(safe, lines), err=True)


def warn(warnings: Iterable[str]) -> None:
    show((line for text in warnings for line in paragraph(f"Warning: {text}")), err=True)


def answer(result: bytes | list[str], warnings: Sequence[str]) -> None:
    """Print a document or lines, and then the warnings."""
    if isinstance(result, bytes):
        ctx = click.get_current_context(silent=True)
        if ctx and ctx.meta.get("brief") and ctx.params.get("as_json"):
            from tenspeed.output.brief import brief

            result = brief(result)
        write(result)
    else:
        show([*result, ""] if warnings else result)
    warn(warnings)


def tell(as_json: bool, lines: Iterable[str], /, warnings: Sequence[str], **fields: object) -> None:
    """`answer`, for a result whose JSON needs no view of its own."""
    if as_json:
        from tenspeed.output.encode import SCHEMA, json_bytes

        answer(json_bytes({"schema": SCHEMA, **fields, "warnings": warnings}), warnings)
    else:
        answer([*lines], warnings)


def progress(items: Sequence[_T], label: str) -> Iterator[_T]:
    """With a bar, if standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    with click.progressbar(items, label=label, show_pos=True, file=sys.stderr) as shown:
        yield from shown


def _plain(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(_PLAIN.get(c, "?") for c in error.object[error.start : error.end]), error.end


codecs.register_error("tenspeed.plain", _plain)
