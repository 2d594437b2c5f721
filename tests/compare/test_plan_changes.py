"""What differs between two outlines. An op is a letter, and a capital has another fidelity."""

import pytest

from tenspeed.compare.plan_changes import plan_changes
from tenspeed.formats.outline import CallSite, OpRun, Outline, OutlineOp, Peak


def outline(*runs, passes=1, ttnn="0.81.1", code=None, peak=None, dram=0):
    """`runs` are the pass, and perhaps the whole. `code` has the lines of text of some ops."""
    letters = sorted(set("".join(runs)))
    ops = [
        OutlineOp(
            name="x" if c.isdigit() else c.lower(),
            source=CallSite("model.py", ord(c), "ttnn.op", c),
            code=(code or {}).get(c, (c.lower(),)),
            inputs="1,1,32,64,TILE,BFLOAT16,DRAM",
            outputs="",
            fidelity=c if c.isdigit() else "LoFi" if c.isupper() else "HiFi2",
            cores=64,
            attributes="",
        )
        for c in letters
    ]
    peaks = peak or Peak(0, 0, {}), Peak(dram, 0, {})
    ran = [OpRun(text, [*map(letters.index, text)], [], [], *peaks) for text in runs]
    return Outline("n150", ttnn, None, None, passes, ops, ran)


def compare(before, after):
    """Ids count from 100 before, and from 200 after."""
    ids = [
        [[*range(first, first + len(run.order))] for run in side.runs]
        for first, side in ((100, before), (200, after))
    ]
    return plan_changes(before, after, ids)


def test_changes_have_their_places_and_those_of_most_calls_come_first():
    found = compare(outline("rabcsdc"), outline("anbCdCm"))
    assert [
        (one.kind, one.key, one.source.label, one.calls, one.before_id, one.after_id)
        for one in found.changes
    ] == [
        ("changed", "c_0", "C", 2, 103, 203),
        ("removed", "r_0", "r", 1, 100, None),
        ("added", "n_0", "n", 1, None, 201),
        ("removed", "s_0", "s", 1, 104, None),
        ("added", "m_0", "m", 1, None, 206),
    ]
    differences = [[(d.before, d.after) for d in one.differences] for one in found.changes]
    assert differences == [[("HiFi2", "LoFi")], [], [], [], []]
    assert found.ops == {"paired": 5, "added": 2, "removed": 2}


def test_a_change_to_the_first_op_is_told_against_that_op():
    [change] = compare(outline("aB"), outline("AB")).changes
    assert [(d.what, d.before, d.after) for d in change.differences] == [
        ("fidelity", "HiFi2", "LoFi")
    ]


def test_targets_have_no_ids():
    [change] = plan_changes(outline("ab"), outline("aB"), (None, [[7, 8]])).changes
    assert (change.before_id, change.after_id) == (None, 8)


@pytest.mark.parametrize(
    ("first", "second", "added"),
    [
        (("line", "elsewhere"), ("other", "caller"), "3"),
        (("other", "caller"), ("line", "elsewhere"), "2"),
        (("line", "caller"), ("line", "elsewhere"), "3"),
        (("line", "elsewhere"), ("line", "caller"), "2"),
    ],
)
def test_the_text_of_its_line_and_then_of_its_callers_picks_an_ops_partner(first, second, added):
    code = {"1": ("line", "caller"), "2": first, "3": second}
    found = compare(outline("1", code=code), outline("23", code=code))
    assert [one.source.label for one in found.changes if one.kind == "added"] == [added]


@pytest.mark.parametrize(
    ("before", "after", "code", "other"),
    [
        ("abcdefgh", "abcdstuvw", None, False),
        ("abcdefgh", "abcrstuv", None, True),
        ("abcdefg", "rstuvwxyz", None, False),  # too few to tell
        ("abcdefgh", "abcDstuv", {"D": ("d", "another caller")}, False),
        ("abcdefgh", "abcDstuv", {"D": ("another line",)}, True),
        ("abcdefgh", "abcdstuv", {"d": ("another line",)}, False),
    ],
)
def test_plans_that_share_under_half_their_ops_are_of_other_models(before, after, code, other):
    called = {"d": ("d", "caller")}
    assert compare(outline(before, code=called), outline(after, code=code)).other_model == other


