"""What the file says an op is, apart from when it ran and how long it took."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache

from tenspeed.hardware import BYTES_PER_ELEMENT
from tenspeed.ops.attributes import joined, pairs_of, parse_attributes
from tenspeed.ops.catalogue import OpKind, kind_of
from tenspeed.ops.family import Family
from tenspeed.ops.names import HOST_MARKER
from tenspeed.ops.settings import (
    AllSettings,
    AttentionSettings,
    CollectiveSettings,
    ConvSettings,
    MatmulSettings,
    VectorSettings,
    settings_in,
)
from tenspeed.ops.traits import Traits

CELL_END = "\x1f"
_TENSOR_CELLS, _LAYOUT_CELL = 7, 4  # W, Z, Y, X, layout, type and memory
_SIZE = re.compile(r"(\d{1,12})(?:[.,]0{1,2})?(?:\[(\d{1,12})\])?")
_LAYOUT = re.compile("TILE|ROW_MAJOR")
_KINDS = {
    "tt_dnn_device": "device",
    "unknown": "device",
    "python_fallback": "host",
    "tt_dnn_cpu": "host",
    "signpost": "signpost",
}
_THOUSANDS = re.compile(r"[\s,.'](?=\d{3}\b)")


# A sweep has as many of these as it has rows. So they have slots, and although nothing changes them
# they are not frozen, which would treble the time to make one.
@dataclass(slots=True, unsafe_hash=True)
class Tensor:
    """One chip's share of a tensor. Shapes are its last four dimensions, or () if unreadable."""

    shape: tuple[int, ...]  # old files have only the padded sizes, which then stand here too
    padded_shape: tuple[int, ...]
    layout: str
    dtype: str
    location: str  # as in the file: DEV_1_L1_HEIGHT_SHARDED
    memory: str = field(init=False, compare=False)  # L1_HEIGHT_SHARDED
    in_dram: bool = field(init=False, compare=False)
    sharded: bool = field(init=False, compare=False)
    elements: int = field(init=False, compare=False)  # with padding; 0 if the shape is unreadable
    bytes: float | None = field(init=False, compare=False)

    def __post_init__(self) -> None:
        self.memory, self.in_dram, self.sharded = _memory(self.location)
        self.elements = math.prod(self.padded_shape) if self.padded_shape else 0
        size = BYTES_PER_ELEMENT.get(self.dtype)
        self.bytes = self.elements * size if size and self.padded_shape else None

    @property
    def size_text(self) -> str:
        """19x768, without the leading ones."""
        shape = self.shape
        first = 2 if shape[:2] == (1, 1) else 1 if shape[:1] == (1,) else 0
        return "x".join(map(str, shape[first:])) or "?"


