"""An alert in words, for Slack, mail and the terminal alike."""

import re
import shlex
from dataclasses import dataclass, replace
from urllib.parse import quote

from tenspeed.alerts.due import Alert
from tenspeed.alerts.settings import AlertSettings, Owner
from tenspeed.history.formats.sweep import shape_of
from tenspeed.history.model import Event, History
from tenspeed.history.views.events import change_line, facts_of
from tenspeed.output.terminal import safe
from tenspeed.records import UNKNOWN
from tenspeed.units import count, listing

_MOST_CHANGES = 12
_PLAIN = re.compile(r"\w[\w.,:/=+\[\] -]{0,99}")  # it reads the same after any chat's escaping
_SWEEPS = ("isolated", "batched")


@dataclass(frozen=True)
class Message:
    title: str
    owners: list[Owner]
    links: dict[str, str]
    parts: list[tuple[str, list[str]]]  # a sentence, and the lines that it leads to

    @property
    def text(self) -> str:
        """All but the title."""
        lines = []
        for sentence, figures in self.parts:
            lines += [sentence, *(f"    {line}" for line in figures)]
        lines += (f"{label}: {url}" for label, url in self.links.items())
        return "\n".join(map(safe, lines))


def message_of(
    alert: Alert, history: History, settings: AlertSettings, repo: str | None
) -> Message:
    event = alert.event
    owners = [owner for owner in settings.owners if _owns(owner, event, history)]
    shown = [
        replace(c, reason=None) if alert.recovery else c for c in event.changes[:_MOST_CHANGES]
    ]
    lines = [change_line(change, event) for change in shown]
    if rest := len(event.changes) - len(lines):
        lines.append(f"and {count(rest, 'smaller change')}")
    parts = [(f"Event {event.id}: {facts_of(event)}", lines)]
    if owners:
        parts.append((f"Owner: {listing([*dict.fromkeys(o.name for o in owners)], 8)}", []))
    links = {}
    both_known = UNKNOWN not in (event.commit, event.previous_commit)
    if repo and both_known and event.commit != event.previous_commit:
        ends = (quote(commit, safe="") for commit in (event.previous_commit, event.commit))
        links["Commits"] = f"{repo}/compare/{'...'.join(ends)}"
    if alert.recovery:
        back = max((c for c in event.changes if c.undone), key=lambda c: c.undone or c.time)
        title = f"Recovered on {back.undone:%Y-%m-%d}: {event.title} ({event.testbed})"
        return Message(title, owners, links, parts)
    if event.kind == "jump":
        parts.append(("It has not yet held for three runs. If it does, no message repeats it.", []))
    if command := _bisect(event, history):
        where = event.changes[0].testbed
        build = "" if "--build" in settings.bisect else " (add your --build command)"
        parts.append(
            (f"To find the commit, on {where}{build}:", [f"{command} {settings.bisect}".strip()])
        )
    parts.append(("To take it on:", [f"tenspeed history triage {event.id} acknowledged"]))
    return Message(f"{event.title} ({event.testbed})", owners, links, parts)


def _owns(owner: Owner, event: Event, history: History) -> bool:
    if event.changes:
        return any(owner.covers(c.testbed, c.workload, c.test) for c in event.changes)
    tracks = (track for track in history.tracks if track.label in event.tracks)
    return not owner.tests and any(owner.covers(t.testbed, t.workload, None) for t in tracks)


def _bisect(event: Event, history: History) -> str | None:
    if event.kind not in ("step", "jump"):
        return None
    change = event.changes[0]
    good, bad = change.previous_commit, change.commit
    if good == bad or UNKNOWN in (good, bad):
        return None
    if event.of_model:
        return f"tenspeed bisect --event {event.id}"
    track = next(track for track in history.tracks if track.label == change.track)
    words = ["--good", good, "--bad", bad]
    if track.method in _SWEEPS:
        words += ["--test", change.test]
        words += ["--shape", shape] if (shape := shape_of(change.testbed)) else []
    if not all(map(_PLAIN.fullmatch, words[1::2])):
        words = ["--event", event.id]
    if track.method not in _SWEEPS:
        words += ["--measure", "A COMMAND WHOSE LAST LINE IS THE TIME"]
    return f"tenspeed bisect {shlex.join(words)}"
