"""Moving a user's checkout from commit to commit, and back to how it was."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tenspeed import files
from tenspeed.bisect.repository import Repository
from tenspeed.errors import TenspeedError
from tenspeed.measure.git import GitError
from tenspeed.records import digest
from tenspeed.units import listing

_PLACE = 'b=$(git branch --show-current); echo "${b:-$(git rev-parse HEAD)}"'
_SUBMODULE = "160000"  # its mode in a tree


class _Loan(msgspec.Struct):
    places: dict[str, str]  # the branch or commit of the top, `.`, and of each submodule
    every_submodule: bool  # if the user has left some unfetched, we fetch none either
    visited: list[str]  # the first is where it was


class Checkout(Repository):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self.folder, self.say = self.git_folder / "tenspeed-bisect", say
        self._note, self._aside = self.folder / "loan.json", self.folder / "aside"

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Restores the checkout on any exit. After SIGKILL, the next call restores it."""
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
                    self.say("The last bisect or gate was killed. Putting the checkout back.")
                    self._put_back()
            if changed := self._changed() + self._hidden():
                raise TenspeedError(
                    f"{self.top} has uncommitted changes ({listing(changed, 3)}). Commit or stash "
                    "them; for a submodule at another commit, run `git submodule update`."
                )
            self._loan = self._as_found()
            if self._aside.exists():
                raise TenspeedError(
                    f"{self._aside} has untracked files that a killed bisect moved out of its way. "
                    "Move them back, and remove that folder."
                )
            try:
                yield
            finally:
                if self._loan.visited[1:]:
                    self._put_back()

    def move_to(self, commit: str) -> None:
        self._loan.visited.append(commit)
        files.write(self._note, msgspec.json.encode(self._loan))
        self._make_way(commit)
        self._git("checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit, "--")
        self._update_submodules()

    def _put_back(self) -> None:
        try:
            self._make_way(self._loan.visited[0])
            self._git("checkout", "--quiet", "--force", self._loan.places["."], "--")
            self._update_submodules()
            for path, place in self._loan.places.items():
                self._git("-C", path, "checkout", "--quiet", place, "--")
        except GitError as error:
            raise TenspeedError(
                f"{self.top}: it could not be put back ({error}). Run `git checkout "
                f"{self._loan.places['.']}` and `git submodule update --recursive`."
            ) from error
        for kept in sorted(self._aside.rglob("*")):
            home = self.top / kept.relative_to(self._aside)
            if _is_file(kept) and not self._git("--literal-pathspecs", "ls-files", "--", str(home)):
                files.make_folder(home.parent)
                shutil.move(kept, home)
        shutil.rmtree(self._aside, ignore_errors=True)  # only build output is left in it
        self._note.unlink()

    def _make_way(self, commit: str) -> None:
        """An untracked file where the commit has one is moved aside, until the checkout is back."""
        self._clean()
        listed = self._git("diff-tree", "-r", "-z", "HEAD", commit).split("\0")
        for about, name in zip(listed[:-1:2], listed[1::2], strict=True):
            old, new, *_, status = about[1:].split()
            submodule_goes = old == _SUBMODULE and new != _SUBMODULE
            if submodule_goes and name not in self._loan.places:  # we fetched it, not the user
                self._git("--literal-pathspecs", "submodule", "deinit", "--force", "--", name)
            elif status == "A" and _is_file(self.top / name) and not self._in_submodule(name):
                if os.path.lexists(self._aside / name):  # so a build made this one
                    (self.top / name).unlink()
                else:
                    files.make_folder((self._aside / name).parent)
                    shutil.move(self.top / name, self._aside / name)

    def _in_submodule(self, name: str) -> bool:
        return any(str(parent) in self._loan.places for parent in Path(name).parents[:-1])

    def _clean(self) -> None:
        """Changes to tracked files are saved first, since a person may have made them."""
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

    def _hidden(self) -> list[str]:
        """Work that `git status` may not list, and that a checkout would drop."""
        listed = self._git("ls-files", "-v").splitlines()
        unseen = [f"{line[2:]} is assumed unchanged" for line in listed if line[0].islower()]
        return ["a merge"] if self._ask("rev-parse", "--verify", "MERGE_HEAD") else unseen

    def _as_found(self) -> _Loan:
        each = f'echo "$displaypath"; {_PLACE}'
        said = self._git("submodule", "--quiet", "foreach", "--recursive", each).splitlines()
        places = {".": self._place(), **dict(zip(said[::2], said[1::2], strict=True))}
        status = self._git("submodule", "status", "--recursive").splitlines()
        return _Loan(places, not any(line[0] == "-" for line in status), [self.commit_id("HEAD")])

    def _place(self) -> str:
        return self._git("branch", "--show-current") or self.commit_id("HEAD")


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
