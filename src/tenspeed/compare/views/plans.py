"""A diff, check or baseline of plans: terminal, Markdown, JUnit and JSON."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from tenspeed.compare.plan_changes import PeakChange, PlanChange, PlanChanges
from tenspeed.compare.plans import OP, PlanCheck, PlanDiff, PlanVerdict
from tenspeed.compare.views import check as of_times
from tenspeed.compare.views.changes import (
    how_to_accept,
    in_layers,
    led_by,
    source_column,
    source_line,
    with_source,
)
from tenspeed.compare.views.groups import group_lines, only
from tenspeed.compare.views.layers import about_run
from tenspeed.formats.outline import CallSite
from tenspeed.ops.differences import phrases
from tenspeed.ops.names import short_name
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.junit import Case, junit
from tenspeed.output.terminal import Column, headline, numbers, paragraph, sections, table
from tenspeed.units import count, listing, size

_SCREEN_ROWS = 20
_DIFFERENCES = 6  # of one op
_PEAKS = {"l1": "L1, on a core", "dram": "DRAM, on a chip"}
_NO_SPEED = "Nothing was measured, so this says nothing of speed."
_Row = tuple[CallSite | None, str, str, str]  # its line, kind and subject, and what changed


def _op_row(one: PlanChange | PlanVerdict, name: str) -> _Row:
    subject = f"{short_name(name)} {one.shape}, {count(one.calls or 0, 'call')}"
    what = listing(phrases(one.differences), _DIFFERENCES)
    former = " (at its former line)" if one.source and one.kind in ("removed", "missing") else ""
    return one.source, one.kind, subject + in_layers(one.layers) + former, what


def _verdict_row(one: PlanVerdict) -> _Row:
    if one.calls:
        return _op_row(one, one.op_name or "")
    if one.bytes is None or one.target_bytes is None:
        return one.source, one.kind, one.op_name or "", ""
    memory, delta = one.metric.split("_")[1].upper(), _signed(one.bytes - one.target_bytes)
    what = f"{size(one.target_bytes)} -> {size(one.bytes)} ({delta})"
    what += f"; {one.cause}" if one.cause else ""
    return one.source, one.kind, f"peak {memory}, reached here", what


def _signed(nbytes: int) -> str:
    return f"{'+' if nbytes > 0 else '-'}{size(abs(nbytes))}" if nbytes else "same"


def _listed(rows: Sequence[_Row], top: int | None) -> list[str]:
    shown, lines = rows[: top or _SCREEN_ROWS], []
    for n, (source, kind, subject, what) in enumerate(shown):
        if n == 0 or source != shown[n - 1][0]:
            lines += source_line(source) or ["No source line"]
        lines += paragraph(f"{kind:8} {subject}", "  ", hang=" " * 9)
        lines += paragraph(what, " " * 11, hang="")
    rest = len(rows) - len(shown)
    return [*lines, f"and {rest:,} more; --top N shows them"] if rest else lines


def _peaks(found: PlanChanges, before: str, after: str) -> list[Column]:
    peaks = found.peaks.values()
    return [
        Column("Peak", [_PEAKS[memory] for memory in found.peaks], left=True),
        numbers(before, (peak.before_bytes for peak in peaks), size),
        numbers(after, (peak.after_bytes for peak in peaks), size),
        numbers("Change", (peak.delta_bytes for peak in peaks), _signed),
        Column("Reached at", [p.source.label if p.source else "" for p in peaks], left=True),
    ]


def _page(
    title: str, context: str, rows: Sequence[_Row], peaks: list[Column], warnings: Iterable[str]
) -> bytes:
    columns = [
        *source_column([row[0] for row in rows]),
        Column("", [row[1] for row in rows]),
        Column("Op", [row[2] for row in rows], left=True),
        Column("What changed", [row[3] for row in rows], left=True),
    ]
    blocks = [
        [markdown.text(context)],
        markdown.table(*columns) if rows else [],
        markdown.table(*peaks) if peaks else [],
    ]
    return markdown.page(title, blocks, warnings)


def _tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{n:,} {kind}" for kind, n in Counter(kinds).items())


def _sizes(found: PlanChanges) -> str:
    then, now = (len(run.order) for run in found.runs)
    return count(now, "op") if then == now else f"{count(then, 'op')} before, and {now:,} now"


def _diff_title(result: PlanDiff) -> str:
    if result.verdict == "same":
        return f"The same ops{only(result.filters) or ', and the same peaks of memory'}"
    what = _tally(one.kind for one in result.changes) or "only the peaks of memory"
    return f"Changed{only(result.filters)}: {what}"


def _diff_context(result: PlanDiff) -> str:
    before, after = (
        f"{Path(*Path(side[0].source).parts[-2:])}, {run.taken}"
        for side, run in zip((result.before, result.after), result.found.runs, strict=True)
    )
    return f"Two plans, of {_sizes(result.found)}. {_NO_SPEED} Before: {before}. After: {after}."


def diff_lines(result: PlanDiff, top: int | None) -> list[str]:
    return sections(
        [*headline(_diff_title(result)), *paragraph(_diff_context(result))],
        _listed([_op_row(one, one.name) for one in result.changes], top),
        group_lines(result.groups, top or _SCREEN_ROWS),
        table(*_peaks(result.found, "Before", "After")),
        *(paragraph(f"{m.upper()}: {p.cause}.") for m, p in result.peaks.items() if p.cause),
    )


def diff_markdown(result: PlanDiff) -> bytes:
    rows = [_op_row(one, one.name) for one in result.changes]
    peaks = _peaks(result.found, "Before", "After")
    return _page(_diff_title(result), _diff_context(result), rows, peaks, result.warnings)


def diff_json(result: PlanDiff) -> bytes:
    def peak(one: PeakChange) -> dict[str, object]:
        return {name: getattr(one, name) for name in ("before_bytes", "after_bytes", "delta_bytes")}

    before, after = (
        about_run(*side) | {"layers": [len(run.layer_kinds)]}
        for side, run in zip((result.before, result.after), result.found.runs, strict=True)
    )
    times = "before_ns", "after_ns", "delta_ns", "percent", "interval_ns", "changes_interval_ns"
    return json_bytes(
        {
            "schema": SCHEMA,
            "verdict": result.verdict,
            **dict.fromkeys(times),
            "one_repeat": False,
            "before": before,
            "after": after,
            "ops": result.ops,
            "filters": result.filters,
            "groups": result.groups.to_dicts(),
            "changes": [with_source(vars(one)) for one in result.changes],
            "peaks": {memory: peak(one) for memory, one in result.peaks.items()},
            "layers": [],
            "categories": [],
            "warnings": result.warnings,
        }
    )


def _check_title(result: PlanCheck) -> str:
    if not result.found:
        return "Failed: the plan is unfinished, so its ops were not compared"
    if result.passed and result.allowed:
        tally = _tally(one.kind for one in result.allowed)
        return f"Passed: {tally} allowed, and no peak of memory grew"
    if result.passed:
        return "Passed: the same ops, and no peak of memory grew"
    return f"Failed: {_tally(one.kind for one in result.failures)}"


def _check_context(result: PlanCheck) -> str:
    found, names = result.found, (Path(result.sample.source).name, Path(result.targets.name).name)
    taken = f", {found.runs[1].taken}: {_sizes(found)}" if found else ""
    return f"The plan {names[0]}{taken}. Targets: {names[1]}. {_NO_SPEED}"


def _check_rows(result: PlanCheck) -> list[_Row]:
    allowed = [
        (*row[:2], f"(allowed) {row[2]}", row[3]) for row in map(_verdict_row, result.allowed)
    ]
    return [*map(_verdict_row, result.failures), *allowed]


def check_lines(result: PlanCheck, top: int | None) -> list[str]:
    advice = how_to_accept([result.sample.source], result.targets.name)
    return sections(
        [*headline(_check_title(result)), *paragraph(_check_context(result))],
        _listed(_check_rows(result), top),
        table(*_peaks(result.found, "Target", "Now")) if result.found else [],
        advice if result.found and result.failures else [],
    )


def check_markdown(result: PlanCheck) -> bytes:
    rows = _check_rows(result)
    peaks = _peaks(result.found, "Target", "Now") if result.found else []
    return _page(_check_title(result), _check_context(result), rows, peaks, result.warnings)


def sentence(verdict: PlanVerdict) -> str:
    source, kind, subject, what = _verdict_row(verdict)
    return led_by(source, f"{kind}: {subject}: {what}" if what else f"{kind}: {subject}")


def check_json(result: PlanCheck) -> bytes:
    return of_times.check_json(result)


def check_junit(result: PlanCheck) -> bytes:
    """The ops that did not change are one case."""
    cases = []
    for one in result.verdicts:
        name = f"{one.group} {one.key} {one.kind}" if one.metric == OP else one.metric
        cases.append(Case(name, sentence(one), one.kind if one in result.failures else None))
    if found := result.found:
        changed = sum(one.calls for one in found.changes if one.kind == "changed")
        cases.append(Case("unchanged ops", count(found.ops["paired"] - changed, "op")))
    return junit({"plan": cases})
