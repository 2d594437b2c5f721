"""`check --allow-new`, `check --all-runs` and `diff --fail-slower`."""

import os
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest
from test_gate import LAYERS, check, inserted, model, run, scaled  # noqa: F401
from test_plan_gate import model as planned

import made
import made_model
import tenspeed
from made import KERNEL, REPLAY, SKEW, op, tensor

# ruff: noqa: F811
ALLOW = "--allow-new"
TOTALS = [(group, "total", "slower") for group in LAYERS]


def extra(ns):
    return op("Fused", ns, inputs=[tensor(64, 64)]) | {SKEW: 300}


def fused(ns):
    """The layer's 60 µs matmul and 80 µs add become one op."""
    return lambda layer: [*layer[:2], extra(ns), *layer[4:]]


def test_a_cheap_new_op_is_a_warning(check, cli):
    assert check(run(model(inserted(2))), ALLOW, code=0) == []
    said = cli("check", "t1.csv", "--targets", "targets.json", ALLOW, "--junit", "j.xml").said
    assert "2 new allowed" in said
    assert "Allowed: 2 ops with no target" in said
    assert not ElementTree.parse("j.xml").findall(".//failure")


def test_a_slow_new_op_fails_the_total(check):
    assert check(run(model(lambda layer: [*layer[:3], extra(40_000), *layer[3:]])), ALLOW) == TOTALS


def test_a_slow_new_op_in_one_of_many_layers_fails(as_json):
    as_json("baseline", *(run(model(layers=12), seed) for seed in range(3)), "-o", "t.json")
    ops = model(layers=12)
    ops.insert(1 + 8 * 5 + 3, extra(70_000))  # a tenth of a layer, and under 1% of their mean
    [failure] = as_json("check", run(ops), "--targets", "t.json", ALLOW, code=1)["failures"]
    assert (failure["key"], failure["layers"]) == ("total", ["layer 6"])


@pytest.mark.parametrize(("ns", "failures"), [(50_000, []), (140_000, []), (180_000, TOTALS)])
def test_removed_ops_pay_for_new_ones(check, ns, failures):
    assert check(run(model(fused(ns))), ALLOW, code=int(bool(failures))) == failures


def test_a_saving_hides_no_slowdown_of_the_rest(check):
    slower = model(lambda layer: fused(10_000)(scaled(1.022, *range(8))(layer)))
    assert ("decoder-mid", "total", "slower") in check(made.replayed(slower), ALLOW)


def test_an_op_may_move_from_every_layer_to_the_head(check):
    ops = model(lambda layer: layer[:3] + layer[4:])
    ops.insert(1, extra(80_000))
    assert check(run(ops), ALLOW, code=0) == []


def test_a_new_op_with_no_time_fails(check):
    rows = [r | {KERNEL: ""} if r["OP CODE"] == "Fused" else r for r in run(model(fused(100)))]
    assert ("decoder-mid", "Fused_0", "unmeasured") in check(rows, ALLOW)


def test_no_cut_and_no_lost_row_passes(check):
    rows, rng = run(model(fused(50_000))), random.Random(0)
    first = next(n for n, row in enumerate(rows) if row.get(REPLAY))
    one_replay = rows[: first + 23]
    assert check(one_replay, ALLOW, code=0) == []
    damaged = [one_replay[:n] for n in range(first + 1, first + 23, 3)] + [one_replay[:-1]]
    damaged += [
        one_replay[:n] + one_replay[n + 1 :] for n in rng.sample(range(first, first + 23), 6)
    ]
    damaged.append([row for row in rows if row["OP CODE"] != "Mul"])
    for some in damaged:
        made.write("damaged.csv", some)
        try:
            result = tenspeed.check(tenspeed.load("damaged.csv"), "targets.json", allow_new=True)
        except tenspeed.TenspeedError:
            continue
        assert not result.passed


def test_a_real_optimisation_passes_and_its_undoing_fails(data, as_json):
    before, after = (data / "traces/pairformer" / side / "run1.csv" for side in ("before", "after"))
    as_json("baseline", before, "-o", "t.json")
    assert len(as_json("check", after, "--targets", "t.json", code=1)["failures"]) == 72
    assert as_json("check", after, "--targets", "t.json", ALLOW)["passed"]
    as_json("baseline", after, "-o", "t.json")
    failures = as_json("check", before, "--targets", "t.json", ALLOW, code=1)["failures"]
    assert {one["kind"] for one in failures} == {"slower"}


