"""Whether a diff compares one repeat of the layers, or the wholes.

A model profiled with 3 layers and then with 4 repeats the same work, so one layer of each is
compared. But 4,096 rows taken in 4 chunks and then in 2 do not: a chunk has doubled, and only the
wholes are the same work.
"""

from collections import Counter
from collections.abc import Hashable

from tenspeed.compare.sample import Sample
from tenspeed.ops.description import Description

# A head or tail that gained this much of a layer's ops holds a layer that was not recognised.
_HIDDEN_LAYER_SHARE = 1 / 3
_HIDDEN_LAYER_MIN_OPS = 2  # one such op, a final norm say, is ordinary
# Of a repeat's ops, and of its time. Tuning reshapes a few ops, and another workload most.
_MIN_SHARE_OF_SAME_SIZE = 1 / 2
_MAX_LENGTH_RATIO = 2  # of the two sides' longest repeats, in ops; beyond it one holds the other


def takes_one_repeat(samples: list[Sample]) -> bool:
    """Whether the runs repeat the same work, a different number of times."""
    fewest, *_, most = sorted(samples, key=lambda sample: len(sample.stack))
    if len(fewest.stack) in (0, len(most.stack)) or _hides_a_layer(fewest, most):
        return False
    short, long = sorted(max(b - a for a, b in one.stack.spans) for one in (fewest, most))
    if long > _MAX_LENGTH_RATIO * short:
        return False
    return _mostly_sized_as(fewest, most) and _mostly_sized_as(most, fewest)


def sizes(op: Description) -> Hashable:
    """The padded shapes of the first input and output, which say how much work the op has."""
    return tuple(side[0].padded_shape for side in (op.inputs, op.outputs) if side)


def _hides_a_layer(fewest: Sample, most: Sample) -> bool:
    """If `abcd abcd abcd` becomes `abcd abcd abxy`, only two layers are found, but the tail has
    gained a layer's `a` and `b`. That is a changed layer and not a missing one."""
    layer = Counter(op.signature for op in most.describe()[slice(*most.stack.spans[-1])])

    def in_head_or_tail(sample: Sample) -> int:
        ops, edges = [op.signature for op in sample.describe()], sample.stack.edges
        return sum(op in layer for op in ops[: edges[0]] + ops[edges[-1] :])

    gained = in_head_or_tail(fewest) - in_head_or_tail(most)
    return gained >= max(_HIDDEN_LAYER_MIN_OPS, _HIDDEN_LAYER_SHARE * layer.total())


def _mostly_sized_as(sample: Sample, other: Sample) -> bool:
    known = {size for size, _ in _repeat(other)}
    ops = _repeat(sample)
    kept_ns = [ns for size, ns in ops if size in known]
    enough_ops = len(kept_ns) > _MIN_SHARE_OF_SAME_SIZE * len(ops)
    return enough_ops and sum(kept_ns) >= _MIN_SHARE_OF_SAME_SIZE * sum(ns for _, ns in ops)


def _repeat(sample: Sample) -> list[tuple[Hashable, float]]:
    """The sizes and time of each op in one layer of each kind."""
    ops, spans = sample.describe(), dict(zip(sample.stack.kinds, sample.stack.spans, strict=True))
    places = (at for span in spans.values() for at in range(*span))
    return [(sizes(ops[at]), sample.times_ns[at] or 0) for at in places]
