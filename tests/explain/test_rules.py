"""What each rule takes for a cause, before any saving is worked out. Ids count from 10."""

from dataclasses import replace

import pytest
from pytest import approx

from made import DRAM, L1, tensor
from made_plan import MadePlan
from made_sites import described, planned, site, sites, timed
from tenspeed.explain.findings import dataflow, placement, sequences, tuning, waste
from tenspeed.explain.findings.wording import evidence_of
from tenspeed.hardware import BOARDS

SHARDED = "L1_WIDTH_SHARDED"
ROWS = {"LAYOUT": "ROW_MAJOR"}
X = tensor(64, 96)
SHAPELESS = X | {"X_PAD[LOGICAL]": "?"}


def step(name, source=X, result=None, *more, **attributes):
    return described(name, [source, *more], [result or source], **attributes)


def matmul(m=64, k=128, n=96, *bias, batch=(), of_b=(), name="Matmul", memory=DRAM, **more):
    b = tensor(*of_b, k, n, dtype=more.pop("weights", "BFLOAT16"))
    a, output = tensor(*batch, m, k, memory=memory), tensor(*batch, m, n)
    return described(name, [a, b, *bias], [output], **more)


def places(rule, ops):
    """For each cause, the positions of its ops."""
    found = rule(ops if hasattr(ops[0], "position") else sites(*ops))
    return ["".join(str(one.position) for one in cause.sites) for cause in found]


def only(rule, *ops):
    [cause] = rule(ops if hasattr(ops[0], "position") else sites(*ops))
    return cause


def evidence(cause):
    return evidence_of(cause, [timed(one, 100_000) for one in cause.sites])


def saving(cause, ns=100_000):
    return cause.saving([timed(one, ns) for one in cause.sites])


def unsound(ops, position):
    return [site(op, n, sound=n != position) for n, op in enumerate(ops)]


def function(name, source=X):
    return step("Unary", source, op_chain=f"UnaryWithParam(op_type=UnaryOpType::{name})")


def add(source=X, added=None, kind="ADD"):
    return step("BinaryNg", source, None, added or tensor(1, 96), binary_op_type=kind)


SCORES = tensor(3, 64, 160)
SOFTMAX, MASK = step("Softmax", SCORES, None, X), add(SCORES, SCORES)


def attention(*between, width=32, of_v=None, batch=3, keys=160, **more):
    heads = {"batch": [batch], "of_b": [batch]}
    between = between or [step("Softmax", tensor(batch, 64, keys))]
    first = matmul(64, width, keys, **heads)
    return [first, *between, matmul(64, keys, of_v or width, **heads, **more)]


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        (attention(), ["012"]),
        (attention(MASK, SOFTMAX, step("Typecast", SCORES)), ["01234"]),
        (attention(SOFTMAX, step("Transpose")), ["013"]),  # which is V's
        (attention(SOFTMAX, MASK), []),
        (attention(function("TANH", SCORES), SOFTMAX), []),
        (attention(step("Softmax", SCORES, dim=-2)), []),
        (attention(step("Softmax", X, SCORES)), []),
        (attention(step("Softmax", SCORES, X)), []),
        (attention(of_v=64), ["012"]),
        (attention(of_v=96), []),
        (attention(batch=1), []),  # a router
        (attention(batch=1, keys=64), ["012"]),
        ([*attention()[:2], matmul(160, 64, 32, batch=[3])], []),
        (unsound(attention(), 1), []),
        ([*attention(batch=1), *attention()], ["345"]),
    ],
)
def test_attention_is_two_matmuls_around_a_softmax_of_their_scores(ops, found):
    assert places(sequences.unfused_attention, ops) == found


@pytest.mark.parametrize(
    "first",
    [unsound(attention(), 0), attention(SOFTMAX, MASK), attention(step("Softmax", SCORES, dim=-2))],
)
def test_what_is_no_attention_does_not_hide_the_next(first):
    first = first if hasattr(first[0], "position") else sites(*first)
    assert places(sequences.unfused_attention, [*first, *sites(*attention())]) == ["012"]


