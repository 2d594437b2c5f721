"""Which differences in a diff are more than chance, on small tables worked by hand."""

from dataclasses import replace
from math import sqrt
from types import SimpleNamespace

import polars as pl
import pytest
from pytest import approx

from made_sample import sample
from tenspeed.compare import by_layer, chance
from tenspeed.compare.pairs import paired as pair_up
from tenspeed.compare.pairs import run_set_of

Z = 2.576  # of a 99% interval


def side(*totals_ns, runs=None):
    return SimpleNamespace(totals_ns=totals_ns, runs=runs or len(totals_ns))


def changed(deltas, old_ns=10_000, total_ns=0, **columns):
    """One op in several places. Unless `columns` say otherwise, a call's limit is 1,000 ns and a
    run's 500 ns: 4 sds, times sqrt(1/2 + 1/2) for two runs a side."""
    usual = {"old_runs": 2, "runs": 2, "call_sd": 0.025, "run_sd": 0.0125, "from_repeats": True}
    cells = pl.DataFrame({"ns": [float(old_ns + delta) for delta in deltas]})
    cells = cells.with_columns(
        old_ns=float(old_ns), pair=0, title=pl.lit("head"), **usual | columns
    )
    return chance._tested(cells, 4, total_ns)["changed"].arg_true().to_list()


@pytest.mark.parametrize(
    ("deltas", "found"),
    [
        ([0, 0, 1000], []),
        ([0, 0, 1001], [2]),
        ([0, 0, -900], []),  # the limit is that of the shorter time: 910
        ([0, 0, -920], [2]),
        ([500, 500, 500], []),
        ([501, 501, 0], [0, 1, 2]),  # 0 is within a call's limit of the others
        ([1000, 1000, 0], [0, 1, 2]),
        ([1400, 1400, 300], [0, 1]),
        ([1900, 1900, 1900, 700, 890], [0, 1, 2]),
        ([-2400, -2400, -2400, -100], [0, 1, 2]),
        ([1900, 1900, 1900, 900, 950], [0, 1, 2, 3, 4]),
    ],
)
def test_an_op_changes_in_one_place_by_a_calls_limit_or_in_most_by_a_runs(deltas, found):
    assert changed(deltas) == found


def test_fewer_runs_raise_the_limit():
    limit = 1000 * sqrt(1 + 1 / 4)
    for runs in ({"old_runs": 1, "runs": 4}, {"old_runs": 4, "runs": 1}):
        assert changed([0, 0, 0, limit - 1, limit + 1], **runs) == [4]


@pytest.mark.parametrize(
    ("old_ns", "total_ns", "least_ns"), [(10_000, 0, 250), (1000, 0, 100), (1000, 3e7, 300)]
)
def test_a_change_without_noise_must_still_be_large_enough_to_matter(old_ns, total_ns, least_ns):
    deltas = [0, 0, 0, least_ns - 1, least_ns + 1]
    assert changed(deltas, old_ns, total_ns, call_sd=0.0, run_sd=0.0) == [4]


@pytest.mark.parametrize(("from_repeats", "found"), [(True, []), (False, [4])])
def test_noise_that_is_only_guessed_hides_no_more_than_15_percent(from_repeats, found):
    assert changed([0, 0, 0, 1499, 1501], call_sd=0.1, from_repeats=from_repeats) == found


ROWS = pl.DataFrame(
    {"pair": [0, 0, 1], "error_ns": [1.0, 2, 4], "delta": [10.0, 20, 70], "old_ns": [2000.0] * 3}
)


def test_errors_add_up_within_an_op_and_as_squares_between_ops():
    assert chance.interval(ROWS) == approx((100 - 5 * Z, 100 + 5 * Z), abs=0.03)


def test_a_whole_runs_interval_includes_the_drift_of_both_sides():
    half = Z * sqrt(5**2 + 12**2 * (1 / 1 + 1 / 4))  # 12 ns is 0.2% of the total
    whole = side(6000), side(*[6100] * 4)
    assert chance.interval(ROWS, whole) == approx((100 - half, 100 + half), abs=0.1)


