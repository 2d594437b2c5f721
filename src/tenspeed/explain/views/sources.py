"""Source lines in tables."""

from collections.abc import Iterable
from pathlib import Path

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


def code_of(trace: Trace) -> dict[str, list[str]]:
    """For each label, the text of its line, and then of the last caller that it names."""
    code = {}
    for label, place in zip(trace.place_labels, trace.places, strict=True):
        named = (f for f in place.frames[1:] if label.endswith(f"{Path(f.file).name}:{f.line}"))
        callers = [f"< {frame.text}" for frame in named if frame.text and _CALLER in label]
        code[label] = [text for text in (place.frame.text, *callers[:1]) if text]
    return code
