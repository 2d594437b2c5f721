"""A sweep's result: its summary, and the nightly CSV."""

from pathlib import Path

import polars as pl

from tenspeed.formats.sweep import Sweep
from tenspeed.render.export import SCHEMA, csv_bytes, json_bytes
from tenspeed.render.terminal import Column, heading, numbers, paragraph, safe, sections, table
from tenspeed.units import count, duration, listing, numbered, percent

_CSV_COLUMNS = {
    "test_name": pl.String,
    "operation_name": pl.String,
    **dict.fromkeys(("average_duration_ns", "std_deviation_ns"), pl.Float64),
    **dict.fromkeys(("min_duration_ns", "max_duration_ns"), pl.Float64),
    "successful_runs": pl.Int64,
    "timestamp": pl.String,
}
_SCREEN_ROWS = 10


def sweep_csv(sweep: Sweep) -> bytes:
    rows = [[getattr(result, column) for column in _CSV_COLUMNS] for result in sweep.results]
    return csv_bytes(pl.DataFrame(rows, _CSV_COLUMNS, orient="row"))


def sweep_lines(sweep: Sweep, path: Path) -> list[str]:
    about = sweep.metadata
    reasons = dict.fromkeys(about.failed_test_names, "no reason was kept") | about.failures
    counts = {"failed": reasons, "skipped": about.skipped, "unfinished": about.unfinished}
    title = ", ".join(
        [f"{count(len(sweep.results), 'test')} measured"]
        + [f"{len(names):,} {what}" for what, names in counts.items() if names]
    )
    gaps = []
    if about.missing_shards:
        gaps += paragraph(
            f"Missing: {numbered('shard', about.missing_shards)} of {about.shard_count}. Sweep "
            f"with --shard {about.missing_shards[0]}/{about.shard_count}, and merge again."
        )
    if about.unfinished:
        gaps += paragraph(f"Unfinished: {listing(about.unfinished, 5)}. --rerun measures them.")
    failures = [
        line
        for name, why in [*reasons.items()][: 2 * _SCREEN_ROWS]
        for line in paragraph(f"FAILED {name}: {why}")
    ]
    if len(reasons) > 2 * _SCREEN_ROWS:
        failures.append(f"and {len(reasons) - 2 * _SCREEN_ROWS:,} more, in the file")
    logs = path.parent / "logs"
    failures += [safe(f"Their launches' logs are in {logs}")] * (bool(reasons) and logs.is_dir())
    return sections(
        [heading(title), safe(f"Wrote {path}, and its CSV")], gaps, _slowest(sweep), failures
    )


def _slowest(sweep: Sweep) -> list[str]:
    shown = sorted(sweep.results, key=lambda result: -result.average_duration_ns)[:_SCREEN_ROWS]
    if not shown:
        return []
    spreads = (
        100 * r.std_deviation_ns / r.average_duration_ns
        if r.std_deviation_ns and r.average_duration_ns
        else None
        for r in shown
    )
    title = "Test" if len(shown) == len(sweep.results) else f"The {len(shown)} slowest"
    return table(
        Column(title, [result.test_name for result in shown], left=True),
        numbers("Mean", (result.average_duration_ns for result in shown), duration),
        numbers("Deviation", spreads, percent),
        numbers("Runs", (len(result.runs) for result in shown)),
    )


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
