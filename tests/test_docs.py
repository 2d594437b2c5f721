"""The manual's commands and examples are run, in a folder that has made-up files of their names."""

import glob
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import click
import pytest
import yaml

import made
from conftest import ROOT, commands
from tenspeed.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DASHBOARD = "git@github.com:OWNER/dashboard.git"
TRACES = {"trace.csv": [], "before.csv": [], "new.csv": [], "after.csv": ["--seed=1", "--tuned"]}
TRACES |= {f"run{n}.csv": [f"--seed={n}"] for n in (1, 2, 3)}
WORKLOADS = "test_model.py", "test_eltwise_operations.py", "tests/ops/test_ops.py", "demo.py"
WORKLOAD = """
    def test_decode_b32():
        run(1000)

    if __name__ == "__main__":
        run(1000)
"""


def blocks(page, language):
    found = re.findall(
        rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    return [*map(textwrap.dedent, found)]


def pages_with(*languages):
    pages = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """The example's repository, with everything else in it."""
    top = tmp_path_factory.mktemp("manual")
    subprocess.run([sys.executable, ROOT / "examples/nights.py", top], check=True)
    folder = top / "made_up_repo"
    for name, flags in TRACES.items():
        decode = sys.executable, ROOT / "examples/decode.py"
        subprocess.run([*decode, folder / name, *flags], check=True)
    for name in ("generated/profiler/reports", "runs/main", "runs/branch"):
        (folder / name).mkdir(parents=True)
        shutil.copy(folder / "trace.csv", folder / name / "ops_perf_results.csv")
    (folder / "build").mkdir()
    shutil.copy(folder / "trace.csv", folder / "build/made_up_decode.csv")
    shutil.copytree(top / "made_up_nights", folder / "ttnn-performance-dashboard/data")
    (folder / "results").mkdir()
    shutil.copy(max((top / "made_up_nights").rglob("*.json")), folder / "results")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("test_*"))
    job = made.job("resnet", "true", model="resnet50")
    for name in ("perf.yaml", "models_device_perf_tests.yaml"):
        (folder / name).write_text(yaml.safe_dump([job]))
    (folder / ".github").mkdir()
    (folder / ".github/sku_config.yaml").write_text("skus: {wh_n150: {runs_on: [n150]}}")
    made.git("init", "--bare", folder / "dashboard.git")
    return folder


@pytest.fixture
def follow(template, cli, server, request, monkeypatch):
    """Does what a line of the manual says."""
    shutil.copytree(template, ".", dirs_exist_ok=True)
    cli("history", "import", "ttnn-performance-dashboard/data")

    def run(line):
        words = shlex.split(line.replace(DASHBOARD, "dashboard.git"), comments=True)
        words = [found for word in words for found in glob.glob(word) or [word]]  # noqa: PTH207
        program, *rest = (word for word in words if not re.match(r"[A-Z_]+=", word))
        if program == "cd":
            monkeypatch.chdir(*rest)
        elif program == "python":
            subprocess.run([sys.executable, *rest], check=True)
        elif program == "make":
            subprocess.run(["make", "--dry-run", "--directory", ROOT, *rest], check=True)
        elif needs_a_machine(rest):
            parse(rest)
        else:
            assert program == "tenspeed"
            if rest[0] in ("profile", "sweep", "doctor", "plan"):
                Path("tests/ops").mkdir(parents=True, exist_ok=True)
                for name in WORKLOADS:
                    request.getfixturevalue("rig")(name, WORKLOAD)
            cli(*rest, code=int("exits 1" in line or rest == ["doctor"]))

    return run


def needs_a_machine(words):
    """A card, a cluster or a tt-metal build. Other tests come as close to those as they can."""
    return bool({"tune", "--builtin", "--slurm", "./build_metal.sh"} & {*words})


def parse(words):
    command = main
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("tenspeed", words)


@pages_with("sh", "python")
def test_the_page_can_be_followed(page, follow):
    for code in blocks(page, "python"):
        if "def test_" in code:  # these need the profiler, and test_profile.py has their like
            compile(code, page.name, "exec")
        elif "ttnn_visualizer" not in code:  # and test_peers.py this
            subprocess.run([sys.executable, "-c", code], check=True)
    for block in blocks(page, "sh"):
        for line in block.splitlines():
            if page.stem != "install":  # test_install.py does what it says
                follow(line)


@pages_with("toml")
def test_the_settings_are_valid(page, follow):
    for settings in blocks(page, "toml"):
        Path("tenspeed.toml").write_text(settings)
        follow("tenspeed report trace.csv")


@pages_with("text")
def test_the_output_is_the_examples(page, follow, cli):
    for name in ("before.csv", "build/made_up_decode.csv"):
        shown = cli("report", name)
        if all(block in shown.out + shown.err for block in blocks(page, "text")):
            return
    pytest.fail("Paste the output of `make example` again.")


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                anchors = {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}
                assert anchor in anchors, f"{page.name}: {target}"


@pytest.mark.parametrize("command", commands().values(), ids=commands().keys())
def test_help_has_an_example_and_explains_each_flag(command):
    examples = re.findall(r"^ *tenspeed (.+)", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        parse(shlex.split(example))
    assert all(p.help or p.hidden for p in command.params if isinstance(p, click.Option))
