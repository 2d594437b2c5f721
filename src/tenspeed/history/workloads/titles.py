"""A model's event in one sentence: the model, its total, and the ops that matter most."""

from collections import Counter
from collections.abc import Sequence

from tenspeed.history.model import SeriesChange
from tenspeed.history.titles import LEADS
from tenspeed.history.workloads.lineup import OPS, PEAKS
from tenspeed.records import PLAN, TOTAL
from tenspeed.units import count, duration, signed, size

# Of the numbers of ops in two traces. From these, one may hold more passes.
_DOUBTFUL_RATIO, _DOUBTFUL_RATIO_OF_SAME_OPS = 1.5, 1.2


def title_of(
    kind: str, changes: Sequence[SeriesChange], level: float, calls: tuple[list[str], list[str]]
) -> str:
    """`changes` are in the event's order, and `level` is the model's total after them.
    `calls` are its ops before and after.

    For example: `llama: kernel time 1.2% slower, now 8.12 ms; Matmul#3 10.0% slower (+96.0 µs)`.
    """
    first, ops = changes[0], [change for change in changes if change.op]
    totals = [_total(change) for change in changes if change.test == TOTAL]
    if first.method == PLAN:
        model, same = f"{first.workload} (plan)", f"still {count(round(level), 'op')}"
        totals = totals if first.metric == OPS and first.test == TOTAL else [same, *totals]
    else:
        same = f"kernel time steady at {duration(level)}" if level else "kernel time unknown"
        model, totals = first.workload, totals or [same]
    parts = [", ".join(totals), *map(_op, ops[:1])]
    rest = Counter(_word(change) for change in ops[1:])
    if rest:
        parts[-1] += ", and " + ", ".join(f"{n:,} more {word}" for word, n in rest.items())
    if not ops and not totals[1:] and first.test != TOTAL:
        parts.append(f"{first.test} {_moved(first)}")
    sizes, same_ops = [*map(len, calls)], {*calls[0]} == {*calls[1]}
    least = _DOUBTFUL_RATIO_OF_SAME_OPS if same_ops else _DOUBTFUL_RATIO
    if first.method != PLAN and max(sizes) >= least * min(sizes):
        parts.append(
            f"it went from {sizes[0]:,} ops to {sizes[1]:,}, so check that each is one pass"
        )
    return f"{LEADS.get(kind, '')}{model}: {'; '.join(parts)}"


def _total(change: SeriesChange) -> str:
    before, after = change.before or 0, change.after or 0
    if change.metric == OPS:
        return f"{before:,.0f} to {count(round(after), 'op')}"
    if change.metric in PEAKS:
        return f"{PEAKS[change.metric]} {size(before)} to {size(after)}"
    return f"kernel time {_moved(change)}, now {duration(after)}"


def _op(change: SeriesChange) -> str:
    assert change.op
    words = [change.op.edit, change.percent and _moved(change)]
    lost = f" ({signed(change.delta_ns)})" if change.delta_ns else ""
    return f"{change.test} {' and '.join(word for word in words if word)}{lost}"


def _word(change: SeriesChange) -> str:
    return (change.op and change.op.edit) or ("slower" if change.is_worse else "faster")


def _moved(change: SeriesChange) -> str:
    return f"{abs(change.percent or 0):,.1f}% {'slower' if change.is_worse else 'faster'}"
