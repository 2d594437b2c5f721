"""One verdict on each figure, from the verdicts of repeated runs.

A time is judged by its median run. If an op with a margin of 5% is +1%, +30% and +2% in three runs,
it passes; at +6%, +30% and +2% it fails. An op that is new, missing or unmeasured is not noise, so
it counts if any run has it so.
"""

from collections.abc import Iterable
from dataclasses import replace

from tenspeed.compare.judge import Verdict, kind_of

_TIMED = ("faster", "ok", "slower")


def median_verdicts(runs: Iterable[list[Verdict]]) -> list[Verdict]:
    figures: dict[tuple[str, ...], list[Verdict]] = {}
    for one in (one for run in runs for one in run):
        kind = "timed" if one.kind in _TIMED else one.kind
        figures.setdefault((one.group, one.key, one.metric, kind), []).append(one)
    return [_median(some) if key[-1] == "timed" else some[0] for key, some in figures.items()]


def _median(verdicts: list[Verdict]) -> Verdict:
    ranked = sorted(verdicts, key=lambda one: (_TIMED.index(one.kind), one.percent or 0))
    low, high = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    if low is high or high.layers or not (low.target_ns and high.target_ns):
        return high
    # By ratio, since a total is of the ops that passed, which differ between runs.
    ratio = 1 + ((low.percent or 0) + (high.percent or 0)) / 200
    kind = kind_of(ratio, 1, (high.margin_percent or 0) / 100)
    kind = low.kind if low.kind == high.kind else kind
    return replace(high, kind=kind, measured_ns=ratio * high.target_ns)
