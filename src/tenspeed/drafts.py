"""Files and folders that a command needs only while it runs.

A command that is killed cannot remove them. So each is locked while in use: the system frees a
lock when its process ends, and a later command removes whatever it finds unlocked.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ID_BYTES = 6
# Strict, so that a user's own tenspeed-results or .tenspeed-cache is never taken for a draft.
_DRAFT = re.compile(rf"\.?tenspeed-[0-9a-f]{{{2 * _ID_BYTES}}}")
# The folders found to have no drafts, and when each last changed, so that writing 10,000 files
# into one does not list it 10,000 times.
_cleared: dict[Path, int] = {}


@contextmanager
def draft_file(folder: Path, key: bytes | None = None) -> Iterator[Path]:
    """A new, empty, hidden file. With a `key`, FileExistsError if another command has that key."""
    others = clear(folder)
    with _held(folder, ".", key, lambda path: path.touch(exist_ok=False)) as path:
        yield path
    with suppress(OSError):
        if not others:
            _cleared[folder] = folder.stat().st_mtime_ns


@contextmanager
def draft_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new private folder, by default in the temporary folder."""
    parent = parent or Path(tempfile.gettempdir())
    clear(parent)
    with _held(parent, "", None, lambda path: path.mkdir(mode=0o700)) as path:
        yield path


def clear_usual_places() -> None:
    clear(Path())
    with suppress(OSError):  # there is no temporary folder
        clear(Path(tempfile.gettempdir()))


def clear(folder: Path) -> bool:
    """Remove this user's drafts that no running command holds. True if it found any draft."""
    names = []
    with suppress(OSError):
        if _cleared.get(folder) != folder.stat().st_mtime_ns:
            names = [entry.name for entry in os.scandir(folder) if _DRAFT.fullmatch(entry.name)]
    for path in (folder / name for name in names):
        with suppress(OSError), _opened(path) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(handle).st_uid == os.getuid() and _is_at(handle, path):
                _remove(path)
    return bool(names)


@contextmanager
def _held(
    folder: Path, prefix: str, key: bytes | None, make: Callable[[Path], None]
) -> Iterator[Path]:
    while True:
        path = folder / f"{prefix}tenspeed-{(key or os.urandom(_ID_BYTES))[:_ID_BYTES].hex()}"
        make(path)
        try:
            handle = _open(path)
        except FileNotFoundError:  # another command cleared it before it was locked
            continue
        try:
            with suppress(OSError):  # where there are no locks, nothing is cleared either
                fcntl.flock(handle, fcntl.LOCK_EX)
            if _is_at(handle, path):
                try:
                    yield path
                finally:
                    _remove(path)
                return
        finally:
            os.close(handle)


def _open(path: Path) -> int:
    """NFS locks a file only if it is open for writing."""
    access = os.O_RDONLY if path.is_dir() else os.O_RDWR
    return os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    handle = _open(path)
    try:
        yield handle
    finally:
        os.close(handle)


def _is_at(handle: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(handle), path.lstat())
    except FileNotFoundError:
        return False


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
