"""What to do next about an event. The terminal, the messages and the dashboard all end with it."""

import re
import shlex

from tenspeed.formats import sweep
from tenspeed.history.formats.sweep import shape_of
from tenspeed.history.model import Action, Event, History, SeriesChange, Track
from tenspeed.records import MAIN, UNKNOWN

_PLAIN = re.compile(r"\w[\w.,:/=+#\[\] -]{0,99}")  # it reads the same after any chat's escaping
_MEASURE = {
    "failing": "A COMMAND THAT FAILS AS THE TEST DOES",
    "outage": "A COMMAND THAT RUNS A TEST",
}


def action_of(event: Event, history: History) -> Action:
    tracks = {track.label: track for track in history.tracks}
    labels = [*(change.track for change in event.changes[:1]), *event.tracks]
    text, words = _action(event, tracks[next(label for label in labels if label in tracks)])
    # Names from results are others' text. An event's id always serves in their place.
    if not all(_PLAIN.fullmatch(word) for word in words if not word.startswith("-")):
        words = ["bisect", "--event", event.id] if words[0] == "bisect" else _show(event)
    if history.branch != MAIN and "--good" not in words:
        words += ["--branch", history.branch]
    return Action(text, shlex.join(["tenspeed", *words]))


def _action(event: Event, track: Track) -> tuple[str, list[str]]:
    """A sentence, and the words of the command that it leads to."""
    change = event.changes[0] if event.changes else None
    mark = ["history", "triage", event.id]
    if event.mark and event.mark.word != "acknowledged":
        return "It is settled. To take it up again:", [*mark, "new"]
    if event.kind == "odd":
        run = [f"{event.time:%Y-%m-%dT%H:%M}", "aside", "--testbed", track.testbed]
        return "If that run was faulty, set it aside:", ["history", "triage", *run]
    if event.fixed or (not change and not event.open):
        return "It is over. To close it, with a --note of the cause:", [*mark, "expected"]
    if event.kind == "gap":
        text = "Check that the nightly runs and imports. If it was stopped on purpose:"
        return text, [*mark, "expected"]
    if change and event.kind == "vanished":
        text = "Look for a renamed, skipped or deleted test in those commits. If that was meant:"
        return text, [*mark, "expected"]
    if change and event.kind == "creep":
        since = ["--since", f"{change.since:%Y-%m-%d}", "--testbed", track.testbed]
        since += ["--workload", track.workload] if track.ops else []
        return "No one commit did it. To see the drift:", ["history", "show", change.test, *since]

    # The commits are those of the test that will be bisected. They differ from the event's if that
    # test has no sample in the run before, or if noise put its step a run off.
    own = change or event
    if change and change.host_move:
        text = f"Run {own.previous_commit[:8]} on the new host. If that alone explains it:"
        return text, [*mark, "expected"]
    if UNKNOWN in (own.commit, own.previous_commit):
        return "Its commits are unknown: import with --commit. To see its runs:", _show(event)
    if own.commit == own.previous_commit:
        text = "The code did not change, so check the machine and its firmware. If it stays so:"
        return text, [*mark, "expected"]

    return _bisection(event, own, track)


def _bisection(event: Event, own: Event | SeriesChange, track: Track) -> tuple[str, list[str]]:
    is_sweep = track.method in sweep.METHODS
    if track.ops or event.kind in _MEASURE:
        words = ["--event", event.id]
    else:
        words = ["--good", own.previous_commit, "--bad", own.commit]
        words += ["--test", own.test] if isinstance(own, SeriesChange) and is_sweep else []
        words += ["--shape", shape] if is_sweep and (shape := shape_of(track.testbed)) else []
    if not is_sweep and not track.ops:
        words += ["--measure", _MEASURE.get(event.kind, "A COMMAND WHOSE LAST LINE IS THE TIME")]
    workload = ", with its workload after `--`" if track.ops and not any(track.commands) else ""
    what = "the first commit that fails" if event.kind in _MEASURE else "the commit"
    return f"To find {what}, on {track.testbed}{workload}:", ["bisect", *words]


def _show(event: Event) -> list[str]:
    return ["history", "show", event.id]
