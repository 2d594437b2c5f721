"""Whether one set of runs is slower than another, and which ops made it so."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from polars import col

from tenspeed.analysis.compare import noise
from tenspeed.analysis.compare.differences import Difference, differences
from tenspeed.analysis.compare.pairs import Work, paired, work_of
from tenspeed.analysis.compare.sample import Sample, samples_of
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import KERNEL, Method
from tenspeed.trace.model import Trace
from tenspeed.units import count, listing

_CHANCE = 0.005  # on each side of an interval, which is so one of 99%
_DRIFT = 0.002  # of a whole run from the next; five real runs of a sweep had 0.17%
_BLIND_SPREAD = 0.02  # of one call, with nothing to learn from; the same runs had 1.6%
_WORTH_A_VERDICT = 0.001  # of the whole, for changes to single ops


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
    layers = {len(sample.stack) for side in sides for sample in side}
    one_repeat = len(layers) > 1 and 0 not in layers
    old, new = (work_of(side, one_repeat=one_repeat) for side in sides)
    rows = paired(old, new)
    added, removed = rows["old_slot"].null_count(), rows["slot"].null_count()
    ops = {"paired": len(rows) - added - removed, "added": added, "removed": removed}

    untimed = (col("ns").is_null() & col("slot").is_not_null()) | (
        col("old_ns").is_null() & col("old_slot").is_not_null()
    )
    timed = rows.filter(~untimed).with_columns(
        delta=col("ns").fill_null(0) - col("old_ns").fill_null(0)
    )
    before_ns, after_ns = (float(timed[column].sum()) for column in ("old_ns", "ns"))
    if not (before_ns and after_ns):
        raise TenspeedError(
            f"{old.first.source} and {new.first.source}: no op has a time on both sides. Profile "
            "again, with a larger --op-support-count."
        )
    timed = _with_noise(timed, old, new)
    real = timed.filter("real")
    drift = (_DRIFT * before_ns) ** 2 * sum(1 / len(side) for side in sides)
    reach = max(_reach(timed, drift), _reach_of_runs(old, new))
    interval = _around(after_ns - before_ns, reach)
    own = _around(float(real["delta"].sum()), _reach(real, 0))
    return Diff(
        verdict=_verdict(interval, own, before_ns),
        before_ns=before_ns,
        after_ns=after_ns,
        interval_ns=interval,
        changes_interval_ns=own,
        one_repeat=one_repeat,
        changes=_changes(real, old, new),
        layers=_sums(timed, "title"),
        categories=_sums(timed, "category").sort(-col("delta_ns").abs(), "name"),
        ops=ops,
        warnings=_warnings(sides, (old, new), ops, len(rows) - len(timed), one_repeat),
        before=sides[0],
        after=sides[1],
    )


def _verdict(whole: tuple[float, float], changes: tuple[float, float], before_ns: float) -> str:
    """One op that is surely slower makes the run so, though the others' noise may hide it."""
    least = _WORTH_A_VERDICT * before_ns
    if whole[0] > 0 or (changes[0] > least and whole[1] > changes[0]):
        return "slower"
    return "faster" if whole[1] < 0 or (changes[1] < -least and whole[0] < changes[1]) else "same"


def _around(value: float, reach: float) -> tuple[float, float]:
    return value - reach, value + reach


def _with_noise(rows: pl.DataFrame, old: Work, new: Work) -> pl.DataFrame:
    """With each side's `spread` of the row's time, and whether its change is `real`."""
    calls = pl.concat([old.calls.with_columns(unit=-1 - col("unit")), new.calls])
    units, learnt = noise.summary(calls), noise.learn(calls)
    mean = units["mean"].to_numpy()
    repeats = learnt is not None
    if learnt:
        call = learnt.spread_ns(mean, units["squares"].to_numpy(), units["repeats"].to_numpy())
        run = noise.run_spreads(learnt, units)
    else:
        learnt = noise.learn(_unchanged(rows))
        none = np.zeros(len(units))
        call = run = learnt.spread_ns(mean, none, none) if learnt else _BLIND_SPREAD * mean
        call = run = np.minimum(run, _BLIND_SPREAD * mean)  # many of those ops may have changed
    root = np.sqrt(units["runs"].to_numpy())
    spreads = units.select("unit").with_columns(spread=run / root, one=call / root.min())
    old_spreads = spreads.with_columns(unit=-1 - col("unit")).select(pl.all().name.prefix("old_"))
    rows = rows.join(spreads, on="unit", how="left", maintain_order="left").join(
        old_spreads, on="old_unit", how="left", maintain_order="left"
    )

    def limit(spread: pl.Expr, figures: int) -> pl.Expr:
        chance = blind = noise.BLIND_MARGIN[KERNEL] * col("old_ns")
        if learnt:
            chance = learnt.reach(2 * figures) * spread  # it may stray either way
            chance = chance if repeats else pl.min_horizontal(chance, blind)
        least = noise.LEAST_MARGIN[KERNEL] * col("old_ns")
        return pl.max_horizontal(chance, least, noise.ALLOWANCE_NS)

    # The same op in every layer is judged as one, unless the change is in a few layers alone.
    unit = ("old_unit", "unit")
    quieter = pl.min_horizontal("one", "old_one")  # such a change widens its own side's spread
    alone = col("delta").abs() > limit(math.sqrt(2) * quieter, len(rows))
    both = (col("spread") ** 2 + col("old_spread") ** 2).sqrt()
    lead = (
        pl.when(col("delta").count() > 2).then(col("delta").median()).otherwise(col("delta").mean())
    )
    together = lead.abs() > limit(both, rows.n_unique(unit)).mean()
    one_sided = col("slot").is_null() | col("old_slot").is_null()
    return rows.with_columns(real=one_sided | alone | together.over(unit))


