"""HTTP requests that reach only the address that they were given, and when to try them again."""

import urllib.request
from collections.abc import Callable
from typing import Any, TypeVar

import tenacity

_T = TypeVar("_T")
_TRIES, _LONGEST_WAIT_S = 3, 60


class ApiError(Exception):
    """`wait_s` is the wait that the server asks for, or None if trying again would not help."""

    def __init__(self, why: str, status: int = 0, wait_s: float | None = None) -> None:
        super().__init__(why)
        self.status, self.wait_s = status, wait_s


def with_retries(request: Callable[[], _T]) -> _T:
    """Waits as long as the server asks, and at least 1 s and then 2 s. Raises the last error."""

    def is_temporary(error: BaseException) -> bool:
        wait_s = error.wait_s if isinstance(error, ApiError) else None
        return wait_s is not None and wait_s <= _LONGEST_WAIT_S

    def wait(state: Any) -> float:
        return float(max(state.outcome.exception().wait_s, state.attempt_number))

    retry, stop = tenacity.retry_if_exception(is_temporary), tenacity.stop_after_attempt(_TRIES)
    return tenacity.Retrying(retry=retry, wait=wait, stop=stop, reraise=True)(request)


def direct_opener() -> urllib.request.OpenerDirector:
    """It follows no redirect, and returns an answer of any status."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener
