import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tenspeed.cli import actions, options, storing
from tenspeed.errors import TenspeedError

if TYPE_CHECKING:
    from tenspeed.history.recording import Recorder

_FOR_RECORDS = "sku", "strict_missing"
_FOR_TRACES = (
    *("allow_new", "all_runs", "num_layers", "like", "start_signpost", "end_signpost"),
    *("plan", "export", "benchmark"),
)
_Write = Callable[[Any, Any, list[str]], None]  # a result's files, given its views and its inputs
_Judged = tuple[Any, Any, list[str]]  # a result, its views, and the history's warnings


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option(
    "--targets",
    required=True,
    metavar="TARGETS.json",
    help="From `tenspeed baseline`, or one of tt-metal's, such as its model_targets.yaml.",
)
@click.option("--fail-faster", is_flag=True, help="Fail on a stale target too, as tt-metal does.")
@click.option(
    "--allow-new", is_flag=True, help="Let ops come and go, if their groups' totals still hold."
)
@click.option("--all-runs", is_flag=True, help="Take every run given as a repeat; judge medians.")
@click.option("--sku", metavar="SKU", help="That the benchmark records are from, such as wh_n150.")
@click.option("--strict-missing", is_flag=True, help="Fail on a record that has no active target.")
@options.num_layers
@options.like
@options.signposts
@options.top
@options.plan
@options.as_json
@click.option("--junit", metavar="FILE", help="Write a test case for each figure.")
@options.markdown
@click.option("--export", metavar="FILE", help="Write the figures as tt-metal's measurements.")
@click.option("--benchmark", metavar="DIR", help="Write a tt-metal benchmark record here.")
@actions.with_comment
@actions.telling_errors("tenspeed check")
@storing.workload
@storing.with_recorder
def check(
    recorder: "Recorder | None",
    traces: tuple[str, ...],
    targets: str,
    sku: str | None,
    strict_missing: bool,
    top: int | None,
    as_json: bool,
    junit: str | None,
    markdown: str | None,
    **choice: Any,
) -> None:
    """Judge a run by its targets.

    It exits 1 if an op or a group's total is slower, or an op is missing, new or unmeasured.
    Several traces are the hosts of one run. A plan fails if an op is new, missing or changed, or
    a peak of memory grew. Targets in YAML judge benchmark records, as tt-metal's CI does.

    \b
    tenspeed check trace.csv --targets targets.json --junit gate.xml
    tenspeed check trace.csv --targets decoder_perf_targets_6u.json --like galaxy
    tenspeed check generated/benchmark_data --targets model_targets.yaml --sku wh_n150
    """
    from tenspeed import files
    from tenspeed.output import github, terminal

    def write(result: Any, views: Any, inputs: list[str]) -> None:
        for path, view in ((junit, views.check_junit), (markdown, views.check_markdown)):
            if path:
                files.write(path, view(result), inputs=[*inputs, targets])

    if Path(targets).suffix.lower() in (".yaml", ".yml"):
        _refuse(_FOR_TRACES, f"is for traces, and {targets} judges benchmark records")
        judged = _of_records(traces, targets, recorder, write, sku, strict_missing)
    else:
        _refuse(_FOR_RECORDS, f"is for a model_targets.yaml, and {targets} is none")
        judged = _of_trace(traces, targets, recorder, write, **choice)
    result, views, unrecorded = judged
    shown = views.check_json(result) if as_json else views.check_lines(result, top)
    terminal.answer(shown, [*result.warnings, *unrecorded])
    failures = [*map(views.sentence, result.failures)]
    summary = views.check_markdown(result)
    github.tell(
        "tenspeed check", summary, failures, {"passed": result.passed}, quiet_stdout=as_json
    )
    if not result.passed:
        sys.exit(1)


def _refuse(names: tuple[str, ...], why: str) -> None:
    """A default from the settings may be meant for the other kind of check, or for a suite."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise TenspeedError(f"--{name.replace('_', '-')} {why}. Drop it.")


def _of_records(
    sources: tuple[str, ...],
    targets: str,
    recorder: "Recorder | None",
    write: _Write,
    sku: str | None,
    strict_missing: bool,
) -> _Judged:
    from tenspeed.formats.model_targets import read_model_targets
    from tenspeed.model_reports.record_check import check_records
    from tenspeed.model_reports.views import record_check as views

    wanted = read_model_targets(Path(targets))
    result = check_records(sources, wanted, sku, strict_missing=strict_missing)
    write(result, views, [*map(str, result.records)])
    unrecorded = []
    for path in result.records:
        try:
            unrecorded += recorder.sweep(path) if recorder else []
        except TenspeedError as error:  # the history needs more of a record than the gate does
            unrecorded.append(f"Not recorded: {error}")
    return result, views, unrecorded


def _of_trace(
    traces: tuple[str, ...],
    targets: str,
    recorder: "Recorder | None",
    write: _Write,
    *,
    all_runs: bool,
    plan: str | None,
    export: str | None,
    benchmark: str | None,
    **choice: Any,
) -> _Judged:
    from tenspeed import files
    from tenspeed.compare.check import check as judge
    from tenspeed.compare.plans import PlanCheck
    from tenspeed.compare.views import check as of_times
    from tenspeed.compare.views import plans as of_plans
    from tenspeed.formats.targets import read_targets
    from tenspeed.trace.folders import every_run
    from tenspeed.trace.load import load, load_runs

    wanted = read_targets(targets)  # first, since a trace takes longer to read
    given = load_runs(traces, plan) if all_runs else load(*traces, plan=plan)
    result = judge(given, wanted, **choice)
    runs = {source: every_run(source) for source in traces}
    inputs = [str(host) for some in runs.values() for run in some for host in run.hosts]
    newest = [
        f"{source} has {len(some):,} runs, and only the newest is judged. Give --all-runs to take "
        "them all as repeats."
        for source, some in runs.items()
        if len(some) > 1 and not all_runs
    ]
    result = replace(result, warnings=(*newest, *result.warnings))
    if isinstance(result, PlanCheck):
        if export or benchmark:
            flag = "--export" if export else "--benchmark"
            raise TenspeedError(f"{inputs[0]}: it is a plan, which has no times. Drop {flag}.")
        write(result, of_plans, inputs)
        unrecorded = (
            ["Not recorded: give a plan to `history import --workload`."] if recorder else []
        )
        return result, of_plans, unrecorded
    write(result, of_times, inputs)
    if export:
        files.write(export, of_times.check_export(result), inputs=[*inputs, targets])
    if benchmark:
        from tenspeed.model_reports.benchmark_records import save_records
        from tenspeed.model_reports.views.benchmark import check_record

        save_records(Path(benchmark), [check_record(result, datetime.now())])
    return result, of_times, recorder.check(result) if recorder else []
