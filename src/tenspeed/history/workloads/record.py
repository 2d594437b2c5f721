"""A model's traces, or its plan, as one `Run`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from statistics import median

import msgspec
from polars import col

from tenspeed.compare.keys import sections_of
from tenspeed.compare.outline import outline_of, refuse_unfinished
from tenspeed.compare.sample import Sample, sample_of
from tenspeed.formats.outline import OutlineOp
from tenspeed.formats.targets import GAP, KERNEL, Method
from tenspeed.history.formats.base import Given, Note
from tenspeed.history.workloads.lineup import (
    GAPS,
    PEAKS,
    Lineup,
    measurements_of,
    name_of,
)
from tenspeed.ops.attributes import INCIDENTAL
from tenspeed.ops.description import CELL_END
from tenspeed.records import PLAN, TOTAL, TRACE, UNKNOWN, Measurement, Run, digest
from tenspeed.trace.model import Trace

_FRAMES = 3  # whose text is kept: enough to tell apart the uses of a wrapper inside a wrapper
_DATE = re.compile(r"\d{4}(?:_\d\d){5}")  # in the name that the profiler gives its file


@dataclass(frozen=True)
class Reading:
    """What is kept of one trace."""

    lineup: Lineup
    values: list[float]  # each call's kernel time, or 0 if it has none; in a plan, 1
    others: list[Measurement]
    sample: Sample


def reading_of(trace: Trace) -> Reading:
    # Repeats that may be passes or layers are all kept, so that an edit to one changes no scope.
    sample = sample_of(trace, Method(), layered=True)
    lineup = _lineup(sample, [tuple(f.text for f in place.frames) for place in trace.places])
    if trace.measured:
        # A chip with no time may be the slowest, so the others do not stand in for it.
        whole_ns = col(KERNEL).filter(~col("partial")).mean().fill_null(0)
        times = sample.calls.group_by("at").agg(whole_ns).sort("at")[KERNEL].to_list()
        has_gaps = sample.kind == "replay" and all(times)  # an untimed kernel counts as a gap
        gaps = [Measurement(GAPS, [sample.gaps_ns], GAP)] if has_gaps else []
        return Reading(lineup, times, gaps, sample)
    refuse_unfinished(sample)
    whole = outline_of(sample, Method())[0].runs[-1]
    peaks = zip(PEAKS, (whole.l1.bytes, whole.dram.bytes), strict=True)
    others = [Measurement(TOTAL, [size], metric, "B") for metric, size in peaks]
    return Reading(lineup, [1.0] * len(lineup.order), others, sample)


def run_of(
    traces: Iterable[Trace], workload: str, given: Given, note: Note, command: str | None = None
) -> Run:
    """The traces are repeats. Each call's time is its median over them."""
    alike = defaultdict(list)
    for one in map(reading_of, traces):
        alike[not one.sample.lacks_rows, tuple(one.lineup.calls())].append(one)
    readings = max(alike.items(), key=lambda one: (one[0][0], len(one[1]), len(one[0][1])))[1]
    if len(alike) > 1:
        note("its repeats do not all run the same ops, so only those that agree are recorded")
    sample, lineup = readings[0].sample, readings[0].lineup
    by_call = zip(*(one.values for one in readings), strict=True)
    values = [round(median([*filter(None, own)] or [0.0]), 0) for own in by_call]
    if not all(values):
        note(f"{values.count(0):,} of its {len(values):,} ops have no time, on one chip or more")
    if sample.lacks_rows:
        note("it lacks rows, so it is stored and left out of the series")
    measurements = measurements_of(lineup, values, sample.planned is None)
    for others in zip(*(one.others for one in readings if one.others), strict=True):
        middle = float(median(one.samples[0] for one in others))
        measurements.append(others[0]._replace(samples=[round(middle, 0)]))

    dated = given.time or _date_in(Path(sample.source))
    time = dated or _modified(Path(sample.source))
    commit = given.commit_of(None)
    # A plan is the same on most nights, so only its commit or its time can tell two apart.
    dated = dated or (time if sample.planned and commit == UNKNOWN else None)
    return Run(
        testbed=replace(given, assumed_testbed=testbed_of(sample)).testbed_of(None),
        branch=given.branch_of(None),
        workload=workload,
        method=PLAN if sample.planned else TRACE,
        time=time,
        commit=commit,
        measurements=measurements,
        origin=digest(commit, dated and dated.timestamp(), sorted(measurements)),
        aside="its trace lacks rows" if sample.lacks_rows else None,
        command=command,
        outline=msgspec.json.encode(lineup).decode(),
    )


def testbed_of(sample: Sample) -> str:
    board = sample.chip.board.name if sample.chip.board else UNKNOWN
    return f"{board}x{sample.devices}" if sample.devices > 1 else board


def _lineup(sample: Sample, frames: list[tuple[str, ...]]) -> Lineup:
    """`frames` has the text of the lines on the stack, for each of the trace's places."""
    numbers: dict[OutlineOp, int] = {}

    @cache
    def number(desc: int, place: int | None, cores: int | None) -> int:
        op, source = sample.descriptions[desc], sample.source_of(place)
        inputs, outputs = (
            _lasting(cells).replace(",", "").replace(CELL_END, ",")
            for cells in (op.input_cells, op.output_cells)
        )
        settings = _lasting(op.attribute_text)
        code = () if place is None else frames[place][:_FRAMES]
        source = source and source.relative_to(str(Path.cwd()))
        name = op.name or "(unnamed)"
        one = OutlineOp(name, source, code, inputs, outputs, op.fidelity, cores, settings)
        return numbers.setdefault(one, len(numbers))

    order = [number(*row) for row in sample.ops.select("desc", "place", "cores").rows()]
    sections = [(one.group, one.stop - one.start) for one in sections_of(sample.stack, len(order))]
    return Lineup([*numbers], [*map(name_of, numbers)], order, sections)


def _lasting(text: str) -> str:
    """Without addresses, seeds and the chip's number, which differ from night to night."""
    return re.sub(INCIDENTAL, lambda found: re.sub(r"(?<=: ').*(?=')|^[^'].*", "", found[0]), text)


def _date_in(path: Path) -> datetime | None:
    with suppress(IndexError, ValueError):
        named = datetime.strptime(_DATE.findall(path.name)[-1], "%Y_%m_%d_%H_%M_%S")
        return named.replace(tzinfo=timezone.utc)
    return None


def _modified(path: Path) -> datetime:
    with suppress(OSError):
        return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    return datetime.now(timezone.utc)
