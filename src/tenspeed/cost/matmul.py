"""Matrix multiplication: plain, batched, transposed, DRAM-sharded and sparse."""

import re
from dataclasses import dataclass

from tenspeed.cost.collective import per_link
from tenspeed.cost.work import Config, Hints, Work, needed, operands, product, some, whole
from tenspeed.ops.attributes import integer, is_true
from tenspeed.ops.description import Description
from tenspeed.ops.names import fuses_collective

# The usual block settings, and MinimalMatmul's.
_BLOCKS = re.compile(
    r"\b(in0_block_w|(?:out_)?subblock_[hw]|per_core_[MN]|[MKN]_block_size) ?= ?(\d{1,9})"
)


@dataclass(frozen=True)
class Dims:
    batch: int
    m: int
    k: int
    n: int


@dataclass(frozen=True)
class Sparsity:
    active: int | None  # the batches that are computed
    total: int


def dims(op: Description, *, padded: bool) -> Dims | None:
    if len(op.inputs) < 2:
        return None
    a, b = (tensor.padded_shape if padded else tensor.shape for tensor in op.inputs[:2])
    if not (a and b):
        return None
    # Older releases transpose in an op of their own and leave the flag set, so the flag counts
    # only where the shapes bear it out.
    flip_a, flip_b = (is_true(op.attributes.get(f"transpose_{side}")) for side in "ab")
    left, right = op.inputs[0].shape, op.inputs[1].shape
    result = op.outputs[0].shape[2:] if op.outputs else ()
    choices = [
        (x, y) for x in {flip_a, False} for y in {flip_b, False} if left[3 - x] == right[2 + y]
    ]
    if not choices and fuses_collective(op.name):
        # Input 0 is one chip's share of K, before it is gathered; or these are not the operands.
        gathered = a[3] and b[2] % a[3] == 0
        return Dims(a[0] * a[1], a[2], b[2], b[3]) if gathered else None
    flip_a, flip_b = max(
        choices or [(flip_a, flip_b)],
        key=lambda c: ((left[2 + c[0]], right[3 - c[1]]) == result, c),
    )
    return Dims(max(a[0], b[0]) * max(a[1], b[1]), a[2 + flip_a], a[3 - flip_a], b[3 - flip_b])


def sparsity(op: Description, active_experts: int | None) -> Sparsity | None:
    """For a sparse matmul. `nnz` is exact; without it the user must say how many experts run."""
    if "Sparse" not in op.name:
        return None
    rows, experts = (tensor.padded_shape[0] * tensor.padded_shape[1] for tensor in op.inputs[:2])
    groups = rows
    if is_true(op.setting("is_input_a_sparse")):
        both = is_true(op.setting("is_input_b_sparse") or "true")
        groups = 1 if both else max(1, rows // max(1, experts))
    active = integer(op.setting("nnz"))
    if active is None and active_experts:
        active = min(active_experts, experts) * groups
    return Sparsity(active, groups * experts)


def _blocks(sizes: str) -> dict[str, int]:
    """The block settings that the op was given, under its own names for them."""
    return {name: int(size) for name, size in _BLOCKS.findall(sizes)}


def matmul_work(op: Description, hints: Hints) -> Work:
    done, useful = dims(op, padded=True), dims(op, padded=False)
    program, _, sizes = (op.setting("program_config", "config") or "").partition("(")
    config: Config = {"program": program} if program else {}
    config |= _blocks(sizes)
    if done is None or useful is None:
        needed(op, 2)
        return Work("?", whole(op.inputs[:1]), modelled=False, config=config)

    reads, writes = whole(operands(op, 2)), whole(op.outputs)
    if op.setting("global_cb"):  # a prefetcher op reads the weights, and ahead of time
        reads, config["prefetched"] = reads[:1], True
    batch = done.batch
    shape = (f"{batch} x " if batch > 1 else "") + f"{useful.m}x{useful.k}x{useful.n}"
    if sparse := sparsity(op, hints.active_experts):
        active = "?" if sparse.active is None else sparse.active
        shape = f"{active}/{sparse.total} x {useful.m}x{useful.k}x{useful.n}"
        if sparse.active is None:
            why = "nnz is not in the file; give --active-experts"
            return Work(shape, unknown=why, config=config)
        # Each tensor is touched for the active batches only.
        batch = max(0, sparse.active)
        a, b = op.inputs[:2]
        reads = (some(a, batch * done.m * done.k), some(b, batch * done.k * done.n))
        writes = tuple(some(output, batch * done.m * done.n) for output in op.outputs[:1])

    flops, step = product("FLOP", batch=batch, M=done.m, K=done.k, N=done.n)
    useful_flops, useful_step = product(
        "useful FLOP", batch=batch, M=useful.m, K=useful.k, N=useful.n
    )
    link_bytes = 0.0
    if fuses_collective(op.name):  # its further tensors are the collective's buffers
        source = op.inputs[0]
        reads, writes = reads[:2], ()
        scale = 1 if "Gather" in op.name else done.n / max(1, done.k)
        link_bytes = (per_link(op) or 0) * scale * (source.bytes or 0)
    return Work(
        shape,
        reads,
        writes,
        flops,
        useful_flops,
        link_bytes=link_bytes,
        dram_sharded="DRAMSharded" in program,
        config=config,
        steps=(step,) if useful_flops == flops else (step, useful_step),
    )
