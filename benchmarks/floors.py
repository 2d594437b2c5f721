"""How much of each trace has a floor, and how tight it is.

It takes every op of each real trace. Coverage is the share of kernel time with a floor that holds.
docs/reference/accuracy.md sums up its table.

Usage: python benchmarks/floors.py FOLDER_OF_TRACES
"""

import sys
from pathlib import Path

import tenspeed

folder = Path(sys.argv[1])
print("| Trace | Ops | Coverage | Floor over time | Beat it | And stale | Stale shapes | Other |")
print("|---|---|---|---|---|---|---|---|")
for path in sorted(folder.rglob("*.*")):
    if "decoder" in path.parts:  # made up
        continue
    board = "p100" if "p100" in path.name else None
    report = tenspeed.report(tenspeed.load(path, arch=board), everything=True)
    ops, totals = report.ops, report.totals
    beaten = ops.filter("beats_floor")
    other_ns = ops.filter(category="Other")["kernel_ns"].sum()
    print(
        f"| `{path.relative_to(folder)}` | {len(ops):,} "
        f"| {totals.floored_ns / totals.kernel_ns:.1%} "
        f"| {totals.floor_ns / totals.floored_ns:.1%} | {len(beaten)} "
        f"| {beaten['shapes_doubtful'].sum()} "
        f"| {ops['shapes_doubtful'].sum()} | {other_ns / totals.kernel_ns:.1%} |"
    )
