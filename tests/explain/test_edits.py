"""The code that findings show, and the calls for which there is none, on made-up plans.

`test_advice_on_ttnn.py` shows that ttnn accepts such code.
"""

import re

import pytest

from made_sites import CodedPlan, planned
from tenspeed.calls import candidates
from tenspeed.calls.candidate import Candidate
from tenspeed.calls.code import parse, render
from tenspeed.calls.recorded import NotRebuilt
from tenspeed.explain.findings import edits, fusing, placement, rank, tuning
from tenspeed.explain.findings.cause import Cause

SHARDED = "L1_WIDTH_SHARDED"
GRID = "core_grid=CoreGrid(x=8, y=8), HiFi2"
IN_L1 = "memory_config=L1_MEMORY_CONFIG"
MATMUL, MINIMAL = "ttnn.matmul({a}, {b})", "ttnn.experimental.minimal_matmul({a}, {b})"
CONFIGURED = "ttnn.matmul({a}, {b}, program_config=ttnn.Config(in0_block_w=1))"


def short(value):
    """Without `ttnn.`, and with a fidelity for a whole kernel config."""
    config = r"compute_kernel_config=\w+\(math_fidelity=MathFidelity.(\w+)[^)]*\)"
    return re.sub(config, r"\1", render(value).replace("ttnn.", ""))


def after(edit, *args):
    try:
        return short(edit(*args).after.call)
    except NotRebuilt:
        return None


def matmul_then(code, *later, x=(), bias=(), made=(), last=()):
    """The last four say how a tensor differs from a tiled BFLOAT16 in DRAM."""
    plan = CodedPlan()
    inputs = plan.write(64, 96, **dict(x)), plan.write(96, 160), plan.write(1, 160)
    y = plan.run(code, "Matmul", *inputs[: 2 + ("{c}" in code)], **{"memory": "DRAM"} | dict(made))
    for call in later:
        others = [plan.write(1, 160, **dict(bias))] * ("{b}" in call)
        y = plan.run(call, "Unary", y, *others, **dict(last))
    return planned(plan)


ADD, RELU = "ttnn.add({a}, {b})", "ttnn.relu({a})"
FUSED_RELU = "fused_activation=UnaryWithParam(UnaryOpType.RELU)"


@pytest.mark.parametrize(
    ("calls", "tensors", "code"),
    [
        ([MATMUL, ADD], {}, "linear(a, b, bias=bias)"),
        ([MATMUL, "ttnn.add_({a}, {b})"], {}, "linear(a, b, bias=bias)"),
        ([MATMUL, RELU], {}, f'matmul(a, b, activation="relu", {GRID})'),
        ([MATMUL, ADD, RELU], {}, f'linear(a, b, bias=bias, activation="relu", {GRID})'),
        (["ttnn.linear({a}, {b}, {c})", RELU], {}, f'linear(a, b, c, activation="relu", {GRID})'),
        (
            [MATMUL, "ttnn.gelu({a}, fast_and_approximate_mode=True)"],
            {},
            f'matmul(a, b, activation="gelu_approx", {GRID})',
        ),
        (
            [MATMUL, "ttnn.relu({a}, fast_and_approximate_mode=False, memory_config=None)"],
            {},
            f'matmul(a, b, activation="relu", {GRID})',
        ),
        ([MINIMAL, ADD], {}, "experimental.minimal_matmul(a, b, bias_tensor=bias)"),
        ([MINIMAL, RELU], {}, f"experimental.minimal_matmul(a, b, {FUSED_RELU})"),
        (
            [CONFIGURED, RELU],
            {},
            f"matmul(a, b, program_config=Config(in0_block_w=1, {FUSED_RELU}))",
        ),
        (
            [CONFIGURED, ADD],
            {"x": {"memory": SHARDED}},
            "linear(a, b, program_config=Config(in0_block_w=1), bias=bias)",
        ),
        ([MATMUL, ADD], {"last": {"memory": "L1"}}, f"linear(a, b, bias=bias, {IN_L1}, {GRID})"),
        ([MATMUL, ADD], {"x": {"memory": SHARDED}}, None),
        ([MATMUL, ADD], {"last": {"memory": SHARDED}}, None),
        ([MATMUL, ADD], {"last": {"dtype": "FLOAT32"}}, None),
        ([MATMUL, ADD], {"bias": {"memory": SHARDED}}, None),
        ([MATMUL, ADD], {"bias": {"layout": "ROW_MAJOR"}}, None),
        ([MATMUL, RELU, ADD], {}, None),
        ([MATMUL, "ttnn.exp({a})"], {}, None),
        ([MATMUL, "ttnn.relu({a}, 6)"], {}, None),
        ([MATMUL, "ttnn.add({a}, {b}, dtype=ttnn.bfloat16)"], {}, None),
        (["ttnn.conv2d({a}, {b})", RELU], {}, None),
        (["ttnn.linear({a}, {b}, {c}, True)", RELU], {}, None),
    ],
)
def test_a_bias_and_an_activation_move_into_the_matmul(calls, tensors, code):
    assert after(fusing.into_matmul, matmul_then(*calls, **tensors)) == code


