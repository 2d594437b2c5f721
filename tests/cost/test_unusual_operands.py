"""Costs of ops with further tensors, fewer, or ones that the file does not describe."""

import pytest
from pytest import approx

from made import tensor
from made_sites import described
from tenspeed.cost import estimate, tuned
from tenspeed.cost.collective import per_link
from tenspeed.cost.conv import conv_dims
from tenspeed.cost.floor import Floor
from tenspeed.cost.matmul import Dims, dims, sparsity
from tenspeed.cost.models import model_of, work_of
from tenspeed.cost.work import Hints, Part, Work, whole
from tenspeed.hardware import BOARDS
from tenspeed.ops.family import Family

SHAPELESS = tensor(1, 1) | {"X_PAD[LOGICAL]": "?"}


def work(*args, **attributes):
    return work_of(described(*args, **attributes), Hints())


def elements(parts):
    return approx([part.tensor.elements * part.share for part in parts])


def rows(y, x, **more):
    cells = {"Y_PAD[LOGICAL]": f"{y}", "X_PAD[LOGICAL]": f"{x}", "LAYOUT": "ROW_MAJOR"}
    return tensor(y, x, **more) | cells


QUERY, KEYS = tensor(3, 64, 32), tensor(128, 32)


@pytest.mark.parametrize(("override", "heads"), [({"num_kv_heads": 4}, 4), ({"block_size": 32}, 2)])
def test_a_shared_cache_is_read_in_this_layers_shape_and_no_further_than_it_holds(override, heads):
    query, cache = tensor(1, 1, 32, 64), tensor(5, 2, 96, 128)

    def read(position):
        found = work("SdpaDecode", [query, cache, cache], [query], cur_pos=position, **override)
        return elements(found.reads[1:])

    assert read("{9}") == [10 * heads * 64] * 2
    assert read("{99999}") == [5 * 2 * 96 * 128] * 2


def test_values_may_be_narrower_than_keys():
    found = work("SDPA", [QUERY, KEYS, tensor(128, 96)], [tensor(3, 64, 96)], is_causal="false")
    assert found.flops == 2 * 3 * 64 * 128 * (32 + 96)


@pytest.mark.parametrize("third", [SHAPELESS, rows(1, 8, dtype="INT32")])
def test_attention_without_a_v_has_no_floor(third):
    found = work("SDPA", [QUERY, KEYS, third], [QUERY], is_causal="true")
    assert found.unknown == "the file does not give the shape of V"


def test_latent_attention_has_its_page_table_in_the_place_of_v():
    latent = {"use_mla": "true", "head_dim_v": 32, "is_causal": "true"}
    found = work("SDPA", [QUERY, KEYS, rows(1, 8, dtype="INT32")], [QUERY], **latent)
    assert found.scores == 3 * 64 * 64 / 2  # a chunk at 0, whatever the cache holds
    assert not found.modelled


def test_a_window_longer_than_the_sequence_hides_nothing():
    def scores(**window):
        return work("SDPA", [KEYS] * 3, [KEYS], is_causal="true", **window).scores

    assert scores() == scores(sliding_window_size=200) == 128 * 128 / 2


@pytest.mark.parametrize(
    ("more", "ring", "joint"), [(2, {}, 0), (3, {}, 32), (4, {"logical_n": 128}, 0)]
)
def test_joint_attention_needs_a_whole_second_q_k_and_v(more, ring, joint):
    second = [tensor(3, 32, 32), *[tensor(96, 32)] * (more - 1)]
    found = work("JointSDPA", [QUERY, KEYS, KEYS, *second], [QUERY], is_causal="false", **ring)
    assert found.scores == 3 * (64 + joint) * (128 + joint)


@pytest.mark.parametrize(("causal", "pairs"), [("false", 64 * 256), ("true", 128 * 192 / 2)])
def test_each_of_two_chips_in_a_ring_reads_half_of_the_keys(causal, pairs):
    ring = {"logical_n": 256, "ring_size": 2, "is_causal": causal}
    found = work("RingSDPA", [QUERY, tensor(512, 32), tensor(512, 32)], [QUERY], **ring)
    assert (found.scores, elements(found.reads[1:])) == (3 * pairs, [128 * 32] * 2)


A, B, PRODUCT = tensor(64, 96), tensor(96, 160), tensor(64, 160)


@pytest.mark.parametrize("inputs", [[A], [A, SHAPELESS], [SHAPELESS, B]])
def test_a_matmul_or_convolution_without_both_operands_has_no_sizes(inputs):
    assert dims(described("Matmul", inputs, [PRODUCT]), padded=True) is None
    assert conv_dims(described("Conv2d", inputs, [PRODUCT], window_hw="(3; 5)")) is None


