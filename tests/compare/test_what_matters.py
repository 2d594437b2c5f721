"""The gate weighs large quiet ops, tiny ops and single layers by what they do to the pass."""

import json
import math
import random
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import made
import tenspeed
from conftest import ROOT
from made import eager, noisy, spell
from tenspeed.compare.margins import layer_margins, margins
from tenspeed.compare.noise import Noise

pytestmark = pytest.mark.usefixtures("cli")  # for a folder of its own

KERNEL, MARGIN = "kernel_duration", "kernel_duration_relative_margin"


def targets_of(*runs, **options):
    return tenspeed.baseline([made.load(eager(*ops)) for ops in runs], **options).targets


def check(ops, targets):
    return tenspeed.check(made.load(eager(*ops)), targets)


def failures(ops, targets):
    return [(one.key, one.kind, *one.layers) for one in check(ops, targets).failures]


def stack(layers=16, slow=(), factor=1.3, only="abcde", **times):
    """A head, layers of five ops of 100 µs, and a tail. In the `slow` layers, `only` are slower."""
    ops = spell("h")
    for number in range(1, layers + 1):
        usual = dict.fromkeys("abcde", 100_000) | times
        slowed = {name: round(usual[name] * factor) for name in only if number in slow}
        ops += spell("abcde", **usual | slowed)
    return [*ops, *spell("t")]


def calls(times):
    """`times` is indexed by op, run and layer."""
    unit, run, place = (index.ravel() for index in np.indices(np.shape(times)))
    return pl.DataFrame({"unit": unit, "run": run, "place": place, "value": np.ravel(times) * 1.0})


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("big_quiet_op", [("SDPAOperation_0", [])]),
        ("tiny_op", []),
        (
            "one_layer",
            [(f"{n}DeviceOperation_0", ["layer 10"]) for n in ("LayerNorm", "Matmul", "BinaryNg")],
        ),
    ],
)
def test_the_shared_cases(data, as_json, case, expected):
    folder = data / f"faults/traces/gate_{case}"
    as_json("baseline", *sorted(folder.glob("baseline/*.csv")), "-o", "t.json")
    assert as_json("check", folder / "rerun.csv", "--targets", "t.json")["passed"]
    result = as_json("check", folder / "changed.csv", "--targets", "t.json", code=bool(expected))
    found = [(one["key"], one["layers"]) for one in result["failures"] if one["kind"] == "slower"]
    assert found == expected


@pytest.mark.parametrize("runs", [3, 4, 7])
@pytest.mark.parametrize(("seed", "large_ns"), [(0, 60e6), (1, 20e6), (2, 9e6)])
def test_a_large_quiet_op_among_noisy_ones_fails_at_eight_percent(runs, seed, large_ns):
    rng = random.Random(seed)

    def run(factor=1):
        times = {name: 3e6 * rng.uniform(0.94, 1.06) for name in "abcdefg"}
        times["q"] = large_ns * factor * rng.uniform(0.997, 1.003)
        return spell("abcqdefg", **{name: round(ns) for name, ns in times.items()})

    targets = targets_of(*(run() for _ in range(runs)))
    assert failures(run(), targets) == []
    assert failures(run(1.08), targets) == [("q_0", "slower")]


@pytest.mark.parametrize(
    ("errors", "printed"),
    [([-1, 1], 63.66), ([-1, 0, 1], 9.925), ([-9, -6, 0, 3, 5, 7], 4.032)],
)
def test_a_large_ops_margin_is_students_prediction_interval(errors, printed):
    """Each of two ops is half of the pass, and so gets the quantile of 0.5%."""
    sd = 0.11 / printed
    op = 1e6 * (1 + sd * np.array(errors) / np.std(errors, ddof=1))
    table, _ = margins(KERNEL, calls([op[:, None]] * 2), 10**9)
    assert table["margin"][0] == pytest.approx(0.11 * math.sqrt(1 + 1 / len(errors)), rel=0.02)


