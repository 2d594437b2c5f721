"""A Python expression as data: read from a plan, changed, and written out again.

    call = parse("ttnn.relu(tensor('input_tensor', [32, 64], ...))")
    render(call.with_(memory_config=L1))   # ttnn.relu(x, memory_config=ttnn.L1_MEMORY_CONFIG)

A plan is a file that anyone may have written, and `tune` runs what is written from it. So only
literals and names in ttnn are read, and no text of the plan is copied into code.
"""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import msgspec

Value = Any  # a literal, a list or tuple of values, or one of the classes below

_WIDTH = 100
_LONGEST = 1_000_000  # characters
_DEEPEST = 30  # brackets within each other; a sharded tensor in a list has 8
_MOST_BITS = 128  # of an integer; ttnn takes none beyond float32's range
_METHOD = "ttnn.Tensor."
_WORD = r"[A-Za-z]\w*"
# A constant, an enum's member, a class, an op or a method. Nothing in a module that ttnn imports.
_PACKAGE = rf"(?:experimental(?:\.[a-z_]+){{0,2}}|transformer|kv_cache|_ttnn(?:\.{_WORD})+)"
_IN_TTNN = re.compile(
    rf"ttnn(?:\.{_PACKAGE}|(?:\.[A-Z]\w*)*)\.{_WORD}|ttnn\.Tensor\.__getitem__", re.ASCII
)
_OTHER_NAMES = re.compile(r"device|dict|float|slice|torch\.(?:b?float|u?int|bool)\d*", re.ASCII)
_TYPE_OF_ARRAY = re.compile(r"(?:torch\.)?(?:b?float|u?int|bool)\d*", re.ASCII)
_TAKEN = "", "device", "np", "rng", "torch", "ttnn"  # by the files that we write
_SHORT_NAMES = {"input_tensor": "x", "input": "x", "tensor": "x"}


@dataclass(frozen=True)
class Name:
    text: str  # such as ttnn.bfloat16


@dataclass(frozen=True)
class Call:
    name: str  # such as ttnn.linear or ttnn.CoreGrid
    args: tuple[Value, ...] = ()
    kwargs: dict[str, Value] = field(default_factory=dict)

    def with_(self, **changes: Value) -> "Call":
        """With these keyword arguments set; None removes one."""
        gone = {key for key, value in changes.items() if value is None}
        kept = {key: value for key, value in (self.kwargs | changes).items() if key not in gone}
        return replace(self, kwargs=kept)

    @cached_property
    def tensors(self) -> list["Operand"]:
        """Each once, in order, at any depth."""
        return [*{one.name: one for one in walk(self) if isinstance(one, Operand)}.values()]


@dataclass(frozen=True)
class Operand:
    """An argument or a result, on one chip. In code it is a variable."""

    name: str  # ttnn's name for the parameter, shortened: a, weight, attn_mask
    shape: tuple[int, ...]
    dtype: Name  # ttnn's; or torch's or numpy's, for an array
    layout: Name | None = None  # None for an array of torch or numpy
    memory: Name | Call | None = None  # None on the host
    padded_shape: tuple[int, ...] = ()
    tile: tuple[int, int] = (32, 32)

    @property
    def is_sharded(self) -> bool:
        return isinstance(self.memory, Call) and "INTERLEAVED" not in render(self.memory)

    @property
    def in_l1(self) -> bool:
        return self.memory is not None and "DRAM" not in render(self.memory)


@dataclass(frozen=True)
class Opaque:
    """An argument that cannot be rebuilt."""

    kind: str


DRAM, L1 = Name("ttnn.DRAM_MEMORY_CONFIG"), Name("ttnn.L1_MEMORY_CONFIG")
TILE_LAYOUT = Name("ttnn.TILE_LAYOUT")


def ttnn(name: str, /, *args: Value, **kwargs: Value) -> Call:
    """ttnn("CoreGrid", x=8, y=8). A keyword argument of None is left out."""
    return Call(f"ttnn.{name}", args).with_(**kwargs)


