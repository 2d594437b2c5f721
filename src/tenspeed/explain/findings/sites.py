"""The ops in scope as a short list that rules can walk in plain Python."""

from functools import cache, partial

import polars as pl
from polars import col

from tenspeed.calls.recorded import CallIndex
from tenspeed.cost.floor import Floor
from tenspeed.cost.rates import Costs
from tenspeed.cost.tuned import tuned_times
from tenspeed.explain.findings.cause import Site, Timed
from tenspeed.explain.findings.recorded import Recorded
from tenspeed.ops.names import short_name
from tenspeed.trace.repeats import as_text, dominant_repeat

_FEWEST_TO_FOLD = 24  # ops; folding fewer would gain nothing


def _folded(text: str) -> pl.Series:
    """For each op, the place of the op that stands for it.

    The middle repeats of a block fold into one, and so on inside the block. The first and the last
    stay, so that every sequence across the block's edges is still there to match:

        ops     H a b a b a b a b T
        places  0 1 2 3 4 3 4 7 8 9
    """
    run = dominant_repeat(text) if len(text) > _FEWEST_TO_FOLD else None
    if run is None:
        return pl.int_range(len(text), eager=True)
    repeats = run.length // run.period
    stop = run.start + repeats * run.period
    inside = _folded(text[run.start : run.start + run.period])
    index = pl.int_range(stop - run.start, eager=True)
    repeat = index // run.period
    kept = repeat.zip_with((repeat == 0) | (repeat == repeats - 1), pl.Series([1]))
    middle = run.start + kept * run.period + inside.gather(index % run.period)
    return pl.concat([_folded(text[: run.start]), middle, stop + _folded(text[stop:])])


def sites_of(ops: pl.DataFrame, costs: Costs) -> list[Timed]:
    """In order. If no op has a time, the sites are still sound, and their times are 0."""
    if costs.trace.devices > 1 and ops["chips"].max() == 1:
        ops = ops.sort("chip", maintain_order=True)  # before mesh dispatch, chips' ops interleave
    plan = costs.trace.plan
    lost = col("kernel_ns").is_null() & bool(ops["kernel_ns"].count())
    sound = ~lost & ~col("shapes_doubtful")
    times = col("kernel_ns", "chip_min_ns", "chip_mean_ns")
    table = (
        ops.lazy()
        .with_columns(site=_folded(as_text(ops["signature"])))
        .group_by("site")
        .agg(
            col("id").filter(sound).alias("ids"),
            col("id", "position", "desc", "cores", "available_cores").first(),
            col("step").drop_nulls() if plan else pl.lit(None).alias("step"),
            col("beats_floor").filter(sound).any(),
            times.filter(sound).mean().fill_null(0),
        )
        .sort("site")
        .drop("site")
        .collect(engine="in-memory")
    )

    board, descriptions = costs.trace.chip.board, costs.trace.descriptions
    index = cache(partial(CallIndex, plan)) if plan else None
    firsts: dict[tuple[int | None, ...], Site] = {}
    sites = []
    for row in table.iter_rows():
        ids, first, at, desc, cores, available, steps, beaten, kernel, least, mean = row
        op, kind = descriptions[desc], (costs.first_like[desc], cores, available, beaten, not ids)
        if like := firsts.get(kind):
            work, floor, tuned = like.work, like.floor, like.tuned
        else:
            work = costs.work(desc)
            floor = Floor(unknown="it was beaten") if beaten else costs.floor(desc, available)
            tuned = (
                tuned_times(op.family, work, floor, board, available) if board and floor.ns else {}
            )
        recorded = None
        if plan and index and steps:
            recorded = Recorded(plan, frozenset(steps), plan.steps[steps[0]], index)
        site = Site(
            ids=ids or [first],
            position=at,
            name=short_name(op.name),
            family=op.family,
            op=op,
            work=work,
            floor=floor,
            tuned=tuned,
            board=board,
            cores=cores or available or 0,
            available_cores=available or 0,
            sound=bool(ids) and not op.is_prefetcher,  # which goes at the pace of its matmuls
            recorded=recorded,
            like=None if plan else like,  # a plan tells each call from the others
        )
        firsts.setdefault(kind, site)
        sites.append(Timed(site, kernel, least, mean, kernel, costs.trace.measured))
    return sites
