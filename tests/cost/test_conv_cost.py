"""Convolutions, worked by hand, on 64 cores that each do 2,048 FLOP a ns."""

import pytest
from pytest import approx

import made
from made import L1, eager, op, tensor
from tenspeed.cost.models import model_of, work_of
from tenspeed.cost.work import Hints


def rows_of(*shape, **more):
    """A row-major tensor, which has no padding."""
    sizes = {f"{axis}_PAD[LOGICAL]": f"{n}[{n}]" for axis, n in zip("WZYX", shape, strict=True)}
    return tensor(*shape, **more) | sizes | {"LAYOUT": "ROW_MAJOR"}


def conv3d(output=(4, 10, 18, 96), blocks=(1, 4, 8), ns=10**6, cores=64, **attributes):
    """64 to 96 channels through a 3x3x5 kernel, so the weights have 2,880 rows."""
    sizes = ";".join(f"{axis}_out_block={n}" for axis, n in zip("THW", blocks, strict=True))
    attributes |= {"config": f"Conv3dConfig({sizes};C_in_block=32)", "kernel_size": "{3; 3; 5}"}
    inputs, outputs = [rows_of(6, 12, 22, 64), tensor(2880, 96)], [rows_of(*output)]
    cells = {"attributes": attributes, "CORE_COUNT": cores}
    return op("Conv3dDeviceOperation", ns, inputs=inputs, outputs=outputs, **cells)


def one(row):
    return made.analyse(eager(row)).ops.row(0, named=True)


def described(row):
    (description,) = made.load(eager(row)).descriptions
    return description


INPUT_BYTES, WEIGHT_BYTES = 202_752, 552_960


def test_conv3d_multiplies_each_output_points_patch_with_the_weights():
    result = one(conv3d())  # 720 points
    assert (result["shape"], result["flops"]) == ("6x12x22 64>96 k3x3x5", 398_131_200)
    assert result["dram_bytes"] == approx(INPUT_BYTES + WEIGHT_BYTES + 720 * 96 * 2)
    assert (result["floor_ns"], result["floor_modelled"]) == (approx(3_104), True)
    slower = one(conv3d() | {"MATH FIDELITY": "HiFi4"})
    assert (slower["floor_ns"], slower["floor_limit"]) == (approx(6_075), "FLOP")


def test_a_grouped_conv3d_has_the_floor_of_its_useful_work():
    result = one(conv3d(groups=2) | {"MATH FIDELITY": "HiFi4", "AVAILABLE WORKER CORE COUNT": 16})
    assert (result["flops"], result["floor_ns"]) == (398_131_200, approx(12_150))
    assert result["useful_flops_percent"] == approx(result["flops_percent"] / 2)


def test_a_conv3d_with_a_long_stride_reads_only_its_patches():
    result = one(conv3d(output=(1, 2, 3, 96), stride="{6; 6; 8}"))
    assert result["flops"] == 3_317_760
    assert result["dram_bytes"] == approx(6 * 2880 * 2 + WEIGHT_BYTES + 6 * 96 * 2)


def test_a_conv3d_does_not_compute_its_outputs_border():
    result = one(conv3d(output=(4, 12, 22, 96), output_pad_h=1, output_pad_w=2))
    assert (result["flops"], result["dram_bytes"]) == (398_131_200, approx(893_952))


@pytest.mark.parametrize(
    "row", [conv3d(), conv3d(cores=2), conv3d(blocks=(1, 2, 3)), conv3d(ns=10**5, groups=32)]
)
def test_conv3d_findings_speak_in_its_own_terms(row):
    findings = made.analyse(eager(row)).findings
    said = " ".join(finding.change for finding in findings)
    assert "Conv3dConfig" in said
    assert "conv2d" not in said.lower()


@pytest.mark.parametrize(("blocks", "poor"), [((1, 2, 3), True), ((2, 2, 8), False)])
def test_conv3d_blocks_are_poor_if_they_do_not_fill_a_tile(blocks, poor):
    assert bool(model_of("Conv3d").advice(described(conv3d(blocks=blocks))).blocking) == poor


def conv2d(**attributes):
    """Two images of 12x22, from 20 to 70 channels through a 3x5 kernel: 360 output points."""
    attributes |= {"sliding_window_config": "S(window_hw=(3;5))", "output_channels": 70}
    attributes["input_tensor_shape"] = "{2; 12; 22; 20}"
    inputs = [tensor(528, 20, memory=L1), tensor(480, 70)]
    return op("Conv2d", inputs=inputs, outputs=[tensor(2, 180, 70)], attributes=attributes)


@pytest.mark.parametrize(
    ("groups", "useful", "least"), [(1, 15_120_000, None), (2, *[7_560_000] * 2)]
)
def test_conv2d_counts_padded_and_useful_work(groups, useful, least):
    work = work_of(described(conv2d(groups=groups)), Hints())
    assert (work.shape, work.flops) == ("12x22 20>70 k3x5", 2 * 384 * 480 * 96)
    assert (work.useful_flops, work.least_flops) == (useful, least)
    assert work.dram_bytes == 92_160 + 73_728


@pytest.mark.parametrize(
    ("attributes", "poor"),
    [
        ({"enable_act_double_buffer": "false"}, True),
        ({"enable_weights_double_buffer": "false"}, True),
        ({"enable_act_double_buffer": "true", "enable_weights_double_buffer": "true"}, False),
        ({"act_block_h_ntiles": 1, "per_core_out_matrix_height_ntile": 2}, True),
        ({"act_block_h_ntiles": 1, "per_core_out_matrix_height_ntile": 1}, False),
        ({"act_block_h_ntiles": 2, "per_core_out_matrix_height_ntile": 4}, False),
    ],
)
def test_conv2d_blocks_are_poor_only_if_a_setting_could_be_raised(attributes, poor):
    assert bool(model_of("Conv2d").advice(described(conv2d(**attributes))).blocking) == poor


def test_a_halo_moves_its_tensors_and_shows_its_image():
    attributes = {"config": "S(input_hw=(12;22); window_hw=(3;5))"}
    row = op("Halo", inputs=[tensor(264, 64)], outputs=[tensor(364, 64)], attributes=attributes)
    assert (one(row)["shape"], one(row)["dram_bytes"]) == ("12x22x64 k3x5", (288 + 384) * 128)


@pytest.mark.parametrize("blank", ["INPUT_0", "INPUT_1", "OUTPUT_0"])
def test_a_conv2d_with_an_unreadable_shape_has_no_floor(blank):
    assert "shapes" in one(conv2d() | {f"{blank}_X_PAD[LOGICAL]": ""})["floor_unknown"]
