"""Where in the user's code a call was made."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

UPLOADS = "ttnn.from_torch", "ttnn.as_tensor"  # calls whose ops convert what the host sends
_MOST_CALLERS = 2  # in a label; with more it no longer fits a table's cell


class Frame(NamedTuple):
    file: str  # as it was on the machine that ran it
    line: int
    function: str
    text: str  # of that line

    @property
    def label(self) -> str:
        """model.py:12. A file outside the current folder has its package or folder before it."""
        path = Path(self.file)
        if path.is_relative_to(Path.cwd()):
            return f"{path.relative_to(Path.cwd())}:{self.line}"
        _, installed, inside = self.file.rpartition("site-packages/")
        return f"{inside if installed else Path(*path.parts[-2:])}:{self.line}"


@dataclass(frozen=True)
class Place:
    """A call of ttnn. `frames` is never empty: the nearest outside ttnn, and then its callers."""

    call: str  # such as ttnn.linear
    frames: tuple[Frame, ...]

    @property
    def frame(self) -> Frame:
        return self.frames[0]


def labels_of(places: Sequence[Place], ops: Mapping[int, Set[Hashable]]) -> list[str]:
    """A name for each place. `ops` has the distinct ops that ran at each, by its index.

    A line that runs different ops for different callers is followed by the callers at which their
    stacks part, as in `linear.py:12 < mlp.py:40`. A warm-up and a timed pass run the same ops, so
    they share a name.
    """
    files = Counter(Path(file).name for file in {f.file for p in places for f in p.frames})
    labels = [place.frame.label for place in places]
    ran: dict[tuple[Frame, ...], set[Hashable]] = defaultdict(set)  # a line may make several calls
    for index, place in enumerate(places):
        ran[place.frames].update(ops.get(index, ()))

    def parted(group: Sequence[int], depth: int) -> list[list[int]]:
        parts = defaultdict(list)
        for index in group:
            parts[tuple(f[:2] for f in places[index].frames[depth : depth + 1])].append(index)
        return list(parts.values())

    def name_callers(group: list[int], depth: int, room: int) -> None:
        work = [ran[places[index].frames] for index in group]
        most = max(work, key=len)
        # A call with no op, such as a weight's upload, is told apart by its direct caller alone.
        differ = any(not one <= most for one in work) if most else depth == 1
        if not (differ and room and any(len(places[index].frames) > depth for index in group)):
            return
        parts = parted(group, depth)
        for part in parts:
            if len(parts) > 1 and len(places[part[0]].frames) > depth:
                caller = places[part[0]].frames[depth]
                file = Path(caller.file).name
                label = f"{file}:{caller.line}" if files[file] == 1 else caller.label
                for index in part:
                    labels[index] += f" < {label}"
            name_callers(part, depth + 1, room - (len(parts) > 1))

    for group in parted(range(len(places)), 0):
        name_callers(group, 1, _MOST_CALLERS)
    return labels
