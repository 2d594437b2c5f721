"""The flags that name the history's store."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

import click

from tenspeed.cli import cluster
from tenspeed.errors import TenspeedError


def named_store(ctx: click.Context, param: click.Parameter, place: str | None) -> str | None:
    """An unset secret expands to nothing, and a throwaway store would then silence the alerts."""
    # click takes an empty variable for one that is not set.
    by_flag = ctx.get_parameter_source("db") is click.core.ParameterSource.COMMANDLINE
    variable = None if by_flag or not param.envvar else os.environ.get("TENSPEED_DB")
    for name, value in (("TENSPEED_DB", variable), ("--db", place)):
        if value is not None and not value.strip():
            raise TenspeedError(
                f"{name} is empty. Name a file, a postgresql:// URL or git+URL. In CI, check that "
                "its secret is set."
            )
    return place


db = click.option(
    "--db",
    default="tenspeed.db",
    envvar="TENSPEED_DB",
    callback=named_store,
    show_default=True,
    metavar="DB",
    help="A file, a postgresql:// URL or git+URL. Also TENSPEED_DB.",
)
branch = click.option(
    "--branch", default="main", show_default=True, metavar="NAME", help="Read this branch's runs."
)
testbed = click.option(
    "--testbed", metavar="NAME", help="Such as n150/small. By default, from the file or its path."
)
own_branch = click.option(
    "--branch", metavar="NAME", help="That was measured. By default, from the file, or main."
)
testbeds = click.option(
    "--testbed", "testbeds", multiple=True, metavar="NAME", help="Only this one. Repeatable."
)
workloads = click.option(
    "--workload", "workloads", multiple=True, metavar="NAME", help="Only this model; * is any text."
)
workload = click.option("--workload", metavar="NAME", help="The model's name in the history.")


def _time(text: str) -> datetime:
    from tenspeed.formats.times import Times

    try:
        return Times([text.strip()]).read(text.strip())
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error


TIME = click.types.FuncParamType(_time)


commit = click.option("--commit", metavar="ID", help="For files that name none.")
time = click.option("--time", type=TIME, metavar="TIME", help="For files with none.")


def web_address(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    if url and not re.fullmatch(r"https?://[^\s@/]+(?:/\S*)?", url):
        raise click.BadParameter(
            "give a web address with no login, as https://github.com/OWNER/NAME."
        )
    return url


def _repository(ctx: click.Context, param: click.Parameter, url: str) -> str | None:
    return (web_address(ctx, param, url) or "").rstrip("/").removesuffix(".git") or None


commits = click.option(
    "--commits",
    default="https://github.com/tenstorrent/tt-metal",
    callback=_repository,
    show_default=True,
    metavar="URL",
    help="The repository that commits are linked to; '' for no links.",
)


def with_recorder(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --db, and gives the command a `recorder`, or None without it."""

    @click.option(
        "--db", metavar="DB", callback=named_store, help="Record the result in this history."
    )
    @click.option("--testbed", metavar="NAME", help="For the history. By default, from the result.")
    @click.option("--branch", metavar="NAME", help="For the history. By default, the checkout's.")
    @wraps(command)
    def run(db: str | None, testbed: str | None, branch: str | None, **flags: Any) -> None:
        recorder = None
        if db and not cluster.is_task(flags.get("shard")):
            from tenspeed.history.recording import Recorder

            recorder = Recorder(db, testbed, branch, flags.get("workload"))
        flags.pop("workload", None)
        command(recorder=recorder, **flags)

    return run
