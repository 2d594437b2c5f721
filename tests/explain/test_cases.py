"""Every row of ../shared/data/cases/README.md. The expected values are that page's."""

import pytest
from pytest import approx

from made import read


@pytest.fixture
def case(data):
    return lambda name: data / "cases" / (name if "." in name else f"{name}.csv")


@pytest.fixture
def classic(cli, case):
    def run(name, *flags):
        cli("classic", case(name), "--csv", "ops.csv", *flags)
        return read("ops.csv")

    return run


@pytest.mark.parametrize(
    ("name", "flags", "ops", "microseconds"),
    [
        ("signpost_trailing", [], 3, 60),
        ("signpost_last_occurrence", [], 2, 110),
        ("signpost_repeated_name", [], 21, 11_398.3),
        ("replay_after_signpost", [], 3, 60),
        ("replay_after_signpost", ["--all"], 9, 180),
        ("replay_corrupt_duration", [], 2, 20),
        ("replay_corrupt_runs", [], 3, 30),
        ("merge_op_on_one_device", [], 5, 315),
        ("overlap_long_op_dropped", [], 2, 8000),
        ("warmup_gaps", [], 30, 329.2),
        ("input_reference", [], 6, 964.6),
        ("input_no_attributes_column", [], 6, 964.6),
        ("input_repeated_header", [], 6, 964.6),
        ("input_truncated_in_duration", [], 5, 817.5),
        ("input_truncated_in_matmul", [], 4, 555.3),
        ("input_blank_durations", [], 4, 502.2),
    ],
)
def test_totals(report, case, name, flags, ops, microseconds):
    totals = report(case(name), *flags)["totals"]
    assert (totals["ops"], totals["kernel_ns"] / 1000) == (ops, approx(microseconds, abs=0.06))


@pytest.mark.parametrize(
    ("name", "microseconds"),
    [
        ("merge_gap_double_count", 112),
        ("overlap_subdevices", 100),
        ("overlap_long_op_dropped", 5000),
        ("host_op", 5030),
        ("replay_corrupt_runs", 65),
    ],
)
def test_elapsed(report, case, name, microseconds):
    assert report(case(name))["totals"]["elapsed_ns"] == microseconds * 1000


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("replay_corrupt_duration", 0, "Impossible duration in row 3"),
        ("replay_corrupt_runs", 0, "5 of 8 ops (62.5%) went untimed"),
        ("straggler_hidden", 0, "6.88 ms on chips 4-7 and 3.52 ms on chips 0-3 (2.0x)"),
        ("host_op", 0, "1. 5.00 ms Ops on the host: aten::softmax (torch)"),
        ("matmul_one_core", 0, "uses 1 of 64 cores: 7.1% of their peak, 0.11% of the chip's"),
        ("conv_padded_channels", 0, "useful work is 8.6% of peak, not 22.9%"),
        ("conv_padded_channels", 0, "useful work is 0.027% of peak, not 27.6%"),
        ("input_repeated_header", 0, "repeated header (row 5)"),
        ("input_truncated_in_duration", 0, "last line (row 7) is cut"),
        ("input_truncated_in_matmul", 0, "last line (row 6) is cut"),
        ("input_blank_durations", 0, "Blank duration in rows 3, 6"),
        ("input_no_duration_column", 2, "no DEVICE KERNEL DURATION [ns] column"),
        ("input_header_only", 2, "no rows"),
        ("input_empty", 2, "is empty"),
    ],
)
def test_says(cli, case, name, code, words):
    assert words in cli("report", case(name), code=code).said


@pytest.mark.parametrize("name", ["input_bom", "input_gzip.csv.gz", "input_semicolons"])
def test_reads_like_the_reference(report, case, name):
    assert report(case(name)) | {"sources": 0} == report(case("input_reference")) | {"sources": 0}


