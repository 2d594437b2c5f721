"""The least time that a chip could take for an op's work. It never sees a measured time."""

from dataclasses import dataclass, field

from tenspeed.cost.work import Work
from tenspeed.hardware import L1_BYTES_PER_CYCLE, Board


@dataclass(slots=True)
class Floor:
    """The time that each resource needs. They work at once, so the busiest sets the floor."""

    times_ns: dict[str, float] = field(default_factory=dict)  # FLOP, vector, DRAM, L1, Ethernet
    unknown: str | None = None
    limit: str | None = field(init=False)
    ns: float | None = field(init=False)

    def __post_init__(self) -> None:
        times = self.times_ns
        self.limit = max(times, key=times.__getitem__) if times else None
        self.ns = times[self.limit] if self.limit else None


def l1_bytes(work: Work) -> float:
    """All that an op reads and writes passes through L1, and the two overlap."""
    return max(sum([part.bytes for part in work.reads]), sum([part.bytes for part in work.writes]))


def floor_of(work: Work, fidelity: str, board: Board | None, cores: int | None) -> Floor:
    if why := work.unknown or work.unsized:
        return Floor(unknown=why)
    if board is None or not cores:
        return Floor(unknown="the chip's peaks are not known; name the board with --arch")
    cycles_per_ns = cores * board.ghz
    times = {
        "vector": work.vector_cycles / cycles_per_ns,
        "DRAM": (work.dram_bytes or 0) / board.dram_gbps,
        "L1": l1_bytes(work) / L1_BYTES_PER_CYCLE / cycles_per_ns,
    }
    if flops := work.least_flops or work.flops:
        if (peak := board.core_flop_per_ns(fidelity)) is None:
            return Floor(unknown=f"no peak is known for the math fidelity {fidelity or '(blank)'}")
        times["FLOP"] = flops / peak / cores
    if work.link_bytes:
        if not board.link_gbps:
            return Floor(unknown=f"a {board.name} has no Ethernet; name the board with --arch")
        times["Ethernet"] = work.link_bytes / board.link_gbps
    times = {resource: ns for resource, ns in times.items() if ns > 0}
    return Floor(times, None if times else "its tensors are empty")
