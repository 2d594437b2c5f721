"""Ops that only move data. Those that touch part of a tensor are charged for that part."""

import math
import re

from tenspeed.cost.work import Part, Work, first_shape, needed, operands, some, whole
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description

_WRITES_PART = re.compile("SliceWrite|ShardedToInterleavedPartial")
_READS_PART = re.compile("Slice|Partial|Gather|Index|Unpad")
_FILLS = re.compile("Fill|Full")


def movement_work(op: Description) -> Work:
    if _FILLS.search(op.name):
        return _fill_work(op)
    source, output = needed(op, 1, 1)
    if _WRITES_PART.search(op.name):
        return Work(source.size_text, (Part(source),), (some(output, math.prod(source.shape)),))
    tensors = op.inputs if "Concat" in op.name else operands(op, 1)
    reads = whole(tensors)
    if _READS_PART.search(op.name):
        w, z, y, x = output.shape
        if "Unpad" in op.name:  # it reads whole tiles, however little of them it keeps
            y, x = (-(-size // TILE) * TILE for size in (y, x))
        reads = (some(source, max(w * z * y * x, _tiled(op) * output.elements)), *reads[1:])
    return Work(source.size_text, reads, whole(op.outputs))


def _tiled(op: Description) -> bool:
    return op.inputs[0].layout == op.outputs[0].layout == "TILE"


def _fill_work(op: Description) -> Work:
    (output,) = needed(op, 0, 1)
    padding = output.elements - math.prod(output.shape)
    written = some(output, max(1, padding)) if "Pad" in op.name else Part(output)
    return Work(first_shape(op), writes=(written,))


def embedding_work(op: Description) -> Work:
    indices, table, output = needed(op, 2, 1)
    reads = (some(indices, math.prod(indices.shape)), some(table, math.prod(output.shape)))
    return Work(f"{output.size_text} of {table.shape[2]}", reads, (Part(output),))


def cache_work(op: Description) -> Work:
    """Inputs come as a cache and its update, twice when K and V are fused, and then indices."""
    needed(op, 2)
    data = op.inputs[: 4 if "Fused" in op.name else 2]
    caches, updates = data[::2], data[1::2]
    writes = (some(c, math.prod(u.shape)) for c, u in zip(caches, updates, strict=False))
    return Work(updates[0].size_text, whole(updates), tuple(writes))
