from typing import Any

import click

from tenspeed.cli import options


@click.command()
@click.argument("runs", metavar="TRACE...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="TARGETS.json", help="The file to write.")
@click.option(
    "--update",
    is_flag=True,
    help="Change only the targets that no longer hold, and list them. Margins stay.",
)
@options.num_layers
@options.like
@options.signposts
@options.as_json
def baseline(
    runs: tuple[str, ...], output: str, update: bool, as_json: bool, **choice: Any
) -> None:
    """Write targets for `tenspeed check`, with margins from the noise.

    Each TRACE is one run of the same command, or a folder of them. Three or more are best.
    Or give one plan, for targets that hold its ops and its peaks of memory.

    \b
    tenspeed baseline run1.csv run2.csv run3.csv -o targets.json
    tenspeed baseline runs/ -o targets.json --update
    """
    from tenspeed.compare.baseline import baseline as measure
    from tenspeed.compare.views.baseline import baseline_json, baseline_lines
    from tenspeed.output import terminal
    from tenspeed.trace.load import load_runs

    result = measure(load_runs(runs), update=output if update else None, **choice)
    result.write(output)
    shown = baseline_json(result) if as_json else baseline_lines(result, output)
    terminal.answer(shown, result.warnings)
