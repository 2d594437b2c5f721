"""The model for each family of ops."""

import re
from collections.abc import Callable
from dataclasses import replace

from tenspeed.cost import movement, vector
from tenspeed.cost.attention import attention_work
from tenspeed.cost.collective import collective_work
from tenspeed.cost.conv import conv_work, halo_work
from tenspeed.cost.matmul import matmul_work
from tenspeed.cost.work import Hints, Unknown, Work, first_shape, operands, whole
from tenspeed.ops.description import Description
from tenspeed.ops.names import fuses_collective

_MODELS: dict[str, Callable[[Description], Work]] = {
    "conv": conv_work,
    "halo": halo_work,
    "collective": collective_work,
    "elementwise": vector.elementwise_work,
    "norm": vector.norm_work,
    "softmax": vector.softmax_work,
    "reduction": vector.reduction_work,
    "sampling": vector.reduction_work,
    "pool": vector.pool_work,
    "layout": movement.movement_work,
    "movement": movement.movement_work,
    "embedding": movement.embedding_work,
    "cache": movement.cache_work,
}
_WITH_HINTS: dict[str, Callable[[Description, Hints], Work]] = {
    "matmul": matmul_work,
    "attention": attention_work,
}
# In a known family, but with other operands than its model expects.
_UNMODELLED = re.compile("Backward|Conv3[dD]")


def work_of(op: Description, hints: Hints) -> Work:
    family = op.family.name
    try:
        if _UNMODELLED.search(op.name):
            return _tensors_alone(op)
        if family in _WITH_HINTS:
            work = _WITH_HINTS[family](op, hints)
        else:
            work = _MODELS.get(family, _tensors_alone)(op)
    except Unknown as reason:
        return Work(first_shape(op), unknown=str(reason))
    # How far the compute and the transfer overlap is the op's own affair.
    return replace(work, modelled=False) if fuses_collective(op.name) else work


def _tensors_alone(op: Description) -> Work:
    return Work(first_shape(op), whole(operands(op, 1)), whole(op.outputs), modelled=False)
