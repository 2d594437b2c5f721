"""The passes of a model in a trace: cold, warm and replayed. docs/traces.md gives the rules.

With a letter for each op and `|` for a pause, passes are found in the first way that applies:

1. Replay ids mark them, if the trace has any. Eager runs of the same ops are their warm-ups.
2. A block repeats exactly, as in `s |habt |habt`. Layers repeat too, as in `h ab ab t`, so there
   must be further signs that the block is a whole model.
3. A cold pass with one-off ops is followed by one warm pass, as in `hWabXabt |hababt`.

Otherwise the whole trace is one pass.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl
from polars import col

from tenspeed.trace.repeats import Repeat, as_text, dominant_repeat

# A block has layers of its own if this share of it is a repeat of at least this many ops. The
# experts or chunks inside one layer repeat too, but are shorter.
_LAYERED_SHARE, LAYER_OPS = 2 / 3, 8
# A pause is where the host read a result and began again: a gap that is longer than dispatch
# takes, and this many times any other gap in the pass.
_PAUSE_NS, _PAUSE_RATIO = 100_000, 2
_MIN_SIGNS = 2  # of the four that repeats are passes; layers often show any one of them
_MOST = 1 / 2  # a pass is cold, replayed or timed if more than this share of it is
_LAYER_TITLE = re.compile("layer|block|expert", re.IGNORECASE)


@dataclass(frozen=True)
class Pass:
    start: int  # the positions in `Trace.ops` of its first device op, and just after its last
    stop: int
    kind: str  # cold, warm or replay
    whole: bool  # False if it was cut short, or is mostly untimed
    certain: bool  # False if it may be a layer, since the only evidence is that it repeats
    ops: int
    kernel_ns: int


@dataclass(frozen=True)
class _Span:
    """A pass before its times are added up."""

    start: int  # counted in device ops
    stop: int
    whole: bool = True
    certain: bool = True
    traces: frozenset[int] = frozenset()  # the ids of the captured traces that it replays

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

    # Prefix sums give the totals of all spans at once.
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
                kind="replay" if replayed > _MOST * len(span) else eager_kind,
                whole=span.whole and timed > _MOST * len(span),
                certain=span.certain,
                ops=len(span),
                kernel_ns=int(kernel),
            )
        )
    return passes


def is_cold(compile_ns: float, total_ns: float) -> bool:
    return compile_ns > _MOST * total_ns


def _replayed(text: str, device: pl.DataFrame) -> list[_Span]:
    """Passes as the replay ids mark them, each after its eager warm-ups."""
    stretches = device.select(pl.struct("trace_id", "replay").rle().alias("run")).unnest("run")
    replays, at = [], 0
    for length, trace, replay in stretches.unnest("value").iter_rows():
        if replay is not None:
            replays.append(_Span(at, at + length, traces=frozenset([trace])))
        at += length

    # If the whole trace is copies of one block, eager ops that go with every replay belong to its
    # pass: `e` does in `eABC eABC`, where capitals are replayed.
    repeat = dominant_repeat(text)
    if repeat and repeat.length == len(text):
        whole_copies = repeat.length % repeat.period == 0
        if whole_copies and repeat.period >= max(map(len, replays)):
            return _cut(repeat, 0)

    rounds = _rounds(replays)
    # A round that lost rows is shorter than the longest round of the same traces.
    longest = {one.traces: text[one.start : one.stop] for one in sorted(rounds, key=len)}
    spans: list[_Span] = []
    for one in reversed(rounds):
        block = longest[one.traces]
        spans += _warm_ups(text, spans[-1].stop if spans else 0, one.start, block)
        spans.append(replace(one, whole=len(one) == len(block)))
    return spans


def _rounds(replays: list[_Span]) -> list[_Span]:
    """The replays joined into passes, last first. Replays of traces 0, 1, 0, 1 are two passes."""
    rounds: list[_Span] = []
    for one in reversed(replays):
        later = rounds[-1] if rounds else None
        # A few eager ops may join two traces. As many as the later round has are its warm-up.
        if later and one.traces.isdisjoint(later.traces) and later.start - one.stop < len(later):
            rounds[-1] = _Span(one.start, later.stop, traces=one.traces | later.traces)
        else:
            rounds.append(one)
    return rounds


def _warm_ups(text: str, start: int, stop: int, block: str) -> list[_Span]:
    """The eager runs of a replayed block. With one-off ops mixed in, the whole stretch is one."""
    spans = []
    at = text.find(block, start, stop)
    while at >= 0:
        spans.append(_Span(at, at + len(block)))
        at = text.find(block, at + len(block), stop)
    if not spans and _holds(text[start:stop], block):
        return [_Span(start, stop)]
    return spans


def _repeated(text: str, device: pl.DataFrame, ops: pl.DataFrame) -> list[_Span]:
    """The copies of an exactly repeated block, if there are signs that it is not a layer."""
    repeat = dominant_repeat(text)
    if repeat is None:
        return []
    no_head, no_tail = repeat.start == 0, repeat.stop == len(text)
    # After a head, a partial copy may be at either end: `s cab cab c` or `sc abc abc`. Prefer the
    # start that a signpost or a pause marks.
    starts = [repeat.start]
    if not no_head:
        starts.append(repeat.start + repeat.length % repeat.period)
    cuts = {start: _cut(repeat, start) for start in starts}
    titles = {start: _opening_titles(cuts[start], device, ops) for start in starts}
    marked = [at for at in starts if titles[at] or _last_opens_with_pause(cuts[at], device)]
    start = (marked or starts)[0]
    if titles[start] and all(map(_LAYER_TITLE.search, titles[start])):
        return []

    block = text[start : start + repeat.period]
    layered = _has_layers(block)
    if sum([no_head, no_tail, layered, bool(marked)]) < _MIN_SIGNS:
        return []
    # A head that has all of the block's ops, among one-off ops, is the cold pass.
    cold = [_Span(0, start)] if _holds(text[:start], block) else []
    return [replace(span, certain=layered or bool(marked)) for span in cold + cuts[start]]


def _has_layers(block: str) -> bool:
    inner = dominant_repeat(block)
    return bool(inner and inner.period >= LAYER_OPS and inner.length >= _LAYERED_SHARE * len(block))


def _cold_then_warm(text: str, device: pl.DataFrame) -> list[_Span]:
    """Two passes that differ by one-off ops. They part at the longest gap after the last new op."""
    all_seen = device["signature"].arg_unique()[-1] + 1
    longest_gap = device["gap_ns"][all_seen:].arg_max()
    if longest_gap is None:
        return []
    edge = all_seen + longest_gap
    spans = [_Span(0, edge), _Span(edge, len(text))]
    cold, warm = text[:edge], text[edge:]
    alike = len(set(warm)) > 1 and len(warm) > _MOST * len(cold) and cold[-1] == warm[-1]
    return spans if alike and _last_opens_with_pause(spans, device) and _holds(cold, warm) else []


def _holds(text: str, block: str) -> bool:
    """Whether `block` is a subsequence of `text`, as `abc` is of `aXbYc`."""
    rest = iter(text)
    return all(op in rest for op in block)


def _cut(repeat: Repeat, start: int) -> list[_Span]:
    """A span for each copy of the block from `start` on. The last may be partial."""
    edges = [*range(start, repeat.stop, repeat.period), repeat.stop]
    return [_Span(a, b, whole=b - a == repeat.period) for a, b in pairwise(edges)]


def _last_opens_with_pause(spans: list[_Span], device: pl.DataFrame) -> bool:
    last = [span for span in spans if span.whole][-1]
    pause, *gaps = device["gap_ns"][last.start : last.stop].fill_null(0).to_list()
    return bool(pause > max(_PAUSE_NS, _PAUSE_RATIO * max(gaps)))


def _opening_titles(spans: list[_Span], device: pl.DataFrame, ops: pl.DataFrame) -> list[str]:
    """The signposts that open every whole span, without any number in their titles."""
    signposts = ops.select("kind", "name", "position").filter(kind="signpost")
    openings = {span.start for span in spans if span.whole}
    titles = signposts["name"].str.replace_all(r"\d+", "")
    places = set(zip(titles, device["position"].search_sorted(signposts["position"]), strict=True))
    times = Counter(title for title, at in places if at in openings)
    return [title for title, n in times.items() if n == len(openings)]
