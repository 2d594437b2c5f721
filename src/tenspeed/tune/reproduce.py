"""A pytest file that makes each of some recorded calls alone."""

from collections.abc import Mapping

from tenspeed.calls.code import ttnn, wrapped
from tenspeed.calls.recorded import RecordedCall
from tenspeed.tune import script
from tenspeed.tune.script import DEVICE, INDENT


def reproducer(calls: Mapping[int, RecordedCall]) -> str:
    """`calls` is by the id of an op that each dispatched."""
    meshes = [*dict.fromkeys(one.mesh for one in calls.values())]
    names = {mesh: f"device_{n}" if meshes[1:] else "device" for n, mesh in enumerate(meshes, 1)}
    scope = "function" if meshes[1:] else "module"  # only one can be open at a time
    tests = [_test(op_id, one, names[one.mesh]) for op_id, one in calls.items()]
    helpers = [name for name in ("on_host", "hold_l1") if any(f"{name}(" in one for one in tests)]
    fixtures = (script.device_fixture(mesh, name, scope) for mesh, name in names.items())
    plan = next(iter(calls.values())).index.plan
    about = (
        "Calls of a model, each made alone. `tenspeed reproduce` wrote this.\n\n"
        f"{script.origin(plan)} The inputs are random and seeded."
    )
    return script.whole_file(about, [*fixtures, *map(script.pasted, helpers), *tests])


def _test(op_id: int, recorded: RecordedCall, fixture: str) -> str:
    call = recorded.call
    lines = [f"{INDENT}device = {fixture}"] * (fixture != "device")
    above, holes, below = recorded.l1_beside
    lines += [f"{INDENT}_above = hold_l1(device, {above})"] * bool(above)
    lines += [f"{INDENT}holes = hold_l1(device, {holes})"] * bool(holes)
    for tensor in call.tensors:
        lines.append(wrapped(script.host_tensor(tensor, [call]), f"{tensor.name} = ", INDENT))
        if tensor.memory:
            upload = ttnn("to_device", tensor, DEVICE, memory_config=tensor.memory)
            lines.append(wrapped(upload, f"{tensor.name} = ", INDENT))
    if any("rng." in line for line in lines):
        lines.insert(0, f"{INDENT}rng = np.random.default_rng(0)")
    lines += [f"{INDENT}_below = hold_l1(device, {below})"] * bool(below)
    lines += [f"{INDENT}del holes"] * bool(holes)
    lines += [""] * bool(lines) + [script.where(recorded)]
    output = recorded.returned if recorded.returned is recorded.output else None
    lines.append(wrapped(call, "output = " if output else "", INDENT))
    lines.append(f"{INDENT}ttnn.synchronize_device(device)")
    if output:
        lines.append(f"{INDENT}assert [*output.shape] == {[*output.shape]}")
    name = call.name.rpartition(".")[2].strip("_")
    return "\n".join([f"def test_{name}_{op_id}({fixture}):", *lines])
