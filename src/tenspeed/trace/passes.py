"""Repeated passes of a model: cold, warm and replayed. docs/traces.md gives the rules."""

import re
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import polars as pl
from polars import col

from tenspeed.trace.repeats import Run, dominant_run

_LAYERED_SHARE = 2 / 3  # a block this full of inner repeats is a model, not one of its layers
_PAUSE_NS = 100_000  # the host read a result and began again
_LAYER_TITLE = re.compile("layer|block|expert", re.IGNORECASE)

_Span = tuple[int, int, bool]  # first op, the op after the last, and whether it is whole


@dataclass(frozen=True)
class Pass:
    start: int  # positions in `Trace.ops`
    stop: int
    kind: str  # cold, warm or replay
    whole: bool
    ops: int
    kernel_ns: int


def find_passes(ops: pl.DataFrame) -> list[Pass]:
    """The passes among `ops`; just one if they do not repeat, or if the repeats may be layers."""
    device = ops.filter(col("kind") == "device").select(
        "position", "signature", "kernel_ns", "gap_ns", "compile_ns", "trace_id", "replay"
    )
    if device.is_empty():
        return []
    text = "".join(map(chr, (device["signature"] % sys.maxunicode).to_list()))
    spans = _replayed(text, device) or _eager(text, device, ops)
    if len(spans) < 2:
        spans = [(0, len(text), True)]

    # Each pass also takes the host ops and signposts that lead up to it.
    after = [ops["position"][0], *(device["position"] + 1).to_list()]
    after[-1] = ops["position"][-1] + 1
    sums = device.select(
        kernel=col("kernel_ns"),
        compiling=col("compile_ns"),
        gaps=col("gap_ns"),
        timed=col("kernel_ns").is_not_null(),
        replayed=col("replay").is_not_null(),
    ).cast(pl.Float64)
    running = pl.concat([sums.clear(1), sums]).fill_null(0).select(pl.all().cum_sum())
    totals = running[[stop for _, stop, _ in spans]] - running[[start for start, _, _ in spans]]
    passes = []
    for (start, stop, whole), row in zip(spans, totals.iter_rows(), strict=True):
        kernel, compiling, gaps, timed, replayed = row
        half = (stop - start) / 2
        kind = (
            "replay" if replayed > half else "cold" if is_cold(compiling, kernel + gaps) else "warm"
        )
        passes.append(
            Pass(after[start], after[stop], kind, whole and timed > half, stop - start, int(kernel))
        )
    return passes


def is_cold(compile_ns: float, total_ns: float) -> bool:
    return compile_ns > total_ns / 2


def _replayed(text: str, device: pl.DataFrame) -> list[_Span]:
    """Passes as the replays mark them. A pass may take several traces, each once."""
    if device["replay"].null_count() == len(device):
        return []
    stretches = device.select(pl.struct("trace_id", "replay").rle().alias("run")).unnest("run")
    replays, at = [], 0
    for length, trace, replay in stretches.unnest("value").iter_rows():
        if replay is not None:
            replays.append((at, at + length, trace))
        at += length
    run = dominant_run(text)
    if run and run.length == len(text) and run.period >= max(b - a for a, b, _ in replays):
        return _cut(run, 0)

    groups: list[tuple[int, int, frozenset[int]]] = []
    for start, stop, trace in reversed(replays):
        # As many eager ops as a replay has are its warm-up, not glue between two traces.
        if groups and trace not in groups[-1][2] and groups[-1][0] - stop < _size(groups[-1]):
            groups[-1] = (start, groups[-1][1], groups[-1][2] | {trace})
        else:
            groups.append((start, stop, frozenset([trace])))
    groups.reverse()
    fullest = {group[2]: _size(group) for group in sorted(groups, key=_size)}

    spans: list[_Span] = []
    at = 0
    for start, stop, traces in groups:
        spans += _warm_ups(text, at, start, text[start:stop])
        spans.append((start, stop, stop - start == fullest[traces]))
        at = stop
    return spans


def _size(span: tuple[int, int, object]) -> int:
    return span[1] - span[0]


def _warm_ups(text: str, start: int, stop: int, block: str) -> list[_Span]:
    """The eager runs of a replayed block. With one-off ops mixed in, the whole stretch is one."""
    spans: list[_Span] = []
    at = start
    while (at := text.find(block, at, stop)) >= 0:
        spans.append((at, at := at + len(block), True))
    return spans or ([(start, stop, True)] if stop - start >= len(block) else [])


def _eager(text: str, device: pl.DataFrame, ops: pl.DataFrame) -> list[_Span]:
    """Layers repeat too, so a run counts as passes only on two of four signs."""
    run = dominant_run(text)
    if run is None:
        return []
    no_head, no_tail = run.start == 0, run.stop == len(text)
    if no_head and no_tail:
        return _cut(run, 0)
    # After a head, a block may be counted from either end of the run.
    starts = [run.start] if no_head else [run.start, run.start + run.length % run.period]
    marked = [start for start in starts if _is_marked(_cut(run, start), device, ops)]
    start = (marked or starts)[0]
    inner = dominant_run(text[start : start + run.period])
    layered = inner is not None and inner.length >= _LAYERED_SHARE * run.period
    if no_head + no_tail + layered + bool(marked) < 2:
        return []
    # A head as long as a pass is the cold pass, which one-off ops made differ.
    return [(0, start, True)] * (start >= run.period) + _cut(run, start)


def _cut(run: Run, start: int) -> list[_Span]:
    edges = [*range(start, run.stop, run.period), run.stop]
    return [(a, b, b - a == run.period) for a, b in pairwise(edges)]


def _is_marked(spans: list[_Span], device: pl.DataFrame, ops: pl.DataFrame) -> bool:
    """Whether the last whole repeat opens with a pause, or each one with the same signpost."""
    start, stop, _ = [span for span in spans if span[2]][-1]
    pause, *gaps = device["gap_ns"][start:stop].fill_null(0).to_list()
    if pause > max(_PAUSE_NS, 2 * max(gaps)):
        return True
    signposts = ops.filter(col("kind") == "signpost")
    openings = {span[0] for span in spans}
    places = device["position"].search_sorted(signposts["position"])
    titles = Counter(
        title for title, at in set(zip(signposts["name"], places, strict=True)) if at in openings
    )
    return any(n == len(spans) and not _LAYER_TITLE.search(title) for title, n in titles.items())
