"""The figures that `baseline` writes and `check` judges by, on times with no noise added."""

import json

import pytest

import made
import tenspeed
from made import SKEW, Run, eager, op, replayed, spell

KERNEL, MARGIN = "kernel_duration", "kernel_duration_relative_margin"
GAP_MARGIN = "op_to_op_duration_relative_margin"
SKEW_MARGIN = "first_to_last_start_relative_margin"
MODEL = "h abcde abcde abcde t"


def baseline(*runs, **options):
    return tenspeed.baseline(map(made.load, runs), **options)


def judged(rows, targets, **options):
    result = tenspeed.check(made.load(rows), targets, **options)
    return {one.key: one for one in result.verdicts if one.metric == KERNEL}


@pytest.fixture
def by_hand(tmp_path):
    """A targets file of one group, with margins of 5%."""

    def write(group="model", **times):
        entries = {f"{name}_0": {KERNEL: ns, MARGIN: 0.05} for name, ns in times.items()}
        (tmp_path / "t.json").write_text(json.dumps({group: entries}))
        return tmp_path / "t.json"

    return write


def test_a_target_is_the_mean_of_the_runs_to_a_tenth_of_a_nanosecond():
    runs = (eager(*spell("abcd", ns)) for ns in (10_000, 10_001, 10_003))
    assert baseline(*runs).targets.groups["model"]["a_0"] == {KERNEL: 10_001.3, MARGIN: 0.025}


def test_margins_are_rounded_up_and_a_gap_of_nothing_can_still_have_one():
    ops = [one | {"wait": 0} for one in spell(MODEL, b=3000)]
    entry = baseline(replayed(ops, replays=3)).targets.groups["decoder-mid"]["b_0"]
    assert (entry[MARGIN], entry["op_to_op"], entry[GAP_MARGIN]) == (0.034, 1, 100)  # 100 ns each


def test_a_totals_margin_is_four_deviations_of_a_new_run():
    """The totals have an sd of 10%, and 4 * sqrt(1 + 1/3) is 4.619."""
    result = baseline(*(eager(*spell(MODEL, ns)) for ns in (9000, 10_000, 11_000)))
    assert result.targets.record.total_margins["decoder-mid"] == 0.462
    assert judged(eager(*spell(MODEL)), result.targets)["total"].margin_percent >= 46.2


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([spell("abc")], ["so margins are 15%"]),
        ([spell(MODEL) * 3], ["With one run"]),
        ([spell(MODEL)] * 2, []),
        ([spell(MODEL), spell(MODEL, h=14_000)], ["hardly guards h_0"]),
        ([spell(MODEL), spell(MODEL + "x")], ["differ in 1 op (x_0)"]),
    ],
)
def test_doubts_about_the_margins_are_said(runs, words):
    warnings = baseline(*(eager(*ops) for ops in runs)).warnings
    assert len(warnings) == len(words)
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


def test_replayed_and_eager_runs_are_not_mixed():
    with pytest.raises(tenspeed.TenspeedError, match="repeated runs of one command"):
        baseline(replayed(spell(MODEL)), eager(*spell(MODEL)))


def test_gaps_and_skew_that_the_host_sets_are_in_effect_not_judged():
    ops = [one | {SKEW: 3000, "wait": 2000} for one in spell(MODEL)]

    def margins(rows, **options):
        entry = baseline(rows, rows, **options).targets.groups["model-tail"]["t_0"]
        return entry[GAP_MARGIN], entry[SKEW_MARGIN]

    assert margins(replayed(ops)) == (0.1, 0.1)
    assert margins(eager(*ops), like="tt-metal") == (10, 10)
    run = Run().eager(*ops)
    body, tail = run.capture(*ops[:-1]), run.capture(ops[-1])
    assert margins(run.replay(body).replay(tail, trace=1).rows) == (10, 0.1)


def test_repeats_with_no_head_or_tail_are_layers_if_the_user_or_the_targets_say_so():
    rows = eager(*spell("abcde abcde"))
    assert list(baseline(rows, num_layers=1).targets.groups) == ["model"]
    layered = baseline(rows, num_layers=2).targets
    assert list(layered.groups) == ["decoder-first", "decoder-mid"]
    assert baseline(rows, update=layered).edits == []
    assert tenspeed.check(made.load(rows), layered).passed


@pytest.mark.parametrize(
    ("ns", "kind"), [(9499, "faster"), (9500, "ok"), (10_500, "ok"), (10_501, "slower")]
)
def test_an_op_at_the_very_limit_of_its_margin_passes(by_hand, ns, kind):
    verdicts = judged(eager(op("a", ns)), by_hand(a=10_000))
    one = verdicts.pop("a_0")
    assert (one.kind, one.margin_percent) == (kind, 5)
    assert one.percent == pytest.approx(ns / 100 - 100)
    assert [total.kind for total in verdicts.values()] == ["ok"] * (kind == "ok")