def test_a_small_op_or_one_whose_runs_agree_by_luck_gets_no_margin_of_its_own():
    def margin(times):
        others = 1e6 + 1e5 * np.random.default_rng(0).normal(size=(10, 3, 2))
        others = others if times.mean() < 1e6 else 100 * others
        return margins(KERNEL, calls([times, *others]), 11)[0]["margin"][0]

    assert margin(np.full((3, 2), 6e5)) == 0.025  # 5.7% of the pass
    assert margin(np.full((3, 2), 5e5)) > 0.15  # 4.8%
    # The calls have an sd of 1%, so a mean of two has 0.707%. Its quantile of 1% is 6.965 sds.
    lucky = 1e11 * (1 + np.array([[0.01, -0.01], [0, 0], [-0.01, 0.01]]))
    assert margin(lucky) == pytest.approx(6.965 * 0.00707 * math.sqrt(4 / 3), rel=0.02)


def test_spikes_widen_every_margin_but_not_so_far_as_to_pass_fifteen_percent():
    rng = np.random.default_rng(0)
    times = 1e5 + 800 * rng.normal(size=(200, 4, 1))
    assert margins(KERNEL, calls(times), 200)[0]["margin"].median() < 0.04
    times[:20, 0] += 6000
    quieter = 1e5 + (times - 1e5) / 3
    assert margins(KERNEL, calls(quieter), 200)[0]["margin"].max() < 0.05
    assert margins(KERNEL, calls(times), 200)[0]["margin"][20:].unique().to_list() == [0.117]


def test_a_layers_margin_rests_on_the_larger_of_the_pooled_and_the_ops_own_noise():
    """For one figure the quantile is 2.748, and three runs add a third of the variance."""
    times = [[[1e5 - sd] * 2, [1e5] * 2, [1e5 + sd] * 2] for sd in (0, 5000)]
    found = layer_margins(Noise(0.02, 1, 10**6), calls(times), 1)["margin"]
    pooled = 0.02 * math.sqrt(15**2 / (15**2 + 4**2))
    assert found.to_list() == pytest.approx([3.173 * pooled, 3.173 * 0.05], rel=0.005)
    assert layer_margins(None, calls(times), 1)["margin"].to_list() == [0.15, 0.15]


@pytest.mark.parametrize(("ns", "fails"), [(3000, False), (7390, False), (7410, True)])
@pytest.mark.parametrize("runs", [1, 3])
def test_a_change_must_add_a_hundred_thousandth_of_the_pass(runs, ns, fails):
    """Which is 5 µs of 500 ms."""
    targets = targets_of(*[spell("abcdxe", 10**8, x=2400)] * runs)
    result = check(spell("abcdxe", 10**8, x=ns), targets)
    assert [one.key for one in result.failures] == ["x_0"] * fails
    assert any("too little to matter to the pass: x_0." in w for w in result.warnings) != fails


def test_a_tiny_change_adds_up_over_layers():
    """The pass takes 160 ms, so 1.6 µs matter."""
    targets = targets_of(*[stack(a=10**7, b=2000)] * 3)
    assert failures(stack(a=10**7, b=2500), targets) == [("b_0", "slower")]
    assert failures(stack(slow=[5], factor=1.5, only="b", a=10**7, b=2000), targets) == []


@pytest.mark.parametrize(
    ("seed", "layers", "runs"), [(0, 4, 2), (1, 16, 1), (2, 40, 3), (3, 80, 5)]
)
def test_one_slow_layer_fails_and_is_named(seed, layers, runs):
    rng = random.Random(seed)
    targets = targets_of(*(noisy(stack(layers), rng) for _ in range(runs)))
    assert failures(noisy(stack(layers), rng), targets) == []
    for number in (1, rng.randrange(2, layers), layers):
        found = failures(noisy(stack(layers, [number]), rng), targets)
        assert found == [(f"{name}_0", "slower", f"layer {number}") for name in "abcde"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"slow": [7], "factor": 1.05}, [("total", "slower", "layer 7")]),
        ({"slow": [7], "factor": 1.02}, []),
        ({"slow": [7], "factor": 1.1, "only": "b"}, []),  # as a spike would
        ({"slow": [7], "factor": 1.2, "only": "b"}, [("b_0", "slower", "layer 7")]),
        ({"slow": [3, 9], "factor": 2, "only": "b"}, [("b_0", "slower", "layer 3", "layer 9")]),
        (
            {"slow": range(2, 7), "factor": 1.1, "only": "b"},
            [("b_0", "slower", *(f"layer {n}" for n in range(2, 7)))],
        ),
        ({"slow": range(2, 17), "only": "b"}, [("b_0", "slower")]),
        ({"slow": [7], "factor": 0.9}, []),
    ],
)
def test_a_layer_fails_on_its_op_or_else_on_its_total(change, expected):
    assert failures(stack(**change), targets_of(*[stack()] * 3)) == expected


