"""The two promises: no name, flag or JSON field goes, and what was stored still opens."""

import inspect
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest

import made
import tenspeed
from conftest import ROOT, commands
from made_plan import MadePlan
from tenspeed import compat
from tenspeed.compat import perf_report
from tenspeed.pytest_plugin import DevicePerf

PROMISED = (ROOT / "tests/interface.txt").read_text().splitlines()
STORED = sorted((ROOT / "tests/stored").glob("*/history.sql"))
# Their keys are the user's data.
OPEN = {"attributes", "columns", "config", "counters", "figures", "processors_ns", "versions"}


def hold(kind, lines):
    promised = {line.removeprefix(f"{kind}: ") for line in PROMISED if line.startswith(f"{kind}: ")}
    gone, new = sorted(promised - {*lines}), sorted({*lines} - promised)
    assert not gone, "A release promised these."
    assert not new, "Add to tests/interface.txt:\n" + "\n".join(f"{kind}: {line}" for line in new)


def test_flags():
    lines = []
    for name, command in commands().items():
        lines.append(name)
        for param in command.params:
            flags = param.opts if isinstance(param, click.Option) else []
            choices = getattr(param.type, "choices", ())
            lines += (f"{name} {flag}" for flag in flags)
            lines += (" ".join([name, *flags[-1:], choice]) for choice in choices)
    hold("flag", lines)


def arguments(name, function):
    yield name
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        position = "" if one.kind == one.KEYWORD_ONLY else f"{place}: "
        yield f"{name}({position}{one.name}{'' if one.default is one.empty else '='})"


def test_python_names():
    lines = [*arguments("device_perf", DevicePerf.__call__)]
    homes = {tenspeed: tenspeed.__all__, compat: compat.__all__}
    homes[perf_report] = ["generate_perf_report", "HAS_MATPLOTLIB", "HOST_OP_MARKER"]
    for module, names in homes.items():
        for short in names:
            name, thing = f"{module.__name__}.{short}", getattr(module, short)
            lines += arguments(name, thing) if inspect.isfunction(thing) else [name]
            if module is compat and inspect.isclass(thing):
                for method, function in inspect.getmembers(thing, inspect.isfunction):
                    if not method.startswith("_"):
                        lines += arguments(f"{name}.{method}", function)
    hold("python", lines)


@pytest.fixture
def examples(cli):
    def run(name, *words):
        subprocess.run([sys.executable, ROOT / "examples" / name, *words], check=True)

    run("decode.py", "a.csv")
    run("decode.py", "b.csv", "--seed=1", "--tuned")
    run("nights.py", ".")


def test_python_results(examples):
    """Only these attributes are public."""
    slow, quick = tenspeed.load("a.csv"), tenspeed.load("b.csv")
    report, baseline = tenspeed.report(slow), tenspeed.baseline(quick)
    check, diff = tenspeed.check(slow, baseline.targets), tenspeed.diff(slow, quick)
    results = slow, report, report.findings[0], tenspeed.layers(slow), baseline, check, diff
    by_class = {type(one).__name__: one for one in results}
    promised = [line.split()[1] for line in PROMISED if line.startswith("result: ")]
    assert {name.partition(".")[0] for name in promised} == {*by_class}
    for first, *names in (name.split(".") for name in promised):
        thing = by_class[first]
        for name in names:
            thing = getattr(thing, name)
            thing = thing[0] if isinstance(thing, list) and thing else thing


def fields(name, value):
    if isinstance(value, list):
        for one in value:
            yield from fields(f"{name}[]", one)
    elif isinstance(value, dict) and name.rpartition(".")[2] not in OPEN:
        for key, one in value.items():
            inner = f"{name}.{key if re.fullmatch('[a-z]([a-z_-]|(?<=l)1)*', key) else '*'}"
            yield inner
            yield from fields(inner, one)


@pytest.fixture
def json_of(cli):
    def run(line, code=0):
        words = line.split()
        name = " ".join(words[: 1 + (words[0] in ("history", "suite"))])
        flag = [] if name == "suite matrix" else ["--json"]
        shown = cli(*name.split(), *flag, *words[len(name.split()) :], code=code)
        return [*fields(f"{name} ", json.loads(shown.out))]

    return run