@pytest.mark.parametrize("spoil", ["read by the host", "read twice", "a view", "not an argument"])
def test_no_call_is_nested_in_another_unless_that_alone_reads_its_result_as_it_is(spoil):
    plan = CodedPlan()
    y = plan.run(RELU, "Unary", plan.write(64, 96))
    other = plan.write(64, 96)
    inputs = {"read twice": (y, y), "a view": (y._replace(shape=(96, 64)), other)}
    code = RELU if spoil == "not an argument" else ADD
    plan.run(code, "BinaryNg", *inputs.get(spoil, (other, y)))
    if spoil == "read by the host":
        plan.read(y)
    maker, reader = (one.call for one in planned(plan))
    with pytest.raises(NotRebuilt):
        edits.fed(maker.call, maker, reader)


SOFTMAX, TRANSPOSE = "ttnn.softmax({a})", "ttnn.transpose({a}, -2, -1)"
TURNED = "ttnn.matmul({a}, {b}, transpose_b=True)"


def attention(
    *between, scores=TURNED, values=MATMUL, turn=None, mask=(1, 1, 64, 96), v=(2, 3), **like
):
    """2 x 3 heads of 32, with 64 queries and 96 keys. `like` is for q, the mask and the output."""
    plan = CodedPlan()
    q = plan.write(2, 3, 64, 32, **like.get("q", {}))
    k = plan.write(2, 3, *((96, 32) if turn or "transpose_b" in scores else (32, 96)))
    if turn:
        k = plan.run(turn, "Transpose", k, shape=(2, 3, 32, 96))
    y = plan.run(scores, "Matmul", q, k, shape=(2, 3, 64, 96), memory="DRAM")
    for call in between:
        y = plan.run(
            call, "Unary", y, *[plan.write(*mask, **like.get("of_mask", {}))] * (call == ADD)
        )
    plan.run(values, "Matmul", y, plan.write(*v, 96, 32), **like.get("output", {}))
    code = after(fusing.attention, planned(plan)[bool(turn) :])
    if code is None:
        return None
    assert "is_causal=False" in code
    code = re.fullmatch(r"transformer.scaled_dot_product_attention\((.*), HiFi2\)", code)[1]
    return code.replace("is_causal=False, ", "")


PLAIN = "q, k, v, scale=1.0"


