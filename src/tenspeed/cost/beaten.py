"""Ops that took less than their floor, which proves that floor wrong.

Such an op keeps its `floor_ns`, since a floor never depends on a measured time. But it is marked
`beats_floor`, it has no rates, and its floor is in no sum.
"""

import polars as pl
from polars import col

from tenspeed.ops.names import short_name
from tenspeed.units import count, duration, listing, percent

# The floor over the time, beyond which it is beaten. An op at peak may pass 1 by a little, since
# times are rounded, and the chip's clock is not exactly the board's.
_MOST_RATIO = 1.01
MOST_PERCENT = 100 * _MOST_RATIO

BEATS_FLOOR = (col("kernel_ns") > 0) & (col("floor_ns") > _MOST_RATIO * col("kernel_ns"))
# What to sum in place of `floor_ns`.
UNBEATEN_FLOOR = pl.when(~col("beats_floor")).then("floor_ns").alias("floor_ns")


def about_flops_over_peak(ops: pl.DataFrame) -> list[str]:
    """The floor is for all the chip's cores, so an op can respect it and yet outrun its own.

    An op at 60% of the peak of 64 cores, whose row says 16 cores, is at 240% of theirs.
    """
    is_over = ops["flops_percent"] > MOST_PERCENT
    if not is_over.any():
        return []
    over = ops.filter(is_over).sort("flops_percent", descending=True, maintain_order=True)
    first = over.row(0, named=True)
    return [
        f"Wrong FLOP percentage: over 100% for {count(len(over), 'op')}. ID {first['id']} is at "
        f"{percent(first['flops_percent'])} of the peak of {count(first['compute_cores'], 'core')}"
        ", so it used more cores or did less work than its row says. "
        f"`tenspeed op TRACE {first['id']}` shows the arithmetic."
    ]


def about_beaten(ops: pl.DataFrame) -> list[str]:
    """The warning, if any of these rated ops beats its floor."""
    if not ops["beats_floor"].any():
        return []
    beaten = ops.filter("beats_floor").sort("floor_ns", descending=True, maintain_order=True)
    # Stale shapes explain it, so the ops with no such excuse come first.
    beaten = beaten.sort("shapes_doubtful", maintain_order=True)
    first = beaten.row(0, named=True)
    names = [short_name(name) for name in beaten["name"].unique(maintain_order=True)]
    cause = (
        "The cause is most likely stale shapes."
        if first["shapes_doubtful"]
        else f"Check the board (--arch) and any work that you gave in a flag: `tenspeed op TRACE "
        f"{first['id']}` shows the arithmetic."
    )
    return [
        f"Wrong floor: {count(len(beaten), 'op')} ({listing(names, 3)}) beat the floor, and so "
        f"{'is' if len(beaten) == 1 else 'are'} left out of its totals and percentages. ID "
        f"{first['id']} took {duration(first['kernel_ns'])}, against a floor of "
        f"{duration(first['floor_ns'])}. {cause}"
    ]
