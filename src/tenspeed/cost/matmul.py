"""Matrix multiplication: plain, batched, transposed, DRAM-sharded and sparse."""

from dataclasses import dataclass

from tenspeed.cost.collective import per_link
from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Work, needed, operands, product, some, whole
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description
from tenspeed.ops.settings import block_names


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
    experts: int | None  # whose weights are read


def dims(op: Description, *, padded: bool) -> Dims | None:
    """A is [batch, M, K] and B is [batch, K, N], once any transpose is applied."""
    if len(op.inputs) < 2:
        return None
    a, b = (tensor.padded_shape if padded else tensor.shape for tensor in op.inputs[:2])
    if not (a and b):
        return None
    flips = _transposes(op)
    if flips is None and op.fuses_collective:
        # Input 0 is one chip's share of K, before it is gathered; or these are not the operands.
        gathered = a[3] and b[2] % a[3] == 0
        return Dims(a[0] * a[1], a[2], b[2], b[3]) if gathered else None
    flip_a, flip_b = flips or (bool(op.matmul.transpose_a), bool(op.matmul.transpose_b))
    (m, k), (_, n) = _matrix(a, flip_a), _matrix(b, flip_b)
    if flips is None and op.outputs and op.outputs[0].shape:  # B has part of K folded into N
        n = min(n, op.outputs[0].padded_shape[3])
    return Dims(max(a[0], b[0]) * max(a[1], b[1]), m, k, n)


def _matrix(shape: tuple[int, ...], transposed: bool) -> tuple[int, int]:
    return (shape[3], shape[2]) if transposed else (shape[2], shape[3])


def _transposes(op: Description) -> tuple[bool, bool] | None:
    """Whether the op transposes A, and B; None if their inner sizes do not agree either way.

    Older releases transpose in an op of their own and leave the flag set, so a flag counts only
    where the shapes bear it out.
    """
    result = op.outputs[0].shape[2:] if op.outputs else ()
    choices = []
    for flip_a in {bool(op.matmul.transpose_a), False}:
        for flip_b in {bool(op.matmul.transpose_b), False}:
            m, k = _matrix(op.inputs[0].shape, flip_a)
            rows, n = _matrix(op.inputs[1].shape, flip_b)
            if k == rows:
                choices.append(((m, n) == result, (flip_a, flip_b)))
    return max(choices)[1] if choices else None


def sparsity(op: Description, active_experts: int | None) -> Sparsity | None:
    """For a sparse matmul. `indices` or `nnz` says how many batches run, or else the user must."""
    if not op.is_sparse:
        return None
    rows, experts = (tensor.padded_shape[0] * tensor.padded_shape[1] for tensor in op.inputs[:2])
    groups = rows
    if op.matmul.sparse_a:
        both = op.matmul.sparse_b is not False
        groups = 1 if both else max(1, rows // max(1, experts))
    # After A, B and the sparsity mask, a tensor of integers lists the experts that all groups use.
    if indices := [tensor for tensor in op.inputs[3:] if "INT" in tensor.dtype and tensor.shape]:
        listed = min(indices[0].shape[3], experts)
        return Sparsity(listed * groups, groups * experts, listed)
    active = op.matmul.active_batches
    if active is None and active_experts:
        active = min(active_experts, experts) * groups
    return Sparsity(active, groups * experts, active)


def _work(op: Description, hints: Hints) -> Work:
    done, useful = dims(op, padded=True), dims(op, padded=False)
    config = op.matmul.shown
    if done is None or useful is None:
        needed(op, 2)
        return Work("?", whole(op.inputs[:1]), modelled=False, config=config)

    reads, writes = whole(operands(op, 2)), whole(op.outputs)
    prefetched_bytes = 0.0
    if op.matmul.prefetched:
        prefetched_bytes = reads[1].bytes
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
        experts = max(0, sparse.experts or 0)
        reads = (some(a, batch * done.m * done.k), some(b, experts * done.k * done.n))
        writes = tuple(some(output, batch * done.m * done.n) for output in op.outputs[:1])

    flops, step = product("FLOP", batch=batch, M=done.m, K=done.k, N=done.n)
    useful_flops, useful_step = product(
        "useful FLOP", batch=batch, M=useful.m, K=useful.k, N=useful.n
    )
    link_bytes = 0.0
    if op.fuses_collective:  # its further tensors are the collective's buffers
        source = op.inputs[0]
        reads, writes = reads[:2], ()
        scale = 1 if op.is_all_gather else done.n / max(1, done.k)
        link_bytes = (per_link(op) or 0) * scale * (source.bytes or 0)
    return Work(
        shape,
        reads,
        writes,
        flops,
        useful_flops,
        link_bytes=link_bytes,
        prefetched_bytes=prefetched_bytes,
        cores_per_bank=max(1, op.matmul.workers_per_bank or 1) if op.matmul.dram_sharded else 0,
        config=config,
        steps=(step,) if useful_flops == flops else (step, useful_step),
    )


def _advice(op: Description) -> Advice:
    fault, change = _blocking(op) or (None, None)
    more_cores = None  # a sharded matmul runs where its shards are
    if op.is_minimal:
        more_cores = "Widen compute_with_storage_grid_size in its ttnn.MinimalMatmulConfig."
    elif op.matmul.program and not op.sharded:
        more_cores = "In its program_config, widen the grid, and lower per_core_M or per_core_N."
    elif not op.sharded:
        more_cores = (
            "Pass core_grid= or a program_config; for a batch, "
            "ttnn.MatmulMultiCoreReuseProgramConfig spreads it over the grid."
        )
    config = "ttnn.MinimalMatmulConfig" if op.is_minimal else "program_config"
    shard = "" if op.inputs and op.inputs[0].sharded else ", and a sharded input"
    return Advice(
        more_cores=more_cores,
        when_slow=f"Try other block sizes in its {config}{shard}.",
        blocking=change,
        blocking_fault=fault,
    )


def _blocking(op: Description) -> tuple[str, str] | None:
    """What is wrong with its blocks, and what to change."""
    settings = op.matmul
    inner, height, width = block_names(op.is_minimal)
    if not settings.program:
        kind = "ttnn.MinimalMatmulConfig" if op.is_minimal else "program_config"
        return "it has no configuration", f"Pass a {kind} with large blocks."
    if settings.inner_block == 1 and (shape := dims(op, padded=True)) and shape.k > TILE:
        return "its inner block is 1 tile", f"Raise {inner} as far as L1 allows."
    if settings.subblock_h == settings.subblock_w == 1:
        return "its subblock is 1x1", f"Raise {height} x {width} towards 8."
    return None


MODEL = Model(_work, _advice)
