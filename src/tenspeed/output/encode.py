"""Documents as JSON, and tables as CSV."""

from io import BytesIO
from typing import Any

import msgspec
import polars as pl

SCHEMA = 1
# What would break a line, and what else a terminal or an editor would act on: the other control
# characters, and those that turn the direction of text.
_BREAKS = r"[\t\n\v\f\r\x{85}\x{2028}\x{2029}]"
_CONTROLS = r"[\p{Cc}\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def json_bytes(document: object) -> bytes:
    try:
        text = msgspec.json.encode(document)
    except UnicodeEncodeError:  # a file's name need not be text, and messages quote it
        text = msgspec.json.encode(_as_text(document))
    return text.replace(b"##[", rb"#\u0023[") + b"\n"  # the same text, but no workflow command


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_as_text, value)]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def csv_bytes(table: pl.DataFrame, **options: Any) -> bytes:
    """UTF-8 CSV with no control characters, and no text that a spreadsheet takes for a formula."""
    text = pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()
    defused = text.cast(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0").replace("", None)
    # Titles can come from a trace too, as a counter's does. They are data here, so may repeat.
    titles = pl.DataFrame([table.columns], orient="row").select(_printable(pl.all()))
    buffer = BytesIO()
    for rows in (titles, table.with_columns(_printable(defused))):
        rows.write_csv(buffer, include_header=False, **options)
    return buffer.getvalue()


def _printable(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(_BREAKS, " ").str.replace_all(_CONTROLS, "?")
