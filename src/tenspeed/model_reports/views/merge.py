"""A merge of model reports: terminal, Markdown and JSON."""

import math
from collections import Counter
from dataclasses import asdict

from tenspeed.formats.model_rows import COMPILE, DURATION, INFERENCE, RATE
from tenspeed.model_reports.summary import Judged, Merge
from tenspeed.model_reports.thresholds import ThresholdVerdict
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, heading, paragraph, safe, sections, table
from tenspeed.units import UNKNOWN, count

_SCREEN_ROWS = 40
_LONGEST_SENTENCE = 500
_SHORT = {INFERENCE: "inference s", COMPILE: "compile s", RATE: "samples/s", DURATION: "kernel ns"}
_ADVICE = {
    "slower": "is too slow",
    "faster": "is faster than expected, so update the test",
    "unusable": "cannot be judged",
}


def failure_sentences(merge: Merge) -> list[str]:
    said = [f"{name}: it is expected, and has no report. See its log." for name in merge.missing]
    said += merge.damaged
    for one in merge.rows:
        if one.doubt:
            said.append(
                f"{one.row.name} in {one.report.path.name} cannot be judged: {one.doubt}. Merge "
                "the per-model report instead."
            )
        said += [f"{one.row.name}: {sentence(verdict)}" for verdict in one.failures]
    return said


def sentence(verdict: ThresholdVerdict) -> str:
    value = "missing" if verdict.value is None else _figure(verdict.value, 10)
    allowed = f", allowed {bounds}" if (bounds := _allowed(verdict, 10)) else ""
    return f"{verdict.column} {_ADVICE[verdict.kind]}: {value}{allowed}."


def merge_lines(merge: Merge) -> list[str]:
    said = failure_sentences(merge)
    rows = table(*_columns(merge))
    return sections(
        [heading(_headline(merge)), *(safe(f"Wrote {path}") for path in merge.files)],
        [line for one in said[:_SCREEN_ROWS] for line in paragraph(f"FAILED {one}")]
        + _more(len(said) - _SCREEN_ROWS),
        rows[: 1 + _SCREEN_ROWS] + _more(len(rows) - 1 - _SCREEN_ROWS),
    )


def merge_markdown(merge: Merge) -> bytes:
    said = failure_sentences(merge)
    shown = [f"- {markdown.text(one[:_LONGEST_SENTENCE])}" for one in said[: markdown.MOST_ROWS]]
    blocks = [shown, _more(len(said) - len(shown)), markdown.table(*_columns(merge))]
    return markdown.page(_headline(merge), blocks, merge.warnings)


def merge_json(merge: Merge) -> bytes:
    """What is NaN or infinite becomes null."""
    models = [
        {
            "report": one.row.kind,
            "model": one.row.model,
            "setting": one.row.setting,
            "batch": one.row.batch_size,
            "source": str(one.report.path),
            "passed": one.passed,
            "figures": one.row.figures,
            "verdicts": [*map(asdict, one.verdicts)],
        }
        for one in merge.rows
    ]
    return json_bytes(
        {
            "schema": SCHEMA,
            "passed": merge.passed,
            "files": [*map(str, merge.files)],
            "failures": failure_sentences(merge),
            "missing": merge.missing,
            "models": models,
            "warnings": merge.warnings,
        }
    )


def _headline(merge: Merge) -> str:
    models = count(len(merge.rows), "model report")
    if merge.passed:
        judged = count(sum(len(one.verdicts) for one in merge.rows), "figure")
        return f"Passed: {models}, with {judged} within thresholds"
    kinds = Counter(v.kind for one in merge.rows for v in _shown(one) if v.kind in _ADVICE)
    kinds.update(missing=len(merge.missing), damaged=len(merge.damaged))
    return f"Failed: {', '.join(f'{n:,} {kind}' for kind, n in kinds.items() if n)}; {models} read"


def _shown(one: Judged) -> list[ThresholdVerdict]:
    column = RATE if RATE in one.row.cells else INFERENCE
    value = one.row.figures.get(column)
    kind = "unusable" if one.doubt else "unjudged"
    return one.verdicts or [ThresholdVerdict("" if value is None else column, kind, value)]


def _columns(merge: Merge) -> list[Column]:
    """Failures come first, since a long table is cut."""
    pairs = [(one.row, verdict) for one in merge.rows for verdict in _shown(one)]
    pairs.sort(key=lambda pair: pair[1].kind not in _ADVICE)
    return [
        Column("", [v.kind for _, v in pairs]),
        Column("Model", [row.model for row, _ in pairs], left=True),
        Column("Setting", [row.setting for row, _ in pairs], left=True),
        Column("Figure", [_SHORT.get(v.column, v.column) for _, v in pairs], left=True),
        Column("Measured", [UNKNOWN if v.value is None else _figure(v.value) for _, v in pairs]),
        Column("Allowed", [_allowed(v) for _, v in pairs]),
    ]


def _allowed(verdict: ThresholdVerdict, digits: int = 6) -> str:
    lower, upper = ("" if b is None else _figure(b, digits) for b in (verdict.lower, verdict.upper))
    if lower and upper:
        return f"{lower} to {upper}"
    if lower:
        return f"from {lower}"
    return f"up to {upper}" if upper else ""


def _figure(value: float, digits: int = 6) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 10 ** (digits - 1) <= value < 1e15 else f"{value:.{digits}g}"


def _more(left: int) -> list[str]:
    return [f"and {left:,} more; --json has all"] if left > 0 else []
