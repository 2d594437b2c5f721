"""The `tenspeed` command. Each subcommand imports its work when it runs, so help is instant."""

import os
from typing import Any

import click

from tenspeed.cli import options
from tenspeed.cli.baseline import baseline
from tenspeed.cli.bisect import bisect
from tenspeed.cli.check import check
from tenspeed.cli.classic import classic
from tenspeed.cli.diff import diff
from tenspeed.cli.doctor import doctor
from tenspeed.cli.gate import gate
from tenspeed.cli.history import history
from tenspeed.cli.layers import layers
from tenspeed.cli.merge import merge
from tenspeed.cli.op import op
from tenspeed.cli.plan import plan
from tenspeed.cli.profile import profile
from tenspeed.cli.report import report
from tenspeed.cli.reproduce import reproduce
from tenspeed.cli.suite import suite
from tenspeed.cli.sweep import sweep
from tenspeed.cli.tune import tune
from tenspeed.errors import TenspeedError


class _Commands(options.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TenspeedError, OSError) as error:
            from tenspeed.output.terminal import safe, show

            if isinstance(error, OSError):  # files have their own errors, so this is the output
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush complains
            show([f"Error: {safe(str(error))}"], err=True)
            ctx.exit(2)


@click.group(
    cls=_Commands,
    tasks={
        "Speed up a model": [plan, profile, report, op, layers, tune, reproduce, diff],
        "Gate a pull request": [gate, baseline, check],
        "Run a nightly": [sweep, suite, merge],
        "Be on duty": [history, bisect],
        "Set up, or move from another tool": [doctor, classic],
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="tenspeed")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Where does the time go on Tenstorrent hardware, did it get slower, and at which commit?

    Start with a model, which needs no card, or with a trace from the profiler:

    \b
    tenspeed plan -- pytest test_model.py
    tenspeed report ops_perf_results.csv

    Every command has --help, and exits 0 if all is well, 1 if a check or a test failed, and 2 for
    wrong usage or input. Defaults for flags can live in tenspeed.toml.
    """
    from tenspeed.cli.defaults import apply_settings
    from tenspeed.drafts import clear_usual_places

    clear_usual_places()
    apply_settings(ctx)
