"""One test's trend, drawn in the terminal."""

import math

import numpy as np

from tenspeed.history.model import name_of
from tenspeed.history.trends import Trend
from tenspeed.history.views.events import amount, commit_range, op_line
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, headline, numbers, paragraph, sections, table
from tenspeed.units import count, listing, percent, signed_percent

_COLUMNS, _ROWS, _STEPS = 84, 8, 8
_MOST_OPS = 4  # of a model's ops with one name; those with the most steps
_LEGEND_BELOW_COLUMNS = 68  # a wider plot leaves no room for the legend


def trend_lines(found: list[Trend]) -> list[str]:
    ops = sorted((one for one in found if one.op), key=lambda one: -len(one.steps))
    shown = [*(one for one in found if not one.op), *ops[:_MOST_OPS]]
    rest = [one.series.test for one in ops[_MOST_OPS:]]
    return sections(
        *(part for one in shown for part in (_picture(one), _steps(one))),
        paragraph(f"Not drawn: {listing(rest, 6)}. Name one, or give --workload.") if rest else [],
    )


def _title(trend: Trend) -> str:
    series, times = trend.series, trend.track.times
    seen = trend.values[~np.isnan(trend.values)]
    noise = "" if math.isnan(trend.noise) else f", noise {percent(100 * trend.noise)}"
    last = trend.runs[np.flatnonzero(~np.isnan(trend.values))[-1]]
    when = "now" if last == len(times) - 1 else f"when last measured on {times[last]:%Y-%m-%d}"
    return (
        f"{name_of(series.test, series.metric)} on {trend.track.label}: "
        f"{amount(seen[-1], series.unit)} {when}, {count(len(seen), 'run')}{noise}"
    )


def _picture(trend: Trend) -> list[str]:
    """On a log scale, so that equal ratios look alike; on a plain one if it reaches 0."""
    buckets = [
        part[~np.isnan(part)]
        for part in np.array_split(trend.values, min(_COLUMNS, len(trend.values)))
    ]
    points = [float(np.median(part)) if len(part) else None for part in buckets]
    low, high = (end(p for p in points if p is not None) for end in (min, max))
    scale = math.log if low else float
    span = scale(high) - scale(low) or 1
    rows = [
        None if p is None else round((_ROWS - 1) * (scale(p) - scale(low)) / span) for p in points
    ]
    wide = max(1, min(3, _COLUMNS // len(rows)))
    lines = []
    for row in reversed(range(_ROWS if high > low else 1)):
        label = amount(high if row else low, trend.series.unit) if row in (0, _ROWS - 1) else ""
        marks = {row: "•", None: "x" if row == 0 else " "}
        line = "".join(marks.get(own, " ").ljust(wide) for own in rows)
        lines.append(f"{label:>12} |{line}".rstrip())
    first, last = (f"{trend.track.times[trend.runs[end]]:%Y-%m-%d}" for end in (0, -1))
    axis = f"{'':14}{first} {last:>{max(0, wide * len(rows) - 11)}}"
    if None in rows and len(rows) * wide < _LEGEND_BELOW_COLUMNS:
        axis += "  (x: no sample)"
    about = paragraph(op_line(trend.op)) if trend.op else []
    return [*headline(_title(trend)), *about, *lines, axis]


def _steps(trend: Trend) -> list[str]:
    if not trend.steps:
        return []
    largest = sorted(trend.steps, key=lambda step: -abs(step.percent or 0))[:_STEPS]
    steps, unit = [step for step in trend.steps if step in largest], trend.series.unit
    lines = table(
        Column("Step on", [f"{step.time:%Y-%m-%d}" for step in steps], left=True),
        Column("Before", [amount(step.before, unit) for step in steps]),
        Column("After", [amount(step.after, unit) for step in steps]),
        numbers("Change", (step.percent for step in steps), signed_percent),
        Column("Commits", [*map(commit_range, steps)], left=True),
    )
    if rest := len(trend.steps) - len(steps):
        lines.append(f"and {rest:,} smaller")
    return lines


def trend_json(found: list[Trend], warnings: list[str]) -> bytes:
    documents = [
        vars(one.series)
        | {
            "testbed": one.track.testbed,
            "track": one.track.label,
            "workload": one.track.workload,
            "op": one.op,
            "noise_percent": 100 * one.noise,
            "runs": [
                {"time": one.track.times[run], "commit": one.track.commits[run], "value": value}
                for run, value in zip(one.runs, one.values.tolist(), strict=True)
            ],
            "changes": one.steps,
        }
        for one in found
    ]
    return json_bytes({"schema": SCHEMA, "series": documents, "warnings": warnings})
