"""The commits of the git repository around the current folder."""

from pathlib import Path

from tenspeed.bisect.result import Commit
from tenspeed.errors import TenspeedError
from tenspeed.measure.git import GitError, NotOwned, ask, git


class Repository:
    def __init__(self) -> None:
        try:
            top, own = git("rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
        except NotOwned as error:
            raise TenspeedError(f"{error}.") from error
        except GitError as error:
            raise TenspeedError(
                f"{Path.cwd()}: it is no git checkout ({error}). Go into your repository."
            ) from error
        self.top, self.git_folder = Path(top), Path(own)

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

    @property
    def _deeper(self) -> str:
        return " --unshallow" if self._ask("rev-parse", "--is-shallow-repository") == "true" else ""

    def _git(self, *words: str) -> str:
        return git(*words, cwd=self.top, undisturbed=True)

    def _ask(self, *words: str) -> str | None:
        return ask(*words, cwd=self.top)
