"""What each cost model tells its user to change."""

import pytest

from made import DRAM, L1, tensor
from made_sites import described
from tenspeed.cost.matmul import best_subblock, keeping_fidelity
from tenspeed.cost.models import model_of

BY_WIDTH, BY_HEIGHT = "L1_WIDTH_SHARDED", "L1_HEIGHT_SHARDED"
GRID = {"core_grid": "8x8"}


def advice(op):
    return model_of(op.name).advice(op)


def says(sentence, words):
    return words in sentence if words else sentence is None


def matmul(name="Matmul", k=96, memory=(DRAM,) * 3, **attributes):
    shapes = (64, k), (k, 160), (64, 160)
    a, b, output = (tensor(*shape, memory=m) for shape, m in zip(shapes, memory, strict=True))
    return described(name, [a, b], [output], **attributes)


def blocks(inner=2, h=1, w=2, **more):
    sizes = {"in0_block_w": inner, "out_subblock_h": h, "out_subblock_w": w} | more
    return {"program_config": f"Reuse({';'.join(f'{k}={n}' for k, n in sizes.items())})"}


@pytest.mark.parametrize(
    ("op", "warned"),
    [
        (matmul(), True),
        (matmul(**GRID), False),
        (matmul(fidelity="HiFi4"), False),
        (matmul("MinimalMatmul"), False),
    ],
)
def test_only_a_default_fidelity_would_be_lowered_by_a_grid(op, warned):
    assert bool(keeping_fidelity(op)) == warned


@pytest.mark.parametrize(
    ("op", "words"),
    [
        (matmul(), "Pass core_grid=device.core_grid, or a program_config. Keep HiFi2"),
        (matmul(**GRID), "Widen its core_grid"),
        (matmul(**blocks()), "In its program_config, widen the grid"),
        (matmul("MinimalMatmul"), "In a ttnn.MinimalMatmulConfig, widen compute"),
        (matmul("SparseMatmul", **GRID), "In a program_config in place of core_grid, lower"),
        (matmul(memory=[BY_WIDTH, DRAM, DRAM]), "(ttnn.create_sharded_memory_config). Keep"),
        (matmul(memory=[BY_WIDTH, DRAM, DRAM], **blocks()), "fit its program_config to the new"),
    ],
)
def test_a_matmul_gets_more_cores_where_its_grid_is_set(op, words):
    assert words in advice(op).more_cores


@pytest.mark.parametrize(
    ("op", "fault", "change"),
    [
        (matmul(), "ttnn chose its blocks", "set in0_block_w to a large divisor of K's 3 tiles"),
        (matmul(memory=[BY_HEIGHT, DRAM, DRAM]), "ttnn chose its blocks", "K's 3 tiles"),
        (matmul(memory=[BY_WIDTH, DRAM, DRAM]), "ttnn chose its blocks", "across a shard"),
        (matmul(memory=[DRAM, L1, DRAM], **GRID), "ttnn chose its blocks", "in place of"),
        (
            matmul(memory=[DRAM, L1, DRAM]),
            "ttnn chose its blocks, as it does badly in interleaved L1",
            "K's 3 tiles",
        ),
        (matmul("MinimalMatmul"), None, None),
        (matmul(**blocks()), None, None),
        (matmul(**blocks(inner=1)), "its inner block is 1 tile", "raise in0_block_w to a large"),
        (matmul(k=32, **blocks(inner=1)), None, None),
        (matmul(k=33, **blocks(inner=1)), "its inner block is 1 tile", "K's 2 tiles"),
        (matmul(**blocks(w=1)), "its subblock is 1x1", "out_subblock_w towards 8."),
        (matmul(fp32_dest_acc_en=1, **blocks(w=1)), "its subblock is 1x1", "towards 4."),
        (matmul(**blocks(w=1, per_core_M=1, per_core_N=11)), None, None),
        (matmul(**blocks(h=2, w=1)), None, None),
    ],
)
def test_poor_blocks_are_named_with_their_cure(op, fault, change):
    assert advice(op).blocking_fault == fault
    assert says(advice(op).blocking, change)


