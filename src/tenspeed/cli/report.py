from collections.abc import Iterable
from typing import Any

import click
from click.core import ParameterSource

from tenspeed.cli import options
from tenspeed.explain import fields

_SCOPE = ("everything", "start_signpost", "end_signpost", "pass_number")
_LOWEST_USE_FIRST = [
    word
    for word, field in fields.sorts().items()
    if field.form is fields.Form.PERCENT and not field.largest_first
]


def _in_words(words: Iterable[str], conjunction: str) -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}"


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option("--all", "everything", is_flag=True, help="Take every op that ran.")
@options.signposts
@click.option("--pass", "pass_number", type=int, metavar="N", help="Take this pass, from 1.")
@click.option("--ops", is_flag=True, help="List every op.")
@click.option(
    "--group-by",
    multiple=True,
    metavar="KEY",
    help=f"Time by {_in_words(fields.keys(), 'or')}. Repeat it to combine keys.",
)
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="[KEY=]TEXT",
    help="Keep ops whose name, or that key, has this text; * stands for anything. Repeatable.",
)
@click.option(
    "--sort",
    type=click.Choice(list(fields.sorts())),
    help="Order of the tables' rows. "
    f"{_in_words(_LOWEST_USE_FIRST, 'and')} put the lowest use first.",
)
@options.top
@options.plan
@options.arch
@options.active_experts
@options.context_length
@options.as_json
@click.option("--csv", metavar="FILE", help="Write every op to a CSV file; - prints it.")
@click.option("--html", metavar="FILE", help="Write a page to explore: one file, works offline.")
@click.option("--perfetto", metavar="FILE", help="Write a timeline for ui.perfetto.dev.")
@click.pass_context
def report(
    ctx: click.Context,
    /,
    traces: tuple[str, ...],
    ops: bool,
    group_by: tuple[str, ...],
    sort: str | None,
    top: int | None,
    plan: str | None,
    arch: str | None,
    as_json: bool,
    csv: str | None,
    html: str | None,
    perfetto: str | None,
    **choice: Any,
) -> None:
    """Show where a trace's time goes, and what to fix first.

    TRACE is an ops_perf_results CSV (also gzip, zip or xlsx), a folder for the newest one below
    it, or - for standard input. Several are the hosts of one run. It may also be a plan.

    Unless told otherwise, it takes what lies between the last signposts `start` and `stop`, and
    then the last whole pass, if passes repeat.

    \b
    tenspeed report generated/profiler/reports
    tenspeed report trace.csv --all --group-by region
    tenspeed report trace.csv --ops --filter matmul --sort time --top 20
    tenspeed report trace.csv --html report.html --perfetto report.pftrace
    """
    from tenspeed import files
    from tenspeed.explain.report import report as analyse
    from tenspeed.explain.views import export
    from tenspeed.explain.views.report import report_lines
    from tenspeed.output import terminal
    from tenspeed.trace.load import load

    # A scope given by flags replaces the whole of one in the settings.
    typed = [n for n in _SCOPE if ctx.get_parameter_source(n) == ParameterSource.COMMANDLINE]
    if typed:
        choice = {name: v for name, v in choice.items() if name in typed or name not in _SCOPE}
    keys = [key for text in group_by for key in text.split(",")]
    result = analyse(load(*traces, arch=arch, boards=ctx.obj, plan=plan), **choice)
    shown: bytes | list[str]
    if as_json:
        shown = export.report_json(result, group_by=keys, sort=sort, top=top)
    else:
        shown = report_lines(result, group_by=keys, ops=ops, sort=sort, top=top)
    if perfetto:  # first, since a plan is refused
        from tenspeed.explain.views.perfetto import report_perfetto

        files.write(perfetto, report_perfetto(result), inputs=result.trace.sources)
    if csv and csv != "-":
        files.write(csv, export.report_csv(result), inputs=result.trace.sources)
    if html:
        from tenspeed.explain.views.html import report_html

        files.write(html, report_html(result), inputs=result.trace.sources)
    terminal.answer(
        export.report_csv(result) if csv == "-" and not as_json else shown, result.warnings
    )
