"""Each kind of result as the history's `Run`. docs/store.md says what goes where."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

from tenspeed.formats.benchmark import BenchmarkRun, record_of
from tenspeed.formats.model_reports import ModelReport
from tenspeed.formats.model_rows import DEVICE, END_TO_END
from tenspeed.formats.sweep import Result, Sweep, moment
from tenspeed.formats.targets import MARGINS
from tenspeed.records import KERNEL_TIME, MAIN, RERUN, UNKNOWN, Measurement, Run, digest

Note = Callable[[str], None]  # takes an oddity of the file

_DASHBOARD_SHAPES = {"32,32": "small", "1024,1024": "large"}
_RATE = re.compile(r"(?:/|\bper )(?:s|secs?|seconds?)\b")
_SENSE = re.compile(
    r"\b(?:(?:error|miss|failure) rate|\w*time|latency|duration|ttft|[nµum]?s|secs?|seconds|cycles"
    r"|(?P<higher>throughput|bandwidth|rate|speedup|accuracy|pcc|top ?[15]|tsu|[kmg]?hz|[fqir]ps"
    r"|[kmgt]?(?:bps|flops)))\b"
)
_UNITS = {r"\[ns\]|-(?:avg|min|max)$|_ns$": "ns", r"/s\b|per_s": "/s", r"_s$": "s", r"_ms$": "ms"}
_NO_MEASUREMENT = re.compile("(?:Lower|Upper) Threshold |expected_")
_COPIED = timedelta(minutes=10)  # a result so much older than its sweep was not measured in it


@dataclass(frozen=True)
class Given:
    """The testbed and the branch win over a file's. The rest is for a file that has none."""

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

    def commit_of(self, own: str | None) -> str:
        return own if own and own != UNKNOWN else self.commit or UNKNOWN


def higher_is_better(*names: str) -> bool:
    """By the first name that tells, and in that by the last word: `runtime_throughput` is one."""
    for name in names:
        words = re.sub("[_-]", " ", name.lower())
        if _RATE.search(words):
            return True
        if telling := [*_SENSE.finditer(words)]:
            return bool(telling[-1]["higher"])
    return False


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
        own = result.method or "isolated"  # a test that a rerun took in the other way stays apart
        metric = KERNEL_TIME if own == method else f"{KERNEL_TIME} ({own})"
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
        commit=given.commit_of(about.git_commit_id),
        measurements=[*found.values()],
        origin=digest(start.timestamp(), about.git_commit_id, shard),
        aside=aside,
        echo=digest(results) + (RERUN if about.rerun_mode else "") if results else None,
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


def shape_of(testbed: str) -> str | None:
    """For `--shape`, if it is not the usual one."""
    word = testbed.partition("/")[2].partition("-")[0]
    return "1,1,1024,1024" if word == "large" else word if word[:1].isdecimal() else None


def of_benchmark(record: BenchmarkRun, given: Given) -> Run:
    """The iterations of a step, less its warm-up, are the samples."""
    setting = (record.config_params or {}).get("setting")
    model = f"{record.ml_model_name} ({setting})" if setting else record.ml_model_name
    steps = defaultdict(set)
    for one in record.measurements:
        steps[one.name].add(one.step_name)
    samples = defaultdict(list)
    for one in record.measurements:
        if not _NO_MEASUREMENT.match(one.name) and one.iteration >= (
            one.step_warm_up_num_iterations or 0
        ):
            name = f"{one.step_name} {one.name}" if len(steps[one.name]) > 1 else one.name
            samples[name].append(one.value)
    sizes = {
        "batch": record.batch_size,
        "layers": record.num_layers,
        "length": record.input_sequence_length,
    }
    start = record.run_start_ts.astimezone(timezone.utc)
    # A model report has only a date, and its record is the same result.
    when = str(start.date()) if record.run_type in (END_TO_END, DEVICE) else start.timestamp()
    device = record.device_info or {}
    card = next((str(device[key]) for key in ("sku", "card_type") if device.get(key)), None)
    return Run(
        testbed=given.testbed_of(card if card != UNKNOWN else None),
        branch=given.branch_of(record.git_branch_name),
        workload=", ".join([model, *(f"{what} {size}" for what, size in sizes.items() if size)]),
        method=record.run_type,
        time=start,
        commit=given.commit_of(record.git_commit_hash),
        measurements=[
            Measurement(model, values, name, unit := _unit(name), higher_is_better(unit, name))
            for name, values in samples.items()
        ],
        origin=digest(when, record.run_type, sorted(samples.items())),
    )


def _unit(name: str) -> str:
    return next((unit for sign, unit in _UNITS.items() if re.search(sign, name, re.I)), "")


def of_model_report(report: ModelReport, given: Given) -> list[Run]:
    own = replace(
        given, branch=given.branch_of(report.branch), commit=given.commit_of(report.commit)
    )
    return [of_benchmark(record_of(row, given.time or report.time), own) for row in report.rows]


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
        commit=given.commit_of(None),
        measurements=[
            Measurement(test, [value], metric)
            if math.isfinite(value)
            else Measurement(test, [], metric, failure="unmeasured")
            for test, metric, value in figures
        ],
        origin=digest(given.commit, given.time and given.time.timestamp(), sorted(figures)),
    )
