"""One launch of `python -m tracy`, kept clear of its hazards. See docs/reference/measuring.md."""

import errno
import json
import math
import os
import re
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.measure import process
from tenspeed.measure.machine import SAFE, Software
from tenspeed.trace.load import load
from tenspeed.trace.model import Trace

DEFAULT_OP_SUPPORT_COUNT = 1000  # the profiler's own
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# The marker buffer takes the card's DRAM, so it starts small, and grows after each overflow.
_BUFFER_GROWTH, _BUFFER_RETRIES = 4, 3
# The records that an op leaves for each group of counters, each half the size of the op's own
# markers. A pass has one L1 bank at most. From the launcher's perf_counter_multipass.py.
_RECORDS = {"fpu": 3, "pack": 14, "unpack": 18, "instrn": 59, "l1": 16}
_WORKLOAD_FAILED = 4  # the launcher's exit code
_COUNT = "TT_METAL_PROFILER_PROGRAM_SUPPORT_COUNT"
_DROPPED = re.compile("markers were dropped|report will be partial")
_MISSING = re.compile("Device data (?:missing|mismatch)")
_CRASH = re.compile("Fatal Python error|terminate called|^(?:Killed|Aborted|Segmentation fault)")
_ERROR = re.compile(r"^\w*(?:Error|Exception)\b|\| ERROR +\||^ERROR: ")
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^.*\| ERROR +\|.*? - ")  # colour, and the logger's prefix
_UNCOLLECTED = re.compile("errors? during collection")
_PYTEST_MISUSE = {
    2: "it could not collect the tests",
    4: "its arguments are wrong",
    5: "it found no tests",
}
_MARKS = "tenspeed_marks"
_LINES = "tenspeed_inside.lines"
_PYTHON = re.compile(r"python[\d.]*")


@dataclass(frozen=True)
class Command:
    argv: list[str]  # as the workload sees them
    module: bool
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_pytest(self) -> bool:
        return self.module and self.argv[0] == "pytest"


def command_of(words: Sequence[str]) -> Command:
    """`pytest ...`, `script.py ...`, or either form of `python ...`."""
    words = [*words[1:]] if words and _PYTHON.fullmatch(words[0]) else [*words]
    if words[:1] == ["-m"] and words[1:]:
        return Command(words[1:], module=True)
    if words[:1] == ["pytest"]:
        return Command(words, module=True)
    if words and words[0].endswith(".py") and Path(words[0]).is_file():
        return Command(words, module=False)
    raise TenspeedError(
        f"{words[0] if words else 'The command'}: it is neither pytest nor a Python script that "
        "exists. Give `pytest ARGS`, `script.py ARGS` or `-m MODULE ARGS`."
    )


@dataclass
class Launch:
    folder: Path  # ours alone, and gone after the launch
    code: int | None = None  # the launcher's; None if we stopped it

    @property
    def start(self) -> Path:
        return self.folder / "tenspeed_start.py"

    @property
    def log(self) -> Path:
        return self.folder / "profiler.log"

    @property
    def calls(self) -> Path:
        """What `inside/lines.py` recorded, if it could."""
        return self.folder / "calls.json"

    @property
    def workload_code(self) -> int | None:
        """Unknown after a crash or an exception."""
        path = self.folder / "exit_code"
        return int(path.read_text() or 1) if path.exists() else None

    @property
    def csv(self) -> Path | None:
        found = (self.folder / "out").rglob("ops_perf_results*.csv")
        return next(found, None) if self.code == 0 else None

    @cached_property
    def trace(self) -> Trace | None:
        """None if no op was recorded."""
        try:
            return load(self.csv) if self.csv else None
        except TenspeedError:
            return None

    def said(self, pattern: re.Pattern[str]) -> str | None:
        """The log's last line that has it."""
        found = None
        with self.log.open(errors="replace") as lines:
            for line in lines:
                if pattern.search(line):
                    found = line
        return " ".join(_DECORATION.sub("", found).split())[:400] if found else None

    @property
    def crash(self) -> str | None:
        return self.said(_CRASH)

    @property
    def cause(self) -> str:
        return self.crash or self.said(_ERROR) or "the log names no cause"

    @cached_property
    def dropped(self) -> bool:
        """Whether the card's buffer overflowed. A failed test can leave an op without data too."""
        if self.code in (None, _WORKLOAD_FAILED):  # None if we stopped it
            return False
        return bool(self.said(_DROPPED) or (self.workload_code == 0 and self.said(_MISSING)))


