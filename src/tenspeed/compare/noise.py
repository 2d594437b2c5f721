"""How far a figure strays by chance, learnt from calls that should agree. See docs/gate.md."""

import math
from dataclasses import dataclass, replace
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
LEAST_REPEATS = 8  # degrees of freedom, to learn from
_POOL_WEIGHT = 15  # an op's own spread counts for as much as the pool's once it has so many repeats
_SEEN = 2.5  # an op's margin is at least so many of its own deviations between runs
_POWERS = (0, 0.25, 0.5, 0.75, 1)  # of the time, that the spread may grow with
_PLAIN_FIRST = 0.1  # another power than 1 must narrow the usual spread by this share
_TAIL = 0.1  # the share of strays, the largest, that the tail is fitted to
_LIGHT_TAIL = 0.1  # of that chance, where the noise looks normal: rarity is cheap there
_WILD = 10  # times the usual spread; one stray further out says no more about the others


@dataclass(frozen=True)
class Noise:
    """The spread of one call that takes `t` is about `scale * t ** power`."""

    scale: float
    power: float
    repeats: int  # the degrees of freedom that it rests on
    deviation: float = 1  # the standard one of all strays, in spreads
    knee: float = 0  # strays beyond so many spreads are the tail,
    decay: float = 0  # and each further so many make them e times rarer

    def spread_ns(self, time_ns: Floats, squares: Floats, repeats: Floats) -> Floats:
        """The pool's spread, drawn towards an op's own sum of `squares`."""
        pooled = self.scale * np.maximum(time_ns, 1) ** self.power
        weighed = _POOL_WEIGHT**2 * pooled**2 + repeats * squares  # by the square of the repeats
        return np.sqrt(weighed / (_POOL_WEIGHT**2 + repeats**2))

    def reach(self, figures: int) -> float:
        """How many spreads out a stray among so many figures has only `CHANCE`, in one way."""
        chance = CHANCE / figures
        fitted = self.knee + self.decay * math.log(_TAIL / (2 * chance))
        return max(fitted, self.deviation * t_quantile(chance * _LIGHT_TAIL, self.repeats))


def t_quantile(chance: float, freedom: int) -> float:
    """Student's t, by Gaver and Kafadar's approximation: close from 3 degrees of freedom up."""
    z, n = NormalDist().inv_cdf(chance), max(freedom, 2)
    return math.sqrt(n * math.expm1(z * z * (n - 1.5) / (n - 1) ** 2))


def _strays(calls: pl.DataFrame) -> pl.DataFrame:
    """Each call's `stray` from the mean of the `n` that should agree with it.

    With several runs, those are the calls at its `place`, since layers may differ for good. With
    one, the layers stand in for other runs.
    """
    place = pl.when(col("run").n_unique().over("unit") > 1).then("place")
    calls = calls.drop_nulls("value").with_columns(place)
    return calls.with_columns(
        stray=col("value") - col("value").mean().over("unit", "place"),
        n=pl.len().over("unit", "place").cast(pl.Float64),
    )


def summary(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` has `unit`, `run`, `place` and `value`. For each unit: its `mean` over `runs`, the
    variance `between` those, the `squares` of its strays, their `repeats`, and its `calls`."""
    strays = _strays(calls)
    own = strays.group_by("unit").agg(
        squares=(col("stray") ** 2).sum(),
        repeats=(pl.len() - col("place").n_unique()).cast(pl.Float64),
        calls=pl.len(),
    )
    means = (
        strays.group_by("unit", "run")
        .agg(col("value").mean())
        .group_by("unit")
        .agg(mean=col("value").mean(), between=col("value").var(), runs=pl.len())
    )
    return means.join(own, on="unit").sort("unit")


def learn(calls: pl.DataFrame) -> Noise | None:
    """From `calls` as for a `summary`; None if too few of them repeat."""
    units = summary(calls).filter(col("repeats") > 0)
    mean, squares, repeats = (units[name].to_numpy() for name in ("mean", "squares", "repeats"))
    freedom = int(repeats.sum())
    if freedom < LEAST_REPEATS:
        return None
    weights = np.minimum(repeats, _POOL_WEIGHT)
    pool = Noise(*_trend(np.maximum(mean, 1), np.sqrt(squares / repeats), weights), freedom)
    if not pool.scale:
        return pool

    # Each call is judged as a new one would be: by the mean and spread of the others.
    each = _strays(calls).filter(col("n") > 1).join(units, on="unit")
    stray, n, mean, squares, repeats = (
        each[name].to_numpy() for name in ("stray", "n", "mean", "squares", "repeats")
    )
    stray = np.abs(stray) * np.sqrt(n / (n - 1))
    spreads = pool.spread_ns(mean, np.maximum(squares - stray**2, 0), repeats - 1)
    strays = np.sort(np.minimum(stray / spreads, _WILD))
    tail = strays[-max(3, round(_TAIL * len(strays))) :]
    return replace(
        pool,
        deviation=float(np.sqrt(np.mean(strays**2))),
        knee=float(tail[0]),
        decay=float(np.mean(tail[1:] - tail[0])),
    )


def _trend(times: Floats, spreads: Floats, weights: Floats) -> tuple[float, float]:
    """The scale and power that make the spreads likeliest."""
    fits = []
    for power in _POWERS:
        relative = spreads / times**power
        usual = np.median(relative[relative > 0]) if relative.any() else 0
        scale = float(np.average(np.minimum(relative, _WILD * usual), weights=weights))
        loss = np.average(np.log(max(scale, 1e-12) * times**power), weights=weights)
        handicap = _PLAIN_FIRST if power < 1 else 0
        fits.append((float(loss) + handicap, scale, power))
    return min(fits)[1:]


def run_spreads(noise: Noise, units: pl.DataFrame) -> Floats:
    """The spread of one run's mean, for each row of a `summary`.

    Averaging over layers and passes helps only as far as the runs show that it does, since some
    noise, such as where a buffer lies, lasts a whole run.
    """
    call = noise.spread_ns(*(units[c].to_numpy() for c in ("mean", "squares", "repeats")))
    size = col("calls") / col("runs")
    known = col("between").is_not_null() & (col("call") > 0) & (col("repeats") > 0)
    between, within = (
        (variance / col("call") ** 2).filter(known).sum().over(size)
        for variance in (col("between"), col("squares") / col("repeats"))
    )
    doubt = 1 + 3 / (col("runs") - 1).sum().over(size).sqrt()
    gain = (doubt * between / within).fill_nan(1).clip(1 / size, 1).sqrt()
    return units.with_columns(call=call).select(gain * col("call")).to_series().to_numpy()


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
    least = np.maximum(LEAST_MARGIN[metric], ALLOWANCE_NS / np.maximum(mean, 1))
    return units.with_columns(margin=np.maximum(margin, least)), noise