@pytest.mark.parametrize(
    ("name", "field", "values"),
    [
        ("merge_collective_rule", "kernel_ns", [200_000, 200_000, 300_000]),
        ("merge_gap_double_count", "gap_ns", [None, 1000]),
        ("matmul_transpose_b", "shape", ["2048x4096x128"] * 2),
        ("matmul_transpose_b", "tflops", approx([21.5] * 2, abs=0.05)),
        # The page's 16.3 is of the peer's 2.056 TFLOP/s a core; of 2.048 it is 16.4.
        ("matmul_transpose_b", "flops_percent", approx([16.3] * 2, abs=0.1)),
        ("matmul_block_float_bytes", "dram_percent", approx([67.3, 68.3], abs=0.05)),
        ("matmul_block_float_bytes", "bound", ["DRAM", "DRAM"]),
        ("matmul_all_l1", "flops_percent", approx([1.6], abs=0.05)),
        ("matmul_all_l1", "bound", ["SLOW"]),
        ("matmul_wormhole_lofi_peak", "flops_percent", approx([95.3], abs=0.05)),
        ("legacy_blackhole", "flops_percent", approx([72.9, 59.5], abs=0.05)),
        ("legacy_blackhole", "bound", ["FLOP", "SLOW"]),
        ("conv_groups", "useful_flops_percent", approx([31.3, 0.49], rel=0.005)),
    ],
)
def test_ops(report, case, name, field, values):
    assert [op[field] for op in report(case(name))["ops"]] == values


def test_misspelt_signpost_lists_the_names(cli, case):
    flags = ["--start-signpost", "iteraton"]
    assert "'iteration'" in cli("report", case("signpost_last_occurrence"), *flags, code=2).err


def test_regions_of_different_shapes_are_not_passes(report, case):
    result = report(case("signpost_repeated_name"))
    assert [round(region["kernel_ns"] / 1000) for region in result["regions"]] == [523, 2226, 8649]
    assert result["passes"] == 1


def test_signposts_apply_to_both_hosts(report, case):
    flags = ["--start-signpost", "start", "--end-signpost", "stop"]
    result = report(case("multihost_0"), case("multihost_1"), *flags)
    assert (result["devices"], result["totals"]["kernel_ns"]) == (2, 310_000)


def test_replays_keep_their_order_and_get_no_advice_to_trace(cli, report, case):
    path = case("replay_after_signpost")
    result = report(path, "--all")
    names = [op["name"].removesuffix("DeviceOperation") for op in result["ops"]]
    assert (names, result["passes"]) == (["LayerNorm", "Unary", "BinaryNg"] * 3, 3)
    assert "tracing" not in cli("classic", path, "--start-signpost", "start").said.lower()


def test_warm_pass_has_its_own_gaps(report, case):
    ops = report(case("warmup_gaps"))["ops"]
    assert sum(op["gap_ns"] or 0 for op in ops) == approx(822_000, abs=500)


def test_dram_use_is_over_the_modelled_ops(cli, report, case):
    totals = report(case("dram_overall"))["totals"]
    assert (round(totals["modelled_ns"] / 1000), round(totals["dram_percent"])) == (1848, 21)
    assert "modelled ops: 21." in cli("classic", case("dram_overall")).out


def test_clock_shows_blackhole(report, case):
    assert report(case("legacy_blackhole"))["arch"] == "blackhole"


def test_summary_is_per_device(cli, classic, case):
    classic("per_device_summary", "--no-merge-devices")
    matmuls = [row for row in read("ops_stacked.csv") if row["Op Code"].startswith("Matmul")]
    weighted = {row["Device"]: float(row["Weighted Mean FLOPs [%]"]) for row in matmuls}
    # Again the page uses the peer's peak, which is 0.4% higher.
    assert weighted == approx({"0": 40.8, "1": 10.2}, rel=0.005)
    flags = ["--no-merge-devices", "--group-by", "category"]
    said = cli("classic", case("per_device_summary"), *flags).said
    assert "Compute 1 165.00 μs" in said
    assert "Compute 0 45.00 μs" in said


def test_minimal_matmul_has_its_blocks(report, classic, case):
    config = report(case("matmul_minimal_config"))["distinct_ops"][0]["config"]
    assert list(config.values()) == ["MinimalMatmulConfig", 2, 8, 8, 2, 2]
    advice = classic("matmul_minimal_config")[0]["Advice"]
    assert "K_block_size=8" in advice
    assert "in0_block_w" not in advice


def test_classic_names_the_one_core(classic):
    assert "it uses 1 of 64" in classic("matmul_one_core")[0]["Advice"]


def test_no_split_reader_is_claimed(classic):
    assert [row["OP Code"].split("[")[1] for row in classic("conv_padded_channels")] == [
        "ABH=48|4]",
        "ABH=40|1]",
    ]


def test_classic_flags_on_the_reference(cli, classic, case):
    path = case("input_reference")
    assert "2 device ops" in cli("classic", path, "--id-range", "3-4").out
    assert "in0:" not in cli("classic", path, "--no-stack-by-in0").out
    assert "n300 is a wormhole board" in cli("classic", path, "--arch", "n300").said
    assert len(classic("signpost_last_occurrence")) == 2
    assert len(classic("signpost_trailing")) == 3