@pytest.mark.parametrize(
    ("between", "arguments"),
    [
        ([SOFTMAX], PLAIN),
        (["ttnn.softmax({a}, 3)"], PLAIN),
        (["ttnn.softmax_in_place({a}, dim=-1)", "ttnn.typecast({a}, ttnn.bfloat16)"], PLAIN),
        (["ttnn.mul({a}, 0.5)", "ttnn.div({a}, 4)", SOFTMAX], "q, k, v, scale=0.125"),
        (["ttnn.mul({a}, 2, memory_config=None)", SOFTMAX], "q, k, v, scale=2.0"),
        (["ttnn.mul({a}, 3)", ADD, SOFTMAX], "q, k, v, attn_mask=mask, scale=3.0"),
        ([ADD, "ttnn.mul({a}, 3)", SOFTMAX], "q, k, v, attn_mask=multiply(mask, 3), scale=3.0"),
        ([], None),
        ([SOFTMAX, SOFTMAX], None),
        (["ttnn.softmax({a}, 2)"], None),
        (["ttnn.softmax({a}, dim=-2)"], None),
        ([SOFTMAX, "ttnn.mul({a}, 2)"], None),
        ([SOFTMAX, ADD], None),
        ([ADD, ADD, SOFTMAX], None),
        (["ttnn.add({a}, 1)", SOFTMAX], None),
        (["ttnn.mul({a}, 0)", SOFTMAX], None),
        (["ttnn.mul({a}, 2, 3)", SOFTMAX], None),
        (["ttnn.mul({a}, 2, dtype=ttnn.float32)", SOFTMAX], None),
        (["ttnn.tanh({a})", SOFTMAX], None),
    ],
)
def test_fused_attention_takes_a_scale_and_a_mask_before_one_softmax(between, arguments):
    assert attention(*between) == arguments


K_AS_GIVEN = "q, transpose(k_t, -2, -1), v, scale=1.0"
EVERY_TUNING = "memory_config=None, dtype=None, core_grid=None, compute_kernel_config=None"
TUNED = "ttnn.matmul({a}, {b}, program_config=ttnn.Config(), " + EVERY_TUNING


@pytest.mark.parametrize(
    ("how", "arguments"),
    [
        ({"scores": MATMUL}, K_AS_GIVEN),
        ({"scores": MATMUL, "turn": TRANSPOSE}, PLAIN),
        ({"scores": MATMUL, "turn": "ttnn.transpose({a}, dim1=2, dim2=3)"}, PLAIN),
        ({"scores": MATMUL, "turn": "ttnn.permute({a}, (0, 1, -1, -2))"}, PLAIN),
        ({"scores": MATMUL, "turn": "ttnn.permute({a}, (1, 0, 3, 2))"}, K_AS_GIVEN),
        ({"scores": MATMUL, "turn": "ttnn.reshape({a}, (0, 1, 3, 2))"}, K_AS_GIVEN),
        ({"scores": MATMUL, "turn": "ttnn.repeat({a}, 2, 3)"}, K_AS_GIVEN),
        ({"scores": TUNED + ", transpose_b=True)", "values": TUNED + ")"}, PLAIN),
        ({"q": {"memory": SHARDED}}, "to_memory_config(q, DRAM_MEMORY_CONFIG), k, v, scale=1.0"),
        ({"output": {"memory": "L1"}}, f"{PLAIN}, {IN_L1}"),
        ({"output": {"memory": SHARDED}}, None),
        ({"output": {"dtype": "FLOAT32"}}, None),
        ({"v": (2, 1)}, None),
        ({"scores": MINIMAL}, None),
        ({"values": MINIMAL}, None),
        ({"scores": "ttnn.matmul({a}, {b}, activation='relu')"}, None),
        ({"values": "ttnn.matmul({a}, {b}, activation='relu')"}, None),
        ({"values": "ttnn.matmul({a}, {b}, True)"}, None),
        ({"values": "ttnn.matmul({a}, {b}, program_config=ttnn.C(fused_activation=1))"}, None),
    ],
)
def test_fused_attention_takes_k_untransposed_and_gives_the_same_output(how, arguments):
    assert attention(SOFTMAX, **how) == arguments


@pytest.mark.parametrize(
    ("shape", "like", "mask"),
    [
        ((64, 96), {}, "reshape(mask, [1, 1, 64, 96])"),
        ((2, 1, 1, 96), {}, "repeat(mask, [1, 1, 64, 1])"),
        ((1, 1, 64, 96), {"memory": "L1"}, "to_memory_config(mask, DRAM_MEMORY_CONFIG)"),
        ((1, 1, 64, 96), {"dtype": "FLOAT32"}, None),
        ((1, 1, 64, 1), {}, None),
    ],
)
def test_a_mask_gets_four_dimensions_and_a_row_for_each_query_in_dram(shape, like, mask):
    arguments = attention(ADD, SOFTMAX, mask=shape, of_mask=like)
    assert arguments == (mask and f"q, k, v, attn_mask={mask}, scale=1.0")


