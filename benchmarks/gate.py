"""How often the gate fails by chance, and what it catches, beside fixed margins.

Run it with `make bench-gate`. It prints the table in docs/gate.md.
"""

import sys
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import tenspeed

FIXED_PERCENT = (1.5, 5)


@dataclass
class Tally:
    checks: int = 0
    false: int = 0
    caught: int = 0

    def __str__(self):
        return f"{self.false} false, {self.caught / self.checks:.1%} caught"


def leave_one_out(paths, runs, slowdown):
    """Each run against the baseline of every choice of so many others, as it is and slowed."""
    traces = [tenspeed.load(path) for path in paths]
    tallies = {margin: Tally() for margin in (None, *FIXED_PERCENT)}
    for left_out in traces:
        for others in combinations([t for t in traces if t is not left_out], runs):
            for op in tenspeed.check(left_out, tenspeed.baseline(others).targets).verdicts:
                if op.metric == "kernel_duration" and op.key != "total":
                    for fixed, tally in tallies.items():
                        limit = op.target_ns * (1 + (fixed or op.margin_percent) / 100)
                        tally.checks += 1
                        tally.false += op.measured_ns > limit
                        tally.caught += op.measured_ns * slowdown > limit
    return tallies


def main(folder):
    unary = sorted((folder / "unary_repeats").glob("run*.csv"))
    decoder = sorted((folder / "decoder").glob("base*.csv.gz"))
    fixed = "".join(f" Fixed {margin}% |" for margin in FIXED_PERCENT)
    print(f"| Traces | Runs in the baseline | Op checks | Slowed by | Learnt margins |{fixed}")
    print("| --- " * 7 + "|")
    for name, paths, slowdown, sizes in (
        ("Unary sweep, real", unary, 1.15, (4, 3, 2, 1)),
        ("Decoder, made", decoder, 1.05, (3, 1)),
    ):
        for runs in sizes:
            tallies = leave_one_out(paths, runs, slowdown)
            cells = [name, runs, f"{tallies[None].checks:,}", f"{slowdown - 1:.0%}"]
            print("| " + " | ".join(map(str, [*cells, *tallies.values()])) + " |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
