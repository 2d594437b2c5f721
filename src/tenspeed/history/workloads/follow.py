"""Following a model's ops from run to run, so that each keeps its series.

A series is the calls of one op at one place: in a model with layers, that place in all of them.
When the ops change, the run is aligned with the one before (compare/align.py):

    before   Norm#1                    Matmul#1 30 µs   Add#1
    after    Norm#1   Matmul#2 5 µs    Matmul#1 31 µs   Add#1

So the number in a series' name says when the op first appeared, and not where it stands.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tenspeed.compare.align import OpSequence, align
from tenspeed.formats.outline import OutlineOp
from tenspeed.formats.targets import HEAD, MODEL, TAIL
from tenspeed.history.detect.fit import Floats
from tenspeed.history.workloads.lineup import Lineup
from tenspeed.ops.names import lasting_name

_MOST_TWINS = 8  # an op called more often in one layer, or with no layers, is one series
# A series that loses calls goes on if that moves its mean by less. Else it would seem to step.
_MAX_MEAN_SHIFT = 0.003
_MAX_CALLS_ALIGNED_WHOLE = 500  # longer runs go layer by layer, which is much quicker


@dataclass(frozen=True, eq=False)
class Version:
    """The ops that a model had from one run on."""

    first: int  # that run
    lineup: Lineup
    series: NDArray[np.intp]  # of each call, as an index into `SeriesFollower.names`
    groups: Sequence[str]  # each call's kind of layer, as first found
    partners: dict[int, int] | None  # each call's place in the version before; None if the same

    def op(self, call: int) -> OutlineOp:
        return self.lineup.ops[self.lineup.order[call]]


class SeriesFollower:
    def __init__(self) -> None:
        self.names: list[str] = []  # of the series
        self.versions: list[Version] = []
        self._counts = Counter[str]()

    def add(self, first: int, lineup: Lineup, before: Floats, after: Floats) -> Version:
        """`before` has each call's time in the run before, and `after` in this one."""
        calls, last = lineup.calls(), self.versions[-1] if self.versions else None
        if not last:
            version = Version(first, lineup, self._series(lineup, {}), lineup.groups(), None)
        elif calls == last.lineup.calls():  # only lines have moved
            version = Version(first, lineup, last.series, last.groups, None)
        else:
            pairs = partners(last.lineup, before, lineup, after)
            series = self._series(lineup, _inherited(last, before, calls, pairs))
            version = Version(first, lineup, series, _groups(last, lineup, pairs), pairs)
        self.versions.append(version)
        return version

    def _series(self, lineup: Lineup, inherited: dict[int, int]) -> NDArray[np.intp]:
        born: dict[Hashable, int] = {}
        series = np.empty(len(lineup.order), np.intp)
        for call, place in enumerate(_places(lineup)):
            if call not in inherited and place not in born:
                name = lineup.ops[lineup.order[call]].name
                self._counts[name] += 1
                born[place] = len(self.names)
                self.names.append(f"{name}#{self._counts[name]}")
            series[call] = inherited[call] if call in inherited else born[place]
        return series


def _places(lineup: Lineup) -> Iterable[Hashable]:
    """Equal for the calls that are one op in different layers."""
    for (group, _), (start, stop) in zip(lineup.sections, _spans(lineup), strict=True):
        ops = lineup.order[start:stop]
        sizes, seen = Counter(ops), Counter[int]()
        for op in ops:
            seen[op] += sizes[op] <= _MOST_TWINS
            yield group if group in (HEAD, TAIL) else None, op, seen[op]


def _spans(lineup: Lineup) -> list[tuple[int, int]]:
    return [*pairwise([0, *accumulate(length for _, length in lineup.sections)])]


