"""Both sides of each limit in the findings about when a plan's tensors are made, read and freed."""

import polars as pl
import pytest

import tenspeed
from made_plan import MadePlan
from made_sites import planned
from tenspeed.explain.findings import lifetimes
from tenspeed.explain.findings.recorded import L1Room


@pytest.fixture
def found(tmp_path):
    """Every op is in scope. The first has the id 1, and each takes its id in µs."""

    def findings(plan, rule):
        trace = tenspeed.load(plan.save(tmp_path / "plan.jsonl"))
        ops = trace.ops.filter(kind="device").with_columns(id=pl.col("step") + 1)
        every = lifetimes.findings(trace, ops.with_columns(kernel_ns=1000 * pl.col("id")))
        return next((one for one in every if one.rule == rule), None)

    return findings


def ids(finding):
    return list(finding.op_ids) if finding else []


def chain(plan, x, length):
    """Ops that are all different, and leave nothing behind."""
    for n in range(length):
        x, used = plan.op(f"Other{'abcdefgh'[n]}", x, shape=(32, 32), at=30), x
        plan.free(used)
    return x


@pytest.mark.parametrize(("others", "unread"), [(2, [1, 2]), (1, [])])
def test_unread_results_are_a_finding_up_to_half_of_the_ops(found, others, unread):
    plan = MadePlan()
    x = plan.write(64, 96)
    plan.unary(x, "exp")
    plan.unary(x, "log", shape=(32, 96))
    chain(plan, x, others)
    finding = found(plan, "unread_result")
    assert ids(finding) == unread
    if finding:
        assert finding.evidence.startswith("ID 2 makes a 32x96 BFLOAT16 that no op reads")
        assert finding.saving_ns == 3000


@pytest.mark.parametrize("why", ["in place", "inner", "untraced", "untraced output"])
def test_a_result_that_may_have_a_use_is_not_called_unread(found, why):
    plan = MadePlan()
    x = chain(plan, plan.write(64, 96), 2)
    with plan.call("ttnn.composite"):
        cache = plan.write(64, 96)
        plan.op("Unary", cache, into=cache if why == "in place" else None)
        if why == "untraced output":
            plan.records[-1] = (*plan.records[-1][:-1], [None])
        if why == "inner":
            x = plan.op("Softmax", x)
    plan.read(plan.op("Last", x._replace(buffer=None) if why == "untraced" else x))
    assert 3 not in ids(found(plan, "unread_result"))


@pytest.mark.parametrize(
    ("tiles", "beside", "idle", "later", "kept"),
    [
        (128, 0, 5, 0, True),
        (127, 0, 5, 0, False),  # under 256 KiB
        (128, 0, 4, 0, False),
        (128, 0, 4, 3, False),
        (128, 0, 5, 3, True),
        (128, 19 * 128 - 3, 5, 0, True),  # a twentieth of the peak, with three small tensors
        (128, 19 * 128 - 2, 5, 0, False),
    ],
)
def test_a_large_tensor_is_kept_too_long_from_five_ops_after_its_last_use(
    found, tiles, beside, idle, later, kept
):
    plan = MadePlan()
    for _ in range(bool(beside)):
        plan.write(32, 32 * beside)
    large = plan.op("Repeat", plan.write(32, 32), shape=(32, 32 * tiles))
    x = chain(plan, plan.op("Reduce", large, shape=(32, 32), at=7), idle)
    plan.free(large)
    for n in range(later):
        plan.op(f"Later{'abc'[n]}", x, into=x)
    finding = found(plan, "kept_after_use")
    assert ids(finding) == [1] * kept
    if finding:
        assert "of 262.1 kB, which is last used at model.py:7" in finding.evidence
        assert finding.saving_ns == 0


def test_the_largest_kept_tensor_is_the_example_and_a_read_by_the_host_is_a_use(found):
    plan = MadePlan()
    made = [plan.op("Repeat", plan.write(32, 32), shape=(32, 32 * n)) for n in (200, 300, 400)]
    x = chain(plan, plan.op("Concat", *made, shape=(32, 32)), 1)
    plan.read(made[0])  # five ops before the end
    x = plan.op("Softmax", x)
    plan.read(made[2])
    chain(plan, x, 4)
    finding = found(plan, "kept_after_use")
    assert (ids(finding), finding.evidence[:20]) == ([1, 2], "ID 2 makes a 32x9600")


@pytest.mark.parametrize(
    ("times", "writes", "slot", "again"),
    [(2, 1, 1, [1, 3]), (1, 1, 1, []), (2, 2, 1, []), (2, 1, 0, [])],
)
def test_a_weight_that_was_written_once_and_converted_twice_is_a_finding(
    found, times, writes, slot, again
):
    plan = MadePlan()
    x, weight = plan.write(64, 96), plan.write(96, 160)
    plan.read(weight)
    for _ in range(writes - 1):
        plan.write(into=weight)
    for _ in range(times):
        narrow = plan.op("TypecastDeviceOperation", weight, x, dtype="BFLOAT8_B")
        plan.matmul(*(x, narrow)[:: 1 if slot else -1])
    finding = found(plan, "repeated_conversion")
    assert ids(finding) == again
    if finding:
        assert (
            finding.evidence == "ID 3 converts one unchanged 96x160 BFLOAT16, 2 times in the run."
        )
        assert finding.saving_ns == 4000


