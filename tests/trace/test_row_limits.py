"""Both sides of each limit in telling lost rows and sorted files, on tables of a few rows."""

import polars as pl
import pytest

from tenspeed.trace import holes, order


def table(*rows, **usual):
    """Each row is what differs from `usual`. Columns of None are integers."""
    frame = pl.DataFrame([usual | row for row in rows])
    return frame.cast({name: pl.Int64 for name, kind in frame.schema.items() if kind == pl.Null})


def proven(*steps, ghz=2):
    """After a first row, each is (how far its call is on, its gap, its idle ns, what else)."""
    rows = [{"chip": 0, "call": 1, "gap_ns": 0, "start_cycle": 0, "end_cycle": 10}]
    for calls, gap_ns, idle_ns, *more in steps:
        start = rows[-1]["end_cycle"] + 2 * idle_ns
        row = {"chip": 0, "call": rows[-1]["call"] + calls, "gap_ns": gap_ns}
        rows.append(row | {"start_cycle": start, "end_cycle": start + 10} | dict(*more))
    return any(table(*rows).select(holes.follows_hole(ghz)).to_series())


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([(2, 1000, 1200)], False),
        ([(2, 1000, 1201)], True),
        ([(2, 1, 900)], True),
        ([(2, 0, 900)], False),  # the profiler was read in mid-run
        ([(1, 1000, 9000)], False),
        ([(2, 1000, 9000, {"chip": 1})], False),
        ([(2, 1000, 9000, {"end_cycle": 18_010})], False),  # rounded by a spreadsheet
        ([(2, 10**8, 10**8 + 1199)], False),
        ([(2, 10**8, 10**8 + 1201)], True),
        # A long gap with no call skipped shows that the clock runs 10% fast.
        ([(1, 1_000_001, 1_100_000), (2, 10_000, 11_190)], False),
        ([(1, 1_000_001, 1_100_000), (2, 10_000, 11_210)], True),
        ([(1, 1_000_000, 1_100_000), (2, 10_000, 11_190)], True),
        ([(1, 2_000_000, 1_000_000), (2, 10_000, 10_190)], False),
    ],
)
def test_idle_time_beyond_the_gap_proves_a_hole_where_a_call_is_skipped(steps, found):
    assert proven(*steps) == found
    assert not proven(*steps, ghz=None)


def with_holes(*rows):
    usual = {"kind": "device", "replay": None, "trace_id": None, "gap_ns": 1, "steps_back": False}
    rows = ({"call": row} if isinstance(row, int) else row for row in rows)
    return holes.with_holes(table(*rows, call=None, follows_hole=False, **usual))


def replayed(call, replay, trace=0):
    return {"call": call, "replay": replay, "trace_id": trace}


HOST, SIGNPOST = {"kind": "host"}, {"kind": "signpost"}


@pytest.mark.parametrize(
    ("rows", "skipped"),
    [
        ([1, 2, 5], [0, 0, 2]),
        ([HOST, 2, HOST, SIGNPOST, 6], [0, 0, 0, 0, 1]),
        ([1, SIGNPOST, {"call": 3, "follows_hole": True}], [0, 0, 1]),
        ([9, replayed(2, 1), replayed(4, 1), 11], [0, 0, 1, 1]),
        ([9, replayed(2, 1), replayed(4, 2)], [0, 0, 0]),
        ([9, replayed(2, 1), replayed(4, 1, trace=1)], [0, 0, 0]),
        ([9, replayed(2, 2), replayed(4, 1, trace=64)], [0, 0, 0]),
        ([9, 2, replayed(4, 0, trace=1)], [0, 0, 0]),
    ],
)
def test_calls_are_skipped_within_a_replay_or_after_the_highest_so_far(rows, skipped):
    assert with_holes(*rows)["skipped"].to_list() == skipped


@pytest.mark.parametrize(
    ("rows", "late"),
    [
        ([2, 3, 4, 5], [0]),
        ([HOST, 2, 3, 4, 5], [1]),
        ([1, 3, 4, 5], []),
        ([HOST, 2, 3, 4], []),  # an excerpt
        ([{"call": 2, "gap_ns": 0}, 3, 4, 5], []),
        ([{"call": 2, "gap_ns": None}, 3, 4, 5], []),
        ([2, 3, 4, {"call": 5, "steps_back": True}], []),
    ],
)
def test_a_run_starts_late_if_its_first_op_has_a_gap_and_is_not_call_1(rows, late):
    assert with_holes(*rows)["starts_late"].arg_true().to_list() == late


def slots(text):
    """A _ is a hole."""
    signatures = [None if op == "_" else ord(op) for op in text.replace(" ", "")]
    return pl.DataFrame({"signature": signatures, "source": signatures}).with_columns(
        slot=pl.int_range(pl.len())
    )


