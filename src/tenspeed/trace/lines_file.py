"""The file in which `profile` keeps each op's source line, beside the CSV.

See docs/reference/source-lines.md.

Every run numbers its ops from the start, so a call count alone would fit another run's CSV too. An
op is therefore known by its call count and its host time, which differs from run to run.
"""

import json
import zlib
from dataclasses import replace
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.trace.model import Trace
from tenspeed.trace.places import Frame, Place

VERSION = 1
_SUFFIX = ".lines"
_MIN_KNOWN_SHARE = 0.9  # of a CSV's rows. In another run's, a few host times are equal by chance
_KEY = {"count": col("call_count"), "stamp": pl.coalesce("host_ns", "kernel_ns")}
_ON_DEVICE = col("kind") == "device"
_DAMAGE = ValueError, TypeError, KeyError, OverflowError, RecursionError, pl.exceptions.PolarsError


class _UnusableError(Exception):
    """Its text says why a file of lines cannot be used."""


def lines_path(csv: Path) -> Path:
    """run.lines, for run.csv or run.csv.gz"""
    return csv.with_name(csv.name.removesuffix(".gz")).with_suffix(_SUFFIX)


def lines_of(recorded: Path, rows: pl.DataFrame) -> bytes | None:
    """The file's content, from what `inside/lines.py` recorded; None if no row has a line."""
    try:
        log = json.loads(recorded.read_bytes())
    except (OSError, ValueError):
        return None
    rows = rows.filter(_ON_DEVICE).select("call", **_KEY).drop_nulls().unique(maintain_order=True)
    first, after_last = log["ops"]
    if not rows["call"].is_between(first, after_last, closed="left").all():
        return None  # this profiler numbers ops otherwise than ttnn does
    places: dict[tuple[int, int], int] = {}
    owners: dict[int, int | None] = {}
    for start, stop, name, stack in zip(*(log["calls"][n::4] for n in range(4)), strict=True):
        place = places.setdefault((name, stack), len(places)) if log["stacks"][stack] else None
        for op in range(start, stop):
            # If two threads were in ttnn at once, either may have dispatched the op.
            owners[op] = place if owners.get(op, place) == place else None
    ops = [(count, stamp, owners.get(call)) for call, count, stamp in rows.iter_rows()]
    if all(place is None for *_, place in ops):
        return None
    named = [(log["names"][name], log["stacks"][stack]) for name, stack in places]
    body = json.dumps({"places": named, "ops": ops}, separators=(",", ":")).encode()
    header = json.dumps({"tenspeed_lines": VERSION, "crc32": zlib.crc32(body)})
    return b"%b\n%b\n" % (header.encode(), body)


def with_lines(trace: Trace) -> Trace:
    """With `place` filled in, for each of its files that has lines beside it."""
    places: list[Place] = []
    tables, warnings = [], []
    for number, source in enumerate(trace.sources):
        if not Path(source).is_file():
            continue
        own = lines_path(Path(source))
        # A copy under another name, as after sorting, may still have its run's lines beside it.
        beside = [own] if own.exists() else [*own.parent.glob(f"*{_SUFFIX}")]
        if len(beside) != 1:
            continue
        try:
            theirs, table = _read(beside[0])
            rows = trace.rows.filter(_ON_DEVICE, file=number).select(**_KEY).drop_nulls()
            known = rows.join(table, on=list(_KEY), how="semi")
            if known.is_empty() or len(known) < _MIN_KNOWN_SHARE * len(rows):
                raise _UnusableError("it is of another run, or the CSV's host times were changed")
        except _UnusableError as why:
            if beside == [own]:
                warnings.append(
                    f"{own}: {why}, so no source lines are shown. Profile again, or give --plan."
                )
            continue
        tables.append(table.with_columns(col("place") + len(places), file=number))
        places += theirs
    if not tables:
        return replace(trace, warnings=(*trace.warnings, *warnings))

    def placed(rows: pl.DataFrame) -> pl.DataFrame:
        keys, on = rows.select("file", **_KEY), ["file", *_KEY]
        return rows.with_columns(
            keys.join(pl.concat(tables), on=on, how="left", maintain_order="left")["place"]
        )

    return replace(
        trace,
        rows=placed(trace.rows),
        ops=placed(trace.ops),
        places=places,
        warnings=(*trace.warnings, *warnings),
    )


def _read(path: Path) -> tuple[list[Place], pl.DataFrame]:
    import msgspec

    from tenspeed.trace.decoding import decoded

    try:
        first, _, body = (path.read_bytes() if path.is_file() else b"").strip().partition(b"\n")
        header = json.loads(first)
        if header["tenspeed_lines"] != VERSION:
            raise _UnusableError("it is in the format of a later tenspeed")
        if header["crc32"] != zlib.crc32(body):
            raise ValueError
        content = decoded(body)
        named = msgspec.convert(content["places"], list[tuple[str, tuple[Frame, ...]]])
        ops = msgspec.convert(content["ops"], list[tuple[int, int, int | None]])
        table = pl.DataFrame(ops, dict.fromkeys([*_KEY, "place"], pl.Int64), orient="row")
        in_range = table["place"].is_between(0, len(named) - 1).all()
        if not (in_range and all(frames for _, frames in named)):
            raise ValueError
    except OSError as error:
        raise _UnusableError(f"cannot read it ({error.strerror})") from error
    except _DAMAGE as error:
        raise _UnusableError("it is damaged") from error
    return [Place(*place) for place in named], table.unique(list(_KEY))