@pytest.mark.parametrize(
    ("how", "ending"),
    [
        ({}, "+ mask)."),
        ({"width": 40}, "with zeros to a width of 64."),
        ({"width": 40, "of_v": 64}, "with zeros to a width of 64."),
        ({"width": 64, "of_v": 40}, "with zeros to a width of 64."),
        ({"width": 64, "of_v": 96}, "with zeros to a width of 96."),
        ({"weights": "FLOAT32"}, "First cast Q, K and V to bfloat16."),
    ],
)
def test_attention_that_ttnn_would_refuse_gets_a_way_round_and_no_code(how, ending):
    cause = only(sequences.unfused_attention, *attention(**how))
    assert cause.change.endswith(ending)
    assert (bool(cause.edit), cause.changes_numerics, cause.by_op) == (not how, True, False)
    assert evidence(cause).startswith("IDs 10 to 12 take 300.0 µs")


def heads(count=3, width=64, flat=None, turned=None, more=()):
    cut = tensor(2, 128, count, width)
    reshape = step("Reshape", flat or tensor(2, 128, count * width), cut, *more)
    return [reshape, step("Transpose", cut, turned or tensor(2, count, 128, width), *more)]


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        (heads(), ["01"]),
        (heads(2, 32), ["01"]),
        (heads(more=[SHAPELESS]), ["01"]),
        (heads(flat=tensor(256, 192)), ["01"]),
        (
            [
                op.with_(input_cells=op.output_cells, output_cells=op.input_cells)
                for op in heads()[::-1]
            ],
            ["10"],
        ),
        (heads(1), []),
        (heads(width=31), []),
        (heads(flat=tensor(128, 192)), []),
        (heads(flat=tensor(256, 96)), []),
        (heads(flat=SHAPELESS), []),
        (heads(turned=SHAPELESS), []),
        (heads(turned=tensor(2, 128, 64, 3)), []),
        (unsound(heads(), 0), []),
    ],
)
def test_heads_are_a_reshape_that_cuts_the_width_and_a_swap_with_the_rows(ops, found):
    assert places(sequences.unfused_heads, ops) == found


@pytest.mark.parametrize(
    ("width", "words"), [(64, "after attention."), (40, "from 40 to 64, with")]
)
def test_heads_of_part_of_a_tile_must_first_be_padded(width, words):
    cause = only(sequences.unfused_heads, *heads(width=width))
    assert (words in cause.change, "pad" in cause.change) == (True, width == 40)
    assert (evidence(cause), cause.by_op) == ("2 ops from ID 10 take 200.0 µs.", False)


RELU, BIAS = function("RELU"), tensor(1, 96)
MULTICAST, GRID = {"program_config": "MultiCast(a=1)"}, {"core_grid": "8x8"}
BATCHED = {"batch": [3], "of_b": [3]}
THREE = tensor(3, 64, 96)


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        ([matmul(), add(), RELU], ["1", "2"]),
        ([matmul(), RELU, add()], ["1"]),
        ([matmul(), add(), add()], ["1"]),
        ([matmul(), add(added=tensor(32, 96))], ["1"]),  # as an old file pads it
        ([matmul(32), add(tensor(32, 96), tensor(32, 96))], []),  # a residual
        ([matmul(), add(added=X), RELU], []),
        ([matmul(), add(added=tensor(2, 96))], []),
        ([matmul(), add(added=tensor(1, 1))], []),
        ([matmul(), add(kind="MUL")], []),
        ([matmul(), step("BinaryNg", binary_op_type="ADD")], []),
        ([matmul(64, 128, 96, BIAS), add()], []),
        ([matmul(**BATCHED), add(THREE)], []),
        ([matmul(**BATCHED), function("RELU", THREE)], []),
        ([matmul(**BATCHED, **MULTICAST), function("RELU", THREE)], ["1"]),
        ([matmul(), function("RELU", THREE), RELU], []),
        ([matmul(fused_activation="GELU"), RELU], []),
        ([matmul(activation="gelu", **GRID), RELU], []),
        ([matmul(activation="gelu"), RELU], ["1"]),  # which ttnn did not fuse
        ([matmul(name="SparseMatmul"), RELU, matmul(), RELU], ["3"]),
        ([step("Matmul"), RELU], []),
        (unsound([matmul(), RELU], 0), []),
        (unsound([matmul(), RELU], 1), []),
    ],
)
def test_a_matmul_can_take_one_bias_and_then_one_activation(ops, found):
    assert places(sequences.unfused_matmul, ops) == found


