"""How well tenspeed finds steps of known place and size, beside four other detectors.

Run it with `OPENBLAS_NUM_THREADS=1 make bench-detection`. Its figures are in
docs/reference/accuracy.md.

Each seed has 300 series of 120 days (detection_cases.py), scored by detection_score.py. "Exact run"
is the share of found steps that are at exactly the right run. The columns 1% to 25% are recall by
size of step.

tenspeed was tuned on seeds 1 to 12, with the real history in view. Each peer but the 5% rule was
tried with 7 to 16 settings, on seed 1. PELT's penalty is the highest that was tried. The peers see
one series at a time, so part of tenspeed's lead comes from the other series.

Every seed draws on the same real noise, so an unseen seed is not unseen hardware. Shuffling removes
the slow wander of real series, and no creep or jump is planted.

The last table is of the real history, with every file as it is. Its times are of `detect` alone.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from detection_cases import SAMPLES, STEP_PERCENTS, build
from detection_score import score
from tenspeed.history.detect.steps import detect

# Nothing was tuned on these. The peers are slow, and get the first few.
SEEDS = range(101, 111)
PEER_SEEDS = 3
# `of` says how a run's samples become one value. Each but the rule scored best so on seed 1.
PEERS = {
    "5% rule": ("rule", {"of": "mean", "limit": 0.05}),
    "Apache Otava": ("otava", {"of": "min", "window": 120, "p": 1e-5}),
    "asv": ("asv", {"of": "min", "beta": 0.7, "shortest": 5}),
    "ruptures' PELT": ("pelt", {"of": "min", "model": "l1", "penalty": 10}),
}
TESTBEDS = {
    "n150/small": ["daily", "workflow/n150/small"],
    **{name: [f"workflow/{name}"] for name in ("n150/large", "p100a/small", "p100a/large")},
}
COLUMNS = {
    "F1": ("f1", ".3f"),
    "False alarms": ("false_alarms_per_1000_series_days", ".2f"),
    "Precision": ("precision", ".2f"),
    "Recall": ("recall", ".2f"),
    "Exact run": ("exact_share_of_found", ".2f"),
    **{f"{size}%": (f"recall_at_{size}_percent", ".2f") for size in STEP_PERCENTS},
    "Seconds": ("seconds", ".1f"),
}


def as_array(runs, tests):
    rows = {test: row for row, test in enumerate(tests)}
    samples = np.full((len(rows), len(runs), SAMPLES), np.nan)
    for at, run in enumerate(runs):
        for result in run["results"]:
            samples[rows[result["test_name"]], at, : len(result["runs"])] = result["runs"]
    return samples


def prepare(history, seed, folder):
    """Builds a seed's result files, and reads them back into samples.npy."""
    if not (folder / "samples.npy").exists():
        build(history, seed, folder)
        truth = json.loads((folder / "truth.json").read_bytes())
        runs = [json.loads(path.read_bytes()) for path in sorted(folder.glob("daily/*.json"))]
        np.save(folder / "samples.npy", as_array(runs, truth["tests"]))
    return folder


def scored(folder, found, seconds):
    truth = json.loads((folder / "truth.json").read_bytes())
    tests, commits = list(truth["tests"]), truth["commits"]
    detections = [{"test": tests[series], "commit": commits[run]} for series, run in found]
    return {**score(truth, detections), "seconds": seconds}


def ours(folder):
    samples = np.load(folder / "samples.npy")
    began = time.perf_counter()
    found = [(step.series, step.run) for step in detect(samples).steps]
    return scored(folder, found, time.perf_counter() - began)


def peer(folder, python, name, settings):
    script = Path(__file__).with_name("detection_peers.py")
    command = [python, script, name, json.dumps(settings), folder / "samples.npy"]
    return scored(folder, *json.loads(subprocess.check_output(command)))


def show(name, scores):
    means = [format(fmean(s[key] for s in scores), form) for key, form in COLUMNS.values()]
    print("|", " | ".join([name, str(len(scores)), *means]), "|", flush=True)


def real(history, folders):
    """One testbed's (series, run, sample), with every file as it is."""
    runs = [json.loads(p.read_bytes()) for f in folders for p in (history / f).glob("*.json")]
    runs.sort(key=lambda run: run["metadata"]["measurement_date"])
    return as_array(runs, sorted({r["test_name"] for run in runs for r in run["results"]}))


def show_real(history):
    print(
        "\n| Testbed | Series | Runs | Steps | 5% or more | Runs with a step | Creeps | Seconds |"
    )
    print("|---" * 8 + "|")
    testbeds = {name: real(history, folders) for name, folders in TESTBEDS.items()}
    testbeds["n150/small, ten times over"] = np.tile(testbeds["n150/small"], (1, 10, 1))
    for name, samples in testbeds.items():
        began = time.perf_counter()
        found = detect(samples)
        seconds = f"{time.perf_counter() - began:.2f}"
        large = sum(abs(step.after / step.before - 1) >= 0.05 for step in found.steps)
        counts = len(found.steps), large, len({step.run for step in found.steps}), len(found.creeps)
        print("|", " | ".join(map(str, [name, *samples.shape[:2], *counts, seconds])), "|")
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="the folder holding daily/ and workflow/")
    parser.add_argument("python", nargs="?", help="the peers' Python; without it, tenspeed alone")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--cache", type=Path, help="keep the built files here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = args.cache or Path(scratch)
        folders = [prepare(args.history, seed, root / str(seed)) for seed in args.seeds]
        print("| Detector | Seeds |", " | ".join(COLUMNS), "|")
        print("|---" * (len(COLUMNS) + 2) + "|")
        scores = [ours(folder) for folder in folders]
        show("tenspeed", scores)
        if args.python:
            show("tenspeed", scores[:PEER_SEEDS])
            for name, how in PEERS.items():
                show(name, [peer(folder, args.python, *how) for folder in folders[:PEER_SEEDS]])
        f1 = [s["f1"] for s in scores]
        print(f"\ntenspeed's F1 on one seed: {min(f1):.3f} to {max(f1):.3f}")
    show_real(args.history)


if __name__ == "__main__":
    main()
