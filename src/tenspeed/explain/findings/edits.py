"""A change as Python, where a plan has the calls. `fusing` has the edits that join calls.

A rule gives its `Cause` one of these functions, with its arguments. It runs only for the example
that a finding shows. It raises `NotRebuilt` where it cannot be sure of the code, and the finding
then has words alone.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tenspeed.calls.candidate import Candidate, kernel_config
from tenspeed.calls.code import DRAM, L1, Call, Name, Operand, Value, render, swapped, ttnn, walk
from tenspeed.calls.recorded import NotRebuilt, RecordedCall
from tenspeed.explain.findings.cause import Rewrite, Site
from tenspeed.ops import choices

CallSettings = Mapping[str, Value]  # keyword arguments, of a call and of the configs inside it


def require(condition: object) -> None:
    if not condition:
        raise NotRebuilt("the change does not suit these calls")


def rewrite(before: Call, after: Value, site: Site | None = None) -> Rewrite:
    return Rewrite(before, Candidate("", after), site)


def fed(value: Value, maker: RecordedCall, reader: RecordedCall, other: str = "") -> Call:
    """The reader's call, with `value` for the maker's result, which nothing else may read.

    Its other tensor is named `other`, or else so as not to clash with those of `value`.
    """
    last = maker.index.steps[maker.number][-1]
    tensors = reader.call.tensors
    makers = reader.steps[0].makers[: len(tensors)]  # an op in place lists its result again
    require(maker.index.readers[last] == {reader.number} and makers.count(last) == 1)
    require(isinstance(maker.returned, Operand))
    read = tensors[makers.index(last)]
    require(replace(read, name=maker.returned.name) == maker.returned)
    taken = {one.name for one in walk(value) if isinstance(one, Operand)}

    def renamed(one: Operand) -> Operand:
        name = other or one.name
        while name in taken:
            name = f"next_{name}"
        return replace(one, name=name)

    call: Call = swapped(reader.call, lambda one: value if one == read else renamed(one))
    return call


def on_grid(recorded: RecordedCall, call: Call) -> Call:
    """A matmul with a core_grid, if it has no grid yet, and with the fidelity that it had."""
    if call.kwargs.get("core_grid") or call.kwargs.get("program_config"):
        return call
    x, y = recorded.mesh.grid
    op = next(op for op in recorded.ops if op.is_plain_matmul)
    return call.with_(
        core_grid=ttnn("CoreGrid", x=x, y=y), compute_kernel_config=kernel_config(recorded, op)
    )


def _settings_in(call: Call) -> dict[str, Value]:
    calls = (one for one in walk(call) if isinstance(one, Call))
    return {name: value for one in calls for name, value in one.kwargs.items()}


def _with_settings(value: Value, settings: CallSettings) -> Value:
    """Only those that it has already."""
    if not isinstance(value, Call):
        return value
    kwargs = {
        key: settings.get(key, _with_settings(v, settings)) for key, v in value.kwargs.items()
    }
    return replace(value, kwargs=kwargs)


def with_settings(site: Site, settings: CallSettings) -> Rewrite:
    """New values for arguments that the call has, or that a config in it has."""
    call = site.call.call
    require(settings.keys() <= _settings_in(call).keys())
    return rewrite(call, _with_settings(call, settings))


def approximated(site: Site) -> Rewrite:
    call = site.call.call
    require(call.name in ("ttnn.gelu", "ttnn.exp"))
    return rewrite(call, call.with_(variant=None, fast_and_approximate_mode=True))


def with_fidelity(site: Site, fidelity: str) -> Rewrite:
    recorded = site.call
    key = site.advice.kernel_config
    config = recorded.call.kwargs.get(key) or kernel_config(recorded, site.op)
    require(isinstance(config, Call) and not config.args)
    lower = config.with_(math_fidelity=Name(f"ttnn.MathFidelity.{fidelity}"))
    return rewrite(recorded.call, recorded.call.with_(**{key: lower}))


def like_its_twin(site: Site, twin: Site) -> Rewrite:
    """The two calls differ in one keyword argument, which does not say what to compute."""
    slow, fast = site.call.call, twin.call.call
    keys = [k for k in slow.kwargs | fast.kwargs if slow.kwargs.get(k) != fast.kwargs.get(k)]
    require((slow.name, slow.args) == (fast.name, fast.args) and len(keys) == 1)
    require(choices.is_a_choice(site.op, keys[0]) and len(slow.tensors) == len(fast.tensors))
    return rewrite(slow, fast)


def proposed(site: Site, suits: Callable[[CallSettings], object]) -> Rewrite:
    """The first of `tune`'s candidates that suits, going by the settings that it changes."""
    from tenspeed.calls.candidates import propose  # slow to import, and only a plan needs it

    recorded = site.call
    old = _settings_in(recorded.call)
    for candidate in propose(recorded):
        new = {key: one for key, one in _settings_in(candidate.call).items() if one != old.get(key)}
        if not (candidate.with_follower or candidate.changes_numerics) and suits(new):
            return Rewrite(recorded.call, candidate)
    raise NotRebuilt("no candidate has that change")


