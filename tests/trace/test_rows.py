"""Each limit on what a row may say, tried from both sides."""

import pytest

import made
from made import END, GAP, KERNEL, SKEW, START, Run, eager, op, without

FIRMWARE = "DEVICE FW DURATION [ns]"
MS, SECOND, HOUR = 10**6, 10**9, 3600 * 10**9


def column(rows, name):
    return made.load(rows).ops[name].to_list()


def edited(cells, at=1):
    """Four kernels of 10 µs with gaps of 1 µs, and other cells in one of the rows."""
    rows = eager(*map(op, "ABCD"))
    rows[at] |= cells
    return rows


@pytest.mark.parametrize(
    ("cells", "corrupt"),
    [
        ({KERNEL: 0}, False),
        ({KERNEL: -1}, True),
        ({KERNEL: HOUR, FIRMWARE: HOUR}, False),
        ({KERNEL: HOUR + 1, FIRMWARE: HOUR}, True),
        ({KERNEL: 100 * MS, SKEW: 100 * MS}, False),
        ({KERNEL: 100 * MS + 1, FIRMWARE: 101 * MS, SKEW: 100 * MS}, True),
        ({KERNEL: 200 * MS, FIRMWARE: 200 * MS, SKEW: 180 * MS}, False),
        ({KERNEL: 200 * MS, FIRMWARE: 200 * MS, SKEW: 180 * MS + 1}, True),
        ({KERNEL: 200 * MS, FIRMWARE: 2 * MS}, False),
        ({KERNEL: 200 * MS + 1, FIRMWARE: 2 * MS}, True),
        # A stale start reaches back over 1 ms further than the 10 µs kernel before it.
        ({KERNEL: 2 * MS, GAP: -MS - 10_000}, False),
        ({KERNEL: 2 * MS, GAP: -MS - 10_001}, True),
        ({KERNEL: 9_900_000, GAP: -10 * MS}, True),
        ({KERNEL: 9_899_999, GAP: -10 * MS}, False),
        ({KERNEL: 2 * MS, GAP: ""}, False),
    ],
)
def test_a_duration_is_dropped_only_if_it_cannot_be_true(cells, corrupt):
    ops = made.load(edited(cells)).ops
    assert ops["corrupt"].to_list() == [False, corrupt, False, False]
    assert ops["kernel_ns"][1] == (None if corrupt else cells[KERNEL])


@pytest.mark.parametrize(("gap", "corrupt"), [(-MS, False), (-MS - 1, True)])
def test_the_first_row_can_be_stale(gap, corrupt):
    assert column(edited({KERNEL: 2 * MS, GAP: gap}, at=0), "corrupt")[0] == corrupt


@pytest.mark.parametrize("gap", [-MS, ""])
def test_an_overlap_is_judged_by_the_long_kernel_before_it(gap):
    rows = edited({KERNEL: 50 * MS, GAP: gap})
    rows[2] |= {KERNEL: 40 * MS, GAP: -40 * MS}
    assert not any(column(rows, "corrupt"))


@pytest.mark.parametrize(("gap", "kept"), [(MS, MS), (MS + 1, None)])
def test_a_long_gap_after_a_corrupt_row_is_dropped(gap, kept):
    rows = edited({KERNEL: -1})
    rows[2] |= {GAP: gap}
    assert column(rows, "gap_ns") == [0, None, kept, 1000]


@pytest.mark.parametrize(
    ("gap", "kept", "overlaps"),
    [
        (0, 0, False),
        (-1, None, True),
        (1000 * HOUR - 1, 1000 * HOUR - 1, False),
        (1000 * HOUR, None, None),
    ],
)
def test_a_negative_gap_is_an_overlap_and_an_absurd_one_unknown(gap, kept, overlaps):
    ops = made.load(edited({GAP: gap})).ops
    assert (ops["gap_ns"][1], ops["overlaps"][1]) == (kept, overlaps)


@pytest.mark.parametrize(
    ("firmware_ns", "tensors", "names"), [(9000, [], "AB"), (9001, [], "A"), (9001, None, "AB")]
)
def test_a_line_is_cut_if_it_lacks_its_tensors_and_a_digit(firmware_ns, tensors, names):
    rows = eager(op("A"), op("B", 1000, inputs=tensors, outputs=tensors))
    rows[1] |= {FIRMWARE: firmware_ns}
    assert column(rows, "name") == list(names)


def test_no_line_is_cut_in_a_file_without_tensors():
    rows = eager(op("A", 1000, inputs=[], outputs=[]))
    assert column([rows[0] | {FIRMWARE: 10**5}], "name") == ["A"]


