"""`diff`, `baseline` and `check` for plans. A plan has no noise and no times, so every change
counts, and none is a claim about speed."""

from dataclasses import dataclass, field

import polars as pl
from msgspec.structs import replace

from tenspeed.compare.judge import Verdict
from tenspeed.compare.outline import outline_of, plan_of, refuse_unfinished, unfinished
from tenspeed.compare.plan_changes import PeakChange, PlanChange, PlanChanges, plan_changes
from tenspeed.compare.sample import Sample
from tenspeed.compare.selection import Selection
from tenspeed.compare.update import Edit
from tenspeed.errors import TenspeedError
from tenspeed.formats.outline import CallSite, Outline
from tenspeed.formats.targets import MODEL, TOTAL, Method, Targets
from tenspeed.ops.differences import Difference
from tenspeed.units import count, size

OP = "op"  # the metric of a verdict on an op
_OPENING = 40  # characters
_CHECK_KINDS = {"added": "new", "removed": "missing", "changed": "changed"}
_OWN_TARGETS = "Give each model and board targets of its own, from `tenspeed baseline`."


@dataclass(frozen=True, eq=False)
class PlanDiff:
    """All is public but `found`, `before` and `after`."""

    verdict: str  # same or changed
    changes: list[PlanChange]
    peaks: dict[str, PeakChange]
    ops: dict[str, int]
    warnings: tuple[str, ...]
    found: PlanChanges = field(repr=False)
    before: list[Sample] = field(repr=False)
    after: list[Sample] = field(repr=False)
    filters: tuple[str, ...]  # in words; the peaks are of the whole, whatever they keep
    groups: pl.DataFrame = field(repr=False)  # its keys, `before_ops`, `after_ops` and `delta_ops`
    before_ns: None = None
    after_ns: None = None


@dataclass(frozen=True)
class PlanVerdict(Verdict):
    """Its `kind` is ok, new, missing, changed or memory."""

    calls: int | None = None
    shape: str | None = None
    differences: tuple[Difference, ...] = ()
    bytes: int | None = None  # of a peak
    target_bytes: int | None = None
    cause: str = ""


@dataclass(frozen=True, eq=False)
class PlanCheck:
    """`passed`, `failures`, `verdicts` and `warnings` are public."""

    verdicts: list[PlanVerdict] = field(repr=False)  # the ops that fail, and the peaks
    failures: list[PlanVerdict]
    warnings: tuple[str, ...]
    sample: Sample = field(repr=False)
    targets: Targets = field(repr=False)
    found: PlanChanges | None = field(repr=False)  # None if the plan is unfinished

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def allowed(self) -> list[PlanVerdict]:
        """The new and missing ops that are no failures."""
        return [v for v in self.verdicts if v.kind != "ok" and v not in self.failures]


def refuse_mixed(sample: Sample, targets: Targets) -> None:
    if sample.planned and not targets.plan:
        raise TenspeedError(
            f"{sample.source} is a plan, which has no times, and {targets.name} holds measured "
            "ones. Give a measured trace, or give the plan targets of its own, from "
            "`tenspeed baseline`."
        )
    if targets.plan and not sample.planned:
        raise TenspeedError(
            f"{sample.source} was measured, and {targets.name} is from a plan, which has no "
            "times. Give a plan, or give the trace targets of its own, from `tenspeed baseline`."
        )


def only_plan(samples: list[Sample]) -> Sample:
    """The one plan that `samples` must be, if any of them is a plan."""
    plan = next(one for one in samples if one.planned)
    if len(samples) > 1:
        raise TenspeedError(f"{plan.source}: it is a plan, which has no noise. Name it alone.")
    refuse_unfinished(plan)
    return plan


def diff_plans(
    before: list[Sample], after: list[Sample], method: Method, selection: Selection
) -> PlanDiff:
    if measured := [one for one in (*before, *after) if not one.planned]:
        plan = next(one for one in (*before, *after) if one.planned)
        raise TenspeedError(
            f"{plan.source} is a plan, which has no times, and {measured[0].source} was measured. "
            "Compare two plans, or two measured traces."
        )
    (old, old_ids), (new, ids) = (outline_of(only_plan(side), method) for side in (before, after))
    found = plan_changes(old, new, (old_ids, ids), selection.kept_ids(before[0], after[0]))
    rows = pl.DataFrame(found.pairs, {"old_id": pl.Int64, "id": pl.Int64}, orient="row")
    counted = rows.with_columns(old_ns=1, ns=1, significant=True)
    groups = selection.groups(counted, before[0], after[0], "ops").drop("changed_ops", strict=False)
    # A warning's opening says its kind. Its counts and lines may differ between the sides.
    told = {warning[:_OPENING] for warning in after[0].warnings}
    warnings = [f"Before: {w}" for w in before[0].warnings if w[:_OPENING] not in told]
    warnings += [*after[0].warnings, *found.warnings]
    if old.board != new.board:
        warnings.append(f"The plans are for different boards: {old.board} and {new.board}.")
    if found.other_model:
        warnings.append("The plans have few ops in common, so they may be of different models.")
    peaks_moved = not selection.words and any(peak.delta_bytes for peak in found.peaks.values())
    verdict = "changed" if found.changes or peaks_moved else "same"
    return PlanDiff(
        verdict,
        found.changes,
        found.peaks,
        found.ops,
        tuple(warnings),
        found,
        before,
        after,
        selection.words,
        groups,
    )


