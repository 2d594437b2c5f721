"""The flags that name the history's store."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

db = click.option(
    "--db",
    default="tenspeed.db",
    envvar="TENSPEED_DB",
    show_default=True,
    metavar="DB",
    help="A file, or a postgresql:// URL. Also TENSPEED_DB.",
)
FOR_RECORDING = ("db", "testbed", "branch")


def with_recorder(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --db, and gives the command a `recorder`, or None without it."""

    @click.option("--db", metavar="DB", help="Record the result in this history.")
    @click.option("--testbed", metavar="NAME", help="For the history. By default, from the result.")
    @click.option("--branch", metavar="NAME", help="For the history. By default, the checkout's.")
    @wraps(command)
    def run(db: str | None, testbed: str | None, branch: str | None, **flags: Any) -> None:
        recorder = None
        # Of shards on Slurm, only their merge is a result.
        if db and not (flags.get("shard") and os.environ.get("SLURM_ARRAY_TASK_ID")):
            from tenspeed.jobs.recording import Recorder

            recorder = Recorder(db, testbed, branch)
        command(recorder=recorder, **flags)

    return run
