"""What source lines cost under `profile`, and how well and how fast `--plan` matches.

Usage: lines.py TTNN_PYTHON [PLAN...]. Each plan, such as one of workloads/bio.py, is matched with
made-up runs of other commits: its own ops, with the calls of some lines deleted and others added.

The cost is timed around a ttnn call that does nothing, and is in docs/reference/performance.md.
The shares that match are in docs/reference/accuracy.md. Its real case is a plan of
`workloads/bio.py pairformer 2 512`, against traces of three layers on a p150.
"""

import random
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import polars as pl

import tenspeed
from run import row, titles
from tenspeed.trace.matching import with_plan

SEEDS, EDITED_SHARE, LONG_OPS = 10, 0.05, 100_000

# Real ttnn's operation object and counter, around a function that only takes an op's number.
CALLS = """
import functools, timeit, ttnn
from tenspeed.inside import lines

op = ttnn.relu
op.function = ttnn._ttnn.fetch_and_increment_device_operation_id

def microseconds(depth):
    if depth:
        return microseconds(depth - 1)
    return min(timeit.repeat(lambda: op(), number=2000, repeat=50)) / 2000 * 1e6

bare = microseconds(0)
lines.install()
lines.atexit._clear()
print(microseconds(0) - bare, microseconds(30) - bare)
"""


def run_of(planned: tenspeed.Trace, order: list[int]) -> tenspeed.Trace:
    """A measured trace of these of the plan's ops, which knows no place."""
    ops = planned.ops[order].with_columns(
        position=pl.int_range(pl.len(), dtype=pl.UInt32),
        call=pl.int_range(pl.len()),
        kernel_ns=1000,
        place=pl.lit(None, pl.Int64),
    )
    return replace(planned, ops=ops, rows=ops, places=(), plan=None, measured=True)


def edited(places: list[int], seed: int) -> list[tuple[int, int | None]]:
    """Each op and its true place. An added op is a copy of another, which is the hardest case."""
    rng, distinct = random.Random(seed), sorted(set(places))
    edits = max(1, round(EDITED_SHARE * len(distinct)))
    deleted = set(rng.sample(distinct, edits))
    added = {place: rng.randrange(len(places)) for place in rng.sample(distinct, edits)}
    ops: list[tuple[int, int | None]] = []
    for n, place in enumerate(places):
        ops += [(n, place)] * (place not in deleted)
        if place in added and places[n + 1 : n + 2] != [place]:
            ops.append((added[place], None))
    return ops


def judge(path: str) -> None:
    planned = tenspeed.load(path)
    places = planned.ops["place"].to_list()
    kept = right = wrong = 0
    for seed in range(SEEDS):
        ops = edited(places, seed)
        trace = with_plan(run_of(planned, [n for n, _ in ops]), path)
        for (_, true), found in zip(ops, trace.ops["place"], strict=True):
            kept += true is not None
            if found is not None:
                frames = trace.places[found].frames
                fits = true is not None and planned.places[true].frames[: len(frames)] == frames
                right, wrong = right + fits, wrong + (not fits)
    once = [n for n, _ in edited(places, 0)]
    long = run_of(planned, (once * (LONG_OPS // len(once) + 1))[:LONG_OPS])
    start = time.perf_counter()
    with_plan(long, path)
    seconds = time.perf_counter() - start
    row(Path(path).name, f"{right / kept:.1%}", f"{wrong} of {right + wrong:,}", f"{seconds:.1f} s")


def main(python: str, *plans: str) -> None:
    source = str(Path(tenspeed.__file__).parents[1])
    script = f"import sys; sys.path.insert(0, {source!r})\n{CALLS}"
    shown = subprocess.run([python, "-c", script], check=True, capture_output=True, text=True)
    titles("Recording, 5 frames deep", "10 or more")
    row(*(f"{float(us):.1f} µs a call" for us in shown.stdout.splitlines()[-1].split()))
    titles("Plan", "Kept ops matched", "Wrong matches", f"{LONG_OPS:,} ops")
    for plan in plans:
        judge(plan)


if __name__ == "__main__":
    main(*sys.argv[1:])