def test_a_totals_margin_is_the_root_sum_of_squares_of_its_ops(by_hand):
    """5% of 30 and of 40 µs make 2.5 µs."""
    verdicts = judged(eager(op("a", 31_200), op("b", 41_600)), by_hand(a=30_000, b=40_000))
    total = verdicts["total"]
    assert (total.kind, total.measured_ns, total.target_ns) == ("slower", 72_800, 70_000)
    assert total.margin_percent == pytest.approx(100 * 2.5 / 70)


def test_only_what_is_faster_and_no_failure_is_stale(by_hand):
    trace, targets = made.load(eager(*spell("abc", a=5000, b=20_000))), by_hand(a=1e4, b=1e4, c=1e4)
    lenient, strict = (tenspeed.check(trace, targets, fail_faster=on) for on in (False, True))
    assert ([one.key for one in lenient.stale], strict.stale) == (["a_0"], [])
    assert ["stale: a_0." in warning for warning in lenient.warnings] == [True, False]
    assert not any("stale" in warning for warning in strict.warnings)


def test_what_is_not_judged_is_said(by_hand):
    def warnings(rows, targets):
        return [text[:20] for text in tenspeed.check(made.load(rows), targets).warnings]

    ops = spell(MODEL)
    assert warnings(eager(*ops), by_hand("decoder-mid", **dict.fromkeys("abcde", 1e4))) == [
        "7 ops of 17 are in n"
    ]
    of_replay = baseline(replayed(ops)).targets
    assert warnings(replayed(ops), of_replay) == []
    assert "Gaps are not judged:" in warnings(eager(*ops), of_replay)
    assert warnings(eager(*ops), baseline(eager(*ops), like="tt-metal").targets) == []


def test_other_numbers_of_layers_are_a_warning():
    targets = baseline(eager(*spell(MODEL))).targets
    [warning] = tenspeed.check(made.load(eager(*spell("h abcde abcde t"))), targets).warnings
    assert "has 2 layers, but the targets are from 3 layers" in warning


@pytest.mark.parametrize(
    ("letters", "refusal"),
    [
        ("abwxyz", None),
        ("awxyz", "only 25% of the ops are in both"),
        ("abCD", None),
        ("aBCD", "only 25% of the ops have the same shapes"),
    ],
)
def test_half_of_the_ops_and_of_their_shapes_make_the_same_model(letters, refusal):
    targets = baseline(eager(*spell("abcd"))).targets
    if refusal:
        with pytest.raises(tenspeed.TenspeedError, match=refusal):
            judged(eager(*spell(letters)), targets)
    else:
        assert judged(eager(*spell(letters)), targets)["a_0"].kind == "ok"


def test_more_layers_of_two_kinds_each_find_their_own_targets():
    def rows(repeats):
        return eager(*spell("h" + "abcdefgh abcdefxy" * repeats + "t"))

    assert tenspeed.check(made.load(rows(5)), baseline(rows(3)).targets).passed


def test_an_update_says_what_each_figure_was_and_widens_a_margin_only_to_100_ns():
    old = baseline(*[eager(*spell("abcdefgh"))] * 2).targets
    result = baseline(
        *(eager(*spell("abcdefg", a=ns, b=10_200)) for ns in (2999, 3002)), update=old
    )
    assert [(e.key, e.kind, e.before_ns, e.after_ns) for e in result.edits] == [
        ("a_0", "changed", 10_000, 3000.5),
        ("h_0", "removed", 10_000, None),
    ]
    entries = result.targets.groups["model"]
    assert (entries["a_0"][MARGIN], entries["b_0"]) == (0.033, {KERNEL: 10_000, MARGIN: 0.025})


def test_the_recorded_signposts_are_used_unless_others_are_given(tmp_path):
    rows = eager(made.signpost("one"), *spell("abc"), made.signpost("two"), *spell("abc", 20_000))
    path = tmp_path / "t.json"
    baseline(rows, start_signpost="one", end_signpost="two").write(path)
    assert judged(rows, path)["a_0"].measured_ns == 10_000
    assert judged(rows, path, start_signpost="two")["a_0"].measured_ns == 20_000


def test_an_update_lists_new_and_renumbered_ops_with_their_times():
    old = baseline(eager(*spell("abc"))).targets
    edits = baseline(eager(*spell("aBbc", B=7000)), update=old).edits
    assert [(e.key, e.kind, e.before_ns, e.after_ns, e.old_key) for e in edits] == [
        ("b_0", "added", None, 7000, None),
        ("b_1", "renamed", 10_000, 10_000, "b_0"),
    ]


def test_like_is_suggested_only_for_others_targets_and_only_if_it_was_not_given(by_hand):
    def suggested(targets, **options):
        warnings = tenspeed.check(made.load(eager(op("a", 20_000))), targets, **options).warnings
        return any("--like" in warning for warning in warnings)

    assert suggested(by_hand(a=10_000))
    assert not suggested(by_hand(a=10_000), like="tt-metal")
    assert not suggested(baseline(eager(op("a", 10_000))).targets)
