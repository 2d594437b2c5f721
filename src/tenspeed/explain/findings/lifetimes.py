"""Findings that only a plan can give, from when each tensor is made, read and freed.

Some of these save memory, or time on the host, which we cannot estimate. Their saving is 0.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from tenspeed.explain.findings.finding import Finding, with_places
from tenspeed.explain.findings.recorded import MOVING
from tenspeed.ops.family import Family
from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Buffer, Plan
from tenspeed.units import count, size

_MOST_UNREAD = 0.5  # of the ops; with more, this is a sweep of ops and not a model
_FEWEST_IDLE_OPS = 5  # that a tensor outlives its last use by, to be worth freeing by hand
_LEAST_OF_PEAK = 0.05  # of the memory at its fullest, likewise
_LEAST_BYTES = 2**18
_WITH_WEIGHTS = (Family.MATMUL, Family.CONV, Family.NORM, Family.EMBEDDING)  # after input 0


class _Uses:
    """The plan's dataflow, and which of its steps are in scope."""

    def __init__(self, trace: Trace, plan: Plan, ops: pl.DataFrame) -> None:
        self.trace, self.plan = trace, plan
        self.ids: dict[int, list[int]] = defaultdict(list)  # of each step's ops in scope
        self.time_ns: Counter[int] = Counter()
        for step, row, ns in ops.select("step", "id", "kernel_ns").drop_nulls("step").rows():
            self.ids[step].append(row)
            self.time_ns[step] += ns or 0
        self.readers: dict[int | None, list[tuple[int, int]]] = defaultdict(list)  # step, input
        self.last_use: dict[int | None, int] = {}  # of each buffer
        for number, step in enumerate(plan.steps):
            self.last_use.update(dict.fromkeys(step.inputs, number))
            for slot, maker in enumerate(step.makers):
                self.readers[maker].append((number, slot))
        for one in plan.transfers:
            self.last_use[one.buffer] = max(self.last_use.get(one.buffer, 0), one.steps_before - 1)
        self.read_back = {one.maker for one in plan.transfers if one.to_host}
        ends = (trace.ops["step"][one.stop - 1] for one in trace.passes)
        self.pass_ends = {*ends, len(plan.steps) - 1} - {None}

    def family(self, number: int) -> Family:
        return self.plan.programs[self.plan.steps[number].program].description.family

    def line(self, place: int | None) -> str:
        return "an unknown line" if place is None else self.trace.place_labels[place]

    def surely(self, is_unused: Callable[[int], object]) -> list[int]:
        """The steps in scope whose result `is_unused`, and not only because the plan stops.

        A result that is alive where it stops, as at a check of values, may have had uses to come.
        It counts if the same op of the same line, as in the warm-up, made one that was dropped.
        """
        steps, stops = self.plan.steps, [failure.clock for failure in self.plan.failures]

        def is_cut_off(number: int) -> bool:
            made = (self.plan.buffers[n] for n in steps[number].outputs if n is not None)
            return any(one.born <= stop < (one.freed or math.inf) for one in made for stop in stops)

        def site(number: int) -> tuple[int, str]:
            return steps[number].program, self.line(steps[number].place)

        unused = [number for number in self.ids if is_unused(number)]
        doubted = {site(number) for number in unused if is_cut_off(number)}
        for number in range(len(steps)):
            if doubted and site(number) in doubted and not is_cut_off(number) and is_unused(number):
                doubted.remove(site(number))
        return [number for number in unused if site(number) not in doubted]

    def finding(
        self,
        rule: str,
        topic: str,
        steps: Iterable[int],
        evidence: str,
        change: str,
        *,
        saves: bool,
    ) -> Finding:
        """If it `saves`, those steps go away."""
        unique = set(steps)
        ids = sorted(row for step in unique for row in self.ids[step])
        saving = sum(self.time_ns[step] for step in unique) if saves else 0
        title = f"{topic} ({count(len(ids), 'op')})"
        return Finding(rule, title, evidence, change, tuple(ids), int(saving), False)


def findings(trace: Trace, ops: pl.DataFrame) -> list[Finding]:
    """`ops` is the device ops in scope; a plan's have their estimates in `kernel_ns`."""
    if trace.plan is None or not ops["step"].count():
        return []
    uses = _Uses(trace, trace.plan, ops)
    return [
        *_repeated_conversions(uses),
        *_host_round_trips(uses),
        *_unread_results(uses),
        *_kept(uses, "L1"),
        *_kept(uses, "DRAM"),
    ]


def _unread_results(uses: _Uses) -> Iterator[Finding]:
    steps = uses.plan.steps
    last_calls = {steps[number].call for number in uses.pass_ends}  # they make the model's output

    def is_unread(number: int) -> bool:
        step = steps[number]
        if number in uses.readers or number in uses.read_back or step.call in last_calls:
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
        )


def _kept(uses: _Uses, memory: str) -> Iterator[Finding]:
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


def _outlives(uses: _Uses, buffer: Buffer, last: int) -> bool:
    later = last + _FEWEST_IDLE_OPS
    if later >= len(uses.plan.steps) or not uses.pass_ends.isdisjoint(range(last, later)):
        return False
    return buffer.freed is None or buffer.freed > uses.plan.steps[later].clock


def _repeated_conversions(uses: _Uses) -> Iterator[Finding]:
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
            reader in to_weights or (slot > 0 and uses.family(reader) in _WITH_WEIGHTS)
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
        )


def _host_round_trips(uses: _Uses) -> Iterator[Finding]:
    """In the middle of a pass, a result goes to the host and something comes back."""
    transfers = uses.plan.transfers
    writes = {one.steps_before: one for one in transfers if not one.to_host}  # the last of each
    trips = [
        (read, write)
        for read in transfers
        if read.to_host and read.maker in uses.ids and read.steps_before in uses.ids
        if read.steps_before - 1 not in uses.pass_ends
        if (write := writes.get(read.steps_before)) and write.clock > read.clock
    ]
    if trips:
        read, write = trips[0]
        tensor = "tensor" if read.buffer is None else uses.plan.buffers[read.buffer].tensor
        found = uses.finding(
            "host_round_trip",
            "Round trips to the host",
            [read.maker or 0 for read, _ in trips],
            f"A {tensor} goes to the host at {uses.line(read.place)}, and a tensor comes back at "
            f"{uses.line(write.place)}. The chip is idle meanwhile, and a Metal trace cannot "
            "capture across it.",
            "Do that work with ttnn ops, so that the tensor stays on the device.",
            saves=False,
        )
        yield with_places(found, uses.trace, [read.place for read, _ in trips])
