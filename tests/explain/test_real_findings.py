"""Floors and findings on the real traces. The fixes are the model-labelled ones of
../shared/data/README.md; none was tried on a card."""

from collections import defaultdict

import pytest
from polars import col
from pytest import approx

import tenspeed
from real import FACTS


def analyse(data, name, **scope):
    return tenspeed.report(tenspeed.load(data / "traces" / name), **scope)


@pytest.mark.parametrize("name", [facts[0] for facts in FACTS])
def test_floors_cover_the_time_and_hold(data, name):
    result = analyse(data, name, everything=True)
    ops, totals = result.ops, result.totals
    assert totals.floored_ns >= 0.95 * totals.kernel_ns
    beaten = ops.filter(~col("shapes_doubtful"), col("floor_ns") > 1.05 * col("kernel_ns"))
    assert len(beaten) <= 0.01 * len(ops)
    assert ops.filter(category="Other")["kernel_ns"].sum() <= 0.01 * totals.kernel_ns


@pytest.mark.parametrize("name", [facts[0] for facts in FACTS])
def test_savings_fit_in_the_time_and_rest_on_sound_shapes(data, name):
    result = analyse(data, name)
    on_gaps = ("compilation", "tracing", "host_fallback")
    on_kernels = [finding for finding in result.findings if finding.rule not in on_gaps]
    times = dict(result.ops.filter(~col("shapes_doubtful")).select("id", "kernel_ns").rows())
    touched = {row for finding in on_kernels for row in finding.op_ids}
    assert touched <= set(times)
    assert all(f.saving_ns <= sum(times[row] for row in f.op_ids) for f in on_kernels)
    assert sum(f.saving_ns for f in on_kernels) <= result.totals.kernel_ns - result.totals.floor_ns
    savings = [finding.saving_ns for finding in result.findings]
    assert savings == sorted(savings, reverse=True)
    assert sum(savings) <= (result.totals.elapsed_ns or sum(savings))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("oft_signposts_2025.csv", "Slow data movement: Reshape"),
        ("pairformer/before/run2.csv", "fused_activation=SILU"),
        ("distilbert_2chips_2024.csv", "differs only in use_multicore=True"),
        ("integral_image.csv", ": Permute"),
        ("deepseek_layer_8chips.csv", "is_balanced=True"),
    ],
)
def test_the_top_three_name_the_known_problem(data, name, words):
    findings = [f for f in analyse(data, name).findings if f.rule != "compilation"]
    assert any(words in finding.message for finding in findings[:3])


@pytest.mark.parametrize(
    ("name", "rule", "an_op", "milliseconds"),
    [
        ("dlv3_p100.csv", "dram_traffic", 47, 1.1),
        ("dlv3_p100.csv", "round_trip", 333, 0.4),
        ("dlv3_p100.csv", "sliced_conv", 340, 0.3),
        ("clip_encoder_wormhole.csv", "dram_sharding", 944, 12.5),
        ("clip_encoder_wormhole.csv", "unfused_attention", 957, 5),
        ("clip_encoder_wormhole.csv", "few_cores", 943, 2.8),
        ("deepseek_layer_8chips.csv", "chip_imbalance", 180, 1.7),
        ("deepseek_layer_8chips.csv", "attention_config", 180, 1.5),
        ("deepseek_layer_8chips.csv", "slow_collective", 206, 0.5),
    ],
)
def test_the_top_five_hold_what_to_fix_first(data, name, rule, an_op, milliseconds):
    (finding,) = (f for f in analyse(data, name).findings[:5] if f.rule == rule)
    assert an_op in finding.op_ids
    assert milliseconds / 2 <= finding.saving_ns / 1e6 <= milliseconds * 2


def test_the_worked_examples_hold_on_their_real_rows(data):
    floors = dict(analyse(data, "deepseek_layer_8chips.csv").ops.select("id", "floor_ns").rows())
    assert floors[7] == approx(57_923, abs=1)
    assert floors[180] == approx(1_668_741 * 100 / 110, abs=1)
    assert floors[22] == approx(74_000, abs=500)


def test_pairformers_stale_shapes_are_noticed(data):
    result = analyse(data, "pairformer/before/run2.csv")
    calls = defaultdict(list)
    for name, shape, doubtful in result.ops.select("name", "shape", "shapes_doubtful").rows():
        calls[name, shape].append(doubtful)
    assert sum(calls["BinaryNgDeviceOperation", "32x32"]) >= 33
    assert any("--no-op-info-cache" in warning for warning in result.warnings)
