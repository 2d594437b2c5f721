"""Notes the source line of each ttnn call, while the profiler times the workload.

ttnn numbers the ops that it dispatches, and the profiler's CSV has those numbers. A call that began
when the next number was 7, and ended when it was 9, dispatched ops 7 and 8.

So as not to disturb the run, no graph is captured, and no file is read or written until it ends.
"""

import atexit
import json
import os
from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock, get_ident
from typing import Any

from .watch import Places, on_import, source_text, wrap_calls

_CALLS = Path(__file__).parents[1] / "calls.json"


class CallLog:
    def __init__(self, next_op: Callable[[], int]) -> None:
        self._next_op, self._first_op, self._pid = next_op, next_op(), os.getpid()
        self._stacks: list[list[tuple[str, int, str, str]]] = []
        self._places = Places(lambda _, stack: self._stacks.append(stack), lambda *_: "")
        self._names: dict[str, int] = {}
        # Four numbers a call. Unlike tuples, they give the garbage collector no work.
        self._calls = array("q")
        self._lock = Lock()

    def call(self, name: str, real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        start = self._next_op()
        try:
            return real(*args, **kwargs)
        finally:
            if (stop := self._next_op()) != start:
                with self._lock:
                    number = self._names.setdefault(name, len(self._names))
                    self._calls.extend((start, stop, number, self._places.here()))

    def save(self) -> None:
        if os.getpid() != self._pid:  # a data loader's forked worker
            return
        recorded = {
            "ops": (self._first_op, self._next_op()),
            "names": [*self._names],
            "stacks": [
                [(*frame[:3], source_text(*frame[:2])) for frame in stack] for stack in self._stacks
            ],
            "calls": self._calls.tolist(),
        }
        with suppress(OSError):
            _CALLS.write_text(json.dumps(recorded))


def _watch(ttnn: Any) -> None:
    with suppress(AttributeError, TypeError):  # a ttnn that lacks a hook is profiled without lines
        log = CallLog(ttnn._ttnn.get_device_operation_id)
        wrap_calls(ttnn, log.call, get_ident)
        atexit.register(log.save)


def install() -> None:
    on_import("ttnn", _watch)
