import random
from pathlib import Path

import pytest

import made
import tenspeed
from made import KERNEL, L1, eager, matmul, noisy, op, spell, tensor


def run(ops, seed=0, passes=1):
    return eager(*noisy(ops * passes, random.Random(seed)))


def changes(result):
    return [(one["name"], one["kind"], one["calls"]) for one in result["changes"]]


MODEL = "h abcde abcde abcde t"


def test_reruns_are_the_same_whatever_their_passes(as_json):
    result = as_json("diff", run(spell(MODEL)), run(spell(MODEL), 1, passes=3))
    assert (result["verdict"], result["changes"]) == ("same", [])
    assert result["after_ns"] == pytest.approx(170_000, rel=0.01)
    assert result["interval_ns"][0] < 0 < result["interval_ns"][1]


def test_added_removed_and_slower_ops_come_largest_first(as_json):
    after = spell("h axbce axbce axbce t", x=2000, b=40_000)
    result = as_json("diff", run(spell(MODEL)), run(after, 1))
    assert result["verdict"] == "slower"
    assert changes(result) == [("b", "slower", 3), ("d", "removed", 3), ("x", "added", 3)]
    assert [c["delta_ns"] for c in result["changes"]] == pytest.approx([9e4, -3e4, 6e3], rel=0.02)
    assert result["interval_ns"][0] < 66_000 < result["interval_ns"][1]
    by_layer = [one["delta_ns"] for one in result["layers"]]
    assert by_layer == pytest.approx([0, 22_000, 22_000, 22_000, 0], abs=700)


def test_a_change_in_one_layer_of_many_is_found(as_json):
    ops = spell("h" + "abcde" * 20 + "t")
    slower = [*ops[:32], ops[32] | {"times": {0: 13_000}}, *ops[33:]]
    [change] = as_json("diff", run(ops), run(slower, 1))["changes"]
    assert (change["name"], change["layers"], change["after_id"]) == ("b", ["layer 7"], 34)


def test_a_sure_change_is_a_verdict_although_the_whole_is_noisy(as_json, cli):
    result = as_json("diff", run(spell(MODEL, a=10**6)), run(spell(MODEL, a=10**6, b=13_000)))
    assert result["interval_ns"][0] < 0
    assert result["verdict"] == "slower"
    assert "Slower in 1 op" in cli("diff", "t1.csv", "t2.csv").out


def test_a_slowdown_spread_over_all_ops_is_a_verdict(as_json):
    result = as_json("diff", run(spell(MODEL)), run(spell(MODEL, 10_150), 1))
    assert result["verdict"] == "slower"
    assert sum(one["delta_ns"] for one in result["changes"]) < result["delta_ns"] / 4


def test_other_numbers_of_layers_are_compared_by_one(as_json):
    result = as_json("diff", run(spell(MODEL)), run(spell("hij abcde abcde", c=5000), 1))
    assert [result["before_ns"], result["after_ns"]] == pytest.approx([50_000, 45_000], rel=0.01)
    assert changes(result) == [("c", "faster", 1)]
    assert "one repeat" in result["warnings"][0]


def test_renamed_ops_are_paired(as_json):
    before = [op(name) for name in ("Matmul", "OptimizedConvNew", "BinaryDeviceOperation")]
    after = [op(f"{name}DeviceOperation") for name in ("Matmul", "Conv2d", "BinaryNg")]
    result = as_json("diff", eager(*before), eager(*after))
    assert (result["verdict"], result["changes"], result["ops"]["paired"]) == ("same", [], 3)


def test_it_says_what_changed_about_an_op(as_json, cli):
    def one(ns, block, address, **more):
        config = {"program_config": f"Cfg(in0_block_w={block};address={address})", "seed": address}
        return eager(matmul(more.pop("m", 32), 64, 64, ns, attributes=config, **more))

    after = one(5000, 4, 2, m=64, memory=L1, CORE_COUNT=8, MATH_FIDELITY="LoFi")
    [change] = as_json("diff", one(9000, 1, 1), after)["changes"]
    found = {(d["what"], d["where"]): (d["before"], d["after"]) for d in change["differences"]}
    assert {what for what, _ in found} == {"shape", "cores", "fidelity", "memory", "configuration"}
    assert found["shape", "input 0"] == ("32x64", "64x64")
    assert [where for what, where in found if what == "configuration"] == [
        "program_config.in0_block_w"
    ]
    assert (
        "cores 64 -> 8, fidelity HiFi2 -> LoFi"
        in cli("diff", "t1.csv", "t2.csv", "--markdown", "m.md").said
    )
    assert "| faster | `Matmul` |" in Path("m.md").read_text(encoding="utf-8")


