"""The ops in scope as a short list that rules can walk in plain Python."""

import polars as pl
from polars import col

from tenspeed.analysis.findings.model import Site
from tenspeed.analysis.rates import Costs
from tenspeed.cost.tuned import tuned_times
from tenspeed.trace.names import short_name
from tenspeed.trace.repeats import as_text, dominant_run


def sites_of(ops: pl.DataFrame, costs: Costs) -> list[Site]:
    """A block's inner repeats fold into one, with their mean times. The first and last stay, so
    that every sequence across the block's edges is still there to match."""
    sound = col("kernel_ns").is_not_null() & ~col("shapes_doubtful")
    times = col("kernel_ns", "chip_min_ns", "chip_mean_ns")
    site = index = pl.int_range(pl.len())
    run = dominant_run(as_text(ops["signature"]))
    if run and run.length >= 4 * run.period:
        start = run.start + run.period
        stop = start + (run.length // run.period - 2) * run.period
        folded = start + (index - start) % run.period
        site = pl.when(index.is_between(start, stop, closed="left")).then(folded).otherwise(index)
    table = (
        ops.lazy()
        .group_by(site.alias("site"))
        .agg(
            col("id").filter(sound).alias("ids"),
            col("id", "desc", "cores", "available_cores").first(),
            times.filter(sound).mean().fill_null(0),
        )
        .sort("site")
        .drop("site")
        .collect(engine="in-memory")
    )

    board = costs.trace.chip.board
    tuned: dict[tuple[int, int], dict[str, float]] = {}
    sites = []
    for ids, first, desc, cores, available, kernel, least, mean in table.iter_rows():
        op, work = costs.trace.descriptions[desc], costs.work(desc)
        floor, family = costs.floor(desc, available), op.family.name
        if (desc, available) not in tuned:
            tuned[desc, available] = (
                tuned_times(family, work, floor, board, available) if board and floor.ns else {}
            )
        sites.append(
            Site(
                ids=ids or [first],
                name=short_name(op.name),
                family=family,
                op=op,
                work=work,
                floor=floor,
                tuned=tuned[desc, available],
                board=board,
                kernel_ns=kernel,
                chip_min_ns=least,
                chip_mean_ns=mean,
                cores=cores or available or 0,
                available_cores=available or 0,
                sound=bool(ids),
                left_ns=kernel,
            )
        )
    return sites
