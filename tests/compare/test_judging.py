"""Matching a run with targets, and judging it. See `made_sample` for the notation."""

from collections import Counter
from math import hypot, log
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from pytest import approx

from made_sample import described, sample
from tenspeed.compare.diff import _verdict
from tenspeed.compare.judge import Verdict, _if_sure, judge
from tenspeed.compare.layer_targets import ByLayer, layer_targets
from tenspeed.compare.match import _best_windows, match, stops_early
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import (
    FIRST,
    GAP,
    HEAD,
    KERNEL,
    LAYER,
    MARGINS,
    MID,
    MODEL,
    TAIL,
    TOTAL,
    LayerTarget,
    Method,
    Record,
    Targets,
)


def keys(letters):
    seen = Counter()
    for letter in letters:
        yield f"{letter.lower()}_{seen[letter.lower()]}", described(letter).input_sizes
        seen[letter.lower()] += 1


def foreign(groups, ns=1000, margin=0.05):
    """As tt-metal writes them: {group: its ops}."""
    entry = {KERNEL: ns, MARGINS[KERNEL]: margin}
    entries = {group: {key: {**entry} for key, _ in keys(ops)} for group, ops in groups.items()}
    return Targets("targets", entries, None)


def ours(groups, layers=(), margin=0.05, **more):
    ops = {group: [*keys(letters)] for group, letters in groups.items()}
    about = {"total_margins": {}, "ops": ops} | more
    record = Record(1, "wormhole", 1, 64, 1, "warm", Method(), [*layers], **about)
    return Targets("targets", foreign(groups, margin=margin).groups, record)


def layered(count, **more):
    groups = {HEAD: "h", FIRST: "ab", MID: "ab", TAIL: "t"}
    return ours(groups, [FIRST] + [MID] * (count - 1), **more)


@pytest.mark.parametrize(
    ("run", "refusal"),
    [
        ("abxyz", None),
        ("axyz", "only 25% of the ops are in both"),
        ("xb", None),  # half of the shorter side
        ("abCD", None),
        ("aBCD", "only 25% of the ops have the same shapes"),
        ("A", "only 0% of the ops have the same shapes"),
        ("a", None),
    ],
)
def test_targets_are_another_models_if_under_half_of_the_ops_or_shapes_agree(run, refusal):
    if refusal:
        with pytest.raises(TenspeedError, match=refusal):
            match(sample(run), ours({MODEL: "abcd"}))
    else:
        assert match(sample(run), ours({MODEL: "abcd"})).paired_share >= 0.5


def test_a_match_counts_the_ops_that_are_unpaired_on_either_side():
    found = match(sample("axCyzd"), ours({MODEL: "abcde"}))
    assert found.missing == {(MODEL, "b_0"), (MODEL, "e_0")}
    assert found.keys.filter("new")["name"].to_list() == [*"xyz"]
    assert (found.cost, found.unreached) == ((5, 0), 0)
    assert (found.paired_share, found.same_inputs_share) == approx((3 / 5, 2 / 3))
    lone = match(sample("a"), ours({MODEL: "a"}))
    assert (lone.paired_share, lone.same_inputs_share) == (1, 1)


def test_a_run_that_stops_early_has_the_first_layers():
    run = sample("h ab ab a")
    found = match(run, layered(4))
    assert found.keys["layer"].to_list() == [None, 1, 1, 2, 2, 3]
    assert "it has the first 6 of the targets' 10 ops" in stops_early(run, found)[0]


def test_a_run_with_fewer_layers_and_no_tail_is_whole_if_the_targets_have_none():
    targets = ours({HEAD: "h", FIRST: "ab", MID: "ab"}, [FIRST, MID, MID, MID])
    found = match(sample("h ab ab "), targets)
    assert (found.unreached, found.missing) == (0, set())


