"""`history alert` and `history triage`."""

import sys
from datetime import datetime, timezone

import click

from tenspeed.cli import options, storing


@click.command()
@storing.db
@click.option("--dry-run", is_flag=True, help="Show the messages, and send nothing.")
@storing.commits
@storing.branch
@options.as_json
@click.pass_context
def alert(
    ctx: click.Context, db: str, dry_run: bool, commits: str | None, branch: str, as_json: bool
) -> None:
    """Tell people, once, what got slower, failed, never ran or recovered.

    It sends what was confirmed in the last 14 days to SLACK_WEBHOOK_URL, and to those whom
    [alerts] in the settings names. If a delivery fails it exits 1, and tries that again next time.

    \b
    tenspeed history alert --dry-run
    """
    from tenspeed.alerts.send import alert as tell
    from tenspeed.alerts.send import idle_patterns, recipients
    from tenspeed.alerts.settings import AlertSettings
    from tenspeed.history.read import read_history
    from tenspeed.output import terminal
    from tenspeed.units import count

    settings = ctx.meta.get("alerts") or AlertSettings()
    recipients(settings, dry_run=dry_run)  # before the slow part
    now = datetime.now(timezone.utc)
    history = read_history(db, branch, now=now)
    done = [*tell(db, history, settings, commits, now, dry_run=dry_run)]
    failed = [one for one in done if one.failure]
    verb = "Would send" if dry_run else "Sent"
    lines = [f"{verb} {count(len(done) - len(failed), 'message')}."]
    for one in (one for one in done if not one.failure):
        title = terminal.safe(f"To {one.recipient}: {one.title}")
        lines += ["", terminal.heading(title), *one.text.splitlines()] if dry_run else [title]
    warnings = idle_patterns(settings, history) + [
        f"Event {one.event} to {one.recipient} is kept for next time: {one.failure}"
        for one in failed
    ]
    terminal.tell(as_json, lines, warnings, dry_run=dry_run, messages=done)
    if failed:
        sys.exit(1)


@click.command()
@click.argument("names", metavar="EVENT|RUN...", nargs=-1, required=True)
@click.argument(
    "word", type=click.Choice(["acknowledged", "expected", "noise", "new", "aside", "restored"])
)
@click.option("--note", metavar="TEXT", help="Why, or who has it.")
@click.option("--link", metavar="URL", callback=storing.web_address, help="To an issue or a fix.")
@storing.db
@storing.testbeds
@storing.branch
@options.as_json
def triage(
    names: tuple[str, ...],
    word: str,
    note: str | None,
    link: str | None,
    db: str,
    testbeds: tuple[str, ...],
    branch: str,
    as_json: bool,
) -> None:
    """Mark events, or set bad runs aside.

    An event is acknowledged, expected or noise; `new` takes the mark off. A run, named by its
    commit or its day or minute in UTC, is set `aside` or `restored`. Nothing is deleted.

    \b
    tenspeed history triage bfe62aa3 expected --note 'More accurate polygamma'
    tenspeed history triage 67d7b832 07b23878 noise
    tenspeed history triage 2026-05-21 aside --testbed n150/small --note 'Edited by hand'
    """
    from tenspeed.history.model import Mark
    from tenspeed.history.read import read_history
    from tenspeed.history.store.database import open_database
    from tenspeed.history.triage import put_marks, set_aside
    from tenspeed.output import terminal
    from tenspeed.units import count

    if word in ("aside", "restored"):
        why = " ".join(filter(None, [note, link]))
        with open_database(db) as database:
            runs = set_aside(database, branch, testbeds, names, why, aside=word == "aside")
        lines = [f"{'Set aside' if word == 'aside' else 'Restored'} {count(len(runs), 'run')}:"]
        lines += (f"  {run.time:%Y-%m-%dT%H:%M}  {run.commit[:8]}  {run.testbed}" for run in runs)
        marked = [f"{run.time:%Y-%m-%dT%H:%M}" for run in runs]
    else:
        history, now = read_history(db, branch, testbeds), datetime.now(timezone.utc)
        events = {event.id: event for event in map(history.event, names)}
        mark = None if word == "new" else Mark(word, note, link, now)
        with open_database(db) as database:
            put_marks(database, branch, [*events.values()], mark)
        lines = [f"{event.id} is now {word}: {event.title}" for event in events.values()]
        marked = [*events]
    terminal.tell(as_json, map(terminal.safe, lines), [], word=word, marked=marked)
