"""Records a plan while the workload runs on a mock board. docs/plan.md lists the records.

ttnn's graph capture stays on for the whole run, so that a tensor dropped between two calls is seen
too. It is read and begun again after each call, and each record is written at once, so a crash
loses nothing. This module is also the pytest plugin that notes why a test failed.

PYTEST_DONT_REWRITE, or pytest warns that it was imported too early for that.
"""

import atexit
import gc
import json
import mmap
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import graph
from .arguments import stand_ins, text_of
from .watch import Places, on_import, wrap_calls

_SIGNPOST = "`TT_SIGNPOST: "
_MOCK = "TT_METAL_MOCK_CLUSTER_DESC_PATH"
_REFUSED_AT = "_tenspeed_place"  # an attribute of the errors that came from ttnn
_LONGEST_MESSAGE = 2000

_file = (Path(__file__).parents[1] / "records.jsonl").open("a", encoding="ascii")


def _write(*record: object) -> None:
    _file.write(json.dumps(record, separators=(",", ":")) + "\n")


_places = Places(_write)


class _Buffers:
    """Numbers each allocation, and finds the one that a tensor lives in."""

    def __init__(self) -> None:
        self._count = 0
        # By mesh, kind of memory and address: the number, and how many views it has.
        self._alive: dict[tuple[int, int, int], list[int]] = {}
        self._meshes: dict[int, int] = {}  # by their first chip, since a view names no mesh

    def allocate(self, buffer: graph.Node) -> None:
        key, size = self._key(buffer), int(buffer["size"])
        if known := self._alive.get(key):
            known[1] += 1
            return
        self._alive[key] = [self._count, 0]
        self._count += 1
        _write("allocate", buffer["type"], key[0], size, int(buffer["max_size_per_bank"]))

    def free(self, buffer: graph.Node) -> None:
        if known := self._alive.get(key := self._key(buffer)):
            known[1] -= 1
            if known[1] < 0:
                _write("free", self._alive.pop(key)[0])

    def of(self, tensor: graph.Node) -> int | None:
        if (where := graph.whereabouts(tensor)) is None:
            return None
        chip, memory, address = where
        if "device_id" in tensor:
            self._meshes[chip] = int(tensor["device_id"])
        known = self._alive.get((self._meshes.get(chip, -1), memory, address))
        return known[0] if known else None

    @staticmethod
    def _key(buffer: graph.Node) -> tuple[int, int, int]:
        return int(buffer["device_id"]), int(buffer["buffer_type"]), int(buffer["address"])