def test_an_untimed_op_is_no_speed_up(as_json):
    after = run(spell("abcdef"))
    after[2][KERNEL] = ""
    result = as_json("diff", run(spell("abcdef")), after)
    assert result["verdict"] == "same"
    assert "Left out of both sides" in result["warnings"][-1]


def test_runs_that_disagree_widen_the_interval(as_json):
    for side, levels in (("a", (9700, 10_000, 10_300)), ("b", (9900, 10_200, 10_500))):
        for ns in levels:
            Path(side, str(ns)).mkdir(parents=True)
            made.write(f"{side}/{ns}/ops_perf_results.csv", run(spell(MODEL, ns), ns))
    Path("a/notes.csv").write_text("not,a,trace\n")
    result = as_json("diff", "a", "b")
    assert (result["verdict"], len(result["before"]["sources"])) == ("same", 3)


def test_other_hardware_is_pointed_out():
    rows = eager(*spell("abc"))
    other = [row | {"DEVICE ARCH": "blackhole"} for row in rows]
    assert "different hardware" in tenspeed.diff(made.load(rows), made.load(other)).warnings[-1]


@pytest.mark.parametrize("layers", [2, 4, 20])
def test_a_layer_that_doubled_is_not_taken_for_noise(as_json, layers):
    before = spell("h" + "abcde" * layers + "t")
    after = [*before[:6], *spell("abcde", 20_000), *before[11:]]
    result = as_json("diff", run(before), run(after, 1))
    assert result["verdict"] == "slower"
    assert sum(one["delta_ns"] for one in result["changes"]) == pytest.approx(50_000, rel=0.02)


def test_layers_that_differ_alike_on_both_sides_are_no_noise(as_json):
    def ops(scale):
        return spell("h") + [o for n in range(1, 7) for o in spell("abcde", n * scale)] + spell("t")

    assert as_json("diff", run(ops(10_000)), run(ops(10_400), 1))["verdict"] == "slower"


def test_a_last_layer_that_changed_beyond_recognition_still_counts(as_json):
    before, after = (
        spell("h abcdefgh abcdefgh abcdefgh t"),
        spell("h abcdefgh abcdefgh abcduvwxyz t"),
    )
    result = as_json("diff", run(before), run(after, 1))
    assert (result["verdict"], result["one_repeat"]) == ("slower", False)


def test_a_row_lost_from_a_replay_is_no_speed_up(as_json):
    rows = made.replayed(spell(MODEL))
    result = as_json("diff", rows, rows[:-1])
    assert (result["verdict"], result["changes"]) == ("same", [])


def test_longer_gaps_are_pointed_out(as_json):
    slow = [one | {"wait": 9000} for one in spell(MODEL)]
    assert (
        "gaps went from"
        in as_json("diff", *map(made.replayed, (spell(MODEL), slow)))["warnings"][0]
    )


def test_a_folder_that_mixes_builds_is_called_that(cli):
    for folder, times in {"main": [1000, 1000], "mixed": [1000, 1000, 1300]}.items():
        Path(folder).mkdir()
        for seed, ns in enumerate(times):
            made.write(f"{folder}/{seed}.csv", run([op("A", ns), op("B", 2000)], seed))
    assert "The runs after take from" in cli("diff", "main", "mixed").said
    assert "mixes builds" not in cli("diff", "main", "main").said


def compared(before, after):
    """Each side is a list of runs, and each run a list of ops, with no noise added."""
    return tenspeed.diff(*([made.load(eager(*ops)) for ops in side] for side in (before, after)))


def both_ways(before, after):
    return compared([before], [after]).verdict, compared([after], [before]).verdict


