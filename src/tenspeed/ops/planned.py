"""An op as ttnn's graph prints it, turned into the `Description` that the profiler would give.

The graph prints an op's attributes by position, and leaves some out:

    MatmulParams(<variant>, 1, MemoryConfig(...), DataType::BFLOAT16, ...)

So `_POSITIONS` names those that we read, and the Python call supplies the rest.
"""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenspeed.hardware import BYTES_PER_ELEMENT, TILE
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
    bytes: int = 0  # of its buffer: the only sign of tiles that are lower than 32


_WINDOW = "sliding_window_size"
_ALLOCATED = "pre_op_l1_allocation_size_bytes"  # the allocator's state, which is no setting
# For an op, or a struct inside its attributes: how many fields it has in ttnn 0.81.1, and the names
# of some. With another number of fields, the positions are not trusted.
_POSITIONS: dict[str, tuple[int, dict[int, str]]] = {
    "matmul": (16, {9: "transpose_a", 10: "transpose_b", 12: "global_cb"}),
    "binaryng": (28, {0: "binary_op_type", 4: "scalar"}),
    "layernorm": (8, {0: "norm_type"}),
    "transpose": (4, {0: "dim"}),
    "sdpa": (14, {3: "is_causal", 4: "chunk_start_idx", 7: "use_mla", 8: "head_dim_v", 9: _WINDOW}),
    "sdpadecode": (
        15,
        {
            0: "is_causal",
            1: "paged_attention",
            2: "cur_pos",
            4: _WINDOW,
            10: "use_mla",
            11: "head_dim_v",
        },
    ),
    "conv2d": (
        19,
        {
            1: "output_channels",
            2: "groups",
            10: "input_tensor_shape",
            12: "enable_act_double_buffer",
            13: "enable_weights_double_buffer",
            17: _ALLOCATED,
        },
    ),
    "pool2d": (11, {9: _ALLOCATED}),
    "sparsematmul": (13, {0: "nnz", 1: "is_input_a_sparse", 2: "is_input_b_sparse"}),
    "tilize": (7, {2: "use_multicore"}),
    "tilizewithvalpadding": (8, {4: "use_multicore"}),
    "untilize": (6, {1: "use_multicore"}),
    "untilizewithunpadding": (6, {2: "use_multicore"}),
    "pad": (7, {5: "use_multicore"}),
    "conv3d": (15, {4: "output_channels", 5: "kernel_size", 10: "groups"}),
    "allgather": (12, {4: "axis_topology", 7: "axis_num_links", 8: "num_devices"}),
    "allbroadcast": (7, {0: "num_links", 1: "ring_size", 5: "topology"}),
    "reducescatterminimaldirect": (12, {4: "axis_topology", 6: "axis_num_links", 7: "num_devices"}),
    "reducescatterminimalasync": (17, {1: "num_links", 2: "ring_size", 5: "topology"}),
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
_CLOSERS = dict(zip("([{<", ")]}>", strict=True))
_DEEPEST = 30  # brackets within each other; ttnn prints 8
_DIMENSIONS = 4  # that the profiler keeps
_MOST_DIMENSIONS = 12  # ttnn allows 8
_TILE_HEIGHTS = TILE, 16, 8, 4, 2, 1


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
    if re.search("gather|scatter", lasting_name(name)) and family_of(name) is Family.COLLECTIVE:
        attributes = _ring_size(inputs, outputs, attributes) | attributes
    # In the profiler's form, which has semicolons for commas.
    pairs = (f"'{key}': '{value}'".replace(",", ";") for key, value in attributes.items())
    text = f"{{{'; '.join(pairs)}}}"
    fidelity = field(printed, "math_fidelity") or ""
    fields = name, "tt_dnn_device", fidelity, text, _cells(inputs), _cells(outputs)
    return Description(*fields, signature_of(fields))


def _ring_size(
    inputs: Sequence[Printed], outputs: Sequence[Printed], attributes: dict[str, str]
) -> dict[str, str]:
    """Where it is not printed: a gather grows its input by that, and a scatter shrinks it."""
    if not (inputs and outputs) or "num_devices" in attributes:
        return {}
    sides = inputs[0], outputs[-1]
    small, large = sorted(math.prod(_sizes(tensor.shape) or [0]) for tensor in sides)
    return {"ring_size": str(large // small)} if 0 < small < large and not large % small else {}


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
        if inner in _POSITIONS and prefix == "field":
            named |= _named(inner, value, inner)
        elif count == len(values) and position in names:
            named[names[position]] = value.removeprefix("array")
        elif inner in ("MemoryConfig", "ComputeKernelConfig"):
            named.setdefault(words_of(inner).replace(" ", "_"), value)
        elif value not in ("", "std::nullopt") and not value.startswith("<"):
            named[f"{prefix}_{position}"] = value
    return named


def _fields(struct: str) -> Iterator[str]:
    """`1` and `{2, 3}`, for `Name(1, {2, 3})`.

    ttnn leaves a brace open in a shard's grid, so a bracket also closes all that opened within it.
    """
    waiting, start = "", struct.find("(") + 1  # the closing brackets that are due
    for mark in _BRACKET_OR_COMMA.finditer(struct, start) if start else ():
        if mark[0] in _CLOSERS:
            waiting = _CLOSERS[mark[0]] + waiting[:_DEEPEST]
        elif mark[0] in waiting:
            waiting = waiting.partition(mark[0])[2]
        elif not waiting and mark[0] in ",)":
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
        variant = settings.get("variant", "")
        is_fast = settings.get("fast_and_approximate_mode") == "True" or "FastLut" in variant
        function += "_tanh" * ("Tanh" in variant)
        param = f",param={{{int(is_fast)}}}" if function in ("gelu", "exp") else ""
        settings["op_chain"] = f"UnaryWithParam(op_type=UnaryOpType::{function.upper()}{param})"
    return settings


def _sizes(shape: str) -> list[int] | None:
    """None if it is not a list of sizes. A scalar has an empty one."""
    try:
        sizes = integers(shape)
    except ValueError:
        return None
    return sizes if shape.endswith((")", "]")) and len(sizes) <= _MOST_DIMENSIONS else None


def _shapes(tensor: Printed, sizes: list[int]) -> tuple[list[int], list[int]]:
    """Logical and padded, in four dimensions. Any further ones are folded into the first."""
    logical = [*[1] * _DIMENSIONS, *sizes]
    logical[:-3] = [math.prod(logical[:-3])]
    if not tensor.layout.endswith("TILE"):
        return logical, logical
    *outer, rows, columns = logical
    width = -(-columns // TILE) * TILE
    row_bytes = math.prod(outer) * width * BYTES_PER_ELEMENT.get(_bare(tensor.dtype), 0)
    heights = [-(-rows // tile) * tile for tile in _TILE_HEIGHTS]
    height = next((one for one in heights if one * row_bytes <= tensor.bytes), heights[0])
    return logical, [*outer, height, width]


def _cells(tensors: Sequence[Printed]) -> str:
    cells = []
    for tensor in tensors:
        if (sizes := _sizes(tensor.shape)) is None:
            cells += ["?"] * _DIMENSIONS
        else:
            logical, padded = _shapes(tensor, sizes)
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
    if (sizes := _sizes(shape)) is None:
        return f"? {_bare(dtype)}"
    while len(sizes) > 2 and sizes[0] == 1:
        del sizes[0]
    return f"{'x'.join(map(str, sizes))} {_bare(dtype)}"
