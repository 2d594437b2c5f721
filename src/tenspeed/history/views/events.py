"""The history's events and comparisons, in the terminal and as JSON."""

from collections.abc import Sequence
from datetime import datetime

from tenspeed.history.compare import Pair
from tenspeed.history.events import RECENT
from tenspeed.history.model import ChangedOp, Event, History, SeriesChange, name_of
from tenspeed.history.scales import nanoseconds_in
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import (
    Column,
    heading,
    headline,
    numbers,
    paragraph,
    safe,
    sections,
    table,
)
from tenspeed.records import PLAN, UNKNOWN
from tenspeed.units import count, duration, listing, signed, signed_percent, size

_SURE_CONFIDENCE = 0.995  # it would be shown as 1.00, so it is left out
_COMMIT_CHARS = 40  # a full hash, which is shortened
_SCREEN_EVENTS, _SCREEN_CHANGES, _SCREEN_PAIRS, _SCREEN_SETTINGS = 10, 3, 20, 4


def amount(value: float | None, unit: str) -> str:
    if unit == "B":
        return size(value)
    if value is None or (ns := nanoseconds_in(unit)):
        return duration(value and value * (ns or 0))
    return f"{value:,.4g} {unit}".strip() if abs(value) < 1000 else f"{value:,.0f} {unit}".strip()


def commit_range(one: Event | SeriesChange) -> str:
    if UNKNOWN in (one.commit, one.previous_commit):
        return "commit unknown"
    first = one if isinstance(one, SeriesChange) else next(iter(one.changes), None)
    if first and first.host_move:
        return f"the host changed from {first.host_move}, so no commit is blamed"
    if one.commit == one.previous_commit:
        return f"both runs at {one.commit[:8]}, so not the code's doing"
    return f"{one.previous_commit[:8]}..{one.commit[:8]}"


def changes_lines(
    history: History, since: datetime | None, everything: bool, top: int | None
) -> list[str]:
    if not history.tracks:
        return ["The history has no run in any series."]
    newest = max(track.times[-1] for track in history.tracks)
    start = since or (None if everything else newest - RECENT)
    recent = [event for event in history.events if not start or event.time >= start]
    chosen = [event for event in recent if everything or event.open]
    shown = chosen[: top or _SCREEN_EVENTS]
    title = count(len(chosen), "event" if everything else "open event")
    if start:
        title += f" since {start:%Y-%m-%d}"
    runs = sum(len(track.times) for track in history.tracks)
    testbeds = [*dict.fromkeys(track.testbed for track in history.tracks)]
    about = f"{count(runs, 'run')} of {history.branch} up to {newest:%Y-%m-%d}, on "
    about += f"{listing(testbeds, 6)}."
    notes = [*history.warnings]
    if hidden := len(chosen) - len(shown):
        notes.insert(0, f"{hidden:,} more matter less; --top N shows them.")
    older = [event for event in history.events if event.open and start and event.time < start]
    large = [event for event in older if event.large and not since]
    if rest := len(older) - len(large):
        notes.append(f"Open and not shown: {count(rest, 'older event')}; --since DATE goes back.")
    if not everything and (others := sum(not event.open for event in history.events)):
        notes.append(
            f"--all adds {count(others, 'closed event')}: faster, slight, fixed or settled."
        )
    return sections(
        [heading(title), *paragraph(about)],
        *map(event_lines, shown),
        _older_lines(large),
        paragraph(" ".join(notes)),
    )


def _older_lines(events: list[Event]) -> list[str]:
    lines = [heading("Older, large and still open (`history show ID` says what to do)")]
    for event in events:
        lines += paragraph(f"{event.id}  {event.time:%Y-%m-%d}  {event.title}", hang=" " * 22)
    return lines if events else []


def event_lines(event: Event, most: int | None = _SCREEN_CHANGES) -> list[str]:
    indent = " " * 10
    first, *rest = paragraph(event.title, indent, hang="")
    lines = [heading(f"{event.id}  {first.lstrip()}"), *rest]
    lines += paragraph(facts_of(event) + (", fixed" if event.fixed else ""), indent, hang="")
    if mark := event.mark:
        words = filter(None, [f"Marked {mark.word} on {mark.time:%Y-%m-%d}", mark.note, mark.link])
        lines += paragraph(": ".join(words), indent, hang="")
    # A model's title has its total, and its other sums only repeat what its ops say.
    ops = [change for change in event.changes if change.op] if most else []
    for change in (ops or event.changes)[:most]:
        lines += paragraph(change_line(change, event), indent + "  ")
    if event.action:  # a command is not wrapped, so that it can be copied
        lines += paragraph(event.action.text, indent, hang="")
        lines.append(safe(f"{indent}  {event.action.command}"))
    return lines


