"""`history publish` of a model's runs, and the site of all that a repository holds."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

import made
from made import git
from made_model import flags, inserted, model, trace
from made_plan import MadePlan

PUBLISH = "history", "publish", "--repo", "dash board.git"
STORE = "git+dash board.git"


@pytest.fixture(autouse=True)
def _remote(cli):
    git("init", "--bare", "-b", "main", "dash board.git")


def remote(*words):
    return git(*words, cwd="dash board.git")


def site():
    page = remote("show", "main:tenspeed/index.html")
    return json.loads(gzip.decompress(base64.b64decode(re.search('stream">(.*?)<', page)[1])))


def sweep():
    Path("sweep.json").write_text(json.dumps(made.night({"test_exp": [5]})))
    return "sweep.json", "--testbed", "n150/small"


def night(day, workload="toy", added=False):
    edit = (lambda ops, _: inserted(ops, 1, made.op("CloneOperation", 9_000))) if added else None
    ops = model(edit=edit) if edit else model()
    return trace("night.csv", ops, day), *flags(day, workload)


def test_the_site_has_the_sweeps_the_stores_models_and_marks_and_those_of_db(cli, as_json):
    done = as_json(*PUBLISH, *night(0))
    assert (done["runs"], done["branch"]) == (1, "main")
    assert done["commit"] == remote("rev-parse", "main")
    assert "has all of it already" in cli(*PUBLISH, *night(0)).said
    cli(*PUBLISH, *night(1, added=True), "--site")
    assert remote("ls-tree", "--name-only", "main").split() == ["tenspeed-history", "tenspeed"]
    [event] = site()["events"]
    cli("history", "triage", event["id"], "expected", "--db", STORE)

    plan = MadePlan()
    plan.read(plan.matmul(plan.write(32, 64, at=3), plan.write(64, 64, at=4), at=5), at=6)
    cli(*PUBLISH, plan.save(Path("plan.jsonl")), *flags(1, "planned"), *sweep())
    cli("history", "import", *night(0, "elsewhere"), "--db", "other.db")
    assert "the site" in cli(*PUBLISH, "--site", "--db", "other.db").said
    found = site()
    assert {one["workload"] for one in found["models"]} == {"toy", "planned", "elsewhere"}
    assert [one["label"] for one in found["tracks"]] == ["n150/small"]
    marks = {one["id"]: one["mark"] for one in found["events"]}
    assert marks[event["id"]]["word"] == "expected"
    assert as_json(*PUBLISH, "--site", "--db", "other.db")["commit"] is None


def test_db_may_be_the_repositorys_own_store(cli):
    cli(*PUBLISH, *night(0), *sweep(), "--site", "--db", STORE)
    assert (len(site()["models"]), len(site()["tracks"])) == (1, 1)


def test_what_cannot_be_published_is_refused_before_any_push(cli):
    path, *named = night(0)
    for words, why in (
        ((path, *sweep()), "Give --workload NAME"),
        ((*sweep(), "--workload", "toy"), "are for a trace or a plan"),
        ((path, *named, "--to-branch", "new"), "Leave out --to-branch"),
        ((path, "missing.json", "--workload", "toy"), "missing.json"),
        ((), "Name a FILE"),
    ):
        assert why in " ".join(cli(*PUBLISH, *words, code=2).said.split())
    assert not remote("for-each-ref")


def test_a_refused_push_exits_1(cli):
    hook = Path("dash board.git/hooks/pre-receive")
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert "was refused" in cli(*PUBLISH, *night(0), "--site", code=1).said
