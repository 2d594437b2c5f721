"""What a well-tuned op takes: the yardstick for savings, which the bare floor would overstate."""

from tenspeed.cost.floor import Floor
from tenspeed.cost.work import Work
from tenspeed.hardware import TILE, Board
from tenspeed.ops.family import Family

LAUNCH_NS = 2000  # about the least that any op takes
DRAM_REACHED = 0.85  # of the peak, as by a real DRAM-sharded matmul in Llama 3.1 8B
ETHERNET_REACHED = 0.6  # a judgement: the four real collectives at hand reach about 40%
_ETHERNET_LATENCY_NS = 10_000  # small tuned collectives on a Galaxy take 10 to 20 µs
# Shares of the matrix engine's peak.
# - Matmul: tt-metal's GEMM report, on Blackhole. Wormhole reaches 83%.
# - Convolution: about the best tenth of the real traces' convolutions.
# - Attention: a judgement. The best real op at hand reaches 29%, once its chips are balanced.
FLOP_REACHED = {Family.MATMUL: 0.74, Family.CONV: 0.4, Family.ATTENTION: 0.45}
# Cycles that one core spends on a tile's worth of elements: about the best tenth of real ops.
_TILE_CYCLES = {
    Family.MOVEMENT: 40,
    Family.HALO: 40,
    Family.POOL: 175,
    Family.ELEMENTWISE: 320,
    Family.LAYOUT: 400,
    Family.EMBEDDING: 850,
    Family.CACHE: 900,
    Family.NORM: 1200,
    Family.SOFTMAX: 1300,
}
_OTHER_TILE_CYCLES = 500  # reductions, and families of which we have no real op
# Attention's fused softmax: all that 45% of peak leaves for a tile, with heads 128 wide at HiFi2.
_SCORE_TILE_CYCLES = 570
_NEAR_FLOOR = 3  # times the floor; if even a tuned op takes longer, the floor is no guide


def floor_is_near(floor_ns: float, tuned_ns: float) -> bool:
    return tuned_ns <= _NEAR_FLOOR * floor_ns


def tiles(work: Work) -> float:
    """The size of the largest thing touched, which is how many pieces the work splits into."""
    parts = (*work.reads, *work.writes)
    return max([part.tensor.elements * part.share for part in parts] or [0]) / TILE**2


def tuned_times(
    family: Family, work: Work, floor: Floor, board: Board, cores: int
) -> dict[str, float]:
    """For each resource, the time that it takes at the rate that tuned ops reach."""
    times = floor.times_ns
    pieces = tiles(work)
    spread = max(1, min(cores, pieces))
    own_rate = family in FLOP_REACHED or family is Family.COLLECTIVE
    per_tile = 0 if own_rate else _TILE_CYCLES.get(family, _OTHER_TILE_CYCLES)
    cycles = pieces * per_tile + work.scores / TILE**2 * _SCORE_TILE_CYCLES
    return {
        "FLOP": times.get("FLOP", 0) / FLOP_REACHED.get(family, 1),
        "DRAM": times.get("DRAM", 0) / DRAM_REACHED,
        # Its floor leaves out the weights, but it cannot stay ahead of the op that reads them.
        "prefetcher": work.prefetched_bytes / board.dram_gbps / DRAM_REACHED,
        "Ethernet": times.get("Ethernet", 0) / ETHERNET_REACHED
        + _ETHERNET_LATENCY_NS * (family is Family.COLLECTIVE or "Ethernet" in times),
        "cores": max(times.get("L1", 0), cycles / spread / board.ghz),
    }
