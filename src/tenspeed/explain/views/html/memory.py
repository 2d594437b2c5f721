"""A plan's memory, as tables from which the page works out what is alive at any op."""

import polars as pl
from polars import col

from tenspeed.trace.plan import Plan

_AT_STEP = pl.Schema(dict.fromkeys(("dram_in_use", "l1_of_tensors", "mesh", "clock"), pl.Int64()))
_BUFFER = pl.Schema(
    dict.fromkeys(("memory", "tensor"), pl.String())
    | dict.fromkeys(("bytes", "mesh", "born", "freed", "place"), pl.Int64())
)


def memory_at(plan: Plan | None, steps: pl.Series) -> pl.DataFrame:
    """A row for each of `steps`; nulls for an op that the plan does not have."""
    if plan is None:
        return pl.DataFrame(schema=_AT_STEP)
    rows = [(s.dram_bytes, s.l1_bytes, s.mesh or 0, s.clock) for s in plan.steps]
    return pl.DataFrame(rows, _AT_STEP, orient="row").select(pl.all().gather(steps))


def buffers_of(plan: Plan | None, clocks: pl.Series, most: int) -> pl.DataFrame:
    """The largest of those alive between these clocks. The page shows any others as one sum."""
    if plan is None or not clocks.count():
        return pl.DataFrame(schema=_BUFFER)
    rows = [(b.memory, b.tensor, b.taken, b.mesh, b.born, b.freed, b.place) for b in plan.buffers]
    alive = pl.DataFrame(rows, _BUFFER, orient="row").filter(
        col("memory").is_in(["L1", "DRAM"]),
        col("born") <= clocks.max(),
        col("freed").is_null() | (col("freed") > clocks.min()),
    )
    # Ranked within each memory, since a core's bytes of L1 are few beside a chip's of DRAM.
    return alive.filter(col("bytes").rank("ordinal", descending=True).over("memory") <= most // 2)
