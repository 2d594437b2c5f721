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
    same = 0
    for (number, call), start, stop in zip(
        calls.items(), again.tests, [*again.tests[1:], sys.maxsize], strict=True
    ):
        ops = [again.programs[s.program].description for s in again.steps if start < s.clock < stop]
        if [op.signature for op in ops] == [op.signature for op in call.ops]:
            same += 1
            continue
        print(f"Call {number}, {call.call.name}, differs:")
        for ours, theirs in zip(ops or [None], call.ops, strict=False):
            if not ours or ours.signature != theirs.signature:
                print(f"  alone:        {ours}\n  in the model: {theirs}")
                break
    print(f"{same} of {len(numbers)} distinct calls dispatch the same ops, with the same tensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
