"""Records each ttnn call: its line, its arguments, and the ops and buffers that come of it.

ttnn's graph capture stays on for the whole run, so that a tensor dropped between two calls is seen
too. It is read and begun again after each call, and each call is written before it is made, so a
crash loses nothing.
"""

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from . import graph, log
from .arguments import is_vague, stand_ins, text_of
from .buffers import Buffers, without_idle_moves
from .code import Writer
from .failures import mark_refused, stop
from .meshes import Meshes
from .repeats import Record, Repeats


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
        self.repeats = Repeats(ttnn, self.buffers, log.write)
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
        if self.finished or os.getpid() != log.PID or not all(self.thread.theirs):
            return real(*args, **kwargs)
        with log.lock:
            is_operation = args and hasattr(args[0], "python_fully_qualified_name")
            function, given = (args[0].function, args[1:]) if is_operation else (real, args)
            place, form = log.places.here(), self._form(name, function, given, kwargs)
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
            log.write("begin", place, form)
            log.write("call")
            log.flush()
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
                mark_refused(error, place)
                raise
            finally:
                self.thread.in_call = False
                self._drain(form)
                self._begin()
                log.write("end", refused)
                log.flush()

    def _write(self, *record: object) -> None:
        self.written.append(record)
        log.write(*record)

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
            log.write("form", name, texts, named)
            self.vague.update([form] * vague)
            self.unwritten[form] = code, self.meshes.described([*devices.values()])
        return form

    def _code(self, name: str, form: int, result: Any) -> None:
        """The call as Python, once it has dispatched an op."""
        code, mesh = self.unwritten[form]
        self.writer.remember(name, result, code)
        if any(record[0] == "op" for record in self.written):
            log.write("code", form, code, self.writer.returned(result), mesh)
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
        nodes = self.capture.end_graph_capture()
        try:
            self._record(nodes, form, again)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            # Raised into the workload, it would pass for ttnn's refusal, or be caught there.
            said = f"tenspeed cannot read the graph that this ttnn captures ({error!r:.200})"
            stop("unreadable", f"{said}. `tenspeed doctor` names the version that was tested")

    def _record(
        self, nodes: list[graph.Node], form: int | None, again: Callable[[], object] | None
    ) -> None:
        captured = [*graph.events(nodes)]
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
                log.write("threads")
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
            log.write(
                "program", op.name, op.factory, op.attributes, *tensors, *footprint, op.grid, form
            )
        numbers = ([number for number, _ in side] for side in buffers)
        self._write("op", self.programs[key], sorted(op.chips), *numbers)

    @contextmanager
    def paused(self, *, resume: bool = True) -> Iterator[None]:
        """With our capture off, and all that it had written. Within a call, it stays on."""
        if self.thread.in_call or os.getpid() != log.PID:
            yield
            return
        with log.lock:
            self._drain()
            yield
            log.flush()
            if not self.capture.is_graph_capture_active():  # as after opening or closing a device
                self.thread.theirs.clear()
            if resume:
                self._begin()

    def note(self, *record: object) -> None:
        with self.paused(resume=self.thread.ours):
            log.write(*record)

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
