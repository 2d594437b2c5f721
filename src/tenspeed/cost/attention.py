"""Scaled dot-product attention: prefill, chunked, ring, decode and paged."""

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Part, Unknown, Work, needed, product, some, whole
from tenspeed.ops.description import Description, Tensor


def _work(op: Description, hints: Hints) -> Work:
    if not op.attributes:
        raise Unknown("the file lacks its attributes, which say how much is attended to")
    return _decode(op, hints) if op.is_decode else _prefill(op)


def _keys_and_values(op: Description) -> tuple[list[Tensor], int]:
    """K and V, or K alone where latent attention reads V out of it; and V's width."""
    _, keys = needed(op, 2)
    latent = op.attention.latent and op.attention.value_width
    values = [t for t in op.inputs[2:3] if t.shape and "FLOAT" in t.dtype]
    if latent and not (values and values[0].shape[2:] == (keys.shape[2], latent)):
        return [keys], latent
    if not values:
        raise Unknown("the file does not give the shape of V")
    return [keys, *values], values[0].padded_shape[3]


def _prefill(op: Description) -> Work:
    query, output = needed(op, 1, 1)
    cache, value_width = _keys_and_values(op)
    batch, heads, _, width = query.padded_shape
    settings = op.attention
    causal, window = bool(settings.is_causal), settings.window
    ring, start = settings.ring_keys, settings.chunk_start
    paged = start is not None or any("INT" in tensor.dtype for tensor in op.inputs[2:])
    steps = []
    if paged and start is None:
        steps.append("The chunk's start is in a tensor, so it is taken to be 0.")

    def keys_and_pairs(queries: int, stored: int) -> tuple[int, float]:
        keys = (start or 0) + queries if paged else (ring or stored) + more
        pairs = queries * (keys - queries / 2) if paged else queries * keys / (1 + causal)
        # A window holds at least half of its size, even at the edge of the sequence.
        return keys, min(pairs, queries * window / 2) if window else pairs

    # Joint attention has a second Q, K and V, whose tokens attend and are attended to as well.
    joint = op.is_joint and len(op.inputs) >= (8 if ring else 6) and op.inputs[3].shape
    more = joint[2] if joint else 0
    keys, pairs = keys_and_pairs(query.padded_shape[2] + more, cache[0].padded_shape[2])
    logical_keys, useful_pairs = keys_and_pairs(query.shape[2] + more, cache[0].shape[2])
    flops, step = product("FLOP", B=batch, H=heads, pairs=pairs, widths=width + value_width)
    # A ring's further inputs are buffers for other chips' keys, and its further outputs scratch.
    masks = [] if ring or paged else op.inputs[1 + len(cache) :]
    attended = min(keys, query.shape[2] + window) if window else keys
    parts = [_positions(t, batch * attended) if paged else Part(t) for t in cache]
    return Work(
        f"{batch}x{heads} {query.shape[2] + more}x{logical_keys}x{query.shape[3]}",
        reads=(Part(query), *parts, *whole(masks)),
        writes=(Part(output),),
        flops=flops,
        useful_flops=2 * batch * heads * useful_pairs * (query.shape[3] + value_width),
        scores=batch * heads * pairs,
        modelled=not steps,
        config=op.attention.shown,
        steps=(*steps, step),
    )


def _decode(op: Description, hints: Hints) -> Work:
    query, output = needed(op, 1, 1)
    cache, value_width = _keys_and_values(op)
    _, batch, heads, width = query.padded_shape
    paged = op.attention.paged or op.is_paged
    if listed := [at + 1 for at in op.attention.positions]:
        lengths = listed
    elif not paged and op.attention.is_causal is False:
        lengths = [cache[0].shape[2]]
    elif hints.context_length:
        lengths = [
            min(hints.context_length, cache[0].shape[2]) if not paged else hints.context_length
        ]
    else:
        raise Unknown("the context length is not in the file; give --context-length")
    window = op.attention.window
    positions = sum(max(0, min(n, window or n)) for n in lengths) * (1 if listed else batch)
    flops, step = product("FLOP", H=heads, positions=positions, widths=width + value_width)
    return Work(
        f"{batch}x{query.shape[2]} 1x{max(lengths)}x{query.shape[3]}",
        reads=(Part(query), *(_positions(tensor, positions) for tensor in cache)),
        writes=(Part(output),),
        flops=flops,
        useful_flops=2 * query.shape[2] * positions * (query.shape[3] + value_width),
        config=op.attention.shown,
        steps=(step,),
    )


def _positions(cache: Tensor, positions: float) -> Part:
    """A cache's shape is its capacity. Paged or not, it has heads second and width last."""
    return some(cache, positions * cache.padded_shape[1] * cache.padded_shape[3])


_ADVICE = Advice(more_cores="Give ttnn.SDPAProgramConfig a larger grid, or a smaller q_chunk_size.")
MODEL = Model(_work, lambda op: _ADVICE)
