"""The noise model, against printed tables and against made-up noise whose sd is known."""

import math

import numpy as np
import polars as pl
import pytest

from tenspeed.compare import noise
from tenspeed.compare.margins import margins

KERNEL = "kernel_duration"


def calls(times):
    """`times` is indexed by op, run and layer."""
    times = np.array(times, float)
    unit, run, place = (index.ravel() for index in np.indices(times.shape))
    return pl.DataFrame({"unit": unit, "run": run, "place": place, "value": times.ravel()})


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    ("tail", "dof", "printed"),
    [(0.025, 3, 3.182), (0.005, 5, 4.032), (0.005, 10, 3.169), (0.001, 30, 3.385)],
)
def test_students_t_is_as_in_the_tables(tail, dof, printed):
    assert noise.t_quantile(tail, dof) == pytest.approx(printed, rel=0.025)


def test_runs_are_compared_layer_by_layer_and_one_runs_layers_with_each_other():
    two_runs = noise.summary(calls([[[10, 30, 50], [12, 34, 56]]]))
    # The layers' residuals are ±1, ±2 and ±3, and the runs' means are 30 and 34.
    assert two_runs.select("mean", "between", "squares", "dof").row(0) == (32, 8, 28, 3)
    one_run = noise.summary(calls([[[10, 30, 50]]]))
    assert one_run.select("mean", "between", "squares", "dof").row(0) == (30, None, 800, 2)


def test_noise_is_unknown_with_under_eight_repeats():
    assert noise.learn(calls(1000 + normal(7, 2, 1))) is None
    assert noise.learn(calls(1000 + normal(8, 2, 1))).dof == 8


@pytest.mark.parametrize(("metric", "margin"), [(KERNEL, 0.15), ("op_to_op", 0.5)])
def test_unknown_noise_gets_the_default_margin(metric, margin):
    assert margins(metric, calls([[[10_000]]]), 1)[0]["margin"].to_list() == [margin]


@pytest.mark.parametrize(("scale", "power"), [(50, 0), (5, 0.25), (2, 0.5), (0.1, 0.75), (0.01, 1)])
def test_how_noise_grows_with_time_is_recovered(scale, power):
    times = np.geomspace(1e3, 1e7, 60)[:, None, None]
    fitted = noise.learn(calls(times + scale * times**power * normal(60, 30, 1)))
    assert (fitted.power, fitted.scale) == (power, pytest.approx(scale, rel=0.05))


def test_ops_of_like_times_are_taken_to_vary_by_a_share():
    """Between 10 and 15 µs, a constant sd can hardly be told from that."""
    times = np.linspace(10_000, 15_000, 30)[:, None, None]
    assert noise.learn(calls(times + 100 * normal(30, 10, 1))).power == 1


@pytest.mark.parametrize(("dof", "own_share"), [(0, 0), (5, 0.1), (15, 0.5), (45, 0.9)])
def test_an_ops_own_variance_counts_for_more_as_it_repeats(dof, own_share):
    pooled = noise.Noise(scale=0.3, power=0.5, dof=100)  # 30 ns at 10 µs
    sd = pooled.sd_ns(np.array(10_000), np.array(dof * 70**2), np.array(dof))
    assert sd**2 == pytest.approx(own_share * 70**2 + (1 - own_share) * 30**2)


def test_the_critical_value_leaves_each_figure_its_share_of_the_false_alarms():
    spiky = noise.Noise(1, 1, dof=10**6, tail_start=2, tail_scale=1.5)
    # A twentieth of the calls are over 2 sds slower, and e times fewer with each 1.5 sds.
    beyond = 0.05 * math.exp(-(spiky.critical_value(100) - 2) / 1.5)
    assert beyond == pytest.approx(0.03 / 100)
    # With no such tail: the normal quantile of 0.1%, which is 3.090.
    assert noise.Noise(1, 1, dof=10**6, rms=2).critical_value(3) == pytest.approx(6.18, abs=0.01)


@pytest.mark.parametrize("runs", [2, 3, 6])
def test_normal_noise_has_a_normal_tail_however_few_the_runs(runs):
    """A tenth of |z| lies above 1.645, by 0.418 on average."""
    fitted = noise.learn(calls(10_000 + 100 * normal(3000, runs, 1)))
    sds = np.array([fitted.rms, fitted.tail_start, fitted.tail_scale]) * fitted.scale * 10_000 / 100
    assert sds == pytest.approx([1, 1.645, 0.418], abs=0.05)


