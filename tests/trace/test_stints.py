"""Which stints of submeshes are one round. See `tenspeed.trace.submeshes` for the terms."""

import polars as pl
import pytest

from tenspeed.trace import submeshes
from tenspeed.trace.submeshes import _Stint


def stint(submesh, text, sent=0, *, step=10, takes=8, replay=None, chips=1):
    """Its calls are sent `step` apart, and numbered from 100 times its submesh."""
    times = sent if isinstance(sent, list) else [sent + step * n for n in range(len(text))]
    calls = [100 * submesh + n for n in range(len(text))]
    shape, trace = (chips, frozenset(), replay is None), replay and submesh
    done = [ns + takes for ns in times]
    return _Stint(submesh, shape, trace, replay, calls, text, dict(enumerate(calls)), times, done)


@pytest.mark.parametrize(
    ("sent", "overlap"),
    [
        ([0], True),
        ([-1], False),
        ([7], True),
        ([8], False),
        ([27, *range(100, 109)], True),  # a tenth were sent while it was busy
        ([27, *range(100, 110)], False),
        ([9, 19, 29, 39], True),  # the host took turns
        ([9, 19, 29, 39, 49], False),
    ],
)
def test_stints_overlap_if_both_have_work_or_the_host_takes_turns(sent, overlap):
    assert submeshes._overlap(stint(0, "abc"), stint(1, "x" * len(sent), sent)) == overlap


@pytest.mark.parametrize(
    ("first", "later", "cut", "offset"),
    [
        (stint(0, "abc"), stint(1, "abc"), False, 0),
        (stint(0, "abc"), stint(1, "abc", chips=2), False, None),
        (stint(0, "abc"), stint(1, "acb"), False, None),
        (stint(0, "abc"), stint(1, "ab"), False, None),
        (stint(0, "abc"), stint(1, "ab"), True, 0),
        (stint(0, "ab"), stint(1, "abc"), True, None),
        (stint(0, "abc"), stint(1, "bc"), True, None),
        (stint(0, "abab"), stint(1, "ab", 9), False, 0),
        (stint(0, "abab"), stint(1, "ab", 11), False, 2),
        (stint(0, "ab", 11), stint(1, "abab"), False, -2),
        (stint(0, "abab", replay=1), stint(1, "ab", 20, replay=1), False, 0),
    ],
)
def test_the_same_work_is_lined_up_by_the_hosts_clock(first, later, cut, offset):
    one = [first]
    joined = submeshes._join(one, later, cut=cut)
    assert (later.offset if joined else None, len(one)) == (offset, 1 + joined)


@pytest.mark.parametrize(
    ("stints", "rounds"),
    [
        ([stint(0, "ab"), stint(1, "ab", 17)], ["01"]),
        ([stint(0, "ab"), stint(1, "ab", 18)], ["0", "1"]),
        ([stint(0, "ab"), stint(0, "ab", 1)], ["0", "1"]),
        ([stint(0, "ab"), stint(1, "ab", 15), stint(2, "ab", 30)], ["012"]),
        ([stint(0, "abc"), stint(1, "ab", 1), stint(2, "ab", 2)], ["02", "1"]),  # the last was cut
        (
            [stint(0, "ab", replay=1), stint(0, "ab", 1, replay=2), stint(1, "ab", 2, replay=2)],
            ["0", "12"],
        ),
        # Warm-ups come one after another.
        (
            [stint(0, "ab"), stint(1, "ab", 50), stint(0, "ab", 90), stint(1, "ab", 91)],
            ["01", "23"],
        ),
        (
            [stint(0, "ab"), stint(1, "abab", 20), stint(0, "c", 90), stint(1, "c", 91)],
            ["0", "1", "23"],
        ),
        (
            [stint(0, "ab"), stint(0, "ab", 50), stint(0, "c", 90), stint(1, "c", 91)],
            ["0", "1", "23"],
        ),
    ],
)
def test_a_round_has_one_stint_of_each_submesh(stints, rounds):
    found = submeshes._rounds(stints)
    assert ["".join(str(stints.index(each)) for each in one) for one in found] == rounds


@pytest.mark.parametrize(
    ("submesh", "text", "is_pipeline"),
    [(0, "habc", True), (0, "hab", False), (0, "abc", False), (1, "habc", False)],
)
def test_a_pipelines_end_has_most_of_the_middles_ops_and_more(submesh, text, is_pipeline):
    rounds = [[stint(submesh, text)], [stint(1, "abcd"), stint(2, "abcd")]]
    assert submeshes._is_pipeline(rounds) == is_pipeline


