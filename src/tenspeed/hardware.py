"""Per-chip peaks. docs/reference/hardware.md gives their sources, and says which are guesses."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from tenspeed.errors import TenspeedError

Changes = Mapping[str, Mapping[str, Any]]  # for each board, the figures to change

ARCHS = ("wormhole", "blackhole", "grayskull")
TILE = 32  # elements along each side
# Per core per cycle, from tt-metal's matrix engine report. Its FLOP are divided among these passes.
PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
ELEMENTWISE_PER_CYCLE = 128
REDUCED_PER_CYCLE = 512
L1_BYTES_PER_CYCLE = 128  # not documented: the fastest real op, a move, reaches about 115
_DRAM_BANK_BYTES = {"wormhole": 2**30, "blackhole": 2**32}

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
    link_gbps: float  # each Ethernet link, each way; 0 if it has none
    l1_bytes: int  # per core
    flop_per_cycle: float = 4096  # per core, at LoFi

    @property
    def dram_bytes(self) -> int | None:
        """Its capacity: each DRAM-side core has a bank."""
        return _DRAM_BANK_BYTES.get(self.arch, 0) * self.dram_cores or None

    def core_flop_per_ns(self, fidelity: str) -> float | None:
        return self.flop_per_cycle / PASSES[fidelity] * self.ghz if fidelity in PASSES else None


# The first board of each architecture is the one assumed when nothing says otherwise.
# `dram_cores` is from tt-perf-report 1.4.1, but Grayskull's is a guess. The links' rates are from
# tt-metal's Ethernet guide and the ISA documentation. Grayskull's 2304 FLOP a cycle is derived from
# a card's total, and taken to be LoFi.
BOARDS = {
    board.name: board
    for board in (
        Board("n150", "wormhole", 64, 1.0, 288, 12, 12.5, 1_499_136),
        Board("n300", "wormhole", 56, 1.0, 288, 12, 12.5, 1_499_136),
        Board("t3000", "wormhole", 56, 1.0, 288, 12, 12.5, 1_499_136),
        Board("galaxy", "wormhole", 72, 1.0, 288, 12, 12.5, 1_499_136),
        Board("p150", "blackhole", 110, 1.35, 512, 8, 50, 1_572_864),
        Board("p100", "blackhole", 110, 1.35, 448, 7, 0, 1_572_864),
        Board("p300", "blackhole", 110, 1.35, 512, 8, 50, 1_572_864),
        Board("bh_galaxy", "blackhole", 120, 1.35, 512, 8, 25, 1_572_864),
        Board("bh20", "blackhole", 20, 1.35, 512, 8, 50, 1_572_864),
        Board("n1", "blackhole", 20, 0.65, 120, 8, 0, 1_572_864),
        Board("e150", "grayskull", 108, 1.2, 118, 8, 0, 1_048_576, 2304),
        Board("e75", "grayskull", 88, 1.0, 102, 8, 0, 1_048_576, 2304),
    )
}
_OTHER_NAMES = {
    "n150": ("wormhole", "wormhole_b0"),
    "t3000": ("t3k",),
    "p150": ("blackhole", "p150a", "p150b", "p150c", "blackhole_p150"),
    "p100": ("p100a", "blackhole_p100", "blackhole_p100a"),
    "p300": ("p300c",),
    "bh_galaxy": ("blackhole_galaxy", "galaxy_bh", "galaxy_blackhole", "bhglx", "bh_glx"),
    "e150": ("grayskull",),
}


def board_named(name: str, boards: Mapping[str, Board]) -> Board:
    wanted = name.strip().lower()
    spelt = wanted.replace("-", "_").replace(" ", "_")
    own_name = next((own for own, others in _OTHER_NAMES.items() if spelt in others), spelt)
    if board := boards.get(wanted) or boards.get(own_name):
        return board
    raise TenspeedError(f"No board is called {name!r}. Use one of {', '.join([*ARCHS, *boards])}.")


def boards_with(changes: Changes) -> dict[str, Board]:
    """The table, with some figures changed. A new board says which one it is `like`."""
    boards = dict(BOARDS)
    numbers = {f.name: f.type for f in fields(Board) if f.type in (int, float)}
    if not isinstance(changes, Mapping) or not all(
        isinstance(x, Mapping) for x in changes.values()
    ):
        raise TenspeedError("boards must hold a table for each board, such as [boards.p100].")
    for name, figures in changes.items():
        base = board_named(str(figures.get("like", name)), boards)
        own: dict[str, Any] = {key: value for key, value in figures.items() if key != "like"}
        for key, value in own.items():
            if key not in numbers:
                raise TenspeedError(
                    f"boards.{name} has no {key!r}. Use like, {', '.join(numbers)}."
                )
            if type(value) not in (int, numbers[key]) or not 1e-3 <= value <= 1e9:
                kind = "whole number" if numbers[key] is int else "number"
                raise TenspeedError(f"boards.{name}.{key} must be a positive {kind}.")
        board = replace(base, name=name.lower() if "like" in figures else base.name, **own)
        boards[board.name] = board
    return boards
