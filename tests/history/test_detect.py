import functools
import json
from collections import Counter

import numpy as np
import pytest

from conftest import ROOT
from tenspeed.history.detect.fit import estimate_levels
from tenspeed.history.detect.steps import detect

pytestmark = pytest.mark.filterwarnings("error")

# Last good commit, first bad commit, and each op's average in ns at the two.
LARGE_REGRESSIONS = [
    ("ed93f37f", "b6b3f2bc", {"logaddexp2": (55450, 109411), "exp2": (26257, 46523)}),
    ("7188cec6", "c5494d43", {"exp": (33899, 49680)}),
    ("c43ec902", "45e20b45", {"tanh": (1820, 5343), "tanhshrink": (1922, 5576)}),
    ("042be27a", "bb132727", {"tanh": (5572, 8111)}),
    ("d8a78598", "fae7a916", {"expm1": (2476, 4862)}),
    ("72416f99", "1853a100", {"sigmoid_accurate": (2681, 3984)}),
    ("a5faefd4", "ca780b3f", {"log1p": (2483, 3496)}),
    ("8fcce721", "f3751258", {"asin": (3142, 4571), "acos": (3213, 4624)}),
    ("8f3dac31", "eddf9335", {"var": (44297, 66170), "std": (46611, 67379)}),
    ("b0c9e59f", "c512805a", {"digamma": (9402, 18915), "lgamma_bw": (12218, 21911)}),
    ("4952563b", "f8f3d410", {"i1": (3218, 6455), "i0_bw": (6548, 12142)}),
    ("bf6ee1b4", "ec138ba9", {"asinh": (3826, 6821)}),
]


def flat(series, runs, samples=3, noise=0.01, nightly=0.0):
    rng = np.random.default_rng(0)
    own = rng.normal(0, noise, (series, runs, samples))
    return 1000 * np.exp(own + rng.normal(0, nightly, (runs, 1)))


def clean(*values):
    return np.array(values, float)[None, :, None]


def places(steps):
    return [(step.series, step.run) for step in steps]


