"""A call's arguments: as text for the plan, and as stand-ins to make the call again on."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_LONGEST = 2000  # characters of one argument; a program config has a few hundred
_MOST_ITEMS = 64  # of a list; a longer one is data, not a setting
_NOT_REPEATED = ("queue_id", "cq_id", "cache_file_name")  # which do not change what is dispatched


def text_of(ttnn: Any, value: Any) -> str:
    """Equal settings have the same text in any run: it holds no address, and no values."""
    if value is None or isinstance(value, bool | int | float | str | slice | enum.Enum):
        return repr(value)[:_LONGEST]
    if isinstance(value, list | tuple):
        shown = [text_of(ttnn, item) for item in value[:_MOST_ITEMS]]
        return f"[{', '.join(shown + ['...'] * (len(value) > _MOST_ITEMS))}]"
    kind = type(value)
    if isinstance(value, ttnn.Tensor):
        try:
            mesh = device.id() if (device := value.device()) else None
            form = f"{value.shape}, {value.dtype}, {value.layout}, {value.memory_config()}"
            return f"Tensor({form}, {value.padded_shape}, {mesh})"
        except (RuntimeError, TypeError):  # it was deallocated
            return "Tensor()"
    if not kind.__module__.startswith("ttnn") or isinstance(value, ttnn.MeshDevice):
        is_array = kind.__module__ in ("numpy", "torch", "torch.nn.parameter")
        return f"<{kind.__name__}{[*getattr(value, 'shape', ())] if is_array else ''}>"
    if any("__repr__" in vars(base) for base in kind.__mro__[:-1]):
        return repr(value)[:_LONGEST]
    fields = []
    for name in (name for name, member in vars(kind).items() if isinstance(member, property)):
        field = getattr(value, name, None)
        if isinstance(field, bool | int | float | enum.Enum):
            fields.append(f"{name}={field!r}")
        elif field is not None:
            fields.append(f"{name}=...")
    return f"{kind.__name__}({', '.join(fields)})"


def is_vague(text: str) -> bool:
    """Whether `text_of` may give it for values that differ."""
    return len(text) >= _LONGEST or bool(re.search(r"(?:^|[\[ ])<|\.\.\.|\w\(\)", text))


@dataclass(frozen=True)
class _Scratch:
    spec: Any
    device: Any


def stand_ins(
    ttnn: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], None]:
    """The result makes the same call, with each device tensor replaced by a new one like it.

    Take it before the real call, which may deallocate its inputs.
    """

    def noted(one: Any) -> Any:
        on_device = (
            isinstance(one, ttnn.Tensor) and text_of(ttnn, one) != "Tensor()" and one.device()
        )
        return _Scratch(one.spec, one.device()) if on_device else one

    def made(one: Any) -> Any:
        is_scratch = isinstance(one, _Scratch)
        return ttnn.allocate_tensor_on_device(one.spec, one.device) if is_scratch else one

    def again() -> None:
        function(*_mapped(specs, made), **_mapped(named_specs, made))

    specs = _mapped(args, noted)
    named_specs = _mapped({k: v for k, v in kwargs.items() if k not in _NOT_REPEATED}, noted)
    return again


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {name: _mapped(one, change) for name, one in value.items()}
    if type(value) in (list, tuple):
        if len(value) > _MOST_ITEMS and isinstance(value[0], int | float):
            return value
        return type(value)(_mapped(one, change) for one in value)
    return change(value)
