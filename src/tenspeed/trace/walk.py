"""Following a measured run through a plan, and knowing where that is in doubt.

The plan is a graph. Its nodes are the distinct ops of each place, and an edge leads from each to
those that came next. Layers are then a loop, which a run may go round any number of times.

A walk gives each measured op a node, or none. It scores for how well they fit, and pays to insert
an op, to skip a node, and to start afresh anywhere. This is the Viterbi algorithm, run forwards and
backwards, which gives the best score of any walk that puts this op on that node. An op keeps every
choice that comes near the best. Here either matmul may be the new one, so both stay unmatched:

    plan   Norm   Matmul            Add
    run    Norm   Matmul   Matmul   Add
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.int16]  # one for each node

# What an op scores on a node, in points. Like the costs, they were set by reasoning, not by a fit.
SAME_SHAPES, SAME_WIDTH, SAME_NAME, OTHER_SHAPES, NEVER = 6, 3, 2, 0, -1000
_MARGIN = 3  # by which a choice must beat another to rule it out; a name alone is not enough
_INSERT = 3  # for each op that is not in the plan
_SKIPS = (0, 3, 4, 5)  # for passing over none, one, two or three of the plan's ops
# For a fresh start: three ops of equal shapes, or nine of equal names. A small plan has less
# evidence to give, and so pays a point for each node.
_MIN_START, _MAX_START = 4, 18
_LEAVE = 2  # for a stretch of ops, of any length, that are outside the plan
_MAX_HOLE_OPS = 8  # unmatched in a row, within one stretch of matched ops


class _Direction:
    """The best score of a walk that has come so far, for each node that it may have matched last.

    Scores are kept relative to the best, and no lower than a fresh start. So the same few states
    recur in each layer, and each step from one is worked out once.
    """

    def __init__(self, edges: NDArray[np.int64], fits: Sequence[Scores], start: int) -> None:
        self.sources, targets, self.costs = edges[np.argsort(edges[:, 1])].T
        self.targets, self.firsts = np.unique(targets, return_index=True)
        self.fits, self.start = fits, start
        # A state is the scores as bytes, and then that of being outside the plan.
        self.first = np.array([-start] * len(fits[0]) + [-_LEAVE], np.int8).tobytes()

    def scores(self, state: bytes) -> tuple[Scores, Scores, int]:
        """Of having matched each node, of arriving at each next, and of leaving the next op out."""
        values = np.frombuffer(state, np.int8).astype(np.int16)
        at, outside = values[:-1], int(values[-1])
        arriving = np.full_like(at, -self.start)
        if len(self.targets):
            best = np.maximum.reduceat(at[self.sources] - self.costs, self.firsts)
            arriving[self.targets] = np.maximum(best, -self.start)
        return at, arriving, max(outside, -_LEAVE)

    def states(self, ops: Sequence[int]) -> Iterator[bytes]:
        """The state before each op."""
        known: dict[bytes, bytes] = {}

        @cache
        def after(state: bytes, op: int) -> bytes:
            at, arriving, outside = self.scores(state)
            values = np.append(np.maximum(arriving + self.fits[op], at - _INSERT), outside)
            new = np.maximum(values - values.max(), -self.start).astype(np.int8).tobytes()
            return known.setdefault(new, new)

        state = self.first
        for op in ops:
            yield state
            state = after(state, op)


def choices(
    planned: Sequence[int], ops: Sequence[int], fits: Sequence[Scores]
) -> list[tuple[int, ...]]:
    """For each op, the nodes that it may be; none if it may be outside the plan.

    `planned` is the node of each of the plan's steps, and `fits[op]` an op's score on each node.
    """
    steps = np.array(planned)
    costs: dict[tuple[int, int], int] = {}
    for distance, cost in enumerate(_SKIPS, 1):
        for edge in np.unique(steps[:-distance] * len(fits[0]) + steps[distance:]).tolist():
            costs.setdefault(divmod(edge, len(fits[0])), cost)
    edges = np.array([(*edge, cost) for edge, cost in costs.items()], np.int64).reshape(-1, 3)
    start = min(max(len(fits[0]), _MIN_START), _MAX_START)
    forwards, backwards = (_Direction(way, fits, start) for way in (edges, edges[:, [1, 0, 2]]))

    @cache
    def near_best(before: bytes, op: int, after: bytes) -> tuple[int, ...]:
        _, arriving, outside = forwards.scores(before)
        following, leaving, outside_after = backwards.scores(after)
        # Both directions have paid for the start, or for leaving, so one payment is given back.
        matched = arriving + fits[op] + leaving + start
        inserted = int((arriving + following).max()) - _INSERT + start
        least = int(matched.max()) - _MARGIN
        if max(inserted, outside + outside_after + _LEAVE) > least:
            return ()
        return tuple(np.flatnonzero(matched > least).tolist())

    afters = [*backwards.states(ops[::-1])][::-1]
    found = [*map(near_best, forwards.states(ops), ops, afters)]

    # A loop of one or two common ops scores without limit in any model, so a stretch must also earn
    # its start from distinct nodes.
    for stretch in _stretches(found, costs):
        distinct = {found[n]: ops[n] for n in stretch}
        if sum(int(fits[op][nodes[0]]) for nodes, op in distinct.items()) < start:
            for n in stretch:
                found[n] = ()
    return found


def _stretches(found: list[tuple[int, ...]], edges: dict[tuple[int, int], int]) -> list[list[int]]:
    """The matched ops, split at each long hole and each fresh start."""
    joined = cache(lambda ours, theirs: any((a, b) in edges for a in ours for b in theirs))
    stretches: list[list[int]] = []
    last = -_MAX_HOLE_OPS - 2
    for n, nodes in enumerate(found):
        if nodes:
            hole = n - last - 1
            if hole > _MAX_HOLE_OPS or not (hole or joined(found[last], nodes)):
                stretches.append([])
            stretches[-1].append(n)
            last = n
    return stretches
