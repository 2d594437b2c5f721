"""The action and the example workflows, run by runner.py on made-up repositories."""

import base64
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import yaml

import made
from conftest import PRELUDE, ROOT, need, stand_in
from made import git, job
from runner import BUILD_OUTPUTS, Runner, pairs
from servers import JOB_TOKEN
from tenspeed.cli import main

WORKFLOWS = {path.stem: path.read_text() for path in sorted(ROOT.glob("examples/workflows/*"))}
each_workflow = pytest.mark.parametrize("text", WORKFLOWS.values(), ids=WORKFLOWS)
REGISTRY = "tests/pipeline_reorg/models_device_perf_tests.yaml"
OURS = {"pull_request": {"head": {"repo": {"full_name": "made/up"}}}}
GITHUB = {"ref": "refs/heads/main", "repository": "made/up", "event": OURS, "token": JOB_TOKEN}


def commit(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    git("add", ".", cwd=folder)
    git("commit", "--allow-empty", "-m", "Made up", cwd=folder)
    return git("rev-parse", "HEAD", cwd=folder)


def edited(name, **replacements):
    """A workflow with less to do, or without what needs a real machine."""
    text = WORKFLOWS[name]
    for old, new in replacements.values():
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="session")
def action(tmp_path_factory):
    """The working tree as a repository."""
    folder = tmp_path_factory.mktemp("tenspeed")
    for name in ("src", "action"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "pyproject.toml", "requirements.txt", "README.md"):
        shutil.copy(ROOT / name, folder)
    git("init", folder)
    commit(folder, {})
    return folder


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    return tmp_path_factory.mktemp("tools")


@pytest.fixture
def runner(cli, action, tools, server, monkeypatch):
    """Call it with the files of a repository that has the action as a submodule."""
    stand_in(monkeypatch, "python3", f'exec {shlex.quote(sys.executable)} "$@"')
    monkeypatch.delenv("PYTHONPATH", raising=False)
    origin, secrets = Path("origin").absolute(), {"SLACK_WEBHOOK_URL": server.url}
    monkeypatch.delenv("SLACK_WEBHOOK_URL")
    git("init", "-b", "main", origin)
    git("submodule", "add", action, "tenspeed", cwd=origin)
    places = {"TENSPEED_DB": "store.git", "DASHBOARD_REPOSITORY": "dashboard.git"}
    for name, place in places.items():
        git("init", "--bare", "-b", "main", place)
        places[name] = Path(place).absolute().as_uri()
    places["TENSPEED_DB"] = f"git+{places['TENSPEED_DB']}"

    def make(files):
        commit(origin, files)
        return Runner(origin, tools=tools, github=GITHUB, secrets=secrets, vars=places)

    return make


def pull_request(runner, hub, files):
    base = git("rev-parse", "main", cwd=runner.origin)
    git("checkout", "-B", "topic", cwd=runner.origin)
    pull = {"number": 7, "head": {"sha": commit(runner.origin, files)}, "base": {"sha": base}}
    hub.event.write_text(json.dumps({"pull_request": pull}))
    runner.ref, runner.artifacts = "topic", {}


def test_the_workflows_pass_actionlint(tmp_path):
    programs = need(ROOT / ".venv-actionlint/bin", "no actionlint: run `make actionlint`")
    folder = tmp_path / ".github/workflows"
    shutil.copytree(ROOT / "examples/workflows", folder)
    called = {
        "inputs": {name: {"type": "boolean"} for name in ("tracy", "build-inplace-wheel")},
        "outputs": {name: {"value": value} for name, value in BUILD_OUTPUTS.items()},
    }
    jobs = {"build": {"runs-on": "ubuntu-latest", "steps": [{"run": "true"}]}}
    build = {"on": {"workflow_call": called}, "jobs": jobs}
    (folder / "build-artifact.yaml").write_text(json.dumps(build))  # stands in for tt-metal's
    labels = "[N150, N300, P100, P150, in-service, bare-metal, cloud-*, pipeline-*, arch-*]"
    (folder.parent / "actionlint.yaml").write_text(f"self-hosted-runner: {{labels: {labels}}}")
    (tmp_path / "tenspeed").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path / "tenspeed")
    git("init", tmp_path)
    lint = [programs / "actionlint", "-shellcheck", programs / "shellcheck"]
    assert subprocess.run(lint, cwd=tmp_path).returncode == 0


@each_workflow
def test_the_workflows_commands_parse(text):
    steps = [step for one in yaml.safe_load(text)["jobs"].values() for step in one.get("steps", [])]
    lines = [step["with"]["run"] for step in steps if step.get("uses") == "./tenspeed"]
    assert lines
    for line in lines:
        command, words = main, shlex.split(re.sub(r"\$\{\{.*?}}", "1", line))
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("tenspeed", words)


