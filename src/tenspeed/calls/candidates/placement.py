"""An output in L1, where the next call reads it."""

import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate
from tenspeed.calls.candidates.conv import CONVS
from tenspeed.calls.candidates.sizes import tile_bytes
from tenspeed.calls.code import DRAM, L1, Call
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE

_NO_MEMORY_CONFIG = "ttnn.Tensor.", "ttnn.chunk"  # the usual ones; ttnn refuses any other


def output_in_l1(recorded: RecordedCall) -> Iterator[Candidate]:
    """The next call is told where to write, or it would follow its input into L1."""
    follower, output = recorded.follower, recorded.output
    if not (follower and output and output.memory == DRAM and (then := follower.recorded.output)):
        return
    tiles = math.prod(output.padded_shape) / TILE**2
    fits = tiles / math.prod(recorded.mesh.grid) * tile_bytes(output) < recorded.free_l1_bytes
    if fits and _can_be_told(recorded) and _can_be_told(follower.recorded):
        told = follower.recorded.call.kwargs.get("memory_config") or then.memory
        call = follower.after(recorded.call.with_(memory_config=L1), memory_config=told)
        yield Candidate("output in L1, for the next call", call, with_follower=True)


def _can_be_told(recorded: RecordedCall) -> bool:
    """Whether `memory_config=` moves its output, and changes nothing else."""
    call = recorded.call
    # A convolution in L1 lays out its weights otherwise, and would misread prepared ones.
    if call.name.startswith(_NO_MEMORY_CONFIG) or call.name in CONVS:
        return False
    by_position = any(
        one in (DRAM, L1) or (isinstance(one, Call) and one.name == "ttnn.MemoryConfig")
        for one in call.args
    )
    first, last = recorded.steps[0], recorded.steps[-1]
    in_place = {*last.outputs} & {*first.inputs} - {None}
    return not (by_position or in_place)
