"""Holds the workload to the mock, whatever variables it sets for ttnn."""

import json
import mmap
import os
import re
import resource
import sys
from pathlib import Path

from .watch import on_import

_MOCK = "TT_METAL_MOCK_CLUSTER_DESC_PATH"
_FOLDER = Path(__file__).parents[1]


def hold_variables() -> None:
    """A workload that names its own kernel cache would fill it with empty kernels."""
    held = re.compile(json.loads((_FOLDER / "held.json").read_text()))
    kind, unset = type(os.environ), os.unsetenv
    assign = kind.__setitem__

    def unless_held(environ: "os._Environ[str]", name: str, value: str) -> None:
        if not held.match(os.fsdecode(name)):
            assign(environ, name, value)

    kind.__setitem__ = unless_held  # type: ignore[method-assign]
    os.unsetenv = lambda name: None if held.match(os.fsdecode(name)) else unset(name)


def leave_no_litter() -> None:
    """A crash may dump core, and importing tracy makes folders in TT_METAL_HOME, or else here."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.putenv("TMPDIR", str(_FOLDER))  # for Open MPI; Python's tempfile does not see it
    (_FOLDER / "pid").write_text(str(os.getpid()))
    users: list[str | None] = []

    class Before:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "tracy.common":
                users.append(os.environ.get("TT_METAL_HOME"))
                os.environ["TT_METAL_HOME"] = str(_FOLDER)

    def after(_: object) -> None:
        del os.environ["TT_METAL_HOME"]
        if users[0] is not None:
            os.environ["TT_METAL_HOME"] = users[0]

    sys.meta_path.insert(0, Before())
    on_import("tracy.common", after)


def knows_the_mock() -> bool:
    """A ttnn that does not know the variable would open a real card, and load empty kernels."""
    paths = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for path in (path for path in paths if "libtt_metal" in path and Path(path).is_file()):
        with (
            Path(path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code,
        ):
            if code.find(_MOCK.encode()) >= 0:
                return True
    return False
