"""Which op made a tensor, and rules that need no times."""

import polars as pl
import pytest
from test_findings import CASES, step

from made import analyse, eager, matmul, op, tensor
from tenspeed.explain.findings.dataflow import flows_through, made_by
from tenspeed.explain.findings.rank import RULES, Rule
from tenspeed.explain.findings.sites import sites_of

A, B, C = tensor(64, 256), tensor(96, 256), tensor(128, 256)
UNTIMED = {rule.find.__name__: rule.find for rule in RULES if isinstance(rule, Rule)}


def untimed_sites(*ops):
    report = analyse(eager(*ops), everything=True)
    times = pl.col("kernel_ns", "chip_min_ns", "chip_mean_ns", "chip_max_ns", "gap_ns")
    blank = report.in_scope.with_columns(pl.when(False).then(times).name.keep())
    return [one.site for one in sites_of(blank, report.costs)]


@pytest.mark.parametrize(("rule", "ops", "ids"), [c[:3] for c in CASES if c[0] in UNTIMED])
def test_a_rule_finds_its_place_with_no_times(rule, ops, ids):
    causes = UNTIMED[rule](untimed_sites(*ops))
    assert sorted(row for cause in causes for site in cause.sites for row in site.ids) == ids


@pytest.mark.parametrize(
    ("inputs", "numbers"),
    [
        ([A], [0]),
        ([B, A], [1]),
        ([A, A], [0, 1]),
        ([tensor(256, 64)], [0]),  # a reshape may be no op
        ([B], []),
        ([tensor(64, 256, dtype="FLOAT32")], []),
        ([], []),
    ],
)
def test_an_input_of_the_same_type_and_size_may_be_the_output(inputs, numbers):
    assert made_by(*untimed_sites(step("Unary", 10, C, A), op("Binary", inputs=inputs))) == numbers


def test_an_op_with_no_output_made_nothing():
    assert made_by(*untimed_sites(op("Unary", inputs=[A], outputs=[]), step("Copy", 10, A))) == []


def test_a_matmuls_weights_are_not_the_last_ops_output():
    assert made_by(*untimed_sites(step("Unary", 10, A), matmul(32, 64, 256, 10))) == []
    assert made_by(*untimed_sites(step("Unary", 10, A), matmul(64, 256, 32, 10))) == [0]


def test_matmuls_with_like_inputs_are_siblings_and_others_a_chain():
    query = matmul(64, 256, 256, 10)
    assert made_by(*untimed_sites(query, matmul(64, 256, 128, 10))) == []
    assert made_by(*untimed_sites(matmul(64, 96, 256, 10), query)) == [0]


@pytest.mark.parametrize(
    ("middle", "last", "flows"),
    [
        ((A, B), [B], True),
        ((C, C), [A], True),  # past an op of another branch
        ((C, B), [B], False),
        ((A, B), [C, B], False),  # only to its second input
    ],
)
def test_a_tensor_flows_through_the_ops_between(middle, last, flows):
    run = step("Unary", 10, A), step("Pad", 10, *middle), op("Binary", inputs=last)
    assert flows_through(untimed_sites(*run)) == flows
