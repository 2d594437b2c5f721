"""Running a workload on a mock board, and keeping its plan."""

import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.measure import mock, process
from tenspeed.measure.machine import Need, Software
from tenspeed.measure.profiler import Command, Launch, misuse, prepared
from tenspeed.measure.stamped import stamps
from tenspeed.trace.plan import Plan
from tenspeed.trace.plan_file import TESTED_TTNN, header_line, read_plan

_RECORDER = "tenspeed_inside.record"
_SPARE_BYTES = 2**18


@dataclass(frozen=True)
class Planned:
    path: Path
    log: Path
    plan: Plan


def make_plan(
    software: Software, command: Command, board: str, folder: Path, *, timeout_s: float | None
) -> Planned:
    """Leaves `folder/plan_STAMP.jsonl`, and what the workload printed in a log beside it."""
    require_ttnn(software)
    if command.is_pytest:
        require_pytest(software)
    files.make_folder(folder)
    plugin = _RECORDER if command.is_pytest else None
    with prepared(command, recorder=_RECORDER, plugin=plugin) as launch:
        env = {
            "PYTHONUNBUFFERED": "1",  # or a crash loses the last output
            "PYTHONDONTWRITEBYTECODE": "1",
            # A long traceback prints each tensor, which reads all of it back.
            "PYTEST_ADDOPTS": f"--tb=short {os.environ.get('PYTEST_ADDOPTS', '')} "
            f"-o cache_dir={launch.folder / 'pytest'}",
        }
        deadline = time.monotonic() + (timeout_s or float("inf"))
        run_on_mock(software, board, launch, env, lambda: time.monotonic() < deadline)

        path = _new_path(folder)
        log = path.with_suffix(".log")
        files.write(log, launch.log.read_bytes())
        if command.is_pytest and (why := misuse(launch)):
            raise TenspeedError(
                f"pytest ran nothing: {why}. Correct the command. The log is {log}."
            )
        header = header_line(board, software.versions.get("ttnn"), command.argv, Path.cwd())
        content = header + _records(launch) + _ending(launch, timeout_s)
    plan = read_plan(io.BytesIO(content), str(path))
    _check(plan, software, log)
    files.write(path, content)
    return Planned(path, log, plan)


def run_on_mock(
    software: Software, board: str, launch: Launch, env: dict[str, str], go_on: Callable[[], bool]
) -> None:
    """Sets `launch.code`."""
    env = mock.set_up(board, require_ttnn(software), launch.folder) | env
    launch.code = process.run([software.python, str(launch.start)], env, launch.log, go_on)
    mock.clear_up(launch.folder)
    # If the disk filled up, that is the error. It would otherwise pass for a refusal by ttnn.
    (launch.folder / "room").write_bytes(bytes(_SPARE_BYTES))


def planning_need(software: Software) -> Need:
    """For `doctor`. It is optional, since profiling does without it."""
    try:
        require_ttnn(software)
    except TenspeedError as error:
        return Need("planning", None, str(error), optional=True)
    version = software.versions.get("ttnn", "of an unknown version")
    tested = "the tested one" if version == TESTED_TTNN else f"untested; {TESTED_TTNN} is tested"
    return Need("planning", f"ttnn {version}, which is {tested}", "", optional=True)


def require_ttnn(software: Software) -> Path:
    """ttnn's runtime root, if a plan can be made with this Python."""
    if sys.platform != "linux":
        raise TenspeedError(
            "ttnn runs on Linux only. Make the plan there; it can be read anywhere."
        )
    if software.ttnn is None:
        raise TenspeedError(
            f"{software.python}: it has no ttnn. Name the Python that has with --python, or under "
            f"Python 3.10 or 3.12 run: pip install ttnn=={TESTED_TTNN}"
        )
    if software.versions.get("ttnn") == TESTED_TTNN and not software.has_libatomic:
        raise TenspeedError(
            f"{software.python}: ttnn needs the system library libatomic.so.1, which is absent. "
            "On Debian or Ubuntu, run: sudo apt-get install libatomic1"
        )
    if (root := mock.runtime_root(software.ttnn)) is None:
        raise TenspeedError(
            f"{software.ttnn}: no tt_metal/sfpi-version is in or above this ttnn. For a source "
            f"build, set TT_METAL_HOME to the checkout. ttnn {TESTED_TTNN} is known to work."
        )
    return root


def require_pytest(software: Software) -> None:
    if "pytest" not in software.versions:
        raise TenspeedError(f"{software.python}: it has no pytest. Run: pip install pytest")


def _new_path(folder: Path) -> Path:
    """An empty log reserves the name."""
    for stamp in stamps():
        path = folder / f"plan_{stamp}.jsonl"
        try:
            path.with_suffix(".log").touch(exist_ok=False)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise files.cannot_write(path, error) from error
    return path


def _records(launch: Launch) -> bytes:
    """Without a last line that a crash cut."""
    path = launch.folder / "records.jsonl"
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def _ending(launch: Launch, timeout_s: float | None) -> bytes:
    """How the process ended, which it cannot always say itself."""
    how: list[str | None]
    if launch.workload_code == 0:  # whatever then befell ttnn as it shut down
        how = [None, None]
    elif launch.code is None:
        how = ["timeout", f"The workload timed out after {timeout_s:g} s"]
    elif launch.code < 0 or (launch.code > 128 and launch.workload_code is None):
        name = signal.strsignal(abs(launch.code) % 128) or "a signal"
        how = ["crash", f"The workload crashed ({name.lower()})"]
    elif launch.code:
        how = ["exit", f"The workload exited with code {launch.code}"]
    else:
        how = [None, None]
    return json.dumps(["ended", *how]).encode() + b"\n"


def _check(plan: Plan, software: Software, log: Path) -> None:
    if any(failure.kind == "unsafe" for failure in plan.failures):
        raise TenspeedError(
            f"{software.python}: its ttnn cannot be held to a mock board, so nothing was run. "
            f"Run: pip install ttnn=={TESTED_TTNN}"
        )
    if not (plan.steps or plan.failure):
        raise TenspeedError(
            "The workload dispatched no device op, so there is nothing to plan. Check that it "
            f"runs ttnn on a device in its own process, and is not skipped. A file of tests "
            f"needs `pytest` before it. The log is {log}."
        )
