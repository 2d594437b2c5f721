"""Where does the time go on Tenstorrent hardware?

The names in `__all__` are the public API; see docs/python.md. They load on first use, so that
the command line starts without polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenspeed.analysis.findings.model import Finding
    from tenspeed.analysis.report import Report, report
    from tenspeed.errors import TenspeedError
    from tenspeed.trace.load import load
    from tenspeed.trace.model import Trace

__all__ = ["Finding", "Report", "TenspeedError", "Trace", "load", "report"]

_HOMES = {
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
