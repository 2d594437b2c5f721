import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from tenspeed.cli import actions, cluster, measuring, options, storing
from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.history.recording import Recorder
    from tenspeed.measure.profiler import Profiler
    from tenspeed.sweep.driver import Swept


@click.command()
@click.argument("tests", nargs=-1)
@click.option("--builtin", is_flag=True, help="Take the built-in suite; TESTS then name its ops.")
@click.option("--list", "list_only", is_flag=True, help="Only list the tests that it would take.")
@click.option("--exclude", multiple=True, metavar="NAME", help="Leave out a test; * is anything.")
@measuring.repeat(3, "Samples of each test.")
@measuring.timeout(300, "one test")
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    metavar="N",
    help="Tests in a launch.",
)
@click.option("--isolate", is_flag=True, help="Give each test a launch of its own.")
@click.option("--shard", metavar="I/N", help="Take this part of the tests, from 1.")
@click.option(
    "--balance", type=options.PATH, metavar="FILE", help="Even out shards by this result's times."
)
@click.option("--rerun", is_flag=True, help="Measure only what the newest result in DIR lacks.")
@measuring.cards
@click.option("--arch", "board", metavar="BOARD", help="The board to record, such as p100a.")
@measuring.shape
@click.option(
    "--dtype", type=click.Choice(["bfloat16", "float32", "int32"]), help="Of the tensors."
)
@click.option("--layout", type=click.Choice(["tile", "row_major"]), help="Of the tensors.")
@click.option("--memory", type=click.Choice(["dram", "l1"]), help="Where the tensors are.")
@options.output("For the result.", default=".")
@click.option("--upload", metavar="URL", help="Publish the result to the dashboard's repository.")
@cluster.slurm
@measuring.timezone
@options.as_json
@actions.telling_errors("tenspeed sweep")
@storing.with_recorder
@measuring.with_profiler
def sweep(
    profiler: "Profiler",
    recorder: "Recorder | None",
    list_only: bool,
    as_json: bool,
    slurm: int,
    sbatch: str,
    upload: str | None,
    **flags: Any,
) -> None:
    """Time many pytest tests in a few launches of the profiler.

    TESTS are pytest's paths or node ids; its flags go after --. A test that fails, crashes or
    hangs costs only itself, and the exit code is then 1.

    \b
    tenspeed sweep test_eltwise_operations.py -o results
    tenspeed sweep --builtin exp 'log*' --shape 1,1,1024,1024
    tenspeed sweep tests/ops --shard 2/5 --rerun -o results -- -k 'not slow'
    """
    from tenspeed.output import terminal
    from tenspeed.sweep.driver import SweepRequest, selected
    from tenspeed.sweep.driver import sweep as measure
    from tenspeed.sweep.on_slurm import sweep_on_slurm

    tensors = {name: value for name in ("dtype", "layout", "memory") if (value := flags.pop(name))}
    request = SweepRequest(**flags, options=tensors)
    if list_only:
        warnings: list[str] = []
        with selected(profiler, request, warnings) as (_, tests, _):
            names = [*tests.values()]
        terminal.tell(as_json, map(terminal.safe, names), warnings, tests=names)
        return
    done = sweep_on_slurm(request, cluster.array()) if slurm else measure(profiler, request)
    done.warnings.extend(recorder.file(done.path) if recorder else [])
    about = done.sweep.metadata
    all_skipped = about.skipped and not done.sweep.results
    incomplete = about.unfinished or about.missing_shards
    uploaded = not upload or cluster.is_task(request.shard) or _upload(done, upload)
    failed = bool(about.failures or incomplete or all_skipped or not uploaded)
    show_sweep(done, failed=failed, as_json=as_json)


def _upload(done: "Swept", repo: str) -> bool:
    """The result is shown whatever becomes of it."""
    from tenspeed.history.formats.base import Given
    from tenspeed.measure.git import current_branch
    from tenspeed.output.terminal import note
    from tenspeed.publish.driver import publish

    flags = click.get_current_context().params
    given = Given(flags["testbed"], flags["branch"] or current_branch())
    try:
        sent = publish([done.path], repo, given)
    except TenspeedError as error:
        failure: str | None = str(error)
    else:
        note(*sent.lines)
        done.warnings.extend(sent.warnings)
        failure = sent.failure
    if failure:
        again = f"tenspeed history publish {shlex.quote(str(done.path))} --repo URL"
        for flag, value in (("--testbed", given.testbed), ("--branch", given.branch)):
            again += f" {flag} {shlex.quote(value)}" if value else ""
        done.warnings.append(f"{failure} To upload it later: {again}")
    return not failure


def show_sweep(done: "Swept", *, failed: bool, as_json: bool) -> None:
    from tenspeed.output import github, terminal
    from tenspeed.sweep import view as views

    result, path, warnings = done.sweep, done.path, done.warnings
    shown = views.sweep_json(result, path, warnings) if as_json else views.sweep_lines(result, path)
    terminal.answer(shown, warnings)
    summary, outputs = (
        views.sweep_markdown(result, warnings),
        {"passed": not failed, "report": path},
    )
    github.tell("tenspeed sweep", summary, views.troubles(result), outputs, quiet_stdout=as_json)
    if failed:
        sys.exit(1)
