"""From the store to a `History`."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from tenspeed.errors import TenspeedError
from tenspeed.history.actions import action_of
from tenspeed.history.detect.steps import Detection
from tenspeed.history.events import events_of, narrowed
from tenspeed.history.grouping import TrackRuns, breaks_in, tracks_of
from tenspeed.history.hosts import uneven_hosts, with_host_factors
from tenspeed.history.ids import with_lasting_ids
from tenspeed.history.model import History, Track
from tenspeed.history.patterns import among
from tenspeed.history.store.database import Database, open_database
from tenspeed.history.store.runs import aware, naive
from tenspeed.history.store.schema import runs
from tenspeed.history.tracks import read_track
from tenspeed.history.triage import with_marks
from tenspeed.history.workloads.ordinals import with_lasting_keys
from tenspeed.history.workloads.steps import model_detection
from tenspeed.history.workloads.track import cut_short, lineups_of, read_model_track, without_total
from tenspeed.history.zeros import detect_with_zeros
from tenspeed.records import GATE, MAIN
from tenspeed.units import count, listing

_Runs = Sequence[sa.Row[Any]]


def read_history(
    place: str,
    branch: str = MAIN,
    testbeds: Sequence[str] = (),
    now: datetime | None = None,
    workloads: Sequence[str] = (),
) -> History:
    """Events are found on all tracks, so that the choice of some changes no id."""
    with open_database(place) as database:
        tracks, chosen, warnings = _tracks(database, branch, testbeds, workloads, only=False)
        detections = _detections(tracks)
        events = events_of(tracks, detections, now or datetime.now(timezone.utc))
        events = with_marks(database, branch, with_lasting_ids(database, branch, tracks, events))
    whole = History(branch, tracks, detections, events, warnings)
    found = narrowed(whole, chosen) if testbeds or workloads else whole
    return replace(found, events=[replace(e, action=action_of(e, found)) for e in found.events])


def read_trends(
    place: str, branch: str = MAIN, testbeds: Sequence[str] = (), workloads: Sequence[str] = ()
) -> History:
    """With no events, so it writes nothing."""
    with open_database(place) as database:
        tracks, _, warnings = _tracks(database, branch, testbeds, workloads, only=True)
    return History(branch, tracks, _detections(tracks), [], warnings)


def _detections(tracks: list[Track]) -> list[Detection]:
    # numpy lets two threads overlap. More would only wait for each other, and take more memory.
    with ThreadPoolExecutor(2) as pool:
        return [*pool.map(_detection, tracks)]


def _detection(track: Track) -> Detection:
    return model_detection(track) if track.ops else detect_with_zeros(track.levelled)


def _tracks(
    database: Database,
    branch: str,
    testbeds: Sequence[str],
    workloads: Sequence[str],
    *,
    only: bool,
) -> tuple[list[Track], set[str], list[str]]:
    """All tracks, or `only` those asked for; the labels of those; and warnings."""
    with database.reading() as connection:
        columns = [column for column in runs.c if column is not runs.c.original]
        every = connection.execute(
            sa.select(*columns).order_by(runs.c.measured_at, runs.c.origin)
        ).all()
        every = chosen = _having(database, every, "branch", [branch])
        if testbeds:
            chosen = _having(database, chosen, "testbed", testbeds)
        chosen, warnings = _of_workloads(database, chosen, workloads)
        grouped, aside = tracks_of(chosen if only else every)
        tracks = [_track(connection, one, aside) for one in grouped]
    wanted = {(run.testbed, run.workload) for run in chosen}
    labels = {track.label for track in tracks if (track.testbed, track.workload) in wanted}
    warnings += (f"Left out {count(n, 'run')} ({why})." for why, n in aside.items())
    warnings += breaks_in([one for one in grouped if one.label in labels])
    warnings += uneven_hosts([track for track in tracks if track.label in labels])
    return tracks, labels, warnings


def _track(connection: sa.Connection, own: TrackRuns, left_out: Counter[str]) -> Track:
    kept, cut = own.runs, []
    if kept[0].outline:
        lineups = lineups_of(connection, kept)
        if cut := cut_short(kept, lineups):
            left_out[f"{own.label}: the trace lacks ops that the runs beside it have"] = len(cut)
        kept = [run for run in kept if run not in cut]
        track = read_model_track(connection, own.place, own.label, kept, lineups)
        if blank := without_total(track):
            left_out[f"{own.label}: from the total only, since ops have no time"] = blank
    else:
        track = read_track(connection, own.place, own.label, kept)
        track = with_lasting_keys(track) if track.method == GATE else track
    hosts = {run.measured_at: run.host for run in kept}
    track = replace(
        track,
        aside=[aware(run.measured_at) for run in (*own.aside, *cut)],
        hosts=[hosts[naive(time)] for time in track.times],
    )
    return with_host_factors(track)


def _of_workloads(
    database: Database, rows: _Runs, patterns: Sequence[str]
) -> tuple[_Runs, list[str]]:
    """With a warning for each pattern that matches nothing. It is an error if none matches."""
    known = sorted({run.workload for run in rows})
    wanted = {name for name in known if among(name, patterns)}
    idle = [pattern for pattern in patterns if not any(among(name, [pattern]) for name in known)]
    hint = f"The workloads are {listing([*filter(None, known)], 12) or 'none'}."
    if idle and not wanted:
        raise TenspeedError(f"{database.name}: no run has the workload {idle[0]!r}. {hint}")
    warnings = [f"--workload {pattern} matches nothing. {hint}" for pattern in idle]
    return [run for run in rows if run.workload in wanted], warnings


def _having(database: Database, rows: _Runs, what: str, wanted: Sequence[str]) -> _Runs:
    """A name that no run has is an error, unless there are no runs at all."""
    known = sorted({getattr(run, what) for run in rows})
    if rows and (odd := [word for word in wanted if word not in known]):
        raise TenspeedError(
            f"{database.name}: no run has the {what} {odd[0]!r}. Give --{what} one of "
            f"{listing(known, 12)}."
        )
    return [run for run in rows if getattr(run, what) in wanted]
