"""Scaled dot-product attention: prefill, chunked, ring, decode and paged."""

from tenspeed.cost.work import Config, Hints, Part, Unknown, Work, needed, product, some, whole
from tenspeed.ops.attributes import integer, integers, is_true
from tenspeed.ops.description import Description, Tensor


def attention_work(op: Description, hints: Hints) -> Work:
    if not op.attributes:
        raise Unknown("the file lacks its attributes, which say how much is attended to")
    return _decode(op, hints) if "decode" in op.name.lower() else _prefill(op)


def _keys_and_values(op: Description) -> tuple[list[Tensor], int]:
    """K and V, or K alone where latent attention reads V out of it; and V's width."""
    _, keys = needed(op, 2)
    latent = is_true(op.setting("use_mla")) and integer(op.setting("head_dim_v"))
    values = [t for t in op.inputs[2:3] if t.shape and "FLOAT" in t.dtype]
    if latent and not (values and values[0].shape[2:] == (keys.shape[2], latent)):
        return [keys], latent
    if not values:
        raise Unknown("the file does not give the shape of V")
    return [keys, *values], values[0].padded_shape[3]


def _config(op: Description) -> Config:
    sizes = {name: integer(op.setting(name)) for name in ("q_chunk_size", "k_chunk_size")}
    flags = {name: op.setting(name) for name in ("is_causal", "is_balanced")}
    return {
        **{name: size for name, size in sizes.items() if size},
        **{name: is_true(flag) for name, flag in flags.items() if flag},
    }


def _prefill(op: Description) -> Work:
    query, output = needed(op, 1, 1)
    cache, value_width = _keys_and_values(op)
    batch, heads, _, width = query.padded_shape
    causal = is_true(op.setting("is_causal"))
    window = integer(op.setting("sliding_window_size"))
    ring = integer(op.setting("logical_n"))
    start = integer(op.setting("chunk_start_idx"))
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
    joint = "Joint" in op.name and len(op.inputs) >= (8 if ring else 6) and op.inputs[3].shape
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
        config=_config(op),
        steps=(*steps, step),
    )


def _decode(op: Description, hints: Hints) -> Work:
    query, output = needed(op, 1, 1)
    cache, value_width = _keys_and_values(op)
    _, batch, heads, width = query.padded_shape
    paged = is_true(op.setting("paged_attention")) or "paged" in op.name.lower()
    if listed := [at + 1 for at in integers(op.setting("cur_pos"))]:
        lengths = listed
    elif not paged and op.setting("is_causal") in ("false", "0"):
        lengths = [cache[0].shape[2]]
    elif hints.context_length:
        lengths = [
            min(hints.context_length, cache[0].shape[2]) if not paged else hints.context_length
        ]
    else:
        raise Unknown("the context length is not in the file; give --context-length")
    window = integer(op.setting("sliding_window_size"))
    positions = sum(max(0, min(n, window or n)) for n in lengths) * (1 if listed else batch)
    flops, step = product("FLOP", H=heads, positions=positions, widths=width + value_width)
    return Work(
        f"{batch}x{query.shape[2]} 1x{max(lengths)}x{query.shape[3]}",
        reads=(Part(query), *(_positions(tensor, positions) for tensor in cache)),
        writes=(Part(output),),
        flops=flops,
        useful_flops=2 * query.shape[2] * positions * (query.shape[3] + value_width),
        config=_config(op),
        steps=(step,),
    )


def _positions(cache: Tensor, positions: float) -> Part:
    """A cache's shape is its capacity. Paged or not, it has heads second and width last."""
    return some(cache, positions * cache.padded_shape[1] * cache.padded_shape[3])
