"""Edits that put one call in the place of several, and compute the same. See `edits`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from tenspeed.calls.candidate import converted, kernel_config
from tenspeed.calls.code import DRAM, TILE_LAYOUT, Call, Operand, Value, swapped, ttnn
from tenspeed.calls.recorded import NotRebuilt, RecordedCall
from tenspeed.explain.findings.cause import Rewrite, Site
from tenspeed.explain.findings.edits import fed, on_grid, require, rewrite
from tenspeed.hardware import TILE

_MATMULS = "ttnn.matmul", "ttnn.linear"
_MINIMAL = "ttnn.experimental.minimal_matmul"
_PLACING = {"memory_config"}  # an argument that says only where the result goes
_TUNING = {*_PLACING, "dtype", "core_grid", "program_config", "compute_kernel_config"}
_SWAP_HEADS, _SWAP_LAST = (0, 2, 1, 3), (0, 1, 3, 2)


def _calls(sites: Sequence[Site]) -> list[RecordedCall]:
    return [*{site.call.number: site.call for site in sites}.values()]


def _verb(call: Call) -> str:
    """`add`, for ttnn.add and for ttnn.add_."""
    return call.name.removeprefix("ttnn.").removesuffix("_")


def _output(recorded: RecordedCall) -> Operand:
    require(recorded.output)
    assert recorded.output
    return recorded.output


def _placed_like(call: Call, output: Operand, source: Operand) -> Call:
    """For an op that writes where its `source` is, unless it is told otherwise."""
    return call.with_(memory_config=None if output.memory == source.memory else output.memory)


def _order(call: Call) -> tuple[int, ...]:
    """Of the four axes, after a permute or a transpose; empty for any other call."""
    given = [*call.args[1:], *(one for key, one in call.kwargs.items() if key.startswith("dim"))]
    if call.name == "ttnn.permute" and len(given) == 1 and isinstance(given[0], list | tuple):
        return tuple(axis % 4 for axis in given[0])
    if call.name == "ttnn.transpose" and [*map(type, given)] == [int, int]:
        one, other = (axis % 4 for axis in given)
        return tuple({one: other, other: one}.get(axis, axis) for axis in range(4))
    return ()


def into_matmul(sites: Sequence[Site]) -> Rewrite:
    """A matmul, and then a bias, an activation or both."""
    from tenspeed.calls.candidates.activations import fusable  # only a plan needs it

    matmul, *others = _calls(sites)
    before, after, last = matmul.call, matmul.call, matmul
    is_minimal = after.name == _MINIMAL
    require((is_minimal or after.name in _MATMULS) and len(after.args) <= 3)
    activation = after.kwargs.get("activation")
    for one in others:
        before, last = fed(before, last, one, "bias"), one
        fast = one.call.kwargs.get("fast_and_approximate_mode")
        require(one.call.kwargs.keys() <= {*_PLACING, "fast_and_approximate_mode"})
        require(not activation and len(one.call.args) == len(one.call.tensors))
        if _verb(one.call) == "add":
            bias = next(tensor for tensor in before.args if isinstance(tensor, Operand))
            require(bias.layout == TILE_LAYOUT and not bias.is_sharded)
            named = after if is_minimal else replace(after, name="ttnn.linear")
            after = named.with_(**{"bias_tensor" if is_minimal else "bias": bias})
        else:
            activation = _verb(one.call) + "_approx" * bool(fast)

    made, wanted = _output(matmul), _output(last)
    require((made.shape, made.dtype) == (wanted.shape, wanted.dtype))
    if made.memory != wanted.memory:
        require(not (made.is_sharded or wanted.is_sharded))
        after = after.with_(memory_config=wanted.memory)
    function, config = fusable(activation), after.kwargs.get("program_config")
    require(function or not activation)
    if is_minimal:
        return rewrite(before, after.with_(fused_activation=function) if function else after)
    if function and isinstance(config, Call):
        fused = config.with_(fused_activation=function)
        return rewrite(before, after.with_(program_config=fused, activation=None))
    # Without a grid, ttnn applies an activation as an op of its own, and a bias too if L1 is used.
    if function or any(tensor.in_l1 for tensor in (*after.tensors, wanted)):
        require(config or not sites[0].op.sharded)
        after = on_grid(matmul, after.with_(activation=activation))
    return rewrite(before, after)


def attention(sites: Sequence[Site]) -> Rewrite:
    """Q x K; a scale and a mask, either of which may be missing; softmax; and x V."""
    scores, *between, values = _calls(sites)
    require(scores.call.name in _MATMULS and values.call.name in _MATMULS)
    require(scores.call.kwargs.keys() <= {*_TUNING, "transpose_b"} and len(scores.call.args) == 2)
    require(values.call.kwargs.keys() <= _TUNING and len(values.call.args) == 2)
    for one in (scores, values):
        config = one.call.kwargs.get("program_config")
        require(not (isinstance(config, Call) and config.kwargs.get("fused_activation")))
    before, q, k = _scores(scores)
    scale, mask, softmaxes, last = 1.0, None, 0, scores
    for one in between:
        before, last = fed(before, last, one, "mask"), one
        verb, operand = _verb(one.call), before.args[-1]
        is_plain = len(before.args) == 2 and before.kwargs.keys() <= _PLACING and not softmaxes
        if verb in ("softmax", "softmax_in_place"):
            require([*before.args[1:], before.kwargs.get("dim", -1)][0] in (-1, 3))
            softmaxes += 1
        elif verb in ("mul", "multiply", "div", "divide"):
            require(is_plain and isinstance(operand, int | float) and operand > 0)
            factor = operand if verb.startswith("mul") else 1 / operand
            # The fused op scales only the scores, so a mask that was added first is scaled here.
            scale, mask = scale * factor, mask and ttnn("multiply", mask, factor)
        elif verb == "add":
            require(is_plain and not mask and isinstance(operand, Operand))
            mask = _as_mask(operand, _output(scores))
        else:
            require(verb in ("typecast", "to_memory_config"))
    before = fed(before, last, values, "v")
    v, output = before.args[1], _output(values)
    require(softmaxes == 1 and isinstance(v, Operand) and v.shape[:2] == q.shape[:2])
    require(not output.is_sharded and output.dtype == q.dtype)

    q_, k_, v_ = (swapped(one, _interleaved) for one in (q, k, v))
    settings = {"attn_mask": mask, "is_causal": False, "scale": scale}
    after = ttnn("transformer.scaled_dot_product_attention", q_, k_, v_, **settings).with_(
        memory_config=None if output.memory == DRAM else output.memory,
        compute_kernel_config=kernel_config(scores, sites[0].op),
    )
    return rewrite(before, after)


def _interleaved(tensor: Operand) -> Value:
    return converted(tensor, DRAM) if tensor.is_sharded else tensor


def _scores(scores: RecordedCall) -> tuple[Call, Operand, Value]:
    """The call, with the transpose that feeds it if there is one; Q; and K before its transpose."""
    a, b = scores.call.args
    require(len(a.shape) == len(b.shape) == 4 and a.shape[:2] == b.shape[:2])
    q = replace(a, name="q")
    if scores.call.kwargs.get("transpose_b"):
        k = replace(b, name="k")
        return replace(scores.call, args=(q, k)), q, k
    with suppress(NotRebuilt):
        step = scores.steps[0].makers[1]
        require(step is not None)
        maker = scores.index.of_step(step or 0)
        require(_order(maker.call) == _SWAP_LAST)
        turned = swapped(maker.call, lambda one: replace(one, name="k"))
        return fed(turned, maker, scores, "q"), q, turned.args[0]
    k_t = replace(b, name="k_t")
    return replace(scores.call, args=(q, k_t)), q, ttnn("transpose", k_t, -2, -1)


def _as_mask(mask: Operand, scores: Operand) -> Value:
    """ttnn wants it in DRAM, with four dimensions and a row for each query."""
    shape = (1,) * (4 - len(mask.shape)) + mask.shape
    require(shape[3:] == scores.shape[3:] and "bfloat" in mask.dtype.text)
    value: Value = mask if mask.memory == DRAM else converted(mask, DRAM)
    if shape != mask.shape:
        value = ttnn("reshape", value, [*shape])
    rows = scores.shape[2]
    return value if shape[2] == rows else ttnn("repeat", value, [1, 1, rows, 1])


def heads(reshapes: Sequence[Site], transposes: Sequence[Site]) -> Rewrite:
    """For the first reshape and transpose that together split one tensor's heads, or join them."""
    for reshape, transpose in product(reshapes, transposes):
        with suppress(NotRebuilt):
            require(reshape.call.call.name.endswith(".reshape"))
            require(_order(transpose.call.call) == _SWAP_HEADS)
            splits = reshape.position < transpose.position
            first, second = (reshape.call, transpose.call)[:: 1 if splits else -1]
            source, output = first.call.tensors[0], _output(second)
            for tensor in (source, output):
                require(tensor.layout == TILE_LAYOUT and not tensor.is_sharded)
            flat, cut = (source, output) if splits else (output, source)
            require(len(cut.shape) == 4 and cut.shape[3] % TILE == 0)
            require(flat.shape[-2:] == (cut.shape[2], cut.shape[1] * cut.shape[3]))
            after = _split(source, output) if splits else _joined(source, output)
            return rewrite(fed(first.call, first, second), after)
    raise NotRebuilt("no two of the calls are only that")


def _split(source: Operand, output: Operand) -> Call:
    batch, count, rows, width = output.shape
    shape = batch, 1, rows, count * width
    flat = source if source.shape == shape else ttnn("reshape", source, [*shape])
    settings = {"num_heads": count, "num_kv_heads": 0, "transpose_k_heads": False}
    call = ttnn("experimental.nlp_create_qkv_heads", flat, **settings)
    return ttnn("Tensor.__getitem__", _placed_like(call, output, source), 0)


def _joined(source: Operand, output: Operand) -> Call:
    call = _placed_like(ttnn("transformer.concatenate_heads", source), output, source)
    return call if len(output.shape) == 3 else ttnn("reshape", call, [*output.shape])
