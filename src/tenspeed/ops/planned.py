"""An op as ttnn's graph prints it, turned into the `Description` that the profiler would give.

The graph prints an op's attributes by position, and leaves some out:

    MatmulParams(<variant>, 1, MemoryConfig(...), DataType::BFLOAT16, ...)

So `_POSITIONS` names those that we read, and the Python call supplies the rest.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenspeed.hardware import TILE
from tenspeed.ops.attributes import INCIDENTAL, field, integers
from tenspeed.ops.catalogue import family_of
from tenspeed.ops.description import CELL_END, Description
from tenspeed.ops.family import Family
from tenspeed.ops.names import lasting_name, words_of


class CallForm(NamedTuple):
    """A Python call, with its arguments as text."""

    name: str  # such as ttnn.linear
    args: tuple[str, ...]
    kwargs: dict[str, str]


class Printed(NamedTuple):
    """A tensor, as the graph prints it."""

    shape: str  # Shape([19, 64])
    dtype: str  # DataType::BFLOAT16
    layout: str
    memory_config: str


# For an op, or a struct inside its attributes: how many fields it has in ttnn 0.81.1, and the names
# of some. With another number of fields, the positions are not trusted.
_POSITIONS: dict[str, tuple[int, dict[int, str]]] = {
    "matmul": (16, {9: "transpose_a", 10: "transpose_b", 12: "global_cb"}),
    "binaryng": (28, {0: "binary_op_type", 4: "scalar"}),
    "layernorm": (8, {0: "norm_type"}),
    "transpose": (4, {0: "dim"}),
    "sdpa": (14, {3: "is_causal", 4: "chunk_start_idx", 7: "use_mla", 8: "head_dim_v"}),
    "sdpadecode": (15, {0: "is_causal", 1: "paged_attention", 2: "cur_pos"}),
    "conv2d": (19, {1: "output_channels", 2: "groups", 10: "input_tensor_shape"}),
    "conv3d": (15, {4: "output_channels", 5: "kernel_size", 10: "groups"}),
    "allgather": (12, {4: "axis_topology", 6: "axis_num_devices", 7: "axis_num_links"}),
    "reducescatter": (12, {5: "topology", 6: "num_links"}),
    "SlidingWindowConfig": (
        19,
        {2: "input_hw", 3: "window_hw", 4: "stride_hw", 5: "padding", 7: "dilation_hw"},
    ),
    "Conv2dBlockConfig": (4, {0: "act_block_h_ntiles"}),
    "Conv2dParallelizationConfig": (6, {4: "per_core_out_matrix_height_ntile"}),
}
_HELPING_FAMILIES = (Family.LAYOUT, Family.MOVEMENT, Family.HALO)
# These calls are for moving or converting, so whatever they dispatch is what the user asked for.
_CONVERTING_CALL = re.compile(r"\.(?:to|to_\w+|from_\w+|as_tensor|reallocate|__\w+__)$")
_BRACKET_OR_COMMA = re.compile(r"[][(){}<>,]")
_DIMENSIONS = 4  # that the profiler keeps


def is_helper(name: str, call: CallForm | None) -> bool:
    """Whether the call is for something else, and ttnn chose this op on the way.

    The Transpose of a ttnn.concat is a helper; that of a ttnn.transpose or ttnn.permute is not.
    """
    if call is None or family_of(name) not in _HELPING_FAMILIES:
        return False
    asked = call.name.rpartition(".")[2].replace("_", " ")
    same = {"permute": "transpose", "view": "reshape", "unsqueeze": "reshape", "squeeze": "reshape"}
    ours, theirs = ({same.get(w, w) for w in text.split()} for text in (words_of(name), asked))
    return not _CONVERTING_CALL.search(call.name) and ours.isdisjoint(theirs - {"to", "with"})


def description_of(
    name: str,
    factory: str,
    printed: str,
    inputs: Sequence[Printed],
    outputs: Sequence[Printed],
    call: CallForm | None,
) -> Description:
    attributes = {"program_factory": factory, **_named(lasting_name(name), printed)}
    if call and not is_helper(name, call):
        attributes = _settings_of(call, name) | attributes
    # In the profiler's form, which has semicolons for commas.
    pairs = (f"'{key}': '{value}'".replace(",", ";") for key, value in attributes.items())
    text = f"{{{'; '.join(pairs)}}}"
    fidelity = field(printed, "math_fidelity") or ""
    fields = name, "tt_dnn_device", fidelity, text, _cells(inputs), _cells(outputs)
    return Description(*fields, signature_of(fields))


def signature_of(fields: Sequence[str]) -> int:
    text = re.sub(INCIDENTAL, "", "\n".join(fields))
    return int.from_bytes(
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), "big"
    )


def _named(kind: str, struct: str, prefix: str = "field") -> dict[str, str]:
    """A struct's fields. One whose name we do not know is `field_3`, so that diff still sees it."""
    values = list(_fields(struct))
    count, names = _POSITIONS.get(kind, (0, {}))
    named: dict[str, str] = {}
    for position, value in enumerate(values):
        inner = value.partition("(")[0]
        if inner in _POSITIONS:
            named |= _named(inner, value, inner)
        elif count == len(values) and position in names:
            named[names[position]] = value.removeprefix("array")
        elif inner in ("MemoryConfig", "ComputeKernelConfig"):
            named.setdefault(words_of(inner).replace(" ", "_"), value)
        elif value != "std::nullopt" and not value.startswith("<"):
            named[f"{prefix}_{position}"] = value
    return named


