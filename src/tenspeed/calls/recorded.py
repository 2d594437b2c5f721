"""The Python call that dispatched an op, with what surrounded it in the model."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tenspeed.calls.code import Call, Opaque, Operand, Value, parse, substitute, swapped, walk
from tenspeed.ops.description import Description
from tenspeed.trace.places import UPLOADS, Place
from tenspeed.trace.plan import Buffer, Mesh, Plan, PlanStep


class NotRebuilt(Exception):
    """Its text says why a call cannot be made alone."""


@contextmanager
def trusting_arguments() -> Iterator[None]:
    """For code that assumes that ttnn accepted a call. An edited plan may have `per_core_M='x'`."""
    try:
        yield
    except (TypeError, AttributeError, ArithmeticError, LookupError, ValueError) as error:
        raise NotRebuilt("its arguments in the plan are not as ttnn takes them") from error


class CallIndex:
    """Finds a plan's calls. Of a captured call that is replayed, it takes the first replay."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.steps: dict[int | None, list[int]] = defaultdict(list)  # of each call
        self.readers: dict[int | None, set[int | None]] = defaultdict(set)  # calls, by step
        self.writes: dict[int | None, int] = defaultdict(int)  # how often, by buffer
        for number, step in enumerate(plan.steps):
            if (step.replay or 1) == 1:
                self.steps[step.call].append(number)
            for maker in step.makers:
                self.readers[maker].add(step.call)
            for buffer in step.outputs:
                self.writes[buffer] += 1
        for transfer in plan.transfers:
            if transfer.to_host:
                self.readers[transfer.maker].add(None)
            else:
                self.writes[transfer.buffer] += 1
        self.in_l1 = [one for one in plan.buffers if one.memory == "L1"]
        self.top_of_l1 = max((one.address + one.bank_bytes for one in self.in_l1), default=0)
        self._parsed: dict[int, tuple[Call, Value]] = {}
        self._alive: tuple[int, int, list[Buffer]] = 0, 0, []  # see `alive_in_l1`

    def alive_in_l1(self, clock: int) -> list[Buffer]:
        """It goes on from its last answer, so asking for every call in order takes linear time."""
        _, seen, alive = self._alive if self._alive[0] <= clock else (0, 0, [])
        born = bisect_left(self.in_l1, clock, key=lambda one: one.born)
        alive = [one for one in alive + self.in_l1[seen:born] if clock < (one.freed or math.inf)]
        self._alive = clock, born, alive
        return alive

    def of_step(self, step: int) -> "RecordedCall":
        """Raises NotRebuilt."""
        return self.of_call(self.plan.steps[step].call)

    def of_call(self, number: int | None) -> "RecordedCall":
        if number is None:
            raise NotRebuilt("it came from no call that a plan records, such as ttnn.Tensor(...)")
        form = self.plan.calls[number].form
        if (code := self.plan.codes.get(form)) is None:
            raise NotRebuilt("the plan lacks its arguments, since the call did not finish")
        if form not in self._parsed:
            try:
                call, returned = parse(code.call), parse(code.returned)
                for text in (code.mesh.options, code.mesh.fabric) if code.mesh else ():
                    parse(text)
            except ValueError as error:
                raise NotRebuilt(f"the plan's record of it cannot be read: {error}") from error
            if not isinstance(call, Call):
                raise NotRebuilt("the plan's record of it is no call")
            self._parsed[form] = call, returned
        call, returned = self._parsed[form]
        for label, value in (*enumerate(call.args, 1), *call.kwargs.items()):
            if lost := next((one for one in walk(value) if isinstance(one, Opaque)), None):
                raise NotRebuilt(f"its argument {label} has a {lost.kind}, which cannot be rebuilt")
        if code.mesh is None:
            raise NotRebuilt("it does not run on exactly one device or mesh")
        return RecordedCall(self, number, call, returned, code.mesh)


