"""All that is known of one op."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl
from polars import col

from tenspeed.cost.floor import Floor
from tenspeed.cost.rates import Costs
from tenspeed.cost.tuned import LAUNCH_NS, floor_is_near, tuned_times
from tenspeed.cost.work import Hints, Work
from tenspeed.errors import TenspeedError
from tenspeed.explain.alike import Twin, twins_of
from tenspeed.explain.calls import with_calls
from tenspeed.explain.findings.finding import Finding
from tenspeed.explain.report import report
from tenspeed.ops.description import Description
from tenspeed.trace.aside import without_set_up
from tenspeed.trace.details import Details, details_of
from tenspeed.trace.model import Trace
from tenspeed.trace.regions import innermost
from tenspeed.trace.scope import Choice, choose_scope

_NEIGHBOURS = 3  # on each side


@dataclass(frozen=True, eq=False)
class OpView:
    trace: Trace
    op: dict[str, Any]  # its row of `Trace.ops`, with rates and region
    pass_number: int | None
    description: Description
    work: Work
    floor: Floor
    tuned_ns: float | None  # only where the floor is too low to be a guide
    findings: list[Finding]  # of the pass that it is in
    chips: list[tuple[dict[str, Any], Details]]  # each chip's row
    neighbours: pl.DataFrame  # the op itself among them
    makers: pl.DataFrame  # the ops that it reads
    repeats: pl.Series  # the kernel times of every call like it in the file, null where untimed
    twins: list[Twin]


def view_op(trace: Trace, row_id: int, hints: Hints) -> OpView:
    """The op that the row with this id is part of; any chip's row will do."""
    found = trace.rows.filter(id=row_id)
    if not found["set_up"].count():  # then its pass and findings are those of the plain report
        trace = without_set_up(trace)
        found = trace.rows.filter(id=row_id)
    if found.is_empty() or found["kind"].item() == "signpost":
        what = "a signpost" if len(found) else "not an op that ran"
        raise TenspeedError(
            f"{trace.sources[0]}: row {row_id} is {what}. `tenspeed report --all --ops` lists "
            "the ids."
        )
    position = found["position"].item()
    ops = with_calls(trace.ops, trace)
    around = ops[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS + 1]
    costs = Costs(trace, hints)
    around = costs.with_rates(around)
    around = around.with_columns(innermost(trace.regions, around["position"]))
    op = around.row(by_predicate=col("position") == position, named=True)
    rows = trace.rows.filter(position=position).sort("chip").to_dicts()
    numbers = (n for n, one in enumerate(trace.passes, 1) if one.start <= position < one.stop)
    number = next(numbers, None)
    return OpView(
        trace=trace,
        op=op,
        pass_number=number,
        description=trace.descriptions[op["desc"]],
        work=costs.work(op["desc"]),
        floor=costs.floor(op["desc"], op["available_cores"]),
        tuned_ns=tuned_if_far(costs, op) if trace.measured else None,
        findings=_findings(trace, op, number, hints),
        chips=[(row, details_of(trace, row["id"])) for row in rows],
        neighbours=around,
        makers=ops.filter(col("id").is_in(op["reads"] or [])),
        repeats=trace.ops.filter(signature=op["signature"])["kernel_ns"],
        twins=twins_of(trace, op) if op["kind"] == "device" else [],
    )


def tuned_if_far(costs: Costs, op: dict[str, Any]) -> float | None:
    """What a tuned op takes, if that is far above the floor."""
    desc, cores, board = op["desc"], op["available_cores"], costs.trace.chip.board
    floor, work = costs.floor(desc, cores), costs.work(desc)
    if not (board and floor.ns and work.modelled) or op["shapes_doubtful"] or op["beats_floor"]:
        return None
    times = tuned_times(costs.trace.descriptions[desc].family, work, floor, board, cores)
    tuned_ns = LAUNCH_NS + max(times.values())
    return None if floor_is_near(floor.ns, tuned_ns) else tuned_ns


def _findings(trace: Trace, op: dict[str, Any], number: int | None, hints: Hints) -> list[Finding]:
    """As the plain report has them, if it covers the op."""
    if trace.measured and op["kind"] == "device" and op["kernel_ns"] is None:
        return []
    usual = choose_scope(trace, Choice())
    scope: dict[str, Any] = {}
    if op["set_up"]:
        scope = {"everything": True}
    elif not usual.start <= op["position"] < usual.stop:
        in_a_pass = number and len(trace.passes) > 1
        scope = {"pass_number": number} if in_a_pass else {"everything": True}
    try:
        found = report(trace, **scope, **asdict(hints)).findings
    except TenspeedError:  # a host op among device ops of which none was timed
        return []
    return [finding for finding in found if op["id"] in finding.op_ids]
