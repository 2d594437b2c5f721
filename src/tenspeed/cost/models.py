"""Which cost model each op has."""

from dataclasses import replace
from functools import lru_cache

from tenspeed.cost import attention, collective, conv, conv3d, matmul, movement, vector
from tenspeed.cost.model import Model
from tenspeed.cost.work import Hints, Unknown, Work, first_shape, operands, whole
from tenspeed.ops.catalogue import kind_of, listed_name
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family

# An op that is named here has this model, whatever its family, and whether it is usual or not.
_BY_OP = {
    listed_name("Conv3d"): conv3d.MODEL,
    listed_name("DramPrefetcher"): movement.PREFETCHER,
}
# Any other op has its family's model, if `ops/listed.py` has it as usual.
_BY_FAMILY = {
    Family.MATMUL: matmul.MODEL,
    Family.CONV: conv.MODEL,
    Family.HALO: conv.HALO,
    Family.ATTENTION: attention.MODEL,
    Family.COLLECTIVE: collective.MODEL,
    Family.ELEMENTWISE: vector.ELEMENTWISE,
    Family.NORM: vector.NORM,
    Family.SOFTMAX: vector.SOFTMAX,
    Family.REDUCTION: vector.REDUCTION,
    Family.SAMPLING: vector.REDUCTION,  # it must at least look at every logit
    Family.POOL: vector.POOL,
    Family.LAYOUT: movement.MODEL,
    Family.MOVEMENT: movement.MODEL,
    Family.EMBEDDING: movement.EMBEDDING,
    Family.CACHE: movement.CACHE,
}


def _tensors_alone(op: Description, _: Hints) -> Work:
    return Work(first_shape(op), whole(operands(op, 1)), whole(op.outputs), modelled=False)


def _output_alone(op: Description, _: Hints) -> Work:
    return Work(first_shape(op), writes=whole(op.outputs[:1]), modelled=False)


_NO_MODEL = Model(_tensors_alone)
_CAPACITIES = "its tensors are capacities, and the file does not say how much of them is used"


@lru_cache(maxsize=4096)
def model_of(name: str) -> Model:
    kind = kind_of(name)
    of_family = _BY_FAMILY.get(kind.family) if kind.usual else None
    model = of_family or _NO_MODEL
    if kind.read_in_part:
        model = replace(model, work=_output_alone)
    return _BY_OP.get(kind.listed_as or "", model)


def work_of(op: Description, hints: Hints) -> Work:
    if op.holds_capacities:
        return Work(first_shape(op), unknown=_CAPACITIES)
    model = _NO_MODEL if op.family is Family.HOST else model_of(op.name)
    try:
        work = model.work(op, hints)
    except Unknown as reason:
        return Work(first_shape(op), unknown=str(reason))
    # We do not know how far such an op overlaps its compute with its transfer.
    return replace(work, modelled=False) if op.fuses_collective else work
