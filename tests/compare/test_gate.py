import json
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

import made
import tenspeed
from made import GAP, KERNEL, REPLAY, SKEW, eager, noisy, op, replayed, spell, tensor

LAYERS = "decoder-first", "decoder-mid"


def model(edit=lambda layer: layer, layers=3):
    """Four matmuls of a layer share a name."""
    names = ["Norm", "Mm", "Mm", "Add", "Mm", "Mm", "Mul", "Out"]
    layer = [
        op(name, 20_000 * (n + 1), inputs=[tensor(32, 32 * (n + 1))]) | {SKEW: 300}
        for n, name in enumerate(names)
    ]
    return [op("Embed") | {SKEW: 300}, *edit(layer) * layers, op("ArgMax") | {SKEW: 300}]


def scaled(factor, *places):
    def edit(layer):
        return [
            one | {"times": {0: round(one["times"][0] * factor)}} if n in places else one
            for n, one in enumerate(layer)
        ]

    return edit


def inserted(at, name="Mm"):
    extra = op(name, 7000, inputs=[tensor(64, 64)]) | {SKEW: 300}
    return lambda layer: [*layer[:at], extra, *layer[at:]]


def run(ops, seed=99):
    return replayed(noisy(ops, random.Random(seed)))


@pytest.fixture
def check(as_json):
    """Checks rows against three runs of the model, and gives the failures."""
    as_json("baseline", *(run(model(), seed) for seed in range(3)), "-o", "targets.json")

    def failures(rows, *flags, code=1):
        result = as_json("check", rows, "--targets", "targets.json", *flags, code=code)
        assert result["passed"] == (code == 0)
        return [(one["group"], one["key"], one["kind"]) for one in result["failures"]]

    return failures


def test_a_rerun_passes_and_five_percent_does_not(check):
    assert check(run(model()), code=0) == []
    assert check(run(model(scaled(1.05, 2)))) == [(group, "Mm_1", "slower") for group in LAYERS]


@pytest.mark.parametrize(("at", "key"), [(0, "Mm_0"), (1, "Mm_0"), (2, "Mm_1"), (8, "Mm_4")])
def test_an_inserted_op_is_one_new_op(check, at, key):
    assert check(run(model(inserted(at)))) == [(group, key, "new") for group in LAYERS]


def test_an_op_inserted_in_one_layer_alone(check):
    ops = model()
    ops.insert(11, op("Copy"))
    assert check(run(ops)) == [("decoder-mid", "Copy_0", "new")]


def test_a_removed_op_is_one_missing_op(check):
    removed = run(model(lambda layer: layer[:1] + layer[2:]))
    assert check(removed) == [(group, "Mm_0", "missing") for group in LAYERS]


def test_moved_and_respelt_ops_and_more_layers_pass(check):
    def edit(layer):
        layer = [one | {"OP CODE": one["OP CODE"] + "DeviceOperation"} for one in layer]
        return [layer[0], layer[3], *layer[1:3], *layer[4:]]

    check(run(model(edit)), code=0)
    check(run(model(layers=7)), code=0)


def test_a_small_slowdown_of_every_op_fails_the_total(check):
    failures = check(replayed(model(scaled(1.02, *range(8)))))
    assert ("decoder-mid", "total", "slower") in failures
    assert len(failures) <= 3


def test_faster_is_a_warning_or_on_request_a_failure(check, cli):
    rows = run(model(scaled(0.9, 0)))
    assert check(rows, "--fail-faster") == [(group, "Norm_0", "faster") for group in LAYERS]
    assert "stale: Norm_0" in cli("check", "t1.csv", "--targets", "targets.json").said


@pytest.mark.parametrize("blanked", [1, 3, 26])
def test_a_lost_time_is_never_a_pass(check, blanked):
    rows = run(model())
    replay = [row for row in rows if row.get(REPLAY)]
    lost = [row for row in replay if row["OP CODE"] == "Mul"] if blanked < 26 else replay
    for row in lost[-blanked:]:
        row[KERNEL] = ""
    failures = check(rows)
    assert ("decoder-mid", "Mul_0", "unmeasured") in failures
    assert len(failures) == {1: 1, 3: 2, 26: 18}[blanked]


