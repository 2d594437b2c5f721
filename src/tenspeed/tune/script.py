"""The parts that the test files of `reproduce` and `tune` share."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import chain, repeat

from tenspeed.calls.code import (
    TILE_LAYOUT,
    Call,
    Name,
    Operand,
    parse,
    render,
    substitute,
    ttnn,
    wrapped,
)
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE
from tenspeed.trace.plan import Mesh, Plan
from tenspeed.tune.inputs import values_of

DEVICE = Name("device")
INDENT = "    "
_MODULES = {"functools": "", "json": "", "os": "", "np": "numpy as ", "pytest": "", "torch": ""}


def whole_file(about: str, blocks: Iterable[str]) -> str:
    """With the imports that the blocks use."""
    body = "\n\n\n".join(blocks)
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    lines = [f"import {full}{name}" for name, full in _MODULES.items() if name in used]
    standard = [line for line in lines if line.split()[-1] in ("functools", "json", "os")]
    others = [line for line in lines if line not in standard]
    standard += ["from pathlib import Path"] * ("Path" in used)
    groups = ("\n".join(group) for group in (standard, [*others, "import ttnn"]) if group)
    return "\n\n".join([f'"""{about}\n"""', *groups]) + f"\n\n\n{body}\n"


def comment(text: str) -> str:
    """Users' text, such as a file's name, on one line of plain characters."""
    return "# " + re.sub(r"[^ -~]", "?", text)


def where(recorded: RecordedCall) -> str:
    """Comments, indented: its line, and the nearest callers."""
    frames = recorded.place.frames[:3] if recorded.place else ()
    lines = [f"{'  from ' * bool(n)}{frame.label}" for n, frame in enumerate(frames)]
    return "\n".join(INDENT + comment(line) for line in lines or ["Its line is not known."])


@cache
def pasted(*names: str) -> str:
    """Those functions of `inside/pasted.py`, without their type annotations."""
    source = files("tenspeed.inside").joinpath("pasted.py").read_text(encoding="utf-8")
    by_name = {re.findall(r"def (\w+)", one)[0]: one for one in source.split("\n\n\n")[1:]}
    text = "\n\n\n".join(by_name[name].strip() for name in names)
    return re.sub(r": (?:Any|int|str)(?=[,)])| -> [^:\n]+(?=:\n)", "", text)


def device_fixture(mesh: Mesh, name: str = "device", scope: str = "module") -> str:
    """A function that opens a device like the model's, and a fixture that also closes it."""
    options = getattr(parse(mesh.options), "kwargs", {})
    fabric = parse(mesh.fabric)
    lines = [f"{INDENT}ttnn.set_fabric_config({render(fabric)})"] * bool(fabric)
    if {*mesh.opened} == {1}:
        opening, closing = ttnn("open_device", device_id=0, **options), "close_device"
    else:
        opening = ttnn("open_mesh_device", ttnn("MeshShape", *mesh.opened), **options)
        closing = "close_mesh_device"
    lines.append(wrapped(opening, "whole = " if mesh.shape != mesh.opened else "device = ", INDENT))
    if mesh.shape != mesh.opened:
        part = Call("whole.create_submesh", (ttnn("MeshShape", *mesh.shape),))
        lines.append(wrapped(part, "device = ", INDENT))
    lines += [f"{INDENT}yield device", f"{INDENT}ttnn.{closing}(device)"]
    lines += [f"{INDENT}ttnn.{closing}(whole)"] * (mesh.shape != mesh.opened)
    lines += [f"{INDENT}ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)"] * bool(fabric)
    return "\n".join([f'@pytest.fixture(scope="{scope}")', f"def {name}():", *lines])


def host_tensor(tensor: Operand, calls: Sequence[Call]) -> Call:
    """An expression that makes it on the host, for the first of the calls that reads it."""
    call = next(one for one in calls if tensor in one.tensors)
    if _has_extra_padding(tensor):
        whole = replace(tensor, shape=tensor.padded_shape)
        shapes = (ttnn("Shape", [*shape]) for shape in (tensor.shape, tensor.padded_shape))
        return ttnn("reshape", host_tensor(whole, [substitute(call, tensor, whole)]), *shapes)
    values = values_of(tensor, call)
    if tensor.layout is None:
        if tensor.dtype.text.startswith("torch."):
            return Call("torch.tensor", (values,), {"dtype": tensor.dtype})
        return Call("np.asarray", (values, tensor.dtype))
    tile = None if tensor.tile == (TILE, TILE) else ttnn("Tile", [*tensor.tile])
    return Call("on_host", (values, tensor.dtype, tensor.layout)).with_(tile=tile)


def _has_extra_padding(tensor: Operand) -> bool:
    """More than whole tiles need. A sharded tensor's padding comes from its shards."""
    tile = tensor.tile if tensor.layout == TILE_LAYOUT else (1, 1)
    units = chain(reversed(tile), repeat(1))
    sizes = zip(tensor.shape[::-1], tensor.padded_shape[::-1], units, strict=False)
    return not tensor.is_sharded and any(padded >= size + unit for size, padded, unit in sizes)


def origin(plan: Plan) -> str:
    version = re.sub(r"[^\w.+-]", "?", plan.ttnn or "of an unknown version", flags=re.ASCII)
    return f"They were recorded with ttnn {version}, on a mock {plan.board}."