def test_what_is_left_of_a_layer_has_the_margin_of_the_whole():
    """2.5% of 500 µs is 12.5 µs, even if the total is of one op only."""
    targets, faster = targets_of(*[stack()] * 3), dict.fromkeys("abcd", 50_000)
    assert failures(stack(slow=[7], factor=1.12, only="e", **faster), targets) == []
    found = failures(stack(slow=[7], factor=1.13, only="e", **faster), targets)
    assert found == [("total", "slower", "layer 7")]


def test_an_op_that_is_noisy_in_the_other_layers_may_be_so_in_the_first():
    """There it takes 100 or 110 µs, an sd of 5.08 µs. One run doubles the variance."""
    first = targets_of(stack(33, range(2, 34, 2), 1.1, "b")).groups["decoder-first"]
    assert first["b_0"][MARGIN] == pytest.approx(4 * 5.08 / 105 * math.sqrt(2), abs=0.001)
    assert first["a_0"][MARGIN] < 0.15


def test_a_layer_that_was_always_slow_may_stay_so():
    targets = targets_of(*[stack(slow=[7])] * 3)
    assert failures(stack(slow=[7]), targets) == []
    assert {one.layers for one in check(stack(slow=[8]), targets).failures} == {("layer 8",)}


def test_every_output_says_which_layer_and_by_how_much(cli, as_json):
    targets_of(*[stack()] * 3).write("t.json")
    assert f'"ratios": {[1.0] * 15}' in Path("t.json").read_text()
    made.write("t.csv", eager(*stack(slow=[5, 6, 7], only="b")))
    words = "check", "t.csv", "--targets", "t.json"
    shown = cli(*words, "--junit", "j.xml", "--markdown", "m.md", code=1).out
    for text in (shown, Path("j.xml").read_text(), Path("m.md").read_text()):
        assert "layers 5-7, +30.0%" in text
    [failure] = as_json(*words, code=1)["failures"]
    assert (failure["measured_ns"], failure["layers_percent"]) == (106_000, pytest.approx(30))


def test_a_margin_widened_by_hand_holds_in_each_layer():
    targets = targets_of(*[stack()] * 3)
    targets.groups["decoder-mid"]["b_0"][MARGIN] = 0.5
    assert failures(stack(slow=[7], only="b"), targets) == []


def test_an_update_accepts_a_slow_layer_and_leaves_the_other_ops_alone():
    rng = random.Random(0)
    old = targets_of(*(noisy(stack(), rng) for _ in range(3)))
    changed = noisy(stack(slow=[7], only="b"), rng)
    new = targets_of(changed, update=old)
    assert failures(changed, new) == []
    was, now = (one.record.by_layer["decoder-mid"] for one in (old, new))
    assert [key for key in was if was[key] != now[key]] == ["b_0"]
    assert now["b_0"].margin == was["b_0"].margin


def test_a_file_without_the_optional_fields_is_judged_by_its_margins_alone():
    targets_of(*[stack(a=10**7, b=2000)] * 3).write("t.json")
    document = json.loads(Path("t.json").read_text())
    del document["_tenspeed"]["by_layer"], document["_tenspeed"]["min_change_ns"]
    Path("t.json").write_text(json.dumps(document))
    slow_layer = stack(slow=[7], only="c", a=10**7, b=2000)
    tiny_change = stack(slow=[1], factor=1.2, only="b", a=10**7, b=2000)
    for targets in ("t.json", targets_of(stack(a=10**7, b=2000), update="t.json")):
        assert failures(slow_layer, targets) == []
        assert failures(tiny_change, targets) == [("b_0", "slower", "layer 1")]


def test_stored_targets_for_single_layers_keep_their_meaning():
    shutil.copy(ROOT / "tests/stored/v1-layers/targets.json", ".")
    assert failures(stack(4, [3]), "targets.json") == []
    assert failures(stack(4, [2], only="b"), "targets.json") == [("b_0", "slower", "layer 2")]
