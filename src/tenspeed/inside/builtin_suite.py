"""One pytest test for each op of the nightly eltwise sweep, under the nightly's names.

A test's time is that of every device op in its call phase, so a fixture makes the inputs.

It has the nightly's 258 tests, and `argmax`, which that sweep once had. `complex_tensor`, `real`,
`imag` and `frac_bw` are left out, since they dispatch no device op. Scalar arguments are the
nightly's. Inputs are seeded by the test's name. To add an op, add its name to a row of `OPS`.

With `row_major` or `int32`, ttnn 0.81.1 dispatches nothing for `ceil_bw`, `fill_bw`,
`fill_zero_bw`, `floor_bw`, `round_bw`, `sign_bw` and `trunc_bw`. With `int32`, the golden functions
raise for `addalpha`, `subalpha`, `lerp` and the backward ops other than `i0_bw`.
"""

import inspect
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import ttnn
from numpy.typing import NDArray

try:
    import torch
except ImportError:
    torch = None

CORRELATION = 0.99  # what the nightly tests ask for
# A sum has no correlation, and a few variances differ by little more than their rounding.
# This allows some ten roundings to bfloat16. It is a guess, not tuned on a card.
RELATIVE_ERROR = 0.05
GLU_WIDTH = 64  # a GLU splits its input in two, and each half must fill a tile


@dataclass(frozen=True)
class Draw:
    """A tensor argument: uniform from `low` to `high`, in steps if it has one."""

    low: float
    high: float
    step: int = 0


WIDE = Draw(-100, 100)
NARROW = Draw(-2, 2)
UNIT = Draw(0, 1)
POSITIVE = Draw(0.1, 1.1)
LARGE = Draw(3, 100)
WITHIN_ONE = Draw(-0.9, 0.9)
FEW = Draw(-2, 2, step=1)  # so that some values are zero, and some equal their partners
MASK = Draw(0, 1, step=1)


@dataclass(frozen=True)
class Op:
    args: tuple[Draw | float, ...]
    keywords: dict[str, float]
    dtype: str | None  # instead of the option's
    kind: str  # "glu" and "hw" restrict the shape; "complex" joins two inputs into one


def row(
    names: str, *args: Draw | float, dtype: str | None = None, kind: str = "", **keywords: float
) -> dict[str, Op]:
    """Ops that take the same arguments. A backward op takes a gradient before them."""
    return {
        name: Op((NARROW, *args) if name.endswith("_bw") else args, keywords, dtype, kind)
        for name in names.split()
    }


