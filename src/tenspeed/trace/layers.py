"""The layers in one pass. docs/reference/layers.md says what is found in which kind of model.

With a letter for each op, the pass `h abcd abcd abXd t` is a head `h`, three layers of two kinds,
and a tail `t`. They are found in three steps:

1. `cuts.py` proposes several ways to cut the pass into pieces.
2. A cut is kept if its pieces look like layers: they cover enough of the pass, and each is similar
   to the next.
3. Of those, the cut that covers the most ops wins.

Ops whose rows were lost are put back first, so that a layer which lacks one moves no edge.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl

from tenspeed.ops.catalogue import family_of
from tenspeed.ops.family import Family
from tenspeed.trace.cuts import MAX_LENGTH_RATIO, propose_cuts, shared_before
from tenspeed.trace.holes import mend
from tenspeed.trace.repeats import as_text, common_prefix, common_suffix

# Layers must be half of the pass. But in a profile of a few layers, the head and the tail (with
# sampling) may outnumber them: by up to this many times, if they have this many ops at most.
_MAX_OUTSIDE_RATIO, _MAX_OUTSIDE_OPS = 4, 100
# A cut with fewer distinct ops counts for less, so that an LM head in slices loses to the layers.
_MIN_DISTINCT_OPS = 8
# A piece with less than this share of a layer's ops is a fragment of the head or the tail.
_NEARLY_WHOLE = 0.75
# The longer of two kinds over the shorter, in ops, where they have no attention to vouch for them.
_MAX_LENGTH_RATIO_WITHOUT_ATTENTION = 4
# Two kinds are similar if they share this much of the shorter's ops, or of the longer's bigrams.
_MIN_SHARED_OF_OPS, _MIN_SHARED_OF_BIGRAMS = 1 / 2, 2 / 3
# Fewer ops in common can be chance. Less is asked of a kind that occurs once, as a first layer may.
_MIN_SHARED_OPS, _MIN_SHARED_OPS_OF_ONE_OFF = 3, 2
_ATTENTION = (Family.ATTENTION, Family.SOFTMAX)


@dataclass(frozen=True)
class Stack:
    """The layers of a pass, if any. Edges are counted in device ops from the pass's start."""

    edges: tuple[int, ...] = ()  # where each layer starts, and where the last one stops
    kinds: tuple[int, ...] = ()  # equal for layers of the same ops; from 0, in order of appearance
    lost_rows: tuple[int, ...] = ()  # the numbers, from 1, of the layers that lack ops

    @staticmethod
    def of(edges: Sequence[int], contents: Sequence[Hashable]) -> "Stack":
        kinds: dict[Hashable, int] = {}
        return Stack(tuple(edges), tuple(kinds.setdefault(ops, len(kinds)) for ops in contents))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges))

    @property
    def usual_ops(self) -> int:
        """The median length of a layer."""
        return sorted(stop - start for start, stop in self.spans)[len(self) // 2]

    def sections(self, stop: int, start: int = 0) -> list[tuple[int, int, str]]:
        """The start, stop and title of the head, of each layer and of the tail."""
        layers = [(*span, f"layer {n}") for n, span in enumerate(self.spans, 1)]
        return [(start, self.edges[0], "head"), *layers, (self.edges[-1], stop, "tail")]

    def moved(self, by: int) -> "Stack":
        return replace(self, edges=tuple(edge + by for edge in self.edges))


def find_layers(ops: pl.DataFrame) -> Stack:
    """`ops` is the device ops of one pass."""
    mended = mend(ops.select("signature", "name_key", "name", "skipped"))
    text, names = as_text(mended["signature"]), as_text(mended["name_key"])
    named = dict(zip(text, mended["name"].to_list(), strict=True))
    attending = {op for op, name in named.items() if family_of(name) in _ATTENTION}
    cuts = [
        cut
        for cut in propose_cuts(text, names, attending)
        if _are_layers(text, names, attending, cut)
    ]
    edges = max(cuts, key=lambda cut: _merit(text, cut), default=())
    if len(mended) == len(ops):
        return Stack.of(edges, [text[a:b] for a, b in pairwise(edges)])
    # Back to the ops that the file has. A layer that lost them all is gone.
    present = [0, *mended["present"].cum_sum()]
    kept = [(a, b) for a, b in pairwise(edges) if present[a] < present[b]]
    short = [n for n, (a, b) in enumerate(kept, 1) if present[b] - present[a] < b - a]
    edges, text = sorted({present[edge] for edge in edges}), as_text(ops["signature"])
    stack = Stack.of(edges, [text[a:b] for a, b in pairwise(edges)])
    return replace(stack, lost_rows=tuple(short))


def layers_between(ops: pl.DataFrame, edges: Iterable[int]) -> Iterator[Stack]:
    """The layers in each stretch between two edges, if it has any. All count from `ops`' start."""
    ops = ops.select("signature", "name", "name_key", "skipped")
    text, stacks = as_text(ops["signature"]), dict[str, Stack]()
    for start, stop in pairwise(sorted(set(edges))):
        if text[start:stop] not in stacks:  # stretches of the same ops are searched once
            stacks[text[start:stop]] = find_layers(ops[start:stop])
        if stack := stacks[text[start:stop]]:
            yield stack.moved(start)


def by_name(ops: pl.DataFrame, stack: Stack) -> Stack:
    """The same layers, with kinds told apart by their ops' names alone, as tt-metal does."""
    names = as_text(ops["name_key"])
    return Stack.of(stack.edges, [names[a:b] for a, b in stack.spans])


def leeway(ops: pl.DataFrame, stack: Stack) -> range:
    """The shifts of all edges together that leave each layer with the same ops by name.

    `hc abc abc t` can also be cut as `h cab cab ct`, so its leeway is -1 to 0. tt-metal takes the
    earliest.
    """
    names = as_text(ops["name_key"])
    mirrored = [len(names) - edge for edge in reversed(stack.edges)]
    return range(-shared_before(names, stack.edges), shared_before(names[::-1], mirrored) + 1)


@dataclass(frozen=True)
class _Piece:
    """What lies between two edges of a cut."""

    ops: str  # a character for each op
    names: str  # a character for each op's name
    has_attention: bool


def _merit(text: str, edges: Sequence[int]) -> tuple[int, int, int]:
    """The most ops covered wins, then the most layers, then the fewest kinds."""
    inside = text[edges[0] : edges[-1]]
    kinds = {text[a:b] for a, b in pairwise(edges)}
    return len(inside) * min(len(set(inside)), _MIN_DISTINCT_OPS), len(edges), -len(kinds)


def _are_layers(text: str, names: str, attending: set[str], edges: Sequence[int]) -> bool:
    """`attending` is the characters of `text` that stand for attention."""
    inside = edges[-1] - edges[0]
    if len(text) - inside > max(inside, min(_MAX_OUTSIDE_OPS, _MAX_OUTSIDE_RATIO * inside)):
        return False
    pieces = [
        _Piece(text[a:b], names[a:b], not attending.isdisjoint(text[a:b]))
        for a, b in pairwise(edges)
    ]
    times = Counter(pieces)
    if times[pieces[-1]] == 1 and _ends_in_the_tail(pieces):
        return False
    return all(len(set(piece.ops)) > 1 for piece in times) and all(
        _similar(a, b, both_recur=min(times[a], times[b]) > 1)
        for a, b in set(pairwise(pieces))
        if a != b
    )


def _ends_in_the_tail(pieces: list[_Piece]) -> bool:
    """Whether a last piece that is like no other has been cut from the tail.

    A tail often begins as a layer does, with the same norm, and a head may end as one does. The
    signs are a short last piece, as `ab` in `h abcdef abcdef ab t`, or odd pieces at both ends.
    """
    first, *middle, last = (piece.names for piece in pieces)
    if not middle:
        return False
    is_fragment = len(last) < _NEARLY_WHOLE * min(map(len, middle))
    return is_fragment or (first not in middle and last not in middle)


def _similar(one: _Piece, other: _Piece, *, both_recur: bool) -> bool:
    """Whether two different pieces are two kinds of layer, and not two parts of one layer."""
    short, long = sorted((one.ops, other.ops), key=len)
    if one.names == other.names:
        # `Abcd` and `abcd` are. `ABCD` and `abcd` are stages of different shapes, as in a CNN.
        return sum(map(str.__eq__, short, long)) > _MIN_SHARED_OF_OPS * len(short)
    # A layer's two halves open with the same norm, but only one of them has attention.
    if one.has_attention != other.has_attention:
        return False
    # A piece that lies wholly within the other is a part of it, unless it is a one-off that lacks
    # little, as the first layer of `bcde abcde abcde` does.
    if short in long and (both_recur or len(short) < _NEARLY_WHOLE * len(long)):
        return False

    # Kinds may differ in their middles and share their ends: `abXYe` and `abZe` share 3 ops.
    shared_ends = min(common_prefix(short, long) + common_suffix(short, long), len(short))
    max_ratio = MAX_LENGTH_RATIO if one.has_attention else _MAX_LENGTH_RATIO_WITHOUT_ATTENTION
    min_ops = _MIN_SHARED_OPS if both_recur else _MIN_SHARED_OPS_OF_ONE_OFF
    if shared_ends >= max(_MIN_SHARED_OF_OPS * len(short), len(long) / max_ratio, min_ops):
        return True
    # Or they may differ here and there, and share most bigrams (pairs of neighbouring ops).
    shared_bigrams = Counter(pairwise(short)) & Counter(pairwise(long))
    return shared_bigrams.total() >= max(_MIN_SHARED_OF_BIGRAMS * len(long), _MIN_SHARED_OPS)
