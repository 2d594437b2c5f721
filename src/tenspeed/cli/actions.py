"""For the commands whose step output `passed` a workflow may read."""

from collections.abc import Iterator
from contextlib import contextmanager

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
