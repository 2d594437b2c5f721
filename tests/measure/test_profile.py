"""`tenspeed profile`, `doctor`, the fixture and tt-metal's wrappers, under the real launcher."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT, left_running, wait_for
from tenspeed import TenspeedError, compat
from tenspeed.measure import machine, process

TENSPEED = [sys.executable, "-m", "tenspeed"]
HANG = """
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    run(5)
    note("hanging")
    time.sleep(600)
"""


def test_arguments_arrive_as_typed_and_paths_may_have_spaces(rig, cli, monkeypatch):
    rig("the script.py", "note('seen', json.dumps([sys.argv, dict(os.environ)])); run(1800, 20)")
    for folder in ("my", "my tmp"):
        Path(folder).mkdir()
    Path("my/precious").touch()
    Path("tt metal").symlink_to(os.environ["TT_METAL_HOME"])
    monkeypatch.setenv("TT_METAL_HOME", str(Path("tt metal").absolute()))
    monkeypatch.setattr("tempfile.tempdir", str(Path("my tmp").absolute()))
    words = ["the script.py", "a b", "$(touch no)", "it's", "", "-o", "é;*"]
    shown = cli("profile", "-o", "my runs", "--op-support-count", 77, "--", *words).out
    argv, env = json.loads(Path("seen").read_text())
    assert argv == words
    assert env["TT_METAL_PROFILER_NO_CACHE_OP_INFO"] == "1"
    assert env["TT_METAL_PROFILER_PROGRAM_SUPPORT_COUNT"] == "77"
    assert "DEVICE KERNEL DURATION [ns] total: 1820.00 ns" in shown
    assert "2 ops with 1.82 µs of kernel time" in shown
    assert len([*Path("my runs").glob("*/ops_perf_results_*.csv")]) == 1
    assert Path("my/precious").exists()
    assert not Path(env["TT_METAL_PROFILER_DIR"]).exists()


def test_dropped_markers_get_a_larger_buffer_once(rig, cli):
    test = """
        def test_it():
            count = int(os.environ["TT_METAL_PROFILER_PROGRAM_SUPPORT_COUNT"])
            note("counts", f"{count} {os.environ.get('TT_METAL_PROFILER_NO_CACHE_OP_INFO')}")
            if count < 2000:
                os.write(1, b"Profiler DRAM buffers were full, markers were dropped!")
            run(count)
    """
    flags = "--json", "--repeat", 2, "--op-info-cache"
    result = json.loads(cli("profile", *flags, "pytest", rig("test_a.py", test)).out)
    assert result["kernel_ns"] == [4000, 4000]
    assert len({*filter(os.path.isfile, result["traces"])}) == 2
    assert Path("counts").read_text().splitlines() == ["1000 None", "4000 None", "4000 None"]


def test_with_counters_the_retries_reach_the_buffer_that_the_launcher_says_is_needed(
    rig, cli, monkeypatch
):
    script = """
        from tracy.perf_counter_multipass import ops_per_run, records_per_pass
        groups = "fpu pack unpack instrn l1_0".split()
        records = [records_per_pass([groups], arch)[0] for arch in ("wormhole_b0", "blackhole")]
        room = ops_per_run(max(records))
        note("rooms", room)
        if room < 3000:
            print("Profiler DRAM buffers were full, markers were dropped!")
    """
    monkeypatch.setenv("ARCH_NAME", "wormhole_b0")
    flags = "--counters", "fpu,pack,unpack", "--counters", "instrn", "--counters", "L1_0"
    said = cli("profile", *flags, rig("a.py", script), code=1).said  # the rig plays no counters
    assert Path("rooms").read_text().split() == ["17", "1000", "4000"]
    assert "with room for 17 ops" in said


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("def test_it(): run(5); assert False", 1, "The workload failed (exit code 1)"),
        ("def test_it(): pass", 1, "recorded no device op"),
        ("def helper(): pass", 2, "it found no tests"),
    ],
)
def test_a_launch_without_a_result_is_a_failure(rig, cli, body, code, words):
    older = Path("generated/tenspeed/2020_01_01_00_00_00/ops_perf_results_2020.csv")
    older.parent.mkdir(parents=True)
    older.write_text("OP CODE,DEVICE KERNEL DURATION [ns]\nOld,5\n")
    shown = cli("profile", "pytest", rig("test_a.py", body), code=code)
    assert words in shown.said
    assert "total" not in shown.out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process(rig, ending):
    running = subprocess.Popen([*TENSPEED, "profile", rig("hang.py", HANG)])
    wait_for(Path("hanging").exists)
    running.send_signal(ending)
    assert running.wait() == 128 + ending
    assert left_running() == []


def test_a_timeout_leaves_no_process(rig, cli):
    assert "timed out after 1 s" in cli("profile", "--timeout", 1, rig("h.py", HANG), code=1).said
    assert left_running() == []


def test_what_a_command_leaves_behind_is_ended(cli):
    env = {**os.environ, "STARTED_BY": str(Path.cwd())}
    command = [shutil.which("sh"), "-c", "(setsid sleep 600 &); echo $0; exit 7", "as typed"]
    assert process.run(command, env, Path("log"), lambda: True) == 7
    assert (Path("log").read_text(), left_running()) == ("as typed\n", [])


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--python", "no-such-python", "pytest"], "no such program"),
        (["--python", "false", "pytest"], "does not run as Python"),
        (["--python", sys.executable, "pytest"], "cannot run without ttnn"),
        (["--python", sys.executable, "absent.py"], "neither pytest nor a Python script"),
        (["--python", sys.executable, "-a", "x;y", "pytest"], "cannot pass this on"),
        (["--arch", "n15O", "pytest"], "n150"),
        (["--timeout", "nan", "pytest"], "no time"),
    ],
)
def test_what_cannot_run_is_refused_at_once(cli, args, words):
    assert words in cli("profile", *args, code=2).said
    assert not Path("generated").exists()


def test_the_doctor(rig, as_json, cli, monkeypatch):
    monkeypatch.setattr(machine, "PCI_DEVICES", Path("pci"))
    monkeypatch.setattr(machine, "DRIVER_NODES", Path("nodes"))
    assert "Cannot profile: it lacks a card, the driver" in cli("doctor", code=1).said
    for address, vendor in (("0000:0a:00.0", "0x1e52"), ("0000:0b:00.0", "0x8086")):
        Path("pci", address).mkdir(parents=True)
        Path("pci", address, "vendor").write_text(f"{vendor}\n")
    Path("nodes/0").mkdir(parents=True)
    found = {need["name"]: need["found"] for need in as_json("doctor")["needs"]}
    assert (found["ttnn"], found["a card"]) == ("0.81.1", "0000:0a:00.0")
    monkeypatch.setenv("TT_METAL_HOME", ".")
    assert "set TT_METAL_HOME" in cli("doctor", code=1).said
    assert not Path("build").exists()


def test_tt_metals_wrappers(rig, monkeypatch):
    test = """
        from tracy import signpost
        def test_it():
            note("runs")
            run(7); signpost("start")
            scale = len(open("runs").readlines())
            card.run([*card.op("Mm", 1000 * scale), *card.op("Mm", 1000 * scale, chip=1)])
            run(9); signpost("stop")
    """
    monkeypatch.setenv("TT_METAL_PROFILER_DIR", "root")
    Path("root/other").mkdir(parents=True)
    command = f"pytest {rig('test_a.py', test)} -k 'it or that'"
    found = compat.run_device_perf(
        command, "mine", 2, ["DEVICE KERNEL", "DEVICE FW"], 8, "Mm", True
    )
    assert [*found.items()][:6] == [
        ("AVG DEVICE KERNEL SAMPLES/S", 8e9 / 3000),
        ("MIN DEVICE KERNEL SAMPLES/S", 8e9 / 4000),
        ("MAX DEVICE KERNEL SAMPLES/S", 8e9 / 2000),
        ("AVG DEVICE KERNEL DURATION [ns]", 3000),
        ("MIN DEVICE KERNEL DURATION [ns]", 2000),
        ("MAX DEVICE KERNEL DURATION [ns]", 4000),
    ]
    assert found["MIN DEVICE FW DURATION [ns]"] == 2800
    assert ",2000," in compat.get_latest_ops_log_filename("mine").read_text()
    assert (compat.PROFILER_DEFAULT_OP_SUPPORT_COUNT, Path("root/other").exists()) == (1000, True)
    with pytest.raises(TenspeedError, match="recorded no device op"):
        compat.run_device_perf(rig("idle.py", ""), "mine", 1, ["DEVICE KERNEL"], 8)
    with pytest.raises(FileNotFoundError):
        compat.get_latest_ops_log_filename("mine")


DEMO_OPTIONS = """
def pytest_addoption(parser):
    for name in "mode batch_size data_parallel num_layers max_seq_len".split():
        parser.addoption(f"--{name}")
    for name in "max_generated_tokens paged_attention use_prefetcher".split():
        parser.addoption(f"--{name}")
