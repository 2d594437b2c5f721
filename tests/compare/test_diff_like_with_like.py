"""A diff compares the same work on both sides, whatever one of them lacks."""

import random

import pytest

import damage
import made
import tenspeed
from made import KERNEL, REPLAY, eager, noisy, op, spell, tensor

MODEL = "hij" + " abcdefgh" * 6 + " tuvwxyz"  # 58 ops
FLAT = "abcdefghijklmnopqrstuvwx"


def compare(before, after):
    return tenspeed.diff(made.load(before), made.load(after))


def said(result):
    return " ".join(result.warnings)


def chunks(number, rows, ns, resized="abcd"):
    layer = [
        op(
            c,
            ns[c] if isinstance(ns, dict) else ns,
            inputs=[tensor(rows if c in resized else 32, ord(c))],
        )
        for c in "abcd"
    ]
    return eager(*spell("h"), *layer * number, *spell("t"))


def test_work_in_larger_chunks_is_compared_whole():
    result = compare(chunks(4, 1024, 10_000), chunks(2, 2048, 15_000))
    assert (result.verdict, result.before_ns, result.after_ns) == ("faster", 180_000, 140_000)
    assert "(before and after: 4 and 2), but the repeats are not the same work" in said(result)


@pytest.mark.parametrize(
    ("resized", "a_ns", "one_repeat"),
    [("a", 29_000, True), ("a", 31_000, False), ("ab", 1000, False)],
)
def test_repeats_are_the_same_work_if_most_ops_and_time_keep_their_shapes(
    resized, a_ns, one_repeat
):
    ns = dict.fromkeys("abcd", 10_000)
    sides = chunks(4, 64, ns, resized), chunks(3, 128, ns | {"a": a_ns}, resized)
    assert compare(*sides).one_repeat == compare(*sides[::-1]).one_repeat == one_repeat


@pytest.mark.parametrize(("resized", "warned"), [("ab", False), ("abc", True)])
def test_other_shapes_for_most_of_the_time_may_be_another_workload(resized, warned):
    result = compare(chunks(4, 64, 10_000, resized), chunks(4, 128, 15_000, resized))
    assert result.verdict == "slower"
    assert ("66.7% of the time have other shapes" in said(result)) == warned == bool(said(result))


@pytest.mark.parametrize(("after", "warned"), [("aXbXcX", False), ("aXbXcXY", True)])
def test_over_twice_the_ops_may_be_another_workload(after, warned):
    result = compare(eager(*spell("abc")), eager(*spell(after)))
    assert ("3 ops before and 7 after" in said(result)) == warned == bool(said(result))


@pytest.mark.parametrize(
    ("model", "kept", "how"),
    [
        (MODEL, [range(30)], "stops early: it lacks 28 of the 58 ops"),
        (MODEL, [range(27)], "stops early"),  # just after a layer
        (MODEL, [range(52)], "stops early"),  # six ops of the tail
        (MODEL, [range(2)], "stops early"),
        (MODEL, [range(4, 58)], "starts late"),
        (MODEL, [range(20), range(21, 58)], "lost rows"),
        (MODEL, [range(1, 21), range(24, 55)], "lost rows"),
        (MODEL, [range(3, 51, 8)], "lost rows"),  # a filter
        (FLAT, [range(18)], "stops early"),
        (FLAT, [range(9, 24)], "starts late"),
        (FLAT, [range(5), range(6, 24)], "lost rows"),
    ],
)
def test_what_a_run_lacks_is_named_and_left_out(model, kept, how):
    rows = eager(*spell(model))
    part = [rows[at] for span in kept for at in span]
    for result in compare(rows, part), compare(part, rows):
        assert (result.verdict, result.changes) == ("same", [])
        assert result.before_ns == result.after_ns == 10_000 * len(part)
        assert result.ops["paired"] == len(part)
        assert f"the stream {how}" in said(result)
        assert f"take {10 * (len(rows) - len(part)):.1f} µs there" in said(result)


