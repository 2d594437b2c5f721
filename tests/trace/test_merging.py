import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
import tenspeed
from made import KERNEL, Run, eager, host, op, signpost


def times(result):
    return [(one["id"], one["kernel_ns"]) for one in result["ops"]]


def test_slowest_chip_speaks_but_a_collective_takes_the_mean(report):
    spread = {1: 300, 0: 100}
    names = ["AllGatherAsync", "AllToAllAsync", "LayerNormPostAllGather", "AllGatherMatmul"]
    result = report(eager(*(op(name, spread) for name in names), op("Tie", {1: 5, 0: 5})))
    assert times(result) == [(3, 200), (5, 200), (6, 300), (8, 300), (11, 5)]
    assert [result["ops"][2][f"chip_{x}_ns"] for x in ("min", "mean", "max")] == [100, 200, 300]


def test_a_wait_for_another_chip_is_not_a_gap(report):
    result = report(eager(op("A", {0: 100_000, 1: 10_000}), op("B", {0: 10_000, 1: 11_000})))
    assert (result["totals"]["elapsed_ns"], result["ops"][1]["gap_ns"]) == (112_000, 1000)
    assert "100.0 µs on chip 0 and 10.0 µs on chip 1 (10.0x)" in result["warnings"][0]


@given(st.integers(0, 10**6), st.booleans())
def test_a_missing_row_shifts_nothing(seed, replayed):
    rng = random.Random(seed)
    chips = rng.sample(range(8), rng.randint(2, 4))
    ops = [op(rng.choice("AB"), {c: rng.randrange(1, 10**5) for c in chips}) for _ in range(8)]
    del rng.choice(ops)["times"][rng.choice(chips)]
    run = Run()
    if replayed:
        captured = run.capture(*ops)
        run.replay(captured).replay(captured)
    else:
        run.eager(*ops, *ops)
    result = made.analyse(run.rows, everything=True)
    assert result.ops["kernel_ns"].to_list() == [max(one["times"].values()) for one in ops] * 2


def test_a_chip_that_lost_a_row_is_warned_of(report):
    result = report(eager(op("A", {0: 5, 1: 5}), op("A", {1: 5})))
    assert "1 op (id 4) ran on fewer chips" in result["warnings"][0]


@pytest.mark.parametrize(("ns", "last", "warned"), [(1, 9, False), (1, None, True), (999, 9, True)])
def test_an_op_on_fewer_chips_is_suspect_if_costly_or_last(report, ns, last, warned):
    ops = [op("A", {0: 999, 1: 999}), op("B", {0: ns})] + [op("C", {0: 9, 1: 9})] * bool(last)
    assert any("fewer chips" in w for w in report(eager(*ops))["warnings"]) == warned


def test_one_untimed_chip_leaves_the_others(report):
    rows = eager(op("A", {0: 5, 1: 7}))
    result = report([rows[0], rows[1] | {KERNEL: ""}])
    assert times(result) == [(2, 5)]
    assert "1 of 2 rows (50.0%) went untimed" in result["warnings"][0]


def test_a_row_without_its_call_count_is_warned_of(report):
    rows = eager(op("A", {0: 5, 1: 7}))
    assert (
        "No call count in row 3"
        in report([rows[0], rows[1] | {"GLOBAL CALL COUNT": ""}])["warnings"][0]
    )


def test_rows_of_one_chip_never_merge(report):
    rows = eager(op("A", {0: 1, 1: 2}))
    assert times(report(rows + rows, "--all")) == [(3, 2), (5, 2)]


def test_before_mesh_dispatch_each_row_is_an_op(report):
    rows = eager(*[op("A", {0: 1, 1: 2})] * 600)
    rows = [row | {"GLOBAL CALL COUNT": n} for n, row in enumerate(rows)]
    assert report(rows)["totals"]["ops"] == 1200


@pytest.mark.parametrize("signposts_on_both", [True, False])
def test_hosts_merge_within_their_signposts(report, signposts_on_both):
    steps = [op("Before"), signpost("start"), op("A", 100), op("B", 7), signpost("stop"), op("Z")]
    first, second = eager(*steps), eager(*steps)
    second[2] |= {KERNEL: 300}
    if signposts_on_both:
        del first[3]
    else:
        second = [row for row in second if row["OP TYPE"] != "signpost"]
    result = report(made.write("0.csv", first), made.write("1.csv", second))
    assert (result["devices"], [one["kernel_ns"] for one in result["ops"]]) == (2, [300, 7])
    assert result["ops"][0]["id"] == 9


def test_unrelated_traces_are_warned_of(report):
    result = report(made.write("0.csv", eager(op("A"))), made.write("1.csv", eager(op("B"))))
    assert "share only 0 of 2 calls" in result["warnings"][0]


def test_a_capture_that_is_never_replayed_is_no_op(report):
    run = Run().eager(op("A"), op("B"))
    run.capture(op("A"), op("B"))
    result = report(run.rows)
    assert times(result) == [(2, 10_000), (3, 10_000)]
    assert "captured and never replayed" in result["warnings"][0]


def test_elapsed_time_splits_into_kernels_gaps_and_host_ops(report):
    rows = eager(host("(torch) a", 99), op("A"), host("(torch) b", 5_000_000), op("B"))
    totals = report(rows)["totals"]
    assert [totals[f"{x}_ns"] for x in ("busy", "gaps", "host")] == [20_000, 1000, 5_000_000]
    assert not totals["cold"]


def test_elapsed_time_spans_a_missing_row(report):
    rows = eager(op("A"), op("B", 500_000), op("C"))
    assert report([rows[0], rows[2]])["totals"]["elapsed_ns"] == 522_000


def test_a_clock_that_steps_back_matters_only_inside_the_scope(report):
    rows = eager(op("A", gap=10**10), op("B"), signpost("x")) + eager(op("C"), op("D"))
    assert report(rows)["totals"]["elapsed_ns"] is None
    assert report(rows, "--start-signpost", "x")["totals"]["elapsed_ns"] == 21_000


def test_one_chips_ops_have_its_figures():
    ops = made.load(eager(signpost("x"), op("A", 5), op("B", 7, gap=30))).ops
    figures = ops.select("chips", "chip_min_ns", "chip_mean_ns", "chip_max_ns", "chip_gap_ns")
    assert figures.rows() == [(0, None, None, None, None), (1, 5, 5, 5, 0), (1, 7, 7, 7, 30)]


def test_a_nanosecond_decides_the_slowest_chip_and_an_untimed_one_never_does():
    rows = eager(op("A", {0: 5, 255: 6}), op("B", {0: 5, 255: 0}))
    rows[2] |= {KERNEL: ""}
    assert made.load(rows).ops.select("chip", "kernel_ns").rows() == [(255, 6), (255, 0)]


def test_a_host_op_takes_the_slowest_hosts_time(cli):
    paths = [made.write(f"{ns}.csv", eager(host("h", ns), op("A"))) for ns in (5, 9, 7)]
    ops = tenspeed.load(*paths).ops
    assert ops.select("name", "chips").rows() == [("h", 0), ("A", 3)]
    assert ops["host_ns"][0] == 9


def test_an_op_that_the_first_chip_lacks_keeps_its_place_in_a_replay():
    run = Run()
    captured = run.capture(op("A", {1: 1}), op("B", {0: 1, 1: 1}), op("C", {0: 1}))
    run.eager(signpost("x")).replay(captured).eager(signpost("y")).replay(captured)
    assert "".join(made.load(run.rows).ops["name"]) == "xABCyABC"
