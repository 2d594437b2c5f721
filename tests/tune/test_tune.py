"""`tenspeed tune` with real ttnn on the mock, and the real profiler. All times are made up."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from made_plan import MadePlan, operand
from tenspeed.calls.candidate import Candidate
from tenspeed.calls.code import DRAM, L1, Name, ttnn
from tenspeed.tune.trials import Gain

MODEL = """\
import numpy, ttnn
device = ttnn.open_device(device_id=0)

def new(*shape, memory=ttnn.DRAM_MEMORY_CONFIG):
    host = ttnn.Tensor(numpy.zeros(shape, "f"), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT)
    return ttnn.to_device(host, device, memory)

def layer(x):
    return ttnn.matmul(x, weights)

x, weights = new(256, 1024), new(1024, 1024)
x = layer(x)
CROWD
x = layer(x)
ttnn.mean(x, dim=-1)
"""
# In the launches on the rig. Each candidate's blocks say how it behaves.
CARD = """\
import os, time, mock_card, numpy, ttnn
block = 0

def kernel_ns(op):
    global block
    block = getattr(op.kwargs.get("program_config"), "in0_block_w", 0)
    if block == 8 and os.path.exists("hangs"):
        time.sleep(600)
    return {0: 10_000, 1: 12_000, 2: 9_000, 4: 5_000, 8: 4_000}[block]

def to_numpy(tensor):
    return numpy.arange(100.0) * (2 if block == 4 else 1)

mock_card.install(kernel_ns)
if os.environ.get("TENSPEED_PCC_DIR"):
    ttnn.Tensor.to_numpy = to_numpy
