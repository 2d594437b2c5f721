"""The cells that depend on an op's description alone."""

from tenspeed.cost import conv, matmul
from tenspeed.cost.work import Work
from tenspeed.ops.description import Description
from tenspeed.ops.family import Family

_SHORT_TYPES = {"FLOAT32": "FP32", "BFLOAT16": "BF16", "BFLOAT8_B": "BFP8", "BFLOAT4_B": "BFP4"}
_ANALYSIS = {Family.MATMUL: "full", Family.CONV: "flops_only"}
_CONV_FLAGS = {"act_double_buffer": "ADB", "split_reader": "SR"}


def labels(op: Description, work: Work, active_experts: int | None) -> dict[str, object]:
    types = [t.dtype for t in op.inputs[:2]]
    first, second = [*types, None, None][:2]
    result = op.outputs[0].dtype if op.outputs else None
    family = Family.OTHER if op.kind == "signpost" else op.family
    block = op.matmul if family is Family.MATMUL else None
    return {
        "OP Code": f"{op.name} {_decoration(op, work, active_experts)}".rstrip(),
        "Math Fidelity": _fidelity(op, family in _ANALYSIS, types, result),
        "Output Datatype": result,
        "Input 0 Datatype": first,
        "Input 1 Datatype": second,
        "DRAM Sharded": str(work.dram_sharded),
        "Input 0 Memory": op.inputs[0].location if op.inputs else None,
        "Inner Dim Block Size": block and block.inner_block,
        "Output Subblock H": block and block.subblock_h,
        "Output Subblock W": block and block.subblock_w,
        "Bound Analysis": _ANALYSIS.get(family, "none"),
    }


def _fidelity(op: Description, multiplies: bool, types: list[str], result: str | None) -> str:
    operands = [_SHORT_TYPES.get(name, name) for name in types if name]
    text = f"{op.fidelity} {' x '.join(operands)}" if multiplies else ", ".join(operands)
    return (f"{text} => {_SHORT_TYPES.get(result, result)}" if result else text).strip()


def _decoration(op: Description, work: Work, active_experts: int | None) -> str:
    if op.kind == "signpost":
        return "(signpost)"
    setting = work.config.get
    match op.family:
        case Family.MATMUL:
            if (dims := matmul.dims(op, padded=True)) is None:
                return "unknown shape"
            batch = f"b={{{dims.batch}}} x " if dims.batch > 1 else ""
            if sparse := matmul.sparsity(op, active_experts):
                batch = (
                    f"active={'?' if sparse.active is None else sparse.active}/{sparse.total} x "
                )
            return f"{batch}{dims.m} x {dims.k} x {dims.n}"
        case Family.CONV:
            if (dims := conv.conv_dims(op)) is None:
                return "unknown shape" if work.flops is None else work.shape
            heights = f"{setting('per_core_h_tiles', 'x')}|{setting('act_block_h_tiles', 'x')}"
            flags = "".join(f" {flag}" for name, flag in _CONV_FLAGS.items() if setting(name))
            return f"{dims.m} x {dims.k} x {dims.n} [ABH={heights}{flags}]"
        case Family.HALO if work.config:
            names = ("window", "stride", "padding", "dilation")
            window = " ".join(f"{name[0]}={setting(name, 'x')}" for name in names)
            return f"{window} | {op.inputs[0].memory.partition('_')[2] if op.inputs else 'x'}"
    return ""
