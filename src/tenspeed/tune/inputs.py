"""Random values that an op accepts. A plan has no values, and a bad index can hang a card."""

import math
import re
from collections.abc import Callable

from tenspeed.calls.code import Call, Name, Operand, Value, render

_POSITIVE_CALLS = re.compile(r"\.(?:r?sqrt|log(?:2|10|1p)?|reciprocal|pow|div|divide|rdiv)_?$")
_LOG_OF_ZERO = "-1e9"  # in a mask that is added to attention's scores


def values_of(tensor: Operand, call: Call) -> Value:
    """A numpy expression, in which `rng` is a seeded generator. `call` is the one that reads it."""
    role = re.sub(r"^next_|\d+$", "", tensor.name)
    what = f"{call.name.rpartition('.')[2]} {role}"
    for pattern, maker in _BY_ROLE:
        if re.search(pattern, what) and (values := maker(tensor, call)):
            return values
    if re.search("(?i)int|bool", tensor.dtype.text):
        # In an op that we do not know it may be an index, and only 0 is sure to be valid.
        is_operand = role in ("x", "a", "b") and "embedding" not in what
        return _integers(tensor, 2 if is_operand else 1)
    if _POSITIVE_CALLS.search(call.name) or "var" in role:
        return Call("rng.uniform", (0.5, 2), {"size": [*tensor.shape]})
    return Call("rng.normal", (), {"size": [*tensor.shape]})


def _integers(tensor: Operand, stop: int) -> Call:
    if stop <= 1:
        return Call("np.zeros", ([*tensor.shape],))
    return Call("rng.integers", (stop,), {"size": [*tensor.shape]})


def _named(call: Call, pattern: str) -> Operand | None:
    return next((one for one in call.tensors if re.search(pattern, one.name)), None)


def _rows_of_weight(tensor: Operand, call: Call) -> Value:
    weight = _named(call, "weight")
    return weight and len(weight.shape) > 1 and _integers(tensor, weight.shape[-2])


def _along_dim(tensor: Operand, call: Call) -> Value:
    source, dim = call.tensors[0], call.kwargs.get("dim", call.args[1] if call.args[1:] else None)
    if isinstance(dim, int) and -len(source.shape) <= dim < len(source.shape):
        return _integers(tensor, source.shape[dim])
    return None


def _cache(call: Call) -> Operand | None:
    cache = _named(call, "^(?:k|cache)$")
    return cache if cache and len(cache.shape) == 4 else None


def _pages(tensor: Operand, call: Call) -> Value:
    """Each user has pages of their own, as far as there are enough."""
    cache = _cache(call)
    return cache and Name(f"np.resize(np.arange({cache.shape[0]}), {[*tensor.shape]})")


def _positions(tensor: Operand, call: Call) -> Value:
    if not (cache := _cache(call)):
        return None
    pages = _named(call, "page_table")
    return _integers(tensor, cache.shape[2] * (pages.shape[-1] if pages and pages.shape else 1))


def _added_mask(tensor: Operand, _: Call) -> Value:
    """A tenth is masked, at random, so no row is masked whole unless it is very short."""
    return Name(f"{_LOG_OF_ZERO} * (rng.random(size={[*tensor.shape]}) > 0.9)")


def _experts(tensor: Operand, call: Call) -> Value:
    """Exactly `nnz` are not zero, or the kernel waits for ever."""
    total, nnz = math.prod(tensor.shape), call.kwargs.get("nnz")
    used = nnz if isinstance(nnz, int) else total
    order = f"rng.random(size={total}).argsort()"
    return Name(f"({order} < {render(used)}).reshape({[*tensor.shape]})")


# By the call's last name and the argument's, such as "embedding x".
_BY_ROLE: tuple[tuple[str, Callable[[Operand, Call], Value]], ...] = (
    (r"^embedding x$", _rows_of_weight),
    (r"^(?:gather|scatter(?:_add)?) index$", _along_dim),
    (r" page_table$", _pages),
    (r" (?:cur_pos|update_idxs)$", _positions),
    (r" (?:attn|attention)_mask$|softmax\w* mask$", _added_mask),
    (r"mask$|^where (?:condition|predicate)$", lambda tensor, _: _integers(tensor, 2)),
    (r" sparsity$", _experts),
    (r"^sampling (?:k|p|temp)$", lambda tensor, _: Call("np.ones", ([*tensor.shape],))),
)