@pytest.mark.parametrize(
    ("how", "later", "opening"),
    [
        ({}, RELU, "Pass it as the matmul's activation argument, with a core_grid"),
        (GRID, RELU, "Pass it as the matmul's activation argument."),
        (MULTICAST | GRID, RELU, "Set fused_activation in the matmul's program_config."),
        ({"memory": SHARDED}, RELU, "Set fused_activation in a multicast program_config."),
        ({"memory": SHARDED} | GRID, RELU, "Set fused_activation in a multicast program_config in"),
        ({"name": "MinimalMatmul"}, RELU, "Pass it to the matmul as fused_activation."),
        ({"name": "MinimalMatmul"}, add(), "Pass it to the matmul as bias_tensor."),
        ({}, add(), "Pass it as ttnn.linear(..., bias=)."),
        ({"memory": L1}, add(), "Pass it as ttnn.linear(..., bias=), with a core_grid."),
        ({"memory": L1} | GRID, add(), "Pass it as ttnn.linear(..., bias=)."),
    ],
)
def test_how_to_fuse_depends_on_how_the_matmul_is_set_up(how, later, opening):
    cause = only(sequences.unfused_matmul, matmul(**how), later)
    assert cause.change.startswith(opening)
    assert "Time it" not in cause.change
    assert saving(cause) == 100_000
    assert evidence(cause).endswith("straight after matmul 10.")


def test_a_costly_activation_still_takes_its_arithmetic_and_comes_after_the_bias():
    _, cause = sequences.unfused_matmul(sites(matmul(), add(), function("GELU")))
    assert cause.change.startswith("Move the bias into the matmul first. Pass it")
    assert cause.change.endswith("Time it: fused, it can be slower.")
    assert saving(cause) == 100_000 - 320  # a tile for each of six cores
    assert len(cause.edit.args[0]) == 3


@pytest.mark.parametrize(
    ("call", "activation", "twice", "opening"),
    [
        ("ttnn.linear", {}, False, "Pass it as the matmul's"),
        ("ttnn.linear", {}, True, None),
        ("ttnn.linear", {"activation": "gelu"}, False, None),
        ("ttnn.conv2d", {}, False, "Set activation in the convolution's"),
    ],
)
def test_a_plan_shows_the_matmuls_call_and_other_readers(call, activation, twice, opening):
    plan = MadePlan()
    y = plan.matmul(plan.write(64, 128), plan.write(128, 96), call=call, kwargs=activation)
    for _ in range(1 + twice):
        plan.unary(y)
    found = [*sequences.unfused_matmul(planned(plan))]
    assert [one.change.startswith(opening) for one in found] == [True] * bool(opening)
    assert all(one.of_the_call == (call == "ttnn.linear") for one in found)


def test_an_activation_that_the_call_ran_as_an_op_of_its_own_is_not_fused():
    plan = MadePlan()
    with plan.call("ttnn.linear", activation="relu"):
        plan.unary(plan.matmul(plan.write(64, 128), plan.write(128, 96)))
    assert places(sequences.unfused_matmul, planned(plan)) == ["1"]


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        ([matmul(), matmul(n=32), RELU], ["01"]),
        ([matmul(32), *[matmul()] * 3], ["123"]),
        ([*[matmul()] * 4, RELU], []),
        ([matmul(), matmul()], []),  # a benchmark
        ([matmul(), matmul(weights="BFLOAT8_B"), RELU], []),
        ([matmul(), matmul(fidelity="LoFi"), RELU], []),
        ([matmul(), matmul(fused_activation="RELU"), RELU], []),
        ([matmul(**BATCHED), matmul(**BATCHED), RELU], []),
        ([*[matmul(fidelity="")] * 2, RELU], []),
    ],
)
def test_two_or_three_like_matmuls_of_one_input_can_be_joined(ops, found):
    assert places(sequences.shared_input, ops) == found


def test_only_a_plan_is_sure_that_the_input_is_one_tensor():
    cause = only(sequences.shared_input, matmul(), matmul(), RELU)
    assert evidence(cause) == "2 in a row from ID 10 read a 64x128."
    assert cause.change.startswith("If it is one tensor")


