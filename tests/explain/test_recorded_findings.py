"""Findings on made-up plans, where dataflow, memory and calls are facts."""

import pytest

import tenspeed
from made_plan import MadePlan, kernel_config


@pytest.fixture
def found(tmp_path):
    def findings(plan, rule, **ending):
        trace = tenspeed.load(plan.save(tmp_path / "plan.jsonl", **ending))
        return [one for one in tenspeed.report(trace).findings if one.rule == rule]

    return findings


def lines(findings):
    return [source.line for one in findings for source in one.sources]


@pytest.mark.parametrize("reads_it", [True, False])
def test_an_activation_is_fused_only_if_it_reads_the_matmul(found, reads_it):
    plan = MadePlan()
    x, w, like_y = plan.write(1024, 512), plan.write(512, 2048), plan.write(1024, 2048)
    y = plan.matmul(x, w, at=10)
    plan.read(plan.unary(y if reads_it else like_y, at=11))
    findings = found(plan, "unfused_matmul")
    assert lines(findings) == [11] * reads_it
    for one in findings:
        assert one.message.startswith("model.py:11: Activation after a matmul")
        assert "is estimated at" in one.evidence


@pytest.mark.parametrize("same", [True, False])
def test_matmuls_are_joined_only_if_they_read_one_tensor(found, same):
    plan = MadePlan()
    x, other = plan.write(256, 1024), plan.write(256, 1024)
    q = plan.matmul(x, plan.write(1024, 512), at=10)
    k = plan.matmul(x if same else other, plan.write(1024, 512), at=11)
    plan.binary(q, k)
    assert sorted(lines(found(plan, "shared_input"))) == [10, 11] * same


@pytest.mark.parametrize(("alive_kb", "fits"), [(0, True), (1000, True), (1150, False)])
def test_l1_is_advised_only_where_the_tensor_fits_beside_what_is_alive(found, alive_kb, fits):
    """The tensor takes 131 kB of each core, and 1,199 kB are usable."""
    plan = MadePlan()
    plan.write(32, 32, memory="L1", bank_bytes=alive_kb * 1000 + 1)
    y = plan.unary(plan.write(4096, 1024), "exp", at=10)
    plan.read(plan.unary(y, "neg", at=11))
    assert sorted(lines(found(plan, "dram_traffic"))) == [10, 11] * fits


@pytest.mark.parametrize("by_ttnn", [True, False])
def test_a_composites_own_transposes_are_not_the_users(found, tmp_path, by_ttnn):
    plan = MadePlan()
    x = plan.write(2048, 992)

    def there_and_back():
        turned = plan.op("TransposeDeviceOperation", x, shape=(992, 2048), at=10)
        joined = plan.op("ConcatDeviceOperation", turned, at=11)
        plan.op("TransposeDeviceOperation", joined, shape=(2048, 992), at=12)

    if by_ttnn:
        with plan.call("ttnn.concat", at=20):
            there_and_back()
    else:
        there_and_back()
    assert sorted(lines(found(plan, "round_trip"))) == [10, 12] * (not by_ttnn)
    assert lines(found(plan, "inner_steps")) == [20] * by_ttnn
    for one in found(plan, "inner_steps"):
        ops = tenspeed.report(tenspeed.load(tmp_path / "plan.jsonl")).ops
        assert one.saving_ns == pytest.approx(ops["estimate_ns"][[0, 2]].sum() / 2, abs=1)


def test_the_matmul_inside_a_convolution_is_not_told_to_take_a_program_config(found):
    for call, expected in (("ttnn.conv2d", []), ("ttnn.linear", [10])):
        plan = MadePlan()
        plan.matmul(plan.write(2048, 1024), plan.write(1024, 4096), call=call, at=10)
        assert lines(found(plan, "matmul_config")) == expected


def chain(plan, x, functions, at=30):
    for function in functions.split():
        x, used = plan.unary(x, function, at=at), x
        plan.free(used)
    return x


def test_a_result_that_nothing_reads(found):
    plan = MadePlan()
    x = plan.write(512, 1024)
    plan.unary(x, "exp", at=10)
    plan.read(plan.unary(x, "log", at=11))
    plan.op("PagedUpdateCacheDeviceOperation", x, into=x, at=12)
    chain(plan, x, "neg abs")  # the model's output
    assert lines(found(plan, "unread_result")) == [10]
    assert found(plan, "unread_result", ended=("crash", "It crashed")) == []


@pytest.mark.parametrize("warm_up", [True, False])
def test_a_failed_check_of_values_hides_only_what_later_ops_might_have_used(found, warm_up):
    plan = MadePlan()
    x = plan.write(2048, 1024)
    for is_last in [False] * warm_up + [True]:
        plan.signpost("start")
        plan.free(plan.unary(x, "exp", at=10))
        stored = plan.unary(x, "log", at=11)
        big = plan.unary(x, "sqrt", memory="L1", at=12)
        small = plan.op("ReduceDeviceOperation", big, shape=(32, 1024), memory="DRAM", at=13)
        plan.read(chain(plan, small, "neg abs log sin cos tan"))
        plan.signpost("stop")
        plan.free(*[] if is_last else [stored, big])
    plan.fail("assertion", "AssertionError: PCC 0.0")
    assert sorted(lines(found(plan, "unread_result"))) == ([10, 11] if warm_up else [10])
    assert lines(found(plan, "kept_after_use")) == [12] * warm_up


