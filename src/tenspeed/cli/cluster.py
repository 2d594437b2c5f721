"""The flags that send a command's shards to Slurm."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.measure.slurm import Array

_NOT_FOR_TASKS = (
    "slurm",
    "sbatch",
    "output",
    "as_json",
    "brief",
    "upload",
    "db",
    "testbed",
    "branch",
)


def slurm(command: Callable[..., Any]) -> Callable[..., Any]:
    shards = click.option(
        "--slurm",
        type=click.IntRange(0, 1000),
        default=0,
        metavar="N",
        help="Run N shards as a Slurm job array, wait, and merge.",
    )
    options = click.option(
        "--sbatch", default="", metavar="FLAGS", help="For sbatch: '-p wormhole --exclusive'."
    )
    return shards(options(command))


def is_task(shard: str | None) -> bool:
    """Of shards on Slurm, only their merge is a result."""
    return bool(shard and os.environ.get("SLURM_ARRAY_TASK_ID"))


def array() -> "Array":
    """Its tasks get the flags that this command was given, and read the settings for themselves."""
    from tenspeed.measure.slurm import Array
    from tenspeed.output.terminal import note

    ctx = click.get_current_context()
    if ctx.params["shard"] is not None:
        raise TenspeedError("--slurm runs every shard. Drop it, or drop --shard.")
    command, arguments = ctx.command_path.split()[-1 - bool(ctx.parent and ctx.parent.parent) :], []
    for param in ctx.command.params:
        name = str(param.name)
        if name in _NOT_FOR_TASKS or ctx.get_parameter_source(name) != ParameterSource.COMMANDLINE:
            continue
        value = ctx.params[name]
        values = [*map(str, value if isinstance(value, tuple) else [value])]
        if not isinstance(param, click.Option):
            arguments += values
        else:
            command += [param.opts[-1] + ("" if param.is_flag else f"={one}") for one in values]
    return Array(ctx.params["slurm"], command, arguments, ctx.params["sbatch"], note)
