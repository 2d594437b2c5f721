"""Telling a step that came with a move to another machine from one that came with a commit."""

from collections import Counter

import numpy as np

from tenspeed.history.detect.fit import MIN_SEGMENT_RUNS
from tenspeed.history.model import Track
from tenspeed.units import listing


def host_move(track: Track, series: int, run: int, levels: tuple[float, float]) -> str | None:
    """Such as `alder to birch`, if the runs just before and after this step share no host.

    Throwaway runners have a new name each night, so only hosts that ran more than once count. It is
    no move if a new host was at the old level when it last ran before.
    """
    if not any(track.hosts) or track.hosts[run] == track.hosts[run - 1]:
        return None
    values = np.fmin.reduce(track.samples[series], axis=1)
    measured = np.flatnonzero(~np.isnan(values)).tolist()
    earlier, later = [n for n in measured if n < run], [n for n in measured if n >= run]
    old, new = (
        {track.hosts[n] for n in side}
        for side in (earlier[-MIN_SEGMENT_RUNS:], later[:MIN_SEGMENT_RUNS])
    )
    runs = Counter(track.hosts)
    if None in old | new or old & new or min(runs[host] for host in old) < 2:
        return None
    if len(new) > 1 and min(runs[host] for host in new) < 2:
        return None
    last = next((values[n] for n in reversed(earlier) if track.hosts[n] in new), None)
    if last is not None and abs(last - levels[0]) < abs(last - levels[1]):
        return None
    return " to ".join(listing(sorted(map(str, side)), 3) for side in (old, new))
