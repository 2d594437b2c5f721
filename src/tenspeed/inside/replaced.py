"""What stands in for the parts of ttnn that crash on the mock, or that would upset the recorder."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recorder import PlanRecorder

_SIGNPOST = "`TT_SIGNPOST: "
# A device that is dropped unclosed under a capture crashes ttnn, so we hold each until none is on.
_devices: list[Any] = []


def replace_functions(ttnn: Any, recorder: "PlanRecorder") -> None:
    """Each stand-in takes the real function first. It replaces it under every name in ttnn."""
    core, traces = ttnn._ttnn, _Traces(ttnn, recorder)
    opens, closes = partial(_open, ttnn, recorder), partial(_close, recorder)
    stand_ins: list[tuple[Any, str, Callable[..., Any]]] = [
        (core.operations.trace, "begin_trace_capture", traces.begin),
        (core.operations.trace, "end_trace_capture", traces.end),
        (core.operations.trace, "execute_trace", traces.execute),
        (core.operations.trace, "release_trace", traces.release),
        (core.device, "is_trace_capture_active", traces.is_capturing),
        (ttnn, "wait_for_event", _nothing),
        (ttnn, "event_synchronize", _nothing),
        (ttnn, "tracy_message", partial(_signpost, recorder)),
        (core.graph, "begin_graph_capture", recorder.begin_theirs),
        (core.graph, "end_graph_capture", recorder.end_theirs),
        (core.graph, "end_graph_capture_to_file", recorder.end_theirs),
        (core.graph, "is_graph_capture_active", lambda _: bool(recorder.thread.theirs)),
        *((core.device, name, opens) for name in ("open_device", "CreateDevice", "CreateDevices")),
        *((core.device, name, closes) for name in ("close_device", "CloseDevice", "CloseDevices")),
        (core.multi_device, "open_mesh_device", opens),
        (core.multi_device, "close_mesh_device", closes),
    ]
    new = {
        id(real): partial(stand_in, real)
        for module, name, stand_in in stand_ins
        if (real := getattr(module, name, None))
    }
    for name, module in [*sys.modules.items()]:
        if name.partition(".")[0] == "ttnn":
            names = vars(module)
            names.update({key: new[id(value)] for key, value in names.items() if id(value) in new})


def _nothing(*_: object, **__: object) -> None:
    """Nothing runs, so there is nothing to wait for."""


def _signpost(recorder: "PlanRecorder", _real: object, text: str, *_: object, **__: object) -> None:
    if text.startswith(_SIGNPOST):
        recorder.note("signpost", text.removeprefix(_SIGNPOST).removesuffix("`").partition("\n")[0])


def _open(ttnn: Any, recorder: "PlanRecorder", real: Any, *args: Any, **kwargs: Any) -> Any:
    """On n300s, `mock.py` alters the grid of worker dispatch with one queue, but not with two."""
    __tracebackhide__ = True
    asked = args, dict(kwargs)
    for config in (*args, *kwargs.values()):
        if (
            isinstance(config, ttnn._ttnn.device.DispatchCoreConfig)
            and config.type == ttnn.DispatchCoreType.WORKER
            and ttnn.cluster.get_cluster_type().name in ("N300", "T3K")
        ):
            if len(args) > 1:
                args = (args[0], 2, *args[2:])
            else:
                kwargs["num_command_queues"] = 2
    recorder.probed.clear()
    with recorder.paused():  # opening a device ends every capture
        # The list, this loop and getrefcount make three: with no more, the workload has dropped it.
        _devices[:] = [device for device in _devices if sys.getrefcount(device) > 3]
        opened = real(*args, **kwargs)
        for device in opened.values() if isinstance(opened, dict) else [opened]:
            _devices.append(device)
            recorder.meshes.opened(device, *asked)
        return opened


def _close(recorder: "PlanRecorder", real: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with recorder.paused(resume=False):
        for given in (*args, *kwargs.values()):
            for mesh in given.values() if isinstance(given, dict) else [given]:
                if hasattr(mesh, "id"):
                    recorder.buffers.close(mesh.id())
        return real(*args, **kwargs)


class _Traces:
    """The captured ops are dispatched, and whoever reads the plan moves them to each replay."""

    def __init__(self, ttnn: Any, recorder: "PlanRecorder") -> None:
        self._ttnn, self._note = ttnn, recorder.note
        self._count, self._capturing = 0, False
        self._kept: set[int] = set()

    def begin(self, *_: object, **__: object) -> Any:
        self._note("capture", self._count)
        self._kept.add(self._count)
        self._count, self._capturing = self._count + 1, True
        return self._ttnn.MeshTraceId(self._count - 1)

    def end(self, *_: object, **__: object) -> None:
        self._capturing = False
        self._note("capture", None)

    def is_capturing(self, *_: object, **__: object) -> bool:
        return self._capturing

    def execute(self, _real: object, *args: Any, **kwargs: Any) -> None:
        if (trace := _trace_in(args, kwargs)) not in self._kept:
            raise RuntimeError(f"Trace {trace} was released, or never captured")
        self._note("replay", trace)

    def release(self, _real: object, *args: Any, **kwargs: Any) -> None:
        self._kept.discard(_trace_in(args, kwargs))


def _trace_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    return int(kwargs["trace_id"] if "trace_id" in kwargs else args[1])
