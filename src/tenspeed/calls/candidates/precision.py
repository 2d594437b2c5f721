"""Candidates that compute less precisely, which are proposed only on request."""

from collections.abc import Iterator

from tenspeed.calls.candidate import Candidate, argument, kernel_config, op_named
from tenspeed.calls.candidates.conv import CONVS, has_prepared_weights
from tenspeed.calls.candidates.minimal_matmul import MINIMAL_MATMUL
from tenspeed.calls.candidates.product import MATMULS
from tenspeed.calls.candidates.sizes import accumulates_in_float32, is_tiled
from tenspeed.calls.code import Call, Name, ttnn
from tenspeed.calls.recorded import RecordedCall

_FIDELITIES = "HiFi4", "HiFi3", "HiFi2", "LoFi"
_TYPES = "float32", "bfloat16", "bfloat8_b", "bfloat4_b"
_NARROWER_TYPES = 2  # how many steps down to try


def lower_fidelity(recorded: RecordedCall) -> Iterator[Candidate]:
    """Each lower fidelity, with and without sums in float32."""
    call, op = recorded.call, op_named(recorded, "(?i)matmul|conv2d|sdpa|LayerNorm|softmax")
    if not op or op.fidelity not in _FIDELITIES:
        return
    keyword = "compute_config" if call.name in CONVS else "compute_kernel_config"
    config = call.kwargs.get(keyword) or kernel_config(recorded, op)
    if not isinstance(config, Call):
        return
    # Narrower sums need less L1, so ttnn may shard a convolution otherwise than its weights are.
    may_narrow = accumulates_in_float32(op) and not (
        call.name in CONVS and has_prepared_weights(call)
    )
    for fidelity in _FIDELITIES[_FIDELITIES.index(op.fidelity) :]:
        lower = config.with_(math_fidelity=Name(f"ttnn.MathFidelity.{fidelity}"))
        options = [(fidelity, lower)] * (fidelity != op.fidelity)
        if may_narrow:
            options += [(f"{fidelity}, no float32 sums", lower.with_(fp32_dest_acc_en=None))]
        for summary, one in options * (fidelity != "HiFi3"):  # which saves too little
            yield Candidate(summary, call.with_(**{keyword: one}), changes_numerics=True)


def narrower_weights(recorded: RecordedCall) -> Iterator[Candidate]:
    call, op = recorded.call, op_named(recorded, "Matmul")
    if call.name in CONVS and not has_prepared_weights(call):
        config, narrow = (
            call.kwargs.get("conv_config", ttnn("Conv2dConfig")),
            Name("ttnn.bfloat8_b"),
        )
        if isinstance(config, Call) and "_b" not in str(config.kwargs.get("weights_dtype")):
            changed = call.with_(conv_config=config.with_(weights_dtype=narrow))
            yield Candidate("weights in bfloat8_b", changed, changes_numerics=True)
    if call.name not in (*MATMULS, MINIMAL_MATMUL) or op is None:
        return
    weight = argument(call, 1, "input_tensor_b" if call.name in MATMULS else "weight_tensor")
    if not is_tiled(weight) or weight == call.tensors[0] or not recorded.is_fixed(op, 1):
        return
    now = weight.dtype.text.removeprefix("ttnn.")
    # Left to itself, ttnn would choose the fidelity by the new type.
    same = call.with_(compute_kernel_config=kernel_config(recorded, op))
    for name in _TYPES[_TYPES.index(now) + 1 :][:_NARROWER_TYPES] if now in _TYPES else ():
        once = {weight.name: ttnn("typecast", weight, Name(f"ttnn.{name}"))}
        yield Candidate(f"weights in {name}", same, once, changes_numerics=True)