def walk(value: Value) -> Iterator[Value]:
    """It, and all that is inside it."""
    yield value
    if isinstance(value, Operand):
        yield from walk(value.memory)
    inner = (*value.args, *value.kwargs.values()) if isinstance(value, Call) else value
    for one in inner if isinstance(inner, list | tuple) else ():
        yield from walk(one)


def swapped(value: Value, change: Callable[[Operand], Value]) -> Value:
    """With each tensor replaced by what `change` gives for it."""
    if isinstance(value, Operand):
        return change(value)
    if isinstance(value, Call):
        kwargs = {key: swapped(one, change) for key, one in value.kwargs.items()}
        return Call(value.name, swapped(value.args, change), kwargs)
    if isinstance(value, list | tuple):
        return type(value)(swapped(one, change) for one in value)
    return value


def substitute(call: Call, tensor: Operand, value: Value) -> Call:
    """With `value` in place of that tensor, such as a call that converts it."""
    changed: Call = swapped(call, lambda one: value if one.name == tensor.name else one)
    return changed


def parse(text: str) -> Value:
    """Raises ValueError for anything that the recorder does not write."""
    try:
        if len(text) > _LONGEST:
            raise ValueError("it is too long")
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # as for `1if`, which would be printed
            return _value(ast.parse(text, mode="eval").body, _DEEPEST)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("it is not Python that tenspeed wrote") from error


def _value(node: ast.expr, depth_left: int) -> Value:
    def inner(one: ast.expr) -> Value:
        if not depth_left:
            raise ValueError("it is nested too deeply")
        return _value(one, depth_left - 1)

    if isinstance(node, ast.Constant | ast.UnaryOp):
        literal = ast.literal_eval(node)
        if isinstance(literal, int) and literal.bit_length() > _MOST_BITS:
            raise ValueError("a number is too large")
        return literal
    if isinstance(node, ast.List | ast.Tuple):
        return (list if isinstance(node, ast.List) else tuple)(map(inner, node.elts))
    if not isinstance(node, ast.Call):
        return Name(_checked(node))
    args = [*map(inner, node.args)]
    if maker := _MAKERS.get(ast.unparse(node.func)):
        return maker(*args)
    if not all(one.arg and one.arg.isascii() for one in node.keywords):
        raise ValueError("an argument has no name")
    name = _checked(node.func)
    # A method is written after its first argument: ttnn.Tensor.f(ttnn.os) would become ttnn.os.f().
    if name.startswith(_METHOD) and not (args and _is_tensor(args[0])):
        raise ValueError("a tensor's method has no tensor")
    if name == "slice" and len(args) != 3:
        raise ValueError("a slice lacks its start, stop or step")
    return Call(name, (*args,), {str(one.arg): inner(one.value) for one in node.keywords})


def _is_tensor(value: Value) -> bool:
    return isinstance(value, Opaque) or (isinstance(value, Operand) and value.layout is not None)


def _checked(node: ast.expr) -> str:
    name = ast.unparse(node)
    if not (_IN_TTNN.fullmatch(name) or _OTHER_NAMES.fullmatch(name)):
        raise ValueError(f"{name[:60]!r} is not part of ttnn")
    return name


def _variable(name: str) -> str:
    """x for input_tensor, a for input_tensor_a, and weight for weight_tensor."""
    if not re.fullmatch(_WORD, name, re.ASCII):
        raise ValueError("a tensor has no name")
    stem, number = re.sub(r"_\d+$", "", name), "".join(re.findall(r"_(\d+)$", name))
    short = _SHORT_NAMES.get(stem) or re.sub("^input_tensor_|_tensor$", "", stem)
    short = f"x{short}" if short[:1].isdigit() else short
    return short + (number or "_" * (keyword.iskeyword(short) or short in _TAKEN))


