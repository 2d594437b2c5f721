"""Which causes become findings, which ops rules are shown, and how gaps are shared out."""

from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

import made
import tenspeed
from made import eager, matmul, op, spell, tensor
from made_plan import MadePlan
from made_sites import described, planned, site, timed
from tenspeed.explain.findings import gaps, rank
from tenspeed.explain.findings.cause import Cause
from tenspeed.explain.findings.setup import without_setup
from tenspeed.explain.findings.sites import _folded, sites_of

X = tensor(64, 96)


def ops(*names):
    return [timed(site(described(name, [X], [X]), n), 1000) for n, name in enumerate(names)]


def cause(*among, ns=100, **more):
    return Cause("Topic", [one.site for one in among], [], "", lambda _: ns, **more)


def priced(among, *causes):
    times = {one.site: one for one in among}
    return [rank._finding("rule", tally, times) for tally in rank._priced(causes, times)]


def test_a_cause_is_no_more_than_it_says():
    [one] = ops("Unary")
    plain = cause(one)
    assert (plain.changes_numerics, plain.of_the_call, plain.tunes) == (False,) * 3
    assert [(found.saving_ns, found.changes_numerics) for found in priced([one], plain)] == [
        (100, False)
    ]


@pytest.mark.parametrize(
    ("how", "found"), [({}, [(10, 12), (11, 12)]), ({"by_op": False}, [(10, 11, 12)])]
)
def test_causes_are_told_apart_by_their_first_ops_name_unless_they_say_not(how, found):
    among = a, b, c = ops("Unary", "Softmax", "Reduce")
    assert [one.op_ids for one in priced(among, cause(a, c, **how), cause(b, c, **how))] == found


def test_the_example_is_the_earliest_cause_of_the_costliest_kind():
    among = ops("Softmax", *["Unary"] * 6)
    causes = [
        replace(cause(*(among[n] for n in places), by_op=False), evidence=[str(places)])
        for places in ((0,), (2, 3), (1, 6), (4, 5))
    ]
    assert [one.evidence for one in priced(among, *causes)] == ["(1, 6)"]


def test_an_op_that_becomes_its_twin_keeps_only_the_faults_that_the_twin_has():
    among = slow, twin, other = ops("Unary", "Unary", "Unary")
    priced(among, cause(slow, twin=twin.site))
    assert [one.op_ids for one in priced(among, cause(slow), cause(other))] == [(12,)]
    assert [one.op_ids for one in priced(among, cause(slow), cause(twin))] == [(10, 11)]
    assert [one.op_ids for one in priced(among, cause(slow, other))] == [(10, 12)]


@pytest.mark.parametrize(
    ("places", "of_the_call", "found"),
    [
        ([0], False, False),
        ([0], True, True),
        ([1], False, True),
        ([0, 1], False, False),
        ([0, 2], False, True),
        ([1, 2], False, True),
    ],
)
def test_what_ttnn_chose_inside_a_call_is_no_cause_unless_the_change_is_to_the_call(
    places, of_the_call, found
):
    plan = MadePlan()
    with plan.call("ttnn.softmax"):
        y = plan.op(
            "SoftmaxDeviceOperation", plan.op("TransposeDeviceOperation", plan.write(64, 96))
        )
    plan.unary(y)
    among = [timed(one, 1000) for one in planned(plan)]
    doubtful = cause(*(among[n] for n in places), of_the_call=of_the_call)
    assert len(priced(among, doubtful, replace(cause(among[2]), topic="Other"))) == 1 + found


@pytest.mark.parametrize(("total_ns", "least_ns"), [(50_000, 1000), (400_000, 4000)])
def test_a_finding_saves_at_least_1_us_and_a_hundredth_and_the_largest_is_first(
    monkeypatch, total_ns, least_ns
):
    def rule(sites):
        for ns in (least_ns - 1, least_ns, 2 * least_ns):
            yield Cause(f"{ns}", [sites.pop()], [], "", lambda _, ns=ns: ns)

    monkeypatch.setattr(rank, "RULES", [rank.Rule(rule)])
    rows = eager(*spell("abcd", 2**13, a=total_ns - 3 * 2**13))
    assert [one.saving_ns for one in made.analyse(rows).findings] == [2 * least_ns, least_ns]


def test_a_plans_finding_names_its_costliest_line_first_and_only_some_rules_trust_estimates(
    tmp_path,
):
    plan = MadePlan()
    for rows, line in ((2048, 10), (8192, 11)):
        x = plan.write(rows, 512, layout="ROW_MAJOR")
        plan.read(plan.op("TransposeDeviceOperation", x, shape=(512, rows), cores=1, at=line))
    found = tenspeed.report(tenspeed.load(plan.save(tmp_path / "plan.jsonl"))).findings
    [few_cores] = (one for one in found if one.rule == "few_cores")
    assert [source.line for source in few_cores.sources] == [11, 10]
    assert "above_floor" not in {one.rule for one in found}


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("H" + "ab" * 11 + "T", [*range(24)]),
        ("H" + "ab" * 11 + "TU", [0, 1, 2, *[3, 4] * 9, 21, 22, 23, 24]),
        ("GH" + "abc" * 7 + "abT", [0, 1, 2, 3, 4, *[5, 6, 7] * 5, *range(20, 26)]),
    ],
)
def test_the_middle_repeats_of_over_24_ops_fold_into_the_second(text, places):
    assert _folded(text).to_list() == places


