"""A plan as a `Trace`: the same rows as the profiler would write, with no times."""

from dataclasses import replace

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.hardware import BOARDS
from tenspeed.ops.description import Description
from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Failure, Plan
from tenspeed.trace.table import Table, table_of
from tenspeed.units import count, listing

_STAND_IN_NS = 1000  # for every time, while the rows are sorted out; `without_times` removes it
_MOST_FAILURES = 3  # to warn of
_IDS_PER_CALL = 1024
_STEP_COLUMNS = pl.Schema(
    [
        ("desc", pl.UInt32()),
        ("chip", pl.List(pl.Int64)),
        *(
            (name, pl.Int64())
            for name in ("place", "trace_id", "replay", "cores", "available_cores")
        ),
    ]
)


def table_of_plan(plan: Plan) -> Table:
    """A row for each chip of each step, and for each signpost. `step` indexes `plan.steps`."""
    if not plan.steps:
        why = f" {plan.failure.message.rstrip('.')}." if plan.failure else ""
        raise TenspeedError(f"{plan.name}: the plan has no ops.{why} Make it again.")
    if plan.board not in BOARDS:
        raise TenspeedError(f"{plan.name}: its board is not known. Upgrade tenspeed.")
    programs = [(p.cores, p.available_cores) for p in plan.programs]
    steps = pl.DataFrame(
        [
            (s.program, s.chips, s.place, s.trace, s.replay, *programs[s.program])
            for s in plan.steps
        ],
        _STEP_COLUMNS,
        orient="row",
    ).with_columns(step=pl.int_range(pl.len()))
    rows = steps.explode("chip", empty_as_null=False).with_columns(
        call_count=(col("step") + 1) * _IDS_PER_CALL + col("chip"),
        kernel_ns=pl.lit(_STAND_IN_NS, pl.Int64),
        gap_ns=pl.lit(_STAND_IN_NS, pl.Int64),
        arch=pl.lit(BOARDS[plan.board].arch, pl.Categorical),
        order=2 * col("step") + 1,
    )
    descriptions = [program.description for program in plan.programs]
    signposts = pl.DataFrame(
        [(len(descriptions) + n, 2 * before) for n, (before, _) in enumerate(plan.signposts)],
        {"desc": pl.UInt32, "order": pl.Int64},
        orient="row",
    )
    descriptions += [
        Description(title, "signpost", "", "", "", "", 0) for _, title in plan.signposts
    ]
    rows = pl.concat([rows, signposts], how="diagonal").sort("order", maintain_order=True)
    return table_of(plan.name, rows.drop("order"), descriptions, warnings_of(plan))


def without_times(trace: Trace, plan: Plan) -> Trace:
    def blank(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(pl.when(False).then(col("^.*_ns$")).name.keep())

    chip = replace(trace.chip, assumed=False, note=f"A mock {plan.board}, under ttnn {plan.ttnn}.")
    return replace(
        trace,
        chip=chip,
        warnings=tuple(warnings_of(plan)),
        rows=blank(trace.rows),
        ops=blank(trace.ops).with_columns(shapes_doubtful=False),
        measured=False,
        plan=plan,
        places=plan.places,
    )


def warnings_of(plan: Plan, *, but: Failure | None = None) -> list[str]:
    """Where the plan may differ from a run on a card; `but` is a failure that is told apart."""
    warnings = []
    for failure in [one for one in plan.failures if one is not but][:_MOST_FAILURES]:
        where = f" at {failure.frame.label}" if failure.frame else ""
        why = failure.brief
        if failure.kind == "accuracy":
            warnings.append(
                f"The plan stops{where}, where a check of values fails ({why}). That is expected, "
                "since nothing is computed. Any ops after it are missing."
            )
        else:
            warnings.append(f"The plan is unfinished: it stops{where}. {why}.")
    read = [one for one in plan.transfers if one.to_host]
    if places := [plan.places[one.place].frame.label for one in read if one.place is not None]:
        warnings.append(
            f"Nothing is computed, so the workload read back zeros ({count(len(read), 'time')}, at "
            f"{listing([*dict.fromkeys(places)], 2)}). Where it branches on values, as in routing "
            "or stopping early, this is the path that zeros take."
        )
    if plan.unreplayed:
        warnings.append(
            f"Left out: {count(plan.unreplayed, 'op')} that a trace captured, and never replayed."
        )
    return warnings + plan.doubts
