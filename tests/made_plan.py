"""Made-up plans, in the format that `tenspeed plan` writes and with ttnn 0.81.1's spellings.

    plan = MadePlan()
    x, w = plan.write(32, 4096, at=3), plan.write(4096, 4096, at=4)
    with plan.call("ttnn.concat", at=[("layers.py", 8), 20]):   # layers.py:8, from model.py:20
        turned = plan.op("TransposeDeviceOperation", x, shape=(4096, 32))
    y = plan.matmul(x, w, memory="L1", at=12)                   # one call, with one op
    plan.free(x)
    plan.read(y, at=13)
    path = plan.save(tmp_path / "plan.jsonl")

`at` is a line of model.py, a (file, line[, function[, text]]), or a list of those, nearest first.
"""

import json
import math
from contextlib import contextmanager
from typing import NamedTuple

TILE_BYTES = {"BFLOAT4_B": 576, "BFLOAT8_B": 1088, "BFLOAT16": 2048}  # the others have 4096
CORES, DRAM_BANKS = 64, 12
NONE = "std::nullopt"


class MadeTensor(NamedTuple):
    """For a view, which shares its buffer: `tensor._replace(shape=...)`."""

    buffer: int
    shape: tuple
    dtype: str
    layout: str
    memory: str  # DRAM, L1, or such as L1_WIDTH_SHARDED

    @property
    def printed(self):
        kinds = f"DataType::{self.dtype}", f"Layout::{self.layout}"
        return [f"Shape({list(self.shape)})", *kinds, memory_config(self.memory)]


def memory_config(memory):
    buffer, _, layout = memory.partition("_")
    return (
        f"MemoryConfig(memory_layout=TensorMemoryLayout::{layout or 'INTERLEAVED'},"
        f"buffer_type=BufferType::{buffer},shard_spec={NONE},nd_shard_spec={NONE})"
    )


def kernel_config(fidelity):
    return (
        f"ComputeKernelConfig(math_fidelity={fidelity},math_approx_mode=1,fp32_dest_acc_en=0,"
        "packer_l1_acc=0,dst_full_sync_en=0,throttle_level=ThrottleLevel::NO_THROTTLE)"
    )


def operand(name, *shape, dtype="bfloat16", memory="ttnn.DRAM_MEMORY_CONFIG"):
    """A tensor in the Python of a call, for `MadePlan.code`."""
    kinds = f"ttnn.{dtype}, ttnn.TILE_LAYOUT, {memory}"
    return f"tensor({name!r}, {[*shape]}, {kinds}, {[*shape]}, [32, 32])"


def frame_of(at, call):
    given = ("model.py", at) if isinstance(at, int) else tuple(at)
    return [*given, *("forward", f"x = {call}(x)")[len(given) - 2 :]]


