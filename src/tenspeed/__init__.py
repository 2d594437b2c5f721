"""Where does the time go on Tenstorrent hardware?

The names in `__all__` are the public API; see docs/python.md. They load on first use, so that
the command line starts without polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenspeed.analysis.compare.baseline import Baseline, baseline
    from tenspeed.analysis.compare.check import Check, check
    from tenspeed.analysis.compare.diff import Diff, diff
    from tenspeed.analysis.compare.layers import Layers, layers
    from tenspeed.analysis.findings.model import Finding
    from tenspeed.analysis.report import Report, report
    from tenspeed.errors import TenspeedError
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
    "Baseline": "analysis.compare.baseline",
    "baseline": "analysis.compare.baseline",
    "Check": "analysis.compare.check",
    "check": "analysis.compare.check",
    "Diff": "analysis.compare.diff",
    "diff": "analysis.compare.diff",
    "Layers": "analysis.compare.layers",
    "layers": "analysis.compare.layers",
    "Finding": "analysis.findings.model",
    "Report": "analysis.report",
    "TenspeedError": "errors",
    "Trace": "trace.model",
    "load": "trace.load",
    "report": "analysis.report",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tenspeed' has no attribute {name!r}")
    return getattr(import_module(f"tenspeed.{_HOMES[name]}"), name)
