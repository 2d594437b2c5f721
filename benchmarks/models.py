"""Time the store on a made-up year of nights of 20 models, each with 300 distinct ops.

Run it with `make bench-models`. It prints the table in docs/store.md.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from tempfile import TemporaryDirectory

from run import TENSPEED, row, run_once, titles
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database
from tenspeed.records import Measurement, Run, digest

NIGHTS, MODELS, OPS, SUMS = 365, 20, 300, 30
FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=timezone.utc)
NIGHTS_PER_OUTLINE = 30


def night(day):
    """Ops have 1% of noise. In each model, one slows by 10% on a night of its own."""
    for model in range(MODELS):
        levels, noise = random.Random(model), random.Random(f"{model} {day}")
        names = [f"MatmulDeviceOperation {digest(model, op)[:8]}" for op in range(OPS)]
        times = [round(levels.lognormvariate(10, 1) * noise.gauss(1, 0.01)) for _ in names]
        times[model] *= 1.1 if day >= 20 + 15 * model else 1
        figures = dict(zip(names, times, strict=True)) | {"total": sum(times)}
        figures |= {f"layer {n}": sum(times[n :: SUMS - 1]) for n in range(SUMS - 1)}
        settings = f"made up in month {day // NIGHTS_PER_OUTLINE} " * 14
        yield Run(
            testbed="n150",
            workload=f"model-{model}",
            method="profile",
            time=FIRST_NIGHT + timedelta(day, minutes=model),
            commit=digest(day),
            measurements=[Measurement(name, [float(ns)]) for name, ns in figures.items()],
            origin=digest(model, day),
            outline=json.dumps(dict.fromkeys(names, settings)),
        )


def add(db, first, last):
    """Each night is a write of its own, as it would be."""
    with open_database(db, create=True) as database:
        for day in range(first, last):
            store.add(database, night(day))


def main(scratch):
    repository, cache = scratch / "history.git", scratch / "cache"
    os.environ["XDG_CACHE_HOME"] = str(cache)
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    stores = {"SQLite": str(scratch / "history.db"), "git": f"git+{repository}"}
    for db in stores.values():
        run_once([sys.executable, __file__, db, "0", str(NIGHTS)])
    subprocess.run(["git", "-C", repository, "gc", "--quiet"], check=True)  # as a host would
    sizes = {
        "SQLite": (scratch / "history.db").stat().st_size,
        "git": sum(file.stat().st_size for file in repository.rglob("*.pack")),
    }

    def cold(*command):
        shutil.rmtree(cache, ignore_errors=True)
        return run_once([*command])

    titles("Store", "Size", "`git clone` alone", "Adding a night", "`changes`")
    for name, db in stores.items():
        clone = "git", "clone", "--bare", "--depth=1", repository.as_uri(), cache
        row(
            name,
            f"{sizes[name] / 1e6:.0f} MB",
            cold(*clone) if name == "git" else "",
            cold(sys.executable, __file__, db, str(NIGHTS), str(NIGHTS + 1)),
            cold(TENSPEED, "history", "changes", "--db", db),
        )


if __name__ == "__main__":
    if sys.argv[1:]:  # a process of its own, so that its time and memory can be measured
        add(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    else:
        with TemporaryDirectory() as folder:
            main(Path(folder))