class _Recorder:
    def __init__(self, ttnn: Any) -> None:
        self.ttnn, self.capture = ttnn, ttnn._ttnn.graph
        self.buffers = _Buffers()
        self.forms: dict[tuple[object, ...], int] = {}
        self.programs: dict[tuple[object, ...], int] = {}
        self.traces = 0
        self.pid: int | None = os.getpid()  # of the process to record

    def call(self, name: str, real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        if os.getpid() != self.pid:  # a data loader's forked worker, or shutting down
            return real(*args, **kwargs)
        place, known = _places.here(), len(self.forms)
        form = self._form(name, args, kwargs)
        again = stand_ins(self.ttnn, (args, kwargs)) if form == known else None
        _write("begin", place, form)
        _file.flush()
        if not self.capture.is_graph_capture_active():
            self._begin()
        self.capture.track_function_start(graph.CALL_BEGINS)
        self.capture.track_function_end()
        refused = False
        try:
            return real(*args, **kwargs)
        except Exception as error:
            again, refused = None, True
            _without_backtrace(error)
            setattr(error, _REFUSED_AT, place)
            raise
        finally:
            self.drain(form, (lambda: _apply(real, again)) if again else None)
            _write("end", refused)
            _file.flush()

    def _form(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        """A number for the call's name and arguments."""
        if args and hasattr(args[0], "python_fully_qualified_name"):  # ttnn's operation object
            args = args[1:]
        texts = tuple(text_of(self.ttnn, value) for value in args)
        named = {key: text_of(self.ttnn, v) for key, v in kwargs.items() if v is not None}
        key = name, texts, *named.items()
        if key not in self.forms:
            self.forms[key] = len(self.forms)
            _write("form", name, texts, named)
        return self.forms[key]

    def _begin(self) -> None:
        self.capture.begin_graph_capture(self.capture.RunMode.NORMAL)

    def drain(self, form: int | None = None, again: Callable[[], object] | None = None) -> None:
        """Write what ttnn has captured since the last time."""
        if not self.capture.is_graph_capture_active():
            return
        events = list(graph.events(self.capture.end_graph_capture()))
        if again and any(kind == "op" and not what.buffers for kind, what in events):
            self._add_own_buffers([what for kind, what in events if kind == "op"], again)
        self._begin()
        in_call = None
        for kind, what in events:
            if kind == "call":
                in_call = form
                _write("call")
            elif kind == "allocate":
                self.buffers.allocate(what)
            elif kind == "free":
                self.buffers.free(what)
            elif kind != "op":
                _write(kind, self.buffers.of(what), *graph.described(what)[:2])
            elif what.chips:  # or else ttnn refused it, or it had nothing to do
                sides = ([*map(self.buffers.of, side)] for side in (what.inputs, what.outputs))
                _write("op", self._program(what, in_call), sorted(what.chips), *sides)

    def _add_own_buffers(self, ops: list[graph.DeviceOp], again: Callable[[], object]) -> None:
        """ttnn shows some ops' own buffers only when it does not dispatch them.

        That mode would spoil the model's tensors, so the call is made again on stand-ins.
        """
        collecting = gc.isenabled()
        gc.disable()  # a tensor freed in this mode would keep its memory
        self.capture.begin_graph_capture(self.capture.RunMode.NO_DISPATCH)
        with suppress(Exception):
            again()
        probed = graph.events(self.capture.end_graph_capture())
        if collecting:
            gc.enable()
        shown = {what.identity: what.buffers for kind, what in probed if kind == "op"}
        for op in ops:
            op.buffers = shown.get(op.identity) or op.buffers

    def _program(self, op: graph.DeviceOp, form: int | None) -> int:
        identity = op.identity
        if (identity, form) not in self.programs:
            self.programs[identity, form] = len(self.programs)
            _write("program", *identity, *op.cores_and_bytes, op.grid, form)
        return self.programs[identity, form]

    def finish(self) -> None:
        self.drain()
        _file.flush()
        if self.capture.is_graph_capture_active():  # left on, it crashes ttnn's shutdown
            self.capture.end_graph_capture()
        self.pid = None

    def note(self, *record: object) -> None:
        self.drain()
        _write(*record)
        _file.flush()

    # Real trace capture crashes on the mock. Here the captured ops are dispatched instead, and
    # whoever reads the plan moves them to each replay.

    def begin_trace_capture(self, *_: object, **__: object) -> Any:
        self.traces += 1
        self.note("capture", self.traces - 1)
        return self.ttnn.MeshTraceId(self.traces - 1)

    def end_trace_capture(self, *_: object, **__: object) -> None:
        self.note("capture", None)

    def execute_trace(self, *args: Any, **kwargs: Any) -> None:
        self.note("replay", int(kwargs["trace_id"] if "trace_id" in kwargs else args[1]))

    def tracy_message(self, text: str, *_: object, **__: object) -> None:
        if text.startswith(_SIGNPOST):
            self.note("signpost", text.removeprefix(_SIGNPOST).removesuffix("`").partition("\n")[0])


def _apply(real: Callable[..., Any], arguments: Callable[[], Any]) -> None:
    args, kwargs = arguments()
    real(*args, **kwargs)


def _without_backtrace(error: Exception) -> None:
    if error.args and isinstance(error.args[0], str):
        error.args = (error.args[0].partition("\nbacktrace:")[0], *error.args[1:])


def _failed(error: BaseException) -> None:
    cause: BaseException | None = error
    while cause and not hasattr(cause, _REFUSED_AT):
        cause = cause.__cause__
    if cause:
        kind, place, message = "refusal", getattr(cause, _REFUSED_AT), str(cause)
    else:
        is_check = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
        kind, place = "assertion" if is_check else "error", _places.of(error)
        message = f"{type(error).__name__}: {error}".partition("\nbacktrace:")[0]
    _write("failure", kind, message[:_LONGEST_MESSAGE], place)
    _file.flush()


def _is_mock() -> bool:
    """A ttnn that does not know the variable would open a real card, and load empty kernels."""
    paths = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for path in (path for path in paths if "libtt_metal" in path and Path(path).is_file()):
        with (
            Path(path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code,
        ):
            if code.find(_MOCK.encode()) >= 0:
                return os.environ.get(_MOCK) == _mock_board
    return False


def _watch(ttnn: Any) -> None:
    if not _is_mock():
        _write("failure", "unsafe", "", None)
        _file.flush()
        os._exit(1)
    recorder = _Recorder(ttnn)
    wrap_calls(ttnn, recorder.call)
    for name in ("begin_trace_capture", "end_trace_capture", "execute_trace", "tracy_message"):
        setattr(ttnn, name, getattr(recorder, name))
    ttnn.release_trace = lambda *_, **__: None
    atexit.register(recorder.finish)


_mock_board = os.environ.get(_MOCK)


def install() -> None:
    on_import("ttnn", _watch)
    show = sys.excepthook

    def note_and_show(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        _failed(error)
        show(kind, error, trace)

    sys.excepthook = note_and_show


def pytest_cmdline_main(config: Any) -> None:
    """Workers would each have a board of their own, and record nothing."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


def pytest_exception_interact(call: Any) -> None:
    _failed(call.excinfo.value)
