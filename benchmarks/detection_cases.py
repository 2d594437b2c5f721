"""Build a change-detection benchmark with known truth from real measurement noise.

`build` writes daily/*.json (one result file a day) and truth.json. See detection.py.

A running median takes each op's real level out of its samples. The runs are then
shuffled, so no real shift survives. (Shuffling blocks would keep real changes that
lasted a few days.) A run keeps its three samples, and the ops of one source share one
shuffle, so a bad night still hits them together. Steps and one-day spikes are then
multiplied in. Only the steps count as changes.
"""

import functools
import json
import statistics
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Json = dict[str, Any]

DAYS = 120
SAMPLES = 3
TESTS_PER_SOURCE = {
    "daily": 180,
    "workflow/n150/small": 30,
    "workflow/n150/large": 30,
    "workflow/p100a/small": 30,
    "workflow/p100a/large": 30,
}
FIRST_REAL_DAY = "2025-08-20"  # earlier runs are about 12 times slower: another workload
HAND_EDITED_DAYS = {"2026-05-15", "2026-05-21", "2026-06-13"}  # per the data's git log
HALF_WINDOW = 7  # runs on each side of the running median
EXCURSION = 0.10  # this far off for two runs in a row is a real change, not noise

STEP_COUNT_ODDS = (0.4, 0.3, 0.2, 0.1)  # of 0, 1, 2 and 3 steps in a series
STEP_PERCENTS = (1, 2, 3, 5, 10, 25)
STEP_GAP = 8  # fewest days between two steps of a series
EDGE = 5  # fewest days between a step and either end
BUSY_DAYS = 10  # half of all steps land on these, as one commit often moves many ops
SPIKE_PERCENTS = (-10, -5, 5, 10, 25, 50)
SPIKES_PER_SERIES = 0.7
SPIKE_GAP = 4  # fewest days between a spike and a step or another spike


@functools.cache
def load_samples(folder: Path) -> tuple[list[str], Floats]:
    """Return op names and log durations shaped (op, run, sample), NaN where missing."""
    runs = []
    for path in sorted(folder.glob("*.json")):
        run = json.loads(path.read_text(encoding="utf-8"))
        day = run["metadata"]["measurement_date"][:10]
        if run["results"] and day >= FIRST_REAL_DAY and day not in HAND_EDITED_DAYS:
            runs.append(run)
    if not runs:
        raise SystemExit(f"no usable result files in {folder}")
    runs.sort(key=lambda run: run["metadata"]["measurement_date"])
    names = sorted({result["operation_name"] for run in runs for result in run["results"]})
    row = {name: i for i, name in enumerate(names)}
    samples = np.full((len(names), len(runs), SAMPLES), np.nan)
    for t, run in enumerate(runs):
        for result in run["results"]:
            samples[row[result["operation_name"]], t, : len(result["runs"])] = result["runs"]
    return names, np.log(samples)


def remove_levels(samples: Floats) -> Floats:
    """Subtract each op's running median and blank real changes too short for it to follow."""
    means = np.nanmean(samples, axis=2)
    padded = np.pad(means, ((0, 0), (HALF_WINDOW, HALF_WINDOW)), constant_values=np.nan)
    level = np.nanmedian(sliding_window_view(padded, 2 * HALF_WINDOW + 1, axis=1), axis=2)
    side = np.sign(means - level) * (np.abs(means - level) > EXCURSION)
    pair = side[:, 1:] * side[:, :-1] > 0
    level[:, 1:][pair] = np.nan
    level[:, :-1][pair] = np.nan
    noise: Floats = samples - level[:, :, None]
    return noise[:, np.isfinite(noise[:, :, 0]).mean(axis=0) > 0.5]


def shuffled_runs(count: int, rng: np.random.Generator) -> list[int]:
    """Shuffle one stretch of DAYS runs; a shorter history is dealt out repeatedly."""
    length = min(count, DAYS)
    start = int(rng.integers(count - length + 1))
    deals = [start + rng.permutation(length) for _ in range(0, DAYS, length)]
    return [int(run) for deal in deals for run in deal][:DAYS]


