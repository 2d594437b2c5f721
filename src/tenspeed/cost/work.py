"""The work in one op, whatever its family."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tenspeed.ops.description import Description, Tensor
from tenspeed.ops.settings import Config, Settings

_NO_CONFIG: Config = {}  # shared, to save memory


class Unknown(Exception):
    """The file lacks something that a model needs. The text says what."""


@dataclass(frozen=True)
class Hints:
    """What the user knows and the file does not."""

    active_experts: int | None = None
    context_length: int | None = None


@dataclass(slots=True)
class Part:
    """The share of a tensor that an op touches; over 1 if it stands for several like it."""

    tensor: Tensor
    share: float = 1.0

    @property
    def bytes(self) -> float:
        return (self.tensor.bytes or 0) * self.share


@dataclass(slots=True)
class Work:
    shape: str
    reads: tuple[Part, ...] = ()
    writes: tuple[Part, ...] = ()
    flops: float | None = None  # on the matrix engine, on padded sizes: the work done
    useful_flops: float | None = None  # on logical sizes
    least_flops: float | None = None  # what the floor charges, if that is less than `flops`
    vector_cycles: float = 0  # of one core, for element-wise steps and reductions
    scores: float = 0  # that attention takes the softmax of
    link_bytes: float = 0  # over each Ethernet link, in one direction
    prefetched_bytes: float = 0  # that another op reads from DRAM for it, perhaps ahead of time
    cores_per_bank: int = 0  # if it computes beside the DRAM banks, whatever its core count says
    modelled: bool = True  # False: only the tensors are known, so the floor may be far too low
    unknown: str | None = None  # why there can be no floor
    config: Config = field(default_factory=lambda: _NO_CONFIG)
    steps: tuple[str, ...] = ()  # the arithmetic
    unsized: str | None = field(init=False)  # why the bytes moved are unknown, if they are
    dram_bytes: float | None = field(init=False)

    def __post_init__(self) -> None:
        parts = (*self.reads, *self.writes)
        self.unsized, self.dram_bytes = _why_unsized(parts), None
        if not self.unsized:
            self.dram_bytes = sum([part.bytes for part in parts if part.tensor.in_dram])

    @property
    def dram_sharded(self) -> bool:
        return self.cores_per_bank > 0


def _why_unsized(parts: tuple[Part, ...]) -> str | None:
    for part in parts:
        tensor = part.tensor
        if tensor.bytes is None:
            return f"cannot size a {tensor.size_text} tensor of type {tensor.dtype or '?'}"
        if not tensor.memory:
            return "the file does not say where a tensor is"
    return None if parts else "the file gives no tensors"


def whole(tensors: Iterable[Tensor]) -> tuple[Part, ...]:
    return tuple(map(Part, tensors))


def some(tensor: Tensor, elements: float) -> Part:
    """So many of a tensor's elements, or all if it has no more."""
    return Part(tensor, min(1.0, elements / tensor.elements) if tensor.elements else 0.0)


def operands(op: Description, arity: int) -> tuple[Tensor, ...]:
    """The inputs, less a preallocated output, which is listed again after the first `arity`."""
    if len(op.inputs) <= arity:
        return op.inputs
    return (*op.inputs[:arity], *(t for t in op.inputs[arity:] if t not in op.outputs))


def needed(op: Description, inputs: int, outputs: int = 0) -> tuple[Tensor, ...]:
    """The first so many inputs and outputs, which must have shapes."""
    tensors = (*op.inputs[:inputs], *op.outputs[:outputs])
    if len(tensors) < inputs + outputs or not all(tensor.shape for tensor in tensors):
        raise Unknown("the file does not give the shapes of its tensors")
    return tensors


def readable(settings: Settings) -> None:
    """To take `is_causal=Mask::CAUSAL` for false would double a floor, so there is none."""
    if settings.unreadable:
        raise Unknown(f"cannot read its setting {settings.unreadable}")


def first_shape(op: Description) -> str:
    tensors = op.inputs or op.outputs
    return tensors[0].size_text if tensors else ""


def product(label: str, **factors: float) -> tuple[float, str]:
    """Two FLOP, a multiply and an add, for each combination of the factors."""
    flops = 2.0
    for factor in factors.values():
        flops *= factor
    terms = " x ".join(f"{value:,.0f} ({name})" for name, value in factors.items())
    return flops, f"{label} = 2 x {terms} = {flops:,.0f}"