@dataclass
class Profiler:
    software: Software
    op_support_count: int | None = None  # it grows when markers are dropped
    analysis_types: Sequence[str] = ()
    counters: Sequence[str] = ()
    op_info_cache: bool = False
    say: Callable[[str], None] = lambda _: None
    flags: Sequence[str] = ("-r",)  # more of the launcher's; -r writes the report
    check_exit_code: bool = True

    def __post_init__(self) -> None:
        for word in (*self.analysis_types, *self.counters):
            if not SAFE.fullmatch(word) or word.startswith("-"):
                raise TenspeedError(
                    f"{word!r}: the profiler's launcher cannot pass this on. Give names of "
                    "letters, digits and underscores."
                )
        inherited = os.environ.get(_COUNT, "")
        first = int(inherited) if inherited.isdecimal() else DEFAULT_OP_SUPPORT_COUNT
        self._count = self.op_support_count or first
        self._slots = _slots_per_op(self.counters)
        self._first_retry = math.ceil(self._count * self._slots)
        self._most = self._first_retry * _BUFFER_GROWTH**_BUFFER_RETRIES

    @contextmanager
    def launch(
        self,
        command: Command,
        go_on: Callable[[Launch], bool],
        *,
        tests: list[str] | None = None,
    ) -> Iterator[Launch]:
        """With `tests`, only those run, each between signposts, and a failure costs no report.

        Without, the source line of each call is recorded.
        """
        plugin, recorder = (_MARKS, None) if tests else (None, _LINES)
        while True:
            with prepared(command, tests, plugin=plugin, recorder=recorder) as launch:
                count = self._count
                argv = self._arguments(launch.folder, count)
                if self.check_exit_code and not tests:
                    argv.append("--check-exit-code")
                self._run(launch, argv, command.env, go_on)
                if not launch.dropped or count >= self._most:
                    yield launch
                    return
            grown = min(max(count * _BUFFER_GROWTH, self._first_retry), self._most)
            self._count = max(self._count, grown)
            self.say(
                f"The profiler dropped markers with room for {int(count / self._slots):,} ops. "
                f"Trying again with --op-support-count {self._count}."
            )

    @contextmanager
    def collect(self, command: Command, go_on: Callable[[Launch], bool]) -> Iterator[Launch]:
        """pytest with our plugin, and no profiler."""
        collecting = Command([*command.argv, "--collect-only"], module=True)
        with prepared(collecting, plugin=_MARKS) as launch:
            self._run(launch, [], command.env, go_on)
            yield launch

    def _arguments(self, folder: Path, count: int) -> list[str]:
        argv = ["-m", "tracy", "-p", *self.flags, "-o", str(folder / "out")]
        argv += ["-t", str(_free_port()), "--op-support-count", str(count)]
        if not self.op_info_cache:
            argv.append("--no-op-info-cache")
        argv += [word for name in self.analysis_types for word in ("-a", name)]
        if self.counters:
            groups = ",".join(self.counters)
            argv += [f"--profiler-capture-perf-counters={groups}", "--perf-counter-multipass"]
        if not SAFE.fullmatch(str(self.software.tools)):
            (folder / "tools").symlink_to(self.software.tools)
            argv += ["--tracy-tools-folder", str(folder / "tools")]
        return argv

    def _run(
        self,
        launch: Launch,
        argv: list[str],
        env: Mapping[str, str],
        go_on: Callable[[Launch], bool],
    ) -> None:
        ours = {
            "TRACY_NO_WEB_SERVER": "1",  # it would outlive the launch
            "TT_METAL_PROFILER_DIR": str(launch.folder / "idle"),  # or an old capture is copied
            "PYTHONUNBUFFERED": "1",  # or a crash loses the last output
            # pytest would swallow the runtime's warning of dropped markers.
            "PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} --capture=no",
        }
        whole = {"TRACY_NO_SYS_TRACE": "1", **os.environ, **env, **ours}
        argv = [self.software.python, *argv, str(launch.start)]
        launch.code = process.run(argv, whole, launch.log, lambda: go_on(launch))


def _slots_per_op(counters: Sequence[str]) -> float:
    """How much of --op-support-count one op takes: 1 without counters, and 56 with all of them."""
    groups = {name.partition("_")[0] for name in ",".join(counters).lower().split(",")}
    return 1 + sum(n for group, n in _RECORDS.items() if groups & {group, "all"}) / 2


def misuse(launch: Launch) -> str | None:
    """Why pytest ran nothing. It exits with 2 after any interruption, so there the log decides."""
    if launch.workload_code == 2 and not launch.said(_UNCOLLECTED):
        return None
    return _PYTEST_MISUSE.get(launch.workload_code or 0)


@contextmanager
def prepared(
    command: Command,
    tests: list[str] | None = None,
    *,
    plugin: str | None = None,
    recorder: str | None = None,
) -> Iterator[Launch]:
    """A folder from which `Launch.start` starts the command.

    `plugin` is a module for pytest to load, and `recorder` one whose `install` is called first.
    """
    with scratch() as folder:
        for name in ("start", "marks"):
            (folder / f"tenspeed_{name}.py").write_bytes(inside(f"{name}.py"))
        (folder / "tenspeed_inside").mkdir()
        for module in files("tenspeed.inside").iterdir():
            if module.is_file():
                (folder / "tenspeed_inside" / module.name).write_bytes(module.read_bytes())
        first, *rest = command.argv
        ours = ["-p", plugin] if plugin else []
        spec = {"argv": [first, *ours, *rest], "module": command.module, "recorder": recorder}
        (folder / "command.json").write_text(json.dumps(spec))
        (folder / "tests.json").write_text(json.dumps(tests))
        yield Launch(folder)


def inside(name: str) -> bytes:
    return (files("tenspeed.inside") / name).read_bytes()


@contextmanager
def scratch() -> Iterator[Path]:
    """A new folder that is safe to name to the launcher, which runs `rm -rf` on it unquoted."""
    root = str(Path(tempfile.gettempdir()).resolve())
    root = root if SAFE.fullmatch(root) else "/tmp"
    try:
        with draft_folder(Path(root)) as folder:
            yield folder
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise TenspeedError(
            f"{root}: it has no room for temporary files ({error.strerror}). Free some, or set "
            "TMPDIR to another folder."
        ) from error


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
