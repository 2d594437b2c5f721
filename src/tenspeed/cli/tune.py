import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tenspeed.cli import cluster, measuring, options

if TYPE_CHECKING:
    from tenspeed.measure.profiler import Profiler
    from tenspeed.sweep.driver import SweepRequest, Swept


@click.command()
@click.argument("trace", metavar="TRACE")
@click.argument("ids", metavar="[ID]...", nargs=-1, type=click.IntRange(0, 2**62))
@options.plan
@click.option("--no-card", is_flag=True, help="Only ask ttnn which candidates it accepts.")
@click.option("--less-precise", is_flag=True, help="Also try a lower fidelity, and narrower types.")
@measuring.python
@options.output("For the test file and the results.", default="generated/tenspeed/tune")
@measuring.repeat(3, "Samples of each candidate.")
@measuring.timeout(300, "one candidate")
@click.option("--rerun", is_flag=True, help="Measure only what the results in DIR lack.")
@measuring.cards
@cluster.slurm
@options.as_json
def tune(
    trace: str,
    ids: tuple[int, ...],
    plan: str | None,
    no_card: bool,
    less_precise: bool,
    python: str | None,
    slurm: int,
    sbatch: str,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find a faster way to make a call, and give it as Python to paste.

    TRACE is a plan, or a measured trace with --plan. With no ID, it takes three calls from the top
    findings. Real ttnn checks each candidate on a mock board, and a sweep times them on a card.
    Your files are never edited.

    \b
    tenspeed tune plans --no-card
    tenspeed tune trace.csv 2704 --plan plans
    """
    from tenspeed.measure.machine import software
    from tenspeed.measure.profiler import Profiler
    from tenspeed.output import terminal
    from tenspeed.sweep.driver import SweepRequest
    from tenspeed.trace.load import read_trace
    from tenspeed.tune import driver, view

    read = read_trace((trace,), None, click.get_current_context().obj, plan=plan)
    profiler, request = Profiler(software(python), say=terminal.note), SweepRequest([], **flags)
    with measuring.interruptible():
        tuned = driver.checked(profiler, read, ids, request.output, less_precise=less_precise)
        if not no_card:
            terminal.note("Timing them on a card. With none, give --no-card.")
            driver.measure(tuned, request, partial(_sweep, profiler, slurm, sbatch))
    warnings = view.warnings_of(tuned)
    terminal.answer(
        view.tune_json(tuned, warnings) if as_json else view.tune_lines(tuned), warnings
    )
    if tuned.failed:
        sys.exit(1)


def _sweep(
    profiler: "Profiler", shards: int, sbatch: str, request: "SweepRequest", together: bool
) -> "Swept":
    """On Slurm, each task is a `tenspeed sweep`. Tests that go `together` get one node."""
    from tenspeed.measure.slurm import Array
    from tenspeed.sweep.driver import sweep
    from tenspeed.sweep.on_slurm import sweep_on_slurm

    if not shards:
        return sweep(profiler, request)
    words = ["sweep", f"--python={profiler.software.python}", f"--repeat={request.repeat}"]
    words += [f"--timeout={request.timeout}", *(f"--card={card}" for card in request.cards)]
    words += ["--rerun"] * request.rerun + ["--reset-after-hang"] * request.reset
    count = 1 if together else shards
    return sweep_on_slurm(request, Array(count, words, [*request.tests], sbatch, profiler.say))
