"""What happened in one track, series by series."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby, pairwise
from statistics import median
from typing import Any

import numpy as np

from tenspeed.history.detect.fit import Floats
from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import SeriesChange, Track

LASTING = 3  # runs
LEFT = 0.25  # a step is undone when so much of it is left, on a log scale
LARGE_PERCENT = 10  # worth a message on its own
_CLEAR = 8  # deviations: noise does not move so large a step
_BEGUN = 1 / 3  # of the way to the new level, on a log scale
_ODD_PERCENT, _ODD_SHARE, _ODD_SERIES = 5, 0.2, 10  # so far off their levels, so many, at least


def changes_in(track: Track, found: Detection) -> Iterator[tuple[str, SeriesChange]]:
    """Each with its kind, as an `Event` has it."""
    measured = np.asarray(~np.isnan(track.samples).all(axis=2))
    yield from (("step", change) for change in steps_in(track, found))
    for one in found.jumps:
        span, levels = (one.previous, one.run), (one.before, one.after)
        yield "jump", _moved(track, found, one.series, span, levels, one.confidence, lasts=False)
    for creep in found.creeps:
        span, levels = (creep.start, creep.stop), (creep.before, creep.after)
        yield "creep", _moved(track, found, creep.series, span, levels)

    # A run in which nothing was measured is an outage, and says nothing of any one test.
    working = np.flatnonzero(measured.any(axis=0))
    for series in np.flatnonzero(~measured[:, working].all(axis=1)).tolist():
        yield from _lapses(track, series, working.tolist(), measured[series].tolist())
    yield from (("odd", change) for change in _odd_runs(track, found, working.tolist()))


def steps_in(track: Track, found: Detection) -> Iterator[SeriesChange]:
    for one in found.steps:
        span, levels = (one.previous, one.run), (one.before, one.after)
        change = _moved(track, found, one.series, span, levels, one.confidence)
        # Where a series creeps, its small steps are that creep, and no commit's doing.
        creeps = (
            c for c in found.creeps if c.series == one.series and c.start <= one.run <= c.stop
        )
        yield replace(change, open=False) if any(creeps) else change


def could_begin(tracks: list[Track], change: SeriesChange, time: datetime) -> bool:
    """Whether it may be what was first seen at `time`, a run or two before its own.

    A clear step is not, if a run between them is still near the old level: that was a spike.
    """
    size, doubt = abs(change.percent or 0), _CLEAR * (change.noise_percent or 0)
    if time >= change.time or not (
        change.before and change.after and size > max(doubt, LARGE_PERCENT)
    ):
        return True
    track = next(track for track in tracks if track.label == change.track)
    series = [(one.test, one.metric) for one in track.series].index((change.test, change.metric))
    between = slice(*(bisect_left(track.times, edge) for edge in (time, change.time)))
    risen = np.log(run_means(track.samples[series, between]) / change.before)
    return not (risen / math.log(change.after / change.before) < _BEGUN).any()


def run_means(samples: Floats) -> Floats:
    """Over the last axis, and NaN where a run has no sample. numpy's `nanmean` would warn."""
    counts = (~np.isnan(samples)).sum(axis=-1)
    means: Floats = np.nansum(samples, axis=-1) / np.where(counts, counts, np.nan)
    return means


def _change(track: Track, series: int, span: tuple[int, int], **more: Any) -> SeriesChange:
    one, (previous, run) = track.series[series], span
    where = track.times[run], track.commits[run], track.commits[previous]
    return SeriesChange(track.testbed, track.label, one.test, one.metric, one.unit, *where, **more)


def _moved(
    track: Track,
    found: Detection,
    series: int,
    span: tuple[int, int],
    levels: tuple[float, float],
    confidence: float | None = None,
    *,
    lasts: bool = True,
) -> SeriesChange:
    before, after = levels
    percent = slower_percent(before, after, track.series[series].higher_is_better)
    mark = before * (after / before) ** LEFT
    back = np.flatnonzero((found.levels[series, span[1] :] - mark) * (after - before) < 0)
    undone = track.times[span[1] + back[0]] if lasts and len(back) else None
    held = span[1] + np.flatnonzero(~np.isnan(track.samples[series, span[1] :]).all(axis=1))
    noise = 100 * float(found.noise[series])
    return _change(
        track,
        series,
        span,
        before=before,
        after=after,
        percent=percent,
        confidence=confidence,
        noise_percent=None if math.isnan(noise) else noise,
        open=percent > 0 and not undone,
        confirmed=track.times[held[:LASTING][-1]] if lasts else None,
        undone=undone,
    )


def slower_percent(before: float, after: float, higher_is_better: bool) -> float:
    """How much longer the same work takes."""
    return 100 * ((before / after if higher_is_better else after / before) - 1)


def _lapses(
    track: Track, series: int, runs: list[int], measured: list[bool]
) -> Iterator[tuple[str, SeriesChange]]:
    """Some tests run once a week, so one is gone only after twice its usual wait."""
    due = [nth for nth, run in enumerate(runs) if measured[run] or (series, run) in track.failures]
    wait = median([later - nth for nth, later in pairwise(due)] or [1])
    seen = False
    for has_sample, group in groupby(range(len(runs)), lambda nth: measured[runs[nth]]):
        stretch = [*group]
        failed = [nth for nth in stretch if (series, runs[nth]) in track.failures]
        current = stretch[-1] == len(runs) - 1
        lasting = len(stretch) >= max(LASTING, 2 * wait)
        if has_sample:
            seen = True
        elif (lasting and seen) or (failed and failed[0] and (lasting or current)):
            lapse = failed or stretch
            first = lapse[0]
            previous = (stretch[0] if seen else first) - 1
            change = _change(
                track,
                series,
                (runs[previous], runs[first]),
                open=current,
                confirmed=track.times[runs[lapse[LASTING - 1]]] if len(lapse) >= LASTING else None,
                undone=None if current else track.times[runs[stretch[-1] + 1]],
                reason=track.failures.get((series, runs[first])),
            )
            yield "failing" if failed else "vanished", change


def _odd_runs(track: Track, found: Detection, runs: list[int]) -> Iterator[SeriesChange]:
    """A run in which many series stray one way. It changes no level, but is worth knowing."""
    means = run_means(track.samples)
    enough = np.maximum(_ODD_SERIES, _ODD_SHARE * (~np.isnan(means)).sum(axis=0))
    off = 100 * (means / found.levels - 1)
    first_jump = min((jump.run for jump in found.jumps), default=math.inf)
    for strays in (off >= _ODD_PERCENT, off <= -_ODD_PERCENT):
        many = strays.sum(axis=0) >= enough
        for nth, run in enumerate(runs):
            if many[run] and run < first_jump:
                for series in np.flatnonzero(strays[:, run]).tolist():
                    levels = float(found.levels[series, run]), float(means[series, run])
                    span = runs[max(0, nth - 1)], run
                    change = _moved(track, found, series, span, levels, lasts=False)
                    yield replace(change, open=False)
