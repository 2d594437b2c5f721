"""The `Trace` that every command works from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from tenspeed.ops.description import Description
from tenspeed.trace.chip import Chip
from tenspeed.trace.passes import Pass, find_passes
from tenspeed.trace.phases import PhaseStep, find_steps
from tenspeed.trace.places import Place, labels_of
from tenspeed.trace.plan import Plan, PlanMatch
from tenspeed.trace.regions import Region, Signpost, find_regions, signposts_of
from tenspeed.trace.table import COUNTER, SIMULATED


@dataclass(frozen=True, eq=False)
class Trace:
    """One profiled run. `sources`, `arch`, `devices` and `warnings` are public.

    `rows` has one row per chip per op, and `ops` one per op, host op and signpost, in the order of
    execution. Both have:

    - `position`: the op's place in `ops`
    - `id`, `kind` (device, host or signpost), `name`, `category`, `collective`
    - `desc`: an index into `descriptions`; `signature`: equal for repeats of one op
    - `chip`, `sub_device`, `cores`, `available_cores`, `call_count`, `trace_id`, `replay`, `loc`
    - `set_up`: the kind of set-up that a compiler marked it as; `beside`: it is the DRAM prefetcher
    - `kernel_ns`, `gap_ns`, `host_ns`: null where missing or not to be believed
    - `overlaps`: the gap is null because the op began before the last one ended
    - `gap_from_cycles`: the file has a gap of 0, and `gap_ns` is the wait that its cycles show
    - `place`, `step`: indices into `places` and `plan.steps`; null where they are not known
    - `firmware_ns`, `skew_ns`: as in the file
    - `start_ns`: the kernel's start, comparable within one chip only; `steps_back`, `corrupt`

    `ops` adds `chips`, `chip_min_ns`, `chip_mean_ns`, `chip_max_ns`, `chip_gap_ns` (the gap on the
    chip that `id` names), `compile_ns` (the part of the gap that looks like compilation),
    `host_before_ns` (host ops since the last device op) and `shapes_doubtful`.

    These tell of rows that the file lacks:

    - `follows_hole`: the clock proves that rows of this chip are missing just before this one
    - `unreplayed_after`: how many calls were captured straight after this one, and never replayed
    - `skipped` (`ops` only): how many call numbers just before this one belong to no op
    - `starts_late` (`ops` only): this is the file's first device op, but not the run's
    """

    sources: tuple[str, ...]
    chip: Chip
    devices: int
    warnings: tuple[str, ...]
    rows: pl.DataFrame = field(repr=False)
    ops: pl.DataFrame = field(repr=False)
    descriptions: list[Description] = field(repr=False)
    lost: frozenset[int] = field(repr=False)  # the `Description.signature`s that replays lack
    details: pl.DataFrame | None = field(repr=False)  # `id`, and the file's other columns as text
    measured: bool = True  # False for a plan, whose every time is null
    plan: Plan | None = field(default=None, repr=False)  # its own, or one that it was aligned with
    places: Sequence[Place] = field(default=(), repr=False)
    match: PlanMatch | None = None  # if it was aligned with a plan
    left_out: str | None = None  # in words, what `without_set_up` took from it
    has_phases: bool = True  # False to take no notice of them
    known_passes: list[Pass] | None = field(default=None, repr=False)  # if not to be searched for

    @property
    def arch(self) -> str | None:
        return self.chip.arch

    @property
    def submeshes(self) -> int:
        """How many were merged; 1 if none were."""
        if "submesh" not in self.rows.columns:
            return 1
        return self.rows["submesh"].filter(self.rows["submesh"] >= 0).n_unique()

    @property
    def counters(self) -> dict[str, str]:
        """The title of each hardware counter that the file has values for, and its column."""
        return {c.removeprefix(COUNTER): c for c in self.ops.columns if c.startswith(COUNTER)}

    @staticmethod
    def is_simulated(title: str) -> bool:
        """Whether a column holds tt-npe's estimate, and not a measurement."""
        return bool(SIMULATED.match(title))

    @cached_property
    def place_labels(self) -> list[str]:
        """For each of `places`, its `file:line` and any callers that tell it from the others."""
        placed = self.ops.filter(pl.col("place").is_not_null())
        ops = placed.group_by("place").agg(pl.col("signature").unique()).rows()
        return labels_of(self.places, {place: set(signatures) for place, signatures in ops})

    @cached_property
    def passes(self) -> list[Pass]:
        return self.known_passes or find_passes(self.ops, None if self.measured else self.plan)

    @cached_property
    def signposts(self) -> list[Signpost]:
        return signposts_of(self.ops)

    @cached_property
    def regions(self) -> list[Region]:
        return find_regions(self.signposts, len(self.ops))

    @cached_property
    def steps(self) -> list[PhaseStep]:
        """Of prefill and decode."""
        return find_steps(self.signposts, self.regions) if self.has_phases else []