def heads(*shapes, swap="ttnn.permute({a}, (0, 2, 1, 3))", joins=False, like=(), last=()):
    plan = CodedPlan()
    y = plan.write(*shapes[0], **dict(like))
    calls = [("ttnn.reshape({a}, [0])", "Reshape"), (swap, "Transpose")][:: -1 if joins else 1]
    y = plan.run(*calls[0], y, shape=shapes[1])
    plan.run(*calls[1], y, shape=shapes[2], **dict(last))
    reshape, transpose = planned(plan)[:: -1 if joins else 1]
    return after(fusing.heads, [reshape], [transpose])


FLAT, CUT, HEADS = (2, 128, 192), (2, 128, 3, 64), (2, 3, 128, 64)
SPLIT = "experimental.nlp_create_qkv_heads({}, num_heads=3, num_kv_heads=0, transpose_k_heads=False"


def test_heads_are_split_by_one_op_that_takes_four_dimensions():
    assert heads(FLAT, CUT, HEADS) == SPLIT.format("reshape(a, [2, 1, 128, 192])") + ")[0]"
    in_l1 = heads((2, 1, 128, 192), CUT, HEADS, last={"memory": "L1"})
    assert in_l1 == SPLIT.format("a") + f", {IN_L1})[0]"


def test_heads_are_joined_by_one_op_that_gives_three_dimensions():
    joined = "transformer.concatenate_heads(a)"
    assert heads(HEADS, CUT, FLAT, joins=True, swap="ttnn.transpose({a}, 1, 2)") == joined
    assert heads(HEADS, CUT, (2, 1, 128, 192), joins=True) == f"reshape({joined}, [2, 1, 128, 192])"


def test_heads_of_part_of_a_tile_or_in_another_form_get_no_code():
    assert not heads((2, 128, 144), (2, 128, 3, 48), (2, 3, 128, 48))
    assert not heads((256, 192), CUT, HEADS)
    assert not heads(FLAT, CUT, HEADS, swap=TRANSPOSE)
    assert not heads(FLAT, CUT, HEADS, like={"layout": "ROW_MAJOR"})
    assert not heads(FLAT, CUT, HEADS, last={"memory": SHARDED})


def one_call(code, name="Matmul", **like):
    plan = CodedPlan()
    plan.run(code, name, plan.write(64, 96, **like), *[plan.write(96, 160)] * (name == "Matmul"))
    return planned(plan)[0]


def test_a_setting_is_changed_at_any_depth_but_only_if_the_call_has_it():
    site = one_call(CONFIGURED)
    changed = after(edits.with_settings, site, {"program_config": 0, "in0_block_w": 3})
    assert changed == "matmul(a, b, program_config=0)"
    changed = after(edits.with_settings, site, {"in0_block_w": 3})
    assert changed == "matmul(a, b, program_config=Config(in0_block_w=3))"
    assert not after(edits.with_settings, site, {"per_core_M": 3})


def test_only_gelu_and_exp_have_a_fast_form():
    fast = after(edits.approximated, one_call("ttnn.gelu({a}, variant=1)", "Unary"))
    assert fast == "gelu(a, fast_and_approximate_mode=True)"
    assert not after(edits.approximated, one_call(RELU, "Unary"))


@pytest.mark.parametrize(
    ("config", "lowered"),
    [
        ("", "LoFi"),
        (
            "compute_kernel_config=ttnn.C(x=1)",
            "compute_kernel_config=C(x=1, math_fidelity=MathFidelity.LoFi)",
        ),
        ("compute_kernel_config=ttnn.C(1)", None),
    ],
)
def test_fidelity_is_lowered_in_the_calls_own_config_or_in_that_which_ttnn_chose(config, lowered):
    site = one_call("ttnn.matmul({a}, {b}, " + config + ")")
    assert after(edits.with_fidelity, site, "LoFi") == (lowered and f"matmul(a, b, {lowered})")


