"""Stands in for `tt-smi -r ADDRESS`, and notes in `resets` the cards that it would reset.

As in tt-smi 6.8 and its driver: it sees the cards that TT_VISIBLE_DEVICES names, or else all, and
resets those that match. If none does, the list is empty, which means all that it sees. Its exit
code does not say whether a card came back.

The cards are the folders in `pci`. One that holds `dead` is on the bus, but unknown to the driver;
one that holds `fragile` does not come back.
"""

import os
import shutil
import sys
from pathlib import Path

flag, address = sys.argv[1:]
assert flag == "-r"
seen = [card for card in sorted(Path("pci").iterdir()) if not (card / "dead").exists()]
visible = os.environ.get("TT_VISIBLE_DEVICES")
if visible and not (seen := [card for card in seen if card.name in visible.split(",")]):
    sys.exit(f"No card is {visible}")
with Path("resets").open("a") as resets:
    for card in [card for card in seen if card.name == address] or seen:
        print(card.name, file=resets)
        if (card / "fragile").exists():
            shutil.rmtree(card)
