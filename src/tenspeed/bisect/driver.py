"""A bisection in the user's checkout, with its samples kept so that a second try resumes."""

import shutil
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tenspeed import files
from tenspeed.bisect.checkout import Checkout
from tenspeed.bisect.failures import FAILED, PASSED, failure_search
from tenspeed.bisect.gauges import ByCommand, ByTests, Failed, Unmeasurable, shell, traces_in
from tenspeed.bisect.result import Bisection
from tenspeed.bisect.search import Found, exact_search, search
from tenspeed.bisect.workload import ByWorkload, Workload
from tenspeed.compare.diff import Diff, diff
from tenspeed.errors import TenspeedError
from tenspeed.measure.git import GitError
from tenspeed.measure.profiler import Command
from tenspeed.records import digest
from tenspeed.trace.load import load_runs
from tenspeed.units import count

_TRIES_PER_SAMPLE = 3  # at one sample, before its commit is skipped
_FAILURE = "failure.txt"


@dataclass(frozen=True)
class BisectRequest:
    """The flags of `tenspeed bisect`."""

    good: str | None
    bad: str | None
    build: str | None
    measure: str | None
    command: Command | None  # what follows --
    test: str | None
    shape: str | None
    python: str | None
    timeout: float
    fresh: bool
    arch: str | None
    workload: Workload | None = None  # of a model's event
    pass_or_fail: bool = False  # of an event in which tests began to fail


def bisect(request: BisectRequest, say: Callable[[str], None]) -> Bisection:
    if not (request.good and request.bad):
        raise TenspeedError("The range is not known. Give --good and --bad, or --event.")
    if request.command and not (request.command.is_pytest or request.workload):
        raise TenspeedError("Only pytest may follow --. Give other commands as --measure.")
    if not (request.measure or request.command or request.test or request.workload):
        raise TenspeedError(
            "There is nothing to measure. Give --measure, --test or -- pytest ARGS."
        )
    checkout = Checkout(say)
    with checkout.borrowed(), ExitStack() as stack:
        whole = line = checkout.line(*map(checkout.commit_id, (request.good, request.bad)))
        bench = _Bench(checkout, request, stack)
        say(f"{count(len(line) - 1, 'commit')} to search. Logs and samples are in {bench.folder}.")
        if request.workload:
            say(f"Sampling {request.workload.sampled}.")
        if not request.build:
            say("With no --build, nothing is compiled between commits.")
        found = outer = bench.search(line)
        if found.verdict == "unmeasured":
            raise bench.no_end(line)
        while found.verdict == "found":
            if not (side := checkout.merged_line(line[found.before], line[found.after])):
                break
            say(f"{line[found.after][:8]} is a merge. Searching the branch that it brought in.")
            inner = bench.search(side)
            if inner.verdict != "found" or (inner.percent or 0) * (found.percent or 0) < 0:
                break
            line, found = side, inner
    before, *suspects = line[found.before : found.after + 1]
    named = found.verdict in ("found", "hidden")
    return Bisection(
        verdict=found.verdict,
        good=whole[0],
        bad=whole[-1],
        last_good=before if named else None,
        suspects=[*map(checkout.describe, suspects)] if named else [],
        percent=found.percent,
        whole_percent=outer.whole_percent,
        confidence=found.confidence,
        samples={c: bench.samples[c] for c in (*whole, *line) if c in bench.samples},
        skipped={c: bench.skipped[c] for c in (*whole, *line) if c in bench.skipped},
        builds=bench.builds if request.build else 0,
        diff=bench.diff(before, suspects[-1]) if named else None,
        sampled=request.workload.sampled if request.workload else None,
        exact=bench.exact,
        pass_or_fail=request.pass_or_fail,
        failure=bench.failure(suspects[-1]),
    )


