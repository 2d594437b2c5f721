"""Flags that mean the same in several commands."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)

arch = click.option(
    "--arch",
    metavar="BOARD",
    help="The board, where the file cannot tell: n150, n300, t3k, galaxy, p100, p150, bh20...",
)
plan = click.option(
    "--plan", metavar="PLAN", help="Take each op's source line from a plan of the same workload."
)
active_experts = click.option(
    "--active-experts",
    type=click.IntRange(min=1),
    metavar="K",
    help="Experts that run per token, for sparse matmuls whose nnz is not in the file.",
)
context_length = click.option(
    "--context-length",
    type=click.IntRange(1, 2**40),
    metavar="TOKENS",
    help="Tokens that each user attends to in decode, which the file does not hold.",
)
top = click.option(
    "--top", type=click.IntRange(min=1), metavar="N", help="How many rows of a list to show."
)
markdown = click.option("--markdown", metavar="FILE", help="Write a summary for a pull request.")
fail_slower = click.option(
    "--fail-slower", type=float, metavar="PERCENT", help="Exit 1 if slower by more, or cut short."
)
num_layers = click.option(
    "--num-layers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The layers that were profiled. Finding another number is an error.",
)
like = click.option(
    "--like",
    type=click.Choice(["tt-metal", "galaxy"]),
    help="Take figures from the same passes and chips as that per-layer test does.",
)


class Group(click.Group):
    """Its help lists the commands in the order of their use, each with its whole first line.

    `tasks` puts them under headings: {"Speed up a model": [plan, report]}.
    """

    def __init__(self, tasks: dict[str, list[click.Command]] | None = None, **more: Any) -> None:
        super().__init__(commands=[*chain(*(tasks or {}).values())], **more)
        self.tasks = tasks

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))  # so that all headings share one column
        for title, commands in (self.tasks or {"Commands": [*self.commands.values()]}).items():
            with formatter.section(title):
                rows = [(f"{c.name:{width}}", c.get_short_help_str(200)) for c in commands]
                formatter.write_dl(rows)


def as_json(command: Callable[..., Any]) -> Callable[..., Any]:
    """`terminal.answer` cuts the document, if it finds --brief in the context."""

    def note(ctx: click.Context, _: click.Parameter, is_brief: bool) -> None:
        ctx.meta["brief"] = is_brief

    brief = click.option(
        "--brief",
        is_flag=True,
        expose_value=False,
        callback=note,
        help="With --json: at most 20 kB, with the top of each list.",
    )
    whole = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
    return whole(brief(command))


def is_brief() -> bool:
    return bool(click.get_current_context().meta.get("brief"))


def output(help: str, metavar: str = "DIR", **more: Any) -> Decorator:
    return click.option(
        "-o", "--output", type=PATH, metavar=metavar, show_default=True, help=help, **more
    )


def signposts(command: Callable[..., Any]) -> Callable[..., Any]:
    start = click.option(
        "--start-signpost", metavar="S", help="Start after this signpost; S#2 is the second."
    )
    end = click.option(
        "--end-signpost", metavar="S", help="End at the first of these after the start."
    )
    return start(end(command))
