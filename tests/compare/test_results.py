"""What `layers`, `check` and `diff` return, beside their verdicts."""

import re
from dataclasses import fields, replace

import polars as pl
import pytest
from msgspec import structs
from pytest import approx

import made
import tenspeed
from made import GAP, KERNEL, eager, replayed, spell
from made_plan import MadePlan
from made_sample import sample
from tenspeed.compare.check import method_for
from tenspeed.compare.outline import outline_of
from tenspeed.compare.pairs import paired, run_set_of, untimed, with_bounds_settled
from tenspeed.compare.sample import sample_of
from tenspeed.formats.targets import Method

MODEL = "hi abc abc abc tuv"


@pytest.fixture(scope="module")
def trace():
    return made.load(eager(*spell(MODEL)))


@pytest.fixture
def plan(tmp_path):
    def load(text="abc", board="n150", spare=0, chained=False, uploads=False):
        """An op for each letter. A word's first op reads the input, unless they are `chained`."""
        one = MadePlan(board)
        first = x = one.write(32, 64)
        one.write(32, 32, memory="L1", bank_bytes=1000 + spare)
        for word in text.split():
            x = x if chained else first
            if uploads:
                one.write(32, 32)
            for letter in word:
                x = one.op(letter, x, at=ord(letter))
        return tenspeed.load(one.save(tmp_path / "plan.jsonl"))

    return load


def test_a_result_prints_its_answers_and_none_of_its_workings(trace, plan):
    results = [sample_of(trace, Method()), tenspeed.layers(trace)]
    for run in (trace, plan()):
        targets = tenspeed.baseline(run)
        results += targets, tenspeed.check(run, targets.targets), tenspeed.diff(run, run)
    workings = {"verdicts", "sample", "samples", "targets", "match", "found", "before", "after"}
    workings |= {"calls", "descriptions", "lost", "lines", "planned", "keyed", "damaged"}
    for result in results:
        tables = {
            f.name for f in fields(result) if isinstance(getattr(result, f.name), pl.DataFrame)
        }
        assert not (workings | tables) & set(re.findall(r"[( ](\w+)=", repr(result)))


@pytest.mark.parametrize(
    ("how", "layers"), [({}, 0), ({"chained": True}, 3), ({"chained": True, "uploads": True}, 0)]
)
def test_a_plans_repeats_are_layers_if_each_reads_the_last_with_no_transfer(plan, how, layers):
    found = tenspeed.layers(plan("abc abc abc", **how))
    assert (found.layers, found.passes) == (layers, 1 if layers else 3)


@pytest.mark.parametrize(
    ("spare", "passed", "warning"),
    [(1, False, ""), (0, True, ""), (-1, True, "Peak L1 fell by 1 B")],
)
def test_a_peak_fails_by_one_byte_more_and_is_stale_by_one_less(plan, spare, passed, warning):
    targets, now = tenspeed.baseline(plan()).targets, plan(spare=spare)
    found = tenspeed.check(now, targets)
    assert (found.passed, "".join(found.warnings)[:19]) == (passed, warning)
    assert tenspeed.diff(plan(), now).verdict == ("changed" if spare else "same")
    assert tenspeed.diff(plan(), now, filters=["op=a"]).verdict == "same"


def test_a_diff_of_plans_counts_ops_by_group_and_warns_of_another_board(plan):
    found = tenspeed.diff(plan("abc"), plan("abcdd", "p150"), group_by=["op"])
    assert found.groups.row(0) == ("d", 0, 2, 2)
    assert found.groups.row(1)[1:] == (1, 1, 0)
    assert found.warnings == ("The plans are for different boards: n150 and p150.",)


def test_a_plan_is_named_alone(plan):
    with pytest.raises(tenspeed.TenspeedError, match="Name it alone"):
        tenspeed.baseline([plan(), plan()])


def test_a_plans_number_of_layers_settles_that_its_repeats_are_layers(plan):
    run = plan("abc abc")
    assert tenspeed.check(run, tenspeed.baseline(run, num_layers=2).targets, num_layers=2).passed
    assert tenspeed.check(run, tenspeed.baseline(run).targets, num_layers=1).passed


def test_everything_is_one_pass_from_the_first_op():
    run = made.load(replayed(spell("abc")))
    [taken] = tenspeed.diff(run, run, everything=True).before
    assert ("".join(taken.ops["name"]), taken.taken) == ("abcabc", "everything")


def test_what_is_faster_is_warned_of_unless_it_fails_or_the_run_is_damaged(trace):
    targets = tenspeed.baseline(trace).targets
    rows = eager(*spell(MODEL, h=10, i=10, t=10, u=10))
    found = tenspeed.check(made.load(rows), targets)
    assert (found.passed, found.damaged, len(found.stale)) == (True, False, 4)
    assert "which is stale: h_0, i_0, t_0 and 1 more." in found.warnings[-1]
    assert not tenspeed.check(made.load(rows), targets, fail_faster=True).warnings
    rows[-1][KERNEL] = ""
    found = tenspeed.check(made.load(rows), targets)
    assert (found.damaged, "stale" in "".join(found.warnings)) == (True, False)


