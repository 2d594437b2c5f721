"""An activation inside the op that feeds it, or apart from it."""

from tenspeed.calls.code import Call, Name, Value, ttnn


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
