"""Rows that a file lacks. `made.script` explains the notation."""

import random
import re

import pytest
from pytest import approx

import damage
import made
import tenspeed
from made import END, GAP, KERNEL, REPLAY, START, Run, eager, op, script, signpost
from tenspeed.trace.holes import mend
from tenspeed.trace.layers import find_layers
from tenspeed.trace.passes import Flaw, fullest

MODEL = "hi" + "abcdefgj" * 4 + "tu"


def less(rows, *places):
    return [row for at, row in enumerate(rows) if at not in places]


def passes(rows):
    return [(one.ops, one.flaw) for one in made.load(rows).passes]


def said(rows, **scope):
    return " ".join(made.analyse(rows, **scope).warnings)


@pytest.mark.parametrize(
    ("text", "lost", "mended"),
    [
        ("abcd abcd abcd", [6], "abcdabCdabcd"),
        ("abcd abcd abcd", [1, 2], "aBCdabcdabcd"),
        ("abcd" * 8, range(10, 17), "abcdabcdabCDABCDAbcd" + "abcd" * 3),
        ("hij abcd abcd abcd abcd t", [2], "hiabcdabcdabcdabcdt"),  # no layer's op: nothing to copy
        ("habcdt habcdt", [5], "habcdThabcdt"),
        ("aabcd" * 4, [3, 4, 8, 9, 13, 14, 18, 19], "aab" * 4),  # no copy has them
        ("abcdef", [2], "abdef"),
    ],
)
def test_a_hole_is_filled_with_the_op_that_other_copies_have_there(text, lost, mended):
    ops = mend(made.load(less(eager(*script(text)), *lost)).ops)
    shown = (name if present else name.upper() for name, present in ops["name", "present"].rows())
    assert "".join(shown) == mended


