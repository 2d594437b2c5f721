"""What `diff` says changed about an op."""

import pytest

import made
import tenspeed
from made import eager, op, tensor


def differences(before, after):
    slower = after | {"times": {0: 50_000}}
    [change] = tenspeed.diff(made.load(eager(before)), made.load(eager(slower))).changes
    return [(one.what, one.where, one.before, one.after) for one in change.differences]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Cfg(a=1;b=2)", "Cfg(a=1;b=3)", [("cfg.b", "2", "3")]),
        ("Cfg(a=1)", "Other(a=1)", [("cfg", "Cfg", "Other")]),
        ("Cfg(In(a=1);Out(a=2))", "Cfg(In(a=1);Out(a=5))", [("cfg.a (2)", "2", "5")]),
        ("std::nullopt", "RELU", [("cfg", "none", "RELU")]),
        ("Cfg(a=true;b=false)", "Cfg(a=1;b=0)", []),
        ("Cfg(a=1;b=2)", "Cfg(a=1;c=2)", []),
        ("Cfg(math_fidelity=LoFi)", "Cfg(math_fidelity=HiFi4)", []),
    ],
)
def test_settings_are_compared_field_by_field(before, after, expected):
    ops = (op("A", attributes={"seed": text, "cfg": text}) for text in (before, after))
    assert differences(*ops) == [("configuration", *one) for one in expected]


def test_a_new_name_comes_first():
    after = op("LayerNorm", CORE_COUNT=8, outputs=[tensor(32, 1024, dtype="FLOAT32")])
    assert differences(op("RMSNorm"), after) == [
        ("name", None, "RMSNorm", "LayerNorm"),
        ("cores", None, "64", "8"),
        ("type", "output 0", "BFLOAT16", "FLOAT32"),
    ]
