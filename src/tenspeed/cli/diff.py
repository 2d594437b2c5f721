import sys
from typing import Any

import click

from tenspeed.cli import actions, choosing, options


@click.command()
@click.argument("before")
@click.argument("after")
@options.fail_slower
@choosing.ops
@options.top
@options.plan
@options.as_json
@options.markdown
@actions.with_comment
@actions.telling_errors("tenspeed diff")
def diff(**flags: Any) -> None:
    """Say whether a change made a model slower or faster, and why.

    BEFORE and AFTER are each a trace, or a folder of repeated runs. It exits 0 whatever the
    verdict, unless --fail-slower is given. Of two plans it tells which ops and peaks of
    memory changed, and nothing of speed. A filter keeps an op that passes on either side, and
    --finding is one of BEFORE's.

    \b
    tenspeed diff before.csv after.csv
    tenspeed diff before.csv after.csv --filter matmul --group-by region
    tenspeed diff runs/main runs/branch --markdown comment.md
    """
    show_diff(**flags)


def show_diff(
    before: str,
    after: str,
    top: int | None = None,
    plan: str | None = None,
    as_json: bool = False,
    markdown: str | None = None,
    **choice: Any,
) -> None:
    """`gate` ends with this too."""
    from tenspeed import files
    from tenspeed.compare.diff import Diff
    from tenspeed.compare.diff import diff as compare
    from tenspeed.compare.views import diff as of_times
    from tenspeed.output import github, terminal
    from tenspeed.trace.load import load_runs

    result = compare(load_runs([before], plan), load_runs([after], plan), **choice)
    views: Any = of_times
    if not isinstance(result, Diff):
        from tenspeed.compare.views import plans as of_plans

        views = of_plans
    summary = views.diff_markdown(result)
    if markdown:
        inputs = [sample.source for sample in (*result.before, *result.after)]
        files.write(markdown, summary, inputs=inputs)
    failures = of_times.failures(result) if isinstance(result, Diff) else []
    gated = {} if choice["fail_slower"] is None else {"passed": not failures}
    outputs = {"verdict": result.verdict, **gated}
    github.tell("tenspeed diff", summary, failures, outputs, quiet_stdout=as_json)
    shown = views.diff_json(result) if as_json else views.diff_lines(result, top)
    terminal.answer(shown, result.warnings)
    if failures:
        sys.exit(1)
