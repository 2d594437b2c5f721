"""Both sides of each limit in the search for passes and layers. An op is a letter."""

from itertools import accumulate

import polars as pl
import pytest

from tenspeed.trace import cuts, layers
from tenspeed.trace.eager import EagerRun, Flaw, _has_layers
from tenspeed.trace.passes import Pass, find_passes, fullest
from tenspeed.trace.repeats import Repeat


def others(count):
    """So many ops, each unlike any other."""
    return "".join(map(chr, range(1000, 1000 + count)))


def eager(text, late=False, signposts=()):
    """| is a pause before the next op, and ! a longer one."""
    pauses, marked = {"|": 10**6, "!": 10**7}, text.replace(" ", "")
    ops = [(c, pauses.get(b, 900)) for b, c in zip(f" {marked}", marked, strict=False)]
    letters, waits = zip(*(op for op in ops if op[0] not in pauses), strict=True)
    return EagerRun("".join(letters), pl.Series(waits), frozenset(signposts), late)


def shown(text, spans):
    marks = {None: "", Flaw.UNFINISHED: ">", Flaw.NO_START: "<", Flaw.LOST_ROWS: "_"}
    return " ".join(text[one.start : one.stop] + marks.get(one.flaw, "?") for one in spans)


@pytest.mark.parametrize(
    ("waits", "is_pause"),
    [
        ([100_000], False),
        ([100_001], True),
        ([200_000, 100_000], False),
        ([200_001, 100_000], True),
    ],
)
def test_a_pause_is_over_100_us_and_twice_any_other_gap(waits, is_pause):
    run = EagerRun("ab"[: len(waits)], pl.Series(waits), frozenset(), starts_late=True)
    assert [one.flaw for one in run.passes()] == [None if is_pause else Flaw.NO_START]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("aXbcdb |acdb", "aXbcdb acdb"),
        ("aXb!c |abc", "aXbc abc"),  # a pause before a new op is its compilation
        ("aXbcd |abd", "aXbcd abd"),
        ("aXYbcd |abd", ""),
        ("Haabcdef |Ha", "Haabcdef Ha>"),
        ("Habcdef |Ha", ""),
        ("HabHcdefg |Ha", ""),
        ("stuvwxyHab |Ha", "stuvwxyHab Ha>"),
        ("rstuvwxyHab |Ha", ""),
    ],
)
def test_a_cold_pass_may_be_followed_by_a_start_that_is_within_its_first_eight_ops(text, found):
    run = eager(text)
    assert shown(run.text, run._cold_then_warm()) == found


@pytest.mark.parametrize(
    ("run", "start"),
    [
        (eager("sab |cdab |cdab |c"), (3, True)),
        (eager("sa |bcda |bcda |bc"), (2, True)),
        (eager("sabc |dabc |dabc"), (4, True)),
        (eager("sabcdabcdabc"), (1, False)),
        (eager("sabcdabcdabc", signposts=[("run", 4), ("run", 8)]), (4, True)),
        (eager("sabcdabcdabc", signposts=[("run", 1), ("run", 5)]), (1, True)),
        (eager("sabcdabcdabc", signposts=[("run", 1), ("other", 5)]), (1, False)),
        (eager("dabcdabcdab"), (0, False)),
        (eager("dabcdabcdab", late=True), (3, False)),
        (eager("d |abcd |abcd |ab", late=True), (1, True)),
    ],
)
def test_the_first_copy_starts_where_a_pause_or_a_signpost_says(run, start):
    assert run._phase(Repeat(int(run.text[0] == "s"), len(run.text), 4)) == start


@pytest.mark.parametrize(
    ("text", "late", "found"),
    [
        ("abcabc", True, "abc abc"),
        ("bcabcabc", True, "bcabcabc<"),
        ("bc |abc |abc", True, "bc< abc abc"),
        ("aXbc |abc |abc |a", False, "aXbc abc abc a>"),
        ("habct |h", False, "habct h>"),
    ],
)
def test_what_comes_before_the_copies_is_a_pass_if_it_has_their_ops(text, late, found):
    run = eager(text, late)
    assert shown(run.text, run.passes()) == found


