"""Writes a call out again as Python, so that it can be made alone. `calls/code.py` reads it.

    ttnn.relu(tensor('input_tensor', [32, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, ...))

Three names stand for what has no Python of its own: `tensor`, `array` (torch's or numpy's), and
`unknown`, which names what cannot be rebuilt.
"""

import enum
import inspect
import math
import numbers
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from .arguments import is_vague, text_of

_MOST_ITEMS = 4096  # of a list
_REQUIRED = object()
_PARAMETER = re.compile(r"(\w+): [^:]*?(?: = \\=?(\d+))?(?=, [*/]|, \w+: |\)(?: ->|$))")
_DERIVED = re.compile("nd_shard_spec=.*created_with_nd_shard_spec=0")  # which a tensor fills in
# ttnn's usual names for values, in place of such as ttnn.DataType.BFLOAT16.
_CONSTANTS = (
    *("bfloat16", "bfloat8_b", "bfloat4_b", "float32", "int32", "uint32", "uint16", "uint8"),
    *("TILE_LAYOUT", "ROW_MAJOR_LAYOUT", "DRAM_MEMORY_CONFIG", "L1_MEMORY_CONFIG"),
)
# Most classes have a property for each argument of their constructor. These give their arguments.
_ARGUMENTS: dict[str, Callable[[Any], Sequence[Any]]] = {
    "CoreCoord": lambda one: (one.x, one.y),
    "CoreRange": lambda one: (one.start, one.end),
    "CoreRangeSet": lambda one: [one.ranges()],
    "MemoryConfig": lambda one: (
        (one.buffer_type, one.nd_shard_spec)
        if "created_with_nd_shard_spec=1" in repr(one)
        else (one.memory_layout, one.buffer_type, one.shard_spec)[: 2 + bool(one.shard_spec)]
    ),
    "MeshCoordinate": lambda one: [[*one]],
    "MeshShape": lambda one: [[*one]],
    "QueueId": lambda one: [*map(int, re.findall(r"\d+", repr(one)))],
    "Shape": lambda one: [[*one]],
    "ShardSpec": lambda one: (one.grid, one.shape, one.orientation),
    "SubDeviceId": lambda _: [0],  # any other needs the model's own division of the chip
    "Tile": lambda one: (one.tile_shape, one.transpose_of_faces),
    "UnaryWithParam": lambda one: (one.op_type, *one.params),
    "DispatchCoreConfig": lambda one: (one.type, one.axis),
}
# What these return shows nothing of itself, so it is written as the call that made it.
MAKERS = (
    *("ConcatMesh2dToTensor", "ConcatMeshToTensor", "ReplicateTensorToMesh", "ShardTensor2dMesh"),
    *("ShardTensorToMesh", "concat_mesh_to_tensor_composer", "create_global_semaphore"),
    *("replicate_tensor_to_mesh_mapper", "shard_tensor_to_mesh_mapper"),
)


