import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tenspeed.cli import actions, options, storing

if TYPE_CHECKING:
    from tenspeed.history.recording import Recorder


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option(
    "--targets",
    required=True,
    metavar="TARGETS.json",
    help="From `tenspeed baseline`, or one of tt-metal's.",
)
@click.option("--fail-faster", is_flag=True, help="Fail on a stale target too, as tt-metal does.")
@click.option(
    "--allow-new", is_flag=True, help="Let ops come and go, if their groups' totals still hold."
)
@click.option("--all-runs", is_flag=True, help="Take every run given as a repeat; judge medians.")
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
@actions.telling_errors("tenspeed check")
@storing.with_recorder
def check(
    recorder: "Recorder | None",
    traces: tuple[str, ...],
    targets: str,
    all_runs: bool,
    top: int | None,
    plan: str | None,
    as_json: bool,
    junit: str | None,
    markdown: str | None,
    export: str | None,
    benchmark: str | None,
    **choice: Any,
) -> None:
    """Judge a run by its targets.

    It exits 1 if an op or a group's total is slower, or an op is missing, new or unmeasured.
    Several traces are the hosts of one run. A plan fails if an op is new, missing or changed, or
    a peak of memory grew.

    \b
    tenspeed check trace.csv --targets targets.json --junit gate.xml
    tenspeed check trace.csv --targets decoder_perf_targets_6u.json --like galaxy
    """
    from tenspeed import files
    from tenspeed.compare.check import check as judge
    from tenspeed.compare.plans import PlanCheck
    from tenspeed.compare.views import check as of_times
    from tenspeed.compare.views import plans as of_plans
    from tenspeed.errors import TenspeedError
    from tenspeed.formats.targets import read_targets
    from tenspeed.output import github, terminal
    from tenspeed.trace.folders import every_run
    from tenspeed.trace.load import load, load_runs

    wanted = read_targets(targets)  # first, since a trace takes longer to read
    result = judge(
        load_runs(traces, plan) if all_runs else load(*traces, plan=plan), wanted, **choice
    )
    runs = {source: every_run(source) for source in traces}
    inputs = [str(host) for some in runs.values() for run in some for host in run.hosts]
    newest = [
        f"{source} has {len(some):,} runs, and only the newest is judged. Give --all-runs to take "
        "them all as repeats."
        for source, some in runs.items()
        if len(some) > 1 and not all_runs
    ]
    result = replace(result, warnings=(*newest, *result.warnings))
    views: Any = of_plans if isinstance(result, PlanCheck) else of_times
    if isinstance(result, PlanCheck) and (export or benchmark):
        flag = "--export" if export else "--benchmark"
        raise TenspeedError(f"{inputs[0]}: it is a plan, which has no times. Drop {flag}.")
    outputs: Any = (
        (junit, views.check_junit),
        (markdown, views.check_markdown),
        (export, of_times.check_export),
    )
    for path, view in outputs:
        if path:
            files.write(path, view(result), inputs=[*inputs, targets])
    if benchmark and not isinstance(result, PlanCheck):
        from tenspeed.model_reports.benchmark_records import save_records
        from tenspeed.model_reports.views.benchmark import check_record

        save_records(Path(benchmark), [check_record(result, datetime.now())])
    if isinstance(result, PlanCheck):
        unrecorded = ["Not recorded: a plan has no times for the history."] if recorder else []
    else:
        unrecorded = recorder.check(result) if recorder else []
    shown = of_times.check_json(result) if as_json else views.check_lines(result, top)
    terminal.answer(shown, [*result.warnings, *unrecorded])
    failures = [*map(views.sentence, result.failures)]
    summary = views.check_markdown(result)
    github.tell(
        "tenspeed check", summary, failures, {"passed": result.passed}, quiet_stdout=as_json
    )
    if not result.passed:
        sys.exit(1)