@pytest.mark.parametrize(
    ("twin", "code"),
    [
        ("ttnn.matmul({a}, {b}, core_grid=2)", "matmul(a, b, core_grid=2)"),
        ("ttnn.matmul({a}, {b}, core_grid=2, dtype=1)", None),
        ("ttnn.matmul({a}, {b}, transpose_b=True)", None),
        ("ttnn.linear({a}, {b}, core_grid=2)", None),
    ],
)
def test_a_twins_call_is_shown_if_it_differs_in_one_choice(twin, code):
    assert after(edits.like_its_twin, one_call(MATMUL), one_call(twin)) == code


@pytest.fixture
def offer(monkeypatch):
    """Stands in for `tune`'s candidates: each is a keyword argument, and any flags."""

    def set_to(*offers):
        def propose(recorded):
            for keyword, *flags in (text.split("|") for text in offers):
                call = recorded.call.with_(**parse(f"dict({keyword})").kwargs)
                yield Candidate("", call, **dict.fromkeys(flags, True))

        monkeypatch.setattr(candidates, "propose", propose)

    return set_to


def test_more_cores_are_those_of_the_first_candidate_with_more_and_the_same_result(offer):
    grid = "compute_with_storage_grid_size="
    offer(
        *("x=1", f"{grid}(8, 8)", f"{grid}(9, 9)|changes_numerics", f"{grid}(9, 10)|with_follower"),
        *(f"{grid}ttnn.CoreCoord(5, 13)", f"{grid}(9, 11)"),
    )
    assert after(edits.on_more_cores, one_call(MATMUL)) == f"matmul(a, b, {grid}CoreCoord(5, 13))"
    assert not after(edits.on_more_cores, one_call(MATMUL, memory=SHARDED))


def test_an_op_on_one_core_by_choice_is_given_many():
    plan = CodedPlan()
    with plan.call("ttnn.tilize", use_multicore=False):
        plan.op("TilizeDeviceOperation", plan.write(64, 96))
        plan.code("ttnn.tilize(use_multicore=False)", "None")
    assert after(edits.on_more_cores, *planned(plan)) == "tilize(use_multicore=True)"


def test_better_blocks_are_those_of_the_first_candidate_that_raises_them(offer):
    offer("x=2", "in0_block_w=1", "in0_block_w='a'", "in0_block_w=2")
    assert after(tuning._with_better_blocks, one_call(MATMUL)) == "matmul(a, b, in0_block_w=2)"
    offer("in0_block_w=False", "in0_block_w=True")
    assert after(tuning._with_better_blocks, one_call(MATMUL)) == "matmul(a, b, in0_block_w=True)"


@pytest.mark.parametrize(
    ("suits", "keyword", "value"),
    [
        (
            tuning._is_dram_sharded,
            "program_config",
            "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig()",
        ),
        (placement._is_unsliced, "slice_config", "Conv2dL1FullSliceConfig"),
    ],
)
def test_a_rule_shows_the_candidate_that_has_its_change(offer, suits, keyword, value):
    offer("x=1", f"{keyword}=ttnn.Other()", f"{keyword}=ttnn.{value}")
    assert after(edits.proposed, one_call(MATMUL), suits) == f"matmul(a, b, {keyword}={value})"


@pytest.mark.parametrize(
    ("name", "back", "code"),
    [
        ("Typecast", "BFLOAT16", "a"),
        ("Typecast", "BFLOAT8_B", None),
        ("Transpose", "BFLOAT16", None),
    ],
)
def test_conversions_are_dropped_if_they_end_with_the_tensor_they_began_with(name, back, code):
    plan = CodedPlan()
    y = plan.run("ttnn.typecast({a})", name, plan.write(64, 96), dtype="FLOAT32")
    plan.run("ttnn.typecast({a})", name, y, dtype=back)
    assert after(edits.without_conversions, planned(plan)) == code


