"""Ops that stream their tensors through the cores: element-wise, norms, softmax, reductions,
pooling and sampling."""

import math
import re
from dataclasses import replace

from tenspeed.cost.conv import window
from tenspeed.cost.work import Part, Work, first_shape, needed, operands, some, whole
from tenspeed.hardware import ELEMENTWISE_PER_CYCLE, REDUCED_PER_CYCLE
from tenspeed.ops.attributes import integers
from tenspeed.ops.description import Description


def _work(op: Description, arity: int, elements: float, steps: int, reductions: int) -> Work:
    cycles = elements * (steps / ELEMENTWISE_PER_CYCLE + reductions / REDUCED_PER_CYCLE)
    step = (
        f"core cycles = {elements:,.0f} elements x ({steps} steps / {ELEMENTWISE_PER_CYCLE} + "
        f"{reductions} reductions / {REDUCED_PER_CYCLE}) = {cycles:,.0f}"
    )
    reads, writes = whole(operands(op, arity)), whole(op.outputs)
    return Work(first_shape(op), reads, writes, vector_cycles=cycles, steps=(step,))


def elementwise_work(op: Description) -> Work:
    _, output = needed(op, 1, 1)
    if "Rotary" in op.name:  # x cos + rotated x sin, and the tables may hold every position
        source, *tables = op.inputs
        reads = (Part(source), *(some(table, source.elements) for table in tables))
        return replace(_work(op, 1, output.elements, 3, 0), reads=reads)
    arity = len(op.inputs)
    if "Unary" in op.name or ("Binary" in op.name and op.setting("scalar")):
        arity = 1
    elif "Binary" in op.name:
        arity = 2
    elif re.search("Ternary|Where", op.name):
        arity = 3
    return _work(op, arity, output.elements, 1, 0)


def norm_work(op: Description) -> Work:
    (source,) = needed(op, 1)
    # A distributed norm's first half only gathers statistics, and its second only applies them.
    if "PreAllGather" in op.name:
        steps = (1, 1)
    elif "PostAllGather" in op.name or "BatchNorm" in op.name:
        steps = (1, 0)
    elif "RMS" in op.name or "RMS" in (op.setting("norm_type") or ""):
        steps = (2, 1)  # square, mean, scale
    else:
        steps = (3, 2)  # mean, subtract, square, mean, scale
    return _work(op, len(op.inputs), source.elements, *steps)


def softmax_work(op: Description) -> Work:
    return _work(op, len(op.inputs), needed(op, 1)[0].elements, 2, 1)  # exp, sum, scale


def reduction_work(op: Description) -> Work:
    """Sampling too, which must at least look at every logit."""
    return _work(op, 1, needed(op, 1)[0].elements, 0, 1)


def pool_work(op: Description) -> Work:
    source, output = needed(op, 1, 1)
    if "GridSample" in op.name:  # the grid may point at a small part of the image
        reads = (some(source, output.elements), *whole(op.inputs[1:]))
        return Work(source.size_text, reads, whole(op.outputs))
    kernel = integers(op.setting("window_hw"))[:2]
    return replace(_work(op, 1, output.elements * abs(math.prod(kernel)), 0, 1), config=window(op))