@pytest.mark.parametrize("given", [Method(), Method(None, "x"), Method(None, None, "y")])
def test_either_signpost_replaces_both_of_those_recorded(trace, given):
    targets, recorded = tenspeed.baseline(trace).targets, Method(None, "a", "b")
    record = structs.replace(targets.record, method=recorded)
    assert method_for(replace(targets, record=record), given) == (
        recorded if given == Method() else given
    )


def test_the_head_and_the_tail_are_counted():
    found = tenspeed.layers(made.load(eager(*spell("hi abcxe abcxe abcxe abcyze abcyze tuv"))))
    assert (found.head_ops, found.layers, found.tail_ops) == (2, 5, 3)
    assert found.totals["group"].to_list()[:2] == ["model-head", "decoder-first"]
    flat = tenspeed.layers(made.load(eager(*spell("a"))))
    assert (flat.head_ops, flat.tail_ops, flat.projection.device_ns) == (0, 0, 10_000)


def test_a_lost_time_takes_the_next_gap_with_it_and_both_are_filled_in():
    rows = eager(*spell(MODEL))
    rows[6][KERNEL] = ""
    assert tenspeed.layers(made.load(rows)).projection.device_ns == approx(14 * 10_000 + 13 * 1000)


def test_with_two_ops_and_no_gap_the_device_time_is_unknown():
    rows = [made.without(row, GAP, made.START, made.END) for row in eager(*spell("ab"))]
    assert tenspeed.layers(made.load(rows)).projection.device_ns is None


@pytest.mark.parametrize(
    ("ns", "partial", "collective", "settled"),
    [
        (500, (False, True), False, (1000, 1000)),
        (1149, (False, True), False, (1000, 1000)),
        (1151, (False, True), False, (1000, 1151)),
        (2000, (False, True), True, (1000, 1000)),
        (2000, (True, True), False, (1000, 1000)),
        (2000, (True, False), False, (2000, 2000)),
        (500, (True, False), False, (1000, 500)),
    ],
)
def test_an_op_that_lacks_a_chip_is_unchanged_unless_its_other_chips_are_far_slower(
    ns, partial, collective, settled
):
    row = {"old_ns": 1000, "ns": ns, "old_partial": partial[0], "partial": partial[1]}
    rows = pl.DataFrame([row | {"old_collective": collective, "collective": collective}])
    assert with_bounds_settled(rows).select("old_ns", "ns").row(0) == settled


@pytest.mark.parametrize(
    ("whole", "short", "left_out"),
    [
        ({}, {}, []),
        ({}, {"lacks_rows": True}, ["b"]),
        ({"lacks_rows": True}, {"lacks_rows": True}, []),
        ({}, {"lost": frozenset([ord("b")])}, ["b"]),
        ({}, {"lost": frozenset([ord("c")])}, []),
    ],
)
def test_an_op_that_one_side_lacks_is_left_out_if_that_side_may_have_lost_it(
    whole, short, left_out
):
    sides = [
        run_set_of([one], one_repeat=False)
        for one in (sample("abc", **whole), sample("ac", **short))
    ]
    for before, after in (sides, sides[::-1]):
        rows = paired(before, after).filter(untimed(before, after))
        assert rows.select(pl.coalesce("name", "old_name")).to_series().to_list() == left_out


def test_runs_of_one_side_that_differ_are_totalled_over_the_ops_that_all_have():
    side = run_set_of([sample("abc"), sample("acxy", {"a": 3000})], one_repeat=False)
    assert (side.totals_ns, side.slots["ns"].to_list()) == ([2000, 4000], [2000, 1000, 1000])
    assert "differ in 3 ops" in side.warnings[0]


def test_a_plans_peak_has_its_ops_own_buffers_and_each_tensors_lines_once(tmp_path):
    plan = MadePlan()
    for line in (5, 5, 6):
        x = plan.write(32, 64, memory="L1", bank_bytes=100, at=line)
    plan.op("a", x, into=x, own_l1_bytes=None)
    plan.op("b", x, into=x, own_l1_bytes=7, at=[1, 2, 3, 4])
    outline, _ = outline_of(
        sample_of(tenspeed.load(plan.save(tmp_path / "p.jsonl")), Method()), Method()
    )
    [run] = outline.runs
    assert (run.l1.bytes, run.l1.op, run.l1.tensors) == (307, 1, {"32x64 BFLOAT16": 300})
    assert run.l1.made_at == {"32x64 BFLOAT16": ["model.py:5", "model.py:6"]}
    assert len(outline.ops[1].code) == 3