def test_a_spike_widens_its_own_margin_and_hardly_the_others():
    times = 100_000 + 1000 * normal(200, 4, 1)
    quiet = margins(KERNEL, calls(times), 200)[0]["margin"]
    times[0, :, 0] = 100_000, 100_000, 100_000, 500_000  # a mean and an sd of 200 µs
    spiked = margins(KERNEL, calls(times), 200)[0]["margin"]
    assert spiked[0] == pytest.approx(2.5 * math.sqrt(1 + 1 / 4))
    assert spiked[1:].max() < 1.5 * quiet.max()


@pytest.mark.parametrize(
    ("runs", "call_sd", "run_sd", "expected"),
    [(8, 400, 0, 100), (8, 400, 173, 200), (8, 0, 400, 400), (1, 400, 0, 400)],
)
def test_a_mean_over_16_layers_is_as_steady_as_the_runs_show(runs, call_sd, run_sd, expected):
    """It varies by sqrt(call_sd² / 16 + run_sd²). One run shows nothing of the latter."""
    table = calls(1e5 + call_sd * normal(200, runs, 16) + run_sd * normal(200, runs, 1, seed=1))
    errors = noise.standard_errors_ns(noise.learn(table), noise.summary(table))
    assert errors.mean() == pytest.approx(expected, rel=0.06)


def test_few_runs_are_trusted_less_to_show_it():
    def error(ops):
        times = np.tile(1e5 + 400 * normal(1, 2, 16) + [[[0], [200]]], (ops, 1, 1))
        return noise.standard_errors_ns(noise.Noise(0.004, 1, 100), noise.summary(calls(times)))[0]

    # The allowance on the variance is 1 + 3 / sqrt(dof): 2 for 9 ops, and 1.3 for 100.
    assert (error(9) / error(100)) ** 2 == pytest.approx(2 / 1.3)


@pytest.mark.parametrize("runs", [2, 4])
def test_a_margin_is_a_prediction_interval(runs):
    """For one figure with normal noise: the quantile of 0.3%, 2.748, of a new run less the mean."""
    table, _ = margins(KERNEL, calls(1e5 + 2000 * normal(2000, runs, 1)), 1)
    expected = 2.748 * 0.02 * math.sqrt(1 + 1 / runs)
    assert table["margin"].median() == pytest.approx(expected, rel=0.03)


def test_the_tail_of_a_small_sample():
    """Eight ops' two runs differ by 1 to 8 steps, 4.5 on average. The top three are 7, 8 and 8."""
    fitted = noise.learn(calls([[[10_000 - n], [10_000 + n]] for n in range(1, 9)]))
    assert (fitted.tail_start, fitted.tail_scale) == pytest.approx((7 / 4.5, 1 / 4.5))


def test_ops_that_never_vary_do_not_hide_the_noise_of_a_few_that_do():
    times = [[[9900], [10_000], [10_100]]] * 2 + [[[10_000]] * 3] * 8
    assert noise.learn(calls(times)).scale == pytest.approx(0.01 * 2 / 10)


def test_short_and_long_ops_count_alike_in_showing_how_steady_a_mean_is():
    """The short ops' noise lasts a run, and the long ops' averages out over 16 layers."""
    short = np.repeat(1e4 + 100 * normal(300, 8, 1), 16, axis=2)
    table = calls([*short, *(1e6 + 10_000 * normal(300, 8, 16))])
    errors = noise.standard_errors_ns(noise.learn(table), noise.summary(table))
    assert errors[300:].mean() == pytest.approx(10_000 * math.sqrt((1 + 1 / 16) / 2), rel=0.05)


def test_ops_of_only_one_run_do_not_make_a_mean_seem_steadier():
    lasting = calls(np.repeat(1e4 + 100 * normal(50, 8, 1), 16, axis=2))
    once = calls(1e4 + 100 * normal(200, 1, 16)).with_columns(pl.col("unit") + 50)
    table = pl.concat([lasting, once])
    errors = noise.standard_errors_ns(noise.learn(table), noise.summary(table))
    assert errors.mean() == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize("metric", ["op_to_op", "first_to_last_start"])
def test_gaps_and_skew_have_margins_of_a_tenth_at_least_and_of_a_half_if_noise_is_unknown(metric):
    steady, lone = (margins(metric, calls(np.full((9, runs, 1), 10**6)), 9)[0] for runs in (3, 1))
    assert ({*steady["margin"]}, {*lone["margin"]}) == ({0.1}, {0.5})
