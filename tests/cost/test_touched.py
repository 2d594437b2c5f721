"""The bytes that each model reads and writes, and the shape that it shows, worked by hand."""

import pytest
from pytest import approx

import made
from made import eager, op, tensor
from tenspeed.cost.models import work_of
from tenspeed.cost.work import Hints

A, B, C = tensor(64, 160), tensor(96, 320), tensor(3, 128, 640)  # 20, 60 and 480 KiB
SEVEN = tensor(1, 7, dtype="UINT32")  # 4 KiB with its padding
ODD = tensor(2, 3, 40, 70)  # 16,800 values, padded to 72 KiB
ODD_ROWS = ODD | {"Y_PAD[LOGICAL]": "40[40]", "X_PAD[LOGICAL]": "70[70]", "LAYOUT": "ROW_MAJOR"}
RING = {"ring_size": 3, "num_links": 2}


def work(name, inputs, outputs, **attributes):
    row = op(name, inputs=inputs, outputs=outputs, attributes=attributes)
    return work_of(*made.load(eager(row)).descriptions, Hints())


def kib(parts):
    return approx([part.bytes / 1024 for part in parts])


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "attributes", "reads", "writes"),
    [
        ("Slice", [C, SEVEN], [ODD], {}, [72, 4], [72]),
        ("Slice", [C], [ODD_ROWS], {}, [33_600 / 1024], [33_600 / 1024]),
        ("UntilizeWithUnpadding", [C], [ODD_ROWS], {}, [72], [33_600 / 1024]),
        ("SliceWrite", [ODD, C], [C], {}, [72], [33_600 / 1024]),
        ("Concat", [A, B, B], [B], {}, [20, 60, 60], [60]),
        ("Full", [], [B], {}, [], [60]),
        ("FillPad", [B], [B], {}, [], [2 / 1024]),
        ("Embeddings", [SEVEN, C], [ODD], {}, [28 / 1024, 33_600 / 1024], [72]),
        ("PagedFusedUpdateCache", [C, A, C, B, C, A], [C], {}, [20, 60], [20, 60]),
        ("PagedFillCache", [C, ODD, C, B], [C], {}, [72], [33_600 / 1024]),
        ("GridSample", [C, A], [B], {}, [60, 20], [60]),
        ("Unary", [B, B], [B], {}, [60], [60]),
        ("BinaryNg", [B, B], [B], {"scalar": 2}, [60], [60]),
        ("BinaryNg", [B, B], [B], {}, [60, 60], [60]),
        ("Ternary", [B] * 4, [B], {}, [60] * 3, [60]),
        ("Bcast", [B] * 4, [B], {}, [60] * 4, [60]),
        ("Reduce", [B, A], [A], {}, [60], [20]),
        ("Pool2D", [B, A], [A], {}, [60], [20]),
        ("Halo", [B, B], [B], {}, [60], [60]),
        ("Move", [B, B], [B], {}, [60], [60]),
        ("Frobnicate", [B, B, A], [B], {}, [60, 20], [60]),
        ("SparseSDPA", [B, C], [A, C], {}, [], [20]),
        ("Matmul", [A, tensor(160, 64), tensor(64, 64)], [tensor(64, 64)], {}, [20, 20], [8]),
        ("ReduceScatter", [B], [C, A, SEVEN], RING, [60], [20]),
        ("ReduceScatter", [B], [C], RING, [60], [20]),
        ("AllGather", [A], [SEVEN, B, C], RING, [20], [60]),
        ("AllReduceAsync", [B], [C], RING, [60], [60]),
        ("AllToAllAsync", [B], [C], RING, [60], [60]),
        ("AllToAllDispatch", [B], [C], RING, [60], []),
    ],
)
def test_what_is_read_and_written(name, inputs, outputs, attributes, reads, writes):
    result = work(name, inputs, outputs, **attributes)
    assert (kib(result.reads), kib(result.writes)) == (reads, writes)


@pytest.mark.parametrize(
    ("name", "inputs", "shape"),
    [
        ("Frobnicate", [B, C], "96x320"),
        ("Embeddings", [SEVEN, C], "64x160 of 128"),
        ("PagedFillCache", [C, B], "96x320"),
        ("PagedFusedUpdateCache", [C, B, C, A], "96x320"),
        ("Halo", [B, C], "96x320"),
        ("SdpaDecode", [tensor(3, 20, 64), C, C], "3x20 1x100x64"),
    ],
)
def test_the_shape_that_is_shown(name, inputs, shape):
    assert work(name, inputs, [A], cur_pos="{9; 99}").shape == shape


@pytest.mark.parametrize(("values", "tensors"), [([], 2), ([tensor(128, 64)], 3), ([B], 2)])
def test_latent_attention_reads_v_only_if_it_is_a_tensor_of_its_own(values, tensors):
    inputs = [tensor(3, 32, 160), tensor(128, 160), *values]
    attributes = {"use_mla": "true", "head_dim_v": 64, "cur_pos": "{9}"}
    result = work("SdpaDecode", inputs, [A], **attributes)
    assert (result.flops, len(result.reads)) == (2 * 32 * 10 * (160 + 64), tensors)


def test_the_arithmetic_of_a_transfer_and_of_a_norm():
    ring = work("AllGather", [A], [B], **RING, topology="Topology::Ring")
    assert ring.steps == ("bytes on each link = 2 x input 0 / 2 links / 2 directions = 10,240",)
    assert work("LayerNorm", [A], [A]).steps == (
        "core cycles = 10,240 elements x (3 steps / 128 + 2 reductions / 512) = 280",
    )


@pytest.mark.parametrize("name", ["Unary", "Move", "Embeddings", "Pool2D", "Conv3d", "SDPA"])
def test_an_op_whose_output_is_not_in_the_file_has_no_floor(name):
    assert "shapes" in work(name, [B, B, B], [], is_causal="true").unknown
