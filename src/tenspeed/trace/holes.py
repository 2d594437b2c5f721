"""Rows that a file lacks: where they were, and which ops they most likely held.

Each call has a number, so a lost op leaves a hole in the numbers. Sound traces have holes too, from
calls that run nothing on a chip. Two things tell a loss from those:

- The clock. A gap is measured from the op before. If more time passed since the row before than
  the gap says, an op ran in between, and its row was taken out.
- The repeats. In `abcd ab_d abcd`, the hole is where every other copy has `c`.
"""

import polars as pl
from polars import col

from tenspeed.trace.repeats import as_text, dominant_repeat

# Rounding may put a chip's idle time above its gap by this much, and by this share of the gap.
_SLACK_NS, _SLACK_SHARE = 200, 1e-5
_LONG_GAP_NS = 1_000_000  # such gaps show the clock's exact rate, where `ghz` is the nominal one
_MAX_CALLS_PER_OP = 50  # with more holes than this, there is too little left to compare
_MAX_EXCERPT_OPS = 3  # so few rows were picked on purpose, and nobody takes them for a run
_MAX_PERIODS_TRIED = 12
_MIN_AGREEMENT = 0.6  # of the ops with those one period on; a head, a tail and odd layers differ
_MIN_REACH = 0.8  # the share of ops that have a match, over that at the period with most matches

# Holes mean nothing in an excerpt, or where the clock steps back because parts of runs were joined.
IS_ONE_RUN = ~col("steps_back").any() & ((col("kind") == "device").sum() > _MAX_EXCERPT_OPS)


def follows_hole(ghz: float | None) -> pl.Expr:
    """Whether the clock proves that rows are missing before this one. Rows are sorted by chip.

    A kernel lies inside its firmware, so a true gap is at least the time between the firmwares.
    A gap of 0 proves nothing: the profiler writes it after it is read in mid-run.
    """
    if ghz is None:
        return pl.lit(False)
    idle_ns = (col("start_cycle").cast(pl.Float64) - col("end_cycle").shift()) / ghz
    step = pl.when(col("chip") == col("chip").shift()).then(col("call").diff())
    sound = (step == 1) & (col("gap_ns") > _LONG_GAP_NS)
    rate = pl.max_horizontal(1, (idle_ns / col("gap_ns")).filter(sound).median())
    unexplained = idle_ns > col("gap_ns") * (rate + _SLACK_SHARE) + _SLACK_NS
    in_order = col("end_cycle") > col("start_cycle")  # not so if a spreadsheet rounded them
    skips = step != 1
    return (unexplained & skips & in_order & in_order.shift() & (col("gap_ns") > 0)).fill_null(
        False
    )


def with_holes(ops: pl.DataFrame) -> pl.DataFrame:
    """Adds `skipped` and `starts_late`, which `Trace` explains."""
    on_device = col("kind") == "device"

    def previous(value: pl.Expr) -> pl.Expr:
        return pl.when(on_device).then(value).shift().forward_fill()

    def rows_since_previous(kind: str) -> pl.Expr:
        so_far = (col("kind") == kind).cum_sum().cast(pl.Int64)
        return so_far - previous(so_far)

    # A replay repeats its capture's numbers. Any other op follows the highest number so far.
    replay = col("replay") * 2**32 + col("trace_id").fill_null(0)
    in_replay = replay == previous(replay.fill_null(-1))
    highest = previous(pl.when(on_device).then("call").cum_max())
    before = pl.when(in_replay).then(previous(col("call"))).otherwise(highest)
    # Host ops may take numbers too. So may signposts, unless the clock says that an op did.
    signposts = pl.when("follows_hole").then(0).otherwise(rows_since_previous("signpost"))
    skipped = col("call") - before - 1 - rows_since_previous("host") - signposts
    # A run's first op has no gap, or is its first call.
    late = on_device & on_device.is_first_distinct() & (col("gap_ns") > 0) & (col("call") > 1)
    return (
        ops.lazy()
        .with_columns(
            skipped=pl.when(on_device).then(skipped.clip(0)).fill_null(0),
            starts_late=(late & IS_ONE_RUN).fill_null(False),
        )
        .collect(engine="in-memory")
    )


