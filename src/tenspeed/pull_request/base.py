"""The commit that a branch is compared with, fetched if a shallow checkout lacks it."""

import re
from pathlib import Path

from tenspeed.errors import TenspeedError
from tenspeed.measure.git import GitError, ask, git
from tenspeed.output.github_event import event

_DEEPEN_BY = 50, 1_000, 1_000_000  # commits; most branches are short
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


def find_base(named: str | None) -> str:
    """The last commit that HEAD shares with `named`, or with the pull request's base branch.

    That branch's tip would not do: what others have merged since would count as this one's work.
    """
    head, tip = git("rev-parse", "HEAD"), _fetched(named or _of_event())
    for commits in _DEEPEN_BY:
        if _shared(head, tip) or git("rev-parse", "--is-shallow-repository") != "true":
            break
        _fetch(f"--deepen={commits}", head, tip)
    if not (base := _shared(head, tip)):
        raise TenspeedError(f"{tip[:8]}: it shares no commit with HEAD. Give another --base.")
    if base == head:
        raise TenspeedError(
            f"{Path.cwd()}: HEAD has no commit that the base lacks, so there is nothing to "
            "compare. Check out the branch, or give another --base."
        )
    return base


def _parents(commit: str) -> list[str]:
    """Read from the commit itself, since a shallow checkout hides them from `git log`."""
    header = git("cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent (\w+)$", header, re.MULTILINE)


def _shared(head: str, tip: str) -> str | None:
    return tip if tip in _parents(head) else ask("merge-base", head, tip)


def _of_event() -> str:
    happened = event()
    if happened.merge_group:
        return happened.merge_group.base_sha
    if not ((pull := happened.pull_request) and pull.head and pull.base):
        raise TenspeedError("This is no pull request's job. Name the base, as --base main.")
    # GitHub checks out its own merge of the branch, perhaps into a newer base than the event's.
    parents = _parents("HEAD")
    return parents[0] if parents[1:] == [pull.head.sha] else pull.base.sha


def _local(name: str) -> str | None:
    return ask("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")


def _fetched(name: str) -> str:
    commit = _local(name) or (name if _COMMIT.fullmatch(name) else _at_origin(name))
    if not _local(commit):
        # --depth would make a whole clone shallow.
        shallow = git("rev-parse", "--is-shallow-repository") == "true"
        _fetch("--depth=1" if shallow else "--quiet", commit)
    return git("rev-parse", f"{commit}^{{commit}}")


def _at_origin(name: str) -> str:
    short = name.removeprefix("origin/")
    refs = f"refs/heads/{short}", f"refs/tags/{short}"
    for line in (ask("ls-remote", "--", "origin", *refs) or "").splitlines():
        commit, ref = line.split("\t")
        if ref in refs:
            return commit
    raise TenspeedError(f"{name}: it was found neither here nor at origin. Correct --base.")


def _fetch(flag: str, *commits: str) -> None:
    """By id, so that no branch or tag of the user's moves."""
    quiet = "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"
    try:
        git("fetch", *quiet, flag, "--", "origin", *commits)
    except GitError as error:
        raise TenspeedError(
            f"The base cannot be fetched from origin ({error}). Let actions/checkout keep its "
            "credentials, or give it `fetch-depth: 0`."
        ) from error
