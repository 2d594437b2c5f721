"""Records why the workload failed, and at which of its lines."""

import os
from typing import NoReturn

from . import log

_REFUSED_AT = "_tenspeed_place"  # an attribute of the errors that came from ttnn
_LONGEST_MESSAGE = 2000  # characters
_NO_FIXTURE = (
    "pytest has no fixture {name!r}. Define it in a conftest.py beside the test. tt-metal's "
    "conftest.py has `device` and `mesh_device`, for tests inside its checkout."
)


def stop(kind: str, message: str) -> NoReturn:
    """Ends the process at once, in a way that the workload cannot catch."""
    log.write("failure", kind, message, log.places.here())
    log.flush()
    os._exit(1)


def mark_refused(error: BaseException, place: int) -> None:
    """It is not recorded yet, since the workload may catch it."""
    _without_backtrace(error)
    setattr(error, _REFUSED_AT, place)


def _without_backtrace(error: BaseException) -> None:
    if error.args and isinstance(error.args[0], str):
        error.args = (error.args[0].partition("\nbacktrace:")[0], *error.args[1:])


def record_failure(error: BaseException) -> None:
    _without_backtrace(error)
    cause: BaseException | None = error
    while cause and not hasattr(cause, _REFUSED_AT):
        cause = cause.__cause__
    with log.lock:
        if cause:
            kind, place, message = "refusal", getattr(cause, _REFUSED_AT), str(cause)
        elif str(error).startswith(("TT_FATAL", "TT_THROW")):  # from opening a device, say
            kind, place, message = "refusal", log.places.of(error), str(error)
        elif type(error).__name__ == "FixtureLookupError":  # whose own text is only a tuple
            kind, place = "error", log.places.of(error)
            message = _NO_FIXTURE.format(name=error.args[0])
        else:
            is_check = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
            kind, place = "assertion" if is_check else "error", log.places.of(error)
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
        log.write("failure", kind, message[:_LONGEST_MESSAGE], place)
        log.flush()
