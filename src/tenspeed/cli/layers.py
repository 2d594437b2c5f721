from typing import Any

import click

from tenspeed.cli import options


def _counts(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    whole = click.IntRange(0, 100_000)
    return None if text is None else [whole(part) for part in text.split(",")]


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@options.num_layers
@click.option(
    "--model-layers",
    metavar="N[,N...]",
    callback=_counts,
    help="Project to a model of so many layers, or so many of each kind.",
)
@click.option(
    "--end-to-end-ms",
    type=float,
    metavar="MS",
    help="The measured time of one pass or token, to set beside the device's.",
)
@click.option("--group", "groups", multiple=True, metavar="NAME", help="List this group, or all.")
@options.top
@options.like
@options.signposts
@options.plan
@options.arch
@options.active_experts
@options.context_length
@options.as_json
@click.pass_obj
def layers(
    boards: Any,
    /,
    traces: tuple[str, ...],
    groups: tuple[str, ...],
    top: int | None,
    plan: str | None,
    arch: str | None,
    as_json: bool,
    **choice: Any,
) -> None:
    """Find a model's layers, and project them to the whole model.

    It finds the passes, and in them the head, the layers and the tail. Each op gets tt-metal's
    group and key, with its kernel time, the gap before it, and its first-to-last start (skew).

    \b
    tenspeed layers trace.csv
    tenspeed layers trace.csv --model-layers 80 --end-to-end-ms 21.5
    tenspeed layers trace.csv --model-layers 3,58 --group all
    """
    from tenspeed.compare.layers import layers as find
    from tenspeed.compare.views.layers import group_names, layers_json, layers_lines
    from tenspeed.errors import TenspeedError
    from tenspeed.output import terminal
    from tenspeed.trace.load import load

    result = find(load(*traces, arch=arch, boards=boards, plan=plan), **choice)
    known = [*group_names(result.totals["group"], result.sample), "all"]
    if odd := [group for group in groups if group not in (*known, *result.totals["group"])]:
        raise TenspeedError(f"{traces[0]}: it has no group {odd[0]!r}. Use {', '.join(known)}.")
    shown = layers_json(result) if as_json else layers_lines(result, groups, top)
    terminal.answer(shown, result.warnings)
