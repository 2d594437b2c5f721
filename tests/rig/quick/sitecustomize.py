"""Spares the tests' many launches the imports that the profiler makes and never uses.

The `rig_env` fixture puts this on PYTHONPATH. Benchmarks do not, so they time whole launches.
With RIG_UNTRIMMED set it does nothing.
"""

import atexit
import gc
import os
import sys
from types import SimpleNamespace

if sys.orig_argv[1:3] == ["-m", "tracy"] and not os.environ.get("RIG_UNTRIMMED"):
    atexit.register(gc.freeze)
    if "--no-capture-tool" in sys.orig_argv:
        # The workload's process would load pandas for the report, which only its parent writes,
        # and seaborn and matplotlib to choose four colours.
        palette = SimpleNamespace(as_hex=lambda: ["#000001", "#000002", "#000003", "#000004"])
        sys.modules["seaborn"] = SimpleNamespace(color_palette=lambda _: palette)
        sys.modules["tracy.process_ops_logs"] = SimpleNamespace(process_ops=None)
    else:
        gc.disable()
