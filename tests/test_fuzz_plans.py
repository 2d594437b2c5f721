"""Whatever a plan or a file of lines holds, a command answers or gives one error that names it."""

import ast
import json
import math
import random
import re
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
import tenspeed
from damage_plan import INJECTED, damaged_code, damaged_plan, damaged_value
from made_plan import MadePlan, operand
from tenspeed.calls.code import parse, render
from tenspeed.calls.recorded import CallIndex, NotRebuilt
from tenspeed.inside.code import Writer
from tenspeed.trace import plan_builder, plan_file
from tenspeed.trace.lines_file import lines_of
from tenspeed.tune.reproduce import reproducer
from tenspeed.tune.trials import TunedCall
from tenspeed.tune.tune_file import tune_file
from test_fuzz import some, survives

pytestmark = pytest.mark.usefixtures("cli")

X, W = operand("input_tensor_a", 64, 64), operand("input_tensor_b", 64, 64)
LINEAR = (
    f"ttnn.linear({X}, {W}, program_config=ttnn.MatmulMultiCoreReuseMultiCastProgramConfig("
    "compute_with_storage_grid_size=(2, 2), in0_block_w=1, per_core_M=1, per_core_N=1))"
)
READERS = (
    "report p.jsonl --all --json",
    "report p.jsonl --ops --html p.html --csv out.csv",
    "report good.csv --plan p.jsonl --perfetto p.pftrace",
    "op p.jsonl 3",
    "layers p.jsonl",
    "baseline p.jsonl -o p.json",
    "check p.jsonl --targets good.json --junit p.xml",
    "diff good.jsonl p.jsonl --markdown p.md",
    "reproduce p.jsonl 2 -o test_p.py",
    "history import p.jsonl --workload w --commit abcdef1 --time 2026-01-01",
)


def model(linear=LINEAR, layers=3, **header):
    plan = MadePlan(**header)
    x, w = plan.write(64, 64), plan.write(64, 64)
    for _ in range(layers):
        with plan.call("ttnn.linear", 5):
            y = plan.matmul(x, w, memory="L1")
            plan.code(linear, operand("output", 64, 64))
        with plan.call("ttnn.relu", [6, 20]):
            x = plan.unary(y, memory="DRAM")
            plan.code(f"ttnn.relu({operand('input_tensor', 64, 64)})", operand("output", 64, 64))
        plan.free(y)
    plan.read(x)
    return plan


def measured(path):
    ops = made.matmul(64, 64, 64, 9000), made.op("UnaryDeviceOperation", 2000)
    return made.write(path, made.eager(*ops * 3))


def stays_text(code):
    compile(code, "generated", "exec")
    assert INJECTED not in {getattr(node, "id", None) for node in ast.walk(ast.parse(code))}


@pytest.mark.parametrize("command", READERS)
def test_any_damage_to_a_plan(cli, command):
    cli("baseline", model().save(Path("good.jsonl")), "-o", "good.json")
    measured("good.csv")
    rng, answered = random.Random(command), 0
    for _ in range(40):
        Path("p.jsonl").write_text(damaged_plan(model().text(), rng))
        Path("p.json").unlink(missing_ok=True)
        answered += survives(command, "p.jsonl").exit_code != 2
        if answered == 2:
            return
    pytest.fail("too little damage got past the reader")


