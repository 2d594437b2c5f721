"""Spares the tests' many launches the imports that the profiler makes and never uses.

The `rig_env` fixture puts this on PYTHONPATH. Benchmarks do not, so they time whole launches.
With RIG_UNTRIMMED set it does nothing.
"""

import atexit
import gc
import os
import sys
from types import SimpleNamespace

words = sys.orig_argv
if any(w.endswith("/tenspeed_start.py") for w in words) and not os.environ.get("RIG_UNTRIMMED"):
    if "tracy" in words and "--no-capture-tool" not in words:
        # Only in the launcher: ttnn frees its objects when they are collected.
        gc.disable()
        atexit.register(gc.freeze)
    else:
        # The workload's process would load pandas for the report, which only the launcher writes,
        # and seaborn and matplotlib to choose four colours.
        palette = SimpleNamespace(as_hex=lambda: ["#000001", "#000002", "#000003", "#000004"])
        sys.modules["seaborn"] = SimpleNamespace(color_palette=lambda _: palette)
        sys.modules["tracy.process_ops_logs"] = SimpleNamespace(process_ops=None)