"""
HIFI2 = Name("ttnn.MathFidelity.HiFi2")


def blocks(call, inner, *, width=32, fidelity=HIFI2, **more):
    config = ttnn(
        "MatmulMultiCoreReuseMultiCastProgramConfig",
        compute_with_storage_grid_size=(1, 8),
        in0_block_w=inner,
        out_subblock_h=1,
        out_subblock_w=1,
        per_core_M=1,
        per_core_N=width,
        transpose_mcast=False,
    )
    kernel = ttnn(
        "WormholeComputeKernelConfig",
        math_fidelity=fidelity,
        math_approx_mode=False,
        packer_l1_acc=True,
    )
    changed = call.with_(program_config=config, compute_kernel_config=fidelity and kernel, **more)
    return Candidate(f"blocks of {inner}", changed)


@pytest.fixture
def proposes(monkeypatch):
    def only(propose):
        monkeypatch.setattr("tenspeed.tune.trials.propose", lambda one, **_: [*propose(one.call)])

    return only


def plan(cli, crowd=""):
    Path("model.py").write_text(MODEL.replace("CROWD", crowd))
    cli("plan", "-o", "plans", "model.py")


def test_real_ttnn_checks_each_candidate_beside_the_models_l1(rig, cli, as_json, proposes):
    plan(cli, "crowd = new(2048, 16384, memory=ttnn.L1_MEMORY_CONFIG)  # 1 MB a core")
    [path] = Path("plans").glob("*.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))

    def propose(call):
        yield blocks(call, 1)
        yield blocks(call, 3)
        yield blocks(call, 4)  # which fits at the first layer, but not at the second
        yield blocks(call, 1, memory_config=L1)
        yield blocks(call, 1, fidelity=None)
        yield Candidate("a host tensor", ttnn("neg", ttnn("from_device", call)))
        yield Candidate("after the crash", call.with_(memory_config=DRAM))

    proposes(propose)
    before = Path("model.py").read_bytes()
    said = as_json("tune", "plans", "--no-card", "-o", "out")
    [op], [warning] = said["ops"], said["warnings"]
    assert "The plan is unfinished" in warning
    assert (op["id"], op["source"]["line"], op["best"]) == (3, 9, None)
    assert {(one["kernel_ns"], one["pcc"]) for one in op["candidates"]} == {(None, None)}
    assert [one["accepted"] for one in op["candidates"]] == [True, *[False] * 5, True]
    _, uneven, large, elsewhere, coarser, _, _ = (one["reason"] for one in op["candidates"])
    assert uneven.startswith("ttnn refuses it") and "in0_block_w" in uneven
    assert "clash with L1 buffers" in large
    assert "another shape, type, layout or memory" in elsewhere
    assert "at another precision" in coarser
    assert Path("model.py").read_bytes() == before

    cli("plan", "-o", "again", "pytest", "out/test_tune.py")
    assert "3 passed" in next(Path("again").glob("*.log")).read_text()
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "out/test_tune.py"]
    subprocess.run(ruff, check=True)


def test_the_winner_is_the_fastest_that_neither_hangs_nor_errs(
    mock_card, cli, proposes, monkeypatch
):
    monkeypatch.setattr("tenspeed.tune.driver.SAMPLES_AGAIN", 2)
    plan(cli)
    mock_card("n150")
    proposes(lambda call: (blocks(call, inner) for inner in (1, 2, 4, 8)))
    Path("out").mkdir()
    Path("out/conftest.py").write_text(CARD)
    Path("profiled.py").write_text(CARD + Path("model.py").read_text())
    Path("hangs").touch()
    [trace] = json.loads(cli("profile", "--json", "profiled.py").out)["traces"]
    words = "tune", trace, 2, "--plan", "plans", "-o", "out", "--timeout", 8, "--repeat", 1

    [op] = json.loads(cli(*words, "--json").out)["ops"]
    slower, winner, wrong, hung = op["candidates"]
    assert (slower["accepted"], slower["kernel_ns"], slower["pcc"]) == (True, 12_000, 1)
    assert wrong["reason"] == "on the card, wrong values: 100% away from the original's"
    assert hung["reason"] == "on the card, it timed out after 8 s"
    assert not (wrong["accepted"] or hung["accepted"])
    assert op["best"] == winner | {"saving_ns": 1000, "margin_ns": 0, "calls": 2}

    # What was measured stays, so this launches only the two that failed.
    Path("hangs").unlink()
    Path("out/conftest.py").write_text(CARD.replace("9_000", "99_000").replace("4_000", "11_000"))
    said = cli(*words, "--rerun").said
    assert "ttnn.matmul (ID 2): 10.0% less time" in said
    assert "10.0 µs becomes 9.00 µs" in said
    assert "The pass has 2 such calls, so it saves 2.00 µs to 2.00 µs" in said
    assert "Before (a is 256x1024, b is 1024x1024): ttnn.matmul(a, b) After (blocks of 2):" in said
    assert "in0_block_w=2" in said


def test_a_gain_alone_is_not_overstated_for_the_pass(mock_card, cli, proposes, monkeypatch):
    plan(cli)
    mock_card("n150")
    proposes(lambda call: [Candidate("copied", ttnn("clone", call))])
    Path("profiled.py").write_text(CARD + Path("model.py").read_text())
    [trace] = json.loads(cli("profile", "--json", "profiled.py").out)["traces"]

    def timed(subjects, _):
        subjects[0].best = Gain(subjects[0].candidates[0], 40_000, 20_000, 0)

    monkeypatch.setattr("tenspeed.tune.driver.time_candidates", timed)
    said = cli("tune", trace, 2, "--plan", "plans", "-o", "out").said
    assert "The pass has 2 such calls, so it saves 10.0 µs to 10.0 µs" in said
    assert "takes 40.0 µs alone but 10.0 µs in the trace" in said
    assert "has 1 more op, and only kernels were timed" in said


def made_up():
    plan = MadePlan()
    x = plan.write(32, 64)
    with plan.call("ttnn.relu"):
        plan.unary(x)
        plan.code(f"ttnn.relu({operand('input_tensor', 32, 64)})", operand("output", 32, 64))
    return plan.save(Path("p.jsonl"))


def test_with_nothing_to_tune_it_says_so(cli):
    said = cli("tune", made_up(), "--no-card", "--python", sys.executable, code=2).said
    assert "p.jsonl: it has no matmul, attention, norm or convolution" in said


def test_a_file_that_it_did_not_write_is_kept(cli):
    Path("test_tune.py").write_text("mine")
    said = cli("tune", made_up(), 2, "-o", ".", "--python", sys.executable, code=2).said
    assert "tenspeed did not write it" in said
    assert Path("test_tune.py").read_text() == "mine"


def test_without_ttnn_it_says_how_to_get_it(cli):
    said = cli("tune", made_up(), 2, "--no-card", "--python", sys.executable, code=2).said
    assert "pip install ttnn" in said
