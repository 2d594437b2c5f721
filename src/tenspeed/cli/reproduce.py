from pathlib import Path

import click

from tenspeed.cli import options


@click.command()
@click.argument("trace", metavar="TRACE")
@click.argument("ids", metavar="ID...", nargs=-1, required=True, type=click.IntRange(0, 2**62))
@options.plan
@options.output("The test file to write.", metavar="FILE.py", required=True)
def reproduce(trace: str, ids: tuple[int, ...], plan: str | None, output: Path) -> None:
    """Write a pytest that runs an op alone, as the model calls it.

    TRACE is a plan, or a measured trace with --plan. An ID stands for the whole Python call that
    dispatched that op. Attach the file to a bug report, or give it to sweep or bisect.

    \b
    tenspeed reproduce plans 42 -o test_matmul.py
    tenspeed reproduce trace.csv 2704 2710 --plan plans -o test_ops.py
    """
    from tenspeed import files
    from tenspeed.output import terminal
    from tenspeed.trace.load import read_trace
    from tenspeed.tune.chosen import calls_named, own_files
    from tenspeed.tune.reproduce import reproducer
    from tenspeed.units import count

    read = read_trace((trace,), None, click.get_current_context().obj, plan=plan)
    calls = calls_named(read, ids)
    files.write(output, reproducer(calls).encode(), inputs=own_files(read))
    terminal.answer(terminal.paragraph(f"Wrote {count(len(calls), 'test')} to {output}"), [])
