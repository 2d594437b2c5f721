"""Time the store on a made-up year of nights of 20 models, each with 300 distinct ops.

Run it with `make bench-models`. Its figures are in docs/reference/performance.md.
Each command is a whole process, and starts with an empty cache. Last, it counts how many of the
planted events are found, and how many others.
"""

import os
import random
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import json

from run import TENSPEED, row, run_once, titles
from tenspeed.formats.outline import CallSite, OutlineOp
from tenspeed.history.read import read_history
from tenspeed.history.store import runs as store
from tenspeed.history.store.database import open_database
from tenspeed.history.workloads.lineup import Lineup, measurements_of, name_of
from tenspeed.records import TRACE, Run, digest

NIGHTS, MODELS = 365, 20
LAYERS, LAYER_OPS, OTHER_OPS = 12, 40, 260  # 300 distinct ops, in 740 calls
FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=timezone.utc)
NAMES = "MatmulDeviceOperation", "BinaryNgDeviceOperation", "LayerNormDeviceOperation"


def night_of_slowdown(model):
    return 15 * model + 22


@cache
def version(model, month):
    """Its lineup, and each call's usual time. Each month inserts an op, and so moves lines."""
    rng = random.Random(model)
    block, tail = [*range(LAYER_OPS)], [*range(LAYER_OPS, LAYER_OPS + OTHER_OPS)]
    times = [rng.lognormvariate(10, 1) for _ in range(LAYER_OPS + OTHER_OPS + 13)]
    for new in range(LAYER_OPS + OTHER_OPS, LAYER_OPS + OTHER_OPS + month):
        block.insert(rng.randrange(len(block)), new)
    ops = []
    for n in range(len(block) + len(tail)):
        source = CallSite("model.py", n + month, "ttnn.made_up", f"model.py:{n + month}")
        tensor = f"1,1,32,{32 * n + 32},TILE,BFLOAT16,DRAM_INTERLEAVED"
        settings = "{" + "; ".join(f"'setting_{k}': '{n * k}'" for k in range(25)) + "}"
        ops.append(OutlineOp(NAMES[n % 3], source, (), tensor, tensor, "HiFi2", 64, settings))
    sections = [*[("decoder-mid", len(block))] * LAYERS, ("model-tail", len(tail))]
    lineup = Lineup(ops, [*map(name_of, ops)], block * LAYERS + tail, sections)
    return lineup, json.encode(lineup).decode(), np.array(times)[lineup.order]


def night(day):
    """Each call has 1% of noise. In each model, one op slows by 10% on a night of its own."""
    for model in range(MODELS):
        lineup, outline, usual = version(model, day // 30)
        slowed = (np.array(lineup.order) == 7 * model) * (day >= night_of_slowdown(model))
        noise = np.random.default_rng([model, day]).normal(1, 0.01, len(usual))
        times = (usual * noise * (1 + 0.1 * slowed)).round().tolist()
        yield Run(
            testbed="n150",
            workload=f"model-{model}",
            method=TRACE,
            time=FIRST_NIGHT + timedelta(day, minutes=model),
            commit=digest(day),
            measurements=measurements_of(lineup, times, timed=True),
            origin=digest(model, day),
            outline=outline,
        )


def score(db):
    events = [event for event in read_history(db).events if event.of_model]
    found = {(event.workload, (event.time - FIRST_NIGHT).days) for event in events}
    nights = [
        (n, day) for n in range(MODELS) for day in (*range(30, NIGHTS, 30), night_of_slowdown(n))
    ]
    made = {(f"model-{n}", day) for n, day in nights}
    right, others = len(found & made), len(events) - len(found & made)
    print(f"\n{right} of {len(made)} events were found on their nights, and {others} others.")


def add(db, first, last):
    """Each night is a write of its own, as it would be."""
    with open_database(db, create=True) as database:
        for day in range(first, last):
            store.add(database, night(day))


def main(scratch):
    repository, kept = scratch / "history.git", scratch / "cache"
    os.environ["XDG_CACHE_HOME"] = str(kept)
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
        shutil.rmtree(kept, ignore_errors=True)
        return run_once([*command])

    titles("Store", "Size", "`git clone` alone", "Adding a night", "`changes`")
    for name, db in stores.items():
        clone = "git", "clone", "--bare", "--depth=1", repository.as_uri(), kept
        row(
            name,
            f"{sizes[name] / 1e6:.0f} MB",
            cold(*clone) if name == "git" else "",
            cold(sys.executable, __file__, db, str(NIGHTS), str(NIGHTS + 1)),
            cold(TENSPEED, "history", "changes", "--db", db),
        )
    score(stores["SQLite"])


if __name__ == "__main__":
    if sys.argv[1:]:  # a process of its own, so that its time and memory can be measured
        add(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    else:
        with TemporaryDirectory() as folder:
            main(Path(folder))
