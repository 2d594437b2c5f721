"""Which steps in a model's series are believed.

Twenty models have thousands of series, and at the detector's usual bar some would step by chance
each week. So a step must be far surer, unless it is a sum's and falls where ops changed. One edit
also moves an op, its category, its layers and the total at once, so a step that noise could have
put a few runs off is moved to the run of a clearer one.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tenspeed.history.detect.creep import MAX_STEP_SHARE
from tenspeed.history.detect.fit import MIN_SEGMENT_RUNS, Floats
from tenspeed.history.detect.noise import MEDIAN_DIFFERENCE_SIGMAS, MIN_NOISE
from tenspeed.history.detect.steps import Creep, Detection, Step, detect
from tenspeed.history.model import Track
from tenspeed.records import PLAN

_SURE_CONFIDENCE = 1 - 1e-7  # a step of 6.5 standard errors
_CLEAR_SIGMAS = 6  # of one run's noise: a smaller step may be a few runs off
_MAX_MOVE_RUNS = 4
_MIN_OP_STEP = 0.03  # an op's smaller step is told only where it explains the total's
_MIN_OP_CREEP = 0.10
_EDIT_STANDARD_ERRORS, _MIN_EDIT_STEP = 5, 0.002  # for the total's step where ops were edited
_USUAL_NOISE = 0.005  # of a total, until there are runs enough to tell


def model_detection(track: Track) -> Detection:
    assert track.ops
    if track.method == PLAN:
        return _exact(track)
    found, first_op, total = detect(track.levelled), track.ops.first_op, track.ops.total
    edited = {edit.run for edit in track.ops.edits}
    reconfigured = {(first_op + edit.series, edit.run) for edit in track.ops.edits}

    def sigmas(step: Step) -> float:
        return _size(step) / float(found.noise[step.series])

    # The runs at which something is known to have happened, and in which directions.
    anchors = {(run, slower) for run in edited for slower in (True, False)}
    steps = []
    for step in sorted(found.steps, key=lambda step: -sigmas(step)):
        slower, sure = step.after > step.before, step.confidence > _SURE_CONFIDENCE
        reach = 0 if sigmas(step) > _CLEAR_SIGMAS else _MAX_MOVE_RUNS
        near = [run for run, way in anchors if way == slower and abs(run - step.run) <= reach]
        run = min(near, key=lambda run: (abs(run - step.run), run), default=step.run)
        if sure or (near and step.series < first_op) or (step.series, run) in reconfigured:
            steps.append(_moved(step, run, track))
            if step.series < first_op or _size(step) >= _MIN_OP_STEP:
                anchors.add((run, slower))

    steps = [_at_its_cause(step, steps) if step.series < first_op else step for step in steps]

    # A category or a layer only says where a change is, so it makes no event on its own.
    def matters(series: int, size: float, least: float) -> bool:
        return series <= total or (series >= first_op and size >= least)

    moved = {step.run for step in steps if step.series <= total}
    runs = edited | {step.run for step in steps if matters(step.series, _size(step), _MIN_OP_STEP)}
    steps = [
        step
        for step in steps
        if step.run in runs
        and (step.series < first_op or step.run in moved | edited or _size(step) >= _MIN_OP_STEP)
    ]

    if edited:
        own = {step.run: step for step in steps if step.series == total}
        steps = [step for step in steps if step.series != total]
        steps += _total_steps(track, own, edited, found.levels[total])

    def is_explained(creep: Creep) -> bool:
        """A total that grows as ops are added has had an event for each."""
        told = (s for s in steps if s.series == creep.series and creep.start <= s.run <= creep.stop)
        by_edits = sum(math.log(s.after / s.before) for s in told if s.run in edited)
        return by_edits / math.log(creep.after / creep.before) > MAX_STEP_SHARE

    return replace(
        found,
        steps=sorted(steps, key=lambda step: (step.series, step.run)),
        jumps=[jump for jump in found.jumps if matters(jump.series, _size(jump), 0)],
        creeps=[
            creep
            for creep in found.creeps
            if matters(creep.series, abs(math.log(creep.after / creep.before)), _MIN_OP_CREEP)
            and not is_explained(creep)
        ],
    )


def _total_steps(
    track: Track, found: dict[int, Step], edited: set[int], levels: Floats
) -> list[Step]:
    """Where ops were edited, the run is known, so a z-test there finds smaller steps, and sooner.

    It also writes the total's `levels` anew.
    """
    assert track.ops
    runs = np.flatnonzero(track.samples[track.ops.total, :, 0] > 0)
    logs = np.log(track.levelled[track.ops.total, runs, 0])
    edges = sorted({*np.searchsorted(runs, [*found, *edited]).tolist()} - {0, len(runs)})
    parts = np.split(logs, edges)
    moves = np.abs(np.concatenate([np.diff(part) for part in parts]))
    known = len(moves) >= MIN_SEGMENT_RUNS
    noise = max(np.median(moves) / MEDIAN_DIFFERENCE_SIGMAS, MIN_NOISE) if known else _USUAL_NOISE
    means = [math.exp(np.median(part)) for part in parts if len(part)]
    steps = []
    for n, (start, stop) in enumerate(pairwise([0, *edges, len(runs)] if len(runs) else [])):
        levels[runs[start] : runs[stop] if stop < len(runs) else None] = means[n]
        if not n:
            continue
        run, previous = int(runs[start]), int(runs[start - 1])
        step = Step(track.ops.total, run, previous, means[n - 1], means[n], 1.0)
        error = noise * math.sqrt(1 / len(parts[n - 1]) + 1 / len(parts[n]))
        if run in found or _size(step) > max(_EDIT_STANDARD_ERRORS * error, _MIN_EDIT_STEP):
            steps.append(step)
    return steps


def _at_its_cause(step: Step, steps: list[Step]) -> Step:
    """If a sum steps across runs in which it is unknown, an op that stepped there says when."""
    between = (
        other.run
        for other in (steps if step.run - step.previous > 1 else ())
        if step.previous < other.run < step.run
        and (other.after > other.before) == (step.after > step.before)
    )
    return replace(step, run=next(between, step.run))


def _size(step: Step) -> float:
    return abs(math.log(step.after / step.before))


def _moved(step: Step, run: int, track: Track) -> Step:
    measured = np.flatnonzero(~np.isnan(track.samples[step.series, :, 0]))
    at = int(np.searchsorted(measured, run))
    if not 0 < at < len(measured):
        return step
    return replace(step, run=int(measured[at]), previous=int(measured[at - 1]))


def _exact(track: Track) -> Detection:
    """A plan has no noise, so any change in its count of ops or its peaks is a step at once."""
    assert track.ops
    values = track.samples[..., 0]
    totals = values[: track.ops.total + 1]
    steps = [
        Step(series, run + 1, run, totals.item(series, run), totals.item(series, run + 1), 1.0)
        for series, run in np.argwhere(np.abs(np.diff(totals)) > 0).tolist()
    ]
    return Detection(steps, [], [], values, np.zeros(len(values)))