OPS = {
    **row(
        """abs abs_bw asinh asinh_bw atan atan_bw cbrt ceil ceil_bw celu cos cos_bw deg2rad
        deg2rad_bw erf erf_bw erfc erfc_bw floor floor_bw frac gelu gelu_bw hardmish hardsigmoid
        hardsigmoid_bw hardswish hardswish_bw hardtanh identity isfinite isinf isnan isneginf
        isposinf log_sigmoid_bw mish neg neg_bw rad2deg rad2deg_bw relu relu_bw relu6 relu6_bw
        round round_bw selu selu_bw sigmoid sigmoid_accurate sigmoid_bw sign sign_bw signbit silu
        silu_bw sin sin_bw softplus softsign softsign_bw square square_bw swish tanh tanhshrink
        tanhshrink_bw tril triu trunc trunc_bw xielu fill_bw fill_zero_bw max min std var""",
        WIDE,
    ),
    **row("exp", NARROW),
    **row("std_hw var_hw", NARROW, kind="hw"),
    **row(
        """cosh cosh_bw exp_bw exp2 exp2_bw expm1 expm1_bw i0 log1p log1p_bw log_sigmoid sinh
        sinh_bw tan tan_bw""",
        UNIT,
    ),
    **row("i0_bw", UNIT, dtype="float32"),
    **row(
        """digamma_bw i1 lgamma log log_bw log10 log10_bw log2 log2_bw reciprocal reciprocal_bw
        rsqrt rsqrt_bw sqrt sqrt_bw""",
        POSITIVE,
    ),
    **row("acosh acosh_bw digamma lgamma_bw multigammaln multigammaln_bw", LARGE),
    **row("acos acos_bw asin asin_bw atanh atanh_bw erfinv erfinv_bw tanh_bw", WITHIN_ONE),
    **row("logit logit_bw", Draw(0.05, 0.95)),
    **row("eqz gez gtz lez logical_not logical_not_ ltz nez", FEW),
    **row("bitwise_not", WIDE, dtype="int32"),
    **row("geglu glu reglu swiglu", NARROW, -1, kind="glu"),
    # With scalars
    **row("argmax cumsum", NARROW, -1),
    **row("clamp clip", NARROW, -1.0, 1.0),
    **row("elu", NARROW, alpha=1.0),
    **row("fill", NARROW, 3.14),
    **row("hardshrink hardshrink_bw softshrink softshrink_bw", NARROW, lambd=0.5),
    **row("heaviside", FEW, 0.0),
    **row("leaky_relu", NARROW, 0.01),
    **row("polygamma", POSITIVE, 1),
    **row("pow_bw rdiv rpow", POSITIVE, 2.0),
    **row("prelu", NARROW, 0.25),
    **row("relu_max", Draw(-10, 10), 6.0),
    **row("relu_min", NARROW, 0.1),
    **row("round_binary", NARROW, decimals=2),
    **row("threshold", NARROW, 0.1, 0.0),
    # Reductions, in ranges where the result neither cancels nor overflows
    **row("mean sum", POSITIVE),
    **row("prod", Draw(-1, 1, step=2)),
    **row("cumprod", WITHIN_ONE, -1),
    # Two tensors
    **row(
        """add add_bw atan2 atan2_bw bias_gelu_bw hypot hypot_bw max_bw maximum min_bw minimum mul
        mul_bw multiply nextafter rsub_bw squared_difference squared_difference_bw sub sub_bw
        subtract""",
        WIDE,
        WIDE,
    ),
    **row(
        """add_ assign bias_gelu bias_gelu_ logaddexp_ logaddexp2_ mul_ multiply_ rsub_
        squared_difference_ sub_ subtract_""",
        NARROW,
        NARROW,
    ),
    **row("ldexp ldexp_ ldexp_bw logaddexp logaddexp_bw logaddexp2 logaddexp2_bw pow", UNIT, UNIT),
    **row(
        """eq eq_ ge ge_ gt gt_ le le_ logical_and logical_and_ logical_or logical_or_ logical_xor
        logical_xor_ lt lt_ ne ne_""",
        FEW,
        FEW,
    ),
    **row("divide remainder remainder_bw", WIDE, POSITIVE),
    **row("div_ div_bw divide_ xlogy xlogy_bw", NARROW, POSITIVE),
    **row("fmod fmod_bw", UNIT, POSITIVE),
    **row("bitwise_and bitwise_or bitwise_xor", WIDE, WIDE, dtype="int32"),
    **row("addalpha addalpha_bw subalpha subalpha_bw", NARROW, NARROW, 2.0),
    **row("isclose", FEW, FEW, rtol=1e-5, atol=1e-8),
    **row("lerp_bw", NARROW, NARROW, 0.5),
    **row("angle conj polar", NARROW, NARROW, dtype="float32", kind="complex"),
    **row("complex_recip", POSITIVE, POSITIVE, dtype="float32", kind="complex"),
    # Three tensors
    **row("lerp mac", NARROW, NARROW, NARROW),
    **row("addcdiv addcmul", NARROW, NARROW, POSITIVE, value=1.0),
    **row("addcdiv_bw addcmul_bw", NARROW, NARROW, POSITIVE, 1.0),
    **row("clip_binary", NARROW, Draw(-1.5, -0.5), Draw(0.5, 1.5)),
    **row("where where_bw", MASK, UNIT, UNIT),
}
# Three of the nightly's names are not ttnn's: `clip` with tensors as bounds, `reciprocal` of a
# complex tensor, and `round` with `decimals`.
FUNCTIONS = {"clip_binary": "clip", "complex_recip": "reciprocal", "round_binary": "round"}


def option(variable: str, **choices: Any) -> Any:
    """What an environment variable chooses: the first choice, unless it is set."""
    text = os.environ.get(variable, next(iter(choices)))
    if text not in choices:
        raise ValueError(f"{variable} is {text!r}. Set it to one of: {', '.join(choices)}.")
    return choices[text]


def read_shape(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in re.split("[,x]", text)]
    if len(sizes) < 2 or not all(size.isdecimal() and int(size) for size in sizes):
        raise ValueError(f"PERF_SHAPE is {text!r}. Give two or more positive sizes, as in 32x32.")
    return tuple(map(int, sizes))


SHAPE = read_shape(os.environ.get("PERF_SHAPE", "1,1,32,32"))
DTYPE = option("TTPERF_CUSTOM_DTYPE", bfloat16="bfloat16", float32="float32", int32="int32")
LAYOUT = option("TTPERF_CUSTOM_LAYOUT", tile=ttnn.TILE_LAYOUT, row_major=ttnn.ROW_MAJOR_LAYOUT)
MEMORY = option(
    "TTPERF_CUSTOM_MEMORY_CONFIG", dram=ttnn.DRAM_MEMORY_CONFIG, l1=ttnn.L1_MEMORY_CONFIG
)


def inputs(name: str) -> list[NDArray[Any]]:
    """An op's tensor arguments, the same in every process and whichever ops ran before."""
    op, shape = OPS[name], SHAPE
    if op.kind in ("glu", "hw"):  # ttnn wants four dimensions for these
        shape = (1,) * (4 - len(shape)) + shape
    if op.kind == "glu" and (shape[-1] < GLU_WIDTH or shape[-1] % 2):
        shape = (*shape[:-1], GLU_WIDTH)
    random = np.random.default_rng(zlib.crc32(name.encode()))
    arrays = [
        random.choice(np.arange(arg.low, arg.high + 1, arg.step), shape)
        if arg.step
        else random.uniform(arg.low, arg.high, shape)
        for arg in op.args
        if isinstance(arg, Draw)
    ]
    if (op.dtype or DTYPE) == "int32":
        return [np.ceil(array).astype(np.int32) for array in arrays]  # up, so no divisor is 0
    return [array.astype(np.float32) for array in arrays]


