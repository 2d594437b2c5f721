"""Many models' reports as one result: which rows count, and how each fares."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from tenspeed.formats.model_reports import ModelReport
from tenspeed.formats.model_rows import COMPILE, Row, plain
from tenspeed.model_reports.thresholds import ThresholdVerdict, verdicts_of
from tenspeed.units import listing


@dataclass(frozen=True)
class Judged:
    report: ModelReport
    row: Row

    @cached_property
    def verdicts(self) -> list[ThresholdVerdict]:
        return verdicts_of(self.row)

    @property
    def doubt(self) -> str | None:
        return self.row.doubt or (None if self.row.cells else "it has no figures")

    @property
    def failures(self) -> list[ThresholdVerdict]:
        return [verdict for verdict in self.verdicts if verdict.kind != "ok"]

    @property
    def passed(self) -> bool:
        return not (self.doubt or self.failures)


@dataclass(frozen=True)
class Merge:
    rows: list[Judged]
    missing: list[str]  # expected, and in no report
    warnings: list[str]
    files: Sequence[Path] = ()  # that were written
    damaged: Sequence[str] = ()  # a sentence for each report that could not be read

    @property
    def passed(self) -> bool:
        return not (self.missing or self.damaged) and all(one.passed for one in self.rows)


def merge_of(reports: Sequence[ModelReport], expected: Sequence[str] = ()) -> Merge:
    """`expected` are models, or tt-metal's names of rows: the model, `_` and the setting."""
    warnings = [warning for report in reports for warning in report.warnings]
    every = [Judged(report, row) for report in reports for row in report.rows]
    latest = {_place(one): _day(one) for one in sorted(every, key=_day)}
    rows = [one for one in every if _day(one) == latest[_place(one)]]
    if old := [one.report.path.name for one in every if _day(one) != latest[_place(one)]]:
        warnings.append(
            f"Left out the models that their folder has a later report of, in "
            f"{listing([*dict.fromkeys(old)], 3)}."
        )
    if stale := [one for one in rows if _day(one) < date.today().isoformat()]:
        dated = listing([*dict.fromkeys(f"{o.report.path.name} of {_day(o)}" for o in stale)], 3)
        warnings.append(f"Counted, but not from today: {dated}. Remove what an earlier run left.")
    unjudged = [
        one.row.name
        for one in rows
        if one.passed and all(verdict.column == COMPILE for verdict in one.verdicts)
    ]
    if unjudged:
        warnings.append(
            f"No threshold judges the speed of {listing(unjudged, 5)}. Give the test an expected "
            "figure."
        )
    names = {plain(n) for o in rows for n in (o.row.model, f"{o.row.model}_{o.row.setting}")}
    return Merge(rows, [n for n in dict.fromkeys(expected) if plain(n) not in names], warnings)


def _place(one: Judged) -> tuple[object, ...]:
    """A later day replaces a row with this key. Another folder may be from another machine."""
    row = one.row
    return one.report.path.parent, row.kind, row.model, row.setting, row.batch


def _day(one: Judged) -> str:
    return one.report.time.date().isoformat()
