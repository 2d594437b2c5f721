"""`diff`, `baseline`, `check` and `layers` on made-up plans."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import made
import tenspeed
from made_plan import MadePlan


def model(
    name, *, layers=3, passes=2, down=0, folder="/made/up", relu_in=(), fidelity="HiFi2",
    weights="BFLOAT16", keep=False, kwargs=None, after=False, board="n150", refused=False,
):  # fmt: skip
    """Each layer is a norm, two matmuls and an add, at lines 10 to 14, or `down` lines lower."""
    plan = MadePlan(board, folder=folder)

    def at(line):
        return f"{folder}/model.py", line + down

    up, back = plan.write(64, 128, dtype=weights), plan.write(128, 64)
    for _ in range(passes):
        tokens = plan.write(32, 64, at=at(2))
        x = plan.op("EmbeddingsDeviceOperation", tokens, at=at(3))
        for layer in range(1, layers + 1):
            normed = plan.op("LayerNormDeviceOperation", x, at=at(10), kwargs=kwargs)
            wide = plan.matmul(normed, up, at=at(11), fidelity=fidelity, memory="L1")
            if layer in relu_in:
                plan.unary(wide, into=wide, at=at(12))
            narrow = plan.matmul(wide, back, at=at(13), memory="DRAM")
            plan.binary(x, narrow, into=x, at=at(14))
            plan.free(normed, narrow, *[wide] * (not keep))
        plan.op("ArgMaxDeviceOperation", x, into=x, at=at(20))
        plan.read(x, at=at(21))
        plan.free(tokens, x)
    if after:
        plan.unary(back, "exp", into=back, at=at(30))
    if refused:
        plan.fail("refusal", "Shapes do not match", at=at(40))
    return plan.save(Path(f"{name}.jsonl")).name


@pytest.fixture
def check(cli, as_json):
    cli("baseline", model("good"), "-o", "t.json")
    return lambda code=1, **how: as_json(
        "check", model("new", **how), "--targets", "t.json", code=code
    )


def told(changes):
    return [(one["kind"], one["source"]["line"], one["calls"]) for one in changes]


@pytest.mark.parametrize("how", [{}, {"down": 7}, {"folder": "/else/where"}, {"passes": 4}])
def test_the_same_code_passes_wherever_it_stands(check, as_json, how):
    assert check(0, **how)["failures"] == []
    assert as_json("diff", "good.jsonl", "new.jsonl")["verdict"] == "same"


def test_targets_are_the_same_in_every_checkout(check, cli):
    cli("baseline", model("other", folder="/else/where"), "-o", "other.json")
    assert Path("other.json").read_text() == Path("t.json").read_text()


def test_one_inserted_op_is_one_change(check, as_json):
    [new] = check(relu_in=[2], down=5)["failures"]
    assert (new["kind"], new["calls"], new["layers"]) == ("new", 1, ["layer 2"])
    assert new["source"] == {"file": "/made/up/model.py", "line": 17, "call": "ttnn.relu"}
    assert told(as_json("diff", "good.jsonl", "new.jsonl")["changes"]) == [("added", 17, 1)]
    assert told(as_json("diff", "new.jsonl", "good.jsonl")["changes"]) == [("removed", 17, 1)]


def test_a_missing_op_has_the_line_in_the_targets(check, cli):
    cli("baseline", model("relu", relu_in=[1, 2, 3]), "-o", "t.json")
    assert told(check(down=100)["failures"]) == [("missing", 12, 3)]


@pytest.mark.parametrize(
    ("how", "line", "difference"),
    [
        ({"fidelity": "HiFi4"}, 11, ["fidelity", None, "HiFi2", "HiFi4"]),
        ({"weights": "BFLOAT8_B"}, 11, ["type", "input 1", "BFLOAT16", "BFLOAT8_B"]),
        ({"kwargs": {"epsilon": 0.5}}, 10, ["configuration", "epsilon", "none", "0.5"]),
    ],
)
def test_a_change_in_every_layer_is_told_once(check, how, line, difference):
    failures = check(**how)["failures"]
    assert told(failures) == [("changed", line, 3)]
    assert [[*one.values()] for one in failures[0]["differences"]] == [difference]


def test_an_argument_that_became_a_keyword_is_no_change(check, cli):
    cli("baseline", model("by_position", kwargs={"argument_1": 0.5}), "-o", "t.json")
    assert check(0, kwargs={"epsilon": 0.5})["passed"]


def test_an_op_outside_the_passes_fails_too(check):
    assert told(check(after=True)["failures"]) == [("new", 30, 1)]


def test_a_peak_that_grew_fails_and_one_that_fell_warns(check, cli, as_json):
    # A tensor of 4 tiles takes one 2,048-byte tile on a core. Six are kept, and an op has 8,192.
    [grown] = check(keep=True)["failures"]
    assert (grown["kind"], grown["metric"]) == ("memory", "peak_l1_bytes")
    assert (grown["target_bytes"], grown["bytes"]) == (2048 + 8192, 6 * 2048 + 8192)
    diff = as_json("diff", "good.jsonl", "new.jsonl")
    assert (diff["verdict"], diff["changes"], diff["before_ns"]) == ("changed", [], None)
    assert [diff["peaks"][m]["delta_bytes"] for m in ("l1", "dram")] == [5 * 2048, 0]
    assert "1 changed" in cli("baseline", "new.jsonl", "-o", "t.json", "--update").out
    assert any("Peak L1 fell" in warning for warning in check(0)["warnings"])


def test_a_peak_that_grew_names_the_line_whose_tensors_grew(check, cli):
    cause = "10.2 kB more is in 32x128 BFLOAT16 tensors, made at up/model.py:11"
    check(keep=True)
    failed = cli("check", "new.jsonl", "--targets", "t.json", code=1)
    for said in (failed, cli("diff", "good.jsonl", "new.jsonl")):
        assert cause in " ".join(said.out.split())


def chain(name, *, repeats, odd_at=None, restart=False):
    plan = MadePlan()
    x = first = plan.write(32, 64)
    for n in range(repeats):
        x = plan.op("SoftmaxDeviceOperation", first if restart else x, at=1)
        x = plan.op("TypecastDeviceOperation", x, at=2, into=x) if n == odd_at else x
        x = plan.binary(plan.unary(x, at=3, into=x), x, at=4, into=x)
    return tenspeed.load(plan.save(Path(f"{name}.jsonl")))


def test_repeats_that_feed_each_other_are_not_taken_for_passes(cli):
    changes = tenspeed.diff(chain("a", repeats=3), chain("b", repeats=4)).changes
    assert [(one.kind, one.calls) for one in changes] == [("added", 1)] * 3


@pytest.mark.parametrize("odd_at", range(4))
def test_an_op_that_hides_the_passes_is_one_change(cli, odd_at):
    before, after = (chain(f"{n}", repeats=4, odd_at=n, restart=True) for n in (None, odd_at))
    [change] = tenspeed.diff(before, after).changes
    assert (change.kind, change.source.line, change.calls) == ("added", 2, 1)


def test_every_output_leads_with_the_line(check, cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    flags = "--targets", "t.json", "--junit", "j.xml", "--markdown", "m.md", "--db", "h.db"
    shown = cli("check", model("new", fidelity="LoFi"), *flags, code=1)
    assert "\nup/model.py:11: ttnn.linear\n  changed" in shown.out
    assert "::error title=tenspeed check::up/model.py:11: changed" in shown.out
    assert "Not recorded" in shown.err
    [failure] = ElementTree.parse("j.xml").iter("failure")
    assert failure.text.startswith("up/model.py:11: changed")
    assert failure.text.endswith("fidelity HiFi2 -> LoFi")
    cli("diff", "good.jsonl", "new.jsonl", "--markdown", "d.md")
    for page in ("m.md", "d.md"):
        assert "\n| `up/model.py:11` | changed" in Path(page).read_text()


def test_an_unfinished_plan_fails_and_is_no_baseline(check, cli):
    [stop] = check(refused=True)["failures"]
    assert (stop["kind"], stop["source"]["line"]) == ("missing", 40)
    assert "Shapes do not match" in cli("check", "new.jsonl", "--targets", "t.json", code=1).out
    assert "unfinished" in cli("baseline", "new.jsonl", "-o", "u.json", code=2).err
    assert "unfinished" in cli("diff", "good.jsonl", "new.jsonl", code=2).err
    assert not Path("u.json").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check good.jsonl --targets timed.json", "holds measured"),
        ("baseline good.jsonl -o timed.json --update", "holds measured"),
        ("check timed.csv --targets t.json", "is from a plan"),
        ("baseline timed.csv -o t.json --update", "is from a plan"),
        ("diff good.jsonl timed.csv", "Compare two plans"),
        ("baseline timed.csv good.jsonl -o x.json", "Name it alone"),
        ("check p150.jsonl --targets t.json", "is for n150"),
        ("check other.jsonl --targets t.json", "another model"),
        ("check good.jsonl --targets t.json --export x.json", "Drop --export"),
        ("check good.jsonl --targets t.json --like galaxy", "Drop --like"),
        ("layers good.jsonl --end-to-end-ms 3", "Drop --end-to-end-ms"),
    ],
)
def test_what_cannot_be_compared_is_refused(check, cli, line, cause):
    made.write(Path("timed.csv"), made.eager(made.op("Matmul", 1000)))
    cli("baseline", "timed.csv", "-o", "timed.json")
    model("p150", board="p150")
    chain("other", repeats=4)
    assert cause in " ".join(cli(*line.split(), code=2).err.split())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda record: record.update(version=3), "Upgrade tenspeed"),
        (lambda record: record["plan"]["ops"].pop(), "not listed"),
        (lambda record: record["plan"]["runs"][0]["layer_edges"].pop(), "do not fit"),
    ],
)
def test_spoilt_targets_are_refused(check, cli, spoil, cause):
    targets = json.loads(Path("t.json").read_text())
    spoil(targets["_tenspeed"])
    Path("t.json").write_text(json.dumps(targets))
    assert cause in " ".join(cli("check", "good.jsonl", "--targets", "t.json", code=2).err.split())


def test_every_command_takes_blocks_that_feed_each_other_for_one_pass(as_json):
    plan = MadePlan()
    x, weight = plan.write(64, 64), plan.write(64, 64)
    for _ in range(3):
        x = plan.matmul(x, weight, at=1)
        for line, name in enumerate(("UnaryDeviceOperation", "SoftmaxDeviceOperation"), 2):
            with plan.call("ttnn.made_up", at=line):
                x = plan.op(name, x)
    path = plan.save(Path("p.jsonl"))
    report, layers = as_json("report", path), as_json("layers", path)
    assert (report["passes"], report["totals"]["ops"]) == (1, 9)
    assert (layers["passes"], layers["layers"]) == (1, 3)


def test_a_plan_keeps_its_board(as_json):
    plan = MadePlan()
    plan.matmul(plan.write(64, 64), plan.write(64, 64))
    report = as_json("report", plan.save(Path("p.jsonl")), "--arch", "p150")
    assert report["board"]["name"] == "n150"
    assert "--arch p150 is ignored" in report["warnings"][0]


def test_a_plans_layers_have_floors_and_no_times(cli, as_json):
    found = as_json("layers", model("good"), "--model-layers", "10")
    assert (found["passes"], found["layers"], found["ops_per_layer"]) == (2, 3, 4)
    matmul = found["groups"]["decoder-mid"]["MatmulDeviceOperation_1"]
    assert matmul["kernel_duration"] is None
    assert matmul["floor_ns"] > 0
    assert {key for key, value in found["projection"].items() if value is not None} == {
        "layers",
        "floor_ns",
    }
    assert "/s" not in cli("layers", "good.jsonl").out


def test_ops_around_equal_passes_are_compared_only_if_they_differ(as_json):
    same = as_json("diff", model("a", after=True), model("b", after=True))
    assert not [one for one in same["warnings"] if "outside the pass" in one]
    added = as_json("diff", model("a"), model("b", after=True))
    assert told(added["changes"]) == [("added", 30, 1)]
