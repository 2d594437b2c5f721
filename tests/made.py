"""Made-up traces in the profiler's layout, on a 64-core Wormhole at 1 GHz."""

import csv
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import yaml

import tenspeed

KERNEL = "DEVICE KERNEL DURATION [ns]"
GAP = "OP TO OP LATENCY [ns]"
START, END = "DEVICE FW START CYCLE", "DEVICE FW END CYCLE"
SKEW = "DEVICE KERNEL FIRST TO LAST START [ns]"
REPLAY = "METAL TRACE REPLAY SESSION ID"
DRAM, L1 = "DRAM_INTERLEAVED", "L1_INTERLEAVED"
COLUMNS = [
    *("OP CODE", "OP TYPE", "GLOBAL CALL COUNT", "DEVICE ID", "DEVICE ARCH", "ATTRIBUTES"),
    *("MATH FIDELITY", "CORE COUNT", "AVAILABLE WORKER CORE COUNT", "HOST START TS"),
    *("HOST DURATION [ns]", START, END, GAP, "DEVICE FW DURATION [ns]", KERNEL),
]


def tensor(*shape, dtype="BFLOAT16", memory=DRAM):
    w, z, y, x = (1, 1, 1, *shape)[-4:]
    sizes = [f"{w}[{w}]", f"{z}[{z}]", *(f"{-(-n // 32) * 32}[{n}]" for n in (y, x))]
    titles = [*(f"{axis}_PAD[LOGICAL]" for axis in "WZYX"), "LAYOUT", "DATATYPE", "MEMORY"]
    return dict(zip(titles, [*sizes, "TILE", dtype, f"DEV_0_{memory}"], strict=True))


def op(name, ns=10_000, *, gap=1000, inputs=None, outputs=None, attributes=None, **cells):
    """`ns` is a time, or {chip: time}. `cells` are further columns, with _ for a space."""
    pairs = "; ".join(f"'{key}': '{value}'" for key, value in (attributes or {}).items())
    row = {"OP CODE": name, "OP TYPE": "tt_dnn_device", "ATTRIBUTES": f"{{{pairs}}}"}
    row |= {"DEVICE ARCH": "wormhole_b0", "MATH FIDELITY": "HiFi2", "CORE COUNT": 64}
    row |= {"AVAILABLE WORKER CORE COUNT": 64, "HOST DURATION [ns]": 3000}
    for side, tensors in (("INPUT", inputs), ("OUTPUT", outputs)):
        for n, one in enumerate([tensor(32, 1024)] if tensors is None else tensors):
            row |= {f"{side}_{n}_{title}": cell for title, cell in one.items()}
    row |= {title.replace("_", " "): cell for title, cell in cells.items()}
    return row | {"times": ns if isinstance(ns, dict) else {0: ns}, "wait": gap}


def matmul(m, k, n, ns, *, weights="BFLOAT16", memory=DRAM, **more):
    inputs = [tensor(m, k, memory=memory), tensor(k, n, dtype=weights, memory=memory)]
    outputs = [tensor(m, n, memory=memory)]
    return op("MatmulDeviceOperation", ns, inputs=inputs, outputs=outputs, **more)


def signpost(title):
    return {"OP CODE": title, "OP TYPE": "signpost"}


def host(name, ns):
    return {"OP CODE": name, "OP TYPE": "python_fallback", "HOST DURATION [ns]": ns}


class Run:
    """Lays ops out in time. All chips start an op together, `gap` after the slowest ended."""

    def __init__(self):
        self.rows, self.calls, self.now, self.ends = [], 0, 10**9, {}
        self.replays = defaultdict(int)

    def eager(self, *ops):
        for one in ops:
            self.rows += self._execute(self._dispatch(one))
        return self

    def capture(self, *ops):
        captured = [self._dispatch(one) for one in ops]
        unknown = ("DEVICE ARCH", "CORE COUNT", "AVAILABLE WORKER CORE COUNT")
        self.rows += [without(row, *unknown) for rows in captured for row in rows]
        return captured

    def replay(self, captured, trace=0):
        self.replays[trace] += 1
        ids = {"METAL TRACE ID": trace, REPLAY: self.replays[trace]}
        rows = [row | ids for rows in captured for row in self._execute(rows)]
        self.rows += sorted(rows, key=lambda row: row["DEVICE ID"])
        return self

    def _dispatch(self, one):
        self.calls += 1
        one = one | {"HOST START TS": 10_000 * self.calls}
        if "times" not in one:
            return [one]
        return [
            one | {"DEVICE ID": chip, "GLOBAL CALL COUNT": 1024 * self.calls + chip}
            for chip in one["times"]
        ]

    def _execute(self, rows):
        if "times" not in rows[0]:
            self.now += rows[0].get("HOST DURATION [ns]", 0)
            return rows
        start, timed = self.now + rows[0]["wait"], []
        for row in rows:
            chip = row["DEVICE ID"]
            ns, origin = row["times"][chip], chip * 10**9
            figures = {START: origin + start, END: origin + start + ns, KERNEL: ns}
            figures |= {GAP: start - self.ends.get(chip, start), "DEVICE FW DURATION [ns]": ns}
            self.ends[chip] = start + ns
            timed.append(row | figures)
        self.now = max(self.ends.values())
        return timed