@pytest.mark.parametrize(
    ("after", "verdicts"),
    [
        pytest.param({"ns": 10_005}, ("same", "same"), id="all ops, within the drift"),
        pytest.param({"ns": 10_200, "a": 1_020_000}, ("slower", "faster"), id="all ops, beyond it"),
        pytest.param({"b": 12_000}, ("slower", "faster"), id="one op, by 0.2% of the total"),
        pytest.param({"b": 10_500}, ("same", "same"), id="one op, by 0.05% of the total"),
        pytest.param({"b": 12_000, "a": 997_000}, ("same", "same"), id="one op, against the total"),
    ],
)
def test_the_verdict_is_reversed_with_the_sides(after, verdicts):
    before = spell(MODEL, a=10**6)
    assert both_ways(before, spell(MODEL, **{"a": 10**6} | after)) == verdicts


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [(10_000, 10_240, False), (10_000, 10_260, True), (1000, 1090, False), (1000, 1110, True)],
)
def test_a_change_is_over_two_and_a_half_percent_and_100_ns(before, after, changed):
    result = compared([spell(MODEL, b=before)], [spell(MODEL, b=after)])
    assert [one.name for one in result.changes] == ["b"] * changed


@pytest.mark.parametrize(("after", "changed"), [(1250, False), (1350, True)])
def test_a_change_is_over_a_hundred_thousandth_of_the_total(after, changed):
    result = compared(*([spell(MODEL, a=10**7, b=ns)] for ns in (1000, after)))
    assert len(result.changes) == changed


@pytest.mark.parametrize(("after", "changed"), [(11_400, False), (11_600, True)])
def test_with_nothing_to_learn_from_fifteen_percent_is_a_change(after, changed):
    assert len(compared([spell("abc")], [spell("abc", b=after)]).changes) == changed


def test_ops_that_never_repeat_show_their_noise_by_their_differences():
    ops = [op(f"Op{n}", 10_000 + 500 * n) for n in range(100)]
    after = [one | {"times": {0: round(one["times"][0] * 1.01)}} for one in ops]
    after[7] = op("Op7", round(13_500 * 1.1))
    result = tenspeed.diff(made.load(run(ops)), made.load(run(after, 1)))
    assert [one.name for one in result.changes] == ["Op7"]


@pytest.mark.parametrize(("runs", "share"), [((1, 1), 2), ((2, 4), 1 / 2 + 1 / 4)])
def test_without_noise_the_interval_is_the_drift(runs, share):
    result = compared(*([spell(MODEL)] * n for n in runs))
    half = 2.576 * 0.002 * 170_000 * share**0.5
    assert result.interval_ns == pytest.approx((-half, half), rel=0.005)


def test_with_nothing_to_learn_from_each_call_has_an_sd_of_two_percent():
    result = compared([spell("ab", a=30_000)], [spell("ab", a=40_000)])
    half = 2.576 * 0.02 * 50_000  # the hypotenuse of 30 and 40 µs
    assert result.changes_interval_ns == pytest.approx((10_000 - half, 10_000 + half), abs=10)


def test_runs_that_disagree_give_a_t_interval_on_their_totals():
    """Totals of 153, 170, 187 µs and of 153, 170, 187, 204 µs: 5 degrees of freedom, t = 4.032."""
    levels = (9000, 10_000, 11_000), (9000, 10_000, 11_000, 12_000)
    result = compared(*([spell(MODEL, ns) for ns in side] for side in levels))
    half = 4.032 * 17_000 * ((2 + 5) / 5 * (1 / 3 + 1 / 4)) ** 0.5
    assert result.interval_ns == pytest.approx((8500 - half, 8500 + half), rel=0.02)


def test_a_small_change_that_no_op_explains_may_be_drift():
    def warned(after, runs=1):
        return any("drift" in w for w in compared([spell(MODEL)] * runs, [after] * 2).warnings)

    assert warned(spell(MODEL, 10_200))
    assert warned(spell(MODEL, 10_200, b=10_700))  # which explains 43%
    assert not warned(spell(MODEL, 10_100, b=10_700))  # 60%
    assert not warned(spell(MODEL, 10_200), runs=2)
    assert not warned(spell(MODEL, 10_010))


@pytest.mark.parametrize(("after", "warned"), [("abcxyzuv", False), ("abwxyzuv", True)])
def test_sides_with_under_half_of_their_ops_in_common_may_be_two_models(after, warned):
    def ops(text):
        return [op(c, inputs=[tensor(32, 32 * ord(c))]) for c in text]

    result = compared([ops("abcdef")], [ops(after)])
    shared = 2 if warned else 3
    assert result.ops == {"paired": shared, "added": 8 - shared, "removed": 6 - shared}
    assert any("one model?" in w for w in result.warnings) == warned


