"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tenspeed.errors import TenspeedError


def write(name: str | os.PathLike[str], content: bytes, *, inputs: Iterable[str] = ()) -> None:
    """Replace a file in one step, unless it is one of the `inputs` it was made from."""
    path = Path(name)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(content)
            return
        target = path.resolve()
        if any(target == Path(source).resolve() for source in inputs):
            raise TenspeedError(f"{path} is being read. Name another file to write.")
        draft = target.with_name(f".tenspeed-{os.urandom(6).hex()}")
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from error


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
