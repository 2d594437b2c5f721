"""Each test opens the device anew, and its ops follow a signpost of its name."""

import os
import threading

import numpy as np
import pytest

os.environ["TT_METAL_CACHE"] = os.path.abspath("their cache")  # noqa: PTH100
os.environ.pop("TT_METAL_MOCK_CLUSTER_DESC_PATH")

import tracy
import ttnn
from on_mock import L1, ROWS, conv, empty


@pytest.fixture
def device(request):
    device = ttnn.open_device(device_id=0, l1_small_size=32768, num_command_queues=2)
    tracy.signpost(request.node.name.removeprefix("test_"))
    yield device
    ttnn.close_device(device)


def test_spellings(device):
    x = ttnn.Tensor(np.zeros((64, 64), np.float32), ttnn.bfloat16, device, ttnn.TILE_LAYOUT)
    y = x @ x  # <b>&amp; "[red]"
    y = y * 2.0
    y = y[:32]
    y.reshape([64, 32])


def test_shapes(device):
    ttnn.relu(empty(device, 2, 3, 4, 30, 64))
    spec = [ttnn.Shape([8, 64]), ttnn.bfloat16, ttnn.TILE_LAYOUT, ttnn.BufferType.DRAM]
    low = ttnn.allocate_tensor_on_device(ttnn.TensorSpec(*spec, ttnn.Tile([16, 32])), device)
    ttnn.matmul(low, empty(device, 64, 64), program_config=blocks(), output_tile=low.tile)


def blocks(inner=1):
    return ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=(2, 1), in0_block_w=inner, out_subblock_h=1,
        out_subblock_w=1, per_core_M=1, per_core_N=1, fuse_batch=False, mcast_in0=True,
    )  # fmt: skip


def test_settings(device):
    def t(*shape, **more):
        return empty(device, *shape, **more)

    x, q, cache = t(64, 64), t(1, 4, 128, 64), t(2, 1, 256, 64)
    attention = ttnn.transformer
    ttnn.matmul(t(32, 64), x, program_config=blocks(2))
    ttnn.matmul(t(512, 512), t(512, 512), transpose_a=True, core_grid=ttnn.CoreGrid(x=2, y=2))
    ttnn.matmul(t(512, 512), t(512, 512), transpose_b=True, core_grid=ttnn.CoreGrid(x=2, y=2))
    ttnn.sparse_matmul(
        t(1, 1, 32, 64), t(1, 8, 64, 64), sparsity=t(1, 1, 1, 8, layout=ROWS), nnz=3,
        program_config=blocks(),
    )  # fmt: skip
    config = ttnn.MinimalMatmulConfig(
        M_block_size=2, K_block_size=4, N_block_size=2, subblock_h=1, subblock_w=2,
        compute_with_storage_grid_size=ttnn.CoreCoord(4, 4),
    )  # fmt: skip
    ttnn.experimental.minimal_matmul(t(256, 256), t(256, 256), config=config)
    ttnn.add(x, 1.0)
    ttnn.gelu(x)
    ttnn.rms_norm(x)
    ttnn.transpose(x, 0, 1)
    chunks = ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(2, 2), q_chunk_size=32, k_chunk_size=64
    )
    attention.scaled_dot_product_attention(q, q, q, sliding_window_size=96, program_config=chunks)
    pages = ttnn.zeros([1, 8], ttnn.int32, ROWS, device)
    paged = t(8, 1, 64, 64)
    attention.chunked_scaled_dot_product_attention(q, paged, paged, pages, 128)
    attention.flash_mla_prefill(q, t(1, 1, 128, 64), 32)
    attention.scaled_dot_product_attention_decode(
        t(1, 2, 8, 64), cache, cache, cur_pos=[5, 70], sliding_window_size=96
    )
    attention.flash_multi_latent_attention_decode(t(1, 2, 8, 64), cache, None, 32, cur_pos=[5, 70])
    conv(
        device,
        t(1, 1, 1024, 32, layout=ROWS),
        enable_act_double_buffer=True,
        act_block_h_override=32,
    )
    ttnn.max_pool2d(t(1, 1, 1024, 32, layout=ROWS), 1, 32, 32, 32, [3, 3], [2, 2], [1, 1], [1, 1])
    ttnn.experimental.conv3d(
        input_tensor=t(1, 4, 8, 8, 32, layout=ROWS), weight_tensor=t(96, 64), device=device,
        dtype=ttnn.bfloat16, output_channels=64, kernel_size=(3, 1, 1),
        config=ttnn.Conv3dConfig(compute_with_storage_grid_size=(2, 2)),
    )  # fmt: skip
    for many in (False, True):
        ttnn.tilize(t(64, 64, layout=ROWS), use_multicore=many)
        ttnn.tilize_with_zero_padding(t(30, 64, layout=ROWS), use_multicore=many)
        ttnn.untilize_with_unpadding(x, [29, 63], use_multicore=many)
        ttnn.pad(
            t(1, 1, 30, 64, layout=ROWS), [(0, 0), (0, 0), (0, 2), (0, 0)], 0, use_multicore=many
        )
    ttnn.untilize(x, use_multicore=False)


def test_replay(device):
    x, inner = empty(device, 32, 32), ttnn._ttnn.operations.trace
    trace = inner.begin_trace_capture(device, cq_id=0)
    assert ttnn.is_trace_capture_active(device)
    ttnn.exp(ttnn.relu(x))
    ttnn.end_trace_capture(device, trace, cq_id=0)
    assert not ttnn.device.is_trace_capture_active(device)
    ttnn.neg(x)
    event = ttnn.record_event(device, 1)
    ttnn.wait_for_event(0, event)
    ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
    inner.execute_trace(device, trace_id=trace)
    ttnn.event_synchronize(event)
    ttnn.release_trace(device, trace)


def test_their_graph(device):
    x = empty(device, 32, 32)
    for mode, function in (("NO_DISPATCH", ttnn.exp), ("NORMAL", ttnn.relu)):
        assert not ttnn.graph.is_graph_capture_active()
        ttnn._ttnn.graph.begin_graph_capture(ttnn.graph.RunMode[mode])
        function(x)
        names = ttnn.graph.extract_calltrace(ttnn.graph.end_graph_capture())
        assert names.count("UnaryDeviceOperation") == 1
        assert "tenspeed" not in names
    ttnn.neg(x)


def test_slow_runtime(device):
    pytest.importorskip("torch")
    x = empty(device, 32, 96)
    with ttnn.manage_config("enable_fast_runtime_mode", False):
        ttnn.neg(ttnn.relu(x))


def test_caught_refusal(device):
    x = empty(device, 32, 64)
    with pytest.raises(RuntimeError):
        ttnn.matmul(x, x)
    ttnn.relu(x)


def test_accuracy(device):
    values = ttnn.relu(empty(device, 32, 32, layout=ROWS)).to_list()
    assert values[0][0] == 1


def test_full_l1(device):
    small = empty(device, 1024, 1024, memory=L1)
    large = empty(device, 8192, 4096, memory=L1)
    ttnn.relu(large), small


def test_full_dram(device):
    weights = empty(device, 65536, 65536)
    ttnn.relu(weights)


def test_clash(device):
    large = empty(device, 8192, 5120, memory=L1)
    ttnn.layer_norm(empty(device, 2048, 4096)), large


def test_threads(device):
    def work(function):
        for _ in range(5):
            function(empty(device, 32, 32))

    threads = [threading.Thread(target=work, args=[one]) for one in (ttnn.relu, ttnn.neg)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
