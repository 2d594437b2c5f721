"""Write a made-up project: a git repository, and forty nightly sweeps of it that end today.

Nothing here was measured. One commit slows `exp`, and another speeds `tanh` up. In the repository,
`./bench.sh exp` prints a noisy time, for `tenspeed bisect`. With --db, the last twenty nights also
trace the model in decode.py: a matmul is tuned, then an op is added, and then attention slows.
"""

import argparse
import json
import random
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import fmean, stdev

NIGHTS, MODEL_NIGHTS, COMMITS_A_DAY = 40, 20, 6
OPS = {"abs": 1900, "add": 2600, "exp": 3100, "gelu": 4200, "log": 3500, "tanh": 5200}
CHANGES = {81: ("tanh", 3900, "Use a table for tanh"), 200: ("exp", 3650, "Round exp's result")}
BENCH = """#!/bin/sh
awk -v op="$1" -v seed=$$ 'BEGIN { srand(seed) } $1 == op { print $2 * (0.99 + rand() / 50) }' times
"""


def repository(folder):
    """Each commit's id, and the ops' times there."""
    times, levels, stream = dict(OPS), [], ""
    for number in range(NIGHTS * COMMITS_A_DAY):
        op, ns, subject = CHANGES.get(number, ("abs", OPS["abs"], f"Made-up change {number}"))
        levels.append(times := times | {op: ns})
        table = "\n".join(f"{op} {ns}" for op, ns in times.items())
        who = f"Made Up <made-up@example.com> {1767225600 + number} +0000"
        stream += f"commit refs/heads/main\ncommitter {who}\ndata {len(subject)}\n{subject}\n"
        for mode, name, text in ((644, "times", table), (755, "bench.sh", BENCH)):
            stream += f"M {mode} inline {name}\ndata {len(text)}\n{text}\n"

    def git(*words, text=""):
        return subprocess.check_output(["git", "-C", folder, *words], input=text, text=True)

    folder.mkdir(parents=True)
    if not shutil.which("git"):  # the nights need none
        return [(f"{number:08}" * 5, times) for number, times in enumerate(levels)]
    git("init", "--quiet", "--initial-branch=main")
    git("fast-import", "--quiet", text=stream)
    git("reset", "--quiet", "--hard")
    return [*zip(git("rev-list", "--reverse", "main").split(), levels, strict=True)]


def sweep(commit, times, time, rng):
    """As the nightly script writes it."""
    results = []
    for op, ns in times.items():
        runs = [round(ns * rng.gauss(1, 0.006)) for _ in range(3)]
        results.append(
            {"test_name": f"test_{op}", "operation_name": op, "runs": runs, "successful_runs": 3}
            | {"average_duration_ns": fmean(runs), "std_deviation_ns": stdev(runs)}
            | {"min_duration_ns": min(runs), "max_duration_ns": max(runs), "timestamp": time}
        )
    about = {"measurement_date": time, "git_commit_id": commit, "rerun_mode": False}
    about |= {"total_tests": len(OPS), "successful_tests": len(OPS), "failed_tests": 0}
    return {"metadata": about | {"failed_test_names": []}, "results": results}


def record_model(db, trace, ago, commit, time):
    """As `tenspeed history import TRACE --workload NAME --commit ID --time TIME` does."""
    import decode

    from tenspeed.history.formats.base import Given
    from tenspeed.history.importing import import_paths

    ops = []
    for op in decode.model(tuned=ago < 15):
        slower = ago < 5 and op.name.startswith("Sdpa")
        ops.append(replace(op, microseconds=op.microseconds * (1.2 if slower else 1)))
        if ago < 10 and op.name.startswith("Rotary"):
            ops.append(decode.Op("TypecastDeviceOperation", 6, 8, [op.output], op.output))
    decode.write(trace, seed=ago, ops=ops)
    import_paths([trace], db, Given("t3000", None, commit, time, workload="made-up-llm"))
    trace.unlink()


def write(folder, db=None):
    for name in ("made_up_repo", "made_up_nights"):
        shutil.rmtree(folder / name, ignore_errors=True)
    commits, rng = repository(folder / "made_up_repo"), random.Random(0)
    nights = folder / "made_up_nights/workflow/n150/small"
    nights.mkdir(parents=True)
    today = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
    for ago, (commit, times) in enumerate(commits[::-COMMITS_A_DAY]):
        time = today - timedelta(ago)
        path = nights / f"eltwise_perf_results_{time:%Y%m%d_%H%M%S}_final.json"
        path.write_text(json.dumps(sweep(commit, times, time.isoformat(), rng), indent=2))
        if db and ago < MODEL_NIGHTS:
            record_model(db, folder / "made_up_night.csv", ago, commit, time)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets made_up_repo and made_up_nights, anew")
    parser.add_argument("--db", help="a history, which gets the nights of a model")
    write(**vars(parser.parse_args()))
