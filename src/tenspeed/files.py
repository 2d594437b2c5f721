"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tenspeed.drafts import draft_file
from tenspeed.errors import TenspeedError

SQLITE = b"SQLite format 3\0"  # the first bytes of a store


def write(
    name: str | os.PathLike[str], content: bytes | Iterable[bytes], *, inputs: Iterable[str] = ()
) -> None:
    """Replace a file in one step, unless it is a trace, plan or store, or one of its `inputs`."""
    path = Path(name)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            _put(path, content)
            return
        target = path.resolve()
        if any(target == Path(source).resolve() for source in inputs):
            raise TenspeedError(f"{path} is being read. Name another file to write.")
        if target.exists() and (what := _irreplaceable(target)):
            raise TenspeedError(f"{path} is {what}. Name another file to write.")
        with draft_file(target.parent) as draft:
            _put(draft, content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except BrokenPipeError:  # `| head` has seen enough
        pass
    except OSError as error:
        raise cannot_write(path, error) from error


def _put(path: Path, content: bytes | Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines([content] if isinstance(content, bytes) else content)


def _irreplaceable(path: Path) -> str | None:
    """What the file is, if no command could make it again."""
    from tenspeed.trace import source
    from tenspeed.trace.folders import plan_at

    with path.open("rb") as file:
        start = file.read(len(SQLITE))
    if start == SQLITE:
        return "a database, such as a history store"
    # No output is packed, and one that is damaged or holds several traces is worth keeping too.
    if start.startswith((source.GZIP, source.ZIP)):
        return "an archive or a workbook, such as a profiler's trace"
    if plan_at(path):
        return "a plan"
    if start == b"OP CODE,OP TYPE," or source.is_trace(path):
        return "a profiler's trace"
    return None


def make_folder(path: Path) -> bool:
    """With its parents. False if it was there."""
    try:
        path.mkdir(parents=True)
    except OSError as error:
        if path.is_dir():
            return False
        raise cannot_write(path, error) from error
    return True


def cannot_write(path: Path, error: OSError) -> TenspeedError:
    return TenspeedError(
        f"{path}: cannot write it ({error.strerror}). Name a place in a folder that exists, has "
        "room and is yours to write."
    )
