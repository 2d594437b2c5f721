"""Recording a call that repeats with no graph capture, which costs ten times the call itself.

ttnn's ops depend on their arguments and on the L1 that is free. Once a call has twice given the
same records in the same situation, they are a `Script`, which is played with new buffer numbers.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .buffers import Buffers, Key

Record = tuple[Any, ...]


class Script(NamedTuple):
    """Its buffers are numbered from 0: the arguments' first, and then those that it allocates."""

    records: list[Record]
    results: list[int]  # the buffer of each tensor that it returns


class Repeats:
    def __init__(self, ttnn: Any, buffers: Buffers, write: Callable[..., None]) -> None:
        self._tensor, self._buffers, self._write = ttnn.Tensor, buffers, write
        self._seen: dict[Hashable, Script | None] = {}
        self.scripts: dict[Hashable, Script] = {}

    def situation(self, form: int, values: Sequence[Any]) -> tuple[Hashable, list[int]]:
        """All that a call depends on, and its tensors' buffers. None if that is not known."""
        keys = self._keys(values)
        found = [self._buffers.alive.get(key) for key in keys or ()]
        if not (keys and all(found)):
            return None, []
        sizes = [one.bytes for one in found if one]
        aliases = map(keys.index, keys)
        key = form, self._buffers.l1_addresses, *(key[0] for key in keys), *sizes, *aliases
        return key, [one.number for one in found if one]

    def learn(self, key: Hashable, given: list[int], records: list[Record], result: Any) -> None:
        script = self._script(given, records, result)
        if script and script == self._seen.get(key):
            self.scripts[key] = script
        self._seen[key] = script

    def _script(self, given: list[int], records: list[Record], result: Any) -> Script | None:
        """None unless it touches only its arguments and its own buffers, and keeps none hidden."""
        kinds = [record[0] for record in records]
        own = range(self._buffers.count - kinds.count("allocate"), self._buffers.count)
        freed = {record[1] for record in records if record[0] == "free"}
        keys = self._keys([result])
        if keys is None or not {*kinds} <= {"allocate", "free", "op"} or not freed <= {*own}:
            return None
        place = {number: at for at, number in enumerate([*given, *own])}
        try:
            returned = [self._buffers.alive[key].number for key in keys]
            script = Script(
                [_renumbered(one, place) for one in records], [place[n] for n in returned]
            )
        except KeyError:
            return None
        return script if {*own} - freed <= {*returned} else None

    def play(self, script: Script, given: list[int], result: Any) -> None:
        numbers, sizes = [*given], {}
        for record in script.records:
            if record[0] == "allocate":
                sizes[len(numbers)] = record[3]
                numbers.append(self._buffers.count)
                self._buffers.count += 1
            self._write(*_renumbered(record, numbers))
        for key, at in zip(self._keys([result]) or (), script.results, strict=False):
            if at in sizes:
                self._buffers.keep(key, numbers[at], sizes[at])

    def _keys(self, values: Sequence[Any]) -> list[Key] | None:
        """Of the tensors among them. None if one is on the host, or deallocated."""
        keys: list[Key] = []
        for value in values:
            if isinstance(value, self._tensor):
                try:
                    memory = value.memory_config().buffer_type.value
                    keys.append((value.device().id(), memory, value.buffer_address()))
                except (AttributeError, RuntimeError, TypeError):
                    return None
            elif type(value) in (list, tuple):
                if (inner := self._keys(value)) is None:
                    return None
                keys += inner
        return keys


def _renumbered(record: Record, numbers: Any) -> Record:
    if record[0] == "op":
        return *record[:3], *([numbers[buffer] for buffer in side] for side in record[3:])
    return ("free", numbers[record[1]]) if record[0] == "free" else record
