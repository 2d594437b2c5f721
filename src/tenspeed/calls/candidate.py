"""Another way to make a recorded call, and the pieces that most are built from."""

import re
from dataclasses import dataclass, field

from tenspeed.calls.code import Call, Name, Value, render, ttnn, wrapped
from tenspeed.calls.recorded import RecordedCall
from tenspeed.ops.attributes import field as printed_field
from tenspeed.ops.description import Description

_SWITCHES = "math_approx_mode", "fp32_dest_acc_en", "packer_l1_acc", "dst_full_sync_en"


@dataclass(frozen=True)
class Candidate:
    """It gives the same result as the original, in the same shape, type, layout and memory."""

    summary: str  # a few words, such as "chunks of 256 x 512"
    call: Call  # with any conversions inside it
    # For a weight, by its name: how to convert it, once, when it is loaded.
    once: dict[str, Call] = field(default_factory=dict)
    changes_numerics: bool = False
    with_follower: bool = False  # it stands for the next call too: see `RecordedCall.follower`

    @property
    def code(self) -> str:
        lines = ["# Once, at loading. Keep the old tensor for any other call:"] * bool(self.once)
        lines += [wrapped(value, f"{name} = ") for name, value in self.once.items()]
        lines += ["# In each pass:"] * bool(self.once)
        return "\n".join([*lines, wrapped(self.call)])


def original(recorded: RecordedCall, *, with_follower: bool = False) -> Candidate:
    """What a candidate takes the place of."""
    if with_follower and (follower := recorded.follower):
        return Candidate("as it is", follower.after(recorded.call), with_follower=True)
    return Candidate("as it is", recorded.call)


def kernel_config(recorded: RecordedCall, op: Description) -> Value:
    """The call's compute_kernel_config, or else the one that ttnn chose for `op`, spelt out.

    ttnn's choice depends on the other arguments: given a core_grid or a program_config, a matmul
    drops from HiFi2 to LoFi (tt-metal issue 55889).
    """
    if given := recorded.call.kwargs.get("compute_kernel_config"):
        return given
    if not re.fullmatch("LoFi|HiFi[234]", op.fidelity):
        return None
    printed = op.attribute_text.replace(";", ",")
    switches = {name: printed_field(printed, name) for name in _SWITCHES}
    return ttnn(
        "WormholeComputeKernelConfig",
        math_fidelity=Name(f"ttnn.MathFidelity.{op.fidelity}"),
        **{name: on == "1" for name, on in switches.items() if on == "1" or "approx" in name},
    )


def converted(value: Value, memory: Value) -> Call:
    return ttnn("to_memory_config", value, memory)


def put_back(recorded: RecordedCall, call: Call, memory: Value) -> Call:
    """`call` writing to `memory`, and then converted to where the original's output is."""
    wanted = recorded.output.memory if recorded.output else None
    call = call.with_(memory_config=memory)
    return call if render(memory) == render(wanted) else converted(call, wanted)


def core_grid(x: int, y: int) -> Call:
    """As a set of cores, from the first."""
    corners = ttnn("CoreCoord", 0, 0), ttnn("CoreCoord", x - 1, y - 1)
    return ttnn("CoreRangeSet", [ttnn("CoreRange", *corners)])


def sharded(kind: str, grid: tuple[int, int], shard: tuple[int, int], memory: str = "L1") -> Call:
    """A memory config. `kind` is HEIGHT, WIDTH or BLOCK, and `shard` is in elements."""
    spec = ttnn("ShardSpec", core_grid(*grid), [*shard], Name("ttnn.ShardOrientation.ROW_MAJOR"))
    layout = Name(f"ttnn.TensorMemoryLayout.{kind}_SHARDED")
    return ttnn("MemoryConfig", layout, Name(f"ttnn.BufferType.{memory}"), spec)


def argument(call: Call, position: int, keyword: str) -> Value:
    """An argument that may be given either way."""
    return call.args[position] if position < len(call.args) else call.kwargs.get(keyword)


def op_named(recorded: RecordedCall, pattern: str) -> Description | None:
    """The first op that it dispatched whose name has `pattern`."""
    return next((op for op in recorded.ops if re.search(pattern, op.name)), None)
