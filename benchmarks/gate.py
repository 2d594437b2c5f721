"""How often unchanged code fails the gate, and how many slowdowns it catches.

Each run is checked against the baseline of every choice of so many other runs (leave one out).
Run it with `make bench-gate`. It prints the table in docs/gate.md.
"""

import sys
from itertools import combinations
from pathlib import Path

import tenspeed

FIXED_MARGINS_PERCENT = (1.5, 5)


def leave_one_out(traces, baseline_runs):
    """The checks of each trace against the baselines that it is not in."""
    for chosen in combinations(traces, baseline_runs):
        targets = tenspeed.baseline(chosen).targets
        yield from (tenspeed.check(trace, targets) for trace in traces if trace not in chosen)


def over_margin(check, slowdown, fixed_percent):
    """For each op, whether its kernel time would fail if it were slower by that share."""
    return [
        op.measured_ns * (1 + slowdown)
        > op.target_ns * (1 + (fixed_percent or op.margin_percent) / 100)
        for op in check.verdicts
        if op.metric == "kernel_duration" and op.key != "total"
    ]


def score(checks, slowdown, fixed_percent=None):
    """With learnt margins a run fails as `tenspeed check` does, on gaps and totals too."""
    failed = sum(
        any(over_margin(check, 0, fixed_percent)) if fixed_percent else not check.passed
        for check in checks
    )
    caught = [over for check in checks for over in over_margin(check, slowdown, fixed_percent)]
    return f"{failed} of {len(checks)} fail, {sum(caught) / len(caught):.0%} caught"


def main(folder):
    fixed = "".join(f" Fixed {margin}% |" for margin in FIXED_MARGINS_PERCENT)
    print(f"| Traces | Baseline runs | Slowdown | Learnt margins |{fixed}")
    print("| --- " * (4 + len(FIXED_MARGINS_PERCENT)) + "|")
    for name, pattern, slowdown, sizes in (
        ("Unary sweep, real", "unary_repeats/run*.csv", 0.15, (4, 3, 2, 1)),
        ("Decoder, made up", "decoder/base*.csv.gz", 0.05, (3, 1)),
    ):
        traces = [tenspeed.load(path) for path in sorted(folder.glob(pattern))]
        for runs in sizes:
            checks = list(leave_one_out(traces, runs))
            scores = [score(checks, slowdown, fixed) for fixed in (None, *FIXED_MARGINS_PERCENT)]
            print("| " + " | ".join([name, str(runs), f"{slowdown:.0%}", *scores]) + " |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
