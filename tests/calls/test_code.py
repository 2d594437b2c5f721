import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenspeed.calls.code import L1, Call, Name, Opaque, parse, render, substitute, ttnn, wrapped

TENSOR = "tensor({!r}, [8, 40], ttnn.bfloat16, ttnn.TILE_LAYOUT, {}, [32, 64], [32, 32])"
DRAM = "ttnn.DRAM_MEMORY_CONFIG"


def tensor(name="input_tensor", memory=DRAM):
    return TENSOR.format(name, memory)


def test_tensors_become_variables():
    call = parse(f"ttnn.add({tensor('input_tensor_a')}, {tensor('bias_tensor', None)}, alpha=-2.5)")
    assert render(call) == "ttnn.add(a, bias, alpha=-2.5)"
    a, bias = call.tensors
    assert (a.shape, a.padded_shape, a.in_l1, bias.memory) == ((8, 40), (32, 64), False, None)


@pytest.mark.parametrize(("name", "variable"), [("lambda", "lambda_"), ("ttnn", "ttnn_")])
def test_a_variable_hides_nothing(name, variable):
    assert render(parse(tensor(name))) == variable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ttnn.Tensor.__getitem__(X, (0, slice(None, 32, None), ...))", "x[0, :32, ...]"),
        ("ttnn.Tensor.__getitem__(X, slice(1, None, 2))", "x[1::2]"),
        ("ttnn.Tensor.to(X, ttnn.ROW_MAJOR_LAYOUT)", "x.to(ttnn.ROW_MAJOR_LAYOUT)"),
        ("ttnn.pad(X, [(0,)], float('-inf'))", 'ttnn.pad(x, [(0,)], float("-inf"))'),
    ],
)
def test_calls_are_written_as_people_write_them(text, shown):
    assert render(parse(text.replace("X", tensor()))) == shown


def test_a_change_keeps_the_rest():
    call = parse(f"ttnn.relu({tensor()}, a=1, b=2)").with_(a=None, memory_config=L1)
    call = substitute(call, call.tensors[0], ttnn("neg", call.tensors[0]))
    assert render(call) == "ttnn.relu(ttnn.neg(x), b=2, memory_config=ttnn.L1_MEMORY_CONFIG)"


def test_what_cannot_be_rebuilt_is_named():
    assert parse("unknown('global_circular_buffer')") == Opaque("global_circular_buffer")


@pytest.mark.parametrize(
    "text",
    [
        "print(1)",
        "ttnn.os.getcwd()",
        "ttnn.relu.__class__",
        "ttnn.relu(1)(2)",
        "ttnn.relu(**dict())",
        "ttnn.relu(1 + 1)",
        "[one for one in ()]",
        "lambda: 1",
        "ttnn.relu(",
        "(" * 5000,
        "tensor('x')",
        TENSOR.format("x = 1; y", DRAM),
        TENSOR.format("x", DRAM).replace("[8, 40]", "['8']"),
    ],
)
def test_only_literals_and_ttnn_are_read(text):
    with pytest.raises(ValueError, match=r"."):
        parse(text)


LEAVES = st.none() | st.booleans() | st.integers() | st.text() | st.just(Name("ttnn.bfloat16"))
VALUES = st.recursive(
    LEAVES | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.builds(
            Call,
            st.just("ttnn.experimental.op"),
            st.lists(inner).map(tuple),
            st.dictionaries(st.sampled_from(["dim", "a_rather_long_name" * 3]), inner),
        )
    ),
    max_leaves=20,
)


@given(VALUES)
def test_what_is_written_reads_back_the_same(value):
    assert parse(render(value)) == value
    assert parse(wrapped(value)) == value
    assert render(value).isascii()


@given(st.text("ttn.relu()[],'= 1-*_", max_size=30))
def test_any_text_is_a_value_or_an_error(text):
    try:
        value = parse(text)
    except ValueError:
        return
    assert ast.parse(render(value))