@some(40)
@given(rng=st.randoms(use_true_random=True))
def test_any_call_is_refused_or_written_as_python(rng):
    plan = model(damaged_code(LINEAR, rng), layers=1).save(Path("p.jsonl"))
    try:
        call = CallIndex(plan_file.open_plan(plan)).of_step(0)
        stays_text(reproducer({2: call}))
        stays_text(tune_file([TunedCall(2, call, [call], True)], lambda one: one.trials[:2]))
    except NotRebuilt as why:
        assert len(str(why)) < 200


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("ttnn.Tensor.getcwd(ttnn.os)", "method has no tensor"),
        ("ttnn.Tensor.tofile(array('x', [2], 'int8'), 'a')", "method has no tensor"),
        (f"ttnn.Tensor.__getitem__({X}, slice())", "slice lacks"),
        (f"ttnn.relu({X}, {2**128})", "too large"),
        (f"ttnn.relu({X}, {'[' * 31}{']' * 31})", "too deeply"),
        (f"ttnn.relu({X.replace('[32, 32]', '[32, 0]')})", ">= 1"),
        (f"ttnn.relu({operand('x', 2**32, 32)})", "<= 4294967295"),
        (f"ttnn.relu({operand('x', 32, 32, memory=X)})", "no memory config"),
        (f"ttnn.relu({X}, 1if 1 else 1)", "not Python that tenspeed wrote"),
        (f"ttnn.relu({X}, '{'x' * 10**6}')", "too long"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_call_that_the_recorder_cannot_have_written_is_one_error(cli, call, why):
    said = cli("reproduce", model(call, 1).save(Path("p.jsonl")), 2, "-o", "t.py", code=2).err
    assert why in said
    assert said.startswith("Error: p.jsonl: ID 2")


def test_a_setting_of_an_impossible_type_is_one_error_in_tune(cli, monkeypatch):
    monkeypatch.setattr("tenspeed.measure.machine.software", lambda _: None)
    plan = model(LINEAR.replace("per_core_M=1", "per_core_M='x'")).save(Path("p.jsonl"))
    assert "p.jsonl: a call cannot be tuned" in cli("tune", plan, 2, "--no-card", code=2).said
    cli("report", plan)


def test_a_file_name_that_no_system_allows_stays_a_comment(cli):
    Path("p.jsonl").write_text(model().text().replace("model.py", r"a\u0000b"))
    cli("reproduce", "p.jsonl", 2, "-o", "t.py")
    assert "# a?b:5" in Path("t.py").read_text()


LITERALS = st.recursive(
    st.none() | st.booleans() | st.text() | st.integers(-(2**64), 2**64) | st.floats(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.builds(slice, inner, inner),
    max_leaves=8,
)


@some(40)
@given(LITERALS)
def test_an_argument_is_the_same_after_the_plan_and_the_reproducer(value):
    writer = Writer(SimpleNamespace(MeshDevice=(), Tensor=()))
    assert repr(eval(render(parse(writer.value(value))))) == repr(value)


def test_any_damage_to_the_lines_gives_a_warning_or_lines():
    log = {"ops": [0, 99], "names": ["ttnn.exp"], "stacks": [[["\udcff.py", 3, "f", "x"]] * 2]}
    Path("log").write_text(json.dumps(log | {"calls": [0, 99, 0, 0]}))
    whole = json.loads(lines_of(Path("log"), tenspeed.load(measured("t.csv")).rows).split()[-1])
    rng, warned = random.Random(0), set()
    for content in (
        whole | {"ops": [[10**40, 0, 0]]},
        *(damaged_value(whole, rng) for _ in range(9)),
    ):
        body = json.dumps(content)
        header = {"tenspeed_lines": 1, "crc32": zlib.crc32(body.encode())}
        Path("t.lines").write_text(f"{json.dumps(header)}\n{body}\n")
        result = survives("report t.csv --json")
        report = json.loads(result.stdout)
        warned.add(has_warning := "t.lines" in str(report["warnings"]))
        assert not (has_warning and any(op["source"] for op in report["ops"]))
    assert warned == {True, False}


@pytest.mark.parametrize(
    ("module", "limit", "exact", "words"),
    [
        (plan_builder, "MAX_STEPS", 6, "over 5 ops, which"),
        (plan_builder, "MAX_ROWS", 12, "over 5 ops on 2 chips, which"),
        (plan_file, "MAX_BYTES", len(model(board="n300", chips=2).text()), "MB, which"),
    ],
)
def test_a_plans_limits_are_exact(cli, monkeypatch, module, limit, exact, words):
    plan = model(board="n300", chips=2).save(Path("p.jsonl"))
    monkeypatch.setattr(module, limit, exact)
    cli("layers", plan)
    monkeypatch.setattr(module, limit, exact - 1)
    assert re.search(f"p.jsonl: .*{words} is the limit", cli("layers", plan, code=2).said)


def test_what_is_alive_in_l1_does_not_depend_on_the_order_of_asking():
    plan = plan_file.open_plan(model().save(Path("p.jsonl")))
    index, clocks = CallIndex(plan), [*range(plan.steps[-1].clock + 3)]
    for clock in clocks + random.Random(0).sample(clocks, len(clocks)):
        alive = [one for one in index.in_l1 if one.born < clock < (one.freed or math.inf)]
        assert index.alive_in_l1(clock) == alive
