"""What the file says an op is, apart from when it ran and how long it took."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from tenspeed.hardware import BYTES_PER_ELEMENT
from tenspeed.ops.attributes import field, parse_attributes, present
from tenspeed.ops.catalogue import OpKind, kind_of
from tenspeed.ops.family import Family
from tenspeed.ops.names import HOST_MARKER
from tenspeed.ops.settings import (
    AttentionSettings,
    CollectiveSettings,
    ConvSettings,
    MatmulSettings,
    VectorSettings,
)
from tenspeed.ops.traits import Traits

CELL_END = "\x1f"
_TENSOR_CELLS, _LAYOUT_CELL = 7, 4  # W, Z, Y, X, layout, type and memory
_SIZE = re.compile(r"(\d{1,12})(?:[.,]0{1,2})?(?:\[(\d{1,12})\])?")
_LAYOUT = re.compile("TILE|ROW_MAJOR")
_THOUSANDS = re.compile(r"[\s,.'](?=\d{3}\b)")


@dataclass(frozen=True)
class Tensor:
    """One chip's share of a tensor. Shapes are its last four dimensions, or () if unreadable."""

    shape: tuple[int, ...]  # old files have only the padded sizes, which then stand here too
    padded_shape: tuple[int, ...]
    layout: str
    dtype: str
    location: str  # as in the file: DEV_1_L1_HEIGHT_SHARDED

    @cached_property
    def memory(self) -> str:
        """L1_HEIGHT_SHARDED. The number after DEV_ is not a chip, and varies between runs."""
        return re.sub(r"^DEV_\d+_", "", self.location)

    @cached_property
    def in_dram(self) -> bool:
        return self.memory.startswith("DRAM")

    @property
    def sharded(self) -> bool:
        return "SHARDED" in self.memory

    @cached_property
    def elements(self) -> int:
        """With padding; 0 if the shape is unreadable."""
        return math.prod(self.padded_shape) if self.padded_shape else 0

    @cached_property
    def bytes(self) -> float | None:
        size = BYTES_PER_ELEMENT.get(self.dtype)
        return self.elements * size if size and self.padded_shape else None

    @cached_property
    def size_text(self) -> str:
        """19x768, without the leading ones."""
        first = next((n for n, size in enumerate(self.shape[:2]) if size != 1), 2)
        return "x".join(map(str, self.shape[first:])) or "?"


@dataclass(frozen=True)
class Description(Traits):
    """Parsed on first use: most of a large trace's rows share a few of these."""

    name: str
    op_type: str
    fidelity: str
    attribute_text: str
    input_cells: str
    output_cells: str
    signature: int  # equal where name, shapes, types, memory and configuration agree

    @property
    def _catalogued(self) -> OpKind:
        return kind_of(HOST_MARKER if self.kind == "host" else self.name)

    @cached_property
    def family(self) -> Family:
        return self._catalogued.family

    @property
    def category(self) -> str:
        return self._catalogued.category

    @property
    def holds_capacities(self) -> bool:
        """Whether data on the device, such as token counts, says how much of a tensor is used."""
        return self._catalogued.capacities or self.vector.counts_rows

    @cached_property
    def kind(self) -> str:
        """device, host or signpost; `junk` for a row that is none of them."""
        op_type = self.op_type.lower()
        if op_type in ("python_fallback", "tt_dnn_cpu"):
            return "host"
        if op_type in ("tt_dnn_device", "unknown"):
            return "junk" if self._is_shifted() else "device"
        return "signpost" if op_type == "signpost" else "junk"

    def _is_shifted(self) -> bool:
        """A stray or lost separator moves every later cell, and so the first tensor's layout."""
        layout = _LAYOUT.search(self.input_cells)
        if layout is None:
            return False
        return self.input_cells.count(CELL_END, 0, layout.start()) % _TENSOR_CELLS != _LAYOUT_CELL

    def typed_by_name(self) -> "Description":
        """For a file whose OP TYPE column was deleted."""
        if not self.name or self.name.endswith("OP CODE"):
            return self
        on_host = HOST_MARKER in self.name
        return replace(self, op_type="python_fallback" if on_host else "tt_dnn_device")

    @cached_property
    def attributes(self) -> dict[str, str]:
        return parse_attributes(self.attribute_text)

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        return _tensors(self.input_cells)

    @cached_property
    def outputs(self) -> tuple[Tensor, ...]:
        return _tensors(self.output_cells)

    @property
    def sharded(self) -> bool:
        """Whether its first input or an output is."""
        return any(tensor.sharded for tensor in (*self.inputs[:1], *self.outputs))

    @property
    def generates_tokens(self) -> bool:
        """Whether only an LLM would run it: a decode step, a KV cache or causal attention."""
        causal = self.family is Family.ATTENTION and self.attention.is_causal
        return bool(self.is_decode or self.family is Family.CACHE or causal)

    @cached_property
    def input_sizes(self) -> str:
        return " ".join(tensor.size_text for tensor in self.inputs)

    @cached_property
    def matmul(self) -> MatmulSettings:
        return MatmulSettings(self)

    @cached_property
    def conv(self) -> ConvSettings:
        return ConvSettings(self)

    @cached_property
    def attention(self) -> AttentionSettings:
        return AttentionSettings(self)

    @cached_property
    def collective(self) -> CollectiveSettings:
        return CollectiveSettings(self)

    @cached_property
    def vector(self) -> VectorSettings:
        return VectorSettings(self)

    def setting(self, *names: str) -> str | None:
        """The first of `names` that is an attribute, or a field inside one. For `Setting`."""
        for name in names:
            if value := present(self.attributes.get(name)):
                return value
            if name in self.attribute_text:
                for text in self.attributes.values():
                    if name in text and (value := field(text, name)):
                        return value
        return None


def _tensors(packed: str) -> tuple[Tensor, ...]:
    cells = packed.split(CELL_END)
    starts = range(0, len(cells), _TENSOR_CELLS)
    slots = (_tensor(*cells[at : at + _TENSOR_CELLS]) for at in starts)
    return tuple(tensor for tensor in slots if tensor)


@lru_cache(maxsize=4096)
def _tensor(*raw: str) -> Tensor | None:
    cells = ["" if cell == "-" else cell.strip() for cell in raw]
    if not any(cells):
        return None
    cells += [""] * (_TENSOR_CELLS - len(cells))
    sizes = [size for cell in cells[:4] if (size := _size(cell))]
    padded, logical = zip(*sizes, strict=True) if len(sizes) == 4 else ((), ())
    return Tensor(logical, padded, *cells[4:])


@lru_cache(maxsize=4096)
def _size(cell: str) -> tuple[int, int] | None:
    size = _SIZE.fullmatch(_THOUSANDS.sub("", cell))
    return (int(size[1]), int(size[2] or size[1])) if size else None
