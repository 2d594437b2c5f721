"""Which passes of a run are measured, and what is said of them."""

import pytest

import made
import tenspeed
from made import Run, eager, op, replayed, signpost, spell
from tenspeed.compare.sample import sample_of
from tenspeed.formats.targets import Method

MODEL = "h abc abc t"


def sample(rows, *method, **options):
    return sample_of(made.load(rows), Method(*method), **options)


def test_warm_passes_are_averaged_and_a_cold_one_is_left_out():
    cold = [one | {"wait": 10**9} for one in spell(MODEL, 500)]
    taken = sample(eager(*cold, *spell(MODEL, 1000), *spell(MODEL, 3000)))
    assert (taken.taken, taken.times_ns) == ("passes 2, 3 of 3 (warm)", [2000] * 8)
    assert taken.gaps_ns == 7 * 1000


def test_eager_ops_beside_a_lone_replay_are_said_to_be_left_out():
    run = Run()
    captured = run.capture(*spell("abc"))
    run.eager(*spell("xy", 4000))
    run.replay(captured)
    taken = sample(run.rows)
    assert len(taken.ops) == 3
    assert any("without 2 eager ops (8.00 µs)" in text for text in taken.warnings)
    assert not any("eager op" in text for text in sample(replayed(spell(MODEL))).warnings)


def test_tt_metals_figures_say_which_passes_they_are_from():
    assert sample(replayed(spell(MODEL), replays=2), "tt-metal").taken == (
        "pass 3 of 3 (replay), and kernel times but the collectives' from pass 1"
    )
    assert sample(eager(*spell(MODEL)), "tt-metal").taken == "pass 1 of 1 (warm)"


def test_tt_metal_takes_the_gap_of_the_slowest_chip_or_of_the_first_of_equals():
    rows = eager(op("A", {0: 10, 1: 10}), op("B", {0: 20, 1: 40}), op("C", {0: 30, 1: 30}))
    rows = [row | {made.GAP: 500 + row["DEVICE ID"]} for row in rows]
    assert sample(rows, "tt-metal").calls["op_to_op"].to_list() == [None, 501, 500]


@pytest.mark.parametrize(("start", "end"), [("go", None), (None, "go")])
def test_a_part_between_signposts_is_named(start, end):
    rows = eager(*spell("abc"), signpost("go"), *spell("wxyz"))
    taken = sample(rows, None, start, end)
    assert len(taken.ops) == (4 if start else 3)
    assert "go" in taken.taken


def test_what_surrounds_a_lone_replay_is_left_out():
    run = Run().eager(*spell("uv"))
    rows = run.replay(run.capture(*spell("abc"))).eager(*spell("w")).rows
    taken = sample(rows)
    assert (taken.kind, taken.ops["name"].to_list()) == ("replay", ["a", "b", "c"])


def test_bare_repeats_are_passes_unless_they_are_said_to_be_layers():
    rows = eager(*spell("abc abc"))
    assert sample(rows).taken == "passes 1, 2 of 2 (warm)"
    assert sample(rows, layered=True).taken == "pass 1 of 1 (warm)"
    assert sample(replayed(spell("abc")), layered=True).passes == 2


def test_an_overlap_is_a_gap_of_nothing():
    rows = replayed(spell("ab"))
    rows[-1][made.GAP] = -50
    assert sample(rows).calls["op_to_op"].to_list() == [None, 0]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("x" + "ijklmnop" * 3 + "y" + "abcdefgh" * 4 + "z", ["The head has 3 layers"]),
        ("x" + "ijkl" * 3 + "y" + "abcdefgh" * 4 + "z", []),
    ],
)
def test_layers_in_the_head_are_pointed_out_but_a_short_loop_is_not(model, words):
    warnings = sample(eager(*spell(model))).warnings
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


def test_results_print_without_their_tables():
    trace = made.load(eager(*spell("h" + "abc" * 3 + "t")))
    made_targets = tenspeed.baseline(trace)
    results = (
        *(tenspeed.layers(trace), made_targets, tenspeed.check(trace, made_targets.targets)),
        *(tenspeed.diff(trace, trace), sample_of(trace, Method())),
    )
    for text in map(repr, results):
        assert not any(word in text for word in ("┌", "=Sample(", "[Sample(", "Description("))
        assert len(text) < 1000
