"""Why a sweep skipped a test. A skip is no measurement, so only the sweep's stored file says."""

from contextlib import suppress

import msgspec
import numpy as np
import sqlalchemy as sa

from tenspeed.history.model import History, Track
from tenspeed.history.store.bulk import bulk_of
from tenspeed.history.store.database import open_database
from tenspeed.history.store.runs import naive
from tenspeed.history.store.schema import runs

Skips = dict[str, list[tuple[int, int, str]]]  # by track label: a series, a run and the reason


class _Metadata(msgspec.Struct):
    skipped: dict[str, str] = {}


class _Sweep(msgspec.Struct):
    metadata: _Metadata


def read_skips(place: str, history: History) -> Skips:
    with open_database(place) as database, database.reading() as connection:
        sweeps = (track for track in history.tracks if not track.workload)
        return {track.label: _skips_in(connection, history.branch, track) for track in sweeps}


def _skips_in(connection: sa.Connection, branch: str, track: Track) -> list[tuple[int, int, str]]:
    missing = np.asarray(np.isnan(track.samples).all(axis=2))
    for cell in track.failures:
        missing[cell] = False
    wanted = {naive(track.times[run]): run for run in np.flatnonzero(missing.any(axis=0)).tolist()}
    query = sa.select(runs.c.measured_at, runs.c.original).where(runs.c.original.is_not(None))
    query = query.filter_by(testbed=track.testbed, branch=branch, method=track.method, aside=None)
    found: list[tuple[int, int, str]] = []
    for time, cell in connection.execute(query):
        if (run := wanted.get(time)) is None:
            continue
        # A file that is not strict JSON was saved by another program, and its skips stay dashes.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            original = bulk_of(connection).original(connection, cell)
            skipped = msgspec.json.decode(original, type=_Sweep).metadata.skipped
            tests = ((n, track.series[n].test) for n in np.flatnonzero(missing[:, run]).tolist())
            found += ((n, run, skipped[test]) for n, test in tests if test in skipped)
    return sorted(found)
