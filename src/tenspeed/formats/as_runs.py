"""Each kind of result as the history's `Run`. docs/history.md says what goes where."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tenspeed.formats.benchmark import BenchmarkRun, record_of
from tenspeed.formats.model_reports import ModelReport
from tenspeed.formats.sweep import Result, Sweep, moment
from tenspeed.formats.targets import MARGINS
from tenspeed.records import KERNEL_TIME, MAIN, RERUN, UNKNOWN, Measurement, Run

Note = Callable[[str], None]  # takes an oddity of the file

_DASHBOARD_SHAPES = {"32,32": "small", "1024,1024": "large"}
_HIGHER = re.compile(
    r"/s\b|per_s|throughput|tokens|fps|accuracy|pcc|top_?[15]|bandwidth|flops|^tsu", re.I
)
_TIME = re.compile(r"time|latency|duration|ttft|^[nµum]?s$", re.I)
_UNITS = {r"\[ns\]|-(?:avg|min|max)$|_ns$": "ns", r"/s\b|per_s": "/s", r"_s$": "s", r"_ms$": "ms"}
_NO_MEASUREMENT = re.compile("(?:Lower|Upper) Threshold |expected_")
_COPIED = timedelta(minutes=10)  # a result so much older than its sweep was not measured in it


@dataclass(frozen=True)
class Given:
    """What the user said, which wins; and what to assume where a file says nothing."""

    testbed: str | None = None
    branch: str | None = None
    commit: str | None = None
    time: datetime | None = None
    assumed_testbed: str = UNKNOWN

    def testbed_of(self, own: str | None) -> str:
        return self.testbed or own or self.assumed_testbed

    def branch_of(self, own: str | None) -> str:
        branch = self.branch or own or MAIN
        return MAIN if branch == "master" else branch


def higher_is_better(*names: str) -> bool:
    """By the first of the names that tells."""
    for name in names:
        if _TIME.search(name) or _HIGHER.search(name):
            return not _TIME.search(name)
    return False


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:24]


def of_sweep(sweep: Sweep, original: bytes, given: Given, note: Note) -> Run:
    about, start = sweep.metadata, sweep.start
    methods = Counter(result.method or "isolated" for result in sweep.results)
    method = max(sorted(methods), key=methods.__getitem__, default=about.method or "isolated")
    found: dict[str, Measurement] = {}
    for name, why in about.reasons.items():
        found[name] = Measurement(name, [], failure=why)
    for result in sweep.results:
        name, samples = result.test_name, [sample for sample in result.runs if sample > 0]
        if len(samples) < len(result.runs):
            note("a duration is zero or negative, and was left out")
        elif samples and not math.isclose(
            sum(samples) / len(samples), result.average_duration_ns, rel_tol=0.001
        ):
            note(
                "averages disagree with their samples, as after an edit by hand; the samples count"
            )
        if name in found and found[name].samples:
            note("a test is listed twice; the later one counts")
        # A test that a rerun took in the other way is a series of its own.
        metric = KERNEL_TIME + f" ({result.method or 'isolated'})" * (
            (result.method or "isolated") != method
        )
        failure = about.failures.get(name) or (None if samples else "it has no valid sample")
        found[name] = Measurement(name, samples, metric, failure=failure)

    oddities = {
        "every test failed, so it counts as an outage": about.failed_test_names
        and not sweep.results,
        "its counts disagree with its lists; the lists count": (
            about.successful_tests,
            about.failed_tests,
        )
        != (len(sweep.results), len(about.failed_test_names)),
        "its time has no offset, and is taken for UTC": not re.search(
            r"(?:Z|[+-]\d\d:?\d\d)$", about.measurement_date
        ),
        "its commit is unknown": about.git_commit_id == UNKNOWN and not given.commit,
        "some results are older than the sweep, so they were carried over or copied": _copied(
            sweep.results, start
        ),
    }
    for oddity in (text for text, holds in oddities.items() if holds):
        note(oddity)
    shard = about.shard.index if about.shard and about.shard.count > 1 else 0
    aside = "it is one shard of a sweep" if shard else None
    aside = aside or ("it is unfinished" if about.unfinished and not about.sharded else None)
    aside = aside or ("it mixes commits, boards or shapes" if about.mixed else None)
    if aside:
        note(f"{aside}, so it is stored but is in no series")
    results = sorted((one.test_name, one.timestamp, one.runs) for one in sweep.results)
    return Run(
        testbed=given.testbed_of(_testbed(sweep, given)),
        branch=given.branch_of(about.git_branch),
        method=method,
        time=start,
        commit=given.commit or about.git_commit_id,
        measurements=[*found.values()],
        identity=f"{start.timestamp()} {about.git_commit_id} {shard}",
        aside=aside,
        echo=digest(results) + RERUN * about.rerun_mode if results else None,
        original=original,
    )


def _copied(results: list[Result], start: datetime) -> bool:
    with suppress(ValueError):
        oldest = min((result.timestamp for result in results), default=None)
        return oldest is not None and moment(oldest) < start - _COPIED
    return False


def _testbed(sweep: Sweep, given: Given) -> str | None:
    about = sweep.metadata
    if not about.board or (not about.shape and given.assumed_testbed != UNKNOWN):
        return None
    shape = re.sub("^(?:1,)+(?=.*,)", "", about.shape or "")
    words = [_DASHBOARD_SHAPES.get(shape, shape.replace(",", "x")), *sorted(about.options.values())]
    return "/".join(filter(None, [about.board, "-".join(filter(None, words))]))


def of_benchmark(record: BenchmarkRun, given: Given, identity: str | None = None) -> Run:
    """The iterations of a step, less its warm-up, are the samples."""
    setting = (record.config_params or {}).get("setting")
    model = record.ml_model_name + f" ({setting})" * bool(setting)
    steps = defaultdict(set)
    for one in record.measurements:
        steps[one.name].add(one.step_name)
    samples = defaultdict(list)
    for one in record.measurements:
        if not _NO_MEASUREMENT.match(one.name) and one.iteration >= (
            one.step_warm_up_num_iterations or 0
        ):
            samples[f"{one.step_name} " * (len(steps[one.name]) > 1) + one.name].append(one.value)
    sizes = {
        "batch": record.batch_size,
        "layers": record.num_layers,
        "length": record.input_sequence_length,
    }
    device = record.device_info or {}
    card = next((str(device[key]) for key in ("sku", "card_type") if device.get(key)), None)
    return Run(
        testbed=given.testbed_of(card if card != UNKNOWN else None),
        branch=given.branch_of(record.git_branch_name),
        workload=", ".join([model, *(f"{what} {size}" for what, size in sizes.items() if size)]),
        method=record.run_type,
        time=given.time or record.run_start_ts,
        commit=given.commit or record.git_commit_hash or UNKNOWN,
        measurements=[
            Measurement(model, values, name, unit := _unit(name), higher_is_better(unit, name))
            for name, values in samples.items()
        ],
        identity=identity or digest([record.run_start_ts.timestamp(), record.run_type, samples]),
    )


def _unit(name: str) -> str:
    return next((unit for sign, unit in _UNITS.items() if re.search(sign, name, re.I)), "")


def of_model_report(report: ModelReport, given: Given) -> list[Run]:
    """A run for each model. Its file has only a date, so the figures tell two of one day apart."""
    own = replace(given, branch=given.branch or report.branch, commit=given.commit or report.commit)
    day = re.findall(r"\d{4}_\d\d_\d\d", report.path.name)[-1:]
    return [
        of_benchmark(
            record_of(row, report.time), own, digest([day, row.kind, sorted(row.figures.items())])
        )
        for row in report.rows
    ]


def of_gate(
    groups: Mapping[str, Mapping[str, Mapping[str, float]]],
    workload: str,
    time: datetime,
    given: Given,
) -> Run:
    """`groups` is as in tt-metal's measurements export."""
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
        method="gate",
        time=given.time or time,
        commit=given.commit or UNKNOWN,
        measurements=[
            Measurement(test, [value], metric)
            if math.isfinite(value)
            else Measurement(test, [], metric, failure="unmeasured")
            for test, metric, value in figures
        ],
        identity=digest([given.commit, given.time, sorted(figures)]),
    )