def test_a_transpose_flag_counts_only_where_the_shapes_bear_it_out():
    def sizes(a, b, output, **flags):
        return dims(described("Matmul", [a, b], [output], **flags), padded=True)

    assert sizes(A, B, PRODUCT, transpose_b="true") == Dims(1, 64, 96, 160)
    assert sizes(A, tensor(160, 96), PRODUCT, transpose_b="true") == Dims(1, 64, 96, 160)
    both = {"transpose_a": "true", "transpose_b": "true"}  # which would give 96 x 96
    assert sizes(A, tensor(96, 64), tensor(64, 64), **both) == Dims(1, 64, 96, 64)


def test_a_narrower_output_cuts_n_only_if_the_inner_sizes_disagree():
    def n(b):
        return dims(described("Matmul", [A, b], [tensor(64, 32), SHAPELESS]), padded=True).n

    assert (n(B), n(tensor(32, 160))) == (160, 32)


def test_a_gathered_k_is_a_multiple_of_one_chips():
    def sizes(k):
        return dims(described("AllGatherMatmulAsync", [A, tensor(k, 160)]), padded=True)

    assert (sizes(288), sizes(128)) == (Dims(1, 64, 288, 160), None)


def test_a_matmul_reads_weights_that_look_like_its_output_and_sends_nothing():
    found = work("Matmul", [tensor(64, 64), PRODUCT], [PRODUCT])
    assert (elements(found.reads), found.link_bytes) == ([64 * 64, 64 * 160], 0)
    assert work("AllGatherMatmulAsync", [A, B], [PRODUCT], dim=3).link_bytes == 0


def test_prefetched_weights_are_not_read_by_the_matmul():
    found = work("Matmul", [A, B], [PRODUCT], global_cb="GlobalCircularBuffer()")
    assert (elements(found.reads), found.prefetched_bytes) == ([64 * 96], 2 * 96 * 160)
    assert found.config["prefetched"] is True


EXPERTS = [tensor(6, 64, 96), tensor(6, 96, 160), rows(1, 6)]


def test_only_a_tensor_of_integers_lists_the_experts():
    def active(*more):
        flags = {"is_input_a_sparse": "true", "is_input_b_sparse": "false", "nnz": 5}
        found = sparsity(described("SparseMatmul", [*EXPERTS, *more], **flags), None)
        return found.active, found.total

    assert active(PRODUCT) == (5, 6)
    assert active(rows(1, 2, dtype="UINT16"), rows(1, 3, dtype="UINT16")) == (2, 6)


def test_a_sparse_matmul_with_no_active_batch_touches_nothing():
    found = work("SparseMatmul", EXPERTS, [PRODUCT], nnz=0)
    assert (found.flops, elements(found.reads)) == (0, [0, 0])


WHOLE = tensor(64, 384)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "crossings"),
    [
        ("AllGather", [A, PRODUCT], [PRODUCT, WHOLE], 3 / 2),
        ("ReduceScatter", [WHOLE], [A], 3 / 4 / 2),
        ("AllGather", [A], [], None),
        ("AllGather", [SHAPELESS], [WHOLE], None),
        ("AllGatherMatmulAsync", [A], [WHOLE], None),
    ],
)
def test_the_chips_of_a_collective_follow_from_its_input_and_result(
    name, inputs, outputs, crossings
):
    assert per_link(described(name, inputs, outputs, num_links=2)) == crossings


@pytest.mark.parametrize(
    ("name", "output", "share"),
    [("AllGather", tensor(32, 384), 1 / 2), ("AllReduce", tensor(32, 96), 1)],
)
def test_an_all_gather_with_a_smaller_result_reads_that_share_of_its_input(name, output, share):
    found = work(name, [A], [output], ring_size=4, num_links=1)
    assert elements(found.reads) == [64 * 96 * share]


def test_a_convolution_is_one_matmul_of_its_first_output():
    op = described("Conv2d", [A, B], [tensor(2, 3, 32, 160), A], window_hw="(3; 5)")
    assert conv_dims(op) == Dims(1, 192, 96 * 15, 160)
    assert conv_dims(described("Conv2d", [A, B], window_hw="(3; 5)")) is None


@pytest.mark.parametrize("known", [{"output_channels": 8}, {"input_tensor_shape": "{1; 8; 8; 3}"}])
def test_its_useful_work_needs_both_the_image_and_the_channels(known):
    found = work("Conv2d", [A, B], [PRODUCT], window_hw="(3; 5)", **known)
    assert (found.shape, found.useful_flops) == ("64x1440x160", None)


