"""Values that ttnn 0.81.1 would not print: of another type, impossible, or as long as a line."""

import json
from pathlib import Path

import pytest

import made
from made import analyse, eager, matmul, op, tensor
from made_plan import MadePlan
from tenspeed.ops.attributes import integers

SQUARE = tensor(1024, 1024)


def only_op(name, inputs=(SQUARE,) * 3, **more):
    return analyse(eager(op(name, 10**8, inputs=inputs, outputs=[SQUARE], **more)))


@pytest.mark.parametrize("text", ["(3; 5)", "{3, 5}", "Shape([3, 5])", "{{3};{5}}"])
def test_a_list_in_any_of_its_spellings(text):
    assert integers(text) == [3, 5]


@pytest.mark.parametrize(
    ("name", "setting", "good", "bad"),
    [
        ("SDPA", "is_causal", "true", "Mask::CAUSAL"),
        ("SDPA", "sliding_window_size", "128", "-128"),
        ("SdpaDecode", "cur_pos", "{99; -1}", "{1e3}"),
        ("Matmul", "transpose_b", "0", "Transpose::YES"),
        ("SparseMatmul", "nnz", "1", "nan"),
        ("Conv2d", "window_hw", "(3; 3)", "(-3; 3)"),
        ("Pool2D", "window_hw", "(3; 3)", "(3.0; 3.0)"),
        ("AllGather", "axis_num_links", "1", "0x2"),
        ("AllGather", "ring_size", "8", "9" * 19),
    ],
)
def test_a_setting_that_cannot_be_read_gives_no_floor_and_says_so(name, setting, good, bad):
    assert only_op(name, attributes={setting: good}).totals.floor_ns > 0
    report = only_op(name, attributes={setting: bad})
    assert report.totals.floor_ns is None
    assert f"cannot read its setting {setting}={bad}" in " ".join(report.warnings)


def test_a_setting_that_does_not_size_the_work_keeps_the_floor():
    usual, odd = (only_op("Matmul", attributes={"in0_block_w": value}) for value in ("2", "Auto"))
    assert odd.totals.floor_ns == usual.totals.floor_ns > 0


def test_a_size_that_is_larger_than_its_padding_is_unknown():
    odd = SQUARE | {"X_PAD[LOGICAL]": "32[1024]"}
    assert only_op("Matmul", [SQUARE, odd]).totals.floor_ns is None


def test_channels_that_do_not_fit_the_tensors_give_no_useful_work():
    geometry = {"window_hw": "(1; 1)", "input_tensor_shape": "{1; 32; 32; 1024}"}
    for channels, known in ((1024, 1), (4096, 0)):
        ops = only_op("Conv2d", attributes=geometry | {"output_channels": channels}).ops
        assert ops["useful_flops_percent"].count() == known


def test_a_dram_rate_over_the_peak_is_warned_of_with_no_floor_too():
    report = analyse(eager(matmul(1024, 1024, 1024, 2000, MATH_FIDELITY="HiFi9")))
    assert report.totals.floor_ns is None
    assert "Impossible DRAM rate" in " ".join(report.warnings)


@pytest.mark.parametrize("size", [-32, 1.5, 10**11])
def test_a_planned_op_of_an_impossible_size_has_no_estimate(report, size):
    plan = MadePlan()
    x = plan.write(32, 32)
    plan.unary(x._replace(shape=(size, size)), into=x)
    found = report(plan.save(Path("plan.jsonl")))
    assert found["totals"]["estimate_ns"] is None
    assert "No estimate for 1 op" in " ".join(found["warnings"])


# Each took minutes, or hours, while some step was quadratic.
LONG = {
    "underscores": lambda value: f"{'_' * 900_000} {value}",
    "many fields": lambda value: f"C({''.join(f'n{n}={value};' for n in range(20_000))})",
    "other fields": lambda value: f"C({''.join(f'n{value}_{n}=1;' for n in range(20_000))})",
}


@pytest.mark.parametrize("kind", LONG)
def test_a_very_long_value_is_answered(cli, kind):
    ops = [
        matmul(64, 2048, 2048, ns, attributes={"program_config": LONG[kind](ns)})
        for ns in (900_000, 90_000)
    ]
    path = made.write("t.csv", eager(*ops))
    assert json.loads(cli("op", path, 2, "--json", "--brief").out)["twins"][0]["id"] == 3
    assert "have no 'attr:zzz'" in cli("report", path, "--filter", "attr:zzz=1", code=2).err


def test_a_very_long_filter_is_refused(cli):
    path = made.write("t.csv", eager(op("A")))
    assert "No op in scope matches" in cli("report", path, "--filter", "*a" * 500).err
    assert "over 1,000 characters" in cli("report", path, "--filter", "*a" * 501, code=2).err


def test_long_attributes_do_not_overfill_a_brief_answer(cli):
    attributes = {f"{'é' * 190}{n}": "é" * 2000 for n in range(80)}
    path = made.write("t.csv", eager(op("A", attributes=attributes)))
    answer = cli("op", path, 2, "--json", "--brief").out
    assert len(answer.encode()) <= 20_000
    assert json.loads(answer)["omitted"]["attributes"] == 80
