"""Running git, and what it says of the checkout around the current folder."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path
from textwrap import shorten

from tenspeed.errors import TenspeedError
from tenspeed.output.terminal import warn

_LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
)  # hooks set these, overriding `cwd`
_LOGIN = re.compile(r"(?<=://)\S*@")
# The command in git's advice, which is the same in every language.
_TRUST = re.compile(r"git config --global --add safe\.directory (.+)")
_TOKEN = '!f() { echo username=x-access-token; echo "password=$TENSPEED_GIT_TOKEN"; }; f'


class GitError(TenspeedError):
    """What git said."""


class NotOwned(GitError):
    """Git refuses a repository that another user owns, as a container's checkout often is."""


def git(
    *words: str | Path,
    cwd: Path | None = None,
    undisturbed: bool = False,
    given: bytes | None = None,
) -> str:
    """Git is never killed, which would leave its locks. `undisturbed` shields it from Ctrl-C."""
    try:
        with subprocess.Popen(
            ["git", *words],
            cwd=cwd,
            env=git_environment(),
            stdin=subprocess.DEVNULL if given is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=undisturbed,
        ) as process:
            said, complaint = map(os.fsdecode, process.communicate(given))
    except OSError as error:
        raise GitError(f"git does not run: {error.strerror}") from error
    if process.returncode:
        if trust := _TRUST.search(complaint):
            raise NotOwned(f"git refuses {trust[1]}, since another user owns it. Run `{trust[0]}`")
        lines = [line for line in complaint.splitlines() if not line.startswith("hint:")]
        last = (shorten(without_login(line), 200, placeholder="...") for line in lines[-5:])
        raise GitError(" ".join(filter(None, last)))
    return said.removesuffix("\n")


def ask(*words: str, cwd: Path | None = None) -> str | None:
    """None if git fails."""
    try:
        return git(*words, cwd=cwd)
    except NotOwned as error:
        _warn_once(f"{error}. Until then, git tells neither its commit nor its branch.")
    except GitError:
        pass
    return None


@cache
def _warn_once(text: str) -> None:
    warn([text])


def check_rerun() -> None:
    """Were the commit just unknown, the results of any other commit would pass for this one's."""
    try:
        git("rev-parse", "--git-dir")
    except NotOwned as error:
        raise TenspeedError(f"--rerun needs the commit, but {error}.") from error
    except GitError:
        pass  # there is no checkout


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


def login_settings() -> list[str]:
    """With these, git takes TENSPEED_GIT_TOKEN from the environment, and never stores it."""
    has_token = os.environ.get("TENSPEED_GIT_TOKEN")
    return ["credential.helper=", f"credential.helper={_TOKEN}"] if has_token else []


def is_branch(name: str) -> bool:
    return ask("check-ref-format", "--branch", name) == name and not name.startswith("refs/")


def without_login(text: str) -> str:
    return _LOGIN.sub("", text)


def head_commit() -> str | None:
    return ask("rev-parse", "--verify", "HEAD")


def current_branch() -> str | None:
    """A checkout with no branch is taken for main, unless it has commits that main lacks."""
    ref = os.environ.get("GITHUB_REF_NAME") if os.environ.get("GITHUB_REF_TYPE") != "tag" else None
    if branch := pull_request() or ref or ask("symbolic-ref", "--short", "HEAD"):
        return branch
    mains = "refs/heads/main", "refs/heads/master", "refs/remotes/*/main", "refs/remotes/*/master"
    apart = ask("for-each-ref", *mains) and not ask("for-each-ref", "--contains=HEAD", *mains)
    return "detached" if apart else None


def pull_request() -> str | None:
    """A pull request's branch, with a prefix, since a fork's branch may be called main."""
    head = os.environ.get("GITHUB_HEAD_REF")
    return f"pull/{head}" if head else None
