"""Reading plans: their events, their failures, and files that are damaged."""

import io
import json
import random

import pytest

import tenspeed
from made_plan import MadePlan
from tenspeed import files
from tenspeed.errors import TenspeedError
from tenspeed.trace.plan_file import read_plan


def model(**header):
    plan = MadePlan(**header)
    x, w = plan.write(32, 64, at=3), plan.write(64, 64, at=("é.py", 4, "f", "<b>[red]"))
    plan.signpost("start")
    with plan.capture():
        y = plan.unary(plan.matmul(x, w, memory="L1", at=5), at=6)
    plan.replay()
    plan.replay()
    plan.free(x)
    plan.read(y, at=7)
    return plan


def read(content):
    return read_plan(io.BytesIO(content if isinstance(content, bytes) else content.encode()), "p")


def test_a_plan_saved_again_by_an_editor_reads_the_same(tmp_path):
    text = model().text()
    raw = "\r\n\r\n".join(json.dumps(json.loads(n), ensure_ascii=False) for n in text.splitlines())
    (path := tmp_path / "p.jsonl").write_bytes(raw.encode("utf-8-sig"))
    plan, whole = tenspeed.load(path).plan, read(text)
    assert (plan.steps, plan.places, plan.failures) == (whole.steps, whole.places, [])


def test_a_plan_cut_anywhere_keeps_its_first_ops_and_says_so():
    text = model().text()
    whole = read(text).steps
    for end in range(text.index("\n") + 1, len(text) - 1, 7):
        plan = read(text[:end])
        assert plan.steps == whole[: len(plan.steps)]
        assert plan.failure.kind == "cut"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('plan": 1', 'plan": 2'), "version 2.*Upgrade"),
        (lambda text: text + text, "damaged at line"),
        (lambda text: text.replace('["free", 0]\n', '["free", 0]\n' * 2), "damaged at line"),
        (lambda text: text.replace('["replay", 0]', "[" * 10**6), "damaged at line"),
        (lambda text: text[:30], "damaged at line 1"),
        (lambda _: "\n", "empty"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_one_error(change, words):
    with pytest.raises(TenspeedError, match=words):
        read(change(model().text()))


def test_a_huge_line_and_a_file_name_that_is_not_utf8_are_read():
    plan = MadePlan()
    attributes = f"Params({'(' * 10**5}{'1, ' * 10**5})"
    plan.op("Odd", plan.write(32, 32), at=("\udcff.py", 1), attributes=attributes)
    assert read(plan.text()).places[1].frame.file == "?.py"


ODD = (
    None,
    -1,
    0,
    1,
    2**70,
    1.5,
    "",
    "\0",
    "Shape([-3, 0])",
    f"Shape({[10**17] * 40})",
    [],
    {},
    True,
)


def mutated(value, rng):
    if isinstance(value, dict):
        key = rng.choice([*value] or [""])
        return value | {key: rng.choice(ODD)}
    if not (isinstance(value, list) and value and rng.random() < 0.9):
        return rng.choice(ODD)
    at = rng.randrange(len(value))
    return [*value[:at], mutated(value[at], rng), *value[at + 1 :]]


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_is_one_error_or_a_trace(tmp_path, seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(150):
        records = [json.loads(line) for line in model().text().splitlines()]
        at, other = rng.randrange(len(records)), rng.choice(records)
        changed = [[mutated(records[at], rng)]] * 4
        records[at : at + 1] = rng.choice([[], [records[at], other], *changed])
        (path := tmp_path / "p.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
        try:
            outcomes.add(tenspeed.load(path).measured)
        except TenspeedError:
            outcomes.add("error")
    assert outcomes == {False, "error"}


def test_a_shards_open_brace_does_not_shift_the_fields_after_it():
    plan = MadePlan()
    shard = (
        'MemoryConfig(shard_spec=ShardSpec{grid=[{"start":{"x":0},"end":{"x":7}], shape=[1, 8]})'
    )
    attributes = f"TilizeParams({shard}, DataType::BFLOAT16, 1, 0, 0, Tile(), std::nullopt)"
    plan.op("TilizeDeviceOperation", plan.write(32, 32), attributes=attributes)
    assert read(plan.text()).programs[0].description.vector.multicore is True


@pytest.mark.parametrize(
    ("kind", "message", "line", "since_read", "expected"),
    [
        ("assertion", "AssertionError", "assert passing", "", "accuracy"),
        ("assertion", "Failed: too far", "pytest.fail('too far')", "", "accuracy"),
        ("assertion", "AssertionError: 0.0", "assert_with_pcc(a, b)", "op", "accuracy"),
        ("assertion", "Tensor-likes are not close!", "check(a)", "op", "accuracy"),
        ("error", "ValueError: PCC is 0.0", "raise error", "", "accuracy"),
        ("error", "NameError: name 'pcc' is not defined", "pcc", "", "error"),
        ("assertion", "AssertionError", "assert out.shape == (1, 2)", "", "error"),
        ("assertion", "AssertionError", "assert batch == 32", "op", "error"),
        ("assertion", "AssertionError", "assert pcc_limit < 1", "test", "error"),
    ],
)
def test_only_a_check_of_values_is_excused(kind, message, line, since_read, expected):
    plan = model()
    if since_read == "op":
        plan.unary(plan.write(32, 32))
    elif since_read:
        plan.add("test")
    plan.fail(kind, message, ("test_a.py", 9, "test_a", line))
    failures = read(plan.text(("exit", "The workload exited with code 1"))).failures
    assert [failure.kind for failure in failures] == [expected]


def test_a_check_of_values_by_a_library_is_at_the_line_that_called_it():
    plan = model()
    plan.fail("assertion", "Not close", [("/env/site-packages/numpy/utils.py", 797), 9])
    assert read(plan.text()).failures[0].frame[:2] == ("model.py", 9)


def test_a_timeout_after_a_check_of_values_is_still_a_failure():
    plan = model()
    plan.fail("assertion", "AssertionError")
    assert read(plan.text(("timeout", "It timed out"))).failure.kind == "timeout"


def test_a_crash_counts_unless_it_only_ends_a_test_that_had_failed():
    plan, crash = model(), ("crash", "It crashed")
    plan.fail("assertion", "AssertionError")
    assert read(plan.text(crash)).failure is None
    plan.add("test")
    assert read(plan.text(crash)).failure.kind == "crash"


def test_an_untested_ttnn_and_a_read_in_a_capture_are_warned_of(tmp_path):
    plan = model(ttnn="0.99.0")
    with plan.capture(1):
        plan.read(plan.write(32, 32), at=20)
    said = " ".join(tenspeed.load(plan.save(tmp_path / "p.jsonl")).warnings)
    assert "from ttnn 0.99.0" in said
    assert "model.py:20 reads a tensor back while a trace is captured" in said
    assert not read(model().text()).doubts


def test_no_output_replaces_a_plan(tmp_path):
    path = model().save(tmp_path / "p.jsonl")
    with pytest.raises(TenspeedError, match="is a plan"):
        files.write(path, b"<html>")
    assert path.read_text() == model().text()
