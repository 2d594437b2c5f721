"""Findings that only a plan can give, from when each tensor is made, read and freed.

Some of these save memory, or time on the host, which we cannot estimate. Their saving is 0.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter

import polars as pl

from tenspeed.explain.findings.finding import Finding, with_places
from tenspeed.explain.findings.recorded import MOVING
from tenspeed.explain.findings.uses import Uses
from tenspeed.ops.family import Family
from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Buffer, Transfer
from tenspeed.units import count, size

_MOST_UNREAD = 0.5  # of the ops; with more, this is a sweep of ops and not a model
_FEWEST_IDLE_OPS = 5  # that a tensor outlives its last use by, to be worth freeing by hand
_LEAST_OF_PEAK = 0.05  # of the memory at its fullest, likewise
_LEAST_BYTES = 2**18
_MOST_WRITES = 50  # after a read, to look among for its way back; it only bounds the search
_WITH_WEIGHTS = (Family.MATMUL, Family.CONV, Family.NORM, Family.EMBEDDING)  # after input 0


def findings(trace: Trace, ops: pl.DataFrame) -> list[Finding]:
    """`ops` is the device ops in scope; a plan's have their estimates in `kernel_ns`."""
    if trace.plan is None or not ops["step"].count():
        return []
    uses = Uses(trace, trace.plan, ops)
    return [
        *_repeated_conversions(uses),
        *_repeated_uploads(uses),
        *_host_round_trips(uses),
        *_unread_results(uses),
        *_kept(uses, "L1"),
        *_kept(uses, "DRAM"),
    ]


def _unread_results(uses: Uses) -> Iterator[Finding]:
    steps = uses.plan.steps
    last_calls = {steps[number].call for number in uses.pass_ends}  # they make the model's output
    latest = {uses.site(number): number for number in range(len(steps))}

    def is_unread(number: int) -> bool:
        step = steps[number]
        # A loop whose last result is read, as in a benchmark, needs the call.
        if uses.is_read(number) or uses.is_read(latest[uses.site(number)]):
            return False
        if step.call in last_calls:
            return False
        # An op that writes into a tensor that it was given, such as a cache, is there for that.
        is_new = None not in step.outputs and {*step.outputs}.isdisjoint(step.inputs)
        # Where a call has further steps, what they read is ttnn's affair.
        ends_call = steps[number + 1].call != step.call
        # An input that the plan could not trace may be this result.
        return bool(step.outputs) and is_new and ends_call and None not in steps[number + 1].inputs

    unread = uses.surely(is_unread)
    if 0 < len(unread) <= _MOST_UNREAD * len(uses.ids):
        costliest = max(unread, key=uses.time_ns.__getitem__)
        made = uses.plan.buffers[steps[costliest].outputs[0] or 0]
        yield uses.finding(
            "unread_result",
            "Results that are never read",
            unread,
            f"ID {uses.ids[costliest][0]} makes a {made.tensor} that no op reads, and that never "
            "goes to the host.",
            "Drop the call, unless that is an output which this run ignores.",
            saves=True,
            example=costliest,
        )


def _kept(uses: Uses, memory: str) -> Iterator[Finding]:
    """Tensors that ops made, and that stay allocated well after their last use."""
    plan, in_l1 = uses.plan, memory == "L1"
    peak = max(s.l1_bytes if in_l1 else s.dram_bytes for s in map(plan.steps.__getitem__, uses.ids))

    def idle_output(number: int) -> tuple[Buffer, int] | None:
        """With its last user."""
        for output in plan.steps[number].outputs:
            if output is None or output not in uses.last_use or output in plan.steps[number].inputs:
                continue
            buffer, last = plan.buffers[output], uses.last_use[output]
            matters = buffer.taken >= _LEAST_OF_PEAK * peak and buffer.bytes >= _LEAST_BYTES
            if buffer.memory == memory and matters and _outlives(uses, buffer, last):
                return buffer, last
        return None

    if idle := {n: found for n in uses.surely(idle_output) if (found := idle_output(n))}:
        number, (buffer, last) = max(idle.items(), key=lambda item: item[1][0].bytes)
        yield uses.finding(
            "kept_after_use",
            f"Tensors kept in {memory} long after their last use",
            idle,
            f"ID {uses.ids[number][0]} makes a {buffer.tensor} of {size(buffer.bytes)}, which is "
            f"last used at {uses.line(plan.steps[last].place)} and stays allocated for at least "
            f"{_FEWEST_IDLE_OPS} more ops.",
            "Call ttnn.deallocate on it after that line, or drop the last reference to it.",
            saves=False,
        )


def _outlives(uses: Uses, buffer: Buffer, last: int) -> bool:
    later = last + _FEWEST_IDLE_OPS
    if later >= len(uses.plan.steps) or not uses.pass_ends.isdisjoint(range(last, later)):
        return False
    return buffer.freed is None or buffer.freed > uses.plan.steps[later].clock


