"""What ../shared/data/README.md says is true of each real trace."""

from collections import Counter

import pytest
from pytest import approx

from made import END, KERNEL, START, read
from real import FACTS


@pytest.mark.parametrize(("name", "arch", "chips", "passes", "ops", "kernel_ns"), FACTS)
def test_facts(cli, report, data, name, arch, chips, passes, ops, kernel_ns):
    path = data / "traces" / name
    result = report(path, "--all")
    if chips == 1 and name.endswith(".csv"):
        times = [float(row[KERNEL]) for row in read(path) if row[KERNEL]]
        assert (result["totals"]["ops"], result["totals"]["kernel_ns"]) == (len(times), sum(times))
    assert (result["arch"], result["devices"], result["passes"]) == (arch, chips, passes)
    assert ops is None or result["totals"]["ops"] == ops
    assert kernel_ns is None or result["totals"]["kernel_ns"] == kernel_ns
    assert "Other" not in {op["category"] for op in result["ops"]}

    shown = cli("report", path)
    assert len(shown.out.splitlines()) <= 50
    assert max(map(len, (shown.out + shown.err).splitlines())) <= 100
    assert "Neighbours" in cli("op", path, result["ops"][-1]["id"]).out


@pytest.mark.parametrize(
    ("name", "ghz"),
    [("clip_encoder_wormhole.csv", 1), ("dlv3_p100.csv", 1.35), ("segformer_2024.csv", 1)],
)
def test_elapsed_time_agrees_with_the_cycle_counters(report, data, name, ghz):
    rows = [row for row in read(data / "traces" / name) if row[KERNEL]]
    span = (float(rows[-1][END]) - float(rows[0][START])) / ghz
    assert report(data / "traces" / name, "--all")["totals"]["elapsed_ns"] == approx(span, rel=1e-4)


def test_clip_is_cold_then_warm(report, data):
    result = report(data / "traces/clip_encoder_wormhole.csv")
    assert [(p["kind"], p["ops"]) for p in result["pass_list"]] == [("cold", 936), ("warm", 936)]
    assert (result["ops"][0]["id"], result["totals"]["cold"]) == (938, False)


def test_deepseek_is_all_cold_start(cli, data):
    assert "all cold start" in cli("report", data / "traces/deepseek_layer_8chips.csv").out


def test_decoder_reports_its_replay(report, data):
    result = report(data / "traces/decoder/base1.csv.gz")
    assert (result["scope"]["text"], result["totals"]["ops"]) == ("pass 2 of 2 (replay)", 109)


@pytest.mark.parametrize("n", range(1, 6))
def test_a_clock_that_steps_back_leaves_elapsed_time_unknown(report, data, n):
    result = report(data / f"traces/unary_repeats/run{n}.csv")
    assert result["totals"]["elapsed_ns"] is None
    assert any("steps back" in warning for warning in result["warnings"])


def test_chips_before_mesh_dispatch_run_their_own_ops(report, data):
    groups = report(data / "traces/distilbert_2chips_2024.csv", "--group-by", "chip")["groups"]
    assert {group["chip"]: group["count"] for group in groups} == {0: 266, 1: 138}


def test_oft_regions_nest(report, data):
    result = report(data / "traces/oft_signposts_2025.csv")
    paths = Counter(region["path"] for region in result["regions"])
    assert paths.total() == 25
    assert paths["OftNet module / Topdown / TTBasicBlock forward"] == 8
    assert result["totals"]["ops"] == 621


def test_relu_sweep_has_its_host_ops(report, data):
    assert len(report(data / "traces/relu_sharded_2024.zip")["host_ops"]) == 2600


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("cpp_device_perf_report.csv", "the runtime's cpp_device_perf_report.csv"),
        ("no_device_times.csv", "no device times"),
        ("tt_perf_report_summary.csv", "tt-perf-report's summary"),
    ],
)
def test_unusable_files_are_named_for_what_they_are(cli, data, name, what):
    refusal = cli("report", data / "unusable" / name, code=2)
    assert what in refusal.err
    assert "ops_perf_results" in refusal.err
