"""Running a command so that nothing of it outlives the call, or this process."""

import marshal
import os
import select
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tenspeed.measure import guard

_SECRETS = "SLACK_WEBHOOK_URL", "TENSPEED_SMTP_URL", "TENSPEED_GIT_TOKEN", "TENSPEED_GITHUB_TOKEN"
_TICK_S = 0.1
_MOST_BYTES = 2**22


def public(env: Mapping[str, str]) -> dict[str, str]:
    """The environment without our secrets, so that a command cannot print them."""
    return {name: value for name, value in env.items() if not name.startswith(_SECRETS)}


def run(
    argv: Sequence[str], env: Mapping[str, str], log: Path, go_on: Callable[[], bool]
) -> int | None:
    """The exit code, or None if `go_on` said to stop. `argv[0]` is a path; there is no shell."""
    # Only the guard holds `alive`, so `ended` wakes us at once, where polling would lag.
    ended, alive = os.pipe()
    with log.open("ab") as output, os.fdopen(alive, "wb"):
        process = subprocess.Popen(
            [sys.executable, "-IS", guard.__file__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[alive],
            start_new_session=True,  # out of the way of signals that are meant for us
        )
    assert process.stdin
    try:
        process.stdin.write(marshal.dumps((list(argv), public(env), alive, [*map(str, sys.path)])))
        process.stdin.flush()
        while go_on():
            if select.select([ended], [], [], _TICK_S)[0]:
                return process.wait()
        return None
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        os.close(ended)
        process.wait()


class Tail:
    """Follows a growing file, as `tail -f` does."""

    def __init__(self, path: Path) -> None:
        self.path, self.done = path, 0

    def read(self, *, whole_lines: bool = False) -> bytes:
        """What is new since the last call. If that is very much, only its end."""
        with self.path.open("rb") as file:
            start = file.seek(max(self.done, self.path.stat().st_size - _MOST_BYTES))
            news = file.read(_MOST_BYTES)
        news = news[: news.rfind(b"\n") + 1] if whole_lines else news
        self.done = start + len(news)
        return news
