"""Device time by group: the summary that tt-perf-report calls the stacked report."""

import polars as pl
from polars import col

from tenspeed.compat.classic.options import Options
from tenspeed.cost.rates import time_weighted

SHARE, GROUP, TIME = "Total % [%]", "Op Code", "Device Time Sum [μs]"


def summarise(ops: pl.DataFrame, options: Options) -> pl.DataFrame:
    if ops.is_empty():
        return ops
    group = col("name").str.split(" ").list.first()
    if options.group_by == "category":
        group = col("category")
    elif options.group_by == "memory":
        memory = col("memory").str.extract(r"([^_]+_[^_]+)$").str.to_lowercase()
        group = pl.concat_str(
            group, pl.format("(in0:{})", memory), separator=" ", ignore_nulls=True
        )
    per_device = ["Device"] if options.no_merge_devices else []
    flops = col("FLOPs %")
    figures = {TIME: col("Device Time").sum(), "Op Count": pl.len()}
    if options.group_by != "category":
        figures |= {
            "Op Category": col("category").first(),
            "Min FLOPs [%]": flops.min(),
            "Max FLOPs [%]": flops.max(),
            "Mean FLOPs [%]": flops.mean(),
            "Std FLOPs [%]": flops.std(),
            "Weighted Mean FLOPs [%]": time_weighted("FLOPs %"),
        }
    total = col(TIME).sum().over(per_device) if per_device else col(TIME).sum()
    return (
        ops.filter(col("kind") != "signpost")
        .group_by(group.alias(GROUP), *per_device)
        .agg(**figures)
        .select((100 * col(TIME) / total).fill_nan(0).alias(SHARE), pl.all())
        .sort(-col(TIME), GROUP, *per_device)
    )