@pytest.mark.parametrize(("before", "found"), [(35, 2), (36, 0)])
def test_a_model_that_begins_again_is_over_a_third_of_the_file(before, found):
    assert len(eager(others(before) + "abcdefghij |abcdefgh")._begun_again()) == found


@pytest.mark.parametrize(
    ("layer", "rest", "layered"),
    [("abcdefgh", 8, True), ("abcdefgh", 9, False), ("abcdefg", 0, False)],
)
def test_a_block_has_layers_if_two_thirds_of_it_repeat_eight_ops(layer, rest, layered):
    assert _has_layers(layer * 2 + others(rest)) == layered


def passes(text, **changes):
    """`0:abc` is a replay of trace 0. `changes` are {position: value} for some columns."""
    words = [word.rpartition(":") for word in text.split()]
    usual = {"kind": "device", "kernel_ns": 1000, "gap_ns": 0, "compile_ns": 0, "chips": 2}
    usual |= {"skipped": 0, "unreplayed_after": 0}
    usual |= dict.fromkeys(("beside", "follows_hole", "starts_late"), False)
    rows = [
        usual
        | {"name": op, "signature": ord(op)}
        | {"trace_id": int(trace) if trace else None, "replay": n if trace else None}
        for n, (trace, _, ops) in enumerate(words)
        for op in ops
    ]
    for column, values in changes.items():
        for position, value in values.items():
            rows[position][column] = value
    ops = pl.DataFrame(rows).cast(dict.fromkeys(("trace_id", "replay", "kernel_ns"), pl.Int64))
    return find_passes(ops.with_columns(position=pl.int_range(pl.len()), call=0))


def hole(position):
    return {"skipped": {position: 1}, "follows_hole": {position: True}}


LATE = {"starts_late": {0: True}}


@pytest.mark.parametrize(
    ("text", "changes", "found"),
    [
        ("abcd", {"kernel_ns": {0: None}}, "abcd"),
        ("abcd", {"kernel_ns": dict.fromkeys(range(2))}, "abcd?"),
        ("abcd", {"kernel_ns": dict.fromkeys(range(3))}, "abcd?"),
        ("abcd", {"kernel_ns": dict.fromkeys(range(4))}, "abcd"),  # a plan
        ("0:abc 0:abc", hole(3), "abc abc"),
        ("0:abc 0:abc", hole(4), "abc abc_"),
        ("0:abc 0:abc", hole(2), "abc_ abc"),
        ("0:abc 0:abc 0:abc", hole(4), "abc abc_ abc"),
        ("0:abc 0:abc", {"skipped": {4: 1}}, "abc abc"),
        ("0:abc 0:abc", {"follows_hole": {4: True}}, "abc abc"),
        ("0:abc 0:abc", {"chips": {0: 1}}, "abc_ abc"),
        ("0:abc 0:abc", {"chips": {5: 1}}, "abc abc>"),
        ("0:bc 0:abc", LATE, "bc< abc"),
        ("0:abc 0:ac 0:abc", LATE, "abc ac_ abc"),
        ("0:abc 0:ac", {}, "abc ac_"),
        ("0:ab 1:ab", {}, "ab ab"),
        ("e 0:ab e 0:ab", {}, "eab eab"),
        ("abcd abcd 0:ab", {"unreplayed_after": {9: 2}}, "abcd abcd ab>"),
        ("abcd ab 0:ab", {"unreplayed_after": {7: 2}}, "abcd ab>"),
        ("0:ab 0:ab", {"unreplayed_after": {3: 2}}, "ab ab"),
        ("bc 0:abc 0:abc", LATE, "bc< abc abc"),
        ("bc 0:abc 0:abc", {}, "abc abc"),
        ("xc 0:abc 0:abc", LATE, "abc abc"),
        ("xbcdefghi 0:abcdefghi 0:abcdefghi", LATE, "xbcdefghi< abcdefghi abcdefghi"),
    ],
)
def test_each_pass_is_marked_with_what_it_lacks(text, changes, found):
    letters = "".join(word.rpartition(":")[2] for word in text.split())
    assert shown(letters, passes(text, **changes)) == found


