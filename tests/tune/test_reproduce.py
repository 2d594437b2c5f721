"""`tenspeed reproduce`: on real ttnn, and on made-up plans."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import made
from made_plan import MadePlan, operand
from tenspeed.calls.code import parse, render
from tenspeed.calls.recorded import CallIndex
from tenspeed.trace.plan_file import open_plan
from tenspeed.tune.inputs import values_of

WORKLOADS = Path(__file__).with_name("workloads")


def facts(index, number):
    one = index.of_call(number)
    free_kb = one.free_l1_bytes // 1024  # a semaphore that is made again takes a few bytes
    return one.call, one.returned, one.mesh, free_kb, [op.signature for op in one.ops]


@pytest.mark.parametrize(
    ("board", "workload", "chips", "calls"),
    [("n150", "many_calls.py", 1, 22), ("t3k", "collectives.py", 4, 2)],
)
def test_each_call_alone_dispatches_what_it_did_in_the_model(
    rig, cli, board, workload, chips, calls
):
    cli("plan", "--arch", board, "-o", "model", WORKLOADS / workload)
    model = CallIndex(open_plan(next(Path("model").glob("*.jsonl"))))
    ids = range(2, 2 + chips * len(model.plan.steps))
    assert f"Wrote {calls} tests" in cli("reproduce", "model", *ids, "-o", "test_all.py").out
    cli("plan", "--arch", board, "-o", "alone", "pytest", "test_all.py")
    alone = CallIndex(open_plan(next(Path("alone").glob("*.jsonl"))))
    assert not alone.plan.failures
    assert [facts(alone, n) for n in alone.steps] == [facts(model, n) for n in model.steps]
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "test_all.py"]
    subprocess.run(ruff, check=True)


def made_up(*calls, at=1):
    plan = MadePlan()
    x = plan.write(32, 64)
    for n, call in enumerate(calls):
        with plan.call("ttnn.relu", at, n=n):
            plan.unary(x)
            plan.code(call.replace("X", operand("input_tensor", 32, 64)), operand("output", 32, 64))
    return plan.save(Path("p.jsonl"))


def test_the_file_is_short(cli):
    cli("reproduce", made_up("ttnn.relu(X)", at=12), 2, "-o", "test_relu.py")
    text = Path("test_relu.py").read_text()
    assert text.endswith(
        "def test_relu_2(device):\n"
        "    rng = np.random.default_rng(0)\n"
        "    x = on_host(rng.normal(size=[32, 64]), ttnn.bfloat16, ttnn.TILE_LAYOUT)\n"
        "    x = ttnn.to_device(x, device, memory_config=ttnn.DRAM_MEMORY_CONFIG)\n\n"
        "    # model.py:12\n"
        "    output = ttnn.relu(x)\n"
        "    ttnn.synchronize_device(device)\n"
        "    assert [*output.shape] == [32, 64]\n"
    )
    assert len(text.splitlines()) < 35


def test_users_text_stays_text(cli, monkeypatch):
    odd = '"""\nraise SystemExit # \u2028\\'
    cli("reproduce", made_up(f"ttnn.relu(X, name={odd!r})", at=(odd, 3)), 2, "-o", "t.py")
    seen = []
    fake = SimpleNamespace(bfloat16=SimpleNamespace(name="BFLOAT16"), TILE_LAYOUT=0)
    fake.synchronize_device = fake.Tensor = fake.to_device = fake.DRAM_MEMORY_CONFIG = (
        lambda *_, **__: None
    )
    fake.relu = lambda _, name: seen.append(name) or SimpleNamespace(shape=(32, 64))
    monkeypatch.setitem(sys.modules, "ttnn", fake)
    runpy.run_path("t.py")["test_relu_2"](None)
    assert seen == [odd]


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("ttnn.relu(X, global_cb=unknown('ring'))", "its argument global_cb has a ring, which can"),
        ("ttnn.relu([X, unknown('Pipe')])", "its argument 1 has a Pipe"),
        ("print(X)", "'print' is not part of ttnn"),
        ("[X]", "is no call"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_by_name(cli, call, why):
    said = cli("reproduce", made_up("ttnn.relu(X)", call), 2, 3, "-o", "t.py", code=2).said
    assert "p.jsonl: ID 3 (UnaryDeviceOperation) cannot run alone" in said
    assert why in said
    assert not Path("t.py").exists()


def test_with_no_recorded_call_it_says_how_to_get_one(cli):
    trace = made.write("trace.csv", made.eager(made.op("UnaryDeviceOperation")))
    for words in (("reproduce", trace, 2, "-o", "t.py"), ("tune", trace, "--no-card")):
        assert "`tenspeed plan -- COMMAND`" in cli(*words, code=2).said
    said = cli("reproduce", made_up("ttnn.relu(X)"), 9, "-o", "t.py", code=2).said
    assert "ID 9 is no device op" in said


def test_it_never_replaces_the_model(cli):
    Path("model.py").write_text("mine")
    cli("reproduce", made_up("ttnn.relu(X)"), 2, "-o", "model.py", code=2)
    assert Path("model.py").read_text() == "mine"


def values(name, *operands, more=""):
    """Of the last operand."""
    call = parse(f"ttnn.{name}({', '.join(operands)}{more})")
    code = render(values_of(call.tensors[-1], call))
    found = eval(code, {"np": np, "rng": np.random.default_rng(0)})
    assert found.shape == call.tensors[-1].shape
    return found


def whole(name, *shape):
    return operand(name, *shape, dtype="uint32")


def test_indices_are_in_range():
    rows = values("embedding", operand("weight", 50, 64), whole("input_tensor", 1, 2000))
    assert {*rows.ravel()} == {*range(50)}
    index = values("gather", operand("input", 7, 9), whole("index", 7, 500), more=", dim=-2")
    assert {*index.ravel()} == {*range(7)}
    assert not values("some_new_op", whole("expert_ids", 4, 4)).any()


def test_each_user_has_its_own_pages_and_a_position_in_them():
    cache, pages = operand("input_tensor_k", 600, 1, 32, 64), whole("page_table_tensor", 200, 3)
    assert len({*values("decode", cache, pages).ravel()}) == 600
    positions = values("decode", cache, pages, whole("cur_pos_tensor", 2000))
    assert {*positions} == {*range(3 * 32)}


def test_masks_and_domains():
    assert {*values("attention", operand("attn_mask", 64, 64)).ravel()} == {0, -1e9}
    assert values("sparse_matmul", operand("sparsity", 2, 16), more=", nnz=5").sum() == 5
    assert values("rsqrt", operand("input_tensor", 64, 64)).min() > 0
    assert values("relu", operand("input_tensor", 64, 64)).min() < 0