def test_a_plan_may_gain_and_lose_ops_but_not_change_them(cli, as_json):
    def kinds(code, **how):
        found = as_json("check", planned("new", **how), "--targets", "t.json", ALLOW, code=code)
        return {one["kind"] for one in found["failures"]}, " ".join(found["warnings"])

    cli("baseline", planned("good", relu_in=[1]), "-o", "t.json")
    assert "what they cost is not judged" in kinds(0, relu_in=[1, 2])[1]
    assert not kinds(0)[0]
    assert kinds(1, fidelity="LoFi")[0] == {"changed"}
    assert kinds(1, keep=True)[0] == {"memory"}
    assert kinds(1, refused=True)[0] == {"missing"}
    cli("baseline", planned("good", passes=1, after=True), "-o", "t.json")
    assert kinds(1, passes=1)[0] == {"missing"}


def folder(*runs):
    Path("runs").mkdir()
    for n, rows in enumerate(runs):
        made.write(f"runs/{n}.csv", rows)
        os.utime(f"runs/{n}.csv", (n, n))
    return "runs"


@pytest.mark.parametrize(
    ("factors", "fails"),
    [((1, 1, 1.5), False), ((1, 1.1, 1.1), True), ((1, 1.5), True), ((1, 1, 1, 1.5), False)],
)
def test_repeats_are_judged_by_their_median(check, factors, fails):
    runs = folder(*(run(model(scaled(factor, 2)), 50 + n) for n, factor in enumerate(factors)))
    failures = check(runs, "--all-runs", code=int(fails))
    assert failures == [(group, "Mm_1", "slower") for group in LAYERS if fails]


def test_a_folder_says_which_runs_it_took(check, as_json):
    runs = folder(run(model(), 50), run(model(), 51), run(model(scaled(1.5, 2))))
    newest = as_json("check", runs, "--targets", "targets.json", code=1)
    assert "has 3 runs, and only the newest" in newest["warnings"][0]
    every = as_json("check", runs, "--targets", "targets.json", "--all-runs")
    assert len(every["sources"]) == 3
    assert "runs/2.csv alone would fail on Mm_1" in every["warnings"][0]


def test_one_damaged_repeat_fails(check):
    lost = [row for row in run(model()) if row["OP CODE"] != "Mul"]
    runs = folder(run(model(), 50), lost, run(model(), 51))
    assert ("decoder-mid", "Mul_0", "missing") in check(runs, "--all-runs", ALLOW)


@pytest.mark.parametrize(
    ("factor", "limit", "code"), [(1.1, 5, 1), (1.1, 15, 0), (1, 0, 0), (0.8, 0, 0)]
)
def test_diff_fails_only_past_its_limit(as_json, monkeypatch, factor, limit, code):
    monkeypatch.setenv("GITHUB_OUTPUT", "out")
    sides = run(model(), 1), run(model(scaled(factor, *range(8))), 2)
    assert as_json("diff", *sides, "--fail-slower", limit, code=code)["passed"] == (not code)
    assert f"passed={str(not code).lower()}" in Path("out").read_text()


def distinct(*sizes):
    return [made.matmul(32, 32 * n, 64, 1000 * n) for n in sizes]


@pytest.mark.parametrize(
    ("after", "code"),
    [
        (distinct(*range(1, 11)), 1),  # cut short
        (distinct(*range(1, 20)), 1),  # by one op
        ([made.op("New", 10), *distinct(*range(1, 11))], 1),  # changed, and cut short
        (distinct(*range(1, 31)), 1),  # the run before is cut short, or this one has grown
        ([*distinct(*range(1, 20)), made.matmul(32, 640, 64, 0)], 1),  # untimed
        ([*distinct(*range(1, 19)), made.op("Fused", 100)], 0),
        (distinct(*range(1, 5), *range(6, 21)), 0),  # an op was removed
    ],
)
def test_diff_does_not_pass_what_it_could_not_judge(as_json, after, code):
    sides = made.eager(*distinct(*range(1, 21))), made.eager(*after)
    found = as_json("diff", *sides, "--fail-slower", 2, code=code)
    assert (found["passed"], bool(found["unjudged"])) == (not code, bool(code))
    assert "passed" not in as_json("diff", *sides)


def test_fewer_layers_pass_unless_the_tail_is_gone_too(as_json):
    before = made.eager(*made_model.model(layers=6))
    after = made_model.model(layers=4, edit=lambda ops, _: [made.op("New", 10), *ops])
    as_json("diff", before, made.eager(*after), "--fail-slower", 2)
    found = as_json("diff", before, made.eager(*after[:-2]), "--fail-slower", 2, code=1)
    assert "cut short" in found["unjudged"]


def test_a_limit_that_could_never_fail_is_refused(cli):
    plans = planned("a"), planned("b", relu_in=[1])
    assert "could never fail" in cli("diff", *plans, "--fail-slower", 5, code=2).said
    assert "percentage" in cli("diff", *plans, "--fail-slower", "nan", code=2).said