def test_gaps_are_judged_only_in_a_replay(check, as_json):
    slow = model(lambda layer: [layer[0] | {"wait": 3000}, *layer[1:]])
    assert check(run(slow)) == [(group, "Norm_0", "slower") for group in LAYERS]
    check(eager(*slow), code=0)
    entries = as_json("baseline", eager(*slow), "-o", "eager.json")["groups"]["decoder-mid"]
    assert [*entries["Norm_0"]] == ["kernel_duration", "kernel_duration_relative_margin"]


def test_an_overlap_is_no_gap_and_a_blank_is_unknown(check):
    def with_gap(gap):
        return [row | {GAP: gap} if row["OP CODE"] == "ArgMax" else row for row in run(model())]

    check(with_gap(-50), code=0)
    assert check(with_gap("")) == [("model-tail", "ArgMax_0", "unmeasured")]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([r | {"DEVICE ARCH": "blackhole"} for r in eager(*model())], "1 Blackhole chip"),
        (eager(*(one | {"times": {0: 1, 1: 1}} for one in model())), "not 2 Wormhole chips"),
        (eager(*spell("h abcd abcd t")), "another model"),
        (eager(*(one | {"INPUT_0_Z_PAD[LOGICAL]": "8[8]"} for one in model())), "batch"),
    ],
)
def test_targets_of_another_chip_or_model_are_called_that(check, cli, rows, words):
    made.write("other.csv", rows)
    assert words in cli("check", "other.csv", "--targets", "targets.json", code=2).err
    before = Path("targets.json").read_bytes()
    assert words in cli("baseline", "t1.csv", "other.csv", "-o", "targets.json", code=2).err
    assert Path("targets.json").read_bytes() == before


def test_the_whole_gate_rarely_fails_by_chance():
    traces = [made.load(eager(*noisy(model(), random.Random(n), 0.02))) for n in range(40)]
    checks = [
        tenspeed.check(trace, tenspeed.baseline(traces[n : n + 3]).targets)
        for n in range(0, 40, 8)
        for trace in traces[n + 3 : n + 8]
    ]
    assert sum(not one.passed for one in checks) <= 1


def test_margins_follow_the_noise_and_allow_for_short_ops(as_json):
    def margins(spread):
        ops = [*model(), op("Tiny", 400)]
        runs = [eager(*noisy(ops, random.Random(n), spread)) for n in range(3)]
        tail = as_json("baseline", *runs, "-o", "t.json")["groups"]["model-tail"]
        return [entry["kernel_duration_relative_margin"] for entry in tail.values()]

    assert margins(0) == [0.025, 0.25]
    assert 0.09 < margins(0.03)[0] < 0.25


def test_one_run_is_less_sure(as_json):
    for rows in (run(model()), eager(*spell("abc"))):
        assert "less sure" in as_json("baseline", rows, "-o", "t.json")["warnings"][0]


def test_no_target_is_made_from_no_data(cli):
    rows = eager(*spell("abc"))
    rows[1][KERNEL] = ""
    made.write("t.csv", rows)
    assert "no run has a time for b_0" in cli("baseline", "t.csv", "-o", "t.json", code=2).err
    assert "twice" in cli("baseline", "t.csv", "./t.csv", "-o", "t.json", code=2).err
    assert not Path("t.json").exists()


def test_an_update_changes_only_what_no_longer_holds(check, as_json):
    old = json.loads(Path("targets.json").read_text())
    old["decoder-mid"]["Mm_3"] |= {"op_name": "FF2", "kernel_duration_relative_margin": 0.07}
    Path("targets.json").write_text(json.dumps(old))
    rows = run(model(lambda layer: inserted(5)(scaled(1.2, 0)(layer))[:-1]))
    edits = as_json("baseline", rows, "-o", "targets.json", "--update")["edits"]
    assert {(e["key"], e["kind"]) for e in edits} == {
        *(("Norm_0", "changed"), ("Mm_3", "added"), ("Mm_4", "renamed"), ("Out_0", "removed"))
    }
    new = json.loads(Path("targets.json").read_text())
    assert new["decoder-mid"]["Mm_4"] == old["decoder-mid"]["Mm_3"]
    assert new["decoder-mid"]["Add_0"] == old["decoder-mid"]["Add_0"]
    check(rows, "--fail-faster", code=0)


