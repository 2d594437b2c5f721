"""The activations that other ops can apply, in each of the ways that ttnn spells them."""

from tenspeed.calls.code import Call, Name, Value, ttnn

_APPROXIMATE = "fast_and_approximate_mode"


def _function(name: str, *parameters: float) -> Call:
    return ttnn("UnaryWithParam", Name(f"ttnn.UnaryOpType.{name}"), *parameters)


# By the names that `ttnn.linear(activation=...)` takes.
_FUNCTIONS = {
    "relu": _function("RELU"),
    "relu6": _function("RELU6"),
    "silu": _function("SILU"),
    "gelu": _function("GELU", 0.0),
    "gelu_approx": _function("GELU", 1.0),
    "sigmoid": _function("SIGMOID"),
    "tanh": _function("TANH"),
}


def fusable(activation: Value) -> Call | None:
    """As a `ttnn.UnaryWithParam`, if it is a function that any op can apply."""
    if isinstance(activation, str):
        return _FUNCTIONS.get(activation)
    if isinstance(activation, Name):  # a bare ttnn.UnaryOpType
        activation = ttnn("UnaryWithParam", activation)
    return activation if activation in _FUNCTIONS.values() else None


def function_of(call: Call) -> Call | None:
    """What a call such as `ttnn.gelu(x)` applies, if `fusable` has exactly that."""
    name = call.name.removeprefix("ttnn.")
    settings = {
        key: value
        for key, value in call.kwargs.items()
        if key not in ("input_tensor", "memory_config") and value is not False
    }
    if name == "gelu" and settings == {_APPROXIMATE: True}:
        return _FUNCTIONS["gelu_approx"]
    return None if settings or len(call.args) > 1 else _FUNCTIONS.get(name)


def applied(function: Call, value: Value) -> Call:
    """One of `fusable`'s functions as a call of its own."""
    name = next(name for name, one in _FUNCTIONS.items() if one == function)
    if name == "gelu_approx":
        return ttnn("gelu", value, **{_APPROXIMATE: True})
    return ttnn(name, value)
