"""Source lines in a diff or check of measured traces. The traces and plans are made up."""

from pathlib import Path
from xml.etree import ElementTree

import made
import tenspeed
from made_plan import MadePlan

LINES = {10: "LayerNorm", 11: "Unary", 12: "Softmax", 13: "Unary", 14: "Transpose"}


def run(name, *, slow=(), without=None):
    """Writes NAME.csv and its plan. The ops at the `slow` lines take twice as long."""
    plan, rows, tensors = MadePlan(), [], [made.tensor(32, 64)]
    for line, op in LINES.items():
        if line != without:
            plan.op(f"{op}DeviceOperation", plan.allocate(32, 64), at=line)
            rows.append(made.op(op, 10**5 * (1 + (line in slow)), inputs=tensors, outputs=tensors))
    made.write(f"{name}.csv", made.eager(*rows))
    return tenspeed.load(f"{name}.csv", plan=plan.save(Path(f"{name}.jsonl")))


def test_like_ops_at_two_lines_are_two_changes(cli, as_json):
    run("a"), run("b", slow=[11, 13])
    words = "diff", "a.csv", "b.csv", "--plan", "a.jsonl"
    assert [change["source"] for change in as_json(*words)["changes"]] == [
        {"file": "model.py", "line": line, "call": "ttnn.unary"} for line in (11, 13)
    ]
    assert "\nmodel.py:13: ttnn.unary\nslower" in cli(*words, "--markdown", "d.md").out
    assert "\n| `model.py:13` | slower" in Path("d.md").read_text()
    assert [change["source"] for change in as_json(*words[:3])["changes"]] == [None]


def test_a_failure_leads_with_its_line(cli, as_json):
    tenspeed.baseline(run("a")).write("t.json")
    run("b", slow=[13])
    words = "check", "b.csv", "--targets", "t.json", "--plan", "b.jsonl"
    assert [one["source"]["line"] for one in as_json(*words, code=1)["failures"]] == [13]
    shown = cli(*words, "--junit", "j.xml", "--markdown", "m.md", code=1)
    assert "\nmodel.py:13: ttnn.unary\nslower" in shown.out
    assert "\n| `model.py:13` | slower" in Path("m.md").read_text()
    [failure] = ElementTree.parse("j.xml").iter("failure")
    assert failure.text.startswith("model.py:13: ")


def test_an_op_that_is_gone_has_its_former_line(cli):
    before, after = run("a"), run("b", without=12)
    tenspeed.baseline(before).write("t.json")
    [missing] = tenspeed.check(after, "t.json").failures
    [removed] = tenspeed.diff(before, after).changes
    assert (missing.kind, missing.source.line) == ("missing", 12)
    assert (removed.kind, removed.source.line) == ("removed", 12)
