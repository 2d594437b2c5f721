"""The Parquet file that `history export` writes, which has the columns of its CSV."""

from dataclasses import replace

from tenspeed.formats.sweep import MAX_BYTES
from tenspeed.history.formats import plain_csv
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.records import Run

_MAX_ROWS = MAX_BYTES // 128  # as many as the largest CSV holds


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    import polars as pl

    try:
        table = pl.scan_parquet(file.content)
        if table.select(pl.len()).collect().item() > _MAX_ROWS:
            raise ValueError(f"it has over {_MAX_ROWS:,} rows, the limit")
        text = table.collect().write_csv()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(str(error).partition("\n")[0]) from error
    return plain_csv.FORMAT.read(replace(file, content=text.encode()), given, note)


# It has no suffix, so that an export which lies in a folder of results is read only when named.
FORMAT = Format(
    name="Parquet export",
    suffixes=(),
    recognises=lambda file: file.content.startswith(b"PAR1\x15"),
    read=_read,
)