class _Bench:
    """Gives the samples that are kept, and then takes new ones."""

    def __init__(self, checkout: Checkout, request: BisectRequest, stack: ExitStack) -> None:
        self.checkout, self.build, self.say = checkout, request.build, checkout.say
        self.gauge: ByCommand | ByTests | ByWorkload
        self.exact = bool(request.workload and request.workload.exact)
        self.pass_or_fail = request.pass_or_fail
        what: list[object]
        if request.measure:
            self.gauge, what = ByCommand(request.measure, checkout.top, request.timeout), []
        elif one := request.workload:
            self.gauge = ByWorkload(one, request.python, request.timeout, self.say)
            what = [one.sampled, repr(one.figure), request.python, str(Path.cwd())]
        else:
            arguments = (request.command.argv[1:] or ["."]) if request.command else []
            tests = arguments, request.test, request.shape, request.python
            self.gauge = ByTests(*tests, request.timeout, self.say, stack)
            what = [*tests, str(Path.cwd())]
        what += ["pass or fail"] if self.pass_or_fail else []
        key = digest(socket.gethostname(), request.build, request.measure, what)
        self.folder = checkout.folder / key[:12]
        if request.fresh:
            shutil.rmtree(self.folder, ignore_errors=True)
        files.make_folder(self.folder)
        self.at: str | None = None
        self.builds = 0
        self.skipped: dict[str, str] = {}  # and why. Not kept, since the cause may be put right
        try:
            self.samples = msgspec.json.decode(self._file.read_bytes(), type=dict[str, list[float]])
        except (FileNotFoundError, msgspec.DecodeError):
            self.samples = {}
        if known := sum(map(len, self.samples.values())):
            self.say(f"Going on from {count(known, 'kept sample')}; --fresh starts anew.")

    @property
    def _file(self) -> Path:
        return self.folder / "samples.json"

    def search(self, line: list[str]) -> Found:
        given = Counter[str]()

        def measure(number: int) -> float | None:
            commit = line[number]
            if given[commit] == len(self.samples.get(commit, [])):
                if commit not in self.skipped:
                    self._take(commit)
                if commit in self.skipped:
                    return None
            given[commit] += 1
            return self.samples[commit][given[commit] - 1]

        method = failure_search if self.pass_or_fail else exact_search if self.exact else search
        return method(len(line) - 1, measure)

    def _take(self, commit: str) -> None:
        folder = self.folder / commit[:12]
        files.make_folder(folder)
        try:
            if commit != self.at:
                self._build(commit, folder)
            value = self._sample(folder)
            self.samples.setdefault(commit, []).append(value)
            files.write(self._file, msgspec.json.encode(self.samples))
            outcome = self.failure(commit) if value == FAILED else "passed"
            shown = outcome if self.pass_or_fail else f"{value:,.10g}"
            self.say(f"  sample {len(self.samples[commit])}: {shown}")
        except Unmeasurable as why:
            self.skipped[commit] = str(why)
            self.say(f"  skipped, since {why}")

    def _build(self, commit: str, folder: Path) -> None:
        self.say(f"{commit[:8]} {self.checkout.describe(commit).subject[:90]}")
        self.at = None
        try:
            self.checkout.move_to(commit)
            self.builds += 1
            if self.build:
                shell(self.build, self.checkout.top, folder / "build.log")
        except GitError as error:
            raise Unmeasurable(f"git cannot check it out ({error})") from error
        except Unmeasurable as why:
            raise Unmeasurable(f"its build {why}") from why
        self.at = commit

    def _sample(self, folder: Path) -> float:
        for _ in range(_TRIES_PER_SAMPLE):
            try:
                return self._outcome(folder) if self.pass_or_fail else self.gauge.sample(folder)
            except Unmeasurable as error:
                why = error
        raise Unmeasurable(f"its measurement {why}")

    def _outcome(self, folder: Path) -> float:
        assert not isinstance(self.gauge, ByWorkload)
        try:
            self.gauge.check(folder)
        except Failed as why:
            files.write(folder / _FAILURE, str(why).encode(errors="replace"))
            (folder / "measure.log").replace(folder / "failure.log")  # a pass would overwrite it
            return FAILED
        return PASSED

    def failure(self, commit: str) -> str | None:
        path = self.folder / commit[:12] / _FAILURE
        return path.read_bytes().decode(errors="replace") if path.exists() else None

    def no_end(self, line: list[str]) -> TenspeedError:
        which, end = ("good", line[0]) if line[0] in self.skipped else ("bad", line[-1])
        return TenspeedError(
            f"The {which} commit {end[:8]} gives no sample, since {self.skipped[end]}. "
            f"Correct the command, or give another --{which}. Logs are in {self.folder / end[:12]}."
        )

    def diff(self, *commits: str) -> Diff | None:
        """The diff of the traces, or None: the bisection has its result without one."""
        before, after = (traces_in(self.folder / commit[:12]) for commit in commits)
        try:
            found = diff(load_runs(before), load_runs(after)) if before and after else None
            return found if isinstance(found, Diff) else None
        except TenspeedError as error:
            self.say(f"There is no diff of the ops: {error}")
            return None
