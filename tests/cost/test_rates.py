import json

import pytest
from pytest import approx

import made
from made import END, L1, START, eager, matmul, op, tensor

WINDOW = "S(input_hw=(64;64); window_hw=(3;3); stride_hw=(1;1); padding=((1; 1); (1; 1)))"


@pytest.fixture
def one(report):
    return lambda row, *flags: report(eager(row), *flags)["ops"][0]


def test_the_worked_example_is_at_peak(one):
    """3200x1792x1536 at HiFi2 on 110 Blackhole cores cannot beat 57,923 ns."""
    row = matmul(3200, 1792, 1536, 57_923, memory=L1, CORE_COUNT=110, DEVICE_ARCH="blackhole")
    result = one(row | {"AVAILABLE WORKER CORE COUNT": 110})
    assert (result["flops_percent"], result["bound"]) == (approx(100, abs=0.01), "FLOP")


def test_a_dram_sharded_matmul_computes_on_the_dram_side(one):
    """A real Llama 3.1 8B decode matmul: 62.4 MB in 253,720 ns is 85% of Wormhole's DRAM."""
    config = {"program_config": "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(a=1)"}
    inputs = [tensor(32, 4096, memory=L1), tensor(4096, 14336, dtype="BFLOAT8_B")]
    result = one(op("Matmul", 253_720, inputs=inputs, outputs=[], attributes=config))
    assert (round(result["dram_percent"]), result["bound"]) == (85, "DRAM")
    assert result["flops_percent"] == approx(100 * 2 * 32 * 4096 * 14336 / 253_720 / 2048 / 12)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ((64, 128), (128, 256), ""),
        ((128, 64), (128, 256), "a"),
        ((64, 128), (256, 128), "b"),
        ((128, 64), (256, 128), "ab"),
        ((64, 128), (128, 256), "ab"),  # already transposed by an op of its own
    ],
)
def test_transposed_operands(one, a, b, flags):
    attributes = {f"transpose_{side}": "true" for side in flags}
    inputs, outputs = [tensor(*a), tensor(*b)], [tensor(64, 256)]
    assert one(op("Matmul", inputs=inputs, outputs=outputs, attributes=attributes))["shape"] == (
        "64x128x256"
    )


def test_padding_and_idle_cores_are_shown_apart(one):
    result = one(matmul(8, 1024, 1024, 32_768, CORE_COUNT=1, MATH_FIDELITY="LoFi"))
    figures = [result[f"{x}flops_percent"] for x in ("", "useful_", "chip_")]
    assert figures == approx([50, 12.5, 50 / 64])


def test_sparse_matmul_needs_its_active_count(one):
    def sparse(nnz):
        inputs = [tensor(2, 32, 64, memory=L1), tensor(8, 64, 128)]
        return op("SparseMatmul", inputs=inputs, outputs=[], attributes={"nnz": nnz})

    assert one(sparse("std::nullopt"))["flops"] is None
    assert one(sparse("std::nullopt"), "--active-experts", 2)["flops"] == 4 * 2 * 32 * 64 * 128
    exact = one(sparse(3), "--active-experts", 2)
    assert (exact["shape"], exact["dram_bytes"]) == ("3/16 x 32x64x128", 3 * 64 * 128 * 2)


def test_conv_and_halo(cli, report):
    attributes = {"sliding_window_config": WINDOW, "groups": 2, "output_channels": 64}
    attributes |= {"input_tensor_shape": "{1; 64; 64; 16}", "enable_act_double_buffer": "true"}
    inputs = [tensor(4356, 16, memory="L1_HEIGHT_SHARDED"), tensor(144, 64)]
    rows = eager(
        op("HaloDeviceOperation", inputs=inputs[:1], attributes={"config_": WINDOW}),
        op("Conv2d", inputs=inputs, outputs=[tensor(4096, 64, memory=L1)], attributes=attributes),
    )
    halo, conv = report(rows)["ops"]
    assert (halo["shape"], conv["shape"]) == ("64x64x16 k3x3", "64x64 16>64 k3x3")
    assert (conv["flops"], conv["dram_bytes"]) == (2 * 4096 * 32 * 9 * 64, 160 * 64 * 2)
    assert conv["useful_flops_percent"] == approx(conv["flops_percent"] / 4)
    shown = cli("classic", "trace.csv").out
    assert "w=(3,3) s=(1,1) p=((1, 1), (1, 1)) d=x | HEIGHT_SHARDED" in shown
    assert "Conv2d 4096 x 288 x 64 [ABH=x|x ADB]" in shown


@pytest.mark.parametrize(
    ("row", "unknown", "reason"),
    [
        (matmul(32, 32, 32, 100, weights="NEW_TYPE"), "dram_percent", "type NEW_TYPE"),
        (matmul(32, 32, 32, 100, MATH_FIDELITY=""), "flops_percent", "math fidelity"),
        (matmul(32, 32, 32, 0), "flops_percent", "no valid time"),
        (op("Matmul", inputs=[]), "flops", "shapes"),
        (op("Conv2d"), "flops", "window"),
    ],
)
def test_what_is_missing_is_unknown_with_a_reason(cli, row, unknown, reason):
    result = json.loads(cli("op", made.write("t.csv", eager(row)), 2, "--json").out)
    assert (result[unknown], result["bound"]) == (None, None)
    assert reason in " ".join(result["arithmetic"])


@pytest.mark.parametrize(
    ("ghz", "cores", "arch", "board"),
    [
        (1, 8, "wormhole", "n150"),
        (1, 56, "wormhole", "n300"),
        (1.35, 20, "blackhole", "bh20"),
        (1.35, 130, "blackhole", "p150"),
        (1.2, 108, "grayskull", "e150"),
        (1, 88, "grayskull", "e75"),
        (3, 64, None, None),
    ],
)
def test_an_old_file_shows_its_chip_by_its_clock(cli, report, ghz, cores, arch, board):
    rows = [r | {START: 0, END: int(10_000 * ghz)} for r in eager(op("A", CORE_COUNT=cores))]
    path = made.write("t.csv", rows, drop=["DEVICE ARCH", "AVAILABLE WORKER CORE COUNT"])
    result = report(path)
    assert (result["arch"], result["board"]["name"]) == (arch, board)
    assert (f"Assumed board {board}" if board else "does not say") in cli("report", path).said


def test_the_named_board_sets_the_bandwidth(cli, one):
    row = matmul(32, 1024, 1024, 10_000, DEVICE_ARCH="blackhole")
    assert one(row, "--arch", "P100a")["dram_percent"] == approx(one(row)["dram_percent"] * 8 / 7)
    assert "one of wormhole" in cli("report", "trace.csv", "--arch", "h100", code=2).err


@pytest.mark.parametrize(("ns", "bound"), [(6300, "FLOP"), (6303, "SLOW")])
def test_a_peak_binds_from_65_per_cent(one, ns, bound):
    """On half the cores, so that the floor does not bind: 4,096 ns at their peak."""
    result = one(matmul(256, 512, 1024, ns, memory=L1, CORE_COUNT=32))
    assert (result["bound"], result["tflops"]) == (bound, approx(268_435.456 / ns))


def test_another_resource_binds_where_it_sets_the_floor(one):
    held = [tensor(256, 1024, memory=L1)]  # 64 ns through L1
    result = one(op("Move", 80, inputs=held, outputs=held))
    assert (result["bound"], result["memory"], result["floor_percent"]) == ("L1", L1, approx(80))
    result = one(op("Move", 10_000, inputs=[tensor(256, 1024)], outputs=held))
    assert (result["bound"], result["dram_gbps"]) == ("SLOW", approx(52.4288))
