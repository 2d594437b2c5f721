"""Whether one set of runs is slower than another, and which ops made it so.

`missing.py` and `one_repeat.py` choose a like amount of work on each side, `pairs.py` pairs its
ops, and `chance.py` tests each difference for significance.

The verdict is "slower" or "faster" if the confidence interval of the total's difference excludes 0,
or if that of the significant changes alone does, by enough to matter.

For example, a 1,000 µs pass changes by +3 ± 8 µs, which alone would be "same". But one quiet op
accounts for +3 ± 0.2 µs. That is surely over 0.1% of the pass, so the verdict is "slower".
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING

import polars as pl
from polars import col

from tenspeed.compare.caveats import caveats
from tenspeed.compare.chance import interval, with_significance
from tenspeed.compare.missing import completed
from tenspeed.compare.one_repeat import takes_one_repeat
from tenspeed.compare.pairs import RunSet, paired, run_set_of, untimed, with_bounds_settled
from tenspeed.compare.sample import Sample, for_each_run, sample_of
from tenspeed.compare.selection import Selection, as_tuple
from tenspeed.compare.unjudged import unjudged
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite
from tenspeed.formats.targets import MODEL, Method
from tenspeed.ops.differences import Difference, differences
from tenspeed.trace.model import Trace
from tenspeed.trace.scope import Choice
from tenspeed.units import count, signed

if TYPE_CHECKING:
    from tenspeed.compare.plans import PlanDiff

# Shares of the total kernel time:
_MIN_SHARE_FOR_VERDICT = 0.001  # changes to single ops that add up to less leave a run the same
_MAX_DAILY_DRIFT = 0.03  # a machine may differ from itself by this much on another day


@dataclass(frozen=True)
class OpChange:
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
    source: CallSite | None = None  # a removed op's is in the code as it was


@dataclass(frozen=True, eq=False)
class Diff:
    """All is public but `before` and `after`."""

    verdict: str  # faster, slower or same
    before_ns: float
    after_ns: float
    interval_ns: tuple[float, float]  # 99% confidence, of `after_ns - before_ns`
    changes_interval_ns: tuple[float, float]  # of the sum of `changes`
    one_repeat: bool
    changes: list[OpChange]
    layers: pl.DataFrame = field(repr=False)  # `name`, `before_ns`, `after_ns`, `delta_ns`
    categories: pl.DataFrame = field(repr=False)
    ops: dict[str, int]  # how many are paired, added and removed
    warnings: tuple[str, ...]
    before: list[Sample] = field(repr=False)
    after: list[Sample] = field(repr=False)
    filters: tuple[str, ...]  # in words; every figure is of the ops that they keep
    # The keys of `group_by`, the same three, and `changed_ns`: the part that is beyond noise.
    groups: pl.DataFrame = field(repr=False)
    fail_slower: float | None = None  # in percent
    unjudged: str | None = None  # why a slowdown may have gone unseen

    @property
    def too_slow(self) -> bool:
        if self.fail_slower is None or self.verdict != "slower":
            return False
        return 100 * (self.after_ns - self.before_ns) > self.fail_slower * self.before_ns

    @property
    def passed(self) -> bool:
        return self.fail_slower is None or not (self.too_slow or self.unjudged)


def diff(
    before: Trace | Iterable[Trace],
    after: Trace | Iterable[Trace],
    *,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
    everything: bool = False,
    pass_number: int | None = None,
    region: str | None = None,
    filters: Sequence[str] = (),
    finding: int | None = None,
    group_by: Sequence[str] = (),
    fail_slower: float | None = None,
) -> "Diff | PlanDiff":
    """What `tenspeed diff` shows. Each side is a run, or repeated runs."""
    if fail_slower is not None and not 0 <= fail_slower < math.inf:
        raise TenspeedError(f"--fail-slower is {fail_slower:g}. Give a percentage from 0, as 2.5.")
    method = Method(None, start_signpost, end_signpost)
    choice = Choice(everything, start_signpost, end_signpost, pass_number, region)
    selection = Selection(as_tuple(filters), finding, as_tuple(group_by))

    def side(given: Trace | Iterable[Trace], *, is_before: bool) -> list[Sample]:
        numbers = itertools.count()

        def of_run(trace: Trace) -> Sample:
            sample = sample_of(trace, method, choice=choice)
            if selection and next(numbers) == 0:  # the first run's keys stand for all
                return selection.applied(sample, trace, choice, is_before=is_before)
            return sample

        return for_each_run(of_run, given)

    sides = side(before, is_before=True), side(after, is_before=False)
    if any(sample.planned for side in sides for sample in side):
        from tenspeed.compare.plans import diff_plans

        plans = diff_plans(*sides, method, selection)
        if fail_slower is not None:
            raise TenspeedError(
                f"{sides[1][0].source}: it is a plan, which has no times, so --fail-slower could "
                "never fail. Drop it, and gate plans with `tenspeed baseline` and `tenspeed check`."
            )
        return plans
    kept = selection.kept_ids(sides[0][0], sides[1][0])
    runs = completed(*sides)
    one_repeat = takes_one_repeat([*runs[0], *runs[1]])
    old, new = (run_set_of(side, one_repeat=one_repeat) for side in runs)
    rows = paired(old, new)
    keeps = pl.lit(True)
    if kept:
        keeps = (col("old_id").is_in(kept[0]) | col("id").is_in(kept[1])).fill_null(False)
    chosen = rows.filter(keeps)
    ops = {
        "paired": len(chosen.select("old_id", "id").drop_nulls()),
        "added": chosen["old_id"].null_count(),
        "removed": chosen["id"].null_count(),
    }

    timed = with_bounds_settled(rows.filter(~untimed(old, new))).with_columns(
        delta=col("ns").fill_null(0) - col("old_ns").fill_null(0)
    )
    if not (timed["old_ns"].sum() and timed["ns"].sum()):
        raise TenspeedError(
            f"{old.first.source} and {new.first.source}: no op has a time on both sides. Profile "
            "again, with a larger --op-support-count."
        )
    warnings = caveats(runs, (old, new), rows, len(rows) - len(timed))
    if one_repeat:
        warnings += selection.about_one_repeat(old.first.source, new.first.source)
    timed = with_significance(timed, old, new)  # noise is learnt from every op
    if old.first.holds_passes or new.first.holds_passes:
        timed = timed.with_columns(title=pl.lit(MODEL), old_title=pl.lit(MODEL), only_in=None)
    timed, others = timed.filter(keeps), timed.filter(~keeps, "significant")
    if timed.is_empty():
        raise TenspeedError(
            f"{old.first.source} and {new.first.source}: of the ops that can be compared, none "
            f"matches {' and '.join(selection.words)}. Compare them with no filter to see why."
        )
    before_ns, after_ns = (float(timed[column].sum()) for column in ("old_ns", "ns"))
    # A fix may move time into ops that the filters leave out, such as a new reshard.
    if abs(others_ns := float(others["delta"].sum())) > _MIN_SHARE_FOR_VERDICT * before_ns:
        warnings.append(
            f"The verdict leaves out {count(len(others), 'other op')} that changed beyond noise, "
            f"by {signed(others_ns)} in all. Compare with no filter or finding to see the whole."
        )
    changed = timed.filter("significant")
    of_total, of_changes = interval(timed, (old, new), is_part=bool(kept)), interval(changed)
    verdict = _verdict(of_total, of_changes, before_ns)
    delta_ns, explained_ns = abs(fmean(of_total)), abs(fmean(of_changes))
    mostly_unexplained = explained_ns < delta_ns / 2
    may_be_drift = delta_ns < _MAX_DAILY_DRIFT * before_ns and min(old.runs, new.runs) == 1
    if verdict != "same" and mostly_unexplained and may_be_drift:
        warnings.append(
            "A small change spread over many ops can be the machine's drift, which one run does "
            "not show. Repeat the runs, and give a folder for each side."
        )
    return Diff(
        verdict=verdict,
        before_ns=before_ns,
        after_ns=after_ns,
        interval_ns=of_total,
        changes_interval_ns=of_changes,
        one_repeat=one_repeat,
        changes=_changes(changed, old, new),
        layers=_sums(timed, "title"),
        categories=_sums(timed, "category").sort(-col("delta_ns").abs(), "name"),
        ops=ops,
        warnings=tuple(warnings),
        before=sides[0],
        after=sides[1],
        filters=selection.words,
        groups=selection.groups(timed, sides[0][0], sides[1][0], "ns"),
        fail_slower=fail_slower,
        unjudged=unjudged(old, new, rows, keeps),
    )


def _verdict(total: tuple[float, float], changes: tuple[float, float], before_ns: float) -> str:
    """From the confidence intervals of the total's difference and of the significant changes."""
    (total_low, total_high), (changes_low, changes_high) = total, changes
    delta_ns, least_ns = fmean(total), _MIN_SHARE_FOR_VERDICT * before_ns
    if total_low > 0 or (changes_low > least_ns and delta_ns > 0):
        return "slower"
    if total_high < 0 or (changes_high < -least_ns and delta_ns < 0):
        return "faster"
    return "same"


