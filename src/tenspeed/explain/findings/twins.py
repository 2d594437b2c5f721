"""Two ops that differ in one setting and much in time: that setting is the cause.

This is measured, so it comes before any model. To avoid comparing every pair, each op is filed
once for each of its settings, under all the others. Ops in one file differ in that one alone:

    a=1 b=1, 90 µs    filed under (a, b=1) and (b, a=1)
    a=2 b=1, 30 µs    filed under (a, b=1) and (b, a=2)    so `a` costs the first 60 µs
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from tenspeed.cost.matmul import keeping_fidelity
from tenspeed.cost.tuned import LAUNCH_NS
from tenspeed.explain.findings import edits, savings
from tenspeed.explain.findings.cause import Cause, Timed
from tenspeed.ops import choices
from tenspeed.ops.choices import ACTIVATION, CORES, MEMORY
from tenspeed.units import count, duration

_MUCH_SLOWER = 1.25  # times the twin's time, plus a start; reruns of one op differ by a few %
_MOST_COMPARED = 400  # distinct ops, those with most to gain: reading their settings is slow
_MOST_VARIED = 200  # settings among like ops, since the search is quadratic in them
_UNSET = "None"
_LONGEST_VALUE = 80  # characters of a setting that are shown


class _Calls:
    """The sites of one distinct op."""

    def __init__(self, ops: list[Timed]) -> None:
        self.ops, self.site = ops, ops[0].site
        times = [one.left_ns for one in ops]
        self.least_ns, self.most_ns = min(times), max(times)
        self.total_ns = sum(one.left_ns * len(one.site.ids) for one in ops)
        self.mean_ns = self.total_ns / sum(len(one.site.ids) for one in ops)

    @cached_property
    def settings(self) -> dict[str, str]:
        return choices.settings_of(self.site.op) | {CORES: str(self.site.cores)}

    def is_slower_than(self, other: "_Calls") -> bool:
        """In every site, so that one odd call is not blamed on a setting."""
        return self.least_ns > _MUCH_SLOWER * other.most_ns + LAUNCH_NS


def costly_setting(ops: Sequence[Timed]) -> Iterator[Cause]:
    for alike in _worth_comparing(ops):
        for slow, (setting, twin) in _fastest_twins(alike).items():
            yield from _causes(slow, twin, setting)


def _worth_comparing(ops: Sequence[Timed]) -> Iterator[list[_Calls]]:
    """Distinct ops of one name and shape, where some are slow; those with most to gain first."""
    by_shape: dict[tuple[str, str], list[Timed]] = defaultdict(list)
    for one in ops:
        # With no floor, the work may depend on data, as a sparse matmul's does.
        if one.site.sound and not one.site.work.unknown:
            by_shape[one.site.name, one.site.work.shape].append(one)
    gains = []
    for alike in by_shape.values():
        least_ns = min(one.left_ns for one in alike)
        limit_ns = _MUCH_SLOWER * least_ns + LAUNCH_NS
        slow = [one for one in alike if one.left_ns > limit_ns]
        if slow:
            gains.append((sum((one.left_ns - least_ns) * len(one.site.ids) for one in slow), alike))

    room = _MOST_COMPARED
    for _, alike in sorted(gains, key=lambda pair: -pair[0]):
        distinct: dict[tuple[int, int], list[Timed]] = defaultdict(list)
        for one in alike:
            distinct[one.site.op.signature, one.site.cores].append(one)
        kinds = sorted(distinct.values(), key=lambda sites: sites[0].left_ns)
        if len(kinds) > room:  # the fastest and the slowest
            kinds = kinds[: room // 2] + kinds[-(room // 2) :]
        yield [_Calls(sites) for sites in kinds]
        if (room := room - len(kinds)) < 2:
            return


def _fastest_twins(alike: list[_Calls]) -> dict[_Calls, tuple[str, _Calls]]:
    """For each op that has a much faster twin: the setting, and the fastest such twin."""
    names = dict.fromkeys(name for calls in alike for name in calls.settings)
    varied = [name for name in names if len({calls.settings.get(name) for calls in alike}) > 1]
    if len(varied) > _MOST_VARIED:
        return {}

    twins: dict[_Calls, tuple[str, _Calls]] = {}
    for setting in varied:
        if not choices.is_a_choice(alike[0].site.op, setting):
            continue
        # `use_multicore` changes the cores too, and that is not a second difference.
        own = {setting, CORES} if choices.sets_the_cores(setting) else {setting}
        files: dict[object, list[_Calls]] = defaultdict(list)
        for calls in alike:
            others = tuple(calls.settings.get(name) for name in varied if name not in own)
            files[_work(calls), others].append(calls)
        for filed in files.values():
            twin = min(filed, key=lambda calls: calls.mean_ns)
            for slow in filed:
                differs = slow.settings.get(setting) != twin.settings.get(setting)
                is_best = slow not in twins or twin.mean_ns < twins[slow][1].mean_ns
                if differs and is_best and slow.is_slower_than(twin):
                    twins[slow] = setting, twin
    return twins


def _work(calls: _Calls) -> tuple[object, ...]:
    """Equal for ops that compute the same. Floats of any width do; integers are another matter."""
    op, work = calls.site.op, calls.site.work
    tensors = tuple((t.shape, "FLOAT" in t.dtype) for t in (*op.inputs, *op.outputs))
    return tensors, work.flops, work.useful_flops, work.vector_cycles


def _causes(slow: _Calls, twin: _Calls, setting: str) -> Iterator[Cause]:
    has, better = _value(slow, setting), _value(twin, setting)
    cores = ""
    if setting != CORES and slow.site.cores != twin.site.cores:
        cores = f" on {count(twin.site.cores, 'core')}"
    keep = keeping_fidelity(slow.site.op) if choices.sets_the_cores(setting) else ""
    for one in slow.ops:
        evidence = (
            f"ID {one.site.ids[0]} ({one.site.work.shape}) takes {duration(one.left_ns)} with "
            f"{setting}={has}. ID {twin.site.ids[0]} differs only in {setting}={better}, and takes "
            f"{duration(twin.mean_ns)}{cores}."
        )
        yield Cause(
            f"Slowed by its {setting}",
            [one.site],
            [evidence],
            _change(setting, has, better) + keep,
            partial(savings.down_to, ns=twin.mean_ns),
            changes_numerics=setting == ACTIVATION or choices.sets_the_precision(setting),
            twin=twin.site,
            # To drop an activation is no cure.
            edit=None
            if setting == ACTIVATION
            else partial(edits.like_its_twin, one.site, twin.site),
            tunes=True,
        )


def _value(calls: _Calls, setting: str) -> str:
    value = calls.settings.get(setting, _UNSET)[:_LONGEST_VALUE]
    return value.capitalize() if value in ("true", "false") else value


def _change(setting: str, has: str, better: str) -> str:
    if setting == ACTIVATION and better == _UNSET:
        fast = ", or in its approximate form" if has == "GELU" else ""
        return f"If the model needs the {has}, time it as an op of its own{fast}."
    if setting == ACTIVATION:
        return f"Use {better} only if the model allows it: that is another function."
    if setting == CORES:
        return f"Give it the other's grid or shards, of {better} cores."
    if setting == MEMORY:
        return "Give its tensors the other's memory_config, if there is room."
    if setting == choices.TYPE:
        return "Give its tensors the other's dtype."
    if setting == choices.FIDELITY:
        return f"Set math_fidelity=ttnn.MathFidelity.{better}."
    return f"Set {setting}={better}."