@pytest.mark.parametrize("seed", range(15))
def test_no_cut_or_lost_rows_hide_a_slower_op_or_make_a_change(seed):
    rng = random.Random(seed)
    before, after = (eager(*noisy(spell(MODEL, c=ns), rng)) for ns in (10_000, 15_000))
    body = after[3 : rng.randint(20, 50)]
    kept = after[:3] + [row for row in body if rng.random() > 0.1 * (seed % 2)]
    result = compare(before, kept)
    calls = sum(row["OP CODE"] == "c" for row in kept)
    assert [(one.name, one.calls) for one in result.changes] == [("c", calls)]


def test_a_cut_is_found_without_call_counts():
    rows = [made.without(row, "GLOBAL CALL COUNT") for row in eager(*spell(FLAT))]
    assert "stops early" in said(compare(rows, rows[:10]))
    assert "starts late" in said(compare(rows, rows[10:]))
    result = compare(rows, rows[:3] + rows[5:])
    assert (result.verdict, "either lost rows or was changed" in said(result)) == ("faster", True)
    assert not compare(rows, rows[:3] + rows[5:][::-1]).warnings


def test_a_few_rows_that_the_file_shows_it_lacks_are_no_change():
    rows = eager(*spell(FLAT))
    assert compare(rows, rows[2:]).changes == []


def test_passes_that_a_filter_ran_together_are_no_change():
    rows = eager(*spell(MODEL) * 2)
    for result in compare(rows, damage.only(rows, "c")), compare(damage.only(rows, "c"), rows):
        assert (result.verdict, result.changes) == ("same", [])


def test_two_runs_that_both_start_late_still_show_a_removed_op():
    before, after = (eager(*spell(text))[2:] for text in (FLAT, FLAT.replace("m", "")))
    assert [(one.name, one.kind) for one in compare(before, after).changes] == [("m", "removed")]


@pytest.mark.parametrize(
    ("before", "after", "removed", "warned"),
    [
        (MODEL, MODEL.replace("c", ""), 6, False),
        (FLAT, "abcde nopqrstuvwx", 8, False),
        (MODEL, MODEL[:-5], 5, True),
        (MODEL, MODEL[3:], 3, True),
        (FLAT, FLAT[8:], 8, True),
    ],
)
def test_ops_that_never_ran_are_a_change(before, after, removed, warned):
    sides = eager(*spell(before)), eager(*spell(after))
    result = compare(*sides)
    assert (result.verdict, compare(*sides[::-1]).verdict) == ("faster", "slower")
    assert result.before_ns - result.after_ns == 10_000 * removed
    assert ("or was changed" in said(result)) == warned


def test_the_same_rows_gone_from_every_layer_are_a_change_in_doubt():
    rows = eager(*spell(MODEL))
    result = compare(rows, [row for row in rows if row["OP CODE"] != "c"])
    assert [(one.name, one.kind, one.calls) for one in result.changes] == [("c", "removed", 6)]
    assert "either lost rows or was changed" in said(result)


@pytest.mark.parametrize(("head", "tail"), [("h", "t"), ("hij", ""), ("", "tuv")])
def test_fewer_layers_are_no_cut(head, tail):
    result = compare(*(eager(*spell(head + "abcdefgh" * n + tail)) for n in (6, 4)))
    assert result.one_repeat
    assert [warning[:28] for warning in result.warnings] == ["The runs repeat their layers"]


@pytest.mark.parametrize("length", [30, 32, 35, 38])
def test_a_run_that_was_changed_and_also_cut_is_compared_by_one_repeat(length):
    after = eager(*spell(MODEL.replace("c", "cq"), q=5000))[:length]
    result = compare(eager(*spell(MODEL)), after)
    assert (result.before_ns, result.after_ns) == (80_000, 85_000)
    assert "stops early" in said(result)


@pytest.mark.parametrize("length", [20, 57])
def test_a_cut_run_in_a_folder_takes_nothing_from_the_others(length):
    rows = eager(*spell(MODEL))
    result = tenspeed.diff([made.load(rows[:length]), made.load(rows)], made.load(rows))
    assert (result.verdict, result.before_ns, result.one_repeat) == ("same", 580_000, False)
    assert "stops early" in said(result)


