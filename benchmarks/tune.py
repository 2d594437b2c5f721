"""How well `reproduce` and `tune --no-card` do on a plan.

    python benchmarks/tune.py PYTHON PLAN

It writes a reproducer for each distinct call, plans that file with PYTHON's ttnn, and compares
each call's ops and tensors. Then it times the check of the candidates of three calls.

Run it with `make bench-tune`. The counts are in docs/reference/accuracy.md, and the speed is in
docs/reference/performance.md. The mock computes nothing, so no value is checked.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenspeed.calls.recorded import CallIndex, NotRebuilt, RecordedCall
from tenspeed.trace.folders import plan_at
from tenspeed.trace.plan_file import open_plan
from tenspeed.tune.reproduce import reproducer


def reproducers(python: str, source: str) -> None:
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
            str(Path(python).absolute()),  # it runs in another folder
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


def candidates(python: str, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = ["tune", source, "--no-card", "--json", "--python", python, "-o", folder]
        start = time.perf_counter()
        said = subprocess.check_output([sys.executable, "-m", "tenspeed", *words])
        seconds = time.perf_counter() - start
    ops = json.loads(said)["ops"]
    for op in ops:
        accepted = sum(one["accepted"] for one in op["candidates"])
        print(
            f"ID {op['id']}, {op['source']['call']}: {accepted} of {len(op['candidates'])} accepted"
        )
    total = sum(len(op["candidates"]) for op in ops)
    print(f"{total} candidates in {seconds:.1f} s, with start-up: {total / seconds:.1f} a second")


if __name__ == "__main__":
    reproducers(*sys.argv[1:])
    candidates(*sys.argv[1:])
