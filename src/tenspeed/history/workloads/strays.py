"""Giving a call its own series if it has stepped and the op's other calls have not.

An op that is 10% slower in one layer of 32 moves its mean by 0.3%, which would go unseen. So each
call is set against the op's other calls in the same run, and that ratio is tested for one step.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenspeed.formats.targets import HEAD, MODEL, TAIL
from tenspeed.history.detect.fit import MIN_SEGMENT_RUNS, Floats, Ints
from tenspeed.history.detect.noise import initial_noise
from tenspeed.history.workloads.follow import Version

_MIN_STEP, _MIN_STANDARD_ERRORS = 0.04, 6.5
_MOST_STRAYS = 100  # of a model; those with the largest steps


def with_strays_apart(
    versions: Sequence[Version], times: Sequence[Floats], names: list[str]
) -> list[Version]:
    """`times` has each version's, by run and call. The new series are added to `names`."""
    ids = lasting_ids(versions)
    ratios = np.full((1 + max(own.max() for own in ids), sum(map(len, times))), np.nan)
    for version, own, block in zip(versions, ids, times, strict=True):
        ratios[own, version.first : version.first + len(block)] = _ratios(version, block).T
    shared = np.flatnonzero(np.isfinite(ratios).sum(axis=1) >= 2 * MIN_SEGMENT_RUNS)
    sizes = _largest_steps(ratios[shared]) if len(shared) else np.empty(0)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_STRAYS]
    strays = shared[largest[sizes[largest] >= _MIN_STEP]]

    born: dict[tuple[int, int], int] = {}
    apart = []
    for version, own in zip(versions, ids, strict=True):
        series = version.series.copy()
        for call in np.flatnonzero(np.isin(own, strays)).tolist():
            if (key := (own[call], series[call])) not in born:
                born[key] = len(names)
                name = f"{names[series[call]]} {_place(version, call)}"
                names.append(name + (f" ({len(names)})" if name in names else ""))
            series[call] = born[key]
        apart.append(replace(version, series=series))
    return apart


def lasting_ids(versions: Sequence[Version]) -> list[Ints]:
    """For each version, a number for each call, which that call has in every version."""
    ids, used = list[Ints](), 0
    for version in versions:
        if ids and version.partners is None:
            ids.append(ids[-1])
            continue
        own = np.full(len(version.series), -1, np.intp)
        if version.partners:
            own[[*version.partners]] = ids[-1][[*version.partners.values()]]
        new = np.flatnonzero(own < 0)
        own[new], used = used + np.arange(len(new)), used + len(new)
        ids.append(own)
    return ids


def _ratios(version: Version, times: Floats) -> Floats:
    """Each time's log ratio to the mean of its series in that run; NaN for an only call."""
    logs, sizes = np.log(times), np.bincount(version.series)
    means = np.array([np.bincount(version.series, run) for run in logs]) / np.maximum(sizes, 1)
    return np.where(sizes[version.series] > 1, logs - means[:, version.series], np.nan)


def _largest_steps(ratios: Floats) -> Floats:
    """For each row, the size of its most significant step, or 0 if that is not significant."""
    noise = initial_noise(ratios)[:, :1]
    # The median of three neighbours, so that one night's spike is no step.
    a, b, c = ratios[:, :-2], ratios[:, 1:-1], ratios[:, 2:]
    smooth = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    smooth = np.pad(smooth, ((0, 0), (1, 1)), mode="edge")
    runs, sums = np.isfinite(smooth).cumsum(axis=1), np.nancumsum(smooth, axis=1)
    later = runs[:, -1:] - runs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # where a side has no run
        size = np.abs((sums[:, -1:] - sums) / later - sums / runs)
        errors = size / (noise * np.sqrt(1 / runs + 1 / later))
    errors[np.minimum(runs, later) < MIN_SEGMENT_RUNS] = 0
    best = np.arange(len(errors)), errors.argmax(axis=1)
    return np.where(errors[best] >= _MIN_STANDARD_ERRORS, size[best], 0)


def _place(version: Version, call: int) -> str:
    layer = stop = 0
    for group, length in version.lineup.sections:
        layer, stop = layer + (group != HEAD), stop + length
        if call < stop and group not in (HEAD, TAIL, MODEL):
            return f"in layer {layer}"
        if call < stop:
            break
    return f"call {(version.series[: call + 1] == version.series[call]).sum()}"
