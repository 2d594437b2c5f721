import re
import sys
from typing import Any

import click

from tenspeed.cli import measuring, options, storing


@click.command()
@click.argument("words", metavar="[-- pytest ARGS...]", nargs=-1)
@click.option("--good", metavar="REV", help="A commit before the change.")
@click.option("--bad", metavar="REV", help="A commit after it.")
@click.option("--event", metavar="ID", help="Take the commits and the test from the history.")
@click.option("--build", metavar="CMD", help="A shell command, run at each commit.")
@click.option(
    "--measure",
    metavar="CMD",
    help="A shell command whose last line is a sample; for a failure, its exit code counts.",
)
@click.option(
    "--test", metavar="NAME", help="Of pytest's tests, a model's event, or the built-in suite."
)
@click.option("--arch", metavar="BOARD", help="The mock board, if a plan's testbed names none.")
@measuring.shape
@measuring.timeout(3600, "one sample")
@click.option("--fresh", is_flag=True, help="Discard the samples of an earlier try.")
@measuring.python
@storing.db
@storing.branch
@options.as_json
def bisect(
    words: tuple[str, ...], event: str | None, db: str, branch: str, as_json: bool, **flags: Any
) -> None:
    """Find the commit that made it slower or fail, in spite of noise.

    It works in the checkout around the current folder, and puts that back afterwards. A second
    try resumes. It exits 1 if it names no commit.

    \b
    tenspeed bisect --good v0.60.0 --bad main --build ./build_metal.sh -- pytest test_model.py
    tenspeed bisect --event bfe62aa3 --build ./build_metal.sh
    tenspeed bisect --good HEAD~40 --bad HEAD --measure ./bench.sh
    """
    from tenspeed.bisect.driver import BisectRequest
    from tenspeed.bisect.driver import bisect as search
    from tenspeed.bisect.view import bisect_json, bisect_lines, bisect_warnings
    from tenspeed.measure.profiler import command_of
    from tenspeed.output import terminal

    if flags["measure"] and (words or flags["test"]):
        raise click.UsageError("Give --measure, or tests, but not both.")
    if words and re.fullmatch(r"\w[^ ]*\w\.\.\w.*", words[0]):
        raise click.UsageError("Give the range as --good REV --bad REV.")
    command = command_of(words) if words else None
    request = BisectRequest(**flags, command=command)
    if event:
        from tenspeed.bisect.event import of_event

        request = of_event(request, db, branch, event, terminal.warn)
    if request.workload and request.workload.recorded:  # whoever writes to the store chose it
        terminal.note("The store gives this command to run:", f"  {request.workload.command_line}")
        if sys.stdin and sys.stdin.isatty():
            click.confirm("Run it at each commit?", abort=True, err=True)
    with measuring.interruptible():
        result = search(request, terminal.note)
    shown = bisect_json(result) if as_json else bisect_lines(result)
    terminal.answer(shown, bisect_warnings(result))
    if not result.first_bad:
        sys.exit(1)