@pytest.mark.parametrize("name", ["Conv2d", "Conv3d"])
@pytest.mark.parametrize("groups", [{}, {"groups": 1}, {"groups": 2}])
def test_only_a_grouped_convolution_is_told_to_split(name, groups):
    op = described(name, [A, B], [PRODUCT], **groups)
    assert ("split it by groups" in model_of(op.name).advice(op).less_padding) == (
        groups == {"groups": 2}
    )


@pytest.mark.parametrize(
    ("name", "attributes", "read"),
    [
        ("Unary", {}, 1),
        ("BinaryNg", {"scalar": 2}, 1),
        ("BinaryNg", {}, 2),
        ("Ternary", {"scalar": 2}, 3),
        ("MorehSoftmax", {}, 1),
    ],
)
def test_a_preallocated_output_is_not_read(name, attributes, read):
    assert len(work(name, [A] * 4, [A], **attributes).reads) == read


def test_a_broadcast_computes_every_element_of_its_output():
    assert work("BinaryNg", [tensor(32, 96), A], [A]).vector_cycles == 64 * 96 / 128


@pytest.mark.parametrize(
    ("name", "source", "result", "read"),
    [
        ("Slice", tensor(128, 192), tensor(10, 40), 32 * 64),  # tiles move whole
        ("Slice", rows(128, 192), tensor(10, 40), 10 * 40),
        ("UntilizeWithUnpadding", tensor(128, 192), rows(10, 40), 32 * 64),
    ],
)
def test_a_slice_reads_what_it_keeps_or_the_tiles_that_hold_it(name, source, result, read):
    found = work(name, [source, rows(1, 4, dtype="INT32")], [result])
    assert elements(found.reads) == [read, 4]


def test_a_copy_into_a_given_tensor_does_not_read_it():
    assert elements(work("Copy", [A, A], [A]).reads) == [64 * 96]


def test_a_fused_update_writes_each_cache_with_its_own_update():
    inputs = [tensor(64, 32), tensor(32, 32), tensor(256, 96), tensor(32, 96), rows(1, 8)]
    assert elements(work("PagedFusedUpdateCache", inputs).writes) == [32 * 32, 32 * 96]


def terms(op, found):
    """On 4 cores of a p150, in cycles."""
    values = estimate.terms_of(op, found, Floor(), BOARDS["p150"], 4)
    return {term: value * 1.35 for term, value in zip(estimate.TERMS, values, strict=True)}


def test_terms_are_shared_among_the_cores_and_follow_the_clock():
    op = described("SDPA", [A], fidelity="")
    found = terms(op, Work("", whole(op.inputs), flops=1e6, scores=8192))
    assert (found["tiles"], found["scores"], found["flop"]) == approx((6 / 4, 8 / 4, 0))
    assert terms(op, Work("", (Part(op.inputs[0], 1 / 12),)))["tiles"] == approx(1 / 2)


@pytest.mark.parametrize(("row_bytes", "narrow"), [(63, 64), (64, 0)])
def test_a_row_of_under_64_bytes_is_narrow(row_bytes, narrow):
    op = described("Move", [rows(256, row_bytes, dtype="UINT8")])
    assert terms(op, Work("", whole(op.inputs)))["narrow_rows"] == approx(narrow)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "tiles"),
    [
        ("Tilize", [rows(64, 16)], [A], 5),
        ("Tilize", [rows(64, 96)], [A], 0),
        ("Tilize", [rows(64, 16)] * 2, [A], 0),
        ("Tilize", [rows(64, 16)], [A, A], 0),
        ("Tilize", [tensor(32, 32)], [A], 0),
        ("Tilize", [rows(64, 16)], [rows(64, 96)], 0),
        ("Embeddings", [rows(64, 16)], [A], 0),
    ],
)
def test_only_a_tilize_fills_padding(name, inputs, outputs, tiles):
    assert terms(described(name, inputs, outputs), Work(""))["filled"] == approx(tiles)


def test_a_floor_is_a_guide_up_to_a_third_of_the_tuned_time():
    assert [tuned.floor_is_near(100, ns) for ns in (300, 301)] == [True, False]


@pytest.mark.parametrize(("family", "ns"), [(Family.CONV, 2500), (Family.OTHER, 1000)])
def test_a_tuned_op_that_touches_no_tensor_takes_only_its_flop_and_its_prefetcher(family, ns):
    found = Work("", prefetched_bytes=288 * 85)
    times = tuned.tuned_times(family, found, Floor({"FLOP": 1000}), BOARDS["n150"], 64)
    assert times == approx({"FLOP": ns, "DRAM": 0, "prefetcher": 100, "Ethernet": 0, "cores": 0})
