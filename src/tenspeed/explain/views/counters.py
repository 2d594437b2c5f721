"""Counters, told apart from the simulated figures that a file holds beside them."""

from typing import TypeVar

from tenspeed.trace.model import Trace

_T = TypeVar("_T")
_MEASURED, _SIMULATED = "The profiler's counters", "Simulated by tt-npe"


def by_source(figures: dict[str, _T]) -> dict[str, dict[str, _T]]:
    """The figures under a heading for each source that has any."""
    sources: dict[str, dict[str, _T]] = {_MEASURED: {}, _SIMULATED: {}}
    for title, figure in figures.items():
        sources[_SIMULATED if Trace.is_simulated(title) else _MEASURED][title] = figure
    return {source: found for source, found in sources.items() if found}
