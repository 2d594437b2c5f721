"""The `device_perf` fixture. pytest loads this in every run, so it imports its work late."""

import os
import re
import shlex
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.compare.check import Check
    from tenspeed.history.recording import Recorder
    from tenspeed.trace.model import Trace

_BASELINE_RUNS = 3
_MAX_CHECKED_RUNS = 3  # the third decides, if the first two fail on different figures


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tenspeed")
    group.addoption(
        "--tenspeed-update",
        action="store_true",
        help="device_perf: profile three times and write the targets, instead of checking.",
    )
    group.addoption(
        "--tenspeed-db",
        metavar="DB",
        help="device_perf: record each test's ops in this history, under its node id.",
    )


@dataclass
class DevicePerf:
    request: pytest.FixtureRequest
    folder: Path
    calls: int = 0

    def __call__(
        self,
        command: str | Sequence[str],
        targets: str | os.PathLike[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        op_support_count: int | None = None,
        num_layers: int | None = None,
        like: str | None = None,
        fail_faster: bool = False,
        allow_new: bool = False,
    ) -> "Check | None":
        """Profile the command, and fail unless it meets its targets.

        See docs/reference/measuring.md.
        """
        __tracebackhide__ = True
        from tenspeed import files, settings
        from tenspeed.compare.baseline import baseline
        from tenspeed.compare.check import check
        from tenspeed.compare.views.baseline import baseline_lines
        from tenspeed.compare.views.check import check_lines, check_markdown, sentence
        from tenspeed.measure.machine import software
        from tenspeed.measure.profile import profile
        from tenspeed.measure.profiler import Profiler, command_of
        from tenspeed.output.github import tell
        from tenspeed.output.terminal import safe, show, warn
        from tenspeed.trace.load import load

        self.calls += 1
        update = self.request.config.getoption("tenspeed_update")
        words = shlex.split(command) if isinstance(command, str) else [*map(str, command)]
        measured: list[Trace] = []
        recorder = None

        def measure(repeat: int) -> "list[Trace]":
            run = profile(profiler, workload, self.folder, repeat=repeat, timeout_s=timeout)
            if run.failure:
                raise TenspeedError(run.failure)
            measured.extend(map(load, run.traces))
            return measured[-repeat:]

        def record() -> None:
            if recorder and measured:
                name = self.request.node.nodeid + (f" call {self.calls}" if self.calls > 1 else "")
                warn(recorder.traces(measured, name, words))

        def judged(trace: "Trace") -> "Check":
            found = check(
                trace,
                path,
                num_layers=num_layers,
                like=like,
                fail_faster=fail_faster,
                allow_new=allow_new,
            )
            return cast("Check", found)  # the profiler's trace is no plan

        try:
            recorder = _recorder(self.request.config.getoption("tenspeed_db"))
            python = (settings.find(Path.cwd()) or (None, {}))[1].get("python")
            profiler = Profiler(software(python), op_support_count, say=print)
            workload = replace(command_of(words), env=env or {})
            traces = measure(_BASELINE_RUNS if update else 1)
            chip = traces[0].chip
            machine = f"{chip.arch}_{traces[0].devices}x{chip.cores}"
            path = Path(os.fspath(targets or self._own_targets()).replace("{machine}", machine))
            if update:
                old = path if path.exists() else None
                made = baseline(traces, update=old, num_layers=num_layers, like=like)
                files.make_folder(path.parent)
                made.write(path)
                show(baseline_lines(made, str(path)))
                warn(made.warnings)
                return None
            if not path.exists():
                raise TenspeedError(f"{path}: no such targets. Run pytest with --tenspeed-update.")
            *earlier, result = _until_sure(judged(traces[0]), lambda: judged(measure(1)[0]))
        except TenspeedError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        finally:
            record()  # whatever the verdict
        show(check_lines(result, None))
        for warning in result.warnings:
            self.request.node.warn(pytest.PytestWarning(warning))
        if earlier and result.passed:
            failed = "; ".join(safe(sentence(one.failures[0])) for one in earlier)
            doubt = f"Passed only when measured again. Before that: {failed}."
            self.request.node.warn(pytest.PytestWarning(doubt))
        if not result.passed:
            named = [safe(sentence(failure)) for failure in result.failures]
            tell("tenspeed check", check_markdown(result), named, {"passed": False})
            advice = (
                f"All {len(earlier) + 1} runs failed. The last trace is {result.sample.source}. "
                "If the change is meant, give --tenspeed-update."
            )
            pytest.fail("\n".join([*named, advice]), pytrace=False)
        return result

    def _own_targets(self) -> Path:
        """Named for the test with its class and all its parameters, and for the machine."""
        node = self.request.node
        test = node.nodeid.partition("::")[2]
        name = re.sub(r"[^\w.=-]+", "_", test).strip("_")[:150]
        if not re.fullmatch(
            r"[\w:]{1,60}(?:\[[\w.=-]{1,88}])?", test
        ):  # so another test may share it
            name += f"-{zlib.crc32(test.encode()):08x}"
        name += f"-call{self.calls}" if self.calls > 1 else ""
        return Path(node.path.parent, "perf_targets", node.path.stem, f"{name}-{{machine}}.json")


def _recorder(place: str | None) -> "Recorder | None":
    if place is None:
        return None
    from tenspeed.history.recording import Recorder

    return Recorder(place, None, None)


def _until_sure(first: "Check", again: "Callable[[], Check]") -> "list[Check]":
    """Checks until a run passes or a failure repeats: a spike seldom hits one figure twice."""
    checks, seen = [first], set[tuple[str, ...]]()
    while len(checks) < _MAX_CHECKED_RUNS:
        failures = {(one.group, one.key, one.metric, one.kind) for one in checks[-1].failures}
        if not failures or failures & seen:
            break
        seen |= failures
        checks.append(again())
    return checks


@pytest.fixture
def device_perf(request: pytest.FixtureRequest, tmp_path: Path) -> DevicePerf:
    """Call it with a command to profile, and the test fails if an op misses its target."""
    return DevicePerf(request, tmp_path)
