"""Corners of judging a run as tt-metal's and Galaxy's tests do."""

import json

import pytest

import made
import tenspeed
from made import KERNEL, eager, op, replayed, spell

ENTRY = {"kernel_duration": 10_000, "kernel_duration_relative_margin": 0.05}


def failures(path, rows, **more):
    path.write_text(json.dumps({f"{name}_0": ENTRY | more for name in "abcd"}))
    return [(one.key, one.kind) for one in tenspeed.check(made.load(rows), path).failures]


@pytest.mark.parametrize(("gap", "failing"), [(1, 0), (2, 4)])
def test_a_gap_of_one_in_galaxys_prefill_targets_is_a_placeholder(tmp_path, gap, failing):
    fields = {"op_to_op": gap, "op_to_op_duration_relative_margin": 0.1}
    assert len(failures(tmp_path / "t.json", replayed(spell("habcdt")), **fields)) == failing


def test_times_choose_among_the_stretches_that_have_a_lone_layers_ops(tmp_path):
    rows = eager(*spell("h abcd uvwxyz DBAC t", A=500, B=500, C=500, D=500))
    assert failures(tmp_path / "t.json", rows) == []


def test_a_chip_with_no_time_is_never_the_slowest():
    rows = eager(op("A", {0: 10, 1: 30, 2: 20}))
    rows[0][KERNEL] = ""
    found = tenspeed.layers(made.load(rows), like="tt-metal")
    assert found.figures["kernel_duration"].to_list() == [30]


def test_targets_with_few_of_the_runs_ops_are_another_models(tmp_path):
    with pytest.raises(tenspeed.TenspeedError, match="only 25% of the ops are in both"):
        failures(tmp_path / "t.json", eager(*spell("awxyz")))
