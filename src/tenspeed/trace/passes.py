"""The passes of a model in a trace: cold, warm and replayed.

docs/reference/traces.md gives the rules.

Replay ids mark the passes, if the trace has any, and eager runs of the same ops are their warm-ups.
Otherwise `eager.py` looks for repeats. Both work on the ops as they were before any rows were lost,
as far as `holes.py` can tell, so `abcd ab_d abcd` is three passes of which the second lost a row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl
from polars import col

from tenspeed.trace.eager import LAYER_OPS, EagerRun, Flaw, Span, copies, holds
from tenspeed.trace.holes import mend
from tenspeed.trace.repeats import as_text, dominant_repeat

if TYPE_CHECKING:
    from tenspeed.trace.plan import Plan

__all__ = ["LAYER_OPS", "Flaw", "Pass", "find_passes", "fullest", "is_cold"]

_MOST = 1 / 2  # a pass is cold, replayed or timed if more than this share of it is
_NEARLY_ALL = 0.9  # of the longest pass's ops; a pass with as many can stand in for a whole one
_COLUMNS = (
    *("kind", "position", "signature", "kernel_ns", "gap_ns", "compile_ns", "trace_id", "replay"),
    *("call", "chips", "skipped", "follows_hole", "starts_late", "unreplayed_after"),
)


@dataclass(frozen=True)
class Pass:
    start: int  # the positions in `Trace.ops` of its first device op, and just after its last
    stop: int
    kind: str  # cold, warm or replay
    flaw: Flaw | None  # why it is not whole
    certain: bool  # False if it may be a layer, since the only evidence is that it repeats
    ops: int
    kernel_ns: int

    @property
    def whole(self) -> bool:
        return self.flaw is None


def find_passes(ops: pl.DataFrame, plan: "Plan | None" = None) -> list[Pass]:
    """The passes among `ops`; just one if they do not repeat, or if the repeats seem layers.

    Give `plan` if they are a plan's own ops.
    """
    own_ns = col("kernel_ns") * ~col("beside")  # the prefetcher adds nothing to a pass
    device = ops.with_columns(own_ns).select(_COLUMNS).filter(kind="device")
    if device.is_empty():
        return []
    device = _as_run(device)
    text = as_text(device["signature"])
    if device["replay"].count():
        spans = _replayed(text, device)
        if len(spans) < 2:
            spans = [Span(0, len(text), spans[0].flaw)]
    else:
        signposts = ops.select("kind", "name", "position").filter(kind="signpost")
        titles = signposts["name"].str.replace_all(r"\d+", "")
        places = zip(titles, device["position"].search_sorted(signposts["position"]), strict=True)
        waits_ns = device["gap_ns"].fill_null(0)
        spans = EagerRun(text, waits_ns, frozenset(places), device["starts_late"][0]).passes()
    passes = _summed(spans, device)
    if plan and len(passes) > 1 and not passes[1].certain:
        second = ops[passes[1].start : passes[1].stop].filter(kind="device")
        if _feeds_on_itself(plan, second["step"].to_list()):
            return _summed([Span(0, len(text))], device)
    return passes


def _feeds_on_itself(plan: "Plan", steps: list[int]) -> bool:
    """Whether a repeat reads what the one before made, with no transfer between them. A layer
    does, where a pass starts again from its input."""
    previous = range(steps[0] - len(steps), steps[0])
    makers = (maker for step in steps for maker in plan.steps[step].makers)
    transfers = (one for one in plan.transfers if one.steps_before == steps[0])
    return any(maker is not None and maker in previous for maker in makers) and not any(transfers)


def fullest(passes: Mapping[int, Pass]) -> list[int]:
    """The numbers of the whole passes. If none is whole, of those that lack least."""
    whole = [number for number, one in passes.items() if one.whole]
    timed = {n: one for n, one in passes.items() if one.flaw is not Flaw.UNTIMED} or passes
    most = max((one.ops for one in timed.values()), default=0)
    return whole or [number for number, one in timed.items() if one.ops >= _NEARLY_ALL * most]


def is_cold(compile_ns: float, total_ns: float) -> bool:
    return compile_ns > _MOST * total_ns


def _as_run(device: pl.DataFrame) -> pl.DataFrame:
    """The ops with those that were lost put back: untimed, and in the replay of the op before."""
    device = mend(device)
    if device["present"].all():
        return device
    present = pl.when("present")
    before = present.then(pl.int_range(pl.len())).forward_fill()
    return device.with_columns(
        present.then(col("kernel_ns", "gap_ns", "compile_ns", "chips", "skipped")).name.keep(),
        col("trace_id", "replay", "unreplayed_after").gather(before),
        position=present.then("position").backward_fill(),
    )


def _summed(spans: list[Span], device: pl.DataFrame) -> list[Pass]:
    if device["starts_late"][0]:
        # An op may first show where a later pass opens. The pause there is not its compilation.
        opens = pl.int_range(pl.len()).is_in([span.start for span in spans])
        device = device.with_columns(pl.when(~opens).then(col("gap_ns", "compile_ns")).name.keep())
    # Prefix sums give the totals of all spans at once.
    sums = device.select(
        col("kernel_ns", "compile_ns", "gap_ns", "present"),
        timed=col("kernel_ns").is_not_null(),
        replayed=col("replay").is_not_null() & col("present"),
        # Counted at the op before the hole, and so never at a pass's last op.
        holes=(col("follows_hole") & (col("skipped") > 0)).shift(-1),
    ).cast(pl.Float64)
    running = pl.concat([sums.clear(1), sums]).fill_null(0).select(pl.all().cum_sum())
    starts, stops = [span.start for span in spans], [span.stop for span in spans]
    at_start, at_stop = running[starts], running[stops]
    totals = (at_stop - at_start).with_columns(
        holes=running["holes"][[stop - 1 for stop in stops]] - at_start["holes"],
        first=at_start["present"],
    )
    positions = device["position"].filter(device["present"])
    has_times = device["kernel_ns"].count() > 0  # a plan has none, and so lacks none
    passes = []
    for span, total in zip(spans, totals.iter_rows(named=True), strict=True):
        ops, first = int(total["present"]), int(total["first"])
        if not ops:
            continue
        cold = is_cold(total["compile_ns"], total["kernel_ns"] + total["gap_ns"])
        lost = Flaw.LOST_ROWS if ops < len(span) or total["holes"] else None
        untimed = Flaw.UNTIMED if has_times and total["timed"] <= _MOST * ops else None
        passes.append(
            Pass(
                start=positions[first],
                stop=positions[first + ops - 1] + 1,
                kind="replay" if total["replayed"] > _MOST * ops else "cold" if cold else "warm",
                flaw=untimed or span.flaw or lost,
                certain=span.certain,
                ops=ops,
                kernel_ns=int(total["kernel_ns"]),
            )
        )
    return passes


def _replayed(text: str, device: pl.DataFrame) -> list[Span]:
    """Passes as the replay ids mark them, each after its eager warm-ups."""
    stretches = device.select(pl.struct("trace_id", "replay").rle().alias("run")).unnest("run")
    replays, at = [], 0
    for length, trace, replay in stretches.unnest("value").iter_rows():
        if replay is not None:
            replays.append(Span(at, at + length, traces=frozenset([trace])))
        at += length

    # If the whole trace is copies of one block, eager ops that go with every replay belong to its
    # pass: `e` does in `eABC eABC`, where capitals are replayed.
    repeat = dominant_repeat(text)
    if repeat and repeat.length == len(text) and repeat.length % repeat.period == 0:
        longest, traces = max(map(len, replays)), {one.traces for one in replays}
        # Two traces of the same ops, replayed in turn, are a pass each.
        if repeat.period > longest or (repeat.period == longest and len(traces) > 1):
            return copies(repeat, 0)

    rounds = _rounds(replays)
    rows_before = [0, *device["chips"].fill_null(0).cum_sum()] if len(rounds) > 1 else None

    def rows(one: Span) -> int:
        return rows_before[one.stop] - rows_before[one.start] if rows_before else 0

    # A round that lost ops or chips has fewer than the fullest round of the same traces.
    best = {one.traces: one for one in sorted(rounds, key=lambda one: (len(one), rows(one)))}
    # A lone replay can only be held against its capture.
    unreplayed = device["unreplayed_after"][rounds[0].stop - 1] if len(rounds) == 1 else 0
    starts_late = device["starts_late"][0]
    spans: list[Span] = []
    for one in reversed(rounds):
        full = best[one.traces]
        block = text[full.start : full.stop]
        spans += _warm_ups(text, spans[-1].stop if spans else 0, one.start, block, unreplayed or 0)
        if unreplayed or len(one) < len(full) or rows(one) < rows(full):
            at_end = one.stop == len(text) and text.startswith(text[one.start :], full.start)
            at_start = starts_late and one.start == 0
            flaw = Flaw.UNFINISHED if at_end else Flaw.NO_START if at_start else Flaw.LOST_ROWS
            one = replace(one, flaw=flaw)
        spans.append(one)
    # What comes before the first pass may be the end of a warm-up.
    opening, first = text[: spans[0].start], text[spans[0].start : spans[0].stop]
    if starts_late and opening and first.endswith(opening[-LAYER_OPS:]):
        return [Span(0, len(opening), Flaw.NO_START), *spans]
    return spans


def _rounds(replays: list[Span]) -> list[Span]:
    """The replays joined into passes, last first. Replays of traces 0, 1, 0, 1 are two passes."""
    rounds: list[Span] = []
    for one in reversed(replays):
        later = rounds[-1] if rounds else None
        # A few eager ops may join two traces. As many as the later round has are its warm-up.
        if later and one.traces.isdisjoint(later.traces) and later.start - one.stop < len(later):
            rounds[-1] = Span(one.start, later.stop, traces=one.traces | later.traces)
        else:
            rounds.append(one)
    return rounds


def _warm_ups(text: str, start: int, stop: int, block: str, more: int) -> list[Span]:
    """The eager runs of a replayed block. With one-off ops mixed in, the whole stretch is one.

    The runs have `more` ops after the block, if its replay is unfinished.
    """
    spans = []
    length = len(block) + more
    at = text.find(block, start, stop)
    while 0 <= at <= stop - length:
        spans.append(Span(at, at + length))
        at = text.find(block, at + length, stop)
    if not spans and holds(text[start:stop], block):
        return [Span(start, stop)]
    return spans
