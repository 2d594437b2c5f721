"""`report` and `op` on made-up plans, and on measured traces that a plan is aligned with."""

import csv
import re
from pathlib import Path

import pytest

import made
import tenspeed
from made_plan import MadePlan
from tenspeed.units import estimate

TILE = 2048  # bytes
RELEASED_COLUMNS = (
    "id,name,category,shape,kernel_ns,gap_ns,cores,available_cores,fidelity,memory,flops,tflops,"
    "flops_percent,useful_flops_percent,chip_flops_percent,dram_bytes,dram_gbps,dram_percent,bound,"
    "floor_ns,floor_percent,floor_limit,floor_modelled,floor_unknown,shapes_doubtful,family,chip,"
    "chips,chip_min_ns,chip_mean_ns,chip_max_ns,region,loc,inputs,outputs,attributes,host_ns"
)


@pytest.fixture
def plan(cli):
    """IDs 2 to 4. The matmul's result has 1,024 tiles, which is 16 on each core."""
    plan = MadePlan()
    x, w = plan.write(1024, 1024, at=3), plan.write(1024, 4096, at=4)
    y = plan.unary(x, at=120)
    inner = ("layers.py", 8, "project", "return ttnn.linear(x, w)")
    z = plan.matmul(y, w, at=[inner, 12])
    plan.free(z, w)
    plan.binary(y, y, memory="L1", own_l1_bytes=1000, at=12)
    return plan.save(Path("plan.jsonl"))


def measured(passes=1):
    def row(name, *shapes):
        *inputs, output = (made.tensor(*shape) for shape in shapes)
        return made.op(f"{name}DeviceOperation", 900_000, inputs=inputs, outputs=[output])

    x, w = (1024, 1024), (1024, 4096)
    ops = [row("Unary", x, x), row("Matmul", x, w, w), row("BinaryNg", x, x, x)]
    return made.replayed(ops, replays=passes) if passes > 1 else made.eager(*ops)


def values_of(name, document):
    if isinstance(document, dict):
        yield from [document[name]] if name in document else []
        document = [*document.values()]
    for inner in document if isinstance(document, list) else []:
        yield from values_of(name, inner)


def test_a_plan_has_estimates_and_no_measured_figure(plan, as_json):
    report = as_json("report", plan)
    assert (report["measured"], report["totals"]["ops"]) == (False, 3)
    assert report["totals"]["estimate_ns"] == sum(op["estimate_ns"] for op in report["ops"])
    for name in ("kernel_ns", "gap_ns", "elapsed_ns", "floor_percent", "tflops", "bound"):
        assert {*values_of(name, report)} == {None}, name
    assert report["groups"][0]["name"] == "MatmulDeviceOperation"
    assert report["warnings"] == []


def test_a_plain_trace_has_nulls(as_json):
    report = as_json("report", measured())
    assert report["measured"] is True
    for name in ("estimate_ns", "source", "reads", "l1_bytes", "peak_l1_bytes", "peaks"):
        assert {*values_of(name, report)} == {None}, name


def test_each_op_has_its_line_its_makers_and_its_l1(plan, as_json):
    ops = as_json("report", plan)["ops"]
    source = ops[1]["source"]
    assert (source["file"], source["line"], source["call"]) == ("layers.py", 8, "ttnn.linear")
    assert [(frame["file"], frame["line"]) for frame in source["stack"]] == [("model.py", 12)]
    assert [op["reads"] for op in ops] == [[], [2], [2]]
    assert [op["l1_bytes"] for op in ops] == [8192, 8192, 16 * TILE + 1000]


