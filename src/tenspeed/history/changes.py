"""What happened in one track, series by series."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from tenspeed.history.detect import Detection
from tenspeed.history.model import Change, Track

LASTING = 3  # runs
_ODD_PERCENT, _ODD_SHARE, _ODD_SERIES = 5, 0.2, 10  # so far off their levels, so many, at least


def changes_in(track: Track, found: Detection) -> Iterator[tuple[str, Change]]:
    """Each with its kind, as an `Event` has it."""
    measured = np.asarray(~np.isnan(track.samples).all(axis=2))
    for kind, steps in (("step", found.steps), ("jump", found.jumps)):
        for one in steps:
            span, levels = (one.previous, one.run), (one.before, one.after)
            stands = kind == "jump" or _stands(found, one.series, one.run, levels)
            yield kind, _moved(track, one.series, span, levels, stands, one.confidence)
    for creep in found.creeps:
        span, levels = (creep.start, creep.stop), (creep.before, creep.after)
        stands = _stands(found, creep.series, creep.stop, levels)
        yield "creep", _moved(track, creep.series, span, levels, stands, None)

    # A run in which nothing was measured is an outage, and says nothing of any one test.
    working = np.flatnonzero(measured.any(axis=0))
    for series in np.flatnonzero(~measured[:, working].all(axis=1)).tolist():
        yield from _lapses(track, series, working.tolist(), measured[series].tolist())
    yield from (("odd", change) for change in _odd_runs(track, found, working.tolist()))


def _change(track: Track, series: int, span: tuple[int, int], **more: object) -> Change:
    one, (previous, run) = track.series[series], span
    where = track.times[run], track.commits[run], track.commits[previous]
    return Change(track.testbed, track.label, one.test, one.metric, one.unit, *where, **more)  # type: ignore[arg-type]


def _moved(
    track: Track,
    series: int,
    span: tuple[int, int],
    levels: tuple[float, float],
    stands: bool,
    confidence: float | None,
) -> Change:
    before, after = levels
    percent = worse_percent(before, after, track.series[series].higher_is_better)
    return _change(
        track,
        series,
        span,
        before=before,
        after=after,
        percent=percent,
        confidence=confidence,
        open=stands and percent > 0,
    )


def worse_percent(before: float, after: float, higher_is_better: bool) -> float:
    """How much longer the same work takes."""
    return 100 * ((before / after if higher_is_better else after / before) - 1)


def _stands(found: Detection, series: int, run: int, levels: tuple[float, float]) -> bool:
    """Whether the level has not come half of the way back since."""
    before, after = levels
    later = found.levels[series, run:]
    back = (later - math.sqrt(before * after)) * (after - before) < 0
    return not back.any()


def _lapses(
    track: Track, series: int, runs: list[int], measured: list[bool]
) -> Iterator[tuple[str, Change]]:
    """A sweep of a few tests lacks the others, so a test is gone only after several."""
    previous = None
    for has_sample, group in groupby(runs, measured.__getitem__):
        stretch = [*group]
        if has_sample:
            previous = stretch[-1]
        elif previous is not None:
            current = stretch[-1] == runs[-1]
            failed = [run for run in stretch if (series, run) in track.failures]
            if len(stretch) >= LASTING or (current and failed):
                run = (failed or stretch)[0]
                reason = track.failures.get((series, run))
                kind = "failing" if failed else "vanished"
                yield kind, _change(track, series, (previous, run), open=current, reason=reason)


def _odd_runs(track: Track, found: Detection, runs: list[int]) -> Iterator[Change]:
    """A run in which many series stray one way. It changes no level, but is worth knowing."""
    counts = (~np.isnan(track.samples)).sum(axis=2)
    means = np.nansum(track.samples, axis=2) / np.where(counts, counts, np.nan)
    off = 100 * (means / found.levels - 1)
    jumped = {jump.run for jump in found.jumps}
    for strays in (off >= _ODD_PERCENT, off <= -_ODD_PERCENT):
        many = strays.sum(axis=0) >= np.maximum(_ODD_SERIES, _ODD_SHARE * (counts > 0).sum(axis=0))
        for nth, run in enumerate(runs):
            if many[run] and not (jumped and run >= min(jumped)):
                for series in np.flatnonzero(strays[:, run]).tolist():
                    levels = float(found.levels[series, run]), float(means[series, run])
                    yield _moved(track, series, (runs[max(0, nth - 1)], run), levels, False, None)
