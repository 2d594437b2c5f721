"""From the stored measurements of some runs to a `Track`."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from tenspeed.errors import TenspeedError
from tenspeed.history.grouping import MAX_RUN_SPAN
from tenspeed.history.model import Series, Track
from tenspeed.history.scales import base_of
from tenspeed.history.store.bulk import bulk_of
from tenspeed.history.store.runs import aware
from tenspeed.records import GATE

_MOST_SAMPLES = 9  # of one run; more are thinned evenly, in order of size
_MOST_CELLS = 100_000_000  # of one track, at 8 bytes each
_base = lru_cache(maxsize=1024)(base_of)
_Runs = Sequence[sa.Row[Any]]


def read_track(
    connection: sa.Connection, place: tuple[str, str, str], label: str, own: _Runs
) -> Track:
    """`place` is its testbed, workload and method, and `own` its rows of `runs`, in order."""
    # A series goes on when its unit changes by a factor. Its newest unit and direction count.
    numbers: dict[tuple[str, str, str], int] = {}
    newest: dict[int, tuple[str, bool]] = {}
    failures: dict[tuple[int, int], str] = {}
    pieces = []  # for each run: its series, each sample's series, place and value, and units
    bulk, named = bulk_of(connection), None
    series, scales = np.zeros(0, np.int32), np.zeros(0)
    for n, run in enumerate(own):
        tests, lists, metrics, units, higher, reasons = bulk.measurements(connection, run.id)
        if named != (named := (tests, metrics, units, higher)):  # most runs have the last one's
            bases = [*map(_base, units)]
            found = zip(tests, metrics, (base for base, _ in bases), strict=True)
            series = np.array([numbers.setdefault(key, len(numbers)) for key in found], np.int32)
            newest.update(zip(series.tolist(), zip(units, higher, strict=True), strict=True))
            scales = np.array([size for _, size in bases])
        sizes = np.fromiter(map(len, lists), int, len(lists))
        values = np.fromiter(chain.from_iterable(lists), float)
        lacking = range(len(lists)) if (values <= 0).any() else np.flatnonzero(sizes == 0).tolist()
        for at in lacking:
            some = lists[at]
            if not some or (higher[at] and max(some) <= 0):  # a throughput of 0 is a failure
                failures[series.item(at), n] = reasons[at] or ("it is 0" if some else "")
        if sizes.max(initial=0) > _MOST_SAMPLES:
            sizes = sizes.clip(max=_MOST_SAMPLES)
            values = np.fromiter(chain.from_iterable(map(_thinned, lists)), float)
        nth = np.arange(len(values)) - np.repeat(sizes.cumsum() - sizes, sizes)
        pieces.append((series, np.repeat(series, sizes), nth.astype(np.int8), values, scales))

    depth = 1 + max((int(nth.max(initial=0)) for _, _, nth, *_ in pieces), default=0)
    if len(numbers) * len(own) * depth > _MOST_CELLS:
        raise TenspeedError(
            f"{label}: {len(numbers):,} series over {len(own):,} runs are over the limit of "
            f"{_MOST_CELLS:,} samples. Keep fewer runs in one store."
        )
    held = np.zeros((len(own), len(numbers)), bool)
    for n, (series, *_) in enumerate(pieces):
        held[n, series] = True
    firsts = _first_parts(own, held)
    column = np.searchsorted(firsts, range(len(own)), side="right") - 1
    own = [own[n] for n in firsts]
    keys = sorted(numbers)
    rank = np.argsort([numbers[key] for key in keys]).astype(int)
    samples = np.full((len(keys), len(own), depth), np.nan)
    shown = [Series(*key[:2], *newest[numbers[key]]) for key in keys]
    sizes = np.array([_base(one.unit)[1] for one in shown])
    factors = np.ones(len(keys))
    for at, (series, whose, nth, values, scales) in zip(column, pieces, strict=True):
        factors[rank[series]] = scales / sizes[rank[series]]
        samples[rank[whose], at, nth] = values * factors[rank[whose]]
    # 0 is a value, but for a throughput, and for the gate, where it means that nothing was timed.
    never_zero = np.array([one.higher_is_better or place[2] == GATE for one in shown], bool)
    samples[(samples < 0) | ((samples == 0) & never_zero[:, None, None])] = np.nan
    return Track(
        *place,
        label=label,
        times=[aware(run.measured_at) for run in own],
        commits=[run.commit_id for run in own],
        commands=[run.command for run in own],
        series=shown,
        samples=samples,
        failures={(rank.item(n), column.item(run)): why for (n, run), why in failures.items()},
    )


def _first_parts(own: _Runs, held: NDArray[np.bool_]) -> list[int]:
    """Results of one commit that follow each other and share no test are parts of one run."""
    firsts, so_far = [0], held[0]
    for n in range(1, len(own)):
        first = own[firsts[-1]]
        near = own[n].measured_at - first.measured_at < MAX_RUN_SPAN
        if near and own[n].commit_id == first.commit_id and not (so_far & held[n]).any():
            so_far = so_far | held[n]
        else:
            firsts.append(n)
            so_far = held[n]
    return firsts


def _thinned(samples: Sequence[float]) -> Sequence[float]:
    if len(samples) <= _MOST_SAMPLES:
        return samples
    ordered = sorted(samples)
    return [
        ordered[(2 * n + 1) * len(ordered) // (2 * _MOST_SAMPLES)] for n in range(_MOST_SAMPLES)
    ]
