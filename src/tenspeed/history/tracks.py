"""From the stored measurements of some runs to a `Track`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.model import Series, Track
from tenspeed.history.store.runs import aware
from tenspeed.history.store.schema import measurements

_MOST_SAMPLES = 9  # of one run; more are thinned evenly, in order of size
_MOST_CELLS = 100_000_000  # of one track, at 8 bytes each
_MAX_RUN_SPAN = timedelta(hours=12)  # parts of one run start within this time
_RUNS_PER_QUERY = 200
_SAMPLES = msgspec.json.Decoder(list[list[float]])
_Runs = Sequence[sa.Row[Any]]


def read_track(
    connection: sa.Connection, place: tuple[str, str, str], label: str, own: _Runs
) -> Track:
    """`place` is its testbed, workload and method, and `own` its rows of `runs`, in order."""
    index = {run.id: n for n, run in enumerate(own)}
    numbers: dict[tuple[str, str, str, bool], int] = {}
    failures: dict[tuple[int, int], str] = {}
    pieces = []  # for each batch of runs: each sample's (series, run), its place there, its value
    wanted = [
        measurements.c[name]
        for name in ("run_id", "test", "metric", "unit", "higher_is_better", "samples", "failure")
    ]
    for start in range(0, len(own), _RUNS_PER_QUERY):
        ids = [run.id for run in own[start : start + _RUNS_PER_QUERY]]
        rows = connection.execute(sa.select(*wanted).where(measurements.c.run_id.in_(ids))).all()
        # By position, since a row's attributes are slow to get, and there may be millions.
        places = [(numbers.setdefault(row[1:5], len(numbers)), index[row[0]]) for row in rows]
        lists = _SAMPLES.decode(f"[{','.join([row[5] for row in rows])}]")
        for at, row, some in zip(places, rows, lists, strict=True):
            if not some or (row[4] and max(some) <= 0):  # a throughput of 0 is a failure
                failures[at] = row[6] or ("it is 0" if some else "")
        lists = [some if len(some) <= _MOST_SAMPLES else _thinned(some) for some in lists]
        sizes = np.array([len(some) for some in lists], int)
        cells = np.repeat(np.array(places, np.int32).reshape(-1, 2), sizes, axis=0)
        nth = np.arange(len(cells)) - np.repeat(sizes.cumsum() - sizes, sizes)
        pieces.append((cells, nth.astype(np.int8), np.array([x for some in lists for x in some])))

    depth = 1 + max((int(nth.max(initial=0)) for _, nth, _ in pieces), default=0)
    if len(numbers) * len(own) * depth > _MOST_CELLS:
        raise TenspeedError(
            f"{label}: {len(numbers):,} series over {len(own):,} runs are over the limit of "
            f"{_MOST_CELLS:,} samples. Keep fewer runs in one store."
        )
    held = np.zeros((len(own), len(numbers)), bool)
    for cells in (*(cells for cells, _, _ in pieces), np.array([*failures], int).reshape(-1, 2)):
        held[cells[:, 1], cells[:, 0]] = True
    firsts = _first_parts(own, held)
    column = np.searchsorted(firsts, range(len(own)), side="right") - 1
    own = [own[n] for n in firsts]
    keys = sorted(numbers)
    rank = np.argsort([numbers[key] for key in keys]).astype(int)
    samples = np.full((len(keys), len(own), depth), np.nan)
    for cells, nth, values in pieces:
        samples[rank[cells[:, 0]], column[cells[:, 1]], nth] = np.where(values > 0, values, np.nan)
    return Track(
        *place,
        label=label,
        times=[aware(run.measured_at) for run in own],
        commits=[run.commit_id for run in own],
        commands=[run.command for run in own],
        series=[Series(*key) for key in keys],
        samples=samples,
        failures={(int(rank[n]), int(column[run])): why for (n, run), why in failures.items()},
    )


def _first_parts(own: _Runs, held: NDArray[np.bool_]) -> list[int]:
    """Results of one commit that follow each other and share no test are parts of one run."""
    firsts, so_far = [0], held[0]
    for n in range(1, len(own)):
        first = own[firsts[-1]]
        near = own[n].measured_at - first.measured_at < _MAX_RUN_SPAN
        if near and own[n].commit_id == first.commit_id and not (so_far & held[n]).any():
            so_far = so_far | held[n]
        else:
            firsts.append(n)
            so_far = held[n]
    return firsts


def _thinned(samples: list[float]) -> list[float]:
    ordered = sorted(samples)
    return [
        ordered[(2 * n + 1) * len(ordered) // (2 * _MOST_SAMPLES)] for n in range(_MOST_SAMPLES)
    ]
