"""An output in L1, where the next call reads it."""

from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate
from tenspeed.calls.code import DRAM, L1
from tenspeed.calls.recorded import RecordedCall


def output_in_l1(recorded: RecordedCall) -> Iterator[Candidate]:
    """The next call is told where to write, or it would follow its input into L1."""
    follower, output = recorded.follower, recorded.output
    if follower and output and output.memory == DRAM and (then := follower.recorded.output):
        call = follower.after(recorded.call.with_(memory_config=L1), memory_config=then.memory)
        yield Candidate("output in L1, for the next call", call, with_follower=True)
