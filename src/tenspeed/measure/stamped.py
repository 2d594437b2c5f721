"""New folders and files that are named for the time, as in 2026_01_31_23_59_59."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from tenspeed import files


def stamps() -> Iterator[str]:
    """Now, and then each later second, for when another run has taken the name."""
    now = datetime.now()
    return (f"{now + timedelta(seconds=seconds):%Y_%m_%d_%H_%M_%S}" for seconds in count())


def new_folder(parent: Path) -> Path:
    files.make_folder(parent)
    return next(filter(files.make_folder, (parent / stamp for stamp in stamps())))