def test_each_further_layer_joins_the_group_that_is_most_like_it():
    groups = {HEAD: "h", FIRST: "ax", MID: "ab", f"{MID}-2": "abcde", TAIL: "t"}
    targets = ours(groups, [FIRST, MID, f"{MID}-2"])
    found = match(sample("h ax abcde abcd ax abc t"), targets)
    assert found.keys.filter(name="a")["group"].to_list() == [FIRST, *[f"{MID}-2"] * 2, MID, MID]


def test_by_name_the_times_break_a_tie_in_unpaired_ops():
    found = match(sample("abxyz", {"a": 2000, "b": 250}), foreign({MODEL: "abc"}))
    assert found.cost == approx((4, log(2) + log(4)))
    assert found.paired_share == approx(2 / 3)
    untimed = match(sample("a", {"a": 0}), foreign({MODEL: "a"}, ns=None))
    assert (untimed.cost, untimed.paired_share) == ((0, 0), 1)


def test_a_group_that_the_run_lacks_is_missing():
    found = match(sample(" ab ab t"), foreign({HEAD: "h", FIRST: "ab", MID: "ab", TAIL: "t"}))
    assert found.missing == {(HEAD, "h_0")}


@pytest.mark.parametrize(
    ("run", "layer", "windows"),
    [
        ("habct", "abc", [(1, 4)]),
        ("abxxxc", "abc", [(0, 6)]),
        ("abxxxxc", "abc", [(0, 2)]),  # over twice the layer's length
        ("abcxxxxd", "abcd", [(0, 8)]),  # an op of the layer outweighs four others
        ("abcdxxxxxe", "abcde", [(0, 4), (0, 10)]),
        ("aab", "ab", [(1, 3)]),
        ("xyz", "ab", [(0, 3)]),
    ],
)
def test_a_lone_layer_is_the_window_with_most_of_its_ops_and_few_others(run, layer, windows):
    assert _best_windows(sample(run), foreign({LAYER: layer})) == windows


@pytest.mark.parametrize(("layer", "title"), [("xabt", "layer 2"), ("xyabt", LAYER)])
def test_a_repeat_of_under_half_the_targets_layer_is_a_loop_inside_it(layer, title):
    found = match(sample("xy ab ab t"), foreign({LAYER: layer}))
    assert [part.title for part in found.parts] == [title]


def verdicts(run, targets):
    return {(one.group, one.key): one for one in judge(run, targets, match(run, targets))}


def timed(model, *times):
    run = sample(model)
    calls = run.calls.with_columns(pl.Series(KERNEL, times, pl.Float64))
    return sample(model, calls=calls)


@pytest.mark.parametrize(
    ("ns", "kind"), [(1250, "ok"), (1251, "slower"), (750, "ok"), (749, "faster")]
)
def test_a_time_at_its_very_limit_passes_alone_and_as_a_total(ns, kind):
    found = verdicts(timed("a", ns), foreign({MODEL: "a"}, margin=0.25))
    assert [one.kind for one in found.values()] == [kind] * (2 if kind == "ok" else 1)
    assert found[MODEL, "a_0"].percent == approx((ns - 1000) / 10)


@pytest.mark.parametrize(
    ("margin", "shared", "percent"), [(0.05, None, 2.5), (0.05, 0.03, 3), (0.026, None, 1.5)]
)
def test_a_totals_margin_is_the_widest_of_its_ops_its_own_and_the_least(margin, shared, percent):
    targets = ours({MODEL: "abcde"}, margin=margin, total_margins={MODEL: shared} if shared else {})
    total = verdicts(timed("abcde", 1026, 1026, 1026, 1026, 9000), targets)[MODEL, TOTAL]
    assert (total.measured_ns, total.target_ns) == (4104, 4000)  # without the op that failed
    assert total.margin_percent == approx(percent)
    assert total.kind == ("ok" if shared else "slower")