@pytest.mark.parametrize(
    ("rounds", "warned"),
    [
        ([[stint(0, "a")], [stint(2, "b", chips=2)]], True),
        ([[stint(0, "a"), stint(1, "a")], [stint(2, "b")]], True),
        ([[stint(0, "a"), stint(1, "a")], [stint(2, "b"), stint(1, "b")]], False),
        ([[stint(0, "a")], [stint(0, "b")]], False),
        ([[stint(0, "a")], [stint(2, "b", 9)]], False),
        ([[stint(0, "a")], [stint(2, "b", replay=1)]], False),
    ],
)
def test_different_work_at_the_same_time_is_warned_of(rounds, warned):
    found = submeshes._about_unmerged(rounds, {0: 0, 1: 1, 2: 2, 3: 2})
    assert [warning[:30] for warning in found] == ["Submeshes (chip 0; chips 2, 3)"] * warned


def renumbered(*rounds):
    """With an op of the whole mesh at the end."""
    calls = [*(call for one in rounds for each in one for call in each.calls), 999]
    rows = pl.DataFrame({"position": calls, "call": calls}).with_columns(
        trace_id=pl.lit(None, pl.Int64),
        replay=pl.lit(None, pl.Int64),
        name_key=0,
        signature=0,
        collective=False,
    )
    return submeshes._renumbered(rows, rounds)


def test_a_round_takes_the_calls_of_its_longest_stint_and_the_rest_close_up():
    short, long = stint(0, "ab"), stint(1, "abab")
    long.offset = -2
    rows = renumbered([short, long])
    assert rows["call"].to_list() == [100, 101, 98, 99, 100, 101, 997]
    assert rows["submesh"].to_list() == [0, 0, 1, 1, 1, 1, -1]


def test_replays_of_the_same_ops_are_numbered_as_one_traces():
    rows = renumbered([stint(2, "a", replay=7), stint(1, "a", replay=7)], [stint(3, "a", replay=7)])
    assert rows.select("trace_id", "replay").rows() == [(1, 1), (1, 1), (1, 2), (None, None)]


@pytest.mark.parametrize(
    ("sent", "found"),
    [([0, 5, 10, 90], ([0, 10], [30, 50])), ([None] * 4, ([0, 70], [30, 90]))],
)
def test_a_call_is_done_once_it_was_sent_and_those_before_it_are_done(sent, found):
    calls = pl.DataFrame(
        {"chip": [[0], [1]] * 2, "kernel_ns": [30, 40, 20, None], "signature": [1, 1, 2, 2]}
    ).with_columns(
        pl.Series("sent_ns", sent, pl.Int64),
        **dict.fromkeys(("position", "call"), pl.int_range(4)),
        **dict.fromkeys(("trace_id", "replay"), pl.lit(None, pl.Int64)),
        collective=False,
        name_key=0,
    )
    ops = calls.select("position", kind=pl.lit("device"), name=pl.lit("op"))
    first, second = submeshes._stints(calls, ops, {0: 0, 1: 1}, {0: 0, 1: 0})
    assert (first.sent_ns, first.done_ns) == found
    assert (first.text, first.shape) == (second.text, (1, {0}, True))
    assert second.done_ns[1] == 90


def test_a_replay_that_lost_a_row_still_has_all_the_calls_of_its_trace():
    calls = pl.DataFrame({"call": [1, 2, 3, 1, 3], "replay": [1, 1, 1, 2, 2]}).with_columns(
        position=pl.int_range(5),
        chip=pl.lit([4, 5]),
        signature="call",
        **dict.fromkeys(("trace_id", "kernel_ns", "sent_ns", "name_key"), 7),
        collective=False,
    )
    ops = calls.select("position", kind=pl.lit("device"), name=pl.lit("op"))
    first, second = submeshes._stints(calls, ops, {0: 0, 4: 4, 5: 4}, {0: 0, 4: 1, 5: 1})
    assert (second.calls, second.text, second.positions) == ([1, 2, 3], first.text, {0: 3, 2: 4})
    assert second.shape == (2, {1}, False)


@pytest.mark.parametrize(("edges", "kept"), [([], [1, 1]), ([1], [0, 1])])
def test_the_slowest_submesh_is_chosen_for_each_stretch_without_the_prefetcher(edges, kept):
    rows = pl.DataFrame(
        [(0, 0, 3, False), (0, 1, 2, False), (1, 0, 1, False), (1, 1, 3, False), (2, 0, 9, True)],
        ["position", "submesh", "kernel_ns", "beside"],
        orient="row",
    )
    found = submeshes.of_slowest(rows.with_columns(collective=False), edges)
    assert found["submesh"].to_list() == [*kept, 0]