@pytest.mark.parametrize(("compile_ns", "kind"), [(2000, "warm"), (2001, "cold")])
def test_a_pass_is_cold_if_over_half_of_it_is_compilation(compile_ns, kind):
    [one] = passes("abc", gap_ns={1: 2000}, compile_ns={1: compile_ns}, beside={0: True})
    assert (one.kind, one.kernel_ns, one.certain) == (kind, 2000, True)


@pytest.mark.parametrize(("at", "kind"), [(0, "warm"), (1, "cold")])
def test_in_a_file_that_starts_late_the_pause_that_opens_a_pass_is_no_compilation(at, kind):
    [one] = passes("abc", gap_ns={at: 10**6}, compile_ns={at: 10**6}, **LATE)
    assert one.kind == kind


def test_with_no_whole_pass_those_with_nine_tenths_of_the_longest_timed_one_stand_in():
    def chosen(*flaws):
        lengths = zip(flaws, (100, 90, 89, 200), strict=True)
        return fullest(
            {n: Pass(0, 0, "warm", f, True, ops, 0) for n, (f, ops) in enumerate(lengths)}
        )

    assert chosen(*[Flaw.LOST_ROWS] * 3, Flaw.UNTIMED) == [0, 1]
    assert chosen(*[Flaw.UNTIMED] * 4) == [3]
    assert chosen(Flaw.LOST_ROWS, Flaw.LOST_ROWS, None, Flaw.UNFINISHED) == [2]


@pytest.mark.parametrize(
    ("text", "anchors"),
    [
        ("habXabYZabt", [[1, 4, 8]]),  # a, b and ab give one cut
        ("abxbyazb", [[1, 3, 7], [0, 5]]),  # the widest first
        ("xaay", []),
        (f"axa{others(23)}ayz", [[0, 2, 26]]),
        (f"axa{others(24)}ayz", []),
        (f"a{others(11)}a", [[0, 12]]),
        (f"a{others(12)}a", []),  # no room for the last layer
    ],
)
def test_an_anchor_recurs_at_distances_within_twelve_times_each_other(text, anchors):
    assert cuts._anchors(text) == anchors


def test_sixteen_anchors_are_tried_and_more_until_enough_ops_are_read(monkeypatch):
    monkeypatch.setattr(cuts, "_MAX_OPS_READ", 179)
    assert len(cuts._anchors(others(30) + others(30)[::-1])) == 16 + 2


@pytest.mark.parametrize(
    ("text", "period", "attending", "edge"),
    [
        ("p fgh abcdefgh abcdefgh t", 8, "", 1),
        ("p efgh abcdefgh abcdefgh t", 8, "", 5),
        ("p defgh abcdefgh abcdefgh t", 8, "", 1),
        ("p defgh abcdefgh abcdefgh t", 8, "b", 6),
        ("p efgh abcdefgh abcdefgh t", 8, "f", 1),
    ],
)
def test_what_is_left_over_of_a_repeat_goes_to_the_head_or_the_tail(text, period, attending, edge):
    text = text.replace(" ", "")
    assert cuts._first_edge(text, Repeat(1, len(text) - 1, period), set(attending)) == edge


@pytest.mark.parametrize(
    ("text", "layer", "length"),
    [
        ("abXdtuv", "abcd", 4),
        ("abXYdt", "abcd", 2),  # one shared op only makes up for two others
        ("abXYZcd", "abcd", 7),
        ("aaa", "ab", 1),
        ("abcXYZUVde", "abcde", 3),
        ("XaYbZcUVd", "abcd", 6),
        ("XYZ", "abcd", 0),
    ],
)
def test_the_last_layer_stops_where_it_stops_matching_an_earlier_one(text, layer, length):
    assert cuts._aligned_length(text, layer) == length


