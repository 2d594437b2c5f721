"""Pairing the ops of two runs by sequence alignment: Needleman-Wunsch, with no gap penalty.

A pair scores for each trait that its ops share, and a little for similar times. The alignment keeps
the order and has the highest total. Here the times decide which of two matmuls is the new one:

    before   Norm                Matmul 30 µs   Add
    after    Norm   Matmul 5 µs  Matmul 31 µs   Add
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MAX_CELLS = 40_000_000  # a byte each; a larger table is filled only in a band about its diagonal
_MIN_BAND_OPS = 256  # so that an inserted layer still fits in the band
_EQUAL_TIMES_LOG_RATIO = 0.06  # times within about 6% count as equal, so noise decides nothing
# Scores are whole numbers, so that equally good alignments tie exactly.
_TRAIT_SCORE = 1000  # for each trait that a pair shares
_MAX_TIME_SCORE = 200  # for equal times: less than a trait, since it only breaks ties
_SKIP_ROW, _PAIR, _SKIP_COLUMN = 0, 1, 2  # the first two are also False and True


@dataclass(frozen=True)
class OpSequence:
    """Each op's traits and time. Two ops may pair if they share their first or second trait, such
    as a name or a family. Further traits, such as shapes, only raise a pair's score."""

    traits: Sequence[tuple[Hashable, ...]]
    times_ns: Sequence[float | None]


def align(left: OpSequence, right: OpSequence) -> dict[int, int]:
    """For each op of `left` that has a partner, that partner's index in `right`."""
    if left.traits == right.traits:
        return {n: n for n in range(len(left.traits))}
    if not left.traits or not right.traits:
        return {}
    pairs = _in_order(left, right)

    # Pair what is left over with identical ops elsewhere: those have only moved.
    unpaired: dict[Hashable, deque[int]] = defaultdict(deque)
    for n in sorted(set(range(len(right.traits))) - set(pairs.values())):
        unpaired[right.traits[n]].append(n)
    for n, traits in enumerate(left.traits):
        if n not in pairs and unpaired[traits]:
            pairs[n] = unpaired[traits].popleft()
    return pairs


def _in_order(left: OpSequence, right: OpSequence) -> dict[int, int]:
    """Fills the table a row at a time, with a row for each op of `left`, then traces back.

    `best[n]` is the highest score of the rows so far against the first `n` ops of `right`.
    """
    codes: dict[Hashable, int] = {}
    ours, theirs = (
        np.array([[codes.setdefault(t, len(codes)) for t in op] for op in side.traits]).T
        for side in (left, right)
    )
    our_times, their_times = _log_times(left), _log_times(right)
    rows, columns = len(left.traits), len(right.traits)
    band = min(columns, max(_MIN_BAND_OPS, _MAX_CELLS // rows))
    starts = np.clip(np.arange(rows) * columns // rows - band // 2, 0, columns - band).tolist()
    moves = np.empty((rows, band), np.int8)
    best = np.zeros(columns + 1)
    reached = 0
    for row, start in enumerate(starts):
        stop = start + band
        best[reached : stop + 1] = best[reached]  # the columns that enter the band
        reached = stop
        same = theirs[:, start:stop] == ours[:, row, None]
        log_ratio = np.abs(their_times[start:stop] - our_times[row])
        closeness = 1 / np.maximum(1, log_ratio / _EQUAL_TIMES_LOG_RATIO)
        may_pair = same[0] | same[1]
        score = may_pair * (_TRAIT_SCORE * same.sum(0) + np.rint(_MAX_TIME_SCORE * closeness))
        if_paired, if_row_skipped = best[start:stop] + score, best[start + 1 : stop + 1]
        from_above = np.maximum(if_paired, if_row_skipped)
        running = np.maximum.accumulate(from_above)  # skipping a column keeps the score on its left
        pair = may_pair & (if_paired > if_row_skipped)
        moves[row] = np.where(running > from_above, _SKIP_COLUMN, pair)
        best[start + 1 : stop + 1] = running
    return _trace_back(moves, starts, columns)


def _trace_back(moves: NDArray[np.int8], starts: list[int], columns: int) -> dict[int, int]:
    """The pairs on the path from the last cell to the first. `starts` are the bands' columns."""
    rows, band = moves.shape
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


def _log_times(side: OpSequence) -> NDArray[np.float64]:
    return np.log([max(time or 1.0, 1.0) for time in side.times_ns])