def after_holes(rows: pl.DataFrame, start: int, stop: int) -> pl.Series:
    """The ids of the `rows` that follow a hole between two positions."""
    inside = col("position").is_between(start, stop, closed="none")
    return rows.select("id", "position", "follows_hole").filter("follows_hole", inside)["id"]


def mend(ops: pl.DataFrame) -> pl.DataFrame:
    """The device `ops`, with a copy of another op in each hole that the repeats can fill.

    `present` is False for those copies. The other columns of a copy are its original's.
    """
    unchanged = ops.with_columns(present=True)
    skipped = ops["skipped"][1:]
    if not 0 < skipped.cast(pl.Float64).sum() <= _MAX_CALLS_PER_OP * len(ops):
        return unchanged
    known = ops.select(
        "signature", slot=(col("skipped") + 1).cum_sum() - col("skipped").first() - 1
    )
    slots = (
        pl.select(slot=pl.int_range(known["slot"][-1] + 1))
        .join(known.with_row_index("source"), on="slot", how="left", maintain_order="left")
        .with_columns(present=col("source").is_not_null())
    )
    for period in _periods(known, slots["signature"]):
        # Doubling the distance crosses a hole of many periods in a few steps.
        while period < len(slots) and slots["source"].null_count():
            slots = _filled(_filled(slots, period), -period)
            period *= 2
    slots = slots.drop_nulls("source")
    # If every copy lacks the same op, nothing can fill its holes, and a chance match may fill some.
    if slots["present"].all() or _repeated_ops(slots) < _repeated_ops(ops):
        return unchanged
    return ops[slots["source"]].with_columns(slots["present"])


def _repeated_ops(ops: pl.DataFrame) -> int:
    repeat = dominant_repeat(as_text(ops["signature"]))
    return repeat.length if repeat else 0


def _periods(known: pl.DataFrame, signatures: pl.Series) -> list[int]:
    """The distances at which the ops repeat, the most exact first."""
    # An op that recurs after 8 ops does so after 24 across a hole. That is no period of its own.
    shortest = col("period").min().over("signature")
    across_hole = col("period") % shortest == 0
    # Each distinct op has one vote, so that a pass's few head ops are heard beside its layers.
    votes = (
        known.with_columns(
            period=col("slot").diff().over("signature"), vote=1 / pl.len().over("signature")
        )
        .filter(col("period") > 1)
        .with_columns(period=pl.when(across_hole).then(shortest).otherwise("period"))
        .group_by("period")
        .agg(col("vote").sum().round(6))
        .sort("vote", "period", descending=True)
    )
    tried = [
        signatures.to_frame()
        .select(same=pl.first() == pl.first().shift(period), known=pl.first().is_not_null())[
            period:
        ]
        .select(
            period=period,
            matches=col("same").sum(),
            agreement=col("same").mean(),
            reach=col("same").sum() / col("known").sum(),
        )
        for period in votes["period"][:_MAX_PERIODS_TRIED]
    ]
    if not tried:
        return []
    # At a false period, many ops face holes: in `aa__ aa__`, 3 agrees as well as 4, on fewer ops.
    usual_reach = col("reach").get(col("matches").arg_max())
    true = (col("agreement") >= _MIN_AGREEMENT) & (col("reach") >= _MIN_REACH * usual_reach)
    periods = pl.concat(tried).filter(true).sort("agreement", descending=True, maintain_order=True)
    return periods["period"].to_list()


def _filled(slots: pl.DataFrame, distance: int) -> pl.DataFrame:
    """Fills a hole from `distance` before it, if the nearest ops on both sides match there too."""
    there = pl.int_range(pl.len()) - distance
    off_the_end = ~there.is_between(0, pl.len() - 1)
    matches = col("signature").eq_missing(col("signature").shift(distance))
    agrees = pl.when(col("signature").is_not_null()).then(matches | off_the_end)
    fits = agrees.forward_fill().fill_null(True) & agrees.backward_fill().fill_null(True)
    return slots.with_columns(
        col(name).fill_null(pl.when(fits).then(col(name).shift(distance)))
        for name in ("signature", "source")
    )
