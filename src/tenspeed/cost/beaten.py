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
RATES = {"flops_percent": "FLOP", "dram_percent": "DRAM"}

BEATS_FLOOR = (col("kernel_ns") > 0) & (col("floor_ns") > _MOST_RATIO * col("kernel_ns"))
# What to sum in place of `floor_ns`.
UNBEATEN_FLOOR = pl.when(~col("beats_floor")).then("floor_ns").alias("floor_ns")


def about_rates_over_peak(ops: pl.DataFrame) -> list[str]:
    """The warning for impossible rates of ops that beat no floor.

    The floor is for all the chip's cores: an op at 60% of the peak of 64, whose row says 16 cores,
    is at 240% of theirs. And an op whose floor is unknown may still have a DRAM rate.
    """
    warnings = []
    for column, what in RATES.items():
        if (is_over := ops[column] > MOST_PERCENT).any():
            worst = ops.row(ops[column].arg_max() or 0, named=True)
            warnings.append(
                f"Impossible {what} rate: {count(int(is_over.sum()), 'op')} over 100% of the peak, "
                f"up to {percent(worst[column])} at ID {worst['id']}. The file's core count or "
                f"shapes are wrong: `tenspeed op TRACE {worst['id']}` shows the arithmetic."
            )
    return warnings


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
