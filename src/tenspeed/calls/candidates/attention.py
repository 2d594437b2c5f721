"""Chunks for `scaled_dot_product_attention`, and for its chunked, decode and paged forms."""

import itertools
import math
from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, argument, op_named
from tenspeed.calls.candidates import sizes
from tenspeed.calls.code import Call, Operand, ttnn, walk
from tenspeed.calls.recorded import RecordedCall
from tenspeed.hardware import TILE
from tenspeed.ops.description import Description

_NAME = "ttnn.transformer.{}scaled_dot_product_attention{}"
PREFILLS = _NAME.format("", ""), _NAME.format("chunked_", "")
DECODES = _NAME.format("", "_decode"), _NAME.format("paged_", "_decode")

_CHUNKS = 1, 2, 4, 8, 16, 32  # in tiles
_STEP_TILES = 8  # starting a pair of chunks costs about as much as so many tiles of scores
# In tiles. 128 keys go first: others have hung on Blackhole (tt-metal issue 32652).
_DECODE_CHUNKS = 4, 8, 2, 16, 1
_CORES_PER_HEAD = 16, 8, 4  # at most. The first is ttnn's default


def _tensors(recorded: RecordedCall) -> tuple[Description, Operand, Operand, int] | None:
    """The op, the queries, the keys, and how many tiles of keys a query may see."""
    call, op = recorded.call, op_named(recorded, "(?i)sdpa|ScaledDot")
    q, k = argument(call, 0, "input_tensor_q"), argument(call, 1, "input_tensor_k")
    if not (op and sizes.is_tiled(q) and sizes.is_tiled(k)):
        return None
    pages = argument(call, 3, "page_table_tensor")
    count = math.prod(pages.shape[-1:]) if isinstance(pages, Operand) else 1
    return (op, q, k, count * sizes.in_tiles(k)[1]) if count else None


def _given(recorded: RecordedCall) -> Call:
    """Its program config. One that leaves out exp_approx_mode has the mode of none at all."""
    given = recorded.call.kwargs.get("program_config")
    if isinstance(given, Call):
        return given
    grid = ttnn("CoreCoord", *recorded.mesh.grid)
    return ttnn("SDPAProgramConfig", compute_with_storage_grid_size=grid)


def _buffer_bytes(op: Description, q: Operand, k: Operand, rows: int, keys: int) -> int:
    """Two chunks each of Q, K, V and the mask; the scores, three of the output, and statistics."""
    width, partial = sizes.in_tiles(q)[2], sizes.partial_sum_bytes(op)
    inputs = 2 * width * (rows * sizes.tile_bytes(q) + 2 * keys * sizes.tile_bytes(k))
    others = rows * (2 * keys + 3 * width + 6) * sizes.BFLOAT16_TILE_BYTES
    return inputs + others + rows * keys * partial


def prefill_chunks(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each is estimated to fit in L1."""
    call, found = recorded.call, _tensors(recorded)
    if not found or call.kwargs.get("attn_mask_block_map"):  # which is made for one pair of chunks
        return
    op, q, k, length = found
    heads, queries, _ = sizes.in_tiles(q)
    given, room = _given(recorded), sizes.room_beside(recorded, recorded.output)
    cores = math.prod(recorded.mesh.grid)
    step = _chunk_step(call, given, queries)

    def chunks(tiles: int) -> set[int]:
        whole = {n for n in (*_CHUNKS, tiles) if n <= min(tiles, max(_CHUNKS))}
        if step:
            return {n for n in whole if step % n == 0}
        # A last chunk that is not full is masked by ttnn, unless the call has a mask of its own.
        return {*sizes.divisors(tiles, max(_CHUNKS))} if call.kwargs.get("attn_mask") else whole

    def cost(pair: tuple[int, int]) -> tuple[int, tuple[int, int]]:
        rows, keys = pair
        steps = sizes.ceil_div(heads * sizes.ceil_div(queries, rows), cores)
        steps *= sizes.ceil_div(length, keys)
        return steps * ((rows + 1) * (keys + 1) + _STEP_TILES), pair

    grids = {"": given}
    own = [n for n in walk(given.kwargs.get("compute_with_storage_grid_size")) if type(n) is int]
    if own != [*recorded.mesh.grid] and not given.kwargs.get("sub_core_grids"):
        whole = given.with_(compute_with_storage_grid_size=ttnn("CoreCoord", *recorded.mesh.grid))
        grids = {", on every core": whole} | grids
    for rows, keys in sorted(itertools.product(chunks(queries), chunks(length)), key=cost):
        if _buffer_bytes(op, q, k, rows, keys) <= room:
            for where, on_grid in grids.items():
                config = on_grid.with_(q_chunk_size=rows * TILE, k_chunk_size=keys * TILE)
                summary = f"chunks of {rows * TILE} x {keys * TILE}{where}"
                if config != given:
                    yield Candidate(summary, call.with_(program_config=config))


def _chunk_step(call: Call, given: Call, queries: int) -> int | None:
    """In a chunked prefill, the tiles that every start is a multiple of. Both chunks must divide
    that, or the values are wrong (tt-metal issue 35225)."""
    if call.name != PREFILLS[1]:
        return None
    if isinstance(start := argument(call, 4, "chunk_start_idx"), int):
        return math.gcd(start // TILE, queries)
    # The start is in a tensor, so all that we know is that the call's own chunks divide it.
    return max(1, math.lcm(*(given.kwargs.get(f"{x}_chunk_size", TILE) for x in "qk")) // TILE)


def decode_chunks(recorded: RecordedCall) -> Iterator[Candidate]:
    """The grid stays, since sharded queries and outputs must lie on its first cores."""
    if not (found := _tensors(recorded)):
        return
    op, q, k, length = found
    given, room = _given(recorded), sizes.room_beside(recorded, recorded.output)
    length = math.gcd(length, (recorded.call.kwargs.get("cache_position_modulo") or 0) // TILE)
    for cores, keys in itertools.product(_CORES_PER_HEAD, _DECODE_CHUNKS):
        if length % keys == 0 and _buffer_bytes(op, q, k, sizes.in_tiles(q)[1], keys) <= room:
            config = given.with_(
                q_chunk_size=given.kwargs.get("q_chunk_size", TILE),  # which it does not use
                k_chunk_size=keys * TILE,
                max_cores_per_head_batch=None if cores == _CORES_PER_HEAD[0] else cores,
            )
            summary = f"chunks of {keys * TILE} keys, at most {cores} cores for each head"
            if config != given:
                yield Candidate(summary, recorded.call.with_(program_config=config))
