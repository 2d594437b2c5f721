"""`check` and `baseline` on runs that were cut short or lost their times."""

import random

import pytest

import damage
import made
import tenspeed
from made import KERNEL, eager, op, replayed, spell

CLIP, CLIP_OPS = "traces/clip_encoder_wormhole.csv", 936
MODEL = spell("h" + "abcde" * 6 + "tu")


def kinds(result):
    return {one.kind for one in result.verdicts}


@pytest.mark.parametrize("rows", [CLIP_OPS + 2, CLIP_OPS + 40, 1500, 2 * CLIP_OPS - 1])
def test_clip_cut_in_its_second_pass_has_no_new_op(data, rows):
    whole = damage.read(data / CLIP)
    targets = tenspeed.baseline(damage.load(whole)).targets
    result = tenspeed.check(damage.load(whole[:rows]), targets)
    assert result.passed
    assert not any("update" in warning for warning in result.warnings)
    assert any("unfinished" in warning for warning in result.warnings)


def test_clips_first_600_rows_stop_early(data):
    whole = damage.read(data / CLIP)
    result = tenspeed.check(damage.load(whole[:600]), tenspeed.baseline(damage.load(whole)).targets)
    assert {one.kind for one in result.failures} == {"missing"}
    assert any("the first 600 of the targets' 936 ops" in warning for warning in result.warnings)


@pytest.mark.parametrize("layers", [[17], [5, 6, 7, 8]])
def test_clips_slow_layers_are_named(data, layers):
    whole = damage.read(data / CLIP)
    rows = [
        row | {KERNEL: round(1.2 * float(row[KERNEL]))}
        if (at % CLIP_OPS - 4) // 29 + 1 in layers
        else row
        for at, row in enumerate(whole)
    ]
    result = tenspeed.check(damage.load(rows), tenspeed.baseline(damage.load(whole)).targets)
    named = {title for one in result.failures for title in one.layers}
    assert named == {f"layer {number}" for number in layers}


@pytest.mark.parametrize("ops", [3, 11, 18, 26, 31, 32])
def test_a_run_that_stops_early_says_so_and_is_not_to_become_the_targets(cli, ops):
    tenspeed.baseline(made.load(eager(*MODEL))).write("t.json")
    made.write("t.csv", eager(*MODEL[:ops]))
    said = cli("check", "t.csv", "--targets", "t.json", code=1).said
    assert f"stops early: it has the first {ops} of the targets' 33 ops" in said
    assert "--update" not in said
    assert kinds(tenspeed.check(tenspeed.load("t.csv"), "t.json")) <= {"ok", "missing"}
    assert "stops early" in cli("baseline", "t.csv", "-o", "t.json", "--update").said


def test_fewer_layers_with_no_tail_are_no_cut():
    targets = tenspeed.baseline(made.load(eager(*MODEL[:31]))).targets
    assert tenspeed.check(made.load(eager(*MODEL[:21])), targets).passed


def test_a_baseline_takes_its_ops_from_a_whole_run():
    runs = [made.load(eager(*ops)) for ops in (MODEL[:18], MODEL, MODEL)]
    assert tenspeed.check(runs[1], tenspeed.baseline(runs).targets).passed


@pytest.mark.parametrize("seed", range(3))
def test_a_third_of_the_replayed_rows_blank_is_no_speed_up(cli, tmp_path, seed):
    rows = damage.decode(tmp_path)
    cli("baseline", "decode.csv", "-o", "t.json")
    blanked = damage.blank(rows, random.Random(seed), replays_only=True)
    (tmp_path / "t.csv").write_text(damage.text(blanked))
    assert kinds(tenspeed.check(tenspeed.load("t.csv"), "t.json")) == {"ok", "unmeasured"}
    assert "update" not in cli("check", "t.csv", "--targets", "t.json", code=1).said


@pytest.mark.parametrize(
    ("name", "timed_ns", "kind"),
    [
        ("Matmul", 5000, "unmeasured"),
        ("Matmul", 10_000, "ok"),
        ("Matmul", 20_000, "slower"),  # whatever the other chip took
        ("AllGather", 20_000, "unmeasured"),  # a mean, which the other chip may bring down
    ],
)
def test_an_untimed_chip_leaves_only_a_slowdown_sure(name, timed_ns, kind):
    def rows(ns):
        return replayed([op("Add", {0: 9000, 1: 9000}), op(name, {0: ns, 1: 10_000})])

    blanked = rows(timed_ns)
    blanked[-1][KERNEL] = ""
    result = tenspeed.check(made.load(blanked), tenspeed.baseline(made.load(rows(10_000))).targets)
    found = {(one.key, one.metric): one.kind for one in result.verdicts}
    assert found[f"{name}_0", "kernel_duration"] == kind