def _changes(rows: pl.DataFrame, old: RunSet, new: RunSet) -> list[OpChange]:
    kind = (
        pl.when(col("old_slot").is_null()).then(pl.lit("added"))
        .when(col("slot").is_null()).then(pl.lit("removed"))
        .when(col("delta").sum().over("pair") > 0).then(pl.lit("slower"))
        .otherwise(pl.lit("faster"))
    )  # fmt: skip
    either = [pl.coalesce(fact, f"old_{fact}") for fact in ("name", "category", "shape")]
    # Paired ops are merged if their descriptions agree on both sides. Added and removed ones are
    # merged by name and shape.
    alike = pl.when(col("kind").is_in(["slower", "faster"])).then(
        pl.struct("old_signature", "signature")
    )
    # Calls from different lines stay apart. An op takes its old line only if it is removed.
    sources = [
        old.first.source_of(was) if slot is None else new.first.source_of(place)
        for was, place, slot in rows.select("old_place", "place", "slot").rows()
    ]
    numbers = {source: n for n, source in enumerate(dict.fromkeys(sources))}
    distinct, line = [*numbers], pl.Series([numbers[source] for source in sources], dtype=pl.Int64)
    merged = (
        rows.with_columns(*either, kind=kind, line=line)
        .group_by(
            "kind", "name", "category", "shape", "line", alike.alias("alike"), maintain_order=True
        )
        .agg(
            col("old_id", "id", "old_desc", "desc", "old_cores", "cores").first(),
            col("old_ns", "ns", "delta").sum(),
            pl.coalesce("title", "old_title").unique(maintain_order=True),
            "only_in",
            calls=pl.len(),
        )
        .sort(-col("delta").abs(), maintain_order=True)
    )
    changes = []
    for row in merged.iter_rows(named=True):
        ops = [
            side.first.descriptions[index]
            for side, index in ((old, row["old_desc"]), (new, row["desc"]))
            if index is not None
        ]
        cores = row["old_cores"], row["cores"]
        changes.append(
            OpChange(
                name=row["name"],
                kind=row["kind"],
                delta_ns=row["delta"],
                before_ns=None if row["old_id"] is None else row["old_ns"],
                after_ns=None if row["id"] is None else row["ns"],
                calls=row["calls"],
                category=row["category"],
                shape=row["shape"],
                layers=_titles(row["only_in"]) or row["title"],
                before_id=row["old_id"],
                after_id=row["id"],
                differences=differences(ops[0], ops[1], cores) if len(ops) == 2 else [],
                source=distinct[row["line"]],
            )
        )
    return changes


def _titles(of_calls: list[list[str] | None]) -> list[str]:
    """The layers in which calls of one repeat changed; none if some call changed in all."""
    titles = {title for layers in of_calls for title in layers or ()}
    return sorted(titles, key=lambda title: (len(title), title)) if all(of_calls) else []


def _sums(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.group_by(name=pl.coalesce(by, f"old_{by}"), maintain_order=True).agg(
        before_ns=col("old_ns").sum(), after_ns=col("ns").sum(), delta_ns=col("delta").sum()
    )
