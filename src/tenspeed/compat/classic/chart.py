"""The summary as a stacked bar, or one for each chip."""

from io import BytesIO

import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure
from polars import col

from tenspeed.compat.classic.summary import GROUP, TIME
from tenspeed.render.terminal import safe

_HUES = {"Compute": "Purples", "CCL": "Blues", "TM": "Greens", "DM": "Oranges", "Host": "Reds"}
_MOST_GROUPS = 19  # as many as the legend has room for, and the palette has colours


def chart_png(summary: pl.DataFrame, classic_colors: bool) -> bytes:
    category = "Op Category" if "Op Category" in summary.columns else GROUP
    lane = col("Device") if "Device" in summary.columns else pl.lit(0)
    parts = summary.select(group=GROUP, category=category, lane=lane, time=TIME).drop_nulls("lane")
    groups = parts.group_by("group").agg(col("category").first(), col("time").sum())
    groups = groups.sort("time", "group", descending=[True, False])
    lanes = parts["lane"].unique().sort().to_list()
    layers = [([name], name, kind) for name, kind, _ in groups[:_MOST_GROUPS].iter_rows()]
    if rest := groups["group"][_MOST_GROUPS:].to_list():
        layers.append((rest, f"{len(rest):,} more", "Other"))

    figure = Figure(figsize=(12, 6))
    axes = figure.add_axes((0.09, 0.1, 0.42, 0.82))
    floor = [0.0] * len(lanes)
    total = parts["time"].sum() or 1
    for n, (names, label, kind) in enumerate(layers):
        times = dict(
            parts.filter(col("group").is_in(names)).group_by("lane").agg(col("time").sum()).rows()
        )
        tops = [below + times.get(lane, 0) for below, lane in zip(floor, lanes, strict=True)]
        shade = sum(earlier[2] == kind for earlier in layers[:n]) % 5
        hue = colormaps[_HUES.get(kind, "Greys")](0.85 - 0.14 * shade)
        text = f"{100 * sum(times.values()) / total:.1f}%  {safe(label)[:70]}"
        axes.vlines(
            range(len(lanes)),
            floor,
            tops,
            linewidth=250 / len(lanes),
            color=colormaps["tab20"](n) if classic_colors else hue,
            label=text.encode("ascii", "replace").decode().replace("$", r"\$"),
        )
        floor = tops
    axes.set(title="Device time", ylabel="µs", xlim=(-0.5, len(lanes) - 0.5), ylim=(0, None))
    if "Device" in summary.columns:
        step = len(lanes) // 16 + 1
        axes.set_xticks(range(0, len(lanes), step), lanes[::step])
        axes.set_xlabel("Device")
    else:
        axes.set_xticks([])
    legend = axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), reverse=True, frameon=False)
    for handle in legend.get_lines():
        handle.set_linewidth(8)
    image = BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
