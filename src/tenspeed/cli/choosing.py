"""The flags that choose a scope, filter ops and group them. `report` and `diff` share them."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

from tenspeed.cli import options
from tenspeed.explain import fields

_SCOPE = ("everything", "start_signpost", "end_signpost", "pass_number", "region")


def in_words(words: Iterable[str], conjunction: str) -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}"


_OPTIONS: list[options.Decorator] = [
    click.option("--all", "everything", is_flag=True, help="Take every op that ran."),
    click.option("--region", metavar="NAME", help="Take this region; NAME#2 is the second."),
    options.signposts,
    click.option("--pass", "pass_number", type=int, metavar="N", help="Take this pass, from 1."),
    click.option(
        "--group-by",
        multiple=True,
        metavar="KEY",
        help=f"Time by {in_words(fields.keys(), 'or')}. Any other field of an op in the JSON will "
        "do, or attr:NAME for a setting. Repeat it to combine keys.",
    ),
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="TEST",
        help="Keep some ops: matmul, KEY=TEXT, KEY!=TEXT, 'time>10us', 'flops<50%' or "
        "'attr:in0_block_w<4'. In a text, * stands for anything. Repeatable.",
    ),
    click.option("--finding", type=int, metavar="N", help="Keep the ops of this finding."),
]


def ops(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(group_by: tuple[str, ...], **flags: Any) -> None:
        # A scope given by flags replaces the whole of one in the settings.
        source = click.get_current_context().get_parameter_source
        if typed := [name for name in _SCOPE if source(name) == ParameterSource.COMMANDLINE]:
            flags = {name: v for name, v in flags.items() if name in typed or name not in _SCOPE}
        command(group_by=[key for text in group_by for key in text.split(",")], **flags)

    wrapped: Callable[..., None] = run
    for option in reversed(_OPTIONS):
        wrapped = option(wrapped)
    return wrapped
