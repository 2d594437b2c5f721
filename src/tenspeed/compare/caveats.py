"""What a reader of a diff should know before trusting its verdict."""

from statistics import fmean

import polars as pl
from polars import col

from tenspeed.compare.one_repeat import sizes
from tenspeed.compare.pairs import RunSet
from tenspeed.compare.sample import Sample
from tenspeed.units import count, duration, listing, percent

_MAX_RANGE_OF_REPEATS = 0.05  # runs of one side that differ by more may be of different builds
_MIN_GAP_CHANGE = 0.02  # of the kernel time; a smaller change in the gaps is not worth a warning
_MIN_GAP_CHANGE_OF_GAPS = 0.5  # nor is one under this share of the gaps, which are noisy
_MIN_PAIRED_SHARE = 0.5  # of the shorter side's ops; with fewer, these may be different models
_MAX_OPS_RATIO = 2  # a side with over this many times the other's ops may have done more work
_MAX_RESIZED_SHARE = 0.5  # of the paired ops' time; tuning resizes a few ops, another batch most

Sides = tuple[list[Sample], list[Sample]]


def caveats(
    sides: Sides, run_sets: tuple[RunSet, RunSet], rows: pl.DataFrame, left_out: int
) -> list[str]:
    """`rows` are the paired ops, of which `left_out` lack a time."""
    samples = [sample for side in sides for sample in side]
    notes = [warning for sample in samples for warning in sample.warnings]
    notes += [warning for one in run_sets for warning in one.warnings]
    notes += _about_layers(sides, one_repeat=run_sets[0].one_repeat)
    for name, side in zip(("before", "after"), run_sets, strict=True):
        totals = side.totals_ns
        if totals and max(totals) > min(totals) * (1 + _MAX_RANGE_OF_REPEATS):
            notes.append(
                f"The runs {name} take from {duration(min(totals))} to {duration(max(totals))}, "
                "and that counts as noise. If the folder mixes builds, keep the runs of one."
            )
    if len(hardware := [*dict.fromkeys(sample.hardware for sample in samples)]) > 1:
        notes.append(f"The runs are from different hardware: {', '.join(hardware)}.")
    if len({sample.kind == "replay" for sample in samples}) > 1:
        notes.append("Only some of the runs have a replay. Collectives take longer without one.")
    notes += _about_workloads(*run_sets, rows)
    both = rows.select("old_ns", "ns", "old_partial", "partial").drop_nulls()
    if partial := (both["old_partial"] | both["partial"]).sum():
        notes.append(
            f"Some chip has no time for {count(int(partial), 'op')} of {len(rows):,}. It may be "
            "the slowest, so those are taken as unchanged unless the other chips are far slower."
        )
    if left_out:
        notes.append(f"Left out of both sides, for lack of a time on one: {count(left_out, 'op')}.")
    # Gaps are summed over a pass, so both sides must have all of one.
    if not (run_sets[0].one_repeat or left_out) and all(one.kind == "replay" for one in samples):
        notes += _about_gaps(sides, float(run_sets[0].slots["ns"].sum()))
    return [*dict.fromkeys(notes)]


def _about_layers(sides: Sides, *, one_repeat: bool) -> list[str]:
    counts = [[*dict.fromkeys(len(sample.stack) for sample in side)] for side in sides]
    numbers = {*counts[0], *counts[1]}
    if len(numbers) == 1 or 0 in numbers:
        return []
    times = " and ".join(listing([*map(str, side)], 4) for side in counts)
    outcome = (
        "so one repeat is compared, and the head and tail are left out"
        if one_repeat
        else "but the repeats are not the same work, so the wholes are compared"
    )
    lead = "The runs repeat their layers a different number of times"
    return [f"{lead} (before and after: {times}), {outcome}."]


def _about_workloads(old: RunSet, new: RunSet, rows: pl.DataFrame) -> list[str]:
    pairs = rows.select("old_desc", "desc", "old_ns").drop_nulls(["old_desc", "desc"])
    fewer, more = sorted(len(side.slots) for side in (old, new))
    if len(pairs) < _MIN_PAIRED_SHARE * fewer:
        return [f"The sides share only {count(len(pairs), 'op')}. Are they one model?"]
    kinds = pairs.group_by("old_desc", "desc").agg(col("old_ns").sum())
    resized_ns = sum(
        ns
        for before, after, ns in kinds.iter_rows()
        if sizes(old.first.descriptions[before]) != sizes(new.first.descriptions[after])
    )
    total_ns = float(kinds["old_ns"].sum())
    if resized_ns > _MAX_RESIZED_SHARE * total_ns:
        return [
            f"Ops that take {percent(100 * resized_ns / total_ns)} of the time have other shapes "
            "after. If the batch or the sequence length changed, these are different workloads."
        ]
    if more > _MAX_OPS_RATIO * fewer:
        return [
            f"There are {count(len(old.slots), 'op')} before and {len(new.slots):,} after. If one "
            "run was cut short or lost rows, or they are different workloads, ignore the verdict."
        ]
    return []


def _about_gaps(sides: Sides, kernel_ns: float) -> list[str]:
    then, now = (fmean(sample.gaps_ns for sample in side) for side in sides)
    if abs(now - then) <= max(_MIN_GAP_CHANGE * kernel_ns, _MIN_GAP_CHANGE_OF_GAPS * then):
        return []
    return [
        f"The gaps went from {duration(then)} to {duration(now)} a pass. The verdict is on kernel "
        "time alone; `tenspeed layers` lists the gaps."
    ]
