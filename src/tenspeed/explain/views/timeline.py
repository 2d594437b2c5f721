"""What the page and the Perfetto trace both lay out: each chip's kernels, and the spans of ops."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from polars import col

from tenspeed.explain.report import Report
from tenspeed.trace.layers import layers_between
from tenspeed.trace.passes import LAYER_OPS

_DEEPEST = 12  # signposts that never close properly could nest as deep as the file is long

_Stretch = tuple[int, int, str]  # start and stop, counted in device ops, and a name


@dataclass(frozen=True)
class OpSpan:
    """A pass, a region or a layer."""

    name: str
    first: int  # the positions of its first and last device ops
    last: int
    depth: int


def kernels(report: Report) -> tuple[pl.DataFrame, bool]:
    """Each chip's timed rows of the selected ops, and whether the gaps between them are known.

    `op` is a row's index in `report.selected`. Clocks share no origin, so `start_ns` counts from
    each chip's first kernel in scope. Where starts are unknown, the ops stand end to end.
    """
    longest = col("chip_max_ns").fill_null(0)
    packed = report.in_scope.select("position", packed_ns=longest.cum_sum() - longest)
    rows = (
        report.trace.rows.select("id", "position", "chip", "start_ns", "kernel_ns")
        .drop_nulls("kernel_ns")
        .join(packed, on="position")
    )
    placed = not rows["start_ns"].null_count()
    start = col("start_ns") - col("start_ns").min().over("chip") if placed else col("packed_ns")
    key = "id" if report.by_chip else "position"
    chosen = report.selected.select(key).with_row_index("op")
    rows = rows.with_columns(start_ns=start).join(chosen, on=key)
    return rows.sort("chip", "start_ns", "position"), placed


def spans(report: Report) -> list[OpSpan]:
    """In the order that they open, and nested: one that outlasts its parent is cut in two."""
    positions = report.in_scope["position"].to_list()
    marked = [
        (bisect_left(positions, start), bisect_left(positions, stop), name)
        for start, stop, name in _marked(report)
    ]
    found = [*marked, *_layers(report.in_scope, marked)]
    # A heap by start. Stops are negated, so that of two that start together the longer is outside.
    waiting = sorted((a, -b, n, name) for n, (a, b, name) in enumerate(found) if a < b)
    nested = []
    stops: list[int] = []  # of the spans around this one
    while waiting:
        start, negated_stop, n, name = heapq.heappop(waiting)
        while stops and stops[-1] <= start:
            stops.pop()
        if len(stops) < _DEEPEST:
            stop = min([-negated_stop, *stops[-1:]])
            if stop < -negated_stop:
                heapq.heappush(waiting, (stop, negated_stop, n, name))
            nested.append(OpSpan(name, positions[start], positions[stop - 1], len(stops)))
            stops.append(stop)
    return nested


def _marked(report: Report) -> Iterator[tuple[int, int, str]]:
    trace = report.trace
    if len(trace.passes) > 1:
        for number, one in enumerate(trace.passes, 1):
            kind = f" ({one.kind})" if trace.measured or one.kind == "replay" else ""
            yield one.start, one.stop, f"Pass {number}{kind}"
    times = Counter(region.name for region in trace.regions)
    for region in trace.regions:
        nth = f" #{region.opener.nth}" if times[region.name] > 1 else ""
        yield region.opener.position, region.stop, region.name + nth


def _layers(ops: pl.DataFrame, marked: list[_Stretch]) -> Iterator[_Stretch]:
    """The layers in each stretch that no pass or region divides."""
    edges = (edge for start, stop, _ in marked for edge in (start, stop))
    for stack in layers_between(ops, [0, len(ops), *edges]):
        size = stack.usual_ops
        noun = "Layer" if size >= LAYER_OPS else "Repeat"
        yield stack.edges[0], stack.edges[-1], f"{len(stack):,} {noun.lower()}s of {size:,} ops"
        yield from ((a, b, f"{noun} {n}") for n, (a, b) in enumerate(stack.spans, 1))
