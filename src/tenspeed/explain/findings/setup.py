"""Set-up that runs once, such as tilizing weights. To speed it up gains nothing."""

import polars as pl
from polars import col

from tenspeed.ops.family import Family
from tenspeed.trace.model import Trace

_WITH_WEIGHTS = [Family.MATMUL.value, Family.CONV.value]
_MOVING = [Family.LAYOUT.value, Family.MOVEMENT.value]


def without_setup(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """The ops in scope that a second run of the model would have too; all, if none would."""
    unmarked = ops.filter(col("set_up").is_null())  # by a compiler
    ops = ops if unmarked.is_empty() else unmarked
    kept = _recurring(ops, trace) if len(trace.passes) > 1 else _after_weights(ops, trace)
    return ops if kept.is_empty() else kept


def _recurring(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """Set-up is what no pass after the first has, unless it is a phase such as prefill."""
    second = trace.passes[1].start
    if ops["position"][0] >= second:
        return ops
    recurs = ops["signature"].is_in(trace.ops["signature"][second:].implode())
    is_a_phase = ops["family"].filter(~recurs).is_in(_WITH_WEIGHTS).any()
    return ops if is_a_phase else ops.filter(recurs)


def _after_weights(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """In a lone pass, set-up is the opening conversions that make something like a weight."""
    opening = (~ops["family"].is_in(_MOVING)).arg_max()
    if not opening:
        return ops
    readers = ops.filter(col("family").is_in(_WITH_WEIGHTS))["desc"].unique()
    inputs = [trace.descriptions[desc].inputs for desc in readers]
    # A batched second input is an activation, as in attention.
    weights = {t.shape for tensors in inputs for t in tensors[1:] if t.shape[:2] == (1, 1)}
    weights -= {tensor.shape for tensors in inputs for tensor in tensors[:1]}
    made = (trace.descriptions[desc].outputs for desc in ops["desc"][:opening])
    kept = pl.Series([not (outputs and outputs[0].shape in weights) for outputs in made])
    return pl.concat([ops[:opening].filter(kept), ops[opening:]])
