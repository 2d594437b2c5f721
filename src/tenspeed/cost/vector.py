"""Ops that stream their tensors through the cores: element-wise, norms, softmax, reductions,
pooling and sampling."""

import math
from dataclasses import replace

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import (
    Hints,
    Part,
    Work,
    first_shape,
    needed,
    operands,
    readable,
    some,
    whole,
)
from tenspeed.hardware import ELEMENTWISE_PER_CYCLE, REDUCED_PER_CYCLE, TILE
from tenspeed.ops.description import Description

# Rows that several cores can share, from ttnn.topk's documentation. Padded, the first is 8,192.
_NARROWEST_TOPK, _WIDEST_TOPK = 4096, 32_768


def _work(op: Description, arity: int, elements: float, steps: int, reductions: int) -> Work:
    cycles = elements * (steps / ELEMENTWISE_PER_CYCLE + reductions / REDUCED_PER_CYCLE)
    step = (
        f"core cycles = {elements:,.0f} elements x ({steps} steps / {ELEMENTWISE_PER_CYCLE} + "
        f"{reductions} reductions / {REDUCED_PER_CYCLE}) = {cycles:,.0f}"
    )
    inputs = operands(op, 1 if op.lists_outputs_as_inputs else arity)
    reads, writes = whole(inputs), whole(op.outputs)
    return Work(first_shape(op), reads, writes, vector_cycles=cycles, steps=(step,))


def _elementwise_work(op: Description, _: Hints) -> Work:
    output = needed(op, 1, 1)[1]
    if op.is_rotary:  # x cos + rotated x sin, and the tables may hold every position
        source, *tables = op.inputs
        one_head = math.prod(source.padded_shape[2:])  # heads share their positions' rows
        reads = (Part(source), *(some(table, one_head) for table in tables))
        return replace(_work(op, 1, output.elements, 3, 0), reads=reads)
    arity = len(op.inputs)
    if op.is_unary or (op.is_binary and op.vector.has_scalar):
        arity = 1
    elif op.is_binary:
        arity = 2
    elif op.is_ternary:
        arity = 3
    return _work(op, arity, output.elements, 1, 0)


def _norm_work(op: Description, _: Hints) -> Work:
    (source,) = needed(op, 1)
    if op.only_gathers_statistics:
        steps = (1, 1)
    elif op.only_applies_statistics:
        steps = (1, 0)
    elif op.is_rms or op.vector.is_rms:
        steps = (2, 1)  # square, mean, scale
    else:
        steps = (3, 2)  # mean, subtract, square, mean, scale
    return _work(op, len(op.inputs), source.elements, *steps)


def _softmax_work(op: Description, _: Hints) -> Work:
    return _work(op, len(op.inputs), needed(op, 1)[0].elements, 2, 1)  # exp, sum, scale


def _reduction_work(op: Description, _: Hints) -> Work:
    return _work(op, 1, needed(op, 1)[0].elements, 0, 1)


def _pool_work(op: Description, _: Hints) -> Work:
    source, output = needed(op, 1, 1)
    if op.samples_grid:  # the grid may point at a small part of the image
        reads = (some(source, output.elements), *whole(op.inputs[1:]))
        return Work(source.size_text, reads, whole(op.outputs))
    readable(op.conv)
    kernel = op.conv.kernel[:2]
    return replace(
        _work(op, 1, output.elements * math.prod(kernel), 0, 1), config=op.conv.shown_window
    )


def _norm_advice(op: Description) -> Advice:
    if op.is_group_norm and op.sharded:
        change = (
            "Shard it as ttnn.determine_expected_group_norm_sharded_config_and_grid_size says, and "
            "make its mask, weight and bias anew for that grid."
        )
    elif op.is_group_norm:
        change = (
            "Pass the core_grid that ttnn.determine_expected_group_norm_dram_grid_size gives, and "
            "make its mask, weight and bias anew for that grid."
        )
    elif op.is_layer_norm:  # ttnn refuses shards by height
        one_row = bool(op.inputs) and math.prod(op.inputs[0].padded_shape[:3]) <= TILE
        change = (
            f"Shard the input {'by width' if one_row else 'in blocks'} over more cores, and pass a "
            "ttnn.LayerNormShardedMultiCoreProgramConfig that matches the shards."
        )
    else:
        return Advice()
    # A sharded one that is slow on many cores has no such cure.
    slow = "Try another grid or shard shape." if op.sharded else change
    return Advice(more_cores=change, when_slow=slow.replace(" over more cores", ""))


def _softmax_advice(op: Description) -> Advice:
    change = (
        "For the last dimension, shard the input by height, and call ttnn.softmax_in_place, which "
        "overwrites it, with a ttnn.SoftmaxShardedMultiCoreProgramConfig that matches the shards."
    )
    return Advice(when_slow=None if op.sharded else change)


def _reduction_advice(op: Description) -> Advice:
    """Neither top-k nor argmax takes a sharded tensor. Each has a form that many cores share."""
    change = None
    if op.inputs and op.inputs[0].shape:
        width = op.inputs[0].padded_shape[3]
        if op.is_argmax and op.inputs[0].layout == "TILE":
            change = (
                "For the last dimension, give it a row-major tensor (ttnn.to_layout): on tiles it "
                "runs on one core."
            )
        elif op.is_topk and width > _NARROWEST_TOPK and not _suits_topk(width):
            change = (
                f"Pad the rows with -inf to a power of two, in parts of {_WIDEST_TOPK:,} at most: "
                "only then, and for k up to 64, do several cores share a row."
            )
    return Advice(more_cores=change, when_slow=change)


def _suits_topk(width: int) -> bool:
    return width.bit_count() == 1 and width <= _WIDEST_TOPK


ELEMENTWISE = Model(_elementwise_work)
NORM = Model(_norm_work, _norm_advice)
SOFTMAX = Model(_softmax_work, _softmax_advice)
REDUCTION = Model(_reduction_work, _reduction_advice)
POOL = Model(_pool_work)
