"""Time a sweep of 258 tests x 3 beside one launch of the profiler for each sample.

Run it with `make bench-sweep`. The rig's ops take no time, so this shows launch overhead alone.
Only 12 single launches are timed, half before the sweep and half after, and then scaled up.
The figures are in docs/reference/performance.md.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from run import TENSPEED, row, titles

TESTS, REPEATS, SLICE = 258, 3, 12
MADE_UP = f"""
import pytest, recorded_card as card

@pytest.mark.parametrize("n", range({TESTS}))
def test_op(n):
    card.run(card.op("UnaryDeviceOperation", 1000 + n))
"""


def seconds(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_ops.py").write_text(MADE_UP)

        def launch(n):
            launcher = ["python", "-m", "tracy", "-p", "-r", "-o", folder / f"out{n}", "-t", "8086"]
            return seconds([*launcher, "-m", f"pytest test_ops.py::test_op[{n}]"], folder)

        launch(0)  # warms the disk's cache for both
        singly = sum(map(launch, range(SLICE // 2)))
        ours = seconds([TENSPEED, "sweep", "test_ops.py", "--repeat", str(REPEATS)], folder)
        singly += sum(map(launch, range(SLICE // 2, SLICE)))
        results = json.loads(next(folder.glob("*_final.json")).read_text())["results"]
        if [one["runs"] for one in results] != [[1000 + n] * REPEATS for n in range(TESTS)]:
            sys.exit("The sweep did not give the planted figures.")

    whole = singly / SLICE * TESTS * REPEATS
    titles("Samples", "`tenspeed sweep`", f"A launch each, from {SLICE} timed", "Faster by")
    row(TESTS * REPEATS, f"{ours:.1f} s", f"{whole:,.0f} s", f"{whole / ours:.0f}x")


if __name__ == "__main__":
    main()
