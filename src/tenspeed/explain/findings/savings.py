"""What a change would save: an estimate in ns, for one call. Each function is a `Saving`.

They work from `left_ns`, the time that earlier rules have left, so no time is saved twice. An op's
*excess* is what it takes beyond a well-tuned one: see `cost.tuned`.
"""

from collections.abc import Sequence

from tenspeed.cost.tuned import DRAM_REACHED, FLOP_REACHED, LAUNCH_NS
from tenspeed.explain.findings.cause import NEAR_TUNED, Timed
from tenspeed.hardware import Board
from tenspeed.ops.description import Tensor
from tenspeed.ops.family import Family

# For scale, one real change to two transposes won back a quarter of their time above the floor.
UNSURE = 0.5  # where the cause is a guess, so is the cure, and we claim this share of the gain
SCALING = 0.5  # of the ideal speed-up from more cores
_RESHARDING_NS = 2 * LAUNCH_NS  # one op to shard the input, and one to unshard the output
# Of DRAM's peak. Tuned models reach 85%, but a plain port about this (tt-metal pull request 42593).
_DRAM_SHARDED_REACHED = 0.6
_ATTENTION_START_NS = 3 * LAUNCH_NS  # a judgement: it sets up two matmuls and a softmax
# The share of its time that an op's matrix engines must be busy, for these to matter to it.
_BUSY_FOR_FIDELITY, _BUSY_FOR_PADDING = 1 / 3, 1 / 4
_FAR_UNDER_PEAK = 0.2  # floor over time: under half of what tuned attention reaches
_MOST_SLOWNESS = 2.5  # times a tuned op's time; a slower op is held up by something besides DRAM


def _left(ops: Sequence[Timed]) -> float:
    return sum(one.left_ns for one in ops)


def _streaming_ns(board: Board | None, tensors: Sequence[Tensor]) -> float:
    """What a tuned op takes to move those of the tensors that are in DRAM."""
    size = sum(tensor.bytes or 0 for tensor in tensors if tensor.in_dram)
    return size / board.dram_gbps / DRAM_REACHED if board else 0


def _matrix_ns(one: Timed) -> float:
    """How long the matrix engines of the cores that it took are busy."""
    site = one.site
    if not (site.board and (peak := site.board.core_flop_per_ns(site.op.fidelity))):
        return 0
    cores = site.board.dram_cores * site.work.cores_per_bank or max(1, site.cores)
    return min(one.left_ns, (site.work.flops or 0) / peak / cores)


# For any rule.


def whole(ops: Sequence[Timed]) -> float:
    """The ops go away."""
    return _left(ops)


def half(ops: Sequence[Timed]) -> float:
    """The ops may go away."""
    return UNSURE * _left(ops)


def excess(ops: Sequence[Timed]) -> float:
    """The ops become well tuned."""
    return sum(one.excess_ns for one in ops)


def half_of_excess(ops: Sequence[Timed]) -> float:
    """The ops may become well tuned. This is a guess, so it yields to any earlier rule."""
    return UNSURE * sum(one.excess_ns for one in ops if not one.explained)


def exactly(ops: Sequence[Timed], *, ns: float) -> float:
    """For a rule that has measured the loss."""
    return ns


def down_to(ops: Sequence[Timed], *, ns: float) -> float:
    """The ops are replaced by work that takes this long."""
    return _left(ops) - ns


# For one rule each.


def all_but_the_slowest(ops: Sequence[Timed]) -> float:
    return _left(ops) - max(one.left_ns for one in ops)


def dram_sharded(ops: Sequence[Timed]) -> float:
    """Against a 1D multicast config, most models gained nothing (tt-mlir pull request 9247)."""
    (one,) = ops
    sharded_ns = one.site.tuned_with(DRAM=one.site.floor.times_ns["DRAM"] / _DRAM_SHARDED_REACHED)
    if one.left_ns <= NEAR_TUNED * sharded_ns:
        return 0
    share = UNSURE if one.site.op.matmul.multicasts else 1
    return share * (one.left_ns - sharded_ns - _RESHARDING_NS)


def more_cores(ops: Sequence[Timed], *, usable: float) -> float:
    """From 4 cores to 64 is ideally 16 times as fast, and we expect 8 times."""
    (one,) = ops
    speed_up = SCALING * usable / one.site.cores
    saving = one.left_ns - one.left_ns / speed_up - LAUNCH_NS
    return min(one.excess_ns, saving) if one.site.tuned else saving


