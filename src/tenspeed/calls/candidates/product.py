"""What the proposers for `ttnn.matmul` and `ttnn.linear` need to know of a call."""

import math
from dataclasses import dataclass
from functools import cached_property

from tenspeed.calls.candidate import argument, kernel_config, op_named
from tenspeed.calls.candidates import sizes
from tenspeed.calls.candidates.activations import fusable
from tenspeed.calls.code import Call, Operand, Value
from tenspeed.calls.recorded import RecordedCall
from tenspeed.ops.description import Description

MATMULS = "ttnn.matmul", "ttnn.linear"
# With one of these the blocks must agree with something outside the call, such as a prefetcher.
_TIED = "global_cb", "prefetcher_pipes", "sub_device_id", "in0_column_offset", "gather_in0"


@dataclass(frozen=True)
class MatrixProduct:
    """`batch` times, [m, k] by [k, n], in tiles."""

    recorded: RecordedCall
    op: Description
    a: Operand
    b: Operand
    output: Operand
    batch: int
    m: int
    k: int
    n: int
    b_is_batched: bool

    @property
    def given(self) -> Call | None:
        """The call's own program config."""
        config = self.recorded.call.kwargs.get("program_config")
        return config if isinstance(config, Call) else None

    @property
    def bias(self) -> Operand | None:
        bias = self.recorded.call.kwargs.get("bias")
        return bias if isinstance(bias, Operand) else None

    @cached_property
    def tile_bytes(self) -> tuple[int, int, int, int]:
        """Of a, b, the output and its partial sums."""
        a, b, output = map(sizes.tile_bytes, (self.a, self.b, self.output))
        return a, b, output, sizes.partial_sum_bytes(self.op)

    def buffer_bytes(self, height: int, inner: int, width: int) -> int:
        """On each core, for a block: two of each input, the output, partial sums and the bias."""
        a, b, output, partial = self.tile_bytes
        bias = 2 * width * sizes.tile_bytes(self.bias) if self.bias else 0
        return 2 * inner * (height * a + width * b) + height * width * (output + partial) + bias

    def configured(self, config: Call, *, fuses: bool = True) -> Call:
        """The call with that program config, its activation inside it if it `fuses`.

        Beside a program config, `activation=` is still applied, but as an op of its own.
        """
        call = self.recorded.call
        fused: Value = self.given and self.given.kwargs.get("fused_activation")
        apart = call.kwargs.get("activation")
        # Only a bias of one row is added inside the matmul, and so before a fused activation.
        adds_inside = not self.bias or (
            math.prod(self.bias.shape) == self.output.shape[-1] and not self.b_is_batched
        )
        if fuses and adds_inside and not fused and (function := fusable(apart)):
            fused, apart = function, None
        return call.with_(
            program_config=config.with_(fused_activation=fused),
            activation=apart,
            core_grid=None,
            compute_kernel_config=kernel_config(self.recorded, self.op),
        )


def product_of(recorded: RecordedCall) -> MatrixProduct | None:
    """None if no program config of ours could stand in this call."""
    call, output, op = recorded.call, recorded.output, op_named(recorded, "^Matmul")
    a, b = argument(call, 0, "input_tensor_a"), argument(call, 1, "input_tensor_b")
    if call.name not in MATMULS or len(call.args) > 2 or op is None:
        return None
    if not (sizes.is_tiled(a) and sizes.is_tiled(b) and sizes.is_tiled(output)):
        return None
    (batch, m, k), (b_batch, b_k, n) = sizes.in_tiles(a), sizes.in_tiles(b)
    if call.kwargs.get("transpose_a"):
        m, k = k, m
    if call.kwargs.get("transpose_b"):
        b_k, n = n, b_k
    if len(b.shape) < 2 or k != b_k or (b_batch > 1 and a.shape[:-2] != b.shape[:-2]):
        return None
    product = MatrixProduct(recorded, op, a, b, output, batch, m, k, n, b_batch > 1)
    settings = call.kwargs | (product.given.kwargs if product.given else {})
    return None if any(map(settings.get, _TIED)) else product
