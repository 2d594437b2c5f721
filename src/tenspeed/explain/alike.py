"""An op's twins: the distinct ops that are most like it, to see why one is slower."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from polars import col

from tenspeed.ops.differences import Difference, differences, every_difference
from tenspeed.trace.model import Trace

_TWINS = 3
_MOST_COMPARED = 300  # distinct ops, those nearest in shape: reading their settings is slow


@dataclass(frozen=True)
class Twin:
    id: int
    kernel_ns: int | None
    differences: list[Difference]  # from the op to its twin


def twins_of(trace: Trace, op: dict[str, Any]) -> list[Twin]:
    """Ops of its name. Those of its shapes come first, then those with the fewest differences.

    Each is given by the call that ran nearest to it, so that both are warm or both cold.
    """
    own = trace.descriptions[op["desc"]]
    others = (
        trace.ops.filter(kind="device", name=op["name"])
        .filter((col("signature") != op["signature"]) | col("cores").ne_missing(op["cores"]))
        .sort(col("kernel_ns").is_null(), _distance(trace, op["position"]))
        .unique(["signature", "cores"], keep="first", maintain_order=True)
        .select("id", "desc", "cores", "kernel_ns")
        .rows()
    )
    others.sort(key=lambda other: trace.descriptions[other[1]].input_sizes != own.input_sizes)
    twins = []
    for other_id, desc, cores, kernel_ns in others[:_MOST_COMPARED]:
        pair = own, trace.descriptions[desc], (op["cores"], cores)
        twins.append(Twin(other_id, kernel_ns, differences(*pair) or every_difference(*pair)))
    twins.sort(key=lambda t: (sum(d.what == "shape" for d in t.differences), len(t.differences)))
    return twins[:_TWINS]


def _distance(trace: Trace, position: int) -> pl.Expr:
    """Any op of its own pass is nearer than those of another."""
    own = next((one for one in trace.passes if one.start <= position < one.stop), None)
    outside = ~col("position").is_between(own.start, own.stop - 1) if own else pl.lit(False)
    return (col("position").cast(pl.Int64) - position).abs() + outside * len(trace.ops)
