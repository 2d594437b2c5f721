import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tenspeed.cli import actions, choosing, measuring, options
from tenspeed.cli.diff import show_diff
from tenspeed.cli.plan import plan
from tenspeed.cli.profile import profile

_TITLE = "tenspeed gate"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="plan|profile ARGS...", nargs=-1, required=True)
@click.option("--base", metavar="REV", help="By default, that of the job's pull request.")
@click.option("--build", metavar="CMD", help="A shell command, run on each side first.")
@options.fail_slower
@click.option(
    "--comment", metavar="NAME", help="The comment's name; '' for none. By default, the workload."
)
@choosing.ops
@options.output("Each gate leaves a folder here.", default="generated/tenspeed/gates")
@click.pass_context
def gate(
    ctx: click.Context,
    /,
    words: tuple[str, ...],
    base: str | None,
    build: str | None,
    comment: str | None,
    output: Path,
    **choice: Any,
) -> None:
    """Compare this branch with its base, and comment on the pull request.

    It runs one `plan` or `profile` command on both commits, puts the checkout back, and shows the
    `diff`. It exits 1 if the workload fails on either, or if --fail-slower fails the diff.

    \b
    tenspeed gate --base main plan --arch t3k -- pytest test_model.py
    tenspeed gate --build ./build_metal.sh --fail-slower 2 profile --repeat 3 -- demo.py
    """
    from tenspeed.output import github, terminal
    from tenspeed.output.github_event import event
    from tenspeed.pull_request import view
    from tenspeed.pull_request.sides import measure_sides

    flags = _parsed(ctx, words, choice["fail_slower"])
    measure = partial(_plan if words[0] == "plan" else _profile, flags)
    if comment is None and event().pull_request:
        comment = shlex.join([words[0], *flags["words"]])
        key: object = words, sorted(choice.items())  # tells two gates of one workload apart
    else:
        key = None
    with actions.telling_errors(_TITLE), actions.commenting(comment, key):
        with measuring.interruptible():
            sides = measure_sides(base, build, measure, output)
        github.tell(_TITLE, outputs={"folder": sides.base.folder.parent})
        if failures := view.failures(sides):
            outputs = {"passed": False, "verdict": "unknown"}
            github.tell(_TITLE, view.failure_markdown(sides), failures, outputs)
            terminal.answer(view.failure_lines(sides), sides.warnings)
            sys.exit(1)
        try:
            show_diff(str(sides.base.folder), str(sides.branch.folder), **choice)
        finally:
            github.tell(_TITLE, view.commits_markdown(sides))
            terminal.warn(sides.warnings)
        github.tell(_TITLE, outputs={"passed": True})


def _parsed(ctx: click.Context, words: tuple[str, ...], limit: float | None) -> dict[str, Any]:
    """The flags of `plan` or `profile`. Wrong usage is an error now, not after an hour's build."""
    from tenspeed.measure.mock import mock_board

    if not (command := {"plan": plan, "profile": profile}.get(words[0])):
        raise click.UsageError("Give `plan` or `profile` and its arguments, after gate's flags.")
    if limit is not None and command is plan:
        raise click.UsageError("A plan has no times. Drop --fail-slower, or give `profile`.")
    if limit is not None and not 0 <= limit < float("inf"):
        raise click.UsageError("Give --fail-slower a percentage from 0, as 2.5.")
    try:
        inner = command.make_context(words[0], [*words[1:]], parent=ctx.parent)
    except click.NoSuchOption as error:
        if any(error.option_name in param.opts for param in ctx.command.params):
            raise click.UsageError(f"Give {error.option_name} before `{words[0]}`.") from None
        raise
    if inner.get_parameter_source("output") == ParameterSource.COMMANDLINE:
        raise click.UsageError(f"Give -o before `{words[0]}`.")
    # The base would be recorded as tonight's run, though its commit is an old one.
    for name in ("db", "benchmark"):
        if inner.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"A gate records nothing for the history. Drop --{name}.")
    if command is plan:
        inner.params["arch"] = mock_board(inner.params["arch"])
    return inner.params


def _plan(flags: dict[str, Any], folder: Path) -> str | None:
    from tenspeed.measure.machine import software
    from tenspeed.measure.planning import make_plan
    from tenspeed.measure.profiler import command_of
    from tenspeed.measure.view import failure_sentence

    command, python = command_of(flags["words"]), software(flags["python"])
    made = make_plan(python, command, flags["arch"], folder, timeout_s=flags["timeout"])
    return failure_sentence(made.plan)


def _profile(flags: dict[str, Any], folder: Path) -> str | None:
    from tenspeed.measure.profile import profile as measure
    from tenspeed.measure.profiler import command_of
    from tenspeed.output import terminal

    return measure(
        measuring.profiler_of(flags),
        command_of(flags["words"]),
        folder,
        repeat=flags["repeat"],
        timeout_s=flags["timeout"],
        echo=partial(terminal.write, err=True),
    ).failure
