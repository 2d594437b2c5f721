"""What is compared of a plan, and what its targets hold: ops, lines and peaks, but no times."""

from typing import Annotated

import msgspec

from tenspeed.ops.description import CELL_END, Description
from tenspeed.ops.planned import signature_of

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**18)]


class CallSite(msgspec.Struct, frozen=True):
    file: str
    line: int
    call: str | None  # such as ttnn.linear
    label: str  # file:line, and any callers that tell it from the other uses of that line

    @property
    def fields(self) -> dict[str, object]:
        return {"file": self.file, "line": self.line, "call": self.call}

    def relative_to(self, folder: str) -> "CallSite":
        """So that a file of targets is the same in every checkout."""
        file = self.file.removeprefix(f"{folder.rstrip('/')}/")
        if file == self.file:
            return self
        callers = "".join(self.label.partition(" < ")[1:])
        return CallSite(file, self.line, self.call, f"{file}:{self.line}{callers}")


class OutlineOp(msgspec.Struct, frozen=True):
    """A distinct op at one place in the code."""

    name: str
    source: CallSite | None
    code: tuple[str, ...]  # the text of its line and of its callers', which survives a move
    inputs: str  # the cells of a `Description`, between commas
    outputs: str
    fidelity: str
    cores: int | None
    attributes: str

    def description(self) -> Description:
        inputs, outputs = (side.replace(",", CELL_END) for side in (self.inputs, self.outputs))
        fields = self.name, "tt_dnn_device", self.fidelity, self.attributes, inputs, outputs
        return Description(*fields, signature_of(fields))


class Peak(msgspec.Struct, frozen=True):
    bytes: _Count
    op: _Count  # the first to run with so much in use; an index into `Outline.ops`
    tensors: dict[str, _Count]  # the bytes of those alive, by shape and type
    made_at: dict[str, list[str]] = {}  # their lines; targets leave these out


class OpRun(msgspec.Struct, frozen=True):
    """Ops that ran one after another."""

    taken: str  # which those are, in words
    order: list[_Count]  # indices into `Outline.ops`
    layer_edges: list[_Count]  # as in `Stack`
    layer_kinds: list[_Count]
    l1: Peak
    dram: Peak


class Outline(msgspec.Struct, frozen=True):
    board: str
    ttnn: str | None
    start_signpost: str | None
    end_signpost: str | None
    passes: int
    ops: list[OutlineOp]
    # The pass that is compared. If the plan has more than that pass, then also all of it.
    runs: Annotated[list[OpRun], msgspec.Meta(min_length=1, max_length=2)]

    def __post_init__(self) -> None:
        for run in self.runs:
            if not run.order or max(*run.order, run.l1.op, run.dram.op) >= len(self.ops):
                raise ValueError("a run is empty, or names an op that is not listed")
            edges, layers = run.layer_edges, len(run.layer_kinds)
            in_order = edges == sorted(set(edges)) and max(edges, default=0) <= len(run.order)
            if len(edges) != (layers and layers + 1) or not in_order:
                raise ValueError("a run's layers do not fit its ops")
