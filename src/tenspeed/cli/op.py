import click

from tenspeed.cli import options


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.argument("row_id", metavar="ID", type=click.IntRange(0, 2**62))
@options.plan
@options.arch
@options.active_experts
@options.context_length
@options.as_json
def op(
    traces: tuple[str, ...],
    row_id: int,
    plan: str | None,
    arch: str | None,
    active_experts: int | None,
    context_length: int | None,
    as_json: bool,
) -> None:
    """Show all that is known of one op.

    ID is the op's row in the file, as `tenspeed report` lists it; any chip's row will do.

    \b
    tenspeed op trace.csv 42
    """
    from tenspeed.cost.work import Hints
    from tenspeed.explain.op import view_op
    from tenspeed.explain.views.export import op_json
    from tenspeed.explain.views.op import op_lines
    from tenspeed.output import terminal
    from tenspeed.trace.load import read_trace

    trace = read_trace(traces, arch, click.get_current_context().obj, details=True, plan=plan)
    view = view_op(trace, row_id, Hints(active_experts, context_length))
    terminal.answer(op_json(view) if as_json else op_lines(view), view.trace.warnings)