def _inherited(
    last: Version, times: Floats, calls: Sequence[str], pairs: dict[int, int]
) -> dict[int, int]:
    """The series that calls take over. Where its calls now differ, the most of them keep it."""
    old_calls, old_series = last.lineup.calls(), last.series.tolist()
    parts = defaultdict(list)
    for call, old in pairs.items():
        parts[old_series[old], calls[call], calls[call] == old_calls[old]].append(call)
    sizes, sums = np.bincount(last.series), np.bincount(last.series, times)
    inherited, taken = dict[int, int](), set()
    for (series, *_), own in sorted(parts.items(), key=lambda one: (-len(one[1]), not one[0][2])):
        mean = sums[series] / sizes[series]
        shifts = len(own) < sizes[series] and (
            abs(times[[pairs[call] for call in own]].mean() / mean - 1) > _MAX_MEAN_SHIFT
        )
        if series not in taken and not shifts:
            inherited |= dict.fromkeys(own, series)
            taken.add(series)
    return inherited


def _groups(last: Version, lineup: Lineup, pairs: dict[int, int]) -> list[str]:
    """An edit may change how layers are found. Ops then stay in their groups, so no sum steps."""
    own = lineup.groups()
    if last.groups[0] == MODEL or all(own[call] == last.groups[old] for call, old in pairs.items()):
        return own
    groups = [last.groups[0]]
    for call in range(len(own)):  # a new op joins the one before it
        groups.append(last.groups[pairs[call]] if call in pairs else groups[-1])
    return groups[1:]


def partners(old: Lineup, before: Floats, new: Lineup, after: Floats) -> dict[int, int]:
    """For each call of `new` that `old` has too, perhaps with other settings, its place there."""
    sides = _traits(new), _traits(old)
    names = [[traits[0] for traits in side] for side in sides]
    # With the same names, ops were only reconfigured, unless one that seems to be may have moved.
    replaced = {was for now, was in zip(new.calls(), old.calls(), strict=False) if now != was}
    if names[0] == names[1] and replaced.isdisjoint(new.tests):
        return {call: call for call in range(len(new.order))}
    times = [np.nan_to_num(side).tolist() for side in (after, before)]
    known: dict[Hashable, dict[int, int]] = {}

    def aligned(*spans: tuple[int, int]) -> dict[int, int]:
        left, right = (
            OpSequence(tuple(side[start:stop]), own[start:stop])
            for side, own, (start, stop) in zip(sides, times, spans, strict=True)
        )
        if (key := (left.traits, right.traits)) not in known:
            known[key] = _identical_first(left, right)
        return {spans[0][0] + ours: spans[1][0] + theirs for ours, theirs in known[key].items()}

    if len(new.order) > _MAX_CALLS_ALIGNED_WHOLE and len(new.sections) == len(old.sections):
        pairs: dict[int, int] = {}
        for spans in zip(_spans(new), _spans(old), strict=True):
            pairs |= aligned(*spans)
        if len(pairs) == (Counter(names[0]) & Counter(names[1])).total():  # none could pair more
            return pairs
    return aligned((0, len(new.order)), (0, len(old.order)))


def _identical_first(left: OpSequence, right: OpSequence) -> dict[int, int]:
    """Pairs identical ops, and then by name those that lie between the same two pairs.

    In one alignment, pairing two unlike matmuls would be worth more than the times of two twins.
    """
    sides = left, right
    pairs = align(*(OpSequence([(op[3], *op[3:]) for op in s.traits], s.times_ns) for s in sides))
    gaps: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for n, anchors in enumerate((pairs, {old: old for old in pairs.values()})):
        anchor = -1
        for call in range(len(sides[n].traits)):
            if call in anchors:
                anchor = anchors[call]
            else:
                gaps[anchor][n].append(call)
    for gap in gaps.values():
        parts = (
            OpSequence([side.traits[n] for n in calls], [side.times_ns[n] for n in calls])
            for side, calls in zip(sides, gap, strict=True)
        )
        pairs |= {gap[0][ours]: gap[1][theirs] for ours, theirs in align(*parts).items()}
    return pairs


def _traits(lineup: Lineup) -> list[tuple[Hashable, ...]]:
    distinct: list[tuple[Hashable, ...]] = [
        (name := lasting_name(op.name), name, op.inputs, test, op.code)
        for op, test in zip(lineup.ops, lineup.tests, strict=True)
    ]
    return [distinct[op] for op in lineup.order]
