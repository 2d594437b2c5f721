"""Which differences in a diff are statistically significant, and confidence intervals for sums.

The noise of each op is estimated as in `noise.py`, from both sides. A difference is significant if
it exceeds the critical value times its standard error, and is large enough to matter.

For example, an op goes from 10 to 11 µs, with an sd of 1% and one run a side. The standard error
of the difference is 0.1 * sqrt(2) = 0.14 µs. With a critical value of 4 the limit is 0.57 µs, so
the op is slower. See docs/diff.md.
"""

import math

import numpy as np
import polars as pl
from polars import col

from tenspeed.compare import noise
from tenspeed.compare.pairs import RunSet
from tenspeed.formats.targets import KERNEL

_TAIL_PROBABILITY = 0.005  # on each side, for a 99% confidence interval
_LARGE_DOF = 1000  # degrees of freedom at which Student's t is as good as normal
_RUN_DRIFT_SD = 0.002  # share of a run's total that all its ops move together; real runs had 0.17%
_DEFAULT_CALL_SD = 0.02  # share of a call's time, when noise is unknown; real runs had 1.6%
_MIN_SHARE_OF_TOTAL = 1e-5  # a smaller change explains nothing
_MAX_VARIANCE_RATIO = 16  # between two estimates for one op; more is a change in it, and not noise
_SOURCES = _BEFORE, _AFTER, _DIFFERENCES = range(3)  # of evidence about an op's noise


def with_significance(rows: pl.DataFrame, old: RunSet, new: RunSet) -> pl.DataFrame:
    """The paired `rows` with each `delta`'s standard `error_ns`, and whether it is `significant`.

    The added column `pair` is equal for the same op in every layer.
    """
    rows = rows.with_columns(pair=pl.struct("old_unit", "unit").rank("dense"))
    sds, critical_value = _relative_sds(rows, old, new)
    rows = rows.join(sds, on="pair", how="left", maintain_order="left")
    scale_ns = (
        col("old_ns").fill_null(0) ** 2 / old.runs + col("ns").fill_null(0) ** 2 / new.runs
    ).sqrt()
    rows = rows.with_columns(error_ns=col("run_sd").fill_null(_DEFAULT_CALL_SD) * scale_ns)

    # Under the null hypothesis both sides take the same time. The shorter stands for it, so that a
    # slowdown does not raise its own limit.
    null_scale_ns = pl.min_horizontal("old_ns", "ns") * math.sqrt(1 / old.runs + 1 / new.runs)
    smallest_that_matters = pl.max_horizontal(
        noise.MIN_MARGIN[KERNEL] * col("old_ns"),
        noise.MIN_MARGIN_NS,
        _MIN_SHARE_OF_TOTAL * float(rows["old_ns"].sum()),
    )

    def limit_ns(sd: str) -> pl.Expr:
        estimated = critical_value * col(sd) * null_scale_ns
        capped = pl.min_horizontal(estimated, noise.DEFAULT_MARGIN[KERNEL] * col("old_ns"))
        by_noise = pl.when("from_repeats").then(estimated).otherwise(capped)
        return pl.max_horizontal(by_noise, smallest_that_matters)

    in_most_layers = (col("delta").median().abs() > limit_ns("run_sd").mean()).over("pair")
    in_this_layer = col("delta").abs() > limit_ns("call_sd")
    added_or_removed = col("slot").is_null() | col("old_slot").is_null()
    return rows.with_columns(significant=added_or_removed | in_most_layers | in_this_layer)


def interval(rows: pl.DataFrame, whole: tuple[RunSet, RunSet] | None = None) -> tuple[float, float]:
    """The confidence interval of the rows' summed `delta`.

    An op may err the same way in every layer, so its errors add up. Different ops are independent,
    so theirs add as squares: errors of 1 + 2 in one op and of 4 in another make 5. If the rows are
    the `whole` of two sides, the drift that all ops of a run share is added.
    """
    by_op = rows.group_by("pair", maintain_order=True).agg(col("error_ns").sum())
    variance = float(by_op["error_ns"].pow(2).sum())
    if whole:
        drift_ns = _RUN_DRIFT_SD * float(rows["old_ns"].sum())
        variance += drift_ns**2 * sum(1 / side.runs for side in whole)
    half_width = noise.t_quantile(_TAIL_PROBABILITY, _LARGE_DOF) * math.sqrt(variance)
    if whole:
        half_width = max(half_width, _half_width_from_totals(*whole))
    delta = float(rows["delta"].sum())
    return delta - half_width, delta + half_width


