"""A git repository as the store. Tests that take `db` run on one too."""

import os
import shutil
import signal
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import made
from conftest import PASSWORD, stand_in, wait_for
from made import git, nights
from servers import SECRET, git_server
from tenspeed.alerts import deliveries, send

REMOTE = ".my history.git"
TENSPEED = sys.executable, "-m", "tenspeed", "history"


@pytest.fixture
def history(git_db, cli, as_json):
    """Runs a command of `history` on the store. With `fresh`, as a new runner would."""

    def run(*words, code=0, db=git_db, fresh=False):
        if fresh:
            shutil.rmtree(".cache", ignore_errors=True)
        words = "history", *words, "--db", db
        return cli(*words, code=code).said if code else as_json(*words)

    return run


@pytest.fixture
def slowed(history, monkeypatch):
    """Twelve nights until today, with a step."""
    monkeypatch.setattr(send, "_SLACK_PACE_S", 0)
    start = datetime.now(timezone.utc) - timedelta(11.1)
    history("import", nights("daily", lambda d: {"test_a": 1000 + 500 * (d > 7)}, 12, start=start))


def result(n):
    Path(f"{n}.csv").write_text(f"name,value,time,testbed\nx,{n + 1},2026-01-{n + 1:02},t")
    return f"{n}.csv"


def remote(*words):
    return git(*words, cwd=REMOTE)


def hook(name, script, folder=f"{REMOTE}/hooks"):
    Path(folder).mkdir(exist_ok=True)
    path = Path(folder, name)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def by_hand(edit):
    shutil.rmtree("clone", ignore_errors=True)
    git("clone", REMOTE, "clone")
    done = edit(Path("clone"))
    for words in (("add", "."), ("commit", "-m", "By hand"), ("push", "origin", "HEAD")):
        git(*words, cwd="clone")
    return done


def test_a_dozen_writers_on_an_empty_repository_some_sharing_a_cache(git_db, history):
    shared = result(20)
    writers = [
        subprocess.Popen(
            [*TENSPEED, "import", result(n), shared, "--db", git_db],
            env=os.environ | {"XDG_CACHE_HOME": f".cache/{min(n, 8)}"},
        )
        for n in range(12)
    ]
    assert [one.wait() for one in writers] == [0] * 12
    assert history("export", "-o", "all.csv")["runs"] == 13
    assert remote("rev-list", "--count", "trunk") == "12"


@pytest.mark.parametrize(("moment", "runs"), [("fast-import", 1), ("push", 1), ("update-ref", 2)])
def test_a_killed_writer_leaves_all_or_nothing(git_db, history, monkeypatch, moment, runs):
    history("import", result(0))
    with monkeypatch.context() as patch:
        script = f'case "$*" in *" {moment} "*) kill -9 $PPID; exit 1;; esac'
        stand_in(patch, "git", f'{script}\nexec {shutil.which("git")} "$@"')
        killed = subprocess.run([*TENSPEED, "import", result(1), "--db", git_db], check=False)
    assert killed.returncode == -signal.SIGKILL
    for fresh in (False, True):
        assert history("export", "-o", "all.csv", fresh=fresh)["runs"] == runs
    assert history("import", result(1))["runs"] == 2


def test_a_push_that_lands_and_loses_its_answer_counts_once(history, monkeypatch):
    script = f'{shutil.which("git")} "$@" || exit\ncase "$*" in *" push "*) exit 1;; esac'
    stand_in(monkeypatch, "git", script)
    assert history("import", result(0))["added"] == 1
    assert remote("rev-list", "--count", "trunk") == "1"


@pytest.mark.parametrize("damage", ["*.db", "git/HEAD", "git/objects/??/*", "git/shallow.lock"])
def test_a_damaged_cache_is_made_anew(history, git_db, damage):
    history("import", result(0))
    [cache] = Path(".cache/tenspeed/stores").glob("*/git")
    for path in [*cache.parent.glob(damage)] or [cache.parent / damage]:
        path.unlink(missing_ok=True)
        path.write_text("damaged" * 100)
    by_hand(lambda top: (top / "README").write_text("Hello"))
    assert history("import", result(1))["runs"] == 2


def test_files_are_only_added_and_the_rest_is_not_disturbed(slowed, history, cli, git_db, server):
    history("alert")
    [event] = history("changes")["events"]
    for words in ((event["id"], "noise"), (event["id"], "new"), (made.commit(3), "aside")):
        history("triage", *words)
    assert {*remote("log", "--format=", "--name-status").split()[::2]} == {"A"}
    words = "history", "publish", "daily/11.json", "--repo", REMOTE, "--site", "--db", git_db
    shutil.copy(nights("new/daily", lambda _: {"test_a": 1000}, 1) + "/0.json", "daily/11.json")
    cli(*words)
    dashboard = remote("ls-tree", "trunk", "data", "tenspeed")
    assert history("import", result(0), fresh=True)["runs"] == 14
    assert remote("ls-tree", "trunk", "data", "tenspeed") == dashboard != ""


