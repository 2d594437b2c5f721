"""A user's git checkout: its commits, and moving it from one to another and back."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tenspeed import files
from tenspeed.analysis.bisect.result import Commit
from tenspeed.errors import TenspeedError
from tenspeed.records import digest
from tenspeed.run.git import GitError, ask, git
from tenspeed.units import listing

_BRANCH = "git symbolic-ref --quiet --short HEAD || git rev-parse HEAD"


class _Loan(msgspec.Struct):
    places: dict[str, str]  # the branch or commit of the top, `.`, and of each submodule
    every_submodule: bool  # if the user has left some unfetched, we fetch none either
    visited: list[str]


class Checkout:
    """The one around the current folder."""

    def __init__(self, say: Callable[[str], None]) -> None:
        try:
            top, own = git("rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
        except GitError as error:
            raise TenspeedError(
                f"{Path.cwd()}: it is no git checkout ({error}). Go into the one to bisect."
            ) from error
        self.top, self.folder, self.say = Path(top), Path(own, "tenspeed-bisect"), say
        self._note = self.folder / "loan.json"

    def commit_id(self, name: str) -> str:
        if found := self._ask("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"):
            return found
        raise TenspeedError(
            f"{name}: {self.top} has no such commit. Check it, and run `git fetch{self._deeper}`. "
            "One that was rebased away may still come with `git fetch origin FULL_ID`."
        )

    def describe(self, commit: str) -> Commit:
        form = "--format=%aN <%aE>%x00%as%x00%s"
        return Commit(
            commit, *self._git("log", "-1", "--no-show-signature", form, commit, "--").split("\0")
        )

    def line(self, good: str, bad: str) -> list[str]:
        """From one to the other, by first parents where those lead there."""
        listed = self._git("rev-list", "--ancestry-path", "--parents", f"{good}..{bad}", "--")
        parents = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
        if bad not in parents:
            raise TenspeedError(self._no_line(good, bad))
        line = [bad]
        while line[-1] != good:
            line.append(next(one for one in parents[line[-1]] if one in parents or one == good))
        return line[::-1]

    def merged_line(self, before: str, merge: str) -> list[str]:
        """The branch that a merge brought in, from where it parted. Empty for another commit."""
        for tip in self._git("rev-parse", f"{merge}^@").split():
            if (base := self._ask("merge-base", before, tip)) not in (None, tip):
                return self.line(str(base), tip)
        return []

    def _no_line(self, good: str, bad: str) -> str:
        base = self._ask("merge-base", good, bad)
        if good == bad:
            return f"The good and the bad commit are both {good[:8]}. Give two that differ."
        if base == bad:
            return f"The good commit {good[:8]} is later than the bad {bad[:8]}. Swap them."
        fix = f"They share no commit: check them, and run `git fetch{self._deeper}`"
        fix = f"Give --good {base[:12]}, the last commit that they share" if base else fix
        return (
            f"The good commit {good[:8]} is no ancestor of the bad {bad[:8]}, as when a branch is "
            f"rebased. {fix}."
        )

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """It is put back however this ends; after SIGKILL, by the next call."""
        files.make_folder(self.folder)
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TenspeedError(
                    f"{self.top}: another bisect is at work. Wait for it."
                ) from None
            with suppress(FileNotFoundError, msgspec.DecodeError):
                self._loan = msgspec.json.decode(self._note.read_bytes(), type=_Loan)
                if self._place() in self._loan.visited:
                    self.say(f"The last bisect was killed. Going back to {self._loan.places['.']}.")
                    self._put_back()
            if changed := self._changed():
                raise TenspeedError(
                    f"{self.top} has uncommitted changes ({listing(changed, 3)}). Commit or stash "
                    "them; for a submodule at another commit, run `git submodule update`."
                )
            self._loan = self._as_found()
            try:
                yield
            finally:
                if self._loan.visited:
                    self._put_back()

    def move_to(self, commit: str) -> None:
        """Without force, so that no untracked file is lost."""
        self._loan.visited.append(commit)
        files.write(self._note, msgspec.json.encode(self._loan))
        self._clean()
        self._git("checkout", "--quiet", "--detach", commit, "--")
        self._update_submodules()

    def _put_back(self) -> None:
        """With force: what is in the way of the files that were here was made since."""
        try:
            self._clean()
            self._git("checkout", "--quiet", "--force", self._loan.places["."], "--")
            self._update_submodules()
            for path, place in self._loan.places.items():
                self._git("-C", path, "checkout", "--quiet", place, "--")
        except GitError as error:
            raise TenspeedError(
                f"{self.top}: it could not be put back ({error}). Run `git checkout "
                f"{self._loan.places['.']}` and `git submodule update --recursive`."
            ) from error
        self._note.unlink()

    def _clean(self) -> None:
        """A build may change tracked files, but so may a person, so the change is kept."""
        if self._changed():
            patch = self._git("diff", "HEAD", "--binary", "--no-ext-diff", "--submodule=diff")
            path = self.folder / f"undone-{digest(patch)[:8]}.patch"
            files.write(path, f"{patch}\n".encode(errors="surrogateescape"))
            self.say(f"Tracked files were changed. That is undone, and kept in {path}.")
            self._git("reset", "--quiet", "--hard")
            self._git("submodule", "foreach", "--recursive", "git reset --quiet --hard")

    def _update_submodules(self) -> None:
        init = ["--init"] if self._loan.every_submodule else []
        self._git("submodule", "update", "--recursive", "--checkout", *init)

    def _changed(self) -> list[str]:
        status = self._git("status", "--porcelain", "-uno", "--ignore-submodules=untracked")
        return [line[3:] for line in status.splitlines()]

    def _as_found(self) -> _Loan:
        each = f'echo "$displaypath"; {_BRANCH}'
        said = self._git("submodule", "--quiet", "foreach", "--recursive", each).splitlines()
        places = {".": self._place(), **dict(zip(said[::2], said[1::2], strict=True))}
        return _Loan(
            places, "\n-" not in f"\n{self._git('submodule', 'status', '--recursive')}", []
        )

    def _place(self) -> str:
        return self._ask("symbolic-ref", "--short", "HEAD") or self.commit_id("HEAD")

    @property
    def _deeper(self) -> str:
        return " --unshallow" if self._ask("rev-parse", "--is-shallow-repository") == "true" else ""

    def _git(self, *words: str) -> str:
        return git(*words, cwd=self.top, undisturbed=True)

    def _ask(self, *words: str) -> str | None:
        return ask(*words, cwd=self.top)
