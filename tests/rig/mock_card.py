"""Plays a card under the real profiler, with a row for each op that real ttnn gives a mock board.

It measures nothing: an op's time is what the given function says. Before opening the device:

    mock_card.install(lambda op: 900 if "program_config" in op.kwargs else 5000)

Outside the profiler that does nothing, so the same workload can be planned. The process needs the
variables that `tenspeed.measure.mock.set_up` gives, as from the `mock_card` fixture.
"""

import atexit
import math
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import ttnn

__package__ = "ttnn"  # this stands for ttnn's runtime, so its frames are not the workload's
_GRAPH = ttnn._ttnn.graph
_PROFILING = re.compile("TT_METAL_DEVICE_PROFILER|TTNN_OP_PROFILER|TT_METAL_PROFILER_(?!DIR)")


class Dispatched(NamedTuple):
    name: str  # such as MatmulDeviceOperation
    attributes: str  # as ttnn's graph prints them
    inputs: list[dict[str, Any]]  # the graph's: shape, dtype, layout and memory_config
    outputs: list[dict[str, Any]]
    call: str  # such as ttnn.linear; empty for a tensor's method
    kwargs: dict[str, Any]


def _sizes(tensor: dict[str, Any]) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", tensor["shape"])]


def by_size(op: Dispatched) -> int:
    return 1000 + sum(math.prod(_sizes(tensor)) for tensor in op.inputs) // 64


def _cells(side: str, tensors: list[dict[str, Any]]) -> dict[str, str]:
    cells = {}
    for number, tensor in enumerate(tensors):
        layout = tensor["layout"].rpartition("::")[2]
        *outer, z, y, x = [1, 1, 1, 1, *_sizes(tensor)]
        tile = 32 if layout == "TILE" else 1
        for axis, size, unit in zip("WZYX", (math.prod(outer), z, y, x), (1, 1, tile, tile)):  # noqa: B905
            cells[f"{side}_{number}_{axis}_PAD[LOGICAL]"] = f"{-(-size // unit) * unit}[{size}]"
        memory = dict(re.findall(r"(BufferType|MemoryLayout)::(\w+)", tensor["memory_config"]))
        cells[f"{side}_{number}_MEMORY"] = "DEV_0_{BufferType}_{MemoryLayout}".format(**memory)
        cells[f"{side}_{number}_LAYOUT"] = layout
        cells[f"{side}_{number}_DATATYPE"] = tensor["dtype"].rpartition("::")[2]
    return cells


class _Card:
    def __init__(self, kernel_ns: Callable[[Dispatched], int]) -> None:
        import recorded_card

        self.card, self.kernel_ns = recorded_card, kernel_ns
        self.captured: list[Any] | None = None
        self.devices: set[Any] = set()  # held, since destroying one in a capture crashes ttnn

    def drain(self, call: str = "", kwargs: dict[str, Any] | None = None) -> None:
        """Play what was dispatched since the last time."""
        nodes = _GRAPH.end_graph_capture() if _GRAPH.is_graph_capture_active() else []
        _GRAPH.begin_graph_capture(_GRAPH.RunMode.NORMAL)
        open_calls: list[tuple[Any, list[int]]] = []
        for node in nodes:
            if node["node_type"] == "function_start":
                open_calls.append((node, []))
            elif node["node_type"] == "program_execution":
                counts = next(
                    c for n, c in open_calls[::-1] if "program_factory_type" in n["params"]
                )
                counts.append(int(node["params"]["global_call_count"]))
            elif node["node_type"] == "function_end" and open_calls:
                start, counts = open_calls.pop()
                inputs, outputs = (
                    [nodes[n]["params"] for n in side if nodes[n]["node_type"] == "tensor"]
                    for side in (start["input_tensors"], node["connections"])
                )
                if counts:
                    name, attributes = start["params"]["name"], start["arguments"][0]
                    self.play(
                        Dispatched(name, attributes, inputs, outputs, call, kwargs or {}), counts
                    )

    def play(self, op: Dispatched, counts: list[int]) -> None:
        cells = _cells("INPUT", op.inputs) | _cells("OUTPUT", op.outputs)
        ns = int(self.kernel_ns(op))
        rows = [
            self.card.op(op.name, ns, chip=count % 1024)[0]
            | cells
            | {self.card.CALL: count // 1024}
            for count in counts
        ]
        if self.captured is None:
            self.card.run(rows)
        else:
            self.captured.append(rows)

    def around(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            self.drain()
            self.devices.update(one.device() for one in args if isinstance(one, ttnn.Tensor))
            try:
                return real(operation, *args, **kwargs)
            finally:
                self.drain(operation.python_fully_qualified_name, kwargs)

        return call

    def finish(self) -> None:
        self.drain()
        _GRAPH.end_graph_capture()  # left on, it crashes ttnn's shutdown

    # Real trace capture crashes on the mock, so these stand in for ttnn's.

    def begin_trace_capture(self, *_: object, **__: object) -> list[int]:
        self.drain()
        self.captured, self.trace = [], []
        return self.trace

    def end_trace_capture(self, *_: object, **__: object) -> None:
        self.drain()
        self.trace.append(self.card.capture(self.captured))
        self.captured = None

    def execute_trace(self, _: object, trace_id: list[int], **__: object) -> None:
        self.drain()
        self.card.replay(*trace_id)

    def release_trace(self, *_: object) -> None:
        pass


def install(kernel_ns: Callable[[Dispatched], int] = by_size) -> None:
    if not os.environ.get("TTNN_OP_PROFILER"):
        return
    for name in [*filter(_PROFILING.match, os.environ)]:  # the mock does not open with them
        del os.environ[name]
    card = _Card(kernel_ns)
    operation = ttnn.decorators.FastOperation
    operation.__call__ = card.around(operation.__call__)
    for name in ("begin_trace_capture", "end_trace_capture", "execute_trace", "release_trace"):
        setattr(ttnn, name, getattr(card, name))
    atexit.register(card.finish)
