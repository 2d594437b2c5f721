"""Ops whose shapes may be those of an earlier call.

The profiler describes an op once for each program hash, and some ops leave their shapes out of it.
Their later calls then show the first call's shapes, whatever they were given. There are two signs:

- Uneven times. Calls with one description should take about the same time, so calls of 10, 10 and
  80 µs were probably given different shapes.
- A misfit. An element-wise op is listed with 1,024 elements, but the op before it wrote 8,192 and
  the op after it reads 8,192.
"""

import polars as pl
from polars import col

from tenspeed.ops.description import Description
from tenspeed.ops.family import Family

# Times are uneven if the slowest call takes this many times the fastest, and this much longer. A
# short op's first call can be that much slower than its later ones.
_UNEVEN_RATIO, _NOISE_NS = 2, 3000
# A call is an outlier at this ratio to the median, either way. If no more than this share of an
# op's calls are outliers, only those are doubted.
_OUTLIER_RATIO, _MAX_OUTLIER_SHARE = 1.4, 0.1
_VARY_BY_NATURE = (Family.COLLECTIVE, Family.ATTENTION)  # with the other chips, or with the context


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

    given, passed_on = col("written").shift(), col("read").shift(-1)
    neighbours_agree = given == passed_on
    listed_otherwise = (given != col("read")) & (given != col("written"))
    misfit = col("elementwise") & neighbours_agree & listed_otherwise
    device = device.with_columns(misfit=misfit.fill_null(False))

    time = col("kernel_ns")
    least, most = time.min(), time.max()
    per_op = device.group_by("signature").agg(
        uneven=col("steady").first() & (most > _UNEVEN_RATIO * least) & (most > least + _NOISE_NS),
        median=time.median(),
        few_outliers=_is_outlier(time.median()).mean() <= _MAX_OUTLIER_SHARE,
        # The first call's shapes are true. If even it looks a misfit, that sign misleads here.
        first_fits=~col("misfit").first(),
    )
    # Element-wise ops are known for this fault, so none of their uneven calls is spared.
    spared = col("few_outliers") & ~_is_outlier(col("median")) & ~col("elementwise")
    doubtful = device.join(per_op, on="signature").filter(
        (col("uneven") & ~spared) | (col("misfit") & col("first_fits"))
    )
    return ops.with_columns(shapes_doubtful=col("position").is_in(doubtful["position"].implode()))


def _is_outlier(median: pl.Expr) -> pl.Expr:
    return ~col("kernel_ns").is_between(median / _OUTLIER_RATIO, median * _OUTLIER_RATIO)


def _facts(op: Description) -> tuple[bool, bool, float | None, float | None]:
    """Whether shapes decide its time, whether it is element-wise, and the elements in and out."""
    family = op.family
    read = float(op.inputs[0].elements) if op.inputs else None
    written = float(op.outputs[0].elements) if op.outputs else None
    varies = family in _VARY_BY_NATURE or op.is_sparse or op.holds_capacities
    steady = bool(read) and not varies
    return steady, family is Family.ELEMENTWISE, read, written
