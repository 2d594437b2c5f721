"""Whether one set of runs is slower than another, and which ops made it so."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

import polars as pl
from polars import col

from tenspeed.compare.chance import interval, with_chance
from tenspeed.compare.differences import Difference, differences
from tenspeed.compare.pairs import Work, paired, repeat_unequally, untimed, work_of
from tenspeed.compare.sample import Sample, samples_of
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import Method
from tenspeed.trace.model import Trace
from tenspeed.units import count, duration, listing

_WORTH_A_VERDICT = 0.001  # of the whole, for changes to single ops
_DRIFTS = 0.03  # a machine may differ from itself by this much on another day
_MIXED = 0.05  # between the totals of runs that should be repeats
_GAPS_MATTER = 0.02  # of the kernel time


@dataclass(frozen=True)
class Change:
    """The calls of one op that changed alike. Times are their sums, in the work compared."""

    name: str
    kind: str  # slower, faster, added or removed
    delta_ns: float
    before_ns: float | None
    after_ns: float | None
    calls: int
    category: str
    shape: str
    layers: list[str]
    before_id: int | None
    after_id: int | None
    differences: list[Difference]


@dataclass(frozen=True, eq=False)
class Diff:
    """All is public but `before` and `after`."""

    verdict: str  # faster, slower or same
    before_ns: float
    after_ns: float
    interval_ns: tuple[float, float]  # of after less before
    changes_interval_ns: tuple[float, float]  # of the sum of `changes`
    one_repeat: bool
    changes: list[Change]
    layers: pl.DataFrame = field(repr=False)  # `name`, `before_ns`, `after_ns`, `delta_ns`
    categories: pl.DataFrame = field(repr=False)
    ops: dict[str, int]  # how many are paired, added and removed
    warnings: tuple[str, ...]
    before: list[Sample] = field(repr=False)
    after: list[Sample] = field(repr=False)


def diff(
    before: Trace | Iterable[Trace],
    after: Trace | Iterable[Trace],
    *,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
) -> Diff:
    """What `tenspeed diff` shows. Each side is a run, or repeated runs."""
    method = Method(None, start_signpost, end_signpost)
    sides = samples_of(before, method), samples_of(after, method)
    one_repeat = repeat_unequally([*sides[0], *sides[1]])
    old, new = (work_of(side, one_repeat=one_repeat) for side in sides)
    rows = paired(old, new)
    added, removed = rows["old_slot"].null_count(), rows["slot"].null_count()
    ops = {"paired": len(rows) - added - removed, "added": added, "removed": removed}

    timed = rows.filter(~untimed(old, new)).with_columns(
        delta=col("ns").fill_null(0) - col("old_ns").fill_null(0)
    )
    before_ns, after_ns = (float(timed[column].sum()) for column in ("old_ns", "ns"))
    if not (before_ns and after_ns):
        raise TenspeedError(
            f"{old.first.source} and {new.first.source}: no op has a time on both sides. Profile "
            "again, with a larger --op-support-count."
        )
    timed = with_chance(timed, old, new)
    real = timed.filter("beyond")
    whole, own = interval(timed, (old, new)), interval(real)
    verdict = _verdict(whole, own, before_ns)
    warnings = _warnings(sides, (old, new), ops, len(rows) - len(timed), one_repeat)
    unexplained = abs(sum(own)) < abs(sum(whole)) / 2 < _DRIFTS * before_ns
    if verdict != "same" and unexplained and min(old.runs, new.runs) == 1:
        warnings.append(
            "A small change spread over many ops can be the machine's drift, which one run does "
            "not show. Repeat the runs, and give a folder for each side."
        )
    return Diff(
        verdict=verdict,
        before_ns=before_ns,
        after_ns=after_ns,
        interval_ns=whole,
        changes_interval_ns=own,
        one_repeat=one_repeat,
        changes=_changes(real, old, new),
        layers=_sums(timed, "title"),
        categories=_sums(timed, "category").sort(-col("delta_ns").abs(), "name"),
        ops=ops,
        warnings=tuple(warnings),
        before=sides[0],
        after=sides[1],
    )


def _verdict(whole: tuple[float, float], changes: tuple[float, float], before_ns: float) -> str:
    """One op that is surely slower makes the run so, though the others' noise may hide it."""
    least = _WORTH_A_VERDICT * before_ns
    if whole[0] > 0 or (changes[0] > least and sum(whole) > 0):
        return "slower"
    if whole[1] < 0 or (changes[1] < -least and sum(whole) < 0):
        return "faster"
    return "same"