def on_chips(text, **times):
    """Chip 1 is the slowest."""
    return [
        one | {"times": times.get(one["OP CODE"], {0: 10_000, 1: 18_000, 2: 10_000})}
        for one in spell(text)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_blank_or_lost_chips_are_no_change(seed):
    rng = random.Random(seed)
    ops = [*on_chips(MODEL), op("AllGatherAsyncDeviceOperation", {0: 9000, 1: 90_000, 2: 9000})]
    rows = made.replayed(ops, replays=1 + seed % 3)
    hit = [row.get(REPLAY) and rng.random() < 1 / 3 for row in rows]
    blank = [row | {KERNEL: ""} if gone else row for row, gone in zip(rows, hit, strict=True)]
    no_chip = [row for row in rows if not (row.get(REPLAY) and row["DEVICE ID"] == seed % 3)]
    for damaged in blank, no_chip:
        for result in compare(rows, damaged), compare(damaged, rows):
            assert (result.verdict, result.changes) == ("same", [])
            assert "Some chip has no time" in said(result)


@pytest.mark.parametrize(("ns", "changes"), [(20_500, []), (21_000, [3000])])
def test_an_op_is_slower_if_the_chips_that_timed_it_are(ns, changes):
    after = eager(*on_chips("abc", b={0: ns, 1: 18_000, 2: 10_000}))
    after[4][KERNEL] = ""
    result = compare(eager(*on_chips("abc")), after)
    assert [one.delta_ns for one in result.changes] == changes
    assert "no time for 1 op of 3" in said(result)


def test_a_cut_among_the_rows_of_one_op_is_no_speed_up():
    rows = eager(*on_chips("abcdefgh"))
    assert compare(rows, rows[:7]).changes == []


def test_layers_counts_an_untimed_op_at_the_mean_of_its_other_calls():
    rows = eager(*spell(MODEL, c=40_000))
    whole = tenspeed.layers(made.load(rows)).projection
    for at in 5, 13, 14, 57:  # `c` in layers 1 and 2, `d` in layer 2, and the tail's `z`
        rows[at] |= {KERNEL: "", made.GAP: ""}
    result = tenspeed.layers(made.load(rows))
    assert result.projection.kernel_ns == 58 * 10_000 + 6 * 30_000 - 10_000
    assert result.projection.device_ns == pytest.approx(whole.device_ns - 10_000, abs=1000)
    assert "count 3 untimed ops" in said(result)


def test_the_rechunked_case(data, as_json):
    folder = data / "faults/traces/diff_rechunked"
    result = as_json("diff", folder / "before.csv", folder / "after.csv")
    assert (result["verdict"], result["before_ns"], result["after_ns"]) == ("faster", 2.5e6, 2e6)


def test_clip_cut_short_or_a_third_blank(data):
    rows, rng = made.read(data / "traces/clip_encoder_wormhole.csv"), random.Random(0)
    result = compare(rows, rows[:600])
    assert (result.verdict, result.changes) == ("same", [])
    assert "stops early" in said(result)
    blank = [row | {KERNEL: ""} if rng.random() < 1 / 3 else row for row in rows]
    projection = tenspeed.layers(made.load(blank)).projection
    assert projection.kernel_ns == pytest.approx(31.6e6, rel=0.005)
    assert projection.floor_ns < projection.kernel_ns


@pytest.mark.parametrize("seed", range(3))
def test_the_example_with_a_third_of_its_replayed_rows_blank(tmp_path, seed):
    rows = damage.decode(tmp_path)
    blank = damage.blank(rows, random.Random(seed), replays_only=True)
    result = tenspeed.diff(damage.load(rows), damage.load(blank))
    assert (result.verdict, result.changes) == ("same", [])
    assert "It may be the slowest" in said(result)


@pytest.mark.parametrize(
    "name",
    [
        *("clip_encoder_wormhole.csv", "decoder/base1.csv.gz", "deepseek_layer_8chips.csv"),
        *("distilbert_2chips_2024.csv", "dlv3_p100.csv", "integral_image.csv"),
    ],
)
def test_a_real_trace_cut_anywhere_is_the_same_or_the_cut_is_named(data, name):
    rows = damage.read(data / "traces" / name)
    whole = damage.load(rows)
    for seed in range(4):
        cut = damage.load(damage.cut_end(rows, random.Random(seed)))
        for result in tenspeed.diff(whole, cut), tenspeed.diff(cut, whole):
            assert result.verdict == "same" or "stops early" in said(result)
