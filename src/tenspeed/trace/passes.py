"""Repeated passes of a model: cold, warm and replayed. docs/traces.md gives the rules."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl
from polars import col

from tenspeed.trace.repeats import Run, as_text, dominant_run

# A block is a model, not one of its layers, when this much of it is repeats of this many ops.
# The experts or chunks inside a layer repeat too, but are shorter.
_LAYERED_SHARE, LAYER_OPS = 2 / 3, 8
_PAUSE_NS = 100_000  # the host read a result and began again
_LAYER_TITLE = re.compile("layer|block|expert", re.IGNORECASE)


@dataclass(frozen=True)
class Pass:
    start: int  # the positions in `Trace.ops` of its first device op, and just after its last
    stop: int
    kind: str  # cold, warm or replay
    whole: bool
    certain: bool  # False if nothing but its repeating says that it is a pass, and not a layer
    ops: int
    kernel_ns: int


@dataclass(frozen=True)
class _Span:
    start: int  # counted in device ops
    stop: int
    whole: bool = True
    certain: bool = True
    traces: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return self.stop - self.start


def find_passes(ops: pl.DataFrame) -> list[Pass]:
    """The passes among `ops`; just one if they do not repeat, or if the repeats seem layers."""
    device = ops.select(
        "kind", "position", "signature", "kernel_ns", "gap_ns", "compile_ns", "trace_id", "replay"
    ).filter(kind="device")
    if device.is_empty():
        return []
    text = as_text(device["signature"])
    if device["replay"].count():
        spans = _replayed(text, device)
    else:
        spans = _repeated(text, device, ops) or _cold_then_warm(text, device)
    if len(spans) < 2:
        spans = [_Span(0, len(text))]

    sums = device.select(
        col("kernel_ns", "compile_ns", "gap_ns"),
        timed=col("kernel_ns").is_not_null(),
        replayed=col("replay").is_not_null(),
    ).cast(pl.Float64)
    running = pl.concat([sums.clear(1), sums]).fill_null(0).select(pl.all().cum_sum())
    totals = running[[span.stop for span in spans]] - running[[span.start for span in spans]]
    positions = device["position"]
    passes = []
    for span, (kernel, compiling, gaps, timed, replayed) in zip(spans, totals.rows(), strict=True):
        eager_kind = "cold" if is_cold(compiling, kernel + gaps) else "warm"
        passes.append(
            Pass(
                start=positions[span.start],
                stop=positions[span.stop - 1] + 1,
                kind="replay" if replayed > len(span) / 2 else eager_kind,
                whole=span.whole and timed > len(span) / 2,
                certain=span.certain,
                ops=len(span),
                kernel_ns=int(kernel),
            )
        )
    return passes


def is_cold(compile_ns: float, total_ns: float) -> bool:
    return compile_ns > total_ns / 2


def _replayed(text: str, device: pl.DataFrame) -> list[_Span]:
    """Passes as the replays mark them. A pass may take several traces, each once."""
    stretches = device.select(pl.struct("trace_id", "replay").rle().alias("run")).unnest("run")
    replays, at = [], 0
    for length, trace, replay in stretches.unnest("value").iter_rows():
        if replay is not None:
            replays.append(_Span(at, at + length, traces=frozenset([trace])))
        at += length
    run = dominant_run(text)
    exact = run and run.length == len(text) and run.length % run.period == 0
    if run and exact and run.period >= max(map(len, replays)):
        return _cut(run, 0)  # so eager ops that go with every replay are part of its pass

    rounds: list[_Span] = []
    for one in reversed(replays):
        later = rounds[-1] if rounds else None
        # As many eager ops as a replay has are its warm-up, not glue between two traces.
        if later and not one.traces & later.traces and later.start - one.stop < len(later):
            rounds[-1] = _Span(one.start, later.stop, traces=one.traces | later.traces)
        else:
            rounds.append(one)
    fullest = {one.traces: text[one.start : one.stop] for one in sorted(rounds, key=len)}

    spans: list[_Span] = []
    for one in reversed(rounds):
        block = fullest[one.traces]
        spans += _warm_ups(text, spans[-1].stop if spans else 0, one.start, block)
        spans.append(replace(one, whole=len(one) == len(block)))
    return spans


def _warm_ups(text: str, start: int, stop: int, block: str) -> list[_Span]:
    """The eager runs of a replayed block. With one-off ops mixed in, the whole stretch is one."""
    spans: list[_Span] = []
    at = start
    while (at := text.find(block, at, stop)) >= 0:
        spans.append(_Span(at, at := at + len(block)))
    if not spans and _holds(text[start:stop], block):
        return [_Span(start, stop)]
    return spans


def _repeated(text: str, device: pl.DataFrame, ops: pl.DataFrame) -> list[_Span]:
    """Layers repeat too, so a run counts as passes only on two of four signs."""
    run = dominant_run(text)
    if run is None:
        return []
    no_head, no_tail = run.start == 0, run.stop == len(text)
    # After a head, the block may be counted from either end of the run.
    starts = [run.start] if no_head else [run.start, run.start + run.length % run.period]
    titles = {start: _opening_titles(_cut(run, start), device, ops) for start in starts}
    marked = [at for at in starts if titles[at] or _last_opens_with_pause(_cut(run, at), device)]
    start = (marked or starts)[0]
    if titles[start] and all(map(_LAYER_TITLE.search, titles[start])):
        return []
    block = text[start : start + run.period]
    inner = dominant_run(block)
    layered = bool(
        inner and inner.period >= LAYER_OPS and inner.length >= _LAYERED_SHARE * len(block)
    )
    if no_head + no_tail + layered + bool(marked) < 2:
        return []
    cold = [_Span(0, start)] if _holds(text[:start], block) else []
    return [replace(span, certain=layered or bool(marked)) for span in cold + _cut(run, start)]


def _cold_then_warm(text: str, device: pl.DataFrame) -> list[_Span]:
    """Two passes that differ by one-off ops, parted by a pause after which no op is new."""
    known = device["signature"].arg_unique()[-1] + 1
    longest = device["gap_ns"][known:].arg_max()
    if longest is None:
        return []
    spans = [_Span(0, known + longest), _Span(known + longest, len(text))]
    cold, warm = (text[span.start : span.stop] for span in spans)
    alike = len(set(warm)) > 1 and len(warm) > len(cold) / 2 and cold[-1] == warm[-1]
    return spans if alike and _last_opens_with_pause(spans, device) and _holds(cold, warm) else []


def _holds(text: str, block: str) -> bool:
    """Whether `text` has all of `block` in order, with or without other ops between."""
    rest = iter(text)
    return all(op in rest for op in block)


def _cut(run: Run, start: int) -> list[_Span]:
    edges = [*range(start, run.stop, run.period), run.stop]
    return [_Span(a, b, whole=b - a == run.period) for a, b in pairwise(edges)]


def _last_opens_with_pause(spans: list[_Span], device: pl.DataFrame) -> bool:
    last = [span for span in spans if span.whole][-1]
    pause, *gaps = device["gap_ns"][last.start : last.stop].fill_null(0).to_list()
    return bool(pause > max(_PAUSE_NS, 2 * max(gaps)))


def _opening_titles(spans: list[_Span], device: pl.DataFrame, ops: pl.DataFrame) -> list[str]:
    """The signposts that open every whole span, without any number in their titles."""
    signposts = ops.select("kind", "name", "position").filter(kind="signpost")
    openings = {span.start for span in spans if span.whole}
    titles = signposts["name"].str.replace_all(r"\d+", "")
    places = set(zip(titles, device["position"].search_sorted(signposts["position"]), strict=True))
    times = Counter(title for title, at in places if at in openings)
    return [title for title, n in times.items() if n == len(openings)]
