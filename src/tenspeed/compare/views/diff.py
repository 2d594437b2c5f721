"""A comparison of two sides: terminal, Markdown and JSON."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
from polars import col

from tenspeed.compare.diff import Diff, OpChange
from tenspeed.compare.sample import Sample
from tenspeed.compare.views.changes import (
    in_layers,
    layer_numbers,
    source_column,
    source_line,
    with_source,
)
from tenspeed.compare.views.groups import group_columns, group_lines, only
from tenspeed.compare.views.layers import about_run
from tenspeed.ops.differences import phrases
from tenspeed.ops.names import short_name
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import (
    Column,
    headline,
    more,
    numbers,
    paragraph,
    sections,
    signed_bars,
    table,
)
from tenspeed.trace.scope import EVERYTHING
from tenspeed.units import count, duration, listing, numbered, signed, signed_percent

_SCREEN_ROWS = 10
_DIFFERENCES = 4  # of one op


def diff_lines(result: Diff, top: int | None) -> list[str]:
    rows = top or _SCREEN_ROWS
    shown, rest = result.changes[:rows], result.changes[rows:]
    changes = []
    if shown:
        title, *lines = table(*_changes(shown), _bars(change.delta_ns for change in shown))
        changes = [title]
        for line, change in zip(lines, shown, strict=True):
            changes += source_line(change.source)
            changes += [line, *paragraph(_what_changed(change), " " * 9, hang="")]
        changes += more(len(rest), signed(sum(change.delta_ns for change in rest)))
    return sections(
        [
            *headline(_title(result)),
            *(line for sentence in _context(result) for line in paragraph(sentence)),
        ],
        changes,
        group_lines(result.groups, rows),
        *(
            table(*_sums(title, sums), _bars(sums["delta_ns"]))
            for title, sums in _breakdowns(result, rows).items()
        ),
    )


def diff_markdown(result: Diff) -> bytes:
    changes = result.changes
    what = Column("What changed", [_what_changed(change) for change in changes], left=True)
    lines = source_column([change.source for change in changes])
    blocks = [
        [markdown.text(" ".join(_context(result)))],
        markdown.table(*lines, *_changes(changes), what) if changes else [],
        markdown.table(*group_columns(result.groups, None)) if len(result.groups) else [],
        *(markdown.table(*_sums(*item)) for item in _breakdowns(result, _SCREEN_ROWS).items()),
    ]
    title = _title(result) if result.passed else f"Failed. {_title(result)}"
    return markdown.page(title, blocks, result.warnings)


def _title(result: Diff) -> str:
    def share(interval: tuple[float, float]) -> str:
        low, middle, high = (
            signed_percent(100 * ns / result.before_ns)
            for ns in (interval[0], sum(interval) / 2, interval[1])
        )
        return f"{middle} (99% interval {low} to {high})"

    if not result.before_ns:
        return f"Only added ops match, which take {duration(result.after_ns)}"
    low, high = result.interval_ns
    if result.verdict != "same" and low <= 0 <= high:
        ops = count(len(result.changes), "op")
        return (
            f"{result.verdict.capitalize()} in {ops}: {share(result.changes_interval_ns)}. The "
            f"whole is within its noise: {share(result.interval_ns)}"
        )
    word = "The same, within noise" if result.verdict == "same" else result.verdict.capitalize()
    return f"{word}: {share(result.interval_ns)}"


def _context(result: Diff) -> list[str]:
    def side(samples: list[Sample]) -> str:
        first = Path(samples[0].source)
        if len(samples) > 1:
            return f"{len(samples)} runs, the first {Path(*first.parts[-2:])}"
        return f"{Path(*first.parts[-2:])}, {samples[0].taken}"

    ops = ", ".join(f"{n:,} {what}" for what, n in result.ops.items() if n)
    work = EVERYTHING if result.after[0].taken == EVERYTHING else "a pass"
    times = (
        f"Kernel time of {'one repeat' if result.one_repeat else work}{only(result.filters)}: "
        f"{duration(result.before_ns)} before, {duration(result.after_ns)} after. Ops: {ops}."
    )
    if not result.changes:
        times += " None changed beyond noise."
    sides = f"Before: {side(result.before)}. After: {side(result.after)}."
    return [*_limit(result), *_where(result), times, sides]


def _limit(result: Diff) -> list[str]:
    if result.fail_slower is None:
        return []
    if result.unjudged and not result.too_slow:
        return [f"Failed: not all could be judged, since {result.unjudged}. Profile again."]
    outcome = "Passed: not" if result.passed else "Failed:"
    return [f"{outcome} slower by more than {result.fail_slower:g}%."]


def failures(result: Diff) -> list[str]:
    return [] if result.passed else [f"{_limit(result)[0]} {_title(result)}"]


def _where(result: Diff) -> list[str]:
    """Names the layers, if the ops that changed as the verdict says all lie in some of them."""
    samples = [*result.before, *result.after] if result.one_repeat else result.after
    layers = max(len(sample.stack) for sample in samples)
    titles = {title for one in result.changes if one.kind == result.verdict for title in one.layers}
    numbers = layer_numbers(titles)
    if not 0 < len(numbers) == len(titles) < layers:
        return []
    return [f"Ops are {result.verdict} only in {numbered('layer', numbers)} of {layers:,}."]


def _changes(changes: list[OpChange]) -> list[Column]:
    return [
        Column("", [change.kind for change in changes]),
        Column("Op", [short_name(change.name) for change in changes], left=True),
        Column("Inputs", [change.shape for change in changes], left=True),
        numbers("Calls", (change.calls for change in changes)),
        numbers("Before", (change.before_ns for change in changes), duration),
        numbers("After", (change.after_ns for change in changes), duration),
        numbers("Change", (change.delta_ns for change in changes), signed),
    ]


def _what_changed(change: OpChange) -> str:
    ids = " -> ".join(str(n) for n in (change.before_id, change.after_id) if n is not None)
    place, what = f"ID {ids}{in_layers(change.layers)}", phrases(change.differences)
    return f"{place}: {listing(what, _DIFFERENCES)}" if what else place


def _breakdowns(result: Diff, rows: int) -> dict[str, pl.DataFrame]:
    """Of many layers, those that changed most, in order."""
    if len(result.groups) or (result.verdict == "same" and not result.changes):
        return {}
    most = result.layers.filter(col("delta_ns").abs().rank("ordinal", descending=True) <= rows)
    title = "Layer"
    if len(most) < len(result.layers):
        title += f", {len(most)} of {len(result.layers):,}"
    tables = {title: most, "Category": result.categories}
    return {title: sums for title, sums in tables.items() if len(sums) > 1}


def _sums(title: str, sums: pl.DataFrame) -> list[Column]:
    return [
        Column(title, sums["name"].to_list(), left=True),
        numbers("Before", sums["before_ns"], duration),
        numbers("After", sums["after_ns"], duration),
        numbers("Change", sums["delta_ns"], signed),
    ]


def _bars(deltas: Iterable[float]) -> Column:
    return Column("faster|slower", signed_bars(list(deltas)))


def diff_json(result: Diff) -> bytes:
    return json_bytes({"schema": SCHEMA, **diff_fields(result)})


def diff_fields(result: Diff) -> dict[str, object]:
    def side(samples: list[Sample]) -> dict[str, object]:
        return about_run(*samples) | {"layers": [len(sample.stack) for sample in samples]}

    delta = result.after_ns - result.before_ns
    return {
        "verdict": result.verdict,
        "unjudged": result.unjudged,
        **({} if result.fail_slower is None else {"passed": result.passed}),
        "before_ns": result.before_ns,
        "after_ns": result.after_ns,
        "delta_ns": delta,
        "percent": 100 * delta / result.before_ns if result.before_ns else None,
        "interval_ns": result.interval_ns,
        "changes_interval_ns": result.changes_interval_ns,
        "one_repeat": result.one_repeat,
        "before": side(result.before),
        "after": side(result.after),
        "ops": result.ops,
        "changes": [with_source(vars(change)) for change in result.changes],
        "layers": result.layers.to_dicts(),
        "categories": result.categories.to_dicts(),
        "filters": result.filters,
        "groups": result.groups.to_dicts(),
        "warnings": result.warnings,
    }