@pytest.mark.parametrize(
    ("maker", "reader", "inputs"),
    [
        (RELU, add(BIAS, X), [1]),
        (RELU, step("Unary", tensor(96, 64)), [0]),
        (RELU, step("Unary", tensor(64, 96, dtype="FLOAT32")), []),
        (RELU, matmul(32, 64, 96), []),  # weights
        (RELU, matmul(64, 96, 64), [0]),
        (matmul(64, 96, 96), matmul(64, 96, 32), []),  # siblings
        (matmul(), matmul(64, 96, 32), [0]),
        (step("Unary", SHAPELESS), step("Unary", SHAPELESS), []),
        (described("Unary", [X]), RELU, []),
    ],
)
def test_an_input_may_be_an_earlier_output_of_its_type_and_size(maker, reader, inputs):
    assert dataflow.made_by(*sites(maker, reader)) == inputs


def convert(name, before, after, **attributes):
    return step(name, X | before, X | after, **attributes)


NARROW, IN_L1 = {"DATATYPE": "BFLOAT8_B"}, {"MEMORY": L1}
UNTILIZE, TILIZE = convert("Untilize", {}, ROWS), convert("Tilize", ROWS, {})
PAD, TURNED = step("Pad", X | ROWS), tensor(96, 64)
THERE, BACK = step("Transpose", X, TURNED), step("Transpose", TURNED, X)
SQUARE, WIDER = tensor(64, 64), tensor(96, 128)


def joined_between(first, second):
    there = step("Transpose", X, TURNED, dim=first)
    return [
        there,
        step("Concat", TURNED, WIDER),
        step("Transpose", WIDER, tensor(128, 96), dim=second),
    ]


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        ([UNTILIZE, TILIZE], ["01"]),
        ([PAD, UNTILIZE, *[PAD] * 5, TILIZE], ["17"]),
        ([UNTILIZE, *[PAD] * 6, TILIZE], []),
        ([UNTILIZE, UNTILIZE], []),
        ([RELU, step("Tilize", X | ROWS, X), step("Transpose", X, TURNED | ROWS)], []),
        ([convert("Unary", {}, ROWS), step("Softmax", X | ROWS), TILIZE], []),
        ([step("Concat"), RELU, UNTILIZE, TILIZE], ["23"]),
        ([UNTILIZE, step("Tilize", THREE | ROWS, THREE)], []),  # another tensor
        (
            [UNTILIZE, step("Concat", X | ROWS, THREE | ROWS), step("Tilize", THREE | ROWS, THREE)],
            ["02"],
        ),
        ([UNTILIZE, described("Tilize", [X | ROWS])], []),
        ([UNTILIZE, convert("Pad", ROWS, {})], []),
        (unsound([UNTILIZE, TILIZE], 1), []),
        ([THERE, BACK], ["01"]),
        ([THERE, step("Permute", TURNED, X)], []),
        ([THERE, step("Transpose", TURNED, tensor(2, 32, 96))], []),
        ([THERE, step("Transpose", tensor(3, 32, 64), X)], []),
        ([step("Transpose", SQUARE)] * 2, []),
        ([step("Transpose", SQUARE, dim="WH")] * 2, ["01"]),
        (joined_between("WH", "WH"), ["02"]),
        (joined_between("WH", "HC"), []),
        ([UNTILIZE, step("Softmax", X | ROWS), TILIZE], ["02"]),
        ([RELU, step("Softmax"), TILIZE, RELU, UNTILIZE, RELU], ["24"]),
        ([UNTILIZE, step("Softmax", TURNED | ROWS, X | ROWS), TILIZE], []),
        ([UNTILIZE, step("Softmax", X | ROWS, TURNED | ROWS), TILIZE], []),
        ([UNTILIZE, step("Softmax", X | ROWS), convert("Typecast", ROWS, ROWS | NARROW)], []),
        ([THERE, step("Softmax", TURNED), BACK], []),
        (
            [
                THERE,
                step("Softmax", TURNED),
                BACK,
                RELU,
                UNTILIZE,
                step("Softmax", X | ROWS),
                TILIZE,
            ],
            ["46"],
        ),
    ],
)
def test_a_conversion_is_undone_in_a_short_chain_or_around_one_op(ops, found):
    assert places(placement.round_trip, ops) == found


@pytest.mark.parametrize(("memory", "found"), [(L1, ["02"]), (SHARDED, [])])
def test_sharding_for_one_op_is_no_round_trip(memory, found):
    moved = {"MEMORY": memory}
    ops = convert("Copy", {}, moved), step("Softmax", X | moved), convert("Copy", moved, {})
    assert places(placement.round_trip, ops) == found


