"""Standing between the workload and ttnn, to see each call and the line that made it."""

import functools
import linecache
import sys
from collections.abc import Callable, Iterable
from importlib import util
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from .code import MAKERS

# Given the call's name, the real function and its arguments, it makes the call.
Around = Callable[[str, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

# These reach the device without going through one of ttnn's operation objects.
_METHODS = (
    *("cpu", "extract_shard", "item", "pad", "reshape", "to", "to_list", "to_numpy"),
    *("to_torch", "to_torch_with_padded_shape"),
)
_FUNCTIONS = (
    *("aggregate_tensor", "distribute_tensor", "rgb_to_yuv"),
    *("create_global_circular_buffer", *MAKERS),
    *(f"prepare_conv{kind}_{t}" for kind in ("", "_transpose2d") for t in ("weights", "bias")),
)
# Frames in these packages say nothing of the model.
_PLUMBING = (
    *("_pytest", "concurrent", "contextlib", "importlib", "pluggy", "pytest", "runpy", "threading"),
    *("torch", "tracy", "ttnn"),
)
_RUNNERS = ("pluggy", "runpy")  # nor do any beyond theirs, of which pytest has thirty
_OUR_FOLDER = str(Path(__file__).parents[1])
_FIRST_FOLDER = Path.cwd()  # which a script's path is relative to, wherever it then goes
_MOST_FRAMES = 10
_LONGEST_LINE = 200  # characters


def on_import(name: str, then: Callable[[ModuleType], None]) -> None:
    """Importing it ourselves would come before the variables that the workload sets for it."""
    if name in sys.modules:
        then(sys.modules[name])
        return

    class Finder:
        def find_spec(self, wanted: str, *_: object) -> ModuleSpec | None:
            if wanted != name:
                return None
            sys.meta_path.remove(self)
            try:
                spec = util.find_spec(name)
            finally:  # the workload may only be asking whether it is installed
                sys.meta_path.insert(0, self)
            if spec and spec.loader:
                load = spec.loader.exec_module

                def load_and_tell(module: ModuleType) -> None:
                    load(module)
                    then(module)

                spec.loader.exec_module = load_and_tell  # type: ignore[method-assign]
            return spec

    sys.meta_path.insert(0, Finder())


def wrap_calls(ttnn: Any, around: Around, thread: Callable[[], int] = lambda: 0) -> None:
    """Send the workload's calls through `around`; not those that ttnn makes within them.

    Unless `thread` tells threads apart, a call that another makes meanwhile is left out too.
    """
    busy: set[int] = set()

    def wrapped(real: Callable[..., Any], name: str | None) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if (caller := thread()) in busy:
                return real(*args, **kwargs)
            busy.add(caller)
            try:
                return around(name or args[0].python_fully_qualified_name, real, args, kwargs)
            finally:
                busy.discard(caller)

        return functools.update_wrapper(call, real, updated=())

    # Operators and indexing go through these too.
    for kind in (ttnn.decorators.FastOperation, ttnn.decorators.Operation):
        kind.__call__ = wrapped(kind.__call__, None)
    for owner, prefix, names in (
        (ttnn.Tensor, "ttnn.Tensor", _METHODS),
        (ttnn, "ttnn", _FUNCTIONS),
    ):
        for name in names:
            if hasattr(owner, name):
                setattr(owner, name, wrapped(getattr(owner, name), f"{prefix}.{name}"))


def source_text(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:_LONGEST_LINE]


class Places:
    """Numbers each distinct stack of the workload's frames, and writes it out when it is new."""

    def __init__(
        self, write: Callable[..., None], text: Callable[[str, int], str] = source_text
    ) -> None:
        self._write, self._text = write, text
        self._numbers: dict[tuple[int, ...], int] = {}
        # By the code's id, since hashing code is slow. Holding the code keeps its id unique.
        self._is_users: dict[int, bool | None] = {}  # None for a runner's
        self._paths: dict[str, str] = {}
        self._held: list[CodeType] = []

    def here(self) -> int:
        frame: FrameType | None = sys._getframe(1)
        frames: list[FrameType] = []
        key: list[int] = []
        is_users = self._is_users
        while frame and len(frames) < _MOST_FRAMES:
            code = id(frame.f_code)
            if code not in is_users:
                self._meet(frame)
            if is_users[code]:
                frames.append(frame)
                key += (code, frame.f_lasti)
            elif is_users[code] is None:
                break
            frame = frame.f_back
        number = self._numbers.get(tuple(key))
        return (
            self._new(tuple(key), ((f, f.f_lineno) for f in frames)) if number is None else number
        )

    def of(self, error: BaseException) -> int:
        """Where it was raised."""
        frames, at = [], error.__traceback__
        while at:
            self._meet(at.tb_frame)
            if self._is_users[id(at.tb_frame.f_code)]:
                frames.append((at.tb_frame, at.tb_lineno))
            at = at.tb_next
        return self._new((-1 - len(self._numbers),), frames[::-1][:_MOST_FRAMES])

    def _meet(self, frame: FrameType) -> None:
        package = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__"))
        package, file = package.partition(".")[0], frame.f_code.co_filename
        plumbing = file.startswith((_OUR_FOLDER, "<frozen")) or package in _PLUMBING
        self._is_users[id(frame.f_code)] = None if package in _RUNNERS else not plumbing
        if file not in self._paths:
            self._paths[file] = file if file.startswith("<") else str(_FIRST_FOLDER / file)
        self._held.append(frame.f_code)

    def _new(self, key: tuple[int, ...], frames: Iterable[tuple[FrameType, int]]) -> int:
        stack = []
        for frame, line in frames:
            path = self._paths[frame.f_code.co_filename]
            stack.append((path, line or 0, frame.f_code.co_name, self._text(path, line or 0)))
        self._write("place", stack)
        return self._numbers.setdefault(key, len(self._numbers))