@cache
def _overloads(function: Any) -> list[dict[str, Any]]:
    """The parameters of each of its signatures, in order, with their defaults."""
    if bound := getattr(function, "__nb_signature__", None) or getattr(
        getattr(function, "__call__", None),  # noqa: B004
        "__nb_signature__",
        None,
    ):
        return [
            {
                name: defaults[int(n)] if n else _REQUIRED
                for name, n in _PARAMETER.findall(text.replace("::", "."))
            }
            for text, _, defaults in bound
        ]
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [{}]
    named = (one for one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    return [{one.name: _REQUIRED if one.default is one.empty else one.default for one in named}]


class Writer:
    def __init__(self, ttnn: Any) -> None:
        self.ttnn = ttnn
        self._devices: dict[int, Any] = {}  # that the call uses, by id
        self._tensors: dict[int, str] = {}  # its tensors' names, by id
        self._objects: dict[str, str] = {}  # code, by text
        self._made: dict[tuple[int, type], str] = {}
        self._constants = {
            repr(getattr(ttnn, name)): f"ttnn.{name}" for name in _CONSTANTS if hasattr(ttnn, name)
        }

    def call(
        self, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[str, dict[int, Any]]:
        """Its code, and its devices by id."""
        self._tensors = {}
        overloads = _overloads(function)
        taken = next((one for one in overloads if kwargs.keys() <= one.keys()), overloads[0])
        names = [*taken] if not name.startswith("ttnn.Tensor.") else []
        names += ["input_tensor"] * len(args)
        parts = [self.value(one, called) for one, called in zip(args, names, strict=False)]
        parts += [
            f"{key}={self.value(one, key)}"
            for key, one in kwargs.items()
            if one is not None or taken.get(key) is not None
        ]
        devices, self._devices = self._devices, {}  # held, they would never be closed
        return f"{name}({', '.join(parts)})", devices

    def returned(self, result: Any) -> str:
        self._tensors = {}
        code, self._devices = self.value(result), {}
        return code

    def remember(self, name: str, result: Any, code: str) -> None:
        if name.removeprefix("ttnn.") in MAKERS:
            self._made[id(result), type(result)] = code

    def value(self, value: Any, name: str = "output") -> str:
        try:
            return self._value(value, name)
        except Exception:  # a class that we misread must not stop the workload
            return _unknown(value)

    def _value(self, value: Any, name: str) -> str:
        kind, ttnn = type(value), self.ttnn
        package = kind.__module__.partition(".")[0]
        if isinstance(value, enum.Enum) and package == "ttnn":
            return self._constants.get(repr(value)) or f"{self._path(kind)}.{value.name}"
        if value is None or value is Ellipsis or kind in (bool, str):
            return "..." if value is Ellipsis else repr(value)
        if isinstance(value, numbers.Integral):
            return repr(int(value))
        if isinstance(value, numbers.Real):
            return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
        if isinstance(value, slice):
            return f"slice{self._value((value.start, value.stop, value.step), name)}"
        if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
            items = ", ".join(self.value(item, name) for item in value)
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, ttnn.MeshDevice):
            self._devices[value.id()] = value
            return "device"
        if isinstance(value, ttnn.Tensor):
            return self._tensor(value, name)
        if package == "torch" and kind.__name__ == "dtype":
            return str(value)
        if hasattr(value, "__array__") and hasattr(value, "shape"):
            return f"array({self._name(value, name)!r}, {[*value.shape]}, {str(value.dtype)!r})"
        if made := self._made.get((id(value), kind)):
            return made
        if package != "ttnn":
            return _unknown(value)
        text = text_of(ttnn, value)
        if is_vague(text) or text not in self._objects:
            self._objects[text] = self._constants.get(text) or self._object(value, text)
        return self._objects[text]

    def _name(self, tensor: Any, wanted: str) -> str:
        """A tensor that is passed twice has one name."""
        if id(tensor) not in self._tensors:
            taken = {*self._tensors.values()}
            names = (wanted, *(f"{wanted}_{n}" for n in range(2, len(taken) + 2)))
            self._tensors[id(tensor)] = next(name for name in names if name not in taken)
        return self._tensors[id(tensor)]

    def _tensor(self, tensor: Any, name: str) -> str:
        parts = [self._name(tensor, name), [*tensor.shape], tensor.dtype, tensor.layout]
        if device := tensor.device():
            self._devices[device.id()] = device
        parts += [tensor.memory_config() if device else None, [*tensor.padded_shape]]
        parts += [[*tensor.tile.tile_shape]]
        return f"tensor({', '.join(map(self.value, parts))})"

    def _object(self, value: Any, text: str) -> str:
        """The shortest constructor that gives an equal object. Each is tried out."""
        kind = type(value)
        if given := _ARGUMENTS.get(kind.__name__):
            tries = [[self.value(one) for one in given(value)]]
        else:
            readable = [
                {name: default for name, default in one.items() if name != "self"}
                for one in _overloads(kind.__init__)
                if all(hasattr(value, name) for name in one if name != "self")
            ]
            defaults = max(readable, key=len)
            fields = {name: self.value(getattr(value, name)) for name in defaults}
            required = [name for name, default in defaults.items() if default is _REQUIRED]
            plain = kind(**{name: getattr(value, name) for name in required})
            changed = [
                n for n in fields if n in required or fields[n] != self.value(getattr(plain, n))
            ]
            tries = [[f"{name}={fields[name]}" for name in names] for names in (changed, fields)]
        for arguments in tries:
            code = f"{self._path(kind)}({', '.join(arguments)})"
            again = text_of(self.ttnn, eval(code, {"ttnn": self.ttnn}))
            if _DERIVED.sub("", again) == _DERIVED.sub("", text):
                return code
        return _unknown(value)

    def _path(self, kind: type) -> str:
        outer, dot, inner = kind.__qualname__.partition(".")
        public = getattr(self.ttnn, outer, None)
        is_public = public is not None and (dot or issubclass(public, kind))
        return f"{'ttnn' if is_public else kind.__module__}.{outer}{dot}{inner}"


def _unknown(value: Any) -> str:
    return f"unknown({type(value).__name__!r})"
