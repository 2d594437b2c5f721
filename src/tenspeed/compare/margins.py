"""The gate's margins: how far over its target a figure may go, from the noise of the baseline runs.

A margin is a one-sided prediction interval for a new run. For example, an op takes 10 µs with an
sd of 0.1 µs, the critical value is 4, and there are four baseline runs. Its margin is
4 * 0.1 * sqrt(1 + 1/4) = 0.45 µs, or 4.5%. Two things then move it:

- If the runs are noisy and show spikes, it widens, since the next spike may hit any op.
- If the op is a large part of the pass and its own runs are quiet, it narrows.

The constants were fitted to five real runs of a unary sweep and to a made-up decoder: see
docs/reference/accuracy.md.
"""

import math

import numpy as np
import polars as pl
from polars import col

from tenspeed.compare.noise import (
    DEFAULT_MARGIN,
    MIN_MARGIN,
    MIN_MARGIN_NS,
    Floats,
    Noise,
    learn,
    standard_errors_ns,
    summary,
    t_quantile,
)
from tenspeed.formats.targets import FIRST, KERNEL, MID

_MIN_MARGIN_SDS = 2.5  # of an op's own sd between runs, so that pooling hides no noisy op
_TWIN_MARGIN_SDS = 4  # of the same op's calls in other layers: a normal 1 in 30,000
_MIN_TWIN_DOF = 15  # degrees of freedom; with fewer, that sd is often large by chance
_NORMAL_TAIL_SCALE = 0.5  # in rms residuals: normal noise has 0.4, and the real runs had 0.9
_SPIKE_WEIGHT = 20  # sds added to the critical value for each sd that the tail is longer than that
# A fraction of the target. Spikes widen no margin beyond it: the largest real one was 10.4%, and a
# slowdown of 15% should still fail.
_MAX_SPIKE_MARGIN = 0.117
# A fraction of the target. A narrower margin stays: a quiet run's tail is often long by chance.
_MIN_SPIKY_MARGIN = 0.05
_LARGE_SHARE = 0.05  # of a pass's kernel time; an op of this much is judged by its own runs too
_LARGE_FALSE_ALARM_RATE = 0.01  # for all large ops together, shared out by their time


def margins(metric: str, calls: pl.DataFrame, figures: int) -> tuple[pl.DataFrame, Noise | None]:
    """The `summary` of `calls` with each unit's `margin`, in a gate that judges `figures`."""
    units, noise = summary(calls), learn(calls)
    margin = np.full(len(units), DEFAULT_MARGIN[metric])
    if noise:
        margin = _pooled(noise, units, standard_errors_ns(noise, units), figures)
    if metric == KERNEL:
        margin = np.minimum(margin, _of_large_ops(units))
    return _with_margin(units, metric, margin), noise


def layer_margins(noise: Noise | None, calls: pl.DataFrame, figures: int) -> pl.DataFrame:
    """As `margins`, for a unit's kernel time in a single layer, which no mean makes steadier."""
    units = summary(calls)
    margin = np.full(len(units), DEFAULT_MARGIN[KERNEL])
    if noise:
        mean, squares, dof = (units[name].to_numpy() for name in ("mean", "squares", "dof"))
        # A unit has calls in every layer, so its own sd is sure enough to count in full.
        sd_ns = np.maximum(noise.sd_ns(mean, squares, dof), np.sqrt(squares / np.maximum(dof, 1)))
        margin = _pooled(noise, units, sd_ns, figures)
    return _with_margin(units, KERNEL, margin)


def with_first_layer_widened(table: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
    """An op of the first layer has too few calls to show that it is noisy, but its twin in the
    other layers has many. `table` is from `margins`, and `units` has each one's group and key."""
    table = table.join(units.select("unit", "group", "key"), on="unit", maintain_order="left")
    sd = (col("squares") / col("dof") * (1 + 1 / col("runs"))).sqrt() / col("mean")
    twins = sd.filter(col("group") == MID, col("dof") >= _MIN_TWIN_DOF).first().over("key")
    least = pl.when(col("group") == FIRST).then(_TWIN_MARGIN_SDS * twins)
    return table.with_columns(margin=pl.max_horizontal("margin", least)).drop("group", "key")


def rounded_up(margin: float) -> float:
    """To 0.1%: 0.0251 gives 0.026, but 0.025 with a rounding error stays 0.025."""
    return math.ceil(round(margin * 1000, 6)) / 1000


def _pooled(noise: Noise, units: pl.DataFrame, sd_ns: Floats, figures: int) -> Floats:
    """From the noise of all units together. `sd_ns` is that of each unit's figure in one run."""
    runs = units["runs"].to_numpy()
    # The target is itself a mean of noisy runs, which adds 1 / runs of their variance.
    per_ns = np.sqrt(1 + 1 / runs) / np.maximum(units["mean"].to_numpy(), 1)
    own_sd_ns = units["between"].fill_null(0).sqrt().to_numpy()
    critical = noise.critical_value(figures)
    usual = np.maximum(critical * sd_ns, _MIN_MARGIN_SDS * own_sd_ns) * per_ns
    # A few runs seldom hold the worst spike, so a long tail is taken to be longer still.
    # In a lone run, the tail is only of layers that differ.
    for_spikes = _SPIKE_WEIGHT * (noise.tail_scale - _NORMAL_TAIL_SCALE * noise.rms) * (runs > 1)
    spiky = np.minimum((critical + for_spikes) * sd_ns * per_ns, _MAX_SPIKE_MARGIN)
    return np.asarray(np.where(usual < _MIN_SPIKY_MARGIN, usual, np.maximum(usual, spiky)))


def _of_large_ops(units: pl.DataFrame) -> Floats:
    """Student's prediction interval from an op's own runs; infinite for a small op, or one run.

    An op that is 70% of the pass gets 70% of the false alarms allowed, so 0.7%. With five runs
    that is 4.2 sds, and if its sd is 0.1%, the noise of the other ops no longer matters.
    """
    time_ns = (units["mean"] * units["calls"] / units["runs"]).to_numpy()
    margin = np.full(len(units), np.inf)
    for at in np.flatnonzero(time_ns >= _LARGE_SHARE * time_ns.sum()).tolist():
        op = units.row(at, named=True)
        if (runs := op["runs"]) > 1:
            # A few runs may agree by luck, but a mean is no steadier than its calls allow.
            variance = max(op["between"], op["squares"] / max(op["dof"], 1) * runs / op["calls"])
            rate = _LARGE_FALSE_ALARM_RATE * time_ns[at] / time_ns.sum()
            margin[at] = (
                _student(rate, runs - 1) * math.sqrt(variance * (1 + 1 / runs)) / op["mean"]
            )
    return margin


def _student(tail_probability: float, dof: int) -> float:
    """`t_quantile`, and the exact forms for the 1 and 2 degrees of freedom where that is poor."""
    if dof == 1:
        return 1 / math.tan(math.pi * tail_probability)
    if dof == 2:
        return (1 - 2 * tail_probability) / math.sqrt(2 * tail_probability * (1 - tail_probability))
    return t_quantile(tail_probability, dof)


def _with_margin(units: pl.DataFrame, metric: str, margin: Floats) -> pl.DataFrame:
    least = np.maximum(MIN_MARGIN[metric], MIN_MARGIN_NS / np.maximum(units["mean"].to_numpy(), 1))
    return units.with_columns(margin=np.maximum(margin, least))