def test_an_alert_is_told_once_whatever_goes_wrong(slowed, history, server):
    refusal = hook("pre-receive", "echo protected >&2; exit 1")
    assert "refused (remote: protected" in history("alert", code=2, fresh=True)
    assert [one["kind"] for one in history("changes", fresh=True)["events"]] == ["step"]
    assert server.tries == 0
    refusal.unlink()
    server.answers = [(404, "channel_not_found")]
    assert "kept for next time" in history("alert", code=1, fresh=True)
    assert [len(history("alert", fresh=True)["messages"]) for _ in "ab"] == [1, 0]
    assert len(server.texts) == 1
    assert SECRET not in remote("log", "--patch")


def test_alerts_on_separate_runners_send_one(slowed, git_db, server):
    racers = [
        subprocess.Popen(
            [*TENSPEED, "alert", "--db", git_db], env=os.environ | {"XDG_CACHE_HOME": f".cache/{n}"}
        )
        for n in range(3)
    ]
    assert ([one.wait() for one in racers], len(server.texts)) == ([0, 0, 0], 1)


def test_an_alert_that_is_killed_before_it_sends_is_sent_later(
    slowed, history, git_db, server, monkeypatch
):
    history("changes")
    hook("post-receive", "touch ../claimed; while [ ! -e ../killed ]; do sleep 0.05; done")
    killed = subprocess.Popen([*TENSPEED, "alert", "--db", git_db])
    wait_for(Path("claimed").exists)
    killed.kill()
    killed.wait()
    Path("killed").touch()
    assert history("alert", fresh=True)["messages"] == []  # for all we know, it is still sending
    monkeypatch.setattr(deliveries, "_CLAIM_LASTS", timedelta(0))
    assert [len(history("alert")["messages"]) for _ in "ab"] == [1, 0]
    assert len(server.texts) == 1


def test_an_unreachable_remote_is_an_error_even_with_a_cache(history):
    assert "no history there" in history("changes", code=2)
    history("import", result(0))
    Path(REMOTE).rename("gone")
    for words in (["changes"], ["import", result(0)]):
        assert "cannot be fetched" in history(*words, code=2)