@pytest.mark.parametrize(("ends", "saved"), [({}, 400_000), (IN_L1, 300_000)])
def test_one_conversion_stays_unless_the_tensor_ends_as_it_began(ends, saved):
    ops = UNTILIZE, TILIZE, UNTILIZE, convert("Tilize", ROWS, ends)
    cause = only(placement.round_trip, *ops)
    assert (saving(cause), cause.changes_numerics, cause.by_op) == (saved, False, False)
    assert evidence(cause) == (
        "IDs 10 to 13 convert there and back: Untilize, Tilize, Untilize, Tilize."
    )


def test_the_conversions_around_an_op_are_named():
    cause = only(placement.round_trip, UNTILIZE, step("Softmax", X | ROWS), TILIZE)
    assert evidence(cause) == "IDs 10 and 12 take 200.0 µs around a Softmax."


@pytest.mark.parametrize(
    ("tiles", "memory", "found"), [(11_712, DRAM, 1), (11_713, DRAM, 0), (1, L1, 0)]
)
def test_a_sliced_convolution_is_told_of_if_its_tensor_fits_a_quarter_of_l1(tiles, memory, found):
    sliced = step("PaddedSlice", tensor(32, 32 * tiles, memory=memory), X | IN_L1)
    causes = [*placement.sliced_conv(sites(RELU, sliced))]
    assert [evidence(one)[:30] for one in causes] == ["ID 11 moves a slice of 24.0 MB"] * found
    assert all(one.of_the_call and one.tunes and not one.by_op for one in causes)


def spared(*ops):
    """The 64 x 96 tensors that each op would no longer move."""
    found = placement.dram_traffic(ops if hasattr(ops[0], "position") else sites(*ops))
    return {one.sites[0].position: one.saving.keywords["nbytes"] / 12_288 for one in found}


GELU, OTHER = function("GELU"), step("Unary", THREE | IN_L1)


@pytest.mark.parametrize(
    ("ops", "found"),
    [
        ([OTHER, RELU, GELU, step("Softmax")], {1: 1, 2: 2, 3: 1}),
        ([RELU, OTHER, OTHER, GELU], {0: 1, 3: 1}),
        ([RELU, OTHER, OTHER, OTHER, GELU], {}),
        ([RELU, RELU], {}),  # a test that repeats
        ([RELU, RELU, step("Softmax")], {0: 1, 2: 1}),
        ([RELU, step("Softmax", X, X | IN_L1), GELU], {0: 1, 1: 1}),  # the first reader alone
        ([RELU, RELU, add(X, X)], {0: 1, 1: 1, 2: 2}),
        ([step("Unary", X, X | IN_L1), GELU], {}),
        ([RELU, step("Unary", X | IN_L1)], {}),
        ([RELU, step("Concat", BIAS, THREE, BIAS, X)], {0: 1, 1: 1}),
        ([RELU, step("Concat", BIAS, THREE, BIAS, BIAS, X)], {}),
        ([RELU, step("AllGather", ring_size=2, num_links=1)], {}),
        ([RELU, step("PaddedSlice")], {}),
        (unsound([RELU, GELU], 1), {}),
    ],
)
def test_a_tensor_can_stay_in_l1_for_a_reader_among_the_next_three_ops(ops, found):
    assert spared(*ops) == found


@pytest.mark.parametrize(("tiles", "fits"), [(5856, True), (5857, False)])
def test_with_no_plan_it_must_fit_twice_in_a_quarter_of_l1(tiles, fits):
    large = tensor(32, 32 * tiles)
    assert bool(spared(function("RELU", large), function("GELU", large))) == fits


@pytest.mark.parametrize(
    ("maker", "warned"),
    [
        (matmul(), True),
        (matmul(**MULTICAST), True),  # ttnn may have chosen it
        (matmul(**GRID), False),
        (matmul(memory=SHARDED), False),
        (GELU, False),
    ],
)
def test_a_matmul_that_may_have_no_grid_is_warned_of_l1(maker, warned):
    first, _ = placement.dram_traffic(sites(maker, RELU))
    assert ("needs a core_grid" in first.change) == warned
    assert (evidence(first)[:6], first.by_op) == ("ID 10 ", False)


