"""How like a measured op is to a planned one: by name, function and shapes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tenspeed.ops.description import Description
from tenspeed.ops.names import lasting_name
from tenspeed.trace import walk
from tenspeed.trace.plan import Plan

_SAME_SIZES_SHARE = 0.8  # of ops with shapes that the plan has; above it, other shapes tell against


class Look(NamedTuple):
    """What a plan and a CSV both say of an op."""

    name: str
    function: str | None  # such as ADD
    shapes: tuple[tuple[int, ...], ...]  # of its first two inputs, and its first output

    @property
    def widths(self) -> tuple[tuple[int, ...], ...]:
        """These stay when the batch or the length changes."""
        return tuple(shape[-1:] for shape in self.shapes)


def look_of(op: Description) -> Look:
    shapes = tuple(tensor.padded_shape for tensor in (*op.inputs[:2], *op.outputs[:1]))
    return Look(lasting_name(op.name), op.vector.function, shapes)


def looks_of(descriptions: list[Description], used: list[int], plan: Plan) -> dict[int, Look]:
    """A name that the plan lacks becomes one that the trace lacks, if each is the other's only
    counterpart of the same family and shapes."""
    looks = {desc: look_of(descriptions[desc]) for desc in used}
    theirs = {(look_of(p.description), p.description.family) for p in plan.programs}
    our_names, their_names = {one.name for one in looks.values()}, {one.name for one, _ in theirs}
    spare = defaultdict(set)
    for look, family in theirs:
        if look.name not in our_names:
            spare[family, look.shapes].add(look.name)
    pairs = {
        (look.name, name)
        for desc, look in looks.items()
        if look.name not in their_names
        for name in spare[descriptions[desc].family, look.shapes]
    }
    renamed = {a: b for a, b in pairs if sum(a == c or b == d for c, d in pairs) == 1}
    return {n: look._replace(name=renamed.get(look.name, look.name)) for n, look in looks.items()}


def possible_nodes(
    ops: list[tuple[Look, bool]], planned: list[int], nodes: list[Look]
) -> list[tuple[int, ...]]:
    """The nodes that each op may be. An op is its look, and whether its shapes may be stale."""
    known = {(node.name, node.shapes) for node in nodes}
    same_sizes = np.mean([(op.name, op.shapes) in known for op, _ in ops]) > _SAME_SIZES_SHARE

    def fit(op: Look, stale: bool, node: Look) -> int:
        if op.name != node.name or len({op.function, node.function} - {None}) > 1:
            return walk.NEVER
        if op.shapes == node.shapes:
            return walk.SAME_WIDTH if stale else walk.SAME_SHAPES
        if stale:
            return walk.SAME_NAME
        if same_sizes or (op.name, op.shapes) in known:
            return walk.OTHER_SHAPES
        return walk.SAME_WIDTH if op.widths == node.widths else walk.SAME_NAME

    if len(ops) == len(planned) and all(
        fit(*op, nodes[node]) >= (walk.SAME_NAME if op[1] else walk.SAME_SHAPES)
        for op, node in zip(ops, planned, strict=True)
    ):
        return [(node,) for node in planned]  # the very run that was planned
    distinct = {op: number for number, op in enumerate(dict.fromkeys(ops))}
    looks = {look: number for number, look in enumerate(dict.fromkeys(nodes))}
    spread = np.array([looks[node] for node in nodes])
    fits = [np.array([fit(*op, look) for look in looks], np.int16)[spread] for op in distinct]
    return walk.choices(planned, [distinct[op] for op in ops], fits)