def _repeated_conversions(uses: Uses) -> Iterator[Finding]:
    """The same op on the same unchanged tensor, whose result is some op's weight."""
    steps = uses.plan.steps
    rewritten = Counter(one.buffer for one in uses.plan.transfers if not one.to_host)
    # A conversion's identity is its program and what it read, which may be another conversion.
    identities: dict[int | None, tuple[object, ...]] = {}
    for number, step in enumerate(steps):
        source, maker = next(zip(step.inputs, step.makers, strict=True), (None, None))
        if uses.family(number) in MOVING and source is not None and rewritten[source] <= 1:
            read = hash(identities.get(maker) or (source, maker))
            identities[number] = step.program, read
    times = Counter(identities.values())
    to_weights: set[int] = set()
    for number in range(len(steps) - 1, -1, -1):
        if number in identities and any(
            reader in to_weights or (slot > 0 and _is_weight(uses, reader, slot))
            for reader, slot in uses.readers.get(number, ())
        ):
            to_weights.add(number)
    if again := [n for n in uses.ids if n in to_weights and times[identities[n]] > 1]:
        costliest = max(again, key=uses.time_ns.__getitem__)
        source_tensor = uses.plan.buffers[steps[costliest].inputs[0] or 0].tensor
        yield uses.finding(
            "repeated_conversion",
            "The same weight converted again and again",
            again,
            f"ID {uses.ids[costliest][0]} converts one unchanged {source_tensor}, "
            f"{count(times[identities[costliest]], 'time')} in the run.",
            "Convert it once, where the weights are loaded, and keep the result.",
            saves=True,
            example=costliest,
        )


def _repeated_uploads(uses: Uses) -> Iterator[Finding]:
    """One line sends a weight from the host in several passes of one test."""
    plan, ends = uses.plan, sorted(uses.pass_ends)
    users = {  # of each weight
        buffer: number
        for number, step in enumerate(plan.steps)
        for slot, buffer in enumerate(step.inputs)
        if slot and buffer is not None and uses.family(number) in _WITH_WEIGHTS
    }
    sent = defaultdict(list)
    for one in plan.transfers:
        if not one.to_host and one.place is not None and one.buffer in users:
            sent[bisect_left(plan.tests, one.clock), one.place].append(one)
    again = [
        (one, users[one.buffer])
        for uploads in sent.values()
        if len({bisect_left(ends, one.steps_before) for one in uploads}) > 1
        for one in uploads
        # A tensor that is written into, again and again, is an input.
        if one.buffer is not None and plan.buffers[one.buffer].place == one.place
        if users[one.buffer] in uses.ids
    ]
    if again:
        upload, user = max(again, key=lambda pair: plan.buffers[pair[0].buffer or 0].bytes)
        weight = plan.buffers[upload.buffer or 0]
        found = uses.finding(
            "repeated_upload",
            "Weights sent from the host in every pass",
            [user for _, user in again],
            f"ID {uses.ids[user][0]} takes a {weight.tensor} of {size(weight.bytes)} that "
            f"{uses.line(upload.place)} sends anew for each pass.",
            "If its values do not change, send it once, where the weights are loaded, and keep it.",
            saves=False,
        )
        yield with_places(found, uses.trace, [upload.place for upload, _ in again])


def _is_weight(uses: Uses, reader: int, slot: int) -> bool:
    """Also a bias or a scale: one row, which an elementwise op applies to many."""
    op = uses.plan.programs[uses.plan.steps[reader].program].description
    if op.family is Family.ELEMENTWISE and slot < len(op.inputs):
        first, given = op.inputs[0].shape, op.inputs[slot].shape
        return math.prod(given[:-1]) == 1 < math.prod(first[:-1])
    return op.family in _WITH_WEIGHTS


def _host_round_trips(uses: Uses) -> Iterator[Finding]:
    """In the middle of a pass, a result goes to the host and something comes back.

    That is the last tensor to come before the next op, or else a later one of its shape and type.
    """
    plan, ends = uses.plan, sorted(uses.pass_ends)
    writes = [one for one in plan.transfers if not one.to_host]

    def tensor_of(one: Transfer) -> str:
        return "tensor" if one.buffer is None else plan.buffers[one.buffer].tensor

    def way_back(read: Transfer) -> Transfer | None:
        end = ends[bisect_left(ends, read.steps_before - 1)]
        next_test = next((clock for clock in plan.tests if clock > read.clock), math.inf)
        start = bisect_left(writes, read.clock, key=attrgetter("clock"))
        soon = writes[start : start + _MOST_WRITES]
        later = [one for one in soon if one.steps_before <= end and one.clock < next_test]
        at_once = [one for one in later if one.steps_before == read.steps_before]
        alike = (one for one in later if tensor_of(one) == tensor_of(read))
        return at_once[-1] if at_once else next(alike, None)

    reads = (one for one in plan.transfers if one.to_host and one.maker in uses.ids)
    trips = [(r, write) for r in reads if r.steps_before in uses.ids and (write := way_back(r))]
    if trips:
        read, write = trips[0]
        found = uses.finding(
            "host_round_trip",
            "Round trips to the host",
            [read.maker or 0 for read, _ in trips],
            f"A {tensor_of(read)} goes to the host at {uses.line(read.place)}, and a tensor comes "
            f"back at {uses.line(write.place)}. The host waits for the chip and then the chip for "
            "the host, and a Metal trace cannot capture across it.",
            "Do that work with ttnn ops, so that the tensor stays on the device.",
            saves=False,
        )
        yield with_places(found, uses.trace, [read.place for read, _ in trips])
