"""A sweep's files in a folder: partial while it runs, then final, with a CSV."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.formats.sweep import PREFIX, Sweep
from tenspeed.output.encode import csv_bytes

_CSV_COLUMNS = {
    "test_name": pl.String,
    "operation_name": pl.String,
    **dict.fromkeys(("average_duration_ns", "std_deviation_ns"), pl.Float64),
    **dict.fromkeys(("min_duration_ns", "max_duration_ns"), pl.Float64),
    "successful_runs": pl.Int64,
    "timestamp": pl.String,
}

_NAME = re.compile(rf"{PREFIX}(\d{{8}}_\d{{6}})_(?:final|partial(?:_\d+)?)\.json")


@dataclass(frozen=True)
class ResultFiles:
    folder: Path
    stamp: str

    @property
    def partial(self) -> Path:
        return self.folder / f"{PREFIX}{self.stamp}_partial.json"

    @property
    def final(self) -> Path:
        return self.folder / f"{PREFIX}{self.stamp}_final.json"

    def finish(self, sweep: Sweep) -> None:
        files.write(self.final.with_suffix(".csv"), _csv(sweep))
        files.write(self.final, sweep.as_json())
        self.partial.unlink(missing_ok=True)


def reserve(folder: Path, now: datetime) -> ResultFiles:
    """Shards may start in one folder in one second, so each takes the next stamp that is free."""
    files.make_folder(folder)
    for seconds in count():
        place = ResultFiles(folder, f"{now + timedelta(seconds=seconds):%Y%m%d_%H%M%S}")
        try:
            place.partial.touch(exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise files.cannot_write(place.partial, error) from error
        if not place.final.exists():
            break
        place.partial.unlink()
    return place


def place_of(path: Path) -> ResultFiles | None:
    named = _NAME.fullmatch(path.name)
    return ResultFiles(path.parent, named[1]) if named else None


def newest_of_each(paths: list[Path]) -> list[Path]:
    """One file for each sweep. A partial file beside a final one is a rerun of it, and has more."""
    latest: dict[object, Path] = {}
    for path in sorted(
        (p for p in paths if p.stat().st_size), key=lambda p: (p.stat().st_mtime, p)
    ):
        latest[place_of(path) or path] = path
    return sorted(latest.values())


def zone_of(name: str) -> tzinfo:
    try:
        if name == "UTC" or re.fullmatch(r"[+-]\d\d:?\d\d", name):
            zone = datetime.strptime(name.replace("UTC", "Z"), "%z").tzinfo
            assert zone
            return zone
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise TenspeedError(
            f"{name!r} is no time zone. Give one such as UTC, Asia/Kolkata or +05:30."
        ) from error


def _csv(sweep: Sweep) -> bytes:
    rows = [[getattr(result, column) for column in _CSV_COLUMNS] for result in sweep.results]
    return csv_bytes(pl.DataFrame(rows, _CSV_COLUMNS, orient="row"))
