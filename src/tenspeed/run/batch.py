"""Many tests in one launch: what each took, and who is to blame when the launch goes wrong."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tenspeed.errors import TenspeedError
from tenspeed.run.profiler import Command, Launch, Profiler
from tenspeed.trace.model import Trace

_OUTSIDE_TESTS_S = 900  # to import and collect, or to write the report
_NO_OP = "it passed, but the profiler recorded no device op in it"


@dataclass(frozen=True)
class Attempt:
    test: str  # its node id
    kind: str  # passed, failed or skipped; or fatal, if it took the launch down
    kernel_ns: int | None = None
    reason: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class Outcome:
    attempts: list[Attempt]
    again: list[list[str]]  # batches of the tests that are still to be measured
    hung: bool
    barren: bool  # the launch itself went wrong, and gave no sample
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
                self.last = time.monotonic() if event in ("started", "finished") else self.last
        return self

    def __getitem__(self, event: str) -> dict[str, str]:
        return self.texts.get(event, {})

    @property
    def running(self) -> str | None:
        return next((test for test in self["started"] if test not in self["finished"]), None)

    def seconds(self, test: str) -> float:
        return self.times.get(("finished", test), time.time()) - self.times["started", test]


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
) -> Outcome:
    """`go_on` is told how many tests have run. Every launch settles a test or halves a batch."""
    seen: list[_Events] = []

    def watch(launch: Launch) -> bool:
        if not seen or seen[-1].launch is not launch:
            seen.append(_Events(launch))
        events = seen[-1].update()
        limit = timeout_s if events.running else max(timeout_s, _OUTSIDE_TESTS_S)
        return go_on(len(events["finished"])) and time.monotonic() - events.last < limit

    with profiler.launch(command, watch, tests=tests, env=env) as launch:
        culprit = seen[-1].running if launch.code is None else seen[-1].update().running
        return _outcome(launch, seen[-1].update(), tests, culprit, timeout_s)


def _outcome(
    launch: Launch, events: _Events, tests: list[str], culprit: str | None, timeout_s: float
) -> Outcome:
    attempts = []

    def settle(test: str, kind: str, reason: str = "", kernel_ns: int | None = None) -> None:
        seconds = events.seconds(test) if test in events["started"] else 0
        attempts.append(Attempt(test, kind, kernel_ns, reason, seconds))

    passed, waiting = [], []
    for test in tests:
        if test == culprit:
            hung = launch.code is None
            why = f"timed out after {timeout_s:g} s" if hung else f"crashed ({launch.cause})"
            settle(test, "fatal", f"it {why}")
        elif kind := next((kind for kind in ("failed", "skipped") if test in events[kind]), None):
            settle(test, kind, events[kind][test])
        elif test in events["finished"]:
            passed.append(test)
        elif events["started"] and test in events["collected"]:
            waiting.append(test)
        elif events["collected"] and test not in events["collected"]:
            settle(test, "failed", "pytest did not collect it again; does its id vary?")
        else:
            settle(test, "failed", f"its launch ran no test ({launch.cause})")

    again = [waiting]
    trace = None if launch.dropped else launch.trace
    totals = _totals(trace, tests) if trace else {}
    whole = launch.code == 0 and not (culprit or launch.dropped)
    lost = [test for test in passed if test not in totals and not whole]
    for test in (test for test in passed if test not in lost):
        total = totals.get(test, _NO_OP)
        settle(test, *(("failed", total) if isinstance(total, str) else ("passed", "", total)))
    if len(lost) < len(tests):
        again.insert(0, lost)
    elif len(lost) > 1:
        again += [lost[: len(lost) // 2], lost[len(lost) // 2 :]]
    else:
        why = "the profiler dropped its markers" if launch.dropped else launch.cause
        settle(lost[0], "fatal", f"it passed, but its launch gave no report ({why})")

    went_wrong = not whole or any(one.kind == "failed" for one in attempts)
    return Outcome(
        attempts=attempts,
        again=[batch for batch in again if batch],
        hung=launch.code is None,
        barren=not (whole and events["started"]) and not any(a.kind == "passed" for a in attempts),
        board=trace.chip.board.name if trace and trace.chip.board else None,
        log=_end_of_log(launch) if went_wrong else b"",
    )


def _totals(trace: Trace, tests: list[str]) -> dict[str, int | str]:
    """The kernel time between each test's signposts, or why there is none."""
    places = {signpost.title: signpost.position for signpost in trace.signposts}
    ops = trace.ops.select("kind", "kernel_ns")
    totals: dict[str, int | str] = {}
    for number, test in enumerate(tests):
        start, stop = (places.get(f"tenspeed_{number}_{edge}") for edge in ("begin", "end"))
        if start is not None and stop is not None:
            times = ops[start:stop].filter(kind="device")["kernel_ns"]
            if times.null_count():
                totals[test] = f"{times.null_count()} of its {len(times)} ops have no valid time"
            else:
                totals[test] = int(times.sum()) or _NO_OP
    return totals


def _end_of_log(launch: Launch, most: int = 2**22) -> bytes:
    with launch.log.open("rb") as log:
        log.seek(max(0, launch.log.stat().st_size - most))
        return log.read()
