"""What an event in the history says of a bisection: its range, and what to sample."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tenspeed.bisect.driver import BisectRequest
from tenspeed.bisect.figures import Calls, Figure, NewSettings, OpCount, OpTime, Sum
from tenspeed.bisect.workload import Workload
from tenspeed.errors import TenspeedError
from tenspeed.formats import sweep
from tenspeed.history.formats.sweep import shape_of
from tenspeed.history.model import Event, SeriesChange, Track
from tenspeed.history.patterns import among
from tenspeed.history.read import read_history
from tenspeed.history.workloads.lineup import GAPS, PEAKS
from tenspeed.measure.mock import mock_board
from tenspeed.measure.profiler import Command, command_of
from tenspeed.ops.differences import phrases
from tenspeed.records import GATE, KERNEL_TIME, PER_OP, PLAN, TOTAL, UNKNOWN
from tenspeed.units import listing

_GIVE = "Give the workload as `-- pytest ARGS` or `-- script.py ARGS`"


def of_event(
    request: BisectRequest, db: str, branch: str, name: str, warn: Callable[[list[str]], None]
) -> BisectRequest:
    """Fills in the flags that were not given, from the event's largest open change."""
    history = read_history(db, branch)
    event = history.event(name)
    tracks = {track.label: track for track in history.tracks}
    if event.kind == "outage":
        track = tracks[event.tracks[0]]
        return _of_failure(_ranged(request, name, event), name, track, _last_measured(track, event))
    if event.kind not in ("step", "jump", "failing"):
        raise TenspeedError(
            f"Event {name} is no step in time, and no failure ({event.title}). Take one that is."
        )
    if event.of_model:
        change = _chosen(event, request.test)
    else:
        asked = (c for c in event.changes if request.test in (c.test, c.test.removeprefix("test_")))
        change = next(asked, event.changes[0])
    if change.host_move and not (request.good and request.bad):
        raise TenspeedError(
            f"Event {name} came with a move from host {change.host_move}, so no commit can be "
            "blamed. Look at the machine, or give --good and --bad."
        )
    request, track = _ranged(request, name, change), tracks[change.track]
    if event.kind == "failing":
        return _of_failure(request, name, track, change.test)
    if track.ops and not request.measure:
        run = {time: run for run, time in enumerate(track.times)}[change.time]
        command = request.command or _recorded(track, run, warn)
        board = _board(track, request.arch) if track.method == PLAN else None
        workload = Workload(command, *_figure(track, run, change), board, not request.command)
        return replace(request, workload=workload)
    if track.method == GATE and not (request.measure or request.test):
        if not request.command:
            raise TenspeedError(
                f"Event {name} is from `check`, which records neither the workload nor the order "
                f"of its ops. {_GIVE} to sample its total, or --measure with a command that "
                f"prints the time of {change.test}."
            )
        total = Workload(request.command, Sum(TOTAL, KERNEL_TIME), "the total kernel time")
        return replace(request, workload=total)
    test, shape = request.test or change.test, request.shape or shape_of(change.testbed)
    return replace(request, test=test, shape=shape)


def _ranged(request: BisectRequest, name: str, span: Event | SeriesChange) -> BisectRequest:
    good, bad = request.good or span.previous_commit, request.bad or span.commit
    if good == bad or UNKNOWN in (good, bad):
        raise TenspeedError(
            f"Event {name} lies between {good[:8]} and {bad[:8]}, so no commit can be blamed. Look "
            "at the machine, or give --good and --bad."
        )
    return replace(request, good=good, bad=bad)


def _of_failure(request: BisectRequest, name: str, track: Track, test: str | None) -> BisectRequest:
    """Only a sweep's tests are known to pytest by the names in the history."""
    if track.method in sweep.METHODS:
        shape = request.shape or shape_of(track.testbed)
        request = replace(request, test=request.test or test, shape=shape)
    elif not (request.measure or request.command or request.test):
        raise TenspeedError(
            f"Event {name} is not from a sweep, so its test cannot be run by name. Give --measure "
            "with a command that fails as it does, or `-- pytest ARGS`."
        )
    return replace(request, pass_or_fail=True)


def _last_measured(track: Track, outage: Event) -> str | None:
    """In an outage every test fails, so one that passed just before it stands for all."""
    run = track.times.index(outage.time)
    before = zip(track.series, track.samples[:, max(run - 1, 0), 0], strict=True)
    return next((series.test for series, value in before if not np.isnan(value)), None)