def test_a_plan_shows_which_tensors_the_user_can_place():
    plan = MadePlan()
    x = plan.write(64, 96)
    plan.unary(plan.unary(x, into=x), memory="L1")
    with plan.call("ttnn.composite"):
        inner = plan.unary(x)
        plan.unary(inner, memory="L1")
    plan.unary(inner, memory="L1")
    plan.unary(plan.unary(x))  # the same op, but it does read the first
    assert spared(*planned(plan)) == {5: 1, 6: 1}


def test_a_calls_own_conversions_and_reshapes_are_its_inner_steps():
    plan = MadePlan()
    x = plan.op("TilizeDeviceOperation", plan.write(64, 96))
    with plan.call("ttnn.concat"):
        for name in ("Untilize", "Concat", "Pad", "Reshape"):
            x = plan.op(f"{name}DeviceOperation", x, x, layout="ROW_MAJOR")
    cause = only(placement.inner_steps, *planned(plan))
    assert evidence(cause) == (
        "From ID 11, for a 64x96 TILE tensor in DRAM_INTERLEAVED, they take 200.0 µs."
    )
    assert (cause.of_the_call, cause.by_op) == (True, False)


def decode(weights=DRAM, source=DRAM, output=DRAM, m=32, batch=1, name="Matmul", **attributes):
    a, b = tensor(batch, m, 1024, memory=source), tensor(1024, 2048, memory=weights)
    return step(name, a, tensor(batch, m, 2048, memory=output), b, **attributes)


@pytest.mark.parametrize(
    ("op", "opening"),
    [
        (decode(), "Width-shard the weights in DRAM, and the input and the output in L1. Call"),
        (decode(source=SHARDED), "Width-shard the weights in DRAM, and the output in L1. Call"),
        (decode("DRAM_WIDTH_SHARDED", output=SHARDED), "Width-shard the input in L1. Call"),
        (decode("DRAM_WIDTH_SHARDED", SHARDED, SHARDED, name="MinimalMatmul"), "Call"),
        (decode(m=33), None),
        (decode(batch=2), None),
        (decode(weights=L1), None),
        (decode(transpose_b="true"), None),
        (decode(program_config="DRAMSharded(a=1)"), None),
        (RELU, None),
    ],
)
def test_weights_are_to_be_sharded_in_dram_for_one_tile_of_rows(op, opening):
    *found, last = tuning.dram_sharding(sites(op, decode()))
    assert last.sites[0].position == 1
    assert [one.change.startswith(opening) for one in found] == [True] * bool(opening)
    assert last.tunes
    assert all(("interleaved" in one.topic) != op.inputs[1].sharded for one in found)


def test_dram_sharding_needs_a_wormhole_and_a_sound_plain_matmul():
    others = [replace(site(decode()), board=board) for board in (None, BOARDS["p150"])]
    others += site(decode(), sound=False), site(decode(name="SparseMatmul", nnz=1))
    assert not places(tuning.dram_sharding, others)


def test_each_family_has_its_own_rule_for_blocks():
    conv = {"window_hw": "(3; 3)", "enable_act_double_buffer": "false", "output_channels": 96}
    conv |= {"input_tensor_shape": "{1; 8; 8; 96}"}
    dense, grouped = (step("Conv2d", X, X, X, groups=n, **conv) for n in (1, 2))
    ops = [*sites(matmul(), dense, grouped, RELU), site(matmul(), 4, sound=False)]
    rules = tuning.matmul_config, tuning.conv_config, tuning.op_config
    assert [places(rule, ops) for rule in rules] == [["0"], ["1"], []]
    assert only(tuning.matmul_config, matmul()).tunes


BIG = tensor(2, 128, 512)  # 128 tiles, in 8 rows


