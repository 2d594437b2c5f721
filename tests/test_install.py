"""What users install works outside the checkout, in an environment that holds nothing else."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import made
from conftest import ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]
TOUR = """
    python -c 'import tenspeed.compat'
    python examples/decode.py before.csv
    python examples/decode.py after.csv --seed 1 --tuned
    tenspeed report before.csv --html page.html --perfetto t.pftrace --csv ops.csv
    tenspeed classic before.csv --csv classic.csv
    tenspeed diff before.csv after.csv
    tenspeed baseline after.csv -o targets.json
    tenspeed check before.csv --targets targets.json || echo "check exits $?"
    python examples/nights.py .
    tenspeed history import made_up_nights
    tenspeed history alert --dry-run
    tenspeed history site -o site
    tenspeed history changes --db "postgresql:///made_up?host=$PWD" || true
    _TENSPEED_COMPLETE=bash_complete COMP_WORDS='tenspeed history tr' COMP_CWORD=2 tenspeed
    tenspeed plan -o plans -- stored/model.py || { echo "plan exits $?"; cp -r stored/. plans; }
    tenspeed report plans/plan*.jsonl --ops
"""


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """The working tree as a git URL, and as a wheel."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        made.git("-C", folder, *words)
    subprocess.run([*UV, "build", "--wheel", folder], check=True)
    return {"git": f"git+{folder.as_uri()}", "wheel": next(folder.glob("dist/*.whl"))}


@pytest.mark.parametrize(
    ("version", "source", "more"),
    [
        ("3.10", "wheel", "--resolution=lowest-direct"),
        ("3.10", "git", "ttnn==0.81.1"),
        ("3.11", "git", ""),
        ("3.12", "wheel", "ttnn==0.81.1"),
        ("3.13", "wheel", ""),
    ],
)
def test_the_tour_runs_from_an_install(sources, cli, version, source, more):
    subprocess.run([*UV, "venv", "--python", made.python(version), "env"], check=True)
    # Naming the project's file makes its requirements direct, so that they can be the lowest.
    wanted = [sources[source], "--requirements", ROOT / "pyproject.toml", *more.split()]
    subprocess.run([*UV, "pip", "install", "--python", "env", *wanted], check=True)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(ROOT / "tests/stored/plan-1", "stored")
    done = subprocess.run(
        ["bash", "-ec", f"source env/bin/activate {TOUR}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for expected in ("Few cores", "check exits 1", "bfe62aa3", '".[postgres]"', "plain,triage"):
        assert expected in done.stdout
    # Without ttnn, `plan` says what to install, and a plan from another machine is still read.
    planned = ["Planned 4 ops"] if "ttnn" in more else ["pip install ttnn==0.81.1", "plan exits 2"]
    assert all(words in done.stdout for words in planned), done.stdout
    assert re.search(r"Matmul +64x128x256 .*model\.py:11\n", done.stdout), done.stdout
    assert not re.search(r"Traceback|\w+Warning", done.stdout), done.stdout

    [installed] = Path("env").glob("lib/*/site-packages/tenspeed")
    assert files(installed) == files(ROOT / "src/tenspeed")
    shutil.rmtree("env")


def files(folder):
    return {p.relative_to(folder) for p in folder.rglob("*.*") if "__pycache__" not in p.parts}
