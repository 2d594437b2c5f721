"""The wrappers that today's tt-metal tests call."""

import json
import runpy
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import pytest

import made
from tenspeed import compat

KERNEL = "DEVICE KERNEL DURATION [ns]"


@pytest.fixture(autouse=True)
def _root(cli, monkeypatch):
    monkeypatch.setenv("TT_METAL_PROFILER_DIR", "root")
    monkeypatch.delenv("CI", raising=False)


def record():
    [path] = Path("generated/benchmark_data").glob("*.json")
    return json.loads(path.read_text())


def test_scripts_written_for_tt_metal(data, capsys):
    runpy.run_path(data / "faults/history/compat/save_record.py")
    assert record()["device_info"]["device_name"] == "n150"
    runpy.run_path(data / "faults/history/compat/read_ops.py")
    expected = {"": 17490, "AVG ": 4372.5, "MIN ": 4290, "MAX ": 4460, "STD ": 80.57}
    assert json.loads(capsys.readouterr().out) == pytest.approx(
        {name + KERNEL: value for name, value in expected.items()}, abs=0.01
    )


@pytest.mark.parametrize(
    ("device", "saved", "model"),
    [
        ("P150x4", "p150x4", "heron-7b-it"),
        ("TG", "galaxy", "heron-7b-it"),
        ("New", "New", "heron-7b-it"),
        ("", None, "Org/Heron_7B _it/"),
    ],
)
def test_a_records_device(device, saved, model):
    profiler = compat.BenchmarkProfiler()
    with profiler("run"):
        pass
    compat.BenchmarkData().save_partial_run_json(
        profiler, "demo", "Org/Heron_7B _it/", "llm", 32, device_name=device, device_hostname="rack"
    )
    found = record()
    assert (found["device_info"].get("device_name"), found["ml_model_name"]) == (saved, model)
    assert (found["num_layers"], found["device_hostname"]) == (32, "rack")


def read(rows, **options):
    """Of rows of an op code, a chip, its start and its time."""
    lines = [f"OP CODE,OP TYPE,DEVICE ID,DEVICE FW START CYCLE,{KERNEL}"]
    lines += [f"{name},tt_dnn_device,{chip},{start},{ns}" for name, chip, start, ns in rows]
    Path("root/mine/reports/1").mkdir(parents=True, exist_ok=True)
    Path("root/mine/reports/1/ops_perf_results_1.csv").write_text("\n".join(lines) + "\n")
    return compat.post_process_ops_log_detailed("mine", [KERNEL], **options)[KERNEL]


def test_chips_take_turns_from_the_one_that_started_first(caplog):
    rows = [("A", 0, 20, 1), ("A", 0, 30, 2), ("A", 1, 10, 3), ("A", 1, 40, 4)]
    assert [*read(rows, sum_vals=False)] == [3, 1, 4, 2]
    assert (read(rows, warmup_iters=1), caplog.text) == (7, "")
    assert read([*rows, ("A", 0, 50, 100)]) == 10
    assert "different numbers of ops" in caplog.text
    with pytest.raises(ValueError, match="warmup_iters"):
        read(rows, warmup_iters=4)


def test_cells_with_no_figure():
    rows = [("A", 0, n, ns) for n, ns in enumerate([5, "-", "", 7])]
    np.testing.assert_array_equal(read(rows, sum_vals=False), [5, np.nan, 7])
    assert read(rows) == 12


def test_an_op_is_found_by_its_closest_name():
    names = {"Norm": 1, "ttnn::Norm": 20, "Adapter<ttnn::Norm>": 300, "Normal": 4000}
    rows = [(name, 0, ns, ns) for name, ns in names.items()]
    assert [read(rows[n:], op_name="Norm") for n in range(3)] == [1, 20, 300]
    with pytest.raises(ValueError, match="Use Normal"):
        read(rows[3:], op_name="Norm")


def test_a_model_is_profiled_and_judged(rig):
    script = rig("model.py", "run(9000, 100, 300)")
    found = compat.run_device_perf_detailed(script, "mine", ["DEVICE KERNEL"], warmup_iters=1)
    expected = {"AVG": 200, "MIN": 100, "MAX": 300, "STD": 100 * 2**0.5}
    assert found == {"DEVICE KERNEL": pytest.approx(expected)}
    with pytest.raises(AssertionError):
        compat.run_model_device_perf_test(script, 9600, "mine", "toy")
    assert not [*Path().glob("device_perf_*")]
    compat.run_model_device_perf_test(script, 9500, "mine", "toy", comments="b1")
    [row] = made.read(*Path().glob("device_perf_toy_b1_*.csv"))
    assert float(row[f" AVG {KERNEL}"]) == 9400


def test_the_profiler_alone(rig):
    script = rig("fails.py", "note('env', json.dumps(dict(os.environ))); run(70); sys.exit(3)")

    def variable(name):
        return json.loads(Path("env").read_text().splitlines()[-1]).get(f"TT_METAL_PROFILER_{name}")

    compat.run_device_profiler(f"python {script}", "mine", False, is_command_binary_exe=True)
    assert compat.post_process_ops_log_detailed("mine", [KERNEL]) == {KERNEL: 70}
    assert Path("root/mine/.logs/cpp_device_perf_report.csv").exists()
    assert (variable("PROGRAM_SUPPORT_COUNT"), variable("SUM")) == ("1333", None)

    with pytest.raises(CalledProcessError) as failed:
        compat.run_device_profiler(script, "mine", sum_profiling=True, mid_run_device_data=True)
    assert (failed.value.returncode, variable("SUM"), variable("MID_RUN_DUMP")) == (4, "1", "1")
    with pytest.raises(FileNotFoundError):
        compat.get_latest_ops_log_filename("mine")
