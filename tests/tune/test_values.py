"""How the file that `tune` writes tells wrong values from rounding."""

from types import SimpleNamespace

import numpy as np
import pytest

from tenspeed.tune.script import pasted


def helpers(*names, **more):
    found = {"np": np, "os": SimpleNamespace(environ={})} | more
    exec(pasted("worst_piece", "compare", *names), found)
    return found


def test_one_wrong_tile_fails_and_rounding_does_not():
    compare, rng = helpers()["compare"], np.random.default_rng(0)
    expected = rng.normal(size=(1024, 1025))
    coarse = expected + rng.normal(scale=0.12, size=expected.shape)  # as with bfloat4_b weights
    compare("coarse", coarse.ravel(), expected.ravel())
    compare("short", 1.01 * expected[0, :5], expected[0, :5])
    got = expected.copy()
    got[-32:, -32:] = 0
    with pytest.raises(AssertionError, match=r"a part is \d+% away"):
        compare("holed", got.ravel(), expected.ravel())


def test_a_candidate_that_writes_nothing_does_not_pass_on_what_is_left_in_memory():
    memory = np.zeros(64)

    def original(values):
        memory[:] = values

    def output_of(_, values, variant):
        variant(values)
        return memory.copy()

    def inputs(seed):
        return np.random.default_rng(seed).normal(size=64)

    call = helpers(
        "call",
        CASES={"idle": (inputs, lambda _: None, original)},
        pytest=SimpleNamespace(fixture=lambda **_: lambda function: function),
        output_of=output_of,
    )["call"]
    original(inputs(0))  # the case before it was timed
    with pytest.raises(AssertionError, match="wrong values"):
        next(call(SimpleNamespace(param="idle"), None))