@dataclass(slots=True, unsafe_hash=True, init=False)
class Description(Traits):
    """Most of a large trace's rows share a few of these."""

    name: str
    op_type: str
    fidelity: str
    pairs: tuple[str, ...]  # `attribute_text`, in pieces
    input_cells: str
    output_cells: str
    signature: int  # equal where name, shapes, types, memory and configuration agree
    kind: str = field(compare=False)  # device, host, signpost, or else junk
    family: Family = field(compare=False)
    inputs: tuple[Tensor, ...] = field(compare=False)
    outputs: tuple[Tensor, ...] = field(compare=False)
    settings: AllSettings = field(compare=False)
    _catalogued: OpKind = field(compare=False)

    def __init__(
        self,
        name: str,
        op_type: str,
        fidelity: str,
        attribute_text: str,
        input_cells: str,
        output_cells: str,
        signature: int,
    ) -> None:
        self.name, self.op_type, self.fidelity, self.signature = name, op_type, fidelity, signature
        self.input_cells, self.output_cells = input_cells, output_cells
        self.inputs, self.outputs = _tensors(input_cells), _tensors(output_cells)
        self.pairs = pairs_of(attribute_text)
        self.settings = settings_in(self.pairs)
        kind = _KINDS.get(op_type.lower(), "junk")
        self.kind = "junk" if kind == "device" and _is_shifted(input_cells) else kind
        self._catalogued = kind_of(HOST_MARKER if kind == "host" else name)
        self.family = self._catalogued.family

    @property
    def attribute_text(self) -> str:
        return joined(self.pairs)

    @property
    def likeness(self) -> tuple[str, ...]:
        """Equal for ops that no cost model can tell apart."""
        cells = self.input_cells, self.output_cells
        return self.name, self.kind, self.fidelity, self.settings.text, *cells

    @property
    def category(self) -> str:
        return self._catalogued.category

    @property
    def holds_capacities(self) -> bool:
        """Whether data on the device, such as token counts, says how much of a tensor is used."""
        return self._catalogued.capacities or self.settings.vector.counts_rows

    def typed_by_name(self) -> "Description":
        """For a file whose OP TYPE column was deleted."""
        if not self.name or self.name.endswith("OP CODE"):
            return self
        on_host = HOST_MARKER in self.name
        return self.with_(op_type="python_fallback" if on_host else "tt_dnn_device")

    def with_(self, **changes: str) -> "Description":
        """In place of `dataclasses.replace`."""
        names = "name", "op_type", "fidelity", "attribute_text", "input_cells", "output_cells"
        texts = {name: getattr(self, name) for name in names} | changes
        return Description(**texts, signature=self.signature)

    @property
    def attributes(self) -> dict[str, str]:
        """All of them, parsed anew, to be shown. A cost model must ask `settings` instead."""
        return parse_attributes(self.attribute_text)

    @property
    def sharded(self) -> bool:
        """Whether its first input or an output is."""
        return any(tensor.sharded for tensor in (*self.inputs[:1], *self.outputs))

    @property
    def generates_tokens(self) -> bool:
        """Whether only an LLM would run it: a decode step, a KV cache or causal attention."""
        causal = self.family is Family.ATTENTION and self.attention.is_causal
        return bool(self.is_decode or self.family is Family.CACHE or causal)

    @property
    def input_sizes(self) -> str:
        return " ".join(tensor.size_text for tensor in self.inputs)

    @property
    def matmul(self) -> MatmulSettings:
        return self.settings.matmul

    @property
    def conv(self) -> ConvSettings:
        return self.settings.conv

    @property
    def attention(self) -> AttentionSettings:
        return self.settings.attention

    @property
    def collective(self) -> CollectiveSettings:
        return self.settings.collective

    @property
    def vector(self) -> VectorSettings:
        return self.settings.vector


@lru_cache(maxsize=4096)
def _is_shifted(cells: str) -> bool:
    """A stray or lost separator moves every later cell, and so the first tensor's layout."""
    layout = _LAYOUT.search(cells)
    if layout is None:
        return False
    return cells.count(CELL_END, 0, layout.start()) % _TENSOR_CELLS != _LAYOUT_CELL


@lru_cache(maxsize=4096)
def _tensors(packed: str) -> tuple[Tensor, ...]:
    cells = packed.split(CELL_END)
    starts = range(0, len(cells), _TENSOR_CELLS)
    return tuple(filter(None, [_tensor(*cells[at : at + _TENSOR_CELLS]) for at in starts]))


@lru_cache(maxsize=16384)
def _tensor(*raw: str) -> Tensor | None:
    cells = [*map(_cell, raw)]
    if not any(cells):
        return None
    cells += [""] * (_TENSOR_CELLS - len(cells))
    w, z, y, x = map(_size, cells[:4])
    if not (w and z and y and x):
        return Tensor((), (), *cells[4:])
    return Tensor((w[1], z[1], y[1], x[1]), (w[0], z[0], y[0], x[0]), *cells[4:])


@lru_cache(maxsize=16384)
def _cell(raw: str) -> str:
    """Cached, so that all tensors share one copy of each word."""
    return "" if raw == "-" else raw.strip()


@lru_cache(maxsize=4096)
def _memory(location: str) -> tuple[str, bool, bool]:
    """Its name, and whether it is DRAM and sharded. The number after DEV_ varies between runs."""
    memory = re.sub(r"^DEV_\d+_", "", location)
    return memory, memory.startswith("DRAM"), "SHARDED" in memory


@lru_cache(maxsize=16384)
def _size(cell: str) -> tuple[int, int] | None:
    """Padded, and logical. Padding never makes a size smaller."""
    size = _SIZE.fullmatch(cell) or _SIZE.fullmatch(_THOUSANDS.sub("", cell))
    if not size:
        return None
    padded, logical = int(size[1]), int(size[2] or size[1])
    return (padded, logical) if logical <= padded else None
