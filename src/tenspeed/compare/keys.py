"""Naming ops as tt-metal's targets do, by group and key, and the figures of each.

A group is a kind of section, and a key numbers the ops of one name in a section. The second matmul
of layers 2, 3 and 4 is one figure: group `decoder-mid`, key `Matmul_1`, the mean of three calls.
"""

from collections import Counter
from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.formats.targets import FIRST, HEAD, MARGINS, MID, MODEL, TAIL
from tenspeed.trace.layers import Stack


@dataclass(frozen=True)
class Section:
    """The head, one layer, or the tail: the ops of a pass from `start` up to `stop`."""

    group: str
    start: int
    stop: int
    title: str


def sections_of(stack: Stack, length: int) -> list[Section]:
    """The commonest kind after the first layer is `decoder-mid`, the next `decoder-mid-2`."""
    if not stack:
        return [Section(MODEL, 0, length, MODEL)]
    ranked = enumerate(Counter(stack.kinds[1:]).most_common(), 1)
    mids = {kind: f"{MID}-{rank}" if rank > 1 else MID for rank, (kind, _) in ranked}
    groups = [HEAD, FIRST, *(mids[kind] for kind in stack.kinds[1:]), TAIL]
    parts = (Section(group, *at) for group, at in zip(groups, stack.sections(length), strict=True))
    return [part for part in parts if part.start < part.stop]


def keyed(ops: pl.DataFrame, parts: list[Section]) -> pl.DataFrame:
    """For each op in `parts`: its index `at` in `ops`, the index of its `part`, that one's `group`
    and `title`, and its own `name` and `key`."""
    table = pl.DataFrame(parts).with_row_index("part")
    table = table.with_columns(at=pl.int_ranges("start", "stop")).explode("at", empty_as_null=False)
    number = pl.int_range(pl.len()).over("part", "name")
    return (
        table.drop("start", "stop")
        .with_columns(ops["name"].gather(table["at"]))
        .with_columns(key=pl.format("{}_{}", "name", number))
    )


def figures(calls: pl.DataFrame, keys: pl.DataFrame, *apart: str) -> pl.DataFrame:
    """For each group and key, in order: each metric's mean, `_min`, `_max` and `_lacking`.

    A metric is lacking if in some layer no pass measured it.
    """
    metrics = col(*MARGINS)
    per_op = calls.group_by("at").agg(
        metrics.mean(), metrics.min().name.suffix("_min"), metrics.max().name.suffix("_max")
    )
    return (
        keys.join(per_op, on="at", maintain_order="left")
        .group_by("group", "key", *apart, maintain_order=True)
        .agg(
            col("name", "at").first(),
            metrics.mean(),
            col("^.*_min$").min(),
            col("^.*_max$").max(),
            metrics.is_null().any().name.suffix("_lacking"),
        )
    )