def test_an_op_with_a_target_of_nothing_adds_nothing_to_the_total():
    targets = foreign({MODEL: "abc"})
    targets.groups[MODEL]["c_0"][KERNEL] = 0
    total = verdicts(timed("abc", 1000, 1010, 0), targets)[MODEL, TOTAL]
    assert (total.measured_ns, total.target_ns) == (2010, 2000)
    assert total.margin_percent == approx(hypot(50, 50) / 20, abs=1e-9)


def test_the_least_change_that_matters_is_shared_among_an_ops_layers():
    found = verdicts(sample("h ab ab ab ab ab t"), layered(5, min_change_ns=400))
    assert [found[group, "a_0"].margin_percent for group in (FIRST, MID)] == approx([40, 10])


@pytest.mark.parametrize(
    ("group", "target", "judged"), [(LAYER, 1, False), (LAYER, 2, True), (MODEL, 1, True)]
)
def test_gaps_are_judged_but_for_the_first_and_galaxys_placeholder(group, target, judged):
    run, targets = sample("ab", gap=500, kind="replay"), foreign({group: "ab"})
    for entry in targets.groups[group].values():
        entry |= {GAP: target, MARGINS[GAP]: 0.1}
    gaps = [one.key for one in judge(run, targets, match(run, targets)) if one.metric == GAP]
    assert gaps == ["b_0"] * judged


def with_layer_targets(margin=0.03, total=0.04, **more):
    op = LayerTarget(margin, [1.0] * 4)
    return layered(5, by_layer={MID: {"a_0": op, "b_0": op, TOTAL: LayerTarget(total)}}, **more)


def last_layer(a, b):
    return timed("h ab ab ab ab ab t", *[1000] * 9, a, b, 1000)


@pytest.mark.parametrize(
    ("ns", "how", "slower"),
    [
        (1150, {}, False),
        (1151, {}, True),
        (1190, {"margin": 0.191}, False),
        (1190, {"margin": 0.189}, True),
        (1190, {"min_change_ns": 191}, False),
    ],
)
def test_one_op_in_one_layer_fails_only_beyond_15_percent_and_its_margins(ns, how, slower):
    one = verdicts(last_layer(ns, 1000), with_layer_targets(**how))[MID, "a_0"]
    assert (one.kind, one.layers) == (("slower", ("layer 5",)) if slower else ("ok", ()))
    assert one.layers_percent == (approx((ns - 1000) / 10) if slower else None)


@pytest.mark.parametrize(
    ("a", "b", "layers"),
    [(1040, 1039, ()), (1040, 1041, ("layer 5",)), (1079, 9000, ()), (1081, 9000, ("layer 5",))],
)
def test_a_layers_total_may_grow_by_as_many_ns_whichever_ops_are_left_in_it(a, b, layers):
    assert verdicts(last_layer(a, b), with_layer_targets())[MID, TOTAL].layers == layers


def test_a_slower_op_of_the_first_layer_names_that_layer():
    found = verdicts(timed("h ab ab t", 2000, 1200, *[1000] * 4), layered(2))
    named = {key: (one.layers, one.layers_percent) for key, one in found.items() if one.layers}
    assert named == {(FIRST, "a_0"): (("layer 1",), approx(20))}


def test_the_slower_layers_percent_is_of_their_sum():
    times = ByLayer([2, 3, 4], np.array([100.0, 300, 330]), np.array([100.0, 200, 300]))
    assert times.slower(np.full(3, 29)) == ([3, 4], approx(26))
    assert times.slower(np.full(3, 100)) == ([], None)


def test_layer_targets_are_ratios_to_the_mean_for_ops_timed_in_several_layers():
    times = {"a": [100, 200, 400], "b": [0, 3000], "once": [5], "untimed": [7, 7]}
    calls = pl.DataFrame(
        {"unit": unit, "run": 0, "place": place, "value": float(ns)}
        for unit, own in enumerate(times.values())
        for place, ns in enumerate(own)
    )
    units = {"unit": range(4), "group": [*"xyzx"], "key": [*times], "layers": [3, 2, 1, 3]}
    found = layer_targets(calls, pl.DataFrame(units), None)
    # 100 ns is 42.9% of a's mean. Only x's first two layers have both ops: 107 and 207 ns.
    assert found == {
        "x": {"a": LayerTarget(0.429, [0.429, 0.857, 1.714]), TOTAL: LayerTarget(0.637)},
        "y": {"b": LayerTarget(0.15, [0.001, 2]), TOTAL: LayerTarget(0.15)},
    }


