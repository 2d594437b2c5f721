"""One test's series, with their steps."""

from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.changes import run_means, steps_in
from tenspeed.history.model import ChangedOp, History, Series, SeriesChange, Track
from tenspeed.history.workloads.events import op_at
from tenspeed.ops.names import lasting_name
from tenspeed.records import TOTAL
from tenspeed.units import listing


@dataclass(frozen=True)
class Trend:
    track: Track
    series: Series
    runs: list[int]
    values: NDArray[np.float64]  # the mean of each of those runs, or NaN
    noise: float
    steps: list[SeriesChange]
    op: ChangedOp | None  # if it is a model's


def trends(history: History, test: str, since: datetime | None) -> list[Trend]:
    """`test` may lack `test_`. An op's name stands for its series, and a model's for its total."""
    known = {series.test for track in history.tracks for series in track.series}
    models = {track.workload for track in history.tracks if track.ops}
    names = known & {test} or known & {f"test_{test}"}
    names = names or {n for n in known if "#" in n and _op_key(n, test) == _op_key(test, test)}
    if not names and test not in models:
        known |= models
        near = get_close_matches(test, known) + get_close_matches(f"test_{test}", known)
        hint = listing([*dict.fromkeys(near or sorted(known))], 4)
        raise TenspeedError(f"The history has no test {test!r}. Try {hint or 'importing some'}.")
    found = []
    for track, detection in zip(history.tracks, history.detections, strict=True):
        wanted = names or ({TOTAL} if track.ops and track.workload == test else set())
        steps = [c for c in steps_in(track, detection) if c.test in wanted]
        runs = [run for run, time in enumerate(track.times) if not since or time >= since]
        for n, series in enumerate(track.series):
            if series.test not in wanted or np.isnan(track.samples[n, runs]).all():
                continue
            values = run_means(track.samples[n, runs])
            own = [c for c in steps if (c.test, c.metric) == (series.test, series.metric)]
            own = sorted((c for c in own if c.time >= track.times[runs[0]]), key=lambda c: c.time)
            noise = float(detection.noise[n])
            found.append(Trend(track, series, runs, values, noise, own, _op(track, n)))
    if not found:
        raise TenspeedError(f"{test} has no sample in the runs chosen. Drop --since or --testbed.")
    return found


def _op_key(name: str, asked: str) -> tuple[str, str]:
    """`Matmul` finds every `MatmulDeviceOperation#N`, and `Matmul#2` one of them."""
    op, _, number = name.partition("#")
    return lasting_name(op), number if "#" in asked else ""


def _op(track: Track, series: int) -> ChangedOp | None:
    """As it last ran."""
    if not track.ops or series < track.ops.first_op:
        return None
    return op_at(track, series, int(np.flatnonzero(track.samples[series, :, 0] > 0)[-1]))
