"""From the ids of a trace's ops to the calls that dispatched them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tenspeed.calls.candidates import is_tunable
from tenspeed.calls.recorded import CallIndex, NotRebuilt, RecordedCall
from tenspeed.errors import TenspeedError
from tenspeed.explain.report import Report
from tenspeed.trace.model import Trace

_TOP_FINDINGS = 5
_CALLS_BY_DEFAULT = 3


def index_of(trace: Trace) -> CallIndex:
    if trace.plan is None:
        raise TenspeedError(
            f"{trace.sources[0]}: a trace does not have the arguments of its Python calls. Record "
            "them with `tenspeed plan -- COMMAND`, which needs no card, and add --plan PLAN."
        )
    return CallIndex(trace.plan)


def calls_named(trace: Trace, ids: Sequence[int]) -> dict[int, RecordedCall]:
    """By id. Of ids that stand for the same call, or for equal ones, the first is kept."""
    index = index_of(trace)
    found: dict[int, tuple[int, RecordedCall]] = {}
    positions = dict(trace.rows.filter(kind="device").select("id", "position").iter_rows())
    for op_id in ids:
        where = f"{trace.sources[0]}: ID {op_id}"
        if op_id not in positions:
            raise TenspeedError(
                f"{where} is no device op that ran. `tenspeed report --all --ops` lists the ids."
            )
        name, step = trace.ops.select("name", "step").row(positions[op_id])
        if step is None:
            raise TenspeedError(
                f"{where} ({name}) matches no op of the plan. Make the plan from the same code and "
                "sizes as the trace, or give the plan itself and one of its ids."
            )
        try:
            recorded = index.of_step(step)
        except NotRebuilt as why:
            raise TenspeedError(f"{where} ({name}) cannot run alone: {why}. Leave it out.") from why
        found.setdefault(recorded.form, (op_id, recorded))
    return dict(found.values())


def top_calls(found: Report) -> dict[int, RecordedCall]:
    """The costliest tunable call of each top finding, and then the costliest of the rest."""
    trace = found.trace
    index = index_of(trace)
    time = "kernel_ns" if trace.measured else "estimate_ns"
    ops = found.in_scope.select("id", "step", time).drop_nulls("step").rows()
    chosen: dict[int, tuple[int, RecordedCall]] = {}
    calls: dict[int, RecordedCall] = {}
    cost_ns: Counter[int] = Counter()  # by form
    for op_id, step, ns in sorted(ops, key=lambda op: -(op[2] or 0)):
        with suppress(NotRebuilt):
            if is_tunable(recorded := index.of_step(step)):
                calls[op_id] = recorded
                cost_ns[recorded.form] += ns or 0
    ranked = sorted(calls, key=lambda op_id: -cost_ns[calls[op_id].form])
    named = [{*finding.op_ids} for finding in found.findings[:_TOP_FINDINGS]]
    firsts = [op_id for ids in named for op_id in [one for one in ranked if one in ids][:1]]
    for op_id in (*firsts, *ranked):
        if calls[op_id].mesh == calls[ranked[0]].mesh:
            chosen.setdefault(calls[op_id].form, (op_id, calls[op_id]))
    if not chosen:
        raise TenspeedError(
            f"{trace.sources[0]}: it has no matmul, attention, norm or convolution whose call is "
            "known. Name an op's ID to try what suits any op."
        )
    return dict([*chosen.values()][:_CALLS_BY_DEFAULT])


def calls_in(found: Report, like: Iterable[RecordedCall]) -> dict[int, list[RecordedCall]]:
    """For each one's form, every call of it in the report's scope."""
    calls = {one.form: one for one in like}
    alike: dict[int, list[RecordedCall]] = {form: [] for form in calls}
    index = next(iter(calls.values())).index
    steps = index.plan.steps
    for step in found.in_scope["step"].drop_nulls():
        number = steps[step].call
        is_last = steps[step].clock == steps[index.steps[number][-1]].clock  # of the call's ops
        if number is not None and is_last and (form := index.plan.calls[number].form) in alike:
            alike[form].append(index.of_call(number))
    return alike


def measured_ns(found: Report, calls: Iterable[RecordedCall]) -> int:
    """Their kernel time in the report's scope; 0 in a plan."""
    numbers = {one.number for one in calls}
    steps = found.trace.plan.steps if found.trace.plan else []
    ops = found.in_scope.select("step", "kernel_ns").drop_nulls().iter_rows()
    return sum(ns for step, ns in ops if steps[step].call in numbers)


def own_files(trace: Trace) -> list[str]:
    """What no output may replace: the trace, and the model's source."""
    names = {frame.file for place in trace.places for frame in place.frames}
    return [*trace.sources, *(name for name in names if "\0" not in name)]  # no path has a NUL