@pytest.mark.parametrize(
    ("text", "places", "shared"),
    [("xabcyabc", [3, 7], 2), ("bcabc", [1, 4], 1), ("aaaaaa", [3, 5], 1), ("ab", [], 0)],
)
def test_ops_shared_before_places_stop_at_a_difference_the_start_or_the_place_before(
    text, places, shared
):
    assert cuts.shared_before(text, places) == shared


@pytest.mark.parametrize(
    "model",
    [
        "h abXd abYZd abXd t",
        "h abcd abxyd abCd t",  # a copy name for name
        "h abcd abxyd abzd t",
        "h Abcd abcd t",
        "h bcd abcd abcd t",
        "h xbcd axbcd axbcd tu",
    ],
)
def test_a_layer_starts_as_far_before_its_anchor_as_all_agree(model):
    *words, tail = model.split()
    text = "".join(words) + tail
    anchors = [at for at, op in enumerate(text) if op == "b"]
    assert cuts._cut_around(text, text.lower(), anchors) == [*accumulate(map(len, words))]


def piece(ops):
    """A capital has the small letter's name and another shape, and @ is attention."""
    return layers._Piece(ops, ops.lower(), "@" in ops)


@pytest.mark.parametrize(
    ("one", "other", "both_recur", "similar"),
    [
        ("abcd", "abCD", True, False),
        ("abcd", "abcD", True, True),
        ("abc@", "abcd", True, False),
        ("bcd", "abcd", True, False),
        ("bcd", "abcd", False, True),
        ("cde", "abcde", False, False),
        ("abxe", "abye", True, True),
        ("axe", "aye", True, False),
        ("axe", "aye", False, True),
        ("ax", "ay", False, False),
        ("abcuvw", "abcxyz", True, True),
        ("abcuvwq", "abcxyzr", True, False),
        ("abcx", "abc" + others(9), True, True),
        ("abcx", "abc" + others(10), True, False),
        ("ab@x", "ab@" + others(33), True, True),
        ("ab@x", "ab@" + others(34), True, False),
        ("xabcdefgy", "zabcdefgw", True, True),
        ("xabcdefgyy", "zabcdefgw", True, False),
    ],
)
def test_two_kinds_of_layer_share_their_ends_or_most_neighbours(one, other, both_recur, similar):
    assert layers._similar(piece(one), piece(other), both_recur=both_recur) == similar


def are_layers(*words):
    text = "".join(words)
    return layers._are_layers(text, text, set(), [*accumulate(map(len, words[:-1]))])


@pytest.mark.parametrize(("count", "outside"), [(2, 16), (20, 100), (100, 200)])
def test_the_ends_may_be_as_long_as_the_layers_or_four_times_up_to_100_ops(count, outside):
    found = [are_layers("h" * 3, *["ab"] * count, "t" * (n - 3)) for n in (outside, outside + 1)]
    assert found == [True, False]


@pytest.mark.parametrize(
    ("pieces", "found"),
    [
        ("aa aa", False),
        ("abcdefgh abcdefgh abcdex", True),
        ("abcdefgh abcdefgh abcdx", False),  # a fragment of the tail
        ("abcdefgh abcdefgh abcdx abcdx", True),
        ("abcdx abcde abcdy", False),  # odd at both ends
        ("abcdx abcde abcde", True),
        ("abcdx abcde", True),
    ],
)
def test_a_last_piece_that_is_short_or_as_odd_as_the_first_is_no_layer(pieces, found):
    assert are_layers("h", *pieces.split(), "t") == found


def test_a_cuts_merit_counts_up_to_eight_distinct_ops_then_layers_then_fewer_kinds():
    assert layers._merit("habcabdt", (1, 4, 7)) == (6 * 4, 3, -2)
    assert layers._merit(others(9) * 2, (0, 9, 18)) == (18 * 8, 3, -1)
