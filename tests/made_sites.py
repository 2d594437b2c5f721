"""What cost models and rules work on, built with no file, on a 64-core Wormhole at 1 GHz."""

import io
from functools import partial

from made_plan import MadePlan, operand
from tenspeed.calls.recorded import CallIndex
from tenspeed.cost.floor import floor_of
from tenspeed.cost.models import work_of
from tenspeed.cost.tuned import tuned_times
from tenspeed.cost.work import Hints
from tenspeed.explain.findings.cause import Site, Timed
from tenspeed.explain.findings.recorded import Recorded
from tenspeed.hardware import BOARDS
from tenspeed.ops.description import CELL_END, Description
from tenspeed.ops.names import short_name
from tenspeed.trace.plan_file import read_plan

N150 = BOARDS["n150"]
FIRST_ID = 10


def described(name, inputs, outputs=(), fidelity="HiFi2", **attributes):
    """The tensors are from `made.tensor`."""
    pairs = "; ".join(f"'{key}': '{value}'" for key, value in attributes.items())
    sides = (CELL_END.join(c for t in side for c in t.values()) for side in (inputs, outputs))
    fields = name, "tt_dnn_device", fidelity, f"{{{pairs}}}", *sides
    return Description(*fields, hash(fields))


def site(op, position=0, *, cores=64, calls=1, sound=True, recorded=None):
    work = work_of(op, Hints())
    floor = floor_of(work, op.fidelity, N150, 64)
    tuned = tuned_times(op.family, work, floor, N150, 64) if floor.ns else {}
    ids = [FIRST_ID + position + 100 * call for call in range(calls)]
    known = short_name(op.name), op.family, op, work, floor, tuned
    return Site(ids, position, *known, N150, cores, 64, sound, recorded)


def sites(*ops):
    """Each stands for two calls, as in two layers."""
    return [site(op, position, calls=2) for position, op in enumerate(ops)]


def timed(one, ns, **times):
    usual = dict.fromkeys(("kernel_ns", "chip_min_ns", "chip_mean_ns", "left_ns"), ns)
    return Timed(one, **usual | times)


def planned(made):
    """A site for each op of a `MadePlan`."""
    plan = read_plan(io.BytesIO(made.text().encode()), "plan")
    index = partial(CallIndex, plan)
    return [
        site(plan.programs[step.program].description, n, recorded=Recorded(plan, {n}, step, index))
        for n, step in enumerate(plan.steps)
    ]


class CodedPlan(MadePlan):
    """A plan that has the Python of its calls."""

    def run(self, code, name, *inputs, **result):
        """One call with one op. In `code`, {a}, {b} and {c} are the inputs."""
        tensors = {key: _operand(key, one) for key, one in zip("abc", inputs, strict=False)}
        with self.call(code.partition("(")[0], at=len(self.records), nth=len(self.records)):
            if name == "Matmul":
                result = {"shape": (*inputs[0].shape[:-1], inputs[1].shape[-1])} | result
                attributes = "P(ComputeKernelConfig(math_fidelity=HiFi2,math_approx_mode=1))"
                result = {"attributes": attributes} | result
            output = self.op(f"{name}DeviceOperation", *inputs, **result)
            self.code(code.format(**tensors), _operand("result", output))
        return output


def _operand(name, tensor):
    memory = f"ttnn.{tensor.memory}_MEMORY_CONFIG"
    if "SHARDED" in tensor.memory:
        memory = f"ttnn.MemoryConfig(ttnn.TensorMemoryLayout.{tensor.memory[3:]})"
    text = operand(name, *tensor.shape, dtype=tensor.dtype.lower(), memory=memory)
    return text.replace("TILE_LAYOUT", f"{tensor.layout}_LAYOUT")