def test_json_of_traces(examples, json_of):
    lines = json_of("report a.csv") + json_of("op a.csv 2988") + json_of("diff a.csv b.csv")
    lines += json_of("layers a.csv --model-layers 80") + json_of("baseline b.csv -o t.json")
    lines += json_of("check a.csv --targets t.json", 1)
    hold("traces", lines + json_of("baseline a.csv -o t.json --update"))


def test_json_of_a_plan(json_of):
    plan = MadePlan()
    x = plan.write(1024, 1024, memory="L1", at=[1, 2])
    plan.matmul(x, x, cores=2, at=[3, 4])
    plan.save(Path("p.jsonl"))
    of_traces = {line.removeprefix("traces: ") for line in PROMISED}
    hold("planned", {*json_of("report p.jsonl"), *json_of("op p.jsonl 2")} - of_traces)


def test_json_of_comparing_plans(json_of):
    for name, fidelity in (("a", "HiFi2"), ("b", "LoFi")):
        plan = MadePlan()
        plan.matmul(plan.write(32, 64), plan.write(64, 64), fidelity=fidelity)
        plan.save(Path(f"{name}.jsonl"))
    lines = json_of("diff a.jsonl b.jsonl") + json_of("baseline a.jsonl -o t.json")
    lines += json_of("check b.jsonl --targets t.json", 1)
    hold("plan gate", [line for line in lines if f"traces: {line}" not in PROMISED])


def test_json_of_the_history(examples, json_of, monkeypatch):
    monkeypatch.chdir("made_up_repo")
    made.git("init", "--bare", "../dashboard")
    lines = [
        "history import ../made_up_nights",
        "history alert --dry-run",
        "history triage bfe62aa3 acknowledged",
        "history changes",
        "history show exp",
        "history show bfe62aa3",
        "history compare 7fbbc4cd f4987b63",
        "history site -o site",
        "history export -o all.csv",
        f"history publish {max(Path('../made_up_nights').rglob('*.json'))} --repo ../dashboard",
        "bisect --event bfe62aa3 --measure ./bench.sh${IFS}exp",
    ]
    hold("history", [field for line in lines for field in json_of(line)])


def test_json_of_suites(json_of):
    made.registry(made.job("a", "true"))
    compat.prep_perf_report("toy", 8, 12.5, 0.0213, 15, 0.022, "bf16")
    lines = "merge .", "suite run suite.yaml --sku wh_n150", "suite matrix suite.yaml"
    hold("suites", [field for line in lines for field in json_of(line)])


def test_json_of_measuring(rig, json_of):
    rig("test_a.py", "def test_a(): run(700)")
    lines = json_of("profile pytest test_a.py") + json_of("sweep test_a.py --repeat 1")
    hold("measuring", lines + json_of("sweep test_a.py --list") + json_of("doctor", 1))


def test_json_of_planning(rig, json_of):
    Path("a.py").write_text("import ttnn; ttnn.relu(None)")
    hold("planning", json_of("plan a.py", 1))


@pytest.mark.parametrize("folder", [path.parent for path in STORED], ids=lambda path: path.name)
def test_what_a_release_stored_opens_whole(folder, examples, cli, as_json, server):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    with closing(sqlite3.connect("tenspeed.db")) as connection:
        connection.executescript(Path("history.sql").read_text())
    cli("history", "export", "-o", "now.csv")
    assert made.read("now.csv") == made.read("history.csv")
    cli("history", "export", "-o", "files")
    sweep = Path("sweep.json").read_bytes()
    assert sweep in [path.read_bytes() for path in Path("files").rglob("*.json")]
    [step] = (one for one in as_json("history", "changes")["events"] if one["kind"] == "step")
    assert (step["id"], step["mark"]["note"]) == (Path("event.txt").read_text(), "Made up")
    assert as_json("history", "import", "sweep.json", "history.csv")["added"] == 0

    assert as_json("merge", "sweep.json")["results"] == json.loads(sweep)["results"]
    assert as_json("check", "b.csv", "--targets", "targets.json")["passed"]
    assert as_json("check", "a.csv", "--targets", "targets.json", code=1)["failures"]
