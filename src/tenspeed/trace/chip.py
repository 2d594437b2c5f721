"""Which chip a trace ran on: what the file says, what the user says, and what must be assumed."""

from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.hardware import ARCHS, BOARDS, Board, Changes, board_named, boards_with
from tenspeed.units import count

_ARCHS = (*ARCHS, "quasar")
_CLOCK_TOLERANCE = 0.02
_MOST_WORMHOLE_CORES = 80
_MOST_CARD_CHIPS = 8  # Blackhole chips in one host, as in a LoudBox; a Galaxy has 32
_GALAXY = "bh_galaxy"


@dataclass(frozen=True)
class Chip:
    arch: str | None
    board: Board | None  # None when no peaks are known for it
    cores: int | None  # available for compute
    assumed: bool
    note: str  # how we know, as a sentence


def clock_ghz(rows: pl.DataFrame) -> float | None:
    """The clock that the profiler converted cycles with, from one chip's device rows."""
    cycles = col("end_cycle").cast(pl.Float64) - col("start_cycle")
    spanned = rows.filter(col("firmware_ns") > 0, cycles > 0)
    if len(spanned) > len(rows) / 2:
        ghz = spanned.select(cycles / col("firmware_ns")).to_series().median()
    else:  # a spreadsheet rounded the cycles, so only the whole run is long enough to measure
        lane = rows.filter(col("chip") == col("chip").first())
        steps = lane.select(
            cycles=col("end_cycle").cast(pl.Float64).diff(), ns=col("gap_ns") + col("kernel_ns")
        ).filter(col("cycles") >= 0, col("ns") >= 0)
        ghz = steps.select(col("cycles").sum() / col("ns").sum()).item()
    if not isinstance(ghz, float) or not 0.1 < ghz < 5:
        return None
    known = (board.ghz for board in BOARDS.values())
    return next((k for k in known if abs(ghz / k - 1) < _CLOCK_TOLERANCE), round(ghz, 3))


def identify(
    rows: pl.DataFrame, ghz: float | None, named: str | None, changes: Changes, host_chips: int
) -> tuple[Chip, list[str]]:
    """The chip, from the device rows and their clock, with any warnings.

    `host_chips` is the most chips that any one host of the run ran on.
    """
    labels = " ".join(rows["arch"].drop_nulls().unique().cast(pl.String)).lower()
    stated = next((arch for arch in _ARCHS if arch in labels), None)
    available, widest = rows.select(col("available_cores", "cores").max()).row(0)
    boards = [b for b in BOARDS.values() if (b.arch == stated if labels else b.ghz == ghz)]
    if not labels and ghz == 1.0:  # the one clock that two architectures share
        arch = "grayskull" if (widest or 0) > _MOST_WORMHOLE_CORES else "wormhole"
        boards = [b for b in boards if b.arch == arch]
    found = boards[0].arch if boards else stated

    galaxy = found == "blackhole" and host_chips > _MOST_CARD_CHIPS
    boards = [BOARDS[_GALAXY]] if galaxy and boards else [b for b in boards if b.name != _GALAXY]

    table, warnings = boards_with(changes), []
    if named and found == "blackhole" and named.strip().lower() == "galaxy":
        named = _GALAXY
    if named and boards and named.lower().removesuffix("_b0") == found:
        named = None  # an architecture, as in ARCH_NAME, says nothing of the board
    if named:
        board = board_named(named, table)
        note = f"Board {board.name}, as named."
        if found and found != board.arch:
            warnings.append(
                f"The trace is from a {found} chip, but {board.name} is a {board.arch} board, "
                "so utilisation is wrong. Drop --arch, or name the right board."
            )
    elif boards:
        # A grid that the widest op fills exactly is most likely the chip's.
        board = next((b for b in boards if b.cores == (available or widest)), boards[0])
        board = table[board.name]
        why = "" if stated else f" from the {ghz:g} GHz clock"
        why += f" for a host of over {_MOST_CARD_CHIPS} chips" if galaxy else ""
        note = f"Assumed board {board.name}{why}; --arch names another."
    else:
        why = f"No peaks are known for {found}" if found else "The file does not say which chip ran"
        return Chip(found, None, available, False, f"{why}; --arch names a board."), []
    if ghz and ghz != board.ghz and not warnings:
        warnings.append(
            f"The chip ran at {ghz:g} GHz, but FLOP percentages are of the peak at "
            f"{board.ghz:g} GHz. Check its cooling and clock setting, or name the board."
        )
    if board != BOARDS.get(board.name):
        note += " Its figures are from the settings."
    cores = available or max(board.cores, widest or 0)
    return Chip(board.arch, board, cores, not named, note), warnings


def chips_in_words(devices: int, arch: str | None) -> str:
    """Such as "8 Wormhole chips"."""
    return count(devices, f"{(arch or 'unknown').capitalize()} chip")
