"""Per-chip peaks. docs/hardware.md gives the source of each figure."""

from dataclasses import dataclass

from tenspeed.errors import TenspeedError

# FLOP per core per cycle. The matrix engine does 4096, over one to four passes by fidelity.
_TENSIX_FLOP = {"LoFi": 4096.0, "HiFi2": 2048.0, "HiFi3": 4096 / 3, "HiFi4": 1024.0}
FLOP_PER_CYCLE = {
    "wormhole": _TENSIX_FLOP,
    "blackhole": _TENSIX_FLOP,
    # Only two card totals are published; that they are these fidelities is a guess.
    "grayskull": {"LoFi": 2304.0, "HiFi4": 576.0},
}

# The block formats share one exponent byte among 16 values.
BYTES_PER_ELEMENT = {
    "FLOAT32": 4.0,
    "INT32": 4.0,
    "UINT32": 4.0,
    "BFLOAT16": 2.0,
    "FLOAT16": 2.0,
    "UINT16": 2.0,
    "INT8": 1.0,
    "UINT8": 1.0,
    "FP8_E4M3": 1.0,
    "BFLOAT8_B": 1088 / 1024,
    "BFLOAT4_B": 576 / 1024,
}


@dataclass(frozen=True)
class Board:
    """One chip of a product."""

    name: str
    arch: str
    cores: int  # the compute grid that dispatch usually leaves
    ghz: float
    dram_gbps: float  # 10^9 bytes a second, which is bytes a nanosecond
    dram_cores: int  # the workers that a DRAM-sharded matmul computes on

    def core_flop_per_ns(self, fidelity: str) -> float | None:
        per_cycle = FLOP_PER_CYCLE[self.arch].get(fidelity)
        return per_cycle and per_cycle * self.ghz


# The first board of each architecture is the one assumed when nothing says otherwise.
BOARDS = {
    board.name: board
    for board in (
        Board("n150", "wormhole", 64, 1.0, 288, 12),
        Board("n300", "wormhole", 56, 1.0, 288, 12),
        Board("t3000", "wormhole", 56, 1.0, 288, 12),
        Board("galaxy", "wormhole", 72, 1.0, 288, 12),
        Board("p150", "blackhole", 110, 1.35, 512, 8),
        Board("p100", "blackhole", 110, 1.35, 448, 7),
        Board("p300", "blackhole", 110, 1.35, 512, 8),
        Board("bh20", "blackhole", 20, 1.35, 512, 8),
        Board("n1", "blackhole", 20, 0.65, 120, 8),
        Board("e150", "grayskull", 108, 1.2, 118, 8),
        Board("e75", "grayskull", 88, 1.0, 102, 8),
    )
}
_OTHER_NAMES = {
    "n150": ("wormhole", "wormhole_b0"),
    "t3000": ("t3k",),
    "p150": ("blackhole", "p150a", "p150b", "p150c", "blackhole_p150"),
    "p100": ("p100a", "blackhole_p100", "blackhole_p100a"),
    "p300": ("p300c",),
    "e150": ("grayskull",),
}


def board_named(name: str) -> Board:
    wanted = name.strip().lower()
    for board in BOARDS.values():
        if wanted == board.name or wanted in _OTHER_NAMES.get(board.name, ()):
            return board
    raise TenspeedError(
        f"No board is called {name!r}. Give --arch one of {', '.join([*FLOP_PER_CYCLE, *BOARDS])}."
    )