class MadePlan:
    def __init__(self, board="n150", *, chips=1, ttnn="0.81.1", folder="/made/up"):
        header = {"tenspeed_plan": 1, "board": board, "ttnn": ttnn, "folder": str(folder)}
        self.records = [header | {"command": ["model.py"]}]
        self.chips = list(range(chips))
        self.numbers = {"place": {}, "form": {}, "program": {}}
        self.buffers, self.form = 0, None

    def add(self, *record):
        self.records.append(record)

    def numbered(self, kind, *values):
        known, key = self.numbers[kind], json.dumps(values)
        if key not in known:
            known[key] = len(known)
            self.add(kind, *values)
        return known[key]

    def stack(self, at, call):
        frames = at if isinstance(at, list) else [at]
        return self.numbered("place", [frame_of(one, call) for one in frames])

    @contextmanager
    def call(self, name, at=1, **kwargs):
        """What is added within it is this call's. `kwargs` are its arguments, as text."""
        if self.form is not None:
            yield
            return
        stack = self.stack(at, name)
        self.form = self.numbered("form", name, [], {k: str(v) for k, v in kwargs.items()})
        self.add("begin", stack, self.form)
        self.add("call")
        yield
        self.form = None
        self.add("end", False)

    def code(self, call, returned):
        """Within a call: the call and its result as Python."""
        mesh = {"shape": [1, 1], "opened": [1, 1], "grid": [8, 8], "dram_banks": DRAM_BANKS}
        self.add("code", self.form, call, returned, mesh | {"l1_bytes": 1_393_312})

    def allocate(self, *shape, dtype="BFLOAT16", layout="TILE", memory="DRAM", bank_bytes=None):
        *outer, rows, columns = (1, *shape)
        tiles = math.prod(outer) * math.ceil(rows / 32) * math.ceil(columns / 32)
        tile, kind = TILE_BYTES.get(dtype, 4096), memory.partition("_")[0]
        spread = math.ceil(tiles / (DRAM_BANKS if kind == "DRAM" else CORES)) * tile
        self.add("allocate", kind, 0, tiles * tile, bank_bytes or spread)
        self.buffers += 1
        return MadeTensor(self.buffers - 1, shape, dtype, layout, memory)

    def free(self, *tensors):
        for tensor in tensors:
            self.add("free", tensor.buffer)

    def write(self, *shape, at=1, into=None, **like):
        """From the host, into a new tensor unless one is given."""
        with self.call("ttnn.copy_host_to_device_tensor" if into else "ttnn.from_torch", at):
            tensor = into or self.allocate(*shape, **like)
            self.add("write", tensor.buffer, *tensor.printed[:2])
        return tensor

    def read(self, tensor, at=1):
        with self.call("ttnn.to_torch", at):
            self.add("read", tensor.buffer, *tensor.printed[:2])

    def op(
        self, name, *inputs, at=1, call=None, kwargs=None, into=None, shape=None,
        attributes="operation_attributes_t()", factory="ProgramFactory",
        cores=CORES, own_l1_bytes=8192, **like,
    ):  # fmt: skip
        """Its output is `into`, or new and like its first input but for `shape` and `like`."""
        call = call or f"ttnn.{name.removesuffix('DeviceOperation').lower()}"
        first = inputs[0]
        like = {"dtype": first.dtype, "layout": first.layout, "memory": first.memory} | like
        with self.call(call, at, **(kwargs or {})):
            output = into or self.allocate(*(shape or first.shape), **like)
            sides = [one.printed for one in inputs], [output.printed]
            program = self.numbered(
                "program", name, factory, attributes, *sides, cores, own_l1_bytes, CORES, self.form
            )
            self.add("op", program, self.chips, [one.buffer for one in inputs], [output.buffer])
        return output

    def matmul(self, a, b, *, fidelity="HiFi2", call="ttnn.linear", **more):
        """A program config goes in `kwargs={"program_config": "Matmul...ProgramConfig(...)"}`."""
        memory, dtype = more.get("memory", a.memory), more.get("dtype", a.dtype)
        attributes = (
            f"MatmulParams(<variant>, 1, {memory_config(memory)}, DataType::{dtype}, "
            f"{kernel_config(fidelity)}, 0, {NONE}, {NONE}, 0, 0, 0, Tile(tile_shape={{32, 32}},"
            f"face_shape={{16, 16}},num_faces=4), {NONE}, {NONE}, {{}}, {NONE})"
        )
        more = {"factory": "MatmulMultiCoreReuseMcast1DProgramFactory"} | more
        shape = (*a.shape[:-1], b.shape[-1])
        name = "MatmulDeviceOperation"
        return self.op(name, a, b, call=call, shape=shape, attributes=attributes, **more)

    def binary(self, a, b, kind="ADD", **more):
        fields = [f"BinaryOpType::{kind}", *["SmallVector([])"] * 3, *[NONE] * 24]
        attributes = f"operation_attributes_t({', '.join(fields)})"
        more = {"call": f"ttnn.{kind.lower()}", "attributes": attributes} | more
        return self.op("BinaryNgDeviceOperation", a, b, **more)

    def unary(self, x, function="relu", **more):
        return self.op("UnaryDeviceOperation", x, call=f"ttnn.{function}", **more)

    def signpost(self, title):
        self.add("signpost", title)

    @contextmanager
    def capture(self, trace=0):
        self.add("capture", trace)
        yield
        self.add("capture", None)

    def replay(self, trace=0):
        self.add("replay", trace)

    def fail(self, kind, message, at=1):
        """`kind` is refusal, assertion or error."""
        if kind == "refusal":
            self.add("begin", self.stack(at, "ttnn.op"), self.numbered("form", "ttnn.op", [], {}))
            self.add("call")
            self.add("end", True)
        self.add("failure", kind, message, self.stack(at, "ttnn.op"))

    def text(self, ended=(None, None)):
        """`ended` may be such as ("crash", "The workload crashed"), or None for a cut file."""
        records = [*self.records, *([("ended", *ended)] if ended else [])]
        return "".join(json.dumps(record) + "\n" for record in records)

    def save(self, path, ended=(None, None)):
        path.write_text(self.text(ended))
        return path
