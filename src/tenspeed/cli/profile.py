import shlex
import sys
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from tenspeed.cli import measuring, options, storing
from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.history.recording import Recorder
    from tenspeed.measure.profiler import Profiler

_OUTPUT = "generated/tenspeed"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@measuring.repeat(1, "Launches to make.")
@measuring.timeout(None, "one launch")
@options.output("Each launch leaves a folder here.", default=_OUTPUT)
@click.option("--benchmark", metavar="DIR", help="Write a tt-metal benchmark record here.")
@options.arch
@options.as_json
@storing.workload
@storing.with_recorder
@measuring.with_profiler
def profile(
    profiler: "Profiler",
    recorder: "Recorder | None",
    words: tuple[str, ...],
    repeat: int,
    timeout: float | None,
    output: Path,
    benchmark: str | None,
    arch: str | None,
    as_json: bool,
) -> None:
    """Run pytest or a script under the profiler, and show the report.

    It exits 1 if the workload fails, times out or records nothing, or if --db cannot take the run.

    \b
    tenspeed profile -- pytest test_model.py -k 'decode and batch32'
    tenspeed profile --repeat 3 -o runs/main -- demo.py --layers 2
    tenspeed profile --repeat 3 --db tenspeed.db --workload llama -- pytest test_llama.py
    """
    from tenspeed.explain.report import report
    from tenspeed.explain.views.report import report_lines
    from tenspeed.hardware import board_named, boards_with
    from tenspeed.measure.profile import profile as measure
    from tenspeed.measure.profiler import command_of
    from tenspeed.measure.view import profile_json, profile_lines
    from tenspeed.model_reports.benchmark_records import save_records
    from tenspeed.model_reports.views.benchmark import profile_record
    from tenspeed.output import terminal
    from tenspeed.trace.load import load

    boards = click.get_current_context().obj
    if arch:  # a wrong one is an error now, and not after the launch
        board_named(arch, boards_with(boards))
    if output != Path(_OUTPUT) and any(output.glob("*/ops_perf_results_*.csv")):
        terminal.warn([f"{output} has earlier runs. diff and baseline will take all as repeats."])
    start = datetime.now()
    result = measure(
        profiler,
        command_of(words),
        output,
        repeat=repeat,
        timeout_s=timeout,
        echo=lambda news: terminal.write(news, err=True),
    )
    span = start, datetime.now()
    last_trace = cache(lambda: load(result.traces[-1], arch=arch, boards=boards))
    if benchmark and not result.failure:
        record = profile_record(result, shlex.join(words), last_trace().arch, span)
        save_records(Path(benchmark), [record])
    # A store that is only in the settings does not get every profile that someone tries.
    asked = click.get_current_context().get_parameter_source("db") is ParameterSource.COMMANDLINE
    ran = not result.failure
    if recorder and (asked or recorder.workload) and ran:
        traces = (load(path, arch=arch, boards=boards) for path in result.traces)
        try:
            terminal.warn(recorder.model(traces, recorder.workload or shlex.join(words), words))
        except TenspeedError as error:  # a nightly that stayed green would never alert again
            result = replace(result, failure=f"Not recorded: {error} The traces are in {output}.")
    if as_json:
        terminal.answer(profile_json(result), [])
    elif ran:
        last = report(last_trace())
        terminal.answer(profile_lines(result, report_lines(last)), last.warnings)
    if result.failure:
        terminal.show([terminal.safe(f"Failed: {result.failure}")], err=True)
        sys.exit(1)
