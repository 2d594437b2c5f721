"""Building a `Plan` from its records, one at a time.

Stacks, forms, programs and buffers are numbered in the order that their records come. A record
that cannot be right raises ValueError, TypeError or LookupError.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import Annotated, NamedTuple

import msgspec

from tenspeed.errors import TenspeedError
from tenspeed.ops.planned import CallForm, Printed, description_of, is_helper, tensor_text
from tenspeed.trace.places import Frame, Place
from tenspeed.trace.plan import (
    Buffer,
    CallCode,
    CallStart,
    Failure,
    Mesh,
    Plan,
    PlanStep,
    Program,
    Transfer,
)
from tenspeed.trace.plan_failures import checks_values, reason_of

# A report on a plan at both limits fits in 2 GB. A 70B model's decode step has 3,000 ops.
MAX_STEPS = 500_000  # ops
MAX_ROWS = 2_000_000  # an op has one for each of its chips

_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Chip = Annotated[int, msgspec.Meta(ge=0, lt=1024)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, lt=2**44)]


class _Op(NamedTuple):
    program: _Index
    chips: Annotated[tuple[_Chip, ...], msgspec.Meta(min_length=1)]
    inputs: tuple[_Index | None, ...]
    outputs: tuple[_Index | None, ...]


class _Allocate(NamedTuple):
    memory: str
    mesh: _Index
    bytes: _Bytes
    bank_bytes: _Bytes
    address: _Bytes = 0


# The types of each record's values. `PlanBuilder` has a method of each name.
_RECORDS = {
    "place": tuple[tuple[Frame, ...]],
    "form": tuple[str, tuple[str, ...], dict[str, str]],
    "begin": tuple[_Index, _Index],
    "call": tuple[()],
    "code": tuple[_Index, str, str, Mesh | None],
    "end": tuple[bool],
    "program": tuple[
        str, str, str, tuple[Printed, ...], tuple[Printed, ...],
        _Index | None, _Bytes | None, _Index | None, _Index | None,
    ],
    "op": _Op,
    "allocate": _Allocate,
    "free": tuple[_Index],
    "read": tuple[_Index | None, str, str],
    "made": tuple[_Index | None, str, str],
    "write": tuple[_Index | None, str, str],
    "signpost": tuple[str],
    "test": tuple[()],
    "threads": tuple[()],
    "capture": tuple[_Index | None],
    "replay": tuple[_Index],
    "failure": tuple[str, str, _Index | None],
    "ended": tuple[str | None, str | None],
}  # fmt: skip


class PlanBuilder:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.clock, self.ended = plan, 0, False
        self.stacks: list[tuple[Frame, ...]] = []
        self.forms: list[CallForm] = []
        self.place_numbers: dict[tuple[int, str], int] = {}
        self.last_place: int | None = None  # of the newest call
        self.in_call = False  # events between two calls have no place
        self.rows = 0
        self.failed_in_call = 0  # the number of calls at the last failure
        self.refused_at = 0  # the clock when ttnn last refused a call
        self.last_read = -1  # the number of steps when values last came to the host
        self.used: Counter[tuple[int, str]] = Counter()  # bytes, by mesh and memory
        self.writers: dict[int | None, int] = {}  # the step that last wrote each buffer
        self.capturing: int | None = None
        self.captured: dict[int, list[PlanStep]] = defaultdict(list)
        self.replays: Counter[int] = Counter()

    def read(self, record: Sequence[object]) -> None:
        kind, *values = record
        if self.ended:
            raise ValueError("two plans in one file")
        self.clock += 1
        typed: tuple[object, ...] = msgspec.convert(values, _RECORDS[str(kind)])
        getattr(self, f"_{kind}")(*typed)

    def finish(self) -> Plan:
        if not self.ended:
            message = "The plan's file is cut short, so later ops are missing"
            self.plan.failures.append(Failure("cut", message, (), self.clock))
        lone = (steps for trace, steps in self.captured.items() if not self.replays[trace])
        self.plan.unreplayed = sum(map(len, lone))
        return self.plan

    @property
    def calls(self) -> int:
        return len(self.plan.calls)

    @property
    def here(self) -> int | None:
        return self.last_place if self.in_call else None

    def _place(self, frames: tuple[Frame, ...]) -> None:
        self.stacks.append(frames)

    def _form(self, name: str, args: tuple[str, ...], kwargs: dict[str, str]) -> None:
        self.forms.append(CallForm(name, args, kwargs))

    def _begin(self, stack: int, form: int) -> None:
        self.plan.calls.append(CallStart(form, self.clock))
        key = stack, self.forms[form].name
        if self.stacks[stack] and key not in self.place_numbers:
            self.place_numbers[key] = len(self.plan.places)
            self.plan.places.append(Place(key[1], self.stacks[stack]))
        self.last_place = self.place_numbers.get(key)

    def _call(self) -> None:
        self.in_call = True

    def _code(self, form: int, call: str, returned: str, mesh: Mesh | None) -> None:
        self.plan.codes[form] = CallCode(call, returned, mesh)

    def _end(self, refused: bool) -> None:
        self.in_call = False
        self.refused_at = self.clock if refused else self.refused_at

    def _program(
        self, name: str, factory: str, attributes: str,
        inputs: tuple[Printed, ...], outputs: tuple[Printed, ...],
        cores: int | None, own_l1_bytes: int | None, grid: int | None, form: int | None,
    ) -> None:  # fmt: skip
        call = None if form is None else self.forms[form]
        described = description_of(name, factory, attributes, inputs, outputs, call)
        helper = is_helper(name, call)
        self.plan.programs.append(Program(described, cores, own_l1_bytes, grid, helper))

    def _op(
        self, program: int, chips: tuple[int, ...],
        inputs: tuple[int | None, ...], outputs: tuple[int | None, ...],
    ) -> None:  # fmt: skip
        if len({*chips}) < len(chips):
            raise ValueError("a chip is named twice")
        op, mesh = self.plan.programs[program].description, None
        for number, tensor in zip((*outputs, *inputs), (*op.outputs, *op.inputs), strict=True):
            if number is not None:
                buffer = self.plan.buffers[number]
                buffer.tensor = buffer.tensor or f"{tensor.size_text} {tensor.dtype}"
                mesh = buffer.mesh
        l1, dram = (self.used[mesh or 0, memory] for memory in ("L1", "DRAM"))
        call = self.calls - 1 if self.in_call and self.calls else None
        step = PlanStep(
            program, call, self.here, chips, inputs, outputs, (), l1, dram, mesh, self.clock
        )
        if self.capturing is None:
            self._run(step)
        else:
            self.captured[self.capturing].append(step)

    def _run(self, step: PlanStep, trace: int | None = None, replay: int | None = None) -> None:
        steps = self.plan.steps
        self.rows += len(step.chips)
        if len(steps) >= MAX_STEPS or self.rows > MAX_ROWS:
            on_chips = f" on {len(step.chips)} chips" * (self.rows > MAX_ROWS)
            raise TenspeedError(
                f"{self.plan.name}: it has over {len(steps):,} ops{on_chips}, which is the limit. "
                "Plan fewer passes or layers."
            )
        makers = tuple(map(self.writers.get, step.inputs))
        steps.append(step._replace(makers=makers, trace=trace, replay=replay))
        self.writers.update(
            (buffer, len(steps) - 1) for buffer in step.outputs if buffer is not None
        )

    def _allocate(self, memory: str, mesh: int, size: int, bank_bytes: int, address: int) -> None:
        buffer = Buffer(memory, mesh, size, bank_bytes, self.here, self.clock, address=address)
        self.plan.buffers.append(buffer)
        self.used[mesh, memory] += buffer.taken

    def _free(self, number: int) -> None:
        buffer = self.plan.buffers[number]
        if buffer.freed is not None:
            raise ValueError("freed twice")
        buffer.freed = self.clock
        self.used[buffer.mesh, buffer.memory] -= buffer.taken

    def _read(self, number: int | None, shape: str, dtype: str) -> None:
        self.last_read = len(self.plan.steps)
        self._made(number, shape, dtype)
        self._transfer(True, number)

    def _write(self, number: int | None, shape: str, dtype: str) -> None:
        self.writers.pop(number, None)
        self._made(number, shape, dtype)
        self._transfer(False, number)

    def _made(self, number: int | None, shape: str, dtype: str) -> None:
        if number is not None and not self.plan.buffers[number].tensor:
            self.plan.buffers[number].tensor = tensor_text(shape, dtype)

    def _transfer(self, to_host: bool, number: int | None) -> None:
        if self.capturing is not None and self.here is not None and to_host:
            label = self.plan.places[self.here].frame.label
            self._doubt(
                f"{label} reads a tensor back while a trace is captured. A card refuses that."
            )
        steps, maker = len(self.plan.steps), self.writers.get(number)
        self.plan.transfers.append(Transfer(to_host, number, self.here, steps, maker, self.clock))

    def _signpost(self, title: str) -> None:
        self.plan.signposts.append((len(self.plan.steps), title))

    def _test(self) -> None:
        self.plan.tests.append(self.clock)
        self.last_read = self.failed_in_call = -1

    def _threads(self) -> None:
        self._doubt(
            "Several threads dispatched ops. Their order may vary, and memory may be overstated: a "
            "tensor that one thread drops is seen only at that thread's next call."
        )

    def _doubt(self, text: str) -> None:
        if text not in self.plan.doubts:
            self.plan.doubts.append(text)

    def _capture(self, trace: int | None) -> None:
        self.capturing = trace

    def _replay(self, trace: int) -> None:
        self.replays[trace] += 1
        for step in self.captured[trace]:
            self._run(step, trace, self.replays[trace])

    def _failure(self, kind: str, message: str, stack: int | None) -> None:
        self.failed_in_call = self.calls
        frames = () if stack is None else self.stacks[stack]
        if kind in ("assertion", "error"):
            line = frames[0].text if frames else ""
            just_read = self.last_read == len(self.plan.steps)
            of_values = checks_values(kind, message, line, just_read=just_read)
            kind = "accuracy" if self.last_read >= 0 and of_values else "error"
        if kind == "accuracy":  # the line that called numpy's or torch's check
            frames = tuple(dropwhile(lambda one: "site-packages/" in one.file, frames)) or frames
        if kind == "refusal":
            message = reason_of(message)
        # By now, the error has freed the tensors of the functions that it left.
        clock = (kind == "refusal" and self.refused_at) or self.clock
        self.plan.failures.append(Failure(kind, message, frames, clock))

    def _ended(self, kind: str | None, message: str | None) -> None:
        self.ended = True
        # An exit code adds nothing to a known failure, nor does a crash in shutting down after one.
        after_failure = kind == "crash" and self.plan.failures and self.failed_in_call == self.calls
        if kind and not (after_failure or (kind == "exit" and self.plan.failures)):
            known = kind != "exit" and self.last_place is not None
            frames = self.plan.places[self.last_place or 0].frames if known else ()
            self.plan.failures.append(Failure(kind, message or "", frames, self.clock))