"""
DEMO = """
    import decoder_workload

    @pytest.mark.parametrize("case", ["performance-device-perf"])
    def test_demo(case, request):
        assert os.environ["HF_MODEL"] == "Qwen/Qwen3-32B"
        os.environ["DECODER_LAYERS"] = request.config.getoption("num_layers")
        note("runs")
        os.environ["DECODER_SEED"] = str(len(open("runs").readlines()))
        decoder_workload.test_decode()
"""


def test_the_example_per_layer_test(rig, monkeypatch):
    """The rig's decoder stands in for tt-metal's demo; with its recorded layer, if that is here."""
    demo = Path("models/tt_transformers/demo")
    demo.mkdir(parents=True)
    rig(demo / "simple_text_demo.py", DEMO)
    Path("conftest.py").write_text(DEMO_OPTIONS)
    shutil.copy(ROOT / "tests/rig/decoder_workload.py", demo)
    shutil.copy(ROOT / "examples/test_llm_device_perf.py", ".")
    if (layer := ROOT.parent / "shared/data/traces/deepseek_layer_8chips.csv").exists():
        monkeypatch.setenv("DECODER_LAYER", str(layer))
    case = "test_device_perf[qwen3_32b-decode-bs32-dp1-layers2-seq1024]"

    def outcome(*flags):
        command = [sys.executable, "-m", "pytest", f"test_llm_device_perf.py::{case}", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    assert (done := outcome("--tenspeed-update")).returncode == 0, done.stdout
    assert [path.name for path in Path("perf_targets").rglob("*.json")] == [
        "test_device_perf_qwen3_32b-decode-bs32-dp1-layers2-seq1024-blackhole_8x110.json"
    ]
    assert (done := outcome()).returncode == 0, done.stdout
    monkeypatch.setenv("DECODER_SLOWER", "4:1.12" if layer.exists() else "1:1.12")
    assert (done := outcome()).returncode == 1
    key = "MatmulDeviceOperation_1" if layer.exists() else "MatmulDeviceOperation_0"
    assert f"decoder-mid {key}: kernel_duration slower" in done.stdout


def test_the_fixture_fails_without_targets_and_each_call_has_its_own(rig):
    rig("model.py", "run(5)")
    Path("test_a.py").write_text("""
