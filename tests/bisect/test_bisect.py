"""`tenspeed bisect`, in made-up git repositories."""

import math
import random
import shlex
import signal
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from json import dumps, loads
from pathlib import Path

import pytest

from conftest import left_running, wait_for
from made import git
from tenspeed.bisect.search import search

# A sample is the built level, with 1% of noise, and a spike in every seventeenth.
MEASURE = """\
echo x >> ../calls
awk -v n=$(wc -l < ../calls) 'BEGIN { srand(n) } { print "warming up"
  print $1 * (1 + (rand() + rand() + rand() - 1.5) / 50) * (n % 17 ? 1 : 1.4) }' built
"""
BUILD = "echo x >> ../builds; cp level built && grep -qv broken built"
FLAGS = "--build", BUILD, "--measure", "sh ../measure.sh"


def save(text, subject, name="level", cwd="."):
    Path(cwd, name).write_text(f"{text}\n")
    git("add", name, cwd=cwd)
    git("commit", "--allow-empty", "-m", subject, cwd=cwd)
    return git("rev-parse", "HEAD", cwd=cwd)


@pytest.fixture
def repository(cli, monkeypatch):
    """A commit for each level."""
    Path("measure.sh").write_text(MEASURE)
    git("init", "-b", "work", "my repo")
    monkeypatch.chdir("my repo")
    return lambda *levels: [save(level, f"Change {n}") for n, level in enumerate(levels)]


def ends(commits):
    return "bisect", "--good", commits[0], "--bad", commits[-1]


def taken(name="calls"):
    return len(Path("..", name).read_text().split())


def test_it_names_the_commit_and_puts_the_checkout_back(repository, as_json, cli, monkeypatch):
    commits = repository(*[1000] * 13, *[1050] * 8)
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    found = as_json(*ends(commits), *FLAGS)
    monkeypatch.chdir("..")
    assert (found["first_bad"], found["last_good"]) == (commits[13], commits[12])
    assert found["percent"] == pytest.approx(5, abs=1)
    assert found["author"] == "Made Up <made-up@example.com>"
    assert found["builds"] == taken("builds") <= 8
    assert git("symbolic-ref", "--short", "HEAD") == "work"

    before = taken()
    again = cli(*ends(commits), *FLAGS)
    assert taken() == before
    assert again.out.startswith(f"{commits[13]} made it")
    assert "Change 13" in again.out and "% sure" in again.out
    cli(*ends(commits), *FLAGS, "--fresh")
    assert taken() > before


def test_ends_that_do_not_differ_name_no_commit(repository, as_json):
    found = as_json(*ends(repository(*[1000] * 8)), *FLAGS, code=1)
    assert (found["first_bad"], found["verdict"], taken("builds") <= 4) == (None, "same", True)


def test_commits_that_do_not_build_are_skipped(repository, as_json):
    commits = repository(1000, 1000, *["broken"] * 4, 1000, 1100, 1100)
    found = as_json(*ends(commits), *FLAGS)
    assert found["first_bad"] == commits[7]
    assert "its build exited with 1" in found["skipped"][commits[4]]


def test_a_step_among_skipped_commits_lists_the_suspects(repository, as_json):
    commits = repository(1000, 1000, "broken", "broken", 1100, 1100)
    found = as_json(*ends(commits), *FLAGS, code=1)
    assert (found["first_bad"], [c["id"] for c in found["suspects"]]) == (None, commits[2:5])


def test_it_goes_into_a_merged_branch(repository, as_json):
    [good] = repository(1000)
    git("checkout", "-b", "side")
    side = repository(1000, 1100, 1100)
    git("checkout", "work")
    save("text", "Elsewhere", "other")
    git("merge", "--no-ff", "side")
    assert as_json(*ends([good, "work"]), *FLAGS)["first_bad"] == side[1]


