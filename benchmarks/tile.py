"""Tile a real trace into a large one, with call counts, host times and cycles kept consistent."""

import csv
import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

KERNEL = "DEVICE KERNEL DURATION [ns]"
FIRMWARE = "DEVICE FW DURATION [ns]"
SIZE = re.compile(r"(?:IN|OUT)PUT_\d+_[WZYX]_PAD.*")
BLOCK_OR_SHAPE = re.compile(r"(?<=_block_size=)\d+|(?<=Shape\(\[)[\d; ]+")


def swept(row: dict[str, str], rng: random.Random) -> dict[str, str]:
    """The op with other sizes and blocks, and a time to match. Sizes that were equal still are."""
    resized = cache(lambda size: rng.randint(size // 2 + 1, 2 * size) if size > 1 else size)
    changed, scale = {}, 1.0
    for title in filter(SIZE.fullmatch, filter(row.get, row)):
        padded, logical = map(int, re.findall(r"\d+", row[title]))
        size = resized(logical)
        is_tiled = row[title.partition("PAD")[0][:-2] + "LAYOUT"] == "TILE"
        whole = -(-size // 32) * 32 if is_tiled and re.search("_[YX]_", title) else size
        changed[title] = f"{whole}[{size}]"
        scale *= whole / padded if title.startswith("OUTPUT_0") else 1
    changed["ATTRIBUTES"] = BLOCK_OR_SHAPE.sub(
        lambda sizes: "; ".join(str(resized(int(n))) for n in sizes[0].split(";")),
        row["ATTRIBUTES"],
    )
    return row | changed | {time: str(int(int(row[time]) * scale)) for time in (KERNEL, FIRMWARE)}


def tile(
    source: Path,
    out: Path,
    rows: int,
    chips: int,
    *,
    repeats: bool = True,
    sweeps: bool = False,
    renamed: bool = False,
) -> None:
    """Kernel times get 1% of noise. Without `repeats`, every call has an attribute of its own.

    With `sweeps`, it has its own shapes and block sizes. With `renamed`, layer norms have another
    name, so that a comparison has to align the ops.
    """
    recorded: dict[int, list[dict[str, str]]] = defaultdict(list)
    with source.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["OP TYPE"] == "tt_dnn_device":
                recorded[int(row["DEVICE ID"])].append(row)
    lanes = [recorded[chip] for chip in sorted(recorded)]
    ghz = 1.0 if "wormhole" in lanes[0][0]["DEVICE ARCH"] else 1.35
    rng = random.Random(1)
    host_ns = 10**10
    end_cycle = [10**12 + chip * 10**9 for chip in range(chips)]

    with out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(lanes[0][0]), lineterminator="\n")
        writer.writeheader()
        for call in range(rows // chips):
            for chip in range(chips):
                lane = lanes[chip % len(lanes)]
                row = lane[call % len(lane)]
                row = swept(row, rng) if sweeps else row
                kernel = int(int(row[KERNEL]) * rng.uniform(0.99, 1.01))
                lead = int(row[FIRMWARE]) - int(row[KERNEL])
                gap = rng.randint(2500, 9000) if call else 0
                start_cycle = end_cycle[chip] + int((gap - lead) * ghz)
                end_cycle[chip] = start_cycle + int((kernel + lead) * ghz)
                dispatch = rng.randint(2000, 4000)
                changed = {
                    "DEVICE ID": chip,
                    "GLOBAL CALL COUNT": (call + 1) * 1024 + chip,
                    "HOST START TS": host_ns,
                    "HOST END TS": host_ns + dispatch,
                    "HOST DURATION [ns]": dispatch,
                    "DEVICE FW START CYCLE": start_cycle,
                    "DEVICE FW END CYCLE": end_cycle[chip],
                    "OP TO OP LATENCY [ns]": gap,
                    FIRMWARE: kernel + lead,
                    KERNEL: kernel,
                }
                if not repeats:
                    changed["ATTRIBUTES"] = f"{{'call': '{call}'; {row['ATTRIBUTES'][1:]}"
                if renamed:
                    changed["OP CODE"] = row["OP CODE"].replace("LayerNorm", "RMSNorm")
                writer.writerow(row | changed)
                host_ns += dispatch + 200
