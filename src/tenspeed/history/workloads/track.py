"""From a model's stored runs to a `Track`, whose series are its sums and its ops."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress, count, groupby, pairwise
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from tenspeed.compare.missing import MAX_OPS_REMOVED_AT_THE_END
from tenspeed.history.detect.fit import MIN_SEGMENT_RUNS, Floats
from tenspeed.history.model import Series, Track
from tenspeed.history.store.bulk import Columns, bulk_of
from tenspeed.history.store.runs import aware
from tenspeed.history.workloads.edits import edits_of, without_volatile
from tenspeed.history.workloads.follow import SeriesFollower, Version
from tenspeed.history.workloads.lineup import OTHER_METRICS, Lineup, metric_and_unit
from tenspeed.history.workloads.ops import ModelOps
from tenspeed.history.workloads.strays import with_strays_apart
from tenspeed.history.workloads.sums import sums_by_run
from tenspeed.records import PLAN

_LINEUP = msgspec.json.Decoder(Lineup)
_Runs = Sequence[sa.Row[Any]]


def lineups_of(connection: sa.Connection, own: _Runs) -> dict[str, Lineup]:
    """By the `outline` of the runs. An op that many have is in memory once."""
    shared: dict[Any, Any] = {}
    lineups = {}
    for name in dict.fromkeys(run.outline for run in own):
        lineups[name] = lineup = _LINEUP.decode(bulk_of(connection).outline(connection, name))
        lineup.ops[:] = (shared.setdefault(op, op) for op in lineup.ops)
        lineup.tests[:] = (shared.setdefault(test, test) for test in lineup.tests)
    return lineups


def cut_short(own: _Runs, lineups: dict[str, Lineup]) -> list[sa.Row[Any]]:
    """The runs that only lack ops, and are not believed."""
    calls = {name: lineup.calls() for name, lineup in lineups.items()}
    stretches = [(ops, [*runs]) for ops, runs in groupby(own, lambda run: calls[run.outline])]
    found: list[sa.Row[Any]] = []
    believed: list[list[str]] = []
    for n, (ops, runs) in enumerate(stretches):
        following = [later for later, _ in stretches[n + 1 : n + MIN_SEGMENT_RUNS]]
        if _is_cut(ops, believed, following, is_brief=len(runs) < MIN_SEGMENT_RUNS):
            found += runs
        else:
            believed.append(ops)
    return found


def _is_cut(
    ops: list[str], believed: list[list[str]], following: list[list[str]], *, is_brief: bool
) -> bool:
    """`believed` are the model's ops in earlier runs, and `following` in the next few."""

    def lacks_end_of(whole: list[str], most_removed: int) -> bool:
        return len(whole) - len(ops) > most_removed and ops == whole[: len(ops)]

    if not believed:
        return is_brief and any(lacks_end_of(one, MAX_OPS_REMOVED_AT_THE_END) for one in following)
    whole = believed[-1]
    if not is_brief:
        return whole in following and lacks_end_of(whole, MAX_OPS_REMOVED_AT_THE_END)
    # Between two runs of `abcd`, `abd` lost a row. If the model was once `abd`, it is a revert.
    rest = iter(whole)
    only_lacks = len(ops) < len(whole) and all(op in rest for op in ops)
    return lacks_end_of(whole, 0) or (only_lacks and whole in following and ops not in believed)


def without_total(track: Track) -> int:
    """How many runs have too many blank times for a total."""
    return int(np.isnan(track.samples[track.ops.total]).sum()) if track.ops else 0


def read_model_track(
    connection: sa.Connection,
    place: tuple[str, str, str],
    label: str,
    own: _Runs,
    lineups: dict[str, Lineup],
) -> Track:
    timed = place[2] != PLAN
    others: dict[Series, dict[int, float]] = defaultdict(dict)  # what is no sum of ops, by run
    bulk, follower, times = bulk_of(connection), SeriesFollower(), list[Floats]()
    for name, group in groupby(range(len(own)), lambda run: own[run].outline):
        runs = [*group]
        stored = [bulk.measurements(connection, own[run].id) for run in runs]
        for run, one in zip(runs, stored, strict=True):
            for n in compress(count(), map(OTHER_METRICS.__contains__, one.metrics)):
                key = Series(one.tests[n], one.metrics[n], one.units[n], False)
                others[key][run] = one.samples[n][0]
        times.append(_times(lineups[name], stored, timed))
        follower.add(runs[0], lineups[name], times[-2:][0][-1], times[-1][0])
    versions, names = follower.versions, follower.names
    edits = [
        edit
        for (old, before), (new, after) in pairwise(zip(versions, times, strict=True))
        if new.partners is not None
        for edit in edits_of(old, before, new, after, timed)
    ]
    versions = with_strays_apart(versions, times, names) if timed else versions
    sums = sums_by_run(versions, times)

    metric, unit = metric_and_unit(timed)
    series = [*others, *(Series(test, metric, unit, False) for test in (*sums, *names))]
    first_op = len(series) - len(names)
    values = np.full((len(series), len(own)), np.nan)
    for row, by_run in enumerate(others.values()):
        values[row, [*by_run]] = [*by_run.values()]
    values[len(others) : first_op] = [*sums.values()]
    for version, block in zip(versions, times, strict=True):
        numbers, means = _by_series(version, block, timed)
        values[first_op + numbers, version.first : version.first + len(block)] = means.T
    return Track(
        *place,
        label=label,
        times=[aware(run.measured_at) for run in own],
        commits=[run.commit_id for run in own],
        commands=[run.command for run in own],
        series=series,
        samples=np.where(values > 0, values, np.nan)[..., None],
        failures={},
        ops=ModelOps(len(others), first_op, versions, without_volatile(edits, len(own))),
    )


def _times(lineup: Lineup, runs: list[Columns], timed: bool) -> Floats:
    """(run, call), with NaN for a call that has no time. In a plan each call counts 1."""
    times = np.ones((len(runs), len(lineup.order)))
    if timed:
        tests = {test: n for n, test in enumerate(dict.fromkeys(lineup.tests))}
        stored_order = np.argsort([tests[test] for test in lineup.calls()], kind="stable")
        named, picks = None, list[int]()
        for row, run in zip(times, runs, strict=True):
            if named != (named := run.tests):  # most runs have the last one's
                places = {test: n for n, test in enumerate(run.tests)}
                picks = [places[test] for test in tests if test in places]
            values = [*chain.from_iterable(map(run.samples.__getitem__, picks))]
            if len(values) != len(row):
                raise msgspec.DecodeError("a run's times do not fit its outline")
            row[stored_order] = values
    return np.where(times > 0, times, np.nan)


def _by_series(version: Version, times: Floats, timed: bool) -> tuple[Any, Floats]:
    """The version's series, and for each run their mean time a call; in a plan, their calls."""
    order = np.argsort(version.series, kind="stable")
    numbers, starts = np.unique(version.series[order], return_index=True)
    total = np.add.reduceat(np.nan_to_num(times[:, order]), starts, axis=1)
    calls = np.add.reduceat(~np.isnan(times[:, order]), starts, axis=1, dtype=float)
    return numbers, total / np.maximum(calls, 1) if timed else total
