"""Which differences between two sides chance does not explain. See docs/diff.md."""

import math

import numpy as np
import polars as pl
from polars import col

from tenspeed.compare import noise
from tenspeed.compare.pairs import Work
from tenspeed.formats.targets import KERNEL

_CHANCE = 0.005  # on each side of an interval, which is so one of 99%
_DRIFT = 0.002  # of a whole run from the next; five real runs of a sweep had 0.17%
_BLIND_SPREAD = 0.02  # of one call, with nothing to learn from; the same runs had 1.6%
_TRIFLE = 1e-5  # of the whole: a change that is smaller explains nothing
_UNEVEN = 16  # a variance so many times another of the same op holds a change, and not just noise


def with_chance(rows: pl.DataFrame, old: Work, new: Work) -> pl.DataFrame:
    """The paired `rows` with the `spread_ns` of each `delta`, and whether that is `beyond` it.

    `pair` is equal for the same op in every layer.
    """
    rows = rows.with_columns(pair=pl.struct("old_unit", "unit").rank("dense"))
    spreads, reach = _relative_spreads(rows, old, new)
    rows = rows.join(spreads, on="pair", how="left", maintain_order="left")
    size = (
        col("old_ns").fill_null(0) ** 2 / old.runs + col("ns").fill_null(0) ** 2 / new.runs
    ).sqrt()
    rows = rows.with_columns(spread_ns=col("of_run").fill_null(_BLIND_SPREAD) * size)

    # Were nothing changed, both sides would be as long as the shorter.
    both = pl.min_horizontal("old_ns", "ns") * math.sqrt(1 / old.runs + 1 / new.runs)
    least = pl.max_horizontal(
        noise.LEAST_MARGIN[KERNEL] * col("old_ns"),
        noise.ALLOWANCE_NS,
        _TRIFLE * float(rows["old_ns"].sum()),
    )

    def limit(spread: str) -> pl.Expr:
        blind = noise.BLIND_MARGIN[KERNEL] * col("old_ns")
        learnt = reach * col(spread) * both
        chance = pl.when("from_repeats").then(learnt).otherwise(pl.min_horizontal(learnt, blind))
        return pl.max_horizontal(chance, least)

    in_most_layers = (col("delta").median().abs() > limit("of_run").mean()).over("pair")
    in_this_layer = col("delta").abs() > limit("of_call")
    one_sided = col("slot").is_null() | col("old_slot").is_null()
    return rows.with_columns(beyond=one_sided | in_most_layers | in_this_layer)


def interval(rows: pl.DataFrame, whole: tuple[Work, Work] | None = None) -> tuple[float, float]:
    """Of the rows' summed `delta`. For the `whole` of two sides, with the noise that ops share."""
    # One op may stray the same way in every layer.
    spreads = rows.group_by("pair", maintain_order=True).agg(col("spread_ns").sum())
    variance = float(spreads["spread_ns"].pow(2).sum())
    if whole:
        variance += (_DRIFT * float(rows["old_ns"].sum())) ** 2 * sum(1 / w.runs for w in whole)
    half = noise.t_quantile(_CHANCE, 1000) * math.sqrt(variance)
    half = max(half, _by_totals(*whole)) if whole else half
    delta = float(rows["delta"].sum())
    return delta - half, delta + half


def _relative_spreads(rows: pl.DataFrame, old: Work, new: Work) -> tuple[pl.DataFrame, float]:
    """Each pair's spread `of_call` and `of_run`, and how many of those chance can reach."""
    figures = 2 * len(rows)  # each may stray either way
    calls = _steady(_evidence(rows, old, new))
    if learnt := noise.learn(calls):
        units = noise.summary(calls)
        mean = units["mean"].to_numpy()
        of_call = learnt.spread_ns(mean, units["squares"].to_numpy(), units["repeats"].to_numpy())
        units = units.with_columns(
            of_call=of_call / mean, of_run=noise.run_spreads(learnt, units) / mean
        )
        spreads = (
            units.join(calls.select("unit", "pair").unique(), on="unit")
            .group_by("pair")
            .agg(col("of_call").min(), col("of_run").mean(), from_repeats=True)
        )
        return spreads, learnt.reach(figures)

    # Nothing repeats. But most ops that look the same on both sides are two calls of one.
    same = rows.filter(col("old_name") == col("name"), col("old_cores").eq_missing(col("cores")))
    level = (col("ns") / col("old_ns")).median()
    twice = same.select(unit="slot", value=pl.concat_list(col("old_ns") * level, "ns"))
    learnt = noise.learn(twice.explode("value", empty_as_null=False).with_columns(run=0, place=0))
    times = rows.group_by("pair").agg(pl.coalesce("old_ns", "ns").mean())
    mean, none = times["old_ns"].to_numpy(), np.zeros(len(times))
    share = learnt.spread_ns(mean, none, none) / mean if learnt else none + _BLIND_SPREAD
    share = np.minimum(share, _BLIND_SPREAD)  # many of those ops may really have changed
    spreads = times.select("pair").with_columns(of_call=share, of_run=share, from_repeats=False)
    return spreads, learnt.reach(figures) if learnt else 1 / _BLIND_SPREAD


def _evidence(rows: pl.DataFrame, old: Work, new: Work) -> pl.DataFrame:
    """Three views of each pair's noise: each side's calls, and their differences layer by layer.

    The last is free of what sets one layer apart on both sides.
    """
    views = [
        work.calls.join(rows.select("pair", slot=slot), on="slot").select(
            "pair", "run", "value", place="slot", view=view
        )
        for view, (work, slot) in enumerate(((old, "old_slot"), (new, "slot")))
    ]
    if all(len(work.calls) == len(work.slots) for work in (old, new)):
        stray = (col("delta") - col("delta").mean().over("pair")) / math.sqrt(2)
        level = pl.min_horizontal(col("old_ns").mean().over("pair"), col("ns").mean().over("pair"))
        both = rows.drop_nulls(["old_ns", "ns"])
        views.append(both.select("pair", run=0, value=level + stray, place="slot", view=2))
    return pl.concat(views).drop_nulls().with_columns(unit=col("pair") * 3 + col("view"))


def _steady(calls: pl.DataFrame) -> pl.DataFrame:
    """Without the views in which some layers changed, which would pass for noise."""
    variance = (col("squares") / col("repeats") / col("mean") ** 2).fill_nan(None)
    units = noise.summary(calls).select("unit", variance=variance)
    units = units.join(calls.select("unit", "pair", "view").unique(), on="unit")
    usual = col("variance").median().over("view").min()
    least = pl.max_horizontal(col("variance").min().over("pair"), usual)
    uneven = units.filter(col("variance") > _UNEVEN * least)
    return calls.join(uneven, on="unit", how="anti")


def _by_totals(*sides: Work) -> float:
    """Half the interval that the runs' own totals give."""
    squares, runs = 0.0, []
    for work in sides:
        means = work.calls.drop_nulls().group_by("run", "slot").agg(col("value").mean())
        everywhere = means.filter(pl.len().over("slot") == col("run").n_unique())
        totals = everywhere.group_by("run").agg(col("value").sum())["value"].to_numpy()
        squares += float(totals.var()) * len(totals) if len(totals) else 0
        runs.append(max(1, len(totals)))
    if (freedom := sum(runs) - 2) < 1:
        return 0
    variance = squares / freedom * sum(1 / n for n in runs)
    return noise.t_quantile(_CHANCE, freedom) * math.sqrt(variance)
