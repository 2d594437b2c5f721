"""Matmuls, worked by hand. M, K and N always differ, so that a swap of two shows."""

import pytest
from pytest import approx

import made
from made import L1, eager, matmul, op, tensor
from tenspeed.cost.models import model_of, work_of
from tenspeed.cost.work import Hints


def described(row):
    (description,) = made.load(eager(row)).descriptions
    return description


def work(row, **hints):
    return work_of(described(row), Hints(**hints))


def moved(result):
    return [[part.bytes for part in parts] for parts in (result.reads, result.writes)]


def test_a_padded_batch_counts_the_work_done_and_the_useful_work():
    inputs = [tensor(2, 3, 20, 100), tensor(100, 300, dtype="BFLOAT8_B")]
    result = work(op("Matmul", inputs=inputs, outputs=[tensor(2, 3, 20, 300)]))
    assert (result.shape, result.flops, result.useful_flops) == (
        "6 x 20x100x300",
        15_728_640,
        7_200_000,
    )
    assert moved(result) == [[49_152, 43_520], [122_880]]
    assert result.steps == (
        "FLOP = 2 x 6 (batch) x 32 (M) x 128 (K) x 320 (N) = 15,728,640",
        "useful FLOP = 2 x 6 (batch) x 20 (M) x 100 (K) x 300 (N) = 7,200,000",
    )


def test_a_sparse_matmul_touches_its_active_batches_alone():
    inputs = [tensor(8, 32, 64), tensor(8, 64, 160), tensor(1, 8)]
    attributes = {"nnz": 3, "is_input_a_sparse": "true"}
    row = op("SparseMatmul", inputs=inputs, outputs=[tensor(8, 32, 160)], attributes=attributes)
    result = work(row)
    assert (result.shape, result.flops) == ("3/8 x 32x64x160", 1_966_080)
    assert moved(result) == [[12_288, 61_440], [30_720]]


@pytest.mark.parametrize(
    ("a", "sparse", "experts", "shape"),
    [
        ((2, 3), "b", 2, "12/48"),  # each of 6 groups of rows meets each of 8 experts
        ((2, 3), "b", 99, "48/48"),
        ((1, 8), "ab", 2, "2/8"),  # each expert has rows of its own
        ((3, 8), "a", 2, "6/24"),
        ((2, 3), "b", None, "?/48"),
    ],
)
def test_without_nnz_the_user_gives_the_active_experts(a, sparse, experts, shape):
    attributes = {f"is_input_{side}_sparse": str(side in sparse).lower() for side in "ab"}
    inputs = [tensor(*a, 32, 64), tensor(8, 64, 160)]
    result = work(op("SparseMatmul", inputs=inputs, attributes=attributes), active_experts=experts)
    assert result.shape == f"{shape} x 32x64x160"


@pytest.mark.parametrize(
    ("name", "own_columns", "link_bytes"),
    [
        ("AllGatherMatmulAsync", 64, 3 * 96 * 64 * 2 / 2),  # three other chips' shares of A
        ("MatmulReduceScatterAsync", 256, 3 / 4 * 96 * 640 * 2 / 2),  # three quarters of A x B
    ],
)
def test_a_fused_collective_sends_the_input_or_the_product(name, own_columns, link_bytes):
    inputs = [tensor(2, 3, 96, own_columns), tensor(256, 640), tensor(96, 4096)]
    result = work(op(name, inputs=inputs, attributes={"ring_size": 4, "num_links": 2}))
    assert (result.shape, result.flops) == ("6 x 96x256x640", 6 * 31_457_280)
    assert result.link_bytes == approx(6 * link_bytes)
    assert moved(result) == [[6 * 96 * own_columns * 2, 327_680], []]


def test_operands_that_do_not_fit_a_gather_get_no_flops():
    result = work(op("AllGatherMatmulAsync", inputs=[tensor(96, 160), tensor(256, 640)]))
    assert (result.flops, result.modelled, moved(result)) == (None, False, [[30_720], []])


@pytest.mark.parametrize(("side", "shape"), [(64, "64x128x64"), (128, "128x64x128")])
def test_where_the_operands_fit_either_way_the_output_says_if_they_were_transposed(side, shape):
    inputs, outputs = [tensor(64, 128), tensor(128, 64)], [tensor(side, side)]
    attributes = {"transpose_a": "true", "transpose_b": "true"}
    assert work(op("Matmul", inputs=inputs, outputs=outputs, attributes=attributes)).shape == shape


@pytest.mark.parametrize(
    ("k", "n", "blocks", "poor"),
    [
        (64, 32, "in0_block_w=1;out_subblock_h=2;out_subblock_w=2", True),
        (32, 64, "in0_block_w=1;out_subblock_h=2;out_subblock_w=2", False),  # K is one tile
        (64, 32, "in0_block_w=2;out_subblock_h=1;out_subblock_w=1", True),
        (64, 32, "in0_block_w=2;out_subblock_h=1;out_subblock_w=2", False),
        (64, 32, "in0_block_w=2;out_subblock_h=2;out_subblock_w=2", False),
    ],
)
def test_blocks_are_poor_only_if_they_could_be_larger(k, n, blocks, poor):
    row = matmul(96, k, n, 999, memory=L1, attributes={"program_config": f"Config({blocks})"})
    assert bool(model_of("Matmul").advice(described(row)).blocking) == poor


@pytest.mark.parametrize(("groups", "shape"), [(1, "3/8"), (2, "6/16")])
def test_indices_name_the_experts_that_run(groups, shape):
    indices = tensor(1, 3, dtype="UINT16")
    inputs = [tensor(groups, 32, 64), tensor(8, 64, 160), tensor(groups, 8), indices]
    row = op("SparseMatmul", inputs=inputs, attributes={"use_indices": "true"})
    result = work(row, active_experts=7)
    assert (result.shape, result.flops) == (f"{shape} x 32x64x160", groups * 1_966_080)
    assert moved(result)[0] == [groups * 4096, 61_440]


def test_weights_with_part_of_k_folded_into_n_are_counted_once():
    row = op("MatmulDecode", inputs=[tensor(32, 256), tensor(64, 384)], outputs=[tensor(32, 96)])
    assert work(row).shape == "32x256x96"


def test_moreh_has_its_own_word_for_a_transpose():
    inputs, attributes = [tensor(32, 64), tensor(96, 64)], {"transpose_other": "true"}
    assert work(op("MorehMatmul", inputs=inputs, attributes=attributes)).shape == "32x64x96"
