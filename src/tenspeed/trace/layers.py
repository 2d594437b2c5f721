"""The layers in one pass. docs/layers.md gives the rules.

A few ops that occur once in every layer mark the layers, even where those differ. So each short
sequence that recurs at fairly even distances proposes a cut, as does the longest exact repeat, and
the cut whose pieces are alike and cover the most wins.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from tenspeed.ops.names import family_of
from tenspeed.trace.repeats import as_text, common, dominant_run

_MARK_OPS = 3  # in the longest sequence tried as a mark
# The longest layer over the shortest: any two kinds, and two that attend, as a dense layer and one
# that loops over its experts do.
_UNEVEN, _UNEVEN_ATTENDING = 4, 12
_RICH = 8  # distinct ops; a repeat of fewer counts for less, such as an LM head in slices
# A head and a tail, sampling included, may outnumber a few layers: so many times, to so many ops.
_OUTSIDE_TIMES, _OUTSIDE_OPS = 4, 100
_SHARED_OPS = 3  # fewer in common between two kinds can be chance
_NEARLY_WHOLE = 0.75  # a piece of a layer that is shorter belongs to the head or the tail
_WORK = 500_000  # ops to read in trying marks
_ATTENTION = ("attention", "softmax")


@dataclass(frozen=True)
class Stack:
    """Counted in device ops from the start of the pass. Empty if there are no layers."""

    edges: tuple[int, ...] = ()  # where each layer starts, and where the last one stops
    kinds: tuple[int, ...] = ()  # equal for layers of the same ops; from 0, in order of appearance

    @staticmethod
    def of(edges: Sequence[int], contents: Sequence[Hashable]) -> "Stack":
        kinds: dict[Hashable, int] = {}
        return Stack(tuple(edges), tuple(kinds.setdefault(ops, len(kinds)) for ops in contents))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges))

    def sections(self, length: int) -> list[tuple[int, int, str]]:
        """The start, stop and title of the head, of each layer and of the tail."""
        layers = [(*span, f"layer {n}") for n, span in enumerate(self.spans, 1)]
        return [(0, self.edges[0], "head"), *layers, (self.edges[-1], length, "tail")]

    def moved(self, by: int) -> "Stack":
        return Stack(tuple(edge + by for edge in self.edges), self.kinds)


def find_layers(ops: pl.DataFrame) -> Stack:
    """`ops` is the device ops of one pass."""
    text, names = as_text(ops["signature"]), as_text(ops["name_key"])
    named = dict(zip(text, ops["name"].to_list(), strict=True))
    attending = {op for op, name in named.items() if family_of(name).name in _ATTENTION}
    return _Model(text, names, attending).layers()


def by_name(ops: pl.DataFrame, stack: Stack) -> Stack:
    """With the kinds that tt-metal sees, which knows an op by its name alone."""
    names = as_text(ops["name_key"])
    return Stack.of(stack.edges, [names[a:b] for a, b in stack.spans])


def leeway(ops: pl.DataFrame, stack: Stack) -> range:
    """How far every edge can move, and the layers keep their ops by name.

    A head may end as a layer does, or a tail begin as one. tt-metal takes the earliest place.
    """
    names = as_text(ops["name_key"])
    mirrored = [len(names) - edge for edge in reversed(stack.edges)]
    return range(-_agreeing(names, stack.edges), _agreeing(names[::-1], mirrored) + 1)


@dataclass(frozen=True)
class _Model:
    text: str  # a character for each op, equal where they repeat
    names: str  # the same, equal where their names are
    attending: set[str]  # the characters that are attention

    def layers(self) -> Stack:
        edges = max(filter(self._are_layers, self._cuts()), key=self._merit, default=())
        return Stack.of(edges, [self.text[a:b] for a, b in pairwise(edges)])

    def _cuts(self) -> Iterator[Sequence[int]]:
        if run := dominant_run(self.text):
            yield range(run.start, run.stop + 1, run.period)
        yield from map(self._around, _marks(self.text))

    def _merit(self, edges: Sequence[int]) -> tuple[int, int, int]:
        inside = self.text[edges[0] : edges[-1]]
        kinds = {self.text[a:b] for a, b in pairwise(edges)}
        return len(inside) * min(len(set(inside)), _RICH), len(edges), -len(kinds)

    def _around(self, marks: Sequence[int]) -> list[int]:
        """The edges of layers that each hold one of `marks`."""
        text, names = self.text, self.names
        back = _agreeing(text, marks)
        starts = [mark - back for mark in marks]
        last = starts[-1]
        earlier = {text[a:b]: names[a:b] for a, b in pairwise(starts)}
        for whole in (
            [len(ops) for ops in earlier if text.startswith(ops, last)],
            [
                len(ops)
                for ops, spelt in earlier.items()
                if names.startswith(spelt, last) and _in_step(ops, text[last : last + len(ops)])
            ],
        ):
            if whole:
                return [*starts, last + max(whole)]

        # The last layer is like no other, or what it lacks is the opening that the first lacks.
        reach, model = max((_reach(text[last : last + 2 * len(o)], o), o) for o in earlier)
        lacking = len(model) - reach
        if model.startswith(text[last : last + reach]):
            first, *rest = starts
            if _agreeing(names, starts) >= lacking:
                starts = [start - lacking for start in starts]
            elif len(rest) > 1 and _agreeing(text, rest) >= lacking:
                opening = _reach(text[:first][::-1][: 2 * lacking], model[reach:])
                starts = [first - opening, *(start - lacking for start in rest)]
        return [*starts, last + reach]

    def _are_layers(self, edges: Sequence[int]) -> bool:
        inside = edges[-1] - edges[0]
        if len(self.text) - inside > max(inside, min(_OUTSIDE_OPS, _OUTSIDE_TIMES * inside)):
            return False
        layers = [(self.text[a:b], self.names[a:b]) for a, b in pairwise(edges)]
        times = Counter(layers)
        if len(layers) > 2 and times[layers[-1]] == 1:
            # A tail often begins as a layer does, with the same norm, and a head may end as one.
            first, *middle, last = (names for _, names in layers)
            if len(last) < _NEARLY_WHOLE * min(map(len, middle)) or {first, last}.isdisjoint(
                middle
            ):
                return False
        return all(len(set(ops)) > 1 for ops, _ in times) and all(
            self._alike(a, b, recurs=min(times[a], times[b]) > 1)
            for a, b in set(pairwise(layers))
            if a != b
        )

    def _alike(self, one: tuple[str, str], other: tuple[str, str], *, recurs: bool) -> bool:
        """Whether two kinds are both layers, and not two parts of one."""
        short, long = sorted((one[0], other[0]), key=len)
        if one[1] == other[1]:
            return sum(map(str.__eq__, short, long)) > len(short) / 2
        # A layer's two halves open with the same norm, but only one of them attends.
        if self.attending.isdisjoint(short) != self.attending.isdisjoint(long):
            return False
        if short in long and (recurs or len(short) < _NEARLY_WHOLE * len(long)):
            return False
        ends = common(short, long) + common(short[::-1], long[::-1])
        uneven = _UNEVEN if self.attending.isdisjoint(short) else _UNEVEN_ATTENDING
        if min(ends, len(short)) >= max(
            len(short) / 2, len(long) / uneven, _SHARED_OPS if recurs else 2
        ):
            return True
        neighbours = Counter(pairwise(short)) & Counter(pairwise(long))
        return neighbours.total() >= max(len(long) * 2 / 3, _SHARED_OPS)


def _marks(text: str) -> list[list[int]]:
    """The places of each short sequence that recurs evenly, the most far-reaching first."""
    places = defaultdict(list)
    for at in range(len(text)):
        for stop in range(at + 1, min(at + _MARK_OPS, len(text)) + 1):
            places[text[at:stop]].append(at)
    distinct: dict[object, list[int]] = {}
    for marks in places.values():
        if len(marks) > 1:
            gaps = tuple(b - a for a, b in pairwise(marks))
            room = len(text) - sum(gaps)  # for the last layer
            if min(gaps) > 1 and max(gaps) <= _UNEVEN_ATTENDING * min(*gaps, room):
                distinct.setdefault((gaps, marks[0] // gaps[0]), marks)
    widest = sorted(distinct.values(), key=lambda marks: marks[0] - marks[-1])
    return widest[: 16 + _WORK // max(len(text), 1)]


def _agreeing(text: str, places: Sequence[int]) -> int:
    """How many ops before each of `places` are the same, short of the place before."""
    limit = min([*places[:1], *(b - a - 1 for a, b in pairwise(places))], default=0)
    unlike = (n for n in range(limit) if len({text[at - n - 1] for at in places}) > 1)
    return next(unlike, limit)


def _in_step(one: str, other: str) -> bool:
    """Whether `other` has the ops that it shares with `one` in the same places."""
    known = set(one)
    return all(a == b or b not in known for a, b in zip(one, other, strict=True))


def _reach(text: str, model: str) -> int:
    """How far into `text` it is mostly the ops of `model`, each used once."""
    left = Counter(model)
    score = best = reach = 0
    for length, op in enumerate(text, 1):
        left[op] -= 1
        score += 2 if left[op] >= 0 else -1
        if score > best:
            best, reach = score, length
    return reach
