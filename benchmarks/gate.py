"""How often a whole run of unchanged code fails the gate, and how many slowdowns it catches.

Each recorded run is checked against the baseline of every choice of so many other runs (leave one
out). Five runs cannot show a rate of 3%, so more are made by resampling their noise.

The sweep is five real runs of 108 ops. The decoder is a real layer, repeated with made-up noise.
"Caught" is the share of ops that would fail if slowed. The margins' constants were fitted to these
same runs. No fixed margin serves both: 1.5% fails every real run, and 5% misses half of the
decoder's slowdowns.

Run it with `make bench-gate`. Its figures are in docs/reference/accuracy.md.
"""

import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import tenspeed

SEED = 2718  # not one that the constants were fitted on
BASELINES, CHECKS_EACH = 250, 4  # for a row of resampled runs
FIXED_MARGINS_PERCENT = (1.5, 5)


def leave_one_out(traces, baseline_runs):
    """The checks of each trace against the baselines that it is not in."""
    for chosen in combinations(traces, baseline_runs):
        targets = tenspeed.baseline(chosen).targets
        yield from (tenspeed.check(trace, targets) for trace in traces if trace not in chosen)


def resampled(traces, baseline_runs, *, pooled, widened):
    """Checks of made-up runs, in which each op errs from its mean as some real call did: one of
    its own calls or, if `pooled`, one of any op's.

    Five calls lie closer to their own mean than to the true one. `widened` makes up for that.
    """
    times = np.array([trace.ops["kernel_ns"].to_numpy() for trace in traces], float)
    runs, ops = times.shape
    means = times.mean(0)
    errors = (times / means - 1) * (np.sqrt(runs / (runs - 1)) if widened else 1)
    rng = np.random.default_rng(SEED)

    def run():
        whose = rng.integers(ops, size=ops) if pooled else np.arange(ops)
        drawn = means * (1 + errors[rng.integers(runs, size=ops), whose])
        kernel_ns = pl.Series(drawn.round(), dtype=pl.Int64)
        return replace(traces[0], ops=traces[0].ops.with_columns(kernel_ns=kernel_ns))

    for _ in range(BASELINES):
        targets = tenspeed.baseline([run() for _ in range(baseline_runs)]).targets
        yield from (tenspeed.check(run(), targets) for _ in range(CHECKS_EACH))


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
    return f"{failed} of {len(checks):,} fail, {sum(caught) / len(caught):.1%} caught"


def report(name, baseline_runs, slowdown, checks):
    checks = list(checks)
    scores = [score(checks, slowdown, fixed) for fixed in (None, *FIXED_MARGINS_PERCENT)]
    cells = [name, str(baseline_runs), f"{slowdown:.0%}", *scores]
    print("| " + " | ".join(cells) + " |", flush=True)


def main(folder):
    fixed = "".join(f" Fixed {margin}% |" for margin in FIXED_MARGINS_PERCENT)
    print(f"| Runs checked | Baseline runs | Slowdown | Learnt margins |{fixed}")
    print("| --- " * (4 + len(FIXED_MARGINS_PERCENT)) + "|")
    unary, decoder = (
        [tenspeed.load(path) for path in sorted(folder.glob(pattern))]
        for pattern in ("unary_repeats/run*.csv", "decoder/base*.csv.gz")
    )
    for runs in (4, 3, 2, 1):
        report("Unary sweep, real", runs, 0.15, leave_one_out(unary, runs))
    for widened in (False, True):
        for pooled in (False, True):
            name = f"Resampled {'over all ops' if pooled else 'by op'}{', widened' * widened}"
            report(name, 4, 0.15, resampled(unary, 4, pooled=pooled, widened=widened))
    for runs in (3, 1):
        report("Decoder, made up", runs, 0.05, leave_one_out(decoder, runs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
