"""Puts each case of a file that `tune` wrote to ttnn, on the mock. It runs as a module.

Usage: trial FILE ANSWERS CASE... Each answer is a line of JSON, so a crash costs only its case.
"""

import json
import os
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from . import graph, held
from .arguments import text_of


def tried(ttnn: Any, script: dict[str, Any], device: Any, case: str) -> dict[str, object]:
    inputs, variant, _ = script["CASES"][case]
    capture = ttnn._ttnn.graph  # since ttnn.graph needs torch
    try:
        arguments, _held = script["uploaded"](device, inputs(seed=0))
        call = variant(device, **arguments)
        capture.begin_graph_capture(capture.RunMode.NORMAL)
        try:
            output = script["first_tensor"](call())
        finally:
            nodes = capture.end_graph_capture()
    except Exception as error:
        return {"refusal": str(error).partition("\nbacktrace:")[0] or type(error).__name__}
    ops = [what for kind, what in graph.events(nodes) if kind == "op"]
    precisions = (re.findall(r"ComputeKernelConfig\(.*?\)", op.attributes) for op in ops)
    return {
        "output": text_of(ttnn, output),
        "ops": [(op.name, "".join(found)) for op, found in zip(ops, precisions, strict=True)],
    }


def main() -> None:
    held.leave_no_litter()
    import numpy as np
    import ttnn

    if not held.knows_the_mock():
        sys.exit("This ttnn cannot be held to a mock board.")
    path, answers, *cases = sys.argv[1:]

    class Zeros:  # nothing is computed, so random values would only cost time
        def __getattr__(self, _: str) -> Any:
            return lambda *_, size, **__: np.zeros(size, np.float32)

    script = runpy.run_path(path)
    np.random.default_rng = lambda _: Zeros()  # type: ignore[assignment, misc]
    fixture = script["device"].__wrapped__()
    device = next(fixture)
    with Path(answers).open("a", encoding="ascii") as file:
        for case in cases:
            print(json.dumps([case, None]), file=file, flush=True)
            print(json.dumps([case, tried(ttnn, script, device, case)]), file=file, flush=True)
    os._exit(0)  # closing a mock takes seconds


if __name__ == "__main__":
    main()
