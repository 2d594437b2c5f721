"""Keeping each op's series in a track of the gate, whose keys only number the ops of one name.

Insert a matmul before `Matmul_0` (10 µs), and that op becomes `Matmul_1`. So when a name's keys
change, its ops are paired with the last run's by their times, and each goes on under its first key.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tenspeed.compare.align import OpSequence, align
from tenspeed.history.changes import run_means
from tenspeed.history.model import Series, Track
from tenspeed.records import KERNEL_TIME


def with_lasting_keys(track: Track) -> Track:
    times = np.nan_to_num(run_means(track.samples))
    held = times > 0
    for at in track.failures:
        held[at] = True
    numbered = defaultdict(list)  # for each group and name: the rows of its kernel times
    for row, one in enumerate(track.series):
        name, _, number = one.test.rpartition("_")
        if number.isdecimal() and one.metric == KERNEL_TIME:
            numbered[name].append((int(number), row))
    renamed: dict[tuple[str, int], str] = {}  # by test and run
    for name, own in numbered.items():
        rows = np.array([row for _, row in sorted(own)])
        last, lasting, used = (rows[:0], 0), list[str](), set[str]()
        for run in np.flatnonzero(held[rows].any(axis=0)).tolist():
            now = rows[held[rows, run]]
            tests = [track.series[row].test for row in now]
            if len(now) != len(last[0]):
                sides = (
                    OpSequence([(name, name)] * len(some), times[some, at].tolist())
                    for some, at in ((now, run), last)
                )
                pairs, since = align(*sides), f" since {track.times[run]:%Y-%m-%dT%H:%M:%S}"
                lasting = [
                    lasting[pairs[n]] if n in pairs else test + since * (test in used)
                    for n, test in enumerate(tests)
                ]
                used.update(lasting)
            renamed |= {(a, run): b for a, b in zip(tests, lasting, strict=True) if a != b}
            last = now, run
    return _renamed(track, np.argwhere(held).tolist(), renamed) if renamed else track


def _renamed(track: Track, cells: list[list[int]], names: dict[tuple[str, int], str]) -> Track:
    rows: dict[Series, int] = {}
    moves = {}
    for row, run in cells:
        one = track.series[row]
        one = replace(one, test=names[one.test, run]) if (one.test, run) in names else one
        moves[row, run] = rows.setdefault(one, len(rows)), run
    samples = np.full((len(rows), *track.samples.shape[1:]), np.nan)
    for old, new in moves.items():
        samples[new] = track.samples[old]
    failures = {moves[at]: why for at, why in track.failures.items()}
    return replace(track, series=[*rows], samples=samples, failures=failures)
