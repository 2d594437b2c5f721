"""What surrounds a call in a plan."""

import pytest

from made_plan import MadePlan, operand
from tenspeed.calls.code import render
from tenspeed.calls.recorded import CallIndex
from tenspeed.trace.plan_file import open_plan

A, B = (operand(name, 32, 64) for name in "ab")


@pytest.mark.parametrize(
    ("arguments", "both"),
    [
        (f"{A}, {B}", "ttnn.subtract(a, ttnn.relu(x))"),
        (f"b={B}, a={A}", None),  # it cannot tell which is which, and a guess changes the sign
        (f"b={B}, a={operand('a', 1, 64)}", "ttnn.subtract(b=ttnn.relu(x), a=a)"),
    ],
)
def test_the_next_call_gets_the_result_as_the_argument_that_it_was(tmp_path, arguments, both):
    plan = MadePlan()
    x = plan.write(32, 64)
    with plan.call("ttnn.relu"):
        y = plan.unary(x)
        plan.code(f"ttnn.relu({operand('x', 32, 64)})", operand("output", 32, 64))
    with plan.call("ttnn.subtract"):
        plan.binary(x, y, "SUB")
        plan.code(f"ttnn.subtract({arguments})", operand("output", 32, 64))
    first = CallIndex(open_plan(plan.save(tmp_path / "p.jsonl"))).of_step(0)
    assert (first.follower and render(first.follower.after(first.call))) == both
