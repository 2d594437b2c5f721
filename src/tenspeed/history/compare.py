"""Two commits, or two testbeds, side by side.

Each series gets a z-test on its log ratio. With noise of 1% on each side, the difference has a
sigma of 1.4%, so it must exceed about 5.7% to be beyond noise.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.changes import slower_percent
from tenspeed.history.hosts import uneven_hosts
from tenspeed.history.model import History, Series, Track
from tenspeed.history.read import read_trends
from tenspeed.units import listing

_SIGNIFICANT_SIGMAS = 4  # among a few hundred tests, some would exceed 3 by chance


@dataclass(frozen=True)
class Pair:
    track: str  # for commits
    test: str
    metric: str
    unit: str
    before: float | None
    after: float | None
    percent: float | None  # positive is slower
    beyond_noise: bool | None  # None where the noise is not known


_Side = dict[tuple[str, Series], tuple[float, float]]  # a value, and its relative deviation


def compare_named(
    first: str, second: str, place: str, **chosen: Any
) -> tuple[tuple[str, str], list[Pair], list[str]]:
    """Two files, or two commits or testbeds in the store: their names, the pairs and warnings."""
    if Path(first).suffix in (".json", ".csv"):
        from tenspeed.history.importing import history_of

        history = history_of({"before": Path(first), "after": Path(second)})
        first, second = "before", "after"
    else:
        history = read_trends(place, **chosen)
    return (first, second), compare(history, first, second), _doubts(history, first, second)


def compare(history: History, first: str, second: str) -> list[Pair]:
    """The largest slowdown first."""
    names = {name for track in history.tracks for name in (track.testbed, track.label)}
    if first in names and second in names:
        old, new = _latest(history, first, second), _latest(history, second, first)
    else:
        old, new = (_at(history, _commit(history, word, names)) for word in (first, second))
        shared = {track for track, _ in old} & {track for track, _ in new}
        old, new = ({k: v for k, v in side.items() if k[0] in shared} for side in (old, new))
    if old.keys().isdisjoint(new):
        raise TenspeedError(
            f"{first} and {second} have no test in common on one testbed. Choose two that "
            "`tenspeed history show` lists for a test."
        )
    pairs = []
    for track, series in {**old, **new}:
        (before, a), (after, b) = (side.get((track, series), (None, 0)) for side in (old, new))
        percent = beyond = None
        if before and after:
            percent = slower_percent(before, after, series.higher_is_better)
            limit = _SIGNIFICANT_SIGMAS * math.hypot(a, b)
            beyond = None if math.isnan(limit) else abs(math.log(after / before)) > limit
        elif before is not None and after is not None:  # one of them is 0
            percent, beyond = -100.0 if before else None if after else 0.0, before != after
        pairs.append(
            Pair(track, series.test, series.metric, series.unit, before, after, percent, beyond)
        )
    return sorted(pairs, key=lambda pair: (pair.percent is None, -(pair.percent or 0)))


def _noise(track: Track, learnt: NDArray[np.float64]) -> NDArray[np.float64]:
    """With too few runs to learn from, the spread of the last one's samples stands in."""
    own = np.full(len(learnt), np.nan)
    for n, samples in enumerate(track.samples[:, -1]):
        if len(seen := samples[samples > 0]) > 1:
            own[n] = np.log(seen).std(ddof=1) / math.sqrt(len(seen))
    if np.isnan(own).all():
        return learnt
    # Three samples can agree by chance, so none is taken for quieter than the usual test.
    return np.where(np.isnan(learnt), np.maximum(own, np.nanmedian(own)), learnt)


def _commit(history: History, word: str, testbeds: set[str]) -> str:
    commits = {commit for track in history.tracks for commit in track.commits}
    found = [word] if word in commits else sorted(c for c in commits if c.startswith(word))
    if len(found) != 1:
        why = "begins several commits" if found else "is no measured commit"
        raise TenspeedError(
            f"{word!r} {why}. Give two commits that were measured, or two of the testbeds "
            f"{listing(sorted(testbeds), 8)}."
        )
    return found[0]


def _at(history: History, commit: str) -> _Side:
    side = {}
    for track, found in zip(history.tracks, history.detections, strict=True):
        runs = [run for run, own in enumerate(track.commits) if own == commit]
        if not runs:
            continue
        noise = _noise(track, found.noise)
        for n, series in enumerate(track.series):
            samples = track.levelled[n, runs]
            seen = ~np.isnan(samples)
            if seen.any():
                deviation = noise[n] / math.sqrt(seen.any(axis=1).sum())
                side[track.label, series] = float(samples[seen].mean()), float(deviation)
    return side


def _doubts(history: History, first: str, second: str) -> list[str]:
    found = [*uneven_hosts(history.tracks)]
    one, other = (sorted(_methods(history, name)) for name in (first, second))
    if one and other and {*one}.isdisjoint(other):
        ways = f"{first} was measured {one[0]} and {second} {other[0]}"
        found.append(f"{ways}, which may be the difference.")
    return found


def _methods(history: History, name: str) -> set[str]:
    return {track.method for track in history.tracks if name in (track.testbed, track.label)}


def _latest(history: History, name: str, other: str) -> _Side:
    """Each series' present level, measured in the other side's way if it ever was."""
    methods = _methods(history, name) & _methods(history, other) or _methods(history, name)
    both = sorted(
        zip(history.tracks, history.detections, strict=True), key=lambda x: x[0].times[-1]
    )
    side = {}
    for track, found in both:  # of several tracks, the one that ran last wins
        if name not in (track.testbed, track.label) or track.method not in methods:
            continue
        noise = _noise(track, found.noise)
        for n, series in enumerate(track.series):
            levels = found.levels[n][~np.isnan(found.levels[n])]
            if len(levels):
                side[track.workload, series] = float(levels[-1]), float(noise[n])
    return side
