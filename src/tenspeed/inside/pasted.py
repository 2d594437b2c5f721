"""Functions that `tune/script.py` copies into the test files that it writes."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import ttnn

CASES: dict[str, Any] = {}  # each file has its own


def on_host(values: Any, dtype: Any, layout: Any, **more: Any) -> Any:
    values = np.asarray(values, np.int32 if "INT" in dtype.name else np.float32)
    return ttnn.Tensor(values, dtype, layout=layout, **more)


def hold_l1(device: Any, size: int) -> Any:
    """Take that many bytes of each core's L1, as the model's other tensors do."""
    shape, core = [1, max(size // 64, 1) * 32], ttnn.CoreCoord(0, 0)
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(core, core)])
    shard = ttnn.ShardSpec(cores, shape, ttnn.ShardOrientation.ROW_MAJOR)
    memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.L1, shard)
    if size:
        return ttnn.empty(shape, ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, device, memory)
    return None


def uploaded(device: Any, inputs: Any) -> tuple[dict[str, Any], Any]:
    """A call's arguments, and what stands for the rest of the model's L1."""
    tensors, (above, holes, below) = inputs
    held, _freed_on_return = hold_l1(device, above), hold_l1(device, holes)
    arguments = {
        name: ttnn.to_device(tensor, device, memory_config=memory) if memory else tensor
        for name, (tensor, memory) in tensors.items()
    }
    return arguments, (held, hold_l1(device, below))


def first_tensor(result: Any) -> Any:
    return first_tensor(result[0]) if isinstance(result, list | tuple) else result


def output_of(device: Any, inputs: Any, variant: Any) -> Any:
    """The values on the first chip. Every chip has the same inputs."""
    arguments, _held = uploaded(device, inputs)
    output = ttnn.from_device(first_tensor(variant(device, **arguments)()))
    return ttnn.to_dtype(ttnn.get_device_tensors(output)[0], ttnn.float32).to_numpy().ravel()


def worst_piece(got: Any, expected: Any) -> float:
    """The largest error of 32 values in a row, relative to their size or else the usual size."""
    starts = np.arange(0, max(got.size - 31, 1), 32)
    errors, sizes = (np.add.reduceat(one**2, starts) for one in (got - expected, expected))
    return float(np.sqrt(errors / np.maximum(sizes, sizes.mean())).max())


def compare(name: str, got: Any, expected: Any) -> None:
    """By Pearson's correlation, and by the relative error, which also sees a change of scale."""
    finite = np.isfinite(expected)
    assert np.array_equal(finite, np.isfinite(got)), "wrong values: NaN or infinity"
    got, expected = got[finite].astype(float), expected[finite].astype(float)
    pcc, error, worst = 1.0, 0.0, 0.0
    if not np.array_equal(got, expected):
        with np.errstate(all="ignore"):
            pcc = float(np.nan_to_num(np.corrcoef(got, expected)[0, 1]))
            error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
            worst = worst_piece(got, expected)
    if folder := os.environ.get("TENSPEED_PCC_DIR"):
        varies = bool(expected.size and np.ptp(expected))
        Path(folder, f"{name}.json").write_text(json.dumps({"pcc": pcc, "varies": varies}))
    assert pcc >= 0.99, f"wrong values: PCC {pcc:.4f} with the original's"
    assert error <= 0.15, f"wrong values: {error:.0%} away from the original's"
    assert worst <= 0.5, f"wrong values: a part is {worst:.0%} away from the original's"


@pytest.fixture(params=CASES)
def call(request: Any, device: Any) -> Any:
    """The call, compiled and checked, with new inputs. None of this is timed."""
    inputs, variant, original = CASES[request.param]
    # It goes first, on values of its own. Otherwise a part of the output that it fails to write
    # would hold the right values, which the last call left in that memory.
    own = inputs(seed=tuple(request.param.encode()))
    got = output_of(device, own, variant)
    compare(request.param, got, output_of(device, own, original))
    arguments, _held = uploaded(device, inputs(seed=0))  # all are timed on the same values
    yield variant(device, **arguments)


def test_tune(call: Any) -> None:
    call()
