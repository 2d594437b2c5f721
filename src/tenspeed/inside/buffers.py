"""Numbers each allocation on the mock, and finds the one that a tensor lives in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import graph

Key = tuple[int, int, int]  # the mesh, kind of memory and address
_MEMORIES = {0: "DRAM", 1: "L1", 3: "L1_SMALL", 4: "TRACE"}  # the graph's `type` has only two


@dataclass
class _Allocation:
    number: int
    bytes: int
    views: int = 0  # the graph shows some as allocations of the same address


class Buffers:
    def __init__(self, write: Callable[..., None]) -> None:
        self._write, self.count = write, 0
        self.alive: dict[Key, _Allocation] = {}
        self.just_freed: dict[Key, _Allocation] = {}  # a move frees its input, and then reads it
        # A view names no mesh. This has it by the tensor's whereabouts, or else by its first chip.
        self._meshes: dict[tuple[int, int, int] | int, int] = {}
        self._in_l1: set[int] = set()  # addresses
        self.oddities = 0  # views and moves so far, whose records depend on more than a call's form

    @property
    def l1_addresses(self) -> frozenset[int]:
        """They decide where a new tensor goes, and how much room an op's own buffers have."""
        return frozenset(self._in_l1)

    def keep(self, key: Key, number: int, size: int) -> None:
        self.alive[key] = _Allocation(number, size)
        if _MEMORIES.get(key[1]) == "L1":
            self._in_l1.add(key[2])

    def _drop(self, key: Key) -> _Allocation:
        if _MEMORIES.get(key[1]) == "L1":
            self._in_l1.discard(key[2])
        self._write("free", self.alive[key].number)
        return self.alive.pop(key)

    def allocate(self, buffer: graph.Node) -> None:
        key, size = _key(buffer), int(buffer["size"])
        if known := self.alive.get(key):
            known.views += 1
            self.oddities += 1
            return
        self.keep(key, self.count, size)
        self.count += 1
        memory = _MEMORIES.get(key[1], buffer["type"])
        address = key[2] if memory == "L1" else 0
        self._write("allocate", memory, key[0], size, int(buffer["max_size_per_bank"]), address)

    def free(self, buffer: graph.Node) -> None:
        if known := self.alive.get(key := _key(buffer)):
            known.views -= 1
            if known.views < 0:
                self.just_freed[key] = self._drop(key)
            else:
                self.oddities += 1

    def close(self, mesh: int) -> None:
        for key in [key for key in self.alive if key[0] == mesh]:
            self._drop(key)

    def of(self, tensor: graph.Node) -> tuple[int | None, int]:
        """Its buffer's number and bytes."""
        if where := graph.whereabouts(tensor):
            chip, memory, address = where
            if "device_id" in tensor:
                self._meshes[where] = self._meshes[chip] = int(tensor["device_id"])
            for clue in (where, chip):
                key = self._meshes.get(clue, -1), memory, address
                if known := self.alive.get(key) or self.just_freed.get(key):
                    self.oddities += key not in self.alive
                    return known.number, known.bytes
        return None, 0


def without_idle_moves(events: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A move frees its input and allocates again. At the same address, it then dispatches nothing.

    The values are still there, so it counts as the same buffer.
    """
    kept: list[tuple[str, Any]] = []
    for at, (kind, what) in enumerate(events):
        if kind == "allocate" and kept and kept[-1] == ("free", what):
            written = next((w for k, w in events[at:] if k in ("op", "write")), None)
            tensors = written.outputs if isinstance(written, graph.DeviceOp) else [written or {}]
            if what["address"] not in [tensor.get("address") for tensor in tensors]:
                kept.pop()
                continue
        kept.append((kind, what))
    return kept


def _key(buffer: graph.Node) -> Key:
    return int(buffer["device_id"]), int(buffer["buffer_type"]), int(buffer["address"])