def test_a_row_with_inputs_but_no_outputs_is_not_cut():
    rows = eager(op("A"), op("B", 1000, outputs=[]))
    assert column([rows[0], rows[1] | {FIRMWARE: 10**5}], "name") == ["A", "B"]


def test_a_row_without_a_name_keeps_its_number():
    rows = edited({"OP CODE": "", KERNEL: ""})
    assert column(rows, "id") == [2, 3, 4, 5]


@pytest.mark.parametrize(("cell", "chip"), [("", 0), (-1, 0), (7, 7), (5000, 1023)])
def test_a_chips_number_fits_in_a_call_count(cell, chip):
    assert column([eager(op("A"))[0] | {"DEVICE ID": cell}], "chip") == [chip]


@pytest.mark.parametrize(("odd_rows", "ops"), [(1, 10), (2, 20)])
def test_chips_merge_while_over_nine_in_ten_call_counts_name_their_chip(odd_rows, ops):
    rows = eager(*[op("A", {0: 1, 1: 2})] * 10)
    for row in rows[:odd_rows]:
        row["GLOBAL CALL COUNT"] += 100
    assert len(made.load(rows).ops) == ops


@pytest.mark.parametrize(("counts", "ops"), [((1022, 1023), 2), ((1024, 1025), 1)])
def test_call_counts_below_1024_are_not_of_mesh_dispatch(counts, ops):
    rows = eager(op("A", {0: 1, 1: 2}))
    rows = [row | {"GLOBAL CALL COUNT": n} for row, n in zip(rows, counts, strict=True)]
    assert len(made.load(rows).ops) == ops


@pytest.mark.parametrize(
    ("cells", "ran"),
    [
        ({}, True),
        ({"DEVICE ARCH": ""}, True),
        ({"CORE COUNT": ""}, True),
        ({"DEVICE ARCH": "", "CORE COUNT": ""}, False),
        ({"METAL TRACE ID": 0}, False),
    ],
)
def test_an_untimed_op_ran_unless_it_looks_captured(cells, ran):
    assert ("B" in column(edited({KERNEL: ""} | cells), "name")) == ran


def test_an_untimed_op_ran_in_a_file_that_never_names_its_architecture():
    rows = [without(row, "DEVICE ARCH") for row in edited({KERNEL: "", "CORE COUNT": ""})]
    assert column(rows, "kernel_ns") == [10_000, None, 10_000, 10_000]


def test_a_capture_is_no_op_but_an_untimed_replay_is():
    run = Run()
    rows = run.replay(run.capture(op("A"), op("B"))).rows
    rows[3] |= {KERNEL: ""}
    assert made.load(rows).ops.select("id", "kernel_ns").rows() == [(4, 10_000), (5, None)]


@pytest.mark.parametrize(("gap", "start"), [(1200, 11_200), (1201, 11_000), (799, 11_000)])
def test_a_kernel_is_placed_by_its_gap_only_if_the_cycles_agree(gap, start):
    assert column(edited({GAP: gap}), "start_ns")[:2] == [0, start]


def test_cycles_are_converted_at_the_chips_clock():
    rows = [
        row | {"DEVICE ARCH": "blackhole", START: row[START] * 135 // 100}
        for row in edited({GAP: 50_000})
    ]
    rows = [row | {END: row[END] * 135 // 100} for row in rows]
    assert column(rows, "start_ns") == [0, 11_000, 22_000, 33_000]


@pytest.mark.parametrize(("rounded_rows", "start"), [(1, 11_000), (2, 15_000)])
def test_gaps_alone_serve_if_over_a_tenth_of_the_cycles_are_rounded(rounded_rows, start):
    rows = eager(*[op("A")] * 10)
    rows[1] |= {GAP: 5000}
    for row in rows[-rounded_rows:]:
        row[START] = row[END]
    assert column(rows, "start_ns")[1] == start


@pytest.mark.parametrize(
    ("queue", "early_ns", "steps_back"),
    [(0, MS, False), (0, MS + 1, True), (1, SECOND, False), (1, SECOND + 1, True)],
)
def test_the_clock_stepped_back_if_an_op_ended_well_before_the_last_began(
    queue, early_ns, steps_back
):
    first = op("A", gap=10 * SECOND, SUB_DEVICE_ID=0)
    rows = eager(first, op("B", gap=-20_000 - early_ns, SUB_DEVICE_ID=queue))
    assert column(rows, "steps_back") == [False, steps_back]


def test_a_chips_first_gap_is_kept_however_long():
    assert column(edited({GAP: SECOND}, at=0), "gap_ns")[0] == SECOND
