"""Scaled dot-product attention: prefill, chunked, windowed, ring, decode and paged.

Its work is counted in *pairs* of a query and a key that the query may see. Each pair takes two dot
products: one for its score, and one with V. The softmax is left out, as in tt-metal's own model.
"""

from dataclasses import dataclass, replace

from tenspeed.cost.model import Advice, Model
from tenspeed.cost.work import Hints, Part, Unknown, Work, needed, product, readable, some, whole
from tenspeed.ops.description import Description, Tensor


@dataclass(frozen=True)
class _Attended:
    """What one head of one chip attends to."""

    queries: int
    keys: int  # on all chips
    pairs: float
    keys_read: float  # of this chip's K


def _work(op: Description, hints: Hints) -> Work:
    if not op.settings.text:
        raise Unknown("the file lacks its attributes, which say how much is attended to")
    readable(op.attention)
    readable(op.collective)
    return _decode(op, hints) if op.is_decode else _prefill(op)


def _keys_and_values(op: Description) -> tuple[list[Tensor], int]:
    """K and V, or K alone where latent attention reads V out of it; and V's width."""
    query, keys = needed(op, 2)
    latent = op.attention.latent and op.attention.value_width
    values = [t for t in op.inputs[2:3] if t.shape and "FLOAT" in t.dtype]
    if latent and not (values and values[0].shape[2:] == (keys.shape[2], latent)):
        return [keys], latent
    if not values:
        raise Unknown("the file does not give the shape of V")
    cache = [keys, *values]
    if op.attention.shares_cache:  # its shape is another layer's, so take this layer's
        heads, width = op.attention.cache_heads or keys.shape[1], query.padded_shape[3]
        positions = keys.elements // max(1, heads * width)
        cache = [replace(t, padded_shape=(1, heads, positions, width)) for t in cache]
    return cache, cache[-1].padded_shape[3]


def _looking_back(queries: float, window: float | None) -> float:
    """The pairs of a sequence whose queries each see the `window` keys before them, or all.

    That is a triangle less a smaller one: 8 x 8 / 2 - 6 x 6 / 2 = 14 for 8 queries that see 2.
    """
    beyond = max(0, queries - window) if window else 0
    return (queries**2 - beyond**2) / 2


def _looking_both_ways(queries: int, keys: int, window: int | None) -> float:
    """A window is centred on its query, so half of it lies behind and half ahead."""
    if not window:
        return queries * keys
    queries, half = min(queries, keys), window / 2
    ahead = _looking_back(keys, half) - _looking_back(keys - queries, half)
    return _looking_back(queries, half) + ahead


def _lookups(op: Description) -> list[Tensor]:
    """The tensors of integers: a page table, a start, lengths, or the bounds of windows."""
    return [tensor for tensor in op.inputs[2:] if "INT" in tensor.dtype and tensor.shape]


def _is_windowed(op: Description) -> bool:
    return op.is_windowed or bool(op.attention.windowed)


def _attended(op: Description, queries: int, stored: int, computed: int) -> _Attended:
    """From the rows of Q, of K and of the output."""
    settings, lookups = op.attention, _lookups(op)
    window, start = settings.window, settings.chunk_start
    if _is_windowed(op):
        if not lookups:
            raise Unknown("the file does not give the shape of cu_window_seqlens")
        # The pairs are the sum of the windows' squares, which is least if they are equal.
        pairs = queries**2 / max(1, lookups[0].shape[3] - 1) / (2 if settings.is_causal else 1)
        return _Attended(queries, stored, pairs, queries)

    chunked = start is not None or bool(lookups)
    if chunked and start is None and settings.is_causal is False:
        raise Unknown("how much is attended to is in a tensor, whose values are not in the file")
    # Joint attention has a second Q, K and V, whose tokens attend and are attended to as well.
    joint = op.is_joint and len(op.inputs) >= (8 if settings.ring_keys else 6)
    more = op.inputs[3].shape[2] if joint and op.inputs[3].shape else 0
    queries += more
    keys = (start or 0) + queries if chunked else (settings.ring_keys or stored) + more
    chips = max(1, op.collective.chips)
    if not (chunked or settings.is_causal or op.splits_queries):
        reach = queries + window / 2 if window else keys
        pairs = _looking_both_ways(queries, keys, window)
        return _Attended(queries, keys, pairs, min(keys, reach) / chips)

    # The queries of all chips are the last `span` of the keys. This chip has a fair share of them.
    span = queries if chunked else min(keys, queries * chips) if chips > 1 else keys
    own = computed if op.splits_queries else queries
    pairs = (_looking_back(keys, window) - _looking_back(keys - span, window)) * own / max(1, span)
    seen = min(keys, span + window) if window else keys
    # A chip that has all of K has some queries in the second half of the span.
    return _Attended(own, keys, pairs, seen - span / 2 if op.splits_queries else seen / chips)


def _prefill(op: Description) -> Work:
    query, output = needed(op, 1, 1)
    cache, value_width = _keys_and_values(op)
    batch, heads, rows, width = query.padded_shape
    tensors = query, cache[0], output
    done = _attended(op, *(tensor.padded_shape[2] for tensor in tensors))
    useful = _attended(op, *(tensor.shape[2] for tensor in tensors))
    assumed = []
    if _is_windowed(op):
        assumed.append("The windows' bounds are in a tensor, so the windows are taken to be equal.")
    elif _lookups(op) and op.attention.chunk_start is None:
        assumed.append("The chunk's start is in a tensor, so it is taken to be 0.")

    flops, step = product("FLOP", B=batch, H=heads, pairs=done.pairs, widths=width + value_width)
    # A ring's further inputs are buffers for other chips' keys, and its further outputs scratch.
    masks = () if op.attention.ring_keys or _lookups(op) else op.inputs[1 + len(cache) :]
    return Work(
        f"{batch}x{heads} {useful.queries}x{useful.keys}x{query.shape[3]}",
        reads=(
            Part(query, min(1, done.queries / max(1, rows))),
            *(_positions(tensor, batch * done.keys_read) for tensor in cache),
            *whole(masks),
        ),
        writes=(Part(output),),
        flops=flops,
        useful_flops=2 * batch * heads * useful.pairs * (query.shape[3] + value_width),
        scores=batch * heads * done.pairs,
        modelled=not assumed,
        config=op.attention.shown,
        steps=(*assumed, step),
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


_ADVICE = Advice(
    more_cores="Give ttnn.SDPAProgramConfig a larger grid, or a smaller q_chunk_size.",
    when_slow="In ttnn.SDPAProgramConfig, try other chunk sizes.",
)
MODEL = Model(_work, lambda op: _ADVICE)
