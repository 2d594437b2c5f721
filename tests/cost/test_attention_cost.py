"""Attention. Pairs of a query and a key are counted one by one, or worked by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import made
from made import eager, op, tensor
from tenspeed.cost.models import work_of
from tenspeed.cost.work import Hints

ROW_BYTES = 128  # of one head: 64 values
FLOP_PER_PAIR = 2 * 3 * (64 + 64)  # of three heads


def work(name, queries, keys, *more, computed=None, context=None, **attributes):
    """Three heads of 64. `keys` is a length or a tensor."""
    cache = tensor(keys, 64) if isinstance(keys, int) else keys
    inputs, outputs = (
        [tensor(3, queries, 64), cache, cache, *more],
        [tensor(3, computed or queries, 64)],
    )
    row = op(name, inputs=inputs, outputs=outputs, attributes=attributes)
    return work_of(*made.load(eager(row)).descriptions, Hints(context_length=context))


def rows_read(result):
    """Of Q's three heads, of K and of V."""
    return approx([part.bytes / ROW_BYTES for part in result.reads])


def integers(count):
    """The row-major tensors of page tables, starts and bounds."""
    return tensor(count, dtype="INT32") | {"Y_PAD[LOGICAL]": "1[1]", "LAYOUT": "ROW_MAJOR"}


POOL = tensor(500, 1, 32, 64)
LENGTHS = st.integers(1, 8).map(lambda tiles: 32 * tiles)


