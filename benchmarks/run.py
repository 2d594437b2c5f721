"""Time tenspeed beside tt-perf-report and a bare polars load, each as a whole process.

Run it with `make bench`. Its figures are in docs/reference/performance.md.

Output is discarded, and memory is the peak resident set. The commands take turns, up to seven
times, and the median is shown. One that has had 30 s in all is not run again, so the peer's large
runs are single ones.

The traces are real ones from tenstorrent/tt-perf-report's test data, which tile.py makes larger.
`make bench TRACES=DIR` names a folder with clip_encoder_wormhole.csv and deepseek_layer_8chips.csv.

A real model has hundreds of distinct ops, and Python runs once for each. The last table makes every
row distinct. "Its own settings" is an attribute that no cost model reads, such as a seed, so those
ops still share their costs. With its own shapes too, an op shares almost nothing: the worst case.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tile import tile

TENSPEED = str(Path(sys.executable).with_name("tenspeed"))
BARE_LOAD = "import sys, polars; polars.read_csv(sys.argv[1], infer_schema=False)"
CLIP, DEEPSEEK = "clip_encoder_wormhole.csv", "deepseek_layer_8chips.csv"
LARGE = {CLIP: (100_000, 1), DEEPSEEK: (350_000, 32)}  # rows and chips
LONG_ENOUGH_S = 30  # a command that has had this much time is not run again


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def run_once(command: list[str | Path]) -> Cost:
    # As a user has it: modules compiled once, and output buffered.
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def measure(*commands: list[str | Path], runs: int = 7) -> list[Cost]:
    """Medians. The commands take turns, so that a busy spell of the machine hits them all."""
    samples: list[list[Cost]] = [[] for _ in commands]
    for _ in range(runs):
        for command, costs in zip(commands, samples, strict=True):
            if sum(cost.seconds for cost in costs) < LONG_ENOUGH_S:
                costs.append(run_once(command))
    return [
        Cost(statistics.median(c.seconds for c in cs), statistics.median(c.megabytes for c in cs))
        for cs in samples
    ]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def titles(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def against_peer(traces: dict[str, Path], peer: Path, scratch: Path) -> None:
    titles("Trace", "`report --all`", "Peer", "Faster by", "Memory", "Bare load", "Over bare load")
    for name, trace in traces.items():
        ours, theirs, bare = measure(
            [TENSPEED, "report", "--all", trace],
            [peer, trace],
            [sys.executable, "-c", BARE_LOAD, trace],
        )
        faster, memory = theirs.seconds / ours.seconds, ours.megabytes / theirs.megabytes
        over = ours.seconds / bare.seconds
        row(name, ours, theirs, f"{faster:.1f}x", f"{memory:.2f}x", bare, f"{over:.2f}x")

    titles("Trace", "`classic --csv`", "Peer `--csv`", "Faster by")
    for name, trace in traces.items():
        flags = [trace, "--csv", scratch / "out.csv"]
        ours, theirs = measure([TENSPEED, "classic", *flags], [peer, *flags])
        row(name, ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x")


def against_report(traces: dict[str, Path], sources: Path, scratch: Path) -> None:
    """`diff` reads two files: the trace, and the same with one sort of op renamed."""
    titles("Trace", "`report`", "`layers`", "`check`", "`diff`")
    for name, trace in traces.items():
        targets, other = scratch / "targets.json", scratch / "other.csv"
        tile(sources / trace.name, other, *LARGE[trace.name], renamed=True)
        run_once([TENSPEED, "baseline", trace, "-o", targets])
        report, *others = measure(
            [TENSPEED, "report", trace],
            [TENSPEED, "layers", trace],
            [TENSPEED, "check", trace, "--targets", targets],
            [TENSPEED, "diff", trace, other],
        )
        ratios = [
            f"{c} ({c.seconds / report.seconds:.2f}x, {c.megabytes / report.megabytes:.2f}x)"
            for c in others
        ]
        row(name, report, *ratios)


def suite_overhead(scratch: Path, jobs: int = 200) -> None:
    suite = scratch / "suite.yaml"
    job = "- {{name: job{}, cmd: 'true', skus: {{any: {{timeout: 1}}}}}}\n"
    suite.write_text("".join(map(job.format, range(jobs))))
    ours, bare = measure(
        [TENSPEED, "suite", "run", suite, "--sku", "any", "-o", scratch / "suite"],
        ["bash", "-c", f"for _ in $(seq {jobs}); do bash -eo pipefail -c true; done"],
        runs=3,
    )
    titles("Trivial jobs", "`suite run`", "A loop in bash", "Added to a job")
    row(jobs, ours, bare, f"{(ours.seconds - bare.seconds) / jobs * 1000:.0f} ms")


def without_repeats(source: Path, scratch: Path) -> None:
    kinds = {
        "Passes repeat": {},
        "Each op has its own settings": {"repeats": False},
        "Each has its own shapes too": {"repeats": False, "sweeps": True},
    }
    paths = [scratch / f"kind{n}.csv" for n in range(len(kinds))]
    columns = []
    for rows, runs in ((50_000, 5), (200_000, 1)):
        for path, options in zip(paths, kinds.values(), strict=True):
            tile(source, path, rows, 1, **options)
        costs = measure(*([TENSPEED, "report", "--all", path] for path in paths), runs=runs)
        columns.append([f"{cost} ({cost.seconds / costs[0].seconds:.1f}x)" for cost in costs])
    titles("`report --all`", "50,000 rows", "200,000 rows")
    for cells in zip(kinds, *columns, strict=True):
        row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help=f"the folder with {CLIP} and {DEEPSEEK}")
    parser.add_argument(
        "peer", type=Path, nargs="?", help="tt-perf-report; without it, only the quick tables"
    )
    args = parser.parse_args()
    if not all((args.traces / name).is_file() for name in (CLIP, DEEPSEEK)):
        parser.error(f"{args.traces} lacks {CLIP} or {DEEPSEEK}; see --help")

    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        large = {}
        for source, (rows, chips) in LARGE.items():
            path = large[f"{rows:,} rows, {chips} chip{'s' * (chips > 1)}"] = scratch / source
            tile(args.traces / source, path, rows, chips)
        run_once([TENSPEED, "classic", args.traces / CLIP, "--csv", scratch / "out.csv"])
        ours, python = measure([TENSPEED, "--help"], [sys.executable, "-c", "pass"], runs=21)
        print(f"`--help`: {ours.seconds:.3f} s; Python alone: {python.seconds:.3f} s")
        suite_overhead(scratch)
        against_report(large, args.traces, scratch)
        if args.peer:
            against_peer({"1,872 rows": args.traces / CLIP, **large}, args.peer, scratch)
            without_repeats(args.traces / CLIP, scratch)


if __name__ == "__main__":
    main()
