"""Benchmark records: tt-metal's classes in `tenspeed.compat`, and `--benchmark`."""

import json
import math
import pickletools
import platform
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import made
from tenspeed import TenspeedError, compat
from tenspeed.formats.benchmark import parse_benchmark

START = datetime(2026, 1, 2, 3, 4, 5, 678, timezone.utc)
FOLDER = Path("generated/benchmark_data")
FIRST = FOLDER / "complete_run_2026-01-02T03:04:05+0000.json"
GITHUB = {
    "GITHUB_REPOSITORY": "org/repo",
    "GITHUB_SHA": "a" * 40,
    "GITHUB_REF_NAME": "main",
    "GITHUB_RUN_ID": "42",
    "GITHUB_TRIGGERING_ACTOR": "ada",
    "RUNNER_NAME": "bench-1",
    "ARCH_NAME": "blackhole",
    "CI": "true",
    "GITHUB_SERVER_URL": "https://github.com",
}
RATE = "AVG DEVICE KERNEL SAMPLES/S"


@pytest.fixture(autouse=True)
def desk(cli, monkeypatch, tmp_path):
    for name in GITHUB:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def github(desk, monkeypatch):
    for name, value in GITHUB.items():
        monkeypatch.setenv(name, value)


def timed(*steps):
    """Each is a name, an iteration and seconds."""
    profiler = compat.BenchmarkProfiler()
    for name, iteration, seconds in steps:
        profiler.start_times[iteration, name] = START
        profiler.end_times[iteration, name] = START + timedelta(seconds=seconds)
    return profiler


def save(*values, **about):
    profiler, data = timed(("run", 0, 55), ("decode", 0, 1)), compat.BenchmarkData()
    for value in values:
        data.add_measurement(profiler, 0, "decode", "tokens/s", value, target=math.nan)
    data.save_partial_run_json(profiler, "demo", "toy", **about)


def records(folder=FOLDER):
    paths = sorted(Path(folder).glob("*.json"))
    return [json.loads(path.read_text(), parse_constant=pytest.fail) for path in paths]


def values(record):
    return {one["name"]: one["value"] for one in record["measurements"]}


def test_the_profiler_sums_up_to_the_first_gap_and_ends_a_step_that_raised():
    profiler = timed(("step", 0, 9), ("step", 1, 1), ("step", 2, 2), ("step", 4, 50))
    assert profiler.get_duration_sum("step") == 12
    assert profiler.get_duration_average("step", start_iteration=1) == 1.5
    assert profiler.get_str_end("step", 2) == "2026-01-02T03:04:07+0000"
    with pytest.raises(KeyError), profiler("other", 3):
        profiler.get_duration("other", 3)
    assert 0 <= profiler.get_duration("other", 3) < 60
    with pytest.raises(TenspeedError, match="no finished step 'run'"):
        compat.BenchmarkData().save_partial_run_json(profiler, "demo", "toy")


def test_a_record_has_every_field_in_order_and_githubs_variables(github):
    save(np.float32(2.5), batch_size=np.int64(8), config_params={"cache": Path("kv")})
    assert FIRST.read_text().strip() == (
        '{"run_start_ts":"2026-01-02T03:04:05Z","run_end_ts":"2026-01-02T03:05:00Z",'
        f'"run_type":"demo","git_repo_name":"org/repo","git_commit_hash":"{"a" * 40}",'
        '"git_commit_ts":null,"git_branch_name":"main","github_pipeline_id":42,'
        '"github_pipeline_link":"https://github.com/org/repo/actions/runs/42",'
        '"github_job_id":null,"user_name":"ada","docker_image":"","device_hostname":"bench-1",'
        '"device_ip":"","device_info":{"card_type":"blackhole","dram_size":""},'
        '"ml_model_name":"toy","ml_model_type":null,"num_layers":null,"batch_size":8,'
        '"config_params":{"cache":"kv"},"precision":null,"dataset_name":null,'
        '"profiler_name":null,"input_sequence_length":null,"output_sequence_length":null,'
        '"image_dimension":null,"perf_analysis":null,"training":null,"measurements":['
        '{"step_start_ts":"2026-01-02T03:04:05Z","step_end_ts":"2026-01-02T03:04:06Z",'
        '"iteration":0,"step_name":"decode","step_warm_up_num_iterations":null,'
        '"name":"tokens/s","value":2.5,"target":null,"device_power":null,'
        '"device_temperature":null}]}'
    )


def test_at_a_desk_a_record_is_complete_and_has_no_nan(caplog):
    save(math.nan, np.float64(3), math.inf)
    run = parse_benchmark(records()[0])
    assert (run.device_hostname, run.github_pipeline_link) == (platform.node(), None)
    assert [one["value"] for one in records()[0]["measurements"]] == [3]
    assert "tokens/s is nan" in caplog.text
    with pytest.raises(TenspeedError, match="value"):
        save(None)


def test_records_of_one_second_do_not_overwrite_each_other():
    for value in (1, 2, 3):
        save(value)
    assert [values(record)["tokens/s"] for record in records()] == [1, 2, 3]
    assert FIRST.with_stem(f"{FIRST.stem}_3").exists()


