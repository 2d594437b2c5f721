"""Matrix multiplication: plain, batched, transposed, DRAM-sharded and sparse."""

import math
from dataclasses import dataclass, replace

from tenspeed.cost.collective import per_link
from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Work, needed, operands, product, readable, some, whole
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description
from tenspeed.ops.settings import block_names

_REGISTER_TILES = 8  # that hold a subblock's sums; half as many in FLOAT32


@dataclass(slots=True)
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
    first, second = op.inputs[:2]
    a, b = (first.padded_shape, second.padded_shape) if padded else (first.shape, second.shape)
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
    if not (op.matmul.transpose_a or op.matmul.transpose_b):
        return (False, False) if op.inputs[0].shape[3] == op.inputs[1].shape[2] else None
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
    readable(op.matmul)
    done, useful = dims(op, padded=True), dims(op, padded=False)
    config = op.matmul.shown
    if done is None or useful is None:
        needed(op, 2)
        return Work("?", whole(op.inputs[:1]), modelled=False, config=config)

    reads, writes = whole(operands(op, 2)), whole(op.outputs)
    prefetched_bytes = 0.0
    if op.matmul.prefetched:
        prefetched_bytes = reads[1].bytes
        reads, config = reads[:1], config | {"prefetched": True}
    batch = done.batch
    shape = (f"{batch} x " if batch > 1 else "") + f"{useful.m}x{useful.k}x{useful.n}"
    if sparse := sparsity(op, hints.active_experts):
        active = "?" if sparse.active is None else sparse.active
        shape = f"{active}/{sparse.total} x {useful.m}x{useful.k}x{useful.n}"
        if sparse.active is None:
            why = "nnz is not in the file; give --active-experts"
            return Work(shape, unknown=why, config=config)
        # Each tensor is touched for the active batches only.
        batch = sparse.active
        a, b = op.inputs[:2]
        experts = sparse.experts or 0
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
        cores_per_bank=(op.matmul.workers_per_bank or 1) if op.matmul.dram_sharded else 0,
        config=config,
        steps=(step,) if useful_flops == flops else (step, useful_step),
    )


def keeping_fidelity(op: Description) -> str:
    """A sentence to follow any advice that gives a matmul a core_grid or a program_config.

    Either lowers ttnn's default from HiFi2 to LoFi (tt-metal issue 55889). Any other fidelity was
    asked for, or is the default with a grid too.
    """
    if op.is_plain_matmul and op.fidelity == "HiFi2" and not op.matmul.has_core_grid:
        return " Keep HiFi2 in a compute_kernel_config, or ttnn drops to LoFi."
    return ""


def _advice(op: Description) -> Advice:
    kind = "ttnn.MinimalMatmulConfig" if op.is_minimal else "program_config"
    instead = " in place of core_grid" * op.matmul.has_core_grid
    lead = f"In its {kind}" if op.matmul.program else f"In a {kind}{instead}"
    keep = keeping_fidelity(op)
    advice = Advice(
        more_cores=_more_cores(op, lead) + keep,
        when_slow=f"{lead}, try other block sizes.{keep}",
        less_padding="Choose sizes that are multiples of 32." if op.is_sparse else None,
    )
    if not (poor := _poor_blocks(op)):
        return advice
    fault, change, blocks = poor
    return replace(advice, blocking=f"{lead}, {change}.{keep}", blocking_fault=fault, blocks=blocks)


def _more_cores(op: Description, lead: str) -> str:
    if op.is_sparse:
        return (
            f"{lead}, lower per_core_N, and give a grid of exactly the cores that then have work: "
            "N's tiles over per_core_N."
        )
    if op.sharded:  # it runs where its shards are
        fitted = ", and fit its program_config to the new shards" * bool(op.matmul.program)
        return f"Shard it over a larger core_grid (ttnn.create_sharded_memory_config){fitted}."
    if op.is_minimal:
        return f"{lead}, widen compute_with_storage_grid_size."
    if op.matmul.program:
        return f"{lead}, widen the grid, and lower per_core_M or per_core_N to match."
    if op.matmul.has_core_grid:
        return "Widen its core_grid, or pass a program_config in its place."
    return "Pass core_grid=device.core_grid, or a program_config."


def _poor_blocks(op: Description) -> tuple[str, str, dict[str, int | None]] | None:
    """What is wrong with its blocks, and the change in words and as `Advice.blocks`."""
    settings, shape = op.matmul, dims(op, padded=True)
    inner, height, width = block_names(op.is_minimal)
    if shape is None:
        return None
    divisor = f"a large divisor of K's {shape.k // TILE} tiles, as L1 allows"
    if op.inputs[0].sharded and "HEIGHT" not in op.inputs[0].memory:
        divisor = "a large divisor of the tiles across a shard of its input, as L1 allows"
    if not settings.program:
        if op.is_minimal:  # its own are 8 tiles each way
            return None
        # Such blocks have made a matmul four times slower (tt-metal issue 56976).
        in_l1 = any(t.memory == "L1_INTERLEAVED" for t in (*op.inputs[:2], *op.outputs))
        badly = ", as it does badly in interleaved L1" * (in_l1 and not settings.has_core_grid)
        return f"ttnn chose its blocks{badly}", f"set {inner} to {divisor}", {inner: None}
    if settings.inner_block == 1 and shape.k > TILE:
        change = f"raise {inner} as L1 allows" if op.is_minimal else f"raise {inner} to {divisor}"
        return "its inner block is 1 tile", change, {inner: None}
    if settings.subblock_h == settings.subblock_w == 1 and (best := best_subblock(op)) != (1, 1):
        if best is None:
            change = f"raise {height} x {width} towards {_register_tiles(op)}"
            return "its subblock is 1x1", change, {}
        change = f"set {height}={best[0]} and {width}={best[1]}"
        return "its subblock is 1x1", change, {height: best[0], width: best[1]}
    return None


def _register_tiles(op: Description) -> int:
    return _REGISTER_TILES // (2 if op.matmul.sums_in_float32 else 1)


def best_subblock(op: Description) -> tuple[int, int] | None:
    """The largest that fits in the registers and divides the output block, if that is known."""
    most, block_h, block_w = _register_tiles(op), op.matmul.block_h, op.matmul.block_w
    if not (block_h and block_w):
        return None
    in_rows = bool(op.outputs) and op.outputs[0].sharded  # a shard is filled a row at a time
    sizes = [
        (h, w)
        for w in range(most, 0, -1)
        for h in range(1, most // w + 1)
        if not (block_h % h or block_w % w) and (h == 1 or w == block_w or not in_rows)
    ]
    return max(sizes, key=math.prod)


MODEL = Model(_work, _advice)
