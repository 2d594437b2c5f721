"""When two runs are the same work, and what a diff warns of. See `made_sample` for the notation."""

import polars as pl
import pytest

from made_sample import sample
from tenspeed.compare.caveats import caveats
from tenspeed.compare.missing import completed
from tenspeed.compare.one_repeat import takes_one_repeat
from tenspeed.compare.pairs import paired, run_set_of


@pytest.mark.parametrize(
    ("fewer", "more", "times", "one_repeat"),
    [
        ("h abc abc t", "h abc abc abc t", {}, True),
        ("h abc abc t", "h abc abc t", {}, False),
        ("habct", "h abc abc t", {}, False),
        ("h abc abc t", "h abcabc abcabc abcabc t", {}, True),
        ("h abc abc t", "h abcabca abcabca abcabca t", {}, False),
        ("h abcd abcd t", "h abCD abCD abCD t", {}, False),  # only half keep their shapes
        ("h abcde abcde t", "h abcDE abcDE abcDE t", {}, True),
        ("h abc abc t", "h abC abC abC t", {"c": 2000}, True),
        ("h abc abc t", "h abC abC abC t", {"c": 2001}, False),
        ("h abc abc t", "h abC abC abC t", {"C": 2001}, False),
        ("h abc abc at", "h abc abc abc t", {}, True),  # a final norm
        ("h abc abc abt", "h abc abc abc t", {}, False),  # a changed layer
        ("hab abc abc t", "h abc abc abc t", {}, False),
        ("h abc abc abt", "h abc abc abc abt", {}, True),
        ("h xyc abc abt", "h xyc xyc abc t", {}, False),
        ("h abcdef abcdef abt", "h abcdef abcdef abcdef t", {}, False),
        ("h abcdefg abcdefg abt", "h abcdefg abcdefg abcdefg t", {}, True),
    ],
)
def test_one_repeat_is_compared_if_only_the_number_of_layers_differs(
    fewer, more, times, one_repeat
):
    assert takes_one_repeat([sample(more, times), sample(fewer, times)]) == one_repeat


def filled(part, whole, **fields):
    """The part's ops, with a capital for each that it borrows, and its warning."""
    [found], _ = completed([sample(part, **fields)], [sample(whole, source="other")])
    names = (name.upper() if id is None else name for name, id in found.ops["name", "id"].rows())
    return "".join(names), "".join(found.warnings)


@pytest.mark.parametrize(
    ("part", "whole", "ops", "words"),
    [
        (
            "abc",
            "abcdef",
            "abcDEF",
            "stops early: it lacks 3 of the 6 ops of other, which take 3.00",
        ),
        ("def", "abcdef", "ABCdef", "run starts late"),
        ("ab__ef", "abcdef", "abCDef", "run lost rows"),
        ("_b_def", "abcdef", "AbCdef", "run lost rows"),
        ("__bc", "abcdef", "bc", ""),
        ("__bc", "_abcdef", "AbcDEF", "run lost rows"),  # by the calls as they are
        ("__a_c", "abcdef", "aBcDEF", "run lost rows"),  # from the start
        ("d_f", "abcdef", "ABCdEf", "run lost rows"),  # from the end
        ("abef", "abcdef", "abef", ""),  # c and d never ran
        ("abcd", "abcdef", "abcd", "either stops early or was changed"),  # a third of the ops
        ("cdef", "abcdef", "cdef", "either starts late or was changed"),
        ("abcde", "abcdefgh", "abcdeFGH", "run stops early"),
        ("abcdefghijklm", "abcdefghijklmnopqr", "abcdefghijklm", "or was changed"),
        ("abcdefghijkl", "abcdefghijklmnopqr", "abcdefghijklMNOPQR", "run stops early"),
        ("a_cdef", "abcdef", "aBcdef", "run lost rows"),
        ("abcd_f", "abcdef", "abcdEf", "run lost rows"),
        ("h a_c a_c t", "h abc abc t", "hacact", "either lost rows or was changed"),
        ("h a_c abc t", "h abc abc t", "haBcabct", "run lost rows"),
        ("h abc abc t", "h abc abc abc t", "habcabct", ""),
        ("h abc abc ", "h abc abc abc abc ", "habcabc", ""),
        (" abc abc t", " abc abc abc abc t", "abcabct", ""),
        ("hab", "h abc abc t", "habCABCT", "run stops early"),
        ("h abc abc t", "h abc abc tuvwxy", "habcabctUVWXY", "run stops early"),
        ("h abc abc t", "uvwxyh abc abc t", "UVWXYhabcabct", "run starts late"),
    ],
)
def test_what_a_run_lacks_is_filled_in_unless_it_may_be_a_change(part, whole, ops, words):
    found, warning = filled(part, whole)
    assert (found, bool(warning)) == (ops, bool(words))
    assert words in warning


@pytest.mark.parametrize("sign", [{"lacks_rows": True}, {"lost": frozenset([1])}])
def test_a_small_loss_is_no_change_if_the_file_shows_it(sign):
    assert filled("abcde", "abcdef", **sign)[0] == "abcdeF"


