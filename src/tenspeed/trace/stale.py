"""Ops whose shapes may be those of an earlier call.

The profiler describes an op once for each program hash, and some ops leave their shapes out of it.
"""

import polars as pl
from polars import col

from tenspeed.ops.description import Description

_SPREAD = 2  # the slowest call of one description over the fastest
_ODD, _FEW = 1.4, 0.1  # a call this far from the median is odd, and this share of them is few
_NOISE_NS = 3000  # a short op's first call can be this much slower than its later ones
_VARY_BY_NATURE = ("collective", "attention")  # with the other chips, or with the context


def with_doubtful_shapes(ops: pl.DataFrame, descriptions: list[Description]) -> pl.DataFrame:
    facts = pl.DataFrame(
        [_facts(description) for description in descriptions],
        {
            "steady": pl.Boolean,
            "elementwise": pl.Boolean,
            "read": pl.Float64,
            "written": pl.Float64,
        },
        orient="row",
    )
    device = ops.select("position", "kind", "desc", "signature", "kernel_ns").filter(kind="device")
    device = device.hstack(facts[device["desc"]])

    # An element-wise op between two that agree on another size was really given that size.
    around = col("written").shift()
    misfit = col("elementwise") & (around == col("read").shift(-1)) & (around != col("written"))
    misfit &= around != col("read")
    time = col("kernel_ns")
    least, most, usual = time.min(), time.max(), time.median()
    device = device.with_columns(misfit=misfit.fill_null(False))
    odd = ~time.is_between(usual / _ODD, usual * _ODD)
    per_op = device.group_by("signature").agg(
        uneven=col("steady").first() & (most > _SPREAD * least) & (most > least + _NOISE_NS),
        usual=usual,
        # A few odd calls do not discredit the rest, but in the family known for this fault.
        mostly_even=(odd.mean() <= _FEW) & ~col("elementwise").first(),
        # The first call is the one described, so if it looks a misfit, the look misleads.
        trusted=~col("misfit").first(),
    )
    is_odd = ~time.is_between(col("usual") / _ODD, col("usual") * _ODD)
    doubtful = device.join(per_op, on="signature").filter(
        (col("uneven") & (is_odd | ~col("mostly_even"))) | (col("misfit") & col("trusted"))
    )
    return ops.with_columns(shapes_doubtful=col("position").is_in(doubtful["position"].implode()))


def _facts(op: Description) -> tuple[bool, bool, float | None, float | None]:
    family = op.family.name
    read, written = (float(side[0].elements) if side else None for side in (op.inputs, op.outputs))
    steady = bool(read) and family not in _VARY_BY_NATURE and "Sparse" not in op.name
    return steady, family == "elementwise", read, written