def test_branches_and_ways_to_name_it(history, git_db, as_json, monkeypatch):
    history("import", result(0), result(1), db=f"{git_db}#perf/history")
    history("import", result(2))
    assert remote("branch", "--format=%(refname:short)").split() == ["perf/history", "trunk"]
    uri = Path(REMOTE).absolute().as_uri()
    assert history("export", "-o", "a.csv", db=f"git+{uri}#perf/history")["runs"] == 2
    Path("tenspeed.toml").write_text(f'db = "git+{REMOTE}"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert as_json("history", "export", "-o", "a.csv")["runs"] == 1


def test_over_ssh(history, monkeypatch):
    stand_in(monkeypatch, "local-ssh", 'for last; do :; done; exec sh -c "$last"')
    monkeypatch.setenv("GIT_SSH_COMMAND", "local-ssh")  # runs the far end here
    git("init", "--bare", "far.git")
    for n, start in enumerate(("git+git@made-up.invalid:", "git+ssh://git@made-up.invalid")):
        assert history("import", result(n), db=f"{start}{Path.cwd()}/far.git")["runs"] == n + 1


def test_the_cache_follows_a_rewritten_history(history):
    for n in range(3):
        history("import", result(n))
    remote("update-ref", "refs/heads/trunk", "trunk~2")
    assert history("import", result(3))["runs"] == 2
    squashed = remote("commit-tree", "-m", "Squashed", "trunk^{tree}")
    remote("update-ref", "refs/heads/trunk", squashed)
    assert history("import", result(4))["runs"] == 3


def append(path):
    path.write_text(path.read_text() + "\n")


@pytest.mark.parametrize(
    ("files", "damage", "words"),
    [
        ("log/*/0000001*", append, "was edited"),
        ("log/*/0000001*", Path.unlink, "is missing"),
        ("log/*/0000002*", lambda path: path.write_bytes(b"\xff"), "was edited"),
        ("log/*/0000002*", lambda path: shutil.copy(path, f"{path}.orig"), "does not belong"),
        ("measurements/*/*", append, "was edited"),
        ("measurements/*/*", Path.unlink, "is missing"),
    ],
)
def test_a_damaged_file_is_named_until_it_is_restored(history, files, damage, words):
    def edit(top):
        damage(path := min(top.glob(f"tenspeed-history/{files}")))
        return path.name[:8]

    for n in range(2):
        history("import", result(n))
    name = by_hand(edit)
    for fresh in (False, True):
        said = history("changes", code=2, fresh=fresh)
        assert (name in said, words in said) == (True, True)
    by_hand(lambda top: git("revert", "--no-commit", "HEAD", cwd=top))
    history("changes")


def test_a_newer_format_is_refused_and_untouched(history):
    history("import", result(0))
    newer = "tenspeed-history/log/00000/0000002-x.jsonl"
    by_hand(lambda top: (top / newer).write_text('{"format": 99, "more": 1}\nanything'))
    tip = remote("rev-parse", "trunk")
    assert "version 99" in history("import", result(1), code=2)
    assert remote("rev-parse", "trunk") == tip


def test_a_file_in_the_folders_place_is_not_replaced(history):
    by_hand(lambda top: (top / "tenspeed-history").write_text("Mine"))
    assert "not a folder" in history("import", result(0), code=2)


def test_an_address_stays_text(history, git_db):
    for db in ("git+--upload-pack=touch hit", "git+", f"{git_db}#--force", f"{git_db}#"):
        history("import", result(0), db=db, code=2)
    assert not Path("hit").exists()


def test_logins_are_never_printed_or_kept(history, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    with git_server(Path.cwd(), PASSWORD) as address:
        path = f"{address}/.my%20history.git"
        for login in ("me:wr0ng", "wr0ng", "me:wr0ng wr0ng"):
            assert "wr0ng" not in history("changes", db=f"git+http://{login}@{path}", code=2)
        history("import", result(0), db=f"git+http://me:{PASSWORD}@{path}")
        monkeypatch.setenv("TENSPEED_GIT_TOKEN", PASSWORD)
        assert history("import", result(1), db=f"git+http://{path}")["runs"] == 2
    kept = [path.read_bytes() for path in Path(".cache").rglob("*") if path.is_file()]
    assert PASSWORD.encode() not in b"".join(kept)


def test_the_users_git_settings_do_not_matter(history, monkeypatch):
    for name in ("pre-commit", "pre-push"):
        hook(name, "exit 1", "hooks")
    Path("config").write_text(f"""
        [core]
        hooksPath = {Path("hooks").absolute()}
        autocrlf = true
        [user]
        useConfigOnly = true
        [commit]
        gpgSign = true
        [push]
        gpgSign = true
        [init]
        defaultBranch = other
    """)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("config").absolute()))
    monkeypatch.setenv("GIT_DIR", "elsewhere")  # as in a hook
    sweep = Path(nights("daily", lambda _: {"test_a": 1}, 1), "0.json")
    sweep.write_bytes(sweep.read_bytes().replace(b", ", b",\r\n"))
    history("import", sweep)
    history("export", "-o", "out", fresh=True)
    assert [path.read_bytes() for path in Path("out").rglob("*.json")] == [sweep.read_bytes()]


def test_an_empty_name_is_no_store(cli, monkeypatch):
    for words in (
        ("history", "import", result(0)),
        ("history", "publish", "0.csv", "--repo", "x"),
        ("check", "0.csv", "--targets", "0.csv"),
    ):
        assert "--db is empty" in cli(*words, "--db", "", code=2).said
    monkeypatch.setenv("TENSPEED_DB", "")
    assert "TENSPEED_DB is empty" in cli("history", "import", "0.csv", code=2).said
    assert "write git+git@" in cli("history", "import", "0.csv", "--db", "git@x:y", code=2).said
    assert [path.name for path in Path().iterdir()] == ["0.csv"]
    cli("history", "import", "0.csv", "--db", "named.db")


def test_no_new_log_is_begun_where_the_old_one_was_deleted(history):
    history("import", result(0))
    by_hand(lambda top: shutil.rmtree(top / "tenspeed-history/log"))
    assert "log is missing" in history("import", result(1), code=2)
    by_hand(lambda top: git("revert", "--no-commit", "HEAD", cwd=top))
    assert history("import", result(1))["runs"] == 2


@pytest.mark.parametrize("fresh", [False, True])
def test_the_loss_of_the_newest_writes_is_told_once(history, cli, git_db, fresh):
    for n in range(3):
        history("import", result(n))
    by_hand(lambda top: max(top.glob("tenspeed-history/log/*/*")).unlink())
    if fresh:
        shutil.rmtree(".cache")
    else:  # the cache knows, however many commits follow
        by_hand(lambda top: (top / "README").write_text("hello"))
    first, second = (cli("history", "changes", "--db", git_db).said for _ in range(2))
    assert "lacks 1 earlier write, from tenspeed-history/log/00000/0000003-" in first
    assert "lacks" not in second


def test_a_full_disk_is_not_taken_for_a_wrong_login(history, monkeypatch):
    stand_in(monkeypatch, "git", "echo 'fatal: No space left on device' >&2; exit 1")
    assert "Make room" in history("import", result(0), code=2)
