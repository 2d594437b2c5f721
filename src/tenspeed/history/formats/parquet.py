"""The Parquet file that `history export` writes, which has the columns of its CSV."""

from collections.abc import Iterator

from tenspeed.formats.sweep import MAX_BYTES
from tenspeed.history.formats.base import Format, ResultFile
from tenspeed.history.formats.samples import LABELS, SAMPLE_COLUMNS, SampleRow, runs_of

_MAX_ROWS = MAX_BYTES // 128  # as many as the largest CSV holds


def _samples(file: ResultFile) -> Iterator[SampleRow]:
    import polars as pl

    try:
        scan = pl.scan_parquet(file.content)
        if scan.select(pl.len()).collect().item() > _MAX_ROWS:
            raise ValueError(f"it has over {_MAX_ROWS:,} rows, the limit")
        there = scan.collect_schema().names()
        if lacking := {"time", "test", "value"} - {*there}:
            raise ValueError(f"it has no column `{min(lacking)}`")
        names = *LABELS, *SAMPLE_COLUMNS
        cells = {name: pl.col(name) if name in there else pl.lit("") for name in names}
        cells["value"] = pl.col("value").cast(pl.Float64).fill_nan(None)
        table = scan.select(
            pl.col("time").dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.6f%:z"),
            **{name: cell.cast(pl.String) for name, cell in cells.items()},
        )
        for time, *row in table.fill_null("").collect().iter_rows():
            yield time, (*row[: len(LABELS)],), (*row[len(LABELS) :],)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(str(error).partition("\n")[0]) from error


# It has no suffix, so that an export which lies in a folder of results is read only when named.
FORMAT = Format(
    name="Parquet export",
    suffixes=(),
    recognises=lambda file: file.content.startswith(b"PAR1\x15"),
    read=lambda file, given, note: runs_of(file, _samples(file), given, note),
)