@pytest.mark.parametrize("memory", ["L1", "DRAM"])
@pytest.mark.parametrize("freed", [True, False])
def test_a_tensor_kept_long_after_its_last_use(found, memory, freed):
    plan = MadePlan()
    big = plan.unary(plan.write(2048, 1024), "exp", memory=memory, at=10)
    small = plan.op("ReduceDeviceOperation", big, shape=(32, 1024), at=11)
    plan.free(*[big] * freed)
    chain(plan, small, "neg abs log sin cos tan")
    findings = found(plan, "kept_after_use")
    assert lines(findings) == [10] * (not freed)
    for one in findings:
        assert (one.saving_ns, memory in one.title) == (0, True)
        assert "4.2 MB, which is last used at model.py:11" in one.evidence


@pytest.mark.parametrize("rewritten", [True, False])
def test_a_weight_that_every_pass_converts(found, rewritten):
    plan = MadePlan()
    x, w = plan.write(64, 512), plan.write(1024, 512)
    for _ in range(3):
        plan.signpost("start")
        if rewritten:
            plan.write(into=w)
        narrow = plan.op("TypecastDeviceOperation", w, dtype="BFLOAT8_B", at=10)
        turned = plan.op("TransposeDeviceOperation", narrow, shape=(512, 1024), at=11)
        # The test's input is unchanged too, but it is no weight.
        given = plan.op("TypecastDeviceOperation", x, dtype="BFLOAT8_B", at=12)
        plan.read(plan.matmul(given, turned, at=13))
        plan.signpost("stop")
    assert sorted(lines(found(plan, "repeated_conversion"))) == [10, 11] * (not rewritten)


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_round_trip_to_the_host(found, comes_back):
    plan = MadePlan()
    y = plan.unary(plan.write(64, 512), "exp", at=10)
    plan.read(y, at=11)
    plan.read(plan.unary(plan.write(64, 512, at=12) if comes_back else y, "neg", at=13), at=14)
    findings = found(plan, "host_round_trip")
    assert lines(findings) == [11] * comes_back
    assert all("comes back at model.py:12" in one.evidence for one in findings)


@pytest.mark.parametrize(("rows", "expected"), [(64, [11]), (128, [])])
def test_a_round_trip_with_an_op_in_between_is_told_by_its_shape(found, rows, expected):
    plan = MadePlan()
    x = plan.write(64, 512)
    plan.read(plan.unary(x, "exp", at=10), at=11)
    other = plan.unary(x, "log", at=12)
    plan.read(plan.binary(plan.write(rows, 512, at=13), other, at=14), at=15)
    assert lines(found(plan, "host_round_trip")) == expected


def test_one_tests_check_and_the_next_ones_upload_are_no_round_trip(found):
    plan = MadePlan()
    for rows, function in ((64, "exp"), (128, "log")):
        plan.add("test")
        plan.read(plan.unary(plan.write(rows, 512), function))
    assert found(plan, "host_round_trip") == []


def test_a_loop_whose_last_result_is_read_has_no_unread_result(found):
    plan = MadePlan()
    x = plan.write(64, 512)
    for n, function in enumerate(["exp", "log", "sin"]):  # so that these are no passes
        y = plan.op("SoftmaxDeviceOperation", plan.unary(x, function, at=n + 1), at=10)
        x = plan.op(f"Other{n}DeviceOperation", x, at=11)
    plan.read(y)
    assert found(plan, "unread_result") == []


@pytest.mark.parametrize(("rows", "expected"), [(1, [10]), (64, [])])
def test_a_bias_that_every_pass_converts_counts_and_an_input_does_not(found, rows, expected):
    plan = MadePlan()
    x, other = plan.write(64, 512), plan.write(rows, 512)
    for _ in range(3):
        plan.signpost("start")
        plan.read(plan.binary(x, plan.op("TypecastDeviceOperation", other, at=10), at=11))
        plan.signpost("stop")
    assert lines(found(plan, "repeated_conversion")) == expected


@pytest.mark.parametrize(("apart", "expected"), [(False, [11]), (True, [])])
def test_a_weight_that_every_pass_of_a_test_uploads(found, apart, expected):
    plan = MadePlan()
    kept = plan.write(512, 512, at=5)
    for _ in range(3):
        if apart:
            plan.add("test")
        plan.signpost("start")
        y = plan.matmul(plan.write(64, 512, at=10), plan.write(512, 512, at=11), at=12)
        plan.read(plan.unary(plan.matmul(y, kept, at=13), at=14))
        plan.signpost("stop")
    assert lines(found(plan, "repeated_upload")) == expected


@pytest.mark.parametrize(("call", "told"), [("ttnn.tilize", True), ("ttnn.from_torch", False)])
def test_the_cores_of_an_upload_are_not_the_users_to_choose(found, call, told):
    plan = MadePlan()
    x = plan.write(4096, 4096, layout="ROW_MAJOR")
    plan.read(plan.op("TilizeDeviceOperation", x, call=call, layout="TILE", cores=1))
    assert bool(found(plan, "few_cores")) == told


@pytest.mark.parametrize("activation", [{}, {"activation": "'relu'"}])
def test_dram_sharding_adds_a_bias_apart_so_not_before_an_activation(found, activation):
    plan = MadePlan()
    tensors = plan.write(32, 4096), plan.write(4096, 4096), plan.write(1, 4096)
    how = {"call": "ttnn.linear", "kwargs": activation, "attributes": kernel_config("HiFi2")}
    plan.read(plan.op("MatmulDeviceOperation", *tensors, **how))
    changes = [one.change for one in found(plan, "dram_sharding")]
    assert ["Add the bias apart" in one for one in changes] == [True] * (not activation)
