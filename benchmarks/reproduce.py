"""Does each distinct call of a plan have a reproducer that dispatches the same ops?

    python benchmarks/reproduce.py PYTHON PLAN

It writes them all, plans that file with PYTHON's ttnn, and compares each call's ops and tensors.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tenspeed.calls.recorded import CallIndex, NotRebuilt, RecordedCall
from tenspeed.trace.folders import plan_at
from tenspeed.trace.plan_file import open_plan
from tenspeed.tune.reproduce import reproducer


def main(python: str, source: str) -> None:
    index = CallIndex(open_plan(plan_at(source) or Path(source)))
    plan = index.plan
    numbers = {plan.calls[n].form: n for n in reversed(index.steps) if n is not None}
    calls: dict[int, RecordedCall] = {}
    for number in sorted(numbers.values()):
        try:
            calls[number] = index.of_call(number)
        except NotRebuilt as why:
            print(f"Call {number} is refused: {why}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_all.py").write_text(reproducer(calls))
        words = [
            "plan",
            "--arch",
            plan.board,
            "--python",
            python,
            "-o",
            ".",
            "pytest",
            "test_all.py",
        ]
        subprocess.run([sys.executable, "-m", "tenspeed", *words], cwd=folder, check=False)
        again = open_plan(next(Path(folder).glob("plan_*.jsonl")))
    alone, same = CallIndex(again), 0
    spans = zip(again.tests, [*again.tests[1:], sys.maxsize], strict=True)
    for (number, call), (start, stop) in zip(calls.items(), spans, strict=True):
        made = {step.call for step in again.steps if start < step.clock < stop}
        if [_facts(alone.of_call(one)) for one in made] == [_facts(call)]:
            same += 1
        else:
            print(f"Call {number}, {call.call.name}, differs. In the model it is {_facts(call)}")
            print(f"Alone it is {[_facts(alone.of_call(one)) for one in made]}")
    print(f"{same} of {len(numbers)} distinct calls dispatch the same ops, with the same tensors")


def _facts(one: RecordedCall) -> tuple[object, ...]:
    return one.call, one.returned, [op.signature for op in one.ops], one.free_l1_bytes // 1024


if __name__ == "__main__":
    main(*sys.argv[1:])
