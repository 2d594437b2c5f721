import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenspeed.compare import align


def side(text):
    return align.OpSequence([(c, c) for c in text], [1] * len(text))


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above = row[:]
        for n, y in enumerate(b, 1):
            row[n] = above[n - 1] + 1 if x == y else max(above[n], row[n - 1])
    return row[-1]


@given(st.text("abc", min_size=1, max_size=15), st.text("abc", min_size=1, max_size=15))
def test_the_alignment_is_a_longest_one(a, b):
    pairs = sorted(align._in_order(side(a), side(b)).items())
    assert len(pairs) == longest_common(a, b)
    assert all(a[i] == b[j] for i, j in pairs)
    assert [j for _, j in pairs] == sorted({j for _, j in pairs})


@pytest.mark.parametrize("seed", range(5))
def test_long_runs_align_within_a_band(monkeypatch, seed):
    monkeypatch.setattr(align, "_MAX_CELLS", 1)
    rng = random.Random(seed)
    before = rng.choices("abcdefgh", k=1500)
    kept = [c for c in before if rng.random() > 0.05]
    after = [x for c in kept for x in (c + "z" * (rng.random() < 0.2))]
    assert len(align._in_order(side(before), side(after))) == len(kept)


@pytest.mark.parametrize(
    ("times", "partner"), [([5000, 31_000], 1), ([31_000, 5000], 0), ([40_000, 33_000, None], 1)]
)
def test_the_nearest_time_chooses_among_ops_that_are_alike(times, partner):
    one, several = (align.OpSequence([("a", "a")] * len(ns), ns) for ns in ([30_000], times))
    assert align.align(one, several) == {0: partner}
    assert align.align(several, one) == {partner: 0}


def test_noise_does_not_choose_but_shapes_do_before_times():
    one = align.OpSequence([("a", "a", "32x64")], [30_000])
    orders = [31_000, 30_000], [30_000, 31_000]
    first, second = (align.OpSequence([("a", "a", "32x64")] * 2, times) for times in orders)
    assert align.align(one, first) == align.align(one, second)
    unlike = align.OpSequence([("a", "a", "64x64"), ("a", "a", "32x64")], [30_000, 5000])
    assert align.align(one, unlike) == {0: 1}


@pytest.mark.parametrize(("traits", "pairs"), [("aXY", 1), ("XbY", 1), ("XYc", 0)])
def test_only_the_first_two_traits_are_enough_to_pair(traits, pairs):
    left, right = (align.OpSequence([tuple(text)], [1]) for text in ("abc", traits))
    assert len(align.align(left, right)) == pairs


@given(st.text("abc", min_size=1, max_size=15), st.text("abc", min_size=1, max_size=15))
def test_however_narrow_the_band_the_pairs_are_in_order_and_alike(a, b):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(align, "_MAX_CELLS", 1)
        patch.setattr(align, "_MIN_BAND_OPS", 2)
        pairs = sorted(align._in_order(side(a), side(b)).items())
    assert all(a[i] == b[j] for i, j in pairs)
    assert [j for _, j in pairs] == sorted({j for _, j in pairs})


def test_an_op_that_moved_is_paired_and_none_with_nothing():
    assert align.align(side("xabc"), side("abcx")) == {0: 3, 1: 0, 2: 1, 3: 2}
    assert align.align(side("a"), side("")) == align.align(side(""), side("a")) == {}


@pytest.mark.parametrize("at", [0, 500, 1000])
def test_a_long_insertion_fits_in_the_narrowest_band(monkeypatch, at):
    monkeypatch.setattr(align, "_MAX_CELLS", 1)
    before = list(range(1000))
    after = [*before[:at], *[-1] * 100, *before[at:]]
    assert align._in_order(side(before), side(after)) == {n: after.index(n) for n in before}
    assert align._in_order(side(after), side(before)) == {after.index(n): n for n in before}


@pytest.mark.parametrize(("other_ns", "partner"), [(1050, 0), (1100, 1)])
def test_times_within_6_percent_are_equal_and_of_equals_the_first_is_taken(other_ns, partner):
    one, two = (
        align.OpSequence([("a", "a")], [1000]),
        align.OpSequence([("a", "a")] * 2, [other_ns, 1000]),
    )
    assert align.align(two, one) == {partner: 0}
