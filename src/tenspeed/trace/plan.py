"""A plan: what a workload dispatched on a mock board, with its calls and its memory.

Things refer to each other by their index in the lists of `Plan`. The `clock` counts events in the
order that they were recorded, and says which buffers were alive when.
"""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import msgspec

from tenspeed.ops.description import Description
from tenspeed.trace.places import Frame, Place
from tenspeed.units import count, percent

_Size = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class Mesh(msgspec.Struct, frozen=True):
    """The device that a call ran on: one chip, or a mesh of them."""

    shape: tuple[_Size, ...]
    opened: tuple[_Size, ...]  # the shape of the mesh that it is part of, or its own
    grid: tuple[_Size, _Size]  # of cores for compute: x and y
    dram_banks: _Size
    l1_bytes: int  # on each core, for tensors and ops' own buffers
    options: str = "dict()"  # to open it with, as Python
    fabric: str = "None"  # as Python


class CallCode(NamedTuple):
    """A distinct call and its result, as the Python that `calls/code.py` reads."""

    call: str
    returned: str
    mesh: Mesh | None  # None if it used several


class CallStart(NamedTuple):
    form: int  # equal for calls with the same name and arguments
    clock: int


@dataclass(frozen=True)
class Program:
    """A distinct op."""

    description: Description
    cores: int | None  # that have its buffers: the best sign of the cores that it uses
    own_l1_bytes: int | None  # of those buffers, on the fullest core
    available_cores: int | None
    is_helper: bool  # ttnn's own step in a call that is for something else, as a concat's transpose


class PlanStep(NamedTuple):
    """An op that ran. A captured one is a step at each replay, with the memory of its capture."""

    program: int
    call: int | None  # steps of one Python call share it; None for a call that we do not see
    place: int | None
    chips: tuple[int, ...]
    inputs: tuple[int | None, ...]  # buffers
    outputs: tuple[int | None, ...]
    makers: tuple[int | None, ...]  # for each input, the step that last wrote it
    l1_bytes: int  # of the tensors alive, on each core
    dram_bytes: int  # allocated on each chip
    mesh: int | None
    clock: int
    trace: int | None = None
    replay: int | None = None  # of that trace, from 1


@dataclass(slots=True)
class Buffer:
    """The memory of one tensor, and of its views."""

    memory: str  # DRAM, L1, L1_SMALL or TRACE
    mesh: int
    bytes: int  # on one chip
    bank_bytes: int  # on each core, or in each DRAM bank
    place: int | None  # that made it
    born: int  # by the clock
    freed: int | None = None
    tensor: str = ""  # such as "32x4096 BFLOAT16", once an op or a transfer has shown it
    address: int = 0  # in L1, which fills from the top; 0 in any other memory

    @property
    def taken(self) -> int:
        """Bytes of a chip's DRAM, or of a core's L1: ttnn sets those aside on every core."""
        return self.bank_bytes if self.memory == "L1" else self.bytes


class Transfer(NamedTuple):
    to_host: bool
    buffer: int | None
    place: int | None
    steps_before: int
    maker: int | None  # the step that last wrote the buffer
    clock: int


class Failure(NamedTuple):
    # The workload's: refusal (by ttnn), accuracy, error, crash, timeout or exit. Or else unsafe
    # (ttnn has no mock), unreadable (its graph is not as we know it), or cut (the plan's file).
    kind: str
    message: str
    frames: tuple[Frame, ...]  # the nearest first
    clock: int

    @property
    def frame(self) -> Frame | None:
        return next(iter(self.frames), None)

    @property
    def brief(self) -> str:
        """The start of its message, on one line."""
        return " ".join(self.message.split())[:200].rstrip(".")


@dataclass(frozen=True)
class PlanMatch:
    """How much of a measured trace a plan matched: of the whole file, whatever is in scope."""

    ops: int
    matched_ops: int
    kernel_ns: int
    matched_ns: int
    resized_ops: int  # matched, with other shapes than the plan's

    @property
    def ops_percent(self) -> float:
        return 100 * self.matched_ops / self.ops

    @property
    def time_percent(self) -> float:
        return 100 * self.matched_ns / self.kernel_ns if self.kernel_ns else self.ops_percent

    @property
    def sentence(self) -> str:
        return (
            f"The plan matches {self.matched_ops:,} of the file's {count(self.ops, 'op')} "
            f"({percent(self.ops_percent)}), with {percent(self.time_percent)} of the kernel time."
        )


@dataclass
class Plan:
    name: str  # of its file
    board: str
    ttnn: str | None  # the version
    folder: str  # that the workload ran in
    places: list[Place] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    steps: list[PlanStep] = field(default_factory=list)
    calls: list[CallStart] = field(default_factory=list)
    codes: dict[int, CallCode] = field(default_factory=dict)  # by form
    buffers: list[Buffer] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    signposts: list[tuple[int, str]] = field(default_factory=list)  # with the steps before each
    tests: list[int] = field(default_factory=list)  # the clock when each of pytest's began
    failures: list[Failure] = field(default_factory=list)
    unreplayed: int = 0  # ops that were captured, and never ran
    doubts: list[str] = field(default_factory=list)  # why it may differ from a run on a card

    @property
    def failure(self) -> Failure | None:
        """The first. A check of values is none: it must fail, since nothing is computed."""
        return next((one for one in self.failures if one.kind != "accuracy"), None)

    def alive(self, clock: int, memory: str, mesh: int | None = None) -> list[Buffer]:
        """The largest first."""
        found = [
            buffer
            for buffer in self.buffers
            if buffer.memory == memory
            and mesh in (None, buffer.mesh)
            and buffer.born <= clock
            and (buffer.freed is None or buffer.freed > clock)
        ]
        return sorted(found, key=lambda buffer: -buffer.bank_bytes)