def test_submodules_follow_and_come_back(repository, as_json, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    git("init", "-b", "trunk", "../kernels")
    save(1000, "Quick", cwd="../kernels")
    git("submodule", "add", "../kernels", "sub")
    commits = repository(0, 0, 0)
    save(1100, "Slow", cwd="sub")
    git("add", "sub")
    commits += repository(0, 0)
    flags = "--build", "cp sub/level built", "--measure", "sh ../measure.sh"
    assert as_json(*ends(commits), *flags)["first_bad"] == commits[3]
    assert git("symbolic-ref", "--short", "HEAD", cwd="sub") == "trunk"
    assert not git("status", "--porcelain", "-uno")


def test_what_is_changed_meanwhile_is_undone_but_kept(repository, as_json):
    save("plain", "Notes", "notes")
    commits = repository(1000, 1100)
    as_json(*ends(commits), "--build", f"{BUILD}; echo edited > notes", *FLAGS[2:])
    assert Path("notes").read_text() == "plain\n"
    assert "+edited" in next(Path(".git").glob("tenspeed-bisect/*.patch")).read_text()


def test_untracked_files_make_way_and_come_back(repository, as_json):
    """Yours is tracked at the good commit, and the build's at the bad one."""
    save("old", "Notes", "notes")
    [good] = repository(1000)
    git("rm", "notes")
    save("notes", "Ignore them", ".gitignore")
    save("tracked", "Keep the header", "header")
    [bad] = repository(1100)
    git("tag", "work", good)
    Path("notes").write_text("mine")
    build = f"{BUILD}; test -e header || echo built > header"
    assert as_json(*ends([good, bad]), "--build", build, *FLAGS[2:])["first_bad"] == bad
    assert (Path("notes").read_text(), Path("header").read_text()) == ("mine", "tracked\n")
    assert git("branch", "--show-current") == "work"


def test_a_submodule_of_old_commits_is_not_left_behind(repository, as_json, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    git("init", "../old")
    save(1, "Old", cwd="../old")
    git("submodule", "add", "../old", "old")
    commits = repository(1000)
    git("rm", "old")
    as_json(*ends(commits + repository(1000, 1100)), *FLAGS)
    assert git("status", "--porcelain") == "?? built"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_after_a_signal_it_resumes(repository, as_json, cli, monkeypatch, number):
    commits = repository(*[1000] * 5, *[1100] * 4)
    wait = "if [ $(wc -l < ../builds) = 3 ]; then touch ../waiting; sleep 600; fi"
    words = *ends(commits), "--build", f"{BUILD}; {wait}", *FLAGS[2:]
    with monkeypatch.context() as marked:
        marked.setenv("STARTED_BY", str(Path.cwd()))
        process = subprocess.Popen([sys.executable, "-m", "tenspeed", *words])
    wait_for(Path("../waiting").exists)
    assert "another bisect" in cli(*words, code=2).said
    process.send_signal(number)
    assert process.wait() != 0
    wait_for(lambda: not left_running())
    assert (git("branch", "--show-current") == "work") == (number != signal.SIGKILL)
    found = as_json(*words)
    assert (found["first_bad"], git("branch", "--show-current")) == (commits[5], "work")
    assert sum(map(len, found["samples"].values())) == taken()


def test_bad_input_says_what_to_do(repository, cli):
    base, main = repository(1000, 1100)
    git("checkout", "-b", "rebased", base)
    other = save(1000, "Before the rebase")
    for words, advice in [
        ((*ends([other, main]), *FLAGS), f"Give --good {base[:12]}"),
        ((*ends([main, base]), *FLAGS), "Swap them"),
        ((*ends(["f" * 40, main]), *FLAGS), "git fetch"),
        ((*ends(["--output=x", main]), *FLAGS), "no such commit"),
        (ends([base, main]), "nothing to measure"),
        (("bisect", *FLAGS), "--good and --bad"),
        ((*ends([base, main]), "--measure", "echo 1 2"), "not with one positive number"),
        ((*ends([base, main]), "--measure", "echo nan"), "not with one positive number"),
        ((*ends([base, main]), "--measure", "sleep 9", "--timeout", 0.1), "timed out"),
        ((*ends([base, main]), "--build", "false", *FLAGS[2:]), "its build exited with 1"),
    ]:
        assert advice in cli(*words, code=2).said
        assert git("branch", "--show-current") == "rebased"
    Path("level").write_text("edited")
    assert "uncommitted changes (level)" in cli(*ends([base, main]), *FLAGS, code=2).said
    assert Path("level").read_text() == "edited"


def test_commands_get_no_secret(repository, cli, monkeypatch):
    monkeypatch.setenv("TENSPEED_GIT_TOKEN", "s3cret")
    shown = cli(*ends(repository(1, 2)), "--measure", "echo is:$TENSPEED_GIT_TOKEN:", code=2)
    assert "'is::'" in shown.said


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_a_step_under_noise_and_spikes(seed):
    rng = random.Random(seed)
    last, size = rng.randint(1, 200), rng.choice([0.9, 1.06, 3])
    step = rng.randint(1, last)

    def measure(commit):
        spike = 1.5 if rng.random() < 0.05 else 1
        return (size if commit >= step else 1) * rng.gauss(100, 1) * spike

    found = search(last, measure)
    assert (found.verdict, found.after) == ("found", step)
    assert math.isclose(1 + found.percent / 100, size, rel_tol=0.02)


def test_from_nightly_sweeps_to_the_commit(rig, repository, cli, as_json, server, mailbox):
    """Four sweeps are measured. The quiet nights before them are copies of the first."""
    ops = """
        def test_exp():
            run(2000, int(pathlib.Path("built").read_text()))

        def test_log():
            run(5000)
    """
    git("add", rig("test_ops.py", ops))
    commits = repository(1000, 1000, 1600, 1600, 1600)
    Path("tenspeed.toml").write_text("""[alerts]
        bisect = "--build 'cp level built' -- pytest test_ops.py"
        owners = [{name = "Unary ops", tests = ["exp"], mail = "unary@example.com"}]""")
    for day, commit in ((7, commits[0]), (8, commits[3]), (9, commits[4]), (10, commits[4])):
        git("checkout", commit)
        Path("built").write_text(Path("level").read_text())
        cli("sweep", "test_ops.py", "--repeat", 1, "-o", f"../{day}")
        night = loads(next(Path(f"../{day}").glob("*.json")).read_text())
        for n in range(0 if day == 7 else day, day + 1):
            when = (datetime.now(timezone.utc) - timedelta(10 - n)).isoformat()
            night["metadata"]["measurement_date"] = when
            night["results"] = [one | {"timestamp": when} for one in night["results"]]
            Path(f"../night-{n}.json").write_text(dumps(night))
    cli("history", "import", *Path("..").glob("night-*.json"))
    cli("history", "alert")
    cli("history", "alert")

    [text], [(to, mail)] = server.texts, mailbox.mails
    [command] = (line for line in mail.get_content().splitlines() if "tenspeed bisect" in line)
    assert (to, command.strip() in text, "test_log" in text) == ("unary@example.com", True, False)
    shown = cli(*shlex.split(command)[1:])
    assert shown.out.startswith(f"{commits[2]} made it 20.0% slower")
    assert "Unary" in shown.out and "+600 ns" in shown.out

    [event] = as_json("history", "changes")["events"]
    words = "--event", event["id"], "--json", "--build", "cp level built"
    assert (
        loads(cli("bisect", *words, "--", "pytest", "test_ops.py").out)["first_bad"] == commits[2]
    )
