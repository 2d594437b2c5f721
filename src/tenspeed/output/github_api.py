"""Requests to GitHub's REST API. The token goes to no other host, and is in nothing that we say."""

import json
import os
import re
import time
import urllib.request
from collections.abc import Iterator
from email.message import Message
from http.client import HTTPException
from typing import Any, TypeVar

import msgspec

from tenspeed.output.web import ApiError, direct_opener

_T = TypeVar("_T")
_TIMEOUT_S = 20
_MAX_PAGES = 100
_RATE_LIMIT_WAIT_S = 60  # what GitHub asks for, where it names no time
_NEXT_PAGE = re.compile(r'<([^>]*)>\s*;\s*rel="next"')


class Api:
    def __init__(self, token: str) -> None:
        self._root = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "tenspeed",
        }
        # urllib's usual opener follows a redirect to any host, with the token.
        self._opener = direct_opener()

    def call(self, method: str, path: str, kind: type[_T], **fields: str) -> _T:
        return _decoded(self._send(method, self._root + path, fields)[0], kind)

    def delete(self, path: str) -> None:
        self._send("DELETE", self._root + path, {})

    def each(self, path: str, kind: type[_T]) -> Iterator[_T]:
        """The items of every page of a list."""
        url = f"{self._root}{path}?per_page=100"
        for _ in range(_MAX_PAGES):
            content, headers = self._send("GET", url, {})
            yield from _decoded(content, list[kind])  # type: ignore[valid-type]
            if not (link := _NEXT_PAGE.search(headers.get("Link", ""))):
                return
            url = link[1]
            if not url.startswith(f"{self._root}/"):
                raise ApiError("GitHub's next page is not under GITHUB_API_URL")
        raise ApiError(f"GitHub's list has over {_MAX_PAGES} pages")

    def _send(self, method: str, url: str, fields: dict[str, str]) -> tuple[bytes, Any]:
        body = json.dumps(fields).encode() if fields else None
        try:
            request = urllib.request.Request(url, body, self._headers, method=method)
            with self._opener.open(request, timeout=_TIMEOUT_S) as answer:
                content = answer.read()
        except ValueError:  # its text may quote the token
            raise ApiError("the token or GITHUB_API_URL is malformed") from None
        except (OSError, HTTPException) as error:
            raise ApiError(f"GitHub cannot be reached ({type(error).__name__})", wait_s=0) from None
        if answer.status < 300:
            return content, answer.headers
        why = f"GitHub answered {answer.status}"
        if (wait_s := _rate_limit_wait_s(answer.status, answer.headers, content)) is not None:
            raise ApiError(f"{why}, for its rate limit", answer.status, wait_s)
        raise ApiError(why, answer.status, 0 if answer.status >= 500 else None)


def _rate_limit_wait_s(status: int, headers: Message, content: bytes) -> float | None:
    """A 403 is either a rate limit or a lack of permission."""
    if status not in (403, 429):
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return int(after)
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - time.time())
    return _RATE_LIMIT_WAIT_S if status == 429 or b"rate limit" in content else None


def _decoded(content: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ApiError("GitHub's answer cannot be read", wait_s=0) from None