def arguments(op: Op, tensors: list[Any], join: Callable[..., Any]) -> list[Any]:
    if op.kind == "complex":
        return [join(*tensors)]
    return [*tensors, *op.args[len(tensors) :]]


def parts(result: Any) -> list[Any]:
    """The real tensors in a result: each gradient of a backward op, both halves of a complex."""
    if isinstance(result, list | tuple):
        return [part for item in result if item is not None for part in parts(item)]
    # A torch tensor of reals has an `imag` too, which raises.
    is_complex = result.is_complex() if hasattr(result, "is_complex") else hasattr(result, "imag")
    return [result.real, result.imag] if is_complex else [result]


def to_numpy(tensor: Any) -> Any:
    return tensor.detach().resolve_neg().double().numpy()


def expected(name: str, function: Any, hosts: list[Any], device: Any) -> list[NDArray[Any]] | None:
    """What ttnn's golden function makes of the inputs, as they were rounded for the device."""
    if torch is None:
        return None
    op = OPS[name]
    tensors = [ttnn.to_torch(host).clone() for host in hosts]
    try:
        if name.endswith("_bw"):
            tensors[1:] = [
                tensor.bool() if draw is MASK else tensor.requires_grad_()
                for tensor, draw in zip(tensors[1:], op.args[1:], strict=False)
            ]
        golden = ttnn.get_golden_function(function)
        extra = {"device": device} if "device" in inspect.signature(golden).parameters else {}
        result = golden(*arguments(op, tensors, torch.complex), **op.keywords, **extra)
    except Exception as error:  # torch lacks many ops for int32; the op's time is still good
        warnings.warn(f"{name} is unchecked: its golden function raised {error!r}", stacklevel=1)
        return None
    return [to_numpy(part) for part in parts(result)]


def mismatch(got: NDArray[Any], want: NDArray[Any]) -> str | None:
    """Why `got` is a wrong result, if it is."""
    if got.squeeze().shape != want.squeeze().shape:
        return f"its shape is {got.shape}, not {want.shape}"
    got, want = got.ravel(), want.ravel()
    if np.isin(want, (0, 1)).all():
        wrong = np.count_nonzero(got != want)
        return f"{wrong} of {want.size} zeros and ones are wrong" if wrong else None
    finite = np.isfinite(want)
    # A NaN may stand for an infinity or the reverse, as the device does not keep them apart.
    wrong = np.count_nonzero((np.isfinite(got) != finite) | (np.isinf(want) & (got == -want)))
    if wrong:
        return f"{wrong} of {want.size} values disagree about infinity or NaN"
    got, want = got[finite], want[finite]
    if np.allclose(got, want, rtol=RELATIVE_ERROR, atol=0):
        return None
    if not (np.ptp(got) and np.ptp(want)):
        worst = np.argmax(abs(got - want))
        return f"it has {got[worst]:g} for {want[worst]:g}"
    found = np.corrcoef(got, want)[0, 1]
    return None if found >= CORRELATION else f"its correlation is {found:.4f}, under {CORRELATION}"


@pytest.fixture(scope="module")
def device() -> Iterator[Any]:
    opened = ttnn.open_device(device_id=0)
    yield opened
    ttnn.close_device(opened)


@pytest.fixture
def call(request: pytest.FixtureRequest, device: Any) -> Iterator[Callable[[], None]]:
    """Runs the test's op once and checks it. Layouts change on the host, in both directions."""
    name = request.function.__name__.removeprefix("test_")
    op, function = OPS[name], getattr(ttnn, FUNCTIONS.get(name, name))
    dtype = getattr(ttnn, op.dtype or DTYPE)
    hosts = [ttnn.Tensor(array, dtype) for array in inputs(name)]
    wanted = expected(name, function, hosts, device)
    tensors = [host.to(LAYOUT).to(device, MEMORY) for host in hosts]
    args = arguments(op, tensors, ttnn.complex_tensor)
    extra = {"memory_config": MEMORY} if op.kind == "complex" else {}
    outputs: list[Any] = []

    def run() -> None:
        outputs.extend(parts(function(*args, **op.keywords, **extra)))
        ttnn.synchronize_device(device)  # so that a hang is this test's and not the next one's
        if wanted is None:
            return
        for index, (output, want) in enumerate(zip(outputs, wanted, strict=True)):
            if why := mismatch(to_numpy(ttnn.to_torch(output)), want):
                pytest.fail(f"Output {index} of {name} is wrong: {why}.", pytrace=False)

    yield run
    for tensor in tensors + outputs:
        ttnn.deallocate(tensor)


def make_test(name: str) -> Callable[..., None]:
    def test(call: Callable[[], None], device: Any) -> None:
        call()

    test.__name__ = test.__qualname__ = f"test_{name}"
    return test


globals().update({f"test_{name}": make_test(name) for name in sorted(OPS)})
