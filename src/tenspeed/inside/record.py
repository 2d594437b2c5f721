"""Records a plan while the workload runs on a mock board. docs/plan.md lists the records.

ttnn's graph capture stays on for the whole run, so that a tensor dropped between two calls is seen
too. It is read and begun again after each call, and each call is written before it is made, so a
crash loses nothing. This module is also the pytest plugin that notes why a test failed.

PYTEST_DONT_REWRITE, or pytest warns that it was imported too early for that.
"""

import atexit
import gc
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import graph, held
from .arguments import is_vague, stand_ins, text_of
from .buffers import Buffers, without_idle_moves
from .code import Writer
from .meshes import Meshes
from .repeats import Record, Repeats
from .replaced import replace_functions
from .watch import Places, on_import, wrap_calls

_REFUSED_AT = "_tenspeed_place"  # an attribute of the errors that came from ttnn
_LONGEST_MESSAGE = 2000  # characters

_pid = os.getpid()  # of the process to record: a data loader's forked workers are not
_file = (Path(__file__).parents[1] / "records.jsonl").open("a", encoding="ascii")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_lock = threading.RLock()


def _write(*record: object) -> None:
    if os.getpid() == _pid:
        _file.write(_encode(record) + "\n")


_places = Places(_write)


class _Thread(threading.local):
    """ttnn keeps a stack of captures for each thread. Ours is the top one, when it is on."""

    def __init__(self) -> None:
        self.ours = self.in_call = False
        self.theirs: list[bool] = []  # the workload's own captures: whether each dispatches


