"""One test's trend, drawn in the terminal."""

import math
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.changes import run_means, steps_in
from tenspeed.history.model import Change, History, Series, Track
from tenspeed.render.export import SCHEMA, json_bytes
from tenspeed.render.history import amount, commit_range, name_of
from tenspeed.render.terminal import Column, heading, numbers, paragraph, sections, table
from tenspeed.units import count, listing, percent, signed_percent

_COLUMNS, _ROWS, _STEPS = 84, 8, 8


@dataclass(frozen=True)
class Trend:
    track: Track
    series: Series
    runs: list[int]
    values: NDArray[np.float64]  # the mean of each of those runs, or NaN
    noise: float
    steps: list[Change]


def trends(history: History, test: str, since: datetime | None) -> list[Trend]:
    """`test` may lack `test_`."""
    known = {series.test for track in history.tracks for series in track.series}
    name = next((name for name in (test, f"test_{test}") if name in known), None)
    if name is None:
        near = get_close_matches(test, known) + get_close_matches(f"test_{test}", known)
        hint = listing([*dict.fromkeys(near or sorted(known))], 4)
        raise TenspeedError(f"The history has no test {test!r}. Try {hint or 'importing some'}.")
    found = []
    for track, detection in zip(history.tracks, history.detections, strict=True):
        steps = [c for c in steps_in(track, detection) if c.test == name]
        runs = [run for run, time in enumerate(track.times) if not since or time >= since]
        for n, series in enumerate(track.series):
            if series.test != name or np.isnan(track.samples[n, runs]).all():
                continue
            values = run_means(track.samples[n, runs])
            own = [c for c in steps if c.metric == series.metric and c.time >= track.times[runs[0]]]
            own.sort(key=lambda step: step.time)
            found.append(Trend(track, series, runs, values, float(detection.noise[n]), own))
    if not found:
        raise TenspeedError(f"{name} has no sample in the runs chosen. Drop --since or --testbed.")
    return found


def trend_lines(found: list[Trend]) -> list[str]:
    return sections(*(part for one in found for part in (_picture(one), _steps(one))))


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
    """On a log scale, so that equal ratios look alike."""
    buckets = [
        part[~np.isnan(part)]
        for part in np.array_split(trend.values, min(_COLUMNS, len(trend.values)))
    ]
    points = [float(np.median(part)) if len(part) else None for part in buckets]
    low, high = min(filter(None, points)), max(filter(None, points))
    span = math.log(high / low) or 1
    rows = [None if p is None else round((_ROWS - 1) * math.log(p / low) / span) for p in points]
    wide = max(1, min(3, _COLUMNS // len(rows)))
    lines = []
    for row in reversed(range(_ROWS if high > low else 1)):
        label = amount(high if row else low, trend.series.unit) if row in (0, _ROWS - 1) else ""
        marks = {row: "•", None: "x" if row == 0 else " "}
        line = "".join(marks.get(own, " ").ljust(wide) for own in rows)
        lines.append(f"{label:>12} |{line}".rstrip())
    first, last = (f"{trend.track.times[trend.runs[end]]:%Y-%m-%d}" for end in (0, -1))
    axis = f"{'':14}{first} {last:>{max(0, wide * len(rows) - 11)}}"
    if None in rows and len(rows) * wide < 68:
        axis += "  (x: no sample)"
    return [*map(heading, paragraph(_title(trend))), *lines, axis]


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
