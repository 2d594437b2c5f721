"""One branch of a remote repository, read and added to through a bare clone with no checkout."""

import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tenspeed.drafts import draft_folder
from tenspeed.errors import TenspeedError
from tenspeed.measure.git import (
    GitError,
    ask,
    git,
    git_environment,
    is_branch,
    login_settings,
    without_login,
)
from tenspeed.records import MAIN, digest

PREFIX = "git+"
_FETCHED = "refs/heads/store"
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.autoDetach=false",  # so that git tidies up only while we hold the cache's lock
    "maintenance.autoDetach=false",
    "http.lowSpeedLimit=1",  # a server that sends nothing for two minutes is given up on
    "http.lowSpeedTime=120",
)
_SHA256_DIGITS = 64
_DISK_FULL = re.compile("No space left|Out of diskspace|quota exceeded|File too large", re.I)
_CHECK_LOGIN = "Check the address, and git's login or TENSPEED_GIT_TOKEN."


def advice(error: GitError, usual: str = _CHECK_LOGIN) -> str:
    """What to do about it. A full disk, ours or the server's, looks like any other refusal."""
    return "Make room on that disk." if _DISK_FULL.search(str(error)) else usual


class Remote:
    def __init__(self, place: str, caches: Path) -> None:
        """`place` is git+URL or git+URL#BRANCH."""
        url, branch = place.removeprefix(PREFIX), ""
        if found := re.fullmatch("(.*)#([^#@]*)", url):  # a # before an @ is in a password
            url, branch = found.groups()
        # As for git, it is a path unless a colon comes before the first slash.
        is_path = ":" not in url.partition("/")[0]
        if not url.strip() or url.startswith("-") or (not is_path and re.search(r"\s.*@", url)):
            raise TenspeedError(
                "--db: give a repository after git+, as in git+https://github.com/OWNER/NAME.git. "
                "In a password, write a space as %20."
            )
        self.name = without_login(place)  # safe to print
        if found and not is_branch(branch):
            raise TenspeedError(f"{self.name}: what follows # is no name for a branch. Correct it.")
        self.url, self.branch = str(Path(url).absolute()) if is_path else url, branch
        self.cache = caches / digest(without_login(self.url), branch)
        self._is_local = is_path or url.startswith("file:")
        settings = (word for one in (*_SETTINGS, *login_settings()) for word in ("-c", one))
        self._flags = *settings, f"--git-dir={self.cache / 'git'}"
        self._reader: subprocess.Popen[bytes] | None = None

    def tip(self) -> str | None:
        """The branch's commit as the remote has it now, or None if it has no such branch."""
        try:
            self.branch = self.branch or self._default_branch()
            ref = f"refs/heads/{self.branch}"
            lines = git(*self._flags, "ls-remote", "--", self.url, ref).splitlines()
        except GitError as error:
            raise self.unreachable(error) from None
        return next((line.split()[0] for line in lines if line.split()[-1] == ref), None)

    def unreachable(self, error: GitError) -> TenspeedError:
        return TenspeedError(f"{self.name}: it cannot be fetched ({error}). {advice(error)}")

    def _default_branch(self) -> str:
        """As `publish` chooses it: the one that HEAD names, or main if only that exists."""
        refs = git(
            *self._flags, "ls-remote", "--symref", "--", self.url, "HEAD", f"refs/heads/{MAIN}"
        )
        if named := re.search(r"^ref: refs/heads/(\S+)\tHEAD$", refs, re.MULTILINE):
            return named[1]
        if refs.endswith(f"\trefs/heads/{MAIN}"):
            return MAIN
        with draft_folder() as folder:  # only a clone is told the name of a branch with no commit
            flags = "--bare", "--depth=1", "--template=", "--", self.url, folder
            git(*self._flags[:-1], "-c", f"init.defaultBranch={MAIN}", "clone", *flags)
            return git(f"--git-dir={folder}", "symbolic-ref", "HEAD").removeprefix("refs/heads/")

    def fetch(self, tip: str | None) -> str | None:
        """Gives `tip`, or a later commit if the branch has just moved."""
        kind = "sha256" if len(tip or "") == _SHA256_DIGITS else "sha1"
        git("init", "--bare", "--template=", f"--object-format={kind}", self.cache / "git")
        if not tip or tip == ask(*self._flags, "rev-parse", "--verify", _FETCHED):
            return tip
        # With its parent, so that `removed` works on a new runner too.
        flags = "--quiet", "--depth=2", "--no-tags", "--no-recurse-submodules"
        git(*self._flags, "fetch", *flags, "--", self.url, f"+refs/heads/{self.branch}:{_FETCHED}")
        return git(*self._flags, "rev-parse", "--verify", _FETCHED)

    def files(self, commit: str, path: str, *, below: bool = True) -> dict[str, str]:
        """Git's id of each file at `path`, by its whole path, in order."""
        flags = "--full-tree", "-z", *["-r"] * below
        listed = git(*self._flags, "ls-tree", *flags, commit, "--", path).split("\0")[:-1]
        entries = (line.split(None, 3) for line in listed)
        return {name: blob for _, kind, blob, name in entries if kind != "tree"}

    def removed(self, earlier: str, tip: str, path: str) -> list[str]:
        """The files below `path` that only `earlier` has; none if that commit was not fetched."""
        flags = "-r", "--name-only", "--diff-filter=D"
        return (ask(*self._flags, "diff-tree", *flags, earlier, tip, "--", path) or "").splitlines()

    def read(self, name: str) -> bytes | None:
        """A file by its id, or as COMMIT:PATH. One process serves all, since there are many."""
        self._reader = self._reader or subprocess.Popen(
            ["git", *self._flags, "cat-file", "--batch"],
            env=git_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        asked, told = self._reader.stdin, self._reader.stdout
        assert asked
        assert told
        with suppress(BrokenPipeError):
            asked.write(f"{name}\n".encode())
            asked.flush()
        if found := re.fullmatch(rb"\w+ blob (\d+)\n", told.readline()):
            return told.read(int(found[1]) + 1)[:-1]
        self.close()
        return None

    def push(
        self, tip: str | None, files: Mapping[str, bytes], message: str, *, may_prompt: bool
    ) -> None:
        """Adds the files in one commit. GitError unless the remote's branch is still at `tip`."""
        who = ask(*self._flags, "var", "GIT_COMMITTER_IDENT")
        who = who or f"tenspeed <tenspeed@localhost> {int(time.time())} +0000"
        # The last reset leaves no local ref, so a commit that is never pushed is never seen.
        start = f"commit refs/draft\nmark :1\ncommitter {who}\ndata <<END\n{message}\nEND\n"
        parts = [(start + (f"from {tip}\n" if tip else "")).encode(errors="surrogateescape")]
        for path, content in files.items():
            parts += [f"M 100644 inline {path}\ndata {len(content)}\n".encode(), content, b"\n"]
        parts.append(b"\nget-mark :1\nreset refs/draft\n\ndone\n")
        commit = git(*self._flags, "fast-import", "--quiet", "--done", given=b"".join(parts))
        ref = f"refs/heads/{self.branch}"
        git(
            *(*self._flags, "push", "--quiet", "--no-signed", "--no-follow-tags"),
            "--recurse-submodules=no",
            # This never forces, as the commit follows `tip`. It stops us from bringing back commits
            # that someone has just removed from the branch.
            f"--force-with-lease={ref}:{tip or ''}",
            *("--", self.url, f"{commit}:{ref}"),
            # A local remote's git is our child. If it were killed with us, its lock would stay.
            undisturbed=self._is_local or not may_prompt,
        )
        ask(*self._flags, "update-ref", _FETCHED, commit)  # so that it is not fetched back

    def forget(self) -> None:
        self.close()
        shutil.rmtree(self.cache, ignore_errors=True)

    def close(self) -> None:
        if self._reader:
            self._reader.communicate()
            self._reader = None