def _unchanged(rows: pl.DataFrame) -> pl.DataFrame:
    """Where nothing repeats on either side, most ops that look the same are two calls of one."""
    same = rows.filter(
        col("old_name") == col("name"), col("old_cores").eq_missing(col("cores")), col("old_ns") > 0
    )
    level = (col("ns") / col("old_ns")).median()
    both = same.select(unit="slot", value=pl.concat_list(col("old_ns") * level, "ns"))
    return both.explode("value", empty_as_null=False)


def _reach(rows: pl.DataFrame, more_variance: float) -> float:
    """Half the interval of the rows' sum. One op may stray the same way in every layer."""
    variance = sum(
        rows.group_by(f"{side}unit").agg(sum=col(f"{side}spread").sum())["sum"].pow(2).sum()
        for side in ("old_", "")
    )
    return noise.t_quantile(_CHANCE, 1000) * math.sqrt(float(variance) + more_variance)


def _reach_of_runs(*sides: Work) -> float:
    """The same from the runs' totals, which hold any noise that their ops share."""
    squares, runs = 0.0, []
    for work in sides:
        means = work.calls.drop_nulls().group_by("run", "slot").agg(col("value").mean())
        everywhere = means.filter(pl.len().over("slot") == col("run").n_unique())
        totals = everywhere.group_by("run").agg(col("value").sum())["value"].to_numpy()
        squares += float(totals.var()) * len(totals) if len(totals) else 0
        runs.append(max(1, len(totals)))
    if (freedom := sum(runs) - 2) < 1:
        return 0
    variance = squares / freedom * sum(1 / n for n in runs)
    return noise.t_quantile(_CHANCE, freedom) * math.sqrt(variance)


def _changes(rows: pl.DataFrame, old: Work, new: Work) -> list[Change]:
    unit = ("old_unit", "unit")
    kind = (
        pl.when(col("old_slot").is_null()).then(pl.lit("added"))
        .when(col("slot").is_null()).then(pl.lit("removed"))
        .when(col("delta").sum().over(unit) > 0).then(pl.lit("slower"))
        .otherwise(pl.lit("faster"))
    )  # fmt: skip
    either = [pl.coalesce(fact, f"old_{fact}") for fact in ("name", "category", "shape")]
    # A pair is told apart by all that changed about it; a lone op by its name and shape.
    pair = pl.when(col("kind").is_in(["slower", "faster"])).then(
        pl.struct("old_signature", "signature")
    )
    alike = (
        rows.with_columns(*either, kind=kind)
        .group_by("kind", "name", "category", "shape", pair.alias("pair"), maintain_order=True)
        .agg(
            col("old_id", "id", "old_desc", "desc", "old_cores", "cores").first(),
            col("old_ns", "ns", "delta").sum(),
            pl.coalesce("title", "old_title").unique(maintain_order=True),
            calls=pl.len(),
        )
        .sort(-col("delta").abs(), maintain_order=True)
    )
    changes = []
    for row in alike.iter_rows(named=True):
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
    untimed: int,
    one_repeat: bool,
) -> tuple[str, ...]:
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
    if len(hardware := [*dict.fromkeys(sample.hardware for sample in samples)]) > 1:
        notes.append(f"The runs are from different hardware: {', '.join(hardware)}.")
    if len({sample.kind == "replay" for sample in samples}) > 1:
        notes.append("Only some of the runs have a replay. Collectives take longer without one.")
    if ops["paired"] < min(len(work.slots) for work in works) / 2:
        notes.append(f"The sides share only {count(ops['paired'], 'op')}. Are they one model?")
    if untimed:
        notes.append(f"Left out of both sides, for lack of a time on one: {count(untimed, 'op')}.")
    return tuple(dict.fromkeys(notes))
