"""Telling what a move to another machine did from what a commit did.

A crossing is two runs in a row on different hosts. Hosts with three crossings or more are a pool:
the crossings show how they differ, and that is divided out before changes are looked for. With
fewer, a step at a crossing is put down to the move, unless another crossing speaks against that.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from tenspeed.history.detect.fit import MIN_SEGMENT_RUNS, Floats
from tenspeed.history.model import Track
from tenspeed.units import listing

_MIN_CROSSINGS = 3  # so that their median outvotes a real change on the night of one
_ROUNDS = 4
_MIN_DIFFERENCE, _MIN_SIGMAS = 0.01, 4  # hosts that differ by less are taken to be alike
_SIGMAS_IN_MAD = 1.48
_MAX_UNEXPLAINED = 1 / 3  # of a step, on a log scale, if a move is to be its cause


def with_host_factors(track: Track) -> Track:
    """With how each series differs between the hosts of a pool, if any does."""
    pairs = [*pairwise(track.hosts)]
    seen = Counter(host for pair in pairs if len({*pair}) > 1 and all(pair) for host in pair)
    pool = [host for host, _ in Counter(track.hosts).most_common() if seen[host] >= _MIN_CROSSINGS]
    if len(pool) < 2:
        return track
    ran_on = np.array([[host == one for one in pool] for host in track.hosts], float)
    within = np.array([a in pool and b in pool for a, b in pairs])
    sides = np.diff(ran_on, axis=0)[within]  # 1 for the host that comes, -1 for the one that goes
    crossings = (sides != 0).sum(axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a series may have no value at a crossing
        values = np.nanmedian(track.samples, axis=2)
        moves = np.diff(np.log(np.where(values > 0, values, np.nan)), axis=1)[:, within]
        # Least squares give a start, and medians then take the real changes out of it.
        offsets = np.nan_to_num(moves) @ np.linalg.pinv(sides).T
        for host in [*np.flatnonzero(crossings)] * _ROUNDS:
            own = sides[:, host] != 0
            left = (moves[:, own] - offsets @ sides[own].T) * sides[own, host]
            offsets[:, host] += np.nan_to_num(np.nanmedian(left, axis=1))
        noise = _SIGMAS_IN_MAD * np.nanmedian(abs(moves - offsets @ sides.T), axis=1)
    offsets = offsets - offsets[:, :1]
    known = ~np.isnan(moves) @ abs(sides)
    least = np.maximum(_MIN_DIFFERENCE, _MIN_SIGMAS * noise[:, None] / np.sqrt(known.clip(1)))
    offsets = np.where((abs(offsets) > least) & (known >= _MIN_CROSSINGS), offsets, 0)
    return replace(track, host_factors=np.exp(offsets @ ran_on.T)) if offsets.any() else track


def uneven_hosts(tracks: list[Track]) -> Iterator[str]:
    """A warning for each track whose changes are not in the figures as they were measured."""
    for track in tracks:
        if (factors := track.host_factors) is not None:
            apart = np.maximum(factors, 1 / factors).max(axis=0)
            hosts = sorted({str(host) for host in compress(track.hosts, apart > 1)})
            yield (
                f"{track.label}: runs on {listing(hosts, 3)} differ from those of the usual host "
                f"by up to {apart.max() - 1:.0%}. Changes are given as the usual host sees them."
            )


def host_move(track: Track, series: int, run: int, levels: tuple[float, float]) -> str | None:
    """Such as `alder to birch`, if the runs just before and after this step share no host.

    Throwaway runners have a new name each night, so only hosts that ran more than once count.
    """
    left = track.hosts[run - 1] if track.hosts else None
    if not left or left == track.hosts[run] or track.hosts.count(left) < 2:
        return None
    values = np.fmin.reduce(track.levelled[series], axis=1)
    measured = np.flatnonzero(~np.isnan(values)).tolist()
    earlier, later = [n for n in measured if n < run], [n for n in measured if n >= run]
    old, new = (
        {track.hosts[n] for n in side}
        for side in (earlier[-MIN_SEGMENT_RUNS:], later[:MIN_SEGMENT_RUNS])
    )
    runs = Counter(track.hosts)
    if not (old and new) or None in old | new or old & new or min(runs[h] for h in old) < 2:
        return None
    if len(new) > 1 and min(runs[host] for host in new) < 2:
        return None
    side = dict.fromkeys(old, 0) | dict.fromkeys(new, 1)
    others = [
        math.log(values[b] / values[a]) * way
        for a, b in pairwise(measured)
        if b != later[0] and values[a] and values[b] and {track.hosts[a], track.hosts[b]} <= {*side}
        if (way := side[track.hosts[b]] - side[track.hosts[a]])
    ]
    size = math.log(levels[1] / levels[0]) if all(levels) else 0
    if others and size and np.median(others) / size < 1 - _MAX_UNEXPLAINED:
        return None
    return " to ".join(listing(sorted(map(str, hosts)), 3) for hosts in (old, new))


def without_moves(track: Track, series: int, start: int, levels: Floats) -> Floats:
    """A series' levels from the run `start` on, less the steps that came with a move."""
    if not track.has_many_hosts:
        return levels
    found, known = levels.copy(), np.flatnonzero(levels > 0)
    for n in np.flatnonzero(np.diff(levels[known])).tolist():
        before, after = levels[known[n : n + 2]].tolist()
        if host_move(track, series, start + known.item(n + 1), (before, after)):
            found[known[n + 1] :] *= before / after
    return found
