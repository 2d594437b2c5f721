"""Descriptions of mock boards, in the form of the driver's cluster descriptor.

A harvest mask has a bit for each row (Wormhole) or column (Blackhole) of cores that is fused off.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

_Link = tuple[int, int, int, int]  # a chip and its first channel, and the same at the far end


class _Card(NamedTuple):
    type: str
    arch: str
    code: int  # the part of a board's id that says its type
    masks: Mapping[str, int]


_N150 = _Card("n150", "wormhole_b0", 0x18, {"harvest_mask": 0b1})
_N300 = _Card("n300", "wormhole_b0", 0x14, {"harvest_mask": 0b11})
_TRAYS = _Card("ubb", "wormhole_b0", 0x35, {"harvest_mask": 0})
# 11x10 cores, as both have with today's firmware. Older firmware left a p150 13x10.
_BLACKHOLE = {"harvest_mask": 192, "pcie_harvesting_mask": 2}
_P150 = _Card("p150", "blackhole", 0x41, _BLACKHOLE | {"eth_harvesting_mask": 288})
_P100 = _Card(
    "p100",
    "blackhole",
    0x43,
    _BLACKHOLE | {"eth_harvesting_mask": 16383, "dram_harvesting_mask": 8},
)
_TRAY_BUSES = 0xC0, 0x80, 0x00, 0x40  # ttnn tells a Galaxy's trays apart by these PCI buses


def _cluster(
    card: _Card,
    cards: Sequence[Sequence[int]],
    links: Sequence[_Link] = (),
    lanes: int = 2,
    places: Sequence[tuple[int, int]] = (),
) -> dict[str, object]:
    """`cards` has the chips on each card. Each link is `lanes` channels wide."""
    chips = range(sum(map(len, cards)))
    on_pcie = chips if card is _TRAYS else [first for first, *_ in cards]
    return {
        "arch": dict.fromkeys(chips, card.arch),
        "chips": {chip: [x, y, 0, 0] for chip, (x, y) in enumerate(places)},
        "chip_unique_ids": {chip: 1000 + chip for chip in chips},
        "ethernet_connections": [
            [{"chip": one, "chan": near + lane}, {"chip": other, "chan": far + lane}]
            for one, near, other, far in links
            for lane in range(lanes)
        ],
        "chips_with_mmio": [{chip: chip} for chip in on_pcie],
        "harvesting": {chip: {"noc_translation": True, **card.masks} for chip in chips},
        "boards": [
            [{"board_id": card.code << 36 | n}, {"board_type": card.type}, {"chips": [*on_card]}]
            for n, on_card in enumerate(cards, 1)
        ],
    }


def _t3000() -> dict[str, object]:
    """Four n300s in a grid of two by four. The chips on PCIe are the middle four."""
    cards = [(n, n + 4) for n in range(4)]
    links = [(near, 8, far, 0) for near, far in cards]
    links += [
        (0, 6, 2, 6),
        (1, 0, 3, 0),
        (0, 14, 1, 14),
        (2, 14, 3, 14),
        (4, 6, 5, 6),
        (6, 6, 7, 6),
    ]
    places = [(x, y) for x in (1, 2, 0, 3) for y in (0, 1)]
    return _cluster(_N300, cards, links, places=places)


def _galaxy() -> dict[str, object]:
    """Four trays of four by two chips, in a torus of eight by four."""
    seats = {}  # by row and column: the tray, and the place on it, which counts from a corner
    for row, column in product(range(8), range(4)):
        tray = row // 4 + 2 * (column // 2)
        seats[row, column] = tray, 1 + min(row, 7 - row) + 4 * min(column, 3 - column)

    def links() -> Iterator[_Link]:
        for chip, (row, column) in enumerate(seats):
            yield chip, 8, (row + 1) % 8 * 4 + column, 4
            yield chip, 12, row * 4 + (column + 1) % 4, 0

    return _cluster(_TRAYS, [range(32)], [*links()], lanes=4) | {
        "chip_to_bus_id": {
            chip: hex(_TRAY_BUSES[tray] + seat) for chip, (tray, seat) in enumerate(seats.values())
        },
        "asic_locations": {chip: seat for chip, (_, seat) in enumerate(seats.values())},
    }


CLUSTERS = {
    "n150": _cluster(_N150, [[0]], places=[(0, 0)]),
    "n300": _cluster(_N300, [[0, 1]], [(0, 8, 1, 0)], places=[(0, 0), (1, 0)]),
    "t3000": _t3000(),
    "galaxy": _galaxy(),
    "p100": _cluster(_P100, [[0]]),
    "p150": _cluster(_P150, [[0]]),
}
