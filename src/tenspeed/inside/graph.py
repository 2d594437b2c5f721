"""Reading the graph that ttnn captures of a call: its ops, buffers and transfers, in order."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

Node = dict[str, Any]

_READS = ("Tensor::cpu", "tt::tt_metal::copy_to_host")
_WRITES = ("Tensor::to_device", "tt::tt_metal::copy_to_device")
_CREATES = "tt::tt_metal::create_device_tensor"
_OWN_BUFFERS = ("circular_buffer_allocate", "dataflow_buffer_allocate")
_CORE_RANGE = re.compile(r"(\d+)-(\d+) - (\d+)-(\d+)")


@dataclass
class DeviceOp:
    name: str
    factory: str  # the kind of program that ttnn chose
    attributes: str  # a C++ struct, printed by position
    inputs: list[Node]
    outputs: list[Node] = field(default_factory=list)
    chips: set[int] = field(default_factory=set)
    grid: int | None = None  # the cores that the chip has for compute
    buffers: list[Node] = field(default_factory=list)  # its own, in L1; not always shown

    @cached_property
    def identity(self) -> tuple[object, ...]:
        sides = (tuple(map(described, side)) for side in (self.inputs, self.outputs))
        return self.name, self.factory, self.attributes, *sides

    @property
    def cores_and_bytes(self) -> tuple[int, int] | tuple[None, None]:
        """The cores that have its buffers, and the bytes that those take on the fullest."""
        used: Counter[tuple[int, int]] = Counter()
        for buffer in self.buffers:
            is_a_tensor = int(buffer.get("globally_allocated") or buffer.get("borrows_memory") or 0)
            for corners in _CORE_RANGE.findall(buffer["core_range_set"]):
                left, top, right, bottom = map(int, corners)
                for x in range(left, right + 1):
                    for y in range(top, bottom + 1):
                        used[x, y] += 0 if is_a_tensor else int(buffer["size"])
        return (len(used), max(used.values())) if used else (None, None)


def events(graph: list[Node]) -> Iterator[tuple[str, Any]]:
    """("op", a DeviceOp), ("allocate" or "free", a buffer), and ("read", "write" or "made", a
    tensor)."""
    running: list[Node] = []  # the functions that have begun, and not ended
    ops: list[DeviceOp] = []

    def tensors(numbers: list[int]) -> list[Node]:
        return [graph[n]["params"] for n in numbers if graph[n]["node_type"] == "tensor"]

    for node in graph:
        kind, params = node["node_type"], node["params"]
        if kind == "function_start":
            running.append(node)
            if "program_factory_type" in params:
                factory = params["program_factory_type"].rpartition("::")[2]
                attributes = "".join(node["arguments"][:1])
                ops.append(
                    DeviceOp(params["name"], factory, attributes, tensors(node["input_tensors"]))
                )
        elif kind == "function_end" and running:
            start = running.pop()
            name = start["params"]["name"]
            if "program_factory_type" in start["params"]:
                # The graph links no output to an op that returns several, so take those it created.
                ops[-1].outputs = tensors(node["connections"]) or ops[-1].outputs
                yield "op", ops.pop()
            elif name == _CREATES:
                for tensor in tensors(node["connections"]):
                    if ops:
                        ops[-1].outputs.append(tensor)
                    yield "made", tensor
            elif name in _READS or name in _WRITES:
                touched = tensors(start["input_tensors"]) + tensors(node["connections"])
                for tensor in [one for one in touched if "device_tensors" in one][:1]:
                    yield "read" if name in _READS else "write", tensor
        elif kind in ("buffer_allocate", "buffer_deallocate"):
            yield "allocate" if kind == "buffer_allocate" else "free", params
        elif kind in _OWN_BUFFERS and ops:
            ops[-1].buffers.append(params)
        elif kind == "program_execution" and ops:
            ops[-1].chips.add(int(params["physical_device_id"]))
            ops[-1].grid = _cores_in(params["worker_core_ranges"])


def described(tensor: Node) -> tuple[str, ...]:
    """Its shape, type, layout and memory config, as ttnn prints them."""
    return tensor["shape"], tensor["dtype"], tensor["layout"], tensor.get("memory_config", "")


def whereabouts(tensor: Node) -> tuple[int, int, int] | None:
    """Its first chip, kind of memory and address, which a view shares; None on the host."""
    first = _first_shard(tensor.get("device_tensors", "[]"))
    return (first[0], int(tensor["buffer_type"]), first[1]) if first else None


@lru_cache(maxsize=4096)
def _first_shard(text: str) -> tuple[int, int] | None:
    shards = json.loads(text)
    return (shards[0]["device_id"], shards[0]["address"]) if shards else None


@lru_cache(maxsize=64)
def _cores_in(ranges: str) -> int:
    corners = ((one["start"], one["end"]) for one in json.loads(ranges))
    return sum((end["x"] - start["x"] + 1) * (end["y"] - start["y"] + 1) for start, end in corners)