@pytest.mark.parametrize(
    ("first", "given", "is_weight"),
    [((2, 96), (1, 96), True), ((1, 96), (1, 96), False), ((64, 96), (2, 96), False)],
)
def test_one_row_that_is_applied_to_many_is_a_weight(found, first, given, is_weight):
    plan = MadePlan()
    x, row = plan.write(*first), plan.write(*given)
    for _ in range(2):
        plan.binary(x, plan.op("TypecastDeviceOperation", row))
    assert bool(found(plan, "repeated_conversion")) == is_weight


def test_only_weights_that_are_made_anew_in_each_pass_are_repeated_uploads(found):
    plan = MadePlan()
    refilled, fetched = plan.write(96, 96), plan.write(96, 96, at=2)
    for _ in range(2):
        plan.write(into=refilled, at=3)
        x = plan.matmul(plan.write(64, 96, at=4), refilled)
        x = plan.op("LayerNormDeviceOperation", x, plan.write(1, 96, at=5))
        x = plan.matmul(plan.binary(x, plan.write(64, 96, at=6)), plan.write(96, 160, at=7))
        plan.read(plan.op("LayerNormDeviceOperation", x, fetched))
        plan.read(fetched, at=2)
    finding = found(plan, "repeated_upload")
    assert (ids(finding), finding.saving_ns) == ([2, 4, 7, 9], 0)
    assert finding.evidence.startswith("ID 4 takes a 96x160 BFLOAT16 of 30.7 kB that model.py:7")


def test_a_weight_that_one_pass_uploads_twice_is_not_repeated(found):
    plan = MadePlan()
    x = plan.write(64, 96)
    for width in (160, 32):
        x = plan.matmul(x, plan.write(x.shape[1], width, at=7))
    assert found(plan, "repeated_upload") is None


def test_a_round_trip_comes_back_with_the_last_upload_before_the_next_op(found):
    plan = MadePlan()
    x = chain(plan, plan.write(64, 96), 1)
    for line in (10, 20):
        plan.read(plan.op(f"Op{line}", x, shape=(32, 16 * line)), at=line)
        x = plan.op(f"Join{line}", plan.write(32, 32, at=line + 1), plan.write(32, 64, at=line + 2))
    finding = found(plan, "host_round_trip")
    assert (ids(finding), finding.saving_ns) == ([2, 4], 0)
    assert finding.evidence.startswith(
        "A 32x160 BFLOAT16 goes to the host at model.py:10, and a tensor comes back at model.py:12."
    )


@pytest.mark.parametrize(("rows", "trips"), [(32, [1]), (64, [])])
def test_after_another_op_only_an_upload_of_the_same_shape_is_the_way_back(found, rows, trips):
    plan = MadePlan()
    x = plan.write(32, 96)
    plan.read(plan.op("First", x))
    y = plan.op("Second", x)
    plan.op("Third", y, plan.write(rows, 96))
    assert ids(found(plan, "host_round_trip")) == trips


def test_a_chain_of_conversions_is_repeated_as_a_whole(found):
    plan = MadePlan()
    x, weight = plan.write(64, 96), plan.write(160, 96)
    for _ in range(2):
        narrow = plan.op("TypecastDeviceOperation", weight, dtype="BFLOAT8_B")
        plan.matmul(x, plan.op("TransposeDeviceOperation", narrow, shape=(96, 160)))
    assert ids(found(plan, "repeated_conversion")) == [1, 2, 4, 5]


def test_the_output_of_one_pass_and_the_input_of_the_next_are_no_round_trip(found):
    plan = MadePlan()
    for _ in range(2):
        plan.read(chain(plan, plan.write(32, 32), 3))
    assert found(plan, "host_round_trip") is None


@pytest.mark.parametrize(("alive_for", "fits"), [(200, True), (201, False)])
def test_l1_is_not_for_a_tensor_that_lives_for_over_200_ops(alive_for, fits):
    plan = MadePlan()
    x = plan.write(32, 32)
    made = plan.op("Unary", plan.op("Unary", x, into=x))
    for _ in range(alive_for - 1):
        plan.op("Unary", x, into=x)
    plan.free(made)
    plan.op("Unary", x, into=x)
    assert L1Room().take(planned(plan)[1].recorded, 1, 10**6) == fits


def test_l1_is_handed_out_up_to_four_fifths_beside_what_is_alive_and_was_given():
    plan = MadePlan()
    x = plan.write(32, 32)
    first = plan.op("Unary", x, own_l1_bytes=None)
    plan.write(32, 32, memory="L1", bank_bytes=200)
    second = plan.op("Unary", first, own_l1_bytes=100)
    plan.free(first, second)
    plan.op("Unary", x, own_l1_bytes=None)
    room, (one, two, three) = L1Room(), (each.recorded for each in planned(plan))
    asked = [(one, 501), (one, 300), (two, 201), (two, 200), (three, 601), (three, 600)]
    assert [room.take(*each, 1000) for each in asked] == [False, True] * 3


def test_a_tensor_is_not_kept_too_long_if_its_pass_ends_first(found):
    plan = MadePlan()
    for _ in range(2):
        large = plan.op("Repeat", plan.write(32, 32), shape=(32, 32 * 200))
        chain(plan, plan.op("Reduce", large, shape=(32, 32)), 4)
    assert found(plan, "kept_after_use") is None