@pytest.mark.parametrize("seed", range(8))
def test_scattered_losses_move_no_edge_of_a_pass_or_a_layer(seed):
    rows = eager(*script(f"{MODEL} |{MODEL}"))
    lost = random.Random(seed).sample(range(39, 69), 3)
    trace = made.load(less(rows, *lost))
    assert [(one.ops, one.flaw) for one in trace.passes] == [(36, None), (33, Flaw.LOST_ROWS)]
    stack = find_layers(trace.ops[36:])
    assert stack.edges == tuple(at - 36 - sum(n < at for n in lost) for at in range(38, 71, 8))
    assert stack.lost_rows == tuple(sorted({(n - 38) // 8 + 1 for n in lost}))


def test_a_layer_that_lost_a_row_is_named_and_one_that_lost_all_is_gone():
    rows = eager(*script(MODEL))
    assert "Of 4 layers, number 2 lost rows" in said(less(rows, 12))
    assert "The only pass lost rows" in said(less(rows, 12))
    assert find_layers(made.load(less(rows, *range(10, 18))).ops).edges == (2, 10, 18, 26)


def test_a_filtered_file_has_no_elapsed_time():
    report = made.analyse(less(eager(*script("abcdef")), 2))
    assert (report.totals.elapsed_ns, report.totals.gaps_ns) == (None, None)
    assert "Rows were taken out of the file: ops ran before row 4 " in " ".join(report.warnings)


def test_rows_taken_out_before_the_scope_do_not_spoil_it():
    rows = less(eager(*script("abc [start] def [stop]")), 2)
    assert made.analyse(rows).totals.elapsed_ns == 3 * 10_000 + 2 * 900


def with_natural_hole(**cells):
    run = Run().eager(*script("abc"))
    run.calls += 5
    rows = run.eager(op("d", gap=5000), op("e")).rows
    rows[3] |= cells
    return rows


@pytest.mark.parametrize(
    ("gap_ns", "warned"), [(5000, False), (4800, False), (4799, True), (0, False)]
)
def test_a_hole_is_a_loss_only_if_its_gap_leaves_time_unexplained(gap_ns, warned):
    assert ("taken out" in said(with_natural_hole(**{GAP: gap_ns}))) == warned


def test_a_clock_a_little_above_its_nominal_rate_shows_no_loss():
    run = Run().eager(op("a"), op("b", gap=10**8))
    run.calls += 5
    rows = run.eager(op("c", gap=10**8), op("d")).rows
    fast = [row | {START: round(row[START] * 1.01), END: round(row[END] * 1.01)} for row in rows]
    assert "taken out" not in said(fast)


def test_a_signpost_that_takes_a_call_number_is_no_hole():
    assert made.load(eager(op("a"), signpost("x"), op("b"))).ops["skipped"].sum() == 0


@pytest.mark.parametrize(
    ("text", "cut", "found"),
    [
        (f"{MODEL} |{MODEL}", 5, [(31, Flaw.NO_START), (36, None)]),
        (f"{MODEL} {MODEL}", 20, [(16, Flaw.NO_START), (36, None)]),
        (
            f"{MODEL} |{MODEL} |{MODEL} |hi",
            30,
            [(6, Flaw.NO_START), (36, None), (36, None), (2, Flaw.UNFINISHED)],
        ),
        (f"{MODEL} |{MODEL}", 36, [(36, None)]),
        (MODEL, 1, [(35, Flaw.NO_START)]),
        ("h" + "abcdefgj" * 4, 3, [(30, Flaw.NO_START)]),
        ("abcde", 1, [(4, Flaw.NO_START)]),
        ("abcde", 2, [(3, None)]),  # an excerpt
    ],
)
def test_a_file_that_lacks_its_first_rows(text, cut, found):
    assert passes(eager(*script(text))[cut:]) == found


def test_a_file_that_starts_at_a_later_pass_says_so():
    assert "part-way through the run, at call 4." in said(eager(*script("abc |defg"))[3:])


@pytest.mark.parametrize(
    ("replays", "start", "stop", "found"),
    [
        (1, 0, -7, [(5, None), (3, Flaw.UNFINISHED)]),  # shorter than its capture
        (2, 0, -7, [(5, None), (5, None), (3, Flaw.UNFINISHED)]),
        (2, 0, -1, [(5, None), (5, None), (5, Flaw.UNFINISHED)]),  # the second chip is short
        (1, 4, None, [(3, Flaw.NO_START), (5, None)]),
        (2, 26, None, [(4, Flaw.NO_START), (5, None)]),
    ],
)
def test_a_replay_on_two_chips_that_was_cut(replays, start, stop, found):
    rows = made.replayed([op(c, {0: 500, 1: 500}) for c in "abcde"], replays=replays)
    assert passes(rows[start:stop]) == found


def test_a_replay_that_lost_a_chip_is_not_the_one_reported():
    rows = made.replayed([op(c, {0: 500, 1: 500}) for c in "abc"], replays=3)
    left = [row for row in rows if (row.get(REPLAY), row["DEVICE ID"]) != (2, 1)]
    assert "Pass 3 of 4 lost rows (3 ops)." in said(left)


@pytest.mark.parametrize(("ops", "numbers"), [(36, [1, 2]), (35, [1])])
def test_with_no_whole_pass_those_with_nine_tenths_of_the_longest_stand_in(ops, numbers):
    model = "hijkl" + "abcdefgm" * 4 + "tuvw"
    rows = less(eager(*script(f"{model} |{model}"))[: 41 + ops], 20)
    assert fullest(dict(enumerate(made.load(rows).passes, 1))) == numbers


def test_untimed_rows_are_counted_as_rows_and_the_slowest_chip_may_be_one():
    rows = eager(*(op(c, {0: 5, 1: 7, 2: 9}) for c in "abcd"))
    rows = [row | {KERNEL: ""} if at in (0, 1, 2, 5) else row for at, row in enumerate(rows)]
    assert re.search(r"4 of 12 rows \(33.3%\).* 1 of 4 ops \(25.0%\).* slowest chip", said(rows))
    assert "slowest chip" not in said(rows[:3] + rows[6:])


def test_layers_count_an_untimed_op_at_the_mean_of_its_other_calls():
    rows = eager(*script(f"{MODEL} |{MODEL}"))
    rows = [row | {KERNEL: ""} if at in (40, 50) else row for at, row in enumerate(rows)]
    assert tenspeed.layers(made.load(rows)).projection.kernel_ns == 36 * 10_000


def test_clip_cut_in_its_second_pass_is_its_first(data):
    rows = damage.read(data / "traces/clip_encoder_wormhole.csv")
    for stop in 937, 1400, 1871:
        trace = damage.load(rows[:stop])
        report = tenspeed.report(trace)
        assert report.totals.kernel_ns == approx(31.6e6, rel=0.002)
        assert "Pass 2 of 2 is unfinished" in " ".join(report.warnings)
        assert tenspeed.layers(trace).layers == 32


def test_clip_with_a_third_of_its_durations_blank_keeps_its_layers_total(data):
    rows = damage.blank(damage.read(data / "traces/clip_encoder_wormhole.csv"), random.Random(1))
    assert tenspeed.layers(damage.load(rows)).projection.kernel_ns == approx(31.6e6, rel=0.005)


def test_the_example_filtered_to_its_matmuls_keeps_its_passes_and_has_no_gaps(tmp_path):
    report = tenspeed.report(damage.load(damage.only(damage.decode(tmp_path), "Matmul")))
    assert [one.ops for one in report.trace.passes] == [8 * 5 + 1] * 4
    assert report.totals.gaps_ns is None


def test_a_hole_of_several_layers_does_not_split_a_pass():
    rows = eager(*made.spell("hij" + "abcdefgh" * 6 + "tuvwxyz"))
    assert passes(rows[:21] + rows[31:55]) == [(45, Flaw.LOST_ROWS)]


def test_clip_without_its_matmuls_keeps_its_two_passes(data):
    rows = made.read(data / "traces/clip_encoder_wormhole.csv")
    rest = [row for row in rows if row["OP CODE"] != "MinimalMatmulOp"]
    assert passes(rest) == [(936 - 32 * 6, Flaw.LOST_ROWS)] * 2


def test_copied_rows_and_durations_of_0_are_warned_of():
    rows = eager(*script("abcde"))
    assert "original CSV" not in said(rows)
    assert "same chip, call and times, is in row 4." in said(rows[:2] + rows[1:])
    assert "its firmware ran, is in row 6." in said([*rows[:4], rows[4] | {KERNEL: 0}])
