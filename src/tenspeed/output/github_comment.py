"""Keeping one comment on a pull request up to date.

Each gate has a comment of its own. GitHub has no conditional edit, so jobs that shared one would
lose each other's parts.
"""

import os
from contextlib import suppress
from urllib.parse import quote

import msgspec

from tenspeed.output import github, markdown
from tenspeed.output.github_api import Api
from tenspeed.output.github_event import PullRequest, event
from tenspeed.output.web import ApiError, with_retries
from tenspeed.records import digest

MAX_CHARACTERS = 65_536
_JOB_TOKEN_LOGIN = "github-actions[bot]"
# With the comment's name, these tell one gate from another. The action sets the last.
_IDENTITY = "GITHUB_WORKFLOW", "GITHUB_JOB", "TENSPEED_MATRIX"
_NO_PERMISSION = (
    "The job needs `permissions: pull-requests: write`, which a fork's pull request never has."
)


class _User(msgspec.Struct):
    login: str


class _Comment(msgspec.Struct):
    id: int
    body: str | None = None
    user: _User | None = None


def post(name: str, key: object, summary: bytes) -> str | None:
    """Why there is no comment, if there is none. `key` tells apart two that have one name."""
    get, pull = os.environ.get, event().pull_request
    token = (get("TENSPEED_GITHUB_TOKEN") or get("GITHUB_TOKEN") or "").strip()
    if not (pull and (repository := get("GITHUB_REPOSITORY"))):
        return "this is no pull request's job."
    if not token:
        return "there is no token. Set GITHUB_TOKEN."
    marker = f"<!-- tenspeed {digest(name, key, *map(get, _IDENTITY))} -->"
    body = _body(marker, name, summary, pull)
    issues = f"/repos/{repository}/issues"
    try:
        # Each try looks again, since a request that seemed to fail may have made the comment.
        with_retries(lambda: _put(Api(token), issues, pull.number, marker, body))
    except ApiError as error:
        is_forbidden = error.wait_s is None and error.status in (403, 404)
        return f"{error}. {_NO_PERMISSION}" if is_forbidden else f"{error}."
    return None


def _body(marker: str, name: str, summary: bytes, pull: PullRequest) -> str:
    about = [markdown.text(words[:200]) for words in (name, _matrix_job()) if words]
    about += [f"at {markdown.text(pull.head.sha[:8])}"] if pull.head else []
    about += (
        f"[{markdown.text(label)}]({quote(url, ':/')})"
        for label, url in github.links().items()
        if "/actions/runs/" in url
    )
    head, foot = f"{marker}\n", f"\n<sub>tenspeed: {', '.join(about)}</sub>\n"
    room = MAX_CHARACTERS - len(f"{head}{foot}".encode())  # bytes, which are never fewer
    return head + github.cut(summary, room).decode(errors="replace") + foot


def _matrix_job() -> str:
    """As GitHub names one: by its values."""
    with suppress(msgspec.DecodeError):
        values = msgspec.json.decode(os.environ.get("TENSPEED_MATRIX", ""), type=dict).values()
        return ", ".join(str(one) for one in values if isinstance(one, str | int))
    return ""


def _put(api: Api, issues: str, number: int, marker: str, body: str) -> None:
    comments = f"{issues}/{number}/comments"
    marked = [one for one in api.each(comments, _Comment) if (one.body or "").startswith(marker)]
    author = _own_user(api) if marked else None
    kept = None
    for one in (one for one in marked if author and one.user == author):
        try:
            kept = api.call("PATCH", f"{issues}/comments/{one.id}", _Comment, body=body)
            break
        except ApiError as error:
            if error.status != 404:  # deleted since it was listed
                raise
    kept = kept or api.call("POST", comments, _Comment, body=body)
    # Two runs at once leave two comments. So does an app's token, whose login shows only now.
    for one in marked:
        if one.user and one.user == kept.user and one.id != kept.id:
            with suppress(ApiError):
                api.delete(f"{issues}/comments/{one.id}")


def _own_user(api: Api) -> _User:
    try:
        return api.call("GET", "/user", _User)
    except ApiError as error:
        if error.wait_s is not None:
            raise
        return _User(_JOB_TOKEN_LOGIN)  # only a person's token may ask who it is
