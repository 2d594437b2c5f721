"""The detectors that detection.py compares with. It runs this file in their own environment.

Arguments: a detector's name, its settings as JSON, and a .npy of (series, run, sample).
It prints the [series, run] of each change, and the seconds taken.
"""

import json
import sys
import time

import numpy as np
import ruptures
from asv.step_detect import solve_potts_autogamma
from otava.analysis import compute_change_points


def rule(values, limit):
    return np.flatnonzero(np.abs(values[1:] / values[:-1] - 1) > limit) + 1


def otava(values, window, p):
    changes, _ = compute_change_points(list(values), window_len=window, max_pvalue=p)
    return [change.index for change in changes]


def asv(values, beta, shortest):
    """`beta` is a multiple of asv's own penalty."""
    count = len(values)
    beta *= 4 * np.log(count) / count
    ends, *_ = solve_potts_autogamma(values.tolist(), [1.0] * count, beta, min_size=shortest)
    return ends[:-1]


def pelt(values, model, penalty):
    logs = np.log(values)
    noise = max(1.05 * np.median(np.abs(np.diff(logs))), 1e-4)
    return ruptures.Pelt(model, min_size=3, jump=1).fit(logs / noise).predict(penalty)[:-1]


def main(name, settings, path):
    detector = {"rule": rule, "otava": otava, "asv": asv, "pelt": pelt}[name]
    settings = json.loads(settings)
    summary = getattr(np, f"nan{settings.pop('of')}")
    found, began = [], time.perf_counter()
    for series, samples in enumerate(np.load(path)):
        runs = np.flatnonzero(np.isfinite(samples).any(axis=1))
        changes = detector(summary(samples[runs], axis=1), **settings)
        found += [(series, int(runs[change])) for change in changes]
    print(json.dumps([found, time.perf_counter() - began]))


if __name__ == "__main__":
    main(*sys.argv[1:])
