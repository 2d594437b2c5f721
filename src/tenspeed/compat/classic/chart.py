"""The summary as a stacked bar, or one for each chip.

Drawn with Pillow: matplotlib took longer to draw these few boxes than the rest of the command took
to read 100,000 rows.
"""

from collections import Counter
from io import BytesIO

import polars as pl
from PIL import Image, ImageDraw, ImageFont
from polars import col

from tenspeed.compat.classic.summary import GROUP, TIME
from tenspeed.units import duration

_HUES = {"Compute": 265, "CCL": 205, "TM": 130, "DM": 30, "Host": 0}
_MOST_GROUPS = 20  # as many as the legend has room for
_SIZE = (1300, 700)
_LEFT, _RIGHT, _TOP, _BOTTOM = 110, 600, 70, 640
_LEGEND_X, _LEGEND_STEP = 630, 27
_TICKS = 5


def chart_png(summary: pl.DataFrame, classic_colors: bool) -> bytes:
    per_chip = "Device" in summary.columns
    parts = summary.select(
        group=GROUP,
        category="Op Category" if "Op Category" in summary.columns else GROUP,
        lane=col("Device") if per_chip else pl.lit(0),
        ns=col(TIME) * 1000,
    ).drop_nulls("lane")
    largest = parts.group_by("group").agg(col("ns").sum()).top_k(_MOST_GROUPS, by="ns")["group"]
    named = col("group").is_in(largest.to_list())
    layers = (
        parts.with_columns(pl.when(named).then(col("group", "category")).name.keep())
        .group_by("group")
        .agg(col("category").first(), "lane", "ns", total=col("ns").sum())
        .sort(col("group").is_null(), -col("total"), "group")
    )
    heights = dict(parts.group_by("lane").agg(col("ns").sum()).sort("lane").iter_rows())
    tallest, total = max(heights.values(), default=0) or 1, sum(heights.values()) or 1
    slot = (_RIGHT - _LEFT) / max(1, len(heights))
    middles = {lane: _LEFT + slot * (n + 0.5) for n, lane in enumerate(heights)}

    image = Image.new("RGB", _SIZE, "white")
    draw = ImageDraw.Draw(image)

    def write(x: float, y: float, text: str, anchor: str, size: int = 15) -> None:
        plain = " ".join(text.replace("µ", "u").split()).encode("ascii", "replace").decode()
        draw.text((x, y), plain, "black", ImageFont.load_default(size), anchor)

    def y_of(ns: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * ns / tallest

    write(_LEFT, _TOP / 2, "Device time by device" if per_chip else "Device time", "lm", 22)
    for ns in (tallest * tick / _TICKS for tick in range(_TICKS + 1)):
        draw.line((_LEFT, y_of(ns), _RIGHT, y_of(ns)), "lightgrey")
        write(_LEFT - 8, y_of(ns), duration(ns), "rm")
    if per_chip:
        for lane in list(middles)[:: len(middles) // 17 + 1]:
            write(middles[lane], _BOTTOM + 16, str(lane), "mm")

    stacked = dict.fromkeys(heights, 0.0)
    shades: Counter[str] = Counter()
    half = min(0.4 * slot, 110)
    for n, (group, category, lanes, times, ns) in enumerate(layers.iter_rows()):
        hue = n * 137 % 360 if classic_colors else _HUES.get(category)
        lightness = 55 if classic_colors else 35 + 11 * (shades[category] % 5)
        color = f"hsl({hue or 0}, {0 if hue is None else 60}%, {lightness}%)"
        shades[category] += 1
        for lane, time in zip(lanes, times, strict=True):
            low, stacked[lane] = stacked[lane], stacked[lane] + time
            x = middles[lane]
            draw.rectangle((x - half, y_of(stacked[lane]), x + half, y_of(low)), color)
        y = _BOTTOM - _LEGEND_STEP * (n + 0.5)
        draw.rectangle((_LEGEND_X, y - 9, _LEGEND_X + 18, y + 9), color)
        write(_LEGEND_X + 75, y, f"{100 * ns / total:.1f}%", "rm")
        write(_LEGEND_X + 85, y, (group or "all the rest")[:75], "lm")

    png = BytesIO()
    image.save(png, "PNG", compress_level=3)
    return png.getvalue()