def test_the_best_subblock_is_given_in_words_and_as_data():
    found = advice(matmul(**blocks(w=1, per_core_M=2, per_core_N=3)))
    assert "set out_subblock_h=2 and out_subblock_w=3." in found.blocking
    assert found.blocks == {"out_subblock_h": 2, "out_subblock_w": 3}


@pytest.mark.parametrize(
    ("block", "output", "best"),
    [
        ((4, 8), DRAM, (1, 8)),  # of equals, the widest
        ((8, 1), DRAM, (8, 1)),
        ((9, 9), DRAM, (1, 3)),
        ((4, 6), DRAM, (4, 2)),
        ((4, 6), BY_WIDTH, (1, 6)),  # a shard takes single rows, or whole ones
        ((4, 2), BY_WIDTH, (4, 2)),
        ((4, 12), BY_WIDTH, (1, 6)),
        ((4, 0), DRAM, None),
    ],
)
def test_the_best_subblock_divides_the_block_and_fits_eight_tiles(block, output, best):
    sizes = blocks(per_core_M=block[0], per_core_N=block[1])
    assert best_subblock(matmul(memory=[DRAM, DRAM, output], **sizes)) == best


@pytest.mark.parametrize(
    ("name", "source", "more_cores", "when_slow"),
    [
        ("LayerNorm", tensor(32, 96), "by width over more cores", "by width, and pass"),
        ("LayerNorm", tensor(2, 32, 96), "in blocks over more cores", "in blocks, and pass"),
        ("LayerNorm", tensor(64, 96, memory=BY_WIDTH), "in blocks", "Try another grid"),
        ("GroupNorm", tensor(64, 96), "dram_grid_size", "dram_grid_size"),
        ("GroupNorm", tensor(64, 96, memory=BY_HEIGHT), "sharded_config", "Try another grid"),
        ("BatchNorm", tensor(64, 96, memory=BY_HEIGHT), None, None),
        ("Softmax", tensor(64, 96), None, "shard the input by height"),
        ("Softmax", tensor(64, 96, memory=BY_HEIGHT), None, None),
        ("ArgMax", tensor(32, 5000), "row-major tensor", "row-major tensor"),
        ("ArgMax", tensor(32, 5000) | {"LAYOUT": "ROW_MAJOR"}, None, None),
        ("Reduce", tensor(32, 5000), None, None),
    ],
)
def test_a_vector_ops_advice_suits_its_input(name, source, more_cores, when_slow):
    found = advice(described(name, [source, tensor(96, 32)], [source]))
    assert says(found.more_cores, more_cores)
    assert says(found.when_slow, when_slow)


@pytest.mark.parametrize(
    ("width", "told"), [(4064, False), (4097, True), (8192, False), (32_768, False), (65_536, True)]
)
def test_a_wide_top_k_is_told_to_pad_to_a_power_of_two_that_cores_can_share(width, told):
    found = advice(described("TopK", [tensor(32, width), tensor(32, 32)]))
    assert says(found.more_cores, "in parts of 32,768 at most" * told)


def test_an_op_whose_tensors_are_not_in_the_file_still_has_advice():
    assert advice(described("TopK", [])).more_cores is None
    assert "in blocks" in advice(described("LayerNorm", [])).more_cores


@pytest.mark.parametrize(
    ("attributes", "words"),
    [({"stride_hw": "(1; 2)"}, "stride_folding"), ({"stride_hw": "(1; 1)"}, "multiples of 32")],
)
def test_only_a_strided_convolution_can_fold_its_pixels(attributes, words):
    assert words in advice(described("Conv2d", [], **attributes)).less_padding
    assert "multiples of 32" in advice(described("Conv2d", [])).less_padding


@pytest.mark.parametrize(
    ("block", "per_core", "words"), [(1, 2, "that divides 64)"), (1, 1, None), (2, 6, None)]
)
def test_a_convolutions_block_of_one_tile_is_raised_if_its_core_has_more(block, per_core, words):
    sizes = {"act_block_h_ntiles": block, "per_core_out_matrix_height_ntile": per_core}
    assert says(advice(described("Conv2d", [], **sizes)).blocking, words)
