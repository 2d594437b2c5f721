from pathlib import Path

import click

from tenspeed.cli import measuring, options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", metavar="FILE_OR_DIR...", type=_PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=_PATH, default=".", metavar="DIR", help="For the result.")
@click.option(
    "--allow-mixed", is_flag=True, help="Merge shards of other commits, boards or shapes."
)
@measuring.timezone
@click.option(
    "--expect",
    multiple=True,
    metavar="MODEL",
    help="Fail if this MODEL or MODEL_SETTING has no report. Repeatable.",
)
@click.option("--benchmark", metavar="DIR", help="Write each model's benchmark record here.")
@options.as_json
def merge(
    paths: tuple[Path, ...],
    output: Path,
    allow_mixed: bool,
    timezone: str,
    expect: tuple[str, ...],
    benchmark: str | None,
    as_json: bool,
) -> None:
    """Unite the shards of a sweep, or models' reports.

    It writes the result, and then exits 1 if a shard is missing or unfinished, or a model's
    figure is outside its thresholds.

    \b
    tenspeed merge shards/ -o results
    tenspeed merge . --expect resnet50 --expect bert_large
    """
    from tenspeed.jobs.merge_reports import holds_shards, merge_reports
    from tenspeed.render import terminal
    from tenspeed.render.model_reports import merge_json, merge_lines

    if holds_shards(paths):
        if expect:
            raise click.UsageError("--expect is for model reports, and there is none. Drop it.")
        _merge_shards(paths, output, allow_mixed, timezone, as_json)
        terminal.warn(["A sweep has no benchmark record, so none is written."] * bool(benchmark))
        return
    records = Path(benchmark) if benchmark else None
    result = merge_reports(paths, output, expected=expect, benchmark=records)
    with terminal.ending(failed=not result.passed):
        terminal.answer(merge_json(result) if as_json else merge_lines(result), result.warnings)


def _merge_shards(
    paths: tuple[Path, ...], output: Path, allow_mixed: bool, timezone: str, as_json: bool
) -> None:
    from tenspeed.jobs.merge_sweeps import merge_sweeps
    from tenspeed.render import terminal
    from tenspeed.render.sweep import sweep_json, sweep_lines

    done = merge_sweeps(paths, output, allow_mixed=allow_mixed, timezone=timezone)
    about = done.sweep.metadata
    with terminal.ending(failed=bool(about.missing_shards or about.unfinished)):
        shown = (
            sweep_json(done.sweep, done.path, done.warnings)
            if as_json
            else sweep_lines(done.sweep, done.path)
        )
        terminal.answer(shown, done.warnings)
