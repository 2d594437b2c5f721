"""Why a diff cannot show that a run is no slower, so that `--fail-slower` must not pass it.

A diff leaves out the ops that one side lacks or did not time. The slowdown may be in just those.
"""

import polars as pl
from polars import col

from tenspeed.compare.pairs import RunSet, untimed
from tenspeed.units import count

# Of the ops. Some may go untimed in every run of a model, and that must not fail every diff.
_MAX_SHARE_NEVER_TIMED = 0.1


def unjudged(old: RunSet, new: RunSet, rows: pl.DataFrame, keeps: pl.Expr) -> str | None:
    """`rows` are the paired ops, of which the filters leave `keeps`."""
    was_blank, is_blank = (col(name).fill_null(False) for name in ("old_partial", "partial"))
    chosen = rows.filter(keeps)
    lacking = chosen.filter(untimed(old, new) | was_blank | is_blank)
    on_one_side = lacking.filter(~(was_blank & is_blank))
    if len(on_one_side) or len(lacking) > _MAX_SHARE_NEVER_TIMED * len(chosen):
        return f"a side lacks the row or a chip's time for {count(len(lacking), 'op')}"
    if _stops_early(old, new, rows, keeps):
        return "the run after lacks the last ops of the run before, so it may be cut short"
    return None


def _stops_early(old: RunSet, new: RunSet, rows: pl.DataFrame, keeps: pl.Expr) -> bool:
    """After `abcd`, the run `axb` does. `abx` does not: its ending was replaced."""
    if old.one_repeat:  # the ends are not among the rows, but a tail that is gone shows
        had_tail, has_tail = (_has_tail(side) for side in (old, new))
        return had_tail and not has_tail
    reached = rows.filter(slot=col("slot").max())["old_slot"].item()
    beyond = rows.filter(keeps, col("slot").is_null(), col("old_slot") == col("old_slot").max())
    return reached is not None and not beyond.is_empty()


def _has_tail(side: RunSet) -> bool:
    """Whether the run ends in an op that none of its layers has."""
    signatures, edges = side.first.ops["signature"], side.first.stack.edges
    return signatures[-1] not in signatures[edges[0] : edges[-1]]
