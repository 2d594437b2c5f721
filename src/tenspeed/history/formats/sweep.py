"""A sweep's JSON result, as one run."""

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from tenspeed.formats.sweep import PREFIX, Result, Sweep, moment, parse_sweep
from tenspeed.history.formats.base import Format, Given, Note, ResultFile
from tenspeed.records import KERNEL_TIME, RERUN, UNKNOWN, Measurement, Run, digest

_OWN_METADATA = {"measurement_date", "git_commit_id", "failed_test_names", "rerun_mode"}
_DASHBOARD_SHAPES = {"32,32": "small", "1024,1024": "large"}
_COPIED_AGE = timedelta(minutes=10)  # a result this much older than its sweep was copied into it
_AVERAGE_TOLERANCE = 0.001  # relative: a stored average may be rounded


def _recognises(file: ResultFile) -> bool:
    metadata = file.fields.get("metadata")
    return isinstance(metadata, dict) and metadata.keys() >= _OWN_METADATA


def _resembles(file: ResultFile) -> bool:
    """A damaged sweep still has its name, some of its metadata, or its results."""
    match file.fields:
        case {"metadata": dict(metadata)} if metadata.keys() & _OWN_METADATA:
            return True
        case {"results": [{"average_duration_ns": _}, *_]}:
            return True
    return bool(file.fields) and file.path.name.startswith(PREFIX)


def _read(file: ResultFile, given: Given, note: Note) -> list[Run]:
    sweep = parse_sweep(file.path, file.document)
    about, start = sweep.metadata, sweep.start
    methods = Counter(result.method or "isolated" for result in sweep.results)
    method = max(sorted(methods), key=methods.__getitem__, default=about.method or "isolated")
    measurements = _measurements(sweep, method, note)
    _note_oddities(sweep, given, note)
    shard = about.shard.index if about.shard and about.shard.count > 1 else 0
    if aside := _why_aside(sweep, shard, file.path.name):
        note(f"{aside}, so it is stored but is in no series")
    results = sorted((one.test_name, one.timestamp, one.runs) for one in sweep.results)
    run = Run(
        testbed=given.testbed_of(_testbed(sweep, given)),
        branch=given.branch_of(about.git_branch),
        method=method,
        time=start,
        commit=given.commit_of(about.git_commit_id),
        measurements=measurements,
        origin=digest(start.timestamp(), about.git_commit_id, shard),
        aside=aside,
        echo=digest(results) + (RERUN if about.rerun_mode else "") if results else None,
        original=file.content,
        host=about.host,
    )
    return [run]


def _measurements(sweep: Sweep, method: str, note: Note) -> list[Measurement]:
    about = sweep.metadata
    found: dict[str, Measurement] = {}
    for name, why in about.reasons.items():
        found[name] = Measurement(name, [], failure=why)
    for result in sweep.results:
        name, samples = result.test_name, [sample for sample in result.runs if sample > 0]
        if len(samples) < len(result.runs):
            note("a duration is zero or negative, and was left out")
        elif samples and not math.isclose(
            sum(samples) / len(samples), result.average_duration_ns, rel_tol=_AVERAGE_TOLERANCE
        ):
            note(
                "averages disagree with their samples, as after an edit by hand; the samples count"
            )
        if name in found and found[name].samples:
            note("a test is listed twice; the later one counts")
        # A test that a rerun measured by the other method gets a series of its own.
        own = result.method or "isolated"
        metric = KERNEL_TIME if own == method else f"{KERNEL_TIME} ({own})"
        failure = about.failures.get(name) or (None if samples else "it has no valid sample")
        found[name] = Measurement(name, samples, metric, failure=failure)
    return [*found.values()]


def _note_oddities(sweep: Sweep, given: Given, note: Note) -> None:
    about = sweep.metadata
    if about.failed_test_names and not sweep.results:
        note("every test failed, so it counts as an outage")
    listed = len(sweep.results), len(about.failed_test_names)
    if (about.successful_tests, about.failed_tests) != listed:
        note("its counts disagree with its lists; the lists count")
    if not re.search(r"(?:Z|[+-]\d\d:?\d\d)$", about.measurement_date):
        note("its time has no offset, and is taken for UTC")
    if about.git_commit_id == UNKNOWN and not given.commit:
        note("its commit is unknown")
    if _copied(sweep.results, sweep.start):
        note("some results are older than the sweep, so they were carried over or copied")


def _why_aside(sweep: Sweep, shard: int, file_name: str) -> str | None:
    """Why the run is kept out of the series, if it is."""
    about = sweep.metadata
    if shard:
        return "it is one shard of a sweep"
    if about.unfinished and not about.sharded:
        return "it is unfinished"
    if about.mixed:
        return "it mixes commits, boards or shapes"
    return "it is unfinished" if "_partial" in file_name else None


def _copied(results: list[Result], start: datetime) -> bool:
    with suppress(ValueError):
        oldest = min((result.timestamp for result in results), default=None)
        return oldest is not None and moment(oldest) < start - _COPIED_AGE
    return False


def _testbed(sweep: Sweep, given: Given) -> str | None:
    about = sweep.metadata
    if not about.board or (not about.shape and given.assumed_testbed != UNKNOWN):
        return None
    shape = re.sub("^(?:1,)+(?=.*,)", "", about.shape or "")
    words = [_DASHBOARD_SHAPES.get(shape, shape.replace(",", "x")), *sorted(about.options.values())]
    return "/".join(filter(None, [about.board, "-".join(filter(None, words))]))


def shape_of(testbed: str) -> str | None:
    """The `--shape` that repeats a testbed's sweep, or None for the default shape."""
    word = testbed.partition("/")[2].partition("-")[0]
    return "1,1,1024,1024" if word == "large" else word if word[:1].isdecimal() else None


FORMAT = Format(
    name="sweep result",
    suffixes=(".json",),
    recognises=_recognises,
    resembles=_resembles,
    read=_read,
)
