"""Taking back a provisional jump that went away, to whoever was told of it."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from tenspeed.alerts.due import WINDOW, Alert
from tenspeed.alerts.told import TAKEN_BACK, Subject, Told
from tenspeed.history.changes import change_at, holds_at, is_back, run_means, slower_percent
from tenspeed.history.model import Event, History, SeriesChange, name_of
from tenspeed.units import listing


def retractions(history: History, told: Told, now: datetime) -> Iterator[Alert]:
    """For each message whose event is gone, if all that it named is at its old level again."""
    current = {event.id for event in history.events}
    for name, subjects in told.standing():
        moved = [one for one in subjects if one.what in ("slower", "faster")]
        if name in current or not moved or max(one.time for one in moved) < now - WINDOW:
            continue
        if any(_is_part_of_a_step(history, one) for one in moved):
            continue  # that step's recovery is told instead
        found = [_gone_again(history, one) for one in moved]
        changes = [change for own in found if own for change in own]
        if None in found or not changes:
            continue
        first = changes[0]
        tests = listing([*dict.fromkeys(name_of(c.subject, c.metric) for c in changes)], 2)
        event = Event(
            id=name,
            kind="jump",
            testbed=", ".join(sorted({change.testbed for change in changes})),
            time=first.time,
            commit=first.commit,
            previous_commit=first.previous_commit,
            title=f"the provisional jump in {tests} did not last",
            importance=0,
            open=False,
            whole_testbed=False,
            changes=changes,
            fixed=True,
        )
        yield Alert(event, [one._replace(what=TAKEN_BACK) for one in moved], recovery=True)


def _is_part_of_a_step(history: History, one: Subject) -> bool:
    return any(
        (c.subject, c.metric, c.testbed) == (one.test, one.metric, one.testbed)
        and c.is_worse == (one.what == "slower")
        and holds_at(history.tracks, c, one.time)
        for event in history.events
        if event.kind == "step"
        for c in event.changes
    )


def _gone_again(history: History, one: Subject) -> list[SeriesChange] | None:
    """The jump as it was, in each series that had it; None if one is still away from its level."""
    changes = []
    for track, found in zip(history.tracks, history.detections, strict=True):
        run = bisect_left(track.times, one.time)
        if track.testbed != one.testbed or not run or track.times[run : run + 1] != [one.time]:
            continue
        for row, series in enumerate(track.series):
            if series.metric != one.metric or not one.test.endswith(series.test):
                continue
            if (change := change_at(track, row, (run - 1, run))).subject != one.test:
                continue
            values = run_means(track.levelled[row])
            before, after = found.levels.item(row, run - 1), values.item(run)
            if math.isnan(before + after):
                return None
            last = np.flatnonzero(~np.isnan(values))[-1]
            if not is_back(values[last : last + 1], before, after).all():
                return None
            percent = slower_percent(before, after, series.higher_is_better) if before else None
            change = replace(change, before=before, after=after, percent=percent)
            changes.append(replace(change, undone=track.times[last]))
    return changes
