"""Targets for single layers. A key's target is a mean over layers, which hides one slow layer.

If an op takes 90, 90 and 120 µs in three layers, its target is 100 µs and its ratios are 0.9, 0.9
and 1.2. A new run's layers are held to the target times their ratios, so the third may stay slow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from polars import col

from tenspeed.compare.margins import layer_margins, rounded_up
from tenspeed.compare.noise import Floats, Noise
from tenspeed.compare.slow_layers import LayerTime, slower_layers
from tenspeed.formats.targets import TOTAL, LayerTarget

_RATIO_DECIMALS = 3  # to 0.1%, as margins are


def layer_targets(
    calls: pl.DataFrame, units: pl.DataFrame, noise: Noise | None
) -> dict[str, dict[str, LayerTarget]]:
    """For each key and `total` of the groups with several layers.

    `calls` are kernel times as for `noise.summary`. `units` has each one's `group`, `key` and
    number of `layers`.
    """
    units = units.filter(col("layers") > 1).select("unit", "group", "key", "layers")
    if units.is_empty():
        return {}
    calls = calls.join(units, on="unit")
    figures = int(units["layers"].sum())
    in_runs = calls.group_by("unit", "group", "run", "place").agg(col("value").mean())
    ratio = (col("value") / col("value").mean()).round(_RATIO_DECIMALS)
    ops = (
        in_runs.group_by("unit", "place")
        .agg(col("value").mean())
        .sort("place")
        .group_by("unit")
        .agg(ratios=ratio.clip(10**-_RATIO_DECIMALS))
        .join(layer_margins(noise, calls, figures), on="unit")
        .join(units, on="unit")
        .filter(col("ratios").list.len() == col("layers"))  # else a layer was timed in no run
        .sort("unit")
    )
    found: dict[str, dict[str, LayerTarget]] = {}
    for group, key, margin, ratios in ops.select("group", "key", "margin", "ratios").rows():
        found.setdefault(group, {})[key] = LayerTarget(rounded_up(margin), ratios)

    # A group's first op lends its number to the total. A layer that lacks an op has no total.
    totals = (
        in_runs.group_by("group", "run", "place")
        .agg(col("unit").min(), col("value").sum(), ops=pl.len())
        .filter(col("ops") == col("ops").max().over("group"))
    )
    of_totals = layer_margins(noise, totals, figures).join(units, on="unit").sort("unit")
    for group, margin in of_totals.select("group", "margin").rows():
        found.setdefault(group, {})[TOTAL] = LayerTarget(rounded_up(margin))
    return found


@dataclass(frozen=True)
class ByLayer:
    """The time of an op, or of a sum of ops, in each layer of its group."""

    numbers: Sequence[int]
    ns: Floats
    expected_ns: Floats

    def __add__(self, other: "ByLayer") -> "ByLayer":
        return ByLayer(self.numbers, self.ns + other.ns, self.expected_ns + other.expected_ns)

    def slower(self, margins_ns: Floats) -> tuple[list[int], float | None]:
        """The layers that alone are slower, if any, and by how many percent."""
        if not (self.ns > self.expected_ns + margins_ns).any():
            return [], None
        columns = (one.tolist() for one in (self.ns, self.expected_ns, margins_ns))
        named = slower_layers(map(LayerTime, self.numbers, *columns))
        if not named:
            return [], None
        among = np.isin(self.numbers, named)
        return named, float(100 * (self.ns[among].sum() / self.expected_ns[among].sum() - 1))