def _tensor(name: str, shape: Value, dtype: Value, layout: Value, *more: Value) -> Operand:
    memory, padded, tile = more
    if not (isinstance(dtype, Name) and isinstance(layout, Name)):
        raise ValueError("a tensor has no type")
    is_config = isinstance(memory, Name | Call | Opaque | None)
    if not is_config or any(isinstance(one, Operand) for one in walk(memory)):
        raise ValueError("a tensor has no memory config")
    sizes = msgspec.convert((shape, padded, tile), _Sizes)
    return Operand(_variable(name), sizes[0], dtype, layout, memory, *sizes[1:])


def _array(name: str, shape: Value, dtype: str) -> Operand | Opaque:
    if not _TYPE_OF_ARRAY.fullmatch(dtype):
        return Opaque("array")
    kind = Name(dtype if "." in dtype else f"np.{dtype}".replace("bool", "bool_"))
    return Operand(_variable(name), msgspec.convert(shape, _Shape), kind)


_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]  # as ttnn.Shape holds it
_Shape = Annotated[tuple[_Size, ...], msgspec.Meta(max_length=16)]  # most ops allow 8
_TileSide = Annotated[int, msgspec.Meta(ge=1, le=32)]
_Sizes = tuple[_Shape, _Shape, tuple[_TileSide, _TileSide]]
_MAKERS: dict[str, Callable[..., Value]] = {
    "tensor": _tensor,
    "array": _array,
    "unknown": lambda kind: Opaque(re.sub(r"\W", "", kind)[:60]),
}


def render(value: Value) -> str:
    """On one line."""
    opening, items, closing = _parts(value)
    return f"{opening}{', '.join(label + render(item) for label, item in items)}{closing}"


def wrapped(value: Value, before: str = "", indent: str = "", after: str = "") -> str:
    """Within 100 columns where it can be, with an argument on each line, as formatters do."""
    opening, items, closing = _parts(value)
    if len(line := f"{indent}{before}{render(value)}{after}") <= _WIDTH or not items:
        return line
    deeper = indent + "    "
    together = ", ".join(label + render(item) for label, item in items)
    lines = [deeper + together]
    if len(lines[0]) > _WIDTH:
        lines = [wrapped(item, label, deeper, ",") for label, item in items]
        closing = closing.removeprefix(",")
    return "\n".join([f"{indent}{before}{opening}", *lines, f"{indent}{closing}{after}"])


def _parts(value: Value) -> tuple[str, list[tuple[str, Value]], str]:
    """What opens it, its items with their labels, and what closes it."""
    if isinstance(value, Call):
        name, args = value.name, value.args
        if name.startswith(_METHOD) and args:
            if name.endswith("__getitem__") and len(args) == 2:
                return f"{render(args[0])}[{_subscript(args[1])}]", [], ""
            name, args = render(args[0]) + name.removeprefix("ttnn.Tensor"), args[1:]
        named = [(f"{key}=", one) for key, one in value.kwargs.items()]
        return f"{name}(", [*(("", one) for one in args), *named], ")"
    if isinstance(value, list):
        return "[", [("", one) for one in value], "]"
    if isinstance(value, tuple):
        return "(", [("", one) for one in value], ",)" if len(value) == 1 else ")"
    if isinstance(value, Name | Operand):
        return value.text if isinstance(value, Name) else value.name, [], ""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")', [], ""
    if isinstance(value, str) and re.fullmatch(r"[\w-]*", value, re.ASCII):
        return f'"{value}"', [], ""
    return "..." if value is Ellipsis or isinstance(value, Opaque) else ascii(value), [], ""


def _subscript(index: Value) -> str:
    """`0, :32`, for `(0, slice(None, 32, None))`."""
    if isinstance(index, tuple) and index:
        return ", ".join(map(_subscript, index)) + "," * (len(index) == 1)
    if isinstance(index, Call) and index.name == "slice":
        bounds = ":".join("" if one is None else render(one) for one in index.args)
        return bounds.removesuffix(":")
    return render(index)
