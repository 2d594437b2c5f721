"""Finding passes where no replay ids mark them. docs/reference/traces.md gives the rules.

With a letter for each op and `|` for a pause, they are found in the first way that applies:

1. A block repeats exactly, as in `s |habt |habt`. Layers repeat too, as in `h ab ab t`, so there
   must be further signs that the block is a whole model.
2. The model begins again, but the file has less than two copies: `habt |ha`, or `bt |habt`.
3. A cold pass with one-off ops is followed by one warm pass, as in `hWabXabt |hababt`, or by the
   start of one.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise

import polars as pl

from tenspeed.trace.cuts import MIN_OPS_OF_PART_LAYER
from tenspeed.trace.repeats import Repeat, dominant_repeat, recurring_end

# A block has layers of its own if this share of it is a repeat of at least this many ops. The
# experts or chunks inside one layer repeat too, but are shorter.
_LAYERED_SHARE, LAYER_OPS = 2 / 3, 8
# A pause is where the host read a result and began again: a gap that is longer than dispatch
# takes, and this many times any other gap in the pass.
_PAUSE_NS, _PAUSE_RATIO = 100_000, 2
_MIN_SIGNS = 2  # of the four that repeats are passes; layers often show any one of them
_MIN_WARM_SHARE = 1 / 2  # of a cold pass's ops; the rest are one-offs
_MIN_RESTART_SHARE = 1 / 3  # of the file's ops; a cold pass and its one-offs may come before
_LAYER_TITLE = re.compile("layer|block|expert", re.IGNORECASE)


class Flaw(Enum):
    """Why a pass is not whole. Each value completes the sentence "Pass 2 ..."."""

    UNFINISHED = "is unfinished"
    NO_START = "lacks its start"
    LOST_ROWS = "lost rows"
    UNTIMED = "is mostly untimed"


@dataclass(frozen=True)
class Span:
    """A pass before its times are added up."""

    start: int  # counted in device ops
    stop: int
    flaw: Flaw | None = None
    certain: bool = True
    traces: frozenset[int] = frozenset()  # the ids of the captured traces that it replays

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class EagerRun:
    """What the search goes by."""

    text: str  # a character for each device op
    waits_ns: pl.Series  # the gap before each
    signposts: frozenset[tuple[str, int]]  # each title less its numbers, and the next op's index
    starts_late: bool  # whether ops ran before the file's first

    def passes(self) -> list[Span]:
        """One span for everything, if the ops do not repeat or the repeats seem layers."""
        repeat = dominant_repeat(self.text)
        spans = self._repeated(repeat) or self._begun_again() or self._cold_then_warm()
        if len(spans) > 1:
            return spans
        everything = Span(0, len(self.text))
        if self.starts_late and not self._is_pause(0, len(self.text)):
            return [replace(everything, flaw=Flaw.NO_START)]
        return [replace(everything, flaw=Flaw.UNFINISHED if self._ends_in_layer(repeat) else None)]

    def _repeated(self, repeat: Repeat | None) -> list[Span]:
        """The copies of an exactly repeated block, if there are signs that it is not a layer."""
        if repeat is None:
            return []
        start, marked = self._phase(repeat)
        titles = self._opening_titles(copies(repeat, start))
        if titles and all(map(_LAYER_TITLE.search, titles)):
            return []
        cut_in_copy = self.starts_late and repeat.length % repeat.period
        no_head = repeat.start == 0 and not cut_in_copy
        no_tail = repeat.stop == len(self.text)
        layered = _has_layers(self.text[start : start + repeat.period])
        if sum([no_head, no_tail, layered, marked]) < _MIN_SIGNS:
            return []
        return [replace(span, certain=layered or marked) for span in self._spans(repeat, start)]

    def _begun_again(self) -> list[Span]:
        """One copy of a block and a part of another, if that part has ops of a head or tail."""
        repeat = recurring_end(self.text)
        if repeat is None or repeat.length <= _MIN_RESTART_SHARE * len(self.text):
            return []
        block = self.text[repeat.start : repeat.start + repeat.period]
        times = Counter(block)
        again = block[: repeat.length - repeat.period]
        looped = sum(times[op] > 1 for op in again)
        if looped == len(again):
            return []
        start, marked = self._phase(repeat)
        # A tail alone recurs where prefill and decode end alike, so layers must recur with it.
        layered = _has_layers(block)
        if repeat.start == 0:
            likely = marked or len(again) >= LAYER_OPS
        else:
            likely = (marked and len(again) >= LAYER_OPS) or (
                layered and (marked or looped >= LAYER_OPS)
            )
        spans = self._spans(repeat, start)
        in_layers = any(map(_LAYER_TITLE.search, self._opening_titles(spans)))
        return spans if likely and not in_layers else []

    def _cold_then_warm(self) -> list[Span]:
        """Two passes that differ by one-off ops. They part at the longest gap after all new ops."""
        text = self.text
        all_seen = text.index([*dict.fromkeys(text)][-1]) + 1
        longest_gap = self.waits_ns[all_seen:].arg_max()
        if longest_gap is None:
            return []
        edge = all_seen + longest_gap
        cold, warm = text[:edge], text[edge:]
        if len(set(warm)) < 2 or not self._is_pause(edge, len(text)) or not holds(cold, warm):
            return []
        if len(warm) > _MIN_WARM_SHARE * len(cold) and cold[-1] == warm[-1]:
            return [Span(0, edge), Span(edge, len(text))]
        # An unfinished pass opens with the model's head, which ran once, before any layer did.
        head = cold[: cold.index(warm[0]) + 1]
        if cold.count(warm[0]) == 1 and len(head) <= LAYER_OPS <= len(cold):
            return [Span(0, edge), Span(edge, len(text), Flaw.UNFINISHED)]
        return []

    def _ends_in_layer(self, repeat: Repeat | None) -> bool:
        if repeat is None or repeat.stop < len(self.text) or repeat.period < LAYER_OPS:
            return False
        return repeat.length % repeat.period >= MIN_OPS_OF_PART_LAYER

    def _phase(self, repeat: Repeat) -> tuple[int, bool]:
        """Where the first copy of the block starts, and whether a pause or a signpost says so.

        A part of a copy may be at either end: `s cab cab c` or `sc abc abc`. If the file has the
        run's first op and no head, the first copy starts there.
        """
        first, period = repeat.start, repeat.period
        starts = [first]
        if first or self.starts_late:
            last_copy = repeat.stop - period
            longest_gap = last_copy + (self.waits_ns[last_copy : repeat.stop].arg_max() or 0)
            ending, paused = (first + (at - first) % period for at in (repeat.stop, longest_gap))
            starts = [first, ending, paused] if first else [ending, first, paused]
        for start in starts:
            spans = copies(repeat, start)
            if self._opening_titles(spans) or self._opens_with_pause(spans):
                return start, True
        return starts[0], False

    def _spans(self, repeat: Repeat, start: int) -> list[Span]:
        """The copies from `start` on, and what comes before them if that is a pass too."""
        spans = copies(repeat, start)
        if start and repeat.start == 0:
            return [Span(0, start, Flaw.NO_START), *spans]
        # A head that has all of the block's ops, among one-off ops, is the cold pass.
        cold = holds(self.text[:start], self.text[start : spans[0].stop]) and not spans[0].flaw
        return [Span(0, start), *spans] if cold else spans

    def _opens_with_pause(self, spans: list[Span]) -> bool:
        """Whether the last whole span does, or else the part of one that follows the only one."""
        later = [span for span in spans if span.start and not span.flaw]
        last = later[-1] if later else spans[-1]
        return self._is_pause(last.start, last.stop) or (
            len(spans) == 2
            and bool(spans[1].flaw)
            and self._is_pause(spans[1].start, spans[1].stop)
        )

    def _is_pause(self, start: int, stop: int) -> bool:
        pause, *gaps = self.waits_ns[start:stop].to_list()
        return bool(pause > max(_PAUSE_NS, _PAUSE_RATIO * max(gaps, default=0)))

    def _opening_titles(self, spans: list[Span]) -> list[str]:
        """The signposts that open every whole span, and at least two spans."""
        openings = {span.start for span in spans if not span.flaw or len(spans) == 2}
        times = Counter(title for title, at in self.signposts if at in openings)
        return [title for title, n in times.items() if n == len(openings)]


def copies(repeat: Repeat, start: int) -> list[Span]:
    """A span for each copy of the block from `start` on. The last may be partial."""
    edges = [*range(start, repeat.stop, repeat.period), repeat.stop]
    return [
        Span(a, b, None if b - a == repeat.period else Flaw.UNFINISHED) for a, b in pairwise(edges)
    ]


def holds(text: str, block: str) -> bool:
    """Whether `block` is a subsequence of `text`, as `abc` is of `aXbYc`."""
    rest = iter(text)
    return all(op in rest for op in block)


def _has_layers(block: str) -> bool:
    inner = dominant_repeat(block)
    return bool(inner and inner.period >= LAYER_OPS and inner.length >= _LAYERED_SHARE * len(block))
