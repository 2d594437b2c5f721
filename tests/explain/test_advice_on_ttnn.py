"""Each rule's advice, put to real ttnn: make the mistake, follow the advice, and look again.

The mock computes nothing, and so it shows that ttnn accepts a change, and not that it is faster.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from mistakes import MISTAKES, NO_CASE, NO_MISTAKES

import tenspeed
from conftest import ROOT
from tenspeed.cost.rates import Costs
from tenspeed.explain.findings import rank
from tenspeed.explain.views.findings import finding_lines
from tenspeed.ops.family import Family

SNIPPETS = Path(__file__).with_name("workloads") / "snippets.py"
SLOWNESS = {
    "fidelity": 1,
    "padding": 1,
    "tiny_ops": 0.5,
}  # times the estimate; for any other rule, 6


def run_all(env, folder, board, snippets):
    """In one process. For each title: what ttnn said, and the report on its ops."""
    folder.mkdir()
    (folder / "in.json").write_text(json.dumps(snippets))
    env = {name: value for name, value in env.items() if name != "TT_METAL_HOME"}
    words = ["plan", "--arch", board, "-o", "plan", "--", SNIPPETS, "in.json", "out.json"]
    argv = [sys.executable, "-m", "tenspeed", *words]
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert (folder / "out.json").exists(), done.stdout + done.stderr
    trace = tenspeed.load(folder / "plan")
    results = json.loads((folder / "out.json").read_text())
    return {
        title: SimpleNamespace(title=title, trace=trace, **{"refusal": None} | result)
        for title, result in results.items()
    }


def ops_of(run):
    titles = [title for _, title in run.trace.plan.signposts]
    start, stop = (n for n, _ in run.trace.plan.signposts[titles.index(run.title) :][:2])
    plan = run.trace.plan
    return [plan.programs[step.program].description for step in plan.steps[start:stop]]


def findings(run, rule, *, fast=False):
    """On made-up times: far over the estimates, or else at the floor."""
    assert not run.refusal, run.refusal
    if not ops_of(run):
        return []
    scope = {"start_signpost": run.title, "end_signpost": f"end of {run.title}"}
    report = tenspeed.report(run.trace, **scope)
    ns = pl.col("floor_ns") + 2000 if fast else pl.col("estimate_ns") * SLOWNESS.get(rule, 6)
    ops = report.in_scope.with_columns(kernel_ns=ns, chip_min_ns=ns, chip_mean_ns=ns)
    found = rank.find(
        ops, report.host_ops, Costs(replace(run.trace, measured=True), report.costs.hints)
    )
    return [finding for finding in found if finding.rule == rule]


def finding_of(run, mistake):
    found = findings(run, mistake.rule)
    return next((one for one in found if mistake.says in one.change), None)


@pytest.fixture(scope="module")
def runs(rig_env, tmp_path_factory):
    """The mistakes and the cures from words, and then the code that the findings show."""
    folder, done = tmp_path_factory.mktemp("advice"), {}
    for board in {mistake.board for mistake in MISTAKES.values()}:
        mistakes = {n: one for n, one in (MISTAKES | NO_MISTAKES).items() if one.board == board}
        first = {f"{name} (made)": (one.tensors, one.code) for name, one in mistakes.items()}
        first |= {f"{n} (cured)": (m.tensors, m.cure) for n, m in mistakes.items() if m.cure}
        done |= run_all(rig_env, folder / board, board, first)
        shown = {}
        for name, mistake in mistakes.items():
            run = done[f"{name} (made)"]
            finding = not (run.refusal or mistake.cure) and finding_of(run, mistake)
            if finding and finding.edit:
                shown[f"{name} (before)"] = mistake.tensors, finding.edit.before
                shown[f"{name} (cured)"] = mistake.tensors, finding.edit.after
        if shown:
            done |= run_all(rig_env, folder / f"{board} cured", board, shown)
    return done


@pytest.mark.parametrize("name", MISTAKES)
def test_ttnn_accepts_the_advice_and_the_finding_goes(runs, name):
    mistake, made = MISTAKES[name], runs[f"{name} (made)"]
    finding = finding_of(made, mistake)
    assert finding, findings(made, mistake.rule)
    assert bool(finding.edit) != bool(mistake.cure), finding.edit
    cured = runs[f"{name} (cured)"]
    left = findings(cured, mistake.rule, fast=mistake.is_a_time)
    assert not [one for one in left if one.title.split(": ")[2] == finding.title.split(": ")[2]]
    if mistake.cure:
        return

    code = re.sub(r"(?<=\()\s+|,?\s+(?=\))", "", " ".join(finding.edit.after.split()))
    assert [words for words in mistake.shows if words not in code] == [], code
    before = runs[f"{name} (before)"]
    assert not before.refusal, before.refusal
    assert before.gave == cured.gave == made.gave
    assert {op.signature for op in ops_of(before)} <= {op.signature for op in ops_of(made)}
    if not finding.changes_numerics:
        assert precision(cured) == precision(before)


def precision(run):
    computing = (op for op in ops_of(run) if op.family in (Family.MATMUL, Family.CONV, Family.NORM))
    return {(op.fidelity, op.matmul.sums_in_float32) for op in computing}


@pytest.mark.parametrize("name", NO_MISTAKES)
def test_no_advice_that_ttnn_refuses_or_that_changes_the_result(runs, name):
    assert findings(runs[f"{name} (made)"], NO_MISTAKES[name].rule) == []


def test_fused_attention_is_not_causal_to_ttnn(runs):
    for name, mistake in MISTAKES.items():
        if mistake.rule == "unfused_attention":
            assert ops_of(runs[f"{name} (cured)"])[-1].attention.is_causal is False


def test_the_views_show_the_code(runs, cli):
    run = runs["HiFi4 matmul (made)"]
    plan, scope = run.trace.sources[0], ["--start-signpost", run.title]
    scope += ["--end-signpost", f"end of {run.title}"]
    found = json.loads(cli("report", plan, *scope, "--json").out)["findings"]
    (edit,) = (one["edit"] for one in found if one["rule"] == "fidelity")
    assert edit["after"] == edit["before"].replace("HiFi4", "HiFi2") != edit["before"]
    assert edit["changed"] == "math_fidelity=ttnn.MathFidelity.HiFi2"

    screen = (
        cli("report", plan, *scope, "--html", "page.html").out + cli("report", plan, *scope).out
    )
    assert f"> ID {edit['op_id']}: {edit['changed']}\n" in screen
    assert "WormholeComputeKernelConfig" not in screen
    assert edit["after"] in Path("page.html").read_text(encoding="utf-8")


def test_op_has_the_code_that_is_too_long_for_the_first_screen(runs):
    finding = finding_of(runs["no program config (made)"], MISTAKES["no program config"])
    short, whole = ("\n".join(finding_lines([finding], 1, "", all_code=on)) for on in (False, True))
    assert f"`tenspeed op TRACE {finding.edit.op_id}` has the code" in short
    assert finding.edit.after in whole
    assert finding.change.count(f"`tenspeed tune TRACE {finding.edit.op_id}`") == 1


def test_every_rule_has_a_case_or_a_reason():
    documented = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs/reference/findings.md").read_text(), re.M
    )
    rules = {rule.find.__name__ for rule in rank.RULES} | {*documented} - {"rule"}
    tried = {mistake.rule for mistake in MISTAKES.values()}
    assert rules - tried == NO_CASE.keys()
