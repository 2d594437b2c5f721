"""Giving a measured trace the lines and steps of a plan.

docs/reference/source-lines.md has the rules.
"""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.errors import TenspeedError
from tenspeed.trace.folders import plan_at
from tenspeed.trace.likeness import Look, look_of, looks_of, possible_nodes
from tenspeed.trace.model import Trace
from tenspeed.trace.places import Place, labels_of
from tenspeed.trace.plan import Plan, PlanMatch
from tenspeed.trace.plan_file import open_plan
from tenspeed.units import count, percent

# The plan is of another model if under this share of the trace's ops match, and of its own too.
_MIN_SHARE = 0.5
_LOW_PERCENT = 80  # of ops or of time; less gets a warning
_MAX_RESIZED_SHARE = 0.1  # of matched ops; a few have stale shapes that nothing gave away


def with_plan(trace: Trace, source: str | os.PathLike[str]) -> Trace:
    if not (path := plan_at(source)):
        why = "it is not a plan" if Path(source).exists() else "there is no such file or folder"
        raise TenspeedError(f"{source}: {why}. Give --plan a file that `tenspeed plan` wrote.")
    plan = open_plan(path)
    if not plan.steps:
        raise TenspeedError(f"{plan.name}: the plan has no ops. Make it again.")
    device = trace.ops.filter(kind="device")
    if device["call"].is_unique().all() and not device["replay"].count():
        device = device.sort("call")  # the file may have been sorted
    programs = [look_of(program.description) for program in plan.programs]
    numbers: dict[tuple[int | None, Look], int] = {}
    planned = [numbers.setdefault((s.place, programs[s.program]), len(numbers)) for s in plan.steps]
    places, nodes = [place for place, _ in numbers], [look for _, look in numbers]
    looks = looks_of(trace.descriptions, device["desc"].unique().to_list(), plan)
    ops = [(looks[desc], stale) for desc, stale in device.select("desc", "shapes_doubtful").rows()]

    found = possible_nodes(ops, planned, nodes)
    every_place, matches = _matches(found, planned, places, nodes, plan)
    table = pl.DataFrame(matches, {"place": pl.Int64, "step": pl.Int64}, orient="row")
    other_call, moved = _disagreements(device["place"], trace.places, table["place"], every_place)
    matched = pl.Series([match != (None, None) for match in matches]) & ~other_call
    # A line that `profile` recorded is a fact: it stands, and a step of another call goes.
    table = table.select(
        place=pl.coalesce(device["place"] + len(every_place), "place"),
        step=pl.when(~other_call).then(col("step")),
    )

    steps = table["step"].to_list()
    met = {node for choice in found for node in choice}
    if matched.sum() < _MIN_SHARE * len(ops) and len(met) <= _MIN_SHARE * len(nodes):
        raise TenspeedError(
            f"{plan.name}: it seems to be a plan of another model, since it matches only "
            f"{matched.sum():,} of the {len(ops):,} ops of {trace.sources[0]}. Plan the workload "
            "that was profiled, at the same commit."
        )
    resized = sum(
        step is not None and not stale and look.shapes != nodes[planned[step]].shapes
        for (look, stale), step in zip(ops, steps, strict=True)
    )
    times = device["kernel_ns"]
    match = PlanMatch(
        len(ops), int(matched.sum()), int(times.sum()), int(times.filter(matched).sum()), resized
    )
    table = table.with_columns(device["position"])
    rows, joined = (
        part.drop("place", "step").join(table, on="position", how="left", maintain_order="left")
        for part in (trace.rows, trace.ops)
    )
    return replace(
        trace,
        rows=rows,
        ops=joined,
        plan=plan,
        match=match,
        places=[*every_place, *trace.places],
        warnings=(*trace.warnings, *_warnings(match, plan, int((other_call | moved).sum()))),
    )


