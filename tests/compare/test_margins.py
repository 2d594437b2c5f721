"""Each step of a margin, worked by hand and from printed tables of Student's t."""

from math import inf, sqrt

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tenspeed.compare import margins
from tenspeed.compare.noise import Noise


class FourSds(Noise):
    def critical_value(self, figures):
        return 4


def unit(mean, runs=3, layers=1, between=0.0, call_variance=0.0):
    """A row of `noise.summary`."""
    dof = layers * (runs - 1)
    counts = {"runs": runs, "calls": runs * layers, "dof": float(dof)}
    return counts | {"mean": float(mean), "between": between, "squares": call_variance * dof}


def pooled(one, sd_ns, tail_scale=1.0):
    noise = FourSds(0, 1, 100, rms=2, tail_scale=tail_scale)  # a normal tail's scale would be 1
    table = pl.DataFrame([one], schema_overrides={"between": pl.Float64})
    return margins._pooled(noise, table, np.array([sd_ns]), 1).item()


@pytest.mark.parametrize(
    ("tail", "dof", "printed"),
    [(0.005, 1, 63.657), (0.1, 1, 3.078), (0.005, 2, 9.925), (0.1, 2, 1.886)],
)
def test_students_t_is_exact_for_two_or_three_runs(tail, dof, printed):
    assert margins._student(tail, dof) == approx(printed, abs=0.0006)


def test_a_margin_allows_for_the_noise_of_the_target_too():
    assert pooled(unit(10_000, runs=4), 100) == approx(0.04 * sqrt(5 / 4))
    assert pooled(unit(10_000, runs=1, between=None), 1) == approx(0.0004 * sqrt(2))
    assert pooled(unit(0, runs=4), 0.001) == approx(0.004 * sqrt(5 / 4))  # as if it took 1 ns


def test_an_op_that_is_noisier_than_the_pool_gets_two_and_a_half_of_its_own_sds():
    assert pooled(unit(10_000, runs=4, between=300.0**2), 100) == approx(0.075 * sqrt(5 / 4))


@pytest.mark.parametrize(
    ("runs", "sd_ns", "tail_scale", "margin"),
    [
        (2, 125, 1.1, 0.075 * sqrt(3 / 2)),  # 20 x 0.1 more sds
        (2, 125, 0.9, 0.05 * sqrt(3 / 2)),  # a short tail narrows nothing
        (2, 125, 3.0, 0.117),
        (2, 100, 3.0, 0.04 * sqrt(3 / 2)),  # under 5%, so quiet
        (2, 500, 3.0, 0.2 * sqrt(3 / 2)),  # wider than any spike already
        (1, 125, 3.0, 0.05 * sqrt(2)),  # one run cannot show spikes
    ],
)
def test_spikes_widen_a_noisy_margin_up_to_a_limit(runs, sd_ns, tail_scale, margin):
    assert pooled(unit(10_000, runs), sd_ns, tail_scale) == approx(margin)


def of_large(*units):
    return margins._of_large_ops(pl.DataFrame(units)).tolist()


def test_large_ops_share_one_false_alarm_in_100_by_their_time():
    # Each is half of the pass, so has t at 0.005, with 2 degrees of freedom.
    found = of_large(unit(4000, between=100.0), unit(1000, layers=4, between=9.0))
    assert found == approx([9.925 * sqrt(4 / 3) * sd for sd in (10 / 4000, 3 / 1000)], rel=1e-4)


def test_an_ops_share_is_of_one_pass_however_many_runs_it_has():
    assert of_large(unit(49, runs=9), unit(951, runs=2))[0] == inf


@pytest.mark.parametrize(("layers", "sd_ns"), [(1, 20), (4, 10)])
def test_runs_that_agree_by_luck_are_no_steadier_than_their_calls(layers, sd_ns):
    lucky = unit(1000, runs=2, layers=layers, between=1.0, call_variance=400.0)
    assert of_large(lucky) == approx([31.821 * sd_ns * sqrt(3 / 2) / 1000], rel=1e-4)


@pytest.mark.parametrize(("ns", "runs", "judged"), [(50, 2, True), (49, 2, False), (50, 1, False)])
def test_an_op_is_large_from_a_twentieth_of_the_pass_and_needs_two_runs(ns, runs, judged):
    assert (of_large(unit(ns, runs), unit(1000 - ns, runs))[0] != inf) == judged


@pytest.mark.parametrize(
    ("metric", "ns", "least"),
    [("kernel_duration", 10**6, 0.025), ("op_to_op", 10**6, 0.1), ("kernel_duration", 500, 0.2)],
)
def test_no_margin_is_under_its_metrics_least_or_100_ns(metric, ns, least):
    table = margins._with_margin(pl.DataFrame([unit(ns), unit(0)]), metric, np.zeros(2))
    assert table["margin"].to_list() == approx([least, 100])


@pytest.mark.parametrize(
    ("times", "margin"), [([9700, 10_000, 10_300], 0.12), ([9700, 10_300], 0.12 * sqrt(2))]
)
def test_the_margin_of_one_layer_takes_the_ops_own_sd_in_full(times, margin):
    calls = pl.DataFrame({"value": times}).with_columns(unit=0, run=0, place=pl.row_index())
    found = margins.layer_margins(FourSds(0, 1, 100), calls, 1)
    assert found["margin"].item() == approx(margin * sqrt(2))


@pytest.mark.parametrize(("layers", "first"), [(15, 0.2 * sqrt(3 / 2)), (14, 0.03)])
def test_an_op_of_the_first_layer_gets_four_sds_of_a_twin_with_enough_calls(layers, first):
    noisy = unit(2000, runs=2, layers=layers, call_variance=100.0**2)
    table = pl.DataFrame([unit(1000), noisy, unit(1000), unit(1000)]).with_row_index("unit")
    groups = ["decoder-first", "decoder-mid", "decoder-first", "model-tail"]
    units = table.select("unit", group=pl.Series(groups), key=pl.Series([*"aaba"]))
    widened = margins.with_first_layer_widened(table.with_columns(margin=0.03), units)
    assert widened["margin"].to_list() == approx([first, 0.03, 0.03, 0.03])


def test_a_margin_is_rounded_up_but_not_for_a_rounding_error():
    assert [*map(margins.rounded_up, (0.0251, 0.025 + 1e-9, 0.025 + 1e-10))] == [
        0.026,
        0.026,
        0.025,
    ]