@settings(max_examples=25, derandomize=True)
@given(LENGTHS, LENGTHS, st.integers(0, 300), st.sampled_from(["causal", "chunk", "centred"]))
def test_pairs_are_those_counted_one_by_one_but_for_the_edges(queries, more, half, kind):
    window = 2 * half or 10**6
    start = more if kind == "chunk" else 0
    keys = queries if kind == "causal" else queries + more
    behind, ahead = (window // 2, window // 2) if kind == "centred" else (window - 1, 0)
    seen = sum(
        at - behind <= key <= at + ahead
        for at in range(start, start + queries)
        for key in range(keys)
    )
    attributes = {"is_causal": kind != "centred", "sliding_window_size": 2 * half or None}
    if start:
        result = work("SDPA", queries, POOL, integers(9), chunk_start_idx=start, **attributes)
    else:
        result = work("SDPA", queries, keys, **attributes)
    assert seen - queries <= result.flops / FLOP_PER_PAIR <= seen


def test_a_causal_sequence_has_half_of_its_square():
    assert work("SDPA", 96, 96, is_causal="true").useful_flops == 4608 * FLOP_PER_PAIR
    windowed = work("SDPA", 96, 96, is_causal="true", sliding_window_size=1000)
    assert (windowed.flops, windowed.scores) == (4608 * FLOP_PER_PAIR, 3 * 4608)


def test_a_chunk_reads_the_keys_in_its_windows():
    chunk = {"chunk_start_idx": 2048, "is_causal": "true"}
    assert rows_read(work("SDPA", 96, POOL, integers(9), **chunk)) == [288, 2144, 2144]
    windowed = work("SDPA", 96, POOL, integers(9), sliding_window_size=256, **chunk)
    assert (rows_read(windowed), windowed.modelled) == ([288, 352, 352], True)


def test_a_centred_window_reads_half_its_size_past_the_last_query():
    result = work("SDPA", 96, 640, is_causal="false", sliding_window_size=128)
    assert rows_read(result) == [288, 160, 160]


def test_a_chunk_whose_start_is_in_a_tensor_is_taken_to_be_the_first():
    result = work("SDPA", 96, POOL, integers(9), integers(1), is_causal="true")
    assert (result.flops, result.modelled) == (96 * 48 * FLOP_PER_PAIR, False)
    assert rows_read(result) == [288, 96, 96]


@pytest.mark.parametrize(
    ("name", "attributes", "pairs"),
    [
        ("SDPAOperation", {"is_windowed": "true", "is_causal": "false"}, 5 * 128 * 128),
        ("SDPAOperation", {"is_windowed": "true", "is_causal": "true"}, 5 * 128 * 64),
        ("WindowedScaledDotProductAttention", {"scale": 1}, 5 * 128 * 128),
    ],
)
def test_windows_given_in_a_tensor_are_taken_to_be_equal(name, attributes, pairs):
    result = work(name, 640, 640, integers(6), integers(1), **attributes)
    assert (result.flops, result.modelled) == (pairs * FLOP_PER_PAIR, False)
    assert "taken to be equal" in result.steps[0]


def test_one_window_is_plain_attention_and_no_bounds_give_no_floor():
    assert work("SDPA", 96, 96, integers(2), is_windowed="true").flops == 96 * 96 * FLOP_PER_PAIR
    assert "cu_window_seqlens" in work("SDPA", 96, 96, is_windowed="true").unknown


def test_a_mask_with_a_map_of_blocks_to_skip_gives_no_floor():
    result = work("SDPA", 96, 640, tensor(96, 640), integers(5), is_causal="false")
    assert "in a tensor" in result.unknown


@pytest.mark.parametrize(("start", "keys", "read"), [(None, 1024, 512), (2048, POOL, 2560)])
def test_a_chip_of_a_distributed_ring_computes_its_share_of_the_queries(start, keys, read):
    attributes = {"ring_size": 4, "chunk_start_idx": start}
    result = work("RingDistributedSdpa", 1024, keys, computed=256, **attributes)
    assert result.flops == 256 * ((start or 0) + 512) * FLOP_PER_PAIR
    assert rows_read(result) == [768, read, read]


def test_a_chunk_on_a_ring_reads_one_users_part_of_the_cache():
    """Four chips have the last 4 x 96 of 1,280 positions, so a query sees 1,088 on average."""
    ring = {"ring_size": 4, "logical_n": 1280, "is_causal": "true"}
    result = work("RingJointSDPA", 96, tensor(8, 1, 4096, 64), **ring)
    assert (result.flops, rows_read(result)) == (96 * 1088 * FLOP_PER_PAIR, [288, 320, 320])
    windowed = work("RingJointSDPA", 96, tensor(8, 1, 4096, 64), sliding_window_size=64, **ring)
    assert windowed.flops == 96 * 64 * FLOP_PER_PAIR


def test_a_joint_ring_adds_the_second_sequence():
    more = [tensor(3, 32, 64)] * 3 + [tensor(384, 64)] * 2
    ring = {"ring_size": 4, "logical_n": 384, "is_causal": "false"}
    result = work("RingJointSDPA", 96, 96, *more, **ring)
    assert (result.shape, result.flops) == ("1x3 128x416x64", 128 * 416 * FLOP_PER_PAIR)
    assert rows_read(result) == [288, 96, 96]
    assert work("RingJointSDPA", 96, 96, *more[3:], **ring).shape == "1x3 96x384x64"


@pytest.mark.parametrize(
    ("attributes", "context", "positions"),
    [
        ({"cur_pos": "{99; 4294967295; 199}"}, None, 300),  # the second user is idle
        ({"cur_pos": "{99; 9; 199}", "sliding_window_size": 64}, None, 138),
        ({"is_causal": "false"}, None, 3 * 640),
        ({"is_causal": "true"}, 100, 300),
        ({"is_causal": "true"}, 9000, 3 * 640),  # the cache holds no more
        ({"paged_attention": "true", "is_causal": "false"}, 700, 2100),
    ],
)
def test_decode_reads_each_users_positions(attributes, context, positions):
    """Three users, with 20 heads that are padded to 32, and a cache of two heads."""
    result = work("SdpaDecode", 20, tensor(9, 2, 640, 64), context=context, **attributes)
    assert (result.flops, result.useful_flops) == (positions * 32 * 256, positions * 20 * 256)
    assert rows_read(result) == [96, 2 * positions, 2 * positions]


def test_a_shared_cache_is_read_in_this_layers_shape():
    attributes = {"paged_attention": "true", "num_kv_heads_override": 2}
    result = work("SdpaDecode", 20, tensor(500, 8, 32, 32), context=100, **attributes)
    assert (result.flops, rows_read(result)) == (300 * 32 * 256, [96, 600, 600])
