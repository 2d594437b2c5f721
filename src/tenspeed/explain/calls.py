"""What recorded calls add to an op: its source line, the ops that it reads, and its L1."""

import polars as pl

from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Plan, PlanStep

_COLUMNS = pl.Schema({"source": pl.String(), "reads": pl.List(pl.Int64), "l1_bytes": pl.Int64()})


def with_calls(ops: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """`ops` with `source` (a label), `reads` (ids among `ops`) and `l1_bytes`; null if unknown."""
    known = []
    if trace.places:
        known.append(pl.Series("source", trace.place_labels).gather(ops["place"]))
    if plan := trace.plan:
        used = [None if n is None else l1_in_use(plan, plan.steps[n]) for n in ops["step"]]
        known.append(pl.Series("l1_bytes", used, _COLUMNS["l1_bytes"]))
        known.append(pl.Series("reads", _reads(ops, plan), _COLUMNS["reads"]))
    unknown = (pl.lit(None, kind).alias(name) for name, kind in _COLUMNS.items())
    return ops.with_columns(unknown).with_columns(known)


def l1_in_use(plan: Plan, step: PlanStep) -> int:
    """Bytes on the fullest core: the tensors alive, and the op's own buffers."""
    return step.l1_bytes + (plan.programs[step.program].own_l1_bytes or 0)


def _reads(ops: pl.DataFrame, plan: Plan) -> list[list[int] | None]:
    reads: list[list[int] | None] = []
    ids: dict[int | None, int] = {}  # of the op that each step was
    last = -1
    for row_id, step in ops.select("id", "step").iter_rows():
        if step is None:
            reads.append(None)
            continue
        if step <= last:  # a measured trace may go through the plan's one pass many times
            ids.clear()
        reads.append([ids[n] for n in dict.fromkeys(plan.steps[step].makers) if n in ids])
        ids[step], last = row_id, step
    return reads