def _fields(struct: str) -> Iterator[str]:
    """`1` and `{2, 3}`, for `Name(1, {2, 3})`."""
    depth = start = 0
    for mark in _BRACKET_OR_COMMA.finditer(struct):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if depth == 1 and mark[0] == "(" and not start:
            start = mark.end()
        elif start and (depth == 0 or (depth == 1 and mark[0] == ",")):
            yield struct[start : mark.start()].strip()
            start = mark.end()


def _settings_of(call: CallForm, name: str) -> dict[str, str]:
    """The call's arguments, but for tensors and what the graph has too."""
    given = {f"argument_{n}": text for n, text in enumerate(call.args)} | call.kwargs
    settings = {
        key: text.strip("'\"")
        for key, text in given.items()
        if "Tensor(" not in text
        and not text.startswith(("<", "None", "MemoryConfig"))
        and "ComputeKernelConfig(" not in text
    }
    if lasting_name(name) == "unary":  # the graph does not say which function
        function = settings.get("activation") or call.name.rpartition(".")[2]
        settings["op_chain"] = f"UnaryWithParam(op_type=UnaryOpType::{function.upper()})"
    return settings


def _shapes(shape: str, layout: str) -> tuple[list[int], list[int]]:
    """Logical and padded, in four dimensions. Any further ones are folded into the first."""
    logical = [*[1] * _DIMENSIONS, *integers(shape)]
    while len(logical) > _DIMENSIONS:
        logical[:2] = [logical[0] * logical[1]]
    if not layout.endswith("TILE"):
        return logical, logical
    return logical, [*logical[:2], *(-(-size // TILE) * TILE for size in logical[2:])]


def _cells(tensors: Sequence[Printed]) -> str:
    cells = []
    for tensor in tensors:
        logical, padded = _shapes(tensor.shape, tensor.layout)
        cells += [f"{outer}[{inner}]" for outer, inner in zip(padded, logical, strict=True)]
        memory = (
            field(tensor.memory_config, key) or "" for key in ("buffer_type", "memory_layout")
        )
        location = "_".join(map(_bare, memory)) if tensor.memory_config else "HOST"
        cells += [_bare(tensor.layout), _bare(tensor.dtype), location]
    return CELL_END.join(cells)


def _bare(member: str) -> str:
    """TILE, for Layout::TILE."""
    return member.rpartition("::")[2]


def tensor_text(shape: str, dtype: str) -> str:
    """19x64 BFLOAT16"""
    sizes = integers(shape)
    while len(sizes) > 2 and sizes[0] == 1:
        del sizes[0]
    return f"{'x'.join(map(str, sizes))} {_bare(dtype)}"
