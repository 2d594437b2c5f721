"""The history as a table with a row for each sample, and the runs that such rows make."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import cast

from tenspeed.errors import TenspeedError
from tenspeed.history.formats.base import Given, Note, ResultFile
from tenspeed.history.formats.direction import higher_is_better
from tenspeed.records import Measurement, Run, digest

RUN_COLUMNS = ("run", "testbed", "branch", "workload", "method", "time", "commit", "aside")
SAMPLE_COLUMNS = ("test", "metric", "unit", "better", "value", "failure")
LATER_COLUMNS = ("host", "config")  # an export has them only if some run does
LABELS = tuple(column for column in (*RUN_COLUMNS, *LATER_COLUMNS) if column != "time")
# A time in ISO form, the `LABELS`, and the `SAMPLE_COLUMNS` with a plain value. Any may be empty.
SampleRow = tuple[str, tuple[str, ...], tuple[str, ...]]
_EXPORTED = re.compile("[0-9a-f]{24}")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?", re.I)  # not `sum` or `mean`, which are ops too
_ROUNDING = 1e-3  # a sheet saves its figures as it shows them
_Tests = dict[tuple[str, ...], Measurement]


def runs_of(file: ResultFile, rows: Iterable[SampleRow], given: Given, note: Note) -> list[Run]:
    """Rows of one test in one run are its samples."""
    runs: dict[tuple[str, ...], _Tests] = defaultdict(dict)
    hosts = defaultdict(set)
    last, tests = None, _Tests()
    for written, labels, sample in rows:
        if last != (last := (written, labels)):  # most rows are of the last one's run
            *others, host, config = labels
            if config and not _is_object(config):
                note("its `config` is no JSON object, and is left out")
                config = ""
            tests = runs[key := (written, *others, config)]
            hosts[key].add(host)
        if sample[0] or sample[4] or not labels[0]:  # else an exported run with nothing in it
            _add(tests, sample, note)
    if not runs:
        raise TenspeedError(f"{file.path}: it has a header and no values. Add some.")
    if not _EXPORTED.fullmatch(labels[0]) and _is_total(labels, sample, runs.values()):
        note("its last row looks like a total, and is stored like any other; if it is, delete it")
    made = []
    for nth, (key, tests) in enumerate(runs.items()):
        written, name, testbed, branch, workload, method, commit, aside, config = key
        time = datetime.fromisoformat(written) if written else given.time
        commit, exported = given.commit_of(commit), _EXPORTED.fullmatch(name)
        if config and not exported:
            config = json.dumps(json.loads(config), sort_keys=True)
        # Runs of one time and commit differ in their tests. With no time, the values count too.
        held = sorted((test, [] if time else sorted(one.samples)) for test, one in tests.items())
        same = name, method, commit, time and time.timestamp(), held, *filter(None, [config])
        made.append(
            Run(
                testbed=given.testbed_of(testbed),
                branch=given.branch_of(branch),
                workload=workload,
                method=method or "csv",
                time=time or file.modified + timedelta(microseconds=nth),  # the rows' order
                commit=commit,
                measurements=[*tests.values()],
                origin=name if exported else digest(*same),
                aside=aside or None,
                host=(len(hosts[key]) == 1 and hosts[key].pop()) or None,
                config=config or None,
            )
        )
    return made


def _is_total(labels: tuple[str, ...], sample: tuple[str, ...], runs: Iterable[_Tests]) -> bool:
    """Whether a row is called a total, or its value is the sum of the others in its column."""
    test, metric, _, _, value, _ = sample
    if any(map(_TOTAL.fullmatch, (test, *labels))):
        return True
    same = (one for tests in runs for key, one in tests.items() if key[1] == metric)
    column = [number for one in same for number in one.samples if number]  # with its own value
    return len(column) > 2 and math.isclose(sum(column), 2 * float(value or 0), rel_tol=_ROUNDING)


@lru_cache(maxsize=256)
def _is_object(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict)
    return False


_by_name = lru_cache(maxsize=2**14)(higher_is_better)


def _add(tests: _Tests, sample: tuple[str, ...], note: Note) -> None:
    test, metric, unit, better, value, failure = sample
    if not test:
        raise ValueError("it has no name")
    if better.lower() not in ("", "higher", "lower"):
        raise ValueError(f"better is {better!r}, and not higher or lower")
    if (one := tests.get(key := (test, metric, unit))) is None:
        higher = better.lower() == "higher" if better else _by_name(unit, metric, test)
        if higher and not better and not _by_name(unit):
            name = metric or test
            note(f"by its name, more {name!r} is taken for better; a `better` column decides")
        why = failure or (None if value else "it has no value")
        one = tests[key] = Measurement(test, [], metric or "value", unit, higher, why)
    if value:
        if not math.isfinite(number := float(value)):
            raise ValueError(f"the value {value[:40]!r} is too large")
        cast(list[float], one.samples).append(number)
