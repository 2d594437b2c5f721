"""Each module proposes other ways to make one family's calls, the likeliest to be faster first.

A proposal need not be sure that ttnn accepts it: `tune` asks ttnn.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from weakref import WeakKeyDictionary

from tenspeed.calls.candidate import Candidate, original
from tenspeed.calls.candidates import (
    attention,
    conv,
    dram_sharded,
    fusion,
    matmul,
    minimal_matmul,
    norm,
    placement,
    precision,
)
from tenspeed.calls.candidates.product import MATMULS
from tenspeed.calls.recorded import CallIndex, RecordedCall, trusting_arguments

Proposer = Callable[[RecordedCall], Iterable[Candidate]]

_MOST_OF_A_FAMILY = 24
_MOST_OF_ANY_OTHER = 6

# By the call's name. The first proposer is the family's own, and may offer the most.
_FAMILIES: dict[str, tuple[Proposer, ...]] = {
    **dict.fromkeys(MATMULS, (matmul.program_configs, dram_sharded.dram_sharded)),
    minimal_matmul.MINIMAL_MATMUL: (minimal_matmul.blocks,),
    **dict.fromkeys(attention.PREFILLS, (attention.prefill_chunks,)),
    **dict.fromkeys(attention.DECODES, (attention.decode_chunks,)),
    **dict.fromkeys(norm.NORMS, (norm.sharded_norms,)),
    **dict.fromkeys(conv.CONVS, (conv.conv_settings,)),
}
_FOR_ANY_CALL: tuple[Proposer, ...] = (
    fusion.activation_fused,
    fusion.activation_apart,
    placement.output_in_l1,
)
_LESS_PRECISE: tuple[Proposer, ...] = (precision.lower_fidelity, precision.narrower_weights)

_tunable: WeakKeyDictionary[CallIndex, dict[int, bool]] = WeakKeyDictionary()  # by form


@trusting_arguments()
def is_tunable(recorded: RecordedCall) -> bool:
    """Whether its family has a candidate for it. A norm too large for L1 has none."""
    known = _tunable.setdefault(recorded.index, {})
    if recorded.form not in known:
        family = _FAMILIES.get(recorded.call.name, ())
        known[recorded.form] = any(True for proposer in family for _ in proposer(recorded))
    return known[recorded.form]


@trusting_arguments()
def propose(recorded: RecordedCall, *, less_precise: bool = False) -> list[Candidate]:
    """No two are the same, and none is the original. Raises NotRebuilt."""
    family = _FAMILIES.get(recorded.call.name, ())
    others = (*family[1:], *_FOR_ANY_CALL, *(_LESS_PRECISE if less_precise else ()))
    proposers = [(one, _MOST_OF_A_FAMILY) for one in family[:1]]
    proposers += [(one, _MOST_OF_ANY_OTHER) for one in others]
    seen = {original(recorded).code}

    def is_new(candidate: Candidate) -> bool:
        known = candidate.code in seen
        seen.add(candidate.code)
        return not known

    found = (islice(filter(is_new, proposer(recorded)), most) for proposer, most in proposers)
    return [candidate for some in found for candidate in some]