@each_workflow
def test_each_workflow_is_bounded(text):
    workflow = yaml.safe_load(text)
    assert workflow["permissions"]["contents"] == "read"
    assert "github.workflow" not in str(workflow["concurrency"])  # a caller's would deadlock
    assert all("timeout-minutes" in one for one in workflow["jobs"].values() if "steps" in one)


@each_workflow
def test_on_every_trigger_what_is_downloaded_was_uploaded_once(cli, text):
    triggers = yaml.safe_load(text)[True]  # YAML reads `on` as that
    for trigger in [triggers] if isinstance(triggers, str) else triggers:
        assert all(Runner(github=GITHUB | {"event_name": trigger}).run(text).values())


def test_the_action_installs_once_and_runs_a_command(runner, tools):
    workflow = """
    jobs:
      one:
        runs-on: any
        env: {JOB: "it's; a"}
        steps:
          - {uses: actions/checkout@v6, with: {submodules: true}}
          - {id: it, uses: ./tenspeed, with: {run: 'suite run s.yaml --sku wh_n150 --name "$JOB"'}}
          - run: test ${{ steps.it.outputs.passed }} = true && tenspeed --version
          - run: test "$(ls "$(dirname "$(command -v tenspeed)")")" = tenspeed
    """
    command = 'tenspeed --version; test -z "$TENSPEED_GITHUB_TOKEN"'
    jobs = [job("it's; a", command), job("b", "false")]
    hosted = runner({"s.yaml": yaml.safe_dump(jobs)})
    assert hosted.run(workflow) == {"one": True}
    [home] = tools.iterdir()
    if not hosted.caches:  # an earlier test installed it
        hosted.save({"key": home.name, "path": home})
    offline = workflow.replace("env: {", "env: {PIP_NO_INDEX: 1, PIP_FIND_LINKS: '', ")
    assert hosted.run(offline) == {"one": True}  # as a self-hosted runner, which still has it
    shutil.rmtree(home)
    assert hosted.run(offline) == {"one": True}  # as a new machine, which has only the cache

    module = next(home.glob("lib/*/site-packages/click/core.py"))
    module.rename("kept")
    assert locate(hosted.workspace / "tenspeed", tools) == (home.name, "false")
    Path("kept").rename(module)
    assert locate(hosted.workspace / "tenspeed", tools) == (home.name, "true")


def locate(action, tools):
    output = Path("located").absolute()
    env = os.environ | {"RUNNER_TOOL_CACHE": str(tools), "GITHUB_OUTPUT": str(output)}
    subprocess.run([sys.executable, action / "action/install.py", "locate"], env=env, check=True)
    return pairs(output)["key"], pairs(output)["ready"]


def test_the_cache_is_keyed_on_the_pins_and_the_source(cli, action):
    copy = Path(shutil.copytree(action, "copy"))
    keys = [locate(action, Path.cwd()), locate(copy, Path.cwd())]
    for name in ("README.md", "requirements.txt", "pyproject.toml", "src/tenspeed/output/page.css"):
        (copy / name).write_text((copy / name).read_text().swapcase())
        keys.append(locate(copy, Path.cwd()))
    assert (len({*keys[:3]}), len({*keys})) == (1, 4)


def test_the_plan_gate_keeps_a_comment_for_each_board(rig, runner, hub, monkeypatch):
    model = (
        "import ttnn\n"
        "def test_model():\n"
        "    card = ttnn.open_device(device_id=0)\n"
        "    x = ttnn.allocate_tensor_on_device([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, card)\n"
        "    x = ttnn.relu(x)\n"
    )
    monkeypatch.delenv("GITHUB_TOKEN")  # the action brings the job's
    stand_in(monkeypatch, "pip", "true")  # the rig has ttnn
    hosted = runner({"tests/test_model.py": model})
    pull_request(hosted, hub, {"tests/test_model.py": f"{model}    x = ttnn.add(x, x)\n"})
    assert hosted.run(WORKFLOWS["pull-request-plan"]) == {"gate": True}
    for board, comment in zip(("n150", "p150"), hub.comments, strict=True):
        assert "### Changed: 1 added" in comment["body"]
        assert "test_model.py:6" in comment["body"]
        assert f", {board}, at " in comment["body"]
    assert {*hosted.artifacts} == {"plans-n150", "plans-p150"}
    assert git("status", "--short", cwd=hosted.workspace) == "?? generated/"
    assert JOB_TOKEN not in hosted.log


def resnet(text, ns):
    test = f"{PRELUDE}def test_run_resnet50_inference(): run(40_000, {ns})"
    return dict.fromkeys(re.findall(r"(\S+\.py)::", text), test)