@pytest.mark.parametrize(
    ("before", "after", "half"),
    [
        ([100, 200, 300], [0, 100, 300, 400], 4.032 * sqrt(120_000 / 5 * (1 / 3 + 1 / 4))),
        ([100], [0, 0, 0, 200, 200, 200], 4.032 * sqrt(60_000 / 5 * (1 + 1 / 6))),
        ([], [0, 0, 0, 200, 200, 200], 4.032 * sqrt(60_000 / 5 * (1 + 1 / 6))),
    ],
)
def test_totals_that_vary_widen_it_to_a_two_sample_t_interval(before, after, half):
    low, high = chance.interval(ROWS, (side(*before, runs=3), side(*after)))
    assert (high - low) / 2 == approx(half, rel=0.01)


def test_a_part_of_the_runs_has_its_share_of_the_totals_interval():
    sides = side(11_000, 12_000, 13_000), side(20_000, 21_000, 22_000, 23_000)
    whole, part = (chance.interval(ROWS, sides, is_part=one)[1] - 100 for one in (False, True))
    assert part == approx(whole * 6000 / 12_000)


def test_it_takes_three_runs_in_all_for_totals_to_show_noise():
    assert chance._half_width_from_totals(side(100), side(300)) == 0
    assert chance._half_width_from_totals(side(100), side(300, 320)) > 100


def run_set(times, runs=1):
    """One op in as many layers as `times`."""
    slots = pl.DataFrame({"slot": range(len(times)), "value": times, "title": ["x"] * len(times)})
    calls = pl.concat(slots.with_columns(run=run) for run in range(runs))
    return SimpleNamespace(slots=slots, calls=calls, runs=runs)


def paired(before, after, **columns):
    rows = pl.DataFrame({"old_ns": before, "ns": after, "slot": range(len(after))})
    usual = {"pair": 1, "title": pl.lit("x"), "old_partial": False, "partial": False}
    return rows.with_columns(
        old_slot="slot", delta=pl.col("ns") - pl.col("old_ns"), **usual | columns
    )


@pytest.mark.parametrize("runs", [1, 2])
def test_the_differences_between_single_passes_are_evidence_of_noise(runs):
    before, after = [10.0, 20, 30], [13.0, 25, 37]
    rows = paired(before, after, slot=pl.col("slot").cast(pl.Int64))
    calls = chance._evidence(rows, run_set(before), run_set(after, runs))
    found = dict(calls.group_by("unit").agg("value").rows())
    # 3, 5 and 7 less their mean, with half the variance, about the faster side's mean
    differences = {5: approx([20 - sqrt(2), 20, 20 + sqrt(2)])} if runs == 1 else {}
    assert found == {3: before, 4: after * runs} | differences


@pytest.mark.parametrize(
    ("spread", "typical", "kept"),
    [(39, 10, True), (41, 10, False), (79, 20, True), (81, 20, False)],
)
def test_a_side_with_four_times_the_usual_sd_has_changed_and_is_not_noise(spread, typical, kept):
    # An op's mean and sd before and after. The first is quiet before, at 1%.
    ops = [((1000, 10), (2000, 2 * spread)), *[((500, typical / 2), (500, typical / 2))] * 2]
    calls = pl.DataFrame(
        {"pair": pair, "source": source, "unit": 3 * pair + source, "run": 0, "place": step}
        | {"value": float(mean + step * sd)}
        for pair, sides in enumerate(ops)
        for source, (mean, sd) in enumerate(sides)
        for step in (-1, 0, 1)
    )
    assert (1 in chance._without_changed_layers(calls)["unit"]) == kept


def without_repeats(after, **columns):
    same = {"name": 0, "old_name": 0, "cores": 64, "old_cores": 64, "pair": "slot"}
    rows = paired([10_000.0] * len(after), after, **same | columns)
    sds, critical_value = chance._relative_sds_without_repeats(rows, 10)
    assert not sds["from_repeats"].any()
    return sds["call_sd"].mean(), critical_value


SCATTERED = [19_900.0, 20_100.0] * 4  # twice as slow, and 0.5% to either side


def test_with_no_repeats_the_scatter_about_the_median_ratio_is_the_noise():
    sd, critical_value = without_repeats(SCATTERED)
    assert sd == approx(0.005 / sqrt(2), rel=0.01)
    assert 3 < critical_value < 10
    assert without_repeats([9000.0, 11_000.0] * 4)[0] == approx(0.02)  # no more than the default


@pytest.mark.parametrize(
    "other", [{"name": 1}, {"cores": 8}, {"partial": True}, {"old_partial": True}]
)
def test_ops_that_changed_or_lack_a_chip_say_nothing_of_noise(other):
    assert without_repeats(SCATTERED, **other) == approx((0.02, 50))


