"""A checkout that another user owns, as in a container."""

from pathlib import Path

import pytest

from made import git, job, registry
from tenspeed.measure.git import current_branch, head_commit
from tenspeed.model_reports.benchmark_records import head_branch


@pytest.fixture
def fix(cli, monkeypatch):
    """The command that would mend it."""
    git("init", "-b", "work", "my checkout")
    monkeypatch.chdir("my checkout")
    git("commit", "--allow-empty", "-m", "A change")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")  # git's own switch; no root needed
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("../gitconfig").resolve()))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return f"git config --global --add safe.directory '{Path.cwd()}'"


def has(text, said):
    return "".join(text.split()) in "".join(said.split())  # a long path is wrapped


@pytest.mark.parametrize("question", [head_commit, current_branch, head_branch])
def test_it_is_said_once_with_the_fix(fix, capsys, question):
    assert (question(), question()) == (None, None)
    said = capsys.readouterr().err
    assert (has(fix, said), said.count("Warning")) == (True, 1)


def test_a_run_goes_on_but_a_rerun_and_a_bisect_do_not(fix, cli):
    suite = "suite", "run", registry(job("a", "echo >> ran")), "--sku", "wh_n150"
    assert has(fix, cli(*suite).said)
    for words in [
        (*suite, "--rerun"),
        (*suite, "--rerun", "--slurm", 2),
        ("sweep", "--builtin", "--rerun"),
        ("sweep", "--builtin", "--rerun", "--slurm", 2),
        ("bisect", "--good", "a", "--bad", "b", "--measure", "true"),
    ]:
        assert has(fix, cli(*words, code=2).said)
    Path("../gitconfig").write_text(f"[safe]\ndirectory = {Path.cwd()}\n")
    assert "Warning" not in cli(*suite, "--rerun").said
    assert Path("ran").read_text() == "\n\n"
