import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import made
import tenspeed
from made import KERNEL, L1, eager, matmul, noisy, op, spell
from tenspeed.compare import align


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


def side(text):
    return align.OpSequence([(c, c) for c in text], [1] * len(text))


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above = row[:]
        for n, y in enumerate(b, 1):
            row[n] = above[n - 1] + 1 if x == y else max(above[n], row[n - 1])
    return row[-1]


@given(st.text("abc", min_size=1, max_size=15), st.text("abc", min_size=1, max_size=15))
def test_the_alignment_is_a_longest_one(a, b):
    pairs = sorted(align._in_order(side(a), side(b)).items())
    assert len(pairs) == longest_common(a, b)
    assert all(a[i] == b[j] for i, j in pairs)
    assert [j for _, j in pairs] == sorted({j for _, j in pairs})


@pytest.mark.parametrize("seed", range(5))
def test_long_runs_align_within_a_band(monkeypatch, seed):
    monkeypatch.setattr(align, "_MAX_CELLS", 1)
    rng = random.Random(seed)
    before = rng.choices("abcdefgh", k=1500)
    kept = [c for c in before if rng.random() > 0.05]
    after = [x for c in kept for x in (c + "z" * (rng.random() < 0.2))]
    assert len(align._in_order(side(before), side(after))) == len(kept)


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
