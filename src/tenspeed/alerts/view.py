"""An alert in words, for Slack, mail and the terminal alike."""

import re
from dataclasses import astuple, dataclass, replace
from urllib.parse import quote

from tenspeed.alerts.due import Alert
from tenspeed.alerts.settings import AlertSettings, Owner
from tenspeed.alerts.told import TAKEN_BACK
from tenspeed.history.actions import action_of
from tenspeed.history.model import Event, History
from tenspeed.history.views.events import change_line, facts_of
from tenspeed.output.terminal import safe
from tenspeed.records import UNKNOWN
from tenspeed.units import count, listing

_MOST_CHANGES = 12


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
    both_known = both_known and not any(change.host_move for change in event.changes[:1])
    if repo and both_known and event.commit != event.previous_commit:
        ends = (quote(commit, safe="") for commit in (event.previous_commit, event.commit))
        links["Commits"] = f"{repo}/compare/{'...'.join(ends)}"
    if alert.recovery:
        back = max((c for c in event.changes if c.undone), key=lambda c: c.undone or c.time)
        word = "Taken back" if alert.subjects[0].what == TAKEN_BACK else "Recovered"
        title = f"{word} on {back.undone:%Y-%m-%d}: {event.title} ({event.testbed})"
        parts.append(("There is nothing to do.", []))
        return Message(title, owners, links, parts)
    if event.kind == "jump":
        parts.append(
            ("It has not yet held for three runs. You will hear again only if it goes away.", [])
        )
    parts += _next_step(event, history, settings.bisect)
    parts.append(("To take it on:", [f"tenspeed history triage {event.id} acknowledged"]))
    return Message(f"{event.title} ({event.testbed})", owners, links, parts)


def _owns(owner: Owner, event: Event, history: History) -> bool:
    if event.changes:
        return any(owner.covers(c.testbed, c.workload, c.test) for c in event.changes)
    tracks = (track for track in history.tracks if track.label in event.tracks)
    return not owner.tests and any(owner.covers(t.testbed, t.workload, None) for t in tracks)


def _next_step(event: Event, history: History, more: str) -> list[tuple[str, list[str]]]:
    """For the part of the event that is sent. `more` is the settings' words for a bisection."""
    text, command = astuple(action_of(event, history))
    if command.startswith("tenspeed bisect"):
        text = text if "--build" in more else f"{text[:-1]} (add your --build command):"
        # What follows `--` is a sweep's tests, and a model has its own workload.
        own = re.split(r"(?:^|\s)--\s", more)[0] if event.of_model else more
        command = f"{command} {own}".strip()
    return [(text, [command])]