def flat_series(data_dir: Path, rng: np.random.Generator) -> list[tuple[str, Floats]]:
    """Return (origin, durations shaped (day, sample)) for series that hold no change."""
    series = []
    for source, count in TESTS_PER_SOURCE.items():
        names, samples = load_samples(data_dir / source)
        noise = remove_levels(samples)
        noise = noise[:, shuffled_runs(noise.shape[1], rng)]
        usable = np.flatnonzero(np.isfinite(noise[:, :, 0]).mean(axis=1) >= 0.9)
        for op in rng.choice(usable, count, replace=False):
            series.append((f"{source}:{names[op]}", np.exp(noise[op] + np.nanmedian(samples[op]))))
    return [series[i] for i in rng.permutation(len(series))]


def inject(values: Floats, busy: list[int], rng: np.random.Generator) -> Json:
    """Multiply steps and spikes into `values` in place, and return where they went."""
    measured = np.isfinite(values[:, 0])
    free = [day for day in range(EDGE, DAYS - EDGE + 1) if measured[day - 1] and measured[day]]
    steps: list[Json] = []
    for _ in range(rng.choice(len(STEP_COUNT_ODDS), p=STEP_COUNT_ODDS)):
        options = [day for day in free if all(abs(day - s["day"]) >= STEP_GAP for s in steps)]
        if rng.random() < 0.5:
            options = [day for day in options if day in busy] or options
        day = int(rng.choice(options))
        percent = int(rng.choice(STEP_PERCENTS) * rng.choice((-1, 1)))
        values[day:] *= 1 + percent / 100
        steps.append({"day": day, "percent": percent})
    spikes: list[Json] = []
    for _ in range(rng.poisson(SPIKES_PER_SERIES)):
        taken = [event["day"] for event in steps + spikes]
        day = int(rng.choice([d for d in free if all(abs(d - t) >= SPIKE_GAP for t in taken)]))
        percent = int(rng.choice(SPIKE_PERCENTS))
        values[day] *= 1 + percent / 100
        spikes.append({"day": day, "percent": percent})
    return {"steps": sorted(steps, key=lambda step: step["day"]), "spikes": spikes}


def result_file(when: datetime, commit: str, samples: dict[str, Floats]) -> Json:
    """Return one day's measurements in the dashboard's result format."""
    results, failed = [], []
    for test, values in samples.items():
        runs = [float(round(value)) for value in values if np.isfinite(value)]
        if not runs:
            failed.append(test)
            continue
        results.append(
            {
                "test_name": test,
                "operation_name": test.removeprefix("test_"),
                "runs": runs,
                "successful_runs": len(runs),
                "average_duration_ns": statistics.fmean(runs),
                "std_deviation_ns": statistics.stdev(runs) if len(runs) > 1 else 0,
                "min_duration_ns": min(runs),
                "max_duration_ns": max(runs),
                "timestamp": when.isoformat(),
            }
        )
    metadata = {
        "measurement_date": when.isoformat(),
        "total_tests": len(samples),
        "successful_tests": len(results),
        "failed_tests": len(failed),
        "failed_test_names": failed,
        "rerun_mode": False,
        "git_commit_id": commit,
    }
    return {"metadata": metadata, "results": results}


def build(data_dir: Path, seed: int, out_dir: Path) -> None:
    """Write the result files and truth.json for one seed."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # ops with no samples in a window
        series = flat_series(data_dir, rng)
    commits = [rng.bytes(20).hex() for _ in range(DAYS)]
    busy = [int(day) for day in rng.choice(range(EDGE, DAYS - EDGE + 1), BUSY_DAYS, replace=False)]
    values = {f"test_op{i:03d}": durations for i, (_, durations) in enumerate(series)}
    tests = {
        test: {"origin": origin, **inject(durations, busy, rng)}
        for test, (origin, durations) in zip(values, series, strict=True)
    }
    (out_dir / "daily").mkdir(parents=True, exist_ok=True)
    for day, commit in enumerate(commits):
        when = datetime.fromisoformat("2026-01-01T01:30:00.000001+05:30") + timedelta(days=day)
        run = result_file(when, commit, {test: v[day] for test, v in values.items()})
        name = f"{when:%Y-%m-%d}_eltwise_perf_results_{when:%Y%m%d_%H%M%S}_final.json"
        (out_dir / "daily" / name).write_text(json.dumps(run), encoding="utf-8")
    truth = {"seed": seed, "commits": commits, "tests": tests}  # a "day" indexes "commits"
    (out_dir / "truth.json").write_text(json.dumps(truth, indent=1), encoding="utf-8")
