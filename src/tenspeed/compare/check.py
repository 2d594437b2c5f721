"""Checking a run against its targets: what fails, and what the user should know of it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec

from tenspeed.compare.judge import Verdict, judge, kind_of
from tenspeed.compare.match import Match, match, other_workload, stops_early
from tenspeed.compare.new_ops import allowed_kinds
from tenspeed.compare.plans import PlanCheck, check_plan, only_plan, refuse_mixed
from tenspeed.compare.repeats import median_verdicts
from tenspeed.compare.sample import Sample, for_each_run, sample_of, with_num_layers
from tenspeed.errors import TenspeedError
from tenspeed.formats.targets import (
    GAP,
    LAYER,
    MARGINS,
    MODEL,
    TOTAL,
    Method,
    Targets,
    read_targets,
)
from tenspeed.trace.aside import with_nothing_aside
from tenspeed.trace.model import Trace
from tenspeed.units import count, listing

_FAILING = ("slower", "missing", "new", "unmeasured")


@dataclass(frozen=True, eq=False)
class Check:
    """`passed`, `failures`, `verdicts` and `warnings` are public."""

    verdicts: list[Verdict] = field(repr=False)
    failures: list[Verdict]
    warnings: tuple[str, ...]
    sample: Sample = field(repr=False)
    targets: Targets = field(repr=False)
    match: Match = field(repr=False)
    damaged: bool = field(repr=False)  # so the run should not become the targets
    runs: tuple[str, ...] = field(default=(), repr=False)  # if several; `sample` is the median one

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def stale(self) -> list[Verdict]:
        """What is faster than its target, and no failure."""
        failures = set(self.failures)
        return [one for one in self.verdicts if one.kind == "faster" and one not in failures]

    @property
    def allowed(self) -> list[Verdict]:
        """The new and missing ops that are no failures."""
        failures = set(self.failures)
        return [v for v in self.verdicts if v.kind in ("new", "missing") and v not in failures]


def check(
    trace: Trace | Iterable[Trace],
    targets: Targets | str | os.PathLike[str],
    *,
    fail_faster: bool = False,
    allow_new: bool = False,
    num_layers: int | None = None,
    like: str | None = None,
    start_signpost: str | None = None,
    end_signpost: str | None = None,
) -> Check | PlanCheck:
    """What `tenspeed check` shows; the arguments are its flags. Several traces are repeats."""
    targets = targets if isinstance(targets, Targets) else read_targets(targets)
    method = method_for(targets, Method(like, start_signpost, end_signpost))
    flags = {"fail_faster": fail_faster, "allow_new": allow_new}
    runs = for_each_run(lambda run: _check(run, targets, method, num_layers, **flags), trace)
    timed = [run for run in runs if isinstance(run, Check)]
    if not timed:
        if len(runs) > 1:
            only_plan([run.sample for run in runs])
        return runs[0]
    result = _together(timed, fail_faster) if len(timed) > 1 else timed[0]
    return replace(result, warnings=(*result.warnings, *_about_verdicts(result, like)))


def _check(
    trace: Trace,
    targets: Targets,
    method: Method,
    num_layers: int | None,
    *,
    fail_faster: bool,
    allow_new: bool,
) -> Check | PlanCheck:
    if targets.plan or not trace.measured:
        sample = sample_of(trace, method, layered=(num_layers or 0) > 1)
        refuse_mixed(sample, targets)
        return check_plan(with_num_layers(sample, num_layers), targets, method, allow_new)
    sample = with_num_layers(_sample_for(trace, targets, method), num_layers)
    matched = match(sample, targets)
    unfinished = not trace.passes[-1].whole
    allowed, doubt = (
        allowed_kinds(sample, targets, matched, unfinished=unfinished) if allow_new else ((), "")
    )
    failing = {*_FAILING, *["faster"] * fail_faster}.difference(allowed)
    verdicts = judge(sample, targets, matched, allowed)
    if not verdicts:
        raise TenspeedError(
            f"{targets.name}: it has only gaps, which are judged in replayed passes, and "
            f"{sample.source} has none. Add kernel times, or profile a replay."
        )
    failures = [one for one in verdicts if one.kind in failing]
    warnings = [*sample.warnings, *_notes(sample, targets, matched), *_too_small(verdicts, targets)]
    if doubt and (kinds := [k for k in ("new", "missing") if any(f.kind == k for f in failures)]):
        warnings.append(
            f"{sample.source} may be damaged, since {doubt}. So {' and '.join(kinds)} ops fail "
            "even with --allow-new. Profile again, or if the change is meant, update the targets."
        )
    unmeasured = any(one.kind == "unmeasured" for one in verdicts)
    damaged = unmeasured or bool(matched.unreached) or unfinished
    return Check(verdicts, failures, tuple(warnings), sample, targets, matched, damaged)


def _together(runs: list[Check], fail_faster: bool) -> Check:
    def figure(one: Verdict) -> tuple[str, ...]:
        return one.group, one.key, one.metric, one.kind

    verdicts = median_verdicts(run.verdicts for run in runs)
    failed = {figure(one) for run in runs for one in run.failures}
    timed = ("slower", "faster") if fail_faster else ("slower",)
    failures = [one for one in verdicts if one.kind in timed or figure(one) in failed]
    warnings = [warning for run in runs for warning in run.warnings]
    standing = set(map(figure, failures))
    for run in runs:
        if odd := [one.key for one in run.failures if figure(one) not in standing]:
            warnings.append(
                f"{run.sample.source} alone would fail on {listing([*dict.fromkeys(odd)], 3)}, "
                "which the median of the runs does not. Check that they are of the same code."
            )
        if any(one.kind in ("missing", "unmeasured") for one in run.failures):
            warnings.append(f"{run.sample.source} has missing or unmeasured ops.")
    by_time = sorted(runs, key=lambda run: sum(filter(None, run.sample.times_ns)))
    return replace(
        by_time[len(runs) // 2],
        verdicts=verdicts,
        failures=failures,
        warnings=tuple(dict.fromkeys(warnings)),
        damaged=any(run.damaged for run in runs),
        runs=tuple(run.sample.source for run in runs),
    )


def _about_verdicts(result: Check, like: str | None) -> list[str]:
    targets, failures, warnings = result.targets, result.failures, []
    for kind, fact in (("new", "with no target"), ("missing", "that no longer ran")):
        if keys := [one.key for one in result.allowed if one.kind == kind]:
            warnings.append(
                f"Allowed: {count(len(keys), 'op')} {fact} ({listing([*dict.fromkeys(keys)], 3)}). "
                "Only the totals guard the change, so update the targets."
            )
    if (faster := [one.key for one in result.stale]) and not result.damaged:
        warnings.append(
            f"Faster than the target, which is stale: {listing([*dict.fromkeys(faster)], 3)}. A "
            "slowdown back to it would pass, so update the targets."
        )
    if not (targets.record or like) and any(one.kind in ("slower", "faster") for one in failures):
        test = "galaxy" if targets.is_galaxy else "tt-metal"
        warnings.append(
            "tt-metal's tests take their figures from other passes and chips. If one of them "
            f"measured these targets, give --like {test}."
        )
    return warnings


def _sample_for(trace: Trace, targets: Targets, method: Method) -> Sample:
    """Older targets may cover set-up, the prefetcher or several phases, and are judged so."""

    def fits(one: Sample) -> bool:
        verdicts = judge(one, targets, match(one, targets))
        return not any(verdict.kind in ("missing", "new") for verdict in verdicts)

    sample = sample_of(trace, method, layered=is_layered(targets))
    if (everything := with_nothing_aside(trace)) and not fits(sample):
        wider = sample_of(everything, method, layered=is_layered(targets))
        if fits(wider):
            note = "The targets cover more than one step's own ops. Make them again to narrow them."
            return replace(wider, warnings=(*wider.warnings, note))
    return sample


def method_for(targets: Targets, given: Method) -> Method:
    """The method that the targets recorded, overridden by any flags that were given."""
    recorded = targets.record.method if targets.record else Method()
    if targets.plan:
        recorded = Method(None, targets.plan.start_signpost, targets.plan.end_signpost)
    named = given.start_signpost is not None or given.end_signpost is not None
    return msgspec.structs.replace(given if named else recorded, like=given.like or recorded.like)


def is_layered(targets: Targets) -> bool:
    return targets.groups.keys().isdisjoint([MODEL, LAYER])


def _too_small(verdicts: list[Verdict], targets: Targets) -> list[str]:
    """Ops that pass only because they are so small a part of the pass."""
    keys = [
        one.key
        for one in verdicts
        if one.kind == "ok"
        and one.key != TOTAL
        and kind_of(
            one.measured_ns,
            one.target_ns or 0,
            targets.groups[one.group][one.key][MARGINS[one.metric]],
        )
        == "slower"
    ]
    if not keys:
        return []
    return [
        f"Slower, but by too little to matter to the pass: {listing([*dict.fromkeys(keys)], 3)}."
    ]


def _notes(sample: Sample, targets: Targets, matched: Match) -> list[str]:
    notes = stops_early(sample, matched)
    if targets.record and not notes:
        notes = other_workload(sample, targets.record)
    entries = (entry for group in targets.groups.values() for entry in group.values())
    replayed = not targets.record or targets.record.passes == "replay"
    if sample.kind != "replay" and replayed and any(GAP in entry for entry in entries):
        notes.append("Gaps are not judged: in a pass that is no replay, the host sets them.")
    judged = matched.keys["group"].is_in(list(targets.groups)).sum()
    if left := len(sample.ops) - int(judged):
        notes.append(
            f"{count(left, 'op')} of {len(sample.ops):,} are in no group that the targets have, "
            "and are not judged. `tenspeed baseline` writes targets for all."
        )
    return notes