def test_a_site_has_its_sound_calls_and_an_op_with_none_keeps_its_id():
    rows = eager(op("Unary", 3000, CORE_COUNT=""), op("Softmax"), op("Reduce", CORE_COUNT=8))
    rows[1][made.KERNEL] = ""
    report = made.analyse(rows)
    found = sites_of(report.in_scope, report.costs)
    assert [
        (one.kernel_ns, one.site.sound, len(one.site.ids), one.site.cores) for one in found
    ] == [
        (3000, True, 1, 64),
        (0, False, 1, 64),
        (10_000, True, 1, 8),
    ]


def tilize(*shape):
    return op("Tilize", inputs=[tensor(*shape)], outputs=[tensor(*shape)])


MATMUL = matmul(64, 96, 160, 1000)
BATCHED = op("Matmul", inputs=[tensor(2, 64, 96), tensor(2, 96, 32)], outputs=[tensor(2, 64, 32)])


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ([tilize(96, 160), tilize(64, 96), MATMUL, tilize(96, 160)], [1, 2, 3]),
        ([tilize(96, 96), matmul(96, 96, 96, 1000)], [0, 1]),  # it may be the input
        ([tilize(2, 96, 32), BATCHED], [0, 1]),
        ([op("Tilize", outputs=[]), MATMUL], [0, 1]),
    ],
)
def test_opening_conversions_are_set_up_if_they_make_only_weights(steps, kept):
    report = made.analyse(eager(*steps))
    assert without_setup(report.in_scope, report.costs.trace)["position"].to_list() == kept


def waits(*gaps_ns, **columns):
    """Of ops 1, 2 and so on, after an op 0 with a long gap."""
    usual = {"chip": 0, "chips": 2, "replay": None, "compile_ns": None, "host_before_ns": 0}
    table = pl.DataFrame({"gap_ns": [9000, *gaps_ns]}).with_row_index("position")
    for name, value in (usual | columns).items():
        values = value if isinstance(value, list) else [value] * len(table)
        table = table.with_columns(pl.Series(name, values, pl.Int64))
    return table.with_columns(id="position")


def found_in(table, hosts=(), passes=()):
    """`hosts` are (position, name, ns), and `passes` (start, kind)."""
    trace = SimpleNamespace(passes=[SimpleNamespace(start=at, kind=kind) for at, kind in passes])
    schema = {"position": pl.Float64, "name": pl.String, "host_ns": pl.Int64}
    host_ops = pl.DataFrame(hosts, schema, orient="row").with_row_index("id", 50)
    return {one.rule: one for one in gaps.findings(trace, table, table, host_ops)}


def test_dispatch_is_a_gap_from_2_us_to_10_ms_and_a_replay_leaves_1_us():
    found = found_in(waits(1999, 2000, 10**7, 10**7 + 1))["tracing"]
    assert (found.op_ids, found.saving_ns, found.changes_numerics) == ((2, 3), 10**7, False)


@pytest.mark.parametrize(("chips", "saved"), [(1, 7000), (2, 9000)])
def test_chips_with_ops_of_their_own_wait_at_the_same_time(chips, saved):
    table = waits(3000, 4000, 5000, chips=chips, chip=[0, 0, 1, 1])
    assert found_in(table)["tracing"].saving_ns == saved


def test_only_gaps_inside_warm_passes_are_dispatch():
    passes = (2, "cold"), (4, "warm"), (6, "warm")
    assert found_in(waits(*[5000] * 7), passes=passes)["tracing"].op_ids == (5, 7)
    assert found_in(waits(*[5000] * 3), passes=[(0, "warm"), (2, "warm")])["tracing"].op_ids == (
        1,
        3,
    )


@pytest.mark.parametrize(("compile_ns", "rules"), [(5000, {"tracing"}), (5001, set())])
def test_dispatch_is_not_told_of_where_compiling_takes_longer(compile_ns, rules):
    found = found_in(waits(5000, 9000, compile_ns=[700, None, compile_ns]))
    assert found.keys() == {"compilation", *rules}
    compilation = found["compilation"]
    assert (compilation.saving_ns, compilation.changes_numerics) == (700 + compile_ns, False)


@pytest.mark.parametrize(("host_ns", "saved"), [(9000, 5001), (100, 160)])
def test_host_ops_save_the_chips_idle_time_or_their_own_if_that_is_less(host_ns, saved):
    hosts = [
        (0.5, "a", 10),
        (0.6, "b", 20),
        (0.7, "c", 30),
        (1.5, "d", host_ns),
        (4, "after", 10**6),
    ]
    found = found_in(waits(5000, 3000, 3000, host_before_ns=[900, 8000, 1, 0]), hosts)
    fallback = found["host_fallback"]
    assert fallback.title == "Ops on the host: d, c, b and 1 more (4 ops)"
    assert (fallback.saving_ns, fallback.changes_numerics) == (saved, False)
    assert found["tracing"].op_ids == (3,)
    assert not found_in(waits(5000, host_before_ns=1))
    assert not found_in(waits(100), hosts)


@pytest.mark.parametrize(("one_by_one", "shown"), [(True, [0, 1]), (False, [0, 1, 2])])
def test_a_rule_about_single_ops_sees_each_once_and_its_cause_holds_for_those_alike(
    one_by_one, shown
):
    first, other, again = (one.site for one in ops("Unary", "Softmax", "Unary"))
    again.like, seen = first, []

    def find(sites):
        seen.extend(one.position for one in sites)
        return [Cause("Topic", [one], [], "", sum) for one in sites if one.name == "Unary"]

    found = rank._causes(rank.Rule(find, one_by_one), [first, other, again])
    assert ([one.sites[0] for one in found], seen) == ([first, again], shown)
