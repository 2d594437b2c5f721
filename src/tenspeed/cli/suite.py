import sys
from collections.abc import Callable
from dataclasses import fields
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tenspeed.cli import actions, cluster, measuring, options, storing

if TYPE_CHECKING:
    from tenspeed.history.recording import Recorder
    from tenspeed.suite.registry import JobChoice

_SELECTION = [
    click.argument("path", metavar="SUITE.yaml", type=options.PATH),
    click.option(
        "--name", "names", multiple=True, metavar="NAME", help="Only this job; * is anything."
    ),
    click.option("--team", "teams", multiple=True, metavar="NAME", help="Only this team's jobs."),
    click.option(
        "--model", "models", multiple=True, metavar="NAME", help="Only this model's jobs."
    ),
    click.option("--tier", "tiers", multiple=True, metavar="N", help="Only this tier's jobs."),
    click.option(
        "--sku-config", type=options.PATH, metavar="FILE", help="tt-metal's table of SKUs."
    ),
    click.option(
        "--event",
        envvar="MATRIX_EVENT_NAME",
        metavar="NAME",
        help="GitHub's event, such as merge_group, by which the table routes a SKU.",
    ),
    click.option("--allow-missing-cmd", is_flag=True, help="Accept jobs that have no cmd."),
]


def _selection(command: Callable[..., None]) -> Callable[..., None]:
    """Adds those flags, and gives them to the command as one `choice`."""

    @wraps(command)
    def run(**flags: Any) -> None:
        from tenspeed.suite.registry import JobChoice

        choice = JobChoice(**{field.name: flags.pop(field.name) for field in fields(JobChoice)})
        command(choice=choice, **flags)

    return reduce(lambda wrapped, option: option(wrapped), reversed(_SELECTION), run)


@click.group(cls=options.Group)
def suite() -> None:
    """Run tt-metal's test registry, at a desk or in CI.

    \b
    tenspeed suite run perf.yaml --sku wh_n150
    """


@suite.command()
@_selection
@click.option(
    "--sku", required=True, metavar="SKU", help="The kind of machine that this is, such as wh_n150."
)
@options.output("For logs and results.", default="generated/suite")
@click.option("--shard", metavar="I/N", help="Take every Nth job, from the Ith.")
@click.option("--rerun", is_flag=True, help="Run only the jobs that have not passed in DIR.")
@click.option("--governor", is_flag=True, help="Set the CPUs to performance, and then back.")
@click.option(
    "--require-mount",
    "mounts",
    multiple=True,
    metavar="PATH",
    help="Run no job unless this holds files.",
)
@click.option(
    "--require-hugepages",
    "huge_pages",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Run no job without so many pages of 1 GiB.",
)
@click.option("--repair", metavar="CMD", help="Try this once if a requirement is not met.")
@click.option(
    "--card", type=str.lower, metavar="ADDRESS", help="The card that jobs see, by PCI address."
)
@click.option("--reset-after-hang", "reset", is_flag=True, help="Reset it after a timeout.")
@cluster.slurm
@options.as_json
@actions.telling_errors("tenspeed suite")
@storing.with_recorder
def run(
    recorder: "Recorder | None",
    choice: "JobChoice",
    sku: str,
    output: Path,
    shard: str | None,
    rerun: bool,
    slurm: int,
    sbatch: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run one SKU's jobs, each under its timeout.

    Every job runs although one fails, and the exit code is then 1. With SLACK_WEBHOOK_URL set,
    a failure is told to the job's owner.

    \b
    tenspeed suite run models_device_perf_tests.yaml --sku wh_n150 --model resnet50
    """
    from tenspeed.output import terminal
    from tenspeed.suite.driver import Host, Suite
    from tenspeed.suite.notify import announce_suite
    from tenspeed.suite.view import suite_json, suite_lines

    jobs = Suite(choice, sku, shard, output, rerun=rerun)
    with measuring.interruptible():
        result = jobs.run_on(cluster.array()) if slurm else jobs.run(Host(**flags), terminal.note)
    if recorder and result.finished:
        from tenspeed.suite.recording import record  # the store takes 0.4 s to import

        result.warnings.extend(record(recorder, result))
    try:
        terminal.answer(suite_json(result) if as_json else suite_lines(result), result.warnings)
    finally:
        announce_suite(result, output, quiet_stdout=as_json)
        if jobs.stopped_by:
            sys.exit(128 + jobs.stopped_by)
    if not result.passed:
        sys.exit(1)


@suite.command()
@_selection
@click.option(
    "--sku",
    "skus",
    multiple=True,
    metavar="SKU",
    help="Only these SKUs. By default, all that are named.",
)
@actions.telling_errors("tenspeed suite")
def matrix(choice: "JobChoice", skus: tuple[str, ...]) -> None:
    """Print each job on each SKU, as JSON for GitHub's fromJSON.

    \b
    tenspeed suite matrix models_device_perf_tests.yaml --sku-config .github/sku_config.yaml
    """
    from tenspeed.output import github, terminal
    from tenspeed.output.encode import json_bytes
    from tenspeed.suite.registry import matrix_of

    rows, warnings = matrix_of(choice, skus)
    text = json_bytes(rows)
    github.tell("tenspeed suite", outputs={"matrix": text.decode().strip()})
    terminal.answer(text, warnings)
