import pytest

from made_plan import MadePlan
from tenspeed.explain.findings.recorded import L1Room, Recorded
from tenspeed.trace.plan_file import open_plan


@pytest.mark.parametrize("freed_first", [True, False])
def test_a_tensor_must_fit_until_it_is_freed(tmp_path, freed_first):
    plan = MadePlan()
    y = plan.unary(plan.write(64, 64))
    z = plan.unary(y)
    plan.free(*[y] * freed_first)
    plan.write(32, 32, memory="L1", bank_bytes=750_000)
    plan.unary(z)
    read = open_plan(plan.save(tmp_path / "plan.jsonl"))
    maker = Recorded(read, frozenset([0]), read.steps[0], index=None)
    assert L1Room().take(maker, core_bytes=100_000, l1_bytes=1_000_000) == freed_first
