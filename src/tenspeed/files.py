"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tenspeed.errors import TenspeedError


def write(name: str | os.PathLike[str], content: bytes, *, inputs: Iterable[str] = ()) -> None:
    """Replace a file in one step, unless it is a trace, or one of its own `inputs`."""
    path = Path(name)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(content)
            return
        target = path.resolve()
        if any(target == Path(source).resolve() for source in inputs):
            raise TenspeedError(f"{path} is being read. Name another file to write.")
        if target.exists() and _is_trace(target):
            raise TenspeedError(f"{path} is a profiler's trace. Name another file to write.")
        draft = target.with_name(f".tenspeed-{os.urandom(6).hex()}")
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:  # `| head` has seen enough
        pass
    except OSError as error:
        raise cannot_write(path, error) from error


def _is_trace(path: Path) -> bool:
    """Which only a card could make again."""
    with path.open("rb") as file:
        return file.read(16) == b"OP CODE,OP TYPE,"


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
