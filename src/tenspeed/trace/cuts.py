"""Proposing where a pass might be cut into layers. `layers.py` judges the proposals.

A cut is a list of edges: where each layer starts, and where the last one stops. The longest exact
repeat gives one. But layers often differ, so each anchor gives another. An anchor is a short
sequence of ops that recurs at fairly even distances, and so may occur once in every layer.

In `h abXd abYZd abXd t`, `b` is an anchor. Each layer starts as far before its anchor as all the
layers agree, which is at `a`. The last one stops where it stops matching an earlier layer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tenspeed.trace.repeats import Repeat, dominant_repeat

# The longest layer's ops over the shortest's. One that loops over its experts has many times the
# ops of a dense one.
MAX_LENGTH_RATIO = 12
MIN_OPS_OF_PART_LAYER = 4  # fewer may be a tail that opens with the same norm as a layer
_MAX_ANCHOR_OPS = 3  # enough to be unique in a layer whose single ops all occur twice
# Trying an anchor reads the whole pass. To bound the time, this many are always tried, and further
# ones until this many ops have been read.
_MIN_ANCHORS_TRIED, _MAX_OPS_READ = 16, 500_000
# In aligning the last layer with an earlier one, a shared op makes up for two that are not.
_MATCH_SCORE, _MISMATCH_SCORE = 2, -1
_MAX_GROWTH = 2  # that alignment reads this many times the ops that it expects


def propose_cuts(text: str, names: str, attending: set[str]) -> Iterator[Sequence[int]]:
    """`text` has a character for each op, and `names` one for each op's name.

    `attending` is the characters of `text` that stand for attention.
    """
    if repeat := dominant_repeat(text):
        yield range(_first_edge(text, repeat, attending), repeat.stop + 1, repeat.period)
    for places in _anchors(text):
        yield _cut_around(text, names, places)


def _first_edge(text: str, repeat: Repeat, attending: set[str]) -> int:
    """Where the whole copies start, if part of a copy is left over for the head or the tail.

    `p efgh abcdefgh abcdefgh t` may as well be `p efghabcd efghabcd efgh t`. A few ops go to the
    tail, and so does the end of a file. Otherwise a layer opens with its attention; with none, up
    to half a layer goes to the head.
    """
    left_over = repeat.length % repeat.period
    if left_over < MIN_OPS_OF_PART_LAYER or repeat.stop == len(text):
        return repeat.start
    later = repeat.start + left_over
    if attending.isdisjoint(text[repeat.start : repeat.stop]):
        return later if 2 * left_over <= repeat.period else repeat.start
    return later if attending.isdisjoint(text[repeat.start : later]) else repeat.start


def shared_before(text: str, places: Sequence[int]) -> int:
    """How many ops just before each of `places` are the same, stopping short of the place before.

    Before the two `c` of `xabc yabc`, that is 2.
    """
    limit = min([*places[:1], *(b - a - 1 for a, b in pairwise(places))], default=0)
    unlike = (n for n in range(limit) if len({text[at - n - 1] for at in places}) > 1)
    return next(unlike, limit)


def _anchors(text: str) -> list[list[int]]:
    """The places where each anchor occurs, those that span the most ops first."""
    occurrences, calls = defaultdict(list), Counter(text)
    for at in (at for at, op in enumerate(text) if calls[op] > 1):
        for stop in range(at + 1, min(at + _MAX_ANCHOR_OPS, len(text)) + 1):
            occurrences[text[at:stop]].append(at)
    distinct: dict[object, list[int]] = {}
    for places in occurrences.values():
        if len(places) > 1:
            lengths = tuple(b - a for a, b in pairwise(places))
            room_for_last = len(text) - sum(lengths)
            even = max(lengths) <= MAX_LENGTH_RATIO * min(*lengths, room_for_last)
            if even and min(lengths) > 1:
                # Anchors that lie at the same distances in the same layers give the same cut.
                distinct.setdefault((lengths, places[0] // lengths[0]), places)
    widest = sorted(distinct.values(), key=lambda places: places[0] - places[-1])
    return widest[: _MIN_ANCHORS_TRIED + _MAX_OPS_READ // max(len(text), 1)]


def _cut_around(text: str, names: str, anchors: Sequence[int]) -> list[int]:
    """The edges of layers that each hold one of `anchors`."""
    lead = shared_before(text, anchors)
    starts = [anchor - lead for anchor in anchors]
    last = starts[-1]
    earlier = {text[a:b]: names[a:b] for a, b in pairwise(starts)}

    # No later anchor shows where the last layer stops. It is usually a copy of an earlier one, op
    # for op or at least name for name.
    copies = [ops for ops in earlier if text.startswith(ops, last)] or [
        ops
        for ops, its_names in earlier.items()
        if names.startswith(its_names, last) and _in_step(ops, text[last : last + len(ops)])
    ]
    if copies:
        return [*starts, last + max(map(len, copies))]

    rest = text[last:]
    closest = max(earlier, key=lambda ops: _aligned_length(rest, ops))  # of equals, the first
    length = _aligned_length(rest, closest)
    if closest.startswith(rest[:length]):
        starts = _moved_back(text, names, starts, closest[length:])
    return [*starts, last + length]


def _moved_back(text: str, names: str, starts: list[int], missing: str) -> list[int]:
    """The starts, corrected for a last layer that seems to lack its `missing` final ops.

    Those may really be the ops that open each layer, and were passed over because the first layer
    opens differently. So `hA bcda bcd t` becomes `h Abcd abcd t`, where `A` is `a` with another
    shape, and `h bcda bcda bcd t` becomes `h bcd abcd abcd t`.
    """
    first, *later = starts
    if shared_before(names, starts) >= len(missing):
        return [start - len(missing) for start in starts]
    if len(later) > 1 and shared_before(text, later) >= len(missing):
        first_opening = _aligned_length(text[:first][::-1], missing)
        return [first - first_opening, *(start - len(missing) for start in later)]
    return starts


def _in_step(one: str, other: str) -> bool:
    """Whether the ops that `other` shares with `one` are in the same places."""
    known = set(one)
    return all(a == b or b not in known for a, b in zip(one, other, strict=True))


def _aligned_length(text: str, layer: str) -> int:
    """The length of the start of `text` that best matches the ops of `layer`, in any order.

    For the layer `abcd` and the text `abXdtuv`, it is 4.
    """
    unused = Counter(layer)
    score = best_score = best_length = 0
    for length, op in enumerate(text[: _MAX_GROWTH * len(layer)], 1):
        unused[op] -= 1
        score += _MATCH_SCORE if unused[op] >= 0 else _MISMATCH_SCORE
        if score > best_score:
            best_score, best_length = score, length
    return best_length
