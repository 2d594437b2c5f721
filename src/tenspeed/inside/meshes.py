"""How each device was opened, so that a reproducer can open one like it."""

from collections.abc import Callable
from typing import Any

# Of CreateDevice, after the chip's id. The other ways to open a device take only keywords.
_POSITIONAL = "num_command_queues", "l1_small_size", "trace_region_size", "dispatch_core_config"


class Meshes:
    def __init__(self, ttnn: Any, code_of: Callable[[Any], str]) -> None:
        self._ttnn, self._code_of = ttnn, code_of
        self._described: dict[tuple[int, ...], dict[str, object]] = {}
        self._opened: dict[int, tuple[list[int], dict[str, Any]]] = {}  # shape and options, by id

    def opened(self, device: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Keeps the options that change what fits or is dispatched, unless they are the default."""
        given = dict(zip(_POSITIONAL, args[1:], strict=False)) | kwargs
        core = self._ttnn._ttnn.device
        usual = {"l1_small_size": 0, "worker_l1_size": core.DEFAULT_WORKER_L1_SIZE}
        usual["num_command_queues"] = 1
        options = {key: given[key] for key in usual if given.get(key) not in (None, usual[key])}
        if config := given.get("dispatch_core_config"):
            default = self._ttnn.DispatchCoreConfig()
            if (config.type, config.axis) != (default.type, default.axis):
                options["dispatch_core_config"] = config
        self._opened[device.id()] = [*device.shape], options

    def described(self, devices: list[Any]) -> dict[str, object] | None:
        """A call's one device, as `trace.plan.Mesh` has it. With none, it uses the default."""
        device, *others = devices or [self._ttnn.GetDefaultDevice()]
        if others or not (device and self._opened):
            return None
        if (key := (device.id(), *device.shape)) not in self._described:
            self._described[key] = self._facts(device)
        return self._described[key]

    def _facts(self, device: Any) -> dict[str, object]:
        ttnn = self._ttnn
        # A submesh is part of the newest mesh that was opened before it.
        parent = max((one for one in self._opened if one <= device.id()), default=max(self._opened))
        opened, options = self._opened[parent]
        grid, fabric = device.compute_with_storage_grid_size(), ttnn.get_fabric_config()
        pairs = (f"{key}={self._code_of(value)}" for key, value in options.items())
        return {
            "shape": [*device.shape],
            "opened": [*device.shape] if parent == device.id() else opened,
            "grid": [grid.x, grid.y],
            "dram_banks": device.dram_grid_size().x,
            "l1_bytes": ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_per_bank,
            "options": f"dict({', '.join(pairs)})",
            "fabric": self._code_of(None if fabric.name == "DISABLED" else fabric),
        }
