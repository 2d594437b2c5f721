"""The model for each family of ops."""

from tenspeed.cost.conv import conv_work, halo_work
from tenspeed.cost.matmul import matmul_work
from tenspeed.cost.work import Work
from tenspeed.trace.description import Description


def work_of(op: Description, active_experts: int | None = None) -> Work:
    match op.family.name:
        case "matmul":
            return matmul_work(op, active_experts)
        case "conv":
            return conv_work(op)
        case "halo":
            return halo_work(op)
    tensors = op.inputs or op.outputs
    return Work(tensors[0].size_text if tensors else "")
