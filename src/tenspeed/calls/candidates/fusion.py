"""An activation inside the op that feeds it, or apart from it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from tenspeed.calls.candidate import Candidate
from tenspeed.calls.candidates import matmul
from tenspeed.calls.candidates.activations import applied, function_of, fusable
from tenspeed.calls.candidates.conv import CONVS
from tenspeed.calls.candidates.minimal_matmul import MINIMAL_MATMUL
from tenspeed.calls.candidates.product import MATMULS
from tenspeed.calls.code import Call, Operand, Value, ttnn
from tenspeed.calls.recorded import RecordedCall

_BINARY = "ttnn.add", "ttnn.subtract", "ttnn.sub", "ttnn.multiply", "ttnn.mul"
_GIVEN_OUTPUTS = "output_tensor", "optional_output_tensor"
_NEW_PROGRAM_CONFIGS = 3


def _slot(call: Call) -> tuple[str, ...]:
    """The keyword under which an activation is fused, after that of the config that has it."""
    config = call.kwargs.get("program_config")
    if call.name in MATMULS and isinstance(config, Call):
        return ("program_config", "fused_activation") if "MultiCast" in config.name else ()
    if call.name in MATMULS:  # with no grid, ttnn runs `activation` as an op of its own
        return ("activation",) if call.kwargs.get("core_grid") else ()
    if call.name in CONVS:
        return "conv_config", "activation"
    if call.name == MINIMAL_MATMUL and not call.kwargs.get("fuse_swiglu"):
        return ("fused_activation",)
    return ("activations",) if call.name in _BINARY else ()


def _inside(call: Call) -> Value:
    value: Value = call
    for keyword in _slot(call) or ("",):
        value = value.kwargs.get(keyword) if isinstance(value, Call) else None
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def _with_inside(call: Call, function: Call | None) -> Call:
    *outer, keyword = _slot(call)
    change = {keyword: [function] if function and keyword == "activations" else function}
    if not outer:
        return call.with_(**change)
    config = call.kwargs.get(outer[0]) or ttnn("Conv2dConfig")
    return call.with_(**{outer[0]: config.with_(**change)})


def _is_plain(recorded: RecordedCall) -> bool:
    """Whether it returns one new tensor of floats, with the bias, if any, added inside."""
    call, output = recorded.call, recorded.returned
    if not isinstance(output, Operand) or "float" not in output.dtype.text:
        return False
    adds_apart = call.name in MATMULS and any("Binary" in op.name for op in recorded.ops)
    return not adds_apart and not any(map(call.kwargs.get, _GIVEN_OUTPUTS))


def activation_fused(recorded: RecordedCall) -> Iterator[Candidate]:
    call, follower, output = recorded.call, recorded.follower, recorded.output
    if not (follower and output and _is_plain(recorded)):
        return
    function, then = function_of(follower.recorded.call), follower.recorded.output
    if not (function and then) or _inside(call) or call.kwargs.get("activation"):
        return
    if then.memory != output.memory:
        if then.is_sharded or output.is_sharded or call.name in CONVS:
            return
        call = call.with_(memory_config=then.memory)
    if _slot(call):
        yield Candidate("activation fused", _with_inside(call, function), with_follower=True)
    elif call.name in MATMULS:
        both = replace(recorded, call=call.with_(activation=function), returned=then)
        fused = (one for one in matmul.program_configs(both) if _inside(one.call))
        for one in islice(fused, _NEW_PROGRAM_CONFIGS):
            yield replace(one, summary=f"activation fused, {one.summary}", with_follower=True)


def activation_apart(recorded: RecordedCall) -> Iterator[Candidate]:
    """An op of its own has every core for it, which a matmul on a small grid has not."""
    if _is_plain(recorded) and (function := fusable(_inside(recorded.call))):
        call = _with_inside(recorded.call, None)
        if not call.kwargs.get("activation"):  # a second one, which must stay last
            yield Candidate("activation apart", applied(function, call))
