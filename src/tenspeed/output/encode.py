"""Documents as JSON, and tables as CSV."""

from io import BytesIO
from typing import Any

import msgspec
import polars as pl

SCHEMA = 1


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
    """UTF-8 CSV in which a spreadsheet will not take text for a formula."""
    text = (pl.selectors.string() | pl.selectors.categorical()).cast(pl.String)
    buffer = BytesIO()
    defused = text.str.replace(r"^[=+\-@\t\r]", "'$0").replace("", None)
    table.with_columns(defused).write_csv(buffer, **options)
    return buffer.getvalue()
