"""The manual's commands and examples are run, in a folder that has made-up files of their names.

Each `sh` and `python` block is run, and each `text` block must be in what the page's commands
printed. A `console` block is output that cannot be repeated here, and is not checked.
"""

import glob
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

import made
from conftest import ROOT, commands
from tenspeed.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = "speed-up", "pull-request", "nightly", "on-duty"
FIRST_PAGES = [ROOT / "README.md", *(ROOT / f"docs/guides/{name}.md" for name in GUIDES)]
NEEDS_A_CARD = "# needs a card"
DASHBOARD = "git@github.com:OWNER/dashboard.git"
TRACES = {"trace.csv": [], "before.csv": [], "new.csv": [], "after.csv": ["--seed=1", "--tuned"]}
TRACES |= {f"run{n}.csv": [f"--seed={n}"] for n in (1, 2, 3)}
WORKLOADS = "test_model.py", "test_eltwise_operations.py", "tests/ops/test_ops.py"
WORKLOAD = """
    def test_decode_b32():
        run(1000)

    if __name__ == "__main__":
        run(1000)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(*languages):
    pages = [page for page in PAGES if page not in FIRST_PAGES]
    pages = [page for page in pages if any(blocks(page, language) for language in languages)]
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
    shutil.copytree(top / "made_up_nights", folder / "ttnn-performance-dashboard/data")
    (folder / "results").mkdir()
    shutil.copy(max((top / "made_up_nights").rglob("*.json")), folder / "results")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("test_*"))
    job = made.job("resnet", "true", model="resnet50")
    (folder / "perf.yaml").write_text(yaml.safe_dump([job]))
    (folder / ".github").mkdir()
    (folder / ".github/sku_config.yaml").write_text("skus: {wh_n150: {runs_on: [n150]}}")
    made.git("init", "--bare", folder / "dashboard.git")
    return folder


@pytest.fixture
def follow(template, cli, server, request):
    """Does what a line of the manual says, and returns what tenspeed printed."""
    shutil.copytree(template, ".", dirs_exist_ok=True)
    cli("history", "import", "ttnn-performance-dashboard/data")

    def run(line, needs_a_card=False):
        words = shlex.split(line.replace(DASHBOARD, "dashboard.git"), comments=True)
        words = [found for word in words for found in glob.glob(word) or [word]]  # noqa: PTH207
        program, *rest = words or ["#"]
        if program != "#":
            assert program == "tenspeed"
            if needs_a_card:  # other tests come as close to one as they can
                parse(rest)
                return ""
            if rest[0] in ("profile", "sweep", "doctor", "plan"):
                Path("tests/ops").mkdir(parents=True, exist_ok=True)
                for name in WORKLOADS:
                    request.getfixturevalue("rig")(name, WORKLOAD)
            shown = cli(*rest, code=int("exits 1" in line or rest == ["doctor"]))
            return shown.out + shown.err
        return ""

    return run


def parse(words):
    command = main
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("tenspeed", words)


@pages_with("sh", "python", "text")
def test_the_page_can_be_followed(page, follow):
    for code in blocks(page, "python"):
        if "def test_" in code:  # these need the profiler, and test_profile.py has their like
            compile(code, page.name, "exec")
        elif "ttnn_visualizer" not in code:  # and test_peers.py this
            subprocess.run([sys.executable, "-c", code], check=True)
    printed = "".join(
        follow(line, block.startswith(NEEDS_A_CARD))
        for block in blocks(page, "sh")
        for line in block.splitlines()
    )
    assert_shows(page, printed)


def test_the_readme_and_the_guides_work_in_one_shell_with_only_what_they_install():
    python = made.python("3.12")
    for name in ("src", "examples"):
        shutil.copytree(ROOT / name, name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    script = f"""
        python3.12() {{ {python} "$@" --without-pip; }}
        pip() {{ {sys.executable} -m uv -q pip "$@" --python "$VIRTUAL_ENV"; }}  # quicker
        make() {{ command make --dry-run --directory {ROOT} "$@"; }}
        export GIT_{{AUTHOR,COMMITTER}}_{{NAME=Made-up,EMAIL=made-up@example.com}}
    """
    for block in (block for page in FIRST_PAGES for block in blocks(page, "sh")):
        if block.startswith(NEEDS_A_CARD):
            for line in block.splitlines()[1:]:
                parse(shlex.split(line)[1:])
        else:
            script += block.replace("# exits 1", "&& exit 9 || [ $? = 1 ]")
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["bash", "-ec", script], text=True, **both)
    shutil.rmtree(".venv-plan")
    assert done.returncode == 0, done.stdout
    for page in FIRST_PAGES:
        assert_shows(page, done.stdout)


def assert_shows(page, printed):
    for block in blocks(page, "text"):
        for excerpt in block.split("...\n"):
            assert undated(excerpt.rstrip()) in undated(printed), f"{excerpt}\nis not in\n{printed}"


def undated(text):
    """The made-up nights end today."""
    return re.sub(r"\d{4}-\d\d-\d\d", "DATE", text)


def test_the_settings_are_valid(follow):
    for settings in (block for page in PAGES for block in blocks(page, "toml")):
        Path("tenspeed.toml").write_text(settings)
        follow("tenspeed report trace.csv")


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


def test_every_page_is_listed_and_every_mention_of_one_holds():
    listed = re.findall(r"\((docs/[\w/-]+\.md)", PAGES[0].read_text())
    assert {ROOT / name for name in listed} == {*PAGES[1:]}
    for folder in ("src", "benchmarks", "examples"):
        for path in (p for p in (ROOT / folder).rglob("*") if p.suffix in (".py", ".yml")):
            assert {*re.findall(r"docs/[\w/-]+\.md", path.read_text())} <= {*listed}, path


def test_help_groups_every_command_by_task(cli):
    tasks = cli("--help").out.split("\n\n")[-len(main.tasks) :]
    named = [name for task in tasks for name in re.findall(r"^  (\w+)  ", task, re.MULTILINE)]
    assert sorted(named) == sorted(main.commands)
    assert tasks[0].startswith("Speed up a model:\n  plan ")


@pytest.mark.parametrize("command", commands().values(), ids=commands().keys())
def test_help_has_an_example_and_explains_each_flag(command):
    examples = re.findall(r"^ *tenspeed (.+)", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        parse(shlex.split(example))
    assert all(p.help or p.hidden for p in command.params if isinstance(p, click.Option))
