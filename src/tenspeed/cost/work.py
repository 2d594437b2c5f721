"""The work in one op, whatever its family."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tenspeed.trace.description import Tensor


@dataclass(frozen=True)
class Work:
    shape: str
    flops: float | None = None  # on padded sizes: the work done
    useful_flops: float | None = None  # on logical sizes
    dram_bytes: float | None = None
    dram_sharded: bool = False  # computes on the DRAM-side cores, whatever the core count says
    config: dict[str, str | int | bool] = field(default_factory=dict)
    steps: tuple[str, ...] = ()  # the arithmetic, or why a figure is unknown


def dram_traffic(parts: Iterable[tuple[Tensor, float]]) -> tuple[float | None, str]:
    """The bytes of those tensors that are in DRAM, each times the share of it that is touched."""
    sizes = []
    for tensor, share in parts:
        if not tensor.memory:
            return None, "DRAM bytes are unknown: the file does not say where a tensor is."
        if tensor.in_dram:
            if tensor.bytes is None:
                what = f"a {tensor.size_text} tensor of type {tensor.dtype or '?'}"
                return None, f"DRAM bytes are unknown: cannot tell the size of {what}."
            sizes.append(tensor.bytes * share)
    if not sizes:
        return 0.0, "DRAM bytes = 0: no tensor is in DRAM"
    terms = " + ".join(f"{size:,.0f}" for size in sizes)
    return sum(sizes), f"DRAM bytes = {terms}" + f" = {sum(sizes):,.0f}" * (len(sizes) > 1)


def product(label: str, **factors: int) -> tuple[float, str]:
    """Two FLOP, a multiply and an add, for each combination of the factors."""
    flops = 2.0
    for factor in factors.values():
        flops *= factor
    terms = " x ".join(f"{value:,} ({name})" for name, value in factors.items())
    return flops, f"{label} = 2 x {terms} = {flops:,.0f}"
