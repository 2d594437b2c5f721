"""A diff layer by layer: which layers moved as a whole, and noise that leaves such moves out.

If one layer of 32 is 20% slower, every op seems to have an sd of 3.5%, and that would hide the
layer. So its shared slowdown is divided out before noise is learnt, and its total is then tested.
"""

import polars as pl
from polars import col

from tenspeed.compare import noise
from tenspeed.compare.pairs import RunSet
from tenspeed.compare.slow_layers import LayerTime, slower_layers
from tenspeed.formats.targets import KERNEL

_OUTLIER_SDS = 5  # of the spread between layers; a layer further from the others is not noise
_QUARTILE_SDS = 0.319  # a quarter of normal values lie within this many sds of their mean
_MIN_SHARE_OF_LAYERS_MOVE = 1 / 2  # an op that moved by less is not part of its layer's change
_IS_LAYER = col("title").str.starts_with("layer")


def cells(rows: pl.DataFrame, old: RunSet, new: RunSet) -> pl.DataFrame:
    """Each paired `row` in each layer: its `pair`, `title`, and each side's `ns` and `runs`.

    A row is in one layer, unless one repeat is compared. Then, where a side lacks a layer, the
    median of its other layers stands in.
    """
    rows = rows.filter(col("old_ns").is_not_null(), col("ns").is_not_null())
    if not old.one_repeat:
        return rows.select("row", "pair", "title", "old_ns", "ns", old_runs=old.runs, runs=new.runs)
    before, after = (
        side.calls.drop_nulls("value")
        .join(rows.select("row", "pair", slot=f"{own}slot"), on="slot")
        .group_by("row", "pair", "title")
        .agg(col("value").mean().alias(f"{own}ns"), col("run").n_unique().alias(f"{own}runs"))
        for side, own in ((old, "old_"), (new, ""))
    )
    both = before.join(after, on=["row", "pair", "title"], how="full", coalesce=True)
    times = col("old_ns", "ns")
    both = both.with_columns(
        times.fill_null(times.median().over("row")), col("old_runs", "runs").fill_null(1)
    )
    return both.drop_nulls().sort("row", _number())


def moved_with_layer(cells: pl.DataFrame, critical_ns: pl.Expr) -> pl.Series:
    """For each cell: 1 if its layer as a whole is slower and it takes part in that, -1 if faster,
    0 if some other layer moved, and null if none did. `critical_ns` is a cell's limit by chance."""
    delta = col("ns") - col("old_ns")
    totals = (
        cells.filter(_IS_LAYER)
        .group_by("title")
        .agg(
            col("old_ns", "ns").sum(),
            margin_ns=critical_ns.pow(2).sum().sqrt(),
            # The ops' relative changes, each weighted by the time that it adds.
            move=(delta**2 / col("old_ns")).sum() / delta.abs().sum(),
        )
    )
    moves = dict.fromkeys(_slower(totals, "ns", "old_ns"), 1)
    moves |= dict.fromkeys(_slower(totals, "old_ns", "ns"), -1)
    if not moves:
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    totals = totals.select("title", "move", sign=_number().replace_strict(moves, default=0))
    takes_part = col("sign") * delta > _MIN_SHARE_OF_LAYERS_MOVE * col("move") * col("old_ns")
    cells = cells.join(totals, on="title", how="left", maintain_order="left")
    return cells.select(pl.when(takes_part).then("sign").otherwise(0)).to_series()


def levelled(calls: pl.DataFrame) -> pl.DataFrame:
    """`calls` with each outlying layer scaled to the level of the others, in each `source`.

    A layer's level is the median, over its calls, of a call's time over its op's median.
    """
    levels = (
        calls.with_columns(level=col("value") / col("value").median().over("unit"))
        .filter(_IS_LAYER)
        .group_by("source", "title")
        .agg(col("level").median())
        .filter(((col("level") - 1).abs() > _least_move(col("level"))).over("source"))
    )
    if levels.is_empty():
        return calls
    calls = calls.join(levels, on=["source", "title"], how="left")
    return calls.with_columns(col("value") / col("level").fill_null(1)).drop("level")


def _slower(totals: pl.DataFrame, now: str, then: str) -> list[int]:
    ratio = col(now) / col(then)
    expected = col(then) * pl.max_horizontal(1, ratio.min())  # what every layer shares is no news
    margin = pl.max_horizontal("margin_ns", _least_move(ratio) * expected)
    times = totals.select(_number(), now, expected.alias("expected"), margin)
    return slower_layers(LayerTime(*one) for one in times.iter_rows())


def _least_move(ratios: pl.Expr) -> pl.Expr:
    """How far a layer must be from the others, as a share of its time.

    Their sd is estimated from the quarter that lie nearest the median, so that it holds even if
    half of the layers have moved.
    """
    distance = (ratios - ratios.quantile(0.5, "lower")).abs()
    sd = distance.quantile(0.25, "lower") / _QUARTILE_SDS
    return (_OUTLIER_SDS * sd).clip(noise.MIN_MARGIN[KERNEL])


def _number() -> pl.Expr:
    return col("title").str.strip_prefix("layer ").cast(pl.Int64)