def test_peaks_name_their_tensors_and_the_lines_that_made_them(plan, as_json, cli):
    report = as_json("report", plan)
    assert report["totals"]["peak_l1_bytes"] == 16 * TILE + 1000
    assert report["totals"]["peak_dram_bytes"] == (2 * 1024 + 2 * 4096) * TILE
    dram = report["peaks"]["dram"]
    assert (dram["op_id"], dram["capacity_bytes"]) == (3, 12 * 2**30)
    held = [(one["bytes"] // TILE, one["source"]["line"]) for one in dram["tensors"]]
    assert held == [(4096, 4), (4096, 8), (1024, 3), (1024, 120)]
    shown = cli("report", plan).out
    assert re.search(
        r"Peak L1 33.8 kB \(2.3% of .*\n +32.8 kB +1024x1024 BFLOAT16 +model.py:12", shown
    )


@pytest.mark.parametrize("words", ["report", "report --ops", "report --group-by source", "op 3"])
def test_an_estimate_is_marked_and_comes_with_its_error(plan, cli, words):
    command, *rest = words.split()
    shown = cli(command, plan, *rest).out
    assert "rough estimates, not measured" in " ".join(shown.split())
    assert re.search(r"~[\d.]+ [µm]s", shown)
    assert not re.search("Elapsed|Gap|Efficiency|Bound|Kernels? |Untimed", shown)


def test_an_estimate_has_two_digits():
    assert [*map(estimate, (123_456, 1_996_000, 40))] == ["~120 µs", "~2 ms", "~40 ns"]


def test_the_last_pass_is_taken_and_a_higher_peak_before_it_is_told(cli, as_json):
    plan = MadePlan()
    x, spare = plan.write(1024, 1024), plan.write(4096, 4096)
    for number in range(2):
        plan.signpost("start")
        plan.free(y := plan.unary(x), plan.unary(y))
        plan.signpost("stop")
        plan.free(*[spare][number:])
    path = plan.save(Path("plan.jsonl"))
    report = as_json("report", path)
    assert report["totals"]["peak_dram_bytes"] == 3 * 1024 * TILE
    assert [(one["ops"], one["kernel_ns"]) for one in report["regions"]] == [(2, None)] * 2
    assert "Elsewhere in the plan it reaches 39.8 MB" in cli("report", path).out


def test_the_passes_of_a_plan_are_whole(cli, as_json):
    plan = MadePlan()
    x = plan.write(32, 32)
    with plan.capture():
        plan.binary(x, plan.unary(x))
    for _ in range(3):
        plan.replay()
    report = as_json("report", plan.save(Path("plan.jsonl")))
    assert [one["whole"] for one in report["pass_list"]] == [True] * 3
    assert [op["reads"] for op in report["ops"]] == [[], [6]]
    assert report["warnings"] == []


def test_a_filter_on_a_line_leaves_out_longer_numbers(plan, as_json):
    report = as_json("report", plan, "--filter", "source=model.py:12", "--group-by", "source")
    assert [group["source"] for group in report["groups"]] == ["model.py:12"]


def test_a_shared_line_shows_the_text_of_each_caller(cli):
    plan = MadePlan()
    for line, width in ((20, 32), (21, 64)):
        at = [("ops.py", 5, "act", "return relu(x)"), ("model.py", line, "f", f"act(x{width})")]
        plan.unary(plan.write(32, width), at=at)
    shown = cli("report", plan.save(Path("plan.jsonl")), "--group-by", "source").out
    assert re.search(r"ops.py:5 < model.py:21 .*\n +return relu\(x\)\n +< act\(x64\)", shown)


def test_op_shows_the_stack_the_makers_and_l1(plan, cli, as_json):
    shown = cli("op", plan, 3).out
    assert re.search(r"layers.py:8 in project\n +return ttnn.linear\(x, w\)\n  model.py:12", shown)
    assert re.search(r"Reads the result of.*\n 2  Unary +model.py:120", shown)
    assert "L1 in use 8.2 kB" in shown
    op = as_json("op", plan, 3)
    assert (op["source"]["line"], op["reads"], op["measured"]) == (8, [2], False)


def test_a_measured_trace_takes_all_but_estimates_from_its_plan(plan, cli, as_json):
    trace = made.write("t.csv", measured(passes=3))
    report = as_json("report", trace, "--plan", plan, "--all")
    ids = [op["id"] for op in report["ops"]]
    assert [op["reads"] for op in report["ops"][-3:]] == [[], [ids[-3]], [ids[-3]]]
    assert report["totals"]["peak_l1_bytes"] == 16 * TILE + 1000
    assert {*values_of("estimate_ns", report)} == {None}
    shown = cli("report", trace, "--plan", plan).out
    assert "The plan matches" in shown
    assert re.search(
        r"Matmul .*\n +layers.py:8\n", cli("report", trace, "--plan", plan, "--ops").out
    )
    assert re.search(r"layers.py:8 +1 +900.0 µs.*\n +return ttnn.linear", shown)


def test_findings_name_their_lines(cli, as_json):
    plan = MadePlan()
    x = plan.write(1024, 1024)
    plan.read(plan.matmul(x, x, cores=2, at=31))
    first = as_json("report", plan.save(Path("plan.jsonl")))["findings"][0]
    assert first["sources"] == [{"file": "model.py", "line": 31}]
    assert "is estimated at ~" in first["message"]


def test_new_csv_columns_follow_all_the_released_ones(plan, cli):
    text = cli("report", plan, "--csv", "-").out
    assert text.startswith(f"{RELEASED_COLUMNS},")
    last = [*csv.DictReader(text.splitlines())][-1]
    assert (last["source"], last["reads"], last["kernel_ns"]) == ("model.py:12", "2", "")


def test_python_has_the_same_fields(plan):
    report = tenspeed.report(tenspeed.load(plan))
    assert (report.measured, report.totals.kernel_ns) == (False, None)
    assert report.ops["source"].to_list() == ["model.py:120", "layers.py:8", "model.py:12"]
    assert report.group("source")["source"][0] == "layers.py:8"


def test_source_text_cannot_drive_the_terminal_or_a_spreadsheet(cli):
    plan = MadePlan()
    plan.unary(plan.write(32, 32), at=("=x\x1b[2J.py", 1, "f\x1b[2J", "\x1b[2Jy = 1\n::error::"))
    path = plan.save(Path("plan.jsonl"))
    for words in (["report", path], ["report", path, "--ops"], ["op", path, 2]):
        assert "=x?[2J.py:1" in (shown := cli(*words).out)
        assert not re.search("\x1b|\n::", shown)
    assert ",'=x?[2J.py:1" in cli("report", path, "--csv", "-").out


def test_what_needs_times_refuses_a_plan_and_writes_nothing(plan, cli):
    refused = cli("report", plan, "--csv", "o.csv", "--perfetto", "o.pftrace", code=2)
    assert "no timeline" in refused.err
    assert not [*Path().glob("o.*")]
    assert "it is a plan" in cli("classic", plan, code=2).err
