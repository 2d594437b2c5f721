"""The cells that depend on an op's description alone."""

from tenspeed.cost import conv, matmul
from tenspeed.cost.work import Work
from tenspeed.ops.description import Description

_SHORT_TYPES = {"FLOAT32": "FP32", "BFLOAT16": "BF16", "BFLOAT8_B": "BFP8", "BFLOAT4_B": "BFP4"}
_ANALYSIS = {"matmul": "full", "conv": "flops_only"}
_CONV_FLAGS = {"act_double_buffer": "ADB", "split_reader": "SR"}


def labels(op: Description, work: Work, active_experts: int | None) -> dict[str, object]:
    types = [t.dtype for t in op.inputs[:2]]
    first, second = [*types, None, None][:2]
    result = op.outputs[0].dtype if op.outputs else None
    family = None if op.kind == "signpost" else op.family.name
    block = work.config if family == "matmul" else {}
    return {
        "OP Code": f"{op.name} {_decoration(op, work, active_experts)}".rstrip(),
        "Math Fidelity": _fidelity(op, family in _ANALYSIS, types, result),
        "Output Datatype": result,
        "Input 0 Datatype": first,
        "Input 1 Datatype": second,
        "DRAM Sharded": str(work.dram_sharded),
        "Input 0 Memory": op.inputs[0].location if op.inputs else None,
        "Inner Dim Block Size": block.get("in0_block_w", block.get("K_block_size")),
        "Output Subblock H": block.get("out_subblock_h", block.get("subblock_h")),
        "Output Subblock W": block.get("out_subblock_w", block.get("subblock_w")),
        "Bound Analysis": _ANALYSIS.get(family or "", "none"),
    }


def _fidelity(op: Description, multiplies: bool, types: list[str], result: str | None) -> str:
    operands = [_SHORT_TYPES.get(name, name) for name in types if name]
    text = f"{op.fidelity} {' x '.join(operands)}" if multiplies else ", ".join(operands)
    return (f"{text} => {_SHORT_TYPES.get(result, result)}" if result else text).strip()


def _decoration(op: Description, work: Work, active_experts: int | None) -> str:
    if op.kind == "signpost":
        return "(signpost)"
    setting = work.config.get
    match op.family.name:
        case "matmul":
            if (dims := matmul.dims(op, padded=True)) is None:
                return "unknown shape"
            batch = f"b={{{dims.batch}}} x " if dims.batch > 1 else ""
            if sparse := matmul.sparsity(op, active_experts):
                batch = (
                    f"active={'?' if sparse.active is None else sparse.active}/{sparse.total} x "
                )
            return f"{batch}{dims.m} x {dims.k} x {dims.n}"
        case "conv":
            if (dims := conv.conv_dims(op)) is None:
                return "unknown shape"
            heights = f"{setting('per_core_h_tiles', 'x')}|{setting('act_block_h_tiles', 'x')}"
            flags = "".join(f" {flag}" for name, flag in _CONV_FLAGS.items() if setting(name))
            return f"{dims.m} x {dims.k} x {dims.n} [ABH={heights}{flags}]"
        case "halo" if work.config:
            names = ("window", "stride", "padding", "dilation")
            window = " ".join(f"{name[0]}={setting(name, 'x')}" for name in names)
            return f"{window} | {op.inputs[0].memory.partition('_')[2] if op.inputs else 'x'}"
    return ""
