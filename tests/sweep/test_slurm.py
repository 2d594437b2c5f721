"""Job arrays, on a real Slurm with two nodes in a network namespace of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from conftest import ROOT, stand_in, wait_for
from made import job, lacks, registry
from tenspeed.measure import process
from tenspeed.measure.slurm import Array


@pytest.fixture
def slurm(cli, monkeypatch):
    """Gives the words that run a command where Slurm can be reached."""
    if os.geteuid() or not shutil.which("sbatch") or subprocess.call(["unshare", "-n", "true"]):
        lacks("Slurm's tests need root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with tempfile.TemporaryDirectory() as name:  # short enough for a socket's path
        folder, done = Path(name), threading.Event()
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        argv = [shutil.which("unshare"), "-n", str(ROOT / "tests/rig/slurm"), name]
        arguments = argv, dict(os.environ), Path("slurm.log"), lambda: not done.is_set()
        (daemons := threading.Thread(target=process.run, args=arguments)).start()
        try:
            pid = folder / "slurmctld.pid"
            wait_for(lambda: pid.exists() and pid.read_text().endswith("\n"))
            inside = ["nsenter", "-n", "-t", pid.read_text().strip()]
            wait_for(lambda: said(*inside, "sinfo", "-hNo", "%T") == ["idle", "idle"])
            yield inside
        finally:
            done.set()
            daemons.join()


def said(*argv):
    return subprocess.run(argv, capture_output=True, text=True).stdout.split()


def start(slurm, *words):
    command = [*slurm, sys.executable, "-m", "tenspeed", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ended(running, code):
    out, err = running.communicate()
    assert running.returncode == code, err
    return json.loads(out), " ".join(err.split())


def test_a_killed_shard_is_named_and_submitted_again_alone(rig, slurm):
    tests = """
        @pytest.mark.parametrize("n", [1, 2, 3, 4])
        def test_op(n):
            note("calls", f"{n} {os.environ['SLURMD_NODENAME']}")
            if n == 4 and not os.path.exists("job"):
                note("job", os.environ["SLURM_ARRAY_JOB_ID"] + "_2")
                time.sleep(600)
            run(100 * n)
    """
    words = ["sweep", rig("test a.py", tests), "--slurm", "2", "--repeat", "1", "--json"]
    words += ["--batch-size", "1", "-o", "100% mine"]
    running = start(slurm, *words, "--", "-k", "op and not x")
    wait_for(lambda: Path("job").exists() and Path("job").read_text())
    said(*slurm, "scancel", "--full", "--signal=KILL", Path("job").read_text().strip())
    result, err = ended(running, 1)
    assert (result["metadata"]["missing_shards"], "Shard 2 was lost" in err) == ([2], True)
    calls = Path("calls").read_text().splitlines()
    assert {call.split()[1] for call in calls} == {"n1", "n2"}

    result, err = ended(start(slurm, *words, "--rerun", "--", "-k", "op and not x"), 0)
    assert "Submitted shard 2 of 2" in err
    assert [one["runs"] for one in result["results"]] == [[100], [200], [300], [400]]
    assert [call[0] for call in Path("calls").read_text().splitlines()[len(calls) :]] == ["4"]
    assert sorted(path.suffix for path in Path("100% mine").glob("*.*")) == [".csv", ".json"]


def test_a_suite_on_slurm_and_ctrl_c(slurm):
    lose = (
        'test -e lost || { touch lost; scancel -f -s KILL "${SLURM_ARRAY_JOB_ID}_2"; sleep 600; }'
    )
    path = registry(job("a", "echo >> a"), job("b", lose), job("c", "echo >> a"))
    words = ["suite", "run", path, "--sku", "wh_n150", "--slurm", "2", "--json"]
    result, _ = ended(start(slurm, *words), 1)
    assert [one["status"] for one in result["jobs"]] == ["passed", "failed", "passed"]
    assert "shard 2 was lost" in result["jobs"][1]["reason"]
    result, err = ended(start(slurm, *words, "--rerun"), 0)
    assert ("Submitted shard 2 of 2" in err, Path("a").read_text()) == (True, "\n\n")

    refused = start(slurm, *words, "--sbatch", "-p absent")
    assert "Slurm refused the job" in refused.communicate()[1]

    registry(job("a", "touch begun; sleep 600"), job("b", "sleep 600"))
    running = start(slurm, *words)
    wait_for(Path("begun").exists)
    running.send_signal(signal.SIGINT)
    assert "Cancelled Slurm job" in running.communicate()[1]
    assert running.returncode == 130
    wait_for(lambda: not said(*slurm, "squeue", "-h"), 30)


def test_a_job_on_another_cluster_is_watched_and_cancelled_there(cli, monkeypatch):
    """With stand-ins, since -M needs Slurm's accounting database."""
    stand_in(monkeypatch, "sbatch", "echo '17;far'")
    queue = 'case "$*" in *--clusters=far*) printf "CLUSTER: far\\n"; cat states; : > states; esac'
    stand_in(monkeypatch, "squeue", queue)
    stand_in(monkeypatch, "scancel", 'echo "$@" > cancelled')
    Path("states").write_text("RUNNING\nPENDING\n")
    told = []
    Array(2, ["sweep"], [], "-M near,far", told.append).run([1, 2], Path("shards"))
    assert told[1:] == ["Shards: 1 pending, 1 running"]

    with pytest.raises(SystemExit):
        Array(2, ["sweep"], [], "-M near,far", sys.exit).run([1, 2], Path("shards"))
    assert Path("cancelled").read_text() == "--clusters=far 17\n"


def test_without_slurm(cli, monkeypatch):
    monkeypatch.setenv("PATH", "none")
    words = "suite", "run", registry(job("a", "true")), "--sku", "wh_n150", "--slurm", 2
    assert "sbatch: cannot run it" in cli(*words, code=2).err
    assert "drop --shard" in cli(*words, "--shard", "1/2", code=2).err


def test_tune_sends_its_candidates_to_the_nodes(mock_card, cli, slurm):
    Path("model.py").write_text(
        "import ttnn\ndevice = ttnn.open_device(device_id=0)\n"
        "ttnn.neg(ttnn.relu(ttnn.empty([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)))"
    )
    cli("plan", "-o", "plans", "model.py")
    mock_card("n150")
    Path("conftest.py").write_text("import mock_card\nmock_card.install(lambda op: 1000)")
    words = "tune", "plans", "2", "-o", ".", "--repeat=1", "--slurm=2", "--json"
    tuned, said = ended(start(slurm, *words), 0)
    [[candidate]] = (op["candidates"] for op in tuned["ops"])
    assert (candidate["kernel_ns"], candidate["before_ns"], candidate["pcc"]) == (2000, 2000, 1)
    assert tuned["ops"][0]["best"] is None
    assert "Submitted shards 1" in said
    assert "the original's output is constant" in said