def test_in_tt_metals_ci_the_record_is_a_pickle_of_its_class(github, monkeypatch, request):
    save(1)
    module = Path("infra/data_collection/pydantic_models.py")
    module.parent.mkdir(parents=True)
    module.write_text(
        "import types\n\nclass PartialBenchmarkRun(types.SimpleNamespace):\n    pass\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    request.addfinalizer(lambda: [sys.modules.pop(n) for n in [*sys.modules] if n[:5] == "infra"])
    save(2.5)
    # The CI step would turn a pickle without the number into the record that is there.
    partial = FOLDER / "partial_run_2026-01-02T03:04:05+0000_2.pkl"
    assert {*FOLDER.iterdir()} == {FIRST, partial}
    held = {argument for _, argument, _ in pickletools.genops(partial.read_bytes())}
    assert {"infra.data_collection.pydantic_models", "PartialBenchmarkRun", "toy", 2.5} <= held
    assert not any("tenspeed" in str(argument) for argument in held)


def test_the_reader_takes_required_fields_alone_and_drops_null_values(cli):
    times = {"step_start_ts": "2026-01-02T03:04:05", "step_end_ts": "2026-01-02T03:04:05+0000"}
    listed = [
        times | {"iteration": 0, "step_name": "s", "name": "n", "value": v} for v in (None, 2)
    ]
    record = {"run_start_ts": "2026-01-02T03:04:05", "run_end_ts": "2026-01-02T03:04:05Z"}
    record |= {"run_type": "demo", "ml_model_name": "toy", "measurements": listed}
    run = parse_benchmark(record)
    assert [one.value for one in run.measurements] == [2]
    assert run.run_start_ts == START.replace(microsecond=0)
    Path("run.json").write_text('{"ml_model_name": "toy"}')
    said = cli("history", "import", "run.json", code=1).said
    assert "run.json: it is no benchmark record (Object missing required field `run_st" in said


def reports():
    compat.prep_perf_report("org/toy", 8, 12.5, 0.5, 15, 0.6, "bf16", 2)
    compat.prep_device_perf_report("toy", 8, {RATE: 812.5}, {f"Lower Threshold {RATE}": 900}, "")


def assert_they_are_the_reports(found):
    device, whole = sorted(found, key=lambda record: record["run_type"])
    assert values(device) == {RATE: 812.5, f"Lower Threshold {RATE}": 900}
    assert values(whole) == {
        "inference_time_s": 0.5,
        "compile_time_s": 12,
        "first_run_s": 12.5,
        "expected_inference_time_s": 0.6,
        "expected_compile_time_s": 15,
        "throughput_iter_per_s": 16,
        "inference_time_cpu_s": 2,
        "throughput_cpu_iter_per_s": 4,
    }
    assert [
        (one["run_type"], one["measurements"][0]["step_name"], one["ml_model_name"])
        for one in (device, whole)
    ] == [("device_perf", "device_perf", "toy"), ("end_to_end_perf", "end_to_end_perf", "org_toy")]
    assert (whole["batch_size"], whole["config_params"]) == (8, {"setting": "bf16"})


def test_in_ci_each_report_leaves_a_record(github):
    reports()
    assert_they_are_the_reports(records())


def test_merge_writes_a_record_for_each_model_although_one_fails(cli):
    reports()
    assert not FOLDER.exists()
    cli("merge", ".", "--benchmark", "records", code=1)
    assert_they_are_the_reports(records("records"))


def test_the_record_of_an_old_merged_report_has_its_day_and_commit(cli, github):
    path = Path("Models_Device_Perf_2024_01_02.csv")
    path.write_text(f"branch: old \nhash: abc \nModel, Setting, Batch, {RATE} \ntoy, x, 8, 5\n")
    cli("merge", path, "--benchmark", FOLDER)
    run = parse_benchmark(records()[0])
    assert (run.git_branch_name, run.git_commit_hash) == ("old", "abc")
    assert f"{run.run_start_ts.astimezone():%F}" == "2024-01-02"


def test_check_writes_each_ops_figures_and_targets(cli):
    def trace(*times):
        layers = [op for ns in times for op in made.spell("abcdefgh", b=ns)]
        return made.write("trace.csv", made.replayed(made.spell("x") + layers + made.spell("y")))

    cli("baseline", trace(5000, 5000, 5000), "-o", "llama-decode.json")
    flags = "--targets", "llama-decode.json", "--benchmark", "records"
    cli("check", trace(5000, 8000, 9000), *flags, code=1)
    [record] = records("records")
    assert (record["run_type"], record["ml_model_name"]) == ("ttnn_decoder_unit", "llama-decode")
    assert record["device_info"]["card_type"] == "wormhole_b0"
    found = {one["name"]: (one["value"], one["target"]) for one in record["measurements"]}
    assert [found[f"b_0-decoder-mid-kernel-{name}"] for name in ("avg", "min", "max")] == [
        *((8500, 5000), (8000, None), (9000, None))
    ]
    assert found["y_0-model-tail-op_to_op-avg"][0] == 1000
    assert not any("first_to_last" in name for name in found)  # the trace has none
    assert {one["step_name"] for one in record["measurements"]} == {"decoder-perf-op-metrics"}


def test_profile_writes_its_totals_unless_it_failed(rig, cli):
    rig("work.py", "run(3000 if os.path.exists('ran') else 1000); note('ran')")
    cli("profile", "--repeat", 2, "--benchmark", "records", "--json", "--", "work.py")
    cli("profile", "--benchmark", "records", "--", rig("bad.py", "sys.exit(3)"), code=1)
    [record] = records("records")
    assert (record["run_type"], record["ml_model_name"]) == ("device_perf", "work.py")
    assert values(record) == {
        f"{name} DEVICE KERNEL DURATION [ns]": ns
        for name, ns in (("AVG", 2000), ("MIN", 1000), ("MAX", 3000))
    }
