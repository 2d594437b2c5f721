"""Ops that only move data. Those that touch part of a tensor are charged for that part."""

import math

from tenspeed.cost.model import Model
from tenspeed.cost.work import (
    Hints,
    Part,
    Unknown,
    Work,
    first_shape,
    needed,
    operands,
    some,
    whole,
)
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description


def _work(op: Description, _: Hints) -> Work:
    if op.fills:
        return _fill_work(op)
    source, output = needed(op, 1, 1)
    if op.writes_part:
        return Work(source.size_text, (Part(source),), (some(output, math.prod(source.shape)),))
    tensors = op.inputs if op.is_concat else operands(op, 1)
    reads = whole(tensors)
    if op.reads_part:
        w, z, y, x = output.shape
        if op.is_unpad:  # it reads whole tiles, however little of them it keeps
            y, x = (-(-size // TILE) * TILE for size in (y, x))
        reads = (some(source, max(w * z * y * x, _tiled(op) * output.elements)), *reads[1:])
    return Work(source.size_text, reads, whole(op.outputs))


def _tiled(op: Description) -> bool:
    return op.inputs[0].layout == op.outputs[0].layout == "TILE"


def _fill_work(op: Description) -> Work:
    (output,) = needed(op, 0, 1)
    padding = output.elements - math.prod(output.shape)
    written = some(output, max(1, padding)) if op.fills_padding else Part(output)
    return Work(first_shape(op), writes=(written,))


def _embedding_work(op: Description, _: Hints) -> Work:
    indices, table, output = needed(op, 2, 1)
    reads = (some(indices, math.prod(indices.shape)), some(table, math.prod(output.shape)))
    return Work(f"{output.size_text} of {table.shape[2]}", reads, (Part(output),))


def _cache_work(op: Description, _: Hints) -> Work:
    """Inputs come as a cache and its update, twice when K and V are fused, and then indices."""
    needed(op, 2)
    data = op.inputs[: 4 if op.updates_two_caches else 2]
    caches, updates = data[::2], data[1::2]
    writes = (some(c, math.prod(u.shape)) for c, u in zip(caches, updates, strict=False))
    return Work(updates[0].size_text, whole(updates), tuple(writes))


def _prefetcher_work(op: Description, _: Hints) -> Work:
    """Its inputs are one layer's weights, and then every layer's addresses. It writes no tensor."""
    if not (layers := op.vector.layers):
        raise Unknown("the file lacks its num_layers")
    weights = tuple(Part(tensor, layers) for tensor in op.inputs if tensor.in_dram)
    return Work(first_shape(op), weights, config={"num_layers": layers})


MODEL = Model(_work)
PREFETCHER = Model(_prefetcher_work)
EMBEDDING = Model(_embedding_work)
CACHE = Model(_cache_work)
