"""Where in the user's code a call was made."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Frame(NamedTuple):
    file: str  # as it was on the machine that ran it
    line: int
    function: str
    text: str  # of that line

    @property
    def label(self) -> str:
        """model.py:12, from the current folder if it is below it, or else from its package."""
        path = Path(self.file)
        if path.is_relative_to(Path.cwd()):
            return f"{path.relative_to(Path.cwd())}:{self.line}"
        _, installed, inside = self.file.rpartition("site-packages/")
        return f"{inside if installed else self.file}:{self.line}"


@dataclass(frozen=True)
class Place:
    """A call of ttnn. `frames` is never empty: the nearest outside ttnn, and then its callers."""

    call: str  # such as ttnn.linear
    frames: tuple[Frame, ...]

    @property
    def frame(self) -> Frame:
        return self.frames[0]