def _changes(rows: pl.DataFrame, old: Work, new: Work) -> list[Change]:
    kind = (
        pl.when(col("old_slot").is_null()).then(pl.lit("added"))
        .when(col("slot").is_null()).then(pl.lit("removed"))
        .when(col("delta").sum().over("pair") > 0).then(pl.lit("slower"))
        .otherwise(pl.lit("faster"))
    )  # fmt: skip
    either = [pl.coalesce(fact, f"old_{fact}") for fact in ("name", "category", "shape")]
    # A pair is told apart by all that changed about it; a lone op by its name and shape.
    alike = pl.when(col("kind").is_in(["slower", "faster"])).then(
        pl.struct("old_signature", "signature")
    )
    merged = (
        rows.with_columns(*either, kind=kind)
        .group_by("kind", "name", "category", "shape", alike.alias("alike"), maintain_order=True)
        .agg(
            col("old_id", "id", "old_desc", "desc", "old_cores", "cores").first(),
            col("old_ns", "ns", "delta").sum(),
            pl.coalesce("title", "old_title").unique(maintain_order=True),
            calls=pl.len(),
        )
        .sort(-col("delta").abs(), maintain_order=True)
    )
    changes = []
    for row in merged.iter_rows(named=True):
        ops = [
            work.first.descriptions[index]
            for work, index in ((old, row["old_desc"]), (new, row["desc"]))
            if index is not None
        ]
        cores = row["old_cores"], row["cores"]
        changes.append(
            Change(
                name=row["name"],
                kind=row["kind"],
                delta_ns=row["delta"],
                before_ns=None if row["old_id"] is None else row["old_ns"],
                after_ns=None if row["id"] is None else row["ns"],
                calls=row["calls"],
                category=row["category"],
                shape=row["shape"],
                layers=row["title"],
                before_id=row["old_id"],
                after_id=row["id"],
                differences=differences(ops[0], ops[1], cores) if len(ops) == 2 else [],
            )
        )
    return changes


def _sums(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.group_by(name=pl.coalesce(by, f"old_{by}"), maintain_order=True).agg(
        before_ns=col("old_ns").sum(), after_ns=col("ns").sum(), delta_ns=col("delta").sum()
    )


def _warnings(
    sides: tuple[list[Sample], list[Sample]],
    works: tuple[Work, Work],
    ops: dict[str, int],
    left_out: int,
    one_repeat: bool,
) -> list[str]:
    samples = [sample for side in sides for sample in side]
    notes = [warning for sample in samples for warning in sample.warnings]
    notes += [warning for work in works for warning in work.warnings]
    if one_repeat:
        times = " and ".join(
            listing([*dict.fromkeys(str(len(sample.stack)) for sample in side)], 4)
            for side in sides
        )
        notes.append(
            f"The runs repeat their layers a different number of times (before and after: {times})"
            ", so one repeat is compared, and the head and tail are left out."
        )
    for name, side in zip(("before", "after"), sides, strict=True):
        totals = sorted(sum(filter(None, sample.times_ns)) for sample in side)
        if totals[-1] > totals[0] * (1 + _MIXED):
            notes.append(
                f"The runs {name} take from {duration(totals[0])} to {duration(totals[-1])}, and "
                "that counts as noise. If the folder mixes builds, keep the runs of one."
            )
    if len(hardware := [*dict.fromkeys(sample.hardware for sample in samples)]) > 1:
        notes.append(f"The runs are from different hardware: {', '.join(hardware)}.")
    if len({sample.kind == "replay" for sample in samples}) > 1:
        notes.append("Only some of the runs have a replay. Collectives take longer without one.")
    if ops["paired"] < min(len(work.slots) for work in works) / 2:
        notes.append(f"The sides share only {count(ops['paired'], 'op')}. Are they one model?")
    if left_out:
        notes.append(f"Left out of both sides, for lack of a time on one: {count(left_out, 'op')}.")
    if not one_repeat and all(sample.kind == "replay" for sample in samples):
        then, now = (fmean(sample.gaps_ns for sample in side) for side in sides)
        if abs(now - then) > max(_GAPS_MATTER * float(works[0].slots["ns"].sum()), then / 2):
            notes.append(
                f"The gaps went from {duration(then)} to {duration(now)} a pass. The verdict is "
                "on kernel time alone; `tenspeed layers` lists the gaps."
            )
    return [*dict.fromkeys(notes)]