@pytest.mark.parametrize("runs", [6, 7, 30])
@pytest.mark.parametrize("factor", [1.1, 0.9, 1.01])
def test_a_clean_step_is_found_at_its_run_with_its_levels(runs, factor):
    samples = flat(3, runs, noise=0)
    samples[1, runs // 2 :] *= factor
    found = detect(samples)
    (step,) = found.steps
    assert (step.series, step.previous, step.run) == (1, runs // 2 - 1, runs // 2)
    assert (step.before, step.after) == pytest.approx((1000, 1000 * factor))
    assert found.levels == pytest.approx(samples[:, :, 0])
    assert found.jumps == found.creeps == []


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("factor", [0.5, 1.2, 100])
@pytest.mark.parametrize(
    ("start", "stop", "steps"),
    [
        *[(start, start + odd, []) for odd in (1, 2) for start in (0, 1, 15, 27, 30 - odd)],
        (0, 3, [3]),
        (15, 18, [15, 18]),
        (27, 30, [27]),
    ],
)
def test_three_runs_last_and_two_do_not(start, stop, steps, factor, noise):
    samples = flat(1, 30, noise=noise)
    samples[0, start:stop] *= factor
    assert [step.run for step in detect(samples).steps] == steps


def test_two_bad_nights_of_the_whole_testbed_do_not_last():
    samples = flat(100, 40)
    samples[:, 20:22] *= 1.07
    samples[:, 38:] *= 1.07
    assert detect(samples).steps == []


def test_a_relapse_of_one_run_does_not_delay_the_step():
    samples = flat(20, 30)
    samples[:, [10, 11, 12, 14]] *= 1.9
    assert Counter(step.run for step in detect(samples).steps) == {10: 20, 13: 20}


def test_missing_runs_are_stepped_over():
    nan = np.nan
    samples = np.concatenate([clean(*[nan] * 11), clean(nan, 5, 5, nan, 5, nan, nan, 8, 8, 8, nan)])
    found = detect(samples)
    assert [(step.series, step.previous, step.run) for step in found.steps] == [(1, 4, 7)]
    np.testing.assert_allclose(found.levels, [[nan] * 11, [nan, *[5] * 6, 8, 8, 8, nan]])
    assert np.isnan(found.noise).tolist() == [True, False]


def test_taking_fewer_samples_is_no_step():
    samples = flat(30, 60, 9, noise=0.03)
    samples[:, 30:, 3:] = np.nan
    assert detect(samples).steps == []


@pytest.mark.parametrize("samples", [1, 3, 10])
def test_noise_alone_gives_nothing(samples):
    found = detect(flat(40, 100, samples, noise=0.03, nightly=0.02))
    assert found.steps == found.jumps == found.creeps == []


def test_each_series_has_its_own_noise():
    samples = np.concatenate([flat(1, 200, 1, noise=0.002), flat(1, 200, 1, noise=0.05)])
    assert detect(samples).noise == pytest.approx([0.002, 0.05], rel=0.2)


def test_shared_noise_does_not_hide_a_small_step():
    samples = flat(60, 80, noise=0.003, nightly=0.02)
    samples[7, 40:] *= 1.012
    assert detect(samples[7:8]).steps == []
    assert places(detect(samples).steps) == [(7, 40)]


def test_samples_that_stray_to_the_slow_side_do_not_hide_a_small_step():
    rng = np.random.default_rng(0)
    samples = flat(20, 80, noise=0.001)
    samples *= 1 + (rng.random(samples.shape) < 0.4) * rng.uniform(0.02, 0.1, samples.shape)
    samples[:, 40:] *= 1.01
    assert sum(abs(step.run - 40) <= 2 for step in detect(samples).steps) >= 18


@pytest.mark.parametrize("series", [5, 10, 100])
def test_a_shift_of_the_whole_testbed_is_a_step_in_each_series_at_one_run(series):
    samples = flat(series, 60, nightly=0.002)
    samples[:, 30:] *= 1.02
    assert places(detect(samples).steps) == [(row, 30) for row in range(series)]


def test_a_larger_step_is_surer():
    samples = np.repeat(flat(1, 24, 1), 2, axis=0)
    samples[:, 12:] *= np.array([1.03, 1.2])[:, None, None]
    small, large = detect(samples).steps
    assert 0.5 <= small.confidence < large.confidence <= 1


def test_a_step_within_a_series_wander_is_left_out():
    assert len(detect(clean(*np.repeat([100, 101], 10))).steps) == 1
    found = detect(clean(*np.repeat([100, 101] * 4 + [104], 10)))
    assert places(found.steps) == [(0, 80)]


@pytest.mark.parametrize(
    ("newest", "runs"),
    [
        ([100, 100, 110], [10]),
        ([100, 100, 50], [10]),
        ([100, 150, 150], [9]),
        ([100, 50, 150], [10]),
        ([100, 150, np.nan], [9]),
        ([100, 100, 109], []),
        ([100, 150, 100], []),
        ([150, np.nan, np.nan], []),
        ([150, 150, 150], []),
    ],
)
def test_a_large_change_in_the_newest_two_runs_is_a_jump(newest, runs):
    jumps = detect(clean(*[100] * 8, *newest)).jumps
    assert [jump.run for jump in jumps] == runs
    for jump in jumps:
        assert (jump.before, jump.after) == pytest.approx((100, newest[jump.run - 8]))


def test_a_jump_must_be_far_beyond_the_noise():
    samples = np.concatenate([flat(1, 40, 1, noise=0.01), flat(1, 40, 1, noise=0.08)])
    samples[:, -1] = 1200
    assert places(detect(samples).jumps) == [(0, 39)]


@pytest.mark.parametrize("noise", [0, 0.01, 0.02])
@pytest.mark.parametrize("total", [1.1, 0.9])
def test_a_slow_drift_is_creep(total, noise):
    samples = flat(2, 100, noise=noise)
    samples[1] *= np.geomspace(1, total, 100)[:, None]
    (creep,) = detect(samples).creeps
    assert creep.series == 1
    assert creep.start < 15 and creep.stop > 85
    assert creep.after / creep.before == pytest.approx(total, abs=0.02)


def test_creep_is_dated_within_a_longer_history():
    samples = flat(1, 300) * np.interp(np.arange(300), [100, 200], [1, 1.1])[:, None]
    (creep,) = detect(samples).creeps
    assert (creep.start, creep.stop) == pytest.approx((100, 200), abs=20)


@pytest.mark.parametrize("levels", [[1, 1.045], [1, 1.03, 1.06], [1, 1.3, 1.6, 1.9]])
def test_a_few_sharp_steps_are_not_creep(levels):
    found = detect(flat(1, 30 * len(levels), noise=0.005) * np.repeat(levels, 30)[:, None])
    assert len(found.steps) == len(levels) - 1
    assert found.creeps == []


def test_any_shape_and_any_gaps_give_a_consistent_answer():
    rng, steps = np.random.default_rng(0), 0
    for _ in range(150):
        shape = rng.choice([0, 1, 2, 9]), rng.choice([0, 1, 2, 3, 6, 20]), rng.choice([0, 1, 2, 5])
        samples = flat(*shape, noise=rng.choice([0, 0.01, 3]))
        samples[:, shape[1] // 2 :] *= rng.choice([1, 2, 1e9])
        samples[rng.random(shape) < rng.choice([0, 0.3, 0.9])] = np.nan
        given = samples.copy()
        found, measured = detect(samples), np.isfinite(samples).any(axis=2)
        np.testing.assert_array_equal(samples, given)
        assert found.levels.shape == shape[:2] and found.noise.shape == shape[:1]
        assert (found.levels[measured] > 0).all()
        for step in found.steps:
            between = measured[step.series, step.previous : step.run + 1]
            assert between[0] and between[-1] and between.sum() == 2
            levels = found.levels[step.series, [step.previous, step.run]]
            assert levels == pytest.approx([step.before, step.after])
        steps += len(found.steps)
    assert steps > 10


def test_levels_that_build_on_an_earlier_fit_equal_those_estimated_afresh():
    rng, fit = np.random.default_rng(0), None
    values, noise = rng.normal(0, 1, (5, 30)), np.ones((5, 30))
    values[1:3, 20:] = np.nan
    for _ in range(30):
        starts = (rng.random(values.shape) < 0.05) & np.isfinite(values)
        starts[:, 0] = True
        fit = estimate_levels(values, noise, starts, fit)
        afresh = estimate_levels(values, noise, starts)
        np.testing.assert_allclose(fit.fitted, afresh.fitted)
        np.testing.assert_allclose(fit.weight, afresh.weight)


@functools.cache
def real(history):
    """The steps of n150/small, as (op, last commit before, first commit, step)."""
    paths = [*history.glob("daily/*.json"), *history.glob("workflow/n150/small/*.json")]
    runs = [json.loads(path.read_bytes()) for path in paths]
    runs.sort(key=lambda run: run["metadata"]["measurement_date"])
    ops = sorted({result["operation_name"] for run in runs for result in run["results"]})
    rows = {op: row for row, op in enumerate(ops)}
    samples = np.full((len(ops), len(runs), 3), np.nan)
    for at, run in enumerate(runs):
        for result in run["results"]:
            samples[rows[result["operation_name"]], at, : len(result["runs"])] = result["runs"]
    commits = [run["metadata"].get("git_commit_id", "")[:8] for run in runs]
    return [(ops[s.series], commits[s.previous], commits[s.run], s) for s in detect(samples).steps]


def test_real_regressions_are_found_at_their_commits(data):
    found = {tuple(where): step for *where, step in real(data / "history")}
    for good, bad, ops in LARGE_REGRESSIONS:
        for op, levels in ops.items():
            step = found[op, good, bad]
            assert (step.before, step.after) == pytest.approx(levels, rel=0.08), op


def test_real_nights_that_moved_many_ops_are_found_and_one_bad_night_is_not(data):
    steps = Counter(commit for _, _, commit, _ in real(data / "history"))
    assert steps["91e687d0"] >= 76
    assert min(steps["94d61aed"], steps["a9cc3409"]) >= 250
    assert steps["4ea0df56"] >= 100
    # 105 ops were slower for that one night. A few others got faster for good.
    assert all(s.after < s.before for *_, at, s in real(data / "history") if at == "8bceb3a5")
    assert steps.total() < 3000 and len(steps) < 200


def test_the_benchmark_score_holds(data, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import detection

    scores = [
        detection.ours(detection.prepare(data / "history", seed, tmp_path / str(seed)))
        for seed in (1, 2)
    ]
    # Seeds differ by a few hundredths, and these two give 0.928. The benchmark itself runs ten.
    assert np.mean([score["f1"] for score in scores]) >= 0.92
    assert np.mean([score["false_alarms_per_1000_series_days"] for score in scores]) <= 0.4
