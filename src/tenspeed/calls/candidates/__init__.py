"""Each module proposes other ways to make one family's calls, the likeliest to be faster first.

A proposal need not be sure that ttnn accepts it: `tune` asks ttnn.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from tenspeed.calls.candidate import Candidate, original
from tenspeed.calls.candidates import placement
from tenspeed.calls.recorded import RecordedCall

Proposer = Callable[[RecordedCall], Iterable[Candidate]]

_MOST_OF_A_FAMILY = 30
_MOST_OF_ANY_OTHER = 4

_FAMILIES: dict[str, Proposer] = {}  # by the call's name
_FOR_ANY_CALL: tuple[Proposer, ...] = (placement.output_in_l1,)
_LESS_PRECISE: tuple[Proposer, ...] = ()


def is_tunable(recorded: RecordedCall) -> bool:
    return recorded.call.name in _FAMILIES


def propose(recorded: RecordedCall, *, less_precise: bool = False) -> list[Candidate]:
    """No two are the same, and none is the original."""
    others = (*_FOR_ANY_CALL, *(_LESS_PRECISE if less_precise else ()))
    proposers = [(one, _MOST_OF_ANY_OTHER) for one in others]
    if family := _FAMILIES.get(recorded.call.name):
        proposers.insert(0, (family, _MOST_OF_A_FAMILY))
    seen = {original(recorded).code}

    def is_new(candidate: Candidate) -> bool:
        known = candidate.code in seen
        seen.add(candidate.code)
        return not known

    found = (islice(filter(is_new, proposer(recorded)), most) for proposer, most in proposers)
    return [candidate for some in found for candidate in some]