def eager(*ops):
    return Run().eager(*ops).rows


def spell(text, ns=10_000, **times):
    """An op for each letter, each of its own shape; a capital has the small letter's name."""
    return [
        op(c.lower(), times.get(c, ns), inputs=[tensor(32, ord(c))]) for c in text.replace(" ", "")
    ]


def script(text):
    """A letter is an op, [title] a signpost, and | a pause before the next op."""
    steps = []
    for word in text.split():
        if word.startswith("["):
            steps.append(signpost(word[1:-1]))
        else:
            steps += [
                op(c, gap=10**6 if word[n - 1] == "|" else 900)
                for n, c in enumerate(word)
                if c != "|"
            ]
    return steps


def noisy(ops, rng, spread=0.005):
    return [
        one | {"times": {c: round(ns * rng.gauss(1, spread)) for c, ns in one["times"].items()}}
        for one in ops
    ]


def replayed(ops, warm_up=None, replays=1):
    """Eager, captured and replayed, as tt-metal's demos run."""
    run = Run().eager(*(warm_up or ops))
    captured = run.capture(*ops)
    for _ in range(replays):
        run.replay(captured)
    return run.rows


def load(rows):
    return tenspeed.load(io.StringIO(text(rows)))


def without(row, *titles):
    return {title: cell for title, cell in row.items() if title not in titles}


def text(rows, drop=(), **dialect):
    titles = dict.fromkeys([*COLUMNS, *(title for row in rows for title in row)])
    kept = [title for title in titles if title not in ("times", "wait", *drop)]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, kept, extrasaction="ignore", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def analyse(rows, **scope):
    return tenspeed.report(load(rows), **scope)


def write(path, rows, **options):
    Path(path).write_bytes(text(rows, **options).encode())
    return Path(path)


def read(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def night(runs, failed=(), **metadata):
    """A result as the nightly script writes it. `runs` is {test name: samples}."""
    results = [
        {"test_name": name, "operation_name": name[5:], "runs": ns, "successful_runs": len(ns)}
        | {"average_duration_ns": sum(ns) / len(ns), "std_deviation_ns": 0}
        | {"min_duration_ns": min(ns), "max_duration_ns": max(ns)}
        | {"timestamp": f"2026-01-01T00:{n + 1:02}:00.000000"}
        for n, (name, ns) in enumerate(runs.items())
    ]
    about = {"measurement_date": "2026-01-01T00:00:00.000000", "git_commit_id": "a" * 40}
    about |= {"total_tests": len(runs) + len(failed), "successful_tests": len(runs)}
    about |= {"failed_tests": len(failed), "failed_test_names": [*failed], "rerun_mode": False}
    return {"metadata": about | metadata, "results": results}


def job(name, cmd, *, sku="wh_n150", timeout=1, **more):
    return {"name": name, "cmd": cmd, "skus": {sku: {"timeout": timeout}}, **more}


def registry(*jobs):
    Path("suite.yaml").write_text(yaml.safe_dump([*jobs]))
    return "suite.yaml"


NEW_YEAR = datetime(2026, 1, 1, tzinfo=timezone.utc)


def commit(day):
    return hashlib.sha1(str(day).encode()).hexdigest()


def nights(folder, levels, days, *, first=0, noise=0.003, start=NEW_YEAR, **metadata):
    """A result for each day. `levels(day)` is {test: ns}, where None fails; or None for no run."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for day in range(first, days):
        rng, time = random.Random(day), start + timedelta(day)
        if (times := levels(day)) is not None:
            runs = {
                t: [round(ns * rng.gauss(1, noise)) for _ in "abc"] for t, ns in times.items() if ns
            }
            about = {"measurement_date": time.isoformat(), "git_commit_id": commit(day)} | metadata
            result = night(runs, [test for test in times if test not in runs], **about)
            for one in result["results"]:
                one["timestamp"] = time.isoformat()
            Path(folder, f"{day}.json").write_text(json.dumps(result))
    return folder


def lacks(why):
    (pytest.fail if os.environ.get("TENSPEED_NO_SKIPS") else pytest.skip)(why)


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    found = next(pyenv.glob(f"{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    return found or lacks(f"no Python {version}")


def git(*words, cwd="."):
    if not shutil.which("git"):
        lacks("no git on PATH")
    who = "-c", "user.name=Made Up", "-c", "user.email=made-up@example.com"
    command = ["git", *who, "-c", "protocol.file.allow=always", *map(str, words)]
    return subprocess.check_output(command, cwd=cwd, text=True, stderr=subprocess.PIPE).strip()