def check_plan(
    sample: Sample, targets: Targets, method: Method, allow_new: bool = False
) -> PlanCheck:
    if failure := plan_of(sample).failure:
        frame = failure.frame
        source = frame and CallSite(frame.file, frame.line, None, frame.label)
        stops = PlanVerdict(MODEL, TOTAL, OP, "missing", op_name=unfinished(failure), source=source)
        return PlanCheck([stops], [stops], sample.warnings, sample, targets, None)
    assert targets.plan
    outline, ids = outline_of(sample, method)
    if outline.board != targets.plan.board:
        raise TenspeedError(
            f"{sample.source} is a plan for {outline.board}, and {targets.name} is for "
            f"{targets.plan.board}. {_OWN_TARGETS}"
        )
    found = plan_changes(targets.plan, outline, (None, ids))
    if found.other_model:
        raise TenspeedError(
            f"{sample.source} has few ops in common with {targets.name}, so it seems to be a plan "
            f"of another model. {_OWN_TARGETS}"
        )
    verdicts = [*map(_of_op, found.changes), *(_of_peak(*item) for item in found.peaks.items())]
    warnings = [*sample.warnings, *found.warnings]
    warnings += [
        f"Peak {memory.upper()} fell by {size(-peak.delta_bytes)}, so its target is stale. Growth "
        "back to it would pass, so update the targets."
        for memory, peak in found.peaks.items()
        if peak.delta_bytes < 0
    ]
    allowed = ["new"] * allow_new
    # A plan may end early with no failure, as at an accuracy check. Its last ops are then missing.
    if allow_new and found.keeps_end:
        allowed.append("missing")
    elif allow_new:
        warnings.append(
            f"{sample.source} may stop early, since it may lack the targets' last op. So missing "
            "ops fail even with --allow-new. If the change is meant, update the targets."
        )
    if calls := sum(one.calls or 0 for one in verdicts if one.kind in allowed):
        warnings.append(
            f"Allowed: {count(calls, 'new or missing op')}. A plan has no times, so what they cost "
            "is not judged. Profile the change on a card, and update the targets."
        )
    failures = [one for one in verdicts if one.kind not in ("ok", *allowed)]
    return PlanCheck(verdicts, failures, tuple(warnings), sample, targets, found)


def _of_op(change: PlanChange) -> PlanVerdict:
    return PlanVerdict(
        *(change.group, change.key, OP, _CHECK_KINDS[change.kind]),
        id=change.after_id,
        op_name=change.name,
        layers=tuple(change.layers),
        source=change.source,
        calls=change.calls,
        shape=change.shape,
        differences=tuple(change.differences),
    )


def _of_peak(memory: str, peak: PeakChange) -> PlanVerdict:
    return PlanVerdict(
        *(MODEL, TOTAL, f"peak_{memory}_bytes", "memory" if peak.delta_bytes > 0 else "ok"),
        source=peak.source,
        bytes=peak.after_bytes,
        target_bytes=peak.before_bytes,
        cause=peak.cause,
    )


def plan_targets(
    sample: Sample, method: Method, old: Targets | None
) -> tuple[Targets, list[Edit] | None]:
    """Also returns what differs from `old`. A plan's targets are always written whole."""
    outline, ids = outline_of(sample, method)
    edits = None
    if old and old.plan:
        found = plan_changes(old.plan, outline, (None, ids))
        edits = [Edit(one.group, one.key, OP, one.kind, None, None) for one in found.changes]
        edits += [
            Edit(MODEL, TOTAL, f"peak_{memory}_bytes", "changed", None, None)
            for memory, peak in found.peaks.items()
            if peak.delta_bytes
        ]
    portable = _portable(outline, plan_of(sample).folder)
    return Targets(old.name if old else sample.source, {}, None, portable), edits


def _portable(outline: Outline, folder: str) -> Outline:
    ops = [replace(op, source=op.source and op.source.relative_to(folder)) for op in outline.ops]
    runs = [
        replace(run, l1=replace(run.l1, made_at={}), dram=replace(run.dram, made_at={}))
        for run in outline.runs
    ]
    return replace(outline, ops=ops, runs=runs)
