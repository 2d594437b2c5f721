"""Which op of a plan reads which result, for the rules in `lifetimes.py`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import polars as pl

from tenspeed.explain.findings.finding import Finding
from tenspeed.ops.family import Family
from tenspeed.trace.model import Trace
from tenspeed.trace.plan import Plan
from tenspeed.units import count


class Uses:
    """The plan's dataflow, and which of its steps are in scope."""

    def __init__(self, trace: Trace, plan: Plan, ops: pl.DataFrame) -> None:
        self.trace, self.plan = trace, plan
        self.ids: dict[int, list[int]] = defaultdict(list)  # of each step's ops in scope
        self.time_ns: Counter[int] = Counter()
        for step, row, ns in ops.select("step", "id", "kernel_ns").drop_nulls("step").rows():
            self.ids[step].append(row)
            self.time_ns[step] += ns or 0
        self.readers: dict[int | None, list[tuple[int, int]]] = defaultdict(list)  # step, input
        self.last_use: dict[int | None, int] = {}  # of each buffer
        for number, step in enumerate(plan.steps):
            self.last_use.update(dict.fromkeys(step.inputs, number))
            for slot, maker in enumerate(step.makers):
                self.readers[maker].append((number, slot))
        for one in plan.transfers:
            self.last_use[one.buffer] = max(self.last_use.get(one.buffer, 0), one.steps_before - 1)
        self.read_back = {one.maker for one in plan.transfers if one.to_host}
        ends = (trace.ops["step"][one.stop - 1] for one in trace.passes)
        self.pass_ends = {*ends, len(plan.steps) - 1} - {None}

    def family(self, number: int) -> Family:
        return self.plan.programs[self.plan.steps[number].program].description.family

    def line(self, place: int | None) -> str:
        return "an unknown line" if place is None else self.trace.place_labels[place]

    def site(self, number: int) -> tuple[int, str]:
        """Equal for the same op of the same line, in every layer and pass."""
        return self.plan.steps[number].program, self.line(self.plan.steps[number].place)

    def is_read(self, number: int) -> bool:
        return number in self.readers or number in self.read_back

    def surely(self, is_unused: Callable[[int], object]) -> list[int]:
        """The steps in scope whose result `is_unused`, and not only because the plan stops.

        A result that is alive where it stops, as at a check of values, may have had uses to come.
        It counts if the same op of the same line, as in the warm-up, made one that was dropped.
        """
        steps, site = self.plan.steps, self.site
        stops = [failure.clock for failure in self.plan.failures]

        def is_cut_off(number: int) -> bool:
            made = (self.plan.buffers[n] for n in steps[number].outputs if n is not None)
            return any(one.born <= stop < (one.freed or math.inf) for one in made for stop in stops)

        unused = [number for number in self.ids if is_unused(number)]
        doubted = {site(number) for number in unused if is_cut_off(number)}
        for number in range(len(steps)):
            if doubted and site(number) in doubted and not is_cut_off(number) and is_unused(number):
                doubted.remove(site(number))
        return [number for number in unused if site(number) not in doubted]

    def finding(
        self,
        rule: str,
        topic: str,
        steps: Iterable[int],
        evidence: str,
        change: str,
        *,
        saves: bool,
        example: int | None = None,
    ) -> Finding:
        """If it `saves`, those steps go away. `example` is the step whose line is to change."""
        unique = set(steps)
        ids = sorted(row for step in unique for row in self.ids[step])
        saving = sum(self.time_ns[step] for step in unique) if saves else 0
        title = f"{topic} ({count(len(ids), 'op')})"
        found = Finding(rule, title, evidence, change, tuple(ids), int(saving), False)
        return found if example is None else replace(found, example_id=self.ids[example][0])
