from pathlib import Path

import click

from tenspeed.cli import measuring, options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", metavar="FILE_OR_DIR...", type=_PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=_PATH, default=".", metavar="DIR", help="For the result.")
@click.option("--allow-mixed", is_flag=True, help="Merge other commits, boards or shapes too.")
@measuring.timezone
@options.as_json
def merge(
    paths: tuple[Path, ...], output: Path, allow_mixed: bool, timezone: str, as_json: bool
) -> None:
    """Unite the shards of a sweep.

    It writes the result, and then exits 1 if a shard is missing or unfinished.

    \b
    tenspeed merge shards/ -o results
    """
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