def facts_of(event: Event) -> str:
    facts = [f"{event.time:%Y-%m-%d}", event.testbed]
    if event.kind not in ("gap", "creep"):
        facts.append(commit_range(event))
    if event.whole_testbed and event.changes:
        facts.append("a shift of the whole testbed")
    return ", ".join(facts)


def change_line(change: SeriesChange, event: Event) -> str:
    name = name_of(change.test, change.metric)
    if change.method:
        return f"{name}: {_in_model(change)}"
    if change.track not in (event.testbed, f"{event.testbed} {event.workload}"):
        name += f" on {change.track}"
    if change.after is None:
        return f"{name}: {change.reason}" if change.reason else name
    levels = f"{amount(change.before, change.unit)} to {amount(change.after, change.unit)}"
    if change.since:
        levels += (
            f" in {count((change.time - change.since).days, 'day')} from {change.since:%Y-%m-%d}"
        )
    if change.left_percent:
        levels += f", and still {change.left_percent:,.1f}% slower"
    if change.undone and not event.fixed and change.is_worse:
        levels += f", back on {change.undone:%Y-%m-%d}"
    if change.percent is None:
        return f"{name}: {levels}"
    way = "slower" if change.percent > 0 else "faster"
    doubt = (
        f", confidence {change.confidence:.2f}"
        if (change.confidence or 1) < _SURE_CONFIDENCE
        else ""
    )
    return f"{name}: {abs(change.percent):,.1f}% {way}, {levels}{doubt}"


def _in_model(change: SeriesChange) -> str:
    """A plan's figures are counts and bytes, so they are never called slower."""
    op, timed = change.op, change.method != PLAN
    words = [op.edit] if op and op.edit else []
    if timed and change.percent is not None:
        words.append(f"{abs(change.percent):,.1f}% {'slower' if change.is_worse else 'faster'}")
    if levels := [amount(level, change.unit) for level in (change.before, change.after) if level]:
        words.append(" to ".join(levels) + (" a call" if op and op.calls > 1 else ""))
    if change.delta_ns:
        words.append(f"{signed(change.delta_ns)} a pass")
    return ", ".join(words) + (f". {op_line(op)}" if op else "")


def op_line(op: ChangedOp) -> str:
    """Such as `32 calls on 32x64 64x128, at mlp.py:40: cores 64 -> 32`."""
    text = count(op.calls, "call") + (f" on {op.inputs}" if op.inputs else "")
    text += f", at {op.source.label}" if op.source else ""
    return text + (f": {listing(op.differences, _SCREEN_SETTINGS)}" if op.differences else "")


def changes_json(history: History, since: datetime | None) -> bytes:
    events = [event for event in history.events if not since or event.time >= since]
    steps = [(e, change) for e in events if e.kind == "step" for change in e.changes]
    # A model's event may also hold ops that came or went, and jumps that have yet to last.
    steps = [
        (e, c)
        for e, c in steps
        if None not in (c.before, c.after, c.confirmed) and (c.percent or not c.op)
    ]
    steps.sort(key=lambda one: (one[1].time, one[1].track, one[1].test, one[1].metric))
    return json_bytes(
        {
            "schema": SCHEMA,
            "branch": history.branch,
            "changes": [vars(change) | {"event": event.id} for event, change in steps],
            "events": events,
            "warnings": history.warnings,
        }
    )


def compare_lines(pairs: Sequence[Pair], names: tuple[str, str], top: int | None) -> list[str]:
    moved = [p for p in pairs if p.beyond_noise or (p.percent and p.beyond_noise is None)]
    slower = sum((pair.percent or 1) > 0 for pair in moved)
    lone = [pair for pair in pairs if None in (pair.before, pair.after)]
    first, second = (name if len(name) < _COMMIT_CHARS else name[:8] for name in names)
    title = (
        f"{second} against {first}: {slower:,} slower, {len(moved) - slower:,} faster, "
        f"{len(pairs) - len(moved) - len(lone):,} within noise"
    )
    largest = sorted(moved, key=lambda pair: -abs(pair.percent or 0))[: top or _SCREEN_PAIRS]
    shown = [pair for pair in moved if pair in largest]
    lines = table(
        Column("Test", [name_of(pair.test, pair.metric) for pair in shown], left=True),
        Column("On", [pair.track for pair in shown], left=True),
        Column(first, [amount(pair.before, pair.unit) for pair in shown]),
        Column(second, [amount(pair.after, pair.unit) for pair in shown]),
        numbers("Change", (pair.percent for pair in shown), signed_percent),
    )
    if rest := len(moved) - len(shown):
        lines.append(f"and {rest:,} more; --top N shows them")
    notes = []
    if lone:
        notes.append(f"On one side only: {listing([*dict.fromkeys(p.test for p in lone)], 5)}.")
    if any(pair.beyond_noise is None for pair in moved):
        notes.append(
            "Where there are too few samples to know the noise, every difference is listed."
        )
    return sections(headline(title), lines if shown else [], paragraph(" ".join(notes)))
