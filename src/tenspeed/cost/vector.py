"""Ops that stream their tensors through the cores: element-wise, norms, softmax, reductions,
pooling and sampling."""

import math
from collections.abc import Callable
from dataclasses import replace

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Part, Work, first_shape, needed, operands, some, whole
from tenspeed.hardware import ELEMENTWISE_PER_CYCLE, REDUCED_PER_CYCLE
from tenspeed.ops.description import Description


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
    kernel = op.conv.kernel[:2]
    return replace(
        _work(op, 1, output.elements * abs(math.prod(kernel)), 0, 1), config=op.conv.shown_window
    )


def _shard_it(sentence: str) -> Callable[[Description], Advice]:
    return lambda op: Advice(more_cores=None if op.sharded else sentence)


ELEMENTWISE = Model(_elementwise_work)
NORM = Model(
    _norm_work,
    _shard_it("Shard the input by width, and pass ttnn.LayerNormShardedMultiCoreProgramConfig."),
)
SOFTMAX = Model(
    _softmax_work, _shard_it("Shard the input, and pass ttnn.SoftmaxShardedMultiCoreProgramConfig.")
)
REDUCTION = Model(_reduction_work)
POOL = Model(_pool_work)
