"""Building and measuring both sides, in the user's own checkout.

A second checkout would not do. An editable install, PYTHONPATH or TT_METAL_HOME leads back to the
first, so both sides would run the branch's code, and always agree.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath

from tenspeed import files
from tenspeed.bisect.checkout import Checkout
from tenspeed.errors import TenspeedError
from tenspeed.measure import process
from tenspeed.measure.git import git
from tenspeed.measure.profiler import NO_ROOM
from tenspeed.measure.stamped import new_folder
from tenspeed.output import terminal
from tenspeed.pull_request.base import find_base
from tenspeed.units import listing

Measure = Callable[[Path], str | None]  # leaves its runs in the folder, or says why it failed
_BUILT = "*.[ch]", "*.cc", "*.[ch]pp", "*.cmake", "CMakeLists.txt", "requirements*.txt", "*.lock"
_SUBMODULE_MOVED = ":160000 160000"  # its modes before and after


@dataclass(frozen=True)
class Side:
    name: str
    commit: str
    folder: Path
    failure: str | None


@dataclass(frozen=True)
class Sides:
    base: Side
    branch: Side
    warnings: list[str]


def measure_sides(base: str | None, build: str | None, measure: Measure, output: Path) -> Sides:
    checkout = Checkout(terminal.note)

    def side(name: str) -> Side:
        commit, folder = checkout.commit_id("HEAD"), run_folder / name
        terminal.note(f"Running the {name}, {commit[:8]}.")
        failure = _build(build, run_folder / f"{name}-build.log") if build else None
        try:
            failure = failure or measure(folder)
        except TenspeedError as error:  # such as a test that the base does not have
            if getattr(error.__cause__, "errno", None) in NO_ROOM:  # neither side is to blame
                raise
            failure = str(error)
        return Side(name, commit, folder, failure)

    with checkout.borrowed():
        commit = find_base(base)
        # A new one, or diff would take an earlier gate's runs as repeats.
        run_folder = new_folder(output)
        terminal.note(f"The runs are kept in {run_folder}")
        checkout.move_to(commit)
        before = side("base")
    # The branch is last, so that later steps find its build.
    return Sides(before, side("branch"), [] if build else _unbuilt(commit))


def _build(command: str, log: Path) -> str | None:
    files.write(log, b"")
    tail = process.Tail(log)

    def echo() -> bool:
        terminal.write(tail.read(), err=True)
        return True

    argv = [shutil.which("bash") or "/bin/bash", "-eo", "pipefail", "-c", command]
    code = process.run(argv, os.environ, log, echo)
    echo()
    return f"The build exited with {code}. The log is {log}." if code else None


def _unbuilt(base: str) -> list[str]:
    listed = git("diff-tree", "-r", "-z", base, "HEAD").split("\0")
    built = [
        name
        for modes, name in zip(listed[:-1:2], listed[1::2], strict=True)
        if modes.startswith(_SUBMODULE_MOVED) or any(map(PurePath(name).match, _BUILT))
    ]
    warning = (
        f"The branch changes {listing(built, 3)}, but both sides ran with one build, so that "
        "change may not show. Give --build."
    )
    return [warning] if built else []