@pytest.mark.parametrize(
    ("before", "after", "warned"),
    [(1000, 1400, False), (1000, 1600, True), (1000, 400, True), (100, 300, False)],
)
def test_gaps_are_pointed_out_if_they_move_by_half_and_by_two_percent(before, after, warned):
    sides = (made.replayed([one | {"wait": ns} for one in spell(MODEL)]) for ns in (before, after))
    assert len(tenspeed.diff(*map(made.load, sides)).warnings) == warned


def test_a_change_has_its_times_and_rows_and_categories_come_largest_first():
    before = [op("Transpose", 9000), matmul(32, 64, 96, 50_000), op("Gone", 700)]
    result = compared([before], [[op("Transpose", 12_000), matmul(32, 64, 96, 30_000)]])
    assert [(c.kind, c.before_ns, c.after_ns, c.before_id, c.after_id) for c in result.changes] == [
        ("faster", 50_000, 30_000, 3, 3),
        ("slower", 9000, 12_000, 2, 2),
        ("removed", 700, None, 4, None),
    ]
    assert result.categories["delta_ns"].to_list() == [-20_000, 3000, -700]
    assert [one.delta_ns for one in result.changes] == [-20_000, 3000, -700]
    assert compared([spell("ab")], [spell("abc")]).changes[0].delta_ns == 10_000


def test_runs_of_one_side_that_differ_in_their_ops_are_aligned_and_pointed_out():
    result = compared([spell("abcd"), spell("axbd", b=12_000)], [spell("abcd")])
    assert result.before_ns == 41_000
    assert any("differ in 2 ops" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("after", "one_repeat"),
    [
        ("h abcdefghi abcdefghi t", True),
        ("h abcdefghi abcdefghi ab t", True),  # a tail may open as a layer does
        ("h abcdefghi abcdefghi abc uvwxyz", False),  # a third of a layer is one
        ("abcdefghi", False),
    ],
)
def test_one_repeat_is_compared_only_if_a_layer_is_really_gone(after, one_repeat):
    before = spell("h abcdefghi abcdefghi abcdefghi t")
    assert compared([before], [spell(after)]).one_repeat == one_repeat


def test_one_op_of_a_short_layer_in_the_tail_is_no_layer():
    assert compared([spell("h abc abc abc t")], [spell("h abc abc u b t")]).one_repeat


def test_one_repeat_is_one_layer_of_each_kind_that_repeats():
    def ops(repeats):
        return spell("h" + "abcdefgh abcdefxyz" * repeats + "t")

    assert compared([ops(2)], [ops(4)]).before_ns == 17 * 10_000


def test_the_interval_of_a_change_follows_the_noise_of_its_calls_and_the_number_of_runs():
    """Among ops with an sd of 1%, one goes from 30 to 40 µs: sds of 300 and 400 ns make 500."""
    rng = random.Random(0)

    def side(runs, extra):
        ops = [op(f"Op{n}", 30_000 + 900 * n) for n in range(60)] + extra
        return [noisy(ops, rng, 0.01) for _ in range(runs)]

    low, high = compared(
        side(4, spell("a", 30_000)), side(4, spell("a", 40_000))
    ).changes_interval_ns
    assert (high - low) / 2 == pytest.approx(2.576 * 500 / 4**0.5, rel=0.2)


def test_a_small_change_in_every_layer_is_found_where_it_would_not_be_in_one():
    """4% is two sds of one call."""
    rng = random.Random(0)
    before, after = (spell("h" + "abcde" * 16 + "t", b=ns) for ns in (10_000, 10_400))
    result = compared(*([noisy(ops, rng, 0.02) for _ in range(4)] for ops in (before, after)))
    assert [(one.name, one.calls) for one in result.changes] == [("b", 16)]


def test_a_replay_beside_an_eager_run_is_pointed_out():
    result = tenspeed.diff(
        *(made.load(f) for f in (made.replayed(spell("ab")), eager(*spell("ab"))))
    )
    assert [warning[:35] for warning in result.warnings] == ["Only some of the runs have a replay"]


@pytest.mark.parametrize(("slowest", "warned"), [(10_400, False), (10_600, True)])
def test_runs_of_one_side_that_differ_by_five_percent_are_pointed_out(slowest, warned):
    result = compared([spell("a", ns) for ns in (10_100, slowest, 10_000)], [spell("a", 10_200)])
    said = "The runs before take from 10.0 µs to 10.6 µs"
    assert [warning[: len(said)] for warning in result.warnings] == [said] * warned
