"""A sweep's result: its summary, and the nightly CSV."""

from pathlib import Path

from tenspeed.formats.sweep import Sweep
from tenspeed.output import markdown
from tenspeed.output.encode import SCHEMA, json_bytes
from tenspeed.output.terminal import Column, heading, numbers, paragraph, safe, sections, table
from tenspeed.units import count, duration, listing, numbered, percent

_SCREEN_ROWS = 10


def headline(sweep: Sweep) -> str:
    about = sweep.metadata
    counts = {"failed": about.reasons, "skipped": about.skipped, "unfinished": about.unfinished}
    others = [f"{len(names):,} {what}" for what, names in counts.items() if names]
    return ", ".join([f"{count(len(sweep.results), 'test')} measured", *others])


def troubles(sweep: Sweep) -> list[str]:
    about, found = sweep.metadata, []
    if about.missing_shards:
        found.append(
            f"Missing: {numbered('shard', about.missing_shards)} of {about.shard_count}. Run "
            "that again with --rerun."
        )
    if about.unfinished:
        found.append(f"Unfinished: {listing(about.unfinished, 5)}. --rerun measures them.")
    return found + [f"FAILED {name}: {why}" for name, why in about.reasons.items()]


def sweep_lines(sweep: Sweep, path: Path) -> list[str]:
    found, logs = troubles(sweep), path.parent / "logs"
    lines = [line for trouble in found[: 2 * _SCREEN_ROWS] for line in paragraph(trouble)]
    if len(found) > 2 * _SCREEN_ROWS:
        lines.append(f"and {len(found) - 2 * _SCREEN_ROWS:,} more, in the file")
    if sweep.metadata.failures and logs.is_dir():
        lines.append(safe(f"Their launches' logs are in {logs}"))
    title = [heading(headline(sweep)), safe(f"Wrote {path}, and its CSV")]
    return sections(title, table(*_slowest(sweep)) if sweep.results else [], lines)


def sweep_markdown(sweep: Sweep, warnings: list[str]) -> bytes:
    tables = [[Column("Trouble", troubles(sweep), left=True)], _slowest(sweep)]
    blocks = [markdown.table(*columns) for columns in tables if columns[0].cells]
    return markdown.page(headline(sweep), blocks, warnings)


def _slowest(sweep: Sweep) -> list[Column]:
    shown = sorted(sweep.results, key=lambda result: -result.average_duration_ns)[:_SCREEN_ROWS]
    spreads = (
        100 * r.std_deviation_ns / r.average_duration_ns
        if r.std_deviation_ns and r.average_duration_ns
        else None
        for r in shown
    )
    title = "Test" if len(shown) == len(sweep.results) else f"The {len(shown)} slowest"
    return [
        Column(title, [result.test_name for result in shown], left=True),
        numbers("Mean", (result.average_duration_ns for result in shown), duration),
        numbers("Deviation", spreads, percent),
        numbers("Runs", (len(result.runs) for result in shown)),
    ]


def sweep_json(sweep: Sweep, path: Path, warnings: list[str]) -> bytes:
    files = [str(path), str(path.with_suffix(".csv"))]
    return json_bytes(
        {
            "schema": SCHEMA,
            "files": files,
            "metadata": sweep.metadata,
            "results": sweep.results,
            "warnings": warnings,
        }
    )
