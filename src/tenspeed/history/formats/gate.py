"""The gate's measurements export, `{group: {key: {metric: value}}}`, as one run."""

import math
from collections.abc import Mapping
from datetime import datetime

import msgspec

from tenspeed.formats.targets import MARGINS
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.records import GATE, Measurement, Run, digest


def _resembles(file: ResultFile) -> bool:
    """The file has no field of its own to be recognised by, only its nesting and its metrics."""
    groups = (group for group in file.fields.values() if isinstance(group, dict))
    entries = (entry for group in groups for entry in group.values() if isinstance(entry, dict))
    return any(entry.keys() & MARGINS for entry in entries)


def _read(file: ResultFile, given: Given, _: Note) -> list[Run]:
    groups = msgspec.convert(file.document, dict[str, dict[str, dict[str, float]]])
    names = (name for group in groups.values() for entry in group.values() for name in entry)
    if any("margin" in name for name in names):
        raise ValueError("it holds targets")
    workload = file.path.stem.removeprefix("device_perf_measurements_")
    return [run_of(groups, workload, file.modified, given)]


def run_of(
    groups: Mapping[str, Mapping[str, Mapping[str, float]]],
    workload: str,
    time: datetime,
    given: Given,
) -> Run:
    figures = [
        (f"{group} {key}", metric, value)
        for group, entries in groups.items()
        for key, entry in entries.items()
        for metric, value in entry.items()
        if metric in MARGINS
    ]
    return Run(
        testbed=given.testbed_of(None),
        branch=given.branch_of(None),
        workload=workload,
        method=GATE,
        time=given.time or time,
        commit=given.commit_of(None),
        measurements=[
            Measurement(test, [value], metric)
            if math.isfinite(value)
            else Measurement(test, [], metric, failure="unmeasured")
            for test, metric, value in figures
        ],
        origin=digest(given.commit, given.time and given.time.timestamp(), sorted(figures)),
    )


FORMAT = Format(name="measurements export", suffixes=(".json",), resembles=_resembles, read=_read)
