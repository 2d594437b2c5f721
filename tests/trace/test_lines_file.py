"""The lines beside a CSV. A ttnn of a few lines records them, so these tests need no rig."""

import gzip
import json
import random
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import made
import tenspeed
from made_plan import MadePlan
from tenspeed.inside import lines
from tenspeed.trace.lines_file import lines_of, lines_path

HOST = "HOST DURATION [ns]"


def profiled(path, seed=0, first_line=10, ops=(1, 21)):
    """Twenty ops, the nth of which takes n µs and is on line `first_line` + n."""
    rng = random.Random(seed)
    rows = made.eager(*(made.op(f"Op{n - 1}", 1000 * n) for n in range(1, 21)))
    rows = [row | {HOST: rng.randrange(5000, 9000)} for row in rows]
    made.write(path, rows)
    stacks = [[("model.py", first_line + n, "f", "<b>")] for n in range(1, 21)]
    calls = [value for n in range(20) for value in (n + 1, n + 2, 0, n)]
    log = Path("calls.json")
    log.write_text(
        json.dumps({"ops": ops, "names": ["ttnn.exp"], "stacks": stacks, "calls": calls})
    )
    if content := lines_of(log, tenspeed.load(path).rows):
        lines_path(Path(path)).write_bytes(content)
    return rows


def lines_by_time(*sources):
    trace = tenspeed.load(*sources)
    placed = trace.rows.drop_nulls("place").select("kernel_ns", "place").rows()
    return sorted((ns // 1000, trace.places[place].frame.line) for ns, place in placed)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sorted_cut_packed_or_renamed_copy_keeps_its_lines():
    rows = profiled("run.csv")
    assert lines_by_time(".") == [(n, 10 + n) for n in range(1, 21)]
    made.write("sorted.csv", rows[12:4:-1])
    Path("run.csv.gz").write_bytes(gzip.compress(Path("sorted.csv").read_bytes()))
    for name in ("sorted.csv", "run.csv.gz"):
        assert lines_by_time(name) == [(n, 10 + n) for n in range(6, 14)]


def test_recorded_lines_win_over_a_plans_and_a_step_of_another_call_goes():
    profiled("run.csv")
    plan = MadePlan()
    for n in range(20):
        at = ("model.py", 500 + n, "f", "other" if n == 3 else "<b>")
        plan.op(f"Op{n}", plan.allocate(32, 32), call="ttnn.exp", at=at)
    trace = tenspeed.load("run.csv", plan=plan.save(Path("plan.jsonl")))
    assert [trace.places[place].frame.line for place in trace.ops["place"]] == [*range(11, 31)]
    assert trace.ops["step"].to_list() == [0, 1, 2, None, *range(4, 20)]
    assert trace.match.matched_ops == 19
    assert any("other code than was profiled" in one for one in trace.warnings)


def test_a_plan_that_matches_no_op_of_a_profiled_trace_is_of_another_model():
    profiled("run.csv")
    plan = MadePlan()
    plan.unary(plan.write(32, 32))
    with pytest.raises(tenspeed.TenspeedError, match="a plan of another model"):
        tenspeed.load("run.csv", plan=plan.save(Path("plan.jsonl")))


def test_each_host_has_its_own_lines():
    profiled("a.csv")
    profiled("b.csv", seed=1, first_line=100)
    assert lines_by_time("a.csv", "b.csv")[:2] == [(1, 11), (1, 101)]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace(b",13,", b",14,"), "damaged"),
        (lambda _: b"[\xff", "damaged"),
        (lambda text: text.replace(b'lines": 1', b'lines": 2'), "later tenspeed"),
        (lambda _: Path("other.lines").read_bytes(), "another run"),
    ],
)
def test_lines_that_cannot_be_trusted_give_a_warning_and_no_line(change, why):
    profiled("run.csv")
    profiled("other.csv", seed=1, first_line=100)
    Path("run.lines").write_bytes(change(Path("run.lines").read_bytes()))
    [warning] = [one for one in tenspeed.load("run.csv").warnings if "run.lines" in one]
    assert why in warning
    assert lines_by_time("run.csv") == []


def test_a_neighbours_lines_are_passed_over_in_silence():
    profiled("a.csv")
    profiled("b.csv", seed=1)
    Path("b.lines").unlink()
    assert lines_by_time("b.csv") == []
    assert not [one for one in tenspeed.load("b.csv").warnings if "lines" in one]


def test_no_lines_are_kept_if_the_profiler_numbers_ops_otherwise():
    profiled("run.csv", ops=(0, 20))
    assert not Path("run.lines").exists()


def test_an_op_that_either_of_two_threads_may_have_dispatched_has_no_line(monkeypatch):
    monkeypatch.setattr(lines, "_CALLS", Path("calls.json"))
    ops = ["none has the number 0"]
    log = lines.CallLog(ops.__len__)

    def other():
        log.call("ttnn.exp", ops.append, (2,), {})

    def interrupted():
        ops.append(1)
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()

    log.call("ttnn.add", interrupted, (), {})
    log.save()
    made.write("run.csv", made.eager(made.op("Binary", 1000), made.op("Unary", 2000)))
    Path("run.lines").write_bytes(lines_of(Path("calls.json"), tenspeed.load("run.csv").rows))
    assert [ns for ns, _ in lines_by_time("run.csv")] == [1]


@pytest.mark.parametrize("hooks", [{}, {"get_device_operation_id": int}])
def test_a_ttnn_that_lacks_a_hook_is_left_to_run(hooks, monkeypatch):
    ttnn = SimpleNamespace(_ttnn=SimpleNamespace(**hooks))
    monkeypatch.setitem(sys.modules, "ttnn", ttnn)
    monkeypatch.setattr("atexit.register", lambda _: pytest.fail("it would save lines"))
    lines.install()