@pytest.mark.parametrize(
    ("op", "cores", "usable"),
    [
        (step("Unary", BIG), 31, 64),
        (step("Unary", BIG), 32, None),  # half of the ideal gain is none
        (step("Unary", BIG), 0, None),
        (RELU, 1, 6),
        (RELU, 3, None),
        (matmul(64, 1024, 96), 1, 6),
        (matmul(program_config="DRAMSharded(a=1)"), 1, None),
        (matmul(global_cb="Buffer()"), 1, None),
        (step("Softmax", BIG), 1, 8),
        (step("Reduce", BIG, tensor(32, 32), tensor(32, 32)), 1, 8),
        (step("Reduce", BIG, use_multicore="false"), 1, 64),
        (step("ArgMax", BIG), 1, 64),
        (step("Embeddings", tensor(1, 32), BIG, tensor(1000, 512)), 1, 8),
        (step("AllGather", BIG, ring_size=2, num_links=1), 1, None),
        (step("Unheard", BIG), 1, None),
    ],
)
def test_few_cores_are_a_cause_if_the_work_splits_into_over_twice_as_many(op, cores, usable):
    found = tuning.few_cores([site(RELU), site(op, cores=cores)])
    assert [(one.saving.keywords["usable"], one.tunes) for one in found] == [(usable, True)] * bool(
        usable
    )


@pytest.mark.parametrize(
    ("op", "words"),
    [
        (step("Tilize", use_multicore="false"), "use_multicore=True. If another call"),
        (step("Unary", sub_core_grids="{0}"), "Widen its sub_core_grids."),
        (step("Unary", X | {"MEMORY": SHARDED}), "Shard it over a larger core_grid"),
        (RELU, "Shard its input over more cores"),
        (add(), "Shard its input over more cores"),
        (TILIZE, "Shard its input over more cores"),
        (step("Concat"), "ttnn shares it out by its shape"),
    ],
)
def test_each_op_is_told_its_own_way_to_more_cores(op, words):
    assert words in only(tuning.few_cores, site(op, cores=1)).change


@pytest.mark.parametrize(
    ("fidelity", "weights", "share"),
    [
        ("HiFi4", "BFLOAT16", 1 / 2),
        ("HiFi3", "BFLOAT8_B", 2 / 3),
        ("HiFi2", "BFLOAT16", None),
        ("HiFi2", "BFLOAT4_B", 1 / 2),
        ("HiFi4", "FLOAT32", None),
    ],
)
def test_fidelity_is_lowered_to_what_the_weights_can_use(fidelity, weights, share):
    op = matmul(64, 128, 96, tensor(1, 96, dtype="FLOAT32"), fidelity=fidelity, weights=weights)
    found = tuning.fidelity(sites(add().with_(fidelity="HiFi4"), op))
    assert [(one.saving.keywords["share"], one.changes_numerics) for one in found] == [
        (share, True)
    ] * bool(share)


def held(*shape):
    return tensor(*shape, memory=L1)


@pytest.mark.parametrize(
    ("op", "useful"),
    [
        (step("Unary", held(2, 19, 32)), 19 / 32),
        (step("Unary", held(2, 20, 32)), None),
        (step("Unary", held(64, 96) | {"X_PAD[LOGICAL]": "160[96]"}), 0.6),
        (step("Unary", held(1, 96)), None),  # one tile of rows
        (step("Unary", held(2, 1, 1, 96)), 1 / 32),
        (step("Unary", tensor(2, 1, 96)), None),  # DRAM is the limit
        (step("Transpose", held(64, 32), held(64, 32, 32)), 1 / 32),
        (step("Repeat", held(64, 32), held(64, 32, 32)), None),
    ],
)
def test_padding_is_a_cause_from_two_fifths_of_the_largest_tensor(op, useful):
    found = [*waste.padding(sites(RELU, op))]
    assert [one.saving.keywords["useful"] for one in found] == [useful] * bool(useful)
    for one in found:
        assert f"{100 * (1 - useful):.1f}% of its" in evidence(one)


@pytest.mark.parametrize(
    ("rows", "batch", "of_b", "saving"),
    [
        (19, 1, 1, {"useful": approx(19 / 32), "rereads": False}),
        (8, 2, 1, {"useful": 1 / 4, "rereads": True}),
        (8, 2, 2, {"useful": 1 / 4, "rereads": False}),
        (20, 1, 1, None),
    ],
)
def test_a_padded_batch_of_one_weight_reads_it_again_and_again(rows, batch, of_b, saving):
    op = step("Matmul", held(batch, rows, 128), held(batch, rows, 96), held(of_b, 128, 96))
    found = [*waste.padding(sites(op))]
    assert [one.saving.keywords for one in found] == [saving] * bool(saving)
    for one in found:
        assert f"only {100 * rows / 32:.1f}% of its FLOP" in evidence(one)
        assert one.change.startswith("Fold the batch")
