"""Sorting a branch's stored runs into tracks, and leaving out those that belong in none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from tenspeed.history.store.runs import BY_HAND
from tenspeed.records import RERUN, UNKNOWN

MAX_RUN_SPAN = timedelta(hours=12)  # parts of one run start within this time
_MIN_DATES = 4  # to tell a setting from a value that is new each night
_Row = sa.Row[Any]
_Place = tuple[str, str, str]


@dataclass
class TrackRuns:
    place: _Place  # its testbed, workload and method
    label: str
    runs: list[_Row]  # in the order of time
    aside: list[_Row] = field(default_factory=list)  # these came, so no night was missed


def tracks_of(rows: Sequence[_Row]) -> tuple[list[TrackRuns], Counter[str]]:
    """Also gives how many runs are left out for each reason."""
    grouped, echoes, left_out = defaultdict(list), set(), Counter[str]()
    outlined = {_place(run) for run in rows if run.outline}
    by_hand: dict[_Place, list[_Row]] = defaultdict(list)
    for run in rows:
        echo = run.testbed, (run.echo or "").removesuffix(RERUN)
        if run.aside:
            left_out[run.aside] += 1
            by_hand[_place(run)] += [run] if run.aside.startswith(BY_HAND) else []
        elif (run.echo or "").endswith(RERUN) and echo in echoes:
            left_out["a rerun that only repeats earlier results"] += 1
        elif not run.outline and _place(run) in outlined:
            left_out["a model's run from an exported CSV, which lacks the order of its ops"] += 1
        else:
            grouped[_place(run)].append(run)
            echoes.add(echo)
    methods = Counter(place[:2] for place in grouped)
    tracks = []
    for place, runs in sorted(grouped.items()):
        method = f"({place[2]})" if methods[place[:2]] > 1 else ""
        for settings, own in sorted(_by_configuration(runs).items()):
            label = " ".join(filter(None, [*place[:2], settings, method]))
            old = _of_older_commits(own)
            kept = [run for run in own if run.id not in old]
            tracks.append(TrackRuns(place, label, kept, [*by_hand[place], *old.values()]))
            left_out["a rerun of an older commit"] += len(old)
    return tracks, +left_out


def _place(run: _Row) -> _Place:
    return run.testbed, run.workload, run.method


def _by_configuration(runs: list[_Row]) -> dict[str, list[_Row]]:
    """By the settings in which they differ, in words: `[data_parallel 1]`, `[data_parallel 4]`."""
    configs = {
        text: msgspec.json.decode(text, type=dict[str, Any])
        for text in {run.config for run in runs if run.config}
    }
    known = [(configs[run.config], run.measured_at.date()) for run in runs if run.config]
    keys = sorted({key for config in configs.values() for key in config})
    keys = [key for key in keys if _is_setting([(_text(c.get(key)), day) for c, day in known])]
    if not keys:
        return {"": runs}
    names = {
        text: f"[{', '.join(f'{key} {_text(config.get(key))}' for key in keys)}]"
        for text, config in configs.items()
    }
    found = defaultdict(list)
    for run in runs:
        found[names.get(run.config, "[settings not stored: import again]")].append(run)
    return found


def _text(value: object) -> str:
    text = msgspec.json.encode(value, order="sorted").decode()
    return value if isinstance(value, str) else text


def _is_setting(values: list[tuple[str, date]]) -> bool:
    """Not if all runs agree, nor if most values are of one day only, as a time stamp's are."""
    days = defaultdict(set)
    for value, day in values:
        days[value].add(day)
    lasting = sum(len(days[value]) > 1 for value, _ in values)
    is_early = len({day for _, day in values}) < _MIN_DATES
    return len(days) > 1 and (is_early or 2 * lasting >= len(values))


def _of_older_commits(runs: list[_Row]) -> dict[int, _Row]:
    """By id, the runs of a commit that a later one had followed. They say nothing of the newest."""
    firsts: dict[str, _Row] = {}
    newest, found = None, {}
    for run in runs:
        if run.commit_id not in firsts and run.commit_id != UNKNOWN:
            firsts[run.commit_id], newest = run, run.commit_id
        elif run.commit_id not in (newest, UNKNOWN):
            first = firsts[run.commit_id]
            # With another number of samples, it may be a late part of that run.
            is_near = run.measured_at - first.measured_at < MAX_RUN_SPAN
            if not is_near or run.samples == first.samples:
                found[run.id] = run
    return found