def _relative_sds(rows: pl.DataFrame, old: RunSet, new: RunSet) -> tuple[pl.DataFrame, float]:
    """Each pair's `call_sd` and `run_sd` as shares of its time, and the critical value."""
    tests = 2 * len(rows)  # two-sided: each op may be slower or faster
    calls = _without_changed_layers(_evidence(rows, old, new))
    fitted = noise.learn(calls)
    if not fitted:
        return _relative_sds_without_repeats(rows, tests)
    units = noise.summary(calls)
    mean = units["mean"].to_numpy()
    units = units.with_columns(
        call_sd=fitted.sd_ns(mean, units["squares"].to_numpy(), units["dof"].to_numpy()) / mean,
        run_sd=noise.standard_errors_ns(fitted, units) / mean,
    )
    sds = (
        units.join(calls.select("unit", "pair").unique(), on="unit")
        .group_by("pair")
        .agg(col("call_sd").min(), col("run_sd").mean(), from_repeats=True)
    )
    return sds, fitted.critical_value(tests)


def _relative_sds_without_repeats(rows: pl.DataFrame, tests: int) -> tuple[pl.DataFrame, float]:
    """Most ops with the same name and cores on both sides are unchanged, so each is taken for two
    calls of one op, once the median ratio between the sides is divided out."""
    same = rows.filter(col("old_name") == col("name"), col("old_cores").eq_missing(col("cores")))
    ratio = (col("ns") / col("old_ns")).median()
    twice = same.select(unit="slot", value=pl.concat_list(col("old_ns") * ratio, "ns"))
    fitted = noise.learn(twice.explode("value", empty_as_null=False).with_columns(run=0, place=0))
    times = rows.group_by("pair").agg(pl.coalesce("old_ns", "ns").mean())
    mean, zeros = times["old_ns"].to_numpy(), np.zeros(len(times))
    sd = np.full(len(times), _DEFAULT_CALL_SD)
    critical_value = 1 / _DEFAULT_CALL_SD  # a limit of over 100%, so the default margin decides
    if fitted:
        # No more than the default, since many of those ops may really have changed.
        sd = np.minimum(sd, fitted.sd_ns(mean, zeros, zeros) / mean)
        critical_value = fitted.critical_value(tests)
    sds = times.select("pair").with_columns(call_sd=sd, run_sd=sd, from_repeats=False)
    return sds, critical_value


def _evidence(rows: pl.DataFrame, old: RunSet, new: RunSet) -> pl.DataFrame:
    """Calls to learn noise from, with a unit for each pair and `source`.

    The sources are each side's calls and, if each side has a single pass, the paired differences.
    Layers of 10, 20, 30 µs before and 11, 21, 31 µs after look noisy on either side alone, but
    their differences of 1, 1, 1 show that they are not.
    """
    sources = [
        side.calls.join(rows.select("pair", slot=slot), on="slot").select(
            "pair", "run", "value", place="slot", source=source
        )
        for source, side, slot in ((_BEFORE, old, "old_slot"), (_AFTER, new, "slot"))
    ]
    if all(len(side.calls) == len(side.slots) for side in (old, new)):
        # A difference has twice the variance of a call.
        residual = (col("delta") - col("delta").mean().over("pair")) / math.sqrt(2)
        level = pl.min_horizontal(col("old_ns").mean().over("pair"), col("ns").mean().over("pair"))
        both = rows.drop_nulls(["old_ns", "ns"])
        sources.append(
            both.select("pair", run=0, value=level + residual, place="slot", source=_DIFFERENCES)
        )
    unit = col("pair") * len(_SOURCES) + col("source")
    return pl.concat(sources).drop_nulls().with_columns(unit=unit)


def _without_changed_layers(calls: pl.DataFrame) -> pl.DataFrame:
    """Drops a unit that varies far more than both its op's quietest source and the typical op.

    Layers of 10, 10, 10 µs before and 10, 20, 10 µs after are a change in one layer. Learnt as
    noise, it would hide itself.
    """
    relative_variance = (col("squares") / col("dof") / col("mean") ** 2).fill_nan(None)
    units = noise.summary(calls).select("unit", variance=relative_variance)
    units = units.join(calls.select("unit", "pair", "source").unique(), on="unit")
    typical = col("variance").median().over("source").min()
    expected = pl.max_horizontal(col("variance").min().over("pair"), typical)
    changed = units.filter(col("variance") > _MAX_VARIANCE_RATIO * expected)
    return calls.join(changed, on="unit", how="anti")


def _half_width_from_totals(*sides: RunSet) -> float:
    """Of a two-sample t interval, with pooled variance, on the runs' total times."""
    squares, runs = 0.0, []
    for side in sides:
        means = side.calls.drop_nulls().group_by("run", "slot").agg(col("value").mean())
        in_every_run = means.filter(pl.len().over("slot") == col("run").n_unique())
        totals = in_every_run.group_by("run").agg(col("value").sum())["value"].to_numpy()
        squares += float(totals.var()) * len(totals) if len(totals) else 0
        runs.append(max(1, len(totals)))
    dof = sum(runs) - len(sides)
    if dof < 1:
        return 0
    variance = squares / dof * sum(1 / n for n in runs)
    return noise.t_quantile(_TAIL_PROBABILITY, dof) * math.sqrt(variance)