def fewer_passes(ops: Sequence[Timed], *, share: float) -> float:
    """The matrix engine makes only this share of its passes."""
    (one,) = ops
    busy_ns = _matrix_ns(one)
    if busy_ns <= _BUSY_FOR_FIDELITY * one.left_ns:
        return 0
    least_ns = one.site.tuned_with(FLOP=one.site.tuned["FLOP"] * share)
    return min(busy_ns * (1 - share), one.left_ns - least_ns)


def unpadded_flops(ops: Sequence[Timed], *, useful: float, rereads: bool) -> float:
    """If it `rereads` its weights for each batch, all of its time goes with the padded work."""
    (one,) = ops
    busy_ns = one.left_ns if rereads else _matrix_ns(one)
    if busy_ns <= _BUSY_FOR_PADDING * one.left_ns:
        return 0
    site = one.site
    # A grouped convolution's tuned time is that of its useful work already.
    least_ns = site.tuned_with(FLOP=site.tuned["FLOP"] * (1 if site.work.least_flops else useful))
    return min(UNSURE * busy_ns * (1 - useful), one.left_ns - least_ns)


def unpadded_elements(ops: Sequence[Timed], *, useful: float) -> float:
    return UNSURE * (_left(ops) - LAUNCH_NS) * (1 - useful)


def kept_in_l1(ops: Sequence[Timed], *, nbytes: float) -> float:
    """What a tuned op would gain, scaled by how much slower than a tuned one this op is."""
    (one,) = ops
    site = one.site
    assert site.board is not None
    moving_ns = nbytes / site.board.dram_gbps / DRAM_REACHED
    in_l1_ns = site.tuned_with(DRAM=site.tuned["DRAM"] - moving_ns)
    if site.tuned_ns <= NEAR_TUNED * in_l1_ns:  # DRAM is not what a tuned op would wait for
        return 0
    slowness = min(_MOST_SLOWNESS, one.left_ns / site.tuned_ns)
    return min(slowness * (site.tuned_ns - in_l1_ns), one.left_ns - in_l1_ns)


def fused_attention(ops: Sequence[Timed], *, softmax_ns: float) -> float:
    """The first op is Q x K, and the last is scores x V."""
    scores, values = ops[0].site, ops[-1].site
    matrix_ns = sum(site.floor.times_ns.get("FLOP", 0) for site in (scores, values))
    streamed = (*scores.op.inputs[:2], values.op.inputs[1], *values.op.outputs[:1])
    busiest_ns = max(
        matrix_ns / FLOP_REACHED[Family.ATTENTION],
        softmax_ns,
        _streaming_ns(scores.board, streamed),
    )
    return _left(ops) - _ATTENTION_START_NS - busiest_ns


def tuned_attention(ops: Sequence[Timed]) -> float:
    """With short sequences or narrow heads, our guess at the softmax's time would excuse any op.
    So one far under peak is still given a quarter of the way to the usual rate."""
    (one,) = ops
    floor_ns, running_ns = one.site.floor.ns or 0, one.left_ns - _ATTENTION_START_NS
    if floor_ns >= _FAR_UNDER_PEAK * running_ns:
        return one.excess_ns
    return max(one.excess_ns, UNSURE**2 * (running_ns - floor_ns / FLOP_REACHED[Family.ATTENTION]))


def fused_heads(ops: Sequence[Timed], *, reshapes: int) -> float:
    """One op, which moves as much as a tuned op would for each reshape."""
    return _left(ops) - LAUNCH_NS - reshapes * max(one.site.tuned_ns for one in ops)


def joined_matmuls(ops: Sequence[Timed]) -> float:
    """All but the first no longer start, nor read the input."""
    first = ops[0].site
    again_ns = LAUNCH_NS + _streaming_ns(first.board, first.op.inputs[:1])
    over_floor_ns = sum(max(0, one.left_ns - (one.site.floor.ns or 0)) for one in ops)
    return min((len(ops) - 1) * again_ns, UNSURE * over_floor_ns)


def fewer_starts(ops: Sequence[Timed]) -> float:
    return UNSURE * sum(min(one.left_ns, LAUNCH_NS) for one in ops)
