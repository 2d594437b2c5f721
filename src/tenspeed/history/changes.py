"""Turning one track's detections and missing samples into changes, series by series.

- A step is undone once the level is within 5% of the old one, and three quarters of the way back.
  After a step from 100 to 200, that is below 105; after one from 100 to 108, below 102.
- A test is failing or has vanished once it has no sample for three runs, and for twice its median
  interval. A test that runs every 7th night has vanished after 14. A new failure in the newest run
  counts at once.
- A run is odd if many series lie far from their levels in the same direction.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby, islice, pairwise
from statistics import median
from typing import Any

import numpy as np

from tenspeed.history.detect.fit import Flags, Floats
from tenspeed.history.detect.steps import Detection
from tenspeed.history.hosts import host_move, without_moves
from tenspeed.history.model import SeriesChange, Track
from tenspeed.records import GATE, PLAN

CONFIRMING_RUNS = 3  # a change is confirmed by its third run
MAX_SHARE_LEFT = 0.25  # a step is undone when less of it is left,
MAX_LEFT = 0.05  # and less than this share of the old level
LARGE_PERCENT = 10  # worth a message on its own
_CLEAR_STEP_SIGMAS = 8  # noise cannot put a step this large at the wrong run
_BEGUN_SHARE = 1 / 3  # of a step, on a log scale: a run that has moved less is at the old level
_MISSED_INTERVALS = 2  # of a test's usual interval, before it counts as gone
# In an odd run, this share of the series, and at least this many, are this far off their levels.
_ODD_RUN_SHARE = 0.2
_ODD_RUN_MIN_SERIES = 10
_ODD_RUN_PERCENT = 5


def changes_in(track: Track, found: Detection) -> Iterator[tuple[str, SeriesChange]]:
    """Each change, with its `Event.kind`."""
    measured = np.asarray(~np.isnan(track.samples).all(axis=2))
    yield from measured_changes(track, found)

    # A run in which nothing was measured is an outage, and says nothing of any one test.
    working = np.flatnonzero(measured.any(axis=0))
    for series in np.flatnonzero(~measured[:, working].all(axis=1)).tolist():
        yield from _missing_stretches(track, series, working.tolist(), measured[series].tolist())
    yield from (("odd", change) for change in _odd_runs(track, found, working.tolist()))


def measured_changes(track: Track, found: Detection) -> Iterator[tuple[str, SeriesChange]]:
    """The steps, jumps and creeps."""
    yield from (("step", change) for change in steps_in(track, found))
    for one in found.jumps:
        span, levels = (one.previous, one.run), (one.before, one.after)
        yield "jump", _moved(track, found, one.series, span, levels, one.confidence, lasts=False)
    for creep in found.creeps:
        span, levels = (creep.start, creep.stop), (creep.before, creep.after)
        change = _moved(track, found, creep.series, span, levels)
        yield "creep", replace(change, since=track.times[creep.start], host_move=None)


def steps_in(track: Track, found: Detection) -> Iterator[SeriesChange]:
    creeps = defaultdict(list)
    for creep in found.creeps:
        creeps[creep.series].append(creep)
    for one in found.steps:
        span, levels = (one.previous, one.run), (one.before, one.after)
        change = _moved(track, found, one.series, span, levels, one.confidence)
        # A step inside a creep is part of that creep, so it is not open on its own.
        in_creep = any(creep.start <= one.run <= creep.stop for creep in creeps[one.series])
        yield replace(change, open=False) if in_creep else change


def could_begin(tracks: list[Track], change: SeriesChange, time: datetime) -> bool:
    """Whether this change may be the one that was first seen at `time`, a run or two earlier.

    In 100, 150, 100, 150, 150, 150, the step is not what was seen at the first 150, since the run
    after that is back at the old level. Only a large, clear step can be ruled out in this way.
    """
    size, doubt = abs(change.percent or 0), _CLEAR_STEP_SIGMAS * (change.noise_percent or 0)
    is_clear = size > max(doubt, LARGE_PERCENT)
    if (
        time >= change.time
        or change.method == PLAN
        or not (is_clear and change.before and change.after)
    ):
        return True
    track, series = _series_of(tracks, change)
    between = slice(*(bisect_left(track.times, edge) for edge in (time, change.time)))
    begun = change.before * (change.after / change.before) ** _BEGUN_SHARE
    risen = run_means(track.levelled[series, between]) - begun
    return not (risen * (change.after - change.before) < 0).any()


def holds_at(tracks: list[Track], change: SeriesChange, time: datetime) -> bool:
    """Whether the later run at `time` only shows the level of this large step.

    In 100, 150, 100, 150, 150, 150, the fit may end up starting the step at the first 150. What was
    seen at the second is then the same slowdown.
    """
    during = change.time < time and (not change.undone or time < change.undone)
    if not (during and change.before and change.after and abs(change.percent or 0) > LARGE_PERCENT):
        return False
    track, series = _series_of(tracks, change)
    run = bisect_left(track.times, time)
    off = abs(run_means(track.levelled[series, run : run + 1]) - change.after)
    return bool((off < min(MAX_LEFT * change.after, abs(change.after - change.before) / 4)).any())


def _series_of(tracks: list[Track], change: SeriesChange) -> tuple[Track, int]:
    track = next(track for track in tracks if track.label == change.track)
    names = [(one.test, one.metric) for one in track.series]
    return track, names.index((change.test, change.metric))


def run_means(samples: Floats) -> Floats:
    """Over the last axis, and NaN where a run has no sample. numpy's `nanmean` would warn."""
    counts = (~np.isnan(samples)).sum(axis=-1)
    means: Floats = np.nansum(samples, axis=-1) / np.where(counts, counts, np.nan)
    return means


