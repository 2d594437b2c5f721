"""Sorting a branch's stored runs into tracks, and leaving out those that belong in none."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import groupby
from typing import Any

import msgspec
import sqlalchemy as sa

from tenspeed.history.store.runs import BY_HAND
from tenspeed.records import RERUN, UNKNOWN

MAX_RUN_SPAN = timedelta(hours=12)  # parts of one run start within this time
_MIN_DATES = 4  # to tell a setting from a value that is new each night
_MIN_VERSIONS = 4  # values that follow each other and never return are a version, and no setting
_BREAK_TOLD_FOR = timedelta(days=30)
_WHOLE_COMMIT, _SHORT_COMMITS = 40, range(7, 13)  # characters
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


def breaks_in(tracks: list[TrackRuns]) -> Iterator[str]:
    """A warning for each configuration that lately began where another one ended."""
    for _, same in groupby(tracks, lambda track: track.place):
        own = sorted(same, key=lambda track: track.runs[-1].measured_at)
        lately = own[-1].runs[-1].measured_at - _BREAK_TOLD_FOR
        ends = [(one.runs[-1].measured_at, one.label) for one in own if len(one.runs) > 1]
        for track in own:
            start, last = track.runs[0].measured_at, track.runs[-1].measured_at.date()
            ended = [label for end, label in ends if lately < end < start and end.date() < last]
            if ended:
                yield (
                    f"{track.label} follows {ended[-1]} on {start:%Y-%m-%d}. Their settings "
                    "differ, so a change between the two is not seen."
                )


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
    """Whether a key tells configurations apart, by its value in each run, in the order of time."""
    days = defaultdict(set)
    for value, day in values:
        days[value].add(day)
    every = {day for _, day in values}
    returns = len([*groupby(value for value, _ in values)]) > len(days)
    takes_turns = returns or sum(map(len, days.values())) > len(every)  # or two share a day
    if not takes_turns and len(days.keys() - {_text(None)}) < 2:
        return False  # all runs agree, but for those from before it was added or after it went
    if len(every) < _MIN_DATES:
        return True
    if not takes_turns and len(days) >= _MIN_VERSIONS:
        return False
    # On most days, a time stamp has no value that another day has too.
    lasting = {day for own in days.values() if len(own) > 1 for day in own}
    return 2 * len(lasting) >= len(every)


def _of_older_commits(runs: list[_Row]) -> dict[int, _Row]:
    """By id, the runs of a commit that a later one had followed. They say nothing of the newest."""
    firsts: dict[str, _Row] = {}
    newest, found = None, {}
    hashes = {run.commit_id for run in runs if len(run.commit_id) == _WHOLE_COMMIT}
    whole = {commit[:n]: commit for commit in hashes for n in _SHORT_COMMITS}
    for run in runs:
        commit = whole.get(run.commit_id, run.commit_id)
        if commit not in firsts and commit != UNKNOWN:
            firsts[commit], newest = run, commit
        elif commit not in (newest, UNKNOWN):
            first = firsts[commit]
            # With another number of samples, it may be a late part of that run.
            is_near = run.measured_at - first.measured_at < MAX_RUN_SPAN
            if not is_near or run.samples == first.samples:
                found[run.id] = run
    return found
