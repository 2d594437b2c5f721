import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from tenspeed.cli import options, storing


@click.command()
@click.argument("paths", metavar="[FILE]...", type=options.PATH, nargs=-1)
@click.option("--repo", required=True, metavar="URL", help="The dashboard's git repository.")
@storing.testbed
@storing.own_branch
@storing.workload
@storing.commit
@storing.time
@click.option("--to-branch", metavar="NAME", help="Push this branch, for a pull request.")
@click.option("--site", is_flag=True, help="Also write our dashboard there, in tenspeed/.")
@click.option(
    "--db",
    metavar="DB",
    callback=storing.named_store,
    help="For --site: a history to show too, with its marks.",
)
@storing.commits
@options.as_json
def publish(
    paths: tuple[Path, ...],
    repo: str,
    to_branch: str | None,
    site: bool,
    db: str | None,
    commits: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Add sweeps, or with --workload a model's traces and plans, to the dashboard's repository.

    It never forces a push, and exits 1 if one is refused. For https, it takes git's own login,
    or TENSPEED_GIT_TOKEN from the environment.

    \b
    tenspeed history publish results/*_final.json --repo git@github.com:OWNER/dashboard.git
    tenspeed history publish trace.csv --workload llama --commit $(git rev-parse HEAD) --repo URL
    """
    from tenspeed.history.formats.base import Given
    from tenspeed.output import terminal
    from tenspeed.publish.driver import publish as push
    from tenspeed.publish.site import add_site

    if not (paths or site):
        raise click.UsageError("Name a FILE to publish, or give --site to renew only the site.")
    finish = partial(add_site, db=db, commits=commits) if site else None
    done = push(paths, repo, Given(**given), to_branch=to_branch, finish=finish)
    terminal.tell(as_json, map(terminal.safe, done.lines), **vars(done))
    if done.failure:
        terminal.note(f"Failed: {done.failure}")
        sys.exit(1)
