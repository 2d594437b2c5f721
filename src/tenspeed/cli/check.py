import sys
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

    if of_records := Path(targets).suffix.lower() in (".yaml", ".yml"):
        _refuse(_FOR_TRACES, f"is for traces, and {targets} judges benchmark records")
        result, views = _of_records(traces, targets, sku, strict_missing)
    else:
        _refuse(_FOR_RECORDS, f"is for a model_targets.yaml, and {targets} is none")
        result, views = _of_trace(traces, targets, **choice)
    inputs = [*map(str, result.records if of_records else traces), targets]
    for path, view in ((junit, views.check_junit), (markdown, views.check_markdown)):
        if path:
            files.write(path, view(result), inputs=inputs)
    unrecorded = _record(recorder, result, of_records) if recorder else []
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


def _record(recorder: "Recorder", result: Any, of_records: bool) -> list[str]:
    """The history's warnings."""
    if not of_records:
        plan = ["Not recorded: give a plan to `history import --workload`."]
        return plan if result.sample.planned else recorder.check(result)
    warnings = []
    for path in result.records:
        try:
            warnings += recorder.file(path)
        except TenspeedError as error:  # the history needs more of a record than the gate does
            warnings.append(f"Not recorded: {error}")
    return warnings


def _of_records(
    sources: tuple[str, ...], targets: str, sku: str | None, strict_missing: bool
) -> tuple[Any, Any]:
    """The result, and the module of its views."""
    from tenspeed.formats.model_targets import read_model_targets
    from tenspeed.model_reports.record_check import check_records
    from tenspeed.model_reports.views import record_check as views

    wanted = read_model_targets(Path(targets))
    return check_records(sources, wanted, sku, strict_missing=strict_missing), views


def _of_trace(
    traces: tuple[str, ...],
    targets: str,
    *,
    all_runs: bool,
    plan: str | None,
    export: str | None,
    benchmark: str | None,
    **choice: Any,
) -> tuple[Any, Any]:
    """As `_of_records`. It also writes the files that only a measured trace has figures for."""
    from tenspeed import files
    from tenspeed.compare.check import Check
    from tenspeed.compare.check import check as judge
    from tenspeed.compare.views import check as views
    from tenspeed.formats.targets import read_targets
    from tenspeed.trace.load import load_newest, load_runs

    wanted = read_targets(targets)  # first, since a trace takes longer to read
    result = judge((load_runs if all_runs else load_newest)(traces, plan), wanted, **choice)
    if not isinstance(result, Check):
        from tenspeed.compare.views import plans

        if flag := (export and "--export") or (benchmark and "--benchmark"):
            plan = result.sample.source
            raise TenspeedError(f"{plan}: it is a plan, which has no times. Drop {flag}.")
        return result, plans
    if export:
        files.write(export, views.check_export(result), inputs=[*traces, targets])
    if benchmark:
        from tenspeed.model_reports.benchmark_records import save_records
        from tenspeed.model_reports.views.benchmark import check_record

        save_records(Path(benchmark), [check_record(result, datetime.now())])
    return result, views
