"""An op that takes less than its floor proves the floor wrong."""

import json

import pytest
from pytest import approx

import made
import tenspeed
from made import eager, matmul, op, tensor

# 1,152 x 2,048 x 2 bytes, in and out, take 32,768 ns at 288 GB/s.
TENSORS = {"inputs": [tensor(1152, 2048)], "outputs": [tensor(1152, 2048)]}
HONEST = op("Unary", 65_536, **TENSORS)
TOO_FAST = matmul(1024, 2048, 4096, 50_000)  # its FLOP take 131,072 ns
RATES = "floor_percent flops_percent useful_flops_percent chip_flops_percent dram_percent bound"


def test_it_keeps_its_floor_but_is_marked_and_has_no_rates(report):
    result = report(eager(HONEST, TOO_FAST))
    honest, beaten = result["ops"]
    assert (honest["beats_floor"], honest["floor_percent"]) == (False, approx(50))
    assert (beaten["beats_floor"], beaten["floor_ns"]) == (True, approx(131_072))
    assert {beaten[name] for name in [*RATES.split(), "tflops", "dram_gbps"]} == {None}
    distinct = result["distinct_ops"][1]
    assert distinct["beats_floor"]
    assert {distinct[name] for name in [*RATES.split(), "floor_ns"]} == {None}


def test_it_is_in_no_total_and_no_groups_sum():
    result = made.analyse(eager(HONEST, TOO_FAST))
    totals = result.totals
    assert (totals.floor_ns, totals.floored_ns) == (approx(32_768), 65_536)
    assert (totals.kernel_ns, totals.dram_percent) == (115_536, None)
    for key in ("category", "chip"):
        assert result.group(key).select("floor_ns", "floor_percent").row(0) == approx((32_768, 50))


def test_the_warning_names_it_and_each_view_marks_it(cli):
    path = made.write("t.csv", eager(HONEST, TOO_FAST))
    said = cli("report", path).said
    assert "1 op (Matmul) beat the floor, and so is left out" in said
    assert "ID 3 took 50.0 µs, against a floor of 131.1 µs. Check the board" in said
    assert "1024x2048x4096 (beats floor)" in said
    assert "262" not in said
    assert "so this floor is wrong" in cli("op", path, 3).said


@pytest.mark.parametrize(("ns", "beats"), [(32_500, False), (32_400, True), (1, True), (0, False)])
def test_one_per_cent_is_allowed_for_and_an_untimed_op_proves_nothing(ns, beats):
    result = made.analyse(eager(op("A"), op("Unary", ns, **TENSORS)))
    assert result.ops["beats_floor"].to_list() == [False, beats]


def test_only_the_calls_that_beat_it_are_left_out_of_a_distinct_op():
    calls = [op("Unary", ns, **TENSORS) for ns in (30_000, 40_960, 40_960)]
    (row,) = made.analyse(eager(*calls), everything=True).distinct.to_dicts()
    assert (row["beats_floor"], row["kernel_ns"]) == (True, 111_920)
    assert (row["floor_ns"], row["floor_percent"]) == approx((65_536, 80))


def test_stale_shapes_are_given_as_the_cause_only_if_they_explain_every_op():
    stale = [op("Unary", 1000, **TENSORS), op("A"), HONEST]
    result = made.analyse(eager(*stale))
    assert result.ops["beats_floor"].to_list() == [True, False, False]
    assert result.warnings[-1].endswith("most likely stale shapes.")
    warning = made.analyse(eager(*stale, op("Softmax", 9000, **TENSORS))).warnings[-1]
    assert "2 ops (Softmax, Unary) beat the floor, and so are" in warning
    assert "`tenspeed op TRACE 5`" in warning


def test_it_draws_findings_on_measured_times_alone():
    def rules(ns):
        row = matmul(1024, 2048, 4096, {0: ns, 1: ns // 2}, MATH_FIDELITY="HiFi4")
        findings = made.analyse(eager(row)).findings
        return {finding.rule: "floor" in finding.evidence for finding in findings}

    assert len(rules(700_000)) > 1
    assert rules(250_000) == {"chip_imbalance": False}  # its floor is 262,144 ns


def test_layers_project_the_floors_that_hold():
    layer = [HONEST, TOO_FAST, op("B", inputs=[], outputs=[])]
    ends = [op(name, inputs=[], outputs=[]) for name in "HT"]
    result = tenspeed.layers(made.load(eager(ends[0], *layer * 3, ends[1])), model_layers=10)
    assert result.projection.floor_ns == approx(10 * 32_768)
    assert any("(Matmul) beat the floor" in warning for warning in result.warnings)


def test_classic_keeps_tt_perf_reports_figures(cli):
    cli("classic", made.write("t.csv", eager(TOO_FAST)), "--csv", "out.csv")
    (row,) = made.read("out.csv")
    assert (float(row["FLOPs %"]), row["Bound"]) == (approx(262.144), "BOTH")


def test_no_real_op_beats_its_floor_unless_its_shapes_are_stale(cli, data):
    result = json.loads(
        cli("report", data / "traces/oft_signposts_2025.csv", "--all", "--json").out
    )
    assert {one["shapes_doubtful"] for one in result["ops"] if one["beats_floor"]} == {True}