def test_a_rows_error_is_that_of_the_difference_of_two_means():
    rows = paired([900.0, None, 900.0], [800.0, 800.0, None], old_unit="slot", unit="slot")
    rows = rows.with_columns(name=0, old_name=0, cores=1, old_cores=1)
    old, new = run_set([300.0]), run_set([800.0], runs=4)
    old.runs = 9
    old.one_repeat = False
    found = chance.with_significance(rows, old, new)
    assert found["error_ns"].to_list() == approx([0.02 * ns for ns in (500, 400, 300)])
    assert found["significant"].to_list() == [False] * 3  # each is in both, but two lack a time


def test_noise_from_repeats_is_a_share_of_the_ops_time():
    times = [9900.0, 10_100.0] * 8
    after = times[::-1]  # each side varies by 1%, and their differences over sqrt(2) by 1.4%
    sds, _ = chance._relative_sds(paired(times, after), run_set(times), run_set(after), 1)
    _, call_sd, run_sd, from_repeats = sds.row(0)
    assert 0.01 < call_sd < run_sd < 0.014
    assert from_repeats


@pytest.mark.parametrize(
    ("after", "significant", "only_in"),
    [
        ("h ab ab ab ab t", [], None),
        ("h xb xb xb xb t", ["a", None], None),
        ("h ab ab ab Ab t", ["a"], ["layer 4"]),
        ("h Ab Ab Ab Ab t", ["a"], None),
    ],
)
def test_one_repeat_names_the_layers_that_changed_unless_all_did(after, significant, only_in):
    times = [[2000.0 if op == "A" else 1000.0 for op in after.replace(" ", "")], [1000.0] * 8]
    sides = [sample(model) for model in (after.lower(), "h ab ab ab t")]
    new, old = (
        run_set_of(
            [replace(one, calls=one.calls.with_columns(kernel_duration=pl.Series(ns)))],
            one_repeat=True,
        )
        for one, ns in zip(sides, times, strict=True)
    )
    rows = pair_up(old, new).with_columns(delta=pl.col("ns") - pl.col("old_ns"))
    found = chance.with_significance(rows, old, new).filter("significant")
    assert found["old_name"].to_list() == significant
    assert found["only_in"].to_list() == [only_in] * len(found)


def layers(*times):
    """Each layer's ops after. Before, they took 1,000 ns each."""
    return pl.DataFrame(
        {"title": f"layer {n}", "unit": unit, "old_ns": 1000.0, "ns": float(ns)}
        for n, layer in enumerate(times, 1)
        for unit, ns in enumerate(layer)
    )


STEADY = [[1000] * 4] * 3


@pytest.mark.parametrize(
    ("last", "limit_ns", "moved"),
    [
        ([1200, 1200, 1200, 1000], 0, [1, 1, 1, 0]),
        ([800, 800, 800, 1000], 0, [-1, -1, -1, 0]),
        ([1200, 1200, 1095, 1085], 0, [1, 1, 1, 1]),  # the layer moved by 16.6%
        ([1200, 1200, 1095, 1075], 0, [1, 1, 1, 0]),
        ([1200] * 4, 399, [1] * 4),  # four limits add up to twice one
        ([1200] * 4, 401, None),
        ([1026] * 4, 0, [1] * 4),
        ([1024] * 4, 0, None),
    ],
)
def test_an_op_moves_with_its_layer_if_it_moves_half_as_far(last, limit_ns, moved):
    found = by_layer.moved_with_layer(layers(*STEADY, last), pl.col("ns") * 0 + limit_ns)
    assert found.to_list() == ([0] * 12 + moved if moved else [None] * 16)


def test_a_slowdown_that_every_layer_shares_is_no_layers_own():
    def moved(last):
        cells = layers(*[[2000]] * 3, [last])
        return by_layer.moved_with_layer(cells, pl.col("ns") * 0).to_list()

    assert (moved(2049), moved(2051)) == ([None] * 4, [0, 0, 0, 1])


@pytest.mark.parametrize(("last", "after"), [(1156, 1156), (1158, 1000)])
def test_a_layer_five_sds_from_the_others_is_scaled_to_their_level(last, after):
    # A quarter lie within 1% of the median, so the sd is 1% / 0.319, and five are 15.7%.
    others = [970, 980, 990, 1000, 1010, 1020]
    calls = layers(*([ns] for ns in [*others, last])).with_columns(value="ns", source=0)
    assert by_layer.levelled(calls).sort("title")["value"].to_list() == approx([*others, after])