def _matches(
    found: list[tuple[int, ...]],
    planned: list[int],
    places: list[int | None],
    nodes: list[Look],
    plan: Plan,
) -> tuple[list[Place], list[tuple[int | None, int | None]]]:
    """All places, and each op's place and step. Of several stacks it gets the frames that they
    share, as a further place, and a step only if they have one label."""
    work = defaultdict(set)
    for place, node in zip(places, nodes, strict=True):
        work[-1 if place is None else place].add(node)
    labels = labels_of(plan.places, work)
    added: dict[Place, int] = {}

    @cache
    def shared(choice: tuple[int, ...]) -> tuple[int | None, bool]:
        numbers = {places[node] for node in choice}
        if len(numbers) <= 1:
            return next(iter(numbers), None), bool(numbers)
        stacks = [plan.places[number] for number in numbers if number is not None]
        levels = zip(*(stack.frames for stack in stacks), strict=False)
        frames = tuple(level[0] for level in takewhile(lambda level: len({*level}) == 1, levels))
        if None in numbers or not frames or len({stack.call for stack in stacks}) > 1:
            return None, False
        number = added.setdefault(Place(stacks[0].call, frames), len(plan.places) + len(added))
        return number, len({labels[n] for n in numbers if n is not None}) == 1

    cursor = _Cursor(planned)
    matches = []
    for choice in found:
        place, has_step = shared(choice)
        matches.append((place, cursor.go_to(choice) if has_step else None))
    return [*plan.places, *added], matches


class _Cursor:
    """Moves through the plan's steps. A node has one in each layer and pass, and the nearest one
    that follows the same node as in the trace is taken."""

    def __init__(self, planned: list[int]) -> None:
        self.planned, self.at = planned, -1
        self.steps: dict[tuple[int | None, int], list[int]] = defaultdict(list)
        for step, node in enumerate(planned):
            self.steps[None, node].append(step)
            self.steps[planned[step - 1], node].append(step)

    def go_to(self, choice: tuple[int, ...]) -> int:
        if self.at + 1 < len(self.planned) and self.planned[self.at + 1] in choice:
            self.at += 1
            return self.at
        ahead, behind = [], []
        for node in choice:
            steps = self.steps.get((self.planned[self.at], node)) or self.steps[None, node]
            n = bisect_right(steps, self.at)
            ahead += steps[n : n + 1]
            behind += steps[-1:]
        self.at = min(ahead) if ahead else max(behind)
        return self.at


def _disagreements(
    recorded: pl.Series, theirs: Sequence[Place], planned: pl.Series, ours: Sequence[Place]
) -> tuple[pl.Series, pl.Series]:
    """For each op, whether `profile` saw another call than the plan has, and another line."""

    def differ(text: Callable[[Place], str]) -> pl.Series:
        seen, expected = (pl.Series([*map(text, side)], dtype=pl.String) for side in (theirs, ours))
        return (seen.gather(recorded) != expected.gather(planned)).fill_null(False)

    return differ(lambda p: f"{p.call} {p.frame.text}"), differ(lambda p: str(p.frame.line))


def _warnings(match: PlanMatch, plan: Plan, ops_elsewhere: int) -> list[str]:
    warnings = []
    if min(match.ops_percent, match.time_percent) < _LOW_PERCENT:
        cause = "It is unfinished" if plan.failure else "It may be of other code or other sizes"
        warnings.append(f"{match.sentence} {cause}, so the other ops have no line from it.")
    if ops_elsewhere:
        warnings.append(
            f"{plan.name}: it seems to be of other code than was profiled, since it has "
            f"{count(ops_elsewhere, 'op')} on other lines. Figures of memory, and which op reads "
            "which, are the plan's. Plan the commit that was profiled."
        )
    if match.resized_ops > _MAX_RESIZED_SHARE * match.matched_ops:
        warnings.append(
            f"{plan.name}: {percent(100 * match.resized_ops / match.matched_ops)} of the matched "
            "ops have other shapes in it. Their lines hold, but figures of memory are the plan's. "
            "Plan at the sizes that were profiled."
        )
    return warnings