import pytest
@pytest.mark.parametrize("case", ["a<b"])
def test_it(device_perf, case):
    with pytest.raises(pytest.fail.Exception, match="no such targets. Run pytest with --tenspeed"):
        device_perf("model.py")
    device_perf("model.py")
""")
    done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"test_it_a_b-\w{8}-call2-wormhole_1x64.json: no such", done.stdout)


@pytest.mark.parametrize(
    ("slow_ops", "code", "words"),
    [
        pytest.param("0-", 0, "Passed only when measured again", id="a spike"),
        pytest.param("00", 1, "All 2 runs failed", id="a slowdown"),
        pytest.param("012", 1, "All 3 runs failed", id="never a pass"),
    ],
)
def test_the_fixture_measures_again_before_it_fails(rig, slow_ops, code, words):
    """In each launch, the next of `slow_ops` takes twice its time."""
    script = f"""
        note("launches")
        slow = {slow_ops!r}[len(open("launches").readlines()) - 1]
        run(*(20_000 if str(n) == slow else 10_000 for n in range(3)))
    """
    rig("model.py", script)
    entry = {"kernel_duration": 10_000, "kernel_duration_relative_margin": 0.05}
    targets = {"model": {f"UnaryDeviceOperation_{n}": entry for n in range(3)}}
    Path("t.json").write_text(json.dumps(targets))
    Path("test_a.py").write_text("def test_it(device_perf): device_perf('model.py', 't.json')")
    done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert (done.returncode, words in done.stdout) == (code, True), done.stdout
    assert len(Path("launches").read_text()) == len(slow_ops)


def test_a_closed_pipe_hides_no_failure(rig):
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "tenspeed",
        "profile",
        rig("fails.py", "print(1); sys.exit(3)"),
    ]
    done = subprocess.run(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 1


def test_earlier_runs_in_the_folder_are_pointed_out(rig, cli):
    words = "profile", "-o", "runs", rig("demo.py", "run(1000)")
    assert "earlier runs" not in cli(*words).err
    assert "runs has earlier runs" in cli(*words).err