@pytest.mark.parametrize(("sign", "word"), [(1, "slower"), (-1, "faster")])
@pytest.mark.parametrize(
    ("total", "changes", "moved"),
    [
        ((0.5, 50), (0, 0), True),
        ((0, 50), (0, 0), False),
        ((-50, 51), (11, 30), True),
        ((-50, 51), (10, 30), False),
        ((-50, 50), (11, 30), False),
        ((-51, 50), (11, 30), False),
    ],
)
def test_a_diff_moves_with_its_total_or_with_changes_that_the_total_bears_out(
    total, changes, moved, sign, word
):
    intervals = (sorted(sign * ns for ns in one) for one in (total, changes))
    assert _verdict(*intervals, 10_000) == (word if moved else "same")


@pytest.mark.parametrize(
    ("kind", "metric", "partial", "collective", "sure"),
    [
        ("slower", KERNEL, True, False, True),  # the true time can only be longer
        ("slower", KERNEL, True, True, False),
        ("slower", GAP, True, False, False),
        ("faster", KERNEL, True, False, False),
        ("faster", KERNEL, False, True, True),
        ("ok", KERNEL, True, True, True),
    ],
)
def test_a_change_in_an_op_that_lacks_a_chip_may_be_none(kind, metric, partial, collective, sure):
    one = Verdict(MODEL, "a_0", metric, kind, 5, 4)
    found = _if_sure(one, [{"partial": partial, "collective": collective}])
    assert (found.kind, found.percent) == ((kind, 25) if sure else ("unmeasured", None))


def test_a_layer_that_was_always_slow_is_held_to_its_own_ratio():
    op = LayerTarget(0.03, [0.9, 0.9, 0.9, 1.3])
    targets = layered(5, by_layer={MID: {"a_0": op, "b_0": LayerTarget(0.03, [1.0] * 3)}})
    run = timed("h ab ab ab ab ab t", *[1000] * 3, *[900, 940] * 3, 1300, 1180, 1000)
    assert {one.kind for one in verdicts(run, targets).values()} == {"ok"}


def test_an_op_whose_entry_was_deleted_or_whose_key_another_op_has_is_new():
    targets = ours({MODEL: "abc"})
    del targets.groups[MODEL]["b_0"]
    run = sample("Aabc")
    found = judge(run, targets, match(run, targets))
    assert [(one.key, one.kind) for one in found[:3]] == [
        ("a_0", "new"),
        ("a_0", "ok"),
        ("b_0", "new"),
    ]


@pytest.mark.parametrize("other", [{"devices": 2}, {"chip": SimpleNamespace(arch="blackhole")}])
def test_targets_are_for_one_kind_and_number_of_chips(other):
    with pytest.raises(TenspeedError, match="another chip or mesh"):
        match(sample("ab", **other), ours({MODEL: "ab"}))
    assert match(sample("ab", chip=SimpleNamespace(arch=None)), ours({MODEL: "ab"}))


def test_with_no_layers_all_is_the_tail_of_targets_that_have_only_that():
    assert match(sample("abc"), foreign({TAIL: "abc"})).keys["group"].to_list() == [TAIL] * 3
    assert match(sample("h ab ab t"), foreign({TAIL: "t"})).keys["name"].to_list() == ["t"]


def test_a_window_that_pairs_well_is_still_judged_against_the_whole_pass():
    found = match(sample("abuvwxyz"), foreign({LAYER: "abcd"}))
    assert (found.paired_share, found.same_inputs_share, found.unreached) == (2 / 4, 1, 0)