def kept_in_l1(first, second, *, memory="DRAM", read=False, in_place=False):
    plan = CodedPlan()
    y = plan.write(64, 96, memory=memory)
    for code in (first, second):
        name, weights = ("Matmul", [plan.write(96, 96)]) if "{b}" in code else ("Unary", [])
        made, y = (
            y,
            plan.run(code, name, y, *weights, into=y if in_place and code is second else None),
        )
    if read:
        plan.read(made)
    return after(edits.kept_in_l1, *planned(plan))


IN_DRAM, EXP = "memory_config=DRAM_MEMORY_CONFIG", "ttnn.exp({a})"


@pytest.mark.parametrize(
    ("first", "second", "how", "code"),
    [
        (EXP, RELU, {}, f"relu(exp(a, {IN_L1}), {IN_DRAM})"),
        (EXP, RELU, {"in_place": True}, f"relu(exp(a, {IN_L1}))"),
        (EXP, RELU, {"read": True}, f"exp(a, {IN_L1})"),
        (MATMUL, RELU, {}, f"relu(matmul(a, b, {IN_L1}, {GRID}), {IN_DRAM})"),
        (EXP, MATMUL, {}, f"matmul(exp(a, {IN_L1}), b, {IN_DRAM}, {GRID})"),
        (EXP, MATMUL, {"read": True}, None),
        ("ttnn.conv2d({a}, {b})", RELU, {"read": True}, f"conv2d(a, b, {IN_L1})"),
        (
            "ttnn.matmul({a}, {b}, core_grid=1)",
            RELU,
            {"read": True},
            f"matmul(a, b, core_grid=1, {IN_L1})",
        ),
        (
            "ttnn.exp({a}, ttnn.DRAM_MEMORY_CONFIG)",
            RELU,
            {"read": True},
            "exp(a, L1_MEMORY_CONFIG)",
        ),
        ("ttnn.exp({a}, ttnn.MemoryConfig())", RELU, {}, None),
        ("ttnn.Tensor.reshape({a})", RELU, {}, None),
        ("ttnn.to_layout({a})", RELU, {}, None),
        (EXP, RELU, {"memory": "L1"}, None),
    ],
)
def test_a_maker_writes_to_l1_and_its_reader_where_it_did(first, second, how, code):
    assert kept_in_l1(first, second, **how) == code


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        ("F(1, a=1, b=2, c=3)", "F(1, a=1, b=4, d=5)", "b=4, d=5, c=None"),
        ("F(a=G(x=1, y=2))", "F(a=G(x=1, y=3))", "y=3"),
        ("F(a=G(x=1))", "F(a=G(x=1, y=3))", "y=3"),
        ("F(a=G(x=1, y=2))", "F(a=G(x=1))", "a=G(x=1)"),
        ("F(a=G(x=1))", "F(a=H(x=1))", "a=H(x=1)"),
        ("F(a=G(x=1))", "F(a=2)", "a=2"),
        ("F(G(1))", "G(1, a=2)", "a=2 in G, and no F"),
        ("F(G(1))", "H(1)", "H(1)"),
        ("F(1)", "F(2)", "F(2)"),
        ("F(1)", "1", "1, as it is"),
    ],
)
def test_a_change_is_told_by_the_arguments_that_differ(before, now, words):
    calls = (parse(re.sub("[FGH]", r"ttnn.\g<0>", code)) for code in (before, now))
    assert edits.changed_arguments(*calls).replace("ttnn.", "") == words


def test_an_edit_is_of_its_own_op_or_else_of_the_causes_first():
    matmul, relu = matmul_then(MATMUL, RELU)

    def op_id(site):
        rewrite = edits.rewrite(matmul.call.call, relu.call.call, site)
        return rank._edit(Cause("", [matmul, relu], [], "", sum, edit=lambda: rewrite)).op_id

    assert (op_id(None), op_id(relu)) == (10, 11)


@pytest.mark.parametrize("tunes", [True, False])
def test_tune_is_named_if_it_tries_such_changes(offer, tunes):
    offer("x=1")
    hint = rank._tune_hint(Cause("", matmul_then(MATMUL, RELU), [], "", sum, tunes=tunes))
    assert hint == " `tenspeed tune TRACE 10` times the choices." * tunes