@pytest.mark.parametrize(
    ("before", "after", "passes", "compared", "warned"),
    [
        ("ab sabab", "ab sabab", 2, "ab", False),
        ("ab sabab", "ab tabab", 2, "tabab", False),
        ("ab sabab", "ab tababab", 3, "ab", True),
        ("ab sabab", "ab sababab", 3, "ab", False),
        ("ab sabab", "axb saxbaxb", 2, "axb", False),
        ("ab sabab", "axb taxbaxb", 2, "axb", True),
        ("abc abcabc", "abcabxc", 1, "abcabxc", False),
        ("ab sab", "ax sax", 2, "ax", False),  # the wholes pair no better
    ],
)
def test_wholes_are_compared_if_the_passes_miss_the_change(before, after, passes, compared, warned):
    found = compare(outline(*before.split(), passes=2), outline(*after.split(), passes=passes))
    assert found.runs[1].taken == compared
    assert ["outside the pass" in warning for warning in found.warnings] == [True] * warned


def test_a_pass_that_hid_its_repeats_is_compared_with_the_other_sides_whole():
    found = compare(outline("abc", "abcabc", passes=2), outline("abcabxc"))
    assert (found.runs[0].taken, found.ops["added"]) == ("abcabc", 1)


def test_another_ttnn_is_warned_of():
    [warning] = compare(outline("a", ttnn="0.80"), outline("a")).warnings
    assert warning.startswith("ttnn was 0.80, and is 0.81.1.")


@pytest.mark.parametrize(
    ("now", "tensors", "cause"),
    [
        (900, {"old": 400}, "100 B more is in old tensors, made at a, b and 1 more"),
        (900, {"old": 399}, ""),
        (501, {"old": 301, "new": 7}, "7 B more is in new tensors, made at an unknown line"),
        (500, {"new": 200}, ""),
        (900, {}, ""),
    ],
)
def test_tensors_are_the_cause_of_a_peaks_growth_from_a_quarter_of_it(now, tensors, cause):
    before, after = Peak(500, 0, {"old": 300}), Peak(now, 1, tensors, {"old": [*"abc"]})
    l1 = compare(outline("ab", peak=before), outline("ab", peak=after)).peaks["l1"]
    assert (l1.delta_bytes, l1.source.label, l1.cause) == (now - 500, "b", cause)


def test_a_pair_is_kept_if_either_of_its_ops_is():
    ids = [[*range(100, 104)]], [[*range(200, 204)]]
    found = plan_changes(outline("abcd"), outline("ABCD"), ids, ({100, 101}, {201, 203}))
    assert found.pairs == [(100, 200), (101, 201), (103, 203)]


def test_added_and_removed_ops_are_counted_apart_and_grouped_by_their_own_lines():
    found = compare(outline("xyaxx"), outline("azz"))
    assert [(one.kind, one.name, one.calls) for one in found.changes] == [
        ("removed", "x", 3),
        ("added", "z", 2),
        ("removed", "y", 1),
    ]
    assert found.ops == {"paired": 1, "added": 2, "removed": 4}


def test_each_memory_has_its_own_peaks():
    before = outline("a", peak=Peak(1, 0, {}), dram=2)
    peaks = compare(before, outline("a", peak=Peak(3, 0, {}), dram=4)).peaks
    assert [(one.before_bytes, one.after_bytes) for one in peaks.values()] == [(1, 3), (2, 4)]


def test_a_change_lists_its_layers_and_has_the_group_of_its_first_call():
    after = outline("hAbAbt")
    after.runs[0].layer_edges.extend([1, 3, 5])
    after.runs[0].layer_kinds.extend([0, 0])
    [change] = compare(outline("hababt"), after).changes
    assert (change.group, change.layers) == ("decoder-first", ["layer 1", "layer 2"])


def test_what_surrounds_a_pass_is_a_change_against_a_plan_that_is_only_the_pass():
    for sides in (outline("ab"), outline("ab", "sab")), (outline("ab", "sab"), outline("ab")):
        assert [one.name for one in compare(*sides).changes] == ["s"]
