"""What `tenspeed plan` costs, against the bare workload on the same mock board.

    python benchmarks/plan.py PYTHON [SCRIPT [LAUNCHER]]

PYTHON has ttnn. With no SCRIPT, the workloads are the example and a loop of 100,000 calls.
LAUNCHER is another way into a mock, run as `LAUNCHER n150 PYTHON SCRIPT` with an empty cache.

Each figure is the median of ROUNDS whole processes. Bare is the workload with no recorder. A plan
always starts with an empty kernel cache. The figures are in docs/reference/performance.md.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from tenspeed.measure import mock
from tenspeed.measure.machine import software
from tenspeed.trace.plan_file import open_plan

ROUNDS = int(os.environ.get("ROUNDS", "3"))
LOOP = """\
import ttnn
device = ttnn.open_device(device_id=0)
x = w = ttnn.zeros([256, 256], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
for _ in range(25_000):
    x = ttnn.rms_norm(ttnn.add(ttnn.relu(ttnn.matmul(x, w)), x))
ttnn.close_device(device)
"""
Cost = tuple[float, float, float]  # seconds on the clock and of CPU, and MB of the largest process


def cost(argv: list[str], env: Mapping[str, str], folder: Path) -> Cost:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(argv, env=env, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"It failed: {' '.join(argv)}")
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def one_round(python: str, script: str, launcher: str | None) -> Iterator[tuple[str, Cost]]:
    package = software(python).ttnn
    root = package and mock.runtime_root(package)
    assert root, f"{python} has no ttnn"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = mock.set_up("n150", root, folder)
        yield "bare, empty cache", cost([python, script], env, folder)
        yield "bare, warm cache", cost([python, script], env, folder)
        words = ["-m", "tenspeed", "plan", "--python", python, "-o", "plans", script]
        spent = cost([sys.executable, *words], os.environ, folder)
        steps = open_plan(next(folder.glob("plans/*.jsonl"))).steps
        placed = sum(step.place is not None for step in steps)
        yield f"plan: {len(steps):,} ops, {placed:,} with a line", spent
        if launcher:
            argv = [launcher, "n150", python, script]
            yield "launcher, empty cache", cost(argv, {**os.environ, "TMPDIR": name}, folder)


def compare(python: str, script: str, launcher: str | None = None) -> None:
    costs = defaultdict(list)
    for _ in range(ROUNDS):
        for name, spent in one_round(python, script, launcher):
            costs[name].append(spent)
    print(f"{Path(script).name}: the median of {ROUNDS}, under a load of {os.getloadavg()[0]:.1f}")
    for name, rounds in costs.items():
        wall, cpu, peak = map(statistics.median, zip(*rounds, strict=True))
        print(f"  {name:<42}{wall:7.1f} s {cpu:7.1f} s of CPU {peak:6.0f} MB", flush=True)


def main(python: str, *given: str) -> None:
    if given:
        compare(python, *given)
        return
    compare(python, str(Path(__file__).resolve().parents[1] / "examples/transformer.py"))
    with tempfile.TemporaryDirectory() as folder:
        (loop := Path(folder, "loop.py")).write_text(LOOP)
        compare(python, str(loop))


if __name__ == "__main__":
    main(*(str(Path(word).absolute()) for word in sys.argv[1:]))
