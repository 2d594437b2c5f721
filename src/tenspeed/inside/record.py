"""Starts recording a plan. It is also the pytest plugin that notes each test, and why it failed.

PYTEST_DONT_REWRITE, or pytest warns that it was imported too early for that.
"""

import atexit
import sys
import threading
from typing import Any

from . import held, log
from .failures import record_failure, stop
from .recorder import PlanRecorder
from .replaced import replace_functions
from .watch import on_import, wrap_calls


def _watch(ttnn: Any) -> None:
    if not held.knows_the_mock():
        stop("unsafe", "")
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
        record_failure(error)
        show(kind, error, trace)

    def note_and_show_in_thread(raised: Any) -> None:
        if isinstance(raised.exc_value, Exception):
            record_failure(raised.exc_value)
        show_in_thread(raised)

    sys.excepthook, threading.excepthook = note_and_show, note_and_show_in_thread


def pytest_cmdline_main(config: Any) -> None:
    """Workers would each have a board of their own, and record nothing."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


def pytest_runtest_logstart() -> None:
    log.write("test")


def pytest_exception_interact(call: Any) -> None:
    record_failure(call.excinfo.value)
