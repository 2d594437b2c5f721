"""A check's verdicts: terminal, JSON, JUnit, Markdown, and tt-metal's measurements export."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tenspeed.compare.check import Check
from tenspeed.compare.judge import Verdict
from tenspeed.compare.keys import figures, keyed
from tenspeed.compare.plans import PlanCheck
from tenspeed.compare.views.changes import (
    how_to_accept,
    layer_numbers,
    led_by,
    source_column,
    source_line,
    with_source,
)
from tenspeed.compare.views.layers import about_run, group_names, taken_from
from tenspeed.formats.targets import GAP, KERNEL, MARGINS, SKEW, TOTAL
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.junit import Case, junit
from tenspeed.output.terminal import (
    Column,
    headline,
    more,
    numbers,
    paragraph,
    sections,
    table,
)
from tenspeed.units import count, duration, numbered, percent, signed_percent

METRICS = {KERNEL: "", GAP: "gap", SKEW: "skew"}  # in a table, kernel time goes without saying
_SCREEN_ROWS = 30
_NEXT = {
    "slower": "`tenspeed diff` against a good run shows what changed.",
    "unmeasured": "Unmeasured: the trace lacks that figure in a layer or on a chip. Profile again.",
}


def check_lines(result: Check, top: int | None) -> list[str]:
    odd = [*result.failures, *result.stale, *_costliest(result.allowed)]
    shown = odd[: top or _SCREEN_ROWS]
    verdicts = []
    if odd:
        title, *rows = table(*_verdicts(result, shown))
        verdicts = [title]
        for one, row in zip(shown, rows, strict=True):
            verdicts += [*source_line(one.source), row]
    return sections(
        [*headline(_title(result)), *paragraph(_context(result))],
        verdicts + more(len(odd) - len(shown)),
        table(*_groups(result)),
        _advice(result),
    )


def check_markdown(result: Check) -> bytes:
    odd = [*result.failures, *result.stale, *_costliest(result.allowed)]
    lines = source_column([one.source for one in odd])
    blocks = [
        [markdown.text(_context(result))],
        markdown.table(*lines, *_verdicts(result, odd, full_keys=True)) if odd else [],
        markdown.table(*_groups(result)),
    ]
    return markdown.page(_title(result), blocks, result.warnings)


def _costliest(verdicts: list[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda one: (one.kind != "new", -(one.measured_ns or 0)))


def _tally(verdicts: list[Verdict]) -> str:
    return ", ".join(f"{n:,} {kind}" for kind, n in Counter(v.kind for v in verdicts).items())


def _title(result: Check) -> str:
    allowed = f"; {_tally(result.allowed)} allowed" if result.allowed else ""
    if result.passed:
        within = count(sum(one.kind == "ok" for one in result.verdicts), "figure")
        faster = f", and {len(result.stale):,} faster" if result.stale else ""
        return f"Passed: {within} within their margins{faster}{allowed}"
    return f"Failed: {_tally(result.failures)}{allowed}"


def _context(result: Check) -> str:
    runs = f"Medians of {len(result.runs):,} runs, such as " if result.runs else ""
    return f"{runs}{taken_from(result.sample)} Targets: {Path(result.targets.name).name}."


def _advice(result: Check) -> list[str]:
    kinds = {one.kind for one in result.failures}
    steps = [step for kind, step in _NEXT.items() if kind in kinds]
    lines = paragraph(" ".join(steps), hang="")
    if kinds and not result.damaged:
        lines += how_to_accept(result.runs or [result.sample.source], result.targets.name)
    return lines


def _verdicts(result: Check, verdicts: list[Verdict], *, full_keys: bool = False) -> list[Column]:
    labels = dict.fromkeys(result.stale, "stale") | {v: f"({v.kind})" for v in result.allowed}
    keys = [
        f"{v.key} ({v.op_name})" if full_keys and v.op_name not in (None, v.key) else v.key
        for v in verdicts
    ]
    if not full_keys:
        keys = [key.replace("DeviceOperation", "") for key in keys]
    return [
        Column("", [labels.get(v, v.kind) for v in verdicts]),
        Column("Group", group_names((v.group for v in verdicts), result.sample), left=True),
        Column("Key", keys, left=True),
        Column("", [METRICS[v.metric] for v in verdicts]),
        numbers("Measured", (v.measured_ns for v in verdicts), duration),
        numbers("Target", (v.target_ns for v in verdicts), duration),
        numbers("Change", (v.percent for v in verdicts), signed_percent),
        numbers("Margin", (v.margin_percent for v in verdicts), percent),
        numbers("ID", (v.id for v in verdicts), str),
        Column("Slower in", [_where(v) for v in verdicts], left=True),
    ]


def _where(verdict: Verdict) -> str:
    """Such as 'layers 5-8, +20.0%'."""
    if not verdict.layers:
        return ""
    layers = numbered("layer", layer_numbers(verdict.layers))
    return f"{layers}, {signed_percent(verdict.layers_percent or 0)}"


def _groups(result: Check) -> list[Column]:
    groups = [*dict.fromkeys(v.group for v in result.verdicts)]
    ops = Counter(g for g, key in {(v.group, v.key) for v in result.verdicts} if key != TOTAL)
    failed = Counter(v.group for v in result.failures)
    sums = {v.group: v for v in result.verdicts if v.key == TOTAL}
    totals = [sums.get(group) or Verdict(group, TOTAL, KERNEL, "ok") for group in groups]
    return [
        Column("Group", group_names(groups, result.sample), left=True),
        numbers("Ops", (ops[group] for group in groups)),
        numbers("Failures", (failed[group] for group in groups)),
        numbers("Other ops" if failed else "Total", (v.measured_ns for v in totals), duration),
        numbers("Target", (v.target_ns for v in totals), duration),
        numbers("Change", (v.percent for v in totals), signed_percent),
        numbers("Margin", (v.margin_percent for v in totals), percent),
    ]


def sentence(verdict: Verdict) -> str:
    facts = [f"{verdict.metric} {verdict.kind}"]
    if verdict.measured_ns is not None:
        facts.append(duration(verdict.measured_ns))
    if verdict.target_ns is not None:
        facts.append(f"target {duration(verdict.target_ns)}")
    if verdict.percent is not None:
        facts.append(f"{signed_percent(verdict.percent)}, margin {percent(verdict.margin_percent)}")
    where = f"; slower in {_where(verdict)}" if verdict.layers else ""
    return led_by(verdict.source, f"{verdict.group} {verdict.key}: {', '.join(facts)}{where}")


def check_junit(result: Check) -> bytes:
    failures, allowed = set(result.failures), set(result.allowed)
    suites: dict[str, list[Case]] = {}
    for one in result.verdicts:
        name = f"{one.key} {one.kind if one.kind == 'new' or one in allowed else one.metric}"
        case = Case(name, sentence(one), one.kind if one in failures else None)
        suites.setdefault(one.group, []).append(case)
    return junit(suites)


def check_json(result: Check | PlanCheck) -> bytes:
    def fields(verdicts: Sequence[Verdict]) -> list[dict[str, object]]:
        return [with_source(vars(one) | {"percent": one.percent}) for one in verdicts]

    return json_bytes(
        {
            "schema": SCHEMA,
            **about_run(result.sample),
            **({"sources": result.runs} if isinstance(result, Check) and result.runs else {}),
            "passed": result.passed,
            "failures": fields(result.failures),
            "verdicts": fields(result.verdicts),
            "warnings": result.warnings,
        }
    )


def check_export(result: Check) -> bytes:
    """Every group's means under the run's own keys. What was not measured is left out."""
    sample, groups = result.sample, dict[str, dict[str, dict[str, float]]]()
    for row in figures(sample.calls, keyed(sample.ops, result.match.parts)).iter_rows(named=True):
        metrics = [m for m in MARGINS if m != SKEW or not row["group"].endswith("tail")]
        if entry := {metric: row[metric] for metric in metrics if row[metric] is not None}:
            groups.setdefault(row["group"], {})[row["key"]] = entry
    return f"{json.dumps(groups, indent=4, sort_keys=True)}\n".encode()
