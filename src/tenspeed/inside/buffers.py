"""Numbers each allocation on the mock, and finds the one that a tensor lives in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import graph

_Key = tuple[int, int, int]  # the mesh, kind of memory and address
_MEMORIES = {0: "DRAM", 1: "L1", 3: "L1_SMALL", 4: "TRACE"}  # the graph's `type` has only two


@dataclass
class _Allocation:
    number: int
    bytes: int
    views: int = 0  # the graph shows some as allocations of the same address


class Buffers:
    def __init__(self, write: Callable[..., None]) -> None:
        self._write, self._count = write, 0
        self._alive: dict[_Key, _Allocation] = {}
        self.just_freed: dict[_Key, _Allocation] = {}  # a move frees its input, and then reads it
        # A view names no mesh. This has it by the tensor's whereabouts, or else by its first chip.
        self._meshes: dict[tuple[int, int, int] | int, int] = {}

    def allocate(self, buffer: graph.Node) -> None:
        key, size = _key(buffer), int(buffer["size"])
        if known := self._alive.get(key):
            known.views += 1
            return
        self._alive[key] = _Allocation(self._count, size)
        self._count += 1
        memory = _MEMORIES.get(key[1], buffer["type"])
        self._write("allocate", memory, key[0], size, int(buffer["max_size_per_bank"]))

    def free(self, buffer: graph.Node) -> None:
        if known := self._alive.get(key := _key(buffer)):
            known.views -= 1
            if known.views < 0:
                self.just_freed[key] = self._alive.pop(key)
                self._write("free", known.number)

    def close(self, mesh: int) -> None:
        for key in [key for key in self._alive if key[0] == mesh]:
            self._write("free", self._alive.pop(key).number)

    def of(self, tensor: graph.Node) -> tuple[int | None, int]:
        """Its buffer's number and bytes."""
        if where := graph.whereabouts(tensor):
            chip, memory, address = where
            if "device_id" in tensor:
                self._meshes[where] = self._meshes[chip] = int(tensor["device_id"])
            for clue in (where, chip):
                key = self._meshes.get(clue, -1), memory, address
                if known := self._alive.get(key) or self.just_freed.get(key):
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


def _key(buffer: graph.Node) -> _Key:
    return int(buffer["device_id"]), int(buffer["buffer_type"]), int(buffer["address"])
