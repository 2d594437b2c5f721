"""`--plan`, on made-up models. An op's time in µs is its true line, so a wrong match shows."""

import random
from pathlib import Path
from typing import NamedTuple

import pytest

import made
import tenspeed
from made_plan import MadePlan

NEW = 999  # the line of an op that the plan lacks
NAMES = ["Matmul", "Matmul", "LayerNorm", "Unary", "Transpose", "Slice", "Softmax", "Concat"]


class Op(NamedTuple):
    line: int
    name: str
    width: int = 64


def block(seed, length, first_line):
    rng = random.Random(seed)
    widths = [64, 128, 256, 512]
    return [Op(first_line + n, rng.choice(NAMES), rng.choice(widths)) for n in range(length)]


HEAD, LAYER, TAIL = block(1, 5, 10), block(2, 24, 100), block(3, 5, 200)


def model(layers):
    return HEAD + LAYER * layers + TAIL


def plan_of(*passes):
    plan = MadePlan()
    for caller, ops in enumerate(passes, 1):
        for op in ops:
            at = [op.line, ("run.py", caller)]
            plan.op(f"{op.name}DeviceOperation", plan.allocate(32, op.width), at=at)
    return plan.save(Path("plan.jsonl"))


def rows_of(ops, height=32):
    def row(op):
        tensors = [made.tensor(height, op.width)]
        # The times of like ops differ little, or their shapes would be doubted.
        return made.op(op.name, 10**7 + 1000 * op.line, inputs=tensors, outputs=tensors)

    return made.eager(*map(row, ops))


def joined(ops, *passes, height=32):
    made.write("run.csv", rows_of(ops, height))
    return tenspeed.load("run.csv", plan=plan_of(*passes))


def lines(trace):
    return [None if n is None else trace.places[n].frame.line for n in trace.ops["place"]]


def true(ops):
    return [None if op.line == NEW else op.line for op in ops]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_run_that_was_planned_matches_step_for_step():
    trace = joined(model(3), model(3))
    assert trace.ops["step"].to_list() == trace.rows["step"].to_list() == [*range(82)]
    assert trace.measured
    assert trace.match.sentence.startswith("The plan matches 82 of the file's 82 ops (100")


@pytest.mark.parametrize("height", [32, 640], ids=["same sizes", "other sizes"])
@pytest.mark.parametrize(("layers", "passes", "planned"), [(7, 1, 2), (2, 1, 6), (3, 4, 1)])
def test_layers_and_passes_may_be_more_or_fewer(layers, passes, planned, height):
    ops = model(layers) * passes
    trace = joined(ops, model(planned), height=height)
    assert lines(trace) == true(ops)
    assert any("other shapes" in warning for warning in trace.warnings) == (height != 32)


def test_a_sorted_file_matches_in_the_order_of_its_calls():
    made.write("run.csv", rows_of(model(2))[::-1])
    trace = tenspeed.load("run.csv", plan=plan_of(model(3)))
    assert lines(trace) == [(ns - 10**7) // 1000 for ns in trace.ops["kernel_ns"]]


def test_set_up_ops_have_no_line_and_a_low_share_is_a_warning():
    ops = [Op(NEW, "Tilize"), Op(NEW, "Matmul", 32)] * 20 + model(2)
    trace = joined(ops, model(2))
    assert lines(trace) == true(ops)
    assert (trace.match.matched_ops, trace.match.ops) == (58, 98)
    assert trace.match.matched_ns == sum(10**7 + 1000 * op.line for op in model(2))
    assert trace.match.sentence in trace.warnings[-1]


def test_of_two_like_ops_either_may_be_the_new_one():
    ops = model(1)
    ops.insert(15, ops[15]._replace(line=NEW))
    assert lines(joined(ops, model(1))) == [*true(ops[:15]), None, None, *true(ops[17:])]


def test_an_op_with_stale_shapes_or_a_new_name_keeps_its_line():
    planned = [*HEAD, *LAYER[:9], Op(50, "Untilize"), *LAYER[9:], *TAIL]
    ops = [op._replace(name=op.name.replace("Untilize", "UntilizeV2")) for op in planned]
    ops[20] = ops[20]._replace(width=96)
    assert lines(joined(ops, planned)) == true(ops)


def test_callers_that_cannot_be_told_apart_are_left_out():
    trace = joined(model(2), model(2), model(2))
    assert {len(trace.places[place].frames) for place in trace.ops["place"]} == {1}
    assert lines(trace) == true(model(2))
    assert not trace.ops["step"].null_count()


@pytest.mark.parametrize("seed", range(12))
def test_no_op_of_another_commit_is_put_on_a_wrong_line(seed):
    rng = random.Random(seed)
    layer = block(seed, 40, 100)
    changed = [*layer]
    # A new op has a width of its own: one just like an op that went would be taken for it.
    for _ in range(2):
        del changed[rng.randrange(len(changed))]
        changed.insert(rng.randrange(len(changed)), Op(NEW, rng.choice(NAMES), 96))
    ops = HEAD + changed * 5 + TAIL
    found = lines(joined(ops, HEAD + layer * 2 + TAIL))
    assert all(line in (None, op.line) for line, op in zip(found, ops, strict=True))
    assert found.count(None) < 0.25 * len(ops)


def test_a_plan_of_another_model_is_an_error():
    with pytest.raises(tenspeed.TenspeedError, match=r"plan\.jsonl: .* another model"):
        joined(block(8, 30, 100) * 4, model(3))


def test_a_loop_of_one_common_op_is_no_evidence():
    with pytest.raises(tenspeed.TenspeedError, match="another model"):
        joined([Op(NEW, "Slice")] * 50, [*model(1), *[Op(7, "Slice")] * 4])


def test_commands_take_a_plan_and_refuse_what_is_none(cli):
    joined(model(2), model(3))
    for words in (["report"], ["layers"], ["diff", "run.csv"]):
        cli(*words, "run.csv", "--plan", "plan.jsonl")
    assert "not a plan" in cli("op", "run.csv", 5, "--plan", "run.csv", code=2).err
    assert "no such file" in cli("report", "run.csv", "--plan", "gone", code=2).err
    assert "own lines" in cli("report", "plan.jsonl", "--plan", "plan.jsonl", code=2).err
