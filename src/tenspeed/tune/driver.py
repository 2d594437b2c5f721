"""Tuning: propose candidates, check them on the mock, and time them on a card."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tenspeed import files
from tenspeed.calls.recorded import NotRebuilt
from tenspeed.errors import TenspeedError
from tenspeed.explain.report import Report, report
from tenspeed.formats.sweep import Sweep
from tenspeed.measure.profiler import Profiler
from tenspeed.sweep.driver import SweepRequest, Swept
from tenspeed.trace.model import Trace
from tenspeed.tune.check import check
from tenspeed.tune.chosen import calls_in, calls_named, top_calls
from tenspeed.tune.timing import NOT_MEASURED, SAMPLES_AGAIN, time_candidates
from tenspeed.tune.trials import Trial, TunedCall
from tenspeed.tune.tune_file import MARK, tune_file
from tenspeed.units import count

_PCC_FOLDER = "TENSPEED_PCC_DIR"  # where the tests write how well each output agrees


@dataclass
class Tuned:
    subjects: list[TunedCall]
    report: Report
    path: Path  # of the test file
    timed: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        """Whether a call could not be tuned, or not to the end. A bad candidate is no failure."""
        unfinished = any(t.reason == NOT_MEASURED for one in self.subjects for t in one.trials)
        return unfinished or any(one.trials[0].reason for one in self.subjects)


def checked(
    profiler: Profiler, trace: Trace, ids: Sequence[int], folder: Path, *, less_precise: bool
) -> Tuned:
    """All that needs no card. It leaves the accepted candidates in `folder/test_tune.py`."""
    found = report(trace)
    calls = calls_named(trace, ids) if ids else top_calls(found)
    if len({one.mesh for one in calls.values()}) > 1:
        raise TenspeedError(
            f"{trace.sources[0]}: these ops ran on different devices. Tune each device's apart."
        )
    path = folder / "test_tune.py"
    if path.is_file() and MARK.encode() not in path.read_bytes():
        raise TenspeedError(f"{path}: tenspeed did not write it. Give -o another folder.")
    in_pass = calls_in(found, calls.values())
    subjects = [TunedCall(n, one, in_pass[one.form], less_precise) for n, one in calls.items()]
    try:
        total = sum(len(subject.candidates) for subject in subjects)
    except NotRebuilt as why:
        raise TenspeedError(
            f"{trace.sources[0]}: a call cannot be tuned, since {why}. Make the plan again."
        ) from why
    files.make_folder(folder)
    profiler.say(f"Checking {count(total, 'candidate')} on a mock board.")
    check(profiler.software, subjects, profiler.say)
    files.write(path, tune_file(subjects, lambda one: one.accepted).encode())
    return Tuned(subjects, found, path, warnings=[*trace.warnings])


def measure(
    tuned: Tuned, request: SweepRequest, run: Callable[[SweepRequest, bool], Swept]
) -> None:
    """`request` has the user's flags, and `run` sweeps, here or on Slurm, and is told whether
    the tests must stay on one card."""
    pccs = request.output / "pcc"
    files.make_folder(pccs)

    def sweep(trials: Sequence[Trial], attempt: int) -> Sweep:
        tests = [f"{tuned.path}::test_tune[{one.name}]" for one in trials]
        own = replace(request, tests=tests, output=request.output / "candidates")
        if attempt:  # on one card, so that the two are side by side
            folder = request.output / f"winners_{attempt}"
            own = replace(own, output=folder, repeat=SAMPLES_AGAIN, cards=request.cards[:1])
        done = run(own, bool(attempt))
        tuned.warnings += [one for one in done.warnings if one not in tuned.warnings]
        return done.sweep

    os.environ[_PCC_FOLDER] = str(pccs.absolute())
    try:
        time_candidates(tuned.subjects, sweep)
    finally:
        del os.environ[_PCC_FOLDER]
    tuned.timed = True
    for subject in tuned.subjects:
        for trial in subject.trials:
            with suppress(FileNotFoundError, ValueError):  # its test failed, or was killed
                compared = json.loads((pccs / f"{trial.name}.json").read_bytes())
                trial.pcc = compared["pcc"]
                subject.compared &= compared["varies"]
