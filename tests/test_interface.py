"""No public name, flag or JSON field goes away. Each is a line of interface.txt, as `kind: name`.

One test holds each kind. To cover more, run the command here, and add the lines that it asks for.
"""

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
import yaml

import made
import tenspeed
from conftest import ROOT, commands
from made_plan import MadePlan
from made_sites import CodedPlan
from tenspeed import compat
from tenspeed.compat import perf_report
from tenspeed.pytest_plugin import DevicePerf
from tenspeed.tune.trials import Gain, TunedCall

PROMISED = [line.split(": ", 1) for line in (ROOT / "tests/interface.txt").read_text().splitlines()]
STORED = ROOT / "tests/stored"
# Their keys are the user's data.
OPEN = {"attributes", "columns", "config", "counters", "figures", "processors_ns", "versions"}
OPEN |= {"omitted"}  # and its keys are the names of other fields


def promised(kind):
    return {name for its_kind, name in PROMISED if its_kind == kind}


def hold(kind, names):
    """All that is promised under `kind` is there, and all that is there is promised somewhere."""
    gone = sorted(promised(kind) - {*names})
    new = sorted({*names} - {name for _, name in PROMISED})
    assert not gone, "A release promised these."
    assert not new, "Add to tests/interface.txt:\n" + "\n".join(f"{kind}: {name}" for name in new)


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


def test_flags_of_pytest(pytestconfig):
    hold(
        "pytest", ["--" + n.replace("_", "-") for n in vars(pytestconfig.option) if "tenspeed" in n]
    )


def test_the_github_action():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    hold("action", [f"{side}.{name}" for side in ("inputs", "outputs") for name in action[side]])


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


def hold_attributes(kind, *results):
    """Only the listed attributes are public, so a result may have others."""
    by_class = {type(one).__name__: one for one in results}
    assert {name.partition(".")[0] for name in promised(kind)} == {*by_class}
    for first, *names in (name.split(".") for name in promised(kind)):
        thing = by_class[first]
        for name in names:
            thing = getattr(thing, name)
            thing = thing[0] if type(thing) in (list, tuple) and thing else thing


def test_python_results(examples):
    slow, quick = tenspeed.load("a.csv"), tenspeed.load("b.csv")
    report, baseline = tenspeed.report(slow), tenspeed.baseline(quick)
    check, diff = tenspeed.check(slow, baseline.targets), tenspeed.diff(slow, quick)
    results = slow, report, report.findings[0], tenspeed.layers(slow), baseline, check, diff
    hold_attributes("result", *results)


@pytest.fixture
def two_plans(cli):
    """a.jsonl and b.jsonl, whose matmuls differ in fidelity."""
    for name, fidelity in (("a", "HiFi2"), ("b", "LoFi")):
        plan = MadePlan()
        plan.matmul(plan.write(32, 64), plan.write(64, 64), fidelity=fidelity)
        plan.save(Path(f"{name}.jsonl"))


def test_python_results_of_plans(two_plans):
    before, after = tenspeed.load("a.jsonl"), tenspeed.load("b.jsonl")
    check = tenspeed.check(after, tenspeed.baseline(before).targets)
    hold_attributes("plan result", check, tenspeed.diff(before, after))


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
    hold("planned", json_of("report p.jsonl") + json_of("op p.jsonl 2"))


def test_json_of_an_edit_and_of_twins(json_of):
    plan = CodedPlan()
    for dtype in ("BFLOAT16", "BFLOAT8_B"):
        x, weight = plan.write(1024, 1024), plan.write(1024, 1024, dtype=dtype)
        y = plan.run("ttnn.matmul({a}, {b})", "Matmul", x, weight, cores=2)
        plan.read(plan.run("ttnn.relu({a})", "Unary", y))
    plan.save(Path("p.jsonl"))
    hold("edits", json_of("report p.jsonl") + json_of("op p.jsonl 2"))
    hold_attributes("edit result", tenspeed.report(tenspeed.load("p.jsonl")).findings[0])


def test_json_of_a_trace_with_source_lines(json_of):
    shutil.copytree(STORED / "lines-1", ".", dirs_exist_ok=True)
    shutil.copy(STORED / "plan-1/plan.jsonl", ".")
    lines = json_of("report run.csv --plan plan.jsonl") + json_of("op run.csv 2 --plan plan.jsonl")
    hold("matched", lines + json_of("diff run.csv run.csv --group-by name --fail-slower 50"))


def test_brief_json(two_plans, json_of):
    hold("brief", json_of("report a.jsonl --brief") + json_of("diff a.jsonl b.jsonl --brief"))


def test_json_of_comparing_plans(two_plans, json_of):
    lines = json_of("diff a.jsonl b.jsonl --group-by name") + json_of("baseline a.jsonl -o t.json")
    hold("plan gate", lines + json_of("check b.jsonl --targets t.json", 1))


def test_json_of_checking_a_benchmark_record(json_of):
    start, end = "2026-03-02T03:00:00Z", "2026-03-02T03:01:00Z"
    rate = {"step_name": "inference_decode", "name": "tokens/s/user", "value": 10}
    rate |= {"step_start_ts": start, "step_end_ts": end, "iteration": 0}
    record = {"run_start_ts": start, "run_end_ts": end, "ml_model_name": "toy", "run_type": "demo"}
    Path("complete_run_1.json").write_text(json.dumps(record | {"measurements": [rate]}))
    skus = "{wh_n150: {entries: [{perf: {decode_t/s/u: 20}}]}}"
    Path("t.yaml").write_text(f"targets: {{toy: {{skus: {skus}}}}}")
    hold("records", json_of("check complete_run_1.json --targets t.yaml --sku wh_n150", 1))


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


def test_json_of_a_models_history(json_of):
    with closing(sqlite3.connect("tenspeed.db")) as connection:
        connection.executescript((STORED / "models-2/dump.sql").read_text())
    lines = "changes", "show c8e61a8b", "show Matmul", "compare 44444444 55555555"
    hold("models", [field for line in lines for field in json_of(f"history {line}")])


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


def test_json_of_tuning(rig, json_of, monkeypatch):
    # Timing takes many launches, so the first candidate is declared the winner.
    winner = property(lambda call: Gain(call.candidates[0], 9000, 5000, 100), lambda *_: None)
    monkeypatch.setattr(TunedCall, "best", winner)
    shutil.copy(STORED / "plan-1/plan.jsonl", ".")
    hold("tuning", json_of("tune plan.jsonl 2 --no-card"))
