"""From the store to a `History`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from tenspeed.errors import TenspeedError
from tenspeed.history.detect.steps import detect
from tenspeed.history.events import events_of, narrowed
from tenspeed.history.ids import with_lasting_ids
from tenspeed.history.model import History, Track
from tenspeed.history.store.database import Database, open_database
from tenspeed.history.store.runs import BY_HAND, aware
from tenspeed.history.store.schema import runs
from tenspeed.history.tracks import read_track
from tenspeed.history.triage import with_marks
from tenspeed.records import MAIN, RERUN
from tenspeed.units import count, listing

_Runs = Sequence[sa.Row[Any]]
_Place = tuple[str, str, str]  # a track's testbed, workload and method


def read_history(
    place: str, branch: str = MAIN, testbeds: Sequence[str] = (), now: datetime | None = None
) -> History:
    """Events are found on all testbeds, so that the choice of some changes no id."""
    with open_database(place) as database:
        tracks, warnings = _tracks(database, branch, testbeds, only=False)
        detections = [detect(track.samples) for track in tracks]
        events = events_of(tracks, detections, now or datetime.now(timezone.utc))
        events = with_marks(database, branch, with_lasting_ids(database, branch, tracks, events))
    whole = History(branch, tracks, detections, events, warnings)
    return narrowed(whole, testbeds) if testbeds else whole


def read_trends(place: str, branch: str = MAIN, testbeds: Sequence[str] = ()) -> History:
    """With no events, so it writes nothing."""
    with open_database(place) as database:
        tracks, warnings = _tracks(database, branch, testbeds, only=True)
    return History(branch, tracks, [detect(track.samples) for track in tracks], [], warnings)


def _tracks(
    database: Database, branch: str, testbeds: Sequence[str], *, only: bool
) -> tuple[list[Track], list[str]]:
    with database.reading() as connection:
        columns = [column for column in runs.c if column is not runs.c.original]
        every = connection.execute(
            sa.select(*columns).order_by(runs.c.measured_at, runs.c.origin)
        ).all()
        chosen = _having(database, every, "branch", [branch])
        if testbeds:
            on_testbeds = _having(database, chosen, "testbed", testbeds)
            chosen = on_testbeds if only else chosen
        grouped, aside = _grouped(chosen)
        by_hand = [run for run in chosen if (run.aside or "").startswith(BY_HAND)]
        tracks = [
            replace(
                read_track(connection, place, _label(place, [*grouped]), grouped[place]),
                aside=[aware(r.measured_at) for r in by_hand if _place(r) == place],
            )
            for place in sorted(grouped)
        ]
    return tracks, [f"Left out {count(n, 'run')} ({why})." for why, n in aside.items()]


def _having(database: Database, rows: _Runs, what: str, wanted: Sequence[str]) -> _Runs:
    """A name that no run has is an error, unless there are no runs at all."""
    known = sorted({getattr(run, what) for run in rows})
    if rows and (odd := [word for word in wanted if word not in known]):
        raise TenspeedError(
            f"{database.name}: no run has the {what} {odd[0]!r}. Give --{what} one of "
            f"{listing(known, 12)}."
        )
    return [run for run in rows if getattr(run, what) in wanted]


def _grouped(rows: _Runs) -> tuple[dict[_Place, list[sa.Row[Any]]], Counter[str]]:
    """Each track's runs, and how many are left out for each reason."""
    grouped, echoes, aside = defaultdict(list), set(), Counter[str]()
    for run in rows:
        echo = run.testbed, (run.echo or "").removesuffix(RERUN)
        if run.aside:
            aside[run.aside] += 1
        elif (run.echo or "").endswith(RERUN) and echo in echoes:
            aside["a rerun that only repeats earlier results"] += 1
        else:
            grouped[_place(run)].append(run)
            echoes.add(echo)
    return grouped, aside


def _place(run: sa.Row[Any]) -> _Place:
    return run.testbed, run.workload, run.method


def _label(place: _Place, places: list[_Place]) -> str:
    testbed, workload, method = place
    twins = sum(other[:2] == place[:2] for other in places) > 1
    return " ".join(filter(None, [testbed, workload, f"({method})" if twins else ""]))
