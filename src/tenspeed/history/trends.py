"""One test's series, with their steps."""

from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.changes import run_means, steps_in
from tenspeed.history.model import History, Series, SeriesChange, Track
from tenspeed.units import listing


@dataclass(frozen=True)
class Trend:
    track: Track
    series: Series
    runs: list[int]
    values: NDArray[np.float64]  # the mean of each of those runs, or NaN
    noise: float
    steps: list[SeriesChange]


def trends(history: History, test: str, since: datetime | None) -> list[Trend]:
    """`test` may lack `test_`."""
    known = {series.test for track in history.tracks for series in track.series}
    name = next((name for name in (test, f"test_{test}") if name in known), None)
    if name is None:
        near = get_close_matches(test, known) + get_close_matches(f"test_{test}", known)
        hint = listing([*dict.fromkeys(near or sorted(known))], 4)
        raise TenspeedError(f"The history has no test {test!r}. Try {hint or 'importing some'}.")
    found = []
    for track, detection in zip(history.tracks, history.detections, strict=True):
        steps = [c for c in steps_in(track, detection) if c.test == name]
        runs = [run for run, time in enumerate(track.times) if not since or time >= since]
        for n, series in enumerate(track.series):
            if series.test != name or np.isnan(track.samples[n, runs]).all():
                continue
            values = run_means(track.samples[n, runs])
            own = [c for c in steps if c.metric == series.metric and c.time >= track.times[runs[0]]]
            own.sort(key=lambda step: step.time)
            found.append(Trend(track, series, runs, values, float(detection.noise[n]), own))
    if not found:
        raise TenspeedError(f"{name} has no sample in the runs chosen. Drop --since or --testbed.")
    return found