@pytest.mark.parametrize(
    ("text", "periods"),
    [
        ("ab ab a_ ab", [2]),
        ("aab aab a_b", [3]),
        ("abcde abcxy", [5]),  # three of five agree
        ("abcdefg abcdxyz", []),
        ("h ab ab ab ab ab ab h ab ab ab ab ab ab", [13, 2]),  # the most exact first
        ("abcdef", []),
    ],
)
def test_a_period_is_one_at_which_most_ops_agree(text, periods):
    known = slots(text)
    assert holes._periods(known.drop_nulls(), known["signature"]) == periods


@pytest.mark.parametrize(
    ("text", "distance", "filled"),
    [
        ("abca_c", 3, "abcabc"),
        ("abcx_c", 3, "abcx_c"),
        ("abca_x", 3, "abca_x"),
        ("abc_bc", 3, "abcabc"),  # nothing is there for the c before it to match
        ("abcab_", 3, "abcabc"),
        ("_bcabc", -3, "abcabc"),
        ("ab_abc", -3, "abcabc"),
        ("a_xabc", -3, "a_xabc"),
    ],
)
def test_a_hole_is_filled_if_the_ops_on_both_sides_match_one_period_away(text, distance, filled):
    found = holes._filled(slots(text), distance)["source"]
    assert "".join(chr(op) if op else "_" for op in found) == filled


def rows_in_order(*rows):
    usual = {"kind": "device", "chip": 0, "call": None, "trace_id": None, "replay": None}
    return table(*rows, time=0, start_cycle=None, **usual).with_row_index("row")


def ran(call, time, **more):
    return {"call": call, "time": time} | more


def marked(time):
    return {"kind": "signpost", "chip": None, "time": time}


@pytest.mark.parametrize(
    ("rows", "is_sorted"),
    [
        ([ran(2, 20), ran(1, 19)], True),
        ([ran(2, 20), ran(1, 20)], False),
        ([ran(2, 20), ran(2, 10)], False),
        ([ran(1, 1002), marked(1)], True),
        ([ran(1, 1001), marked(1)], False),
        ([ran(1, 5000), marked(0)], False),
        ([ran(1, 5000), marked(1), ran(2, 6000)], False),
        ([replayed(2, 1), replayed(1, 1)], True),
        ([replayed(1, 1), replayed(1, 1)], False),
        ([replayed(1, 2), replayed(2, 1)], True),
        ([replayed(2, 1), replayed(1, 2)], False),
        ([replayed(2, 2), replayed(1, 1, trace=1)], False),
        ([replayed(2, 2), replayed(1, 1) | {"chip": 1}], False),
        ([replayed(1, 1), replayed(5, 1, trace=1), replayed(2, 1)], True),
    ],
)
def test_a_file_was_sorted_if_its_times_and_calls_go_back_or_its_replays_mix(rows, is_sorted):
    assert order._is_sorted(rows_in_order(*rows)) == is_sorted


@pytest.mark.parametrize(
    ("calls", "is_joined"),
    [
        ([2, 1, *range(3, 12)], False),
        ([2, 1, *range(3, 11)], True),
        ([1, 1], True),
        ([1, None], True),
        ([1], False),
    ],
)
def test_runs_were_joined_if_calls_recur_or_over_a_tenth_go_back(calls, is_joined):
    ops = rows_in_order(*(ran(call, time) for time, call in enumerate(calls)), marked(3))
    assert order._is_joined(ops) == is_joined


@pytest.mark.parametrize(
    ("cycle", "ghz", "time"),
    [
        (4000, 2, 2500),  # the host's clock is 500 ns ahead
        (1100, 2, 1200.5),  # not before its capture
        (9900, 2, 5299.75),  # nor after the next eager op
        (4000, None, 1200.5),
        (None, 2, 1200.5),
    ],
)
def test_a_replay_is_placed_by_its_cycles_between_its_capture_and_the_next_op(cycle, ghz, time):
    replay = ran(2, 1200, start_cycle=cycle, replay=1)
    ops = rows_in_order(ran(1, 1000, start_cycle=1000), replay, ran(3, 5300, start_cycle=10_000))
    assert order._replays_timed(ops, ghz)["time"].to_list() == [time]


@pytest.mark.parametrize(
    ("kinds", "time", "warned"),
    [
        ("sssd", None, True),
        ("dsss", None, True),
        ("dss", None, False),
        ("sdss", None, False),
        ("dsss", 1, False),
    ],
)
def test_three_untimed_signposts_at_one_end_suggest_a_sort(kinds, time, warned):
    rows = table(
        *({"kind": "signpost" if c == "s" else "device"} for c in kinds), host_start_ns=time
    )
    assert len(order.about_order(rows.with_row_index("id"), "file")) == warned


def test_a_hole_after_the_first_op_is_mended_but_not_one_before_it():
    ops = pl.DataFrame({"signature": [*map(ord, "acabcabc")], "skipped": [5, 1, *[0] * 6]})
    mended = holes.mend(ops)
    assert "".join(map(chr, mended["signature"])) == "abcabcabc"
    assert (~mended["present"]).arg_true().to_list() == [1]