class PlanRecorder:
    def __init__(self, ttnn: Any) -> None:
        self.ttnn = ttnn
        self.capture = SimpleNamespace(**vars(ttnn._ttnn.graph))  # before any is replaced
        self.buffers, self.thread = Buffers(self._write), _Thread()
        self.repeats = Repeats(ttnn, self.buffers, _write)
        self.written: list[Record] = []  # of ops and buffers, from the last capture
        self.vague: set[int] = set()  # forms whose text does not say all of an argument
        self.forms: dict[tuple[object, ...], int] = {}
        self.writer = Writer(ttnn)
        self.meshes = Meshes(ttnn, self.writer.value)
        self.unwritten: dict[int, tuple[str, object]] = {}  # each form's code and mesh
        self.probed: set[int] = set()  # forms, since the newest device was opened
        self.programs: dict[tuple[object, ...], int] = {}
        self.footprints: dict[tuple[object, ...], tuple[int | None, int | None]] = {}
        self.threads: set[int] = set()  # that have dispatched an op
        self.finished = False

    def call(self, name: str, real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        if self.finished or os.getpid() != _pid or not all(self.thread.theirs):
            return real(*args, **kwargs)
        with _lock:
            is_operation = args and hasattr(args[0], "python_fully_qualified_name")
            function, given = (args[0].function, args[1:]) if is_operation else (real, args)
            place, form = _places.here(), self._form(name, function, given, kwargs)
            self._drain()  # what happened since the last call
            again, key, buffers = None, None, list[int]()
            if self.thread.theirs:  # under which a probe would really be dispatched
                pass
            elif form not in self.probed:
                self.probed.add(form)
                again = stand_ins(self.ttnn, function, given, kwargs)
            elif is_operation and args[0].is_cpp_operation and form not in self.vague:
                key, buffers = self.repeats.situation(form, [*given, *kwargs.values()])
            script, oddities = self.repeats.scripts.get(key), self.buffers.oddities
            _write("begin", place, form)
            _write("call")
            _file.flush()
            if not script:
                self._begin()
            self.thread.in_call, refused = True, False
            try:
                result = real(*args, **kwargs)
                self.thread.in_call = False
                if script:
                    self.repeats.play(script, buffers, result)
                else:
                    self._drain(form, again)
                    if key and oddities == self.buffers.oddities:
                        self.repeats.learn(key, buffers, self.written, result)
                    if form in self.unwritten:
                        self._code(name, form, result)
                return result
            except Exception as error:
                refused = True
                _without_backtrace(error)
                setattr(error, _REFUSED_AT, place)
                raise
            finally:
                self.thread.in_call = False
                self._drain(form)
                self._begin()
                _write("end", refused)
                _file.flush()

    def _write(self, *record: object) -> None:
        self.written.append(record)
        _write(*record)

    def _form(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
        """A number for the call's name and arguments."""
        texts = tuple([text_of(self.ttnn, value) for value in args])
        named = {key: text_of(self.ttnn, v) for key, v in kwargs.items() if v is not None}
        ids = [id(one) for one in (*args, *kwargs.values()) if isinstance(one, self.ttnn.Tensor)]
        key: tuple[object, ...] = name, texts, *named.items(), *map(ids.index, ids)
        if (form := self.forms.get(key)) is not None:
            return form
        # Now, since the call may deallocate its arguments.
        code, devices = self.writer.call(name, function, args, kwargs)
        if vague := any(map(is_vague, (*texts, *named.values()))):
            key += (code, *devices)
        if (form := self.forms.get(key)) is None:
            form = self.forms[key] = len(self.forms)
            _write("form", name, texts, named)
            self.vague.update([form] * vague)
            self.unwritten[form] = code, self.meshes.described([*devices.values()])
        return form

    def _code(self, name: str, form: int, result: Any) -> None:
        """The call as Python, once it has dispatched an op."""
        code, mesh = self.unwritten[form]
        self.writer.remember(name, result, code)
        if any(record[0] == "op" for record in self.written):
            _write("code", form, code, self.writer.returned(result), mesh)
            del self.unwritten[form]

    def _begin(self) -> None:
        is_on = self.thread.ours and self.capture.is_graph_capture_active()
        if not (is_on or self.finished) and all(self.thread.theirs):
            self.capture.begin_graph_capture(self.capture.RunMode.NORMAL)
            self.thread.ours = True

    def _drain(self, form: int | None = None, again: Callable[[], object] | None = None) -> None:
        """End our capture, and write what it has."""
        was_on, self.thread.ours = self.thread.ours, False
        if not (was_on and self.capture.is_graph_capture_active()):
            return
        captured = [*graph.events(self.capture.end_graph_capture())]
        events, self.written = without_idle_moves(captured), []
        self.buffers.oddities += len(captured) - len(events)
        ops = [what for kind, what in events if kind == "op"]
        if ops:
            self._measure(ops, form, again)
        for kind, what in events:
            if kind == "allocate":
                self.buffers.allocate(what)
            elif kind == "free":
                self.buffers.free(what)
            elif kind != "op":
                if kind == "made" and ops:  # which will say what it is
                    continue
                self._write(kind, self.buffers.of(what)[0], *graph.described(what)[:2])
            elif what.chips:  # or else ttnn refused it, or it had nothing to do
                self._op(what, form)
        self.buffers.just_freed.clear()

    def _measure(
        self, ops: list[graph.DeviceOp], form: int | None, again: Callable[[], object] | None
    ) -> None:
        """Find each new op's own buffers. ttnn shows some only when it does not dispatch them.

        That mode would spoil the model's tensors, so the call is made again on stand-ins. The graph
        does not print a program config, so ops that look alike are told apart by their call's form.
        """
        new = [op for op in ops if op.chips and (op.identity, op.grid, form) not in self.footprints]
        shown = {}
        if again and any(not op.buffers for op in new):
            collecting = gc.isenabled()
            gc.disable()  # a tensor freed in this mode would keep its memory
            self.capture.begin_graph_capture(self.capture.RunMode.NO_DISPATCH)
            with suppress(Exception):
                again()
            probed = graph.events(self.capture.end_graph_capture())
            if collecting:
                gc.enable()
            shown = {what.identity: what.buffers for kind, what in probed if kind == "op"}
        for op in new:
            op.buffers = shown.get(op.identity) or op.buffers
            if op.buffers:
                self.footprints[op.identity, op.grid, form] = op.cores_and_bytes
                self.footprints[op.identity, op.grid] = op.cores_and_bytes

    def _op(self, op: graph.DeviceOp, form: int | None) -> None:
        if (thread := threading.get_ident()) not in self.threads:
            self.threads.add(thread)
            if len(self.threads) == 2:
                _write("threads")
        sides = op.inputs, op.outputs
        buffers = [[*map(self.buffers.of, side)] for side in sides]
        key = op.identity, op.grid, form, *(size for side in buffers for _, size in side)
        if key not in self.programs:
            self.programs[key] = len(self.programs)
            tensors = (
                [(*graph.described(one), self.buffers.of(one)[1]) for one in side] for side in sides
            )
            alike = self.footprints.get((op.identity, op.grid), (None, None))
            footprint = self.footprints.get((op.identity, op.grid, form), alike)
            _write(
                "program", op.name, op.factory, op.attributes, *tensors, *footprint, op.grid, form
            )
        numbers = ([number for number, _ in side] for side in buffers)
        self._write("op", self.programs[key], sorted(op.chips), *numbers)

    @contextmanager
    def paused(self, *, resume: bool = True) -> Iterator[None]:
        """With our capture off, and all that it had written. Within a call, it stays on."""
        if self.thread.in_call or os.getpid() != _pid:
            yield
            return
        with _lock:
            self._drain()
            yield
            _file.flush()
            if not self.capture.is_graph_capture_active():  # as after opening or closing a device
                self.thread.theirs.clear()
            if resume:
                self._begin()

    def note(self, *record: object) -> None:
        with self.paused(resume=self.thread.ours):
            _write(*record)

    def begin_theirs(self, real: Any, *args: Any, **kwargs: Any) -> None:
        """The lowest capture decides whether ops are dispatched, so theirs goes under ours."""
        with self.paused():
            real(*args, **kwargs)
            dry = self.capture.RunMode.NO_DISPATCH in (*args, *kwargs.values())
            self.thread.theirs.append(not dry)

    def end_theirs(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        with self.paused():
            del self.thread.theirs[-1:]
            return real(*args, **kwargs)

    def finish(self) -> None:
        with self.paused():  # left on, the capture crashes ttnn's shutdown
            self.finished = True


def _without_backtrace(error: BaseException) -> None:
    if error.args and isinstance(error.args[0], str):
        error.args = (error.args[0].partition("\nbacktrace:")[0], *error.args[1:])


def _failed(error: BaseException) -> None:
    _without_backtrace(error)
    cause: BaseException | None = error
    while cause and not hasattr(cause, _REFUSED_AT):
        cause = cause.__cause__
    with _lock:
        if cause:
            kind, place, message = "refusal", getattr(cause, _REFUSED_AT), str(cause)
        elif str(error).startswith(("TT_FATAL", "TT_THROW")):  # from opening a device, say
            kind, place, message = "refusal", _places.of(error), str(error)
        else:
            is_check = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
            kind, place = "assertion" if is_check else "error", _places.of(error)
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
        _write("failure", kind, message[:_LONGEST_MESSAGE], place)
        _file.flush()


def _watch(ttnn: Any) -> None:
    if not held.knows_the_mock():
        _write("failure", "unsafe", "", None)
        _file.flush()
        os._exit(1)
    recorder = PlanRecorder(ttnn)
    wrap_calls(ttnn, recorder.call, threading.get_ident)
    replace_functions(ttnn, recorder)
    atexit.register(recorder.finish)


def install() -> None:
    held.hold_variables()
    held.leave_no_litter()
    on_import("ttnn", _watch)
    show, show_in_thread = sys.excepthook, threading.excepthook

    def note_and_show(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        _failed(error)
        show(kind, error, trace)

    def note_and_show_in_thread(raised: Any) -> None:
        if isinstance(raised.exc_value, Exception):
            _failed(raised.exc_value)
        show_in_thread(raised)

    sys.excepthook, threading.excepthook = note_and_show, note_and_show_in_thread


def pytest_cmdline_main(config: Any) -> None:
    """Workers would each have a board of their own, and record nothing."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


def pytest_runtest_logstart() -> None:
    _write("test")


def pytest_exception_interact(call: Any) -> None:
    _failed(call.excinfo.value)
