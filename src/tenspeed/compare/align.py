"""Pairing the ops of two runs, in order, so that as much as possible agrees."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_CELLS = 40_000_000  # of the table, at a byte each; longer runs keep to a band about its diagonal
_LEAST_BAND = 256
_CLOSE = 0.06  # times within this share count as equal, so that noise decides nothing
_SKIP_ROW, _PAIR, _SKIP_COLUMN = 0, 1, 2  # the first two are also False and True


@dataclass(frozen=True)
class Side:
    """`traits` has a row for each op: its name, another trait that is enough to pair it, and any
    that only make a pair better, the most exact last. Times choose between equal pairings."""

    traits: Sequence[tuple[Hashable, ...]]
    times_ns: Sequence[float | None]


def align(left: Side, right: Side) -> dict[int, int]:
    """For each op of `left` that has a partner, that partner's index in `right`."""
    if left.traits == right.traits:
        return {n: n for n in range(len(left.traits))}
    if not left.traits or not right.traits:
        return {}
    pairs = _in_order(left, right)

    # An op that only moved is still there.
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for n in sorted(set(range(len(right.traits))) - set(pairs.values())):
        waiting[right.traits[n]].append(n)
    for n, traits in enumerate(left.traits):
        if n not in pairs and waiting[traits]:
            pairs[n] = waiting[traits].popleft()
    return pairs


def _in_order(left: Side, right: Side) -> dict[int, int]:
    """The heaviest common subsequence, a row of the table at a time."""
    codes: dict[Hashable, int] = {}
    ours, theirs = (
        np.array([[codes.setdefault(t, len(codes)) for t in op] for op in side.traits]).T
        for side in (left, right)
    )
    our_times, their_times = _logs(left), _logs(right)
    rows, columns = len(left.traits), len(right.traits)
    band = min(columns, max(_LEAST_BAND, _CELLS // rows))
    starts = np.clip(np.arange(rows) * columns // rows - band // 2, 0, columns - band).tolist()
    moves = np.empty((rows, band), np.int8)
    best = np.zeros(columns + 1)
    reached = 0
    for row, start in enumerate(starts):
        stop = start + band
        best[reached : stop + 1] = best[reached]
        reached = stop
        same = theirs[:, start:stop] == ours[:, row, None]
        apart = np.abs(their_times[start:stop] - our_times[row])
        near = 1 / np.maximum(1, apart / _CLOSE)
        # Whole numbers, so that equal pairings tie exactly.
        weight = (same[0] | same[1]) * (1000 * same.sum(0) + np.rint(200 * near))
        paired, skipped = best[start:stop] + weight, best[start + 1 : stop + 1]
        own = np.maximum(paired, skipped)
        running = np.maximum.accumulate(own)
        moves[row] = np.where(running > own, _SKIP_COLUMN, (paired > skipped) & (weight > 0))
        best[start + 1 : stop + 1] = running

    pairs = {}
    row, column = rows - 1, columns - 1
    while row >= 0 and column >= 0:
        column = min(column, starts[row] + band - 1)
        move = int(moves[row, column - starts[row]]) if column >= starts[row] else _SKIP_ROW
        if move == _PAIR:
            pairs[row] = column
        if move != _SKIP_COLUMN:
            row -= 1
        if move != _SKIP_ROW:
            column -= 1
    return pairs


def _logs(side: Side) -> NDArray[np.float64]:
    return np.log([max(time or 1.0, 1.0) for time in side.times_ns])
