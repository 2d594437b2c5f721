"""What the page needs of a model, beyond its series, to compare any two of its runs."""

from collections import defaultdict
from collections.abc import Hashable
from datetime import timedelta
from itertools import count

import numpy as np

from tenspeed.history.detect.steps import Detection
from tenspeed.history.model import Track
from tenspeed.history.workloads.lineup import described
from tenspeed.history.workloads.strays import lasting_ids
from tenspeed.ops.differences import comparable_facts


def summary_of(track: Track, detection: Detection, days: int) -> dict[str, object]:
    """For the list of models, which loads no track: the totals of its last `days`."""
    assert track.ops
    totals = track.samples[track.ops.total, :, 0]
    runs = np.flatnonzero(np.isfinite(totals)).tolist()
    newest = runs[-1] if runs else -1
    start = track.times[newest] - timedelta(days)
    # From the last run before those days, so that a model that seldom runs has a movement too.
    recent = runs[max(0, sum(track.times[run] <= start for run in runs) - 1) :]
    return {
        "workload": track.workload,
        "testbed": track.testbed,
        "method": track.method,
        "unit": track.series[track.ops.total].unit,
        "since": track.times[recent[0] if recent else newest],
        "newest": track.times[newest],
        "recent": totals[recent],
        "total_noise": detection.noise[track.ops.total],
        "peaks": {
            series.metric: track.samples[row, newest, 0]
            for row, series in enumerate(track.series[: track.ops.total])
            if series.unit == "B"
        },
    }


def ops_of(track: Track) -> dict[str, object]:
    """Each version's calls. Most versions only move lines, so what they share is given once.

    A layout has three lists, with an item for each call: an id that the call keeps from version
    to version, its row in `Track.series`, and its place in the version's `ops` and `sources`.
    """
    assert track.ops
    layouts, sources = _numbering(), _numbering()
    numbers, ops, versions = _numbering(), list[object](), []
    for version, ids in zip(track.ops.versions, lasting_ids(track.ops.versions), strict=True):
        lineup = version.lineup
        for test, op in zip(lineup.tests, lineup.ops, strict=True):
            if numbers[test] == len(ops):
                facts = comparable_facts(described(op), op.cores)
                ops.append({"inputs": described(op).input_sizes, "facts": facts})
        rows = version.series + track.ops.first_op
        versions.append(
            {
                "first": version.first,
                "layout": layouts[(*ids.tolist(),), (*rows.tolist(),), (*lineup.order,)],
                "ops": [numbers[test] for test in lineup.tests],
                "sources": [sources[op.source and op.source.label] for op in lineup.ops],
            }
        )
    return {
        "total": track.ops.total,
        "first_op": track.ops.first_op,
        "versions": versions,
        "layouts": [*layouts],
        "sources": [*sources],
        "ops": ops,
    }


def _numbering() -> dict[Hashable, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)
