"""Source files as a line profiler lists them: each line with the time of the ops under it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polars import col

from tenspeed.explain.groups import time_of
from tenspeed.explain.report import Report
from tenspeed.explain.views.findings import to_fix
from tenspeed.explain.views.html.excerpts import LONGEST_LINE, excerpt
from tenspeed.trace.model import Trace
from tenspeed.trace.places import Frame

_Where = tuple[str, int]  # a file and a line


@dataclass
class ListedLine:
    """Sums over the ops that it ran, itself or through the functions that it calls."""

    ops: int = 0
    ns: float | None = None  # None if none of them has a time
    own_ops: int = 0  # that it ran itself
    own_ns: float = 0
    findings: set[int] = field(default_factory=set)  # by number
    fixes: list[int] = field(default_factory=list)  # of those, the ones whose change is shown here


def listing_of(report: Report, places: Iterable[int], with_source: bool) -> dict[str, object]:
    """The `files` with every line of these places, and the `places`, which name their lines.

    A line's name is its file's index and its number, as in "0-12".
    """
    trace, sums = report.trace, _sums(report)
    places = sorted(places)
    recorded: dict[str, dict[int, Frame]] = defaultdict(dict)
    for place in places:
        for frame in trace.places[place].frames:
            recorded[frame.file].setdefault(frame.line, frame)
    own_ns = {file: sum(sums[file, n].own_ns for n in lines) for file, lines in recorded.items()}
    index = {file: n for n, file in enumerate(sorted(recorded, key=lambda file: -own_ns[file]))}
    return {
        "files": [_file(file, recorded[file], sums, with_source) for file in index],
        "places": {
            place: {
                "call": one.call,
                "label": trace.place_labels[place],
                "lines": [f"{index[frame.file]}-{frame.line}" for frame in one.frames],
            }
            for place in places
            for one in [trace.places[place]]
        },
    }


def _sums(report: Report) -> dict[_Where, ListedLine]:
    lines: dict[_Where, ListedLine] = defaultdict(ListedLine)
    if not report.selected["place"].count():
        return lines
    places = report.trace.places
    # The prefetcher runs beside the other ops, so it has no share of kernel time.
    time = col(time_of(report.in_scope)).filter(~col("beside"))
    calls = report.selected.drop_nulls("place").group_by("place")
    totals = calls.agg(ops=col("id").len(), timed=time.count(), ns=time.sum()).sort("place")
    for place, ops, timed, ns in totals.iter_rows():
        own = lines[places[place].frame[:2]]
        own.own_ops += ops
        own.own_ns += ns
        for where in {frame[:2] for frame in places[place].frames}:  # recursion counts once
            lines[where].ops += ops
            if timed:
                lines[where].ns = (lines[where].ns or 0) + ns
    for finding in to_fix(report.findings):
        its = report.in_scope.select("id", "place").filter(col("id").is_in(finding.op_ids))
        named = (
            frame[:2]
            for place in its["place"].drop_nulls().unique()
            for frame in _named_frames(report.trace, place)
        )
        for where in {*named, *((source.file, source.line) for source in finding.sources)}:
            lines[where].findings.add(finding.number)
        # A helper's line serves many calls, so the change goes under the caller that differs.
        for place in its.filter(col("id") == (finding.example_id or -1))["place"].drop_nulls():
            lines[_named_frames(report.trace, place)[-1][:2]].fixes.append(finding.number)
    return lines


def _named_frames(trace: Trace, place: int) -> list[Frame]:
    """Its own line, and the callers in its label, as in `linear.py:12 < mlp.py:40`."""
    own, *callers = trace.places[place].frames
    named = {Path(part).name for part in trace.place_labels[place].split(" < ")[1:]}
    return [own, *(one for one in callers if f"{Path(one.file).name}:{one.line}" in named)]


def _file(
    file: str, frames: dict[int, Frame], sums: dict[_Where, ListedLine], with_source: bool
) -> dict[str, object]:
    texts: dict[int, str] = {}
    note = ""
    if with_source:
        texts, note = excerpt(file, {number: frame.text for number, frame in frames.items()})
    lines: dict[int, dict[str, Any]] = {number: {"text": text} for number, text in texts.items()}
    for number, frame in frames.items():
        line = sums[file, number]
        lines.setdefault(number, {}).update(
            vars(line),
            findings=sorted(line.findings),
            function=frame.function[:LONGEST_LINE] if with_source else None,
        )
    return {
        "name": next(iter(frames.values())).label.rpartition(":")[0],
        "note": note,
        "lines": [lines[number] | {"number": number} for number in sorted(lines)],
    }
