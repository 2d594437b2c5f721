"""Where does the time go on Tenstorrent hardware?

The names in `__all__` are the public API; see docs/reference/python.md. They load on first use, so
that the command line starts without polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenspeed.compare.baseline import Baseline, baseline
    from tenspeed.compare.check import Check, check
    from tenspeed.compare.diff import Diff, diff
    from tenspeed.compare.layers import Layers, layers
    from tenspeed.errors import TenspeedError
    from tenspeed.explain.findings.finding import Finding
    from tenspeed.explain.report import Report, report
    from tenspeed.trace.load import load
    from tenspeed.trace.model import Trace

__all__ = [
    "Baseline",
    "Check",
    "Diff",
    "Finding",
    "Layers",
    "Report",
    "TenspeedError",
    "Trace",
    "baseline",
    "check",
    "diff",
    "layers",
    "load",
    "report",
]

_HOMES = {
    "Baseline": "compare.baseline",
    "baseline": "compare.baseline",
    "Check": "compare.check",
    "check": "compare.check",
    "Diff": "compare.diff",
    "diff": "compare.diff",
    "Layers": "compare.layers",
    "layers": "compare.layers",
    "Finding": "explain.findings.finding",
    "Report": "explain.report",
    "TenspeedError": "errors",
    "Trace": "trace.model",
    "load": "trace.load",
    "report": "explain.report",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tenspeed' has no attribute {name!r}")
    return getattr(import_module(f"tenspeed.{_HOMES[name]}"), name)