def test_the_card_gate_builds_both_sides_and_fails_a_slowdown(rig, runner, hub):
    text = edited(
        "pull-request-gate",
        repeat=("--repeat 3", "--repeat 1"),
        home=("TT_METAL_HOME: ${{ github.workspace }}", "IS_THE_RIGS: 1"),
    )
    files = {"build_metal.sh": "cp op.cpp built", "create_venv.sh": "mkdir python_env"}
    card = runner(files | {"op.cpp": "60000"} | resnet(text, "int(open('built').read())"))
    pull_request(card, hub, {"op.cpp": "90000"})
    assert card.run(text) == {"gate": False}
    assert "### Failed. Slower: +30.0%" in hub.comments[0]["body"]
    assert sum(name.endswith("build.log") for name in card.artifacts["perf-gate"]) == 2


@pytest.mark.parametrize("name", ["device-perf", "t3000-model-perf"])
def test_the_registrys_jobs_run_and_a_failure_is_told(runner, server, name):
    weights = "--require-mount /mnt/MLPerf/huggingface", "--require-mount tests"
    host = {"host": ("--require-hugepages 4 --governor", "")} if "t3000" in name else {}
    skus = re.findall(r"--sku (\w+)", WORKFLOWS[name])
    report = "from tenspeed import compat; compat.prep_perf_report('toy', 8, 9, 0.9, 15, 1, 'x')"
    report = f"PYTHONPATH={ROOT}/src {shlex.join([sys.executable, '-c', report])}"
    jobs = [job("it's $(fine)", report, sku=skus[0]), job("bad", "false", sku=skus[-1])]
    table = {"skus": {sku: {"runs_on": ["card"]} for sku in skus}}
    card = runner({REGISTRY: json.dumps(jobs), ".github/sku_config.yaml": json.dumps(table)})
    passed = card.run(edited(name, weights=weights, **host))
    assert passed == {"build": True, "plan": True, "measure": False}
    fine, bad = ([*files] for name, files in card.artifacts.items() if "report-csv" in name)
    assert [any(n.startswith("Models_Perf_") for n in one) for one in (fine, bad)] == [True, False]
    [text] = server.texts
    assert "bad: it exited with 1" in text


RIGS_HOME = '"TT_METAL_HOME=$PWD" ', ""


def test_the_nightly_sweep_records_and_publishes_marks(rig, runner, cli, as_json):
    text = edited(
        "nightly-sweep",
        home=RIGS_HOME,
        shapes=("[1x1x32x32, 1x1x1024x1024]", "[1x1x32x32]"),
        shards=("[1, 2, 3, 4, 5]", "[1]"),
        of=("}}/5", "}}/1"),
        tests=("--builtin", "test_ops.py --repeat 1"),
    )
    card = runner({"test_ops.py": f"{PRELUDE}def test_a(): run(700)"})
    db = "--db", card.context["vars"]["TENSPEED_DB"]
    subprocess.run([sys.executable, ROOT / "examples/nights.py", "."], check=True)
    cli("history", "import", "made_up_nights", *db)
    cli("history", "triage", "bfe62aa3", "expected", "--note", "Made-up note", *db)
    before = as_json("history", "import", "made_up_nights", *db)["runs"]
    assert all(card.run(text).values())
    assert as_json("history", "import", "made_up_nights", *db)["runs"] == before + 2
    git("clone", "dashboard.git")
    assert len([*Path("dashboard/data").rglob("*_final.json")]) == 2
    [packed] = re.findall(r"H4sI[\w+/=]+", Path("dashboard/tenspeed/index.html").read_text())
    assert b"Made-up note" in gzip.decompress(base64.b64decode(packed))


def test_the_nightly_models_tell_a_slowdown_on_its_third_night(rig, runner, server, cli):
    text = edited("nightly-models", home=RIGS_HOME, repeat=("--repeat 3", "--repeat 1"))
    card = runner(resnet(text, 90_000))
    store = "--db", card.context["vars"]["TENSPEED_DB"]
    for day, ns in enumerate([60_000] * 8 + [90_000] * 2):
        ops = (made.op("UnaryDeviceOperation", one + day % 3) for one in (40_000, ns))
        time = (datetime.now(timezone.utc) - timedelta(days=10 - day)).isoformat("T", "seconds")
        about = "--workload=resnet50", "--testbed=n150", f"--commit={made.commit(day)}"
        trace = made.write("night.csv", made.eager(*ops))
        cli("history", "import", trace, *about, "--time", time, *store)
    assert all(card.run(text).values())
    [told] = server.texts
    assert all(word in told for word in ("resnet50", "n150", "slower"))
    assert "p150" in cli("history", "show", "total", *store).out
