"""Real ttnn, on the mock, is asked about the candidates for a call of each kind."""

import subprocess
import sys

import pytest

from tenspeed.calls.candidates import is_tunable
from tenspeed.calls.recorded import CallIndex
from tenspeed.measure.machine import software
from tenspeed.trace.plan_file import open_plan
from tenspeed.tune.check import check
from tenspeed.tune.trials import TunedCall

PRELUDE = """
import numpy as np
import ttnn

device = ttnn.open_device(device_id=0, l1_small_size=32768)
attention = ttnn.transformer
ROWS, GRID = ttnn.ROW_MAJOR_LAYOUT, ttnn.CoreGrid(x=8, y=8)
FP32 = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True
)

def t(*shape, layout=ttnn.TILE_LAYOUT, by=None, on=device):
    memory = ttnn.DRAM_MEMORY_CONFIG
    if by:
        memory = ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(x=4, y=2), by)
    tensor = ttnn.Tensor(np.zeros(shape, np.float32), ttnn.bfloat16, layout=layout)
    return tensor.to(on, memory) if on else tensor

def conv(weight, size=3):
    return ttnn.conv2d(
        input_tensor=t(1, 56, 56, 64, layout=ROWS), weight_tensor=weight, device=device,
        in_channels=64, out_channels=64, batch_size=1, input_height=56, input_width=56,
        kernel_size=(size, size), padding=(size // 2, size // 2), return_weights_and_bias=True,
    )
"""
# Each line's first call, and words from the summaries of candidates that ttnn must accept.
CALLS = {
    "ttnn.linear(t(1, 512), t(512, 1000), bias=t(1, 1000))": "1D, DRAM-sharded, LoFi, bfloat8_b",
    "ttnn.linear(t(256, 256), t(256, 512), activation='gelu', core_grid=GRID)": "2D, apart",
    "ttnn.silu(ttnn.matmul(t(3, 197, 100), t(100, 70), compute_kernel_config=FP32))": "fused, L1",
    "ttnn.matmul(t(2, 4, 128, 64), t(2, 4, 256, 64), transpose_b=True)": "batches apart",
    "ttnn.matmul(t(256, 256, by=ttnn.ShardStrategy.BLOCK), t(256, 256))": "on 4x2, interleaved",
    "ttnn.relu(ttnn.experimental.minimal_matmul(t(512, 256), t(256, 512)))": "blocks, fused",
    "attention.scaled_dot_product_attention(*(t(1, 4, 197, 64) for _ in 'qkv'))": "chunks",
    "attention.scaled_dot_product_attention_decode("
    "t(1, 2, 8, 64), t(2, 2, 256, 64), t(2, 2, 256, 64), cur_pos=[3, 9])": "128 keys",
    "ttnn.layer_norm(t(64, 256), residual_input_tensor=t(64, 256))": "width, block",
    "_, (prepared, _) = conv(t(64, 64, 3, 3, layout=ROWS, on=None))": "double, block-sharded",
    "conv(prepared)": "double",
    "conv(t(64, 64, 1, 1, layout=ROWS, on=None), 1)": "height-sharded, block-sharded on",
}


@pytest.fixture(scope="module")
def tuned(rig_env, tmp_path_factory):
    """By line."""
    folder = tmp_path_factory.mktemp("candidates")
    (folder / "model.py").write_text(PRELUDE + "\n".join(CALLS))
    argv = [sys.executable, "-m", "tenspeed", "plan", "-o", "plans", "--", "model.py"]
    subprocess.run(argv, cwd=folder, env=rig_env, check=True)
    [path] = folder.glob("plans/*.jsonl")
    index, subjects = CallIndex(open_plan(path)), {}
    for step in range(len(index.plan.steps)):
        recorded = index.of_step(step)
        if is_tunable(recorded):
            subjects.setdefault(recorded.form, TunedCall(step, recorded, [recorded], True))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in rig_env.items():
            patch.setenv(name, value)
        check(software("python"), [*subjects.values()], print)
    return dict(zip(CALLS, subjects.values(), strict=True))


@pytest.mark.parametrize("line", CALLS)
def test_ttnn_accepts_the_first_four_and_one_of_each_sort(tuned, line):
    candidates = tuned[line].candidates
    assert [one.reason for one in candidates[:4]] == [None] * 4
    accepted = " ".join(one.candidate.summary for one in candidates if not one.reason)
    assert [words for words in CALLS[line].split(", ") if words not in accepted] == []


def test_ttnn_accepts_nearly_all(tuned):
    reasons = [one.reason for subject in tuned.values() for one in subject.candidates]
    assert reasons.count(None) > 0.95 * len(reasons)
