"""Many tests in one launch: what each took, and who is to blame when the launch goes wrong."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from tenspeed.errors import TenspeedError
from tenspeed.measure.process import Tail
from tenspeed.measure.profiler import Command, Launch, Profiler
from tenspeed.trace.model import Trace

_OUTSIDE_TESTS_S = 900  # to import and collect, or to write the report
_T = TypeVar("_T")
_NO_OP = "it passed, but the profiler recorded no device op in it"


@dataclass(frozen=True)
class Attempt:
    test: str  # its node id
    kind: str  # passed, failed or skipped; or fatal, if it took the launch down
    kernel_ns: int | None = None
    reason: str = ""  # one that passed may have failed in its teardown
    seconds: float = 0


@dataclass(frozen=True)
class Outcome:
    attempts: list[Attempt]
    again: list[list[str]]  # batches of the tests that are still to be measured
    hung: bool
    card_suspect: bool  # no sample, and a hang or a fault that no test is to blame for
    board: str | None
    log: bytes  # its end, if anything went wrong


@dataclass
class _Events:
    """What the plugin has noted so far."""

    launch: Launch
    read: int = 0
    last: float = field(default_factory=time.monotonic)
    texts: dict[str, dict[str, str]] = field(default_factory=dict)  # by event, then test
    times: dict[tuple[str, str], float] = field(default_factory=dict)

    def update(self) -> "_Events":
        with (self.launch.folder / "events.jsonl").open("a+b") as file:
            file.seek(self.read)
            for line in (line for line in file if line.endswith(b"\n")):
                event, test, text, when = json.loads(line)
                self.texts.setdefault(event, {}).setdefault(test, text)
                self.times[event, test] = when
                self.read += len(line)
                if event in ("started", "finished"):
                    self.last = time.monotonic()
        return self

    def __getitem__(self, event: str) -> dict[str, str]:
        return self.texts.get(event, {})

    @property
    def running(self) -> str | None:
        return next((test for test in self["started"] if test not in self["finished"]), None)

    def seconds(self, test: str) -> float:
        end = self.times.get(("finished", test), time.time())
        return end - self.times.get(("started", test), end)


def collect(profiler: Profiler, command: Command) -> dict[str, str]:
    """Each test's node id and its name: pytest's, or the id where names collide."""
    start = time.monotonic()
    with profiler.collect(command, lambda _: time.monotonic() - start < _OUTSIDE_TESTS_S) as launch:
        events, where = _Events(launch).update(), " ".join(command.argv[1:])
        for place, why in events["broken"].items():
            raise TenspeedError(
                f"{place or where}: pytest cannot collect it ({why}). Correct that."
            )
        if launch.code not in (0, 5):
            why = "it took too long" if launch.code is None else launch.cause
            raise TenspeedError(
                f"{where}: pytest cannot collect it ({why}). Try it with pytest alone."
            )
    if not events["collected"]:
        raise TenspeedError(f"{where}: pytest finds no tests there. Check the path, and any -k.")
    times = Counter(events["collected"].values())
    return {test: name if times[name] == 1 else test for test, name in events["collected"].items()}


def measure(
    profiler: Profiler,
    command: Command,
    tests: list[str],
    *,
    timeout_s: float,
    env: Mapping[str, str],
    go_on: Callable[[int], bool],
    keep: Callable[[Path], object] = lambda _: None,
) -> Outcome:
    """`go_on` is told how many tests have run, and `keep` of the trace before it is removed.

    Every launch settles a test or halves a batch.
    """
    seen: list[_Events] = []

    def watch(launch: Launch) -> bool:
        if not seen or seen[-1].launch is not launch:
            seen.append(_Events(launch))
        events = seen[-1].update()
        limit = timeout_s if events.running else max(timeout_s, _OUTSIDE_TESTS_S)
        return go_on(len(events["finished"])) and time.monotonic() - events.last < limit

    env = {**command.env, **env, "TENSPEED_EXIT_SECONDS": str(math.ceil(timeout_s))}
    with profiler.launch(replace(command, env=env), watch, tests=tests) as launch:
        events = seen[-1]
        # After a timeout, the culprit is the test that was running when we gave up.
        culprit = events.running if launch.code is None else events.update().running
        outcome = _outcome(launch, events.update(), tests, culprit, timeout_s)
        if launch.csv:
            keep(launch.csv)
        return outcome


def _outcome(
    launch: Launch, events: _Events, tests: list[str], culprit: str | None, timeout_s: float
) -> Outcome:
    files: dict[str, list[str]] = {}
    for test in tests:
        files.setdefault(test.partition("::")[0], []).append(test)
    if not (events["started"] or events["broken"]) and len(files) > 1:
        # One file may have crashed on import.
        halves = _halves([*files.values()])
        again = [[test for file in half for test in file] for half in halves]
        return Outcome([], again, launch.code is None, True, None, Tail(launch.log).read())

    known = {test: _by_pytest(launch, events, test) for test in tests}
    if culprit:
        if launch.code is None:
            why = f"it timed out after {timeout_s:g} s"
        else:
            crash = launch.crash or events["exited"].get("")
            why = f"it crashed ({crash})" if crash else "it crashed"
        known[culprit] = Attempt(culprit, "fatal", reason=why)
    passed = [test for test in tests if not known[test] and test in events["finished"]]
    waiting = [test for test in tests if not known[test] and test not in events["finished"]]

    trace = None if launch.dropped else launch.trace
    if trace:
        known |= _samples(trace, tests, passed)
    lost = [test for test in passed if not known[test]]
    whole = launch.code == 0 and not (culprit or launch.dropped)
    if whole:
        known |= {test: Attempt(test, "failed", reason=_NO_OP) for test in lost}
        again = [waiting]
    elif len(lost) < len(tests):
        again = [lost, waiting]
    elif len(tests) > 1:
        again = _halves(lost)
    else:
        cause = "the profiler dropped its markers" if launch.dropped else launch.cause
        why = f"it passed, but its launch gave no report ({cause})"
        known |= {test: Attempt(test, "fatal", reason=why) for test in lost}
        again = []

    attempts = [
        replace(
            one, seconds=events.seconds(test), reason=one.reason or events["untidy"].get(test, "")
        )
        for test, one in known.items()
        if one
    ]
    blameless = not culprit and not (whole and events["started"])
    sampled = any(one.kernel_ns for one in attempts)
    went_wrong = not whole or any(one.reason and one.kind != "skipped" for one in attempts)
    return Outcome(
        attempts=attempts,
        again=[batch for batch in again if batch],
        hung=launch.code is None,
        card_suspect=(blameless or launch.code is None) and not sampled,
        board=trace.chip.board.name if trace and trace.chip.board else None,
        log=Tail(launch.log).read() if went_wrong else b"",
    )


def _halves(items: list[_T]) -> list[list[_T]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]


def _by_pytest(launch: Launch, events: _Events, test: str) -> Attempt | None:
    """None if it passed, or its turn did not come."""
    for kind in ("failed", "skipped"):
        if test in events[kind]:
            return Attempt(test, kind, reason=events[kind][test])
    if test in events["collected"] and events["started"]:
        return None
    broken = (why for place, why in events["broken"].items() if test.startswith(place))
    if why := next(broken, None):
        why = f"under the profiler, pytest cannot collect it ({why})"
    elif events["collected"] and test not in events["collected"]:
        why = "pytest did not collect it again; does its id vary?"
    return Attempt(test, "failed", reason=why or f"its launch ran no test ({launch.cause})")


def _samples(trace: Trace, tests: list[str], passed: list[str]) -> dict[str, Attempt]:
    """The kernel time between each test's signposts, where the trace has both."""
    places = {signpost.title: signpost.position for signpost in trace.signposts}
    ops, samples = trace.ops.select("kind", "kernel_ns"), {}
    for number, test in enumerate(tests):
        start, stop = (places.get(f"tenspeed_{number}_{edge}") for edge in ("begin", "end"))
        if test in passed and start is not None and stop is not None:
            times = ops[start:stop].filter(kind="device")["kernel_ns"]
            untimed = f"{times.null_count()} of its {len(times)} ops have no valid time"
            if times.null_count() or not times.sum():
                samples[test] = Attempt(test, "failed", reason=untimed if len(times) else _NO_OP)
            else:
                samples[test] = Attempt(test, "passed", int(times.sum()))
    return samples
