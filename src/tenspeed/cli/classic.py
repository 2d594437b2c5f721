import click


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("--arch", hidden=True)  # declared here so that the settings file can give it
def classic(arguments: tuple[str, ...], arch: str | None) -> None:
    """Stand in for tt-perf-report 1.4.1, with the same flags and files.

    \b
    tenspeed classic trace.csv --csv ops.csv
    """
    from tenspeed.compat.classic.options import parse

    options = parse(arguments, arch)

    from tenspeed.compat.classic.run import run

    run(options, click.get_current_context().obj)
