"""Verdicts on benchmark records: terminal, Markdown, JUnit and JSON."""

from collections import Counter
from itertools import groupby
from pathlib import Path

from tenspeed.model_reports.record_check import RecordCheck, RecordVerdict
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.junit import Case, junit
from tenspeed.output.terminal import Column, headline, numbers, paragraph, sections, table
from tenspeed.units import count, percent, signed_percent

_SCREEN_ROWS = 30
_WORDS = {"slower": "worse", "faster": "stale", "missing": "no target"}  # they fit accuracy too


def _word(one: RecordVerdict) -> str:
    return _WORDS.get(one.kind, one.kind)


def _figure(value: float | None, unit: str | None) -> str:
    return "-" if value is None else f"{value:,.6g}{'' if unit == '%' else ' '}{unit}"


def _title(result: RecordCheck) -> str:
    if result.failures:
        kinds = Counter(map(_word, result.failures))
        return "Failed: " + ", ".join(f"{n:,} {word}" for word, n in kinds.items())
    missing = sum(one.kind == "missing" for one in result.verdicts)
    unjudged = f"no target for {count(missing, 'record')}"
    if not (within := len(result.verdicts) - missing):
        return f"Nothing was judged: {unjudged}"
    return f"Passed: {count(within, 'figure')} within tolerance" + f"; {unjudged}" * bool(missing)


def _context(result: RecordCheck) -> str:
    return f"{count(len(result.records), 'record')}. Targets: {Path(result.targets.name).name}."


def _failed_first(result: RecordCheck) -> list[RecordVerdict]:
    failed = {one.record for one in result.failures}
    return sorted(result.verdicts, key=lambda one: one.record not in failed)


def _columns(verdicts: list[RecordVerdict]) -> list[Column]:
    return [
        Column("", [*map(_word, verdicts)]),
        Column("Metric", ["" if one.reason else one.metric for one in verdicts], left=True),
        Column("Measured", [_figure(one.measured, one.unit) for one in verdicts]),
        Column("Target", [_figure(one.target, one.unit) for one in verdicts]),
        numbers("Change", (one.percent for one in verdicts), signed_percent),
        numbers("Tolerance", (one.margin_percent for one in verdicts), percent),
    ]


def check_lines(result: RecordCheck, top: int | None) -> list[str]:
    listed = [one for one in _failed_first(result) if not one.reason or one in result.failures]
    shown, blocks = listed[: top or _SCREEN_ROWS], []
    for record, some in groupby(shown, lambda one: one.record):
        first, *_ = verdicts = [*some]
        about = first.reason or f"{first.group} on {first.key}"
        rows = [] if first.reason else table(*_columns(verdicts))
        blocks.append([*paragraph(f"{Path(record).name}: {about}"), *rows])
    rest = len(listed) - len(shown)
    stale = any(one.kind == "faster" for one in result.failures)
    return sections(
        [*headline(_title(result)), *paragraph(_context(result))],
        *blocks,
        [f"and {rest:,} more; --top N shows them"] if rest else [],
        ["Stale: better than the target by more than its tolerance. Update the target."] * stale,
    )


def check_markdown(result: RecordCheck) -> bytes:
    verdicts = _failed_first(result)
    kind, *figures = _columns(verdicts)
    models = Column("Model", [one.group for one in verdicts], left=True)
    keys = Column("On", [one.key for one in verdicts], left=True)
    blocks = [[markdown.text(_context(result))], markdown.table(kind, models, keys, *figures)]
    return markdown.page(_title(result), blocks, result.warnings)


def sentence(one: RecordVerdict) -> str:
    if one.reason:
        return f"{Path(one.record).name}: {one.reason}"
    facts = [f"{one.metric} {_word(one)}"]
    facts += [] if one.measured is None else [_figure(one.measured, one.unit)]
    facts += [f"target {_figure(one.target, one.unit)}", f"tolerance {percent(one.margin_percent)}"]
    return f"{Path(one.record).name}: {one.group} on {one.key}: {', '.join(facts)}"


def check_junit(result: RecordCheck) -> bytes:
    """A record with no target has a case only if that fails: it would read as a pass."""
    failures = set(result.failures)
    suites: dict[str, list[Case]] = {}
    for one in result.verdicts:
        if not one.reason or one in failures:
            case = Case(
                f"{one.key} {one.metric}", sentence(one), one.kind if one in failures else None
            )
            suites.setdefault(one.group, []).append(case)
    return junit(suites)


def check_json(result: RecordCheck) -> bytes:
    def fields(verdicts: list[RecordVerdict]) -> list[dict[str, object]]:
        return [vars(one) | {"percent": one.percent} for one in verdicts]

    return json_bytes(
        {
            "schema": SCHEMA,
            "sources": [*map(str, result.records)],
            "passed": result.passed,
            "failures": fields(result.failures),
            "verdicts": fields(result.verdicts),
            "warnings": result.warnings,
        }
    )
