"""Source lines in tables."""

from collections.abc import Iterable

from tenspeed.output.terminal import Column
from tenspeed.trace.model import Trace

_CALLER = " < "  # as in `Trace.place_labels`


def source_column(labels: Iterable[str | None], room: int, missing: str = "") -> Column:
    """Labels shortened to `room` characters, as far as dropping their folders can do it."""
    labels = [*labels]
    short = {label: _shortened(label, room) if label else missing for label in {*labels}}
    return Column("Source", [short[label] for label in labels], left=True)


def _shortened(label: str, room: int) -> str:
    """`models/mlp/ff.py:12` becomes `mlp/ff.py:12`, and then `ff.py:12`."""
    parts = label.split(_CALLER)
    while len(_CALLER.join(parts)) > room and any("/" in part for part in parts):
        deepest = max(range(len(parts)), key=lambda n: parts[n].count("/"))
        parts[deepest] = parts[deepest].partition("/")[2]
    return _CALLER.join(parts)


def code_of(trace: Trace) -> dict[str, str]:
    """The text of the line that each label names."""
    return dict(zip(trace.place_labels, (place.frame.text for place in trace.places), strict=True))
