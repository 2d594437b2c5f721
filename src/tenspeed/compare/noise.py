"""Estimating timing noise from repeated calls.

A *unit* is a set of calls that should take the same time: one op, in every pass and run.

1. Fit one standard deviation (`sd`) to all units, as `scale * time ** power`.
2. Shrink each unit's own sd towards that pooled one, since a few calls estimate it badly.
3. Choose a critical value, in sds, that noise is unlikely to exceed in any of the figures judged.

The constants were fitted to five real runs of a unary sweep and to a made-up decoder: see
docs/reference/accuracy.md.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from tenspeed.formats.targets import GAP, KERNEL, SKEW

Floats = NDArray[np.float64]

# The family-wise error rate aimed at: the chance that unchanged code exceeds any margin at all.
FALSE_ALARM_RATE = 0.03
MIN_MARGIN_NS = 100  # real ops of 2 to 4 µs vary by up to this, whatever their usual sd
# Fractions of the target. A few runs in one sitting do not show a machine's drift between days.
MIN_MARGIN = {KERNEL: 0.025, GAP: 0.1, SKEW: 0.1}
# Fractions of the target, for when noise is unknown. The noisiest real op varied by 10%.
DEFAULT_MARGIN = {KERNEL: 0.15, GAP: 0.5, SKEW: 0.5}
MIN_DEGREES_OF_FREEDOM = 8  # over all units; with fewer, noise is unknown

_EQUAL_WEIGHT_DOF = 15  # with this many degrees of freedom, a unit's own sd weighs as the pool's
_POWERS = (0, 0.25, 0.5, 0.75, 1)  # from a constant sd to one that is a fixed share of the time
_POWER_PENALTY = 0.1  # in log sd: a power under 1 must fit about 10% better to be chosen
_TAIL_SHARE = 0.1  # of the residuals, the largest, that the exponential tail is fitted to
_MIN_TAIL_POINTS = 3  # a threshold, and two excesses to average
_NORMAL_RATE_FACTOR = 0.1  # a normal tail is thin, so ten times fewer alarms cost little margin
_MAX_OUTLIER_SDS = 10  # larger values are clipped, so that one spike cannot widen every margin
_VARIANCE_SAFETY = 3  # over sqrt(dof): about two standard errors of an estimated variance
_TINY = 1e-12  # stands for a scale of 0, which has no logarithm


@dataclass(frozen=True)
class Noise:
    """The sd of a call that takes `t` ns is about `scale * t ** power`."""

    scale: float
    power: float
    dof: int  # the degrees of freedom that it rests on
    # The rest describe the standardised residuals: each call's error, in sds.
    rms: float = 1
    tail_start: float = 0  # the largest `_TAIL_SHARE` of them lie above this,
    tail_scale: float = 0  # by so much on average

    def sd_ns(self, time_ns: Floats, squares: Floats, dof: Floats) -> Floats:
        """A weighted mean of the pooled variance and a unit's own, which is `squares / dof`.

        The weights are the squares of `_EQUAL_WEIGHT_DOF` and of `dof`: with 5 degrees of freedom
        the unit's own variance counts for 10%, and with 45 for 90%.
        """
        pooled_sd = self.scale * np.maximum(time_ns, 1) ** self.power
        weighted = _EQUAL_WEIGHT_DOF**2 * pooled_sd**2 + dof * squares
        return np.sqrt(weighted / (_EQUAL_WEIGHT_DOF**2 + dof**2))

    def critical_value(self, figures: int) -> float:
        """A one-sided quantile in sds, Bonferroni-corrected for the number of figures judged.

        It is the larger of two: the exponential tail's, and Student's t.
        """
        rate = FALSE_ALARM_RATE / figures
        # The tail was fitted to absolute residuals, and only half of those are slowdowns.
        exponential = self.tail_start + self.tail_scale * math.log(_TAIL_SHARE / (2 * rate))
        student = self.rms * t_quantile(rate * _NORMAL_RATE_FACTOR, self.dof)
        return max(exponential, student)


def t_quantile(tail_probability: float, dof: int) -> float:
    """Student's t, by Gaver and Kafadar's approximation: close from 3 degrees of freedom up."""
    z, n = NormalDist().inv_cdf(tail_probability), max(dof, 2)
    return math.sqrt(n * math.expm1(z * z * (n - 1.5) / (n - 1) ** 2))


def with_residuals(calls: pl.DataFrame) -> pl.DataFrame:
    """Each call's `residual` from the mean of the `n` calls that should agree with it.

    With several runs, those are the calls at the same `place` (layer), since one layer may always
    be slower than another. With one run, the layers stand in for other runs.
    """
    if "residual" in calls.columns:
        return calls
    place = pl.when(col("run").n_unique().over("unit") > 1).then("place")
    calls = calls.drop_nulls("value").with_columns(place)
    return calls.with_columns(
        residual=col("value") - col("value").mean().over("unit", "place"),
        n=pl.len().over("unit", "place").cast(pl.Float64),
    )


def summary(calls: pl.DataFrame) -> pl.DataFrame:
    """A row for each unit of `calls`, which has the columns `unit`, `run`, `place` and `value`.

    `mean` and `between` are the mean and variance of the runs' means. `squares` is the residual
    sum of squares, with `dof` degrees of freedom. `runs` and `calls` are counts.
    """
    residuals = with_residuals(calls)
    within = residuals.group_by("unit").agg(
        squares=(col("residual") ** 2).sum(),
        dof=(pl.len() - col("place").n_unique()).cast(pl.Float64),
        calls=pl.len(),
    )
    means = (
        residuals.group_by("unit", "run")
        .agg(col("value").mean())
        .group_by("unit")
        .agg(mean=col("value").mean(), between=col("value").var(), runs=pl.len())
    )
    return means.join(within, on="unit").sort("unit")


def learn(calls: pl.DataFrame) -> Noise | None:
    """From `calls` as for a `summary`; None if too few of them repeat."""
    calls = with_residuals(calls)
    units = summary(calls).filter(col("dof") > 0)
    mean, squares, dof = (units[name].to_numpy() for name in ("mean", "squares", "dof"))
    total_dof = int(dof.sum())
    if total_dof < MIN_DEGREES_OF_FREEDOM:
        return None
    weights = np.minimum(dof, _EQUAL_WEIGHT_DOF)
    scale, power = _fit_power_law(np.maximum(mean, 1), np.sqrt(squares / dof), weights)
    pooled = Noise(scale, power, total_dof)
    return _with_tail(pooled, calls, units) if scale else pooled


def _fit_power_law(times: Floats, sds: Floats, weights: Floats) -> tuple[float, float]:
    """The scale and power of `sd = scale * time ** power`, by maximum likelihood over `_POWERS`.

    Ops of 10 and 1,000 µs with sds of 0.1 and 10 µs give a power of 1; with 0.1 and 0.1, of 0.
    """
    fits = []
    for power in _POWERS:
        relative = sds / times**power
        typical = np.median(relative[relative > 0]) if relative.any() else 0
        scale = float(np.average(np.minimum(relative, _MAX_OUTLIER_SDS * typical), weights=weights))
        # With the scale fitted, the negative log likelihood is the mean log sd, plus a constant.
        loss = np.average(np.log(max(scale, _TINY) * times**power), weights=weights)
        penalty = _POWER_PENALTY if power < 1 else 0
        fits.append((float(loss) + penalty, scale, power))
    _, scale, power = min(fits)
    return scale, power


def _with_tail(pooled: Noise, calls: pl.DataFrame, units: pl.DataFrame) -> Noise:
    """Fits an exponential to the largest residuals (peaks over a threshold): real noise spikes.

    The residuals are studentised by leaving one out, so each call is judged as a new one would be:
    by the mean and sd of the others.
    """
    each = with_residuals(calls).filter(col("n") > 1).join(units, on="unit")
    residual, n, mean, squares, dof = (
        each[name].to_numpy() for name in ("residual", "n", "mean", "squares", "dof")
    )
    error_ns = np.abs(residual) * np.sqrt(n / (n - 1))
    sd_of_others = pooled.sd_ns(mean, np.maximum(squares - error_ns**2, 0), dof - 1)
    errors = np.sort(np.minimum(error_ns / sd_of_others, _MAX_OUTLIER_SDS))
    tail = errors[-max(_MIN_TAIL_POINTS, round(_TAIL_SHARE * len(errors))) :]
    return replace(
        pooled,
        rms=float(np.sqrt(np.mean(errors**2))),
        tail_start=float(tail[0]),
        tail_scale=float(np.mean(tail[1:] - tail[0])),
    )


def standard_errors_ns(noise: Noise, units: pl.DataFrame) -> Floats:
    """The sd of one run's mean, for each row of a `summary`.

    The mean of 16 independent calls has a quarter of one call's sd. But some noise, such as where
    a buffer lies, lasts a whole run and does not average out. So the factor, from 1/4 to 1 here,
    is measured: by the variance between runs over that of single calls, pooled over the units with
    as many calls in a run. With one run it is 1.
    """
    call_sd = noise.sd_ns(*(units[name].to_numpy() for name in ("mean", "squares", "dof")))
    calls_per_run = col("calls") / col("runs")
    known = col("between").is_not_null() & (col("call_sd") > 0) & (col("dof") > 0)

    def pooled(variance: pl.Expr) -> pl.Expr:
        return (variance / col("call_sd") ** 2).filter(known).sum().over(calls_per_run)

    safety = 1 + _VARIANCE_SAFETY / (col("runs") - 1).sum().over(calls_per_run).sqrt()
    ratio = safety * pooled(col("between")) / pooled(col("squares") / col("dof"))
    error = ratio.fill_nan(1).clip(1 / calls_per_run, 1).sqrt() * col("call_sd")
    return units.with_columns(call_sd=call_sd).select(error).to_series().to_numpy()
