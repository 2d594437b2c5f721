import sys
from pathlib import Path

import click

from tenspeed.cli import options, storing


@click.command()
@click.argument("paths", metavar="FILE...", type=options.PATH, nargs=-1, required=True)
@click.option("--repo", required=True, metavar="URL", help="The dashboard's git repository.")
@storing.testbed
@storing.own_branch
@click.option("--to-branch", metavar="NAME", help="Push this branch, for a pull request.")
@click.option("--site", is_flag=True, help="Also write our dashboard there, in tenspeed/.")
@click.option(
    "--db",
    metavar="DB",
    callback=storing.named_store,
    help="For --site: a history whose marks it shows.",
)
@storing.commits
@options.as_json
def publish(
    paths: tuple[Path, ...],
    repo: str,
    testbed: str | None,
    branch: str | None,
    to_branch: str | None,
    site: bool,
    db: str | None,
    commits: str | None,
    as_json: bool,
) -> None:
    """Add sweep results to a git repository, in the dashboard's layout.

    It never forces a push, and exits 1 if one is refused. For https, it takes git's own login,
    or TENSPEED_GIT_TOKEN from the environment.

    \b
    tenspeed history publish results/*_final.json --repo git@github.com:OWNER/dashboard.git
    """
    from tenspeed.history.formats.base import Given
    from tenspeed.output import terminal
    from tenspeed.publish.driver import add_site
    from tenspeed.publish.driver import publish as push

    def finish(clone: Path) -> None:
        if site:
            add_site(clone, db, commits)

    done = push(paths, repo, Given(testbed, branch), to_branch=to_branch, finish=finish)
    terminal.tell(as_json, map(terminal.safe, done.lines), **vars(done))
    if done.failure:
        terminal.note(f"Failed: {done.failure}")
    if done.failure:
        sys.exit(1)