def test_a_small_loss_after_may_be_a_change_too():
    _, [found] = completed([sample("abcdef")], [sample("abcde")])
    assert (len(found.ops), "or was changed" in found.warnings[0]) == (5, True)


def test_runs_of_one_side_have_the_same_code_and_so_fill_each_other():
    cut, whole = sample("abcde", lacks_rows=True), sample("abcdef")
    for side in completed([sample("abcde"), whole], [whole, cut]):
        assert [(len(one.ops), one.lacks_rows) for one in side] == [(6, False)] * 2


@pytest.mark.parametrize(
    ("part", "warned"), [("ad", True), ("bdf", True), ("da", False), ("xy", False)]
)
def test_without_call_counts_a_subsequence_is_in_doubt(part, warned):
    ops, warning = filled(part, "abcdef", numbered=False)
    assert (ops, "either lost rows or was changed" in warning) == (part, warned)


def test_only_an_op_that_lost_chips_to_a_cut_is_partial():
    [found], _ = completed([sample("de", chips=[2, 1])], [sample("abcde", chips=2)])
    assert found.calls.sort("at")["partial"].to_list() == [False] * 4 + [True]
    assert [op.name for op in found.describe()] == [*"abcde"]


@pytest.mark.parametrize(
    ("part", "whole", "ops"),
    [
        ("h axc axc axc ax", "h abc abc abc abc t", "haxcaxc"),
        ("h axc axc axc axc ax", "h abc abc abc abc abc t", "haxcaxcaxc"),
        ("h axc axc ax", "h abc abc abc abc t", "haxcaxcax"),  # one layer would be left
        ("h axc axc axc ax", "h abcd abcd abcd t", "haxcaxcaxcax"),
        ("h axc axc axc tu", "h abc abc abc abc t", "haxcaxcaxctu"),
        ("h axc axc axc ax", "h abc abc abc abc a", "haxcaxcaxcax"),
    ],
)
def test_a_changed_run_that_ends_among_its_layers_loses_the_last(part, whole, ops):
    [found], _ = completed([sample(part)], [sample(whole)])
    assert ("".join(found.ops["name"]), len(found.calls)) == (ops, len(ops))
    if found.warnings:
        assert (found.stack.edges, found.stack.kinds) == (
            (*range(1, len(ops) + 1, 3),),
            (0,) * (len(ops) // 3),
        )


def warned(before, after, left_out=0, one_repeat=False):
    sides = [side if isinstance(side, list) else [side] for side in (before, after)]
    run_sets = [run_set_of(side, one_repeat=one_repeat) for side in sides]
    return " ".join(caveats(sides, run_sets, paired(*run_sets), left_out))


def test_repeats_that_differ_by_over_5_percent_may_be_of_different_builds():
    def runs(ns):
        return [sample("a"), sample("a", {"a": ns})]

    assert not warned(runs(1050), runs(1000))
    assert "The runs after take from 1.00 µs to 1.05 µs" in warned(runs(1000), runs(1051))


@pytest.mark.parametrize(
    ("before", "after", "times", "words"),
    [
        ("abcd", "abxyz", {}, ""),
        ("abcde", "abxyz", {}, "share only 2 ops"),
        ("ab", "Ab", {}, ""),
        ("ab", "Ab", {"a": 1500}, "take 60.0% of the time have other shapes"),
        ("ab", "abxy", {}, ""),
        ("ab", "abxyz", {}, "2 ops before and 5 after"),
        ("h ab ab t", "hababt", {}, ""),
        ("h ab ab t", "h ab ab ab t", {}, "(before and after: 2 and 3), but the repeats are not"),
    ],
)
def test_signs_of_another_workload_are_warned_of(before, after, times, words):
    warning = warned(sample(before, times), sample(after, times))
    assert words in warning if words else not warning


@pytest.mark.parametrize(
    ("then", "now", "told"),
    [(0, 20, False), (0, 21, True), (200, 300, False), (200, 301, True), (200, 99, True)],
)
def test_gaps_are_told_of_if_they_moved_by_half_and_by_2_percent_of_the_kernels(then, now, told):
    sides = [sample("h ab ab t", gap=gap, kind="replay") for gap in (then, now)]
    assert ("The gaps went from" in warned(*sides)) == told
    assert "gaps" not in warned(*sides, left_out=1) + warned(*sides, one_repeat=True)


def test_ops_that_lack_a_chip_on_either_side_are_counted():
    def lacking(*partial):
        whole = sample("abc")
        return sample("abc", calls=whole.calls.with_columns(partial=pl.Series(partial)))

    warning = warned(lacking(True, False, False), lacking(False, True, False))
    assert warning.startswith("Some chip has no time for 2 ops of 3.")
    assert not warned(sample("h ab ab t"), sample("h ab ab t", kind="cold"))


def test_a_replay_against_an_eager_pass_is_warned_of_but_not_its_gaps():
    assert warned(sample("ab", kind="replay"), sample("ab", gap=900)) == (
        "Only some of the runs have a replay. Collectives take longer without one."
    )
