import os
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tenspeed.cli import options, storing
from tenspeed.cli.alert import alert, triage
from tenspeed.cli.publish import publish

_since = click.option("--since", type=storing.TIME, metavar="DATE", help="From this day on.")


@click.group(cls=options.Group)
def history() -> None:
    """Keep results, find lasting changes in them, and tell people.

    \b
    tenspeed history import results
    tenspeed history changes
    """
    # The matrices are small, and threads slow them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@history.command("import")
@click.argument("paths", metavar="PATH...", type=click.Path(), nargs=-1, required=True)
@storing.db
@storing.testbed
@storing.own_branch
@storing.workload
@storing.commit
@storing.time
@options.as_json
def import_(paths: tuple[str, ...], db: str, as_json: bool, **given: Any) -> None:
    """Add results to the store, in any order and as often as you like.

    It takes sweep results, model reports, benchmark records, tt-forge results, the gate's
    measurements, CSVs (long, wide, or tt-perf-report's), and with --workload a model's traces and
    plans. A broken file is named and skipped, and the exit code is then 1. Another store, named as
    for --db, is copied whole.

    \b
    tenspeed history import ttnn-performance-dashboard/data
    tenspeed history import trace.csv --workload llama --commit $(git rev-parse HEAD)
    """
    from tenspeed.history.formats.base import Given
    from tenspeed.history.importing import import_paths
    from tenspeed.output import terminal

    done = import_paths(paths, db, Given(**given))
    fields = {"runs": done.runs, **done.outcomes, "broken": done.broken}
    terminal.tell(as_json, [done.line], done.warnings, **fields)
    terminal.note(*(f"Skipped {why}" for why in done.broken))
    if done.broken:
        sys.exit(1)


@history.command()
@storing.db
@click.option("--all", "everything", is_flag=True, help="Also what is old, faster or over.")
@_since
@storing.testbeds
@storing.workloads
@storing.branch
@options.top
@options.as_json
def changes(
    db: str, everything: bool, since: datetime | None, top: int | None, as_json: bool, **chosen: Any
) -> None:
    """Say what changed, at which commit, and what matters most.

    The terminal shows what is recent and still open; --json has all events, or those of --since.

    \b
    tenspeed history changes
    tenspeed history changes --all --testbed n150/small --top 30
    """
    from tenspeed.history.read import read_history
    from tenspeed.history.views.events import changes_json, changes_lines
    from tenspeed.output import terminal

    found = read_history(db, **chosen)
    shown = changes_json(found, since) if as_json else changes_lines(found, since, everything, top)
    terminal.answer(shown, [])


@history.command()
@click.argument("test", metavar="TEST|EVENT")
@storing.db
@_since
@storing.testbeds
@storing.workloads
@storing.branch
@options.as_json
def show(test: str, db: str, since: datetime | None, as_json: bool, **chosen: Any) -> None:
    """Draw one test's trend with its steps, or list all the changes of one event.

    \b
    tenspeed history show tanh --testbed n150/small --since 2025-08-20
    tenspeed history show total --workload llama
    tenspeed history show bfe62aa3
    """
    from tenspeed.history.hosts import uneven_hosts
    from tenspeed.history.read import read_history, read_trends
    from tenspeed.history.trends import trends
    from tenspeed.history.views.events import event_lines
    from tenspeed.history.views.trend import trend_json, trend_lines
    from tenspeed.output import terminal

    if re.fullmatch("[0-9a-f]{8}", test):
        event = read_history(db, **chosen).event(test)
        terminal.tell(as_json, event_lines(event, None), [], event=event)
        return
    found = read_trends(db, **chosen)
    series = trends(found, test, since)
    terminal.answer(
        trend_json(series, found.warnings) if as_json else trend_lines(series),
        found.warnings if chosen["workloads"] else [*uneven_hosts(found.tracks)],
    )


@history.command()
@click.argument("first")
@click.argument("second", default="")
@storing.db
@storing.testbeds
@storing.workloads
@storing.branch
@options.top
@options.as_json
def compare(
    first: str, second: str, db: str, top: int | None, as_json: bool, **chosen: Any
) -> None:
    """Set two commits, two testbeds or two files of results side by side.

    \b
    tenspeed history compare c43ec902..45e20b45
    tenspeed history compare n150/large p100a/large
    tenspeed history compare before.json after.json
    """
    from tenspeed.history.compare import compare_named
    from tenspeed.history.views.events import compare_lines
    from tenspeed.output import terminal

    if not second:
        first, _, second = first.partition("..")
    if not (first and second):
        raise click.UsageError("Give FIRST SECOND, or FIRST..SECOND.")
    names, pairs, warnings = compare_named(first, second, db, **chosen)
    terminal.tell(as_json, compare_lines(pairs, names, top), warnings, pairs=pairs)


@history.command()
@storing.db
@options.output("For index.html and its data.", required=True)
@storing.commits
@storing.testbeds
@storing.branch
@options.as_json
def site(db: str, output: Path, commits: str | None, as_json: bool, **chosen: Any) -> None:
    """Write a dashboard that works from disk and on GitHub Pages.

    \b
    tenspeed history site -o site
    """
    from tenspeed.history.read import read_history
    from tenspeed.history.site import write_site
    from tenspeed.output import terminal

    write_site(output, read_history(db, **chosen), commits, db)
    page = str(output / "index.html")
    terminal.tell(as_json, [terminal.safe(f"Wrote {page}")], [], page=page)


@history.command()
@storing.db
@options.output("A .csv, a .parquet, or a folder.", required=True, metavar="PATH")
@options.as_json
def export(db: str, output: Path, as_json: bool) -> None:
    """Write every sample as CSV or Parquet, or the sweeps as the nightly's JSON files.

    \b
    tenspeed history export -o history.parquet
    tenspeed history export -o data
    """
    from tenspeed.history.export import export as write
    from tenspeed.output import terminal
    from tenspeed.units import count

    written, total = write(db, output)
    others = f"{count(total - written, 'run')} came from no sweep's file. Export to CSV for those."
    lines = [terminal.safe(f"Wrote {count(written, 'run')} to {output}")]
    terminal.tell(as_json, lines, [others] if written < total else [], runs=written)


for command in (alert, triage, publish):
    history.add_command(command)