def _chosen(event: Event, test: str | None) -> SeriesChange:
    """The series that was asked for, or the op that lost most time, or the total."""
    if test:
        names = [PEAKS.get(one.metric, one.test) for one in event.changes]
        like = [test] if test in names else [*{name for name in names if among(name, [test])}]
        if len(like) != 1:
            raise TenspeedError(
                f"--test {test}: it names {'several' if like else 'none'} of the event's series. "
                f"Give one of {listing(sorted(like) or [*dict.fromkeys(names)], 12)}."
            )
        return event.changes[names.index(like[0])]
    first, ops = event.changes[0], [one for one in event.changes if one.op]
    if not ops:
        return first
    # They are in the order of the total's change, which may be for the better.
    op = max(ops, key=lambda one: one.delta_ns or 0) if event.open else ops[0]
    # An edit that cost no time does not explain a total that moved.
    return op if op.delta_ns or not first.delta_ns else first


def _figure(track: Track, run: int, change: SeriesChange) -> tuple[Figure, str]:
    """With its name."""
    assert track.ops
    if track.method == PER_OP:  # its ops lack the tensors by which one is found in a trace
        return Sum(TOTAL, KERNEL_TIME), "the total kernel time"
    if not change.op:
        what = "the number of ops" if track.method == PLAN else "the kernel time"
        names = {TOTAL: f"{what} of a pass", GAPS: "the gaps between the ops of a pass"}
        name = names.get(change.test, f"{what} of {change.test}")
        name = f"the {PEAKS[change.metric]} in bytes" if change.metric in PEAKS else name
        return Sum(change.test, change.metric), name

    first_op, kind = track.ops.first_op, change.op.edit
    series = [one.test for one in track.series[first_op:]].index(change.test)
    name = f"{change.test} on {change.op.inputs}" if change.op.inputs else change.test
    at = run - 1 if kind == "removed" else run
    version, after = track.ops.version_at(at), track.ops.version_at(run)
    times = np.nan_to_num(track.samples[first_op + version.series, at, 0])
    times = np.ones_like(times) if track.method == PLAN else times
    if not kind:
        own = np.flatnonzero(version.series == series).tolist()
        return OpTime(Calls(version.lineup, times.tolist(), own)), f"the time of a call of {name}"

    edit = next(e for e in track.ops.edits if (e.run, e.series, e.kind) == (run, series, kind))
    pairs = after.partners or {}
    edited = {*range(len(times))} - {*(pairs.values() if kind == "removed" else pairs)}
    if kind == "changed":
        old, new = track.ops.version_at(run - 1).lineup.calls(), after.lineup.calls()
        edited = {call for call, was in pairs.items() if new[call] != old[was]}
    own = [call for call in sorted(edited) if version.op(call) == edit.op]
    calls = Calls(version.lineup, times.tolist(), own)
    if kind == "changed":
        told = ", ".join(phrases(edit.differences))
        return NewSettings(calls, edit.differences), f"the new settings in calls of {name} ({told})"
    return OpCount(calls), f"the number of calls of {name}"


def _recorded(track: Track, run: int, warn: Callable[[list[str]], None]) -> Command:
    """That of the event's run, or of the nearest that has one."""
    known = [n for n, text in enumerate(track.commands) if text]
    if not known:
        raise TenspeedError(
            f"{track.workload}: its runs were imported, so no command is recorded. {_GIVE}."
        )
    text = str(track.commands[min(known, key=lambda n: (abs(n - run), -n))])
    if (before := track.commands[run - 1]) not in (None, text):
        warn([f"The run before this event had another command, which may be the cause: {before}"])
    try:
        return command_of(shlex.split(text))
    except (ValueError, TenspeedError) as error:
        raise TenspeedError(
            f"{track.workload}: its recorded command is neither pytest, a module nor a script "
            f"below this folder: {text[:200]!r}. {_GIVE}, or go to the folder that it ran in."
        ) from error


def _board(track: Track, arch: str | None) -> str:
    """A testbed is by default the board and its chips, as in n300x2."""
    with suppress(TenspeedError):
        return mock_board(re.sub(r"x\d+$", "", track.testbed.partition("/")[0]))
    if not arch:
        raise TenspeedError(f"The testbed {track.testbed} names no board to plan for. Give --arch.")
    return mock_board(arch)
