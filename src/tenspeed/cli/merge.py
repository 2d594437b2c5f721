import sys
from pathlib import Path

import click

from tenspeed.cli import actions, measuring, options
from tenspeed.cli.sweep import show_sweep


@click.command()
@click.argument("paths", metavar="FILE_OR_DIR...", type=options.PATH, nargs=-1, required=True)
@options.output("For the result.", default=".")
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
@actions.telling_errors("tenspeed merge")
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
    from tenspeed.model_reports.merge import holds_shards, merge_reports
    from tenspeed.model_reports.views.merge import (
        failure_sentences,
        merge_json,
        merge_lines,
        merge_markdown,
    )
    from tenspeed.output import github, terminal
    from tenspeed.sweep.merge import merge_sweeps

    if holds_shards(paths):
        if expect:
            raise click.UsageError("--expect is for model reports, and there is none. Drop it.")
        done = merge_sweeps(paths, output, allow_mixed=allow_mixed, timezone=timezone)
        if benchmark:
            done.warnings.append("A sweep has no benchmark record to write.")
        about = done.sweep.metadata
        show_sweep(done, failed=bool(about.missing_shards or about.unfinished), as_json=as_json)
        return
    records = Path(benchmark) if benchmark else None
    result = merge_reports(paths, output, expected=expect, benchmark=records)
    terminal.answer(merge_json(result) if as_json else merge_lines(result), result.warnings)
    outputs = {"passed": result.passed, "report": [*result.files]}
    summary, failures = merge_markdown(result), failure_sentences(result)
    github.tell("tenspeed merge", summary, failures, outputs, quiet_stdout=as_json)
    if not result.passed:
        sys.exit(1)
