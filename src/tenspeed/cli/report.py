from typing import Any

import click

from tenspeed.cli import choosing, options
from tenspeed.explain import fields


class _Order(click.Choice):  # type: ignore[type-arg]
    """Its choices are those that help and completion offer. Any key will do."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@choosing.ops
@click.option("--ops", is_flag=True, help="List every op.")
@click.option(
    "--sort",
    type=_Order(list(fields.sorts())),
    help="Order of the tables' rows; any KEY will do too. The largest is first, but for a "
    "percentage the lowest. floor, flops and dram are percentages here.",
)
@options.top
@options.plan
@options.arch
@options.active_experts
@options.context_length
@options.as_json
@click.option("--csv", metavar="FILE", help="Write every op to a CSV file; - prints it.")
@click.option("--html", metavar="FILE", help="Write a page to explore: one file, works offline.")
@click.option("--no-source", is_flag=True, help="Put no text of your source files in that page.")
@click.option("--perfetto", metavar="FILE", help="Write a timeline for ui.perfetto.dev.")
def report(
    traces: tuple[str, ...],
    ops: bool,
    group_by: list[str],
    sort: str | None,
    top: int | None,
    plan: str | None,
    arch: str | None,
    as_json: bool,
    csv: str | None,
    html: str | None,
    no_source: bool,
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
    tenspeed report trace.csv --group-by attr:in0_block_w --filter 'time>10us'
    tenspeed report trace.csv --html report.html --perfetto report.pftrace
    """
    from tenspeed import files
    from tenspeed.explain.report import report as analyse
    from tenspeed.explain.views.report import report_lines
    from tenspeed.output import terminal
    from tenspeed.trace.load import load

    if no_source and not html:
        raise click.UsageError("--no-source is for the page alone. Give it with --html FILE.")
    boards = click.get_current_context().obj
    result = analyse(load(*traces, arch=arch, boards=boards, plan=plan), **choice)
    if as_json or csv:
        from tenspeed.explain.views import export
    shown: bytes | list[str]
    if as_json and options.is_brief():
        shown = export.brief_json(result, group_by=group_by, sort=sort, top=top, ops=ops)
    elif as_json:
        shown = export.report_json(result, group_by=group_by, sort=sort, top=top)
    else:
        shown = report_lines(result, group_by=group_by, ops=ops, sort=sort, top=top)
    if perfetto:  # first, since a plan is refused
        from tenspeed.explain.views.perfetto import report_perfetto

        files.write(perfetto, report_perfetto(result), inputs=result.trace.sources)
    if csv and csv != "-":
        files.write(csv, export.report_csv(result), inputs=result.trace.sources)
    if html:
        from tenspeed.explain.views.html import report_html

        page = report_html(result, with_source=not no_source)
        files.write(html, page, inputs=result.trace.sources)
        terminal.note(f"Wrote {html}")
    terminal.answer(
        export.report_csv(result) if csv == "-" and not as_json else shown, result.warnings
    )
