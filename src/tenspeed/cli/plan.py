import sys
from pathlib import Path

import click

from tenspeed.cli import measuring, options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--arch",
    default="n150",
    show_default=True,
    metavar="BOARD",
    help="The mock board: n150, n300, t3k, galaxy, p100 or p150.",
)
@measuring.python
@measuring.timeout(None, "the workload")
@options.output("The plan and its log go here.", default="generated/tenspeed/plans")
@options.as_json
def plan(
    words: tuple[str, ...],
    arch: str,
    python: str | None,
    timeout: float | None,
    output: Path,
    as_json: bool,
) -> None:
    """Run pytest or a script with no card: what it would dispatch, whether it fits, by line.

    The workload runs unchanged on real ttnn, on a mock board. Nothing is computed or timed, and
    values read back are zeros. The plan goes wherever a trace goes. It exits 1 if the workload
    fails, after saving the ops up to there.

    \b
    tenspeed plan -- pytest test_model.py -k decode
    tenspeed plan --arch t3k --python ~/ttnn/bin/python -o plans/main -- demo.py --layers 2
    """
    from tenspeed.measure.machine import software
    from tenspeed.measure.mock import mock_board
    from tenspeed.measure.planning import make_plan
    from tenspeed.measure.profiler import command_of
    from tenspeed.measure.view import plan_json, plan_lines
    from tenspeed.output import terminal
    from tenspeed.trace.planned import warnings_of

    board, command = mock_board(arch), command_of(words)
    with measuring.interruptible():
        made = make_plan(software(python), command, board, output, timeout_s=timeout)
    warnings = warnings_of(made.plan, but=made.plan.failure)
    terminal.answer(plan_json(made, warnings) if as_json else plan_lines(made), warnings)
    if made.plan.failure:
        sys.exit(1)