def change_at(track: Track, series: int, span: tuple[int, int], **more: Any) -> SeriesChange:
    one, (previous, run) = track.series[series], span
    where = track.times[run], track.commits[run], track.commits[previous]
    more |= {"workload": track.workload, "method": track.method if track.ops else None}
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
    higher_is_better = track.series[series].higher_is_better
    percent = slower_percent(before, after, higher_is_better) if before else None
    undone = confirmed = left = None
    move = host_move(track, series, span[1], levels)
    if lasts:
        later = found.levels[series, span[1] :]
        if not move:  # a faster host does not undo what a commit did
            later = without_moves(track, series, span[1], later)
        back = is_back(later, before, after)
        undone = track.times[span[1] + back.argmax()] if back.any() else None
        if (percent or 0) > 0 and not undone and (now := float(later[~np.isnan(later)][-1])):
            left = slower_percent(before, now, higher_is_better)
            left = left if left < (1 - MAX_SHARE_LEFT) * (percent or 0) else None
        held = (run for run in range(span[1], len(track.times)) if _has_sample(track, series, run))
        confirmed = track.times[max(islice(held, CONFIRMING_RUNS))]
    noise = 100 * float(found.noise[series])
    return change_at(
        track,
        series,
        span,
        before=before,
        after=after,
        percent=percent,
        confidence=confidence,
        noise_percent=None if math.isnan(noise) else noise,
        open=(percent is None or percent > 0) and not undone,
        confirmed=confirmed,
        undone=undone,
        delta_ns=after - before if track.method == GATE else None,
        left_percent=left,
        host_move=move,
    )


def is_back(later: Floats, before: float, after: float) -> Flags:
    """Which of the later levels have undone a step from `before` to `after`."""
    if not (before and after):
        return later <= 0 if after else later >= before * (1 - MAX_LEFT)
    left = min(MAX_SHARE_LEFT * abs(math.log(after / before)), math.log1p(MAX_LEFT))
    return later < before * math.exp(left) if after > before else later > before / math.exp(left)


def _has_sample(track: Track, series: int, run: int) -> bool:
    return not all(map(math.isnan, track.samples[series, run].tolist()))


def slower_percent(before: float, after: float, higher_is_better: bool) -> float:
    """How much longer the same work takes."""
    return 100 * ((before / after if higher_is_better else after / before) - 1)


def _missing_stretches(
    track: Track, series: int, runs: list[int], measured: list[bool]
) -> Iterator[tuple[str, SeriesChange]]:
    """Where a test fails or is gone. `runs` leaves out outages, and `nth` is an index into it."""
    due = [nth for nth, run in enumerate(runs) if measured[run] or (series, run) in track.failures]
    wait = median([later - nth for nth, later in pairwise(due)] or [1])
    seen = False
    for has_sample, group in groupby(range(len(runs)), lambda nth: measured[runs[nth]]):
        stretch = [*group]
        failed = [nth for nth in stretch if (series, runs[nth]) in track.failures]
        current = stretch[-1] == len(runs) - 1
        lasting = len(stretch) >= max(CONFIRMING_RUNS, _MISSED_INTERVALS * wait)
        began_to_fail = bool(failed) and failed[0] > 0  # not if it failed from the very first run
        if has_sample:
            seen = True
        elif (lasting and seen) or (began_to_fail and (lasting or current)):
            lapse = failed or stretch
            first = lapse[0]
            previous = (stretch[0] if seen else first) - 1
            change = change_at(
                track,
                series,
                (runs[previous], runs[first]),
                open=current,
                confirmed=track.times[runs[lapse[CONFIRMING_RUNS - 1]]]
                if len(lapse) >= CONFIRMING_RUNS
                else None,
                undone=None if current else track.times[runs[stretch[-1] + 1]],
                reason=track.failures.get((series, runs[first])),
            )
            yield "failing" if failed else "vanished", change


def _odd_runs(track: Track, found: Detection, runs: list[int]) -> Iterator[SeriesChange]:
    """Runs in which many series stray in one direction. No level changes, but it is reported."""
    means = run_means(track.levelled)
    enough = np.maximum(_ODD_RUN_MIN_SERIES, _ODD_RUN_SHARE * (~np.isnan(means)).sum(axis=0))
    off = 100 * (means / np.where(found.levels > 0, found.levels, np.nan) - 1)
    first_jump = min((jump.run for jump in found.jumps), default=math.inf)
    for strays in (off >= _ODD_RUN_PERCENT, off <= -_ODD_RUN_PERCENT):
        many = strays.sum(axis=0) >= enough
        for nth, run in enumerate(runs):
            if many[run] and run < first_jump:
                for series in np.flatnonzero(strays[:, run]).tolist():
                    levels = float(found.levels[series, run]), float(means[series, run])
                    span = runs[max(0, nth - 1)], run
                    change = _moved(track, found, series, span, levels, lasts=False)
                    yield replace(change, open=False)