def on_more_cores(site: Site) -> Rewrite:
    def has_more(new: CallSettings) -> bool:
        grid = new.get("compute_with_storage_grid_size", ())
        sides = grid.args if isinstance(grid, Call) else grid
        return math.prod(sides) > site.cores

    if site.op.vector.multicore is False:
        return with_settings(site, {"use_multicore": True})
    require(not site.op.sharded)  # its shards would have to change, and so the op before it
    return proposed(site, has_more)


def without_conversions(sites: Sequence[Site]) -> Rewrite:
    """They end with the tensor that they began with."""
    first, *others = {site.call.number: site.call for site in sites}.values()
    require(len(first.call.tensors) == 1 and not any(site.op.is_transpose for site in sites))
    require(sum(len(one.steps) for one in (first, *others)) == len(sites))
    before, last = first.call, first
    for one in others:
        before, last = fed(before, last, one), one
    (source,) = first.call.tensors
    require(last.output and replace(last.output, name=source.name) == source)
    return rewrite(before, source)


def kept_in_l1(maker: Site, reader: Site) -> Rewrite:
    first = maker.call
    require(first.output and first.output.memory == DRAM)
    making = _writing_to(maker, L1)
    with suppress(NotRebuilt):  # the reader is told where to write, or it would follow into L1
        second = reader.call
        require(second.output)
        reading = replace(second, call=_writing_to(reader, second.output and second.output.memory))
        return rewrite(fed(first.call, first, second), fed(making, first, reading), maker)
    require(not reader.op.is_plain_matmul)  # which may need a grid
    return rewrite(first.call, making, maker)


def _writing_to(site: Site, memory: Value) -> Call:
    recorded, call = site.call, site.call.call
    if site.is_in_place:
        return call
    require(call.name.startswith("ttnn.") and not call.name.startswith("ttnn.Tensor."))
    require(not call.name.endswith(("from_torch", "as_tensor", "to_layout")))
    if DRAM in call.args:
        return replace(call, args=tuple(memory if one == DRAM else one for one in call.args))
    require(not re.search("MEMORY_CONFIG|MemoryConfig", render(call.args)))
    call = call.with_(memory_config=memory)
    chooses_blocks = site.op.is_plain_matmul and not (site.op.sharded or site.is_inner)
    return on_grid(recorded, call) if chooses_blocks else call


def changed_arguments(before: Value, after: Value) -> str:
    """Such as `math_fidelity=ttnn.MathFidelity.HiFi2`; or all of it, if it is another call."""
    if not (isinstance(before, Call) and isinstance(after, Call)):
        return f"{render(after)}, as it is"
    if (before.name, before.args) != (after.name, after.args):
        inner = next(iter(before.args), None)
        if isinstance(inner, Call) and (inner.name, inner.args) == (after.name, after.args):
            return f"{changed_arguments(inner, after)} in {after.name}, and no {before.name}"
        return render(after)
    changes = []
    for key, new in after.kwargs.items():
        if new == (old := before.kwargs.get(key)):
            continue
        is_inside = (
            isinstance(old, Call)
            and isinstance(new, Call)
            and (old.name, old.args) == (new.name, new.args)
            and old.kwargs.keys() <= new.kwargs.keys()
        )
        changes.append(changed_arguments(old, new) if is_inside else f"{key}={render(new)}")
    changes += [f"{key}=None" for key in before.kwargs if key not in after.kwargs]
    return ", ".join(changes)