def test_an_update_mends_a_total(check, cli):
    rows = replayed(model(scaled(1.02, *range(8))))
    assert (
        "changed"
        in cli("baseline", made.write("t.csv", rows), "-o", "targets.json", "--update").out
    )
    check(rows, code=0)


def test_the_way_of_measuring_is_recorded(as_json):
    def rows(factor):
        return replayed(model(scaled(factor, 0)), warm_up=model())

    as_json("baseline", rows(2), "-o", "t.json", "--like", "tt-metal")
    assert as_json("check", rows(3), "--targets", "t.json")["passed"]


def test_junit_markdown_and_the_export(check):
    name = "<b>@team|`x`&\x01"
    flags = "--junit", "j.xml", "--markdown", "m.md", "--export", "e.json"
    check(replayed(model(lambda layer: inserted(3, name)(scaled(2, 0)(layer)))), *flags)
    suites = ElementTree.parse("j.xml").getroot()
    failed = [case for case in suites.iter("testcase") if case.find("failure") is not None]
    assert [case.get("name") for case in failed[:2]] == [
        "Norm_0 kernel_duration",
        "<b>@team|`x`&?_0 new",
    ]
    assert suites.get("failures") == "4"
    page = Path("m.md").read_text(encoding="utf-8")
    assert page.startswith("### Failed: 2 slower, 2 new")
    assert "| `<b>@team\\|'x'&?_0` |" in page
    export = json.loads(Path("e.json").read_text())
    assert export["decoder-mid"]["Norm_0"] == {
        "kernel_duration": 40_000,
        "op_to_op": 1000,
        "first_to_last_start": 300,
    }
    assert export["model-tail"] == {"ArgMax_0": {"kernel_duration": 10_000, "op_to_op": 1000}}


def test_a_layer_lost_from_the_replay_is_missing(check):
    rows = run(model())
    assert {kind for _, _, kind in check(rows[:-9] + rows[-1:])} == {"missing"}


def test_a_time_of_nothing_is_no_time(check):
    assert check(run(model(scaled(0, 0)))) == [(g, "Norm_0", "unmeasured") for g in LAYERS]


def test_a_faster_op_neither_hides_the_total_nor_renews_its_group(check, as_json):
    slower = scaled(1.02, *range(7))
    assert ("decoder-mid", "total", "slower") in check(
        replayed(model(lambda layer: scaled(0.5, 7)(slower(layer))))
    )
    edits = as_json("baseline", run(model(scaled(0.5, 7))), "-o", "targets.json", "--update")
    assert [edit["key"] for edit in edits["edits"]] == ["Out_0", "Out_0"]


def test_the_twin_of_an_op_is_one_new_op(check):
    twice = run(model(lambda layer: [*layer[:2], *layer[1:]], layers=8))
    assert check(twice) == [(group, "Mm_1", "new") for group in LAYERS]


def test_a_layer_that_is_always_slower_is_no_noise(as_json):
    ops = model(layers=5)
    ops[18] |= {"times": {0: 60_000}}
    made_of = as_json("baseline", *(run(ops, seed) for seed in range(3)), "-o", "t.json")
    assert made_of["groups"]["decoder-mid"]["Mm_0"]["kernel_duration_relative_margin"] < 0.04


def test_edits_by_hand_are_respected(check, as_json):
    targets = json.loads(Path("targets.json").read_text())
    del targets["decoder-first"]
    targets["decoder-mid"]["Copy_0"] = targets["decoder-mid"]["Out_0"] | {"kernel_duration": 7000}
    Path("targets.json").write_text(json.dumps(targets))
    rows = run(model(inserted(3, "Copy")))
    check(rows, code=0)
    assert (
        "decoder-first" not in as_json("baseline", rows, "-o", "targets.json", "--update")["groups"]
    )
