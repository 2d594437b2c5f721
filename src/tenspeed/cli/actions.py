"""What the commands that report to GitHub Actions share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from tenspeed.errors import TenspeedError


@contextmanager
def telling_errors(title: str) -> Iterator[None]:
    """Unusable input is no pass either."""
    try:
        yield
    except TenspeedError as error:
        from tenspeed.output import github

        github.tell(title, failures=[str(error)], outputs={"passed": False}, quiet_stdout=True)
        raise


@contextmanager
def commenting(name: str | None, key: object = None) -> Iterator[None]:
    """What is told meanwhile becomes the comment. So does an error, or an old pass would stand."""
    if not name:
        yield
        return
    from tenspeed.output import github, github_comment, markdown, terminal

    with github.collecting_summaries() as summaries:
        try:
            yield
        except TenspeedError as error:
            github.tell(name, markdown.page("Not compared", [[markdown.text(str(error))]], []))
            raise
        finally:
            if summaries and (why := github_comment.post(name, key, b"\n".join(summaries))):
                terminal.warn([f"No comment was made: {why}"])
                github.tell(name, f"No comment was made: {why}\n".encode())


def with_comment(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--comment", metavar="NAME", help="Keep a comment of this name on the job's pull request."
    )
    @wraps(command)
    def run(comment: str | None, **flags: Any) -> None:
        with commenting(comment):
            command(**flags)

    return run
