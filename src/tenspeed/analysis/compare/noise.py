"""How far a figure strays by chance, learnt from calls that should agree. See docs/gate.md."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from tenspeed.formats.targets import GAP, KERNEL, SKEW

Floats = NDArray[np.float64]

CHANCE = 0.03  # that any figure at all strays past its margin
ALLOWANCE_NS = 100  # real ops of 2 to 4 µs stray by up to this, whatever their usual spread
# A few runs in one sitting do not show how a machine drifts from day to day.
LEAST_MARGIN = {KERNEL: 0.025, GAP: 0.1, SKEW: 0.1}
# With no repeats to learn from. The real op that strayed furthest in five runs did so by 10%.
BLIND_MARGIN = {KERNEL: 0.15, GAP: 0.5, SKEW: 0.5}
_LEAST_REPEATS = 8  # degrees of freedom, to learn from
_POOL_WEIGHT = 15  # an op's own spread counts for as much as the pool's once it has so many repeats
_SEEN = 2.5  # an op's margin is at least so many of its own deviations between runs
_POWERS = (0, 0.25, 0.5, 0.75, 1)  # of the time, that the spread may grow with
_PLAIN_FIRST = 0.1  # another power than 1 must narrow the usual spread by this share
_TAIL = 0.1  # the share of strays, the largest, that the tail is fitted to
_WILD = 10  # times the usual spread; one stray further out says no more about the others


@dataclass(frozen=True)
class Noise:
    """The spread of one call that takes `t` is about `scale * t ** power`."""

    scale: float
    power: float
    repeats: int  # the degrees of freedom that it rests on
    knee: float  # in spreads: strays beyond this are the tail,
    decay: float  # and each further so many make them e times rarer

    def spread_ns(self, time_ns: Floats, squares: Floats, repeats: Floats) -> Floats:
        """The pool's spread, drawn towards an op's own sum of `squares`."""
        pooled = self.scale * np.maximum(time_ns, 1) ** self.power
        weighed = _POOL_WEIGHT**2 * pooled**2 + repeats * squares  # by the square of the repeats
        return np.sqrt(weighed / (_POOL_WEIGHT**2 + repeats**2))

    def reach(self, figures: int) -> float:
        """How many spreads out a stray among so many figures has only `CHANCE`, in one way."""
        chance = CHANCE / figures
        fitted = self.knee + self.decay * math.log(_TAIL / (2 * chance))
        return max(fitted, t_quantile(chance, self.repeats))


def t_quantile(chance: float, freedom: int) -> float:
    """Student's t, by Gaver and Kafadar's approximation: close from 3 degrees of freedom up."""
    z, n = NormalDist().inv_cdf(chance), max(freedom, 2)
    return math.sqrt(n * math.expm1(z * z * (n - 1.5) / (n - 1) ** 2))


def summary(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` has `unit`, `run` and `value`. For each unit: its `mean` over `runs`, the `squares`
    of its calls about their mean with their `repeats`, and the variance `between` runs."""
    per_run = calls.drop_nulls("value").group_by("unit", "run").agg(col("value").mean())
    own = calls.group_by("unit").agg(
        squares=((col("value") - col("value").mean()) ** 2).sum(), repeats=col("value").count() - 1
    )
    means = per_run.group_by("unit").agg(
        mean=col("value").mean(), between=col("value").var(), runs=pl.len()
    )
    return means.join(own, on="unit").sort("unit")


def learn(calls: pl.DataFrame) -> Noise | None:
    """From the `value` of calls that share a `unit`; None if too few do."""
    units = calls.drop_nulls("value").with_columns(
        mean=col("value").mean().over("unit"), n=pl.len().over("unit")
    )
    units = units.filter(col("n") > 1).with_columns(stray=col("value") - col("mean"))
    units = units.with_columns(
        squares=(col("stray") ** 2).sum().over("unit"), first=col("unit").is_first_distinct()
    )
    mean, n, stray, squares = (
        units[name].cast(pl.Float64).to_numpy() for name in ("mean", "n", "stray", "squares")
    )
    first = units["first"].to_numpy()
    repeats = int((n[first] - 1).sum())
    if repeats < _LEAST_REPEATS:
        return None
    own = np.sqrt(squares / (n - 1))[first]
    scale, power = _trend(np.maximum(mean[first], 1), own, np.minimum(n[first] - 1, _POOL_WEIGHT))
    if not scale:
        return Noise(0, 0, repeats, 0, 0)

    # Each call is judged as a new one would be: by the mean and spread of the others.
    stray = np.abs(stray) * np.sqrt(n / (n - 1))
    others = np.maximum(squares - stray**2, 0)
    spreads = Noise(scale, power, repeats, 0, 0).spread_ns(mean, others, n - 2)
    strays = np.sort(np.minimum(stray / spreads, _WILD))
    tail = strays[-max(3, round(_TAIL * len(strays))) :]
    return Noise(scale, power, repeats, float(tail[0]), float(np.mean(tail[1:] - tail[0])))


def _trend(times: Floats, spreads: Floats, weights: Floats) -> tuple[float, float]:
    """The scale and power that make the spreads likeliest."""
    fits = []
    for power in _POWERS:
        relative = spreads / times**power
        usual = np.median(relative[relative > 0]) if relative.any() else 0
        scale = float(np.average(np.minimum(relative, _WILD * usual), weights=weights))
        loss = np.average(np.log(max(scale, 1e-12) * times**power), weights=weights)
        fits.append((float(loss) + _PLAIN_FIRST * (power < 1), scale, power))
    return min(fits)[1:]


def run_spreads(noise: Noise, units: pl.DataFrame) -> Floats:
    """The spread of one run's mean, for each row of a `summary`.

    Averaging over layers and passes helps only as far as the runs show that it does, since some
    noise, such as where a buffer lies, lasts a whole run.
    """
    call = noise.spread_ns(*(units[c].to_numpy() for c in ("mean", "squares", "repeats")))
    size = (col("repeats") + 1) / col("runs")
    known = col("between").is_not_null() & (col("call") > 0)
    between, within = (
        (variance / col("call") ** 2).filter(known).sum().over(size)
        for variance in (col("between"), col("squares") / col("repeats"))
    )
    doubt = 1 + 3 / (col("runs") - 1).sum().over(size).sqrt()
    gain = (doubt * between / within).fill_nan(1).clip(1 / size, 1).sqrt()
    return units.with_columns(call=call).select(gain * col("call")).to_series().to_numpy()


def least_margins(metric: str, times_ns: Floats) -> Floats:
    return np.maximum(LEAST_MARGIN[metric], ALLOWANCE_NS / np.maximum(times_ns, 1))


def margins(metric: str, calls: pl.DataFrame, figures: int) -> tuple[pl.DataFrame, Noise | None]:
    """The `summary` of `calls` with each unit's `margin`, in a gate that judges `figures`."""
    units, noise = summary(calls), learn(calls)
    mean, runs = units["mean"].to_numpy(), units["runs"].to_numpy()
    margin = np.full(len(units), BLIND_MARGIN[metric])
    if noise:
        pooled = noise.reach(figures) * run_spreads(noise, units)
        seen = _SEEN * units["between"].fill_null(0).sqrt().to_numpy()
        # The target strays too, the less the more runs it is the mean of.
        margin = np.maximum(pooled, seen) * np.sqrt(1 + 1 / runs) / np.maximum(mean, 1)
    return units.with_columns(margin=np.maximum(margin, least_margins(metric, mean))), noise
