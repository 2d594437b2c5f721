"""Ops that differ in little share their costs and causes, and must lose nothing by it."""

import pytest

from made import analyse, eager, matmul, op
from tenspeed.ops.attributes import pairs_of
from tenspeed.ops.settings import Settings, settings_in

SLOW_NS = 900_000


def blocked(inner, ns=SLOW_NS, **more):
    config = f"MatmulMultiCoreReuseMultiCastProgramConfig(in0_block_w={inner};per_core_M=2)"
    attributes = {"label": more.pop("label", 0), "program_config": config}
    return matmul(512, 1024, 1024, ns, attributes=attributes, **more)


def ids_of(report, rule):
    return [row for one in report.findings if one.rule == rule for row in one.op_ids]


def test_ops_that_differ_in_an_unread_attribute_are_costed_once_but_stay_distinct():
    report = analyse(eager(*(blocked(1, label=n) for n in range(3))), everything=True)
    assert report.costs.first_like == [0, 0, 0]
    assert len(report.distinct) == 3
    assert report.column("attr:label").to_list() == [0, 1, 2]


def test_each_like_op_has_the_cause_with_its_own_id_and_time():
    rows = eager(blocked(1, label=0), blocked(1, 2 * SLOW_NS, label="x", CORE_COUNT=64))
    rows[1]["ATTRIBUTES"] = rows[1]["ATTRIBUTES"].replace("label", "index")  # so it is no twin
    (finding,) = (f for f in analyse(rows, everything=True).findings if f.rule == "matmul_config")
    assert finding.op_ids == (2, 3)
    assert finding.evidence.startswith("ID 3 (512x1024x1024) takes 1.80 ms")


def test_a_setting_or_a_core_count_of_its_own_gives_an_op_its_own_causes():
    rows = eager(blocked(4), blocked(1), blocked(4, label=1, CORE_COUNT=4))
    report = analyse(rows, everything=True)
    assert ids_of(report, "matmul_config") == [3]
    assert ids_of(report, "few_cores") == [4]


def test_an_op_with_only_unread_attributes_is_not_taken_for_one_with_none():
    rows = eager(op("AllGather", attributes={"label": 1}), op("AllGather"))
    assert analyse(rows, everything=True).costs.first_like == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "{'a': '1'; 'in0_block_w': '4'; 'z': '2'}",
        "{'a': '1', 'in0_block_w_': '4'}",
        "{'a': '1';'in0_block_w':'4'}",
        "{'a': '1'; 'c': \"['x'; 'y'; C(in0_block_w_ = 4)]\"; 'z': '2'}",
    ],
)
def test_a_setting_is_kept_however_its_pair_is_spelt(text):
    assert settings_in(pairs_of(text)).matmul.inner_block == 4


def test_settings_cannot_be_declared_where_they_might_be_missed():
    with pytest.raises(TypeError, match=r"Move Late to tenspeed\.ops\.settings"):

        class Late(Settings): ...
