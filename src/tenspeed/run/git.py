"""The git checkout around the current folder."""

import os
import subprocess


def head_commit() -> str | None:
    return _said("rev-parse", "--verify", "HEAD")


def current_branch() -> str | None:
    """A checkout with no branch is taken for main, unless it has commits that main lacks."""
    ref = os.environ.get("GITHUB_REF_NAME") if os.environ.get("GITHUB_REF_TYPE") != "tag" else None
    if branch := pull_request() or ref or _said("symbolic-ref", "--short", "HEAD"):
        return branch
    mains = "refs/heads/main", "refs/heads/master", "refs/remotes/*/main", "refs/remotes/*/master"
    apart = _said("for-each-ref", *mains) and not _said("for-each-ref", "--contains=HEAD", *mains)
    return "detached" if apart else None


def pull_request() -> str | None:
    """Never a plain branch's name, since a fork's branch may be called main."""
    head = os.environ.get("GITHUB_HEAD_REF")
    return f"pull/{head}" if head else None


def _said(*words: str) -> str | None:
    try:
        said = subprocess.check_output(["git", *words], stderr=subprocess.DEVNULL, errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return None
    return said.strip()