@dataclass(frozen=True, eq=False)
class RecordedCall:
    index: CallIndex
    number: int  # in `Plan.calls`
    call: Call
    returned: Value
    mesh: Mesh

    @property
    def form(self) -> int:
        return self.index.plan.calls[self.number].form

    @cached_property
    def steps(self) -> list[PlanStep]:
        return [self.index.plan.steps[n] for n in self.index.steps[self.number]]

    @property
    def ops(self) -> list[Description]:
        """What it dispatched. They have what ttnn chose, such as the math fidelity."""
        return [self.index.plan.programs[step.program].description for step in self.steps]

    @property
    def place(self) -> Place | None:
        place = self.steps[0].place
        return None if place is None else self.index.plan.places[place]

    @property
    def output(self) -> Operand | None:
        """The first tensor that it returns."""
        return next((one for one in walk(self.returned) if isinstance(one, Operand)), None)

    @cached_property
    def _in_l1(self) -> list[Buffer]:
        """As the call begins."""
        clock, mesh = self.index.plan.calls[self.number].clock, self.steps[0].mesh
        return [one for one in self.index.alive_in_l1(clock) if one.mesh == mesh]

    @property
    def free_l1_bytes(self) -> int:
        """On each core, below its arguments and the model's other tensors."""
        lowest = min((one.address for one in self._in_l1), default=self.index.top_of_l1)
        used = sum(one.bank_bytes for one in self._in_l1)
        return self.mesh.l1_bytes - max(used, self.index.top_of_l1 - lowest)

    @cached_property
    def l1_beside(self) -> "L1Beside":
        buffers = self.index.plan.buffers
        read = {id(buffers[n]) for step in self.steps for n in step.inputs if n is not None}
        own = [one for one in self._in_l1 if id(one) in read]
        others = [one for one in self._in_l1 if id(one) not in read]
        lowest = min((one.address for one in own), default=math.inf)
        below = sum(one.bank_bytes for one in others if one.address < lowest)
        used = sum(one.bank_bytes for one in self._in_l1)
        above = used - below - sum(one.bank_bytes for one in own)
        return L1Beside(above, self.mesh.l1_bytes - self.free_l1_bytes - used, below)

    def is_fixed(self, op: Description, slot: int) -> bool:
        """Whether that input of one of its `ops` never changes, as a model's weights do not."""
        plan, step = self.index.plan, self.steps[self.ops.index(op)]
        maker = step.makers[slot]
        if self.index.writes[step.inputs[slot]] > 1:
            return False
        if maker is None:  # it came from the host
            return True
        place, readers = plan.steps[maker].place, self.index.readers[maker]
        is_upload = place is not None and plan.places[place].call in UPLOADS
        forms = {None if call is None else plan.calls[call].form for call in readers}
        return is_upload or (len(readers) > 1 and forms == {self.form})

    @cached_property
    def follower(self) -> "Follower | None":
        """The call that runs next, if it alone reads this one's only result, and as it is."""
        plan, last = self.index.plan, self.index.steps[self.number][-1]
        if not isinstance(self.returned, Operand) or last + 1 >= len(plan.steps):
            return None
        step = plan.steps[last + 1]
        if self.index.readers[last] != {step.call} or step.makers.count(last) != 1:
            return None
        try:
            after = self.index.of_call(step.call)
        except NotRebuilt:
            return None
        # The two calls share one set of variables.
        taken = {one.name for one in self.call.tensors}
        call = swapped(
            after.call, lambda t: replace(t, name=f"next_{t.name}") if t.name in taken else t
        )
        alike = [t for t in call.tensors if replace(t, name=self.returned.name) == self.returned]
        if alike[1:]:
            # Only a lone op's inputs are in the order of the arguments, and keywords have none.
            by_position = [one for one in call.args if isinstance(one, Operand)]
            read = by_position[step.makers.index(last) :][:1] if len(after.steps) == 1 else []
            alike = [one for one in read if one in alike]
        return Follower(replace(after, call=call), alike[0]) if alike else None


class L1Beside(NamedTuple):
    """Bytes of each core's L1 around a call's arguments, from the top down."""

    above: int  # of the model's other tensors
    holes: int  # between tensors, all together
    below: int  # of its other tensors that lie lower than the arguments


class Follower(NamedTuple):
    recorded: RecordedCall
    reads: Operand  # its argument that the earlier call made

    def after(self, first: Call, **changes: Value) -> Call:
        """The two calls as one expression, with `changes` to this one's arguments."""
        return substitute(self.recorded.call.with_(**changes), self.reads, first)
